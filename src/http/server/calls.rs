//! Follows which of a run's tool calls have no result, and which of those nobody is left to answer.

use std::collections::{HashMap, HashSet};

use crate::Event;
use crate::event::Message;

#[derive(Default)]
pub(super) struct Calls {
    unanswered: HashSet<String>,
    subagents: HashMap<String, Started>,
    /// The calls of failed subagents, answered or not.
    orphans: Vec<String>,
}

/// What one subagent has started.
#[derive(Default)]
struct Started {
    calls: Vec<String>,
    children: Vec<String>,
}

impl Calls {
    /// Takes note of an event that has been written.
    pub(super) fn follow(&mut self, event: &Event<'_>) {
        match event {
            Event::RunStarted(_) => *self = Self::default(),
            Event::ToolCallStart(it) => self.start(&it.tool_call_id, event.subagent_run_id()),
            Event::ToolCallChunk(it) => {
                if let Some(id) = &it.tool_call_id {
                    self.start(id, event.subagent_run_id());
                }
            }
            Event::ToolCallResult(it) => drop(self.unanswered.remove(&*it.tool_call_id)),
            Event::MessagesSnapshot(it) => {
                for message in &it.messages {
                    if let Message::Tool(result) = message {
                        self.unanswered.remove(&*result.tool_call_id);
                    }
                }
            }
            Event::SubagentStarted(it) => {
                if let Some(parent) = &it.parent_subagent_run_id {
                    let parent = self.subagents.entry(parent.to_string()).or_default();
                    parent.children.push(it.subagent_run_id.to_string());
                }
            }
            Event::SubagentError(it) => {
                let mut failed = vec![it.subagent_run_id.to_string()];
                while let Some(id) = failed.pop() {
                    let started = self.subagents.remove(&id).unwrap_or_default();
                    self.orphans.extend(started.calls);
                    failed.extend(started.children);
                }
            }
            _ => {}
        }
    }

    pub(super) fn is_unanswered(&self, id: &str) -> bool {
        self.unanswered.contains(id)
    }

    pub(super) fn take_orphans(&mut self) -> Vec<String> {
        std::mem::take(&mut self.orphans)
    }

    fn start(&mut self, id: &str, owner: Option<&str>) {
        if self.unanswered.insert(id.to_owned())
            && let Some(owner) = owner
        {
            let owner = self.subagents.entry(owner.to_owned()).or_default();
            owner.calls.push(id.to_owned());
        }
    }
}
