//! The results for people, as failures explained and a table by area, and their totals as JSON.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::{Value, json};

use super::corpus::{Body, Case};
use super::finding::Outcome;
use super::record::Record;
use crate::escape::escape;
use crate::failure::Result;
use crate::results::{self, CheckResult, Results, Status};
use crate::screen::{BAD, BOLD, Cell, DIM, GOOD, PLAIN, Screen, WARN, count, heading};

/// One mistake fails hundreds of checks, so only a few of each kind are explained.
const SHOWN_PER_CAUSE: usize = 3;

pub const JSON_HELP: &str = "\
The --json report has `implementation`, `passed`, `error`, `seed`, `staleKnownFailures`, `totals`
for each outcome, `sameMessage`, the same totals by `areas`, and `checks`. Later versions may add
members, and may change the texts that explain a result. A check has these, where they apply:

  id, area, outcome, sameMessage
              The area is the part of the id before the first `/`
  status      passed, skipped or known-failure; or, failing the run, failed, unexpected-pass or
              unexpected-skip
  reason      The comment on its known failure
  message     What happened
  cause       The likely mistake
  difference  `expected`, `actual`, `path`, `messageType`, `field`, the `offset` in your bytes, and
              its `cause`
  input       The `json` or `hex`; for a wrong verdict also those `allowed`, and our `refusal`
  shrunk      The smallest event found that fails alike, as a corpus line";

/// The members of the JSON that only `parity` has.
pub fn details(results: &Results<Record>, seed: Option<u64>) -> Value {
    let totals = |records: &[&Record]| {
        let tally = |outcome| {
            records
                .iter()
                .filter(|it| it.finding.outcome == outcome)
                .count()
        };
        Value::from_iter(Outcome::ALL.map(|outcome| (outcome.name(), tally(outcome))))
    };
    let records = &results.checks;
    let areas = areas(records).into_iter();
    json!({
        "implementation": results.name,
        "seed": seed,
        "totals": totals(&Vec::from_iter(records)),
        "sameMessage": records.iter().filter(|it| it.finding.is_same_message).count(),
        "areas": Value::from_iter(areas.map(|(area, all)| (area, totals(&all)))),
    })
}

fn areas<'r>(records: impl IntoIterator<Item = &'r Record>) -> BTreeMap<&'r str, Vec<&'r Record>> {
    let mut areas = BTreeMap::<_, Vec<_>>::new();
    for record in records {
        areas.entry(&*record.area).or_default().push(record);
    }
    areas
}

pub fn print(
    results: &Results<Record>,
    seed: Option<u64>,
    verbose: bool,
    screen: &mut Screen,
) -> Result {
    let records = &results.checks;
    explain_failures(records, verbose, screen)?;
    // The checks of an operation that it does not declare would drown the rest, so they get one line.
    let (undeclared, asked): (Vec<_>, Vec<_>) =
        (records.iter()).partition(|it| it.undeclared.is_some() && !it.status.is_failure());
    if !asked.is_empty() {
        tabulate(&asked, screen)?;
        screen.line("")?;
    }
    let tolerated = asked.iter().filter(|it| {
        it.finding.outcome == Outcome::Equivalent && matches!(it.status, Status::Passed)
    });
    let causes = tolerated.filter_map(|it| it.finding.likely_cause());
    summarize("Allowed, unless `--strict`", causes, screen)?;
    let failed = asked
        .iter()
        .filter(|it| matches!(it.status, Status::Failed));
    let causes = failed.map(|it| it.finding.likely_cause().unwrap_or(it.finding.label()));
    summarize("Failed", causes, screen)?;
    let operations: BTreeSet<_> = (undeclared.iter().filter_map(|it| it.undeclared))
        .map(|operation| format!("`{}`", operation.name()))
        .collect();
    if !operations.is_empty() {
        let operations = Vec::from_iter(operations).join(", ");
        let note = format!("Not checked, as the adapter does not declare them: {operations}.\n");
        screen.line(screen.paint(DIM, note))?;
    }
    let mut failed = records
        .iter()
        .filter(|it| matches!(it.status, Status::Failed));
    if failed.any(|record| record.finding.is_same_message) {
        let note =
            "same-message: other bytes that any reader takes alike. `--by-value` passes these.\n";
        screen.line(screen.paint(DIM, note))?;
    }

    let counts = match results::totals(asked.iter().map(|it| &it.status), "unsupported", screen) {
        counts if counts.is_empty() => "nothing was checked".into(),
        counts => counts,
    };
    let seed = seed.map(|seed| format!(" (--seed {seed})"));
    let name = screen.paint(BOLD, &results.name);
    screen.line(format_args!("{name}: {counts}{}", seed.unwrap_or_default()))
}

