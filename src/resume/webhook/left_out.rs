//! What a delivery has left out of its run, and what stands for an event that was too large.

use std::collections::BTreeMap;

use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

use crate::resume::relay::stored::placeholder_json;

/// The last batch names this many omitted events, since it must itself stay small.
const MOST_NAMED: usize = 10;

/// What is kept of an event's `type`, and of the `message` of a `RUN_ERROR`.
const TYPE_CHARS: usize = 64;
const MESSAGE_CHARS: usize = 200;

/// The start or end of a run that is still larger without its bulk has a placeholder too.
const MOST_REDUCED_BYTES: usize = 4 << 10;

/// It is stored with each batch, so that whoever takes the delivery over sends the same.
#[derive(Clone, Default, PartialEq)]
pub(super) struct LeftOut {
    /// How many stored events before the current batch say nothing, and so were not sent.
    pub(super) skipped: u64,
    /// How many events the receiver has refused as too large.
    omitted: u64,
    /// The index, the type and the size of the first of those.
    named: Vec<(u64, String, usize)>,
    /// The index of the latest.
    latest: Option<u64>,
}

impl LeftOut {
    /// Notes that the receiver has refused `event`, which is at `index` among those it is sent.
    pub(super) fn omit(&mut self, index: u64, event: &[u8]) {
        (self.omitted, self.latest) = (self.omitted + 1, Some(index));
        if self.named.len() < MOST_NAMED {
            let event_type = text(&members(event), "type", TYPE_CHARS);
            self.named.push((index, event_type, event.len()));
        }
    }

    pub(super) fn is_omitted(&self, index: u64) -> bool {
        self.latest == Some(index)
    }

    /// The members that the last batch gains, each after a comma.
    pub(super) fn report(&self) -> String {
        if self.omitted == 0 {
            return String::new();
        }
        let describe =
            |(index, name, bytes): &_| json!({"index": index, "type": name, "bytes": bytes});
        let named = json!(Vec::from_iter(self.named.iter().map(describe)));
        format!(r#","omitted":{named},"omittedCount":{}"#, self.omitted)
    }

    /// `None` if nothing has been left out.
    pub(super) fn to_stored(&self) -> Option<String> {
        let all = || json!([self.skipped, self.omitted, self.named, self.latest]).to_string();
        (*self != Self::default()).then(all)
    }

    pub(super) fn from_stored(text: &str) -> Option<Self> {
        let (skipped, omitted, named, latest) = serde_json::from_str(text).ok()?;
        Some(Self {
            skipped,
            omitted,
            named,
            latest,
        })
    }
}

/// What is sent in place of an event that is too large. A run needs its start and its end, so those
/// lose only their bulk, if that is enough.
pub(super) fn stand_in(event: &[u8]) -> Vec<u8> {
    let whole = members(event);
    let event_type = text(&whole, "type", TYPE_CHARS);
    let reduced = || {
        let message = to_raw_value(&text(&whole, "message", MESSAGE_CHARS)).ok()?;
        let mut kept = whole.clone();
        kept.retain(|name, _| !["input", "result", "rawEvent", "metadata"].contains(&&**name));
        kept.entry("message".into()).and_modify(|it| *it = &message);
        serde_json::to_vec(&kept).ok()
    };
    let reduced = event_type.starts_with("RUN_").then(reduced).flatten();
    let reduced = reduced.filter(|it| it.len() <= MOST_REDUCED_BYTES.min(event.len() / 2));
    reduced.unwrap_or_else(|| placeholder_json(&event_type))
}

fn members(event: &[u8]) -> BTreeMap<String, &RawValue> {
    serde_json::from_slice(event).unwrap_or_default()
}

/// The start of a member that is a string.
fn text(members: &BTreeMap<String, &RawValue>, name: &str, most_chars: usize) -> String {
    let text = members
        .get(name)
        .map(|it| serde_json::from_str::<String>(it.get()));
    let text = text.and_then(Result::ok).unwrap_or_default();
    text.chars().take(most_chars).collect()
}
