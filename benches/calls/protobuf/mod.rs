//! Protobuf, in and out.

mod runs;

use std::hint::black_box;

use agui_wire::codec::{Format, Item, Reader, Writer};
use agui_wire::framed::{EventDecoder, EventEncoder};
use agui_wire::{Diagnostics, Error, Event, Limits, pb};
use bytes::{Bytes, BytesMut};
use prost::Message;
use tokio_util::codec::{Decoder, Encoder, LengthDelimitedCodec};

use crate::inputs::Inputs;
use crate::kit::stock::pb::Event as Stock;
use crate::kit::{self, Pass};
use crate::row::{Rows, Sides, row};
use runs::{Messages, Run};

const PROST: &str = "prost";
/// Our prost messages leave open values as unchecked bytes, so they do less than prost's own.
const FRAMED_PB: &str = "`pb` behind `LengthDelimitedCodec`";
const FRAMED_PROST: &str = "prost behind `LengthDelimitedCodec`";

/// What `FramedRead` asks of a socket at once.
const PIECE_LEN: usize = 8 << 10;

type Prepare = fn(&Messages) -> Sides<'static>;

pub fn add(rows: &mut Rows<'_>, inputs: &Inputs) {
    for run in Run::all() {
        let goal_if = |name, goal| (run.name == name).then_some(goal);
        let (framed_rival, framed_read): (_, Prepare) = match run.name {
            "state" | "patches" => (FRAMED_PROST, read_framed::<Stock>),
            _ => (FRAMED_PB, read_framed::<pb::Event>),
        };
        let ways: [(_, _, _, Prepare); 11] = [
            ("`encode` to a `Vec`", PROST, None, encode),
            ("`encode` to a `BytesMut`", PROST, None, encode_to_bytes),
            ("`encode_to_vec`", PROST, None, encode_to_vec),
            ("`Writer` of frames", PROST, None, write),
            ("`decode`", PROST, None, decode),
            ("`decode` and `into_owned`", PROST, None, decode_owned),
            ("`Reader` of frames", FRAMED_PROST, None, read),
            (
                "`Event::try_from(pb)`",
                "encoding it, then `Event::decode`",
                Some(1.0),
                from_pb,
            ),
            (
                "`pb::Event::from(&event)`",
                "cloning the message",
                Some(0.4),
                to_pb,
            ),
            (
                "`framed`, writing",
                FRAMED_PB,
                goal_if("200 messages", 1.1),
                write_framed,
            ),
            (
                "`framed`, reading",
                framed_rival,
                goal_if("tokens with `rawEvent`", 1.1),
                framed_read,
            ),
        ];
        for (call, against, goal, prepare) in ways {
            let call = format!("{call}: {}", run.name);
            rows.add(call, against, goal, || prepare(run.messages(inputs)));
        }
    }
}

fn encode(messages: &Messages) -> Sides<'static> {
    into_a_buffer(messages, Vec::clear, |event, out: &mut Vec<u8>| {
        event.encode(out)
    })
}

fn encode_to_bytes(messages: &Messages) -> Sides<'static> {
    into_a_buffer(messages, BytesMut::clear, |event, out: &mut BytesMut| {
        event.encode(out)
    })
}

fn into_a_buffer<B: bytes::BufMut + AsRef<[u8]> + Default + 'static>(
    messages: &Messages,
    clear: impl Fn(&mut B) + Copy + 'static,
    encode: impl Fn(&Event<'_>, &mut B) + 'static,
) -> Sides<'static> {
    let (events, mut ours, mut theirs) = (events(messages), B::default(), B::default());
    events.iter().for_each(|event| encode(event, &mut ours));
    assert!(ours.as_ref() == messages.concat());
    row(
        (events, move |event: &Event<'_>| {
            clear(&mut ours);
            encode(event, &mut ours);
            black_box(&ours);
        }),
        (prost_messages(messages), move |message: &Stock| {
            clear(&mut theirs);
            message.encode(&mut theirs).unwrap();
            black_box(&theirs);
        }),
    )
}

fn encode_to_vec(messages: &Messages) -> Sides<'static> {
    row(
        (events(messages), Event::encode_to_vec),
        (prost_messages(messages), Stock::encode_to_vec),
    )
}

fn write(messages: &Messages) -> Sides<'static> {
    let (events, mut diagnostics) = (events(messages), Diagnostics::new());
    let (mut writer, mut out) = (Writer::new(Format::Frames, Limits::default()), Vec::new());
    for event in &events {
        writer.write(event, &mut diagnostics).unwrap();
    }
    assert!(writer.as_bytes() == frames(messages));
    row(
        (events, move |event: &Event<'_>| {
            writer.clear();
            writer.write(event, &mut diagnostics).unwrap();
            black_box(writer.as_bytes());
        }),
        (prost_messages(messages), move |message: &Stock| {
            out.clear();
            kit::frame(&mut out, |out| message.encode(out).unwrap());
            black_box(&out);
        }),
    )
}

fn decode(messages: &Messages) -> Sides<'static> {
    beside_prost(messages, |message| {
        black_box(&Event::decode(message).unwrap());
    })
}

fn decode_owned(messages: &Messages) -> Sides<'static> {
    beside_prost(messages, |message| {
        black_box(&Event::decode(message).unwrap().into_owned());
    })
}

