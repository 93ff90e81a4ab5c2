//! A short JSON Patch from one value to another.
//!
//! At each place it takes the shorter of patching inside the value and replacing it, measured as JSON
//! text. The very shortest patch of an array would take quadratic time, so elements are aligned in one
//! pass. A value is read once for each level of the change above it, so time is linear in its size.

use std::collections::{HashMap, VecDeque};
use std::fmt::{Display, Write};

use crate::event::{JsonPatchOperation, Pointer};
use crate::value::{Array, Object};
use crate::{Json, Value};

/// The text of each operation around its path and value, with the comma after it.
const REPLACE: usize = r#"{"op":"replace","path":"","value":},"#.len();
const ADD: usize = r#"{"op":"add","path":"","value":},"#.len();
const REMOVE: usize = r#"{"op":"remove","path":""},"#.len();

/// How much longer a snapshot event is than a delta event, apart from what they carry.
const SNAPSHOT_EVENT: usize = "SNAPSHOTsnapshot".len() - "DELTAdelta[".len();

/// The operations that turn `old` into `new`, or `None` if a snapshot is shorter.
pub(super) fn patch(old: &Json, new: &Json) -> Option<Vec<JsonPatchOperation<'static>>> {
    let mut diff = Diff::default();
    if old != new {
        diff.inside(old, new, text_len(new) + SNAPSHOT_EVENT)?;
    }
    let operations = diff.operations.into_iter().map(|(path, operation)| {
        let path = Pointer::new(path).ok()?;
        let value = |json: &Json| Value::try_from(json.clone()).ok();
        Some(match operation {
            Operation::Add(json) => JsonPatchOperation::add(path, value(json)?),
            Operation::Replace(json) => JsonPatchOperation::replace(path, value(json)?),
            Operation::Remove => JsonPatchOperation::remove(path),
        })
    });
    operations.collect()
}

enum Operation<'j> {
    Add(&'j Json),
    Replace(&'j Json),
    Remove,
}

#[derive(Default)]
struct Diff<'j> {
    path: String,
    operations: Vec<(String, Operation<'j>)>,
    /// The length of `operations` as text.
    len: usize,
}

/// What becomes of the next element of an array.
#[derive(Clone, Copy, PartialEq)]
enum Edit {
    Keep,
    Change,
    Insert,
    Delete,
}

impl<'j> Diff<'j> {
    /// Patches or replaces a value that differs.
    fn change(&mut self, old: &Json, new: &'j Json) {
        let (count, len) = (self.operations.len(), self.len);
        let replacement = REPLACE + self.path_len() + text_len(new);
        if self.inside(old, new, len + replacement).is_none() {
            self.operations.truncate(count);
            self.len = len;
            self.push(Operation::Replace(new));
        }
    }

    /// Patches inside a container. It gives up as soon as the whole patch is longer than `max_len`.
    fn inside(&mut self, old: &Json, new: &'j Json, max_len: usize) -> Option<()> {
        match (old, new) {
            (Json::Object(old), Json::Object(new)) => self.members(old, new, max_len),
            (Json::Array(old), Json::Array(new)) => self.elements(old, new, max_len),
            _ => None,
        }
    }

    fn members(&mut self, old: &Object, new: &'j Object, max_len: usize) -> Option<()> {
        let removed = old.iter().filter(|(key, _)| !new.contains_key(key));
        let pairs = (new
            .iter()
            .map(|(key, value)| (key, old.get(key), Some(value))))
        .chain(removed.map(|(key, value)| (key, Some(value), None)));
        for (key, old, new) in pairs.filter(|(_, old, new)| old != new) {
            // JavaScript's patch libraries refuse a path through these.
            if matches!(key, "__proto__" | "prototype") {
                return None;
            }
            self.at(key.replace('~', "~0").replace('/', "~1"), old, new, max_len)?;
        }
        Some(())
    }

    fn elements(&mut self, old: &Array, new: &'j Array, max_len: usize) -> Option<()> {
        let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
        let ends = old.range(start..).rev().zip(new.range(start..).rev());
        let end = ends.take_while(|(a, b)| a == b).count();
        let (mut old, mut new) = (
            old.range(start..old.len() - end),
            new.range(start..new.len() - end),
        );
        let texts = [old.clone(), new.clone()].map(|it| Vec::from_iter(it.map(Json::to_string)));
        let mut index = start;
        for edit in edits(&texts[0], &texts[1]) {
            let old = (edit != Edit::Insert).then(|| old.next()).flatten();
            let new = (edit != Edit::Delete).then(|| new.next()).flatten();
            if edit != Edit::Keep && old != new {
                self.at(index, old, new, max_len)?;
            }
            index += usize::from(edit != Edit::Delete);
        }
        Some(())
    }

    fn at(
        &mut self,
        step: impl Display,
        old: Option<&Json>,
        new: Option<&'j Json>,
        max_len: usize,
    ) -> Option<()> {
        let parent = self.path.len();
        let _ = write!(self.path, "/{step}");
        match (old, new) {
            (Some(old), Some(new)) => self.change(old, new),
            (None, Some(new)) => self.push(Operation::Add(new)),
            (_, None) => self.push(Operation::Remove),
        }
        self.path.truncate(parent);
        (self.len <= max_len).then_some(())
    }

    /// The length of the path with its escapes.
    fn path_len(&self) -> usize {
        text_len(&Json::from(&*self.path)) - 2
    }

    fn push(&mut self, operation: Operation<'j>) {
        self.len += self.path_len()
            + match operation {
                Operation::Add(value) => ADD + text_len(value),
                Operation::Replace(value) => REPLACE + text_len(value),
                Operation::Remove => REMOVE,
            };
        self.operations.push((self.path.clone(), operation));
    }
}

/// The fewer edits of two ways: aligning equal elements, and comparing place by place, which does
/// better where many elements are alike.
fn edits(old: &[String], new: &[String]) -> Vec<Edit> {
    let by_place =
        (0..old.len().max(new.len())).map(|index| match (old.get(index), new.get(index)) {
            (Some(old), Some(new)) if old == new => Edit::Keep,
            (Some(_), Some(_)) => Edit::Change,
            (None, _) => Edit::Insert,
            (_, None) => Edit::Delete,
        });
    let count = |edits: &Vec<Edit>| edits.iter().filter(|it| **it != Edit::Keep).count();
    std::cmp::min_by_key(by_place.collect(), align(old, new), count)
}

/// Where two elements differ, the one that comes again sooner on the other side stays.
fn align(old: &[String], new: &[String]) -> Vec<Edit> {
    let (mut in_old, mut in_new) = (Places::of(old), Places::of(new));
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

/// The indices at which each text occurs.
struct Places<'t>(HashMap<&'t str, VecDeque<usize>>);

impl<'t> Places<'t> {
    fn of(texts: &'t [String]) -> Self {
        let mut places = HashMap::<_, VecDeque<_>>::new();
        for (index, text) in texts.iter().enumerate() {
            places.entry(&**text).or_default().push_back(index);
        }
        Self(places)
    }

    /// How far after `start` the text next occurs. `start` never goes back, so earlier places are dropped.
    fn distance(&mut self, text: &str, start: usize) -> Option<usize> {
        let places = self.0.get_mut(text)?;
        while *places.front()? < start {
            places.pop_front();
        }
        Some(places[0] - start)
    }
}

fn text_len(json: &Json) -> usize {
    json.to_string().len()
}
