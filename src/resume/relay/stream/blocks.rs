//! How a relay takes its source in: it gathers the bytes of each block, and reads the event in it.

use std::mem::{replace, take};

use super::{Lines, Relay, State};
use crate::binding::split::Splitter;
use crate::codec::{Format, Reader};
use crate::resume::relay::forward::Block;
use crate::resume::relay::stored::Content;
use crate::resume::relay::{LARGE_EVENT_BYTES, Mode, STORED, SourceError};
use crate::server::body::Batch;
use crate::sse::{self, BYTE_ORDER_MARK};
use crate::{Error, Limit, WarningKind};

/// What a block may have beyond the limit on an event, for `data: ` and the line ends.
const DELIMITER_BYTES: usize = 16;

/// Why an event did not go on.
pub(super) enum ItemError {
    /// The reader found no item in it, which a transparent relay may yet pass on.
    Unreadable(Error),
    /// Its item broke the protocol, or could not be written.
    Unforwardable(Error),
}

impl From<Error> for ItemError {
    fn from(error: Error) -> Self {
        Self::Unreadable(error)
    }
}

impl From<ItemError> for Error {
    fn from((ItemError::Unreadable(error) | ItemError::Unforwardable(error)): ItemError) -> Self {
        error
    }
}

impl Relay {
    /// Takes a batch from our own server. Events that it has verified, and wrote from their types,
    /// are stored without being read again.
    pub(in crate::resume::relay) fn push_batch(&mut self, batch: &Batch) {
        let mut bytes = &batch.bytes[..];
        let is_ready_to_store = batch.is_typed
            && self.forwarder.is_verified
            && (self.format, self.wanted) == (Format::Sse, Some(STORED));
        while is_ready_to_store
            && self.outcome().is_none()
            && let Some(line_end) = memchr::memchr(b'\n', bytes)
            && let Some(block) = bytes.split_off(..line_end + 2)
        {
            match block.strip_prefix(b"data: {\"type\":\"") {
                // The phase follows `RUN_…` events, and a `RAW` may be a keep-alive.
                Some([b'R', b'U' | b'A', ..]) | None => self.push(block),
                Some(_) => {
                    self.forwarder.received += 1;
                    (self.forwarder.output).copy(&block["data: ".len()..=line_end]);
                }
            }
        }
        self.push(bytes);
    }

    /// Takes the next piece of the source.
    pub(crate) fn push(&mut self, mut bytes: &[u8]) {
        if let State::Starting = self.state {
            self.held.extend_from_slice(bytes);
            if self.held.len() >= BYTE_ORDER_MARK.len() || !BYTE_ORDER_MARK.starts_with(&self.held)
            {
                self.start();
            }
            return;
        }
        while !bytes.is_empty() && self.outcome().is_none() {
            let end = self.splitter.find_end(bytes);
            let (piece, rest) = bytes.split_at(end.unwrap_or(bytes.len()));
            let is_last = end.is_some() && !self.splitter.is_inside_block();
            if let Err(error) = self.take_piece(piece, is_last) {
                self.fail(&SourceError::from(&error));
            }
            bytes = rest;
        }
        self.log_warnings();
    }

    /// Settles the format by the first bytes, and then reads them.
    pub(super) fn start(&mut self) {
        let (first, forwarder) = (take(&mut self.held), &mut self.forwarder);
        if self.format.is_frames() && first.first().is_some_and(|&it| sse::is_mislabelled(it)) {
            self.format = Format::Sse;
            (forwarder.output.diagnostics).warn(WarningKind::MislabelledSse, "");
        }
        (forwarder.output).set_format(self.wanted.unwrap_or(self.format), &forwarder.policy);
        forwarder.copies_blocks =
            forwarder.policy.mode == Mode::Transparent && forwarder.output.can_copy(self.format);
        let holds_lines = self.format == Format::Sse
            && forwarder.copies_blocks
            && !(self.copies_sse() && self.middleware.is_empty());
        self.lines = holds_lines.then(Lines::default);
        self.splitter = match holds_lines {
            true => Splitter::of_data_lines(),
            false => Splitter::new(self.format),
        };
        self.restart_reader();

        self.state = State::Reading { forwarded: 0 };
        let unmarked = (first.strip_prefix(BYTE_ORDER_MARK)).filter(|_| self.format == Format::Sse);
        // After a keep-alive the mark would no longer come first, and would spoil the first line.
        if unmarked.is_some() && !self.has_sent_keep_alive && self.copies_sse() {
            self.forwarder.output.copy(BYTE_ORDER_MARK);
        }
        self.push(unmarked.unwrap_or(&first));
    }

