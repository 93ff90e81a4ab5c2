//! Puts checks to an implementation, and keeps the results.

use std::collections::HashMap;

use agui_wire::{Event, Json, Limits};
use indicatif::ProgressBar;

use super::check::Check;
use super::corpus::{Body, Case};
use super::finding::{Finding, Outcome, Strictness};
use super::record::Record;
use super::samples::{EVENT, is_well_formed};
use super::{random, shrink};
use crate::adapter::{Builtin, Implementation, Operation, Reply, Request};
use crate::failure::{Failure, Result};
use crate::results::{Known, Status};

/// Random failures mostly repeat one another.
const MAX_SHRUNK: usize = 5;

/// An operation is given up after this many crashes in a row, or a tenth as many timeouts.
const MAX_STRIKES: u32 = 100;
const MAX_STRIKES_BEFORE_ANY_ANSWER: u32 = 30;

pub struct Runner<'r> {
    pub implementation: &'r mut dyn Implementation,
    pub known: &'r Known,
    pub strictness: Strictness,
    pub progress: ProgressBar,
    pub records: Vec<Record>,
    /// Invalid JSON is counted apart, so that an adapter that dies of it is still asked the rest.
    pub health: HashMap<(Operation, bool), Health>,
}

#[derive(Default)]
pub struct Health {
    has_answered: bool,
    strikes: u32,
    given_up: Option<Outcome>,
}

impl Runner<'_> {
    pub fn check(&mut self, check: &Check, rerun: Option<String>) {
        let health = self
            .health
            .entry((check.operation, check.is_invalid))
            .or_default();
        let (finding, status) = match health.given_up {
            Some(outcome) => {
                let operation = check.operation.name();
                let message = format!("not tried, as `{operation}` kept ending this way");
                let mut finding = Finding::new(outcome, message);
                // Known failures may excuse crashes on invalid JSON, but not an adapter that is dead.
                let status = match check.is_invalid {
                    true => self.status(&check.id, &mut finding),
                    false => Status::Failed,
                };
                (finding, status)
            }
            None => {
                let mut finding = check.run(self.implementation);
                health.note(finding.outcome);
                let status = self.status(&check.id, &mut finding);
                (finding, status)
            }
        };
        self.records.push(Record {
            id: check.id.clone(),
            area: check.area.clone(),
            undeclared: Some(check.operation).filter(|it| !self.implementation.supports(*it)),
            rerun: rerun.filter(|_| finding.outcome != Outcome::Identical || status.is_failure()),
            finding,
            status,
            shrunk: None,
        });
    }

    /// Compares the implementation with this build on `count` events. `options` end the command
    /// that reruns one of the checks.
    pub fn random(
        &mut self,
        (count, seed): (u64, u64),
        options: &str,
        limits: Limits,
        is_chosen: impl Fn(&Check) -> bool,
    ) -> Result {
        let mut shrunk = 0;
        for (number, event) in (1..=count).zip(random::events(seed)) {
            let name = format!("random/{seed}-{number}");
            let case = pin(&name, event.to_string(), limits).map_err(|reply| {
                Failure::rejected(format_args!("{name} was put to this build, and {reply}"))
            })?;
            let mut is_shrunk = false;
            for check in Check::of(&case).iter().filter(|check| is_chosen(check)) {
                let id = &check.id;
                let rerun = format!(
                    "agui-wire parity --random {number} --seed {seed} --filter {id} {options}"
                );
                self.check(check, Some(rerun));
                if shrunk < MAX_SHRUNK && !is_shrunk && self.shrink(&name, &event, check, limits) {
                    (shrunk, is_shrunk) = (shrunk + 1, true);
                }
            }
            self.progress.inc(1);
        }
        Ok(())
    }

    /// Shrinks the last record, and says whether it was one to shrink.
    fn shrink(&mut self, name: &str, event: &Json, check: &Check, limits: Limits) -> bool {
        let last = self.records.last_mut();
        let Some(record) = last.filter(|record| matches!(record.status, Status::Failed)) else {
            return false;
        };
        let original = shrink_target(&record.finding);
        let smallest = shrink::shrink(event.clone(), |event| {
            let is_valid =
                is_well_formed(event, EVENT) && Event::from_json(&event.to_string()).is_ok();
            let case = is_valid
                .then(|| pin(name, event.to_string(), limits).ok())
                .flatten();
            let mut checks = case.iter().flat_map(Check::of);
            let again = checks.find(|other| other.operation == check.operation);
            let finding = again.map(|again| again.run(self.implementation));
            let finding = finding.filter(|finding| shrink_target(finding) == original);
            finding.map(|finding| record.finding = finding).is_some()
        });
        record.shrunk = pin(name, smallest.to_string(), limits).ok();
        true
    }

    fn status(&self, id: &str, finding: &mut Finding) -> Status {
        let status = match finding.outcome {
            Outcome::Unsupported => Status::Skipped,
            _ if finding.fails(self.strictness) => Status::Failed,
            _ => Status::Passed,
        };
        let status = (self.known).status(id, finding.outcome.name(), status, &mut finding.message);
        if matches!(status, Status::UnexpectedPass) && finding.outcome == Outcome::Equivalent {
            (finding.message).insert_str(0, "the specification allows this answer, so ");
        }
        status
    }
}

impl Health {
    fn note(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Crashed => self.strikes += 1,
            Outcome::TimedOut => self.strikes += 10,
            _ => (self.has_answered, self.strikes) = (true, 0),
        }
        let max = match self.has_answered {
            true => MAX_STRIKES,
            false => MAX_STRIKES_BEFORE_ANY_ANSWER,
        };
        self.given_up = (self.strikes >= max).then_some(outcome);
    }
}

/// Says how an implementation departs from this build on the value of one event.
pub fn compare(
    implementation: &mut dyn Implementation,
    operation: Operation,
    json: String,
    limits: Limits,
) -> std::result::Result<(), String> {
    let case = pin("event", json, limits).map_err(|reply| format!("in this build, {reply}"))?;
    for check in Check::of(&case).iter().filter(|c| c.operation == operation) {
        let finding = check.run(implementation);
        if finding.fails(Strictness::Value) {
            let difference = finding.difference.map(|found| found.lines().join("; "));
            return Err(difference.unwrap_or(finding.message));
        }
    }
    Ok(())
}

/// What has to stay the same while a failure shrinks.
fn shrink_target(finding: &Finding) -> (Outcome, Option<String>) {
    (finding.outcome, finding.likely_cause().map(String::from))
}

/// A case that expects what this build makes of `json`.
pub(super) fn pin(name: &str, json: String, limits: Limits) -> std::result::Result<Case, Reply> {
    let message = match Builtin(limits).ask(&Request::Encode(json.clone())) {
        Reply::Bytes(message) => message,
        other => return Err(other),
    };
    let decoded = match Builtin(limits).ask(&Request::Decode(message.clone())) {
        Reply::Json(decoded) => Some(decoded),
        other => return Err(other),
    };
    Ok(Case {
        name: name.into(),
        body: Body::Event {
            json,
            message,
            decoded,
        },
    })
}
