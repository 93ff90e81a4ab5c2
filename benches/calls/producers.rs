//! JSON as real producers write it, and the types that an application would derive to read it.

use std::fmt::Write;

use serde::{Deserialize, Serialize};
use serde_json::Value;

const ENGLISH: &str = "The tide turns at noon, so we should leave the harbour by ten. \"Bring the \
    charts,\" she said, and added:\n\n- fuel for 40 miles\n- two anchors\n- a radio that works\n\n\
    Nobody argued, because the forecast had been wrong twice that week and the wind was rising. ";
const JAPANESE: &str = "正午に潮が変わるので、十時までに港を出ましょう。海図を忘れずに持ってきてください。\
    今週は天気予報が二度も外れていて、風も強くなってきました 🌊 ";

/// How a producer spells its JSON.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Tidy,
    /// Pydantic without `exclude_none`: a null in every optional member.
    Nulls,
    /// One member that the protocol does not have, in each event or message.
    Unknown,
    /// Go's maps and `serde_json::Value`.
    Sorted,
    TypeLast,
    /// Python's `json.dumps`, on text that is not ASCII: spaces, and `\u` escapes.
    Escapes,
}

impl Form {
    pub fn name(self) -> &'static str {
        match self {
            Self::Tidy => "tidy",
            Self::Nulls => "nulls",
            Self::Unknown => "one unknown member",
            Self::Sorted => "sorted keys",
            Self::TypeLast => "`type` last",
            Self::Escapes => "`\\u` escapes",
        }
    }

    /// An object of these members, whose first is its tag. Only some producers write the `nulls`.
    fn object(self, mut members: Vec<(&str, String)>, nulls: &[&'static str]) -> String {
        match self {
            Self::Tidy | Self::Escapes => {}
            Self::Nulls => {
                // Pydantic writes a base class's members first.
                let at = if members[0].0 == "role" {
                    members.len()
                } else {
                    1
                };
                members.splice(at..at, nulls.iter().map(|key| (*key, "null".into())));
                if members[0].0 == "role" {
                    members.swap(0, 1);
                }
            }
            Self::Unknown => members.push(("traceId", quoted("4bf92f3577b34da6"))),
            Self::Sorted => members.sort(),
            Self::TypeLast => members.rotate_left(1),
        }
        let space = if self == Self::Escapes { " " } else { "" };
        let members = members
            .iter()
            .map(|(key, value)| format!("\"{key}\":{space}{value}"));
        format!("{{{}}}", Vec::from_iter(members).join(&format!(",{space}")))
    }

    fn text(self, seed: usize, chars: usize) -> String {
        match self {
            Self::Escapes => escaped(&prose(JAPANESE, seed, chars.div_ceil(3))),
            _ => quoted(&prose(ENGLISH, seed, chars)),
        }
    }

    pub fn tokens(self, count: usize) -> Vec<String> {
        let token = |index: usize| {
            let members = vec![
                ("type", quoted("TEXT_MESSAGE_CONTENT")),
                ("messageId", uuid(0)),
                ("delta", self.text(index, 1 + mix(index) % 9)),
            ];
            self.object(members, &["timestamp", "rawEvent"])
        };
        (0..count).map(token).collect()
    }

    /// A conversation in which every fourth message calls a tool, and the next answers it.
    fn messages(self, count: usize) -> String {
        let message = |index: usize| {
            let role = ["user", "assistant", "tool", "assistant"][index % 4];
            let content = self.text(index, 20 + mix(index) % [120, 60, 300, 900][index % 4]);
            let mut members = vec![
                ("role", quoted(role)),
                ("id", uuid(index + 1)),
                ("content", content),
            ];
            let nulls: &[_] = match index % 4 {
                1 => {
                    let arguments = quoted(r#"{"port":"Onomichi","days":3}"#);
                    let function = format!(r#"{{"name":"tides","arguments":{arguments}}}"#);
                    let call = format!(
                        r#"[{{"id":{},"type":"function","function":{function}}}]"#,
                        uuid(!index)
                    );
                    members.push(("toolCalls", call));
                    &["name", "encryptedValue"]
                }
                2 => {
                    members.push(("toolCallId", uuid(!(index - 1))));
                    &["error", "encryptedValue"]
                }
                3 => &["name", "encryptedValue", "toolCalls"],
                _ => &["name", "encryptedValue"],
            };
            self.object(members, nulls)
        };
        format!("[{}]", Vec::from_iter((0..count).map(message)).join(","))
    }

    pub fn snapshot(self, messages: usize) -> String {
        let members = vec![
            ("type", quoted("MESSAGES_SNAPSHOT")),
            ("messages", self.messages(messages)),
        ];
        self.object(members, &["timestamp", "rawEvent"])
    }

    /// A request with this `state`.
    pub fn request(self, messages: usize, state: &str) -> String {
        let schema = r#"{"type":"object","properties":{"port":{"type":"string"}}}"#;
        let members = vec![
            ("threadId", uuid(1000)),
            ("runId", uuid(1001)),
            ("state", state.into()),
            ("messages", self.messages(messages)),
            (
                "tools",
                format!(r#"[{{"name":"tides","description":"Tide times","parameters":{schema}}}]"#),
            ),
            ("context", "[]".into()),
        ];
        self.object(members, &["parentRunId", "forwardedProps"])
    }
}

/// The SSE of a run with these events, inside a message if they are its tokens.
pub fn run_of(events: &[String]) -> String {
    let ids = r#""threadId":"t","runId":"r""#;
    let whole = |kind: &str, members: &str| format!(r#"{{"type":"{kind}",{members}}}"#);
    let message = format!(r#""messageId":{}"#, uuid(0));
    let (before, after) = (
        [
            whole("RUN_STARTED", ids),
            whole("TEXT_MESSAGE_START", &message),
        ],
        [
            whole("TEXT_MESSAGE_END", &message),
            whole("RUN_FINISHED", ids),
        ],
    );
    let all = match events[0].contains("TEXT_MESSAGE_CONTENT") {
        true => [&before[..], events, &after].concat(),
        false => [&before[..1], events, &after[1..]].concat(),
    };
    all.iter()
        .fold(String::new(), |sse, event| sse + "data: " + event + "\n\n")
}

pub fn english(seed: usize, chars: usize) -> String {
    prose(ENGLISH, seed, chars)
}

pub fn japanese(seed: usize, chars: usize) -> String {
    prose(JAPANESE, seed, chars)
}

/// A number that looks random, and is the same on every run.
pub fn mix(seed: usize) -> usize {
    let spread = (seed as u64 ^ 0x5bf0_3635).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((spread ^ spread >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 33) as usize
}

fn prose(source: &str, seed: usize, chars: usize) -> String {
    source
        .chars()
        .cycle()
        .skip(mix(!seed) % 250)
        .take(chars)
        .collect()
}

fn uuid(seed: usize) -> String {
    let [a, b, c, d] = [0, 1, 2, 3].map(|part| mix(seed.wrapping_mul(4).wrapping_add(part)));
    format!(
        "\"{a:08x}-{:04x}-4{:03x}-a{:03x}-{c:08x}{:04x}\"",
        b & 0xffff,
        b >> 19,
        d & 0xfff,
        d >> 15
    )
}

fn quoted(text: &str) -> String {
    serde_json::to_string(text).unwrap()
}

fn escaped(text: &str) -> String {
    quoted(text)
        .encode_utf16()
        .fold(String::new(), |mut out, unit| {
            match u8::try_from(unit).ok().filter(u8::is_ascii) {
                Some(byte) => out.push(byte.into()),
                None => write!(out, "\\u{unit:04x}").unwrap(),
            }
            out
        })
}

/// One struct for every event, which is the fastest thing that serde derives.
#[derive(Deserialize, Debug)]
#[serde(rename_all = "camelCase")]
#[allow(dead_code, reason = "reading the members is the work that is timed")]
pub struct FlatEvent {
    pub r#type: String,
    timestamp: Option<i64>,
    raw_event: Option<Value>,
    message_id: Option<String>,
    pub delta: Option<String>,
    pub messages: Option<Vec<FlatMessage>>,
}

#[derive(Deserialize, Debug)]
#[serde(rename_all = "camelCase")]
#[allow(dead_code, reason = "reading the members is the work that is timed")]
pub struct FlatMessage {
    id: String,
    role: String,
    pub content: Option<String>,
    name: Option<String>,
    tool_call_id: Option<String>,
    tool_calls: Option<Vec<Call>>,
}

#[derive(Deserialize, Debug)]
#[allow(dead_code, reason = "reading the members is the work that is timed")]
struct Call {
    id: String,
    function: Function,
}

#[derive(Deserialize, Debug)]
#[allow(dead_code, reason = "reading the members is the work that is timed")]
struct Function {
    name: String,
    arguments: String,
}

#[derive(Deserialize, Debug)]
#[serde(rename_all = "camelCase")]
#[allow(dead_code, reason = "reading the members is the work that is timed")]
pub struct Request {
    thread_id: String,
    run_id: String,
    state: Option<Value>,
    pub messages: Vec<FlatMessage>,
    tools: Vec<Tool>,
    context: Vec<Value>,
}

#[derive(Deserialize, Debug)]
#[allow(dead_code, reason = "reading the members is the work that is timed")]
struct Tool {
    name: String,
    description: String,
    parameters: Value,
}

/// The events that an agent would derive to write.
#[derive(Serialize)]
#[serde(
    tag = "type",
    rename_all = "SCREAMING_SNAKE_CASE",
    rename_all_fields = "camelCase"
)]
pub enum Written {
    TextMessageContent { message_id: String, delta: String },
    StateSnapshot { snapshot: Vec<f64> },
}
