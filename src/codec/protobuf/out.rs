//! Where the bytes of a message go: a `Vec`, any [`BufMut`], or the fixed room of a short event.

use bytes::BufMut;

use super::put::{Fields, Put, Sink, size_of_fields};
use crate::value::Map;
use crate::value::span::{self, Span};
use crate::varint;

pub(in crate::codec) trait Out: Sink {
    fn varint(&mut self, value: u64);

    fn bytes(&mut self, bytes: &[u8]);

    /// Writes a length, and then the bytes.
    #[inline(always)]
    fn delimited(&mut self, bytes: &[u8]) {
        self.varint(bytes.len() as u64);
        self.bytes(bytes);
    }

    /// The same for the first `len` bytes of `window`.
    fn short_text(&mut self, window: &[u8; span::TEXT], len: usize) {
        self.delimited(&window[..len]);
    }

    /// Writes a length, and then the fields.
    #[inline(always)]
    fn message(&mut self, message: &impl Fields) {
        self.varint(size_of_fields(message) as u64);
        message.fields(self);
    }

    /// For the few values that can only append themselves to a `Vec`.
    fn through_vec(&mut self, put: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = Vec::new();
        put(&mut bytes);
        self.bytes(&bytes);
    }

    /// Hears of a value that must not reach the wire. Only [`Short`] can be given one.
    #[inline(always)]
    fn decline(&mut self) {}

    /// Writes an optional field. Those are many and seldom set, so they are written out of line,
    /// which keeps the generated code small.
    #[inline(never)]
    fn out_of_line<T: Put + ?Sized>(&mut self, number: u32, value: &T) {
        self.always(number, value);
    }
}

/// The methods of [`Sink`] that every [`Out`] shares.
macro_rules! write_fields {
    () => {
        #[cfg_attr(not(debug_assertions), inline(always))]
        fn always<T: Put + ?Sized>(&mut self, number: u32, value: &T) {
            self.varint(varint::key(number, T::WIRE_TYPE));
            value.put(self);
        }

        #[cfg_attr(not(debug_assertions), inline(always))]
        fn optional<T: Put + ?Sized>(&mut self, number: u32, value: Option<&T>) {
            match value {
                // Most events have a timestamp.
                Some(value) if T::WIRE_TYPE == varint::VARINT => self.always(number, value),
                Some(value) => self.out_of_line(number, value),
                None => {}
            }
        }
    };
}

impl Sink for Vec<u8> {
    write_fields!();
}

impl Out for Vec<u8> {
    #[inline(always)]
    fn varint(&mut self, value: u64) {
        varint::put(self, value);
    }

    #[inline(always)]
    fn bytes(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }

    #[inline(always)]
    fn short_text(&mut self, window: &[u8; span::TEXT], len: usize) {
        self.push(len as u8);
        span::append(self, window, len);
    }

    #[inline(always)]
    fn through_vec(&mut self, put: impl FnOnce(&mut Vec<u8>)) {
        put(self);
    }
}

/// A caller's buffer. Unlike a `Vec` of ours, it cannot be overfilled and cut back.
pub(super) struct Buffer<'b, B: ?Sized>(pub &'b mut B);

impl<B: BufMut + ?Sized> Sink for Buffer<'_, B> {
    write_fields!();
}

impl<B: BufMut + ?Sized> Out for Buffer<'_, B> {
    #[inline(always)]
    fn varint(&mut self, value: u64) {
        match value {
            ..0x80 => self.0.put_u8(value as u8),
            0x80..0x4000 => self.0.put_slice(&varint::two_bytes(value as usize)),
            _ => self.long_varint(value),
        }
    }

    #[inline(always)]
    fn bytes(&mut self, bytes: &[u8]) {
        self.0.put_slice(bytes);
    }
}

