//! Finds which of the changes in a shared run has spoilt it.

use std::rc::Rc;

use super::Outcome;
use super::budget::{self, Need};
use super::changes::Change;
use super::checks::Group;
use super::runs::{Run, Runs};
use crate::conform::suite::Finding;
use crate::media::SSE;

/// What the server makes of one change.
pub struct Sifted {
    /// A run with the change.
    pub run: Rc<Run>,
    /// The changes of which one has spoilt that run. There are several only if the budget is spent.
    pub suspects: Vec<Change>,
}

/// If the group's run went wrong, the suspects are halved until one is left. That one is left out,
/// and the rest are tried again. Sound changes stay in, so a fault that takes several is found too.
///
/// Runs are made only once, so each check retraces the search for free, and takes it further.
pub async fn sift(runs: &mut Runs, group: Group, wanted: Change) -> Outcome<Sifted> {
    let sound = |run| Sifted {
        run,
        suspects: Vec::new(),
    };
    let shared = runs.get(group.accept, group.changes, Need::Planned).await?;
    if runs.shortfall(&shared).is_none() {
        return Ok(sound(shared));
    }
    let mut rest = group.changes.to_vec();
    rest.retain(|&it| (runs.chosen.iter().chain([&wanted])).any(|chosen| chosen.involves(it)));
    // The first `suspects` of `rest` spoil `spoilt`, which has all of `kept` too.
    let (mut kept, mut spoilt, mut suspects) = (Vec::new(), shared, rest.len());
    // The first try has them all, which rules out the `Accept` and a passing error of the model.
    let mut tried = rest.len();
    loop {
        let changes = [&kept, &rest[..tried]].concat();
        let run = match runs.get(Some(SSE), &changes, Need::Extra).await {
            Ok(run) => run,
            Err(_) if runs.is_spent() => break,
            Err(finding) => return Err(finding),
        };
        if runs.shortfall(&run).is_some() {
            (spoilt, suspects) = (run, tried);
        } else if changes.contains(&wanted) {
            return Ok(sound(run));
        } else {
            kept.extend(rest.drain(..tried));
            suspects = suspects.saturating_sub(tried);
        }
        tried = suspects / 2;
        if suspects == 1 {
            let culprit = rest[0];
            if culprit == wanted {
                break;
            } else if wanted.needs().contains(&culprit) {
                let why = format!("it takes a sound run with {}", culprit.what());
                return Err(Finding::Skipped(why));
            }
            rest.retain(|it| *it != culprit && !it.needs().contains(&culprit));
            (suspects, tried) = (0, rest.len());
        }
    }
    rest.truncate(suspects);
    match rest.contains(&wanted) {
        true => Ok(Sifted {
            run: spoilt,
            suspects: rest,
        }),
        false => Err(budget::spent()),
    }
}
