use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::thread::{self, JoinHandle};

use crate::serve::{FINISHED, REQUEST, STARTED, Served, whole_run};
use crate::support::*;

/// Answers one request with `response`, and gives the request.
fn answering(response: String) -> (String, JoinHandle<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let server = thread::spawn(move || {
        let mut socket = listener.accept().unwrap().0;
        let mut request = vec![0];
        socket.read_exact(&mut request).unwrap();
        socket.write_all(response.as_bytes()).unwrap();
        socket.shutdown(std::net::Shutdown::Write).unwrap();
        let _ = socket.read_to_end(&mut request);
        String::from_utf8(request).unwrap()
    });
    (url, server)
}

fn streaming(events: &[&str]) -> String {
    let events: String = events.iter().map(|it| format!("data: {it}\n\n")).collect();
    format!("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n{events}")
}

#[test]
fn events_are_printed_alike_from_both_bindings() {
    let served = Served::new(whole_run(), &["--gzip"]);
    let call = |args: &[&str]| {
        run(
            &[&["run", &served.url, "--input", "-"], args].concat(),
            REQUEST,
        )
    };
    assert_eq!(call(&[]).clean(), whole_run().as_bytes());
    assert_eq!(call(&["--sse"]).clean(), whole_run().as_bytes());
    assert_eq!(
        call(&["--to", "frames"]).clean(),
        run(&["encode"], whole_run()).clean()
    );
}

#[test]
fn the_thread_is_the_last_line_even_of_a_run_that_fails() {
    let state = r#"{"type":"STATE_SNAPSHOT","snapshot":{"id":9007199254740993}}"#;
    let (url, _) = answering(streaming(&[STARTED, EVENTS[0], EVENTS[1], state]));
    let printed = run(&["run", &url, "--thread", "-m", "Hello"], "").says(1, &["truncated"]);
    let last = String::from_utf8(printed)
        .unwrap()
        .lines()
        .last()
        .unwrap()
        .to_owned();
    assert!(
        last.ends_with(r#""state":{"id":9007199254740993}}"#),
        "{last}"
    );
    let thread: serde_json::Value = serde_json::from_str(&last).unwrap();
    let roles = [0, 1].map(|index| &thread["messages"][index]["role"]);
    assert_eq!(roles, ["user", "assistant"]);
}

#[test]
fn the_message_and_headers_are_sent() {
    let (url, server) = answering(streaming(&[STARTED, FINISHED]));
    let args = [
        "run",
        &url,
        "--message",
        "-é",
        "--sse",
        "-H",
        "X-Key: a:b",
        "-H",
        "x-key:c",
    ];
    run(&args, "").clean();
    let request = server.join().unwrap();
    for part in [
        "accept: text/event-stream\r",
        "x-key: a:b\r",
        "x-key: c\r",
        r#""content":"-é""#,
    ] {
        assert!(request.contains(part), "{part} in {request}");
    }
}

#[test]
fn a_run_that_does_not_finish_is_status_1_after_its_events() {
    let failure = r#"{"type":"RUN_ERROR","message":"no\u001b[2J model"}"#;
    for (response, printed, words) in [
        (
            streaming(&[STARTED, failure]),
            2,
            r"the run failed: no\u{1b}[2J model",
        ),
        (streaming(&[STARTED, EVENTS[0]]), 2, "truncated"),
        (streaming(&[STARTED, EVENTS[1]]), 1, "event 2"),
        (streaming(&[]), 0, "empty"),
        (
            "HTTP/1.1 401 No\r\n\r\nWho are you?".into(),
            0,
            "401 Unauthorized: Who are you?",
        ),
        (
            "HTTP/1.1 200 OK\r\ncontent-type: text/html\r\n\r\n<p>".into(),
            0,
            "HTML",
        ),
    ] {
        let stdout = run(&["run", &answering(response).0], "").says(1, &[words]);
        assert_eq!(stdout.lines().count(), printed, "{words}");
    }
}

#[test]
fn a_file_is_replaced_only_by_a_finished_run() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.jsonl");
    let call = |events| {
        run(
            &[
                "run",
                &answering(streaming(events)).0,
                "-o",
                path.to_str().unwrap(),
            ],
            "",
        )
    };
    call(&[STARTED]).says(1, &["truncated"]);
    assert!(!path.exists());
    call(&[STARTED, FINISHED]).clean();
    assert_eq!(
        std::fs::read_to_string(&path).unwrap(),
        format!("{STARTED}\n{FINISHED}\n")
    );
}

