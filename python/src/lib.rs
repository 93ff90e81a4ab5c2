//! The native half of the Python package. It converts between Python's objects and the codec's, and
//! leaves every rule of the protocol to the `agui-wire` crate.

mod encoder;
mod objects;
mod reader;
mod relay;
mod report;
mod text;
mod typed;

use agui_wire::Limits;
use pyo3::prelude::*;

const LIMITS: &Limits = &Limits::DEFAULT;

#[pymodule]
mod _native {
    use agui_wire::binding::{self, lists, media};
    use agui_wire::codec::{Document, Format};
    use agui_wire::{Diagnostics, pipeline};
    use pyo3::prelude::*;

    use crate::{LIMITS, report, text};
    #[pymodule_export]
    use crate::{
        encoder::{Encoder, encode},
        reader::{Reader, decode},
        relay::Relay,
    };

    #[pymodule_export]
    const PROTOBUF: &str = media::PROTOBUF;
    #[pymodule_export]
    const EXACT_PROTOBUF: &str = media::EXACT_PROTOBUF;
    #[pymodule_export]
    const SSE: &str = media::SSE;
    #[pymodule_export]
    const KEEP_ALIVE_AFTER: f64 = binding::KEEP_ALIVE_AFTER.as_secs_f64();

    /// The format for a client. A wildcard gets SSE: such a client has always had that from a Python
    /// agent, and many can read nothing else.
    pub(crate) fn negotiate(accept: &str) -> Format {
        media::named(|| lists::elements_of(accept.as_bytes())).unwrap_or(Format::Sse)
    }

    /// The format that a `Content-Type` names. Of several the last counts.
    pub(crate) fn labelled(content_type: &str) -> Option<Format> {
        media::format(&lists::elements_of(content_type.as_bytes()).last()?.name())
    }

    /// The `Accept` of a client.
    #[pyfunction]
    fn accept(protobuf: bool) -> String {
        media::accept(protobuf)
    }

    /// The headers that do not hold for a body that was converted.
    #[pyfunction]
    fn body_headers() -> Vec<&'static str> {
        media::body_headers().collect()
    }

    /// Checks a run's input, and gives the body of its request.
    #[pyfunction]
    fn request_body(input: &Bound<'_, PyAny>) -> PyResult<String> {
        let diagnostics = &mut Diagnostics::new();
        let read = text::with_json(input, |json| {
            pipeline::accept_input(json.as_bytes(), LIMITS, diagnostics)
        })?;
        let mut request = read.map_err(report::exception)?;
        pipeline::prepare_input(&mut request, None, diagnostics);
        report::log_all(input.py(), diagnostics)?;
        Ok(request.to_json())
    }
}
