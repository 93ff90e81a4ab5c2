//! Estimates what the parts of a message take in memory.

use crate::Map;
use crate::codec::Document;
use crate::event::{Content, ContentPart, Message};
use crate::pipeline::long_running::calls_of;

/// A message, its allocations and its entries in the indexes.
pub(super) const MESSAGE_WEIGHT: usize = 640;
/// The same for a tool call or a content part.
pub(super) const ENTRY_WEIGHT: usize = 256;

pub(super) fn weigh(message: &Message<'_>) -> usize {
    let parts = match message {
        Message::User(it) => it.content.as_parts(),
        Message::Tool(it) => it.content.as_parts(),
        _ => None,
    };
    let calls = calls_of(message).iter();
    let calls = calls.map(|call| ENTRY_WEIGHT + encoded_size(call.metadata.as_ref()));
    let parts = parts.into_iter().flatten().map(part_overhead);
    let overhead = encoded_size(message.metadata()) + calls.chain(parts).sum::<usize>();
    MESSAGE_WEIGHT + message.id().len() + json_size(message) + overhead
}

pub(super) fn weigh_content(content: &Content<'_>) -> usize {
    match content {
        Content::Text(text) => text.len(),
        Content::Parts(parts) => parts
            .iter()
            .map(|part| part_overhead(part) + json_size(part))
            .sum(),
    }
}

pub(super) fn json_size<'a>(document: &impl Document<'a>) -> usize {
    let mut text = Vec::with_capacity(256);
    document.write_json(&mut text);
    text.len()
}

fn part_overhead(part: &ContentPart<'_>) -> usize {
    let metadata = match part {
        ContentPart::Text(it) => &it.metadata,
        ContentPart::Image(it) => &it.metadata,
        ContentPart::Audio(it) => &it.metadata,
        ContentPart::Video(it) => &it.metadata,
        ContentPart::Document(it) => &it.metadata,
    };
    ENTRY_WEIGHT + metadata.as_ref().map_or(0, |it| it.as_bytes().len())
}

/// Metadata is kept encoded, which can be five times as long as its JSON.
fn encoded_size(metadata: Option<&Map<'_>>) -> usize {
    metadata.map_or(0, |it| it.as_bytes().len())
}
