//! The way from a store's lines back out to a reader.

use std::fmt::Write;
use std::mem::take;

use bytes::Bytes;
use memchr::memchr_iter;

use super::output::Output;
use super::stored::{Damaged, is_object, phase_after, placeholder, to_sse};
use super::{LARGE_EVENT_BYTES, Policy, SourceError};
use crate::binding::peek::event_type;
use crate::binding::{SSE_KEEP_ALIVE, keep_alive_event};
use crate::codec::{Format, Item, Reader};
use crate::pipeline::Compatibility;
use crate::server::log::WarningLog;
use crate::server::phase::Phase;
use crate::sse::BYTE_ORDER_MARK;
use crate::{Diagnostics, Error, Position};

/// Turns stored lines into the format of one reader. They were verified on the way in, and are
/// not verified again. For SSE they are not even parsed.
pub(crate) struct Playback {
    reader: Reader,
    diagnostics: Diagnostics,
    /// The SSE of one line, on its way to `reader`.
    sse: Vec<u8>,
    /// The `id` of the last SSE event, if they have ours in place of the agent's.
    last_id: Option<u64>,
    to: Destination,
}

/// The output and its state, which change while an item borrows the reader.
struct Destination {
    output: Output,
    compatibility: Compatibility,
    policy: Policy,
    phase: Phase,
    /// The number in the run of the event that is being converted.
    number: u64,
    /// How many more frames the reader has already.
    to_skip: u64,
    /// Whether the response has ended at an event that its format cannot carry.
    has_failed: bool,
}

impl Playback {
    /// `phase` is that of the stream before the first line, and the first `to_skip` frames are
    /// left out.
    pub(crate) fn new(
        format: Format,
        policy: Policy,
        run_id: &str,
        phase: Phase,
        to_skip: u64,
    ) -> Self {
        let log = WarningLog::new("reader", Some(run_id));
        Self {
            reader: Reader::new(Format::Sse, policy.limits),
            sse: Vec::new(),
            last_id: None,
            diagnostics: Diagnostics::new(),
            to: Destination {
                output: Output::new(format, &policy, log),
                compatibility: Compatibility::new(),
                policy,
                phase,
                number: 0,
                to_skip,
                has_failed: false,
            },
        }
    }

    /// Gives each SSE event the number of events so far as its `id`, where `count` came before.
    pub(crate) fn with_ids_after(mut self, count: Option<u64>) -> Self {
        self.last_id = count.filter(|_| self.to.output.format() == Format::Sse);
        // The frames that are skipped are read from the start of the run.
        self.to.number = count.unwrap_or(0) - self.to.to_skip;
        self
    }

    pub(crate) fn phase(&self) -> Phase {
        self.to.phase
    }

    /// Whether the response has had its last event, an error for what its format cannot carry.
    pub(crate) fn has_failed(&self) -> bool {
        self.to.has_failed
    }

    /// Writes whole lines, and says how many there were.
    pub(crate) fn push(
        &mut self,
        lines: &[u8],
        is_requested: impl Fn(&str) -> bool,
    ) -> Result<u64, Damaged> {
        let (mut start, mut count) = (0, 0);
        let is_sse = self.to.output.format() == Format::Sse;
        for end in memchr_iter(b'\n', lines) {
            let line = &lines[start..end];
            if is_sse {
                let mut id = self.last_id.as_mut();
                let (keeps_ids, output) = (id.is_none(), &mut self.to.output);
                let mut is_first = count == 0 && self.to.phase == Phase::BeforeRun;
                // The id waits for the first piece, since a damaged line has none.
                to_sse(line, keeps_ids, |piece| {
                    // The relay has dropped a mark that began the stream, so this one did not.
                    if take(&mut is_first) && piece.starts_with(BYTE_ORDER_MARK) {
                        output.copy(b"\n");
                    }
                    write_id(output, id.take());
                    output.copy(piece);
                })?;
            } else if !self.to.has_failed {
                self.to.number += 1;
                to_sse(line, true, |piece| self.sse.extend_from_slice(piece))?;
                self.reader.push(&self.sse[..]);
                self.convert(is_object(line), &is_requested)?;
                self.sse.clear();
                if line.len() > LARGE_EVENT_BYTES {
                    self.reader.shrink();
                    self.sse = Vec::new();
                }
            }
            (start, count) = (end + 1, count + 1);
        }
        let Destination { phase, policy, .. } = &mut self.to;
        if is_sse && let Some(after) = phase_after(lines, policy.limits, is_requested) {
            *phase = after;
        }
        Ok(count)
    }

