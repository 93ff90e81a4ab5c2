//! Folds a run's stored lines into messages, state and an ending.
//!
//! A transparent gateway stores streams that break the protocol too. So nothing is verified here, and
//! whatever cannot be applied is skipped, as a lenient client would.

use std::collections::{BTreeSet, HashSet};

use super::record::{Stored, key_of};
use crate::codec::{Document, Item};
use crate::contract::LegacyInterrupts;
use crate::event::{
    Message, ReasoningEncryptedValueSubtype, Role, RunFinishedEvent, TextMessageRole,
};
use crate::pipeline::{ChunkExpander, Middleware, Normalizer, Repair, Thread};
use crate::resume::relay::stored;
use crate::{Diagnostics, Error, ErrorKind, Event, Json, Limits};

/// What the events apply to.
#[derive(Clone, Default)]
pub(super) struct Base {
    /// The JSON texts of those stored messages that the events may add to.
    pub(super) messages: Vec<String>,
    pub(super) state: Option<String>,
    /// The runs that the agent only replays, by their ids.
    pub(super) replayed: HashSet<String>,
}

#[derive(Default)]
pub(super) struct Folded {
    pub(super) messages: Vec<Stored>,
    /// Present if an event set or patched it.
    pub(super) state: Option<String>,
    /// The keys of the messages that events named, and so may have added to.
    pub(super) named: BTreeSet<String>,
    pub(super) has_snapshot: bool,
    /// The id in each `RUN_STARTED`.
    pub(super) started: Vec<String>,
    /// The last run's `RUN_FINISHED`. An interrupt in LangGraph's convention is in its outcome.
    pub(super) finished: Option<RunFinishedEvent<'static>>,
    /// The `on_interrupt` events, if only they raised the interrupts.
    pub(super) signals: Vec<String>,
    /// The JSON text of a `RUN_ERROR` that nothing followed.
    pub(super) error: Option<String>,
}

struct Folder<'b> {
    base: &'b Base,
    thread: Thread,
    legacy: LegacyInterrupts,
    is_replaying: bool,
    has_changed_state: bool,
    folded: Folded,
}

pub(super) fn fold(lines: &[u8], base: &Base, limits: Limits) -> Result<Folded, Error> {
    let mut thread = Thread::new("", limits);
    for message in &base.messages {
        thread.push_message(Message::from_json(message)?)?;
    }
    if let Some(state) = &base.state {
        thread.set_state(Json::parse(state, &limits, &mut Diagnostics::new())?)?;
    }
    let mut folder = Folder {
        base,
        thread,
        legacy: LegacyInterrupts::new(limits),
        is_replaying: false,
        has_changed_state: false,
        folded: Folded::default(),
    };
    let (mut normalizer, mut chunks) = (Normalizer::new(limits), ChunkExpander::new(limits));
    let mut past_a_limit = None;
    stored::for_each_item(lines, limits, |item, diagnostics| {
        let applied = match item {
            // Nearly all events are these, which need no mending and name no new message.
            Item::Event(
                token @ (Event::TextMessageContent(_)
                | Event::ReasoningMessageContent(_)
                | Event::ToolCallArgs(_)),
            ) if !folder.is_replaying => folder.thread.apply(token, diagnostics),
            _ => {
                if !Repair::ALL.iter().all(|it| it.keeps(item, diagnostics)) {
                    return;
                }
                let event = normalizer.normalize(std::mem::replace(item, Item::Done), diagnostics);
                let apply = |event: Event<'_>| folder.apply(event, diagnostics);
                event.and_then(|it| it.map_or(Ok(()), |event| chunks.expand(event, apply)))
            }
        };
        if let Err(error) = applied
            && let ErrorKind::LimitExceeded { .. } = error.kind()
        {
            past_a_limit = Some(error);
        }
    });
    if let Some(error) = past_a_limit {
        tracing::error!("a thread lacks some events of a run: {error}");
    }
    Ok(Folded {
        messages: folder.thread.messages().map(Stored::of).collect(),
        state: (folder.has_changed_state).then(|| folder.thread.state().to_string()),
        ..folder.folded
    })
}

