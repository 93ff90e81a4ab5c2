//! Python's objects as JSON text, which is what the codec reads fastest.

mod models;
mod strings;

use std::cell::Cell;
use std::fmt::Display;

use agui_wire::{Error, ErrorKind, Limit};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyMapping, PyString, PyTuple};

use self::models::Field;
pub(crate) use self::models::each_model_member;
use crate::{LIMITS, report};

/// The codec limits the depth of open values exactly. This leaves room for the event around them,
/// and stops a value that contains itself.
const MAX_DEPTH: usize = LIMITS.max_depth() + 16;

/// A buffer that one large event has blown up is not kept.
const RETAINED_BYTES: usize = 4 << 20;

thread_local! {
    static BUFFER: Cell<String> = const { Cell::new(String::new()) };
}

/// Lends the JSON of a document, which is a dict, a pydantic model or JSON text already.
#[inline]
pub(crate) fn with_json<T>(
    document: &Bound<'_, PyAny>,
    handle: impl FnOnce(&str) -> T,
) -> PyResult<T> {
    with_written(document, "", "", handle)
}

/// Whether a document is JSON text already.
#[inline]
pub(crate) fn is_text(document: &Bound<'_, PyAny>) -> bool {
    document.is_instance_of::<PyString>() || document.is_instance_of::<PyBytes>()
}

/// Like [`with_json`], with text around the JSON of a document that is not [text](is_text).
#[inline]
pub(crate) fn with_written<T>(
    document: &Bound<'_, PyAny>,
    before: &str,
    after: &str,
    handle: impl FnOnce(&str) -> T,
) -> PyResult<T> {
    if !document.is_exact_instance_of::<PyDict>() && is_text(document) {
        let text = match document.cast::<PyBytes>() {
            Ok(bytes) => str::from_utf8(bytes.as_bytes()).ok(),
            Err(_) => document.cast::<PyString>()?.to_str().ok(),
        };
        let text = text.ok_or_else(|| report::exception(ErrorKind::InvalidUtf8.into()))?;
        return Ok(handle(text));
    }
    // The buffer is taken, since a model's serialiser may encode another event meanwhile.
    let mut printer = Printer(BUFFER.take());
    printer.0.push_str(before);
    let printed = printer.value(document, Place::ROOT);
    printer.0.push_str(after);
    let result = printed.map(|()| handle(&printer.0));
    if printer.0.capacity() <= RETAINED_BYTES {
        printer.0.clear();
        BUFFER.set(printer.0);
    }
    result.map_err(|fault| fault.into_exception(document.py()))
}

/// Why a value was not printed.
struct Fault {
    reason: String,
    /// A JSON Pointer, which grows on the way out.
    path: String,
    /// What Python raised.
    cause: Option<PyErr>,
    /// Whether pydantic could do no better.
    is_final: bool,
}

type Printed = Result<(), Box<Fault>>;

impl Fault {
    #[cold]
    fn new(reason: impl Display) -> Box<Self> {
        Box::new(Self {
            reason: reason.to_string(),
            path: String::new(),
            cause: None,
            is_final: false,
        })
    }

    #[cold]
    fn of_type(expected: &str, found: &Bound<'_, PyAny>) -> Box<Self> {
        match found.get_type().name() {
            Ok(name) => Self::new(format!(
                "expected {expected}, found an instance of `{name}`"
            )),
            Err(cause) => cause.into(),
        }
    }

    #[cold]
    fn inside(mut self: Box<Self>, key: impl Display) -> Box<Self> {
        let key = key.to_string().replace('~', "~0").replace('/', "~1");
        self.path.insert_str(0, &format!("/{key}"));
        self
    }

    #[cold]
    fn into_exception(self, py: Python<'_>) -> PyErr {
        match self.cause {
            // `KeyboardInterrupt` and its like are no fault of the event.
            Some(cause) if !cause.is_instance_of::<pyo3::exceptions::PyException>(py) => cause,
            cause => {
                let exception = report::exception(Error::refused(self.reason).with_path(self.path));
                exception.set_cause(py, cause);
                exception
            }
        }
    }
}

impl From<PyErr> for Box<Fault> {
    #[cold]
    fn from(cause: PyErr) -> Self {
        let mut fault = Fault::new(&cause);
        (fault.cause, fault.is_final) = (Some(cause), true);
        fault
    }
}

/// Where a value stands.
#[derive(Clone, Copy)]
struct Place<'f> {
    depth: usize,
    /// The field of a pydantic model that it is in, whose type decides how it is written.
    field: Option<&'f Field>,
}

impl Place<'_> {
    const ROOT: Self = Self {
        depth: 0,
        field: None,
    };
}

struct Printer(String);

impl Printer {
    #[inline]
    fn value(&mut self, value: &Bound<'_, PyAny>, place: Place<'_>) -> Printed {
        if let Ok(text) = value.cast_exact::<PyString>() {
            self.string(text)
        } else if let Ok(integer) = value.cast_exact::<PyInt>() {
            self.integer(integer)
        } else if let Ok(float) = value.cast_exact::<PyFloat>() {
            self.float(float.value())
        } else if value.is_none() {
            self.plain("null")
        } else if let Ok(flag) = value.cast_exact::<PyBool>() {
            self.plain(if flag.is_true() { "true" } else { "false" })
        } else {
            self.compound(value, place)
        }
    }

