//! The rules that a consumer's pipeline does not enforce, because it can read on past them.

mod history;
mod items;
mod runs;

use std::collections::{HashMap, HashSet};

use agui_wire::event::{ActivitySnapshotEvent, Message, RunAgentInput, TextMessageRole};
use agui_wire::pipeline::Thread;
use agui_wire::{Diagnostics, Error, Event, Excerpt, Map, Position, WarningKind};

use super::notes::{Fails, Notes, Topic};
use super::rules;
use crate::conform::suite::Rule;

/// Timestamps from 2001 on that count seconds, or that count parts of a millisecond.
const OTHER_UNITS: [std::ops::Range<i64>; 2] = [
    1_000_000_000..10_000_000_000,
    1_000_000_000_000_000..i64::MAX,
];

/// Follows the events of one response, as the client that sent `input`.
pub struct Judge<'i> {
    input: &'i RunAgentInput<'static>,
    pub thread: Thread,
    pub notes: Notes,
    applied: Diagnostics,
    /// Where the event at hand is, as in "event 3 (RUN_ERROR)".
    at: (Position, &'static str),
    /// The items of the input, and whether the user has spoken since each.
    given: HashMap<Item, bool>,
    /// Those of them that are being streamed, with the length that their text had.
    reopened: HashMap<Item, usize>,
    run_ids: HashSet<String>,
    /// The role and name with which each message was first started.
    speakers: HashMap<String, (TextMessageRole, Option<String>)>,
    /// The parent with which each call was first started.
    parents: HashMap<String, Option<String>>,
    /// The last delta of text, and how many in a row have begun with the one before.
    growth: (String, usize),
    run: Run,
}

/// What is forgotten when another run starts.
#[derive(Default)]
struct Run {
    frontend_calls: HashSet<String>,
    tags: HashSet<String>,
    /// The owner of each activity that the run has sent.
    activities: HashMap<String, Option<String>>,
    has_asked_by_custom_event: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Item {
    Message(String),
    Call(String),
}

impl<'i> Judge<'i> {
    /// `thread` is what the client holds as it sends `input`.
    pub fn new(input: &'i RunAgentInput<'static>, thread: Thread) -> Self {
        let is_user = |message: &Message<'_>| matches!(message, Message::User(_));
        let last_user = input.messages.iter().rposition(is_user);
        let mut given = HashMap::new();
        for (index, message) in input.messages.iter().enumerate() {
            let is_past = Some(index) <= last_user;
            given.insert(Item::Message(message.id().into()), is_past);
            if let Message::Assistant(message) = message {
                let calls = message.tool_calls.iter().flatten();
                given.extend(calls.map(|call| (Item::Call(call.id.to_string()), is_past)));
            }
        }
        Self {
            input,
            thread,
            notes: Notes::default(),
            applied: Diagnostics::new(),
            at: (Position::default(), ""),
            given,
            reopened: HashMap::new(),
            run_ids: HashSet::new(),
            speakers: HashMap::new(),
            parents: HashMap::new(),
            growth: (String::new(), 0),
            run: Run::default(),
        }
    }

    /// Takes the next event that the pipeline delivers. It is an error only to pass a limit.
    pub fn follow(&mut self, event: &Event<'_>, position: Position) -> Result<(), Error> {
        self.at = (position, event.kind().as_str());
        self.envelope(event);
        match event {
            Event::RunStarted(it) => self.start_run(it),
            Event::RunFinished(it) => self.finish_run(it),
            Event::RunError(it) => self.usage(it.usage.as_deref()),
            Event::StepStarted(_) => self.notes.exercise(Topic::Steps),
            Event::TextMessageStart(it) => self.start_text(it),
            Event::TextMessageContent(it) => self.delta(&it.delta),
            Event::TextMessageEnd(it) => self.end(Item::Message(it.message_id.to_string())),
            Event::ReasoningMessageStart(it) => self.open(Item::Message(it.message_id.to_string())),
            Event::ReasoningMessageEnd(it) => self.end(Item::Message(it.message_id.to_string())),
            Event::ToolCallStart(it) => self.start_call(it),
            Event::ToolCallEnd(it) => self.end_call(&it.tool_call_id),
            Event::ToolCallResult(it) => self.result(it),
            Event::StateDelta(_) => self.notes.exercise(Topic::State),
            Event::ActivityDelta(_) => self.notes.exercise(Topic::Activity),
            Event::ActivitySnapshot(it) => self.activity(it),
            Event::MessagesSnapshot(it) => self.snapshot(&it.messages),
            Event::Custom(it) if it.name == "on_interrupt" => {
                self.run.has_asked_by_custom_event = true;
            }
            _ => {}
        }
        self.apply(event)
    }

