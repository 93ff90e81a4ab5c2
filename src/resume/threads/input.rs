//! What a thread needs to know of a run's input. Whether that is sound is for the agent to say.

use std::collections::HashSet;
use std::fmt;

use http::StatusCode;
use serde::Deserializer as _;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use super::record::{Stored, hash};
use crate::codec::{Document, Item};
use crate::event::Message;
use crate::pipeline::{Normalizer, Repair};
use crate::server::Problem;
use crate::server::request::status_of;
use crate::value::Object;
use crate::{Diagnostics, Error, ErrorKind, Event, Json, Limits};

/// A thread remembers which interrupts its last answer named.
const MOST_ANSWERS: usize = 1000;

#[derive(Default)]
pub(in crate::resume) struct Input {
    /// No two have the same key.
    pub(super) messages: Vec<Stored>,
    /// Its JSON text, on one line.
    pub(super) state: Option<String>,
    pub(super) answers: Answers,
}

#[derive(Default)]
pub(super) struct Answers {
    pub(super) ids: Vec<String>,
    /// Whether it answers without naming a question, as in LangGraph's own convention.
    pub(super) has_unnamed: bool,
}

impl Input {
    pub(in crate::resume) fn read(body: &[u8], limits: &Limits) -> Result<Self, Problem> {
        let text = String::from_utf8_lossy(body);
        let input = members(text.trim_start_matches('\u{feff}')).ok_or_else(|| {
            Problem::new(StatusCode::BAD_REQUEST, "the input is not one JSON object")
        })?;
        let answers = Answers::of(&input);
        if answers.ids.len() > MOST_ANSWERS {
            let detail = format!("a run may answer at most {MOST_ANSWERS} interrupts");
            let problem = Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail);
            return Err(problem.with_pointer("/resume"));
        }
        let state = named(&input, "state").last();
        let state = state.map(|it| Json::parse(it, limits, &mut Diagnostics::new()));
        let messages = named(&input, "messages").last().and_then(elements);
        Ok(Self {
            messages: read_messages(&messages.unwrap_or_default(), limits).map_err(refusal)?,
            state: state.transpose().map_err(refusal)?.map(|it| it.to_string()),
            answers,
        })
    }

    /// About how much memory it takes.
    pub(in crate::resume) fn bytes(&self) -> usize {
        let messages = self
            .messages
            .iter()
            .map(|it| it.json.len() + 2 * size_of::<Stored>());
        messages.sum::<usize>() + self.state.as_ref().map_or(0, String::len)
    }
}

/// Whether an agent could take a body for the answer to an interrupt, even if we cannot read it.
pub(in crate::resume) fn has_answers(body: &[u8]) -> bool {
    // Python also reads UTF-16 and UTF-32, whose ASCII is what is left without the zeros.
    let ascii = body.iter().filter(|it| (1..0x80).contains(*it));
    let text: String = ascii.map(|&it| char::from(it)).collect();
    let text = text.trim_start();
    match members(text) {
        Some(input) => {
            // Another route's form may have a `resume` too.
            let has = |name| named(&input, name).next().is_some();
            let is_a_run = ["threadId", "messages", "forwardedProps"]
                .into_iter()
                .any(has);
            let answers = Answers::of(&input);
            !answers.ids.is_empty() || (answers.has_unnamed && is_a_run)
        }
        // Python reads on after a `NaN`, and some parsers after a comment.
        // Any letter's escape begins with `\u00`.
        None => {
            let text = text.to_ascii_lowercase();
            text.starts_with(['{', '/']) && (text.contains("\"resume\"") || text.contains("\\u00"))
        }
    }
}

impl Answers {
    fn of(input: &Members<'_>) -> Self {
        let mut answers = Self::default();
        // Before 1.0, `resume` was a single entry.
        let entries = named(input, "resume").flat_map(|it| elements(it).unwrap_or(vec![it]));
        for entry in entries {
            let (entry, count) = (members(entry).unwrap_or_default(), answers.ids.len());
            let ids = named(&entry, "interruptId").filter_map(|it| serde_json::from_str(it).ok());
            answers.ids.extend(ids.collect::<Vec<String>>());
            answers.has_unnamed |= answers.ids.len() == count;
        }
        for props in named(input, "forwardedProps").filter_map(members) {
            let mut commands = named(&props, "command").filter_map(members);
            answers.has_unnamed |= commands.any(|it| named(&it, "resume").next().is_some());
        }
        answers
    }

