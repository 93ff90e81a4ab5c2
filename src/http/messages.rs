//! What both ends of a WebSocket agree on: its subprotocols, its notices, and where a run ends.

use http::Uri;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;

use crate::codec::{Format, Reader};
use crate::server::phase::Phase;
use crate::{Diagnostics, Limits};

/// The agent's path is the socket's without this.
pub(crate) const PATH_SUFFIX: &str = "/ws";

/// The subprotocols under which each event is a protobuf `Event` in a binary message, in the order in
/// which a server prefers them.
pub(crate) const BINARY_PROTOCOLS: [(&str, Format); 2] = [
    ("agui-wire.exact-proto", Format::ExactFrames),
    ("agui-wire.proto", Format::Frames),
];

/// A client that offers this subprotocol gets a notice before and after each run's events.
pub(crate) const NOTICES: &str = "agui-wire.notices";

pub(crate) const ENDED: &str = r#"{"notice":"ended"}"#;

/// A refusal closes the socket with this plus its HTTP status.
pub(crate) const REFUSED: u16 = 4000;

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
    let mut reader = Reader::new(
        if format.is_frames() {
            format
        } else {
            Format::Json
        },
        limits,
    );
    if format.is_frames() {
        reader.push(&u32::try_from(message.len()).ok()?.to_be_bytes()[..]);
    }
    reader.push(message);
    reader.finish_file();
    let item = reader.read(&mut Diagnostics::new()).ok()??;
    let phase = Phase::BeforeRun.after_item(&item, |_| true);
    (phase != Phase::BeforeRun).then_some(phase)
}

/// A message may be as large as an event or an input, whether it comes in one frame or in many.
pub(crate) fn config(limits: &Limits) -> WebSocketConfig {
    let max = Some(limits.max_event_size());
    (WebSocketConfig::default().max_message_size(max)).max_frame_size(max)
}
