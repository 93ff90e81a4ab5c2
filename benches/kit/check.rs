//! What a case's output must satisfy before it is timed.

use serde_json::{Map, Value};

use super::input::{self, Input};

/// Panics unless `frames` are the input's, byte for byte.
pub fn frames(input: &Input, frames: &[u8]) {
    same_events(
        input,
        input::messages(frames),
        input.messages(),
        PartialEq::eq,
    );
}

/// Panics unless `json` has the input's events, line for line.
pub fn json(input: &Input, json: &[u8]) {
    let parse = |line| serde_json::from_slice(line).unwrap();
    let [actual, expected] =
        [json, &input.json].map(|text| input::lines(text).into_iter().map(parse).collect());
    same_events(input, actual, expected, same_value);
}

/// Panics at the first event that differs, naming it rather than printing megabytes.
pub fn same_events<T>(
    input: &Input,
    actual: Vec<T>,
    expected: Vec<T>,
    same: impl Fn(&T, &T) -> bool,
) {
    assert_eq!(
        actual.len(),
        expected.len(),
        "the number of events in {}",
        input.name
    );
    for (index, (actual, expected)) in actual.iter().zip(&expected).enumerate() {
        assert!(
            same(actual, expected),
            "event {} of {} differs",
            index + 1,
            input.name
        );
    }
}

/// Equality as the wire sees it, where every number is a double.
fn same_value(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_value(a, b))
        }
        (Value::Object(a), Value::Object(b)) => same_members(a, b),
        _ => a == b,
    }
}

fn same_members(a: &Map<String, Value>, b: &Map<String, Value>) -> bool {
    a.len() == b.len()
        && a.iter()
            .all(|(key, a)| b.get(key).is_some_and(|b| same_value(a, b)))
}
