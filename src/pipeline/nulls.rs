//! Reads a null in an optional member as absent.

use crate::report::Path;
use crate::schema::{Record, Shape, visit_records};
use crate::{Diagnostics, Json, WarningKind};

/// Removes every such null.
pub(super) fn remove_all(json: &mut Json, shape: Shape, diagnostics: &mut Diagnostics) {
    remove(json, shape, diagnostics, |_, _| true);
}

/// Removes only the nulls that [are retired](is_retired).
pub(super) fn remove_retired(json: &mut Json, shape: Shape, diagnostics: &mut Diagnostics) {
    let in_run_finished = json.get("type").and_then(Json::as_str) == Some("RUN_FINISHED");
    remove(json, shape, diagnostics, |record, member| {
        is_retired(record, member, in_run_finished)
    });
}

/// Whether the protocol once allowed a null in this member, or the official client tolerates one.
#[inline]
pub(super) fn is_retired(record: &Record, member: &str, in_run_finished: bool) -> bool {
    let name = record.name;
    match member {
        "rawEvent" | "subagentRunId" => name.ends_with("Event"),
        "provider" | "reasoningTokens" | "cachedInputTokens" | "cacheWriteInputTokens" => {
            name == "TokenUsage" && in_run_finished
        }
        "parentMessageId" => matches!(name, "ToolCallStartEvent" | "ToolCallChunkEvent"),
        "role" => name == "ToolCallResultEvent",
        "parentRunId" | "input" => name == "RunStartedEvent",
        "outcome" => name == "RunFinishedEvent",
        "result" => matches!(name, "RunFinishedEvent" | "SubagentFinishedEvent"),
        "pendingToolCallIds" => name == "RunFinishedSuccessOutcome",
        "usage" => name == "RunErrorEvent",
        "metadata" => matches!(
            name,
            "ImagePart" | "AudioPart" | "VideoPart" | "DocumentPart"
        ),
        "parameters" => name == "Tool",
        "payload" => name == "ResumeEntry",
        "forwardedProps" => name == "RunAgentInput",
        _ => false,
    }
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
