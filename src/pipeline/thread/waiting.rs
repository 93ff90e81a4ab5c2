//! What the last run left for the application to answer: tool calls and interrupts.

use std::collections::{HashMap, HashSet};
use std::time::SystemTime;

use serde::ser::SerializeMap;

use super::saved::required;
use super::weight::json_size;
use crate::event::{
    Interrupt, Message, ResumeEntry, ResumeEntryStatus, RunFinishedOutcome, ToolCall,
};
use crate::pipeline::expiry::has_expired;
use crate::value::Object;
use crate::{Error, Event, Excerpt, Json, Violation};

/// An entry and its share of a map that is half empty.
const CALL_WEIGHT: usize = 96;

#[derive(Clone, Debug, Default)]
pub(super) struct Waiting {
    /// The run's calls that have no result.
    calls: HashMap<Box<str>, Call>,
    serial: u64,
    interrupts: Vec<Interrupt<'static>>,
    /// Only then is an unanswered call known to be the application's.
    succeeded: bool,
    weight: usize,
}

#[derive(Clone, Copy, Debug)]
struct Call {
    order: u64,
    complete: bool,
}

impl Waiting {
    /// How many members [`save`](Self::save) writes.
    pub const SAVED_MEMBERS: usize = 3;

    pub fn follow(&mut self, event: &Event<'_>) {
        match event {
            Event::RunStarted(_) => *self = Self::default(),
            Event::ToolCallStart(it) => self.add_call(&it.tool_call_id, false),
            Event::ToolCallEnd(it) => {
                if let Some(call) = self.calls.get_mut(&*it.tool_call_id) {
                    call.complete = true;
                }
            }
            Event::ToolCallResult(it) => self.remove_call(&it.tool_call_id),
            Event::MessagesSnapshot(it) => it.messages.iter().for_each(|it| self.note_message(it)),
            Event::RunFinished(it) => self.finish(it.outcome.as_ref()),
            _ => {}
        }
    }

    pub fn note_message(&mut self, message: &Message<'_>) {
        if let Message::Tool(result) = message {
            self.remove_call(&result.tool_call_id);
        }
    }

    pub fn pending_calls(&self) -> Vec<&str> {
        let mut calls: Vec<_> = self
            .calls
            .iter()
            .filter(|(_, call)| call.complete)
            .collect();
        calls.sort_by_key(|(_, call)| call.order);
        calls.into_iter().map(|(id, _)| &**id).collect()
    }

    pub fn is_streaming(&self, call_id: &str) -> bool {
        self.calls.get(call_id).is_some_and(|call| !call.complete)
    }

    pub fn interrupts(&self) -> &[Interrupt<'static>] {
        &self.interrupts
    }

    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn save<M: SerializeMap>(&self, saved: &mut M) -> Result<(), M::Error> {
        let mut calls = Vec::from_iter(&self.calls);
        calls.sort_by_key(|(_, call)| call.order);
        let calls = calls.into_iter().map(|(id, call)| {
            let members = [
                ("id", Json::from(&**id)),
                ("complete", call.complete.into()),
            ];
            Json::Object(Object::from_iter(members))
        });
        saved.serialize_entry("interrupts", &self.interrupts)?;
        saved.serialize_entry("openCalls", &Vec::from_iter(calls))?;
        saved.serialize_entry("succeeded", &self.succeeded)
    }

    pub fn load(saved: &mut Json, interrupts: Vec<Interrupt<'static>>) -> Result<Self, Error> {
        let mut waiting = Self {
            weight: interrupts.iter().map(json_size).sum(),
            interrupts,
            succeeded: required(saved, "succeeded", |it| it.as_bool())?,
            ..Self::default()
        };
        required(saved, "openCalls", |calls| {
            calls.as_array()?.iter().try_for_each(|call| {
                waiting.add_call(call.get("id")?.as_str()?, call.get("complete")?.as_bool()?);
                Some(())
            })
        })?;
        Ok(waiting)
    }

    /// Whether the thread may go on with these entries.
    pub fn check_answers(
        &self,
        pending: &[&ToolCall<'_>],
        entries: &[ResumeEntry<'_>],
        now: SystemTime,
    ) -> Result<(), Error> {
        if let (true, [call, ..]) = (self.succeeded, pending) {
            let hint = "add a tool message for it, even if the call failed or was declined";
            let error = Error::from(Violation::UnansweredCall {
                id: Excerpt::new(&call.id),
            });
            return Err(error.with_path("/messages").with_hint(hint));
        }
        let open: HashMap<&str, _> = self.interrupts.iter().map(|it| (&*it.id, it)).collect();
        let mut answered = HashSet::new();
        for (index, entry) in entries.iter().enumerate() {
            let id = &*entry.interrupt_id;
            let violation = match open.get(id).map(|it| it.expires_at.as_deref()) {
                None => Violation::UnknownInterrupt {
                    id: Excerpt::new(id),
                },
                Some(_) if !answered.insert(id) => Violation::InterruptAnsweredTwice {
                    id: Excerpt::new(id),
                },
                Some(Some(time))
                    if entry.status != ResumeEntryStatus::Cancelled && has_expired(time, now) =>
                {
                    Violation::ExpiredInterrupt {
                        id: Excerpt::new(id),
                    }
                }
                Some(_) => continue,
            };
            return Err(Error::from(violation).with_path(format!("/resume/{index}")));
        }
        match self
            .interrupts
            .iter()
            .find(|it| !answered.contains(&*it.id))
        {
            Some(it) => Err(Error::from(Violation::UnansweredInterrupt {
                id: Excerpt::new(&it.id),
            })
            .with_path("/resume")
            .with_hint("give `resume_input` an entry for each open interrupt")),
            None => Ok(()),
        }
    }

    fn finish(&mut self, outcome: Option<&RunFinishedOutcome<'_>>) {
        match outcome {
            None => self.succeeded = true,
            Some(RunFinishedOutcome::Success(it)) => {
                if let Some(declared @ [_, ..]) = it.pending_tool_call_ids.as_deref() {
                    *self = Self::default();
                    declared.iter().for_each(|id| self.add_call(id, true));
                }
                self.succeeded = true;
            }
            Some(RunFinishedOutcome::Interrupt(it)) => {
                self.interrupts = it
                    .interrupts
                    .iter()
                    .cloned()
                    .map(Interrupt::into_owned)
                    .collect();
                self.weight += self.interrupts.iter().map(json_size).sum::<usize>();
            }
            Some(RunFinishedOutcome::Cancelled(_)) => {}
        }
    }

    fn add_call(&mut self, id: &str, complete: bool) {
        self.serial += 1;
        let call = self.calls.entry(id.into()).or_insert_with(|| {
            self.weight += CALL_WEIGHT + id.len();
            Call {
                order: self.serial,
                complete,
            }
        });
        call.complete = complete;
    }

    fn remove_call(&mut self, id: &str) {
        if self.calls.remove(id).is_some() {
            self.weight -= CALL_WEIGHT + id.len();
        }
    }
}
