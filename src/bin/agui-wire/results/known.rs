//! The known failures, and the patterns that they and `--filter` choose checks by.

use std::fs;
use std::path::{Path, PathBuf};

use super::check::{CheckResult, Status};
use crate::adapter::annotate;
use crate::escape::shorten;
use crate::failure::{Failure, Result};
use crate::input::read_text;
use crate::report;
use crate::screen::count;

/// How much of a failure's cause is written as its reason.
const REASON_CHARACTERS: usize = 200;

#[derive(clap::Args)]
pub struct KnownArgs {
    /// Checks that are expected to fail; one that passes or is skipped fails the run
    ///
    /// Each line is `ID = OUTCOME  # reason`, where `*` in ID is any text, and only ID is required. An
    /// entry that begins with the word `some` excuses the failures that it matches, and lets its other
    /// checks pass. It fails a whole run only if it matches no failure.
    #[arg(long, value_name = "FILE")]
    known_failures: Option<PathBuf>,

    /// Take this run's failures as known, and write them to FILE; its reasons and `some` entries are kept
    #[arg(long, value_name = "FILE")]
    write_known_failures: Option<PathBuf>,
}

pub struct Known {
    entries: Vec<Entry>,
    /// The file that `--write-known-failures` names. While it is rewritten, every failure counts as
    /// known, and the entries only supply the reasons.
    target: Option<PathBuf>,
}

/// A line `PATTERN = OUTCOME # reason`. Without an outcome, it admits any failure.
struct Entry {
    /// Whether the line begins with `some`, so that it says nothing of checks that do not fail.
    is_some: bool,
    pattern: String,
    outcome: Option<String>,
    reason: String,
}

impl KnownArgs {
    /// `outcomes` are the ways to fail that an entry may name.
    pub fn load(&self, outcomes: &[&str]) -> Result<Known> {
        let target = self.write_known_failures.clone();
        let rewritten = target.iter().filter(|file| file.is_file());
        let rewritten = rewritten.filter(|file| self.known_failures.as_ref() != Some(file));
        let mut entries = Vec::new();
        for file in self.known_failures.iter().chain(rewritten) {
            entries.extend(parse(file, outcomes)?);
        }
        Ok(Known { entries, target })
    }
}

impl Known {
    /// The patterns that match none of `ids`.
    pub fn stale<'i>(&self, ids: impl Iterator<Item = &'i str> + Clone) -> Vec<String> {
        let entries = self.entries.iter().filter(|_| self.target.is_none());
        let stale = entries.filter(|entry| !ids.clone().any(|id| matches(&entry.pattern, id)));
        stale.map(|entry| entry.pattern.clone()).collect()
    }

    /// The `some` entries that match checks of a whole run, but none that failed.
    pub fn unused(&self, checks: &[impl CheckResult]) -> Vec<String> {
        let entries = (self.entries.iter()).filter(|it| it.is_some && self.target.is_none());
        let unused = entries.filter(|entry| entry.was_run(checks) && !entry.excuses_any(checks));
        unused.map(Entry::subject).collect()
    }

    /// The entry that decides a check. `failure` is its outcome, if it failed.
    fn entry(&self, id: &str, failure: Option<&str>) -> Option<&Entry> {
        let mut entries = self.entries.iter().filter(|it| matches(&it.pattern, id));
        entries.find(|entry| !entry.is_some || failure.is_some_and(|it| entry.admits(it)))
    }

    /// A check's status, given the `status` that it would have with no known failures. If the check
    /// contradicts its entry, `message` gains what to do about that.
    pub fn status(&self, id: &str, outcome: &str, status: Status, message: &mut String) -> Status {
        let entry = self.entry(id, matches!(status, Status::Failed).then_some(outcome));
        let admits = |entry: &&Entry| entry.admits(outcome);
        let Some(entry) = entry.filter(|entry| self.target.is_none() || admits(entry)) else {
            return match status {
                Status::Failed if self.target.is_some() => Status::Known(String::new()),
                status => status,
            };
        };
        match status {
            Status::Failed if admits(&entry) => Status::Known(entry.reason.clone()),
            status if self.target.is_some() => status,
            Status::Failed => {
                let listed = entry.outcome.as_deref().unwrap_or_default();
                let note = format!(" (listed as {listed} in the known failures)");
                *message = annotate(message, note);
                Status::Failed
            }
            Status::Skipped => {
                let note = format!("; support it, or {}", entry.cure());
                *message = format!("{outcome}: {}", annotate(message, note));
                Status::UnexpectedSkip
            }
            _ => {
                *message = format!("it passes; {}", entry.cure());
                Status::UnexpectedPass
            }
        }
    }

    /// Writes the file, if that was asked for. After a run that `is_partial`, entries for other
    /// checks stay.
    pub fn write(&self, checks: &[impl CheckResult], is_partial: bool) -> Result {
        let Some(file) = &self.target else {
            return Ok(());
        };
        let (some, exact): (Vec<_>, Vec<_>) = self.entries.iter().partition(|it| it.is_some);
        let kept = exact.iter().filter(|it| is_partial && !it.was_run(checks));
        let mut lines: Vec<_> = kept.map(|it| it.line()).collect();
        for check in checks {
            let entry = self.entry(check.id(), Some(check.outcome()));
            if entry.is_some_and(|it| it.is_some) {
                continue;
            }
            let reason = match check.status() {
                Status::Known(reason) if !reason.is_empty() => reason.clone(),
                Status::Known(_) => shorten(
                    check.cause().lines().next().unwrap_or_default(),
                    REASON_CHARACTERS,
                ),
                _ => continue,
            };
            // In the file, `#` or a space in a case's name would end the pattern.
            let pattern = check
                .id()
                .replace(|c: char| c == '#' || c.is_whitespace(), "*");
            let outcome = Some(check.outcome().into());
            lines.push(Entry::line(&Entry {
                is_some: false,
                pattern,
                outcome,
                reason,
            }));
        }
        // They come last, so that a check with a line of its own keeps that line's reason.
        for entry in some
            .iter()
            .filter(|it| is_partial || it.excuses_any(checks))
        {
            if !lines.contains(&entry.line()) {
                lines.push(entry.line());
            }
        }
        let old = read_text(file).unwrap_or_default();
        let heading = old
            .lines()
            .take_while(|line| line.starts_with('#') || line.is_empty());
        let mut text: String = heading.flat_map(|line| [line, "\n"]).collect();
        if text.is_empty() {
            text.push_str("# Known failures, each as: ID = OUTCOME  # reason\n");
        }
        text += &lines.concat();
        fs::write(file, text).map_err(|error| Failure::unwritable(file, &error))?;
        let written = count(lines.len(), "known failure");
        report::note(format_args!("wrote {written} to {}", file.display()));
        Ok(())
    }
}

