//! The program as a whole process, beside the official TypeScript codec in memory, and its peak
//! memory. Needs Node, `npm ci` in interop/, and GNU time.
//!
//! `cargo bench --bench program`

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use agui_wire::workloads::{Digest, Workload};

const PROGRAM: &str = env!("CARGO_BIN_EXE_agui-wire");
/// Copies of a 6 MB workload in a timed file.
const COPIES: usize = 10;
/// Runs of the program before the official codec's turn, and again after it.
const RUNS: usize = 5;
const LONG_STREAM_LEN: usize = 1_000_000_000;
const COMMANDS: [&str; 2] = ["encode", "decode"];
/// For each command, our goal as a multiple of the official codec's speed.
const GOALS: [(Workload, [u32; 2]); 3] = [
    (Workload::Tokens, [30, 50]),
    (Workload::Agent, [25, 40]),
    (Workload::State, [7, 50]),
];

fn main() {
    let folder = tempfile::tempdir().unwrap();
    println!("60 MB of JSON, from a file to the null device:\n");
    println!("| Command | Workload | agui-wire, ms | Official, ms | Ratio | Goal |");
    println!("|---|---|--:|--:|--:|--:|");
    for (workload, goals) in GOALS {
        compare(workload, goals, folder.path());
    }

    println!("\nPeak memory on 1 GB of tokens, from a pipe:\n");
    println!("| Command | Resident, MB | Goal |");
    println!("|---|--:|--:|");
    for (command, input) in COMMANDS
        .into_iter()
        .zip(checked_inputs(Workload::Tokens, folder.path()))
    {
        println!(
            "| {command} | {:.1} | under 20 |",
            peak_megabytes(command, &input)
        );
    }
}

fn compare(workload: Workload, goals: [u32; 2], folder: &Path) {
    let inputs = checked_inputs(workload, folder);
    let files = [0, 1].map(|index| save(folder, COMMANDS[index], &inputs[index].repeat(COPIES)));
    let ours = || [0, 1].map(|index| best_seconds(COMMANDS[index], &files[index]));

    let before = ours();
    let mut node = Command::new("node");
    node.args(["interop/bench/official.mjs", "time"])
        .stdin(File::open(&files[0]).unwrap());
    let official: serde_json::Value = serde_json::from_slice(&output(&mut node)).unwrap();
    let after = ours();

    for (index, command) in COMMANDS.into_iter().enumerate() {
        let ours = before[index].min(after[index]) * 1e3;
        let official = official[command].as_f64().unwrap() * 1e3;
        let (name, ratio, goal) = (workload.name(), official / ours, goals[index]);
        println!("| {command} | {name} | {ours:.0} | {official:.0} | {ratio:.1}× | {goal}× |");
    }
}

/// The workload's JSON and frames, once both commands have proved right on them.
fn checked_inputs(workload: Workload, folder: &Path) -> [Vec<u8>; 2] {
    let convert = |command, input: &[u8]| {
        output(
            Command::new(PROGRAM)
                .arg(command)
                .arg(save(folder, "check", input)),
        )
    };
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

fn peak_megabytes(command: &str, input: &[u8]) -> f64 {
    let report = tempfile::NamedTempFile::new().unwrap();
    let mut child = Command::new("time")
        .args(["--format=%M", "--output"])
        .arg(report.path())
        .args([PROGRAM, command])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .expect("GNU time is installed");
    for _ in 0..LONG_STREAM_LEN.div_ceil(input.len()) {
        child.stdin.as_mut().unwrap().write_all(input).unwrap();
    }
    assert!(child.wait().unwrap().success(), "{command} failed");
    let kibibytes: f64 = fs::read_to_string(report).unwrap().trim().parse().unwrap();
    kibibytes * 1024.0 / 1e6
}

fn save(folder: &Path, name: &str, bytes: &[u8]) -> PathBuf {
    let path = folder.join(name);
    fs::write(&path, bytes).unwrap();
    path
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
