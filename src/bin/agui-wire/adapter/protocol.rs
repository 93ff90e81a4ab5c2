//! The lines that pass between the runner and an adapter.

use std::fmt;

use serde_json::{Value, json};

use super::log::Log;
use super::task::Task;
use crate::escape::shorten;

pub const HELLO: &str = r#"{"id":0,"op":"hello","version":1}"#;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Operation {
    Encode,
    Decode,
    Reencode,
    Split,
    Roundtrip,
    SplitSse,
    Frame,
    Time,
}

/// An adapter's first answer.
pub struct Hello {
    pub name: String,
    pub supports: Vec<Operation>,
    /// The other entries of `supports`, as JSON: misspelled, or from a later version.
    pub ignored: Vec<String>,
}

pub enum Request {
    Encode(String),
    Decode(Vec<u8>),
    Reencode(Vec<u8>),
    Split(Vec<Vec<u8>>),
    Roundtrip(String),
    SplitSse(Vec<Vec<u8>>),
    Frame(Vec<Vec<u8>>),
    /// Each input is as the `task` would get it on a line: JSON text, or hex.
    Time {
        task: Task,
        inputs: Vec<String>,
        passes: usize,
    },
}

#[derive(PartialEq)]
pub enum Reply {
    Bytes(Vec<u8>),
    Json(String),
    Frames(Vec<Vec<u8>>),
    /// The data of each server-sent event.
    Events(Vec<String>),
    Seconds(Vec<f64>),
    Unknown,
    Refused(String),
    Unsupported(String),
    Crashed(String),
    TimedOut(String),
}

impl Operation {
    const ALL: [Self; 8] = [
        Self::Encode,
        Self::Decode,
        Self::Reencode,
        Self::Split,
        Self::Roundtrip,
        Self::SplitSse,
        Self::Frame,
        Self::Time,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Encode => "encode",
            Self::Decode => "decode",
            Self::Reencode => "reencode",
            Self::Split => "split",
            Self::Roundtrip => "roundtrip",
            Self::SplitSse => "split-sse",
            Self::Frame => "frame",
            Self::Time => "time",
        }
    }
}

impl Hello {
    pub fn read(line: &[u8], program: &str) -> Result<Self, String> {
        let reply = object(line, 0)?;
        let (mut supports, mut ignored) = (Vec::new(), Vec::new());
        for entry in reply["supports"].as_array().into_iter().flatten() {
            match Operation::ALL.into_iter().find(|op| entry == op.name()) {
                Some(operation) => supports.push(operation),
                None => ignored.push(shorten(&entry.to_string(), 60)),
            }
        }
        if supports.is_empty() {
            let all = Operation::ALL.map(Operation::name).join(", ");
            return Err(garbage(line, &format!("`supports` with any of {all}")));
        }
        Ok(Self {
            name: shorten(reply["name"].as_str().unwrap_or(program), 60),
            supports,
            ignored,
        })
    }
}

impl Request {
    pub fn operation(&self) -> Operation {
        match self {
            Self::Encode(_) => Operation::Encode,
            Self::Decode(_) => Operation::Decode,
            Self::Reencode(_) => Operation::Reencode,
            Self::Split(_) => Operation::Split,
            Self::Roundtrip(_) => Operation::Roundtrip,
            Self::SplitSse(_) => Operation::SplitSse,
            Self::Frame(_) => Operation::Frame,
            Self::Time { .. } => Operation::Time,
        }
    }

    /// How many times the usual timeout it may take.
    pub fn patience(&self) -> u32 {
        match self {
            Self::Time { inputs, passes, .. } if inputs.len() > 1 || *passes > 1 => 24,
            _ => 1,
        }
    }

    /// The request in ASCII, so that no locale or line reader can alter it.
    pub fn line(&self, id: u64) -> String {
        let list = |all: &[Vec<u8>]| all.iter().map(hex::encode).collect::<Vec<_>>();
        let mut request = match self {
            Self::Encode(text) | Self::Roundtrip(text) => json!({ "json": text }),
            Self::Decode(bytes) | Self::Reencode(bytes) => json!({ "hex": hex::encode(bytes) }),
            Self::Split(chunks) | Self::SplitSse(chunks) => json!({ "chunks": list(chunks) }),
            Self::Frame(messages) => json!({ "hex": list(messages) }),
            Self::Time {
                task,
                inputs,
                passes,
            } => json!({ "task": task.name(), "inputs": inputs, "passes": passes }),
        };
        request["id"] = id.into();
        request["op"] = self.operation().name().into();
        ascii(&request)
    }
}

