//! A client that runs inside the test, with at most one flaw, and the command that stands for it.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::process::Command;
use std::thread;

use agui_wire::client::{ErrorKind, Events};
use agui_wire::codec::Format;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde_json::Value;

use super::clients::conform;

/// Hands its URL to the test, and passes on the output and the status of the client there.
const RELAY: &str = r#"own=$(mktemp -d "$folder/XXXXXX") && mkfifo "$own/output" &&
    echo "$1 $own" > "$folder/jobs" && cat "$own/output" && test -e "$own/accepted""#;

pub const INPUT: &str = r#"{"threadId":"t","runId":"r","messages":[],"protocolVersion":"1.0"}"#;

const TEN_EVENTS: [&str; 10] = [
    "RUN_STARTED",
    "RUN_FINISHED",
    "RUN_ERROR",
    "TEXT_MESSAGE_START",
    "TEXT_MESSAGE_CONTENT",
    "TEXT_MESSAGE_END",
    "TOOL_CALL_START",
    "TOOL_CALL_ARGS",
    "TOOL_CALL_END",
    "STATE_SNAPSHOT",
];

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Flaw {
    SplitsAtSeparators,
    ReadsWholeBody,
    KnowsTenEvents,
    TakesAnyFirstEvent,
    IgnoresEventsAfterEnd,
    IgnoresLateError,
    IgnoresSecondRun,
    SwallowsError,
    /// No flaw: the specification lets a client raise RUN_ERROR.
    RaisesError,
    /// It delivers RUN_ERROR inside a run, and takes any other for a violation.
    RejectsErrorOutsideRun,
    /// The client is sound, and its command prints everything at its exit.
    NeverFlushes,
    AsksTwice,
}

/// Checks `client`, which gets a URL and its standard output, and says whether it accepted the stream.
pub fn conform_with(
    options: &[&str],
    status: i32,
    client: impl Fn(&str, &mut File) -> bool + Sync,
) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("jobs");
    assert!(
        Command::new("mkfifo")
            .arg(&path)
            .status()
            .unwrap()
            .success()
    );
    // With a writer of our own, the pipe does not end between two commands.
    let jobs = File::options().read(true).write(true).open(path).unwrap();
    let script = format!("folder='{}'; {RELAY}", folder.path().display());
    thread::scope(|scope| {
        let report = scope.spawn(|| {
            let _stop = Stop(&jobs);
            conform(options, &script, status)
        });
        let lines = BufReader::new(&jobs).lines().map(Result::unwrap);
        for job in lines.take_while(|line| !line.is_empty()) {
            let client = &client;
            scope.spawn(move || {
                let (url, own) = job.split_once(' ').unwrap();
                let mut output = File::create(format!("{own}/output")).unwrap();
                if client(url, &mut output) {
                    fs::write(format!("{own}/accepted"), "").unwrap();
                }
            });
        }
        report.join().unwrap()
    })
}

/// Ends the list of jobs, even if the test is failing.
struct Stop<'f>(&'f File);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        writeln!(self.0).unwrap();
    }
}

pub async fn post(url: &str, accept: &str, input: &'static str) -> reqwest::Response {
    let request = reqwest::Client::builder()
        .no_proxy()
        .build()
        .unwrap()
        .post(url);
    let request = request.header("content-type", "application/json");
    request
        .header("accept", accept)
        .body(input)
        .send()
        .await
        .unwrap()
}

/// A client of SSE with our own pipeline, and `flaw` before or after that.
#[tokio::main(flavor = "current_thread")]
pub async fn flawed(flaw: Flaw, url: &str, output: &mut File) -> bool {
    if flaw == Flaw::AsksTwice {
        post(url, "text/event-stream", INPUT).await;
    }
    let response = post(url, "text/event-stream", INPUT).await;
    let mut reads = stream::try_unfold(response, async |mut response| {
        reqwest::Result::Ok(response.chunk().await?.map(|bytes| (bytes, response)))
    })
    .boxed();
    if flaw == Flaw::ReadsWholeBody {
        let all: Vec<_> = reads.collect().await;
        if all.iter().any(Result::is_err) {
            return false;
        }
        reads = stream::iter(all).boxed();
    }
    let mut reader = Reader {
        flaw,
        unfinished: Vec::new(),
        previous: None,
    };
    let lines =
        reads.map(move |read| io::Result::Ok(reader.read(&read.map_err(io::Error::other)?)));
    let mut events = Events::from_stream(Format::Json, lines);
    let (mut printed, mut is_in_run) = (String::new(), false);
    let is_accepted = loop {
        let event = match events.next().await {
            None => break true,
            Some(Err(error)) => {
                break flaw == Flaw::SwallowsError && error.kind() == ErrorKind::RunFailed;
            }
            Some(Ok(event)) => event,
        };
        is_in_run = event.tag() != "RUN_FINISHED" && (is_in_run || event.tag() == "RUN_STARTED");
        match (flaw, event.tag()) {
            (Flaw::SwallowsError, "RUN_ERROR") => {}
            (Flaw::RaisesError, "RUN_ERROR") => break false,
            (Flaw::RejectsErrorOutsideRun, "RUN_ERROR") if !is_in_run => break false,
            (Flaw::NeverFlushes, _) => printed += &(event.to_json() + "\n"),
            _ => writeln!(output, "{}", event.to_json()).unwrap(),
        }
    };
    output.write_all(printed.as_bytes()).unwrap();
    is_accepted
}

/// Turns SSE with one `data` line in each event into JSON Lines.
struct Reader {
    flaw: Flaw,
    unfinished: Vec<u8>,
    /// The type of the last event that was passed on.
    previous: Option<String>,
}

impl Reader {
    fn read(&mut self, bytes: &[u8]) -> Bytes {
        self.unfinished.extend(bytes);
        let whole = memchr::memrchr(b'\n', &self.unfinished).map_or(0, |end| end + 1);
        let text = String::from_utf8(self.unfinished.drain(..whole).collect()).unwrap();
        let ends: &[char] = match self.flaw {
            Flaw::SplitsAtSeparators => &['\n', '\u{85}', '\u{2028}', '\u{2029}'],
            _ => &['\n'],
        };
        let data = text.split(ends).filter_map(|it| it.strip_prefix("data: "));
        let lines = data
            .filter(|json| self.keeps(json))
            .map(|it| format!("{it}\n"));
        lines.collect::<String>().into()
    }

    fn keeps(&mut self, json: &str) -> bool {
        let event: Value = serde_json::from_str(json).unwrap_or_default();
        let kind = event["type"].as_str().unwrap_or_default();
        let is_of_run = kind.starts_with("RUN_");
        let has_finished = self.previous.as_deref() == Some("RUN_FINISHED");
        let is_kept = match self.flaw {
            Flaw::KnowsTenEvents => TEN_EVENTS.contains(&kind),
            Flaw::TakesAnyFirstEvent => self.previous.is_some() || is_of_run,
            Flaw::IgnoresEventsAfterEnd => !has_finished || is_of_run,
            Flaw::IgnoresLateError => !has_finished || kind != "RUN_ERROR",
            Flaw::IgnoresSecondRun => !has_finished || kind == "RUN_ERROR",
            _ => true,
        };
        if is_kept {
            self.previous = Some(kind.into());
        }
        is_kept
    }
}
