//! The messages and state that a stream builds.

mod apply;
mod budget;
mod history;
mod index;
mod patch;
mod pointers;
mod progress;
mod rows;
mod saved;
mod size;
mod stored;
mod tree;
mod waiting;
mod weight;

use std::time::SystemTime;

use self::budget::Debt;
use self::history::History;
use self::size::{Size, measure_encoded};
use self::tree::Tree;
use self::waiting::Waiting;
use self::weight::activity_weight;
use super::long_running::calls_of;
use super::prepare_input;
use crate::event::{Interrupt, Message, ResumeEntry, RunAgentInput, ToolCall};
use crate::value::Object;
use crate::{Diagnostics, Error, Event, Json, Limit, Limits, Value};

/// A conversation as its consumer holds it: the messages, the shared state, and what the last run
/// left to answer.
///
/// [`apply`](Self::apply) each event that a [`Pipeline`](super::Pipeline) delivers. Between runs,
/// [`push_message`](Self::push_message) what the user and the tools say, and take the
/// [`next_input`](Self::next_input). An event costs its own size, however long the history and
/// however large the state. Patches that keep copying large values, or shifting long arrays, are
/// refused once that work passes four times [`Limits::max_retained_bytes`].
///
/// ```
/// use agui_wire::event::Message;
/// use agui_wire::pipeline::Thread;
/// use agui_wire::{Diagnostics, Event, Limits};
///
/// let mut thread = Thread::new("t", Limits::default());
/// for event in [
///     Event::run_started("t", "r1"),
///     Event::tool_call_start("c1", "locate"),
///     Event::tool_call_end("c1"),
///     Event::run_finished("t", "r1"),
/// ] {
///     thread.apply(&event, &mut Diagnostics::new())?;
/// }
/// assert_eq!(thread.pending_tool_calls()[0].function.name, "locate");
///
/// thread.push_message(Message::tool("m1", "Onomichi", "c1"))?;
/// assert_eq!(thread.next_input("r2")?.messages.len(), 2);
/// # Ok::<(), agui_wire::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Thread {
    id: String,
    history: History,
    state: Tree,
    waiting: Waiting,
    debt: Debt,
    limits: Limits,
}

impl Thread {
    /// A thread with no messages, and the state `{}`.
    pub fn new(id: impl Into<String>, limits: Limits) -> Self {
        Self {
            id: id.into(),
            history: History::default(),
            state: Tree::new(Object::new().into()),
            waiting: Waiting::default(),
            debt: Debt::default(),
            limits,
        }
    }

    /// A thread with the id, messages and state of a run's input.
    pub fn from_input(input: &RunAgentInput<'_>, limits: Limits) -> Result<Self, Error> {
        let mut thread = Self::new(&*input.thread_id, limits);
        for message in &input.messages {
            thread.admit_message(message)?;
            thread.history.append(message.clone().into_owned());
        }
        if let Some(state) = &input.state {
            thread.decode_state(state)?;
        }
        thread.admit().map(|()| thread)
    }

    /// Applies one event that has been expanded and verified.
    ///
    /// What cannot be applied, such as a patch whose `test` fails, is skipped with a warning. It
    /// is an error to pass one of the [`Limits`], and to give a chunk.
    ///
    /// | Event | Effect |
    /// |---|---|
    /// | Text, reasoning | Appends a message for a new id. A known id keeps its role, name and owner, and its text grows. |
    /// | Tool call | Joins the assistant message that `parentMessageId` names, which is created if need be. Arguments stay text. |
    /// | `TOOL_CALL_RESULT` | A tool message, after its call's message and the results before it. |
    /// | `STATE_DELTA`, `ACTIVITY_DELTA` | RFC 6902, all or nothing, keeping the order of keys. A patch that does not apply is skipped with a warning. |
    /// | `MESSAGES_SNAPSHOT` | Replaces known messages where they stand, appends new ones and removes the rest. Activity and reasoning messages are spared unless it has one of that role. |
    /// | `metadata` | Merges by top-level key into the message or call that the event builds. |
    ///
    /// A reopened tool call has its arguments appended, with a warning if it names another tool.
    ///
    /// An event costs its own size, however many messages there are. The exceptions are
    /// a `copy`, which costs what it copies; an insertion or removal in the middle of an array,
    /// which shifts the shorter side; and moving a large value deeper, which measures the state
    /// again whenever the depth limit could have been reached. Each event and each operation pays for
    /// 64 KiB copied and 1,024 elements shifted. Once the work beyond that passes four times
    /// `max_retained_bytes`, which by default takes about a second, that limit refuses the patch.
    ///
    /// The state, an activity and merged metadata are kept as trees, which are weighed before they
    /// are built, and so is streamed text. Anything else can pass the limit by the size of its event.
    pub fn apply(&mut self, event: &Event<'_>, diagnostics: &mut Diagnostics) -> Result<(), Error> {
        self.debt.repay();
        self.limits
            .admit(Limit::RetainedBytes, self.weight_after(event))
            .and_then(|()| self.change(event, diagnostics))
            .and_then(|()| self.admit())
            .map_err(|error| {
                error
                    .in_event(event.tag())
                    .with_position(diagnostics.position())
            })
    }

    /// Adds a message of the application's own. A tool message goes behind the call it answers.
    /// Give each a new id: one that is in use is not refused.
    pub fn push_message(&mut self, message: Message<'_>) -> Result<(), Error> {
        self.admit_message(&message)?;
        self.waiting.note_message(&message);
        self.history.add(message.into_owned());
        self.admit()
    }

