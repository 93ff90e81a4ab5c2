//! Closes the tool calls that a stopped or failed run left open. A model's provider refuses a history
//! in which a call has no result, or half its arguments.

use std::collections::HashSet;

use serde::de::IgnoredAny;

use super::input::{Input, elements, members, named};
use super::record::{Head, STAND_IN};
use crate::Json;
use crate::codec::Document;
use crate::event::{Message, ToolMessage};

const NO_RESULT: &str =
    "The run ended before this call had a result. The tool may or may not have acted.";

/// The JSON text of the result that stands in for this call's own.
pub(super) fn stand_in(call: &str) -> String {
    let result = ToolMessage::new([call, STAND_IN].concat(), NO_RESULT, call);
    Message::from(result.with_error(NO_RESULT)).to_json()
}

/// Gives these calls `{}` in place of half their arguments. It returns the message, and those of the
/// calls that are in it. `None` if there are none.
pub(super) fn with_whole_arguments(
    message: &str,
    calls: &[String],
) -> Option<(String, Vec<String>)> {
    let (mut message, mut found) = (message.parse::<Json>().ok()?, Vec::new());
    let Json::Array(own) = message.as_object_mut()?.get_mut("toolCalls")? else {
        return None;
    };
    for call in own.iter_mut().filter_map(Json::as_object_mut) {
        let id = call.get("id").and_then(Json::as_str);
        let Some(id) = calls.iter().find(|it| Some(it.as_str()) == id) else {
            continue;
        };
        let function = call.get_mut("function")?.as_object_mut()?;
        let arguments = function.get("arguments").and_then(Json::as_str);
        if serde_json::from_str::<IgnoredAny>(arguments.unwrap_or("")).is_err() {
            function.insert("arguments", "{}");
        }
        found.push(id.clone());
    }
    (!found.is_empty()).then(|| (message.to_string(), found))
}

/// Those of a thread's unfinished calls that an input has, and has no result for. A client that never
/// connects, as the official one, keeps sending them.
pub(super) fn left_open(input: &Input, head: &Head) -> Vec<String> {
    if head.unfinished.is_empty() {
        return Vec::new();
    }
    let entries = || input.messages.iter().map(|it| &it.entry);
    let mut open: HashSet<_> = entries().flat_map(|it| &it.calls).collect();
    for call in entries().filter_map(|it| it.result_of.as_ref()) {
        open.remove(call);
    }
    // A run that answers a question again may yet give its call a result.
    for (call, _) in head.waiting.iter().filter(|_| !input.answers.is_empty()) {
        open.remove(call);
    }
    head.unfinished
        .iter()
        .filter(|it| open.remove(it))
        .cloned()
        .collect()
}

/// A request's body in which these calls are closed, and every other message is as it came.
pub(in crate::resume) fn close_in(body: &[u8], calls: &[String]) -> Option<Vec<u8>> {
    let body = str::from_utf8(body).ok()?.trim_start_matches('\u{feff}');
    let messages = elements(named(&members(body)?, "messages").last()?)?;
    let (mut mended, mut copied) = (String::with_capacity(body.len()), 0);
    for text in messages
        .into_iter()
        .filter(|it| it.contains("\"toolCalls\""))
    {
        if let Some((message, found)) = with_whole_arguments(text, calls) {
            let start = text.as_ptr().addr() - body.as_ptr().addr();
            mended.extend([&body[copied..start], &message]);
            mended.extend(found.iter().map(|call| format!(",{}", stand_in(call))));
            copied = start + text.len();
        }
    }
    Some((mended + &body[copied..]).into())
}
