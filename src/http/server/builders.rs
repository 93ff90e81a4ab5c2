//! Messages, tool calls, state, activity, steps and subagents, written in order and with new ids.

use std::ops::Deref;

use serde::Serialize;

use super::writer::Pace;
use super::{Run, SendError};
use crate::event::{
    Content, JsonPatchOperation, SubagentErrorEvent, SubagentFinishedEvent, SubagentStartedEvent,
    TextMessageRole, TextMessageStartEvent, ToolCallStartEvent,
};
use crate::http::new_id;
use crate::{Event, Map};

impl Run {
    /// Starts an assistant's message.
    pub async fn text(&self) -> Result<Streamed, SendError> {
        let start = TextMessageStartEvent::new(new_id()).with_role(TextMessageRole::Assistant);
        self.text_with(start).await
    }

    /// Starts a message with an id, role or name of your own.
    pub async fn text_with(&self, start: TextMessageStartEvent<'_>) -> Result<Streamed, SendError> {
        let id = start.message_id.to_string();
        self.open(Kind::Text, id, &start.into())
            .await
            .map(|handle| Streamed { handle })
    }

    /// Sends an assistant's whole message, and gives its id.
    pub async fn say(&self, message: &str) -> Result<String, SendError> {
        let text = self.text().await?;
        text.push(message).await?;
        text.end().await
    }

    /// Starts a reasoning message, inside a span of its own.
    pub async fn reasoning(&self) -> Result<Streamed, SendError> {
        let id = new_id();
        self.write(&Event::reasoning_start(&*id))?;
        let start = Event::reasoning_message_start(id.clone());
        self.open(Kind::Reasoning, id, &start)
            .await
            .map(|handle| Streamed { handle })
    }

    /// Starts a call of the tool `name`. Its deltas are the text of its arguments.
    pub async fn tool_call(&self, name: &str) -> Result<Streamed, SendError> {
        (self.tool_call_with(ToolCallStartEvent::new(new_id(), name))).await
    }

    /// Starts a call with the model's id, or with a parent message.
    pub async fn tool_call_with(
        &self,
        start: ToolCallStartEvent<'_>,
    ) -> Result<Streamed, SendError> {
        let id = start.tool_call_id.to_string();
        self.open(Kind::ToolCall, id, &start.into())
            .await
            .map(|handle| Streamed { handle })
    }

    /// Sends what a call returned.
    pub async fn tool_result<'a>(
        &self,
        tool_call_id: &'a str,
        content: impl Into<Content<'a>>,
    ) -> Result<(), SendError> {
        self.end_abandoned_call(tool_call_id);
        (self.send(&Event::tool_call_result(new_id(), tool_call_id, content))).await
    }

    /// Changes the shared state by a JSON Patch. The server keeps no copy of the state, so only
    /// the client finds out if the patch does not fit it.
    pub async fn patch_state<'a>(
        &self,
        patch: impl IntoIterator<Item = JsonPatchOperation<'a>>,
    ) -> Result<(), SendError> {
        self.send(&Event::state_delta(patch)).await
    }

    /// Shows a new activity, whose content must serialize as an object.
    pub async fn activity(
        &self,
        activity_type: &str,
        content: &(impl Serialize + ?Sized),
    ) -> Result<Activity, SendError> {
        let activity = Activity {
            run: self.clone(),
            id: new_id(),
            activity_type: activity_type.to_owned(),
        };
        activity.replace(content).await.map(|()| activity)
    }

    /// Starts a step.
    pub async fn step(&self, name: &str) -> Result<Step, SendError> {
        let tag = self.owner.as_deref();
        self.end_abandoned(|end| {
            matches!(end, Event::StepFinished(it) if it.step_name == name)
                && end.subagent_run_id() == tag
        });
        let start = Event::step_started(name);
        self.open(Kind::Step, name.to_owned(), &start)
            .await
            .map(|handle| Step { handle })
    }

    /// Starts a subagent. If this handle is a subagent's, that one is its parent.
    pub async fn subagent(&self, name: &str) -> Result<Subagent, SendError> {
        (self.subagent_with(SubagentStartedEvent::new(new_id(), name))).await
    }

    /// Starts a subagent with an id, a description or a parent call of your own.
    pub async fn subagent_with<'a>(
        &'a self,
        mut start: SubagentStartedEvent<'a>,
    ) -> Result<Subagent, SendError> {
        let parent = self.owner.as_deref().map(Into::into);
        start.parent_subagent_run_id = start.parent_subagent_run_id.or(parent);
        let id = start.subagent_run_id.to_string();
        let run = Run {
            shared: self.shared.clone(),
            owner: Some((*id).into()),
        };
        run.open(Kind::Subagent, id, &start.into())
            .await
            .map(|handle| Subagent { handle })
    }

    /// The handle exists from the moment that the event counts, even if this future is then dropped.
    async fn open(&self, kind: Kind, id: String, start: &Event<'_>) -> Result<Handle, SendError> {
        let pace = self.write(start);
        let handle = pace.is_ok().then(|| Handle {
            run: self.clone(),
            kind,
            id,
            is_open: true,
        });
        self.apply_backpressure(pace).await?;
        handle.ok_or(SendError::Ended)
    }
}

