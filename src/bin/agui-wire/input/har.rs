//! HAR files, which a browser's network panel saves: finds the AG-UI streams among the requests.

use std::fmt;

use agui_wire::codec::{Format, Item, Reader};
use agui_wire::schema::shapes;
use agui_wire::{Diagnostics, Event, Json, Limits};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD as BASE64;
use serde::de::{IgnoredAny, Visitor};
use serde::{Deserialize, Deserializer};

use super::detect::{GZIP_MAGIC, Lookahead, detect};
use super::memory;
use crate::escape::shorten;
use crate::failure::{Failure, Result};
use crate::screen::count;
use crate::{media, report};

/// An event of AG-UI's among this many items shows that a body is its stream.
const ITEMS_EXAMINED: usize = 8;

/// How much white space may stand in `{"log":{`.
const MAX_OPENING_LEN: usize = 1024;

/// The characters that Windows-1252 has for the bytes 0x80 to 0x9f. The rest are as in Latin-1.
const WINDOWS_1252: &str = "€\u{81}‚ƒ„…†‡ˆ‰Š‹Œ\u{8d}Ž\u{8f}\u{90}‘’“”•–—˜™š›œ\u{9d}žŸ";

// These types name only what is read. The rest is skipped unexamined, so Chrome's deeply nested
// stack traces and half characters in other bodies do no harm.

#[derive(Deserialize)]
struct Archive {
    log: Log,
}

