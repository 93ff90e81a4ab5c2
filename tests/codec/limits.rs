//! Each limit holds at its exact value, in every format, for reading and writing.

use std::fmt::Debug;

use agui_wire::codec::{Document, Format, Item, Reader, Writer};
use agui_wire::{Diagnostics, Error, ErrorKind, Event, Limit, Limits, Value, WarningKind};
use prost::encoding::encode_varint;

use crate::support::stream::{
    FORMATS, convert_within, encode, read_pieces, snapshot_json, snapshot_message, write,
};

#[track_caller]
fn assert_over<T: Debug>(expected: Limit, result: Result<T, Error>) {
    let error = result.unwrap_err();
    assert!(
        matches!(error.kind(), ErrorKind::LimitExceeded { limit, .. } if *limit == expected),
        "{error}"
    );
}

/// The event passes each reader and both lanes within `enough`, and none within `too_little`.
#[track_caller]
fn assert_edge(event: &Event<'_>, limit: Limit, enough: Limits, too_little: Limits) {
    for format in FORMATS {
        let input = write(format, std::slice::from_ref(event));
        assert_eq!(
            convert_within(enough, format, format, &input)
                .unwrap()
                .bytes,
            input
        );
        assert_over(limit, convert_within(too_little, format, format, &input));
    }
    let general = |limits| {
        let diagnostics = &mut Diagnostics::new();
        Item::decode_general(&event.encode_to_vec(), &limits, diagnostics)?
            .enforce(&limits, diagnostics)
    };
    assert_eq!(general(enough).unwrap().as_ref(), Some(event));
    assert_over(limit, general(too_little));
    let open = |limits| Event::from_open(event.to_open(), &limits, &mut Diagnostics::new());
    assert_eq!(open(enough).unwrap().as_ref(), Some(event));
    assert_over(limit, open(too_little));
}

fn lists(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

fn objects(depth: usize) -> String {
    r#"{"a":"#.repeat(depth) + "1" + &"}".repeat(depth)
}

fn event_within(limits: Limits, json: &str) -> Event<'static> {
    convert_within(limits, Format::Json, Format::Frames, json.as_bytes())
        .unwrap()
        .events
        .remove(0)
}

#[test]
fn defaults() {
    let limits = Limits::default();
    assert_eq!(
        (limits.max_event_size(), limits.max_depth()),
        (32 << 20, 128)
    );
}

#[test]
fn event_size() {
    let event = Event::text_message_content("m", "x".repeat(200));
    for format in FORMATS {
        let size = if format == Format::Frames {
            event.encoded_len()
        } else {
            event.to_json().len()
        };
        let (enough, too_little) = (
            Limits::default().with_max_event_size(size),
            Limits::default().with_max_event_size(size - 1),
        );
        let input = write(format, std::slice::from_ref(&event));
        for piece_len in [1, input.len()] {
            let read = |limits| {
                read_pieces(format, limits, input.chunks(piece_len))
                    .error
                    .map_or(Ok(()), Err)
            };
            assert_eq!(read(enough), Ok(()));
            assert_over(Limit::EventSize, read(too_little));
        }
        assert_eq!(
            Writer::new(format, enough).write(&event, &mut Diagnostics::new()),
            Ok(())
        );
        assert_over(
            Limit::EventSize,
            Writer::new(format, too_little).write(&event, &mut Diagnostics::new()),
        );
    }
}

#[test]
fn event_size_of_a_message_or_a_document_alone() {
    let message = Event::step_started("s").encode_to_vec();
    let general = |max| {
        let limits = Limits::default().with_max_event_size(max);
        Item::decode_general(&message, &limits, &mut Diagnostics::new())
    };
    assert!(general(message.len()).is_ok());
    assert_over(Limit::EventSize, general(message.len() - 1));

    let mut json = Event::step_started("s").to_json();
    json += &" ".repeat(Limits::default().max_event_size() - json.len());
    assert!(Event::from_json(&json).is_ok());
    json.push(' ');
    assert_over(Limit::EventSize, Event::from_json(&json));
}

