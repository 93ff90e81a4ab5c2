//! Open JSON that patches change, with a running account of its size.

use super::patch::{Fault, Transaction};
use crate::event::JsonPatchOperation;
use crate::{Json, Limits};

/// What a value takes beside its text, allocator included.
const VALUE_WEIGHT: usize = 56;
/// The spare capacity of a small array or object.
const CONTAINER_WEIGHT: usize = 128;
/// What a key takes beside its text, with its share of the object's index.
pub(super) const KEY_WEIGHT: usize = 72;

/// A state, or an activity's content.
#[derive(Clone, Debug)]
pub(super) struct Tree {
    json: Json,
    /// Its height may be too high, since a patch does not look at what it leaves alone.
    size: Size,
    /// How many members have been removed from objects and left a gap.
    gaps: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Size {
    pub weight: usize,
    /// The most objects and arrays inside one another.
    pub height: usize,
}

/// What a patch may use.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub limits: Limits,
    /// What the whole thread weighs before the patch.
    pub retained: usize,
}

impl Tree {
    pub fn new(json: Json) -> Self {
        Self {
            size: measure(&json),
            json,
            gaps: 0,
        }
    }

    pub fn json(&self) -> &Json {
        &self.json
    }

    pub fn weight(&self) -> usize {
        self.size.weight
    }

    pub fn height(&self) -> usize {
        self.size.height
    }

    /// Applies all of `operations`, or none and says which failed.
    pub fn patch(
        &mut self,
        operations: &[JsonPatchOperation<'_>],
        room: Room,
        must_stay_object: bool,
    ) -> Result<(), (usize, Fault)> {
        let transaction = Transaction::new(&mut self.json, &mut self.size, room);
        self.gaps += transaction.run(operations, must_stay_object)?;
        // Only now are no slots needed for an undo. The removals have paid for the walk.
        if self.gaps * KEY_WEIGHT > self.size.weight {
            close_gaps(&mut self.json);
            self.gaps = 0;
        }
        Ok(())
    }
}

pub(super) fn measure(json: &Json) -> Size {
    let mut unlimited = usize::MAX;
    measure_within(json, &mut unlimited).unwrap_or_default()
}

/// Gives up after looking at this many `values`.
pub(super) fn measure_within(json: &Json, values: &mut usize) -> Option<Size> {
    *values = values.checked_sub(1)?;
    let mut size = Size {
        weight: VALUE_WEIGHT + CONTAINER_WEIGHT,
        height: 1,
    };
    let mut include = |child: &Json, key_weight: usize| {
        let child = measure_within(child, values)?;
        size.weight += key_weight + child.weight;
        size.height = size.height.max(child.height + 1);
        Some(())
    };
    match json {
        Json::Array(array) => array.iter().try_for_each(|child| include(child, 0))?,
        Json::Object(object) => object
            .iter()
            .try_for_each(|(key, child)| include(child, KEY_WEIGHT + key.len()))?,
        scalar => {
            let weight = VALUE_WEIGHT + scalar.as_str().map_or(0, str::len);
            return Some(Size { weight, height: 0 });
        }
    }
    Some(size)
}

fn close_gaps(json: &mut Json) {
    match json {
        Json::Array(array) => array.iter_mut().for_each(close_gaps),
        Json::Object(object) => object.retain(|_, child| {
            close_gaps(child);
            true
        }),
        _ => {}
    }
}
