//! Estimates what open JSON takes in memory, and frees the capacity that the estimate leaves out.

use std::mem;

use crate::Json;
use crate::value::{Object, View};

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

impl Size {
    const CONTAINER: Self = Self {
        weight: VALUE_WEIGHT + CONTAINER_WEIGHT,
        height: 1,
    };

    fn of_scalar(text: Option<&str>) -> Self {
        let weight = VALUE_WEIGHT + text.map_or(0, str::len);
        Self { weight, height: 0 }
    }

    fn with_child(self, key: Option<&str>, child: Self) -> Self {
        Self {
            weight: self.weight + key.map_or(0, |key| KEY_WEIGHT + key.len()) + child.weight,
            height: self.height.max(child.height + 1),
        }
    }
}

/// The size that an encoded value would have as a tree.
pub(super) fn measure_encoded(value: View<'_>) -> Size {
    match value {
        View::Array(elements) => elements.fold(Size::CONTAINER, |size, child| {
            size.with_child(None, measure_encoded(child))
        }),
        View::Object(entries) => entries.fold(Size::CONTAINER, |size, (key, child)| {
            size.with_child(Some(key), measure_encoded(child))
        }),
        View::Integer(digits) => Size::of_scalar(Some(digits)),
        scalar => Size::of_scalar(scalar.as_str()),
    }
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
    match json {
        Json::Array(array) => array.iter().try_fold(Size::CONTAINER, |size, child| {
            Some(size.with_child(None, measure_within(child, steps)?))
        }),
        Json::Object(object) => object
            .iter()
            .try_fold(Size::CONTAINER, |size, (key, child)| {
                Some(size.with_child(Some(key), measure_within(child, steps)?))
            }),
        Json::Number(number) => Some(Size::of_scalar(number.literal())),
        scalar => Some(Size::of_scalar(scalar.as_str())),
    }
}

/// Unlike a clone, it has none of the original's spare capacity.
pub(super) fn compact_copy(json: &Json) -> Json {
    match json {
        Json::Array(array) => Json::Array(array.iter().map(compact_copy).collect()),
        Json::Object(object) => {
            compact_object(object.iter().map(|(key, it)| (key, compact_copy(it))))
        }
        scalar => scalar.clone(),
    }
}

/// Removals leave spare capacity in arrays and objects that no weight accounts for. This frees it.
pub(super) fn compact(json: &mut Json) {
    match json {
        Json::Array(array) => {
            // Some capacity stays, so that a queue is not moved by its next element.
            array.shrink_to(2 * array.len());
            array.iter_mut().for_each(compact);
        }
        Json::Object(object) => {
            object.iter_mut().for_each(|(_, it)| compact(it));
            *json = compact_object(mem::take(object));
        }
        _ => {}
    }
}

fn compact_object<K: Into<String>>(members: impl IntoIterator<Item = (K, Json)>) -> Json {
    let mut object = Object::from_iter(members);
    object.shrink_to_fit();
    object.into()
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
