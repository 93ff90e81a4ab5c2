//! The body of one response on its way through `ProtobufMiddleware`. It owns no socket and no clock.

use std::mem::take;

use agui_wire::binding::peek::{event_type, is_known};
use agui_wire::binding::split::Splitter;
use agui_wire::binding::{Phase, SSE_KEEP_ALIVE, UNREPRESENTABLE, keep_alive_event, lists, media};
use agui_wire::codec::{Format, Item, Reader};
use agui_wire::{Diagnostics, Error, ErrorKind, Event, sse};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::encoder::Output;
use crate::reader::{bytes_of, starts_frames};
use crate::report::{self, Log};
use crate::{_native, LIMITS};

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// The first event has not come. It shows whether the stream is AG-UI.
    Starting,
    /// The stream is another protocol's, and is only passed on.
    Foreign,
    /// The client gets the agent's own bytes, with keep-alives between them.
    Copying,
    Converting,
    /// An event could not be converted, and `RUN_ERROR` has ended the stream.
    Failed,
}

/// Call `feed` with each piece of the body, and send what it gives.
#[pyclass(module = "agui_wire._native")]
pub(crate) struct Relay {
    source: Format,
    /// It is the source's format unless the stream is to be converted.
    wanted: Format,
    /// Whether the agent writes frames under the label of SSE.
    is_mislabelled: bool,
    state: State,
    /// The agent's bytes, while it is not known whether they will be converted.
    held: Vec<u8>,
    reader: Reader,
    splitter: Splitter,
    /// Whether the bytes that were passed on end with a whole block.
    is_between_blocks: bool,
    phase: Phase,
    output: Output,
    diagnostics: Diagnostics,
    log: Log,
}

#[pymethods]
impl Relay {
    /// A relay for a response with these headers, or `None` if it is no stream that can be read.
    #[staticmethod]
    fn open(accept: &str, content_type: &str, content_encoding: &str, lossy: bool) -> Option<Self> {
        let mut codings = lists::elements_of(content_encoding.as_bytes()).filter_map(lists::coding);
        let source = _native::labelled(content_type).filter(|_| codings.next().is_none())?;
        let wanted = match source {
            Format::Sse => _native::negotiate(accept),
            frames => frames,
        };
        Some(Self {
            source,
            wanted,
            is_mislabelled: false,
            state: State::Starting,
            held: Vec::new(),
            reader: Reader::new(source, *LIMITS),
            splitter: Splitter::new(source),
            is_between_blocks: true,
            phase: Phase::BeforeRun,
            output: Output::new(wanted, lossy),
            diagnostics: Diagnostics::new(),
            log: Log::default(),
        })
    }

    /// Whether the head of the response must wait, since its type is not yet known.
    #[getter]
    fn is_undecided(&self) -> bool {
        self.state == State::Starting && self.wanted != self.source
    }

    /// The media type that the stream has for the client, if that is not the agent's label.
    #[getter]
    fn converts_to(&self) -> Option<&'static str> {
        let differs = match self.state {
            State::Converting | State::Failed => true,
            State::Copying => self.is_mislabelled,
            State::Starting | State::Foreign => false,
        };
        differs.then(|| media::of(self.wanted))
    }

    /// Whether the relay has ended the stream itself.
    #[getter]
    fn has_failed(&self) -> bool {
        self.state == State::Failed
    }

    fn feed<'py>(
        &mut self,
        data: &Bound<'py, PyAny>,
        is_last: bool,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let (py, piece) = (data.py(), bytes_of(data)?);
        let bytes = piece.as_bytes();
        let first = bytes.first().filter(|_| self.held.is_empty());
        if self.is_undecided() && first.is_some_and(|&it| starts_frames(it)) {
            // The agent's `EventEncoder` has read the same `Accept`, and so chose as we did.
            self.source = self.wanted;
            self.reader = Reader::new(self.source, *LIMITS);
            self.splitter = Splitter::new(self.source);
            self.is_mislabelled = true;
        }
        let was_undecided = self.is_undecided();
        if was_undecided {
            self.held.extend_from_slice(bytes);
        }
        if matches!(self.state, State::Starting | State::Copying) {
            self.follow_blocks(bytes);
        }
        if self.is_reading() {
            self.reader.push(bytes);
            if is_last {
                self.reader.finish_file();
            }
        }
        if self.state == State::Starting {
            self.start(is_last);
        }
        match self.state {
            State::Converting => return self.convert(py),
            State::Failed => return Ok(PyBytes::new(py, b"")),
            State::Copying if self.is_reading() => self.follow_phase(),
            _ => {}
        }
        Ok(match (was_undecided, self.is_undecided()) {
            (_, true) => PyBytes::new(py, b""),
            (true, _) => self.give_up(py),
            (false, _) => piece,
        })
    }

    /// Settles for the agent's own format, and gives the bytes that were held.
    fn give_up<'py>(&mut self, py: Python<'py>) -> Bound<'py, PyBytes> {
        self.wanted = self.source;
        PyBytes::new(py, &take(&mut self.held))
    }

    /// A keep-alive, which is empty if the stream has no place for one now.
    fn keep_alive<'py>(&mut self, py: Python<'py>) -> Bound<'py, PyBytes> {
        let has_place = match self.state {
            State::Copying => self.is_between_blocks,
            state => state == State::Converting,
        };
        if has_place && self.wanted == Format::Sse {
            return PyBytes::new(py, SSE_KEEP_ALIVE);
        }
        self.write_own((has_place && self.phase == Phase::InsideRun).then(keep_alive_event));
        self.output.take(py)
    }
}

