//! Our types through serde's formats, which get and give every digit or an error.

use std::collections::BTreeMap;

use agui_wire::event::RunAgentInput;
use agui_wire::pipeline::Thread;
use agui_wire::{Event, Json, Limits, Map, Value};
use serde::de::DeserializeOwned;
use serde::de::value::{Error, MapDeserializer};
use serde::{Deserialize, Serialize};

use crate::support::stream::snapshot_json;

/// Beyond 53, 64 and 128 bits, with some that a double holds, and a double that is as large.
const NUMBERS: &str = "[9007199254740993,-9223372036854775809,100000000000000000000,\
    1180591620717411303424,340282366920938463463374607431768211455,\
    -12345678901234567890123456789012345678901234567890,1e+300]";

#[track_caller]
fn assert_kept_by_json<T: Serialize + DeserializeOwned>(text: &str) {
    let read = [
        serde_json::from_str::<T>(text),
        serde_json::from_slice(text.as_bytes()),
        serde_json::from_reader(text.as_bytes()),
    ];
    for it in read {
        assert_eq!(serde_json::to_string(&it.unwrap()).unwrap(), text);
    }
    let through_a_value: T = text.parse::<Value>().unwrap().to_serde().unwrap();
    let through_a_tree: T = text.parse::<Json>().unwrap().to_serde().unwrap();
    assert_eq!(
        Value::from_serde(&through_a_value).unwrap().to_string(),
        text
    );
    assert_eq!(Json::from_serde(&through_a_tree).unwrap().to_string(), text);
}

#[test]
fn json_keeps_an_integer_of_any_length() {
    let object = format!(r#"{{"ids":{NUMBERS}}}"#);
    assert_kept_by_json::<Value>(NUMBERS);
    assert_kept_by_json::<Vec<Json>>(NUMBERS);
    assert_kept_by_json::<Map>(&object);
    assert_kept_by_json::<Event>(&snapshot_json(&object));
    assert_kept_by_json::<Event>(&format!(
        r#"{{"type":"STATE_DELTA","delta":[{{"op":"add","path":"","value":{NUMBERS},"other":{NUMBERS}}}]}}"#
    ));
    let input = RunAgentInput::new("t", "r", []).with_state(object.parse::<Value>().unwrap());
    let input = input.with_context([agui_wire::event::Context::new("a", "\"b\"")]);
    assert_kept_by_json::<RunAgentInput>(&agui_wire::codec::Document::to_json(&input));
    assert_kept_by_json::<Thread>(&format!(
        r#"{{"version":1,"threadId":"t","messages":[{{"role":"activity","id":"a","activityType":"k","content":{object}}}],"state":{object},"interrupts":[{{"id":"i","reason":"r","metadata":{object}}}],"openCalls":[],"succeeded":false}}"#
    ));
}

#[test]
fn a_format_that_has_no_room_for_an_integer_refuses_it() {
    for (digits, is_held) in [
        ("18446744073709551615", true),
        ("100000000000000000000", true),
        ("18446744073709551617", false),
        ("12345678901234567890123456789012345678901234567890", false),
    ] {
        let value: Value = digits.parse().unwrap();
        for tree in [serde_json::to_value(&value).ok(), value.to_serde().ok()] {
            let back = tree.map(|tree| serde_json::from_value::<Value>(tree).unwrap().to_string());
            assert_eq!(back.as_deref(), is_held.then_some(digits));
        }
    }
}

#[test]
fn another_format_gives_its_own_integers_and_doubles() {
    let map =
        |pairs: [(&'static str, u128); 1]| MapDeserializer::<_, Error>::new(pairs.into_iter());
    let value = Value::deserialize(map([("id", u128::MAX)])).unwrap();
    assert_eq!(
        value.to_serde(),
        Ok(BTreeMap::from([("id".to_owned(), u128::MAX)]))
    );
    let mass = MapDeserializer::<_, Error>::new([("mass", 6e24)].into_iter());
    assert_eq!(
        Json::deserialize(mass).unwrap().to_string(),
        r#"{"mass":6e+24}"#
    );
}

#[test]
fn a_fraction_is_the_nearest_double_on_every_way() {
    let text = "1234567890123456.78";
    let tree: serde_json::Value = text.parse().unwrap();
    for value in [
        text.parse().unwrap(),
        serde_json::from_str::<Value>(text).unwrap(),
        Value::from_serde(&tree).unwrap(),
        Value::try_from(&tree).unwrap(),
        serde_json::from_value(tree).unwrap(),
    ] {
        assert_eq!(value.view().as_f64(), text.parse().ok());
    }
}

#[test]
fn an_event_or_a_thread_is_read_from_a_buffer_that_has_no_text() {
    #[derive(Deserialize)]
    #[serde(tag = "kind")]
    enum Envelope {
        Both {
            event: Event<'static>,
            thread: Thread,
        },
    }
    let event = Event::state_snapshot(u64::MAX);
    let mut thread = Thread::new("t", Limits::DEFAULT);
    thread
        .push_message(agui_wire::event::Message::user("m", "Hi"))
        .unwrap();
    thread.set_state(u64::MAX).unwrap();
    let tree = serde_json::json!({"event": event, "thread": thread, "kind": "Both"});
    for read in [
        serde_json::from_str(&tree.to_string()),
        serde_json::from_value(tree),
    ] {
        let Envelope::Both {
            event: read,
            thread: loaded,
        } = read.unwrap();
        assert_eq!(
            (&read, loaded.next_input("r")),
            (&event, thread.next_input("r"))
        );
    }
}
