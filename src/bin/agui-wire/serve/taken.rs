//! New ids for the messages and calls that a thread has from an earlier replay.

use std::borrow::Cow;
use std::collections::HashSet;

use agui_wire::Event;
use agui_wire::event::{Message, RunAgentInput, RunFinishedOutcome};

/// The ids that the recording streams and the input already has. Under those, a client would append
/// the replay to its earlier messages.
pub struct Taken {
    ids: HashSet<String>,
    run_id: String,
}

impl Taken {
    pub fn of(events: &[Event<'_>], input: &RunAgentInput<'_>) -> Self {
        let mut held = HashSet::new();
        for message in &input.messages {
            held.insert(message.id());
            if let Message::Assistant(message) = message {
                held.extend(message.tool_calls.iter().flatten().map(|call| &*call.id));
            }
        }
        let made = events.iter().flat_map(|event| match event {
            Event::ToolCallStart(it) => [event.tool_call_id(), it.parent_message_id.as_deref()],
            Event::ToolCallChunk(it) => [event.tool_call_id(), it.parent_message_id.as_deref()],
            // A result alone may answer a call of the input's.
            _ => [event.message_id(), None],
        });
        let ids = made.flatten().filter(|id| held.remove(id));
        Self {
            ids: ids.map(String::from).collect(),
            run_id: input.run_id.to_string(),
        }
    }

    /// The event, with the run's id added to each id that is taken.
    pub fn avoid<'e, 'a>(&self, event: &'e Event<'a>) -> Cow<'e, Event<'a>> {
        if self.ids.is_empty() {
            return Cow::Borrowed(event);
        }
        let mut event = event.clone();
        for id in ids_in(&mut event) {
            if self.ids.contains(&**id) {
                *id = format!("{id}-{}", self.run_id).into();
            }
        }
        Cow::Owned(event)
    }
}

type Ids<'e, 'a> = Vec<&'e mut Cow<'a, str>>;

/// Every member that names a message or a tool call.
fn ids_in<'e, 'a>(event: &'e mut Event<'a>) -> Ids<'e, 'a> {
    let some = |ids: [Option<&'e mut Cow<'a, str>>; 2]| ids.into_iter().flatten().collect();
    match event {
        Event::TextMessageStart(it) => vec![&mut it.message_id],
        Event::TextMessageContent(it) => vec![&mut it.message_id],
        Event::TextMessageEnd(it) => vec![&mut it.message_id],
        Event::TextMessageChunk(it) => it.message_id.iter_mut().collect(),
        Event::ReasoningStart(it) => vec![&mut it.message_id],
        Event::ReasoningEnd(it) => vec![&mut it.message_id],
        Event::ReasoningMessageStart(it) => vec![&mut it.message_id],
        Event::ReasoningMessageContent(it) => vec![&mut it.message_id],
        Event::ReasoningMessageEnd(it) => vec![&mut it.message_id],
        Event::ReasoningMessageChunk(it) => it.message_id.iter_mut().collect(),
        Event::ReasoningEncryptedValue(it) => vec![&mut it.entity_id],
        Event::ActivitySnapshot(it) => vec![&mut it.message_id],
        Event::ActivityDelta(it) => vec![&mut it.message_id],
        Event::ToolCallStart(it) => {
            some([Some(&mut it.tool_call_id), it.parent_message_id.as_mut()])
        }
        Event::ToolCallArgs(it) => vec![&mut it.tool_call_id],
        Event::ToolCallEnd(it) => vec![&mut it.tool_call_id],
        Event::ToolCallChunk(it) => some([it.tool_call_id.as_mut(), it.parent_message_id.as_mut()]),
        Event::ToolCallResult(it) => vec![&mut it.message_id, &mut it.tool_call_id],
        Event::SubagentStarted(it) => some([
            it.parent_tool_call_id.as_mut(),
            it.parent_message_id.as_mut(),
        ]),
        Event::MessagesSnapshot(it) => it.messages.iter_mut().flat_map(ids_in_message).collect(),
        Event::RunFinished(it) => match &mut it.outcome {
            Some(RunFinishedOutcome::Success(it)) => {
                it.pending_tool_call_ids.iter_mut().flatten().collect()
            }
            Some(RunFinishedOutcome::Interrupt(it)) => it
                .interrupts
                .iter_mut()
                .flat_map(|it| &mut it.tool_call_id)
                .collect(),
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

fn ids_in_message<'e, 'a>(message: &'e mut Message<'a>) -> Ids<'e, 'a> {
    match message {
        Message::Assistant(it) => {
            let calls = it.tool_calls.iter_mut().flatten().map(|call| &mut call.id);
            calls.chain([&mut it.id]).collect()
        }
        Message::Tool(it) => vec![&mut it.id, &mut it.tool_call_id],
        Message::User(it) => vec![&mut it.id],
        Message::System(it) => vec![&mut it.id],
        Message::Developer(it) => vec![&mut it.id],
        Message::Reasoning(it) => vec![&mut it.id],
        Message::Activity(it) => vec![&mut it.id],
        _ => Vec::new(),
    }
}
