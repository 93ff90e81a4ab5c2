//! Keeps events for the application to borrow, with no allocation for a token.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::mem;

use crate::Event;

/// Holds what the pipeline made of one item, which is nearly always one event.
pub(super) struct Delivery {
    current: Event<'static>,
    is_fresh: bool,
    queue: VecDeque<Event<'static>>,
}

impl Delivery {
    pub(super) fn new() -> Self {
        Self {
            current: blank(),
            is_fresh: false,
            queue: VecDeque::new(),
        }
    }

    #[inline]
    pub(super) fn current(&self) -> &Event<'static> {
        &self.current
    }

    #[inline]
    pub(super) fn take_current(&mut self) -> Event<'static> {
        mem::replace(&mut self.current, blank())
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.is_fresh && self.queue.is_empty()
    }

    #[inline]
    pub(super) fn accept(&mut self, event: &Event<'_>) -> Result<(), crate::Error> {
        match mem::replace(&mut self.is_fresh, true) {
            false => overwrite(&mut self.current, event),
            true => self.queue.push_back(event.clone().into_owned()),
        }
        Ok(())
    }

    /// Makes the next event the current one, if there is one.
    #[inline]
    pub(super) fn advance(&mut self) -> bool {
        if mem::take(&mut self.is_fresh) {
            return true;
        }
        let next = self.queue.pop_front();
        next.map(|event| self.current = event).is_some()
    }
}

fn blank() -> Event<'static> {
    Event::step_started("")
}

/// A delta that follows one of its kind is copied into that one's strings.
#[inline]
fn overwrite(old: &mut Event<'static>, new: &Event<'_>) {
    macro_rules! refill {
        ($old:ident, $new:ident, $id:ident) => {{
            copy(&mut $old.$id, &$new.$id);
            copy(&mut $old.delta, &$new.delta);
            match (&mut $old.subagent_run_id, &$new.subagent_run_id) {
                (Some(old), Some(new)) => copy(old, new),
                (old, new) => *old = new.as_deref().map(|tag| tag.to_owned().into()),
            }
            $old.base = $new.base.clone().into_owned();
        }};
    }
    match (old, new) {
        (Event::TextMessageContent(old), Event::TextMessageContent(new)) => {
            refill!(old, new, message_id);
        }
        (Event::ReasoningMessageContent(old), Event::ReasoningMessageContent(new)) => {
            refill!(old, new, message_id);
        }
        (Event::ToolCallArgs(old), Event::ToolCallArgs(new)) => refill!(old, new, tool_call_id),
        (old, new) => *old = new.clone().into_owned(),
    }
}

#[inline]
fn copy(old: &mut Cow<'static, str>, new: &str) {
    new.clone_into(old.to_mut());
}
