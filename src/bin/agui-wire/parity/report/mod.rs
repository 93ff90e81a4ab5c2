//! The results of a run: for people, as JSON, and as JUnit XML.

mod text;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::check::Outcome;
use super::corpus::Case;
use super::run::{Record, Status};
use crate::junit::Junit;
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
        let failed = self.records.iter().filter(|record| record.is_failure());
        let passed = self.count(|status| matches!(status, Status::Passed));
        let known = self.count(|status| matches!(status, Status::Known(_)));
        match (failed.count(), &self.stale[..]) {
            (failed @ 1.., _) => Err(format!("{} failed", count(failed, "check"))),
            (_, [_, ..]) => Err(format!(
                "known failures match no check: {}; an entry is a whole id, in which `*` is any text",
                self.stale.join(", ")
            )),
            _ if self.records.is_empty() => Err("no check matches `--filter`".into()),
            _ if passed + known == 0 => Err("no check was run that it supports".into()),
            _ if passed < self.min_passed => Err(format!(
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
            "areas": areas,
            "checks": self.records.iter().map(record_json).collect::<Value>(),
            "staleKnownFailures": self.stale,
        })
    }

    /// The report with a suite for each area.
    pub fn junit(&self) -> Junit {
        let mut junit = Junit::default();
        for record in &self.records {
            let (area, id) = (&record.area, &record.id);
            let mut fail = |label| junit.failed(area, id, label, &self.lines(record));
            match &record.status {
                Status::Failed => fail(record.finding.outcome.name()),
                Status::UnexpectedPass => fail("unexpected-pass"),
                Status::UnexpectedSkip => fail("unexpected-skip"),
                Status::Passed => junit.passed(area, id),
                Status::Skipped => junit.skipped(area, id, &record.finding.message),
                Status::Known(why) => junit.skipped(area, id, &format!("known failure: {why}")),
            }
        }
        // A run can fail with no check failing, and the file has to show it.
        if let Err(why) = self.verdict()
            && !self.records.iter().any(Record::is_failure)
        {
            junit.failed("run", "run", &why, &[]);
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

    fn count(&self, is_counted: fn(&Status) -> bool) -> usize {
        let records = self.records.iter();
        records.filter(|record| is_counted(&record.status)).count()
    }
}

fn tally(records: &[&Record], outcome: Outcome) -> usize {
    let records = records.iter();
    records.filter(|r| r.finding.outcome == outcome).count()
}

fn record_json(record: &Record) -> Value {
    let (status, reason) = match &record.status {
        Status::Passed => ("passed", None),
        Status::Skipped => ("skipped", None),
        Status::Failed => ("failed", None),
        Status::Known(reason) => ("known-failure", Some(reason)),
        Status::UnexpectedPass => ("unexpected-pass", None),
        Status::UnexpectedSkip => ("unexpected-skip", None),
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
        "status": status,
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