#[test]
fn an_unfinished_event_is_over_the_limit_only_past_it() {
    let error = |format, text: String| {
        let limits = Limits::default().with_max_event_size(100);
        Err::<(), _>(
            read_pieces(format, limits, [text.as_bytes()])
                .error
                .unwrap(),
        )
    };
    for last in ["a", "\\"] {
        let json = |len: usize| format!(r#"{{"a":"{}{last}"#, "a".repeat(len - 7));
        assert!(error(Format::Json, json(100)).is_err_and(|it| it.is_truncated()));
        assert_over(Limit::EventSize, error(Format::Json, json(101)));
    }
    // An SSE event has 64 KiB for what is not data.
    let sse = |len: usize| format!("data: a\n:{}", "a".repeat(len + (64 << 10) - 9));
    assert!(error(Format::Sse, sse(100)).is_err_and(|it| it.is_truncated()));
    assert_over(Limit::EventSize, error(Format::Sse, sse(101)));
}

#[test]
fn a_refused_event_leaves_no_bytes_behind() {
    let (small, large) = (
        Event::step_started("s"),
        Event::step_started("s".repeat(100)),
    );
    for format in FORMATS {
        let mut writer = Writer::new(format, Limits::default().with_max_event_size(100));
        writer.write(&small, &mut Diagnostics::new()).unwrap();
        assert_over(
            Limit::EventSize,
            writer.write(&large, &mut Diagnostics::new()),
        );
        assert_eq!(
            writer.as_bytes(),
            write(format, std::slice::from_ref(&small))
        );
    }
}

#[test]
fn single_events_keep_to_the_default_size() {
    let event = Event::step_started("s".repeat(Limits::default().max_event_size()));
    let mut out = vec![1];
    assert_over(Limit::EventSize, event.encode_frame(&mut out));
    assert_eq!(out, [1]);
    assert_over(
        Limit::EventSize,
        Event::decode(&event.encode_to_vec()).map(drop),
    );
    assert_over(
        Limit::EventSize,
        Event::from_json(&snapshot_json(&format!("{}1", " ".repeat(32 << 20)))),
    );
}

#[test]
fn an_endless_event_is_refused_before_it_ends() {
    let starts = [
        (Format::Frames, &b"\xff\xff\xff\xff"[..], &b""[..]),
        (Format::Sse, b"data: ", b"x"),
        (Format::Sse, b"", b"data:\n"),
        (Format::Json, b"{\"type\":\"", b"x"),
        (Format::Json, b"{", b" "),
    ];
    for (format, start, filler) in starts {
        let mut reader = Reader::new(format, Limits::default().with_max_event_size(1000));
        reader.push(&[start, &filler.repeat(1100)].concat()[..]);
        assert_over(Limit::EventSize, reader.read(&mut Diagnostics::new()));
    }
}

#[test]
fn a_declared_length_reserves_nothing() {
    let mut reader = Reader::new(Format::Frames, Limits::default());
    let used = allocation_counter::measure(|| {
        reader.push(&(32u32 << 20).to_be_bytes()[..]);
        assert_eq!(reader.read(&mut Diagnostics::new()), Ok(None));
        reader.push(&[0; 100][..]);
    });
    assert!(used.bytes_max < 4096, "{used:?}");
}

#[test]
fn keep_alive_comments_do_not_add_up() {
    let input = ": keep-alive\n".repeat(1000) + "data: " + &snapshot_json("1") + "\n\n";
    let limits = Limits::default().with_max_event_size(100);
    assert_eq!(
        convert_within(limits, Format::Sse, Format::Frames, input.as_bytes())
            .unwrap()
            .events
            .len(),
        1
    );
}

#[test]
fn writing_above_what_the_official_client_reads_warns() {
    let overhead =
        write(Format::Frames, &[Event::step_started("s".repeat(9 << 20))]).len() - (9 << 20);
    for (excess, expected) in [(0, None), (1, Some(&WarningKind::LargeEvent))] {
        let (mut writer, mut diagnostics) = (
            Writer::new(Format::Frames, Limits::default()),
            Diagnostics::new(),
        );
        writer
            .write(
                &Event::step_started("s".repeat((10 << 20) - overhead + excess)),
                &mut diagnostics,
            )
            .unwrap();
        assert_eq!(
            diagnostics.warnings().first().map(|warning| warning.kind()),
            expected
        );
    }
}

#[test]
fn depth_is_counted_from_each_open_value() {
    let limits = Limits::default();
    let deepest_place = |value| {
        format!(
            r#"{{"type":"RUN_STARTED","threadId":"t","runId":"r","input":{{"threadId":"t","runId":"r","messages":[{{"id":"u","role":"user","content":[{{"type":"text","text":"t","metadata":{value}}}]}}],"tools":[],"context":[],"resume":[]}}}}"#
        )
    };
    let metadata = format!(r#"{{"type":"RAW","event":1,"metadata":{}}}"#, objects(128));
    for json in [
        snapshot_json(&lists(128)),
        snapshot_json(&objects(128)),
        deepest_place(objects(128)),
        metadata,
    ] {
        assert_edge(
            &event_within(limits, &json),
            Limit::Depth,
            limits,
            limits.with_max_depth(127),
        );
    }
    assert_over(Limit::Depth, encode(&snapshot_json(&lists(129))));
    assert_over(Limit::Depth, objects(129).parse::<Value>());
}

#[test]
fn the_highest_depth_fits_the_stack_that_is_documented() {
    let mebibytes = if cfg!(debug_assertions) { 8 } else { 2 };
    let thread = std::thread::Builder::new().stack_size(mebibytes << 20);
    thread
        .spawn(convert_the_deepest_values)
        .unwrap()
        .join()
        .unwrap();
}

fn convert_the_deepest_values() {
    let limits = Limits::default().with_max_depth(usize::MAX);
    assert_eq!(limits.max_depth(), Limits::DEPTH_CEILING);
    for value in [lists(limits.max_depth()), objects(limits.max_depth())] {
        let event = event_within(limits, &snapshot_json(&value));
        assert_edge(
            &event,
            Limit::Depth,
            limits,
            limits.with_max_depth(limits.max_depth() - 1),
        );
    }
}

#[test]
fn absurd_depth_is_an_error_and_no_overflow() {
    const DEPTH: usize = 100_000;
    for value in [lists(DEPTH), objects(DEPTH)] {
        let json = snapshot_json(&value);
        assert_over(Limit::Depth, Event::from_json(&json));
        assert_over(Limit::Depth, encode(&json));
    }
    // Lists in lists, built backwards from the innermost.
    let mut backwards = vec![0, 0x32];
    for key in [0x0a, 0x32].repeat(DEPTH) {
        let mut header = vec![key];
        encode_varint(backwards.len() as u64, &mut header);
        backwards.extend(header.iter().rev());
    }
    backwards.reverse();
    assert_over(Limit::Depth, Event::decode(&snapshot_message(&backwards)));
    let groups = [0xa3, 0x06].repeat(DEPTH);
    assert!(matches!(
        Event::decode(&groups).unwrap_err().kind(),
        ErrorKind::InvalidProtobuf { .. }
    ));
}

#[test]
fn elements() {
    let patch = r#"{"type":"STATE_DELTA","delta":[{"op":"remove","path":""},{"op":"add","path":"","value":[1]}]}"#;
    let two_values = r#"{"type":"RAW","metadata":{"a":1},"event":[1,2]}"#;
    for (json, elements) in [
        (snapshot_json(r#"[1,{"a":null},[]]"#).as_str(), 5),
        (two_values, 5),
        (patch, 22),
    ] {
        let limits = Limits::default();
        assert_edge(
            &event_within(limits, json),
            Limit::Elements,
            limits.with_max_elements(elements),
            limits.with_max_elements(elements - 1),
        );
    }
}

#[test]
fn the_defaults_admit_100_000_messages_or_keys() {
    let joined =
        |element: fn(usize) -> String| (0..100_000).map(element).collect::<Vec<_>>().join(",");
    let messages = joined(|n| format!(r#"{{"id":"{n}","role":"user","content":"c"}}"#));
    let keys = joined(|n| format!(r#""k{n}":{n}"#));
    for json in [
        format!(r#"{{"type":"MESSAGES_SNAPSHOT","messages":[{messages}]}}"#),
        snapshot_json(&format!("{{{keys}}}")),
    ] {
        let event = Event::from_json(&json).unwrap();
        assert!(Event::decode(&event.encode_to_vec()).unwrap() == event);
    }
}
