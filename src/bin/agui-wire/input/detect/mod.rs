//! Takes the wrappers off an input, and tells its format from the first bytes inside.

mod binary;
mod gzip;
mod http;
mod source;
mod unreadable;
mod utf16;

use agui_wire::codec::Format;

pub use self::binary::{Framing, starts_with_frame};
use self::gzip::Gunzip;
pub use self::gzip::MAGIC as GZIP_MAGIC;
use self::http::Head;
pub use self::source::{Lookahead, Source};
pub use self::unreadable::{passed_through_text, text_damage};
use self::utf16::{ByteOrder, Utf16};
use crate::failure::{Failure, Result};

/// The deepest case in practice is a gzipped UTF-16 copy of `curl -i` output. A gzip file can
/// contain itself, so there has to be a limit.
const MAX_WRAPPERS: usize = 8;

const UTF8_BOM: &[u8] = b"\xef\xbb\xbf";
const SSE_FIELDS: [&[u8]; 4] = [b"data:", b"event:", b"id:", b"retry:"];

/// The events inside an input.
pub struct Content {
    pub bytes: Lookahead,
    pub format: Format,
    pub wrappers: Wrappers,
}

/// What was taken off the content.
#[derive(Default)]
pub struct Wrappers {
    pub gzip: bool,
    /// A byte-order mark or UTF-16: something treated the content as text.
    pub text: bool,
    pub http: Option<Head>,
    /// The lines before the content, which count towards its line numbers.
    pub lines: u64,
    /// Whether white space preceded the content on its first line.
    pub indented: bool,
}

/// Reads just far enough to know the format, unless `forced` gives it.
pub fn detect(mut bytes: Lookahead, forced: Option<Format>) -> Result<Content> {
    let mut wrappers = Wrappers::default();
    for _ in 0..=MAX_WRAPPERS {
        if !wrappers.text && bytes.starts_with(gzip::MAGIC)? {
            bytes = Lookahead::new(Gunzip::new(bytes));
            (wrappers.gzip, wrappers.lines) = (true, 0);
            continue;
        }
        // Such a first byte may be that of UTF-16, a blank line, a JSON string or an SSE comment.
        if matches!(forced, None | Some(Format::Frames))
            && !wrappers.text
            && let Some(framing) = Framing::of(&mut bytes)?
        {
            return Err(unreadable::misframed(framing));
        }
        if forced == Some(Format::Frames) && !bytes.starts_with(http::MAGIC)? {
            if has_bom(&mut bytes)? {
                return Err(unreadable::saved_as_text());
            }
            return Ok(Content {
                bytes,
                format: Format::Frames,
                wrappers,
            });
        }
        if let Some(order) = utf16_order(&mut bytes)?.filter(|_| !wrappers.text) {
            bytes = Lookahead::new(Utf16::new(bytes, order));
            wrappers.text = true;
            continue;
        }
        while bytes.skip(UTF8_BOM)? {
            wrappers.text = true;
        }
        let may_be_frames = !skip_white_space(&mut bytes, &mut wrappers)? && !wrappers.text;
        if bytes.starts_with(http::MAGIC)? {
            let head = Head::read(&mut bytes)?;
            wrappers.lines += head.lines;
            wrappers.http = Some(head);
            continue;
        }
        let format = match forced {
            Some(Format::Sse) if wrappers.indented => None,
            Some(format) => Some(format),
            None => format(&mut bytes, &wrappers, may_be_frames)?,
        };
        return match format {
            Some(format) => Ok(Content {
                bytes,
                format,
                wrappers,
            }),
            None => Err(unreadable::explain(&mut bytes, &wrappers)),
        };
    }
    Err(Failure::rejected(format_args!(
        "the input is wrapped in more than {MAX_WRAPPERS} layers of gzip or HTTP; unpack it first"
    )))
}

fn format(
    bytes: &mut Lookahead,
    wrappers: &Wrappers,
    may_be_frames: bool,
) -> Result<Option<Format>> {
    Ok(match bytes.peek(0)? {
        // A string is no event, but the JSON reader knows best what went wrong.
        None | Some(b'{' | b'[' | b'"') => Some(Format::Json),
        // The high byte of a length below 144 MiB, and no text.
        Some(..b'\t') if may_be_frames => Some(Format::Frames),
        _ if !wrappers.indented && is_sse(bytes)? => Some(Format::Sse),
        _ => None,
    })
}

fn is_sse(bytes: &mut Lookahead) -> Result<bool> {
    if bytes.starts_with(b":")? {
        return binary::is_comment(bytes);
    }
    for field in SSE_FIELDS {
        if bytes.starts_with(field)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn has_bom(bytes: &mut Lookahead) -> Result<bool> {
    Ok(bytes.starts_with(UTF8_BOM)?
        || bytes.starts_with(b"\xff\xfe")?
        || bytes.starts_with(b"\xfe\xff")?)
}

/// Recognises UTF-16 by its mark or, as every text format starts in ASCII, by its zero bytes.
fn utf16_order(bytes: &mut Lookahead) -> Result<Option<ByteOrder>> {
    let ascii = |byte: Option<u8>| matches!(byte, Some(b'\t' | b'\n' | b'\r' | b' '..=b'~'));
    if is_utf32(bytes)? {
        return Err(Failure::rejected(
            "the input is UTF-32 text; save it as UTF-8",
        ));
    }
    Ok(match (bytes.peek(0)?, bytes.peek(1)?) {
        (Some(0xff), Some(0xfe)) => Some(ByteOrder::Little),
        (Some(0xfe), Some(0xff)) => Some(ByteOrder::Big),
        (first, Some(0)) if ascii(first) => Some(ByteOrder::Little),
        // Four such bytes are also the length of a large frame, but no frame starts with a zero.
        (Some(0), second)
            if ascii(second)
                && bytes.peek(2)? == Some(0)
                && ascii(bytes.peek(3)?)
                && matches!(bytes.peek(4)?, Some(0) | None) =>
        {
            Some(ByteOrder::Big)
        }
        _ => None,
    })
}

fn is_utf32(bytes: &mut Lookahead) -> Result<bool> {
    // Frames that were saved as UTF-16 start like the first of these, but go on with zeros.
    let marked = bytes.starts_with(b"\xff\xfe\0\0")?
        && bytes.peek(4)?.is_some_and(|b| b != 0)
        && bytes.peek(6)? == Some(0)
        && bytes.peek(7)? == Some(0);
    Ok(marked || bytes.starts_with(b"\0\0\xfe\xff\0")? || bytes.starts_with(b"{\0\0\0")?)
}

/// Tells whether there was any.
fn skip_white_space(bytes: &mut Lookahead, wrappers: &mut Wrappers) -> Result<bool> {
    let mut skipped = false;
    while let Some(byte @ (b' ' | b'\t' | b'\r' | b'\n')) = bytes.peek(0)? {
        bytes.consume(1);
        wrappers.lines += u64::from(byte == b'\n');
        wrappers.indented = matches!(byte, b' ' | b'\t');
        skipped = true;
    }
    Ok(skipped)
}
