//! A test case, and the line of JSON that holds it.

use serde_json::{Value, json};

use crate::adapter::Operation;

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
    /// What a decoder may make of `message`.
    Verdict {
        message: Vec<u8>,
        verdicts: Verdicts,
    },
    Document(Document),
    /// `message` is not canonical, so only a real decoder and encoder make `reencoded` of it.
    Reencode {
        message: Vec<u8>,
        reencoded: Vec<u8>,
    },
    /// The `chunks` hold these messages, or else end inside a frame.
    Split {
        chunks: Vec<Vec<u8>>,
        frames: Option<Vec<Vec<u8>>>,
        /// The likely mistake of a reader that fails the case.
        why: Option<String>,
    },
    /// The `chunks` hold server-sent events with this data.
    Sse {
        chunks: Vec<Vec<u8>>,
        events: Vec<String>,
        /// Whether they end inside one more event, so that a reader may refuse them.
        is_cut: bool,
        why: Option<String>,
    },
    /// A writer puts each of these after its length.
    Frame {
        messages: Vec<Vec<u8>>,
    },
    /// The events of a recording encode to `frames`.
    Trace {
        sse: String,
        frames: Vec<u8>,
    },
}

/// JSON text with no bytes to match, which need not be a valid event.
#[derive(Clone)]
pub struct Document {
    pub json: String,
    /// A JSON Pointer to what is wrong or unknown in it, if anything is.
    pub path: String,
    /// Set if it is fair to ask only one of `roundtrip` and `encode`.
    pub only: Option<Operation>,
    pub verdicts: Verdicts,
}

#[derive(Clone, Default)]
pub struct Verdicts {
    pub allowed: Vec<Verdict>,
    /// The event, as JSON text. For a document it is a second right answer, beside the text itself.
    pub decoded: Option<String>,
    pub why: Option<String>,
    pub open: Option<Open>,
}

/// Other answers, which the specification does not rule out.
#[derive(Clone)]
pub struct Open {
    pub verdicts: Vec<Verdict>,
    pub decoded: Option<String>,
    pub why: String,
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

impl Verdicts {
    pub fn of(allowed: &[Verdict]) -> Self {
        Self {
            allowed: allowed.into(),
            ..Self::default()
        }
    }

    fn from_line(line: &Value) -> Result<Self, String> {
        let open = match &line["open"] {
            Value::Null => None,
            open => Some(Open {
                verdicts: verdicts(&open["verdicts"]).ok_or("`open` needs `verdicts`")?,
                decoded: text(open, "decoded")?,
                why: text(open, "why")?.ok_or("`open` needs a `why`")?,
            }),
        };
        Ok(Self {
            allowed: verdicts(&line["allowed"]).ok_or(
                "a case needs `json` and `hex`, or `allowed` with any of event, unknown and malformed",
            )?,
            decoded: text(line, "decoded")?,
            why: text(line, "why")?,
            open,
        })
    }

    fn to_line(&self) -> Value {
        let names = |all: &[Verdict]| all.iter().map(|it| it.name()).collect::<Vec<_>>();
        let open = self.open.as_ref().map(|open| {
            let verdicts = names(&open.verdicts);
            without_nulls(json!({ "verdicts": verdicts, "decoded": open.decoded, "why": open.why }))
        });
        json!({ "allowed": names(&self.allowed), "decoded": self.decoded, "why": self.why, "open": open })
    }
}

impl Document {
    pub fn new(json: String, verdicts: Verdicts) -> Self {
        Self {
            json,
            path: String::new(),
            only: None,
            verdicts,
        }
    }

    /// `why` completes "it accepts …".
    pub fn invalid(json: String, why: &str) -> Self {
        let verdicts = Verdicts {
            why: Some(why.into()),
            ..Verdicts::of(&[Verdict::Malformed])
        };
        Self::new(json, verdicts)
    }
}

impl Case {
    pub(super) fn document(name: String, document: Document) -> Self {
        let body = Body::Document(document);
        Self { name, body }
    }

    pub(super) fn valid(name: String, json: String) -> Self {
        Self::document(name, Document::new(json, Verdicts::of(&[Verdict::Event])))
    }

