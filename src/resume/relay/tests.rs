//! The relay in memory, with no socket and no clock. The cases are seeded.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::playback::Playback;
use super::*;
use crate::binding::SSE_KEEP_ALIVE;
use crate::codec::{Format, Loss, Reader, Writer};
use crate::pipeline::{Ending, Pipeline};
use crate::server::{self, phase::Phase};
use crate::{Diagnostics, Limits};

/// A sound stream: an earlier run, and then the requested one with a little of everything.
const EVENTS: [&str; 17] = [
    r#"{"type":"RUN_STARTED","threadId":"t","runId":"earlier"}"#,
    r#"{"type":"RUN_FINISHED","threadId":"t","runId":"earlier"}"#,
    r#"{"type":"RUN_STARTED","threadId":"t","runId":"r"}"#,
    r#"{"type":"STEP_STARTED","stepName":"plan"}"#,
    r#"{"type":"TEXT_MESSAGE_START","messageId":"m"}"#,
    r#"{"type": "TEXT_MESSAGE_CONTENT", "messageId": "m", "delta": "é潮🌊\n"}"#,
    r#"{"type":"TEXT_MESSAGE_CONTENT","messageId":"m","delta":"\ud83c"}"#,
    r#"{"type":"TEXT_MESSAGE_CONTENT","messageId":"m","delta":"\udf0a"}"#,
    r#"{"type":"TOOL_CALL_START","toolCallId":"c","toolCallName":"find","novel":1}"#,
    r#"{"type":"HOLOGRAM"}"#,
    r#"{"type":"TOOL_CALL_END","toolCallId":"c"}"#,
    r#"{"type":"TEXT_MESSAGE_END","messageId":"m"}"#,
    r#"{"type":"THINKING_START"}"#,
    r#"{"type":"THINKING_END"}"#,
    r#"{"type":"TEXT_MESSAGE_CHUNK","messageId":"n","delta":"a"}"#,
    r#"{"type":"STEP_FINISHED","stepName":"plan"}"#,
    r#"{"type":"RUN_FINISHED","threadId":"t","runId":"r"}"#,
];

/// Pieces of SSE, sound and not, that are put together at random.
const SCRAPS: [&[u8]; 18] = [
    b"\n",
    b"\n\n",
    b"\r",
    b"\r\n",
    b"\r\n\r\n",
    b"data: ",
    b"data:",
    b"data",
    b": ping",
    b"id: 7",
    b"event: x",
    b"[DONE]",
    b"{",
    b"}",
    b" ",
    b"\xff",
    b"\xef\xbb\xbf",
    b"\0\0\0\x01",
];

const LIMITS: Limits = Limits::DEFAULT.with_max_event_size(1000);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Close {
    End,
    Break,
    Cancel,
    Stop,
}

