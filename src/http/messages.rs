//! What both ends of a WebSocket agree on: its subprotocols, its notices, and where a run ends.

use std::sync::{Arc, OnceLock};

use http::{HeaderValue, Uri};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;

use crate::codec::{Format, Item, Reader};
use crate::relay::Phase;
use crate::{Diagnostics, Limits};

/// The agent's path is the socket's without this.
pub(crate) const PATH_SUFFIX: &str = "/ws";

/// The subprotocol under which each event is a protobuf `Event` in a binary message.
pub(crate) const PROTO: &str = "agui-wire.proto";

/// A client that offers this subprotocol gets a notice before and after each run's events.
pub(crate) const NOTICES: &str = "agui-wire.notices";

pub(crate) const ENDED: &str = r#"{"notice":"ended"}"#;

/// A refusal closes the socket with this plus its HTTP status.
pub(crate) const REFUSED: u16 = 4000;

/// An extension of a run's request. The resumable wrapper puts the run's location there before it
/// calls the agent, so that a socket can cancel a run whose agent has not yet answered.
#[derive(Clone, Default)]
pub(crate) struct EarlyLocation(pub(crate) Arc<OnceLock<HeaderValue>>);

/// The URL of the agent that a socket's URL belongs to.
pub(crate) fn agent_url(socket: &Uri) -> Option<Uri> {
    match socket.path().strip_suffix(PATH_SUFFIX) {
        Some("") => with_path(socket, "/"),
        Some(path) => with_path(socket, path),
        None => Some(socket.clone()),
    }
}

/// The same URL and query with another path, if that is a valid one.
pub(crate) fn with_path(url: &Uri, path: &str) -> Option<Uri> {
    let target = match url.query() {
        Some(query) => format!("{path}?{query}"),
        None => path.to_owned(),
    };
    let mut parts = url.clone().into_parts();
    parts.path_and_query = Some(target.try_into().ok()?);
    Uri::from_parts(parts).ok()
}

/// `location` is that of a resumable run.
pub(crate) fn started(location: Option<&str>) -> String {
    let location = serde_json::Value::from(location);
    format!(r#"{{"notice":"started","location":{location}}}"#)
}

/// The location in a text message that is a `started` notice, which is `Some(None)` if it has none.
pub(crate) fn location_if_started(text: &str) -> Option<Option<String>> {
    let notice: serde_json::Value = serde_json::from_str(text).ok()?;
    (notice["notice"] == "started").then(|| notice["location"].as_str().map(str::to_owned))
}

/// The phase after a message. It is `None` for what is no known event, since that changes nothing.
pub(crate) fn phase_after(message: &[u8], format: Format, limits: Limits) -> Option<Phase> {
    let (diagnostics, mut reader) = (&mut Diagnostics::new(), None);
    let item = match format {
        Format::Frames => Item::decode(message, &limits, diagnostics).ok()?,
        _ => {
            let reader = reader.insert(Reader::new(Format::Json, limits));
            reader.push(message);
            reader.finish_file();
            reader.read(diagnostics).ok()??
        }
    };
    let phase = Phase::BeforeRun.after_item(&item, false, |_| true);
    (phase != Phase::BeforeRun).then_some(phase)
}

/// A message may be as large as an event or an input, whether it comes in one frame or in many.
pub(crate) fn config(limits: &Limits) -> WebSocketConfig {
    let max = Some(limits.max_event_size());
    (WebSocketConfig::default().max_message_size(max)).max_frame_size(max)
}