impl Folder<'_> {
    fn apply(&mut self, event: Event<'_>, diagnostics: &mut Diagnostics) -> Result<(), Error> {
        match &event {
            Event::RunStarted(run) => {
                self.folded.started.push(run.run_id.to_string());
                self.is_replaying = self.base.replayed.contains(&*run.run_id);
            }
            _ if self.is_replaying => {}
            _ => self.note_target(&event),
        }
        if !self.is_replaying {
            self.thread.apply(&event, diagnostics)?;
        }
        self.follow_run(event, diagnostics)
    }

    fn note_target(&mut self, event: &Event<'_>) {
        let (role, id) = match event {
            Event::TextMessageStart(it) => (role_of(it.role), &it.message_id),
            Event::ReasoningMessageStart(it) => (Role::Reasoning, &it.message_id),
            Event::ActivitySnapshot(it) => (Role::Activity, &it.message_id),
            Event::ActivityDelta(it) => (Role::Activity, &it.message_id),
            Event::ToolCallStart(it) => {
                let id = it.parent_message_id.as_ref().unwrap_or(&it.tool_call_id);
                (Role::Assistant, id)
            }
            Event::ToolCallResult(it) => {
                let key = key_of(Role::Tool, &it.message_id, Some(&it.tool_call_id));
                self.folded.named.insert(key);
                return;
            }
            Event::ReasoningEncryptedValue(it)
                if it.subtype == ReasoningEncryptedValueSubtype::Message =>
            {
                (self.folded.named).insert(key_of(Role::Assistant, &it.entity_id, None));
                (Role::Reasoning, &it.entity_id)
            }
            Event::MessagesSnapshot(_) => return self.folded.has_snapshot = true,
            Event::StateSnapshot(_) | Event::StateDelta(_) => return self.has_changed_state = true,
            _ => return,
        };
        self.folded.named.insert(key_of(role, id, None));
    }

    fn follow_run(&mut self, event: Event<'_>, diagnostics: &mut Diagnostics) -> Result<(), Error> {
        let folded = &mut self.folded;
        match &event {
            Event::RunStarted(_) => {
                (folded.finished, folded.error, folded.signals) = (None, None, Vec::new());
            }
            Event::RunFinished(run) if raised_by(run).next().is_some() => folded.signals.clear(),
            Event::RunFinished(_) => {}
            Event::Custom(custom) if custom.name == crate::contract::LEGACY_SIGNAL => {
                folded.signals.push(event.to_json());
            }
            Event::RunError(_) => {
                folded.error = Some(event.to_json());
                return Ok(());
            }
            _ => return Ok(()),
        }
        (self.legacy).process(Item::Event(event), diagnostics, &mut |item, _| {
            if let Item::Event(Event::RunFinished(run)) = item {
                (folded.finished, folded.error) = (Some(run.into_owned()), None);
            }
            Ok(())
        })
    }
}

/// The id and the JSON text of each interrupt in a run's outcome.
pub(super) fn raised_by<'r>(
    run: &'r RunFinishedEvent<'_>,
) -> impl Iterator<Item = (String, String)> + 'r {
    let interrupts = match &run.outcome {
        Some(crate::event::RunFinishedOutcome::Interrupt(it)) => &it.interrupts[..],
        _ => &[],
    };
    interrupts
        .iter()
        .map(|it| (it.id.to_string(), it.to_json()))
}

fn role_of(role: Option<TextMessageRole>) -> Role {
    match role.unwrap_or(TextMessageRole::Assistant) {
        TextMessageRole::Assistant => Role::Assistant,
        TextMessageRole::Developer => Role::Developer,
        TextMessageRole::System => Role::System,
        TextMessageRole::User => Role::User,
    }
}
