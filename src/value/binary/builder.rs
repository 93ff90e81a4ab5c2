//! Writes a value whose sizes are not known ahead, in linear time.
//!
//! Each length gets one byte. Those that turn out longer are noted, and one last pass makes room
//! for them all. Moving the bytes at each container's end would cost depth times size.

use bumpalo::Bump;

use super::{BOOL, ENTRY_KEY, ENTRY_VALUE, ITEM, Key, NULL, NUMBER, Node, STRING};
use crate::value::Value;
use crate::value::span::{self, Span};
use crate::varint::{self, two_bytes};

/// A note takes 16 bytes, and a few bytes of input can need three. Past this many, a length of two
/// bytes gets its room at once, which moves less than 16 KiB.
const MANY_LENGTHS: usize = 1 << 16;

/// The most that comes before a value with a short key, if every length is one byte.
const SHORT_PLACE: usize = 6 + span::KEY;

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
    has_long_integer: bool,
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
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    offset: usize,
    lengths: usize,
    growth: usize,
    has_long_integer: bool,
}

impl Builder {
    #[inline]
    pub(crate) fn clear(&mut self) {
        self.bytes.clear();
        self.lengths.clear();
        self.growth = 0;
        self.has_long_integer = false;
    }

    /// Whether an integer beyond ±2^53 has been added, so that the bytes are not fit for the wire.
    #[inline(always)]
    pub(crate) fn has_long_integer(&self) -> bool {
        self.has_long_integer
    }

    pub(crate) fn capacity(&self) -> usize {
        self.bytes.capacity() + self.lengths.capacity() * size_of::<Length>()
    }

    /// Adds a value that is complete.
    #[inline(always)]
    pub(crate) fn add(&mut self, place: Place<'_>, node: Node<'_>) {
        match node {
            Node::Null => self.add_bytes(place, [NULL, 0], node),
            Node::Bool(value) => self.add_bytes(place, [BOOL, value.into()], node),
            Node::Number(value) => {
                let mut bytes = [NUMBER; 9];
                bytes[1..].copy_from_slice(&value.to_le_bytes());
                self.add_bytes(place, bytes, node);
            }
            Node::String(text) => self.add_string(place, Span::exact(text)),
            _ => self.add_any(place, node),
        }
    }

    #[inline(always)]
    pub(crate) fn add_string(&mut self, place: Place<'_>, text: Span<'_>) {
        let (start, len) = (self.bytes.len(), text.len());
        if len <= span::TEXT
            && let Some((before, room)) =
                self.short_place::<{ SHORT_PLACE + 2 + span::TEXT }>(place, 2 + len)
            && let Some([kind, length, rest @ ..]) = room.first_chunk_mut::<{ 2 + span::TEXT }>()
        {
            (*kind, *length) = (STRING, len as u8);
            text.copy_to(rest);
            self.bytes.truncate(start + before + 2 + len);
        } else {
            self.add_any(place, Node::String(text.bytes()));
        }
    }

    /// `bytes` are those of `node`, a scalar of at most nine.
    #[inline(always)]
    fn add_bytes<const N: usize>(&mut self, place: Place<'_>, bytes: [u8; N], node: Node<'_>) {
        let start = self.bytes.len();
        match self.short_place::<{ SHORT_PLACE + 10 }>(place, N) {
            Some((before, room)) => {
                room[..N].copy_from_slice(&bytes);
                self.bytes.truncate(start + before + N);
            }
            None => self.add_any(place, node),
        }
    }

    /// Appends `ROOM` bytes, and writes there all that comes before a short value of `size` bytes.
    /// It gives the length of that and the room after it, for the caller to fill and cut back. That
    /// is one check of the capacity for the whole value. A long or empty key gives `None`.
    #[inline(always)]
    fn short_place<const ROOM: usize>(
        &mut self,
        place: Place<'_>,
        size: usize,
    ) -> Option<(usize, &mut [u8])> {
        if matches!(place, Place::Member(key) if !key.is_short()) {
            return None;
        }
        self.bytes.extend_from_slice(&[0; ROOM]);
        let room = self.bytes.last_chunk_mut::<ROOM>()?;
        let before = match place {
            Place::Root => 0,
            Place::Item => {
                room[..2].copy_from_slice(&[ITEM, size as u8]);
                2
            }
            Place::Member(key) => {
                let len = key.bytes.len();
                room[..4].copy_from_slice(&[ITEM, (4 + len + size) as u8, ENTRY_KEY, len as u8]);
                room[4..][..span::KEY].copy_from_slice(&key.word().to_le_bytes());
                room[4 + len..][..2].copy_from_slice(&[ENTRY_VALUE, size as u8]);
                6 + len
            }
        };
        Some((before, &mut room[before..]))
    }

