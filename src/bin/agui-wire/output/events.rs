//! Events on their way to an [`Output`].

use agui_wire::codec::{Format, Item, Loss, Reader, Writer};
use agui_wire::{Diagnostics, Event, Limits, WarningKind};

use super::destination::{Output, OutputArgs};
use crate::failure::{Failure, Result};
use crate::input::Consumer;
use crate::report::Totals;

/// Expanded chunks can be far larger than their input, so a pause in that may come too late.
const MOST_GATHERED: usize = 1 << 20;

/// Collects events in one format, and writes them on [`flush`](Self::flush) or once they are many.
pub struct EventOutput {
    writer: Writer,
    output: Output,
    events: u64,
    /// Whether this would take the place of the only copy of the input.
    replaces_input: bool,
    has_skipped: bool,
}

impl EventOutput {
    pub fn open(args: &OutputArgs, format: Format, limits: Limits) -> Result<Self> {
        let output = Output::open(args)?;
        if format == Format::Frames && output.is_terminal() {
            return Err(Failure::usage(
                "frames are binary and would garble the terminal; add `-o FILE`, or use a pipe",
            ));
        }
        Ok(Self {
            writer: Writer::new(format, limits),
            output,
            events: 0,
            replaces_input: false,
            has_skipped: false,
        })
    }

    pub fn with_loss(mut self, loss: Loss) -> Self {
        self.writer = self.writer.with_loss(loss);
        self
    }

    /// If `replaces_input`, [`commit`](Self::commit) refuses once something has been skipped.
    pub fn guarding_input(mut self, replaces_input: bool) -> Self {
        self.replaces_input = replaces_input;
        self
    }

    #[inline]
    pub fn write(&mut self, event: &Event<'_>, diagnostics: &mut Diagnostics) -> Result {
        self.writer.write(event, diagnostics)?;
        self.events += 1;
        match self.writer.as_bytes().len() < MOST_GATHERED {
            true => Ok(()),
            false => self.flush(),
        }
    }

    /// Adds a line of JSON that is no event, after the events so far.
    pub fn write_line(&mut self, json: &str) -> Result {
        self.flush()?;
        self.output.write_json(format!("{json}\n").as_bytes())
    }

    pub fn flush(&mut self) -> Result {
        // Frames never go to a terminal, so only text is ever changed.
        let result = self.output.write_json(self.writer.as_bytes());
        self.writer.clear();
        result
    }

    pub fn commit(mut self) -> Result<Totals> {
        if self.replaces_input && self.has_skipped {
            return Err(Failure::rejected(
                "the input is left as it was, since the output lacks what was skipped; give `-o` another file",
            ));
        }
        self.flush()?;
        Ok(Totals {
            events: self.events,
            bytes: self.output.commit()?,
        })
    }
}

/// Writes each item as it was received.
impl Consumer for EventOutput {
    #[inline]
    fn item(&mut self, item: &mut Item<'_>, diagnostics: &mut Diagnostics) -> Result {
        let before = self.writer.as_bytes().len();
        self.writer.write_item(item, diagnostics)?;
        self.events += u64::from(self.writer.as_bytes().len() > before);
        Ok(())
    }

    fn transcode(&mut self, reader: &mut Reader, diagnostics: &mut Diagnostics) -> u64 {
        let events = reader.transcode_usual(&mut self.writer, diagnostics) as u64;
        self.events += events;
        events
    }

    fn pause(&mut self) -> Result {
        self.flush()
    }

    fn end(&mut self, diagnostics: &Diagnostics) {
        let mut warnings = diagnostics.warnings().iter();
        self.has_skipped = diagnostics.check_lossless().is_err()
            || warnings.any(|it| {
                matches!(
                    it.kind(),
                    WarningKind::IgnoredLine | WarningKind::RetiredMember
                )
            });
    }

    fn uses_terminal(&self) -> bool {
        self.output.is_terminal()
    }
}