    fn apply(&mut self, event: &Event<'_>) -> Result<(), Error> {
        self.applied.set_position(self.at.0);
        self.thread.apply(event, &mut self.applied)?;
        for warning in self.applied.fresh_warnings().to_vec() {
            let (topic, rule, fails) = match (event, warning.kind()) {
                (Event::StateDelta(_), _) => (Topic::State, rules::STATE, Fails::Anyone),
                (Event::ActivityDelta(_), _) => (Topic::Activity, rules::ACTIVITY, Fails::Anyone),
                (_, WarningKind::OtherTool { .. }) => {
                    (Topic::ReopenedCall, rules::REOPENED_CALL, Fails::Anyone)
                }
                (Event::ToolCallStart(_), WarningKind::OtherRole { .. }) => {
                    (Topic::CallIds, rules::CALL_IDS, Fails::Nobody)
                }
                (_, WarningKind::OtherRole { .. }) => {
                    (Topic::UniqueIds, rules::UNIQUE_IDS, Fails::From1_0)
                }
                _ => continue,
            };
            let cause = match warning.kind() {
                WarningKind::MissingTarget { entity, .. } => {
                    format!("no ACTIVITY_SNAPSHOT has created the {entity}")
                }
                WarningKind::PatchFailed { cause, pointer, .. } => {
                    format!("the patch does not apply: {cause} at {pointer}")
                }
                other => other.to_string(),
            };
            self.fault(topic, rule, fails, cause);
        }
        Ok(())
    }

    fn fault(&mut self, topic: Topic, rule: Rule, fails: Fails, cause: String) {
        let (number, kind) = (self.at.0.event().unwrap_or_default(), self.at.1);
        (self.notes).add(
            topic,
            rule,
            fails,
            format!("event {number} ({kind}): {cause}"),
        );
    }

    fn fail(&mut self, topic: Topic, rule: Rule, cause: String) {
        self.fault(topic, rule, Fails::Anyone, cause);
    }

    fn warn(&mut self, topic: Topic, rule: Rule, cause: String) {
        self.fault(topic, rule, Fails::Nobody, cause);
    }

    /// The members that any event may have.
    fn envelope(&mut self, event: &Event<'_>) {
        self.metadata(event.base().metadata.as_ref());
        if let Some(time) = event.base().timestamp {
            self.notes.exercise(Topic::Timestamps);
            if OTHER_UNITS.iter().any(|unit| unit.contains(&time.get())) {
                let cause = format!("the timestamp {time} is not in milliseconds");
                self.warn(Topic::Timestamps, rules::TIMESTAMPS, cause);
            }
        }
        let Some(tag) = event.subagent_run_id() else {
            return;
        };
        self.notes.exercise(Topic::Subagents);
        if !self.run.tags.insert(tag.into()) && matches!(event, Event::SubagentStarted(_)) {
            let tag = Excerpt::new(tag);
            let cause = format!("the subagent {tag} is announced after an event of its own");
            self.fail(Topic::Subagents, rules::ANNOUNCED_FIRST, cause);
        }
    }

    fn metadata(&mut self, metadata: Option<&Map<'_>>) {
        let Some(metadata) = metadata else { return };
        self.notes.exercise(Topic::Metadata);
        if metadata.get("ag-ui").is_some() {
            let cause = "its metadata has the key `ag-ui`; use a key of your own".into();
            self.fault(Topic::Metadata, rules::RESERVED_KEY, Fails::From1_0, cause);
        }
    }

    fn activity(&mut self, snapshot: &ActivitySnapshotEvent<'_>) {
        let owner = snapshot.subagent_run_id.as_deref().map(String::from);
        match self.run.activities.get(&*snapshot.message_id) {
            Some(first) if snapshot.replace == Some(false) => {
                if owner.is_some() && *first != owner {
                    let id = Excerpt::new(&snapshot.message_id);
                    let cause = format!("it names another owner than the activity {id} has");
                    self.fail(Topic::Subagents, rules::ACTIVITY_OWNER, cause);
                }
            }
            _ => drop((self.run.activities).insert(snapshot.message_id.to_string(), owner)),
        }
    }
}
