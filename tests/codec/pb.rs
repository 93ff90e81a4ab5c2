//! What a user of prost expects: any buffer to encode into, and conversions to and from `pb`.

use agui_wire::codec::{Document, Format, Writer};
use agui_wire::event::{RunAgentInput, TextMessageContentEvent, Timestamp};
use agui_wire::schema::{Shape, shapes};
use agui_wire::{Diagnostics, Event, Limits, pb};
use bytes::{BufMut, BytesMut};
use proptest::prelude::*;
use prost::Message as _;

use crate::support::generate::{binary_edits, damaged, event_text, seeded, text_of};
use crate::support::stream::frame;

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn every_way_out_gives_the_same_bytes(text in event_text()) {
        assert_ways_out_agree(&Event::from_json(&text)?);
    }

    #[test]
    fn a_message_converts_as_its_bytes_decode(text in event_text(), edits in binary_edits()) {
        let bytes = damaged(Event::from_json(&text)?.encode_to_vec(), &edits);
        if let Ok(message) = pb::Event::decode(&bytes[..]) {
            assert_converts_as_its_bytes_decode(message);
        }
    }

    #[test]
    fn an_input_converts_as_it_does_inside_an_event(text in text_of(Shape::Record(&shapes::RUN_AGENT_INPUT))) {
        let mut started = agui_wire::event::RunStartedEvent::new("t", "r");
        let input = RunAgentInput::from_json(&text)?;
        started.input = Some(Box::new(input.clone()));
        let mut frame = Vec::new();
        match (Event::from(started).encode_frame(&mut frame), pb::RunAgentInput::try_from(&input)) {
            (Ok(()), Ok(message)) => {
                let Event::RunStarted(started) = Event::decode(&frame[4..])? else { unreachable!() };
                prop_assert_eq!(RunAgentInput::try_from(message)?, *started.input.unwrap());
            }
            (inside, alone) => prop_assert!(inside.is_err() && alone.is_err()),
        }
    }
}

#[test]
fn a_token_is_written_and_read_at_every_length() {
    for (id_len, delta_len) in (0..60).flat_map(|id| (0..140).map(move |delta| (id, delta))) {
        for (letters, millis) in [
            ("abcdefg", None),
            ("aé潮🌊", Some(1_767_225_600_000)),
            ("xyz", Some(-1)),
        ] {
            let text = |len| String::from_iter(letters.chars().cycle().take(len));
            let mut token = TextMessageContentEvent::new(text(id_len), text(delta_len));
            token.base.timestamp = millis.and_then(Timestamp::new);
            let event = Event::from(token);
            assert_ways_out_agree(&event);
            assert_eq!(Event::decode(&event.encode_to_vec()).unwrap(), event);
        }
    }
}

#[test]
fn a_short_string_must_be_utf8_by_itself() {
    let event = Event::text_message_content("a message with a long id", "ab");
    let mut bytes = event.encode_to_vec();
    *bytes.last_mut().unwrap() = 0xc3;
    assert!(Event::decode(&bytes).is_err());
}

#[test]
fn an_event_that_would_lose_data_crosses_pb_in_a_wrapper() {
    for text in [
        r#"{"type":"STATE_SNAPSHOT","snapshot":9007199254740993}"#,
        r#"{"type":"STEP_STARTED","metadata":{"id":-9007199254740993},"stepName":"a"}"#,
        r#"{"type":"STATE_DELTA","delta":[{"op":"remove","path":"/a","why":"stale"}]}"#,
        r#"{"type":"RAW","event":"{}","source":"agui-wire.json"}"#,
    ] {
        let event = Event::from_json(text).unwrap();
        let message = pb::Event::from(&event);
        assert!(
            matches!(message.event, Some(pb::event::Event::Raw(_))),
            "{text}"
        );
        assert_eq!(message.encode_to_vec(), event.encode_to_vec());
        assert_eq!(Event::try_from(message).unwrap(), event);
    }
}

#[test]
fn a_member_of_another_operation_crosses_pb_in_its_field() {
    let text =
        r#"{"type":"STATE_DELTA","delta":[{"op":"remove","path":"/a","from":"/b","value":[1]}]}"#;
    let event = Event::from_json(text).unwrap();
    assert_ways_out_agree(&event);
    assert_eq!(Event::try_from(pb::Event::from(&event)).unwrap(), event);
}

#[test]
fn an_input_is_refused_with_the_path_of_its_fault() {
    let text = r#"{"threadId":"t","runId":"r","messages":[{"id":"m","role":"user","content":"Hi"}],"state":{"id":9007199254740993}}"#;
    let mut input = RunAgentInput::from_json(text).unwrap();
    assert_eq!(
        pb::RunAgentInput::try_from(&input).unwrap_err().path(),
        "/state/id"
    );

    input.state = None;
    let mut message = pb::RunAgentInput::try_from(input).unwrap();
    message.state = Some(agui_wire::Value::NULL.try_into().unwrap());
    assert_eq!(
        RunAgentInput::try_from(message.clone()).unwrap().state,
        None
    );

    message.messages[0].role = "tool".to_owned();
    let error = RunAgentInput::try_from(message).unwrap_err();
    assert!(
        error.path().starts_with("/messages/0") && error.to_string().contains("toolCallId"),
        "{error}"
    );
}

/// prost's own encoder is the reference.
fn assert_ways_out_agree(event: &Event<'_>) {
    let expected = pb::Event::from(event).encode_to_vec();
    assert_eq!(event.encode_to_vec(), expected);
    assert_eq!(event.encoded_len(), expected.len());

    let (mut vec, mut bytes) = (b"before".to_vec(), BytesMut::from("before"));
    event.encode(&mut vec);
    event.encode(&mut bytes as &mut dyn BufMut);
    assert_eq!(vec, [b"before", &expected[..]].concat());
    assert_eq!(bytes, vec);

    // Two slices that hold exactly the message, and cannot grow.
    let mut exact = vec![0; expected.len()];
    let (first, second) = exact.split_at_mut(expected.len() / 2);
    event.encode(&mut first.chain_mut(second));
    assert_eq!(exact, expected);

    // The standard binding has no wrapper.
    if expected.ends_with(b"agui-wire.json") {
        return;
    }
    let (mut framed, mut writer) = (
        b"before".to_vec(),
        Writer::new(Format::Frames, Limits::default()),
    );
    event.encode_frame(&mut framed).unwrap();
    writer.write(event, &mut Diagnostics::new()).unwrap();
    assert_eq!(writer.as_bytes(), frame(&expected));
    assert_eq!(framed, [b"before", writer.as_bytes()].concat());
}

fn assert_converts_as_its_bytes_decode(message: pb::Event) {
    let bytes = message.encode_to_vec();
    assert_eq!(Event::try_from(message).ok(), Event::decode(&bytes).ok());
}
