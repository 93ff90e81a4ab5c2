//! The results of a run: for people, as JSON, and as JUnit XML.

mod text;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::check::Outcome;
use super::corpus::Case;
use super::run::Record;
use crate::junit::Junit;
use crate::known::{self, Status};
use crate::screen::count;

pub struct Report {
    pub name: String,
    pub records: Vec<Record>,
    /// Known failures that match no check.
    pub stale: Vec<String>,
    pub min_passed: usize,
    pub seed: Option<u64>,
    /// What ends the command that reruns a random check.
    pub rerun_options: Vec<String>,
}

impl Report {
    /// Says why the run fails, if it does.
    pub fn verdict(&self) -> Result<(), String> {
        known::verdict(self.records.iter().map(|it| &it.status), &self.stale)?;
        let passed = self
            .records
            .iter()
            .filter(|it| matches!(it.status, Status::Passed));
        match passed.count() {
            passed if passed < self.min_passed => Err(format!(
                "{} passed, but `--min-passed` is {}",
                count(passed, "check"),
                self.min_passed
            )),
            _ => Ok(()),
        }
    }

    pub fn json(&self) -> Value {
        let totals = |records: &[&Record]| {
            let counts = Outcome::ALL.map(|outcome| (outcome.name(), tally(records, outcome)));
            counts.into_iter().collect::<Value>()
        };
        let areas = self.areas().into_iter();
        let areas: Value = areas.map(|(area, all)| (area, totals(&all))).collect();
        json!({
            "implementation": self.name,
            "passed": self.verdict().is_ok(),
            "error": self.verdict().err(),
            "seed": self.seed,
            "totals": totals(&self.records.iter().collect::<Vec<_>>()),
            "sameMessage": self.records.iter().filter(|it| it.finding.is_same_message).count(),
            "areas": areas,
            "checks": self.records.iter().map(record_json).collect::<Value>(),
            "staleKnownFailures": self.stale,
        })
    }

    /// The report with a suite for each area.
    pub fn junit(&self) -> Junit {
        let mut junit = Junit::default();
        for record in &self.records {
            let (outcome, lines) = (record.finding.outcome.name(), self.lines(record));
            junit.add(&record.area, &record.id, &record.status, outcome, &lines);
        }
        junit
    }

    /// The explanation of a check, as lines.
    fn lines(&self, record: &Record) -> Vec<String> {
        let mut lines = record.finding.lines();
        if let Some((number, seed)) = record.drawn.zip(self.seed) {
            let (id, options) = (&record.id, self.rerun_options.join(" "));
            let command =
                format!("agui-wire parity --random {number} --seed {seed} --filter {id} {options}");
            lines.push(format!("rerun     {}", command.trim_end()));
        }
        lines
    }

    fn areas(&self) -> BTreeMap<&str, Vec<&Record>> {
        let mut areas = BTreeMap::<_, Vec<_>>::new();
        for record in &self.records {
            areas.entry(&*record.area).or_default().push(record);
        }
        areas
    }
}

fn tally(records: &[&Record], outcome: Outcome) -> usize {
    let records = records.iter();
    records.filter(|r| r.finding.outcome == outcome).count()
}

fn record_json(record: &Record) -> Value {
    let reason = match &record.status {
        Status::Known(reason) => Some(reason),
        _ => None,
    };
    let finding = &record.finding;
    let difference = finding.difference.as_ref().map(|difference| {
        without_nulls(json!({
            "path": difference.path,
            "messageType": difference.field.map(|(message, _)| message),
            "field": difference.field.map(|(_, number)| number),
            "offset": difference.offset,
            "expected": difference.expected,
            "actual": difference.actual,
            "cause": difference.cause,
        }))
    });
    let input = finding.misjudged.as_ref().map(|input| {
        let allowed: Vec<_> = input.allowed.iter().map(|verdict| verdict.name()).collect();
        without_nulls(json!({ "hex": input.hex, "allowed": allowed, "refusal": input.refusal }))
    });
    without_nulls(json!({
        "id": record.id,
        "area": record.area,
        "outcome": finding.outcome.name(),
        "status": record.status.name(),
        "sameMessage": finding.is_same_message.then_some(true),
        "reason": reason,
        "message": Some(&finding.message).filter(|text| !text.is_empty()),
        "difference": difference,
        "input": input,
        "shrunk": record.shrunk.as_ref().and_then(Case::to_line),
    }))
}

fn without_nulls(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    object
}
