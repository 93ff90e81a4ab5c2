//! Runs Node scripts, among them the official codec. Only ignored tests may use this.

use std::io::{Seek, Write};
use std::process::Command;

use super::cases::path;

/// The official encoder's hex for each one-line JSON text.
pub fn official_encode(texts: &[String]) -> Vec<String> {
    oracle("encode", texts)
}

/// The official decoder's JSON text or verdict for each line of hex.
pub fn official_decode(hex: &[String]) -> Vec<String> {
    oracle("decode", hex)
}

fn oracle(mode: &str, input: &[String]) -> Vec<String> {
    let output = run(&["interop/oracle.mjs", mode], input);
    assert_eq!(output.len(), input.len());
    output
}

/// Runs `node` in the project's root, with lines in and lines out.
pub fn run(arguments: &[&str], input: &[String]) -> Vec<String> {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.join("\n").as_bytes()).unwrap();
    stdin.rewind().unwrap();
    let output = Command::new("node")
        .args(arguments)
        .current_dir(path(""))
        .stdin(stdin)
        .output()
        .expect("node is installed");
    assert!(
        output.status.success(),
        "node {arguments:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout)
        .unwrap()
        .split_terminator('\n')
        .map(str::to_owned)
        .collect()
}