#[test]
fn warnings_are_counted_and_repairs_are_opt_in() {
    let unknown = r#"{"type":"HOLOGRAM"}"#;
    let url = || answering(streaming(&[STARTED, unknown, unknown, FINISHED, "[DONE]"])).0;
    run(&["run", &url()], "").says(1, &["HOLOGRAM", "2 times", "[DONE]"]);
    run(&["run", &url(), "--repair"], "").says(0, &["dropped `[DONE]`"]);
}

#[test]
fn wrong_usage_is_refused_without_repeating_a_credential() {
    let served = Served::new(whole_run(), &[]);
    let with_password = served.url.replace("//", "//me:hunter2@");
    for args in [
        &["run", &with_password][..],
        &["run", &served.url, "-H", "Bearer hunter2"],
    ] {
        let refused = run(args, "");
        assert!(!refused.stderr.contains("hunter2"), "{}", refused.stderr);
        refused.says(2, &["error:"]);
    }
    run(&["run", &served.url, "--input", "-"], "{}").says(1, &["threadId"]);
}

#[test]
fn an_event_is_printed_at_once_and_silence_times_out() {
    let served = Served::new(whole_run(), &["--delay=1h"]);
    let mut child = spawn(&["run", &served.url]);
    let first = BufReader::new(child.stdout.take().unwrap()).lines().next();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(first.unwrap().unwrap().contains("RUN_STARTED"));
    run(&["run", &served.url, "--idle-timeout=50ms"], "").says(1, &["--idle-timeout"]);
}

#[cfg(target_os = "linux")]
#[test]
fn ctrl_c_does_not_lose_the_warnings() {
    use rustix::process::{Pid, Signal, kill_process};

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut child = spawn(&[
        "run",
        &format!("http://{}/", listener.local_addr().unwrap()),
    ]);
    let mut socket = listener.accept().unwrap().0;
    socket.read_exact(&mut [0]).unwrap();
    let response = streaming(&[STARTED, r#"{"type":"HOLOGRAM"}"#, EVENTS[0]]);
    socket.write_all(response.as_bytes()).unwrap();
    let mut printed = BufReader::new(child.stdout.take().unwrap()).lines();
    assert_eq!(printed.nth(1).unwrap().unwrap(), EVENTS[0]);
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    Run::from(child.wait_with_output().unwrap()).says(1, &["HOLOGRAM", "interrupted"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_terminal_shows_text_and_calls_and_nothing_that_could_steer_it() {
    use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};

    let (url, _) = answering(streaming(&[
        STARTED,
        r#"{"type":"TOOL_CALL_CHUNK","toolCallId":"c","toolCallName":"look","delta":"{\"a\""}"#,
        r#"{"type":"TOOL_CALL_CHUNK","delta":":1}"}"#,
        r#"{"type":"TOOL_CALL_RESULT","messageId":"t","toolCallId":"c","content":"found"}"#,
        r#"{"type":"TEXT_MESSAGE_CHUNK","messageId":"m","delta":"One\n\ttwo"}"#,
        r#"{"type":"TEXT_MESSAGE_CHUNK","delta":"\r\u001b[2J潮"}"#,
        FINISHED,
    ]));
    let screen = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    unlockpt(&screen).unwrap();
    let terminal = ptsname(&screen, Vec::new()).unwrap();
    run(&["run", &url, "-o", terminal.to_str().unwrap()], "").clean();
    let mut shown = Vec::new();
    let _ = std::fs::File::from(screen).read_to_end(&mut shown);
    let expected = "→ look {\"a\":1}\r\n← look found\r\nOne\r\n\ttwo\\u{1b}[2J潮\r\n";
    assert_eq!(String::from_utf8(shown).unwrap(), expected);
}

#[test]
fn a_break_after_run_error_does_not_hide_it() {
    let response = streaming(&[STARTED, r#"{"type":"RUN_ERROR","message":"quota"}"#]);
    let (url, _) = answering(response.replacen("\r\n", "\r\ncontent-length: 9999\r\n", 1));
    run(&["run", &url], "").says(1, &["failed", "quota"]);
}

#[test]
fn a_page_is_named_under_any_content_type() {
    for media_type in ["text/event-stream", "application/vnd.ag-ui.event+proto"] {
        let (url, _) = answering(format!(
            "HTTP/1.1 200 OK\r\ncontent-type: {media_type}\r\n\r\n\n<html>"
        ));
        run(&["run", &url], "").says(1, &["HTML page"]);
    }
}

#[test]
fn a_redirect_is_shown_without_its_credentials() {
    let (url, _) =
        answering("HTTP/1.1 307 Moved\r\nlocation: http://u:p@localhost/@me/\r\n\r\n".into());
    run(&["run", &url], "").says(1, &["http://localhost/@me/"]);
}