fn beside_prost(messages: &Messages, ours: impl Fn(&[u8]) + 'static) -> Sides<'static> {
    // This checks what is decoded.
    events(messages);
    row(
        (messages.clone(), move |message: &Vec<u8>| ours(message)),
        (messages.clone(), |message: &Vec<u8>| {
            Stock::decode(&message[..]).unwrap()
        }),
    )
}

fn read(messages: &Messages) -> Sides<'static> {
    fn each_item(frames: &[u8], mut take: impl FnMut(&Item<'_>)) {
        let mut reader = Reader::new(Format::Frames, Limits::default());
        let diagnostics = &mut Diagnostics::new();
        for piece in frames.chunks(PIECE_LEN) {
            reader.push(piece);
            let read = reader.for_each(diagnostics, |item, _| {
                take(item);
                Ok::<_, Error>(())
            });
            read.unwrap();
        }
    }
    let (frames, mut expected) = (frames(messages), events(messages).into_iter());
    each_item(&frames, |item| {
        assert_eq!(*item, expected.next().unwrap().into())
    });
    assert_eq!(expected.len(), 0);
    Sides {
        items: messages.len(),
        ours: Box::new(move || each_item(&frames, |item| _ = black_box(item))),
        theirs: length_delimited::<Stock>(messages),
    }
}

/// Both sides get a copy of the message, as the conversion uses it up.
fn from_pb(messages: &Messages) -> Sides<'static> {
    let convert = |message: &pb::Event| Event::try_from(black_box(message.clone())).unwrap();
    let converted = Vec::from_iter(prost_messages(messages).iter().map(convert));
    assert!(converted == events(messages));
    row(
        (prost_messages(messages), convert),
        (prost_messages(messages), |message: &pb::Event| {
            let bytes = black_box(message.clone()).encode_to_vec();
            black_box(&Event::decode(&bytes).unwrap());
        }),
    )
}

fn to_pb(messages: &Messages) -> Sides<'static> {
    let (events, expected) = (events(messages), prost_messages::<pb::Event>(messages));
    assert!(Vec::from_iter(events.iter().map(pb::Event::from)) == expected);
    row(
        (events, |event: &Event<'_>| pb::Event::from(event)),
        (expected, pb::Event::clone),
    )
}

fn write_framed(messages: &Messages) -> Sides<'static> {
    let (events, theirs) = (events(messages), prost_messages::<pb::Event>(messages));
    let (mut encoder, mut out) = (EventEncoder::default(), BytesMut::new());
    for event in &events {
        encoder.encode(event, &mut out).unwrap();
    }
    assert!(out == frames(messages));
    let mut their_out = out.clone();
    Sides {
        items: messages.len(),
        ours: Box::new(move || {
            let mut encoder = EventEncoder::default();
            for event in &events {
                out.clear();
                encoder.encode(black_box(event), &mut out).unwrap();
                black_box(&out);
            }
        }),
        theirs: Box::new(move || {
            let mut codec = LengthDelimitedCodec::new();
            for message in &theirs {
                their_out.clear();
                let bytes = Bytes::from(black_box(message).encode_to_vec());
                codec.encode(bytes, &mut their_out).unwrap();
                black_box(&their_out);
            }
        }),
    }
}

fn read_framed<M: Message + Default>(messages: &Messages) -> Sides<'static> {
    let (frames, mut read) = (frames(messages), Vec::new());
    each_decoded(EventDecoder::default(), &frames, |event| read.push(event));
    assert!(read == events(messages));
    Sides {
        items: messages.len(),
        ours: Box::new(move || {
            each_decoded(EventDecoder::default(), &frames, |event| {
                _ = black_box(&event)
            });
        }),
        theirs: length_delimited::<M>(messages),
    }
}

fn length_delimited<M: Message + Default>(messages: &Messages) -> Pass<'static> {
    let frames = frames(messages);
    Box::new(move || {
        each_decoded(LengthDelimitedCodec::new(), &frames, |message| {
            black_box(&M::decode(&message[..]).unwrap());
        });
    })
}

/// What `FramedRead` does, without a runtime.
fn each_decoded<D: Decoder<Error = std::io::Error>>(
    mut decoder: D,
    frames: &[u8],
    mut take: impl FnMut(D::Item),
) {
    let mut buffer = BytesMut::with_capacity(PIECE_LEN);
    for piece in frames.chunks(PIECE_LEN) {
        buffer.extend_from_slice(piece);
        while let Some(item) = decoder.decode(&mut buffer).unwrap() {
            take(item);
        }
    }
}

/// The events of the messages, which are checked to encode to them again.
fn events(messages: &Messages) -> Vec<Event<'static>> {
    Vec::from_iter(messages.iter().map(|message| {
        let event = Event::decode(message).unwrap().into_owned();
        assert!(event.encode_to_vec() == *message);
        event
    }))
}

fn prost_messages<M: Message + Default>(messages: &Messages) -> Vec<M> {
    Vec::from_iter(
        messages
            .iter()
            .map(|message| M::decode(&message[..]).unwrap()),
    )
}

fn frames(messages: &Messages) -> Vec<u8> {
    kit::written(messages, |message, out| {
        kit::frame(out, |out| out.extend(message))
    })
}
