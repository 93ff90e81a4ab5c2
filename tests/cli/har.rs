//! HAR files, in the forms that the browsers' exporters write.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};

use crate::serve::{REQUEST, Served, whole_run};
use crate::support::*;

const SSE: &str = "text/event-stream";
const PROTOBUF: &str = "application/vnd.ag-ui.event+proto";

fn run_as_sse() -> String {
    String::from_utf8(run(&["decode", "--to=sse"], whole_run()).clean()).unwrap()
}

fn run_as_frames() -> Vec<u8> {
    run(&["encode"], whole_run()).clean()
}

fn post(content: Value) -> Value {
    json!({
        "startedDateTime": "2026-05-04T10:00:00.000Z",
        "request": {"method": "POST", "url": "http://me:secret@localhost/agent?key=secret", "postData": {"text": REQUEST}},
        "response": {"status": 200, "content": content},
    })
}

fn get(mime_type: &str, text: &str) -> Value {
    json!({
        "request": {"method": "GET", "url": "http://localhost/"},
        "response": {"status": 200, "content": {"mimeType": mime_type, "text": text, "size": text.len()}},
    })
}

fn text(body: &str) -> Value {
    post(json!({"mimeType": SSE, "size": body.len(), "text": body}))
}

fn base64(mime_type: &str, body: &[u8]) -> Value {
    let text = BASE64.encode(body);
    post(json!({"mimeType": mime_type, "size": body.len(), "text": text, "encoding": "base64"}))
}

fn with(mut entry: Value, member: &str, value: Value) -> Value {
    entry[member] = value;
    entry
}

/// The entries among what else a page loads.
fn har(entries: &[Value]) -> String {
    let preflight = json!({
        "request": {"method": "OPTIONS", "url": "http://localhost/agent"},
        "response": {"status": 204, "content": {"size": 0, "mimeType": "x-unknown"}},
        "_initiator": "STACK",
    });
    let page = [
        get("text/html", "<!doctype html>"),
        get(
            "text/javascript",
            r#"const types = ["RUN_STARTED"]; // HALF"#,
        ),
        get(
            "application/json",
            r#"{"type":"CUSTOM","name":"theme","value":1}"#,
        ),
        get(SSE, "data: {\"action\":\"sync\"}\n\n"),
        json!({"request": {}, "startedDateTime": null, "response": {"status": 0, "content": null}}),
        preflight,
    ];
    let log = json!({"version": "1.2", "entries": ([&page, entries].concat())});
    let stack = r#"{"parent":"#.repeat(300) + "null" + &"}".repeat(300);
    let text = serde_json::to_string_pretty(&json!({"log": log})).unwrap();
    text.replace("\"STACK\"", &stack).replace("HALF", r"\ud83d")
}

#[test]
fn the_only_stream_is_read_however_its_body_was_saved() {
    let (sse, frames) = (run_as_sse(), run_as_frames());
    let events = Vec::from_iter(whole_run().lines().map(String::from));
    let latin_1 = String::from_iter(sse.bytes().map(char::from));
    let windows_1252 = latin_1.replace('\u{9f}', "Ÿ").replace('\u{8c}', "Œ");
    let received =
        |opcode, data: String| json!({"type": "receive", "opcode": opcode, "data": data});
    let as_text = events.iter().map(|event| received(1, event.clone()));
    let as_binary = (events.iter())
        .map(|event| received(2, BASE64.encode(&run(&["encode"], event).clean()[4..])));
    let sent = [json!({"type": "send", "opcode": 1, "data": REQUEST})];
    let messages = events.iter().map(|event| json!({"data": event}));
    for entry in [
        text(&sse),
        base64(SSE, sse.as_bytes()),
        base64(PROTOBUF, &frames),
        base64("application/octet-stream", &gzip(&frames)),
        post(
            json!({"mimeType": SSE, "size": sse.len(), "text": BASE64.encode(gzip(&sse)), "encoding": "base64"}),
        ),
        get("text/plain; charset=utf-8", &sse),
        get("application/x-ndjson", &whole_run()),
        post(json!({"mimeType": SSE, "size": 9, "compression": sse.len() - 9, "text": latin_1})),
        post(json!({"mimeType": SSE, "size": -1, "text": sse})),
        post(json!({"mimeType": SSE, "size": sse.len(), "text": latin_1})),
        post(json!({"mimeType": SSE, "size": sse.len(), "text": windows_1252})),
        with(
            post(json!({"mimeType": SSE})),
            "_eventSourceMessages",
            messages.collect(),
        ),
        with(
            get("x-unknown", ""),
            "_webSocketMessages",
            sent.into_iter().chain(as_text).collect(),
        ),
        with(
            get("x-unknown", ""),
            "_webSocketMessages",
            as_binary.collect(),
        ),
    ] {
        assert_eq!(
            run(&["encode"], har(std::slice::from_ref(&entry))).clean(),
            frames,
            "{entry}"
        );
    }
}