fn config() -> ProptestConfig {
    ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn relay(mode: Mode, format: Format, wanted: Option<Format>) -> Relay {
    let ids = RunIds {
        thread_id: Some("t".into()),
        run_id: Some("r".into()),
    };
    Relay::new(policy(mode), ids, format, wanted)
}

fn policy(mode: Mode) -> Policy {
    Policy {
        mode,
        origin: Origin::Upstream,
        repairs: &[],
        ..Policy::for_service(&server::Options::default().with_limits(LIMITS))
    }
}

fn close(relay: &mut Relay, how: Close) {
    match how {
        Close::End => relay.end(None),
        Close::Break => relay.end(Some(SourceError {
            failure: Failure::Truncated,
            detail: "it broke off".into(),
            summary: String::new(),
        })),
        Close::Cancel => relay.cancel(),
        Close::Stop => relay.stop("shutdown", "Stopped."),
    }
}

/// Pushes `bytes` in pieces of these lengths, and closes the stream. It checks that the outcome
/// comes once, and that nothing changes it or follows it.
fn play(mut relay: Relay, mut bytes: &[u8], lengths: &[usize], how: Close) -> (Vec<u8>, Outcome) {
    let mut out = Vec::new();
    for length in lengths.iter().cycle() {
        let Some(piece) = bytes
            .split_off(..bytes.len().min(*length))
            .filter(|it| !it.is_empty())
        else {
            break;
        };
        relay.push(piece);
        let batch = relay.take();
        assert_eq!(batch.is_last, relay.outcome().is_some());
        out.extend(batch.bytes);
    }
    close(&mut relay, how);
    let (last, outcome) = (relay.take(), relay.outcome().unwrap());
    assert!(last.is_last);
    out.extend(last.bytes);

    relay.push(&sse(&EVENTS));
    for how in [Close::Cancel, Close::Break, Close::Stop, Close::End] {
        close(&mut relay, how);
    }
    assert!(relay.keep_alive().is_empty() && relay.take().bytes.is_empty());
    assert_eq!(relay.outcome(), Some(outcome));
    (out, outcome)
}

fn sse(events: &[&str]) -> Vec<u8> {
    events
        .iter()
        .flat_map(|it| format!("data: {it}\n\n").into_bytes())
        .collect()
}

fn source(format: Format, events: &[&str]) -> Vec<u8> {
    if format == Format::Sse {
        return sse(events);
    }
    let (mut reader, mut writer) = (
        Reader::new(Format::Sse, LIMITS),
        Writer::new(format, LIMITS).with_loss(Loss::StripUnknown),
    );
    reader.push(&sse(events)[..]);
    reader.finish();
    let written = reader.for_each(&mut Diagnostics::new(), |item, it| {
        writer.write_item(item, it)
    });
    written.unwrap();
    writer.take().into()
}

/// How a strict consumer finds that the stream ends. It panics if the stream is not valid.
fn consume(bytes: &[u8], format: Format) -> Ending {
    let (mut reader, mut pipeline) = (Reader::new(format, LIMITS), Pipeline::new(LIMITS));
    let diagnostics = &mut Diagnostics::new();
    reader.push(bytes);
    reader.finish();
    let read = reader.for_each(diagnostics, |item, it| {
        pipeline.push_in_place(item, it, |_, _| Ok(()))
    });
    read.and_then(|()| pipeline.finish(diagnostics, |_, _| Ok(())))
        .unwrap_or_else(|error| panic!("{error}: {}", bytes.escape_ascii()))
}

/// The data of each event, by the HTML standard's rules and with none of the relay's code.
fn data_texts(sse: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(sse)
        .replace("\r\n", "\n")
        .replace('\r', "\n");
    let (mut texts, mut data) = (Vec::new(), Vec::new());
    let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
    for line in text
        .split_inclusive('\n')
        .filter_map(|line| line.strip_suffix('\n'))
    {
        match line.split_once(':').unwrap_or((line, "")) {
            ("data", value) => data.push(value.strip_prefix(' ').unwrap_or(value)),
            _ if line.is_empty() && !data.is_empty() => {
                texts.push(std::mem::take(&mut data).join("\n"))
            }
            _ => {}
        }
    }
    texts
}

fn played_back(lines: &[u8], format: Format, to_skip: u64) -> Vec<u8> {
    let mut playback = Playback::new(
        format,
        policy(Mode::Transparent),
        "r",
        Phase::BeforeRun,
        to_skip,
    );
    assert!(playback.push(lines, |id| id == "r").is_ok() && playback.finish(|_| true).is_ok());
    playback.take().into()
}

fn lengths() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(prop_oneof![1..4_usize, 1..200_usize], 1..8)
}

fn closes() -> impl Strategy<Value = Close> {
    select(&[Close::End, Close::Break, Close::Cancel, Close::Stop][..])
}