    fn compound(&mut self, value: &Bound<'_, PyAny>, mut place: Place<'_>) -> Printed {
        place.depth += 1;
        if place.depth > MAX_DEPTH {
            let (max, limit) = (LIMITS.max_depth(), Limit::Depth);
            let reason = format!("over the limit of {max} {limit}; does the value contain itself?");
            return Err(Fault::new(reason));
        }
        if let Ok(dict) = value.cast_exact::<PyDict>() {
            self.object(dict, place)
        } else if let Ok(list) = value.cast::<PyList>() {
            self.array(list.iter(), place)
        } else if let Ok(text) = value.cast::<PyString>() {
            self.string(text)
        } else if let Ok(tuple) = value.cast::<PyTuple>() {
            self.array(tuple.iter(), place)
        } else if let Ok(integer) = value.cast::<PyInt>() {
            self.integer(integer)
        } else if let Some(plan) = models::plan_of(&value.get_type())? {
            self.model(value, plan.get(), place)
        } else if let Ok(float) = value.cast::<PyFloat>() {
            self.float(float.value())
        } else if let (None, Ok(mapping)) = (place.field, value.cast::<PyMapping>()) {
            // An `OrderedDict` has its own order, which the dict beneath it does not show.
            self.object(&PyDict::from_sequence(mapping.items()?.as_any())?, place)
        } else {
            Err(Fault::of_type("a JSON value", value))
        }
    }

    fn array<'py>(
        &mut self,
        elements: impl Iterator<Item = Bound<'py, PyAny>>,
        place: Place<'_>,
    ) -> Printed {
        self.0.push('[');
        for (index, element) in elements.enumerate() {
            (self.value(&element, place)).map_err(|fault| fault.inside(index))?;
            self.separate()?;
        }
        self.close(']')
    }

    fn object(&mut self, dict: &Bound<'_, PyDict>, place: Place<'_>) -> Printed {
        self.0.push('{');
        each_member(dict, |key, value| {
            self.key(key)?;
            (self.value(value, place)).map_err(|fault| fault.inside(key))?;
            self.separate()
        })?;
        self.close('}')
    }

    /// An integer key becomes its digits, as in `json` and pydantic.
    #[inline]
    fn key(&mut self, key: &Bound<'_, PyAny>) -> Printed {
        if let Ok(text) = key.cast_exact::<PyString>().or_else(|_| key.cast()) {
            self.string(text)?;
        } else if let (Ok(integer), false) = (key.cast::<PyInt>(), key.is_instance_of::<PyBool>()) {
            self.0.push('"');
            self.integer(integer)?;
            self.0.push('"');
        } else {
            return Err(Fault::of_type("a string or an integer as a key", key));
        }
        self.plain(":")
    }

    /// Follows each element and member. A few lists that each hold the next one twice stand for more
    /// text than there is memory, so the size is checked as it grows.
    #[inline]
    fn separate(&mut self) -> Printed {
        if self.0.len() > LIMITS.max_event_size() {
            let (max, limit) = (LIMITS.max_event_size(), Limit::EventSize);
            let mut fault = Fault::new(format!("over the limit of {max} {limit}"));
            fault.is_final = true;
            return Err(fault);
        }
        self.plain(",")
    }

    #[inline]
    fn close(&mut self, bracket: char) -> Printed {
        if self.0.ends_with(',') {
            self.0.pop();
        }
        self.0.push(bracket);
        Ok(())
    }

    #[inline]
    fn plain(&mut self, text: &str) -> Printed {
        self.0.push_str(text);
        Ok(())
    }

    #[inline]
    fn string(&mut self, text: &Bound<'_, PyString>) -> Printed {
        match text.to_str() {
            Ok(text) => strings::quote(&mut self.0, text),
            // It has half of a surrogate pair, which only an escape can spell.
            Err(_) => self.splice(&text.py().import("json")?.call_method1("dumps", (text,))?)?,
        }
        Ok(())
    }

    #[inline]
    fn integer(&mut self, integer: &Bound<'_, PyInt>) -> Printed {
        match integer.extract::<i64>() {
            Ok(small) => self.plain(itoa::Buffer::new().format(small)),
            Err(_) => {
                let class = integer.py().get_type::<PyInt>();
                self.splice(&class.call_method1("__repr__", (integer,))?)
            }
        }
    }

    #[inline]
    fn float(&mut self, float: f64) -> Printed {
        match float.is_finite() {
            true => self.plain(zmij::Buffer::new().format_finite(float)),
            false => Err(Fault::new(format!("JSON has no number {float}"))),
        }
    }

    /// Appends JSON that Python has written, as `str` or `bytes`.
    fn splice(&mut self, json: &Bound<'_, PyAny>) -> Printed {
        match json.cast::<PyBytes>() {
            Ok(bytes) => self.plain(str::from_utf8(bytes.as_bytes()).map_err(Fault::new)?),
            Err(_) => self.plain(json.extract()?),
        }
    }
}

/// Python code that runs on the way may change the dict, at which pyo3's iterator would panic.
#[inline]
fn each_member<'py>(
    dict: &Bound<'py, PyDict>,
    mut visit: impl FnMut(&Bound<'py, PyAny>, &Bound<'py, PyAny>) -> Printed,
) -> Printed {
    let mut members = dict.iter();
    let len = members.len();
    for _ in 0..len {
        let Some((key, value)) = (dict.len() == len).then(|| members.next()).flatten() else {
            return Err(Fault::new("the dict changed while it was encoded"));
        };
        visit(&key, &value)?;
    }
    Ok(())
}
