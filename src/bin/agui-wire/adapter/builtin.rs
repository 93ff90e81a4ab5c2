//! This build, answering as an adapter would.

use agui_wire::codec::{Format, Item, Loss, Reader, Writer};
use agui_wire::pipeline::{Compatibility, Normalizer};
use agui_wire::{Diagnostics, Error, Limits, pb};
use prost::Message;

use super::protocol::{Implementation, Operation, Reply, Request};
use crate::describe::{as_json, parse};

const HEADER: usize = size_of::<u32>();

/// It takes each request through both lanes of the codec, so that neither can drift.
pub struct Builtin(pub Limits);

impl Implementation for Builtin {
    fn name(&self) -> &str {
        concat!("agui-wire ", env!("CARGO_PKG_VERSION"))
    }

    fn supports(&self, operation: Operation) -> bool {
        operation != Operation::Time
    }

    fn ask(&mut self, request: &Request) -> Reply {
        self.answer(request, &mut Diagnostics::new())
    }
}

impl Builtin {
    /// Answers, and leaves in `diagnostics` what it had to strip or mend on the way.
    pub fn answer(&self, request: &Request, diagnostics: &mut Diagnostics) -> Reply {
        let reply = match request {
            Request::Encode(text) => self.encode(text, diagnostics),
            Request::Decode(message) => self.decode(message, diagnostics),
            Request::Reencode(message) => Item::decode(message, &self.0, diagnostics)
                .and_then(|mut item| {
                    // The corpus expects the bytes of the event that was read, and not a copy.
                    item.open(diagnostics);
                    self.message_of(&item, diagnostics)
                })
                .map(Reply::Bytes),
            Request::Split(chunks) => self
                .split(Format::Frames, chunks, |item, diagnostics| {
                    self.message_of(item, diagnostics)
                })
                .map(Reply::Frames),
            Request::Roundtrip(text) => self.roundtrip(text, diagnostics),
            Request::SplitSse(chunks) => self
                .split(Format::Sse, chunks, |item, _| Ok(as_json(item).to_string()))
                .map(Reply::Events),
            Request::Frame(messages) => self.frame(messages, diagnostics),
            Request::Time { .. } => Ok(Reply::Unsupported("it is timed directly".into())),
        };
        reply.unwrap_or_else(|error| Reply::Refused(error.to_string()))
    }

    fn encode(&self, text: &str, diagnostics: &mut Diagnostics) -> Result<Reply, Error> {
        let mut reader = Reader::new(Format::Json, self.0);
        reader.push(text.as_bytes());
        reader.finish_file();
        let mut events = Vec::new();
        while let Some(item) = reader.read(diagnostics)? {
            events.extend(Normalizer::new(self.0).normalize(item.into_owned(), diagnostics)?);
        }
        let [event] = &events[..] else {
            return Ok(Reply::Refused("that is not one known event".into()));
        };
        let bytes = self.message_of(&event.clone().into(), diagnostics)?;
        let written = Item::decode(&bytes, &self.0, diagnostics)?.enforce(&self.0, diagnostics)?;
        let by_prost = written.map(|event| pb::Event::from(&event).encode_to_vec());
        Ok(match by_prost.is_some_and(|it| it == bytes) {
            true => Reply::Bytes(bytes),
            false => Reply::Crashed("its prost messages write other bytes than its events".into()),
        })
    }

    fn decode(&self, message: &[u8], diagnostics: &mut Diagnostics) -> Result<Reply, Error> {
        let text = match Item::decode(message, &self.0, diagnostics)? {
            Item::Event(event) => event.to_json(),
            Item::Open(json) => return Ok(Reply::Json(json.to_string())),
            Item::NewerFrame(frame) => return Ok(Reply::Json(frame.json().to_string())),
            _ => return Ok(Reply::Unknown),
        };
        let general = Item::decode_general(message, &self.0, diagnostics);
        Ok(match (general, parse(&text)?) {
            (Ok(Item::Open(general)), tuned) if parse(&general.to_string())? == tuned => {
                Reply::Json(text)
            }
            _ => Reply::Crashed("its two lanes read different events".into()),
        })
    }

    /// Reads the event as a client does, with no repair.
    fn roundtrip(&self, text: &str, diagnostics: &mut Diagnostics) -> Result<Reply, Error> {
        Item::lend_json(text, &self.0, diagnostics, |item, diagnostics| {
            Compatibility::new().translate(item, diagnostics);
            let event = item.clone().enforce(&self.0, diagnostics)?;
            Ok(event.map_or(Reply::Unknown, |event| Reply::Json(event.to_json())))
        })
    }

    fn split<T>(
        &self,
        format: Format,
        chunks: &[Vec<u8>],
        write: impl Fn(&Item<'_>, &mut Diagnostics) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let (mut reader, mut events) = (Reader::new(format, self.0), Vec::new());
        let diagnostics = &mut Diagnostics::new();
        for chunk in chunks.iter().map(Some).chain([None]) {
            match chunk {
                Some(chunk) => reader.push(&chunk[..]),
                None => reader.finish(),
            }
            while let Some(item) = reader.read(diagnostics)? {
                events.push(write(&item, diagnostics)?);
            }
        }
        Ok(events)
    }

    fn frame(&self, messages: &[Vec<u8>], diagnostics: &mut Diagnostics) -> Result<Reply, Error> {
        let mut writer = Writer::new(Format::Frames, self.0);
        for message in messages {
            writer.write_item(&Item::decode(message, &self.0, diagnostics)?, diagnostics)?;
        }
        Ok(Reply::Bytes(writer.as_bytes().into()))
    }

    fn message_of(&self, item: &Item<'_>, diagnostics: &mut Diagnostics) -> Result<Vec<u8>, Error> {
        let mut writer = Writer::new(Format::Frames, self.0).with_loss(Loss::Allow);
        writer.write_item(item, diagnostics)?;
        Ok(writer.as_bytes().get(HEADER..).unwrap_or_default().into())
    }
}
