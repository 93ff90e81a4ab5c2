//! Where the serializer writes: a value's canonical bytes, or JSON text.

use std::cell::Cell;

use super::single;
use crate::value::Value;
use crate::value::binary::{self, ARRAY, Builder, Container, Key, KeyOrder, Node, Place, Prints};
use crate::value::text::print;

/// A [`Place`] whose kind is known from its type, so that the code for a value has no branch on it.
pub(super) trait At: Copy {
    fn get(&self) -> Place<'_>;
}

#[derive(Clone, Copy)]
pub(super) struct Root;

#[derive(Clone, Copy)]
pub(super) struct Item;

impl At for Root {
    #[inline(always)]
    fn get(&self) -> Place<'_> {
        Place::Root
    }
}

impl At for Item {
    #[inline(always)]
    fn get(&self) -> Place<'_> {
        Place::Item
    }
}

impl At for Key<'_> {
    #[inline(always)]
    fn get(&self) -> Place<'_> {
        Place::Member(*self)
    }
}

/// Each method that takes `depth` is told how many objects and arrays are open.
pub(super) trait Output {
    /// An object or array that is open.
    type Container;
    /// What is known of an open object's keys.
    type Keys;

    /// `node` must be a scalar.
    fn add(&mut self, place: Place<'_>, node: Node<'_>);

    /// `value` must be within ±2^53.
    fn add_integer(&mut self, place: Place<'_>, value: i64);

    /// `value` must be finite.
    fn add_f32(&mut self, place: Place<'_>, value: f32);

    fn open(&mut self, place: Place<'_>, kind: u8) -> Self::Container;

    fn close(&mut self, container: Self::Container);

    fn open_keys(&self) -> Self::Keys;

    fn note_key(&mut self, keys: &mut Self::Keys, key: Key<'_>, depth: usize);

    fn close_keys(&mut self, keys: Self::Keys, depth: usize);
}

#[derive(Default)]
pub(super) struct Encoded {
    builder: Builder,
    prints: Prints,
    /// The depth of the deepest object with a key that is repeated or out of the official order.
    unordered_depth: usize,
}

thread_local! {
    /// Allocating its buffers anew would take a third of the time of a small value.
    static SPARE: Cell<Option<Encoded>> = const { Cell::new(None) };
}

impl Encoded {
    /// Larger buffers become the value, and are not kept.
    const SPARE_BYTES: usize = 32 << 10;

    #[inline]
    pub(super) fn new() -> Self {
        SPARE
            .try_with(Cell::take)
            .ok()
            .flatten()
            .unwrap_or_default()
    }

    pub(super) fn into_value(mut self) -> Value<'static> {
        let depth = std::mem::take(&mut self.unordered_depth);
        let capacity = self.builder.capacity() + self.prints.capacity() * size_of::<u64>();
        let value = if capacity > Self::SPARE_BYTES {
            self.builder.into_value()
        } else {
            let value = self.builder.finish(None);
            self.builder.clear();
            // This fails only while the thread is ending.
            let _ = SPARE.try_with(|spare| spare.set(Some(self)));
            value
        };
        match depth {
            0 => value,
            _ => binary::reorder(&value, depth),
        }
    }
}

impl Output for Encoded {
    type Container = Container;
    type Keys = KeyOrder;

    #[inline(always)]
    fn add(&mut self, place: Place<'_>, node: Node<'_>) {
        self.builder.add(place, node);
    }

    #[inline(always)]
    fn add_integer(&mut self, place: Place<'_>, value: i64) {
        self.add(place, Node::Number(value as f64));
    }

    #[inline(always)]
    fn add_f32(&mut self, place: Place<'_>, value: f32) {
        self.add(place, Node::Number(single::widen(value)));
    }

    #[inline(always)]
    fn open(&mut self, place: Place<'_>, kind: u8) -> Container {
        self.builder.open(place, kind)
    }

    #[inline(always)]
    fn close(&mut self, container: Container) {
        self.builder.close(container);
    }

    #[inline(always)]
    fn open_keys(&self) -> KeyOrder {
        KeyOrder::open(&self.prints)
    }

    #[inline(always)]
    fn note_key(&mut self, keys: &mut KeyOrder, key: Key<'_>, depth: usize) {
        // An object that will be reordered in any case need not be checked.
        if depth > self.unordered_depth && keys.admit(&mut self.prints, key).is_none() {
            self.unordered_depth = depth;
        }
    }

    #[inline(always)]
    fn close_keys(&mut self, keys: KeyOrder, depth: usize) {
        if keys.close(&mut self.prints).is_none() {
            self.unordered_depth = self.unordered_depth.max(depth);
        }
    }
}

/// Keys stay as they were given, since whoever reads the text puts them in order.
pub(super) struct Text(pub Vec<u8>);

impl Text {
    /// Every part of a container begins with a comma, and the first becomes the bracket.
    #[inline(always)]
    fn at(&mut self, place: Place<'_>) -> &mut Vec<u8> {
        match place {
            Place::Root => {}
            Place::Item => self.0.push(b','),
            Place::Member(key) => print::key(&mut self.0, key),
        }
        &mut self.0
    }
}

impl Output for Text {
    /// Where its content starts, and its brackets.
    type Container = (usize, [u8; 2]);
    type Keys = ();

    #[inline(always)]
    fn add(&mut self, place: Place<'_>, node: Node<'_>) {
        let out = self.at(place);
        match node {
            Node::Null => out.extend_from_slice(b"null"),
            Node::Bool(value) => print::boolean(out, value),
            Node::Number(value) => print::double(out, value),
            Node::String(text) => print::string(out, text),
            other => print::value(out, other),
        }
    }

    #[inline(always)]
    fn add_integer(&mut self, place: Place<'_>, value: i64) {
        print::integer(self.at(place), value);
    }

    #[inline]
    fn add_f32(&mut self, place: Place<'_>, value: f32) {
        // Neither width has an exponent here, so the fraction looks as its double would.
        if (1e-4..1e6).contains(&value.abs()) && value != value as i32 as f32 {
            let mut buffer = zmij::Buffer::new();
            (self.at(place)).extend_from_slice(buffer.format_finite(value).as_bytes());
        } else {
            self.add(place, Node::Number(single::widen(value)));
        }
    }

    #[inline(always)]
    fn open(&mut self, place: Place<'_>, kind: u8) -> Self::Container {
        let brackets = if kind == ARRAY { *b"[]" } else { *b"{}" };
        (self.at(place).len(), brackets)
    }

    #[inline(always)]
    fn close(&mut self, (start, brackets): Self::Container) {
        print::enclose(&mut self.0, start, brackets);
    }

    fn open_keys(&self) {}

    #[inline(always)]
    fn note_key(&mut self, (): &mut (), _: Key<'_>, _: usize) {}

    #[inline(always)]
    fn close_keys(&mut self, (): (), _: usize) {}
}