    fn restart_reader(&mut self) {
        self.reader = Reader::new(self.format, self.forwarder.policy.limits);
        if self.forwarder.copies_blocks {
            // It gets only whole blocks, and must hold no event back from the block that it is in.
            self.reader.finish_file();
        }
    }

    fn copies_sse(&self) -> bool {
        self.forwarder.copies_blocks && self.forwarder.output.format() == Format::Sse
    }

    /// Takes bytes of one block, which may be its last.
    #[inline]
    fn take_piece(&mut self, piece: &[u8], is_last: bool) -> Result<(), Error> {
        let max = self.forwarder.policy.limits.max_event_size();
        let forwarded = match self.state {
            State::Reading { forwarded }
                if self.held.len() + piece.len() <= max.saturating_add(DELIMITER_BYTES)
                    && self.splitter.declared_length() <= max as u64 =>
            {
                forwarded
            }
            _ => return self.take_oversized(piece, is_last),
        };
        if !is_last {
            self.hold(piece, forwarded);
            return self.split_lines();
        }
        self.state = State::Reading { forwarded: 0 };
        let block = |bytes| Block {
            bytes,
            forwarded,
            is_terminated: true,
        };
        if self.held.is_empty() {
            return self.take_block(block(piece));
        }
        self.held.extend_from_slice(piece);
        self.split_lines()?;
        let held = self.take_held();
        self.take_block(block(&held))
    }

    pub(super) fn take_held(&mut self) -> Vec<u8> {
        self.lines.iter_mut().for_each(Lines::restart);
        take(&mut self.held)
    }

    /// Passes on each held event after which another has begun, with no blank line between them.
    fn split_lines(&mut self) -> Result<(), Error> {
        while let Some(end) = (self.lines.as_mut()).and_then(|it| it.find_split(&self.held)) {
            self.take_line(end)?;
        }
        Ok(())
    }

    /// Takes the first `end` held bytes as an event, and gives it the blank line that it lacks.
    #[cold]
    fn take_line(&mut self, end: usize) -> Result<(), Error> {
        let mut event = self.take_held();
        let line_ends = event[end..].iter().take_while(|it| b"\r\n".contains(it));
        self.held = event.split_off(end + line_ends.count());
        event.truncate(end);
        event.extend_from_slice(b"\n\n");
        self.lines.iter_mut().for_each(|it| it.has_split = true);
        self.take_block(Block {
            bytes: &event,
            forwarded: 0,
            is_terminated: true,
        })
    }

    /// How many events came before one that is whole, and is held for its blank line.
    #[inline]
    pub(in crate::resume::relay) fn open_event(&self) -> Option<u64> {
        (self.lines.as_ref()?.open_event()).map(|_| self.forwarder.received)
    }

    /// Stops waiting for the blank line of such an event.
    pub(in crate::resume::relay) fn end_open_event(&mut self) {
        if let Some(end) = self.lines.as_ref().and_then(Lines::open_event)
            && self.outcome().is_none()
            && let Err(error) = self.take_line(end).and_then(|()| self.split_lines())
        {
            self.fail(&SourceError::from(&error));
        }
    }

    /// The source has ended. Where that was clean and its other events had blank lines, the last one
    /// stays without, since some clients take such an event and others do not.
    pub(super) fn end_lines(&mut self, is_clean: bool) {
        let has_split = |lines: &Option<Lines>| lines.as_ref().is_some_and(|it| it.has_split);
        let is_inside_line = self.held.last().is_some_and(|it| !b"\r\n".contains(it));
        if is_clean && is_inside_line && (has_split(&self.lines) || self.open_event().is_some()) {
            self.push(b"\n");
        }
        if !is_clean || has_split(&self.lines) {
            self.end_open_event();
        }
    }