/// Only an event has a `type`, and then its `log` is an unknown member.
#[derive(Deserialize)]
struct Typed {
    r#type: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Log {
    #[serde(default)]
    browser: serde_json::Value,
    entries: Option<Vec<Entry>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    #[serde(default, deserialize_with = "or_default")]
    started_date_time: Text,
    request: Request,
    #[serde(default, deserialize_with = "or_default")]
    response: Response,
    /// Chrome's record of an event stream, which it has even when it has no body.
    #[serde(rename = "_eventSourceMessages")]
    sse_messages: Option<Vec<Message>>,
    #[serde(rename = "_webSocketMessages")]
    websocket_messages: Option<Vec<Message>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    method: Text,
    url: Text,
    post_data: Option<Content>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Response {
    #[serde(deserialize_with = "integer")]
    status: Option<i64>,
    #[serde(deserialize_with = "or_default")]
    content: Content,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Content {
    /// The body's length in bytes as it arrived, unpacked, or -1.
    #[serde(deserialize_with = "integer")]
    size: Option<i64>,
    /// The bytes that compression saved, which mitmproxy leaves out of `size`.
    #[serde(deserialize_with = "integer")]
    compression: Option<i64>,
    mime_type: Option<String>,
    text: Option<Text>,
    encoding: Option<String>,
}

#[derive(Deserialize)]
struct Message {
    r#type: Option<String>,
    #[serde(default, deserialize_with = "integer")]
    opcode: Option<i64>,
    data: Option<Text>,
}

/// A JSON string that need not be valid Unicode.
#[derive(Default)]
struct Text(Vec<u8>);

/// Whether the input opens as every HAR file does. It waits for no byte after one that differs.
pub fn may_be_har(bytes: &mut Lookahead) -> Result<bool> {
    let mut opening = b"{\"log\":{".iter().peekable();
    for index in 0..MAX_OPENING_LEN {
        let Some(&&expected) = opening.peek() else {
            return Ok(true);
        };
        match bytes.peek(index)? {
            Some(byte) if byte == expected => drop(opening.next()),
            Some(byte) if index > 0 && byte.is_ascii_whitespace() => {}
            _ => break,
        }
    }
    Ok(false)
}

/// The body of the archive's only stream, or of the one that `choice` numbers from 1. It is `None`
/// if the file is other JSON after all.
pub fn stream(file: &[u8], choice: Option<u32>, limits: Limits) -> Result<Option<Vec<u8>>> {
    let json = || serde_json::Deserializer::from_slice(file);
    if Typed::deserialize(&mut json()).is_ok_and(|first| first.r#type.is_some()) {
        return Ok(None);
    }
    let archive: Archive = serde_json::from_slice(file).map_err(malformed)?;
    let Some(mut entries) = archive.log.entries else {
        return Ok(None);
    };
    if archive.log.browser["name"] == "chromium" {
        for entry in &mut entries {
            entry.response.content.correct_size();
        }
    }

    let (mut streams, mut other_runs) = (Vec::new(), Vec::new());
    for entry in &entries {
        match entry.body() {
            Ok(Some(body)) if has_events(&body, limits) => streams.push((entry, Ok(body))),
            body if entry.answers_a_run() || entry.refuses_a_run() => {
                other_runs.push((entry, body))
            }
            _ => {}
        }
    }
    if streams.is_empty() {
        // Reading a run's body says best what is wrong with it.
        let bodies = other_runs
            .drain(..)
            .filter(|(entry, _)| !entry.refuses_a_run());
        let bodies = bodies.filter_map(|(entry, body)| Some((entry, body.transpose()?)));
        streams.extend(bodies.filter(|(_, body)| !body.as_ref().is_ok_and(Vec::is_empty)));
    }
    if streams.is_empty() {
        return Err(no_stream(&entries));
    }
    for (entry, _) in other_runs {
        report::warning(format_args!("a run is left out: {}", entry.why_no_stream()));
    }

    let index = match (choice, streams.len()) {
        (None, 1) => 0,
        (Some(number), all) if number as usize <= all => number as usize - 1,
        (_, all) => {
            for (number, (entry, body)) in (1..).zip(&streams) {
                let size = count(body.as_ref().map_or(0, Vec::len), "byte");
                report::note(format_args!("stream {number}: {entry}, {size}"));
            }
            let absent = choice.map(|number| format!("there is no stream {number}: "));
            return Err(Failure::usage(format_args!(
                "{}the HAR file holds {}; choose one with `--stream N`",
                absent.unwrap_or_default(),
                count(all, "stream")
            )));
        }
    };
    let (entry, body) = streams.swap_remove(index);
    let body = body?;
    entry.check_whole(&body)?;
    Ok(Some(body))
}

impl Entry {
    /// The response's body, if the browser saved it.
    fn body(&self) -> Result<Option<Vec<u8>>> {
        let content = &self.response.content;
        let text = content.text.as_ref().map(|text| &text.0[..]);
        Ok(match text {
            None | Some([]) => match (self.sse_body(), self.websocket_body()?) {
                (None, None) => (text.is_some() && content.size <= Some(0)).then(Vec::new),
                (sse, websocket) => sse.or(websocket),
            },
            Some(text) if content.is_base64() => Some(self.decode_base64(text)?),
            Some(text) => Some(
                content
                    .undo_windows_1252(text)
                    .unwrap_or_else(|| text.into()),
            ),
        })
    }

    fn sse_body(&self) -> Option<Vec<u8>> {
        let mut body = Vec::new();
        for message in self.sse_messages.iter().flatten() {
            for line in message.data.as_ref()?.0.split(|&byte| byte == b'\n') {
                body.extend([b"data: ", line, b"\n"].concat());
            }
            body.push(b'\n');
        }
        (!body.is_empty()).then_some(body)
    }

    /// Each message that was received is an event: JSON, or protobuf with no length prefix.
    fn websocket_body(&self) -> Result<Option<Vec<u8>>> {
        let mut body = Vec::new();
        for message in self.websocket_messages.iter().flatten() {
            match (message.r#type.as_deref(), message.opcode, &message.data) {
                (Some("receive"), Some(1), Some(text)) => body.extend(text.0.iter().chain(b"\n")),
                (Some("receive"), Some(2), Some(base64)) => {
                    let event = self.decode_base64(&base64.0)?;
                    body.extend((event.len() as u32).to_be_bytes());
                    body.extend(event);
                }
                _ => {}
            }
        }
        Ok((!body.is_empty()).then_some(body))
    }

    fn decode_base64(&self, text: &[u8]) -> Result<Vec<u8>> {
        let mut text = text.to_vec();
        text.retain(|byte| !byte.is_ascii_whitespace() && *byte != b'=');
        BASE64.decode(text).map_err(|error| {
            Failure::rejected(format_args!(
                "in the HAR file, the body of {self} is not the Base64 that it claims to be: {error}"
            ))
        })
    }

    /// Tells of a body that the browser did not save as it arrived.
    fn check_whole(&self, body: &[u8]) -> Result {
        let content = &self.response.content;
        let size = content.size.and_then(|size| usize::try_from(size).ok());
        let is_text = content.text.as_ref().is_some_and(|text| !text.0.is_empty());
        let has_replacement = contains(body, "\u{fffd}");
        match size {
            // The size is that of the unpacked body, and gzip shows by itself whether it is whole.
            _ if !is_text || body.starts_with(GZIP_MAGIC) => {}
            _ if body[0] == 0
                && !content.is_base64()
                && has_replacement
                && size != Some(body.len()) =>
            {
                return Err(Failure::rejected(format_args!(
                    "the browser saved the frames of {self} as text, which destroys them; {RECORD_AGAIN}"
                )));
            }
            _ if !content.is_base64()
                && !content.names_charset()
                && as_windows_1252(body).is_some() =>
            {
                report::warning(format_args!(
                    "the text of {self} looks like UTF-8 that was saved as Windows-1252, and is read as it is; \
                     if characters are garbled, {RECORD_AGAIN}"
                ));
            }
            Some(size) if size > body.len() => report::warning(format_args!(
                "the HAR file has {} of a body of {}; Firefox keeps as many as its setting \
                 `devtools.netmonitor.responseBodyLimit` says",
                count(body.len(), "byte"),
                count(size, "byte"),
            )),
            _ => {}
        }
        Ok(())
    }

    fn has_type(&self, name: &str) -> bool {
        let declared = self.response.content.mime_type.as_deref();
        declared.is_some_and(|declared| media::is(declared, name))
    }

    fn is_sse(&self) -> bool {
        self.has_type(media::SSE)
    }

    fn asks_for_a_run(&self) -> bool {
        let body = (self.request.post_data.as_ref()).and_then(|data| data.text.as_ref());
        body.is_some_and(|body| {
            contains(&body.0, "\"threadId\"") || contains(&body.0, "\"thread_id\"")
        })
    }

    fn refuses_a_run(&self) -> bool {
        self.asks_for_a_run() && !matches!(self.response.status, Some(100..400))
    }

    /// Whether it is a run by its request and its media type, whatever its body holds.
    fn answers_a_run(&self) -> bool {
        self.has_type(media::PROTOBUF) || (self.is_sse() && self.asks_for_a_run())
    }

    fn why_no_stream(&self) -> String {
        match (self.response.status, self.body()) {
            (Some(status @ 300..), _) => format!("{self} got status {status}"),
            (None | Some(..=0), _) => format!("{self} got no response"),
            (_, Ok(None)) => self.why_unsaved(),
            _ => format!("the response to {self} has no AG-UI event"),
        }
    }

    fn why_unsaved(&self) -> String {
        match self.sse_messages.as_deref() {
            Some([_, ..]) => format!(
                "Chrome removed the events of {self}; export the HAR file with sensitive data"
            ),
            _ => format!(
                "the browser saved no body for {self}, as when a stream is still open, was aborted, \
                 or the page was left; {RECORD_AGAIN}"
            ),
        }
    }
}

const RECORD_AGAIN: &str = "copy the request as cURL, and run that with `-N -o FILE`";

/// The request, without its query or its user, either of which may hold a credential.
impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |bytes| shorten(&String::from_utf8_lossy(bytes), 120);
        let url = String::from_utf8_lossy(&self.request.url.0);
        let mut parts: Vec<_> = url
            .split('?')
            .next()
            .unwrap_or_default()
            .split('/')
            .collect();
        if let Some(authority) = parts.get_mut(2) {
            *authority = authority.rsplit('@').next().unwrap_or_default();
        }
        let (method, url) = (show(&self.request.method.0), shorten(&parts.join("/"), 120));
        match &self.started_date_time.0[..] {
            [] => write!(f, "{method} {url}"),
            time => write!(f, "{method} {url} at {}", show(time)),
        }
    }
}

