//! A test case, and the line of JSON that holds it.

use serde_json::{Value, json};

pub struct Case {
    /// Starts with its area, as in `keys/empty`.
    pub name: String,
    pub body: Body,
}

pub enum Body {
    /// `json` encodes to `message`, which decodes to `decoded`.
    Event {
        json: String,
        message: Vec<u8>,
        decoded: Option<String>,
    },
    /// `message` gets one of the `allowed` verdicts.
    Verdict {
        message: Vec<u8>,
        allowed: Vec<Verdict>,
        decoded: Option<String>,
        why: Option<String>,
    },
    /// `message` is not canonical, so only a real decoder and encoder make `reencoded` of it.
    Reencode {
        message: Vec<u8>,
        reencoded: Vec<u8>,
    },
    /// The `chunks` hold these messages, or else end inside a frame.
    Split {
        chunks: Vec<Vec<u8>>,
        frames: Option<Vec<Vec<u8>>>,
    },
    /// The events of a recording encode to `frames`.
    Trace { sse: String, frames: Vec<u8> },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Event,
    Unknown,
    Malformed,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Event => "event",
            Self::Unknown => "unknown",
            Self::Malformed => "malformed",
        }
    }
}

impl Case {
    /// Reads a line of a `.jsonl` file.
    pub(super) fn from_line(line: &Value) -> Result<Self, String> {
        let text = |key: &str| match &line[key] {
            Value::Null => Ok(None),
            Value::String(text) => Ok(Some(text.clone())),
            _ => Err(format!("`{key}` is not a string")),
        };
        let bytes = |value: &Value| hex::decode(value.as_str()?).ok();
        let message = || bytes(&line["hex"]).ok_or("`hex` is missing, or is not hex digits");
        let list = |key: &str| {
            let all = line[key].as_array();
            let all = all.and_then(|all| all.iter().map(bytes).collect::<Option<Vec<_>>>());
            all.ok_or(format!("`{key}` is not a list of hex strings"))
        };
        let has = |key: &str| !line[key].is_null();
        let body = match text("json")? {
            Some(json) => Body::Event {
                json,
                message: message()?,
                decoded: text("decoded")?,
            },
            None if has("chunks") => Body::Split {
                chunks: list("chunks")?,
                frames: has("frames").then(|| list("frames")).transpose()?,
            },
            None if has("reencoded") => Body::Reencode {
                message: message()?,
                reencoded: bytes(&line["reencoded"]).ok_or("`reencoded` is not hex digits")?,
            },
            None => Body::Verdict {
                message: message()?,
                allowed: verdicts(&line["allowed"]).ok_or(
                    "a case needs `json`, or `allowed` with any of event, unknown and malformed",
                )?,
                decoded: text("decoded")?,
                why: text("why")?,
            },
        };
        let name = text("name")?.filter(|name| !name.is_empty());
        let name = name.ok_or("`name` is missing")?;
        Ok(Self { name, body })
    }

    /// The line that [`from_line`](Self::from_line) reads. A trace has none.
    pub fn to_line(&self) -> Option<Value> {
        let list = |all: &Vec<Vec<u8>>| all.iter().map(hex::encode).collect::<Vec<_>>();
        let mut line = match &self.body {
            Body::Event {
                json,
                message,
                decoded,
            } => json!({ "json": json, "hex": hex::encode(message), "decoded": decoded }),
            Body::Verdict {
                message,
                allowed,
                decoded,
                why,
            } => {
                let allowed: Vec<_> = allowed.iter().map(|verdict| verdict.name()).collect();
                json!({ "hex": hex::encode(message), "allowed": allowed, "decoded": decoded, "why": why })
            }
            Body::Reencode { message, reencoded } => {
                json!({ "hex": hex::encode(message), "reencoded": hex::encode(reencoded) })
            }
            Body::Split { chunks, frames } => {
                json!({ "chunks": list(chunks), "frames": frames.as_ref().map(list) })
            }
            Body::Trace { .. } => return None,
        };
        line["name"] = self.name.clone().into();
        line.as_object_mut()?.retain(|_, value| !value.is_null());
        Some(line)
    }

    /// Pairs a recording with its frames.
    pub(super) fn trace(name: String, sse: String, frames: Vec<u8>) -> Result<Self, String> {
        let messages = messages(&frames).ok_or("its .bin file ends inside a frame")?;
        match (data_lines(&sse).count(), messages.len()) {
            (0, _) => Err("it has no `data:` line".into()),
            (events, found) if events != found => Err(format!(
                "it has {events} `data:` lines, but its .bin file has {found} frames"
            )),
            _ => Ok(Self {
                name,
                body: Body::Trace { sse, frames },
            }),
        }
    }
}

/// The events of a trace, each of which has one line.
pub fn data_lines(sse: &str) -> impl Iterator<Item = &str> {
    let data = sse.lines().filter_map(|line| line.strip_prefix("data:"));
    data.map(str::trim_start)
}

/// The message in each frame, unless the last is cut.
pub fn messages(mut frames: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut messages = Vec::new();
    while !frames.is_empty() {
        let (length, rest) = frames.split_first_chunk()?;
        let (message, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        messages.push(message.to_vec());
        frames = rest;
    }
    Some(messages)
}

fn verdicts(names: &Value) -> Option<Vec<Verdict>> {
    let all = [Verdict::Event, Verdict::Unknown, Verdict::Malformed];
    let names = names.as_array().filter(|names| !names.is_empty())?;
    let find = |name: &Value| all.into_iter().find(|verdict| name == verdict.name());
    names.iter().map(find).collect()
}