fn any_bytes() -> impl Strategy<Value = Vec<u8>> {
    let piece = prop_oneof![
        8 => select(&SCRAPS[..]).prop_map(<[u8]>::to_vec),
        4 => select(&EVENTS[..]).prop_map(|event| sse(&[event])),
        2 => select(&EVENTS[..]).prop_map(|event| event.as_bytes().to_vec()),
        1 => prop::collection::vec(any::<u8>(), 0..8),
    ];
    prop::collection::vec(piece, 0..14).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_split_and_any_end_give_a_valid_stream_and_one_outcome(
        format in select(&[Format::Sse, Format::Frames, Format::ExactFrames][..]),
        encoding in select(&[Format::Sse, Format::Frames, Format::ExactFrames, STORED][..]),
        left_out in prop::option::weighted(0.3, 0..EVENTS.len()),
        cut in prop::option::weighted(0.8, any::<prop::sample::Index>()),
        lengths in lengths(),
        how in closes(),
    ) {
        let mut events = EVENTS.to_vec();
        left_out.map(|index| events.remove(index));
        let mut bytes = source(format, &events);
        bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len())));
        let run = |lengths: &[usize]| play(relay(Mode::Strict, format, Some(encoding)), &bytes, lengths, how);
        let (out, outcome) = run(&lengths);
        prop_assert_eq!(&(out.clone(), outcome), &run(&[usize::MAX]));

        let code = match consume(&out, encoding) {
            Ending::Failed { code, .. } => code.unwrap(),
            ending => format!("{ending:?}"),
        };
        let expected = match (outcome, how) {
            (Outcome::Failed(failure), _) => Origin::Upstream.code(failure),
            (Outcome::Abandoned(Reason::Cancel), Close::Cancel) => "Cancelled",
            (Outcome::Abandoned(Reason::Shutdown), Close::Stop) => "shutdown",
            (Outcome::Success, _) => "Success",
            other => panic!("{other:?}"),
        };
        prop_assert_eq!(code, expected);
        if left_out.is_none() {
            prop_assert_ne!(outcome, Outcome::Failed(Failure::Malformed));
            let whole = if how == Close::Stop { Outcome::Abandoned(Reason::Shutdown) } else { Outcome::Success };
            prop_assert!(cut.is_some() || outcome == whole);
        }
    }

    #[test]
    fn any_bytes_give_a_valid_stream(
        format in select(&[Format::Sse, Format::Frames, Format::ExactFrames][..]),
        bytes in any_bytes(),
        lengths in lengths(),
        how in closes(),
    ) {
        let (out, _) = play(relay(Mode::Strict, format, Some(Format::Sse)), &bytes, &lengths, how);
        consume(&out, Format::Sse);
    }

    #[test]
    fn a_transparent_relay_passes_any_bytes_on_as_they_came(
        format in select(&[Format::Sse, Format::Frames, Format::ExactFrames][..]),
        before in any_bytes(),
        oversized in prop::bool::weighted(0.1),
        after in any_bytes(),
        lengths in lengths(),
    ) {
        let bytes = [before, b"x".repeat(2000 * usize::from(oversized)), after].concat();
        let (out, _) = play(relay(Mode::Transparent, format, None), &bytes, &lengths, Close::End);
        prop_assert_eq!(out.escape_ascii().to_string(), bytes.escape_ascii().to_string());
    }

    #[test]
    fn keep_alives_change_no_event(bytes in any_bytes(), lengths in lengths()) {
        let (mut relay, mut out) = (relay(Mode::Transparent, Format::Sse, None), Vec::new());
        for piece in bytes.chunks(lengths[0]) {
            let keep_alive = relay.keep_alive();
            prop_assert!(keep_alive.is_empty() || keep_alive == SSE_KEEP_ALIVE);
            relay.push(piece);
            out.extend([keep_alive, relay.take().bytes].concat());
        }
        relay.end(None);
        out.extend(relay.take().bytes);
        prop_assert_eq!(data_texts(&out), data_texts(&bytes));
    }

    #[test]
    fn a_client_of_a_transparent_relay_can_read_that_the_source_broke(
        cut in any::<prop::sample::Index>(),
        line_end in select(&["\n", "\r\n", "\r"][..]),
        lengths in lengths(),
    ) {
        let blocks = EVENTS.map(|it| format!("id: 1\ndata: {it}\n\n").replace('\n', line_end));
        let bytes = blocks[..EVENTS.len() - 1].concat().into_bytes();
        let bytes = &bytes[..cut.index(bytes.len())];
        let (out, _) = play(relay(Mode::Transparent, Format::Sse, None), bytes, &lengths, Close::Break);
        let mut texts = data_texts(&out);
        prop_assert!(texts.pop().unwrap().contains("upstream_truncated"));
        prop_assert!(texts.len() >= data_texts(bytes).len());
        prop_assert_eq!(&texts[..], &EVENTS[..texts.len()]);
    }

    #[test]
    fn a_transparent_relay_stores_every_data_text(bytes in any_bytes(), lengths in lengths(), skip in 0..4_u64) {
        let relay = relay(Mode::Transparent, Format::Sse, Some(STORED));
        let (lines, outcome) = play(relay, &bytes, &lengths, Close::End);
        prop_assume!(outcome != Outcome::Failed(Failure::Malformed));
        // A line that is a whole event may have gained a blank line. Nothing else changes.
        let (sent, seen) = (data_texts(&bytes), data_texts(&played_back(&lines, Format::Sse, 0)));
        let ended = data_texts(&[&bytes[..], b"\n\n"].concat());
        let has_line_events = ended.iter().any(|it| it.contains("\n{") || it.contains("}\n") || it.contains("]\n") || it.contains(" \n"));
        match has_line_events {
            true => prop_assert!(ended.join("\n").starts_with(&seen.join("\n")) && seen.join("\n").starts_with(&sent.join("\n"))),
            false => prop_assert_eq!(seen, sent),
        }

        // A protobuf reader that has some of the frames gets exactly the others. Bytes that are no
        // text end its response instead.
        prop_assume!(str::from_utf8(&lines).is_ok());
        let mut frames = &played_back(&lines, Format::ExactFrames, 0)[..];
        for _ in 0..skip {
            if let Some((length, rest)) = frames.split_first_chunk() {
                frames = &rest[u32::from_be_bytes(*length) as usize..];
            }
        }
        prop_assert_eq!(played_back(&lines, Format::ExactFrames, skip), frames);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, ..config() })]

    #[test]
    fn events_with_no_blank_lines_are_stored_as_those_with_them(
        field in select(&["", "event: x\n", ": ping\n"][..]),
        line_end in select(&["\n", "\r\n", "\r"][..]),
        end in select(&["", "\n", "\n\n"][..]),
        lengths in lengths(),
    ) {
        // Two of these together are over the limit.
        let large = format!(r#"{{"type":"CUSTOM","name":"a","value":"{}"}}"#, "x".repeat(900));
        let events = [&EVENTS[..4], &["ping", &large, &large], &EVENTS[4..], &["[DONE]"]].concat();
        let events = Vec::from_iter(events.iter().map(|it| format!("{field}data: {it}")));
        let store = |text: String| {
            let relay = relay(Mode::Transparent, Format::Sse, Some(STORED));
            let (lines, outcome) = play(relay, text.replace('\n', line_end).as_bytes(), &lengths, Close::End);
            (String::from_utf8(lines).unwrap(), outcome)
        };
        prop_assert_eq!(store(events.join("\n") + end), store(events.join("\n\n") + "\n\n"));
    }
}

