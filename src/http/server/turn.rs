//! A model's turn, written as its provider streams it.

use std::collections::BTreeMap;

use super::{Run, SendError, Streamed};
use crate::Error;
use crate::event::{
    FunctionCall, TextMessageRole, TextMessageStartEvent, ToolCall, ToolCallStartEvent,
};
use crate::http::new_id;

impl Run {
    /// Begins a model's turn. Nothing is sent until its first delta.
    pub fn turn(&self) -> Turn {
        Turn {
            run: self.clone(),
            message_id: new_id(),
            text: None,
            reasoning: None,
            calls: Vec::new(),
            by_index: BTreeMap::new(),
        }
    }
}

/// Takes a model's deltas in any order, and opens and closes the items for them.
///
/// The text and the calls make one assistant message. Reasoning ends when anything else comes.
/// A token costs no allocation, apart from the growth of the arguments that are kept.
///
/// ```
/// # use agui_wire::server::{Run, SendError};
/// # async fn example(run: Run) -> Result<(), SendError> {
/// let mut turn = run.turn();
/// turn.reasoning("Two cities, so two calls.").await?;
/// turn.text("One moment.").await?;
/// turn.tool_call(0, Some("call_a"), Some("weather"), r#"{"city":"#).await?;
/// turn.tool_call(1, Some("call_b"), Some("weather"), r#"{"city":"Oslo"}"#).await?;
/// turn.tool_call(0, None, None, r#""Bergen"}"#).await?;
/// for call in turn.finish().await? {
///     run.tool_result(&call.id, "4 °C").await?;
/// }
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "call `finish`, or its items stay open until the run finishes"]
pub struct Turn {
    run: Run,
    message_id: String,
    text: Option<Streamed>,
    reasoning: Option<Streamed>,
    calls: Vec<Call>,
    /// For each of the provider's indices, the place in `calls` of its latest call.
    by_index: BTreeMap<usize, usize>,
}

#[derive(Debug, Default)]
struct Call {
    index: usize,
    /// The id as the provider gave it.
    id: Option<String>,
    name: String,
    arguments: String,
    /// A call starts once its name is known.
    stream: Option<Streamed>,
}

impl Turn {
    /// The id of the assistant message.
    pub fn message_id(&self) -> &str {
        &self.message_id
    }

    /// Appends to the message's text.
    #[inline]
    pub async fn text(&mut self, delta: &str) -> Result<(), SendError> {
        if delta.is_empty() {
            return Ok(());
        }
        self.end_reasoning().await?;
        let text = match &mut self.text {
            Some(text) => text,
            none => {
                let start = TextMessageStartEvent::new(&*self.message_id);
                none.insert(
                    (self
                        .run
                        .text_with(start.with_role(TextMessageRole::Assistant)))
                    .await?,
                )
            }
        };
        text.push(delta).await
    }

    /// Appends to the model's reasoning.
    #[inline]
    pub async fn reasoning(&mut self, delta: &str) -> Result<(), SendError> {
        match &mut self.reasoning {
            _ if delta.is_empty() => Ok(()),
            Some(reasoning) => reasoning.push(delta).await,
            none => none.insert(self.run.reasoning().await?).push(delta).await,
        }
    }

    /// Appends to the arguments of the call that the provider numbers `index`.
    ///
    /// `id` and `name` may come with any of its deltas, and empty ones count as absent. Another `id`,
    /// or with none another name, at the same index begins another call. A call gets a new id if it has none by the time that its
    /// name comes, or one that the thread has used.
    pub async fn tool_call(
        &mut self,
        index: usize,
        id: Option<&str>,
        name: Option<&str>,
        arguments: &str,
    ) -> Result<(), SendError> {
        self.end_reasoning().await?;
        let [id, name] = [id, name].map(|text| text.filter(|text| !text.is_empty()));
        let is_same = |place: &usize| match (&self.calls[*place], id) {
            (
                Call {
                    id: Some(known), ..
                },
                Some(id),
            ) => known == id,
            (call, _) => call.name.is_empty() || name.is_none_or(|name| name == call.name),
        };
        let has_id = |call: &Call| call.index == index && call.id.as_deref() == id;
        let place = id.and_then(|_| self.calls.iter().rposition(has_id));
        let place = place.or_else(|| self.by_index.get(&index).copied().filter(is_same));
        let place = place.unwrap_or_else(|| {
            self.by_index.insert(index, self.calls.len());
            self.calls.push(Call {
                index,
                ..Call::default()
            });
            self.calls.len() - 1
        });
        let call = &mut self.calls[place];
        if call.id.is_none() {
            call.id = id.map(String::from);
        }
        call.arguments.push_str(arguments);
        match (&call.stream, name) {
            (Some(stream), _) => stream.push(arguments).await,
            (None, None) => Ok(()),
            (None, Some(name)) => {
                let is_free = |id: &String| !self.run.is_taken(id);
                let id = call.id.clone().filter(is_free).unwrap_or_else(new_id);
                let start =
                    ToolCallStartEvent::new(id, name).with_parent_message_id(&*self.message_id);
                name.clone_into(&mut call.name);
                let stream = call.stream.insert(self.run.tool_call_with(start).await?);
                stream.push(&call.arguments).await
            }
        }
    }

    /// Ends all its items, and gives the calls in the order in which they began. A call that got no
    /// arguments has `{}`. One that got no name is an error, after the others have ended.
    pub async fn finish(mut self) -> Result<Vec<ToolCall<'static>>, SendError> {
        self.end_reasoning().await?;
        if let Some(text) = self.text {
            text.end().await?;
        }
        let (mut finished, begun) = (Vec::new(), self.calls.len());
        for mut call in self.calls {
            let Some(stream) = call.stream else { continue };
            if call.arguments.is_empty() {
                call.arguments.push_str("{}");
                stream.push(&call.arguments).await?;
            }
            let function = FunctionCall::new(call.name, call.arguments);
            finished.push(ToolCall::new(stream.end().await?, function));
        }
        match finished.len() == begun {
            true => Ok(finished),
            false => Err(SendError::Refused(
                Error::refused("a tool call of this turn has no name")
                    .with_hint("give `Turn::tool_call` the name with one of the call's deltas"),
            )),
        }
    }

    #[inline]
    async fn end_reasoning(&mut self) -> Result<(), SendError> {
        match self.reasoning.take() {
            Some(reasoning) => reasoning.end().await.map(drop),
            None => Ok(()),
        }
    }
}
