//! JSON Patch (RFC 6902), in place and all or nothing.
//!
//! A log of how to undo each step stands in for a copy of the document, and keeps the order of keys.

use std::mem;

use super::budget::Budget;
use super::pointers::{depth, index, parent, walk};
use super::size::{
    KEY_WEIGHT, Size, compact_copy, measure, measure_and_count, measure_encoded, measure_within,
};
use crate::event::{JsonPatchOperation, Pointer};
use crate::value::{Array, View};
use crate::{Error, Excerpt, Json, Limit, PatchFault};

/// A moved value with more values in it than this is not looked into, if that can be avoided.
const SMALL_VALUE: usize = 64;
/// The work of one step in measuring, where copying a byte is 1.
const STEP_WORK: usize = 8;

pub(super) enum Fault {
    /// The patch does not fit the document, at this pointer.
    Unfit(PatchFault, Excerpt),
    Limit(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Limit(error)
    }
}

pub(super) struct Transaction<'t, 'p> {
    root: &'t mut Json,
    size: &'t mut Size,
    budget: Budget<'t>,
    log: Vec<(&'p Pointer<'p>, Undo)>,
    /// The value that is between two places.
    in_hand: Json,
    /// The weight of all that was added. What was removed is still in the log.
    added: usize,
    height: usize,
}

enum Undo {
    Replaced(Json),
    /// A member at the end of an object, or an element at this index.
    Added(usize),
    Removed {
        /// The object's slot, or the array's index.
        at: usize,
        key: Option<String>,
        /// `None` if it was moved, so that undoing the next step finds it.
        value: Option<Json>,
    },
}

impl<'t, 'p> Transaction<'t, 'p> {
    pub fn new(root: &'t mut Json, size: &'t mut Size, budget: Budget<'t>) -> Self {
        let height = size.height;
        Self {
            root,
            size,
            budget,
            log: Vec::new(),
            in_hand: Json::Null,
            added: 0,
            height,
        }
    }

