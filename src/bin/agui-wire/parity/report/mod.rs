//! The results of a run: for people, as JSON, and as JUnit XML.

mod junit;
mod text;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::check::Outcome;
use super::corpus::Case;
use super::run::{Record, Status};
use crate::screen::count;

pub struct Report {
    pub name: String,
    pub records: Vec<Record>,
    /// Known failures that match no check.
    pub stale: Vec<String>,
    pub seed: Option<u64>,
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
                "known failures match no check: {}",
                self.stale.join(", ")
            )),
            _ if self.records.is_empty() => Err("no check matches `--filter`".into()),
            _ if passed + known == 0 => Err("no check was run that it supports".into()),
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
            "seed": self.seed,
            "totals": totals(&self.records.iter().collect::<Vec<_>>()),
            "areas": areas,
            "checks": self.records.iter().map(record_json).collect::<Value>(),
            "staleKnownFailures": self.stale,
        })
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
    };
    let finding = &record.finding;
    let difference = finding.difference.as_ref().map(|difference| {
        without_nulls(json!({
            "path": difference.path,
            "message": difference.field.map(|(message, _)| message),
            "field": difference.field.map(|(_, number)| number),
            "offset": difference.offset,
            "expected": difference.expected,
            "actual": difference.actual,
            "cause": difference.cause,
        }))
    });
    without_nulls(json!({
        "id": record.id,
        "area": record.area,
        "outcome": finding.outcome.name(),
        "status": status,
        "reason": reason,
        "message": Some(&finding.message).filter(|text| !text.is_empty()),
        "difference": difference,
        "shrunk": record.shrunk.as_ref().and_then(Case::to_line),
    }))
}

fn without_nulls(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    object
}
