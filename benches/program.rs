//! The program as a whole process, beside the official TypeScript codec in memory, and its peak
//! memory. Needs Node, `npm ci` in interop/, and GNU time.
//!
//! The program reads 60 MB of JSON, or its frames, from a file and writes to the null device. The
//! official codec is warmed up first.
//!
//! `cargo bench --bench program`

mod process;

use std::fs::File;
use std::iter;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use agui_wire::workloads::{Digest, Workload};

use self::process::{PROGRAM, Usage, measure, save};

/// Copies of a 6 MB workload in a timed file.
const COPIES: usize = 10;
/// Runs of the program before the official codec's turn, and again after it.
const RUNS: usize = 5;
const LONG_STREAM_LEN: usize = 1_000_000_000;
const COMMANDS: [&str; 2] = ["encode", "decode"];

fn main() {
    println!("60 MB of JSON, from a file to the null device:\n");
    println!("| Command | Workload | agui-wire, ms | Official, ms | Ratio |");
    println!("|---|---|--:|--:|--:|");
    for workload in [Workload::Tokens, Workload::Agent, Workload::State] {
        compare(workload);
    }

    println!("\nPeak memory on 1 GB of tokens, from a pipe:\n");
    println!("| Command | CPU, s | Resident, MB |");
    println!("|---|--:|--:|");
    for (command, input) in COMMANDS.into_iter().zip(checked_inputs(Workload::Tokens)) {
        let usage = stream(command, &input);
        let (seconds, megabytes) = (usage.cpu_seconds, usage.peak_megabytes);
        println!("| {command} | {seconds:.1} | {megabytes:.1} |");
    }
}

fn compare(workload: Workload) {
    let inputs = checked_inputs(workload);
    let files = inputs.map(|input| save(&input.repeat(COPIES)));
    let ours = || [0, 1].map(|index| best_seconds(COMMANDS[index], files[index].path()));

    let before = ours();
    let mut node = Command::new("node");
    node.args(["interop/bench/official.mjs", "time"])
        .stdin(File::open(&files[0]).unwrap());
    let official: serde_json::Value = serde_json::from_slice(&output(&mut node)).unwrap();
    let after = ours();

    for (index, command) in COMMANDS.into_iter().enumerate() {
        let ours = before[index].min(after[index]) * 1e3;
        let official = official[command].as_f64().unwrap() * 1e3;
        let (name, ratio) = (workload.name(), official / ours);
        println!("| {command} | {name} | {ours:.0} | {official:.0} | {ratio:.1}× |");
    }
}

/// The workload's JSON and frames, once both commands have proved right on them.
fn checked_inputs(workload: Workload) -> [Vec<u8>; 2] {
    let convert =
        |command, input: &[u8]| output(Command::new(PROGRAM).arg(command).arg(save(input).path()));
    let json = workload.json_lines().into_bytes();
    let frames = convert("encode", &json);
    assert_eq!(
        Digest::of(&frames),
        workload.frames_digest(),
        "encoding {workload:?}"
    );
    let again = convert("encode", &convert("decode", &frames));
    assert_eq!(
        Digest::of(&again),
        workload.frames_digest(),
        "decoding {workload:?}"
    );
    [json, frames]
}

fn best_seconds(command: &str, file: &Path) -> f64 {
    let run = |_| {
        let start = Instant::now();
        output(
            Command::new(PROGRAM)
                .arg(command)
                .arg(file)
                .stdout(Stdio::null()),
        );
        start.elapsed().as_secs_f64()
    };
    (0..RUNS).map(run).fold(f64::INFINITY, f64::min)
}

fn stream(command: &str, input: &[u8]) -> Usage {
    let copies = iter::repeat_n(input, LONG_STREAM_LEN.div_ceil(input.len()));
    let usage = measure(&[&PROGRAM, &command], 1, copies);
    assert_eq!(usage.status, Some(0), "{command}: {}", usage.stderr);
    usage
}

fn output(command: &mut Command) -> Vec<u8> {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}
