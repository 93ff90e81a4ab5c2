//! What a person at a terminal sees.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;
use std::thread;
use std::time::Duration;

use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};

use crate::support::*;

/// Starts the program with both outputs on a new terminal, whose screen is returned.
fn on_terminal(args: &[&str]) -> (Child, File) {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let screen = openpt(flags).unwrap();
    unlockpt(&screen).unwrap();
    let terminal = ioctl_tiocgptpeer(&screen, flags).unwrap();
    let mut command = command(args);
    command.env("TERM", "xterm").env("NO_COLOR", "1");
    command
        .stdout(terminal.try_clone().unwrap())
        .stderr(terminal);
    (command.spawn().unwrap(), screen.into())
}

fn finish(mut child: Child, mut screen: File) -> (Option<i32>, String) {
    drop(child.stdin.take());
    let mut shown = Vec::new();
    // A terminal reports its end as an error.
    let _ = screen.read_to_end(&mut shown);
    (
        child.wait().unwrap().code(),
        String::from_utf8(shown).unwrap(),
    )
}

fn shown(args: &[&str], input: &str) -> (Option<i32>, String) {
    let (mut child, screen) = on_terminal(args);
    let _ = child.stdin.as_mut().unwrap().write_all(input.as_bytes());
    finish(child, screen)
}

#[test]
fn frames_are_never_shown() {
    for args in [&["encode"][..], &["encode", "-o", "/dev/stdout"]] {
        let (status, shown) = shown(args, &jsonl());
        assert_eq!(status, Some(2));
        assert!(
            shown.contains("-o FILE") && !shown.contains('\0'),
            "{shown:?}"
        );
    }
}

#[test]
fn a_short_run_shows_only_its_summary() {
    let summary = format!("Encoded 3 events: {} B in, 48 B out\r\n", jsonl().len());
    assert_eq!(
        shown(&["encode", "-o", "/dev/null"], &jsonl()),
        (Some(0), summary)
    );
}

#[test]
fn json_is_shown_without_control_characters() {
    let (_, shown) = shown(&["decode"], &EVENTS[1].replace('é', "\u{9b}2J\u{202e}"));
    assert!(shown.contains(r"\u009b2J\u202e潮"), "{shown:?}");
}

#[test]
fn a_long_run_shows_progress() {
    let (mut child, screen) = on_terminal(&["encode", "-o", "/dev/null"]);
    // More than a pipe holds, so the program has started when the first write returns.
    for _ in 0..2 {
        child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(jsonl().repeat(500).as_bytes())
            .unwrap();
        thread::sleep(Duration::from_millis(400));
    }
    let (status, shown) = finish(child, screen);
    assert_eq!(status, Some(0));
    assert!(
        shown.contains("kB read") && shown.contains("Encoded 3,000 events"),
        "{shown:?}"
    );
}
