//! Names the cause when an input is in no form that we read.

use super::binary::{Framing, is_binary, is_sse};
use super::source::Lookahead;
use super::wrappers::Wrappers;
use crate::escape::excerpt;
use crate::failure::{Failure, Result};

const BINARY_SAFE_CURE: &str = "record it again with `-o FILE`, which curl and agui-wire both have";

const COMMENT: &str = "text that starts with a comment, which JSON does not allow; remove it";

pub const WIDE_TEXT: &str = "UTF-32 text, or UTF-16 with no byte-order mark; save it as UTF-8";

/// First bytes, and what they mean.
const KNOWN_STARTS: &[(&[u8], &str)] = &[
    (b"PK\x03\x04", "a zip archive; extract the recording first"),
    (
        b"\x28\xb5\x2f\xfd",
        "compressed with zstd; unpack it with `zstd -dc`",
    ),
    (
        b"<",
        "an HTML or XML page, not a stream of events; check the address it came from",
    ),
    (b"```", "a Markdown code block; remove the ``` lines"),
    (b"//", COMMENT),
    (b"/*", COMMENT),
    (b"#", COMMENT),
    (
        b"* ",
        "the log of `curl -v`; record with `curl -sN`, without `2>&1`",
    ),
    (
        b"% Total",
        "mixed with curl's progress meter; record with `curl -sN`, without `2>&1`",
    ),
    (b"POST ", "an HTTP request; the events are in its response"),
    (
        b"StatusCode ",
        "PowerShell's summary of a response; save the body with `-OutFile`",
    ),
    (
        b"b'",
        "a printed Python bytes object; write the bytes with `sys.stdout.buffer.write`",
    ),
    (b"AAA", "Base64, it seems; decode it with `base64 -d`"),
    (
        b"0000",
        "a hex dump, it seems; turn it back into bytes with `xxd -r` or `xxd -r -p`",
    ),
    (
        b"00 00 ",
        "a hex dump, it seems; turn it back into bytes with `xxd -r -p`",
    ),
];

pub fn explain(bytes: &mut Lookahead, wrappers: &Wrappers) -> Failure {
    match cause(bytes, wrappers) {
        Ok(Some(cause)) => Failure::rejected(format_args!("the input is {cause}")),
        Ok(None) => unrecognised(bytes.available(), wrappers),
        Err(failure) => failure,
    }
}

pub fn saved_as_text() -> Failure {
    Failure::rejected(format_args!("the input is {}", saved_as_text_cause()))
}

pub fn misframed(framing: Framing) -> Failure {
    let option = match framing {
        Framing::NoPrefix => ", and `--from event` reads a single event that has none",
        _ => "",
    };
    Failure::rejected(format_args!(
        "the input starts with a protobuf event with {framing}{option}"
    ))
}

/// Whether the start of malformed frames shows the traces that a text stream leaves.
pub fn passed_through_text(start: &[u8]) -> bool {
    // Every event holds 0x0a, the tag of its first field, within a few bytes of its start.
    let before = start
        .split(|&byte| byte == b'\n')
        .next()
        .unwrap_or_default();
    (before.len() < start.len() && before.ends_with(b"\r"))
        || memchr::memmem::find(before, "\u{fffd}".as_bytes()).is_some()
}

/// Whether the start of an unreadable input is ASCII with a zero byte beside each character.
pub fn is_wide_text(start: &[u8]) -> bool {
    let start = &start[..start.len().min(32)];
    let is_text = |&byte: &u8| byte == 0 || !is_binary(byte);
    let zeros = start.iter().filter(|&&byte| byte == 0).count();
    start.len() == 32 && start.iter().all(is_text) && (15..=24).contains(&zeros)
}

pub fn text_damage() -> String {
    format!(
        "the frames seem to have been saved as text, as by PowerShell's `>`; {BINARY_SAFE_CURE}"
    )
}

fn cause(bytes: &mut Lookahead, wrappers: &Wrappers) -> Result<Option<String>> {
    let first = bytes.peek(0)?.unwrap_or_default();
    if is_wide_text(bytes.available()) {
        return Ok(Some(WIDE_TEXT.into()));
    }
    let mangled_gzip =
        bytes.starts_with("\x1f\u{fffd}".as_bytes())? || bytes.starts_with(b"\x1f?")?;
    if mangled_gzip || (wrappers.text && matches!(first, ..b'\t' | 0x1f)) {
        return Ok(Some(saved_as_text_cause()));
    }
    if wrappers.indented && is_sse(bytes)? {
        return Ok(Some(
            "indented SSE, which clients ignore; start each line with its field".into(),
        ));
    }
    for (start, cause) in KNOWN_STARTS {
        if bytes.starts_with(start)? {
            return Ok(Some((*cause).into()));
        }
    }
    let Some(head) = &wrappers.http else {
        return Ok(None);
    };
    Ok(match head.content_encoding.as_deref() {
        _ if head.chunked && is_chunk_size(bytes)? => {
            Some("an HTTP body still in its chunks; record it without curl's `--raw`".into())
        }
        None | Some("gzip" | "identity") => None,
        Some(encoding) => Some(format!(
            "an HTTP body with Content-Encoding: {encoding}; record it with `curl --compressed`"
        )),
    })
}

fn is_chunk_size(bytes: &mut Lookahead) -> Result<bool> {
    for index in 0..=8 {
        match bytes.peek(index)? {
            Some(byte) if byte.is_ascii_hexdigit() => {}
            other => return Ok(index > 0 && matches!(other, Some(b'\r' | b'\n' | b';'))),
        }
    }
    Ok(false)
}

fn saved_as_text_cause() -> String {
    format!(
        "binary data that was saved as text, which PowerShell's `>` does and which destroys it; \
         {BINARY_SAFE_CURE}"
    )
}

fn unrecognised(start: &[u8], wrappers: &Wrappers) -> Failure {
    let declared = wrappers
        .http
        .as_ref()
        .and_then(|head| head.content_type.as_ref());
    let declared = declared
        .map(|name| format!(" (Content-Type: {name})"))
        .unwrap_or_default();
    let binary = start.iter().take(32).any(|byte| is_binary(*byte));
    let detail = if binary {
        let hex: Vec<_> = start
            .iter()
            .take(8)
            .map(|byte| format!("{byte:02x}"))
            .collect();
        format!(
            "it starts with the bytes {}, and a frame starts with its length in four big-endian bytes",
            hex.join(" ")
        )
    } else {
        let line = start
            .split(|&byte| byte == b'\n')
            .next()
            .unwrap_or_default();
        format!("line {} starts with {}", wrappers.lines + 1, excerpt(line))
    };
    Failure::rejected(format_args!(
        "the input{declared} is not JSON, SSE or frames: {detail}; `--from` sets the format"
    ))
}