/// Something that has started and needs an end.
#[derive(Debug)]
struct Handle {
    run: Run,
    kind: Kind,
    id: String,
    is_open: bool,
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Text,
    Reasoning,
    ToolCall,
    Step,
    Subagent,
}

impl Handle {
    /// The events that end it, if it has no more to say.
    fn ends(&self) -> impl Iterator<Item = Event<'_>> {
        let id = &*self.id;
        let inner = matches!(self.kind, Kind::Reasoning).then(|| Event::reasoning_message_end(id));
        inner.into_iter().chain([match self.kind {
            Kind::Text => Event::text_message_end(id),
            Kind::Reasoning => Event::reasoning_end(id),
            Kind::ToolCall => Event::tool_call_end(id),
            Kind::Step => Event::step_finished(id),
            Kind::Subagent => SubagentErrorEvent::new(id, "The subagent stopped before its end.")
                .with_code("incomplete")
                .into(),
        }])
    }

    async fn end(mut self) -> Result<String, SendError> {
        let pace = (self.ends()).try_fold(Pace::Continue, |_, end| self.run.write(&end));
        self.is_open = false;
        self.run.apply_backpressure(pace).await?;
        Ok(std::mem::take(&mut self.id))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.is_open {
            self.ends()
                .for_each(|end| self.run.abandon(end.into_owned()));
        }
    }
}

/// A message, a reasoning message or a tool call that has started.
///
/// ```
/// # use agui_wire::server::{Run, SendError};
/// # async fn example(run: Run) -> Result<(), SendError> {
/// let call = run.tool_call("weather").await?;
/// call.push(r#"{"city":"#).await?;
/// call.push(r#""Oslo"}"#).await?;
/// let id = call.end().await?;
/// run.tool_result(&id, "4 °C").await
/// # }
/// ```
#[derive(Debug)]
#[must_use = "call `end`, or it stays open until the run finishes"]
pub struct Streamed {
    handle: Handle,
}

impl Streamed {
    /// Its `messageId` or `toolCallId`.
    pub fn id(&self) -> &str {
        &self.handle.id
    }

    /// Appends to it, with no allocation. An empty delta sends nothing, as clients before 1.0
    /// refuse one.
    #[inline]
    pub async fn push(&self, delta: &str) -> Result<(), SendError> {
        if delta.is_empty() {
            tokio::task::coop::consume_budget().await;
            return Ok(());
        }
        let Handle { run, kind, id, .. } = &self.handle;
        let pace = run.write(&match kind {
            Kind::Text => Event::text_message_content(&**id, delta),
            Kind::Reasoning => Event::reasoning_message_content(&**id, delta),
            _ => Event::tool_call_args(&**id, delta),
        });
        run.apply_backpressure(pace).await
    }

    /// Ends it, and gives its id.
    pub async fn end(self) -> Result<String, SendError> {
        self.handle.end().await
    }
}

