//! Reads events: one alone, or those of a stream.

use std::sync::{Mutex, PoisonError};

use agui_wire::binding::is_keep_alive;
use agui_wire::codec::{self, Format, Item};
use agui_wire::pipeline::{Ending, Normalizer, Pipeline};
use agui_wire::{Diagnostics, Error, Event, Json, WarningKind, sse};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMemoryView};

use crate::encoder::dropped;
use crate::report::{self, Log};
use crate::{_native, LIMITS, objects};

/// The `bytes` of anything that has a buffer.
#[inline]
pub(crate) fn bytes_of<'py>(data: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
    match data.cast::<PyBytes>() {
        Ok(bytes) => Ok(bytes.clone()),
        Err(_) => Ok(PyMemoryView::from(data)?
            .call_method0("tobytes")?
            .cast_into()?),
    }
}

/// Whether a body that is labelled as SSE, and begins with this byte, is frames instead.
///
/// The official encoder writes only SSE, so many agents set that label themselves, and keep it when
/// they take ours. No text starts with a byte below a tab, and the length of every frame does.
pub(crate) fn starts_frames(first: u8) -> bool {
    first < b'\t'
}

#[inline]
fn event_to_python<'py>(py: Python<'py>, event: &Event<'_>) -> PyResult<Bound<'py, PyAny>> {
    objects::to_python(py, event, || event.to_json())
}

/// One protobuf event, with no length before it, as a dict.
///
/// It gives what the bytes say, as `json.loads` would for SSE. A `Reader` also checks the schema.
#[pyfunction]
pub(crate) fn decode<'py>(data: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let (py, message, diagnostics) = (data.py(), bytes_of(data)?, &mut Diagnostics::new());
    let mut read = Item::decode(message.as_bytes(), LIMITS, diagnostics);
    let item = read
        .as_mut()
        .map_err(|error| report::exception(error.clone()))?;
    item.open(diagnostics);
    let object = match item {
        Item::Event(event) => event_to_python(py, event)?,
        Item::Open(json @ Json::Object(_)) => objects::to_python(py, json, || json.to_string())?,
        other => {
            let error = other.clone().enforce(LIMITS, diagnostics).err();
            return Err(report::exception(
                error.unwrap_or_else(|| dropped(diagnostics)),
            ));
        }
    };
    report::log_all(py, diagnostics)?;
    Ok(object)
}

/// Reads the body of a response, in pieces of any size, as the binding that `content_type` names.
///
/// Each event is checked against the schema, once its null optionals are left out with a warning. With
/// `verify`, it reads as a client must: only the nulls that the specification allows are left out, chunks
/// are expanded, the order of events is checked, and `finish` raises unless the last run has finished.
///
/// Keep-alives are left out. A body of another type is read as SSE, and `finish` raises if it had no
/// event.
#[pyclass(module = "agui_wire")]
pub(crate) struct Reader {
    reader: codec::Reader,
    /// What the label says, until a byte has come to confirm that.
    unconfirmed: Option<Format>,
    /// A `Content-Type` that names no binding, until an event has come in spite of it.
    foreign_type: Option<String>,
    /// The mutex is never locked. It only lets a reader be `Sync`.
    stages: Mutex<Stages>,
    diagnostics: Diagnostics,
    log: Log,
    failure: Option<Error>,
}

enum Stages {
    Schema(Normalizer),
    All(Box<Pipeline>),
}

#[pymethods]
impl Reader {
    #[new]
    #[pyo3(signature = (content_type, *, verify = false))]
    fn new(content_type: Option<&str>, verify: bool) -> Self {
        let label = content_type.and_then(_native::labelled);
        Self {
            reader: codec::Reader::new(label.unwrap_or(Format::Sse), *LIMITS),
            unconfirmed: label,
            foreign_type: content_type.filter(|_| label.is_none()).map(Into::into),
            stages: Mutex::new(match verify {
                true => Stages::All(Box::new(Pipeline::new(*LIMITS))),
                false => Stages::Schema(Normalizer::new(*LIMITS)),
            }),
            diagnostics: Diagnostics::new(),
            log: Log::default(),
            failure: None,
        }
    }

    /// Takes the next piece, and gives the events that it completes.
    ///
    /// The events before a fault are given first. Every call after that raises.
    fn feed<'py>(&mut self, data: &Bound<'py, PyAny>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let bytes = bytes_of(data)?;
        if let (None, Some(&first)) = (&self.failure, bytes.as_bytes().first()) {
            match self.unconfirmed.take() {
                Some(Format::Sse) if starts_frames(first) => {
                    self.reader = codec::Reader::new(Format::ExactFrames, *LIMITS);
                }
                Some(label) if label.is_frames() && sse::is_mislabelled(first) => {
                    self.reader = codec::Reader::new(Format::Sse, *LIMITS);
                    self.diagnostics.warn(WarningKind::MislabelledSse, "");
                }
                _ => {}
            }
            self.reader.push(bytes.as_bytes());
        }
        let events = self.read(data.py())?;
        match &self.failure {
            Some(failure) if events.is_empty() => Err(report::exception(failure.clone())),
            _ => Ok(events),
        }
    }

    /// Marks the end of the body, and gives any events that were waiting for it.
    fn finish<'py>(&mut self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        self.reader.finish();
        let events = self.read(py)?;
        if let Some(failure) = &self.failure {
            return Err(report::exception(failure.clone()));
        }
        if let Stages::All(pipeline) = self
            .stages
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner)
        {
            // Only middleware can hold events back, and there is none.
            let ending = pipeline.finish(&mut self.diagnostics, |_, _| Ok(()));
            if let Ending::Failed { message, code, .. } = ending.map_err(report::exception)? {
                return Err(report::raise("RunFailedError", (message, code)));
            }
        }
        // Any text is legal SSE, so an error page would otherwise pass for an empty stream.
        match &self.foreign_type {
            Some(it) => Err(report::raise(
                "Error",
                (
                    format!("the body has no events, and its type is {it:?}"),
                    "",
                ),
            )),
            None => Ok(events),
        }
    }
}

impl Reader {
    /// The events that are ready, up to the first fault.
    fn read<'py>(&mut self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let mut events = Vec::new();
        if self.failure.is_some() {
            return Ok(events);
        }
        let mut deliver = |event: &Event<'_>, _: &mut Diagnostics| {
            events.push(event_to_python(py, event).map_err(|it| Error::refused(it.value(py)))?);
            Ok(())
        };
        let stages = self
            .stages
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner);
        let read = self
            .reader
            .for_each(&mut self.diagnostics, |item, diagnostics| match stages {
                _ if is_keep_alive(item) => Ok(()),
                Stages::All(pipeline) => pipeline.push_in_place(item, diagnostics, &mut deliver),
                Stages::Schema(normalizer) => (normalizer.normalize_in_place(item, diagnostics)?)
                    .map_or(Ok(()), |event| deliver(event, diagnostics)),
            });
        self.failure = read.err();
        if !events.is_empty() {
            self.foreign_type = None;
        }
        report::log(py, self.log.fresh(&mut self.diagnostics))?;
        Ok(events)
    }
}
