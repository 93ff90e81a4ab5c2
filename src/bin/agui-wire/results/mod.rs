//! What `parity` and `conform` share: the verdict on their checks, and its JSON and JUnit forms.

mod check;
mod junit;
mod known;

use std::path::PathBuf;

use serde_json::{Value, json};

pub use self::check::{CheckResult, Status};
pub use self::known::{Known, KnownArgs, is_chosen};
use crate::adapter::ascii;
use crate::failure::{Failure, Result};
use crate::output::OutputArgs;
use crate::screen::{BAD, DIM, GOOD, Screen, WARN, count};

#[derive(clap::Args)]
pub struct ResultArgs {
    /// Print the results as one JSON object
    #[arg(long)]
    pub json: bool,

    /// Also write the results to FILE as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,

    #[command(flatten)]
    pub output: OutputArgs,
}

/// Every check that a command has run.
pub struct Results<C> {
    /// What was checked.
    pub name: String,
    pub checks: Vec<C>,
    /// Known failures that match no check.
    pub stale: Vec<String>,
    /// Why the command fails although no check does.
    pub objection: Option<String>,
}

impl<C: CheckResult> Results<C> {
    /// Writes the results in the forms that `args` ask for, and fails if the verdict does. `print`
    /// shows them to a person, and `details` gives the JSON's members that only this command has.
    pub fn publish(
        &self,
        args: &ResultArgs,
        mut screen: Screen,
        print: impl FnOnce(&mut Screen) -> Result,
        details: impl FnOnce() -> Value,
    ) -> Result {
        let failure = self.why_failed();
        if let Some(file) = &args.junit {
            junit::write(&self.name, &self.checks, failure.as_deref(), file)?;
        }
        let printed = match args.json {
            true => screen.line(ascii(&self.json(failure.as_deref(), details()))),
            false => print(&mut screen),
        };
        // A reader that closes the pipe must not turn a failure into a success.
        let printed = printed.and_then(|()| screen.flush());
        failure.map_or(printed, |why| Err(Failure::Rejected(why)))?;
        screen.commit()
    }

    /// As in "12 passed, 1 failed". `skipped` is the command's word for a check that was not run.
    pub fn totals(&self, skipped: &str, screen: &Screen) -> String {
        totals(self.checks.iter().map(C::status), skipped, screen)
    }

    /// How many checks have such a status.
    pub fn count(&self, is_such: impl Fn(&Status) -> bool) -> usize {
        self.checks.iter().filter(|it| is_such(it.status())).count()
    }

    fn why_failed(&self) -> Option<String> {
        let skipped = self.count(|it| matches!(it, Status::Skipped));
        match self.count(Status::is_failure) {
            failed @ 1.. => Some(format!("{} failed", count(failed, "check"))),
            _ if !self.stale.is_empty() => Some(format!(
                "known failures match no check: {}; an entry is a whole id, in which `*` is any text, and one with `some` must match a failure",
                self.stale.join(", ")
            )),
            _ if self.checks.is_empty() => Some("no check matches `--filter`".into()),
            _ if self.objection.is_some() => self.objection.clone(),
            _ if skipped == self.checks.len() => Some("no check was run that it supports".into()),
            _ => None,
        }
    }

    fn json(&self, failure: Option<&str>, mut json: Value) -> Value {
        let checks = self.checks.iter().map(|check| {
            let mut json = check.details();
            json["id"] = check.id().into();
            json["outcome"] = check.outcome().into();
            json["status"] = check.status().name().into();
            if let Status::Known(reason) = check.status() {
                json["reason"] = json!(reason);
            }
            json
        });
        json["checks"] = checks.collect();
        json["passed"] = failure.is_none().into();
        json["error"] = failure.into();
        json["staleKnownFailures"] = json!(self.stale);
        json
    }
}

/// [`Results::totals`] of some of the checks.
pub fn totals<'s>(
    statuses: impl Iterator<Item = &'s Status> + Clone,
    skipped: &str,
    screen: &Screen,
) -> String {
    let count = |is_such: fn(&Status) -> bool| statuses.clone().filter(|it| is_such(it)).count();
    let totals = [
        (count(|it| matches!(it, Status::Passed)), "passed", GOOD),
        (count(Status::is_failure), "failed", BAD),
        (
            count(|it| matches!(it, Status::Known(_))),
            "known to fail",
            WARN,
        ),
        (count(|it| matches!(it, Status::Skipped)), skipped, DIM),
    ];
    let totals = totals.into_iter().filter(|(n, ..)| *n > 0);
    let totals = totals.map(|(n, label, style)| screen.paint(style, format!("{n} {label}")));
    totals.collect::<Vec<_>>().join(", ")
}
