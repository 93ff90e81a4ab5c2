//! Inputs at one size and at ten times that. Linear cost gives ratios near 1, and quadratic near 10.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufReader, Read};
use std::process::ExitCode;

use agui_wire::codec::{Format, Reader};
use agui_wire::{Diagnostics, Event, Limits};

use crate::json::{self, snapshot};
use crate::process::{PROGRAM, measure, save};

const TRICKLE_FRAMES: &str = "trickle-frames";
const TRICKLE_SSE: &str = "trickle-sse";
/// The best of this many measurements counts.
const ROUNDS: usize = 3;

type Make = fn(usize) -> Vec<u8>;

/// The name, the command, the smaller size, and the input at a size.
#[rustfmt::skip]
const CASES: &[(&str, &str, usize, Make)] = &[
    ("Keys in one object", "check", 100_000,
        |size| json::run([snapshot(&json::object((0..size).map(|key| format!("k{key:07}"))))])),
    ("Descending index keys", "encode", 100_000,
        |size| json::run([snapshot(&json::object((0..size).map(|key| (9_999_999 - key).to_string())))])),
    ("Messages in a thread", "check", 20_000, |size| json::run((0..size).flat_map(json::message))),
    ("Deltas on a growing state", "check", 50_000, |size| json::run((0..size).map(add_key))),
    ("Refused events among open messages", "inspect", 10_000, refused_events),
    ("Bytes of a frame, one at a time", TRICKLE_FRAMES, 3_000_000, large_frame),
    ("Bytes of an SSE event, one at a time", TRICKLE_SSE, 3_000_000,
        |size| format!("data: {}\n\n", large_event(size).to_json()).into_bytes()),
];

/// What one run took, or that for each byte.
#[derive(Clone, Copy)]
struct Cost {
    nanoseconds: f64,
    memory: f64,
}

/// Prints a table of the cases with `word` in their name.
pub fn run(word: &str) {
    println!("\nFor each byte of input, at one size and at ten times that:\n");
    println!("| Input | Sizes | CPU, ns | Ratio | Peak memory, bytes | Ratio |");
    println!("|---|--:|--:|--:|--:|--:|");
    for &(name, command, size, make) in CASES.iter().filter(|case| case.0.contains(word)) {
        let start_up = cost(command, &make(1), 10);
        // The smaller input runs ten times, so the clock's resolution matters no more for it.
        let [small, large] = [(size, 10), (10 * size, 1)].map(|(size, times)| {
            let input = make(size);
            let cost = cost(command, &input, times);
            Cost {
                nanoseconds: (cost.nanoseconds - start_up.nanoseconds) / input.len() as f64,
                memory: (cost.memory - start_up.memory) / input.len() as f64,
            }
        });
        let compare =
            |small: f64, large: f64| format!("{small:.1}, {large:.1} | {:.2}", large / small);
        let time = compare(small.nanoseconds, large.nanoseconds);
        let memory = compare(small.memory, large.memory);
        println!("| {name} | {size}, {} | {time} | {memory} |", 10 * size);
    }
}

/// A pipe would join the bytes up again, so this bench runs itself to give them to a reader singly.
pub fn trickle(mode: &str, file: &str) -> ExitCode {
    let format = match mode {
        TRICKLE_FRAMES => Format::Frames,
        TRICKLE_SSE => Format::Sse,
        _ => panic!("expected at most one word"),
    };
    let mut reader = Reader::new(format, Limits::default());
    let (mut diagnostics, mut events) = (Diagnostics::new(), 0);
    for byte in BufReader::new(File::open(file).unwrap()).bytes() {
        reader.push(&[byte.unwrap()][..]);
        events += usize::from(reader.read(&mut diagnostics).unwrap().is_some());
    }
    assert_eq!(events, 1);
    ExitCode::SUCCESS
}

fn cost(command: &str, input: &[u8], times: usize) -> Cost {
    let (this_bench, file) = (std::env::current_exe().unwrap(), save(input));
    let program = match command {
        TRICKLE_FRAMES | TRICKLE_SSE => this_bench.as_os_str(),
        _ => OsStr::new(PROGRAM),
    };
    let usages = (0..ROUNDS).map(|_| measure(&[&program, &command, &file.path()], times, []));
    let best = usages
        .inspect(|usage| assert_eq!(usage.status, Some(0), "{command}: {}", usage.stderr))
        .min_by(|one, other| one.cpu_seconds.total_cmp(&other.cpu_seconds))
        .unwrap();
    Cost {
        nanoseconds: best.cpu_seconds * 1e9 / times as f64,
        memory: best.peak_megabytes * 1e6,
    }
}

fn add_key(key: usize) -> String {
    json::delta(&format!(r#"{{"op":"add","path":"/k{key:07}","value":0}}"#))
}

fn refused_events(size: usize) -> Vec<u8> {
    let refused = [
        Event::text_message_end("none"),
        Event::run_finished("t", "r"),
    ];
    let refused = refused.iter().cycle().take(size).map(Event::to_json);
    json::run((0..size).map(json::message_start).chain(refused))
}

fn large_event(size: usize) -> Event<'static> {
    Event::text_message_content("m", "a".repeat(size))
}

fn large_frame(size: usize) -> Vec<u8> {
    let mut frame = Vec::new();
    large_event(size).encode_frame(&mut frame).unwrap();
    frame
}
