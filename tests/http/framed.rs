use std::io::ErrorKind;

use agui_wire::codec::Format;
use agui_wire::framed::{EventDecoder, EventEncoder};
use agui_wire::{Event, Limits};
use bytes::BytesMut;
use futures_util::{SinkExt, StreamExt, TryStreamExt};
use tokio_util::codec::{Encoder, FramedRead, FramedWrite};

use crate::support::*;

#[tokio::test]
async fn events_cross_a_pipe_that_holds_three_bytes() {
    for format in [Format::Frames, Format::Sse, Format::Json] {
        let (near, far) = tokio::io::duplex(3);
        let mut sink = FramedWrite::new(near, EventEncoder::new(format, Limits::default()));
        let write = async move {
            for event in short_run() {
                sink.send(event).await.unwrap();
            }
        };
        let read = FramedRead::new(far, EventDecoder::new(format, Limits::default()));
        let ((), events) = tokio::join!(write, read.try_collect::<Vec<_>>());
        assert_eq!(events.unwrap(), short_run());
    }
}

#[tokio::test]
async fn a_cut_is_told_from_a_fault_and_both_follow_the_sound_events() {
    let start = encode(Format::Frames, &short_run()[..2]);
    let out_of_order = encode(Format::Frames, &short_run()[..1]);
    for (tail, kind) in [
        (&b""[..], ErrorKind::UnexpectedEof),
        (b"\0\0", ErrorKind::UnexpectedEof),
        (b"\0\0\0\x09\x1a", ErrorKind::UnexpectedEof),
        (b"\0\0\0\x01\xff", ErrorKind::InvalidData),
        (b"\xff\xff\xff\xff", ErrorKind::InvalidData),
        (&out_of_order, ErrorKind::InvalidData),
    ] {
        let bytes = [&start, tail].concat();
        let results = FramedRead::new(&bytes[..], EventDecoder::default());
        let results = results.map(|it| it.map(|event| event.tag()).map_err(|error| error.kind()));
        let expected = [Ok("RUN_STARTED"), Ok("TEXT_MESSAGE_START"), Err(kind)];
        assert_eq!(results.collect::<Vec<_>>().await, expected);
    }
}

#[test]
fn the_encoder_writes_only_a_sound_stream() {
    let mut encoder = EventEncoder::new(Format::Frames, Limits::default().with_max_event_size(50));
    let (mut out, run, error) = (BytesMut::new(), short_run(), Event::run_error("too large"));
    assert!(encoder.encode(&run[2], &mut out).is_err());
    encoder.encode(&run[0], &mut out).unwrap();
    assert!(
        encoder
            .encode(Event::custom("a", "a".repeat(50)), &mut out)
            .is_err()
    );
    assert!(encoder.encode(&run[4], &mut out).is_err());
    encoder.encode(&error, &mut out).unwrap();
    assert_eq!(out, encode(Format::Frames, &[run[0].clone(), error]));
}

#[test]
fn a_connection_outlives_the_run_of_an_event_that_was_too_large() {
    let (large, error) = ("a".repeat(50), Event::run_error("too large"));
    for too_large in [
        Event::text_message_start(&*large),
        Event::run_error(&*large),
    ] {
        let limits = Limits::default().with_max_event_size(50);
        let (mut encoder, mut out) = (EventEncoder::new(Format::Frames, limits), BytesMut::new());
        let mut write = |event: &Event<'_>| encoder.encode(event, &mut out).is_ok();
        let run = short_run();
        assert!(write(&run[0]) && !write(&too_large) && write(&error));
        assert!(!write(&run[1]));
        assert!(run.iter().all(write));
        let written = [&[run[0].clone(), error.clone()][..], &run].concat();
        assert_eq!(out, encode(Format::Frames, &written));
    }
}
