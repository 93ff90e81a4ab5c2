//! Rejoins a character that a UTF-16 producer split between two deltas of one item.
//!
//! A `str` cannot hold half of a surrogate pair. So an event whose delta ends in a high half is
//! held back until the item's next delta shows whether it starts with the low one. Events of other
//! items wait behind it, which keeps the order.

use std::collections::VecDeque;

use crate::codec::{Document, Item};
use crate::value::text::parse::{BrokenString, Parsed};
use crate::{Diagnostics, Json, Limits, Position, WarningKind};

/// How many events may wait behind a half before it is given up on.
const MAX_HELD: usize = 256;

const DELTA: &str = "delta";
const DELTA_PATH: &str = "/delta";

#[derive(Debug, Default)]
pub(super) struct Joiner {
    held: VecDeque<Held>,
    held_bytes: usize,
}

#[derive(Debug)]
struct Held {
    item: Item<'static>,
    position: Position,
    size: usize,
    broken: Vec<BrokenString>,
    /// The item that it belongs to and its high half, while that waits for a partner.
    waiting: Option<(Stream, u16)>,
}

/// What tells the deltas of one item from those of another.
#[derive(Debug)]
struct Stream {
    event_type: String,
    id: Option<String>,
    owner: Option<String>,
}

impl Joiner {
    #[inline(always)]
    pub(super) fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    /// The oldest item, unless it is still waiting.
    pub(super) fn release(&mut self, diagnostics: &mut Diagnostics) -> Option<Item<'static>> {
        if self.held.front()?.waiting.is_some() {
            return None;
        }
        let held = self.held.pop_front()?;
        self.held_bytes -= held.size;
        diagnostics.set_position(held.position);
        for string in held.broken.iter().filter(|string| string.halves > 0) {
            diagnostics.warn(WarningKind::LoneSurrogate, &string.path);
        }
        Some(held.item)
    }

    /// Stops waiting, so that each half stays U+FFFD.
    pub(super) fn give_up(&mut self) {
        self.held.iter_mut().for_each(|held| held.waiting = None);
    }

    /// Queues an item of the tuned lane, which has no halves, behind those that are held.
    pub(super) fn add(
        &mut self,
        item: Item<'static>,
        position: Position,
        size: usize,
        limits: &Limits,
    ) {
        match &item {
            Item::Event(event) => self.meet(&mut event.to_open(), None),
            _ => self.give_up(),
        }
        self.hold(
            Held {
                item,
                position,
                size,
                broken: Vec::new(),
                waiting: None,
            },
            limits,
        );
    }

    pub(super) fn add_open(
        &mut self,
        parsed: Parsed,
        position: Position,
        size: usize,
        limits: &Limits,
    ) {
        let Parsed {
            mut json,
            mut broken,
        } = parsed;
        let mut delta = delta_of(&mut broken);
        if self.is_holding() {
            self.meet(&mut json, delta.as_deref_mut());
        }
        let high =
            delta.and_then(|delta| delta.last.filter(|half| (0xd800..0xdc00).contains(half)));
        let waiting = high.and_then(|high| Some((Stream::of(&json)?, high)));
        self.hold(
            Held {
                item: Item::Open(json),
                position,
                size,
                broken,
                waiting,
            },
            limits,
        );
    }

    fn hold(&mut self, held: Held, limits: &Limits) {
        self.held_bytes += held.size;
        self.held.push_back(held);
        if self.held.len() > MAX_HELD || self.held_bytes > limits.max_event_size() {
            self.give_up();
        }
    }

    /// Settles each wait that the event `next` decides.
    fn meet(&mut self, next: &mut Json, delta: Option<&mut BrokenString>) {
        let Some(stream) = Stream::of(next).filter(|stream| !stream.event_type.starts_with("RUN_"))
        else {
            return self.give_up();
        };
        let is_empty = next.get(DELTA).is_none_or(|text| text.as_str() == Some(""));
        let waits_for = |held: &Held, test: fn(&Stream, &Stream) -> bool| {
            held.waiting
                .as_ref()
                .is_some_and(|(earlier, _)| test(earlier, &stream))
        };
        let find = |test| self.held.iter().rposition(|held| waits_for(held, test));
        if is_empty {
            if let Some(ended) = find(Stream::is_ended_by) {
                self.held[ended].waiting = None;
            }
            return;
        }
        let starts_with_half = delta.as_ref().is_some_and(|delta| delta.first.is_some());
        let continued = find(Stream::is_continued_by)
            .or_else(|| find(Stream::may_be_continued_by).filter(|_| starts_with_half));
        if let Some(held) = continued.map(|index| &mut self.held[index])
            && let (Some((_, high)), Some(delta)) = (held.waiting.take(), delta)
        {
            join(held, high, next, delta);
        }
    }
}

/// Moves the character to the start of the later delta, if that starts with a low half.
fn join(earlier: &mut Held, high: u16, later: &mut Json, delta: &mut BrokenString) -> Option<()> {
    let character = char::decode_utf16([high, delta.first.take()?])
        .next()?
        .ok()?;
    let Item::Open(json) = &mut earlier.item else {
        return None;
    };
    let (Json::String(before), Json::String(after)) = (json.get_mut(DELTA)?, later.get_mut(DELTA)?)
    else {
        return None;
    };
    let replacement = char::REPLACEMENT_CHARACTER;
    let (kept, rest) = (
        before.strip_suffix(replacement)?,
        after.strip_prefix(replacement)?,
    );
    *after = format!("{character}{rest}");
    before.truncate(kept.len());
    delta.halves -= 1;
    delta_of(&mut earlier.broken)?.halves -= 1;
    Some(())
}

fn delta_of(broken: &mut [BrokenString]) -> Option<&mut BrokenString> {
    broken.iter_mut().rfind(|string| string.path == DELTA_PATH)
}

impl Stream {
    fn of(event: &Json) -> Option<Self> {
        let text = |key| Some(event.get(key)?.as_str()?.to_owned());
        // A repair further on may accept snake_case keys.
        let id = ["toolCallId", "messageId", "tool_call_id", "message_id"]
            .into_iter()
            .find_map(text);
        Some(Self {
            event_type: text("type")?,
            id,
            owner: text("subagentRunId"),
        })
    }

    /// A chunk with no id continues its owner's open item. One that names an item is never taken
    /// to continue a chunk that did not, since it may as well start another.
    fn is_continued_by(&self, next: &Self) -> bool {
        let same_item = if next.id.is_some() {
            self.id == next.id
        } else {
            self.owner == next.owner
        };
        same_item && self.event_type == next.event_type
    }

    /// A chunk with neither id nor owner goes to a subagent's item if the parent has none open.
    fn may_be_continued_by(&self, next: &Self) -> bool {
        next.id.is_none() && next.owner.is_none() && self.event_type == next.event_type
    }

    fn is_ended_by(&self, next: &Self) -> bool {
        let family = next.event_type.strip_suffix("END");
        self.id == next.id && family.is_some_and(|family| self.event_type.starts_with(family))
    }
}
