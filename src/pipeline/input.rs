//! A run's input, on its way in and on its way out.

use bumpalo::Bump;

use super::{Downgrade, PROTOCOL_VERSION, binary_parts, long_running, nulls, version};
use crate::codec::loose::warn_of;
use crate::codec::{Document, Scan};
use crate::event::{Message, RunAgentInput};
use crate::schema::{Shape, shapes};
use crate::value::text::{Scanner, Scratch};
use crate::{Diagnostics, Error, ErrorKind, Json, Limit, Limits, Value};

/// Enough of an arena for a short request not to grow it.
const FIRST_CAPACITY: usize = 4 << 10;

/// Reads the JSON of a request, as a server must.
///
/// Null optionals are left out, retired shapes are translated and unknown material is stripped, each
/// with a warning, and so is a newer `protocolVersion` reported. A malformed known member is an error that names its path.
///
/// ```
/// use agui_wire::{Diagnostics, Limits, pipeline};
///
/// let body = br#"{"threadId":"t","runId":"r","messages":[],"state":null,"mood":"fine"}"#;
/// let mut diagnostics = Diagnostics::new();
/// let input = pipeline::accept_input(body, &Limits::default(), &mut diagnostics)?;
/// assert_eq!((input.state, diagnostics.warnings().len()), (None, 2));
/// # Ok::<(), agui_wire::Error>(())
/// ```
pub fn accept_input(
    body: &[u8],
    limits: &Limits,
    diagnostics: &mut Diagnostics,
) -> Result<RunAgentInput<'static>, Error> {
    limits.admit(Limit::EventSize, body.len())?;
    let text = simdutf8::basic::from_utf8(body).map_err(|_| ErrorKind::InvalidUtf8)?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let input = match read_tuned(text, limits, diagnostics) {
        Some(input) => input,
        None => read_open(Json::parse(text, limits, diagnostics)?, limits, diagnostics)?,
    };
    version::compare(input.protocol_version.as_deref(), diagnostics);
    Ok(input)
}

/// Makes an input ready to send: activity messages and null optionals are left out,
/// `protocolVersion` is declared if it is not yet, and it is downgraded for a pinned older peer.
///
/// A typed input has no unknown or retired material. Read one that is JSON with [`accept_input`]
/// first, which strips and translates those. See [`Downgrade`] for an example.
pub fn prepare_input(
    input: &mut RunAgentInput<'_>,
    peer: Option<&Downgrade>,
    diagnostics: &mut Diagnostics,
) {
    input
        .protocol_version
        .get_or_insert(PROTOCOL_VERSION.into());
    input.state.take_if(|state| Value::is_null(state));
    input.forwarded_props.take_if(|props| Value::is_null(props));
    if let Some(peer) = peer {
        peer.input(input, diagnostics);
    }
    input
        .messages
        .retain(|message| !matches!(message, Message::Activity(_)));
}

/// Gives no warning unless it gives the input.
fn read_tuned(
    text: &str,
    limits: &Limits,
    diagnostics: &mut Diagnostics,
) -> Option<RunAgentInput<'static>> {
    let arena = Bump::with_capacity(FIRST_CAPACITY);
    Scratch::shared(|scratch| {
        let mut scanner = Scanner::new(text, limits, Some(&arena), scratch);
        let input = RunAgentInput::scan(&mut scanner)?;
        scanner.end()?;
        let strays = scanner.strays();
        if strays.iter().any(long_running::is_mark) {
            return None;
        }
        strays.iter().for_each(|stray| warn_of(stray, diagnostics));
        Some(input.into_owned())
    })
}

fn read_open(
    mut json: Json,
    limits: &Limits,
    diagnostics: &mut Diagnostics,
) -> Result<RunAgentInput<'static>, Error> {
    let shape = Shape::Record(&shapes::RUN_AGENT_INPUT);
    binary_parts::translate(&mut json, shape, diagnostics);
    nulls::remove_all(&mut json, shape, diagnostics);
    long_running::move_marks(&mut json, shape, diagnostics);
    RunAgentInput::from_open(json, limits, diagnostics)?
        .ok_or_else(|| Error::invalid("a run's input", "only unknown material"))
}
