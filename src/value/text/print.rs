//! Writes compact JSON text.

use std::fmt;
use std::io::Write;

use super::plain_len;
use crate::value::binary::{Items, Members, Node};
use crate::value::convert::as_integer;
use crate::value::{Json, Number};

/// Below this, JavaScript writes a whole number in full, and so do we.
const EXPONENT_FORM: f64 = 1e21;

pub(crate) fn display(f: &mut fmt::Formatter<'_>, print: impl FnOnce(&mut Vec<u8>)) -> fmt::Result {
    f.write_str(&to_string(print))
}

pub(crate) fn to_string(print: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut out = Vec::new();
    print(&mut out);
    String::from_utf8(out).expect("only UTF-8 is printed")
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
    node(out, value);
}

#[inline(always)]
fn node(out: &mut Vec<u8>, node: Node<'_>) {
    match node {
        Node::Null => out.extend_from_slice(b"null"),
        Node::Bool(value) => boolean(out, value),
        Node::Number(value) => double(out, value),
        Node::String(bytes) => string(out, bytes),
        Node::Array(bytes) => array(out, bytes),
        Node::Object(bytes) => object(out, bytes),
    }
}

fn array(out: &mut Vec<u8>, bytes: &[u8]) {
    separated(out, *b"[]", Items(bytes), node);
}

fn object(out: &mut Vec<u8>, bytes: &[u8]) {
    separated(out, *b"{}", Members(bytes), |out, (key, value)| {
        string(out, key);
        out.push(b':');
        node(out, value);
    });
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
    match value {
        true => out.extend_from_slice(b"true"),
        false => out.extend_from_slice(b"false"),
    }
}

pub(crate) fn number(out: &mut Vec<u8>, number: &Number) {
    match number.digits() {
        Some(digits) => out.extend_from_slice(digits.as_bytes()),
        None => double(out, number.as_f64()),
    }
}

#[inline]
pub(crate) fn integer(out: &mut Vec<u8>, value: i64) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// The shortest text that reads back as the same double. Unlike JavaScript, it keeps the sign of zero.
#[inline]
fn double(out: &mut Vec<u8>, value: f64) {
    if let Some(whole) = as_integer(value) {
        integer(out, whole);
    } else if (1e15..EXPONENT_FORM).contains(&value.abs()) {
        let _ = write!(out, "{value}");
    } else {
        out.extend_from_slice(zmij::Buffer::new().format_finite(value).as_bytes());
    }
}

/// Writes UTF-8 `text` in quotes.
#[inline(always)]
pub(crate) fn string(out: &mut Vec<u8>, text: &[u8]) {
    out.push(b'"');
    let (plain, rest) = text.split_at(plain_len(text));
    out.extend_from_slice(plain);
    if !rest.is_empty() {
        escaped(out, rest);
    }
    out.push(b'"');
}

/// `text` starts with a byte that needs an escape.
fn escaped(out: &mut Vec<u8>, mut text: &[u8]) {
    while let [special, rest @ ..] = text {
        match special {
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', *special]),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\t' => out.extend_from_slice(b"\\t"),
            b'\r' => out.extend_from_slice(b"\\r"),
            0x08 => out.extend_from_slice(b"\\b"),
            0x0c => out.extend_from_slice(b"\\f"),
            _ => {
                let hex = |digit: u8| b"0123456789abcdef"[usize::from(digit & 0xf)];
                out.extend_from_slice(&[b'\\', b'u', b'0', b'0', hex(special >> 4), hex(*special)]);
            }
        }
        let plain;
        (plain, text) = rest.split_at(plain_len(rest));
        out.extend_from_slice(plain);
    }
}
