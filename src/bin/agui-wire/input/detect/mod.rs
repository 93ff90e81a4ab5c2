//! Takes the wrappers off an input, and tells its format from the first bytes inside.

mod binary;
mod gzip;
mod http;
mod source;
mod unreadable;
mod utf16;
mod wrappers;

use agui_wire::codec::Format;
use encoding_rs::{Encoding, UTF_8};

use self::binary::is_sse;
pub use self::binary::{Framing, starts_with_frame};
use self::gzip::Gunzip;
pub use self::gzip::MAGIC as GZIP_MAGIC;
use self::http::Head;
pub use self::source::{Lookahead, Source};
pub use self::unreadable::{WIDE_TEXT, is_wide_text, passed_through_text, text_damage};
use self::utf16::Utf16;
pub use self::wrappers::Wrappers;
use crate::failure::{Failure, Result};

/// The deepest case in practice is a gzipped UTF-16 copy of `curl -i` output. A gzip file can
/// contain itself, so there has to be a limit.
const MAX_WRAPPERS: usize = 8;

const UTF8_BOM: &[u8] = b"\xef\xbb\xbf";

/// The events inside an input.
pub struct Content {
    pub bytes: Lookahead,
    pub format: Format,
    pub wrappers: Wrappers,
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
        // Misframed protobuf is ruled out first, since its first byte can look like a blank line, a
        // JSON string or an SSE comment.
        if matches!(forced, None | Some(Format::Frames))
            && !wrappers.text
            && let Some(framing) = Framing::of(&mut bytes)?
        {
            return Err(unreadable::misframed(framing));
        }
        if forced == Some(Format::Frames) && !bytes.starts_with(http::MAGIC)? {
            if marked_encoding(&mut bytes)?.is_some() {
                return Err(unreadable::saved_as_text());
            }
            return Ok(Content {
                bytes,
                format: Format::Frames,
                wrappers,
            });
        }
        if let Some(encoding) = marked_encoding(&mut bytes)?.filter(|&it| it != UTF_8) {
            bytes = Lookahead::new(Utf16::new(bytes, encoding.new_decoder()));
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

/// The encoding that a byte-order mark at the start names.
fn marked_encoding(bytes: &mut Lookahead) -> Result<Option<&'static Encoding>> {
    bytes.peek(UTF8_BOM.len() - 1)?;
    Ok(Encoding::for_bom(bytes.available()).map(|(encoding, _)| encoding))
}

/// Consumes white space, and tells whether there was any.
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
