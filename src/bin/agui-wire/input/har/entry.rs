//! One request in a HAR file, and the body of its response however the browser saved it.
//!
//! A body may be text, Base64, or the SSE or WebSocket messages that Chrome lists, from which a
//! socket's notices are left out. Chrome saves SSE that names no charset as if it were Windows-1252,
//! and that is undone.

use std::fmt;
use std::mem::take;

use base64::engine::general_purpose::STANDARD_NO_PAD as BASE64;
use base64::{DecodeError, Engine};
use serde::de::{DeserializeSeed, IgnoredAny};
use serde::{Deserialize, Deserializer};

use super::json::{Each, Integer, Object, Text};
use crate::escape::shorten;
use crate::failure::{Failure, Result};
use crate::input::detect::GZIP_MAGIC;
use crate::media;
use crate::screen::count;

/// The characters that Windows-1252 has for the bytes 0x80 to 0x9f. The rest are as in Latin-1.
const WINDOWS_1252: &str = "€\u{81}‚ƒ„…†‡ˆ‰Š‹Œ\u{8d}Ž\u{8f}\u{90}‘’“”•–—˜™š›œ\u{9d}žŸ";

const RECORD_AGAIN: &str = "copy the request as cURL, and run that with `-N -o FILE`";

// These types name only what is read. The rest is skipped unexamined, so Chrome's deeply nested
// stack traces and half characters in other bodies do no harm.

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    started_date_time: Text,
    request: Object<Request>,
    response: Object<Response>,
    /// Chrome's record of an event stream, which it has even when it has no body.
    #[serde(rename = "_eventSourceMessages", deserialize_with = "join_sse")]
    sse_messages: Messages,
    #[serde(rename = "_webSocketMessages", deserialize_with = "join_websocket")]
    websocket_messages: Messages,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    method: Text,
    url: Text,
    post_data: Object<SavedBody>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Response {
    status: Integer,
    content: Object<SavedBody>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SavedBody {
    /// The body's length in bytes as it arrived, unpacked, or -1.
    size: Integer,
    /// The bytes that compression saved, which mitmproxy leaves out of `size`.
    compression: Integer,
    mime_type: Option<String>,
    text: Option<Text>,
    encoding: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    r#type: Text,
    opcode: Integer,
    data: Option<Text>,
}

/// The messages that Chrome lists for a request, joined into a body.
#[derive(Default)]
struct Messages {
    body: Vec<u8>,
    /// Chrome leaves the data out of an export without sensitive data.
    is_sanitized: bool,
    bad_base64: Option<DecodeError>,
}

fn join_sse<'de, D: Deserializer<'de>>(from: D) -> std::result::Result<Messages, D::Error> {
    let mut all = Messages::default();
    let mut add = |message: Message| match message.data {
        Some(Text(data)) => {
            // To JSON a tab is the same as a line break, and it keeps the event on one line.
            let data = data.iter().map(|&it| if it == b'\n' { b'\t' } else { it });
            all.body
                .extend(b"data: ".iter().copied().chain(data).chain(*b"\n\n"));
        }
        None => all.is_sanitized = true,
    };
    Each(&mut add).deserialize(from)?;
    Ok(all)
}

/// A message that was received is a notice, or an event: JSON, or protobuf with no length prefix.
fn join_websocket<'de, D: Deserializer<'de>>(from: D) -> std::result::Result<Messages, D::Error> {
    let mut all = Messages::default();
    let mut add = |message: Message| match (&message.r#type.0[..], message.opcode.0, message.data) {
        (b"receive", Some(1), Some(Text(text))) if !is_notice(&text) => {
            all.body.extend(text.iter().chain(b"\n"));
        }
        (b"receive", Some(2), Some(Text(text))) => match decode_base64(text) {
            Ok(event) => all
                .body
                .extend((event.len() as u32).to_be_bytes().iter().chain(&event)),
            Err(error) => all.bad_base64 = Some(error),
        },
        _ => {}
    };
    Each(&mut add).deserialize(from)?;
    Ok(all)
}

/// Under the subprotocol `agui-wire.notices`, a notice comes before and after each run's events.
fn is_notice(message: &[u8]) -> bool {
    #[derive(Default, Deserialize)]
    struct Members {
        notice: Option<IgnoredAny>,
        r#type: Option<IgnoredAny>,
    }
    contains(message, "\"notice\"")
        && serde_json::from_slice::<Object<Members>>(message)
            .is_ok_and(|Object(it)| it.notice.is_some() && it.r#type.is_none())
}

fn decode_base64(mut text: Vec<u8>) -> std::result::Result<Vec<u8>, DecodeError> {
    text.retain(|byte| !byte.is_ascii_whitespace() && *byte != b'=');
    BASE64.decode(text)
}

impl Entry {
    fn content(&self) -> &SavedBody {
        &self.response.0.content.0
    }

    /// Moves out the response's body, if the browser saved it.
    pub fn take_body(&mut self) -> Result<Option<Vec<u8>>> {
        let content = &mut self.response.0.content.0;
        let (sse, websocket) = (&mut self.sse_messages, &mut self.websocket_messages);
        let body = match content.text.take_if(|text| !text.0.is_empty()) {
            Some(Text(text)) if content.is_base64() => decode_base64(text).map(Some),
            Some(Text(text)) => Ok(Some(content.undo_windows_1252(&text).unwrap_or(text))),
            None if !sse.body.is_empty() && !sse.is_sanitized => Ok(Some(take(&mut sse.body))),
            None => match websocket.bad_base64.take() {
                Some(error) => Err(error),
                None if !websocket.body.is_empty() => Ok(Some(take(&mut websocket.body))),
                None => Ok((content.text.is_some() && content.size.0 <= Some(0)).then(Vec::new)),
            },
        };
        body.map_err(|error| {
            Failure::rejected(format_args!(
                "in the HAR file, the body of {self} is not the Base64 that it claims to be: {error}"
            ))
        })
    }

    /// Whether the response has a body of its own, and not only a list of messages.
    pub fn has_text(&self) -> bool {
        (self.content().text.as_ref()).is_some_and(|text| !text.0.is_empty())
    }

    /// Fails or gives a warning if the browser did not save `text` as it arrived.
    pub fn check_whole(&self, text: &[u8]) -> Result<Option<String>> {
        let content = self.content();
        let size = content.size.0.and_then(|size| usize::try_from(size).ok());
        // The size is that of the unpacked body, and gzip shows by itself whether it is whole.
        if text.starts_with(GZIP_MAGIC) {
            return Ok(None);
        }
        let is_text = !content.is_base64();
        if is_text
            && text.starts_with(&[0])
            && contains(text, "\u{fffd}")
            && size != Some(text.len())
        {
            return Err(Failure::rejected(format_args!(
                "the browser saved the frames of {self} as text, which destroys them; {RECORD_AGAIN}"
            )));
        }
        if is_text && !content.names_charset() && as_windows_1252(text).is_some() {
            return Ok(Some(format!(
                "the text of {self} looks like UTF-8 that was saved as Windows-1252, and is read as it is; \
                 if characters are garbled, {RECORD_AGAIN}"
            )));
        }
        Ok(size.filter(|&size| size > text.len()).map(|size| {
            format!(
                "the HAR file has {} of a body of {}; Firefox keeps as many as its setting \
                 `devtools.netmonitor.responseBodyLimit` says",
                count(text.len(), "byte"),
                count(size, "byte"),
            )
        }))
    }

    /// Playwright measures the text that Chromium has misread, and not the body that arrived.
    pub fn correct_size(&mut self) {
        let content = &mut self.response.0.content.0;
        if let Some(Text(text)) = &content.text
            && (content.mime_type.as_ref()).is_some_and(|name| name.starts_with("text/"))
            && !content.names_charset()
            && content.size.0 == Some(text.len() as i64)
            && let Some(bytes) = as_windows_1252(text)
        {
            content.size.0 = Some(bytes.len() as i64);
        }
    }

    fn has_type(&self, name: &str) -> bool {
        let declared = self.content().mime_type.as_deref();
        declared.is_some_and(|declared| media::is(declared, name))
    }

    pub fn is_sse(&self) -> bool {
        self.has_type(media::SSE)
    }

    pub fn asks_for_a_run(&self) -> bool {
        self.request
            .0
            .post_data
            .0
            .text
            .as_ref()
            .is_some_and(|body| {
                contains(&body.0, "\"threadId\"") || contains(&body.0, "\"thread_id\"")
            })
    }

    pub fn refuses_a_run(&self) -> bool {
        self.asks_for_a_run() && !matches!(self.response.0.status.0, Some(100..400))
    }

    /// Whether it is a run by its request and its media type, whatever its body holds.
    pub fn answers_a_run(&self) -> bool {
        self.has_type(media::PROTOBUF)
            || self.has_type(media::EXACT_PROTOBUF)
            || (self.is_sse() && self.asks_for_a_run())
    }

    pub fn why_no_stream(&self, has_body: bool) -> String {
        match self.response.0.status.0 {
            Some(status @ 300..) => format!("{self} got status {status}"),
            None | Some(..=0) => format!("{self} got no response"),
            _ if has_body => format!("the response to {self} has no AG-UI event"),
            _ if self.sse_messages.is_sanitized => format!(
                "Chrome removed the events of {self}; export the HAR file with sensitive data"
            ),
            _ => format!(
                "the browser saved no body for {self}, as when a stream is still open, was aborted, \
                 or the page was left; {RECORD_AGAIN}"
            ),
        }
    }
}

/// The request, without its query or its user, either of which may hold a credential.
impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 120;
        let show = |bytes: &[u8]| {
            let start = &bytes[..bytes.len().min(4 * SHOWN + 1)];
            shorten(&String::from_utf8_lossy(start), SHOWN)
        };
        let Request { method, url, .. } = &self.request.0;
        let url = url.0.split(|&it| it == b'?').next().unwrap_or_default();
        let mut parts: Vec<_> = url.splitn(4, |&it| it == b'/').collect();
        if let Some(authority) = parts.get_mut(2) {
            *authority = (authority.rsplit(|&it| it == b'@').next()).unwrap_or_default();
        }
        write!(f, "{} {}", show(&method.0), show(&parts.join(&b'/')))?;
        match &self.started_date_time.0[..] {
            [] => Ok(()),
            time => write!(f, " at {}", show(time)),
        }
    }
}

