//! Writes a value whose sizes are not known ahead, in linear time.
//!
//! Each length gets one byte. Those that turn out longer are noted, and one last pass makes room
//! for them all. Moving the bytes at each container's end would cost depth times size.

use std::borrow::Cow;

use bumpalo::Bump;

use super::{BOOL, ENTRY_KEY, ENTRY_VALUE, ITEM, Key, NULL, NUMBER, Node, STRING};
use crate::value::span::{self, Span};
use crate::varint;

/// A note takes 16 bytes, and a few bytes of input can need three. Past this many, a length of two
/// bytes gets its room at once, which moves less than 16 KiB.
const MANY_LENGTHS: usize = 1 << 16;

/// The most that comes before a value whose lengths are all one byte, and the most that such a value has.
const SHORT_PLACE: usize = 6 + span::KEY;
const SHORT_VALUE: usize = 2 + span::TEXT;

/// Where a value goes.
#[derive(Clone, Copy)]
pub(crate) enum Place<'k> {
    Root,
    Item,
    Member(Key<'k>),
}

#[derive(Debug, Default)]
pub(crate) struct Builder {
    bytes: Vec<u8>,
    /// The lengths that are open or need more than one byte, in the order of their offsets.
    lengths: Vec<Length>,
    /// How many bytes the last pass will add.
    growth: usize,
}

#[derive(Debug)]
struct Length {
    offset: usize,
    /// The length once it is closed. Until then, the builder's growth when it was opened.
    value: usize,
}

/// The lengths that a container has open: its own, and up to two of its place.
pub(crate) struct Container(std::ops::Range<usize>);

/// One of several values in a builder, or the end of one.
#[derive(Clone, Copy)]
pub(crate) struct Part {
    start: usize,
    end: usize,
    /// The index of its first length, if it has any.
    first_length: usize,
    size: usize,
}

impl Part {
    /// How many bytes it has when it is finished.
    #[inline(always)]
    pub(crate) fn size(self) -> usize {
        self.size
    }
}

/// Where a builder stood before a value was added.
pub(crate) struct Mark {
    offset: usize,
    lengths: usize,
    growth: usize,
}

impl Builder {
    #[inline]
    pub(crate) fn clear(&mut self) {
        self.bytes.clear();
        self.lengths.clear();
        self.growth = 0;
    }

    pub(crate) fn capacity(&self) -> usize {
        self.bytes.capacity() + self.lengths.capacity() * size_of::<Length>()
    }

    /// Adds a value that is complete.
    #[inline(always)]
    pub(crate) fn add(&mut self, place: Place<'_>, node: Node<'_>) {
        let is_added = match node {
            Node::Null => self.add_short::<{ SHORT_PLACE + 2 }>(place, 2, |room| {
                room[..2].copy_from_slice(&[NULL, 0]);
            }),
            Node::Bool(value) => self.add_short::<{ SHORT_PLACE + 2 }>(place, 2, |room| {
                room[..2].copy_from_slice(&[BOOL, value.into()]);
            }),
            Node::Number(value) => self.add_short::<{ SHORT_PLACE + 9 }>(place, 9, |room| {
                room[0] = NUMBER;
                room[1..9].copy_from_slice(&value.to_le_bytes());
            }),
            Node::String(text) if text.len() <= span::TEXT => {
                self.add_short_string(place, text.len(), text)
            }
            _ => false,
        };
        if !is_added {
            self.add_any(place, node);
        }
    }

    #[inline(always)]
    pub(crate) fn add_string(&mut self, place: Place<'_>, text: Span<'_>) {
        match text.window::<{ span::TEXT }>() {
            Some(window) if self.add_short_string(place, text.len(), window) => {}
            _ => self.add_any(place, Node::String(text.bytes())),
        }
    }

    /// The string is the first `len` of `bytes`.
    #[inline(always)]
    fn add_short_string(&mut self, place: Place<'_>, len: usize, bytes: &[u8]) -> bool {
        self.add_short::<{ SHORT_PLACE + SHORT_VALUE }>(place, 2 + len, |room| {
            room[..2].copy_from_slice(&[STRING, len as u8]);
            room[2..][..bytes.len()].copy_from_slice(bytes);
        })
    }