#[test]
fn what_follows_a_whole_line_before_its_blank_line_stays_with_it() {
    for rest in ["id: 7\n", "data: \n", "event: a\nretry: 5\n"] {
        let stream = format!("data: {}\n{rest}\n", EVENTS[2]);
        let relay = relay(Mode::Transparent, Format::Sse, Some(STORED));
        let (lines, _) = play(relay, stream.as_bytes(), &[1], Close::End);
        assert_eq!(played_back(&lines, Format::Sse, 0), stream.as_bytes());
    }
}

#[test]
fn heartbeats_between_events_with_no_blank_lines_hold_nothing_back() {
    for heartbeat in [
        "data:\n",
        "data: ping\ndata: ping\n",
        "data: {}\n",
        ": ping\n",
    ] {
        let mut relay = relay(Mode::Transparent, Format::Sse, Some(STORED));
        for event in &EVENTS[..3] {
            relay.push(format!("{heartbeat}data: {event}\n").as_bytes());
            relay.end_open_event();
            assert!(
                relay
                    .take()
                    .bytes
                    .ends_with(format!("{event}\n").as_bytes())
            );
        }
    }
}

#[test]
fn a_whole_line_is_not_lost_when_its_run_is_cut_short() {
    for how in [Close::Break, Close::Cancel, Close::Stop] {
        let relay = relay(Mode::Transparent, Format::Sse, Some(STORED));
        let stream = format!("data: {}\ndata: {}\ndata: {{", EVENTS[2], EVENTS[14]);
        let (lines, _) = play(relay, stream.as_bytes(), &[9], how);
        assert!(lines.starts_with(format!("{}\n{}\n", EVENTS[2], EVENTS[14]).as_bytes()));
        consume(&lines, STORED);
    }
}

#[test]
fn an_event_that_nothing_changes_keeps_its_bytes() {
    let events = [EVENTS[2], EVENTS[4], EVENTS[5]];
    let mut relay = relay(Mode::Strict, Format::Sse, Some(Format::Sse));
    relay.push(&sse(&events));
    assert_eq!(relay.take().bytes, sse(&events));
}

#[test]
fn a_transparent_relay_reports_a_fault_once_and_not_for_every_later_event() {
    let late = EVENTS[2].replace('}', r#","timestamp":1.5}"#);
    let events = [&late, EVENTS[4], EVENTS[16], EVENTS[2], "{", EVENTS[16]];
    let mut relay = relay(Mode::Transparent, Format::Sse, None);
    relay.push(&sse(&events));
    relay.end(None);
    let (count, violations) = relay.report();
    let places: Vec<_> = violations.iter().map(|it| it.position().event()).collect();
    assert_eq!((count, places), (6, vec![Some(1), Some(3), Some(5)]));
    assert_eq!(relay.outcome(), Some(Outcome::Success));
}

#[test]
fn a_transparent_relay_counts_each_event_with_nulls_and_verifies_the_rest_of_it() {
    let with_null = |event: &str| event.replace('}', r#","timestamp":null}"#);
    let events = [2, 4, 5, 11, 11, 16].map(|index| with_null(EVENTS[index]));
    for format in [Format::Sse, Format::Frames, Format::ExactFrames, STORED] {
        let mut relay = relay(Mode::Transparent, Format::Sse, Some(format));
        relay.push(&sse(&events.each_ref().map(String::as_str)));
        relay.end(None);
        let (count, violations) = relay.report();
        let is_of_order = |it: &&crate::Error| matches!(it.kind(), crate::ErrorKind::Violation(_));
        // Only the second end of the message is out of order.
        let of_order = violations.iter().filter(is_of_order).count();
        assert_eq!((count, violations.len(), of_order), (6, 7, 1));
        assert_eq!(relay.outcome(), Some(Outcome::Success));
    }
}
