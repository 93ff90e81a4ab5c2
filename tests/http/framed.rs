use std::io::ErrorKind;

use agui_wire::codec::{Format, Loss};
use agui_wire::framed::{EventDecoder, EventEncoder};
use agui_wire::pipeline::Pipeline;
use agui_wire::{Event, Limits};
use bytes::BytesMut;
use futures_util::{SinkExt, StreamExt, TryStreamExt};
use tokio_util::codec::{Decoder, Encoder, FramedRead, FramedWrite};

use crate::support::*;

#[tokio::test]
async fn events_cross_a_pipe_that_holds_three_bytes() {
    for format in [
        Format::Frames,
        Format::ExactFrames,
        Format::Sse,
        Format::Json,
    ] {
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

fn read_all(decoder: EventDecoder, bytes: &[u8]) -> (Vec<Event<'static>>, std::io::Result<bool>) {
    let (mut decoder, mut bytes, mut events) = (decoder, BytesMut::from(bytes), Vec::new());
    loop {
        match decoder.decode_eof(&mut bytes) {
            Ok(Some(event)) => events.push(event),
            Ok(None) => return (events, Ok(decoder.is_run_open())),
            Err(error) => return (events, Err(error)),
        }
    }
}

fn events_of(lines: &str) -> Vec<Event<'_>> {
    Vec::from_iter(lines.lines().map(|line| Event::from_json(line).unwrap()))
}

#[test]
fn any_part_of_a_stream_is_written_and_read_in_mid_run() {
    let first = events_of(
        r#"{"type":"RUN_STARTED","threadId":"t","runId":"first"}
        {"type":"STEP_STARTED","stepName":"plan"}
        {"type":"SUBAGENT_STARTED","subagentRunId":"a","name":"scout"}
        {"type":"TEXT_MESSAGE_START","messageId":"m","subagentRunId":"a"}
        {"type":"SUBAGENT_STARTED","subagentRunId":"b","name":"clerk","parentSubagentRunId":"a"}
        {"type":"TOOL_CALL_START","toolCallId":"c","toolCallName":"tides","parentMessageId":"m"}
        {"type":"TOOL_CALL_ARGS","toolCallId":"c","delta":"{}","subagentRunId":"a"}
        {"type":"TEXT_MESSAGE_CONTENT","messageId":"m","delta":"Ebb"}
        {"type":"TOOL_CALL_END","toolCallId":"c"}
        {"type":"TEXT_MESSAGE_END","messageId":"m"}
        {"type":"SUBAGENT_FINISHED","subagentRunId":"b"}
        {"type":"SUBAGENT_FINISHED","subagentRunId":"a"}
        {"type":"STEP_FINISHED","stepName":"plan"}
        {"type":"RUN_FINISHED","threadId":"t","runId":"first"}"#,
    );
    let stream = [first, short_run().to_vec(), vec![Event::run_error("late")]].concat();
    for format in [
        Format::Frames,
        Format::ExactFrames,
        Format::Sse,
        Format::Json,
    ] {
        for (start, end) in (0..=stream.len()).flat_map(|end| (0..=end).map(move |it| (it, end))) {
            let (part, mut bytes) = (&stream[start..end], BytesMut::new());
            let mut encoder = EventEncoder::new(format, Limits::default()).mid_run();
            for event in part {
                encoder.encode(event, &mut bytes).unwrap();
            }
            let decoder = EventDecoder::new(format, Limits::default()).mid_run();
            let (events, is_run_open) = read_all(decoder, &bytes);
            assert_eq!(events, part);
            let has_ended = matches!(part, [.., Event::RunFinished(_) | Event::RunError(_)]);
            assert_eq!(
                is_run_open.unwrap(),
                !has_ended,
                "{format:?}, {start}..{end}"
            );
        }
    }
}

#[test]
fn chunks_in_mid_run_are_expanded_where_they_say_enough() {
    let sent = events_of(
        r#"{"type":"TEXT_MESSAGE_CHUNK","delta":"of an unknown message"}
        {"type":"TOOL_CALL_CHUNK","toolCallId":"c","delta":"of an unknown tool"}
        {"type":"TEXT_MESSAGE_CHUNK","messageId":"m","delta":"a","subagentRunId":"s"}
        {"type":"TEXT_MESSAGE_CHUNK","delta":"perhaps the parent's"}
        {"type":"TEXT_MESSAGE_CHUNK","delta":"b","subagentRunId":"s"}
        {"type":"RUN_FINISHED","threadId":"t","runId":"r"}"#,
    );
    let expected = events_of(
        r#"{"type":"TEXT_MESSAGE_CHUNK","delta":"of an unknown message"}
        {"type":"TOOL_CALL_CHUNK","toolCallId":"c","delta":"of an unknown tool"}
        {"type":"TEXT_MESSAGE_START","messageId":"m","role":"assistant","subagentRunId":"s"}
        {"type":"TEXT_MESSAGE_CONTENT","messageId":"m","delta":"a","subagentRunId":"s"}
        {"type":"TEXT_MESSAGE_CHUNK","delta":"perhaps the parent's"}
        {"type":"TEXT_MESSAGE_CONTENT","messageId":"m","delta":"b","subagentRunId":"s"}
        {"type":"TEXT_MESSAGE_END","messageId":"m","subagentRunId":"s"}
        {"type":"RUN_FINISHED","threadId":"t","runId":"r"}"#,
    );
    let decoder = EventDecoder::default()
        .mid_run()
        .with_pipeline(Pipeline::default());
    let (events, is_run_open) = read_all(decoder, &encode(Format::Frames, &sent));
    assert_eq!((events, is_run_open.unwrap()), (expected, false));
}

#[test]
fn after_the_joined_run_every_rule_holds_and_a_cut_event_is_an_error() {
    let (run, token) = (short_run(), Event::text_message_content("unknown", "a"));
    let frames = |events: &[&Event<'_>]| {
        let events = Vec::from_iter(events.iter().copied().cloned());
        encode(Format::Frames, &events).to_vec()
    };
    for (bytes, kind) in [
        (frames(&[&token, &run[4], &token]), ErrorKind::InvalidData),
        (frames(&[&token, &run[0], &token]), ErrorKind::InvalidData),
        (
            [frames(&[&token, &token]), vec![0; 2]].concat(),
            ErrorKind::UnexpectedEof,
        ),
    ] {
        let (events, end) = read_all(EventDecoder::default().mid_run(), &bytes);
        assert_eq!((events.len(), end.unwrap_err().kind()), (2, kind));
    }
}

#[test]
fn a_long_integer_crosses_exact_frames_and_is_refused_by_standard_ones() {
    let run = events_of(
        r#"{"type":"RUN_STARTED","threadId":"t","runId":"r"}
        {"type":"STATE_SNAPSHOT","snapshot":{"id":9007199254740993}}
        {"type":"RUN_FINISHED","threadId":"t","runId":"r"}"#,
    );
    let write = |mut encoder: EventEncoder| {
        let mut bytes = BytesMut::new();
        let written = run
            .iter()
            .try_for_each(|event| encoder.encode(event, &mut bytes));
        written.map(|()| (bytes, encoder.diagnostics().warnings().len()))
    };
    let (bytes, warnings) =
        write(EventEncoder::new(Format::ExactFrames, Limits::default())).unwrap();
    let (events, _) = read_all(
        EventDecoder::new(Format::ExactFrames, Limits::default()),
        &bytes,
    );
    assert_eq!((events, warnings), (run.clone(), 0));

    let refusal = write(EventEncoder::default()).unwrap_err();
    assert!(refusal.to_string().contains("/snapshot/id"), "{refusal}");
    assert_eq!(
        write(EventEncoder::default().with_loss(Loss::Allow))
            .unwrap()
            .1,
        1
    );
}
