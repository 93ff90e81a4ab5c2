//! Inputs past a limit, each of which the program must refuse by that limit's name.

use std::io::Write;
use std::iter;

use agui_wire::Limit::{self, Depth, Elements, EventSize, OpenItems, RetainedBytes};
use flate2::Compression;
use flate2::write::GzEncoder;

use self::Input::{Endless, File};
use crate::frames::{self, ARRAY, ITEM, NULL, OBJECT, UNKNOWN, field};
use crate::json::{self, array, open_snapshot, snapshot};
use crate::process::{PROGRAM, Usage, measure, save};

const MILLION: usize = 1_000_000;
/// Where an endless input stops, should nothing refuse it: eight times the cap on memory.
const ENDLESS_MEBIBYTES: usize = 4096;

enum Input {
    File(fn() -> Vec<u8>),
    /// This start, and then letters, through a pipe.
    Endless(&'static str),
}

/// The name, the command, the limit that refuses it, and the input.
#[rustfmt::skip]
const CASES: &[(&str, &str, Limit, Input)] = &[
    ("Frame: a 4 GiB length prefix", "decode", EventSize,
        File(|| [frames::run_started(), vec![0xff; 64]].concat())),
    ("Frame: a million nested arrays", "decode", Depth,
        File(|| frames::state_snapshot(&frames::nested_arrays(MILLION)))),
    ("JSON: a million nested brackets", "encode", Depth,
        File(|| json::run([snapshot(&json::nested_arrays(MILLION))]))),
    ("SSE: an endless line", "encode", EventSize, Endless("data: \"")),
    ("JSON: an endless line", "encode", EventSize, Endless("{\"type\":\"")),
    ("Gzip: 4 GiB in one string", "encode", EventSize, File(gzip_bomb)),
    ("JSON: 7 MB that is 38 MB as protobuf", "encode", EventSize,
        File(|| json::run([snapshot(&array("0", 3_500_000))]))),
    ("Patches that double the state", "check", RetainedBytes, File(doubling)),
    ("Patches that copy a large value without end", "check", RetainedBytes, File(copying)),
    ("A million open messages", "check", OpenItems,
        File(|| json::run((0..MILLION).map(json::message_start)))),
    ("A million whole messages", "check", RetainedBytes,
        File(|| json::run((0..MILLION).flat_map(json::message)))),
    ("JSON: 10 million empty arrays", "encode", Elements,
        File(|| json::run([open_snapshot(&array("[]", 10 * MILLION))]))),
    ("JSON: 10 million empty objects", "encode", Elements,
        File(|| json::run([open_snapshot(&array("{}", 10 * MILLION))]))),
    ("JSON: 15 million arrays of one element", "encode", Elements,
        File(|| json::run([open_snapshot(&array(&json::nested_arrays(100), 150_000))]))),
    ("JSON: 5 million objects of one member", "encode", Elements,
        File(|| json::run([open_snapshot(&array(&nested_objects(), 50_000))]))),
    ("JSON: 10 million empty messages", "encode", Elements,
        File(|| messages_snapshot("{}", 10 * MILLION))),
    ("JSON: 900,000 least messages", "encode", Elements,
        File(|| messages_snapshot(r#"{"id":"","role":"assistant"}"#, 900_000))),
    ("JSON: 5 million unknown members", "encode", Elements,
        File(|| json::run([snapshot(&format!("0{}", r#","x":0"#.repeat(5 * MILLION)))]))),
    ("Frame: 8 million empty arrays", "decode", Elements,
        File(|| frames::array_snapshot(&field(ARRAY, b""), 8 * MILLION))),
    ("Frame: 8 million empty objects", "decode", Elements,
        File(|| frames::array_snapshot(&field(OBJECT, b""), 8 * MILLION))),
    ("Frame: 7 million arrays of one element", "decode", Elements,
        File(|| frames::array_snapshot(&frames::nested_arrays(30), 240_000))),
    ("Frame: 4.5 million objects of one member", "decode", Elements,
        File(|| frames::array_snapshot(&nested_structs(), 225_000))),
    ("Frame: 16 million empty messages", "decode", Elements,
        File(|| frames::messages_snapshot(b"", 16 * MILLION))),
    ("Frame: 8 million messages of an unknown field", "decode", Elements,
        File(|| frames::messages_snapshot(UNKNOWN, 8 * MILLION))),
    ("Frame: 5 million nulls with an unknown field", "decode", Elements,
        File(|| frames::array_snapshot(&[UNKNOWN, NULL].concat(), 5 * MILLION))),
    // One event may have this many elements, but a thread cannot hold them.
    ("State: 3.9 million arrays", "check", RetainedBytes,
        File(|| json::run([open_snapshot(&array(&json::nested_arrays(100), 39_000))]))),
    ("State: 3.9 million objects", "check", RetainedBytes,
        File(|| json::run([open_snapshot(&array(&nested_objects(), 39_000))]))),
    ("Activity: 3.9 million objects", "check", RetainedBytes, File(heavy_activity)),
    ("State: 3.9 million objects, in a full thread", "check", RetainedBytes,
        File(|| in_a_full_thread(snapshot))),
    ("Patch: 3.9 million objects, in a full thread", "check", RetainedBytes,
        File(|| in_a_full_thread(|it| json::delta(&format!(r#"{{"op":"add","path":"/a","value":{it}}}"#))))),
];

/// Prints a table of the cases with `word` in their name, and describes each that went otherwise.
pub fn run(word: &str) -> Vec<String> {
    println!("Past a limit, in 512 MB:\n");
    println!("| Input | Command | CPU, s | Peak, MB | Refused by |");
    println!("|---|---|--:|--:|---|");
    let mut misses = Vec::new();
    for (name, command, limit, input) in CASES.iter().filter(|case| case.0.contains(word)) {
        let usage = feed(command, input);
        let is_refused = usage.status == Some(1) && usage.stderr.contains(&limit.to_string());
        let verdict = match is_refused {
            true => format!("`{limit:?}`"),
            false => {
                misses.push(format!("{name}: not refused by {limit:?}: {usage:?}"));
                "MISSED".to_owned()
            }
        };
        let (seconds, megabytes) = (usage.cpu_seconds, usage.peak_megabytes);
        println!("| {name} | `{command}` | {seconds:.2} | {megabytes:.0} | {verdict} |");
    }
    misses
}

fn feed(command: &str, input: &Input) -> Usage {
    match input {
        File(make) => measure(&[&PROGRAM, &command, &save(&make()).path()], 1, []),
        Endless(start) => {
            let letters = vec![b'a'; 1 << 20];
            let rest = iter::repeat_n(&letters[..], ENDLESS_MEBIBYTES);
            let stdin = iter::once(start.as_bytes()).chain(rest);
            measure(&[&PROGRAM, &command], 1, stdin)
        }
    }
}

/// In many members, so that only one has to be compressed.
fn gzip_bomb() -> Vec<u8> {
    let member = |bytes: &[u8]| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    let letters = member(&vec![b'a'; 64 << 20]).repeat(64);
    [member(b"{\"type\":\""), letters].concat()
}

fn doubling() -> Vec<u8> {
    let copy = |key| json::delta(&format!(r#"{{"op":"copy","from":"","path":"/k{key}"}}"#));
    json::run((0..64).map(copy))
}

fn copying() -> Vec<u8> {
    let state = snapshot(&format!(r#"{{"a":{}}}"#, array("\"text\"", 100_000)));
    let copy = json::delta(r#"{"op":"copy","from":"/a","path":"/b"}"#);
    json::run(iter::once(state).chain(iter::repeat_n(copy, 100_000)))
}

fn messages_snapshot(message: &str, times: usize) -> Vec<u8> {
    let messages = array(message, times);
    let event = format!(r#"{{"type":"MESSAGES_SNAPSHOT","messages":{messages}}}"#);
    json::run([event])
}

fn heavy_activity() -> Vec<u8> {
    let start = r#""type":"ACTIVITY_SNAPSHOT","messageId":"a","activityType":"k""#;
    let list = array(&nested_objects(), 39_000);
    json::run([format!(r#"{{{start},"content":{{"list":{list}}}}}"#)])
}

fn in_a_full_thread(event_with: fn(&str) -> String) -> Vec<u8> {
    let event = event_with(&array(&nested_objects(), 39_000));
    json::run((0..350_000).flat_map(json::message).chain([event]))
}

/// 100 values.
fn nested_objects() -> String {
    format!("{}0{}", "{\"a\":".repeat(99), "}".repeat(99))
}

/// 20 objects, whose keys are empty.
fn nested_structs() -> Vec<u8> {
    let wrap = |value: Vec<u8>, _| field(OBJECT, &field(ITEM, &field(2, &value)));
    (0..20).fold(NULL.to_vec(), wrap)
}
