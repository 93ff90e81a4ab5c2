//! Writes compact JSON text.

use std::cell::Cell;
use std::fmt;
use std::io::Write;

use super::number::eight_digits;
use super::scanner::RETAINED_BYTES;
use super::string::{closing_quote, plain_len, special, special_or_wide};
use crate::value::binary::{Items, Key, Members, Node, Visitor};
use crate::value::convert::as_integer;
use crate::value::span::{self, Span};
use crate::value::{Json, MAX_SAFE_INTEGER, Number};

/// Below this, JavaScript writes a whole number in full, and so do we. It pads the shortest digits
/// with zeros, while we write the true ones, so an integer that a double holds comes back as it was.
pub(crate) const EXPONENT_FORM: f64 = 1e21;

pub(crate) fn display(f: &mut fmt::Formatter<'_>, print: impl FnOnce(&mut Vec<u8>)) -> fmt::Result {
    f.write_str(&to_string(print))
}

thread_local! {
    static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Prints into the thread's buffer, so that the text is allocated once and at its own size. Safe Rust
/// must check that it is UTF-8, and `String::from_utf8` would do that far more slowly.
#[inline]
pub(crate) fn to_string(print: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut out = BUFFER.try_with(Cell::take).unwrap_or_default();
    print(&mut out);
    finish(out)
}

fn finish(mut out: Vec<u8>) -> String {
    let text = String::from(smoothutf8::from_utf8(&out).expect("only UTF-8 is printed"));
    if out.capacity() <= RETAINED_BYTES {
        out.clear();
        let _ = BUFFER.try_with(|buffer| buffer.set(out));
    }
    text
}

/// Whether the number that was read from `literal` is printed as that again.
#[inline(never)]
pub(super) fn prints_as(value: f64, literal: &str) -> bool {
    value.is_finite() && to_string(|out| double(out, value)) == literal
}

/// Copies sound JSON text without the space between its tokens.
pub(crate) fn compact(out: &mut Vec<u8>, mut text: &[u8]) {
    out.reserve(text.len());
    while let [first, rest @ ..] = text {
        let len = match first {
            b'"' => closing_quote(rest).map_or(text.len(), |len| len + 2),
            _ => 1,
        };
        match text.split_off(..len).unwrap_or_default() {
            [..=b' '] => {}
            [byte] => out.push(*byte),
            string => out.extend_from_slice(string),
        }
    }
}

pub(crate) fn tree(out: &mut Vec<u8>, json: &Json) {
    match json {
        Json::Null => out.extend_from_slice(b"null"),
        Json::Bool(value) => boolean(out, *value),
        Json::Number(value) => number(out, value),
        Json::String(text) => string(out, text.as_bytes()),
        Json::Array(array) => separated(out, *b"[]", array, tree),
        Json::Object(object) => separated(out, *b"{}", object.iter(), |out, (key, value)| {
            string(out, key.as_bytes());
            out.push(b':');
            tree(out, value);
        }),
    }
}

pub(crate) fn value(out: &mut Vec<u8>, value: Node<'_>) {
    let whole = match value {
        Node::String(bytes) | Node::Array(bytes) | Node::Object(bytes) => bytes,
        _ => &[],
    };
    node(out, value, whole);
}

/// `whole` is the outermost value, of which `node` is a part.
#[cfg_attr(not(debug_assertions), inline(always))]
fn node(out: &mut Vec<u8>, node: Node<'_>, whole: &[u8]) {
    match node {
        Node::Null => out.extend_from_slice(b"null"),
        Node::Bool(value) => boolean(out, value),
        Node::Number(value) => double(out, value),
        Node::Integer(digits) => out.extend_from_slice(digits),
        Node::String(bytes) => {
            between::<{ span::TEXT }, { span::TEXT + 2 }>(
                out,
                b"\"",
                Span::within(whole, bytes),
                b"\"",
            );
        }
        Node::Array(bytes) => array(out, bytes, whole),
        Node::Object(bytes) => object(out, bytes, whole),
    }
}

fn array(out: &mut Vec<u8>, bytes: &[u8], whole: &[u8]) {
    let (start, mut items) = (out.len(), Items(bytes));
    loop {
        while let Some(value) = items.next_if_number() {
            out.push(b',');
            double(out, value);
        }
        let Some(item) = items.next() else { break };
        out.push(b',');
        node(out, item, whole);
    }
    enclose(out, start, *b"[]");
}

fn object(out: &mut Vec<u8>, bytes: &[u8], whole: &[u8]) {
    let start = out.len();
    for (key, value) in Members(bytes) {
        between::<{ span::KEY }, { span::KEY + 4 }>(out, b",\"", Span::within(whole, key), b"\":");
        node(out, value, whole);
    }
    enclose(out, start, *b"{}");
}

/// Prints a value while it is being checked.
impl Visitor for Vec<u8> {
    #[inline(always)]
    fn key(&mut self, key: Span<'_>) -> Option<()> {
        checked::<{ span::KEY }, { span::KEY + 4 }>(self, b",\"", key, b"\":")
    }

    #[inline(always)]
    fn string(&mut self, text: Span<'_>) -> Option<()> {
        checked::<{ span::TEXT }, { span::TEXT + 2 }>(self, b"\"", text, b"\"")
    }

    #[inline(always)]
    fn number(&mut self, value: f64) {
        double(self, value);
    }

    #[inline(always)]
    fn boolean(&mut self, value: bool) {
        boolean(self, value);
    }

    #[inline(always)]
    fn null(&mut self) {
        self.extend_from_slice(b"null");
    }

    #[inline(always)]
    fn item(&mut self) {
        self.push(b',');
    }

    #[inline(always)]
    fn open(&mut self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn close(&mut self, start: usize, brackets: [u8; 2]) {
        enclose(self, start, brackets);
    }
}

/// Writes `text` in quotes, unless it is not UTF-8. It is fastest for at most 16 bytes.
#[inline(always)]
pub(crate) fn checked_short_string(out: &mut Vec<u8>, text: Span<'_>) -> Option<()> {
    checked::<{ span::KEY }, { span::KEY + 2 }>(out, b"\"", text, b"\"")
}

/// One test shows that a short string is ASCII and needs no escape. `ROOM` is enough for the
/// window and for what comes before and after it.
#[inline(always)]
fn checked<const WINDOW: usize, const ROOM: usize>(
    out: &mut Vec<u8>,
    before: &[u8],
    text: Span<'_>,
    after: &[u8],
) -> Option<()> {
    let Some(window) = text.unmarked::<WINDOW>(special_or_wide) else {
        return checked_slowly(out, before, text, after);
    };
    append_between::<WINDOW, ROOM>(out, before, window, text.len(), after)
}

/// The same for text that is known to be UTF-8.
#[inline(always)]
fn between<const WINDOW: usize, const ROOM: usize>(
    out: &mut Vec<u8>,
    before: &[u8],
    text: Span<'_>,
    after: &[u8],
) {
    match text.unmarked::<WINDOW>(special) {
        Some(window) => _ = append_between::<WINDOW, ROOM>(out, before, window, text.len(), after),
        None => {
            out.extend_from_slice(before);
            escaped(out, text.bytes());
            out.extend_from_slice(after);
        }
    }
}

/// Appends the three parts with one check of the capacity.
#[inline(always)]
fn append_between<const WINDOW: usize, const ROOM: usize>(
    out: &mut Vec<u8>,
    before: &[u8],
    window: &[u8; WINDOW],
    len: usize,
    after: &[u8],
) -> Option<()> {
    let end = out.len() + before.len() + len;
    out.extend_from_slice(&[0; ROOM]);
    let room = out.last_chunk_mut::<ROOM>()?;
    room[..before.len()].copy_from_slice(before);
    room[before.len()..][..WINDOW].copy_from_slice(window);
    room[before.len() + len..][..after.len()].copy_from_slice(after);
    out.truncate(end + after.len());
    Some(())
}

#[inline(never)]
fn checked_slowly(out: &mut Vec<u8>, before: &[u8], text: Span<'_>, after: &[u8]) -> Option<()> {
    smoothutf8::verify(text.bytes()).then_some(())?;
    before.iter().for_each(|&byte| out.push(byte));
    match text.window::<32>().filter(|_| text.len() <= 16) {
        Some(window) => escaped_short(out, window, text.len()),
        None => escaped(out, text.bytes()),
    }
    after.iter().for_each(|&byte| out.push(byte));
    Some(())
}

/// Writes `items` between `brackets`, with commas.
#[inline(always)]
pub(crate) fn separated<T>(
    out: &mut Vec<u8>,
    brackets: [u8; 2],
    items: impl IntoIterator<Item = T>,
    print: impl Fn(&mut Vec<u8>, T),
) {
    let start = out.len();
    for item in items {
        out.push(b',');
        print(out, item);
    }
    enclose(out, start, brackets);
}

/// Puts brackets around everything from `start` on, each part of which begins with a comma.
#[inline(always)]
pub(crate) fn enclose(out: &mut Vec<u8>, start: usize, [open, close]: [u8; 2]) {
    match out.get_mut(start) {
        Some(first_comma) => *first_comma = open,
        None => out.push(open),
    }
    out.push(close);
}

#[inline]
pub(crate) fn boolean(out: &mut Vec<u8>, value: bool) {
    let word = [b"false", b"true "][usize::from(value)];
    span::append(out, word, 5 - usize::from(value));
}

pub(crate) fn number(out: &mut Vec<u8>, number: &Number) {
    match number.literal() {
        Some(literal) => out.extend_from_slice(literal.as_bytes()),
        None => double(out, number.as_f64()),
    }
}

/// `value` must have at most 16 digits, as every safe integer has.
#[inline]
pub(crate) fn integer(out: &mut Vec<u8>, value: i64) {
    const SPLIT: u64 = 100_000_000;
    if value < 0 {
        out.push(b'-');
    }
    let size = value.unsigned_abs();
    if size < SPLIT {
        let (digits, zeros) = eight_digits(size);
        let text = (digits >> (8 * zeros)).to_le_bytes();
        span::append(out, &text, 8 - zeros as usize);
    } else {
        let ((high, zeros), (low, _)) = (eight_digits(size / SPLIT), eight_digits(size % SPLIT));
        let text = (u128::from(high) | u128::from(low) << 64) >> (8 * (zeros & 7));
        span::append(out, &text.to_le_bytes(), 16 - zeros as usize);
    }
}

/// The shortest text that reads back as the same double. Unlike JavaScript, it keeps the sign of zero.
#[inline(always)]
pub(crate) fn double(out: &mut Vec<u8>, value: f64) {
    /// Adding this to a small number, and taking it away again, rounds the number.
    const ROUNDER: f64 = (3_u64 << 51) as f64;
    let rounded = value + ROUNDER;
    if (rounded - ROUNDER).to_bits() == value.to_bits() && value.abs() < 1e15 {
        // The sum's lowest bits are the integer, which spares a conversion.
        return integer(
            out,
            rounded
                .to_bits()
                .wrapping_sub(ROUNDER.to_bits())
                .cast_signed(),
        );
    }
    let scaled = value * 1e4;
    // A computed number, such as an embedding's, has many digits, and no shortcut applies to it.
    match (scaled - (scaled + ROUNDER - ROUNDER)).abs() > 1e-6 && value.abs() < 1e9 {
        true => shortest(out, value),
        false => round_double(out, value),
    }
}

#[inline(always)]
fn shortest(out: &mut Vec<u8>, value: f64) {
    let mut buffer = zmij::Buffer::new();
    let text = buffer.format_finite(value).as_bytes();
    match (text.first_chunk::<16>(), text.last_chunk::<8>()) {
        // No double has more than 24 characters, so these two overlap.
        (Some(first), Some(last)) if text.len() <= 24 => {
            span::append(out, first, text.len() - last.len());
            out.extend_from_slice(last);
        }
        _ => out.extend_from_slice(text),
    }
}

#[inline]
fn round_double(out: &mut Vec<u8>, value: f64) {
    if let Some(whole) = as_integer(value) {
        integer(out, whole);
    } else if let Some(scaled) = in_ten_thousandths(value.abs()) {
        short_decimal(out, value < 0.0, scaled);
    } else if (MAX_SAFE_INTEGER as f64..EXPONENT_FORM).contains(&value.abs()) {
        let _ = write!(out, "{value:.0}");
    } else {
        shortest(out, value);
    }
}

/// The digits of a fraction that has at most four before its point and four after it, as prices
/// and coordinates do. No other text of so few digits gives the same double, so it is the shortest.
#[inline(always)]
fn in_ten_thousandths(size: f64) -> Option<u64> {
    let scaled = (size * 1e4 + 0.5) as u32;
    ((1..100_000_000).contains(&scaled) && f64::from(scaled) / 1e4 == size).then_some(scaled.into())
}

#[inline(always)]
fn short_decimal(out: &mut Vec<u8>, is_negative: bool, ten_thousandths: u64) {
    span::append(out, b"-", is_negative.into());
    let (digits, zeros) = eight_digits(ten_thousandths);
    let (whole, fraction, zeros) = (digits as u32, (digits >> 32) as u32, zeros.min(3));
    span::append(
        out,
        &(whole >> (8 * zeros)).to_le_bytes(),
        4 - zeros as usize,
    );
    let trailing_zeros = (fraction ^ u32::from_le_bytes(*b"0000")).leading_zeros() / 8;
    let text = u64::from(b'.') | u64::from(fraction) << 8;
    span::append(out, &text.to_le_bytes(), 5 - trailing_zeros as usize);
}

/// Writes `,"key":`. For the name of a struct's field, the compiler does all but the copy.
#[inline(always)]
pub(crate) fn key(out: &mut Vec<u8>, key: Key<'_>) {
    let word = key.word().to_le_bytes();
    let span = match key.bytes.len() {
        len @ ..=span::KEY => Span::new(&word, len),
        _ => Span::exact(key.bytes),
    };
    // A key is UTF-8, so this cannot fail.
    let _ = Visitor::key(out, span);
}

/// Writes UTF-8 `text` in quotes.
#[inline]
pub(crate) fn string(out: &mut Vec<u8>, text: &[u8]) {
    out.push(b'"');
    match (text.len(), text.last_chunk::<16>()) {
        (len, None) => inside_quotes::<16>(out, Span::new(&span::padded(text).to_le_bytes(), len)),
        // Nothing follows the text, so its last chunk overlaps the one before.
        (..=span::TEXT, Some(last)) => {
            let (start, mut found) = (out.len(), span::marks(last, special));
            for chunk in text.as_chunks::<16>().0 {
                found |= span::marks(chunk, special);
                out.extend_from_slice(chunk);
            }
            out.truncate(start + text.len() - 16);
            out.extend_from_slice(last);
            if found != 0 {
                out.truncate(start);
                escaped(out, text);
            }
        }
        _ => escaped(out, text),
    }
    out.push(b'"');
}

#[inline(always)]
fn inside_quotes<const WINDOW: usize>(out: &mut Vec<u8>, text: Span<'_>) {
    match text.unmarked::<WINDOW>(special) {
        Some(window) => span::append(out, window, text.len()),
        None => escaped(out, text.bytes()),
    }
}

#[inline(never)]
fn escaped(out: &mut Vec<u8>, mut text: &[u8]) {
    const STEP: usize = 32;
    // JSON inside a string has an escape every few bytes, so one search serves several.
    while let (Some(step), Some(ahead)) = (
        text.first_chunk::<STEP>(),
        text.first_chunk::<{ 2 * STEP }>(),
    ) {
        let (mut found, mut done) = (span::marks(step, special), 0);
        if found == 0 {
            done = plain_len(text);
            out.extend_from_slice(&text[..done]);
        }
        while found != 0 {
            let at = found.trailing_zeros() as usize;
            Span::new(&ahead[done..], at - done).append_to::<STEP>(out);
            escape(out, step[at]);
            (found, done) = (found & (found - 1), at + 1);
        }
        text = &text[done..];
    }
    let (plain, rest) = text.split_at(plain_len(text));
    out.extend_from_slice(plain);
    for &byte in rest {
        match byte {
            ..b' ' | b'"' | b'\\' => escape(out, byte),
            plain => out.push(plain),
        }
    }
}

/// For the first `len` bytes of `window`, at most 16, such as a piece of a tool's arguments.
#[inline(always)]
fn escaped_short(out: &mut Vec<u8>, window: &[u8; 32], len: usize) {
    let (mut found, mut done) = (span::marks(window, special) | 1 << len, 0);
    loop {
        let at = found.trailing_zeros() as usize;
        Span::new(&window[done..], at - done).append_to::<16>(out);
        if at == len {
            return;
        }
        escape(out, window[at]);
        (found, done) = (found & (found - 1), at + 1);
    }
}

#[inline(always)]
fn escape(out: &mut Vec<u8>, byte: u8) {
    /// The letter of each control character's escape.
    const LETTERS: &[u8; 32] = b"uuuuuuuubtnufruuuuuuuuuuuuuuuuuu";
    let letter = LETTERS.get(usize::from(byte)).unwrap_or(&byte);
    out.extend_from_slice(&[b'\\', *letter]);
    if *letter == b'u' {
        let hex = |digit: u8| b"0123456789abcdef"[usize::from(digit & 0xf)];
        out.extend_from_slice(&[b'0', b'0', hex(byte >> 4), hex(byte)]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_decimal_is_printed_as_any_other_double() {
        let scaled = (1..20_000)
            .chain((1..100_100_000).step_by(4_999))
            .chain([99_999_999]);
        for near in scaled
            .map(|it: u32| f64::from(it) / 1e4)
            .filter(|it| it.fract() != 0.0)
        {
            for value in [near, -near, near.next_up(), near.next_down(), near / 10.0] {
                let printed = to_string(|out| double(out, value));
                assert_eq!(printed, zmij::Buffer::new().format_finite(value));
            }
        }
        assert_eq!(to_string(|out| double(out, -0.0)), "-0.0");
    }
}