impl Relay {
    /// A comment may stand between any two events of SSE, so a copy of that need not be read.
    fn is_reading(&self) -> bool {
        match self.state {
            State::Starting | State::Converting => true,
            State::Copying => self.source.is_frames(),
            State::Foreign | State::Failed => false,
        }
    }

    /// Decides by the first event, if it has come. One that cannot be converted still can be copied.
    fn start(&mut self, is_last: bool) {
        self.state = match &mut self.reader.read(&mut self.diagnostics) {
            Ok(None) if !is_last && sse::is_start(&self.held) != Some(false) => return,
            Ok(Some(item)) if is_ag_ui(item) => {
                self.phase = self.phase.after_item(item, |_| true);
                let converts = self.wanted != self.source
                    && self.output.write(item, &mut self.diagnostics).is_ok();
                if converts {
                    State::Converting
                } else {
                    State::Copying
                }
            }
            _ => State::Foreign,
        };
        if self.state == State::Converting {
            self.held = Vec::new();
        } else if !self.is_reading() {
            // This frees the buffers.
            self.reader = Reader::new(Format::Frames, *LIMITS);
        }
    }

    fn follow_blocks(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let end = self.splitter.find_end(bytes);
            self.is_between_blocks = end.is_some();
            bytes = &bytes[end.unwrap_or(bytes.len())..];
        }
    }

    fn follow_phase(&mut self) {
        let read = self.reader.for_each(&mut self.diagnostics, |item, _| {
            self.phase = self.phase.after_item(item, |_| true);
            Ok::<_, Error>(())
        });
        if read.is_err() {
            self.state = State::Foreign;
        }
    }

    fn convert<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let converted = self.convert_ready();
        let mut lines = self.log.fresh(&mut self.diagnostics);
        if let Err(error) = converted {
            let code = match error.kind() {
                ErrorKind::Unrepresentable(_) => UNREPRESENTABLE,
                _ => "malformed",
            };
            let error = report::reworded(error);
            let message = format!("The agent sent what protobuf cannot carry: {error}");
            self.write_own(self.phase.failure(code, &message));
            self.state = State::Failed;
            lines.push(format!("ended a run: {error}"));
        }
        report::log(py, lines)?;
        Ok(self.output.take(py))
    }

    fn convert_ready(&mut self) -> Result<(), Error> {
        let (output, diagnostics) = (&mut self.output, &mut self.diagnostics);
        loop {
            // No event that starts or ends a run is a usual one.
            if self.reader.transcode_usual(&mut output.writer, diagnostics) > 0 {
                self.phase = Phase::InsideRun;
            }
            let Some(item) = &mut self.reader.read(diagnostics)? else {
                return Ok(());
            };
            output.write(item, diagnostics)?;
            self.phase = self.phase.after_item(item, |_| true);
        }
    }

    fn write_own(&mut self, event: Option<Event<'_>>) {
        if let Some(event) = event {
            // Only the size limit could refuse it, and then the stream is better off without it.
            let _ = self.output.writer.write(&event, &mut Diagnostics::new());
        }
    }
}

/// Other protocols have types such as `CUSTOM` too, so those count only if they fit the schema.
fn is_ag_ui(item: &Item<'_>) -> bool {
    item.event().is_some() || (is_known(item) && event_type(item).starts_with("RUN_"))
}
