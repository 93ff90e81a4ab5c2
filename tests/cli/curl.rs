//! The output of `curl -i`.

use crate::support::*;

const OK: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n";

/// Responses that hold the same three events.
pub fn forms() -> Vec<(&'static str, Vec<u8>)> {
    let after = |block: &str| format!("{block}\r\n\r\n{OK}{}", sse()).into_bytes();
    vec![
        ("SSE", join(OK, sse())),
        (
            "frames over HTTP/2",
            join("HTTP/2 200 \r\nserver: x\r\n\r\n", frames()),
        ),
        (
            "gzipped frames",
            join(
                "HTTP/3 200\r\ncontent-encoding: gzip\r\n\r\n",
                gzip(frames()),
            ),
        ),
        (
            "--compressed",
            join("HTTP/2 200\r\ncontent-encoding: br\r\n\r\n", sse()),
        ),
        ("100 Continue", after("HTTP/1.1 100 Continue")),
        (
            "a redirect",
            after("HTTP/1.1 307 Temporary Redirect\r\nLocation: /agent/"),
        ),
        ("a proxy", after("HTTP/1.1 200 Connection established")),
        ("a challenge", after("HTTP/1.1 401 Unauthorized")),
        ("pasted", join(OK.replace('\r', ""), sse())),
        ("in UTF-16", utf16le(&format!("\u{feff}{OK}{}", sse()))),
        ("gzipped whole", gzip(join(OK, frames()))),
    ]
}

#[test]
fn headers_are_skipped() {
    for (name, form) in forms() {
        println!("{name}");
        assert_eq!(run(&["encode"], form).clean(), frames());
    }
    let long = format!("HTTP/2 200\r\nset-cookie: {}\r\n\r\n", "x".repeat(300_000));
    assert_eq!(
        run(&["encode", "--from", "frames"], join(long, frames())).clean(),
        frames()
    );
}

#[test]
fn line_numbers_count_the_headers() {
    run(&["encode"], format!("{OK}{}data: {{\n\n", sse())).says(1, &["event 4", "line 10"]);
}

#[test]
fn a_response_without_events_is_named() {
    for (response, words) in [
        (
            "HTTP/2 422\r\n\r\n{\"detail\":\"no runId\"}",
            &["422", "no runId"][..],
        ),
        (
            "HTTP/1.1 502 Bad Gateway\r\n\r\n<html>",
            &["502 Bad Gateway", "HTML"],
        ),
        ("HTTP/1.1 200 OK\r\n\r\n<!doctype html>", &["HTML"]),
        (
            "HTTP/1.1 307 Moved\r\nlocation: /agent/\r\n\r\n",
            &["/agent/", "curl -L"],
        ),
        ("HTTP/1.1 100 Continue\r\n\r\n", &["100 Continue"]),
        ("HTTP/1.1 200 OK\r\ncontent-ty", &["inside HTTP headers"]),
        ("HTTP/1.1 OK\r\n\r\n", &["status line"]),
        (
            "HTTP/2 200\ndata: {\"type\":\"RAW\"}\n\n",
            &["line 2", "blank line"],
        ),
        (
            "HTTP/2 200\r\nContent-Encoding: br\r\n\r\n\x1b\x20",
            &["br", "--compressed"],
        ),
        (
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3f\r\ndata: ",
            &["--raw"],
        ),
        (
            "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n\r\nhealthy",
            &["text/plain", "healthy"],
        ),
    ] {
        assert_eq!(run(&["encode"], response).says(1, words), b"");
    }
}
