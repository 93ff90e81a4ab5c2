//! Every way into and out of an open value keeps an integer's digits.

use agui_wire::codec::Document;
use agui_wire::event::RunAgentInput;
use agui_wire::pipeline::Thread;
use agui_wire::value::Number;
use agui_wire::{Error, Event, Json, Limits, Map, Value};
use serde_json::from_str;

use crate::support::stream::snapshot_json;

const LONG: [&str; 6] = [
    "9007199254740993",
    "-9007199254740993",
    "1152921504606846976",
    "18446744073709551615",
    "-170141183460469231731687303715884105727",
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
fn a_conversion_keeps_every_digit() {
    let huge = "7".repeat(400);
    for number in LONG.into_iter().chain([&*huge]) {
        let expected = format!(r#"{{"a":[0,{{"id":{number}}}]}}"#);
        for value in conversions(number).into_iter().map(Result::unwrap) {
            assert_eq!(value.to_string(), expected);
            assert_eq!(Json::from(&value).to_string(), expected);
            let part = Value::try_from(value.view().get("a").unwrap()).unwrap();
            let event = Event::state_snapshot(part);
            assert_eq!(
                Event::decode(&event.encode_to_vec()).unwrap().to_json(),
                event.to_json()
            );
        }
    }
}

#[test]
fn serde_gets_every_digit_or_an_error() {
    for number in LONG {
        let value: Value = format!("[{number}]").parse().unwrap();
        match number.parse::<i128>() {
            Ok(integer) => {
                assert_eq!(serde_json::to_string(&value).unwrap(), value.to_string());
                assert_eq!(value.to_serde(), Ok([integer]));
                assert_eq!(Json::from(&value).to_serde(), Ok([integer]));
                assert_eq!(Value::from_serde(&[integer]).as_ref(), Ok(&value));
            }
            Err(_) => assert_eq!(value.to_serde::<[i128; 1]>().unwrap_err().path(), "/0"),
        }
        assert_eq!(value.to_serde(), Ok([number.parse::<f64>().unwrap()]));
        assert!(serde_json::Value::from(&value).to_string().contains(number));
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
fn deserializing_keeps_every_digit() {
    for number in LONG.into_iter().filter(|it| fits_serde_json(it)) {
        let value = format!(r#"{{"id":{number}}}"#);
        let input = format!(r#"{{"threadId":"t","runId":"r","messages":[],"state":{value}}}"#);
        let event = snapshot_json(&value);
        assert_eq!(from_str::<Value>(&value).unwrap().to_string(), value);
        assert_eq!(from_str::<Map>(&value).unwrap().to_string(), value);
        assert_eq!(from_str::<Json>(&value).unwrap().to_string(), value);
        assert_eq!(from_str::<Event>(&event).unwrap().to_json(), event);
        assert_eq!(from_str::<RunAgentInput>(&input).unwrap().to_json(), input);
    }
}

#[test]
fn a_value_is_made_from_any_number() {
    assert_eq!(Value::from(7_u8).to_string(), "7");
    assert_eq!(Value::from(i64::MIN).view().as_i64(), Some(i64::MIN));
    assert_eq!(Value::from(u64::MAX).view().as_u64(), Some(u64::MAX));
    assert_eq!(Value::from(u128::MAX).to_string(), u128::MAX.to_string());
    assert_eq!(
        Value::from(Number::from((1_u64 << 53) + 1)).to_string(),
        "9007199254740993"
    );
    assert_eq!(Value::try_from(0.1_f32).unwrap().to_string(), "0.1");
    assert!(Value::try_from(f64::NAN).is_err());
}

#[test]
fn an_integer_equals_only_the_double_that_holds_it() {
    let double = Value::try_from((1_u64 << 60) as f64).unwrap();
    assert_eq!(Value::from(1_u64 << 60), double);
    assert_ne!(Value::from((1_u64 << 60) + 1), double);
    assert_eq!(Json::from(1_u64 << 60), Json::from(&double));
    assert_ne!(Json::from((1_u64 << 60) + 1), Json::from(&double));
    assert_eq!(double.view().as_u64(), None);
}
