//! Reads a null in an optional member as absent.

use crate::report::Path;
use crate::schema::{Record, Shape, visit_records};
use crate::{Diagnostics, Json, WarningKind};

/// Removes every such null.
pub(super) fn remove_all(json: &mut Json, shape: Shape, diagnostics: &mut Diagnostics) {
    remove(json, shape, diagnostics, |_, _| true);
}

/// Removes only the nulls that the protocol once allowed, or that the official client tolerates.
pub(super) fn remove_retired(json: &mut Json, shape: Shape, diagnostics: &mut Diagnostics) {
    let in_run_finished = json.get("type").and_then(Json::as_str) == Some("RUN_FINISHED");
    remove(json, shape, diagnostics, |record, member| {
        match (record.name, member) {
            (name, "rawEvent" | "subagentRunId") => name.ends_with("Event"),
            (
                "TokenUsage",
                "provider" | "reasoningTokens" | "cachedInputTokens" | "cacheWriteInputTokens",
            ) => in_run_finished,
            ("ToolCallStartEvent" | "ToolCallChunkEvent", "parentMessageId")
            | ("ToolCallResultEvent", "role")
            | ("RunStartedEvent", "parentRunId" | "input")
            | ("RunFinishedEvent", "outcome" | "result")
            | ("RunFinishedSuccessOutcome", "pendingToolCallIds")
            | ("RunErrorEvent", "usage")
            | ("SubagentFinishedEvent", "result")
            | ("ImagePart" | "AudioPart" | "VideoPart" | "DocumentPart", "metadata")
            | ("Tool", "parameters")
            | ("ResumeEntry", "payload")
            | ("RunAgentInput", "forwardedProps") => true,
            _ => false,
        }
    });
}

fn remove(
    json: &mut Json,
    shape: Shape,
    diagnostics: &mut Diagnostics,
    applies: impl Fn(&Record, &str) -> bool,
) {
    visit_records(json, shape, &Path::Root, &mut |record, object, path| {
        for member in record.members.iter().filter(|member| !member.required) {
            if object.get(member.name).is_some_and(Json::is_null) && applies(record, member.name) {
                object.remove(member.name);
                diagnostics.warn(WarningKind::NullOptional, path.key(member.name));
            }
        }
    });
}
