//! Laws that hold for any event, and for any damage to one. A panic fails them too.

use agui_wire::codec::{Format, Item};
use agui_wire::schema::{Shape, shapes};
use agui_wire::{Diagnostics, Event, Limits, pb};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use prost::Message as _;

use crate::support::cases::{by_value, encode_cases, unhex};
use crate::support::generate::{binary_edits, damaged, event_text, seeded, text_edits, text_of};
use crate::support::laws::{
    assert_lanes_agree_on_bytes, assert_lanes_agree_on_text, assert_serde_agrees,
    assert_split_changes_nothing,
};
use crate::support::stream::frame;

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn json_round_trips(text in event_text()) {
        let event = Event::from_json(&text)?;
        let json = event.to_json();
        prop_assert_eq!(by_value(&json), by_value(&text));
        prop_assert_eq!(&Event::from_json(&json)?, &event);
        prop_assert_eq!(&serde_json::from_str::<Event>(&text)?, &event);
        prop_assert_eq!(&serde_json::from_str::<Event>(&serde_json::to_string(&event)?)?, &event);
        prop_assert_eq!(&event.to_static(), &event);
        prop_assert_eq!(event.clone().into_owned(), event);
    }

    #[test]
    fn bytes_round_trip_in_the_tuned_lane(text in event_text()) {
        let event = Event::from_json(&text)?;
        let bytes = event.encode_to_vec();
        prop_assert_eq!(event.encoded_len(), bytes.len());
        let item = Item::decode(&bytes, &Limits::default(), &mut Diagnostics::new())?;
        let Item::Event(decoded) = item else { panic!("the tuned lane declined {item:?}") };
        prop_assert_eq!(&decoded.encode_to_vec(), &bytes);
        prop_assert_eq!(without_empty_lists(&decoded), without_empty_lists(&event));
        let message = pb::Event::decode(&bytes[..])?;
        prop_assert_eq!(&message.encode_to_vec(), &bytes);
        prop_assert_eq!(Event::try_from(message)?, decoded);
    }

    #[test]
    fn serde_agrees_with_the_general_lane(text in prop_oneof![event_text(), text_of(Shape::Record(&shapes::RUN_STARTED_EVENT))], edits in text_edits()) {
        assert_serde_agrees(&String::from_utf8_lossy(&damaged(text.into(), &edits)));
    }

    #[test]
    fn the_lanes_agree_on_bytes(text in event_text(), edits in binary_edits(), limits in limits()) {
        assert_lanes_agree_on_bytes(&damaged(Event::from_json(&text)?.encode_to_vec(), &edits), &limits);
    }

    #[test]
    fn the_lanes_agree_on_text(text in event_text(), edits in text_edits(), limits in limits()) {
        assert_lanes_agree_on_text(&String::from_utf8_lossy(&damaged(text.into(), &edits)), &limits);
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn frames_can_be_split_anywhere(texts in vec(event_text(), 1..4), edits in binary_edits(), lens in piece_lens(), limits in limits()) {
        let input = texts.iter().flat_map(|text| frame(&Event::from_json(text).unwrap().encode_to_vec())).collect();
        assert_split_changes_nothing(Format::Frames, &damaged(input, &edits), &lens, limits);
    }

    #[test]
    fn sse_can_be_split_anywhere(
        events in vec((select(&["data: ", "data: ", "data:", ": note\nid: 1\ndata: "][..]), stream_text(), select(&["\n\n", "\n\n", "\r\n\r\n", "\r\r", "\ndata\n\n\n"][..])), 1..5),
        edits in text_edits(), lens in piece_lens(), limits in limits(),
    ) {
        let input: String = events.iter().map(|(before, text, after)| format!("{before}{text}{after}")).collect();
        assert_split_changes_nothing(Format::Sse, &damaged(input.into(), &edits), &lens, limits);
    }

    #[test]
    fn json_can_be_split_anywhere(
        texts in vec(stream_text(), 1..5),
        (open, between, close) in select(&[("", "\n", "\n"), ("", "\r\n", ""), ("", "", ""), ("[", ",", "]"), ("[\n", ",\n", "\n]\n")][..]),
        edits in text_edits(), lens in piece_lens(), limits in limits(),
    ) {
        let input = format!("{open}{}{close}", texts.join(between));
        assert_split_changes_nothing(Format::Json, &damaged(input.into(), &edits), &lens, limits);
    }
}

#[test]
fn the_lanes_agree_whichever_one_byte_is_wrong() {
    for case in encode_cases()
        .iter()
        .filter(|case| case.name.starts_with("all-fields/") && case.json.len() < 400)
    {
        let message = unhex(&case.hex);
        for at in 0..message.len() {
            for byte in [0, message[at] ^ 1, message[at] ^ 8, message[at] ^ 0x80] {
                assert_lanes_agree_on_bytes(
                    &[&message[..at], &[byte], &message[at + 1..]].concat(),
                    &Limits::default(),
                );
            }
        }
        for (at, found) in case.json.char_indices() {
            assert_lanes_agree_on_text(
                &[&case.json[..at], &case.json[at + found.len_utf8()..]].concat(),
                &Limits::default(),
            );
        }
    }
}

/// The defaults, or limits that some generated events pass.
pub fn limits() -> impl Strategy<Value = Limits> {
    let limits = Limits::default();
    prop_oneof![
        5 => Just(limits),
        1 => (0..4usize).prop_map(move |levels| limits.with_max_depth(levels)),
        1 => (0..40usize).prop_map(move |elements| limits.with_max_elements(elements)),
        1 => (0..600usize).prop_map(move |bytes| limits.with_max_event_size(bytes)),
    ]
}

pub fn piece_lens() -> impl Strategy<Value = Vec<usize>> {
    vec(prop_oneof![1..4usize, 1..400usize], 1..6)
}

/// Any event, or a delta with half of a surrogate pair, which a reader holds back.
pub fn stream_text() -> impl Strategy<Value = String> {
    let halves = select(&[r"a\ud83d", r"\ude00b", r"\ude00\ud83d", ""][..]);
    prop_oneof![2 => event_text(), 1 => halves.prop_map(|delta| format!(r#"{{"type":"TEXT_MESSAGE_CONTENT","messageId":"m","delta":"{delta}"}}"#))]
}

/// The JSON form, less the optional lists whose emptiness protobuf cannot tell from absence.
fn without_empty_lists(event: &Event<'_>) -> String {
    let lists = [
        "usage",
        "toolCalls",
        "pendingToolCallIds",
        "interruptIds",
        "tools",
        "context",
        "resume",
    ];
    lists.iter().fold(event.to_json(), |json, list| {
        json.replace(&format!(r#","{list}":[]"#), "")
    })
}
