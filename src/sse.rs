//! The syntax of server-sent events, for whatever looks at their bytes. It is not a stable API.

use std::borrow::Cow;

/// A stream may begin with this.
pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// How the lines of the four fields begin. A comment begins with the colon alone.
pub const FIELDS: [&[u8]; 4] = [b"data:", b"event:", b"id:", b"retry:"];

/// Whether a stream that starts with these bytes is SSE, or `None` if it takes more to tell. A byte
/// order mark and blank lines may come before the first field or comment.
pub fn is_start(bytes: &[u8]) -> Option<bool> {
    let text = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
    let line = &text[text.iter().take_while(|it| b"\r\n".contains(it)).count()..];
    let is_sse = line.starts_with(b":") || FIELDS.iter().any(|it| line.starts_with(it));
    let may_be = BYTE_ORDER_MARK.starts_with(bytes) || FIELDS.iter().any(|it| it.starts_with(line));
    (is_sse || !may_be).then_some(is_sse)
}

/// Whether a body that is labelled as protobuf, and begins with this byte, is SSE instead.
///
/// Many TypeScript agents negotiate a media type and then write SSE whatever it is. Read as a
/// frame, such a body would declare a length of at least 160 MiB.
pub fn is_mislabelled(first: u8) -> bool {
    is_start(&[first]) != Some(false)
}

/// The lines that are not blank, without their ends.
#[inline]
pub fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        text = &text[text.iter().position(|byte| !b"\r\n".contains(byte))?..];
        let len = memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len());
        text.split_off(..len)
    })
}

/// The value of a line, if its field is `data`.
#[inline]
pub fn data_value(line: &[u8]) -> Option<&[u8]> {
    match line.strip_prefix(b"data")? {
        [b':', b' ', value @ ..] | [b':', value @ ..] | value @ [] => Some(value),
        _ => None,
    }
}

/// The data in the lines of one event, if it has any. Like the codec's reader, it passes over byte
/// order marks.
#[inline]
pub fn data(event: &[u8]) -> Option<Cow<'_, [u8]>> {
    let mut values = lines(event).filter_map(|mut line| {
        while let Some(rest) = line.strip_prefix(BYTE_ORDER_MARK) {
            line = rest;
        }
        data_value(line)
    });
    let first = Cow::Borrowed(values.next()?);
    Some(values.fold(first, |mut data, value| {
        data.to_mut().push(b'\n');
        data.to_mut().extend_from_slice(value);
        data
    }))
}
