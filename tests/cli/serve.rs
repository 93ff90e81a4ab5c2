use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Child;
use std::time::{Duration, Instant};

use crate::support::*;

pub const STARTED: &str = r#"{"type":"RUN_STARTED","threadId":"t","runId":"r"}"#;
pub const FINISHED: &str = r#"{"type":"RUN_FINISHED","threadId":"t","runId":"r"}"#;
pub const REQUEST: &str = r#"{"threadId":"t","runId":"r","messages":[]}"#;

pub fn whole_run() -> String {
    format!("{STARTED}\n{}{FINISHED}\n", jsonl())
}

/// `agui-wire serve` on a free port, until it is dropped.
pub struct Served {
    child: Child,
    pub url: String,
}

impl Served {
    pub fn new(recording: impl AsRef<[u8]>, args: &[&str]) -> Self {
        let mut child = spawn(&[&["serve", "--listen", "127.0.0.1:0"], args].concat());
        (child.stdin.take().unwrap().write_all(recording.as_ref())).unwrap();
        let url = BufReader::new(child.stderr.as_mut().unwrap())
            .lines()
            .find_map(|line| Some(line.unwrap().strip_prefix("listening on ")?.to_owned()));
        let url = url.expect("it listens");
        Self { child, url }
    }

    /// HTTP/1.0 has no chunks, so the body reads as it is.
    fn send(&self, start: &str, headers: &str, body: &str) -> TcpStream {
        let mut socket = TcpStream::connect(&self.url["http://".len()..]).unwrap();
        socket
            .set_read_timeout(Some(Duration::from_secs(60)))
            .unwrap();
        let length = body.len();
        let head =
            format!("content-type: application/json\r\ncontent-length: {length}\r\n{headers}");
        (socket.write_all(format!("{start} HTTP/1.0\r\n{head}\r\n{body}").as_bytes())).unwrap();
        socket
    }

    fn answer(&self, start: &str, headers: &str, body: &str) -> String {
        let mut response = Vec::new();
        self.send(start, headers, body)
            .read_to_end(&mut response)
            .unwrap();
        String::from_utf8_lossy(&response).into_owned()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn events(response: &str) -> Vec<&str> {
    let data = response.lines().filter_map(|it| it.strip_prefix("data: "));
    data.collect()
}

#[test]
fn the_last_run_takes_the_requests_ids_on_any_path() {
    let earlier = whole_run().replace(r#""r""#, r#""earlier""#);
    let served = Served::new(gzip(earlier.clone() + &whole_run()), &[]);
    let rename = |text: &str| text.replace(r#""t""#, r#""T""#).replace(r#""r""#, r#""R""#);
    let expected = rename(&(earlier + &whole_run()));
    for start in ["POST /", "POST /any/path?a=1"] {
        let response = served.answer(start, "", &rename(REQUEST));
        assert_eq!(events(&response), expected.lines().collect::<Vec<_>>());
    }
}

#[test]
fn a_message_that_the_request_already_has_gets_a_new_id() {
    let request = REQUEST.replace("[]", r#"[{"id":"m","role":"assistant"}]"#);
    let response = Served::new(whole_run(), &[]).answer("POST /", "", &request);
    let expected = whole_run().replace(r#""m""#, r#""m-r""#);
    assert_eq!(events(&response), expected.lines().collect::<Vec<_>>());
}

#[test]
fn delay_keep_alive_and_gzip_take_effect() {
    let served = Served::new(
        whole_run(),
        &["--delay=100ms", "--keep-alive=10ms", "--gzip"],
    );
    let start = Instant::now();
    let response = served.answer("POST /", "", REQUEST);
    assert!(start.elapsed() >= Duration::from_millis(400));
    assert!(response.contains("\n: keep-alive\n"), "{response}");
    let response = served.answer("POST /", "accept-encoding: gzip\r\n", REQUEST);
    assert!(response.contains("content-encoding: gzip"), "{response}");
}

#[test]
fn a_recording_that_stops_early_ends_in_run_error() {
    let response = Served::new(STARTED, &[]).answer("POST /", "", REQUEST);
    assert!(events(&response)[1].contains("RUN_ERROR"), "{response}");
}

#[test]
fn an_unusable_recording_address_or_time_is_refused_at_the_start() {
    let serve = |args: &[&str], input: &str| run(&[&["serve"], args].concat(), input);
    serve(&["--listen=0"], "").says(1, &["no event"]);
    serve(&["--listen=0"], &jsonl()).says(1, &["event 1", "RUN_STARTED"]);
    for time in ["--delay=20", "--delay=-1s", "--keep-alive=soon"] {
        serve(&["--listen=0", time], &whole_run()).says(2, &["invalid value"]);
    }
    let taken = Served::new(whole_run(), &[]);
    let address = &taken.url["http://".len()..];
    serve(&["--listen", address], &whole_run()).says(2, &["cannot listen on", address]);
}

#[test]
fn another_origin_is_allowed_only_when_asked() {
    let preflight = "access-control-request-headers: content-type\r\n";
    let closed = Served::new(whole_run(), &[]).answer("OPTIONS /", preflight, "");
    assert!(
        closed.contains(" 405 ") && !closed.contains("access-control"),
        "{closed}"
    );

    let served = Served::new(whole_run(), &["--allow-origin", "http://localhost:5173"]);
    let allowed = "access-control-allow-origin: http://localhost:5173";
    let response = served.answer("OPTIONS /", preflight, "");
    assert!(
        response.contains(" 204 ") && response.contains(allowed),
        "{response}"
    );
    assert!(response.contains("access-control-allow-headers: content-type"));
    assert!(served.answer("POST /", "", REQUEST).contains(allowed));
}

#[cfg(unix)]
#[test]
fn sigterm_lets_a_run_finish_or_ends_it_with_run_error() {
    for (args, ending) in [
        (["--delay=100ms", "--drain-timeout=1m"], "RUN_FINISHED"),
        (["--delay=1h", "--drain-timeout=10ms"], "shutdown"),
    ] {
        let mut served = Served::new(whole_run(), &args);
        let lines = BufReader::new(served.send("POST /", "", REQUEST)).lines();
        let mut events = lines
            .map(Result::unwrap)
            .filter(|it| it.starts_with("data:"));
        assert!(events.next().unwrap().contains("RUN_STARTED"));
        let signal = format!("kill -TERM {}", served.child.id());
        let signalled = std::process::Command::new("sh")
            .args(["-c", &signal])
            .status();
        assert!(signalled.unwrap().success());
        assert!(events.last().unwrap().contains(ending));
        assert_eq!(served.child.wait().unwrap().code(), Some(0));
    }
}

#[test]
fn a_long_integer_is_rounded_only_with_lossy() {
    let snapshot = r#"{"type":"STATE_SNAPSHOT","snapshot":9007199254740993}"#;
    let recording = format!("{STARTED}\n{snapshot}\n{FINISHED}\n");
    let standard = "accept: application/vnd.ag-ui.event+proto\r\n";
    for (flags, is_refused) in [(&[][..], true), (&["--lossy"], false)] {
        let served = Served::new(&recording, flags);
        let answer = served.answer("POST /", standard, REQUEST);
        assert_eq!(answer.contains("unrepresentable"), is_refused, "{answer}");
        assert!(served.answer("POST /", "", REQUEST).contains(snapshot));
    }
}
