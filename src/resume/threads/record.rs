//! The parts of a thread's document. This is a stored format, which `docs/formats.md` describes.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::questions::Questions;
use crate::codec::Document;
use crate::event::{Message, Role};
use crate::pipeline::long_running::calls_of;
use crate::resume::store::{Digest, Handle, StoreError};

const FORMAT: u32 = 1;

pub(super) const HEAD: &str = "head";
pub(super) const STATE: &str = "state";
/// What the live run's input changes, as a [`Plan`](super::plan::Plan).
pub(super) const INPUT: &str = "input";

/// The start of the names of the parts that hold an [`Entry`], and of those that name a run.
pub(super) const ENTRIES: &str = "index:message:";
pub(super) const HANDLES: &str = "index:handle:";

/// The id of the result that stands in for a call's missing one ends with this.
pub(super) const STAND_IN: &str = ":unfinished";

/// All of a thread whose size does not grow with its history.
#[derive(Default, Deserialize, Serialize)]
pub(super) struct Head {
    format: u32,
    pub(super) id: String,
    /// It changes whenever a run has ended, and is 0 before the first has.
    pub(super) version: u64,
    pub(super) order: Order,
    /// The hash of the state.
    pub(super) state: Option<String>,
    pub(super) questions: Questions,
    /// The calls that the last finished run left without a result, each with the key of its message.
    pub(super) waiting: Vec<(String, String)>,
    /// The calls that have no result because their run was stopped or failed.
    pub(super) unfinished: Vec<String>,
    pub(super) latest: Option<Latest>,
    pub(super) live: Option<Live>,
    /// Until this time, the links of an earlier release may still show an answer to a question.
    pub(super) former_until: u64,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub(super) struct Order {
    /// The position that the next message gets.
    pub(super) next: u64,
    /// That of the last message which is no [aside](Kind::Aside).
    pub(super) last: Option<u64>,
}

/// The last run that has ended.
#[derive(Deserialize, Serialize)]
pub(super) struct Latest {
    pub(super) handle: Handle,
    pub(super) run_id: String,
    /// The JSON text of its `RUN_FINISHED` or `RUN_ERROR`.
    pub(super) ending: String,
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Live {
    pub(super) handle: Handle,
    pub(super) run_id: String,
    /// The thread's version if this run finishes.
    pub(super) version: u64,
    /// The questions as they were before it answered any, in case its agent refuses it.
    pub(super) answered: Option<Questions>,
}

impl Head {
    pub(super) fn new(id: &str) -> Self {
        Self {
            format: FORMAT,
            id: id.into(),
            ..Self::default()
        }
    }

    pub(super) fn read(json: &[u8]) -> Result<Self, StoreError> {
        #[derive(Deserialize)]
        struct Format {
            format: u32,
        }
        match decode::<Format>(json)?.format {
            FORMAT => decode(json),
            other => Err(StoreError::version(other, FORMAT)),
        }
    }

    /// Whether it has had no run that its agent did not refuse.
    pub(super) fn is_new(&self) -> bool {
        self.latest.is_none() && self.live.is_none()
    }
}

impl Order {
    /// The position of a message that is added at the end.
    pub(super) fn push(&mut self, kind: Kind) -> u64 {
        if kind != Kind::Aside {
            self.last = Some(self.next);
        }
        self.next += 1;
        self.next - 1
    }
}

/// What the rules need to know of a message, so that only a reader needs the message itself.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Entry {
    pub(super) position: u64,
    pub(super) hash: String,
    pub(super) bytes: usize,
    pub(super) kind: Kind,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) calls: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) result_of: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    User,
    /// An activity or reasoning, which a client may hold and yet leave out of its input.
    Aside,
    StandIn,
    Other,
}

/// A message in the form in which it is stored.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Stored {
    pub(super) key: String,
    pub(super) entry: Entry,
    pub(super) json: String,
}

impl Stored {
    /// Its position is yet to be set.
    pub(super) fn of(message: &Message<'_>) -> Self {
        let json = message.to_json();
        let result_of = match message {
            Message::Tool(result) => Some(result.tool_call_id.to_string()),
            _ => None,
        };
        let kind = match message.role() {
            Role::User => Kind::User,
            Role::Activity | Role::Reasoning => Kind::Aside,
            Role::Tool if message.id().ends_with(STAND_IN) => Kind::StandIn,
            _ => Kind::Other,
        };
        Self {
            key: key_of(message.role(), message.id(), result_of.as_deref()),
            entry: Entry {
                position: 0,
                hash: hash(&json),
                bytes: json.len(),
                kind,
                calls: (calls_of(message).iter().map(|it| it.id.to_string())).collect(),
                result_of,
            },
            json,
        }
    }
}

/// Some agents give one id to several results, or to a result and its call's message.
pub(super) fn key_of(role: Role, id: &str, result_of: Option<&str>) -> String {
    short_hash("message", &[role.as_str(), id, result_of.unwrap_or("")])
}

pub(super) fn hash(json: &str) -> String {
    short_hash("content", &[json])
}

pub(super) fn entry_name(key: &str) -> String {
    [ENTRIES, key].concat()
}

pub(super) fn message_name(key: &str) -> String {
    ["message:", key].concat()
}

/// The part that shows that a run had this id. It holds the ids of the interrupts that it raised.
pub(super) fn run_name(run_id: &str) -> String {
    ["run:", &short_hash("run", &[run_id])].concat()
}

pub(super) fn journal_name(run: Handle, number: usize) -> String {
    format!("journal:{}:{number}", run.reveal())
}

fn short_hash(purpose: &str, parts: &[&str]) -> String {
    Digest::of(purpose, parts.iter().map(|it| it.as_bytes())).as_str()[..32].into()
}

pub(super) fn encode(value: &impl Serialize) -> Bytes {
    let json = serde_json::to_vec(value).expect("all keys are strings");
    json.into()
}

pub(super) fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T, StoreError> {
    serde_json::from_slice(json).map_err(|_| StoreError::corrupt())
}