    #[inline(never)]
    fn add_any(&mut self, place: Place<'_>, node: Node<'_>) {
        let size = node.size();
        self.has_long_integer |= node.has_long_integer();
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
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn open(&mut self, place: Place<'_>, kind: u8) -> Container {
        let (first, start, value) = (self.lengths.len(), self.bytes.len(), self.growth);
        let at = |offset| Length { offset, value };
        match place {
            Place::Root => {
                self.bytes.extend_from_slice(&[kind, 0]);
                self.lengths.push(at(start + 1));
            }
            Place::Item => {
                self.bytes.extend_from_slice(&[ITEM, 0, kind, 0]);
                self.lengths.extend([at(start + 1), at(start + 3)]);
            }
            Place::Member(key) => {
                let end = match self.short_place::<{ SHORT_PLACE + 2 }>(place, 0) {
                    Some((before, room)) => {
                        room[..2].copy_from_slice(&[kind, 0]);
                        self.bytes.truncate(start + before + 2);
                        start + before - 2
                    }
                    None => self.open_long_member(key, kind),
                };
                (self.lengths).extend([at(start + 1), at(end + 1), at(end + 3)]);
            }
        }
        Container(first..self.lengths.len())
    }

    /// Gives the offset at which the key ends.
    #[inline(never)]
    fn open_long_member(&mut self, key: Key<'_>, kind: u8) -> usize {
        self.bytes.extend_from_slice(&[ITEM, 0]);
        self.key(key);
        let end = self.bytes.len();
        self.bytes.extend_from_slice(&[ENTRY_VALUE, 0, kind, 0]);
        end
    }

    #[inline]
    pub(crate) fn close(&mut self, container: Container) {
        let (own, end) = (&self.lengths[container.0.start..], self.bytes.len());
        if own
            .first()
            .is_some_and(|outermost| end - outermost.offset <= 0x80)
        {
            // Every length in it is one byte, so no other is noted.
            for length in own {
                self.bytes[length.offset] = (end - length.offset - 1) as u8;
            }
            self.lengths.truncate(container.0.start);
        } else {
            self.close_long(container);
        }
    }

    fn close_long(&mut self, container: Container) {
        // Nearly always each length has two bytes, and then none needs a branch of its own.
        let (end, own) = (self.bytes.len(), &mut self.lengths[container.0.clone()]);
        if let Some(innermost) = own.last()
            && let len = end - innermost.offset - 1 + self.growth - innermost.value
            && let outermost = len + (innermost.offset - own[0].offset) + own.len() - 1
            && len >= 0x80
            && outermost < 1 << 14
            && container.0.end <= MANY_LENGTHS
        {
            for length in own.iter_mut().rev() {
                length.value = end - length.offset - 1 + self.growth - length.value;
                self.growth += 1;
            }
            return;
        }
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

    /// The finished value, with no second copy of its bytes.
    pub(crate) fn into_value(self) -> Value<'static> {
        let (mut bytes, mut growth) = (self.bytes, self.growth);
        let mut end = bytes.len();
        bytes.reserve_exact(growth);
        bytes.resize(end + growth, 0);
        for &Length { offset, value } in self.lengths.iter().rev() {
            // Between an item's length and that of its container stands a single byte.
            match end - offset {
                2 => bytes[end - 1 + growth] = bytes[end - 1],
                _ => bytes.copy_within(offset + 1..end, offset + 1 + growth),
            }
            if value < 1 << 14 {
                growth -= 1;
                bytes[offset + growth..][..2].copy_from_slice(&two_bytes(value));
            } else {
                let (length, size) = varint::encode(value as u64);
                growth -= size - 1;
                bytes[offset + growth..][..size].copy_from_slice(&length[..size]);
            }
            end = offset;
        }
        Value::new(bytes, self.has_long_integer)
    }

    #[inline]
    pub(crate) fn mark(&self) -> Mark {
        Mark {
            offset: self.bytes.len(),
            lengths: self.lengths.len(),
            growth: self.growth,
            has_long_integer: self.has_long_integer,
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

    /// Puts the keys of that value in the canonical order, each once, down to the level `depth`.
    #[inline(never)]
    pub(crate) fn reorder_since(&mut self, mark: Mark, depth: usize) {
        let mut bytes = Vec::with_capacity(self.since(mark).size);
        self.append_part(self.since(mark), &mut bytes);
        self.bytes.truncate(mark.offset);
        self.lengths.truncate(mark.lengths);
        self.growth = mark.growth;
        let sorted = super::reorder(&Value::new(&bytes[..], self.has_long_integer), depth);
        // A repeated key may have replaced the only long integer.
        self.has_long_integer = mark.has_long_integer || sorted.has_long_integer();
        self.bytes.extend_from_slice(sorted.as_bytes());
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
            match length.value {
                value @ ..0x4000 => out.extend_from_slice(&two_bytes(value)),
                value => varint::put(out, value as u64),
            }
            written = length.offset + 1;
        }
        out.extend_from_slice(&self.bytes[written..part.end]);
    }

    /// The only value, finished, in `arena` if there is one.
    pub(crate) fn finish<'a>(&self, arena: Option<&'a Bump>) -> Value<'a> {
        let size = self.bytes.len() + self.growth;
        match arena {
            Some(arena) => {
                let mut out = bumpalo::collections::Vec::with_capacity_in(size, arena);
                self.pieces(|piece| out.extend_from_slice_copy(piece));
                Value::new(out.into_bump_slice(), self.has_long_integer)
            }
            None => {
                let mut out = Vec::with_capacity(size);
                self.pieces(|piece| out.extend_from_slice(piece));
                Value::new(out, self.has_long_integer)
            }
        }
    }

    #[inline]
    fn pieces(&self, mut write: impl FnMut(&[u8])) {
        let mut written = 0;
        for length in &self.lengths {
            write(&self.bytes[written..length.offset]);
            if length.value < 1 << 14 {
                write(&two_bytes(length.value));
            } else {
                let (bytes, size) = varint::encode(length.value as u64);
                write(&bytes[..size]);
            }
            written = length.offset + 1;
        }
        write(&self.bytes[written..]);
    }

    #[inline(always)]
    fn key(&mut self, key: Key<'_>) {
        let len = key.bytes.len();
        if key.is_short() {
            self.bytes.extend_from_slice(&[ENTRY_KEY, len as u8]);
            span::append(&mut self.bytes, &key.word().to_le_bytes(), len);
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
