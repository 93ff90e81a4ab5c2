//! Whether runs in the two encodings mean the same, though no two calls of an agent need agree.
//!
//! A run is reduced to facts. One that differs between the encodings counts only if it is the same
//! in every run of each encoding, and even then the agent's text only warns.

use std::collections::{BTreeMap, BTreeSet};

use agui_wire::codec::Document;
use agui_wire::{Event, Json};

use crate::conform::suite::Finding;
use crate::escape::shorten;

/// The members whose strings are the agent's own words.
const TEXT: [&str; 5] = ["delta", "content", "arguments", "message", "encryptedValue"];

/// A value at a longer path is one fact, which keeps the facts in proportion to the run.
const MAX_PATH_LEN: usize = 100;

/// The facts of one run.
#[derive(Clone, Default)]
pub struct Outline {
    types: Vec<&'static str>,
    values: BTreeMap<Place, Value>,
    /// The item that the last event added text to.
    continued: Option<String>,
}

/// An index into `types`, and a path in that event.
type Place = (usize, String);

#[derive(Clone, PartialEq)]
enum Value {
    Text(String),
    Other(String),
}

impl Outline {
    pub fn add(&mut self, event: &Event<'_>) {
        // These change nothing, and are the keep-alives of protobuf.
        if let Event::Raw(_) = event {
            return;
        }
        // What protobuf cannot carry, such as extra members of a patch operation, is no fault.
        let bytes = event.encode_to_vec();
        let json = Event::decode(&bytes).map_or_else(|_| event.to_open(), |it| it.to_open());
        let (kind, delta) = (
            event.kind().as_str(),
            json.get("delta").and_then(Json::as_str),
        );
        if delta == Some("") {
            return;
        }
        let item = delta.and(event.message_id().or(event.tool_call_id()));

        // How text is divided into deltas is chance.
        if let Some(delta) = delta
            && (self.types.last(), self.continued.as_deref()) == (Some(&kind), item)
            && let Some(Value::Text(text)) = self
                .values
                .get_mut(&(self.types.len() - 1, "/delta".into()))
        {
            return text.push_str(delta);
        }
        self.continued = item.map(String::from);
        self.note(String::new(), "", &json);
        self.types.push(kind);
    }

    fn note(&mut self, path: String, name: &str, json: &Json) {
        let is_new_each_time = matches!(name, "id" | "timestamp" | "rawEvent" | "expiresAt")
            || name.ends_with("Id")
            || name.ends_with("Ids");
        let value = match json {
            _ if is_new_each_time && json.as_str() != Some("") => Value::Other("a value".into()),
            Json::Object(members) if !members.is_empty() && path.len() < MAX_PATH_LEN => {
                for (name, member) in members.iter() {
                    self.note(format!("{path}/{}", shorten(name, 40)), name, member);
                }
                return;
            }
            Json::Array(elements) if !elements.is_empty() && path.len() < MAX_PATH_LEN => {
                for (index, element) in elements.iter().enumerate() {
                    self.note(format!("{path}/{index}"), "", element);
                }
                return;
            }
            Json::String(text) if TEXT.contains(&name) => Value::Text(text.to_string()),
            // The order of keys is no part of the meaning.
            other => Value::Other(serde_json_canonicalizer::to_string(other).unwrap_or_default()),
        };
        self.values.insert((self.types.len(), path), value);
    }
}

/// The first run in each encoding, and what later runs have left of their differences.
pub struct Comparison<'o> {
    /// SSE, then protobuf.
    first: [&'o Outline; 2],
    suspects: BTreeSet<&'o Place>,
    events_vary: bool,
}

impl<'o> Comparison<'o> {
    pub fn new(sse: &'o Outline, protobuf: &'o Outline) -> Self {
        let places = sse.values.keys().chain(protobuf.values.keys());
        let differs = |place: &&Place| sse.values.get(*place) != protobuf.values.get(*place);
        Self {
            first: [sse, protobuf],
            suspects: places.filter(differs).collect(),
            events_vary: false,
        }
    }

    /// Whether more runs could change nothing.
    pub fn is_settled(&self) -> bool {
        self.events_vary || (self.suspects.is_empty() && self.first[0].types == self.first[1].types)
    }

    pub fn add(&mut self, is_protobuf: bool, run: &Outline) {
        let first = self.first[usize::from(is_protobuf)];
        self.events_vary |= run.types != first.types;
        (self.suspects).retain(|place| run.values.get(*place) == first.values.get(*place));
    }

    /// `runs` is how many there were in each encoding, unless it was settled sooner.
    pub fn finding(&self, runs: usize) -> Finding {
        let [sse, protobuf] = self.first;
        let contrast = |what: String, [sse, protobuf]: [String; 2]| {
            format!("in each of {runs} runs, {what} is {sse} in SSE, and {protobuf} in protobuf")
        };
        if self.events_vary {
            return Finding::Skipped("the agent sends other events on each call".into());
        }
        if sse.types != protobuf.types {
            let pairs = sse.types.iter().zip(&protobuf.types);
            let index = pairs.take_while(|(a, b)| a == b).count();
            let what = match index.checked_sub(1) {
                Some(last) => format!("the event after {}", sse.types[last]),
                None => "the first event".into(),
            };
            let types = self
                .first
                .map(|run| *run.types.get(index).unwrap_or(&"absent"));
            return Finding::Failed(contrast(what, types.map(String::from)));
        }
        let values = |place: &Place| self.first.map(|run| run.values.get(place));
        let is_text = |place: &Place| {
            values(place)
                .iter()
                .all(|it| matches!(it, Some(Value::Text(_))))
        };
        let Some(place) = self.suspects.iter().min_by_key(|place| is_text(place)) else {
            return Finding::Passed;
        };
        let shown = values(place).map(|value| match value {
            Some(Value::Text(text) | Value::Other(text)) => format!("`{}`", shorten(text, 80)),
            None => "absent".into(),
        });
        let difference = contrast(format!("{} of {}", place.1, sse.types[place.0]), shown);
        match is_text(place) {
            true => Finding::Warned(difference),
            false => Finding::Failed(difference),
        }
    }
}