impl Entry {
    fn admits(&self, outcome: &str) -> bool {
        self.outcome.as_ref().is_none_or(|it| it == outcome)
    }

    fn was_run(&self, checks: &[impl CheckResult]) -> bool {
        checks.iter().any(|it| matches(&self.pattern, it.id()))
    }

    fn excuses_any(&self, checks: &[impl CheckResult]) -> bool {
        let mut known = (checks.iter()).filter(|it| matches!(it.status(), Status::Known(_)));
        known.any(|it| matches(&self.pattern, it.id()) && self.admits(it.outcome()))
    }

    /// What to do when it matches a check that does not fail.
    fn cure(&self) -> String {
        let pattern = &self.pattern;
        match pattern.contains('*') {
            true => {
                format!(
                    "narrow `{pattern}` in the known failures to the checks that still fail, or put `some` before it"
                )
            }
            false => format!("take `{pattern}` out of the known failures"),
        }
    }

    /// Its line, without the reason.
    fn subject(&self) -> String {
        let some = if self.is_some { "some " } else { "" };
        let outcome = self.outcome.as_ref().map(|name| format!(" = {name}"));
        format!("{some}{}{}", self.pattern, outcome.unwrap_or_default())
    }

    fn line(&self) -> String {
        format!("{}  # {}\n", self.subject(), self.reason)
    }
}

/// Whether `--filter` leaves a check in.
pub fn is_chosen(filters: &[String], id: &str) -> bool {
    filters.is_empty() || filters.iter().any(|text| matches(&format!("*{text}*"), id))
}

fn parse(file: &Path, outcomes: &[&str]) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for (index, line) in read_text(file)?.lines().enumerate() {
        let (entry, reason) = line.split_once('#').unwrap_or((line, ""));
        let (pattern, outcome) = match entry.rsplit_once('=') {
            Some((pattern, name)) => (pattern, Some(name.trim())),
            None if entry.trim().is_empty() => continue,
            None => (entry, None),
        };
        if outcome.is_some_and(|name| !outcomes.contains(&name)) {
            let (file, line, names) = (file.display(), index + 1, outcomes.join(", "));
            return Err(Failure::usage(format_args!(
                "{file}, line {line}: after `=` comes one of {names}"
            )));
        }
        let (is_some, pattern) = match pattern.trim().split_once(char::is_whitespace) {
            Some(("some", pattern)) => (true, pattern),
            _ => (false, pattern),
        };
        entries.push(Entry {
            is_some,
            pattern: pattern.trim().into(),
            outcome: outcome.map(String::from),
            reason: reason.trim().into(),
        });
    }
    Ok(entries)
}

/// Whether `pattern` is all of `id`, where `*` stands for any text.
fn matches(pattern: &str, id: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else {
        return pattern == id;
    };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = id.strip_prefix(head).and_then(|id| id.strip_suffix(tail));
    let found = inner.and_then(|inner| {
        let mut pieces = middle.split('*');
        pieces.try_fold(inner, |rest, piece| Some(rest.split_once(piece)?.1))
    });
    found.is_some()
}
