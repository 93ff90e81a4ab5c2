//! Prints each warning once, and its count at the end.

use std::path::Path;

use agui_wire::{Diagnostics, Warning};

use crate::progress::Progress;
use crate::report;

#[derive(Default)]
pub struct Warnings {
    printed: usize,
    prefix: String,
    /// An event that was refused for a loss. Its warnings tell of what was never done.
    pub refused: Option<u64>,
}

impl Warnings {
    /// For a file beside the main input.
    pub fn of_file(path: &Path) -> Self {
        let prefix = format!("{}: ", path.display());
        Self {
            prefix,
            ..Self::default()
        }
    }

    /// For a live input, whose end may be far off.
    pub fn print_new(&mut self, diagnostics: &Diagnostics, progress: &Progress) {
        for warning in &diagnostics.warnings()[self.printed..] {
            progress.suspend(|| report::warning(warning));
            self.printed += 1;
        }
    }

    /// For the end of the input.
    pub fn print_rest(&self, diagnostics: &Diagnostics) {
        let (printed, new) = diagnostics.warnings().split_at(self.printed);
        let prefix = &self.prefix;
        let is_refused = |warning: &Warning| {
            self.refused.is_some() && warning.position().event() == self.refused
        };
        for warning in new.iter().filter(|warning| !is_refused(warning)) {
            match warning.count() {
                1 => report::warning(format_args!("{prefix}{warning}")),
                count => report::warning(format_args!("{prefix}{warning} ({count} times)")),
            }
        }
        for warning in printed.iter().filter(|warning| warning.count() > 1) {
            let (which, count) = (reference(warning), warning.count());
            report::note(format_args!("{which} came up {count} times"));
        }
        if let count @ 1.. = diagnostics.unlisted_warnings() {
            report::note(format_args!(
                "{prefix}further warnings of these kinds: {count}"
            ));
        }
    }
}

/// Points back to a warning without repeating it.
fn reference(warning: &Warning) -> String {
    let mut text = String::from("the warning");
    if let Some(event) = warning.position().event() {
        text += &format!(" for event {event}");
    }
    if !warning.path().is_empty() {
        text += &format!(" at {}", warning.path());
    }
    text
}
