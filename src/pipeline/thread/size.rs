//! Estimates what open JSON takes in memory.

use crate::Json;
use crate::value::Object;

/// What a value takes beside its text, allocator included.
const VALUE_WEIGHT: usize = 56;
/// The spare capacity of a small array or object.
const CONTAINER_WEIGHT: usize = 128;
/// What a key takes beside its text, with its share of the object's index.
pub(super) const KEY_WEIGHT: usize = 72;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Size {
    pub weight: usize,
    /// The most objects and arrays inside one another.
    pub height: usize,
}

pub(super) fn measure(json: &Json) -> Size {
    measure_and_count(json).0
}

/// Also gives the steps that it took: one for each value, and for each gap that a removal left.
pub(super) fn measure_and_count(json: &Json) -> (Size, usize) {
    let mut left = usize::MAX;
    let size = measure_within(json, &mut left).unwrap_or_default();
    (size, usize::MAX - left)
}

/// Gives up after this many `steps`.
pub(super) fn measure_within(json: &Json, steps: &mut usize) -> Option<Size> {
    *steps = steps.checked_sub(1 + json.as_object().map_or(0, Object::gaps))?;
    let mut size = Size {
        weight: VALUE_WEIGHT + CONTAINER_WEIGHT,
        height: 1,
    };
    let mut include = |child: &Json, key_weight: usize| {
        let child = measure_within(child, steps)?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_is_a_step_and_has_no_weight() {
        let mut object = Object::from_iter((0..100).map(|key| (key.to_string(), key)));
        (0..100).for_each(|key| drop(object.detach(&key.to_string())));
        let (size, steps) = measure_and_count(&object.into());
        assert_eq!((size.weight, steps), (VALUE_WEIGHT + CONTAINER_WEIGHT, 101));
    }
}
