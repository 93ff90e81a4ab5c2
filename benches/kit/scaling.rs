//! Pairs of inputs that differ tenfold in one dimension. A linear codec takes the same time per
//! byte on both.

use super::input::Input;

/// Snapshots repeat up to this length, so both inputs of a pair fill the caches alike.
const STREAM_LEN: usize = 2_000_000;

/// Each pair in turn, the smaller first.
pub fn inputs() -> Vec<Input> {
    let mut inputs = Vec::new();
    for times in [1, 10] {
        let json = tokens(5_000 * times);
        inputs.push(Input::from_json(
            format!("scaling-length-{times}x"),
            json,
            false,
        ));
    }
    let dimensions: [(&str, usize, Build); 4] = [
        ("size", 1_000, rows),
        ("keys", 5_000, keys),
        ("index-keys", 5_000, index_keys),
        ("depth", 12, nested),
    ];
    for (dimension, base, build) in dimensions {
        for times in [1, 10] {
            let line = format!(
                "{{\"type\":\"STATE_SNAPSHOT\",\"snapshot\":{}}}\n",
                build(base * times)
            );
            let json = line.repeat(STREAM_LEN.div_ceil(line.len()));
            inputs.push(Input::from_json(
                format!("scaling-{dimension}-{times}x"),
                json,
                true,
            ));
        }
    }
    inputs
}

type Build = fn(usize) -> String;

fn tokens(count: usize) -> String {
    let line = |n| {
        format!(
            "{{\"type\":\"TEXT_MESSAGE_CONTENT\",\"messageId\":\"m-1\",\"delta\":\" w{n:05}\"}}\n"
        )
    };
    (0..count).map(line).collect()
}

fn rows(count: usize) -> String {
    let row = |n| {
        format!(
            r#"{{"id":"row-{n:05}","title":"A row of the table","price":12.5,"tags":["a","b"],"open":true}}"#
        )
    };
    format!("[{}]", joined(count, row))
}

/// One object, whose keys are in no order.
fn keys(count: usize) -> String {
    format!(
        "{{{}}}",
        joined(count, |n| format!("\"key-{}\":true", scattered(n)))
    )
}

/// One object, whose keys the wire wants sorted.
fn index_keys(count: usize) -> String {
    format!(
        "{{{}}}",
        joined(count, |n| format!("\"{}\":true", scattered(n)))
    )
}

fn nested(depth: usize) -> String {
    let level = r#"{"name":"A level of the tree","weight":0.5,"child":"#;
    format!("{}null{}", level.repeat(depth), "}".repeat(depth))
}

/// A different six-digit number for each `n`.
fn scattered(n: usize) -> usize {
    100_000 + n * 7_919 % 900_000
}

fn joined(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(",")
}