    /// Writes what the reader holds back, such as an event that ends in half of a character.
    pub(crate) fn finish(&mut self, is_requested: impl Fn(&str) -> bool) -> Result<(), Damaged> {
        self.reader.finish_file();
        self.convert(false, &is_requested)
    }

    /// Only an error that `counts` as an event of the run has an `id`.
    pub(crate) fn fail(&mut self, code: &str, message: &str, counts: bool) {
        // A reader that skips past the last frame has had this error before.
        if let Some(event) = self.to.phase.failure(code, message)
            && take(&mut self.to.to_skip) == 0
        {
            write_id(
                &mut self.to.output,
                self.last_id.as_mut().filter(|_| counts),
            );
            self.to.output.encode_own(event);
        }
    }

    pub(crate) fn keep_alive(&mut self) -> Bytes {
        let output = &mut self.to.output;
        match (output.format(), self.to.phase) {
            (Format::Sse, _) => output.copy(SSE_KEEP_ALIVE),
            (_, Phase::InsideRun) => output.encode_own(keep_alive_event()),
            _ => {}
        }
        output.take()
    }

    pub(crate) fn take(&mut self) -> Bytes {
        let output = &mut self.to.output;
        output.log.drain(&mut self.diagnostics);
        output.log.drain(&mut output.diagnostics);
        output.take()
    }

    /// Writes what the reader has ready as frames. Unless `is_json`, it may well be unreadable.
    #[inline]
    fn convert(
        &mut self,
        is_json: bool,
        is_requested: &impl Fn(&str) -> bool,
    ) -> Result<(), Damaged> {
        let to = &mut self.to;
        if to.to_skip == 0 && !to.has_failed && to.output.transcode(&mut self.reader) {
            to.phase = Phase::InsideRun;
            return Ok(());
        }
        let read = (self.reader).for_each(&mut self.diagnostics, |item, _| {
            to.write_frame(|to| to.encode(item, is_requested));
            Ok::<_, Error>(())
        });
        match read {
            Ok(()) => {}
            Err(_) if is_json => return Err(Damaged),
            Err(error) => {
                self.reader = Reader::new(Format::Sse, to.policy.limits);
                to.write_frame(|to| to.output.encode_unreadable(&self.sse, error));
            }
        }
        Ok(())
    }
}

/// Writes the id that follows `last`, if there is one.
#[inline]
fn write_id(output: &mut Output, last: Option<&mut u64>) {
    if let Some(id) = last {
        *id += 1;
        // Writing to memory cannot fail.
        let _ = writeln!(output.bytes, "id: {id}");
    }
}

impl Destination {
    /// Writes the frame that `encode` makes, unless the reader has it already. If there can be none,
    /// the response ends with `RUN_ERROR`.
    #[inline]
    fn write_frame(&mut self, encode: impl FnOnce(&mut Self) -> Result<(), Error>) {
        if self.has_failed {
            return;
        }
        let (start, before) = (self.output.bytes.len(), self.phase);
        let position = Position::of_event(self.number);
        self.output.diagnostics.set_position(position);
        let result = encode(self);
        if self.to_skip > 0 && (result.is_err() || self.output.bytes.len() > start) {
            self.output.bytes.truncate(start);
            self.to_skip -= 1;
        } else if let Err(error) = result {
            self.refuse(&SourceError::from(&error.with_position(position)), before);
        }
    }

    #[inline]
    fn encode(
        &mut self,
        item: &mut Item<'_>,
        is_requested: &impl Fn(&str) -> bool,
    ) -> Result<(), Error> {
        let (start, output) = (self.output.bytes.len(), &mut self.output);
        if output.format() == Format::Frames {
            self.compatibility.translate(item, &mut output.diagnostics);
        }
        self.phase = self.phase.after_item(item, is_requested);
        output.encode(item)?;
        // The standard binding has left out an unknown event, which must still count.
        if output.bytes.len() == start && self.phase == Phase::InsideRun && !item.is_heartbeat() {
            (output.log).warn("sent a placeholder for an event that protobuf cannot carry");
            output.encode_own(placeholder(event_type(item))?);
        }
        Ok(())
    }

    #[cold]
    fn refuse(&mut self, error: &SourceError, phase: Phase) {
        let origin = self.policy.origin;
        let (code, message) = (origin.code(error.failure), error.message(origin));
        (self.output.log).warn(format_args!("ended with {code}: {}", error.summary));
        if let Some(event) = phase.failure(code, &message) {
            self.output.encode_own(event);
        }
        (self.phase, self.has_failed) = (Phase::Failed, true);
    }
}