    /// Replaces the state with the application's own. [`Json::from_serde`] makes one of any type.
    pub fn set_state(&mut self, state: impl Into<Json>) -> Result<(), Error> {
        let state = Tree::new(state.into());
        self.admit_state(state.size())?;
        self.state = state;
        Ok(())
    }

    /// The `threadId`.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The messages, in order.
    pub fn messages(
        &self,
    ) -> impl DoubleEndedIterator<Item = &Message<'static>> + ExactSizeIterator {
        self.history.iter().map(stored::Stored::view)
    }

    /// The message with this id. If its metadata changed between events, the first look after each
    /// event copies it.
    pub fn message(&self, id: &str) -> Option<&Message<'static>> {
        Some(self.history.get(self.history.find(id)?)?.view())
    }

    /// The tool call with this id. Its arguments are incomplete until `TOOL_CALL_END`.
    pub fn tool_call(&self, id: &str) -> Option<&ToolCall<'static>> {
        let (place, index) = self.history.find_call(id)?;
        calls_of(self.history.get(place)?.view()).get(index)
    }

    /// The content of the activity message with this id. Unlike [`message`](Self::message), it
    /// does not encode the content again after each delta.
    pub fn activity(&self, id: &str) -> Option<&Json> {
        self.history.get(self.history.find(id)?)?.activity()
    }

    /// The shared state.
    pub fn state(&self) -> &Json {
        self.state.json()
    }

    /// The complete calls of the last run that have no result yet, in order.
    pub fn pending_tool_calls(&self) -> Vec<&ToolCall<'static>> {
        let ids = self.waiting.pending_calls().into_iter();
        ids.filter_map(|id| self.tool_call(id)).collect()
    }

    /// What the last run stopped to ask. They stay open until another run starts.
    pub fn interrupts(&self) -> &[Interrupt<'static>] {
        self.waiting.interrupts()
    }

    /// The input of the next run, to which to add tools and context.
    ///
    /// It is refused while an interrupt is open, or a successful run's call has no tool message.
    /// An unfinished long-running call takes its [checkpoint](crate::contract::checkpoints) along.
    pub fn next_input(&self, run_id: impl Into<String>) -> Result<RunAgentInput<'static>, Error> {
        self.resume_input(run_id, [], SystemTime::UNIX_EPOCH)
    }

    /// The input of the run that answers the open interrupts.
    ///
    /// Each needs exactly one entry. One whose `expiresAt` is an ISO 8601 time at or before `now`
    /// can only be cancelled. The interrupts close when that run starts, so keep the input: if the
    /// run fails, send it again with a new `run_id`.
    ///
    /// A time with no offset is in UTC, and an `expiresAt` of any other form never expires.
    ///
    /// ```
    /// use std::time::SystemTime;
    ///
    /// use agui_wire::event::{ResumeEntry, ResumeEntryStatus};
    /// use agui_wire::pipeline::Thread;
    /// use agui_wire::{Diagnostics, Event, Limits};
    ///
    /// let paused = Event::from_json(r#"{"type":"RUN_FINISHED","threadId":"t","runId":"r1",
    ///     "outcome":{"type":"interrupt","interrupts":[{"id":"i1","reason":"confirmation"}]}}"#)?;
    /// let mut thread = Thread::new("t", Limits::default());
    /// thread.apply(&paused, &mut Diagnostics::new())?;
    /// assert!(thread.next_input("r2").is_err());
    ///
    /// let answers = thread.interrupts().iter().map(|it| ResumeEntry::new(&*it.id, ResumeEntryStatus::Resolved));
    /// let input = thread.resume_input("r2", answers, SystemTime::now())?;
    /// assert_eq!(input.resume.unwrap()[0].interrupt_id, "i1");
    /// # Ok::<(), agui_wire::Error>(())
    /// ```
    pub fn resume_input<'a>(
        &self,
        run_id: impl Into<String>,
        entries: impl IntoIterator<Item = ResumeEntry<'a>>,
        now: SystemTime,
    ) -> Result<RunAgentInput<'a>, Error> {
        let entries = Vec::from_iter(entries);
        self.waiting
            .check_answers(&self.pending_tool_calls(), &entries, now)?;
        let mut input =
            RunAgentInput::new(self.id.clone(), run_id.into(), self.messages().cloned())
                .with_state(self.state().to_value(&self.limits)?);
        input.resume = Some(entries).filter(|entries| !entries.is_empty());
        prepare_input(&mut input, None, &mut Diagnostics::new());
        self.carry_checkpoints(&mut input.messages);
        Ok(input)
    }

    fn decode_state(&mut self, state: &Value<'_>) -> Result<(), Error> {
        let size = measure_encoded(state.view());
        self.admit_state(size)?;
        // The old state goes first, so that the two are never in memory together.
        self.state = Tree::new(Json::Null);
        self.state = Tree::with_size(state.into(), size);
        Ok(())
    }

    fn admit_state(&self, size: Size) -> Result<(), Error> {
        self.limits.admit(Limit::Depth, size.height)?;
        let weight = self.history.weight() + size.weight;
        self.limits.admit(Limit::RetainedBytes, weight)
    }

    fn admit_message(&self, message: &Message<'_>) -> Result<(), Error> {
        let weight = self.weight() + activity_weight(message);
        self.limits.admit(Limit::RetainedBytes, weight)
    }

    fn weight(&self) -> usize {
        self.history.weight() + self.state.weight() + self.waiting.weight()
    }

    fn admit(&self) -> Result<(), Error> {
        self.limits.admit(Limit::RetainedBytes, self.weight())
    }
}
