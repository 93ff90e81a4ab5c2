//! Aligns the elements of two arrays in one pass. The very best alignment would take quadratic time.

use std::collections::HashMap;

/// What becomes of the next element of an array.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Edit {
    Keep,
    Change,
    Insert,
    Delete,
}

/// The fewer edits of two ways: aligning equal elements, and comparing place by place, which does
/// better where many elements are alike.
pub(super) fn edits(old: &[&[u8]], new: &[&[u8]]) -> Vec<Edit> {
    let edit_at = |index| match (old.get(index), new.get(index)) {
        (Some(old), Some(new)) if old == new => Edit::Keep,
        (Some(_), Some(_)) => Edit::Change,
        (None, _) => Edit::Insert,
        (_, None) => Edit::Delete,
    };
    let by_place = Vec::from_iter((0..old.len().max(new.len())).map(edit_at));
    let count = |edits: &Vec<Edit>| edits.iter().filter(|it| **it != Edit::Keep).count();
    if count(&by_place) <= old.len().abs_diff(new.len()).max(1) {
        return by_place;
    }
    // If the length is the same, what still stands in its place is unlikely to have moved. Leaving
    // it out makes a few changed rows cost no more than comparing the others.
    let may_have_moved = |index: usize| old.len() != new.len() || by_place[index] != Edit::Keep;
    let places = [old, new].map(|elements| Places::of(elements, may_have_moved));
    let aligned = align(old, new, places);
    std::cmp::min_by_key(by_place, aligned, count)
}

/// Where two elements differ, the one that comes again sooner on the other side stays.
fn align(old: &[&[u8]], new: &[&[u8]], [mut in_old, mut in_new]: [Places<'_>; 2]) -> Vec<Edit> {
    let (mut from, mut to, mut edits) = (0, 0, Vec::new());
    loop {
        let edit = match (old.get(from), new.get(to)) {
            (None, None) => return edits,
            (Some(_), None) => Edit::Delete,
            (None, Some(_)) => Edit::Insert,
            (Some(old), Some(new)) if old == new => Edit::Keep,
            (Some(old), Some(new)) => {
                match (in_new.distance(old, to), in_old.distance(new, from)) {
                    (None, None) => Edit::Change,
                    (Some(inserts), Some(deletes)) if inserts < deletes => Edit::Insert,
                    (Some(_), None) => Edit::Insert,
                    (_, Some(_)) => Edit::Delete,
                }
            }
        };
        from += usize::from(edit != Edit::Insert);
        to += usize::from(edit != Edit::Delete);
        edits.push(edit);
    }
}

/// The indices at which each element occurs.
struct Places<'v> {
    first: HashMap<&'v [u8], usize>,
    /// For each index, the next one with an equal element.
    next: Vec<Option<usize>>,
}

impl<'v> Places<'v> {
    fn of(elements: &[&'v [u8]], is_wanted: impl Fn(usize) -> bool) -> Self {
        let (mut first, mut next) = (HashMap::new(), vec![None; elements.len()]);
        for index in (0..elements.len()).rev().filter(|&index| is_wanted(index)) {
            next[index] = first.insert(elements[index], index);
        }
        Self { first, next }
    }

    /// How far after `start` the element next occurs. `start` never goes back, so earlier places
    /// are dropped.
    fn distance(&mut self, element: &[u8], start: usize) -> Option<usize> {
        let place = self.first.get_mut(element)?;
        while *place < start {
            *place = self.next[*place]?;
        }
        Some(*place - start)
    }
}