impl<B: BufMut + ?Sized> Buffer<'_, B> {
    #[inline]
    fn long_varint(&mut self, value: u64) {
        if let Some(bytes) = varint::encode_timestamp(value) {
            return self.0.put_slice(&bytes[..6]);
        }
        let (bytes, size) = varint::encode(value);
        self.0.put_slice(&bytes[..size]);
    }
}

/// Below this size, every length in a message is one byte.
const SHORT: usize = 0x80;

/// Enough for a short message, and for a copy of a fixed size that starts at its end.
pub(in crate::codec) const ROOM: usize = SHORT + span::TEXT;

/// Writes a short event, such as a token, in one pass: nothing is sized first, and no capacity is
/// checked. Once it is too long, or declined, what follows wraps around and is thrown away.
pub(super) struct Short<'r> {
    room: &'r mut [u8; ROOM],
    len: usize,
}

impl Short<'_> {
    /// The size of the message, unless it is long, has a list or has a [`Gap`](super::Gap).
    #[inline(always)]
    pub(super) fn write(message: &impl Fields, room: &mut [u8; ROOM]) -> Option<usize> {
        let mut short = Short { room, len: 0 };
        message.fields(&mut short);
        (short.len < SHORT).then_some(short.len)
    }

    #[inline(always)]
    fn byte(&mut self, byte: u8) {
        self.room[self.len % SHORT] = byte;
        self.len += 1;
    }

    #[inline(always)]
    fn window(&mut self) -> &mut [u8; span::TEXT] {
        let window = self.room[self.len % SHORT..].first_chunk_mut();
        window.expect("the room has a window after each offset")
    }
}

impl Sink for Short<'_> {
    write_fields!();

    #[inline(always)]
    fn each<T: Put>(&mut self, _: u32, _: &[T]) {
        self.decline();
    }

    #[inline(always)]
    fn changes_form(&mut self) {
        self.decline();
    }

    fn object_as_value(&mut self, _: u32, _: Option<&Map<'_>>) {
        self.decline();
    }
}

impl Out for Short<'_> {
    #[inline(always)]
    fn varint(&mut self, value: u64) {
        if value < 0x80 {
            return self.byte(value as u8);
        }
        #[inline(never)]
        fn any_size(window: &mut [u8; span::TEXT], value: u64) -> usize {
            let (bytes, size) = varint::encode(value);
            window[..bytes.len()].copy_from_slice(&bytes);
            size
        }
        self.len += match (value, varint::encode_timestamp(value)) {
            (..0x4000, _) => {
                self.window()[..2].copy_from_slice(&varint::two_bytes(value as usize));
                2
            }
            (_, Some(bytes)) => {
                self.window()[..bytes.len()].copy_from_slice(&bytes);
                6
            }
            (_, None) => any_size(self.window(), value),
        };
    }

    #[inline(always)]
    fn bytes(&mut self, bytes: &[u8]) {
        match bytes.len() {
            len if self.len + len >= SHORT => {}
            ..=span::TEXT => Span::exact(bytes).copy_to(self.window()),
            len => self.room[self.len..][..len].copy_from_slice(bytes),
        }
        self.len += bytes.len();
    }

    #[inline(always)]
    fn delimited(&mut self, bytes: &[u8]) {
        self.byte(bytes.len() as u8);
        self.bytes(bytes);
    }

    #[inline(always)]
    fn message(&mut self, message: &impl Fields) {
        let start = self.len;
        self.len += 1;
        message.fields(self);
        self.room[start % SHORT] = (self.len - start - 1) as u8;
    }

    #[inline(always)]
    fn decline(&mut self) {
        self.len += SHORT;
    }

    /// The length is passed by value, so that it can stay in a register everywhere else.
    #[inline(always)]
    fn out_of_line<T: Put + ?Sized>(&mut self, number: u32, value: &T) {
        #[inline(never)]
        fn field<T: Put + ?Sized>(mut short: Short<'_>, number: u32, value: &T) -> usize {
            short.always(number, value);
            short.len
        }
        let (room, len) = (&mut *self.room, self.len);
        self.len = field(Short { room, len }, number, value);
    }
}
