//! Follows a JSON Pointer into open JSON.

use std::borrow::Cow;

use crate::Json;
use crate::event::Pointer;

pub(super) fn walk<'j, 's>(
    root: &'j mut Json,
    mut steps: impl Iterator<Item = Cow<'s, str>>,
) -> Option<&'j mut Json> {
    steps.try_fold(root, |json, step| match json {
        Json::Array(array) => array.get_mut(index(&step)?),
        other => other.get_mut(&step),
    })
}

/// What holds the place that `pointer` names, and the last step.
pub(super) fn parent<'j, 's>(
    root: &'j mut Json,
    pointer: &'s Pointer<'_>,
) -> Option<(&'j mut Json, Cow<'s, str>)> {
    let mut steps = pointer.steps();
    let holder = walk(root, steps.by_ref().take(depth(pointer).checked_sub(1)?))?;
    Some((holder, steps.next()?))
}

pub(super) fn depth(pointer: &Pointer<'_>) -> usize {
    pointer
        .as_str()
        .bytes()
        .filter(|&byte| byte == b'/')
        .count()
}

/// An array index has no sign and no leading zero.
pub(super) fn index(step: &str) -> Option<usize> {
    match step.as_bytes() {
        [b'0'] | [b'1'..=b'9', ..] => step.parse().ok(),
        _ => None,
    }
}
