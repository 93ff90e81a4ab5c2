//! Looks at the start of an upstream's answer, where its headers do not say what it is.

use std::fmt;

use futures_util::StreamExt;
use futures_util::stream::{self, Chain, Fuse, Iter};
use http_body::Frame;
use http_body_util::BodyStream;
use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};

use crate::client;
use crate::event::EventType;
use crate::sse::{self, BYTE_ORDER_MARK};

/// A body with only blank lines this far in is not SSE.
const BLANK_BYTES: usize = 64;

/// How far into a stream its first event's type is looked for.
const FIRST_EVENT_BYTES: usize = 4 << 10;

type Taken = Vec<Result<Frame<bytes::Bytes>, client::Error>>;

/// A body whose start can be looked at, and is still there afterwards.
pub(super) struct Peeked {
    taken: Taken,
    start: Vec<u8>,
    rest: Fuse<BodyStream<client::Body>>,
}

impl Peeked {
    pub(super) fn new(body: client::Body) -> Self {
        Self {
            taken: Vec::new(),
            start: Vec::new(),
            rest: BodyStream::new(body).fuse(),
        }
    }

    /// Hand-written agents often call their SSE `text/plain` or nothing, which the official client
    /// does not mind. A byte order mark and blank lines may come first.
    pub(super) async fn is_sse(&mut self) -> Option<bool> {
        self.decide(BLANK_BYTES, sse::is_start).await
    }

    /// Whether the first line of data in SSE is an AG-UI event of a type that `may_begin`. `None` if
    /// there is no such line.
    pub(super) async fn has_event_first(
        &mut self,
        may_begin: impl Fn(EventType) -> bool,
    ) -> Option<bool> {
        self.decide(FIRST_EVENT_BYTES, |start| {
            let text = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(start);
            let mut lines = text.split_inclusive(|byte| b"\r\n".contains(byte));
            let data = lines.find_map(sse::data_value)?;
            let mut name = None;
            // The line may be long and cut short, so whatever follows the type does not matter.
            let _ = serde_json::Deserializer::from_slice(data).deserialize_map(TypeOf(&mut name));
            match name {
                Some(name) => Some(name.parse().is_ok_and(&may_begin)),
                None => matches!(data.last(), Some(b'\r' | b'\n')).then_some(false),
            }
        })
        .await
    }

    pub(super) fn into_frames(
        self,
    ) -> Chain<Iter<<Taken as IntoIterator>::IntoIter>, Fuse<BodyStream<client::Body>>> {
        stream::iter(self.taken).chain(self.rest)
    }

    /// Reads until `test` has an answer. `None` if the body or `max` bytes end first.
    async fn decide(&mut self, max: usize, test: impl Fn(&[u8]) -> Option<bool>) -> Option<bool> {
        loop {
            if let Some(answer) = test(&self.start[..self.start.len().min(max)]) {
                return Some(answer);
            }
            if self.start.len() >= max || self.taken.last().is_some_and(Result::is_err) {
                return None;
            }
            let frame = self.rest.next().await?;
            let data = frame.iter().filter_map(Frame::data_ref).flatten();
            self.start
                .extend(data.take(FIRST_EVENT_BYTES - self.start.len()));
            self.taken.push(frame);
        }
    }
}

/// Reads an object as far as its own `type`, and keeps that.
struct TypeOf<'n>(&'n mut Option<String>);

impl<'de> Visitor<'de> for TypeOf<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an event")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if key == "type" {
                *self.0 = Some(map.next_value()?);
                break;
            }
            map.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}
