//! Input that trickles or stalls, and output that nobody reads to the end.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::Child;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::support::*;
use crate::{curl, input_formats};

/// Runs `wait`, and fails the test instead of hanging with it.
#[track_caller]
fn promptly<T: Send + 'static>(wait: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(wait()));
    receiver
        .recv_timeout(Duration::from_secs(60))
        .expect("the program is waiting for more input")
}

/// Sends `input`, keeps the pipe open, and reads `length` bytes of output.
fn output_during_stall(child: &mut Child, input: &[u8], length: usize) -> Vec<u8> {
    let mut stdout = child.stdout.take().unwrap();
    let reading = thread::spawn(move || {
        let mut output = vec![0; length];
        stdout.read_exact(&mut output).unwrap();
        output
    });
    child.stdin.as_mut().unwrap().write_all(input).unwrap();
    promptly(|| reading.join().unwrap())
}

#[test]
fn every_form_is_read_one_byte_at_a_time() {
    thread::scope(|scope| {
        for (name, form) in input_formats::forms().into_iter().chain(curl::forms()) {
            let trickle = move || {
                let mut child = spawn(&["encode"]);
                for byte in form {
                    child.stdin.as_mut().unwrap().write_all(&[byte]).unwrap();
                    thread::sleep(Duration::from_millis(3));
                }
                assert_eq!(
                    Run::from(child.wait_with_output().unwrap()).clean(),
                    frames()
                );
            };
            thread::Builder::new()
                .name(name.into())
                .spawn_scoped(scope, trickle)
                .unwrap();
        }
    });
}

#[test]
fn the_first_event_comes_out_before_more_goes_in() {
    let line = format!("{}\n", EVENTS[0]);
    for input in [
        FRAMES[0].to_vec(),
        line.clone().into(),
        format!("data: {line}\n").into(),
        format!("[{line}").into(),
        utf16le(&format!("\u{feff}{line}")),
        gzip(&line),
        join("HTTP/2 200\r\n\r\n", FRAMES[0]),
    ] {
        let mut child = spawn(&["encode"]);
        assert_eq!(
            output_during_stall(&mut child, &input, FRAMES[0].len()),
            FRAMES[0]
        );
        child.wait().unwrap();
    }
}

#[test]
fn an_unfinished_gzip_stream_holds_nothing_back() {
    // The larger burst inflates to just over one of the program's buffers.
    for repeats in [1, 840] {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder
            .write_all(jsonl().repeat(repeats).as_bytes())
            .unwrap();
        encoder.flush().unwrap();
        let (mut child, expected) = (spawn(&["encode"]), frames().repeat(repeats));
        assert!(output_during_stall(&mut child, encoder.get_ref(), expected.len()) == expected);
        child.wait().unwrap();
    }
}

#[test]
fn a_warning_does_not_wait_for_the_end() {
    let mut child = spawn(&["encode", "--lossy"]);
    writeln!(child.stdin.as_mut().unwrap(), r#"{{"type":"FUTURE"}}"#).unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(
        promptly(move || lines.next())
            .unwrap()
            .unwrap()
            .contains("FUTURE")
    );
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_closed_pipe_ends_the_program_quietly() {
    let mut child = spawn(&["decode"]);
    drop(child.stdout.take());
    let mut stdin = child.stdin.take().unwrap();
    promptly(move || while stdin.write_all(&frames()).is_ok() {});
    Run::from(child.wait_with_output().unwrap()).clean();
}

#[cfg(target_os = "linux")]
#[test]
fn memory_does_not_grow_with_the_stream() {
    let peak_kb = |child: &Child| -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .unwrap();
        line.trim_end_matches("kB").trim().parse().unwrap()
    };
    let delta = "x".repeat(500);
    let event = format!(r#"{{"type":"TEXT_MESSAGE_CONTENT","messageId":"m","delta":"{delta}"}}"#);
    let megabyte = format!("data: {event}\n\n").repeat(1800);

    let mut child = spawn(&["encode", "-o", "/dev/null"]);
    let mut peak_after = |megabytes| {
        for _ in 0..megabytes {
            child
                .stdin
                .as_mut()
                .unwrap()
                .write_all(megabyte.as_bytes())
                .unwrap();
        }
        peak_kb(&child)
    };
    let (early, late) = (peak_after(2), peak_after(16));
    assert!(late - early < 2000, "from {early} kB to {late} kB");
    assert!(child.wait().unwrap().success());
}
