//! Finds the mistake in a body that could not be split into events.

use prost::encoding::{WireType, decode_key, decode_varint};

use crate::screen::count;

/// The likely cure for SSE that cannot be read. `has_length` says that the response has a
/// `Content-Length`, where a client stops whatever the server wrote.
pub fn in_sse(body: &[u8], has_length: bool) -> Option<&'static str> {
    let has = |text: &str| memchr::memmem::find(body, text.as_bytes()).is_some();
    if has("}\ndata:") {
        Some("one line break comes between events, and it takes two")
    } else if has("}\\n\\ndata:") {
        Some("the line breaks after each event are written as a backslash and `n`")
    } else if has("data: {\n ") {
        Some("the JSON is spread over lines; write it on one, or begin each with `data: `")
    } else if has_length && !body.is_ascii() && !body.ends_with(b"\n\n") {
        Some("see that `Content-Length` counts bytes, and not characters")
    } else {
        None
    }
}

/// Compares the length before each event with the length that the event gives itself.
pub fn in_frames(mut body: &[u8]) -> Option<String> {
    for number in 1.. {
        let place = match number {
            1 => "before the first frame".to_owned(),
            _ => format!("after frame {}", number - 1),
        };
        match body {
            [b'\r' | b'\n', ..] => return Some(format!("a line break comes {place}")),
            [b':', ..] => return Some(format!("an SSE comment comes {place}")),
            _ if body.starts_with(b"data:") => return Some(format!("an SSE event comes {place}")),
            _ => {}
        }
        let (prefix, rest) = body.split_first_chunk()?;
        let stated = u32::from_be_bytes(*prefix) as usize;
        if stated == 0 {
            return Some(format!("frame {number} is empty, which is no keep-alive"));
        }
        let length = event_length(rest)?;
        let (event, after) = rest.split_at_checked(length)?;
        if stated != length {
            let beyond_ascii = event.iter().filter(|byte| !byte.is_ascii()).count();
            let cause = match length.checked_sub(stated) {
                Some(short) if short <= beyond_ascii => "; it counts characters, and not bytes",
                None if stated == length + prefix.len() => "; it counts its own four bytes too",
                _ => "",
            };
            let bytes = count(length, "byte");
            return Some(format!(
                "the length of frame {number} is {stated}, but its event has {bytes}{cause}"
            ));
        }
        body = after;
    }
    None
}

/// An `Event` is one field, which holds a message.
fn event_length(event: &[u8]) -> Option<usize> {
    let mut rest = event;
    let (_, WireType::LengthDelimited) = decode_key(&mut rest).ok()? else {
        return None;
    };
    let length = usize::try_from(decode_varint(&mut rest).ok()?).ok()?;
    length.checked_add(event.len() - rest.len())
}
