//! A short JSON Patch from one value to another.
//!
//! It compares their encoded bytes, so it builds no tree and skips what is the same. At each place it
//! takes the shorter of patching inside the value and replacing it, measured as JSON text. A value is
//! read once for each level of the change above it, so time is linear in its size.

use std::cell::OnceCell;
use std::fmt::{Display, Write};
use std::iter;

use super::align::{Edit, edits};
use crate::Value;
use crate::event::{JsonPatchOperation, Pointer};
use crate::value::View;
use crate::value::binary::{Items, Members, Node};
use crate::value::text::print;

/// The text of each operation around its path and value, with the comma after it.
const REPLACE: usize = r#"{"op":"replace","path":"","value":},"#.len();
const ADD: usize = r#"{"op":"add","path":"","value":},"#.len();
const REMOVE: usize = r#"{"op":"remove","path":""},"#.len();

/// How much longer a snapshot event is than a delta event, apart from what they carry.
const SNAPSHOT_EVENT: usize = "SNAPSHOTsnapshot".len() - "DELTAdelta[".len();

/// The most encoded bytes for each byte of text, as in an array of zeros.
const BYTES_PER_TEXT: usize = 6;

/// The bytes of a `google.protobuf.Value`.
type Encoded<'v> = &'v [u8];

/// The operations that turn `old` into `new`, or `None` if a snapshot is shorter.
pub(super) fn patch(old: &Value<'_>, new: &Value<'_>) -> Option<Vec<JsonPatchOperation<'static>>> {
    let (old, new, mut diff) = (old.as_bytes(), new.as_bytes(), Diff::default());
    if old != new {
        diff.inside(old, &Replacement::new(new, SNAPSHOT_EVENT))?;
    }
    let operations = diff.operations.into_iter().map(|(path, operation)| {
        let path = Pointer::new(path).ok()?;
        let value = |value| Value::try_from(View::from(Node::of(value))).ok();
        Some(match operation {
            Operation::Add(new) => JsonPatchOperation::add(path, value(new)?),
            Operation::Replace(new) => JsonPatchOperation::replace(path, value(new)?),
            Operation::Remove => JsonPatchOperation::remove(path),
        })
    });
    operations.collect()
}

enum Operation<'v> {
    Add(Encoded<'v>),
    Replace(Encoded<'v>),
    Remove,
}

/// Sending a value whole, which a patch inside it has to beat.
struct Replacement<'v> {
    value: Encoded<'v>,
    /// How long the patch would be, without the value.
    overhead: usize,
    /// A large value is printed only if the patch grows long enough to come near it.
    text_len: OnceCell<usize>,
}

impl<'v> Replacement<'v> {
    fn new(value: Encoded<'v>, overhead: usize) -> Self {
        Self {
            value,
            overhead,
            text_len: OnceCell::new(),
        }
    }

    fn is_shorter_than(&self, len: usize) -> bool {
        len > self.overhead + self.value.len() / BYTES_PER_TEXT && len > self.len()
    }

    fn len(&self) -> usize {
        self.overhead + self.text_len.get_or_init(|| text_len(Node::of(self.value)))
    }
}

#[derive(Default)]
struct Diff<'v> {
    path: String,
    operations: Vec<(String, Operation<'v>)>,
    /// The length of `operations` as text.
    len: usize,
}

impl<'v> Diff<'v> {
    /// Patches or replaces a value whose bytes differ.
    fn change(&mut self, old: Encoded<'_>, new: Encoded<'v>) {
        let count = self.operations.len();
        let whole = Replacement::new(new, self.len + REPLACE + self.path_len());
        if self.inside(old, &whole).is_none() {
            self.operations.truncate(count);
            self.len = whole.len();
            (self.operations).push((self.path.clone(), Operation::Replace(new)));
        }
    }

    /// Patches inside a container. It gives up as soon as replacing that is shorter.
    fn inside(&mut self, old: Encoded<'_>, whole: &Replacement<'v>) -> Option<()> {
        match (Node::of(old), Node::of(whole.value)) {
            (Node::Object(old), Node::Object(new)) => {
                pair_members(old, new, |key, old, new| self.member(key, old, new, whole))
            }
            (Node::Array(old), Node::Array(new)) => self.elements(Items(old), Items(new), whole),
            _ => None,
        }
    }

    fn member(
        &mut self,
        key: &[u8],
        old: Option<Encoded<'_>>,
        new: Option<Encoded<'v>>,
        whole: &Replacement<'_>,
    ) -> Option<()> {
        if old == new {
            return Some(());
        }
        // JavaScript's patch libraries refuse a path through these.
        let key = str::from_utf8(key).ok();
        let key = key.filter(|key| !matches!(*key, "__proto__" | "prototype"))?;
        self.at(key.replace('~', "~0").replace('/', "~1"), old, new, whole)
    }

