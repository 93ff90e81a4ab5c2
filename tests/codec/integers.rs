//! No way into an open value rounds an integer in silence.

use agui_wire::event::RunAgentInput;
use agui_wire::pipeline::Thread;
use agui_wire::value::Number;
use agui_wire::{Error, Event, Json, Limits, Map, Value};

use crate::support::stream::snapshot_json;

const ROUNDED: [&str; 4] = [
    "9007199254740993",
    "-9007199254740993",
    "18446744073709551615",
    "12345678901234567890123456789012345678901234567890",
];

/// Every conversion that can fail, of `{"a":[0,{"id":NUMBER}]}`.
fn conversions(number: &str) -> Vec<Result<Value<'static>, Error>> {
    let text = format!(r#"{{"a":[0,{{"id":{number}}}]}}"#);
    let tree: Json = text.parse().unwrap();
    let mut thread = Thread::new("t", Limits::default());
    thread.set_state(tree.clone()).unwrap();
    let mut results = vec![
        text.parse(),
        text.parse::<Map>().map(Value::from),
        Value::try_from(&tree),
        Map::try_from(&tree).map(Value::from),
        tree.to_value(&Limits::default()),
        thread.next_input("r").map(|input| input.state.unwrap()),
    ];
    if fits_serde_json(number) {
        let tree: serde_json::Value = serde_json::from_str(&text).unwrap();
        results.extend([Value::try_from(&tree), Map::try_from(tree).map(Value::from)]);
    }
    results
}

/// serde_json itself makes a double of any other integer.
fn fits_serde_json(number: &str) -> bool {
    number.parse::<i64>().is_ok() || number.parse::<u64>().is_ok()
}

#[test]
fn a_conversion_refuses_it_with_its_path() {
    for number in ROUNDED {
        for result in conversions(number) {
            let error = result.unwrap_err();
            assert_eq!(error.path(), "/a/1/id");
            assert!(error.to_string().contains(number), "{error}");
        }
        let tree: Json = format!("[{number}]").parse().unwrap();
        assert_eq!(Value::from_serde(&tree).unwrap_err().path(), "/0");
    }
}

#[test]
fn a_number_that_a_double_holds_is_kept() {
    let numbers = [
        "9007199254740992",
        "-18014398509481984",
        "1e300",
        "100000000000000000000",
    ];
    for number in numbers {
        for value in conversions(number) {
            let expected = format!(r#"{{"a":[0,{{"id":{}}}]}}"#, number.replace('e', "e+"));
            assert_eq!(value.unwrap().to_string(), expected);
        }
        let event = snapshot_json(number);
        let expected = Event::from_json(&event).unwrap();
        assert_eq!(serde_json::from_str::<Event>(&event).unwrap(), expected);
        assert_eq!(
            serde_json::from_str::<Value>(number).ok(),
            number.parse().ok()
        );
    }
}

#[test]
fn a_tree_of_a_whole_double_beyond_64_bits_is_serialized_as_that_double() {
    let text = "[100000000000000000000]";
    let value = Value::from_serde(&text.parse::<Json>().unwrap());
    assert_eq!(value.unwrap().to_string(), text);
}

#[test]
fn deserializing_refuses_it_with_its_path() {
    for number in ROUNDED.into_iter().filter(|it| fits_serde_json(it)) {
        let value = format!(r#"{{"id":{number}}}"#);
        let input = format!(r#"{{"threadId":"t","runId":"r","messages":[],"state":{value}}}"#);
        let errors = [
            (serde_json::from_str::<Value>(&value).err(), "/id"),
            (serde_json::from_str::<Map>(&value).err(), "/id"),
            (
                serde_json::from_str::<Event>(&snapshot_json(&value)).err(),
                "/snapshot/id",
            ),
            (
                serde_json::from_str::<RunAgentInput>(&input).err(),
                "/state/id",
            ),
        ];
        for (error, path) in errors {
            assert!(error.unwrap().to_string().contains(path));
        }
        assert_eq!(
            serde_json::from_str::<Json>(&value).unwrap().to_string(),
            value
        );
    }
}

#[test]
fn the_conversion_that_cannot_fail_keeps_the_digits_as_a_string() {
    let value = |integer: u64| Value::from(Number::from(integer)).to_string();
    assert_eq!(value((1 << 53) + 1), r#""9007199254740993""#);
    assert_eq!(value(1 << 53), "9007199254740992");
}