    /// Some clients read SSE line by line, so a transparent relay passes on all that it can at
    /// once. It holds only an unfinished `data` line, after which no client could read a `RUN_ERROR`.
    fn hold(&mut self, piece: &[u8], forwarded: usize) {
        let before = self.held.len();
        self.held.extend_from_slice(piece);
        if self.copies_sse() && self.middleware.is_empty() {
            let line_end = memchr::memrchr2(b'\n', b'\r', piece);
            let line_start = line_end.map_or(forwarded, |end| before + end + 1);
            let line = &self.held[line_start..];
            let end = match line.starts_with(b"data") || b"data".starts_with(line) {
                true => line_start,
                false => self.held.len(),
            };
            self.forwarder.output.copy(&self.held[forwarded..end]);
            self.state = State::Reading { forwarded: end };
        }
    }

    #[cold]
    fn take_oversized(&mut self, piece: &[u8], is_last: bool) -> Result<(), Error> {
        // The held event and the next may each be within the limit.
        if let Some(end) = self.lines.as_ref().and_then(Lines::open_event) {
            self.take_line(end)?;
            return self.take_piece(piece, is_last);
        }
        let next = match is_last {
            true => State::Reading { forwarded: 0 },
            false => State::Oversized,
        };
        let (held, forwarder) = (self.take_held(), &mut self.forwarder);
        let before = replace(&mut self.state, next);
        if forwarder.policy.mode == Mode::Strict {
            // The reader counts only an event's data, and so has the last word.
            self.reader.push(&held[..]);
            self.reader.push(piece);
            return Ok(self.read_items(None).map(drop)?);
        }
        if let State::Reading { forwarded } = before {
            let error = forwarder
                .report_unreadable(Error::limit(Limit::EventSize, &forwarder.policy.limits));
            // A store and a change of format both need the whole event.
            if !forwarder.copies_blocks || forwarder.output.format() == STORED {
                return Err(error);
            }
            forwarder.output.copy(&held[forwarded..]);
        }
        forwarder.output.copy(piece);
        Ok(())
    }

    #[inline]
    pub(super) fn take_block(&mut self, source: Block<'_>) -> Result<(), Error> {
        self.reader.push(source.bytes);
        let read = self.read_items(Some(source));
        if source.bytes.len() > LARGE_EVENT_BYTES {
            self.reader.shrink();
        }
        match read {
            Ok(true) => return Ok(()),
            Ok(false) => {}
            Err(ItemError::Unreadable(error))
                if self.forwarder.policy.mode == Mode::Transparent =>
            {
                let error = self.forwarder.report_unreadable(error);
                self.restart_reader();
                match self.format {
                    _ if self.forwarder.copies_blocks => {}
                    Format::Sse if source.is_terminated => {
                        (self.forwarder.output).encode_unreadable(source.bytes, error)?;
                    }
                    _ => return Err(error),
                }
            }
            Err(error) => return Err(error.into()),
        }
        if self.forwarder.copies_blocks {
            self.forwarder.copy_block(source, Content::Unreadable);
        }
        Ok(())
    }

    /// Passes on the items that the reader has ready, and says whether there were any. Only the
    /// first can have come in `source`, since the reader holds back nothing that precedes an event.
    #[inline]
    pub(super) fn read_items(&mut self, source: Option<Block<'_>>) -> Result<bool, ItemError> {
        let (forwarder, middleware) = (&mut self.forwarder, &mut self.middleware[..]);
        let mut source = source.filter(|_| forwarder.output.can_copy(self.format));
        let before = forwarder.received;
        (self.reader).for_each(&mut self.diagnostics, |item, diagnostics| {
            forwarder
                .take_item(item, source.take(), middleware, diagnostics)
                .map_err(ItemError::Unforwardable)
        })?;
        Ok(forwarder.received > before)
    }
}
