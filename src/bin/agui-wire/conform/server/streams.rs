//! The checks that judge every run, whatever it was made for.

use std::time::Duration;

use agui_wire::Excerpt;
use agui_wire::codec::Format;

use super::body::Body;
use super::budget::Need;
use super::changes::Change;
use super::checks::{NON_ASCII_FRAMES, RICH};
use super::notes::{Fails, Topic};
use super::pace::{self, Pace};
use super::runs::{Run, Runs};
use super::{Outcome, no_success, sse_alone};
use crate::conform::suite::Finding;

/// The runs in one encoding, or in both.
fn bodies(runs: &Runs, format: Option<Format>) -> impl Iterator<Item = (&Run, &Body)> + Clone {
    let bodies = (runs.all().iter()).filter_map(|run| Some((&**run, run.answer.body.as_ref()?)));
    bodies.filter(move |(_, body)| format.is_none_or(|it| it == body.format))
}

/// Makes the runs that show the most, which `--filter` may have left out.
async fn prepare(runs: &mut Runs, format: Option<Format>) -> Outcome<()> {
    if format == Some(Format::Frames) {
        runs.protobuf().await?.ok_or_else(sse_alone)?;
    }
    if runs.plain().answer.body.is_some() {
        // If one cannot be made, its own check says so, and the others can still be judged.
        let _ = runs.follow(&runs.plain()).await;
        let group = match format {
            Some(Format::Frames) => NON_ASCII_FRAMES,
            _ => RICH,
        };
        let _ = runs.get(group.accept, group.changes, Need::Planned).await;
    }
    match bodies(runs, format).next() {
        Some(_) => Ok(()),
        None => Err(Finding::Skipped("no run starts in this encoding".into())),
    }
}

/// The gravest fault on this topic, in the plainest run that has it.
fn fault(runs: &Runs, format: Option<Format>, topic: Topic) -> Option<Finding> {
    let faults =
        bodies(runs, format).filter_map(|(run, body)| Some((run, body, body.notes.fault(topic)?)));
    let (run, body, fault) =
        faults.min_by_key(|(run, _, it)| (it.fails, run.changes.len(), run.is_paired))?;
    let mut text = match run.description() {
        Some(description) => format!("in the run {description}: {}", fault.text),
        None => fault.text.clone(),
    };
    let mut fails = fault.fails;
    if let Some(other) = body.version.as_deref().filter(|it| *it != "1.0")
        && topic == Topic::Defined
    {
        fails = Fails::Nobody;
        text += &format!(
            "; it may belong to the version that it declares, {}",
            Excerpt::new(other)
        );
    }
    Some(runs.verdict(fails, text).citing(fault.rule))
}

fn is_exercised(runs: &Runs, format: Option<Format>, topic: Topic) -> bool {
    bodies(runs, format).any(|(_, body)| body.notes.has_exercised(topic))
}

pub async fn of_encoding(runs: &mut Runs, format: Format, topic: Topic) -> Outcome {
    let format = Some(format);
    prepare(runs, format).await?;
    if let Some(finding) = fault(runs, format, topic) {
        return Ok(finding);
    }
    let has = |topic| is_exercised(runs, format, topic);
    if !has(topic) {
        let why = match topic {
            _ if !has(Topic::Framing) => "the stream cannot be read",
            _ if !has(Topic::Valid) => "the stream is not valid",
            Topic::Closes => "the run does not end",
            Topic::Defined => "the stream has no event",
            _ => "the stream has no RUN_STARTED",
        };
        return Err(Finding::Skipped(why.into()));
    }
    if topic == Topic::Version {
        let mut versions = bodies(runs, format).filter_map(|(_, body)| body.version.as_deref());
        if let Some(first) = versions.next()
            && let Some(other) = versions.find(|it| *it != first)
        {
            let [first, other] = [first, other].map(Excerpt::new);
            return Ok(Finding::Failed(format!(
                "one run declares {first} and another {other}; it must be its own version, and not the client's"
            )));
        }
    }
    Ok(match runs.plain().failure() {
        Some(message) if topic == Topic::Terminal => Finding::Warned(format!(
            "little was checked: the plain run failed with {}, so every check that takes a run that succeeds is skipped; \
             mend the agent, or send another input with `--input`",
            Excerpt::new(message)
        )),
        _ => Finding::Passed,
    })
}

/// `lack` completes "no run …".
pub async fn of_events(runs: &mut Runs, topic: Topic, lack: &str) -> Outcome {
    prepare(runs, None).await?;
    Ok(
        fault(runs, None, topic).unwrap_or_else(|| match is_exercised(runs, None, topic) {
            true => Finding::Passed,
            false if runs.plain().failure().is_some() => no_success(),
            false => Finding::Skipped(format!("no run {lack}")),
        }),
    )
}

/// The pace of each run that nothing of ours has slowed.
pub fn paces(runs: &Runs, format: Format) -> Vec<Pace> {
    let is_slowed = |it: &Change| matches!(it, Change::Large | Change::Gzip | Change::NoMessages);
    let usual = bodies(runs, Some(format))
        .filter(|(run, _)| !run.is_paired && !run.changes.iter().any(is_slowed));
    usual.filter_map(|(run, _)| Pace::of(run)).collect()
}

pub async fn of_pace(runs: &mut Runs, format: Format) -> Outcome {
    prepare(runs, Some(format)).await?;
    let paces = paces(runs, format);
    let finding = pace::finding(&paces, Duration::ZERO);
    if !matches!(finding, Finding::Warned(_)) {
        return Ok(finding);
    }
    // The wait may be the network's, which a refusal takes too.
    Ok(pace::finding(&paces, runs.round_trip().await))
}
