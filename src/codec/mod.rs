//! Bytes in, events out, and back: frames, SSE and JSON, with no I/O.
//!
//! A [`Reader`] takes a stream in pieces of any size and lends out its [`Item`]s. A [`Writer`]
//! gathers events as bytes. For one event alone, see [`Event::decode`](crate::Event::decode) and
//! its siblings.
//!
//! ```
//! use agui_wire::codec::{Format, Reader, Writer};
//! use agui_wire::{Diagnostics, Limits};
//!
//! let mut reader = Reader::new(Format::Sse, Limits::default());
//! let mut writer = Writer::new(Format::Frames, Limits::default());
//! let mut diagnostics = Diagnostics::new();
//!
//! for chunk in [r#"data: {"type":"TEXT_MESSAGE_END","#, "\"messageId\":\"m\"}\n\n"] {
//!     reader.push(chunk.as_bytes());
//!     while let Some(item) = reader.read(&mut diagnostics)? {
//!         writer.write_item(&item, &mut diagnostics)?;
//!     }
//! }
//! assert_eq!(writer.as_bytes(), b"\0\0\0\x09\x1a\x07\x0a\x02\x08\x02\x12\x01m");
//! # Ok::<(), agui_wire::Error>(())
//! ```
//!
//! # Why items are lent
//!
//! An item's strings borrow from the input or from a reused arena, so a token costs no allocation. An
//! event is over 200 bytes, and moving it costs about as much as reading it, so [`Reader::for_each`]
//! never moves one. Boxing the large variants would not help, since a token alone has 136 bytes.
//!
//! # Differences from the official codec
//!
//! For all other valid events, this crate writes the same bytes as the official encoder. What the
//! table strips or drops is refused under the default [`Loss`].
//!
//! | Input | `@ag-ui/proto` 1.0.5 | agui-wire |
//! |---|---|---|
//! | A `__proto__` key | Loses it | Keeps it |
//! | `1e400`, NaN or infinity | Passes it on | Error |
//! | An invalid event | Coerces it, writing text such as `"undefined"` | Error that names the path |
//! | A `null` in another role's member, or in a needless `from` | Writes the text `"null"` | Leaves it out |
//! | A string in another role's member | Writes it | Strips it with a warning |
//! | A member named like a wire field, such as `baseEvent` | Writes it into that field | Strips it with a warning |
//! | An unknown event type | Writes an empty frame, which its client cannot read | Drops the event with a warning |
//! | An unknown kind of source | Writes a part with no source | Drops the part with a warning |
//! | Retired `THINKING_*` events | Writes empty frames | Translates them to `REASONING_*` |
//! | A retired `binary` part | Always makes it a `document` | Picks image, audio, video or document by MIME type |
//! | Keys that differ only in an unpaired surrogate | Writes one key twice | Treats them as one repeated key |
//! | Bad tags, lengths or bounds in a nested message | Accepts some | Malformed |
//! | Invalid UTF-8, or a `Value` with no kind | Repairs or loses it | Malformed |
//! | A known field with the wrong wire type | Skips it | Malformed, as in prost; skipped inside an open value |
//! | A leading byte order mark in a string | Depends on its protobuf library's version | Keeps it |
//! | A double from 2^53 to 10^21, decoded to JSON | Pads its shortest digits with zeros | Writes its true digits, such as 9223372036854775808 |
//! | Deep nesting | Overflows the stack | One fixed limit for reading and writing |

mod arena;
mod frames;
mod item;
mod json;
pub(crate) mod loose;
mod loss;
mod protobuf;
mod reader;
mod single;
mod text;
mod transcode;
mod wrapper;
mod writer;

pub use item::{Item, NewerFrame, UnknownFrame};
pub use json::Document;
pub(crate) use json::MessageTape;
pub(crate) use json::{RETIRED_DELTA, Scan};
pub use loose::Loose;
pub use loss::Loss;
pub(crate) use loss::with_doubles;
pub(crate) use protobuf::message_size;
pub use reader::Reader;
pub use writer::Writer;

/// How a stream of events is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// The standard binary binding: each protobuf `Event` follows its length, a big-endian `u32`.
    /// It has only doubles and known fields; see [`Loss`].
    Frames,
    /// Server-sent events, each with one JSON event as its data.
    Sse,
    /// JSON Lines. A reader also takes JSON arrays of events, and pretty-printed objects.
    Json,
    /// Frames that carry all that SSE does. An event that protobuf would not give back whole travels
    /// as its JSON text inside a `RAW` event, which the reader unwraps. Other SDKs do not, so over
    /// HTTP this has a media type of its own.
    ExactFrames,
}

impl Format {
    /// Whether it is one of the two binary formats.
    #[inline]
    pub const fn is_frames(self) -> bool {
        matches!(self, Self::Frames | Self::ExactFrames)
    }
}

/// A buffer that one large event has blown up is given back once it is mostly empty.
const RETAINED_BYTES: usize = 4 << 20;

/// Drops a value out of line. Dropped in place, it would be kept in memory on the hot path too.
#[cold]
#[inline(never)]
fn discard<T>(value: T) {
    drop(value);
}

/// Whether and how the input has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
enum End {
    NotYet,
    Stream,
    File,
}