impl Content {
    fn is_base64(&self) -> bool {
        (self.encoding.as_ref()).is_some_and(|name| name.eq_ignore_ascii_case("base64"))
    }

    /// When a response names no charset, a network panel may read each of its bytes as a character,
    /// though the page read UTF-8. The text then has as many characters as the body had bytes.
    fn undo_windows_1252(&self, text: &[u8]) -> Option<Vec<u8>> {
        let bytes = as_windows_1252(text)?;
        let sizes = [0, self.compression.unwrap_or(0)].map(|more| self.size?.checked_add(more));
        sizes.contains(&Some(bytes.len() as i64)).then_some(bytes)
    }

    /// Playwright measures the text that Chromium has misread, and not the body that arrived.
    fn correct_size(&mut self) {
        if let Some(Text(text)) = &self.text
            && (self.mime_type.as_ref()).is_some_and(|name| name.starts_with("text/"))
            && !self.names_charset()
            && self.size == Some(text.len() as i64)
            && let Some(bytes) = as_windows_1252(text)
        {
            self.size = Some(bytes.len() as i64);
        }
    }

    fn names_charset(&self) -> bool {
        (self.mime_type.as_ref()).is_some_and(|name| name.to_ascii_lowercase().contains("charset"))
    }
}

/// The UTF-8 or frames that give `text` when they are misread as Windows-1252, if there are any.
fn as_windows_1252(text: &[u8]) -> Option<Vec<u8>> {
    let text = str::from_utf8(text).ok().filter(|text| !text.is_ascii())?;
    let bytes = text.chars().map(|character| {
        let special = || WINDOWS_1252.chars().position(|it| it == character);
        (u8::try_from(character).ok()).or_else(|| Some(0x80 + special()? as u8))
    });
    let bytes: Vec<u8> = bytes.collect::<Option<_>>()?;
    (bytes[0] == 0 || str::from_utf8(&bytes).is_ok()).then_some(bytes)
}

