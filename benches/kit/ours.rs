//! agui-wire, through its public API.

use std::hint::black_box;

use agui_wire::codec::{Document, Format, Item, Reader, Writer};
use agui_wire::{Diagnostics, Error, Event, Json, Limits, Value};

use super::input::Input;
use super::{Case, Operation, Pass, check, reading, writing, written};

pub const NAME: &str = "agui-wire";
pub const FROM_TREE: &str = "agui-wire, from a Json tree";
const THROUGH_EVENTS: &str = "agui-wire, through an Event";

/// A stream reaches the reader in pieces of this size, as from a file or a socket.
const PIECE_LEN: usize = 64 << 10;

/// The cases that use a `Reader` also buffer and split a stream, which other implementations are spared.
pub const CASES: [Case; 6] = [
    Operation::Encode.by(NAME, |input| {
        let events = input.messages().into_iter().map(decode).collect();
        writing(events, encode, |out| check::frames(input, out))
    }),
    Operation::Decode.by(NAME, |input| {
        reading(input.messages(), decode, |events| {
            check::frames(input, &written(&events, encode))
        })
    }),
    Operation::JsonToFrame.by(NAME, |input| {
        Converter::new(Format::Json, Format::Frames, transcode)
            .pass(&input.json, |out| check::frames(input, out))
    }),
    Operation::JsonToFrame.by(THROUGH_EVENTS, |input| {
        Converter::new(Format::Json, Format::Frames, write_each_item)
            .pass(&input.json, |out| check::frames(input, out))
    }),
    Operation::FrameToJson.by(NAME, |input| {
        Converter::new(Format::Frames, Format::Json, transcode)
            .pass(&input.frames, |out| check::json(input, out))
    }),
    Operation::FrameToJson.by(THROUGH_EVENTS, |input| {
        let convert = |message: &&[u8], out: &mut Vec<u8>| {
            decode(message).write_json(out);
            out.push(b'\n');
        };
        writing(input.messages(), convert, |out| check::json(input, out))
    }),
];

/// An event holds its state as wire bytes, so encoding it is a copy and decoding it a check.
/// These cases add the cost of a tree that the application can change.
pub const TREE_CASES: [Case; 4] = [
    Operation::Encode.by(FROM_TREE, |input| from_trees::<Json>(input, check::frames)),
    // This tree sorts its keys, which changes the bytes.
    Operation::Encode.by("agui-wire, from a serde_json tree", |input| {
        from_trees::<serde_json::Value>(input, check_values)
    }),
    Operation::Decode.by("agui-wire, to a Json tree", |input| {
        to_trees::<Json>(input, check::frames)
    }),
    Operation::Decode.by("agui-wire, to a serde_json tree", |input| {
        to_trees::<serde_json::Value>(input, check_values)
    }),
];

pub fn to_frames(json: &[u8]) -> Vec<u8> {
    Converter::new(Format::Json, Format::Frames, transcode).collect(json)
}

fn encode(event: &Event<'_>, out: &mut Vec<u8>) {
    event.encode_frame(out).unwrap();
}

fn decode(message: &[u8]) -> Event<'_> {
    Event::decode(message).unwrap()
}

struct Converter {
    reader: Reader,
    writer: Writer,
    diagnostics: Diagnostics,
    /// Moves what the reader has ready to the writer.
    drain: fn(&mut Self),
}

fn transcode(it: &mut Converter) {
    (it.reader.transcode(&mut it.writer, &mut it.diagnostics)).unwrap();
}

fn write_each_item(it: &mut Converter) {
    let write = |item: &mut Item<'_>, diagnostics: &mut _| it.writer.write_item(item, diagnostics);
    it.reader.for_each(&mut it.diagnostics, write).unwrap();
}

impl Converter {
    fn new(from: Format, to: Format, drain: fn(&mut Self)) -> Self {
        Self {
            reader: Reader::new(from, Limits::default()),
            writer: Writer::new(to, Limits::default()),
            diagnostics: Diagnostics::new(),
            drain,
        }
    }

    fn pass(mut self, stream: &[u8], check: impl FnOnce(&[u8])) -> Pass<'_> {
        check(&self.collect(stream));
        Box::new(move || self.convert(black_box(stream), |bytes| _ = black_box(bytes)))
    }

    fn collect(&mut self, stream: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        self.convert(stream, |bytes| out.extend_from_slice(bytes));
        assert!(
            self.diagnostics.warnings().is_empty(),
            "{:?}",
            self.diagnostics.warnings()
        );
        out
    }

    fn convert(&mut self, stream: &[u8], mut send: impl FnMut(&[u8])) {
        for piece in stream.chunks(PIECE_LEN) {
            self.reader.push(piece);
            (self.drain)(self);
            send(self.writer.as_bytes());
            self.writer.clear();
        }
    }
}

trait Tree: for<'v> From<&'v Value<'v>> + 'static {
    fn to_wire(&self) -> Result<Value<'static>, Error>;
}

impl Tree for Json {
    fn to_wire(&self) -> Result<Value<'static>, Error> {
        self.try_into()
    }
}

impl Tree for serde_json::Value {
    fn to_wire(&self) -> Result<Value<'static>, Error> {
        self.try_into()
    }
}

/// An event, and apart from it its snapshot, if it has one.
type Split<'a, T> = (Event<'a>, Option<T>);

fn from_trees<T: Tree>(input: &Input, check: fn(&Input, &[u8])) -> Pass<'_> {
    let events = input
        .messages()
        .into_iter()
        .map(decode_split::<T>)
        .collect();
    writing(events, encode_split, |out| check(input, out))
}

fn to_trees<T: Tree>(input: &Input, check: fn(&Input, &[u8])) -> Pass<'_> {
    reading(input.messages(), decode_split::<T>, |events| {
        check(input, &written(&events, encode_split))
    })
}

fn decode_split<T: Tree>(message: &[u8]) -> Split<'_, T> {
    let mut event = decode(message);
    let tree = match &mut event {
        Event::StateSnapshot(event) => Some(T::from(&std::mem::take(&mut event.snapshot))),
        _ => None,
    };
    (event, tree)
}

fn encode_split<T: Tree>((event, tree): &Split<'_, T>, out: &mut Vec<u8>) {
    let mut event = event.clone();
    if let (Event::StateSnapshot(event), Some(tree)) = (&mut event, tree) {
        event.snapshot = tree.to_wire().unwrap();
    }
    encode(&event, out);
}

fn check_values(input: &Input, frames: &[u8]) {
    check::json(
        input,
        &Converter::new(Format::Frames, Format::Json, transcode).collect(frames),
    );
}