/// Lists causes, the most frequent first.
fn summarize<'c>(
    title: &str,
    causes: impl Iterator<Item = &'c str>,
    screen: &mut Screen,
) -> Result {
    let mut tally = BTreeMap::<_, usize>::new();
    causes.for_each(|cause| *tally.entry(cause).or_default() += 1);
    if tally.is_empty() {
        return Ok(());
    }
    let mut tally = Vec::from_iter(tally);
    tally.sort_by_key(|&(_, number)| std::cmp::Reverse(number));
    screen.line(screen.paint(BOLD, format_args!("{title}:")))?;
    for (cause, number) in tally {
        screen.line(format_args!("{number:>6}  {}", escape(cause)))?;
    }
    screen.line("")
}

fn explain_failures(records: &[Record], verbose: bool, screen: &mut Screen) -> Result {
    let (mut shown, mut hidden) = (HashMap::<_, usize>::new(), 0);
    for record in records {
        let finding = &record.finding;
        let is_notable = finding.outcome.is_failure(true);
        if !(record.status.is_failure() || verbose && is_notable) {
            continue;
        }
        let cause = finding.likely_cause();
        let alike = shown.entry((finding.label(), cause)).or_default();
        *alike += 1;
        let is_needed = record.shrunk.is_some() || matches!(record.status, Status::UnexpectedPass);
        match verbose || is_needed || *alike <= SHOWN_PER_CAUSE {
            true => explain(record, screen)?,
            false => hidden += 1,
        }
    }
    if hidden > 0 {
        let more = count(hidden, "more failure");
        let note = format!("… and {more} of these kinds; `--verbose` explains all.\n");
        screen.line(screen.paint(DIM, note))?;
    }
    Ok(())
}

fn tabulate(all: &[&Record], screen: &mut Screen) -> Result {
    let columns: BTreeSet<_> = all
        .iter()
        .map(|it| (it.finding.outcome, it.finding.label()))
        .collect();
    let row = |label: Cell, records: &[&Record]| {
        let cells = columns.iter().map(|&(outcome, column)| {
            let these = records.iter().filter(|it| it.finding.label() == column);
            let style = match outcome {
                _ if these.clone().any(|record| record.status.is_failure()) => BAD,
                Outcome::Identical | Outcome::Equivalent => GOOD,
                Outcome::Unsupported => DIM,
                _ => WARN,
            };
            match these.count() {
                0 => (DIM, "·".into()),
                number => (style, number.to_string()),
            }
        });
        [label].into_iter().chain(cells).collect::<Vec<_>>()
    };
    let titles = columns.iter().map(|(_, label)| *label);
    let mut rows = vec![heading(["area"].into_iter().chain(titles))];
    for (area, records) in areas(all.iter().copied()) {
        rows.push(row((PLAIN, escape(area)), &records));
    }
    rows.push(row((BOLD, "total".into()), all));
    screen.table(1, &rows)
}

fn explain(record: &Record, screen: &mut Screen) -> Result {
    let mut lines = record.lines();
    let outcome = record.finding.label();
    let label = match &record.status {
        Status::UnexpectedPass => screen.paint(BAD, "✗ unexpected pass"),
        Status::UnexpectedSkip => screen.paint(BAD, "✗ unexpected skip"),
        Status::Failed => screen.paint(BAD, format_args!("✗ {outcome}")),
        _ => screen.paint(WARN, format_args!("~ {outcome}")),
    };
    let id = screen.paint(BOLD, escape(&record.id));
    screen.line(format_args!("{label}  {id}"))?;
    if let Some(Case {
        body: Body::Event { json, .. },
        ..
    }) = &record.shrunk
    {
        lines.insert(0, format!("shrunk to {json}"));
    }
    if let Status::Known(reason) = &record.status {
        lines.push(format!("known     {reason}"));
    }
    for line in lines {
        screen.line(format_args!("    {}", escape(&line)))?;
    }
    screen.line("")
}