    /// Gives the index of the operation that failed, if one did. Then roll back, or else commit.
    pub fn run(
        &mut self,
        operations: &'p [JsonPatchOperation<'p>],
        must_stay_object: bool,
    ) -> Result<(), (usize, Fault)> {
        for (index, operation) in operations.iter().enumerate() {
            self.budget.debt.repay();
            self.apply(operation).map_err(|fault| (index, fault))?;
        }
        if must_stay_object && self.root.as_object().is_none() {
            let last = operations.len().saturating_sub(1);
            return Err((last, unfit(PatchFault::NotAnObject, &Pointer::ROOT)));
        }
        Ok(())
    }

    /// Gives the number of gaps that the patch leaves.
    pub fn commit(self) -> usize {
        let (mut removed, mut gaps) = (0, 0);
        for (_, undo) in &self.log {
            match undo {
                Undo::Added(_) => {}
                Undo::Replaced(former) => removed += measure(former).weight,
                Undo::Removed { key, value, .. } => {
                    gaps += 1;
                    removed += key.as_ref().map_or(0, |key| KEY_WEIGHT + key.len());
                    removed += value.as_ref().map_or(0, |value| measure(value).weight);
                }
            }
        }
        *self.size = Size {
            weight: self.size.weight + self.added - removed,
            height: self.height,
        };
        gaps
    }

    /// Gives the number of gaps that undoing the patch leaves.
    pub fn roll_back(mut self) -> usize {
        let mut gaps = 0;
        while let Some((pointer, undo)) = self.log.pop() {
            gaps += usize::from(matches!(undo, Undo::Added(_)));
            self.undo(pointer, undo)
                .expect("the document is as this step left it");
        }
        gaps
    }

    fn apply(&mut self, operation: &'p JsonPatchOperation<'p>) -> Result<(), Fault> {
        match operation {
            JsonPatchOperation::Add(it) => {
                self.admit(measure_encoded(it.value.view()), &it.path)?;
                self.in_hand = Json::from(&it.value);
                self.add(&it.path)
            }
            JsonPatchOperation::Replace(it) => {
                self.find(&it.path)?;
                self.admit(measure_encoded(it.value.view()), &it.path)?;
                self.replace(&it.path, Json::from(&it.value))
            }
            JsonPatchOperation::Remove(it) if it.path == Pointer::ROOT => {
                self.admit(measure(&Json::Null), &it.path)?;
                self.replace(&it.path, Json::Null)
            }
            JsonPatchOperation::Remove(it) => self.remove(&it.path, false),
            JsonPatchOperation::Copy(it) => {
                let (size, steps) = measure_and_count(self.find(&it.from)?);
                self.budget.copy(size.weight + steps)?;
                self.admit(size, &it.path)?;
                self.in_hand = compact_copy(self.find(&it.from)?);
                self.add(&it.path)
            }
            JsonPatchOperation::Move(it) => self.relocate(&it.from, &it.path),
            JsonPatchOperation::Test(it) => match equals(it.value.view(), self.find(&it.path)?) {
                true => Ok(()),
                false => Err(unfit(PatchFault::TestFailed, &it.path)),
            },
        }
    }

    fn relocate(&mut self, from: &'p Pointer<'p>, to: &'p Pointer<'p>) -> Result<(), Fault> {
        self.find(from)?;
        match to.as_str().strip_prefix(from.as_str()) {
            Some("") => return Ok(()),
            Some(rest) if rest.starts_with('/') => return Err(unfit(PatchFault::IntoItself, from)),
            _ => {}
        }
        self.remove(from, true)?;
        if depth(to) > depth(from) {
            let height = self.height_in_hand(depth(from), depth(to))?;
            self.admit(Size { weight: 0, height }, to)?;
        }
        self.add(to)
    }

    /// An upper bound, which is exact if it matters. A large value is taken to be as high as it
    /// could be, so it is measured only when such guesses add up to the limit.
    fn height_in_hand(&mut self, old_depth: usize, new_depth: usize) -> Result<usize, Error> {
        if let Some(size) = measure_within(&self.in_hand, &mut { SMALL_VALUE }) {
            return Ok(size.height);
        }
        let guess = self.height.saturating_sub(old_depth);
        if new_depth + guess <= self.budget.limits.max_depth() {
            return Ok(guess);
        }
        let (size, steps) = measure_and_count(&self.in_hand);
        self.budget.copy(steps * STEP_WORK)?;
        // Correcting the guesses is worth it only when the rest costs no more than the value did.
        if size.weight >= self.size.weight / 2 {
            let (rest, steps) = measure_and_count(self.root);
            self.budget.copy(steps * STEP_WORK)?;
            self.height = rest.height;
        }
        Ok(size.height)
    }

    fn admit(&mut self, size: Size, at: &Pointer<'_>) -> Result<(), Fault> {
        let holder = parent(self.root, at).map(|(holder, _)| holder);
        if depth(at) > 0 && !matches!(holder, Some(Json::Object(_) | Json::Array(_))) {
            return Err(unfit(PatchFault::NoPlace, at));
        }
        let (limits, height) = (&self.budget.limits, depth(at) + size.height);
        // A scalar adds no level.
        if size.height > 0 {
            limits.admit(Limit::Depth, height)?;
            self.height = self.height.max(height);
        }
        self.added += size.weight;
        Ok(limits.admit(Limit::RetainedBytes, self.budget.retained + self.added)?)
    }

    fn find(&mut self, pointer: &Pointer<'_>) -> Result<&mut Json, Fault> {
        walk(self.root, pointer.steps()).ok_or_else(|| unfit(PatchFault::NoValue, pointer))
    }

    fn replace(&mut self, pointer: &'p Pointer<'p>, value: Json) -> Result<(), Fault> {
        let former = mem::replace(self.find(pointer)?, value);
        self.log.push((pointer, Undo::Replaced(former)));
        Ok(())
    }

    /// Puts down the value in hand, which stays there on failure.
    fn add(&mut self, pointer: &'p Pointer<'p>) -> Result<(), Fault> {
        let no_place = || unfit(PatchFault::NoPlace, pointer);
        let undo = match parent(self.root, pointer) {
            None if pointer.as_str().is_empty() => {
                Undo::Replaced(mem::replace(self.root, mem::take(&mut self.in_hand)))
            }
            Some((Json::Object(object), key)) => {
                let key_weight = KEY_WEIGHT + key.len();
                match object.insert(key, mem::take(&mut self.in_hand)) {
                    Some(former) => Undo::Replaced(former),
                    None => {
                        self.added += key_weight;
                        Undo::Added(0)
                    }
                }
            }
            Some((Json::Array(array), step)) => {
                let at = if step == "-" {
                    Some(array.len())
                } else {
                    index(&step)
                };
                let at = at.filter(|&at| at <= array.len()).ok_or_else(no_place)?;
                self.budget.shift(shifted(array, at))?;
                array.insert(at, mem::take(&mut self.in_hand));
                Undo::Added(at)
            }
            _ => return Err(no_place()),
        };
        self.log.push((pointer, undo));
        Ok(())
    }

    fn remove(&mut self, pointer: &'p Pointer<'p>, into_hand: bool) -> Result<(), Fault> {
        let removed = match parent(self.root, pointer) {
            Some((Json::Object(object), key)) => object
                .detach(&key)
                .map(|(at, key, value)| (at, Some(key), value)),
            Some((Json::Array(array), step)) => match index(&step) {
                Some(at) => {
                    self.budget.shift(shifted(array, at))?;
                    array.remove(at).map(|value| (at, None, value))
                }
                None => None,
            },
            _ => None,
        };
        let (at, key, value) = removed.ok_or_else(|| unfit(PatchFault::NoValue, pointer))?;
        let mut value = Some(value);
        self.in_hand = value.take_if(|_| into_hand).unwrap_or_default();
        self.log.push((pointer, Undo::Removed { at, key, value }));
        Ok(())
    }

    fn undo(&mut self, pointer: &Pointer<'_>, undo: Undo) -> Option<()> {
        match undo {
            Undo::Replaced(former) => {
                self.in_hand = mem::replace(walk(self.root, pointer.steps())?, former)
            }
            Undo::Added(at) => {
                self.in_hand = match parent(self.root, pointer)?.0 {
                    Json::Object(object) => object.pop()?,
                    array => array.as_array_mut()?.remove(at)?,
                }
            }
            Undo::Removed { at, key, value } => {
                let value = value.unwrap_or_else(|| mem::take(&mut self.in_hand));
                match parent(self.root, pointer)?.0 {
                    Json::Object(object) => object.reattach(at, key?, value),
                    array => array.as_array_mut()?.insert(at, value),
                }
            }
        }
        Some(())
    }
}

/// Builds no tree of `value`, which could be many times larger than the document.
fn equals(value: View<'_>, json: &Json) -> bool {
    match (value, json) {
        (View::Array(elements), Json::Array(array)) => {
            elements.clone().count() == array.len()
                && elements.zip(array).all(|(value, json)| equals(value, json))
        }
        (View::Object(mut entries), Json::Object(object)) => {
            entries.clone().count() == object.len()
                && entries
                    .all(|(key, value)| object.get(key).is_some_and(|json| equals(value, json)))
        }
        (View::Array(_) | View::Object(_), _) => false,
        (scalar, json) => Json::from(scalar) == *json,
    }
}

/// How many elements move when one comes or goes at this index.
fn shifted(array: &Array, at: usize) -> usize {
    at.min(array.len().saturating_sub(at))
}

fn unfit(cause: PatchFault, pointer: &Pointer<'_>) -> Fault {
    Fault::Unfit(cause, Excerpt::new(pointer.as_str()))
}