    pub(super) fn is_empty(&self) -> bool {
        self.ids.is_empty() && !self.has_unnamed
    }
}

/// Reads the messages that a client could be given back. Only a limit is an error.
fn read_messages(texts: &[&str], limits: &Limits) -> Result<Vec<Stored>, Error> {
    let (mut messages, mut keys, mut invalid) = (Vec::new(), HashSet::new(), 0);
    for text in texts {
        let read = match Message::from_json(text) {
            Ok(message) => Ok(Some(message)),
            Err(_) => mend(text, limits),
        };
        match read {
            Ok(Some(message)) => {
                let mut stored = Stored::of(&message);
                if !keys.insert(stored.key.clone()) {
                    stored = renamed(&stored)?;
                    if !keys.insert(stored.key.clone()) {
                        continue;
                    }
                }
                messages.push(stored);
            }
            Err(error) if matches!(error.kind(), ErrorKind::LimitExceeded { .. }) => {
                return Err(error);
            }
            _ => invalid += 1,
        }
    }
    if invalid > 0 {
        tracing::warn!(invalid, "a thread cannot keep messages that are not valid");
    }
    Ok(messages)
}

/// Mends what agents accept in an input and clients do not accept in an event.
fn mend(text: &str, limits: &Limits) -> Result<Option<Message<'static>>, Error> {
    let diagnostics = &mut Diagnostics::new();
    let mut message = Json::parse(text, limits, diagnostics)?;
    if let Some(members) = message.as_object_mut()
        && members.get("id").is_none_or(|id| id.as_str().is_none())
    {
        members.insert("id", hash(text));
    }
    let mut snapshot = Object::new();
    snapshot.insert("type", "MESSAGES_SNAPSHOT");
    snapshot.insert("messages", Json::Array([message].into()));
    let mut item = Item::Open(Json::Object(snapshot));
    for repair in Repair::ALL {
        repair.keeps(&mut item, diagnostics);
    }
    Ok(
        match Normalizer::new(*limits).normalize(item, diagnostics)? {
            Some(Event::MessagesSnapshot(it)) => {
                it.messages.into_iter().next().map(Message::into_owned)
            }
            _ => None,
        },
    )
}

/// The same message under an id of its own, for when another has its id. Clients would merge the two.
pub(super) fn renamed(message: &Stored) -> Result<Stored, Error> {
    let mut json: Json = message.json.parse()?;
    if let Some(members) = json.as_object_mut() {
        let id = members.get("id").and_then(Json::as_str).unwrap_or("");
        let id = format!("{id}:{}", &message.entry.hash[..8]);
        members.insert("id", id);
    }
    Ok(Stored::of(&Message::from_json(&json.to_string())?))
}

fn refusal(error: Error) -> Problem {
    Problem::new(
        status_of(&error),
        format!("the input cannot be kept: {error}"),
    )
}

/// The names and the JSON texts of an object's members, repeated ones too.
type Members<'t> = Vec<(String, &'t str)>;

pub(super) fn members(json: &str) -> Option<Members<'_>> {
    struct All;
    impl<'t> Visitor<'t> for All {
        type Value = Members<'t>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'t>>(self, mut map: A) -> Result<Members<'t>, A::Error> {
            let mut all = Vec::new();
            while let Some((name, value)) = map.next_entry::<&RawValue, &RawValue>()? {
                // A name with half a surrogate pair must not hide the other members.
                let name: String = serde_json::from_str(name.get()).unwrap_or_default();
                all.push((name.replace('_', ""), value.get()));
            }
            Ok(all)
        }
    }
    serde_json::Deserializer::from_str(json)
        .deserialize_map(All)
        .ok()
}

/// The members that an agent may take for this one and that are not null. Python's take snake_case
/// too, and .NET's any case.
pub(super) fn named<'t>(members: &Members<'t>, name: &str) -> impl Iterator<Item = &'t str> {
    let all = members
        .iter()
        .filter(move |it| it.0.eq_ignore_ascii_case(name));
    all.map(|it| it.1).filter(|it| *it != "null")
}

pub(super) fn elements(json: &str) -> Option<Vec<&str>> {
    let elements: Vec<&RawValue> = serde_json::from_str(json).ok()?;
    Some(elements.into_iter().map(RawValue::get).collect())
}
