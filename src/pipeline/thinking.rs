//! Translates the retired `THINKING_*` events to `REASONING_*`.

use crate::codec::{Loose, RETIRED_DELTA};
use crate::event::EventType;
use crate::{Diagnostics, Json, WarningKind};

/// The retired events had no ids, so each opener gets one, which its followers reuse. It is made
/// from the run's id, so it is unique in the thread and the same on every replay.
#[derive(Clone, Debug, Default)]
pub(super) struct Thinking {
    run_id: String,
    ids_made: u64,
    span: Option<String>,
    message: Option<String>,
}

/// A peer's run id goes into every id that is made, so a huge one must not be copied whole.
const MAX_RUN_ID_CHARS: usize = 200;

impl Thinking {
    pub(super) fn start_run(&mut self, run_id: &str) {
        self.run_id = run_id.chars().take(MAX_RUN_ID_CHARS).collect();
        (self.span, self.message) = (None, None);
    }

    pub(super) fn translate(&mut self, json: &mut Json, diagnostics: &mut Diagnostics) {
        let Some(event) = json.as_object_mut() else {
            return;
        };
        let text = |key| event.get(key).and_then(Json::as_str);
        let (from, to, id) = match text("type").unwrap_or_default() {
            "RUN_STARTED" => {
                return self.start_run(text("runId").or(text("run_id")).unwrap_or_default());
            }
            "THINKING_START" => {
                self.span = Some(self.new_id());
                (
                    "THINKING_START",
                    EventType::ReasoningStart,
                    self.span.clone(),
                )
            }
            "THINKING_END" => ("THINKING_END", EventType::ReasoningEnd, self.span.take()),
            "THINKING_TEXT_MESSAGE_START" => {
                self.message = Some(self.new_id());
                if event
                    .insert("role", "reasoning")
                    .is_some_and(|role| role.as_str() != Some("reasoning"))
                {
                    diagnostics.warn(WarningKind::RetiredMember, "/role");
                }
                (
                    "THINKING_TEXT_MESSAGE_START",
                    EventType::ReasoningMessageStart,
                    self.message.clone(),
                )
            }
            RETIRED_DELTA => (
                RETIRED_DELTA,
                EventType::ReasoningMessageContent,
                self.message.clone(),
            ),
            "THINKING_TEXT_MESSAGE_END" => (
                "THINKING_TEXT_MESSAGE_END",
                EventType::ReasoningMessageEnd,
                self.message.take(),
            ),
            _ => return,
        };
        let to = to.as_str();
        event.insert("type", to);
        // A follower with no opener gets an id that nothing opened, and verification refuses it.
        let replaced = event.insert("messageId", id.unwrap_or_else(|| self.new_id()));
        diagnostics.warn(WarningKind::RetiredEvent { from, to }, "");
        for (path, lost) in [("/messageId", replaced), ("/title", event.remove("title"))] {
            if lost.is_some_and(|lost| !lost.is_null()) {
                diagnostics.warn(WarningKind::RetiredMember, path);
            }
        }
    }

    /// The same for the one retired event that the tuned lane reads.
    pub(super) fn translate_delta(&mut self, delta: &mut Loose<'_>, diagnostics: &mut Diagnostics) {
        delta.translate(self.message.clone().unwrap_or_else(|| self.new_id()));
        let (from, to) = (RETIRED_DELTA, delta.tag());
        diagnostics.warn(WarningKind::RetiredEvent { from, to }, "");
    }

    fn new_id(&mut self) -> String {
        self.ids_made += 1;
        format!("{}-thinking-{}", self.run_id, self.ids_made)
    }
}
