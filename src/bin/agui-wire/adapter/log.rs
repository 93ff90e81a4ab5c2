//! The first and last lines of what an adapter says about a failure, such as a traceback.

use crate::escape::shorten;

const LINES_KEPT: usize = 12;
const LINE_CHARACTERS: usize = 160;

#[derive(Default)]
pub struct Log(Vec<String>);

impl Log {
    pub fn push(&mut self, line: &str) {
        if line.trim().is_empty() {
            return;
        }
        if self.0.len() == LINES_KEPT {
            // Some runtimes name the cause first, and others last.
            self.0.remove(LINES_KEPT / 2);
            self.0[LINES_KEPT / 2 - 1] = "…".into();
        }
        self.0
            .push(shorten(&line.replace('\t', "  "), LINE_CHARACTERS));
    }

    /// Each line after a line break and `label`, so that none can pass for one of ours.
    pub fn labelled(self, label: &str) -> String {
        let lines = self.0.iter();
        lines.map(|line| format!("\n{label:<10}{line}")).collect()
    }
}
