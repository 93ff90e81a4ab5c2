//! Writes events: one alone, or those of a response.

use std::cell::Cell;
use std::sync::{Mutex, PoisonError};

use agui_wire::binding::media;
use agui_wire::binding::split::LENGTH_BYTES;
use agui_wire::codec::{Format, Item, Loss, Writer};
use agui_wire::pipeline::{Compatibility, Normalizer};
use agui_wire::{Diagnostics, Error, ErrorKind};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use crate::report::{self, Log};
use crate::{_native, LIMITS, text, typed};

thread_local! {
    /// A writer of standard frames, kept for its buffer.
    static WRITER: Cell<Option<Writer>> = const { Cell::new(None) };
}

/// One event as protobuf, with no length before it.
///
/// The event is a dict, JSON text or a pydantic model. What protobuf cannot carry is refused, unless
/// `lossy` allows it to be rounded or dropped as by the official TypeScript encoder.
#[pyfunction]
#[pyo3(signature = (event, *, lossy = false))]
pub(crate) fn encode<'py>(event: &Bound<'py, PyAny>, lossy: bool) -> PyResult<Bound<'py, PyBytes>> {
    let (py, diagnostics) = (event.py(), &mut Diagnostics::new());
    let writer = (WRITER.take()).unwrap_or_else(|| Writer::new(Format::Frames, *LIMITS));
    let mut writer = writer.with_loss(if lossy { Loss::Allow } else { Loss::Refuse });
    let written = match typed::with_event(event, |event| writer.write(event, diagnostics)) {
        Some(written) => written,
        None => text::with_json(event, |json| {
            write_json(&mut writer, json, lossy, diagnostics)
        })?,
    };
    written.map_err(report::exception)?;
    let message = PyBytes::new(py, &writer.as_bytes()[LENGTH_BYTES..]);
    writer.clear();
    WRITER.set(Some(writer));
    report::log_all(py, diagnostics)?;
    Ok(message)
}

fn write_json(
    writer: &mut Writer,
    json: &str,
    lossy: bool,
    diagnostics: &mut Diagnostics,
) -> Result<(), Error> {
    if writer.transcode_usual(json) {
        return Ok(());
    }
    Item::lend_json(json, LIMITS, diagnostics, |item, diagnostics| {
        let event = Normalizer::new(*LIMITS).normalize_in_place(item, diagnostics)?;
        let event = event.ok_or_else(|| dropped(diagnostics))?;
        if !lossy {
            diagnostics.check_lossless()?;
        }
        writer.write(event, diagnostics)
    })
}

/// The error for an item that a stream would drop. The last warning says why.
#[cold]
pub(crate) fn dropped(diagnostics: &Diagnostics) -> Error {
    match diagnostics.warnings().last() {
        Some(it) => Error::from(ErrorKind::Strict(it.kind().clone())).with_path(it.path()),
        None => Error::refused("that is no event"),
    }
}

/// Writes the items of one response for its client.
pub(crate) struct Output {
    pub(crate) writer: Writer,
    compatibility: Compatibility,
}

impl Output {
    pub(crate) fn new(format: Format, lossy: bool) -> Self {
        // As on our server: a client of the standard binding would strip unknown material itself.
        let loss = if lossy {
            Loss::Allow
        } else {
            Loss::StripUnknown
        };
        Self {
            writer: Writer::new(format, *LIMITS).with_loss(loss),
            compatibility: Compatibility::new(),
        }
    }

    pub(crate) fn write(
        &mut self,
        item: &mut Item<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Error> {
        // The other formats can carry a retired shape as it is.
        if self.writer.format() == Format::Frames {
            self.compatibility.translate(item, diagnostics);
        }
        self.writer.write_as_sent(item, diagnostics)
    }

    fn write_json(&mut self, json: &str, diagnostics: &mut Diagnostics) -> Result<(), Error> {
        match self.writer.format().is_frames() && self.writer.transcode_usual(json) {
            true => Ok(()),
            false => Item::lend_json(json, LIMITS, diagnostics, |item, it| self.write(item, it)),
        }
    }

    pub(crate) fn take<'py>(&mut self, py: Python<'py>) -> Bound<'py, PyBytes> {
        let bytes = PyBytes::new(py, self.writer.as_bytes());
        // A response may be silent for long, and should not keep the buffer of a large event.
        match self.writer.as_bytes().len() > 16 << 10 {
            true => drop(self.writer.take()),
            false => self.writer.clear(),
        }
        bytes
    }
}

/// What `EventEncoder` is built on.
#[pyclass(frozen, module = "agui_wire._native")]
pub(crate) struct Encoder {
    format: Format,
    lossy: bool,
    /// The official encoder has no state, so applications share one between threads.
    state: Mutex<(Output, Diagnostics, Log)>,
}

#[pymethods]
impl Encoder {
    #[new]
    fn new(accept: &str, lossy: bool) -> Self {
        let format = _native::negotiate(accept);
        let state = (
            Output::new(format, lossy),
            Diagnostics::new(),
            Log::default(),
        );
        Self {
            format,
            lossy,
            state: Mutex::new(state),
        }
    }

    /// The official encoder can be copied and pickled, and so can whatever holds one.
    fn __getnewargs__(&self) -> (&'static str, bool) {
        (self.content_type(), self.lossy)
    }

    #[getter]
    fn content_type(&self) -> &'static str {
        media::of(self.format)
    }

    fn encode<'py>(&self, event: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let py = event.py();
        if self.format == Format::Sse && !text::is_text(event) {
            // The official encoder checks nothing, and this is its text.
            return text::with_written(event, "data: ", "\n\n", |it| {
                PyString::new(py, it).into_any()
            });
        }
        let written = typed::with_event(event, |event| {
            self.write(py, |output, diagnostics| {
                output.writer.write(event, diagnostics)
            })
        });
        let bytes = match written {
            Some(written) => written?,
            None => text::with_json(event, |json| {
                self.write(py, |output, diagnostics| {
                    output.write_json(json, diagnostics)
                })
            })??,
        };
        match self.format {
            Format::Sse => bytes.call_method0("decode"),
            _ => Ok(bytes.into_any()),
        }
    }
}

impl Encoder {
    /// No Python code runs while the state is locked, so no other thread can come to wait for it.
    #[inline]
    fn write<'py>(
        &self,
        py: Python<'py>,
        write: impl FnOnce(&mut Output, &mut Diagnostics) -> Result<(), Error>,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let (output, diagnostics, log) = &mut *state;
        let written = write(output, diagnostics).map(|()| output.take(py));
        let warnings = log.fresh(diagnostics);
        drop(state);
        report::log(py, warnings)?;
        written.map_err(report::exception)
    }
}
