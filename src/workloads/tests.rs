use std::io::{Seek, Write};
use std::process::Command;

use super::{Digest, Workload};

#[test]
fn every_workload_has_its_pinned_json() {
    for workload in Workload::ALL {
        let digest = Digest::of(workload.json_lines().as_bytes());
        assert_eq!(digest, workload.json_digest(), "{workload:?}");
    }
}

#[test]
#[ignore = "needs Node and ../shared"]
fn pinned_json_is_what_the_javascript_generator_gives() {
    for workload in Workload::ALL {
        let json = node(&["../shared/tools/workloads.mjs", workload.name()], "");
        assert_eq!(Digest::of(&json), workload.json_digest(), "{workload:?}");
    }
}

#[test]
#[ignore = "needs Node and `npm ci` in interop/"]
fn pinned_frames_are_what_the_official_encoder_gives() {
    for workload in Workload::ALL {
        let frames = node(
            &["interop/bench/official.mjs", "frames"],
            &workload.json_lines(),
        );
        assert_eq!(
            Digest::of(&frames),
            workload.frames_digest(),
            "{workload:?}"
        );
    }
}

fn node(arguments: &[&str], input: &str) -> Vec<u8> {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_bytes()).unwrap();
    stdin.rewind().unwrap();
    let output = Command::new("node")
        .args(arguments)
        .stdin(stdin)
        .output()
        .expect("node starts");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}
