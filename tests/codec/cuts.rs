//! One test for each way that a stream can be cut. Truncated, malformed and unknown never mix.

use agui_wire::codec::{Format, Item, Reader};
use agui_wire::{Diagnostics, ErrorKind, Event, Limits, WarningKind};

use crate::support::stream::{FORMATS, convert, field, frame, read, read_pieces, write};

const JSON: &str = r#"{"type":"TEXT_MESSAGE_CONTENT","messageId":"m","delta":"語\n"}"#;

fn event() -> Event<'static> {
    Event::text_message_content("m", "語\n")
}

/// After one sound event comes `tail`, and then the end.
#[track_caller]
fn assert_truncated(format: Format, tail: &[u8]) {
    let transcript = read(format, &[&write(format, &[event()]), tail].concat());
    assert_eq!(transcript.items, [event().into()]);
    let error = transcript.error.expect("an error");
    assert!(error.is_truncated(), "{error}");
    assert_eq!(error.position().event(), Some(2), "{error}");
}

#[test]
fn before_the_first_byte_is_a_clean_end() {
    for format in FORMATS {
        let transcript = read(format, b"");
        assert_eq!((transcript.items, transcript.error), (vec![], None));
    }
}

#[test]
fn between_events_is_a_clean_end() {
    for format in FORMATS {
        let transcript = read(format, &write(format, &vec![event(); 100]));
        assert_eq!(
            (transcript.items, transcript.error),
            (vec![event().into(); 100], None)
        );
    }
}

#[test]
fn inside_a_frame_header() {
    (1..4).for_each(|len| assert_truncated(Format::Frames, &[0; 4][..len]));
}

#[test]
fn between_a_header_and_its_payload() {
    assert_truncated(Format::Frames, &[0, 0, 0, 9]);
}

#[test]
fn inside_a_frame_payload() {
    let frame = write(Format::Frames, &[event()]);
    (5..frame.len()).for_each(|len| assert_truncated(Format::Frames, &frame[..len]));
}

#[test]
fn inside_an_sse_field_name() {
    (1..="data: ".len()).for_each(|len| assert_truncated(Format::Sse, &b"data: "[..len]));
}

#[test]
fn inside_sse_data() {
    (1..JSON.len()).for_each(|len| {
        assert_truncated(Format::Sse, &[b"data: ", &JSON.as_bytes()[..len]].concat())
    });
}

#[test]
fn before_the_blank_line_of_an_sse_event() {
    for ending in ["", "\n", "\r", "\r\n"] {
        assert_truncated(Format::Sse, format!("data: {JSON}{ending}").as_bytes());
    }
}

#[test]
fn before_the_blank_line_is_a_clean_end_for_a_file() {
    let (mut reader, mut diagnostics) = (
        Reader::new(Format::Sse, Limits::default()),
        Diagnostics::new(),
    );
    reader.push(format!("data: {JSON}").as_bytes());
    reader.finish_file();
    assert_eq!(reader.read(&mut diagnostics), Ok(Some(event().into())));
    assert_eq!(reader.read(&mut diagnostics), Ok(None));
}

#[test]
fn inside_an_sse_comment_is_a_clean_end() {
    let transcript = read(Format::Sse, format!("data: {JSON}\n\n: keep-al").as_bytes());
    assert_eq!(
        (transcript.items, transcript.error),
        (vec![event().into()], None)
    );
}

#[test]
fn inside_a_json_text() {
    let text = r#"{"type":"RAW","event":[null,true,false,-1.5e+3,"語\ud83d\ude00\n",{"a":{}}]}"#;
    (1..text.len()).for_each(|len| assert_truncated(Format::Json, &text.as_bytes()[..len]));
}

#[test]
fn inside_a_json_array() {
    for tail in ["", ",", " \n"] {
        let transcript = read(Format::Json, format!("[{JSON}{tail}").as_bytes());
        assert_eq!(transcript.items, [event().into()]);
        assert!(transcript.error.unwrap().is_truncated());
    }
}

#[test]
fn before_the_last_line_break_of_json_lines_is_a_clean_end() {
    let transcript = read(Format::Json, JSON.as_bytes());
    assert_eq!(
        (transcript.items, transcript.error),
        (vec![event().into()], None)
    );
}

#[test]
fn between_reads_at_any_byte_changes_nothing() {
    let sse = format!(
        "\u{feff}: note\r\nid: 1\r\ndata: {}\r\n\r\ndata:{JSON}\r\r",
        JSON.replace(',', ",\r\ndata: ")
    );
    let json = format!("\u{feff}[\r\n{},\n{JSON}]", JSON.replace(',', ",\n  "));
    for (format, input) in [
        (Format::Frames, write(Format::Frames, &[event(), event()])),
        (Format::Sse, sse.into()),
        (Format::Json, json.into()),
    ] {
        let whole = read(format, &input);
        assert_eq!(
            (&whole.items[..], &whole.error),
            (&[event().into(), event().into()][..], &None)
        );
        for at in 0..input.len() {
            assert_eq!(
                read_pieces(format, Limits::default(), [&input[..at], &input[at..]]),
                whole,
                "{format:?} at {at}"
            );
        }
    }
}

#[test]
fn between_the_halves_of_a_surrogate_pair_is_mended() {
    let delta = |text| {
        format!(
            "data: {{\"type\":\"TEXT_MESSAGE_CONTENT\",\"messageId\":\"m\",\"delta\":\"{text}\"}}\n\n"
        )
    };
    let converted = convert(
        Format::Sse,
        Format::Frames,
        (delta(r"a\ud83d") + &delta(r"\ude00b")).as_bytes(),
    )
    .unwrap();
    assert_eq!(
        converted.events,
        [
            Event::text_message_content("m", "a"),
            Event::text_message_content("m", "😀b")
        ]
    );
    assert_eq!(converted.warnings, []);

    let alone = convert(Format::Sse, Format::Frames, delta(r"a\ud83d").as_bytes()).unwrap();
    assert_eq!(
        alone.events,
        [Event::text_message_content("m", "a\u{fffd}")]
    );
    assert_eq!(alone.warned(), [(WarningKind::LoneSurrogate, "/delta")]);
}

#[test]
fn a_whole_frame_around_a_cut_message_is_malformed() {
    let message = event().encode_to_vec();
    for len in 0..message.len() {
        let error = read(Format::Frames, &frame(&message[..len])).error.unwrap();
        assert!(
            matches!(error.kind(), ErrorKind::InvalidProtobuf { .. }),
            "{error}"
        );
    }
}

#[test]
fn a_whole_sse_event_around_cut_json_is_malformed() {
    let error = read(Format::Sse, b"data: {\"type\":\n\n").error.unwrap();
    assert!(
        matches!(error.kind(), ErrorKind::InvalidJson { .. }),
        "{error}"
    );
}

#[test]
fn an_unknown_event_does_not_end_the_stream() {
    let unknown = field(99, &field(2, b"new"));
    let input = [frame(&unknown), write(Format::Frames, &[event()])].concat();
    assert!(
        matches!(&read(Format::Frames, &input).items[0], Item::UnknownFrame(frame) if frame.as_bytes() == unknown)
    );
    let converted = convert(Format::Frames, Format::Json, &input).unwrap();
    assert_eq!(converted.events, [event()]);
    assert!(matches!(
        converted.warned()[..],
        [(WarningKind::UnknownFrame { field: 99, .. }, "")]
    ));
    assert!(Event::decode(&unknown).unwrap_err().is_unknown_event());
}
