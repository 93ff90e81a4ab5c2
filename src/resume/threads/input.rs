//! What a thread needs to know of a run's input and of its events.

use bytes::Bytes;
use http::StatusCode;
use memchr::memmem;

use crate::codec::{Format, Item, Writer};
use crate::pipeline::{Compatibility, Repair};
use crate::resume::relay::stored;
use crate::server::Problem;
use crate::value::Object;
use crate::{Diagnostics, Error, ErrorKind, Json, Limits};

/// Each answer is a key in the store, and all are taken in one step.
const MOST_ANSWERS: usize = 1000;

pub(in crate::resume) struct Input {
    /// The snapshots of what the run begins with, as the lines of a store.
    pub(in crate::resume) prelude: Bytes,
    /// The ids of the interrupts that it answers.
    pub(in crate::resume) answers: Vec<String>,
}

impl Input {
    /// Whether the input is sound is for the agent to say, so this refuses only what is past a limit.
    pub(in crate::resume) fn read(body: &[u8], limits: &Limits) -> Result<Self, Problem> {
        let text = String::from_utf8_lossy(body);
        let text = text.trim_start_matches('\u{feff}');
        let mut input = Json::parse(text, limits, &mut Diagnostics::new()).map_err(|error| {
            let status = match error.kind() {
                ErrorKind::LimitExceeded { .. } => StatusCode::PAYLOAD_TOO_LARGE,
                _ => StatusCode::BAD_REQUEST,
            };
            Problem::new(status, format!("the input cannot be kept: {error}"))
        })?;

        // Python agents take the names of their own fields as well.
        let answers = ids_in(input.get("resume"), &["interruptId", "interrupt_id"]);
        if answers.len() > MOST_ANSWERS {
            let detail = format!("a run may answer at most {MOST_ANSWERS} interrupts");
            let problem = Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail);
            return Err(problem.with_pointer("/resume"));
        }

        let mut prelude = Vec::new();
        for (member, event_type, event_member) in [
            ("messages", "MESSAGES_SNAPSHOT", "messages"),
            ("state", "STATE_SNAPSHOT", "snapshot"),
        ] {
            let value = input.as_object_mut().and_then(|it| it.remove(member));
            let Some(value) = value.filter(|it| !it.is_null()) else {
                continue;
            };
            let mut event = Object::new();
            event.insert("type", event_type);
            event.insert(event_member, value);
            match line_of(Json::Object(event), limits) {
                Ok(line) => prelude.extend_from_slice(&line),
                // A client would refuse the whole stream for this one event.
                Err(error) => {
                    let path = error.path();
                    tracing::warn!(path, "`connect` will have no {event_type}: it is not valid");
                }
            }
        }
        let prelude = prelude.into();
        Ok(Self { prelude, answers })
    }
}

/// It mends what agents accept in an input and clients do not accept in an event.
fn line_of(event: Json, limits: &Limits) -> Result<Bytes, Error> {
    let (mut item, diagnostics) = (Item::Open(event), &mut Diagnostics::new());
    for repair in Repair::ALL {
        repair.keeps(&mut item, diagnostics);
    }
    Compatibility::new().translate(&mut item, diagnostics);
    let mut writer = Writer::new(Format::Json, *limits);
    writer.write_item(&item, diagnostics)?;
    item.enforce(limits, diagnostics)?;
    Ok(writer.take())
}

/// The `runId` and the ids of the interrupts of each `RUN_FINISHED` among these stored lines.
pub(super) fn raised_in(lines: &[u8], limits: &Limits) -> Vec<(String, Vec<String>)> {
    let may_finish = |text: &&[u8]| memmem::find(text, b"RUN_FINISHED").is_some();
    let read = |line| {
        let json = stored::to_json(line)?;
        let event = Json::parse(str::from_utf8(&json).ok()?, limits, &mut Diagnostics::new());
        let event = event.ok()?;
        (event.get("type")?.as_str()? == "RUN_FINISHED").then_some(())?;
        let run_id = event.get("runId").and_then(Json::as_str).unwrap_or("");
        let interrupts = event.get("outcome").and_then(|it| it.get("interrupts"));
        Some((run_id.to_owned(), ids_in(interrupts, &["id"])))
    };
    let lines = Some(lines).filter(may_finish).unwrap_or_default();
    (lines.split(|&it| it == b'\n').filter(may_finish))
        .filter_map(read)
        .collect()
}

/// The strings under these names in each object of an array.
fn ids_in(array: Option<&Json>, names: &[&str]) -> Vec<String> {
    let objects = array.and_then(Json::as_array).into_iter().flatten();
    let ids = objects.flat_map(|object| names.iter().filter_map(|it| object.get(it)?.as_str()));
    ids.map(str::to_owned).collect()
}
