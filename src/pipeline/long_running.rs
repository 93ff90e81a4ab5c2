//! The part of the convention for long-running calls that every input and thread takes part in.

use crate::event::{Message, ToolCall};
use crate::report::Path;
use crate::schema::{Shape, visit_records};
use crate::value::Object;
use crate::value::text::Stray;
use crate::{Diagnostics, Json, Limits, Map, WarningKind};

/// The key in a tool's metadata.
pub(crate) const MARK: &str = "longRunning";
/// The key in the metadata of a call, or of its partial result.
pub(crate) const CHECKPOINT: &str = "agui-wire.checkpoint";
pub(crate) const ACTIVITY: &str = "agui-wire.tool-progress";
const PROGRESS_SUFFIX: &str = ":progress";

/// The `messageId` of a call's activity.
pub(crate) fn progress_id(tool_call_id: &str) -> String {
    format!("{tool_call_id}{PROGRESS_SUFFIX}")
}

/// The call whose activity has this `messageId`.
#[cfg(all(feature = "server", feature = "client"))]
pub(crate) fn call_of_progress(message_id: &str) -> Option<&str> {
    message_id.strip_suffix(PROGRESS_SUFFIX)
}

/// Whether [`move_marks`] may have work to do on this stray.
#[inline]
pub(super) fn is_mark(stray: &Stray<'_>) -> bool {
    stray.key == MARK
}

/// Moves a tool's top-level `longRunning` into its metadata. One that is not a boolean, or that the
/// metadata states already, is left for enforcement to strip.
pub(super) fn move_marks(json: &mut Json, shape: Shape, diagnostics: &mut Diagnostics) {
    visit_records(json, shape, &Path::Root, &mut |record, tool, path| {
        let mark = (record.name == "Tool").then(|| tool.get(MARK)?.as_bool());
        let Some(mark) = mark.flatten() else { return };
        if !tool.contains_key("metadata") {
            tool.insert("metadata", Object::new());
        }
        if let Some(Json::Object(metadata)) = tool.get_mut("metadata")
            && !metadata.contains_key(MARK)
        {
            metadata.insert(MARK, mark);
            tool.remove(MARK);
            diagnostics.warn(WarningKind::MovedToMetadata, path.key(MARK));
        }
    });
}

pub(crate) fn calls_of<'m, 'a>(message: &'m Message<'a>) -> &'m [ToolCall<'a>] {
    match message {
        Message::Assistant(it) => it.tool_calls.as_deref().unwrap_or_default(),
        _ => &[],
    }
}

/// Sets or removes one member. `value` must be flat, or a member of another open value.
pub(crate) fn set_member(metadata: &mut Option<Map<'_>>, key: &str, value: Option<Json>) {
    let mut members = Object::from_iter(metadata.iter().flat_map(Map::iter));
    let is_unchanged = match value {
        Some(value) => members.insert(key, value.clone()) == Some(value),
        None => members.remove(key).is_none(),
    };
    if !is_unchanged {
        *metadata = Some(encode(&members.into()));
    }
}

/// `object` must be an object that is no deeper than a value can be.
pub(crate) fn encode(object: &Json) -> Map<'static> {
    let encoded = object.to_value(&Limits::UNBOUNDED).and_then(Map::try_from);
    encoded.expect("these trees are objects, and no deeper than a value can be")
}