    /// Adds a short value of `size` bytes in one step, unless its key is long or empty. `ROOM` is
    /// enough for its place and for all that `write` writes.
    #[inline(always)]
    fn add_short<const ROOM: usize>(
        &mut self,
        place: Place<'_>,
        size: usize,
        write: impl FnOnce(&mut [u8]),
    ) -> bool {
        if matches!(place, Place::Member(key) if !key.is_short()) {
            return false;
        }
        let start = self.bytes.len();
        self.bytes.extend_from_slice(&[0; ROOM]);
        let Some(room) = self.bytes.last_chunk_mut::<ROOM>() else {
            return false;
        };
        let before = match place {
            Place::Root => 0,
            Place::Item => {
                room[..2].copy_from_slice(&[ITEM, size as u8]);
                2
            }
            Place::Member(key) => {
                let len = key.bytes.len();
                room[..4].copy_from_slice(&[ITEM, (4 + len + size) as u8, ENTRY_KEY, len as u8]);
                room[4..][..span::KEY].copy_from_slice(&key.word.to_le_bytes());
                room[4 + len..][..2].copy_from_slice(&[ENTRY_VALUE, size as u8]);
                6 + len
            }
        };
        write(&mut room[before..]);
        self.bytes.truncate(start + before + size);
        true
    }

    #[inline(never)]
    fn add_any(&mut self, place: Place<'_>, node: Node<'_>) {
        let size = node.size();
        match place {
            Place::Root => {}
            Place::Item => self.header(ITEM, size),
            Place::Member(key) => {
                let key_size = match key.bytes.len() {
                    0 => 0,
                    len => 1 + varint::delimited_size(len),
                };
                self.header(ITEM, key_size + 1 + varint::delimited_size(size));
                self.key(key);
                self.header(ENTRY_VALUE, size);
            }
        }
        node.put(&mut self.bytes);
    }

    /// Begins an `OBJECT` or an `ARRAY`.
    #[inline]
    pub(crate) fn open(&mut self, place: Place<'_>, kind: u8) -> Container {
        let first = self.lengths.len();
        match place {
            Place::Root => {}
            Place::Item => self.open_length(ITEM),
            Place::Member(key) => {
                self.open_length(ITEM);
                self.key(key);
                self.open_length(ENTRY_VALUE);
            }
        }
        self.open_length(kind);
        Container(first..self.lengths.len())
    }

    #[inline]
    pub(crate) fn close(&mut self, container: Container) {
        for index in container.0.rev() {
            let length = &mut self.lengths[index];
            length.value = self.bytes.len() - length.offset - 1 + self.growth - length.value;
            if length.value < 0x80 {
                self.bytes[length.offset] = length.value as u8;
                // Whatever it holds is shorter still, so it is the last one.
                self.lengths.pop();
            } else if index >= MANY_LENGTHS && length.value < 1 << 14 {
                // The same holds here.
                self.widen_last();
            } else {
                self.growth += varint::size(length.value as u64) - 1;
            }
        }
    }

    #[cold]
    fn widen_last(&mut self) {
        if let Some(Length { offset, value }) = self.lengths.pop() {
            self.bytes[offset] = value as u8 | 0x80;
            self.bytes.insert(offset + 1, (value >> 7) as u8);
        }
    }

    /// The finished bytes, with no second copy of them.
    pub(crate) fn into_bytes(self) -> Vec<u8> {
        let (mut bytes, mut growth) = (self.bytes, self.growth);
        let mut end = bytes.len();
        bytes.reserve_exact(growth);
        bytes.resize(end + growth, 0);
        for &Length { offset, value } in self.lengths.iter().rev() {
            bytes.copy_within(offset + 1..end, offset + 1 + growth);
            if value < 1 << 14 {
                growth -= 1;
                let length = [value as u8 | 0x80, (value >> 7) as u8];
                bytes[offset + growth..][..2].copy_from_slice(&length);
            } else {
                let (length, size) = varint::encode(value as u64);
                growth -= size - 1;
                bytes[offset + growth..][..size].copy_from_slice(&length[..size]);
            }
            end = offset;
        }
        bytes.shrink_to_fit();
        bytes
    }