    /// Reads a line of a `.jsonl` file.
    pub(super) fn from_line(line: &Value) -> Result<Self, String> {
        let text = |key: &str| text(line, key);
        let bytes = |value: &Value| hex::decode(value.as_str()?).ok();
        let message = || bytes(&line["hex"]).ok_or("`hex` is missing, or is not hex digits");
        let list = |key: &str| {
            let all = line[key].as_array();
            let all = all.and_then(|all| all.iter().map(bytes).collect::<Option<Vec<_>>>());
            all.ok_or(format!("`{key}` is not a list of hex strings"))
        };
        let has = |key: &str| !line[key].is_null();
        let body = match text("json")? {
            Some(json) if has("hex") => Body::Event {
                json,
                message: message()?,
                decoded: text("decoded")?,
            },
            Some(json) => Body::Document(Document {
                path: text("path")?.unwrap_or_default(),
                only: match text("only")?.as_deref() {
                    None => None,
                    Some("encode") => Some(Operation::Encode),
                    Some("roundtrip") => Some(Operation::Roundtrip),
                    Some(_) => return Err("`only` is not encode or roundtrip".into()),
                },
                ..Document::new(json, Verdicts::from_line(line)?)
            }),
            None if has("events") => Body::Sse {
                chunks: list("chunks")?,
                events: serde_json::from_value(line["events"].clone())
                    .map_err(|_| "`events` is not a list of strings")?,
                is_cut: line["cut"] == true,
                why: text("why")?,
            },
            None if has("chunks") => Body::Split {
                chunks: list("chunks")?,
                frames: has("frames").then(|| list("frames")).transpose()?,
                why: text("why")?,
            },
            None if has("messages") => Body::Frame {
                messages: list("messages")?,
            },
            None if has("reencoded") => Body::Reencode {
                message: message()?,
                reencoded: bytes(&line["reencoded"]).ok_or("`reencoded` is not hex digits")?,
            },
            None => Body::Verdict {
                message: message()?,
                verdicts: Verdicts::from_line(line)?,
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
            Body::Verdict { message, verdicts } => {
                let mut line = verdicts.to_line();
                line["hex"] = hex::encode(message).into();
                line
            }
            Body::Document(document) => {
                let mut line = document.verdicts.to_line();
                line["json"] = json!(document.json);
                line["path"] = json!(Some(&document.path).filter(|path| !path.is_empty()));
                line["only"] = json!(document.only.map(Operation::name));
                line
            }
            Body::Reencode { message, reencoded } => {
                json!({ "hex": hex::encode(message), "reencoded": hex::encode(reencoded) })
            }
            Body::Split {
                chunks,
                frames,
                why,
            } => {
                json!({ "chunks": list(chunks), "frames": frames.as_ref().map(list), "why": why })
            }
            Body::Sse {
                chunks,
                events,
                is_cut,
                why,
            } => {
                json!({ "chunks": list(chunks), "events": events, "cut": is_cut.then_some(true), "why": why })
            }
            Body::Frame { messages } => {
                json!({ "messages": list(messages), "hex": hex::encode(framed(messages)) })
            }
            Body::Trace { .. } => return None,
        };
        line["name"] = self.name.clone().into();
        Some(without_nulls(line))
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

/// Each message after its length.
pub fn framed(messages: &[Vec<u8>]) -> Vec<u8> {
    let frame = |message: &Vec<u8>| [&(message.len() as u32).to_be_bytes(), &message[..]].concat();
    messages.iter().flat_map(frame).collect()
}

pub fn without_nulls(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    object
}

fn text(object: &Value, key: &str) -> Result<Option<String>, String> {
    match &object[key] {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text.clone())),
        _ => Err(format!("`{key}` is not a string")),
    }
}

fn verdicts(names: &Value) -> Option<Vec<Verdict>> {
    let all = [Verdict::Event, Verdict::Unknown, Verdict::Malformed];
    let names = names.as_array().filter(|names| !names.is_empty())?;
    let find = |name: &Value| all.into_iter().find(|verdict| name == verdict.name());
    names.iter().map(find).collect()
}
