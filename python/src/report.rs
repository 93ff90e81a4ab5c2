//! The codec's errors as exceptions, and its warnings as log records.

use agui_wire::{Diagnostics, Error, ErrorKind, WarningKind};
use pyo3::prelude::*;

/// A peer chooses how many warnings there are, and must not be able to flood the log.
const MAX_LINES: usize = 10;

/// Puts Python's names in the cure, where the codec has those of Rust and of the command line.
pub(crate) fn reworded(error: Error) -> Error {
    let cure = match error.kind() {
        ErrorKind::Unrepresentable(WarningKind::RoundedInteger) => {
            "send it as a string, use SSE, or round it with `lossy=True`"
        }
        ErrorKind::Unrepresentable(_) => "use SSE, or allow the loss with `lossy=True`",
        _ => return error,
    };
    error.with_hint(cure)
}

#[cold]
pub(crate) fn exception(error: Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::Unrepresentable(_) => "UnrepresentableError",
        _ if error.is_truncated() => "TruncatedError",
        _ if error.is_unknown_event() => "UnknownEventError",
        _ => "Error",
    };
    let error = reworded(error);
    raise(class, (error.to_string(), error.path()))
}

/// An exception of one of the package's classes.
pub(crate) fn raise(class: &str, arguments: (String, impl for<'py> IntoPyObject<'py>)) -> PyErr {
    Python::attach(|py| {
        let instance =
            (py.import("agui_wire._errors")).and_then(|it| it.call_method1(class, arguments));
        instance.map_or_else(|failure| failure, PyErr::from_value)
    })
}

/// The warnings of one stream. Each is logged once, up to a limit.
#[derive(Default)]
pub(crate) struct Log {
    lines: usize,
}

impl Log {
    /// The lines for the warnings that have appeared since the last call.
    #[inline]
    pub(crate) fn fresh(&mut self, diagnostics: &mut Diagnostics) -> Vec<String> {
        let mut lines = Vec::new();
        for warning in diagnostics.fresh_warnings() {
            // Python's serialisers write a null for whatever is absent, and nothing is lost with it.
            if *warning.kind() == WarningKind::NullOptional {
                continue;
            }
            match self.lines {
                ..MAX_LINES => lines.push(warning.to_string()),
                MAX_LINES => lines.push("further warnings are not logged".into()),
                _ => break,
            }
            self.lines += 1;
        }
        lines
    }
}

/// Logging runs the application's handlers, so no lock may be held.
#[inline]
pub(crate) fn log(py: Python<'_>, lines: Vec<String>) -> PyResult<()> {
    for line in lines {
        let logger = py
            .import("logging")?
            .call_method1("getLogger", ("agui_wire",))?;
        logger.call_method1("warning", ("%s", line))?;
    }
    Ok(())
}

/// Logs the warnings of a call that is no part of a stream.
#[inline]
pub(crate) fn log_all(py: Python<'_>, diagnostics: &mut Diagnostics) -> PyResult<()> {
    match diagnostics.warnings() {
        [] => Ok(()),
        _ => log(py, Log::default().fresh(diagnostics)),
    }
}
