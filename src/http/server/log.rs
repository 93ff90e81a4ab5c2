//! Logs the warnings of one stream, up to a limit.

use std::fmt::Display;

use crate::{Diagnostics, Excerpt};

/// A peer chooses how many warnings there are, and must not be able to flood the log.
const MAX_LINES: usize = 10;

pub(crate) struct WarningLog {
    subject: &'static str,
    /// It is absent where the current span names the run.
    run_id: Option<Excerpt>,
    lines: usize,
}

impl WarningLog {
    pub(crate) fn new(subject: &'static str, run_id: Option<&str>) -> Self {
        Self {
            subject,
            run_id: run_id.map(Excerpt::new),
            lines: 0,
        }
    }

    /// Logs the warnings that have appeared since the last call.
    #[inline]
    pub(crate) fn drain(&mut self, diagnostics: &mut Diagnostics) {
        (diagnostics.fresh_warnings().iter()).for_each(|warning| self.warn(warning));
    }

    #[cold]
    pub(crate) fn warn(&mut self, message: impl Display) {
        let (subject, id) = (self.subject, self.run_id.as_ref());
        let id = id.map(Excerpt::as_str);
        match self.lines {
            ..MAX_LINES => tracing::warn!(id, "{subject}: {message}"),
            MAX_LINES => tracing::warn!(id, "{subject}: further warnings are not logged"),
            _ => return,
        }
        self.lines += 1;
    }
}