impl Reply {
    /// Fails if `line` is no answer to `request`, after which the adapter cannot be trusted.
    pub fn read(line: &[u8], request: &Request, id: u64) -> Result<Self, String> {
        let reply = object(line, id)?;
        // Some serialisers write every member, and the unused ones as null, false or "".
        let is_set =
            |key: &str| !matches!(reply[key], Value::Null | Value::Bool(false)) && reply[key] != "";
        let reason = |key: &str| match &reply[key] {
            Value::String(text) => {
                let (mut lines, mut log) = (text.trim().lines(), Log::default());
                let first = shorten(lines.next().unwrap_or_default(), 300);
                lines.for_each(|line| log.push(line));
                first + &log.labelled("")
            }
            other => shorten(&other.to_string(), 300),
        };
        let bytes = |value: &Value| hex::decode(value.as_str()?).ok();
        let each = |key: &str| reply[key].as_array().map(|list| list.iter());
        let (answer, wanted) = match request {
            _ if is_set("crashed") => return Ok(Self::Crashed(reason("crashed"))),
            _ if is_set("unsupported") => return Ok(Self::Unsupported(reason("unsupported"))),
            _ if is_set("refused") => return Ok(Self::Refused(reason("refused"))),
            _ if is_set("unknown") => return Ok(Self::Unknown),
            Request::Encode(_) | Request::Reencode(_) | Request::Frame(_) => (
                bytes(&reply["hex"]).map(Self::Bytes),
                "`hex` with hex digits",
            ),
            Request::Decode(_) | Request::Roundtrip(_) => (
                reply["json"].as_str().map(|text| Self::Json(text.into())),
                "`json` with the event as a string of JSON text",
            ),
            Request::Split(_) => (
                each("frames")
                    .and_then(|all| all.map(bytes).collect::<Option<_>>().map(Self::Frames)),
                "`frames` with a list of hex strings",
            ),
            Request::SplitSse(_) => (
                each("events")
                    .and_then(|all| all.map(|data| data.as_str().map(String::from)).collect())
                    .map(Self::Events),
                "`events` with a list of strings, each the data of one event",
            ),
            Request::Time { passes, .. } => (
                each("seconds")
                    .filter(|all| all.len() == *passes)
                    .and_then(|all| all.map(|s| s.as_f64().filter(|s| *s >= 0.0)).collect())
                    .map(Self::Seconds),
                "`seconds` with a number for each pass",
            ),
        };
        answer.ok_or_else(|| garbage(line, &format!("{wanted}, or `refused`")))
    }
}

/// Says what the implementation did.
impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes(bytes) if bytes.is_empty() => write!(f, "it wrote no bytes"),
            Self::Bytes(bytes) => write!(f, "it wrote {}", shorten(&hex::encode(bytes), 120)),
            Self::Json(text) => write!(f, "it read {}", shorten(text, 200)),
            Self::Frames(frames) => write!(f, "it found {} frames", frames.len()),
            Self::Events(events) => write!(f, "it found {} events", events.len()),
            Self::Seconds(_) => write!(f, "it gave timings"),
            Self::Unknown => write!(f, "it called it an unknown event"),
            Self::Refused(why) => write!(f, "it refused: {why}"),
            Self::Unsupported(why) | Self::Crashed(why) | Self::TimedOut(why) => f.write_str(why),
        }
    }
}

/// Whatever answers requests: an adapter, or this build.
pub trait Implementation {
    fn name(&self) -> &str;

    fn supports(&self, operation: Operation) -> bool;

    fn ask(&mut self, request: &Request) -> Reply;
}

/// JSON text with all else than printable ASCII escaped.
pub fn ascii(value: &Value) -> String {
    let mut text = String::new();
    for character in value.to_string().chars() {
        match character {
            ' '..='~' => text.push(character),
            _ => {
                let mut units = [0; 2];
                let units = character.encode_utf16(&mut units).iter();
                text.extend(units.map(|unit| format!("\\u{unit:04x}")));
            }
        }
    }
    text
}

fn object(line: &[u8], id: u64) -> Result<Value, String> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    match serde_json::from_slice::<Value>(line) {
        Ok(reply) if reply["id"].as_f64() == Some(id as f64) => Ok(reply),
        Ok(Value::Object(_)) => Err(garbage(line, &format!("`\"id\":{id}`, as in the request"))),
        _ => Err(garbage(line, "one JSON object; logs go to standard error")),
    }
}

fn garbage(line: &[u8], wanted: &str) -> String {
    let line = shorten(String::from_utf8_lossy(line).trim_end(), 100);
    format!("it wrote `{line}`, which is no reply: expected {wanted}")
}