/// An activity that is on show. It needs no end.
///
/// ```
/// use agui_wire::event::{JsonPatchOperation, Pointer};
/// # use agui_wire::server::{BoxError, Run};
///
/// # async fn example(run: Run) -> Result<(), BoxError> {
/// let search = run.activity("search", &serde_json::json!({"hits": 0})).await?;
/// search.patch([JsonPatchOperation::replace(Pointer::new("/hits")?, 12)]).await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Activity {
    run: Run,
    id: String,
    activity_type: String,
}

impl Activity {
    /// Its `messageId`.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Replaces its content.
    pub async fn replace(&self, content: &(impl Serialize + ?Sized)) -> Result<(), SendError> {
        let content = Map::from_serde(content).map_err(SendError::Refused)?;
        let event = Event::activity_snapshot(self.id(), &*self.activity_type, content);
        self.run.send(&event).await
    }

    /// Changes its content by a JSON Patch.
    pub async fn patch<'a>(
        &'a self,
        patch: impl IntoIterator<Item = JsonPatchOperation<'a>>,
    ) -> Result<(), SendError> {
        let event = Event::activity_delta(self.id(), &*self.activity_type, patch);
        self.run.send(&event).await
    }
}

/// A step that has started.
///
/// ```
/// # use agui_wire::server::{Run, SendError};
/// # async fn example(run: Run) -> Result<(), SendError> {
/// let step = run.step("plan").await?;
/// run.say("First the train, then the ferry.").await?;
/// step.finish().await
/// # }
/// ```
#[derive(Debug)]
#[must_use = "call `finish`, or it stays open until the run finishes"]
pub struct Step {
    handle: Handle,
}

impl Step {
    /// Sends `STEP_FINISHED`.
    pub async fn finish(self) -> Result<(), SendError> {
        self.handle.end().await.map(drop)
    }
}

/// A subagent that has started. It is a [`Run`] that tags what it writes.
///
/// [`finish`](Self::finish), [`finish_with`](Self::finish_with) and [`fail`](Self::fail) end the
/// subagent alone. [`Run::interrupt`] and [`Run::cancel`] concern the whole run.
///
/// A clone of it is a plain `Run`, whose `finish` and `fail` concern the whole run too. Give a clone to
/// a task that only writes, and move the `Subagent` itself to the one that ends it.
///
/// ```
/// # use agui_wire::server::{Run, SendError};
/// # async fn example(run: Run) -> Result<(), SendError> {
/// let researcher = run.subagent("researcher").await?;
/// researcher.say("I found three trains.").await?;
/// researcher.finish_with(|event| event.with_result(3)).await
/// # }
/// ```
#[derive(Debug)]
#[must_use = "call `finish` or `fail`, or it fails when the run finishes"]
pub struct Subagent {
    handle: Handle,
}

impl Subagent {
    /// Its `subagentRunId`.
    pub fn id(&self) -> &str {
        &self.handle.id
    }

    /// Sends `SUBAGENT_FINISHED`. The run goes on.
    pub async fn finish(self) -> Result<(), SendError> {
        self.finish_with(|event| event).await
    }

    /// Like [`finish`](Self::finish), after `complete` has added a result or an outcome.
    pub async fn finish_with<'a>(
        self,
        complete: impl FnOnce(SubagentFinishedEvent<'a>) -> SubagentFinishedEvent<'a>,
    ) -> Result<(), SendError> {
        let event = complete(SubagentFinishedEvent::new(self.id().to_owned()));
        self.end_abandoned(|end| end.subagent_run_id() == Some(self.id()));
        self.end_subagent(&event.into()).await
    }

    /// Ends whatever it has open, its own subagents included, and sends `SUBAGENT_ERROR`. The run
    /// goes on. Any of its calls that has no result when the run finishes gets one, which says that it
    /// was not completed.
    pub async fn fail(self, code: &str, message: &str) -> Result<(), SendError> {
        let event = SubagentErrorEvent::new(self.id().to_owned(), message).with_code(code);
        self.end_subagent(&event.into()).await
    }

    pub(super) async fn end_subagent(mut self, end: &Event<'_>) -> Result<(), SendError> {
        let pace = self.shared.write(|writer| writer.write_end(end));
        self.handle.is_open = pace.is_err();
        self.apply_backpressure(pace).await
    }
}

impl Deref for Subagent {
    type Target = Run;

    fn deref(&self) -> &Run {
        &self.handle.run
    }
}