#[test]
fn the_notices_on_a_socket_are_not_events() {
    let received = |opcode, data: &str| json!({"type": "receive", "opcode": opcode, "data": data});
    let started = received(1, r#"{"notice":"started","location":"/agui-runs/x"}"#);
    let ended = received(1, r#"{"notice":"ended"}"#);
    let events =
        whole_run() + "{\"type\":\"CUSTOM\",\"name\":\"notice\",\"value\":{\"notice\":1}}\n";
    let as_text = events.lines().map(|event| received(1, event));
    let as_binary = (events.lines())
        .map(|event| received(2, &BASE64.encode(&run(&["encode"], event).clean()[4..])));
    for one_run in [Vec::from_iter(as_text), Vec::from_iter(as_binary)] {
        let messages = [vec![started.clone()], one_run, vec![ended.clone()]].concat();
        let two_runs = [&messages[..], &messages].concat();
        let socket = with(get("x-unknown", ""), "_webSocketMessages", two_runs.into());
        assert_eq!(
            run(&["encode"], har(&[socket])).clean(),
            run(&["encode"], events.repeat(2)).clean()
        );
    }
}

#[test]
fn a_socket_whose_events_have_nulls_is_found() {
    let events = whole_run().replace("}\n", ",\"rawEvent\":null}\n");
    let messages = (events.lines()).map(|it| json!({"type": "receive", "opcode": 1, "data": it}));
    let socket = with(
        get("x-unknown", ""),
        "_webSocketMessages",
        messages.collect(),
    );
    let encoded = run(&["encode"], har(&[socket])).says(0, &["null"]);
    assert_eq!(encoded, run_as_frames());
}

#[test]
fn the_limit_bounds_each_request_and_not_the_file() {
    let limited = |entries: &[Value]| run(&["encode", "--max-retained-bytes=80kB"], har(entries));
    let script = |length| get("text/javascript", &"x".repeat(length));
    let mut entries = vec![script(19_000); 50];
    entries.insert(25, text(&run_as_sse()));
    assert_eq!(limited(&entries).clean(), run_as_frames());
    entries.push(script(30_000));
    limited(&entries).says(1, &["20000 bytes", "`--max-retained-bytes`"]);
}

/// As trees or as lists of structs, each of these parts would take 20 to 100 times its size.
#[test]
#[cfg(target_os = "linux")]
fn many_small_parts_take_little_memory() {
    let socket = format!(
        r#"{{"request":{{}},"_webSocketMessages":[{}{{}}]}}"#,
        "{},".repeat(1_000_000)
    );
    let file = format!(
        r#"{{"log":{{"browser":{{"flags":[{}0]}},"entries":[{}{socket},{}]}}}}"#,
        "0,".repeat(2_000_000),
        r#"{"request":{}},"#.repeat(300_000),
        text(&run_as_sse()),
    );
    let saved = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&saved, file).unwrap();
    let mut shell = std::process::Command::new("sh");
    shell.args([
        "-c",
        r#"ulimit -v 200000 && exec "$0" encode "$1""#,
        PROGRAM,
    ]);
    let encoded = Run::from(shell.arg(saved.path()).output().unwrap());
    assert_eq!(encoded.clean(), run_as_frames());
}

#[test]
fn text_that_only_looks_misread_stays_as_it_is() {
    let sse = run_as_sse().replace("é潮🌊", "Ã©");
    let decoded = run(&["decode", "--to=sse"], har(&[text(&sse)])).says(0, &["Windows-1252"]);
    assert_eq!(decoded, sse.as_bytes());
}

#[test]
fn playwright_gives_the_size_of_the_text_that_chromium_misread() {
    let sse = run_as_sse();
    let misread = String::from_iter(sse.bytes().map(char::from));
    for (browser, mime_type, saved, expected) in [
        ("chromium", SSE, &misread, &sse),
        ("chromium", "text/plain", &misread, &sse),
        ("chromium", SSE, &sse, &sse),
        (
            "chromium",
            "text/event-stream; charset=utf-8",
            &misread,
            &misread,
        ),
        ("firefox", SSE, &misread, &misread),
    ] {
        let entry = post(
            json!({"mimeType": mime_type, "size": saved.len(), "compression": 149, "text": saved}),
        );
        let file = json!({"log": {"browser": {"name": browser}, "entries": [entry]}});
        let encoded = run(&["encode"], file.to_string());
        assert_eq!(
            encoded.stderr.is_empty(),
            browser == "chromium",
            "{}",
            encoded.stderr
        );
        assert_eq!(encoded.stdout, run(&["encode"], expected).clean(), "{file}");
    }
}

#[test]
fn every_command_reads_it_however_the_file_was_saved() {
    let file = har(&[text(&run_as_sse())]);
    for command in [
        &["decode"][..],
        &["check"],
        &["inspect"],
        &["encode", "--from=sse"],
    ] {
        let expected = run(command, run_as_sse()).clean();
        assert_eq!(run_on_file(command, &file).clean(), expected);
    }
    for saved in [
        file.replace(": 200", ": 200.0")
            .replace(": 204", r#": "204""#)
            .into(),
        gzip(&file),
        utf16le(&format!("\u{feff}{file}")),
        join("\u{feff}\r\n", file.replace('\n', "\r\n")),
    ] {
        assert_eq!(run(&["encode"], saved).clean(), run_as_frames());
    }
    let timed = run(&["bench", "-", "--json", "--time=1ms"], &file).clean();
    assert!(String::from_utf8(timed).unwrap().contains(r#""events":5"#));
    let served = Served::new(&file, &[]);
    assert_eq!(
        run(&["run", &served.url], "")
            .clean()
            .split(|&b| b == b'\n')
            .count(),
        6
    );
}

#[test]
fn several_streams_are_listed_and_one_can_be_chosen() {
    let second = run_as_sse().replace("é潮🌊", "again");
    let file = har(&[text(&run_as_sse()), text(&second)]);
    let listed = run(&["decode"], &file);
    assert!(!listed.stderr.contains("secret"));
    let words = [
        "stream 2: POST http://localhost/agent at 2026-05-04T10",
        "2 streams",
        "--stream N",
    ];
    assert_eq!(listed.says(2, &words), b"");
    let chosen = run(&["decode", "--to=sse", "--stream=2"], &file).clean();
    assert_eq!(chosen, second.as_bytes());
    run(&["decode", "--stream=3"], &file).says(2, &words);
    run(&["decode", "--stream=1"], second).says(2, &["HAR"]);
}

#[test]
fn what_the_browser_left_out_is_named() {
    let (sse, unsaved) = (run_as_sse(), post(json!({"mimeType": SSE, "size": 0})));
    let refused = with(
        text(""),
        "response",
        json!({"status": 401, "content": {"text": "No"}}),
    );
    let sanitized = with(
        unsaved.clone(),
        "_eventSourceMessages",
        json!([{"eventName": "message"}]),
    );
    let cut = post(json!({"mimeType": SSE, "size": sse.len(), "text": sse[..70]}));
    let spoiled = post(json!({"mimeType": PROTOBUF, "size": 5, "text": "\0\0\0\u{fffd}b"}));
    let not_base64 = post(json!({"mimeType": PROTOBUF, "text": "!", "encoding": "base64"}));
    for (entry, cause) in [
        (unsaved.clone(), "saved no body"),
        (refused.clone(), "status 401"),
        (
            get(SSE, &format!("data: connected\n\n{sse}")),
            "invalid JSON",
        ),
        (sanitized, "with sensitive data"),
        (cut, "responseBodyLimit"),
        (spoiled, "as text"),
        (not_base64, "Base64"),
        (text("data: {oops\n\n"), "invalid JSON"),
    ] {
        run(&["check"], har(&[entry])).says(1, &[cause]);
    }
    for (entry, cause) in [
        (unsaved, "saved no body"),
        (refused, "status 401"),
        (text(""), "no AG-UI event"),
        (
            text("data: {\"type\":\"text-delta\"}\n\n"),
            "no AG-UI event",
        ),
    ] {
        run(&["check"], har(&[text(&sse), entry])).says(0, &["left out", cause]);
    }
    run(&["check"], har(&[])).says(1, &["no AG-UI stream", "none of its 6 requests"]);

    let file = har(&[text(&sse)]);
    run(&["check"], &file[..200]).says(1, &["HAR file is truncated"]);
    run(&["check"], file.repeat(2)).says(1, &["HAR file is malformed", "line"]);
    let misplaced = run(&["check"], r#"{"log":{"entries":[{"request":"secret"}]}}"#);
    assert!(!misplaced.stderr.contains("secret"));
    misplaced.says(1, &["HAR file is malformed", "expected an object"]);
    let cut = gzip(&file);
    run(&["check"], &cut[..cut.len() - 1]).says(1, &["gzip data is truncated"]);
    run(&["check", "--max-retained-bytes=1kB"], file).says(1, &["--max-retained-bytes"]);
}

#[test]
fn an_event_whose_first_member_is_log_is_no_archive() {
    let event = EVENTS[0].replacen('{', r#"{"log":{"entries":3},"#, 1);
    assert_eq!(
        run(&["encode", "--lossy"], event).says(0, &["/log"]),
        FRAMES[0]
    );
}