fn contains(bytes: &[u8], text: &str) -> bool {
    memchr::memmem::find(bytes, text.as_bytes()).is_some()
}

/// Whether a body starts with AG-UI events. Much else is JSON with a `type`, so JSON must have the
/// start of a run.
fn has_events(body: &[u8], limits: Limits) -> bool {
    let Ok(mut content) = detect(memory(body.to_vec()), None) else {
        return false;
    };
    // Whatever else is wrong with it, reading it will tell.
    if content.format == Format::Sse && contains(body, "\"RUN_STARTED\"") {
        return true;
    }
    let (mut reader, mut diagnostics) = (Reader::new(content.format, limits), Diagnostics::new());
    let (mut examined, mut has_ended) = (0, false);
    while examined < ITEMS_EXAMINED {
        let (is_known, starts_run) = match reader.read(&mut diagnostics) {
            Ok(Some(Item::Event(event))) => (true, matches!(event, Event::RunStarted(_))),
            Ok(Some(Item::Open(json))) => (
                shapes::EVENT.variant_of(&json).is_some(),
                json.get("type").and_then(Json::as_str) == Some("RUN_STARTED"),
            ),
            Ok(Some(_)) => (false, false),
            Ok(None) if !has_ended => {
                let chunk = content.bytes.fill().unwrap_or_default();
                let length = chunk.len();
                has_ended = length == 0;
                match has_ended {
                    true => reader.finish_file(),
                    false => reader.push(chunk),
                }
                content.bytes.consume(length);
                continue;
            }
            Ok(None) | Err(_) => return false,
        };
        if starts_run || (is_known && content.format != Format::Json) {
            return true;
        }
        examined += 1;
    }
    false
}

fn no_stream(entries: &[Entry]) -> Failure {
    let is_unsaved = |entry: &&Entry| entry.is_sse() && matches!(entry.body(), Ok(None));
    let run = entries.iter().rev().find(|entry| entry.answers_a_run());
    let run = run.or_else(|| entries.iter().rev().find(|entry| entry.asks_for_a_run()));
    let cause = match run.or_else(|| entries.iter().rev().find(is_unsaved)) {
        None => format!(
            "none of its {} is a run; open the network panel before the run starts",
            count(entries.len(), "request")
        ),
        Some(entry) => entry.why_no_stream(),
    };
    Failure::rejected(format_args!("the HAR file holds no AG-UI stream: {cause}"))
}

fn malformed(error: serde_json::Error) -> Failure {
    match error.is_eof() {
        true => Failure::Truncated(format!("the HAR file is truncated: {error}")),
        false => Failure::rejected(format_args!("the HAR file is malformed: {error}")),
    }
}

fn or_default<'de, D, T>(from: D) -> std::result::Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// Tools that convert or scrub these files write `200.0` and `"200"` too. Anything else is taken
/// as absent.
fn integer<'de, D: Deserializer<'de>>(from: D) -> std::result::Result<Option<i64>, D::Error> {
    let value = serde_json::Value::deserialize(from)?;
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok());
    Ok(number.map(|number| number as i64))
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        struct Bytes;
        impl Visitor<'_> for Bytes {
            type Value = Text;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> std::result::Result<Text, E> {
                Ok(Text(bytes.into()))
            }
        }
        deserializer.deserialize_bytes(Bytes)
    }
}
