//! The mistakes of writers and readers of frames.

use agui_wire::Event;

use super::difference::{Blame, Difference, spell};
use crate::adapter::{Implementation, Reply, Request};
use crate::input::Framing;
use crate::parity::corpus::framed;

const HEADER: usize = size_of::<u32>();

/// Compares the body that a writer made of `messages` with the right one.
pub fn body(messages: &[Vec<u8>], actual: &[u8]) -> Option<Difference> {
    let expected = framed(messages);
    if expected == actual {
        return None;
    }
    let offset = expected
        .iter()
        .zip(actual)
        .take_while(|(a, b)| a == b)
        .count();
    // The frames before the first wrong byte are right, so the next one is shown from its start.
    let (mut start, mut index) = (0, 0);
    while let Some(message) = messages
        .get(index)
        .filter(|it| start + HEADER + it.len() <= offset)
    {
        (start, index) = (start + HEADER + message.len(), index + 1);
    }
    Some(Difference {
        path: match index < messages.len() {
            true => format!("frame {}", index + 1),
            false => "the end".into(),
        },
        offset: Some(offset),
        expected: spell(&expected[start..]),
        actual: spell(&actual[start..]),
        cause: Some(of_frame(&messages[index..], &actual[start..], index == 0)),
        ..Difference::default()
    })
}

/// `rest` is what was written for `messages`, of which the first is wrongly framed.
fn of_frame(messages: &[Vec<u8>], rest: &[u8], is_first: bool) -> String {
    const SEPARATOR: &str = "bytes were written between or after the frames; frames abut, with no separator or end marker";
    let Some(message) = messages.first() else {
        return SEPARATOR.into();
    };
    let Some(start) = memchr::memmem::find(rest, message) else {
        return match rest {
            [] => "an event was left out",
            _ if rest.starts_with(b"data:") || rest.get(HEADER) == Some(&b'{') => {
                "the event was written as JSON, not protobuf"
            }
            _ if rest.starts_with(&[0x1f, 0x8b]) => "the body was compressed",
            _ if rest.len() > HEADER && message.starts_with(&rest[HEADER..]) => {
                "the event was cut short"
            }
            _ if rest
                .get(HEADER..)
                .is_some_and(|text| str::from_utf8(text).is_ok()) =>
            {
                "the event's bytes were handled as text"
            }
            _ => "the event's own bytes were changed",
        }
        .into();
    };
    let (prefix, length) = (&rest[..start], message.len());
    let header = |length: usize| (length as u32).to_be_bytes();
    let is = |length| prefix == header(length);
    if let Some(framing) = Framing::ALL
        .into_iter()
        .find(|it| it.prefix(length) == prefix)
    {
        return format!("it writes an event with {framing}");
    }
    let is_lead = |byte: &&u8| !(0x80..0xc0).contains(*byte);
    let characters = message.iter().filter(is_lead).count();
    let units = characters + message.iter().filter(|byte| **byte >= 0xf0).count();
    let text = String::from_utf8_lossy(message);
    let counts = [
        characters,
        units,
        text.chars().count(),
        text.encode_utf16().count(),
    ];
    let digits = String::from_utf8_lossy(prefix);
    let digits = digits.trim_matches(|c: char| !c.is_ascii_hexdigit());
    match prefix {
        _ if is(length + HEADER) => {
            "the length counts its own four bytes; it counts only the event"
        }
        _ if is(length & 0xff) || is(length.min(0xff)) => {
            "the length was cut to one byte, so it is wrong from 256 on"
        }
        _ if is(length & 0xffff) || is(length.min(0xffff)) => {
            "the length was cut to two bytes, so it is wrong from 65,536 on"
        }
        _ if counts.into_iter().any(is) => "the length counts characters, not bytes",
        _ if is(length * 2) => "the length counts hex digits, not bytes",
        _ if is(length + 1) || is(length + 2) || is(length.wrapping_sub(1)) => {
            "the length is off by one, or counts a separator"
        }
        _ if messages.len() > 1 && is(rest.len() - HEADER) => {
            "one length was written for all the events; each has its own"
        }
        _ if prefix == (length as u16).to_be_bytes() => {
            "the length has two bytes; it must have four"
        }
        _ if prefix == (length as u64).to_be_bytes() => {
            "the length has eight bytes; it must have four"
        }
        _ if digits.parse() == Ok(length) || usize::from_str_radix(digits, 16) == Ok(length) => {
            "the length was written as text; it is four big-endian bytes"
        }
        _ if prefix.ends_with(&header(length)) => match prefix.len() - HEADER {
            _ if messages
                .iter()
                .skip(1)
                .any(|other| memchr::memmem::find(prefix, other).is_some()) =>
            {
                "the events were put in another order"
            }
            _ if is_first => "bytes were written before the first frame",
            HEADER.. => "an event was written twice, or an empty frame was added",
            _ => SEPARATOR,
        },
        [.., last] if prefix.len() > HEADER && length & 0x80 != 0 && *last >= 0x80 => {
            "the length's bytes were encoded as text, which spoils any byte from 128 on"
        }
        [0xff, ..] => "a byte of the length was taken as signed",
        _ => "the length is wrong; it is the event's size in bytes, as a big-endian u32",
    }
    .into()
}

/// Tries the framings that new implementations mistake for ours, and names the one that it reads.
pub fn misread_framing(implementation: &mut dyn Implementation) -> Option<Blame> {
    let event = Event::step_started("plan").encode_to_vec();
    let mut reads = |prefix: Vec<u8>| {
        let reply = implementation.ask(&Request::Split(vec![[prefix, event.clone()].concat()]));
        matches!(reply, Reply::Frames(frames) if frames == [&event[..]])
    };
    let header = |length: usize| (length as u32).to_be_bytes().into();
    if reads(header(event.len())) {
        return None;
    }
    let framing = Framing::ALL
        .into_iter()
        .find(|framing| reads(framing.prefix(event.len())));
    Some(Blame::new(match framing {
        Some(framing) => format!("it reads an event with {framing}"),
        None if reads(header(event.len() + HEADER)) => {
            "it takes the length to count its own four bytes".into()
        }
        None => "it cannot read one whole frame in one chunk".into(),
    }))
}
