//! The known-failures file, and the patterns that it shares with `--filter`.

use std::path::Path;

use super::check::Outcome;
use super::corpus;
use crate::failure::{Failure, Result};

/// A line `PATTERN = OUTCOME # reason`. Without an outcome, it admits any failure.
pub struct Entry {
    pub pattern: String,
    pub outcome: Option<Outcome>,
    pub reason: String,
}

impl Entry {
    /// What to do when it matches a check that does not fail.
    pub fn cure(&self) -> String {
        let pattern = &self.pattern;
        match pattern.contains('*') {
            true => {
                format!("narrow `{pattern}` in the known failures to the checks that still fail")
            }
            false => format!("take `{pattern}` out of the known failures"),
        }
    }
}

pub fn load(file: &Path) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for (index, line) in corpus::text(file)?.lines().enumerate() {
        let (entry, reason) = line.split_once('#').unwrap_or((line, ""));
        let (pattern, name) = match entry.rsplit_once('=') {
            Some((pattern, name)) => (pattern, Some(name.trim())),
            None if entry.trim().is_empty() => continue,
            None => (entry, None),
        };
        let failures = Outcome::ALL.into_iter().filter(|o| o.is_failure(true));
        let outcome = failures.clone().find(|o| Some(o.name()) == name);
        if name.is_some() && outcome.is_none() {
            let names = failures.map(Outcome::name).collect::<Vec<_>>().join(", ");
            let (file, line) = (file.display(), index + 1);
            return Err(Failure::usage(format_args!(
                "{file}, line {line}: after `=` comes one of {names}"
            )));
        }
        entries.push(Entry {
            pattern: pattern.trim().into(),
            outcome,
            reason: reason.trim().into(),
        });
    }
    Ok(entries)
}

/// Whether `pattern` is all of `id`, where `*` stands for any text.
pub fn matches(pattern: &str, id: &str) -> bool {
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
