//! Writes a value whose sizes are not known ahead, in linear time.
//!
//! Each length gets one byte. Those that turn out longer are noted, and one last pass makes room
//! for them all. Moving the bytes at each container's end would cost depth times size.

use std::borrow::Cow;

use bumpalo::Bump;

use super::{ENTRY_KEY, ENTRY_VALUE, ITEM, Node, STRING};
use crate::value::span::{self, Span};
use crate::varint;

/// A note takes 16 bytes, and a few bytes of input can need three. Past this many, a length of two
/// bytes gets its room at once, which moves less than 16 KiB.
const MANY_LENGTHS: usize = 1 << 16;

/// Where a value goes.
#[derive(Clone, Copy)]
pub(crate) enum Place<'k> {
    Root,
    Item,
    Member(Span<'k>),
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
        self.place(place, node.size());
        node.put(&mut self.bytes);
    }

    #[inline(always)]
    pub(crate) fn add_string(&mut self, place: Place<'_>, text: Span<'_>) {
        self.place(place, 1 + varint::delimited_size(text.len()));
        self.header(STRING, text.len());
        text.append_to::<{ span::TEXT }>(&mut self.bytes);
    }

    /// Writes all that comes before a value of `size` bytes.
    #[inline(always)]
    fn place(&mut self, place: Place<'_>, size: usize) {
        match place {
            Place::Root => {}
            Place::Item => self.header(ITEM, size),
            Place::Member(key) => match key.window::<{ span::KEY }>() {
                // Every length is one byte.
                Some(window) if key.len() > 0 && size < 0x80 - 4 - span::KEY => {
                    let mut start = [0; 4 + span::KEY];
                    start[..4].copy_from_slice(&[
                        ITEM,
                        (4 + key.len() + size) as u8,
                        ENTRY_KEY,
                        key.len() as u8,
                    ]);
                    start[4..].copy_from_slice(window);
                    span::append(&mut self.bytes, &start, 4 + key.len());
                    self.bytes.extend_from_slice(&[ENTRY_VALUE, size as u8]);
                }
                _ => self.any_member(key, size),
            },
        }
    }

    #[inline(never)]
    fn any_member(&mut self, key: Span<'_>, size: usize) {
        let key_size = if key.len() == 0 {
            0
        } else {
            1 + varint::delimited_size(key.len())
        };
        self.header(ITEM, key_size + 1 + varint::delimited_size(size));
        self.key(key);
        self.header(ENTRY_VALUE, size);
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
            let (length, size) = varint::encode(value as u64);
            growth -= size - 1;
            bytes[offset + growth..][..size].copy_from_slice(&length[..size]);
            end = offset;
        }
        bytes.shrink_to_fit();
        bytes
    }

    /// The finished bytes, in `arena` if there is one.
    pub(crate) fn finish<'a>(&self, arena: Option<&'a Bump>) -> Cow<'a, [u8]> {
        let size = self.bytes.len() + self.growth;
        if let Some(arena) = arena {
            let mut out = bumpalo::collections::Vec::with_capacity_in(size, arena);
            self.pieces(|piece| out.extend_from_slice_copy(piece));
            Cow::Borrowed(out.into_bump_slice())
        } else {
            let mut out = Vec::with_capacity(size);
            self.pieces(|piece| out.extend_from_slice(piece));
            Cow::Owned(out)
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
    fn key(&mut self, key: Span<'_>) {
        if key.len() > 0 {
            self.header(ENTRY_KEY, key.len());
            key.append_to::<{ span::KEY }>(&mut self.bytes);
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