    #[inline]
    pub(crate) fn mark(&self) -> Mark {
        Mark {
            offset: self.bytes.len(),
            lengths: self.lengths.len(),
            growth: self.growth,
        }
    }

    /// The value that was added at the root since `mark`.
    #[inline]
    pub(crate) fn since(&self, mark: Mark) -> Part {
        Part {
            start: mark.offset,
            end: self.bytes.len(),
            first_length: mark.lengths,
            size: self.bytes.len() - mark.offset + self.growth - mark.growth,
        }
    }

    /// The `Struct` or `ListValue` inside a value that is a container.
    pub(crate) fn payload(&self, value: Part) -> Part {
        let noted = self.lengths.get(value.first_length);
        let noted = noted.filter(|length| length.offset == value.start + 1);
        // A length that is not noted is in place, with all its bytes.
        let in_place = || varint::take(&self.bytes[value.start + 1..]).map_or(0, |(len, _)| len);
        let size = noted.map_or_else(|| in_place() as usize, |length| length.value);
        Part {
            start: value.start
                + if noted.is_some() {
                    2
                } else {
                    value.size - size
                },
            first_length: value.first_length + usize::from(noted.is_some()),
            size,
            ..value
        }
    }

    pub(crate) fn append_part(&self, part: Part, out: &mut Vec<u8>) {
        let mut written = part.start;
        let lengths = self.lengths[part.first_length..].iter();
        for length in lengths.take_while(|length| length.offset < part.end) {
            Span::new(&self.bytes[written..], length.offset - written)
                .append_to::<{ span::KEY }>(out);
            varint::put(out, length.value as u64);
            written = length.offset + 1;
        }
        out.extend_from_slice(&self.bytes[written..part.end]);
    }

    /// The finished bytes of the only value, in `arena` if there is one.
    pub(crate) fn finish<'a>(&self, arena: Option<&'a Bump>) -> Cow<'a, [u8]> {
        let size = self.bytes.len() + self.growth;
        match arena {
            Some(arena) => {
                let mut out = bumpalo::collections::Vec::with_capacity_in(size, arena);
                self.pieces(|piece| out.extend_from_slice_copy(piece));
                Cow::Borrowed(out.into_bump_slice())
            }
            None => {
                let mut out = Vec::with_capacity(size);
                self.pieces(|piece| out.extend_from_slice(piece));
                Cow::Owned(out)
            }
        }
    }

    #[inline]
    fn pieces(&self, mut write: impl FnMut(&[u8])) {
        let mut written = 0;
        for length in &self.lengths {
            write(&self.bytes[written..length.offset]);
            let (bytes, size) = varint::encode(length.value as u64);
            write(&bytes[..size]);
            written = length.offset + 1;
        }
        write(&self.bytes[written..]);
    }

    #[inline(always)]
    fn open_length(&mut self, key: u8) {
        self.lengths.push(Length {
            offset: self.bytes.len() + 1,
            value: self.growth,
        });
        self.bytes.extend_from_slice(&[key, 0]);
    }

    #[inline(always)]
    fn key(&mut self, key: Key<'_>) {
        let len = key.bytes.len();
        if key.is_short() {
            self.bytes.extend_from_slice(&[ENTRY_KEY, len as u8]);
            span::append(&mut self.bytes, &key.word.to_le_bytes(), len);
        } else if len > 0 {
            self.header(ENTRY_KEY, len);
            self.bytes.extend_from_slice(key.bytes);
        }
    }

    #[inline(always)]
    fn header(&mut self, key: u8, len: usize) {
        if len < 0x80 {
            self.bytes.extend_from_slice(&[key, len as u8]);
        } else {
            self.bytes.push(key);
            varint::put(&mut self.bytes, len as u64);
        }
    }
}