impl SavedBody {
    fn is_base64(&self) -> bool {
        self.encoding.0.eq_ignore_ascii_case(b"base64")
    }

    /// When a response names no charset, a network panel may read each of its bytes as a character,
    /// though the page read UTF-8. The text then has as many characters as the body had bytes.
    fn undo_windows_1252(&self, text: &[u8]) -> Option<Vec<u8>> {
        let bytes = as_windows_1252(text)?;
        let sizes = [0, self.compression.0.unwrap_or(0)].map(|more| self.size.0?.checked_add(more));
        sizes.contains(&Some(bytes.len() as i64)).then_some(bytes)
    }

    fn names_charset(&self) -> bool {
        (self.mime_type.as_ref()).is_some_and(|name| name.to_ascii_lowercase().contains("charset"))
    }
}

/// The UTF-8 or frames that give `text` when they are misread as Windows-1252, if there are any.
fn as_windows_1252(text: &[u8]) -> Option<Vec<u8>> {
    let text = str::from_utf8(text).ok().filter(|text| !text.is_ascii())?;
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        let special = || WINDOWS_1252.chars().position(|it| it == character);
        bytes.push((u8::try_from(character).ok()).or_else(|| Some(0x80 + special()? as u8))?);
    }
    (bytes[0] == 0 || str::from_utf8(&bytes).is_ok()).then_some(bytes)
}

pub fn contains(bytes: &[u8], text: &str) -> bool {
    memchr::memmem::find(bytes, text.as_bytes()).is_some()
}
