//! Reads a HAR file as it arrives, and holds only one of its entries at a time.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufReader, Read};

use agui_wire::Limits;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, Visitor};

use super::entry::Entry;
use super::json::{Each, Object, Text, misplaced_string};
use crate::failure::{Failure, Result};
use crate::input::detect::Lookahead;

/// An entry is in memory up to four times: in the parser, as text, as a body, and as the body that
/// was chosen earlier.
const COPIES: usize = 4;

/// Gives `take` every entry, in order.
pub fn read(bytes: Lookahead, limits: &Limits, take: &mut dyn FnMut(Entry)) -> Result {
    let max = limits.max_retained_bytes() / COPIES;
    let (taken, failure) = (Cell::new(0), Cell::new(None));
    let file = Metered {
        bytes,
        max,
        taken: &taken,
        failure: &failure,
    };
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(file));
    let log = LogVisitor {
        is_chromium: false,
        take: &mut |entry| {
            taken.set(0);
            take(entry);
        },
    };
    let result = log.deserialize(&mut json).and_then(|()| json.end());
    result.map_err(|error| match failure.take() {
        Some(failure) => failure,
        None if error.is_eof() => Failure::Truncated(format!("the HAR file is truncated: {error}")),
        None => Failure::rejected(format_args!("the HAR file is malformed: {error}")),
    })
}

/// The file, which fails once `max` bytes have been `taken` with no entry ending.
struct Metered<'m> {
    bytes: Lookahead,
    max: usize,
    taken: &'m Cell<usize>,
    /// Why reading failed, which an `io::Error` cannot carry through the parser.
    failure: &'m Cell<Option<Failure>>,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = self.max - self.taken.get();
        let failure = match self.bytes.fill() {
            Ok(chunk) if room > 0 || chunk.is_empty() => {
                let count = (&chunk[..chunk.len().min(room)]).read(buffer)?;
                self.bytes.consume(count);
                self.taken.set(self.taken.get() + count);
                return Ok(count);
            }
            Ok(_) => Failure::rejected(format_args!(
                "a request in the HAR file takes more than the limit of {} bytes, which is a quarter \
                 of `--max-retained-bytes`; raise that, or export only the agent's requests",
                self.max
            )),
            Err(failure) => failure,
        };
        self.failure.set(Some(failure));
        Err(io::ErrorKind::Other.into())
    }
}

/// Walks the file's top level, and the `log` in it.
struct LogVisitor<'l> {
    is_chromium: bool,
    take: &'l mut dyn FnMut(Entry),
}

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "lowercase")]
enum Key {
    Log,
    Browser,
    Entries,
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Browser {
    name: Text,
}

impl<'de> DeserializeSeed<'de> for LogVisitor<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> std::result::Result<(), D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for LogVisitor<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_str<E: Error>(self, _: &str) -> std::result::Result<(), E> {
        Err(misplaced_string(&self))
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> std::result::Result<(), M::Error> {
        while let Some(key) = map.next_key()? {
            match key {
                Key::Log => map.next_value_seed(LogVisitor {
                    is_chromium: false,
                    take: self.take,
                })?,
                Key::Browser => {
                    let Object(Browser { name }) = map.next_value()?;
                    self.is_chromium = name.0 == b"chromium";
                }
                Key::Entries => map.next_value_seed(Each(&mut |mut entry: Entry| {
                    if self.is_chromium {
                        entry.correct_size();
                    }
                    (self.take)(entry);
                }))?,
                Key::Other => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}