    fn elements(
        &mut self,
        mut old: Items<'_>,
        mut new: Items<'v>,
        whole: &Replacement<'_>,
    ) -> Option<()> {
        let mut index = Items::skip_common(&mut old, &mut new);
        // Most often one element has changed, and then the rest need not be walked.
        let (mut old_rest, mut new_rest) = (old.clone(), new.clone());
        if let (Some(old), Some(new)) = (old_rest.next_encoded(), new_rest.next_encoded())
            && old_rest.0 == new_rest.0
        {
            return self.at(index, Some(old), Some(new), whole);
        }
        let old = Vec::from_iter(iter::from_fn(|| old.next_encoded()));
        let new = Vec::from_iter(iter::from_fn(|| new.next_encoded()));
        let is_same = |(old, new): &(&&[u8], &&[u8])| old == new || is_equal(old, new);
        let start = old.iter().zip(&new).take_while(is_same).count();
        let (old, new) = (&old[start..], &new[start..]);
        let ends = old.iter().rev().zip(new.iter().rev());
        let end = ends.take_while(is_same).count();
        let (old, new) = (&old[..old.len() - end], &new[..new.len() - end]);
        let edits = edits(old, new);
        let (mut old, mut new) = (old.iter().copied(), new.iter().copied());
        index += start;
        for edit in edits {
            let old = (edit != Edit::Insert).then(|| old.next()).flatten();
            let new = (edit != Edit::Delete).then(|| new.next()).flatten();
            if edit != Edit::Keep {
                self.at(index, old, new, whole)?;
            }
            index += usize::from(edit != Edit::Delete);
        }
        Some(())
    }

    fn at(
        &mut self,
        step: impl Display,
        old: Option<Encoded<'_>>,
        new: Option<Encoded<'v>>,
        whole: &Replacement<'_>,
    ) -> Option<()> {
        let parent = self.path.len();
        let _ = write!(self.path, "/{step}");
        match (old, new) {
            (Some(old), Some(new)) => self.change(old, new),
            (None, Some(new)) => self.push(Operation::Add(new), ADD + text_len(Node::of(new))),
            (_, None) => self.push(Operation::Remove, REMOVE),
        }
        self.path.truncate(parent);
        (!whole.is_shorter_than(self.len)).then_some(())
    }

    /// The length of the path with its escapes.
    fn path_len(&self) -> usize {
        text_len(Node::String(self.path.as_bytes())) - 2
    }

    fn push(&mut self, operation: Operation<'v>, len: usize) {
        self.len += self.path_len() + len;
        self.operations.push((self.path.clone(), operation));
    }
}

/// Visits each key of two objects with its value in either, until `visit` gives `None`.
fn pair_members<'o, 'n>(
    old: &'o [u8],
    new: &'n [u8],
    mut visit: impl FnMut(&[u8], Option<Encoded<'o>>, Option<Encoded<'n>>) -> Option<()>,
) -> Option<()> {
    let (mut old, mut new) = (Members(old), Members(new));
    let mut old = iter::from_fn(|| old.next_encoded()).peekable();
    let mut new = iter::from_fn(|| new.next_encoded()).peekable();
    // A type gives its members in the same order each time, so this loop usually takes them all.
    while let Some(&(key, value)) = new.peek()
        && let Some((_, former)) = old.next_if(|it| it.0 == key)
    {
        visit(key, Some(former), Some(value))?;
        new.next();
    }
    let mut rest = Vec::from_iter(old.map(|(key, value)| (key, Some(value))));
    rest.sort_unstable_by_key(|it| it.0);
    for (key, value) in new {
        let place = rest.binary_search_by_key(&key, |it| it.0).ok();
        visit(key, place.and_then(|at| rest[at].1.take()), Some(value))?;
    }
    let mut removed = rest.into_iter().filter(|(_, value)| value.is_some());
    removed.try_for_each(|(key, value)| visit(key, value, None))
}

/// Whether two values differ at most in the order of their keys, as the client's and a type's may.
fn is_equal(old: Encoded<'_>, new: Encoded<'_>) -> bool {
    match (Node::of(old), Node::of(new)) {
        _ if old.len() != new.len() => false,
        (Node::Object(old), Node::Object(new)) => {
            pair_members(old, new, |_, old, new| is_equal(old?, new?).then_some(())).is_some()
        }
        (Node::Array(old), Node::Array(new)) => {
            let (mut old, mut new) = (Items(old), Items(new));
            iter::from_fn(|| old.next_encoded())
                .all(|old| new.next_encoded().is_some_and(|new| is_equal(old, new)))
        }
        _ => old == new,
    }
}

fn text_len(value: Node<'_>) -> usize {
    let mut text = Vec::with_capacity(128);
    print::value(&mut text, value);
    text.len()
}
