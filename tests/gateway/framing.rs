//! What HTTP asks of an intermediary: lengths, codings, interim answers and answers with no body.

use agui_wire::client::Client;
use bytes::Bytes;
use http::Response;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

/// A gateway whose client speaks HTTP/1.1, and one whose client speaks HTTP/2.
async fn both_versions() -> [Pair; 2] {
    let (plain, mut binary) = tokio::join!(Pair::start(&[]), Pair::start(&[]));
    let client = Client::new(&binary.gateway.url).unwrap();
    binary.gateway.client = client.with_http2_only(true);
    [plain, binary]
}

/// What a client gets when the upstream writes exactly `answer`, and hangs up.
async fn answered(pair: &Pair, method: &str, answer: &str) -> Response<Bytes> {
    let answer = answer.replace('\n', "\r\n");
    let client = async { whole(pair.gateway.send(method, "/", &[], "").await).await };
    let upstream = async { pair.upstream.call().await.write(answer).await };
    tokio::join!(client, upstream).0
}

async fn sent(pair: &Pair, request: &str) -> TcpStream {
    let (mut socket, request) = (pair.gateway.connect().await, request.replace('\n', "\r\n"));
    socket.write_all(request.as_bytes()).await.unwrap();
    socket
}

async fn expect(socket: &mut TcpStream, start: &str) {
    let mut seen = vec![0; start.len()];
    soon(socket.read_exact(&mut seen)).await.unwrap();
    assert_eq!(String::from_utf8_lossy(&seen), start);
}

#[tokio::test]
async fn chunks_override_a_length() {
    let answer =
        "HTTP/1.1 200 OK\ncontent-length: 2\ntransfer-encoding: chunked\n\n5\nwhole\n0\n\n";
    for pair in both_versions().await {
        assert_eq!(answered(&pair, "GET", answer).await.body(), "whole");
    }
}

#[tokio::test]
async fn a_transfer_coding_that_would_be_lost_is_refused() {
    let (pair, coded) = (
        Pair::start(&[]).await,
        "transfer-encoding: gzip, chunked\n\n1\nx\n0\n\n",
    );
    let response = answered(&pair, "GET", &format!("HTTP/1.1 200 OK\n{coded}")).await;
    assert_eq!(response.status(), 502);

    let mut socket = sent(&pair, &format!("PUT / HTTP/1.1\nhost: a\n{coded}")).await;
    tokio::select! {
        () = expect(&mut socket, "HTTP/1.1 501") => {}
        _ = pair.upstream.call() => panic!("it was passed on"),
    }
}

#[tokio::test]
async fn interim_answers_are_skipped_and_no_protocol_is_switched() {
    let hints = "HTTP/1.1 100 Continue\n\nHTTP/1.1 103 Early Hints\nlink: </a>\n\n";
    let last = "HTTP/1.1 200 OK\nconnection: close\ncontent-length: 2\n\nok";
    let switch = "HTTP/1.1 101 Switching Protocols\nconnection: upgrade\nupgrade: websocket\n\n";
    for pair in both_versions().await {
        let response = answered(&pair, "GET", &[hints, last].concat()).await;
        assert_eq!(response.body(), "ok");
        assert_eq!(answered(&pair, "GET", switch).await.status(), 502);
    }
}

#[tokio::test]
async fn answers_with_no_body_keep_their_headers() {
    for pair in both_versions().await {
        for (method, status, name, value) in [
            ("HEAD", 200, "content-length", "5"),
            ("GET", 304, "etag", "\"a\""),
            ("POST", 204, "content-type", SSE),
        ] {
            let answer = format!("HTTP/1.1 {status} X\nconnection: close\n{name}: {value}\n\n");
            let response = answered(&pair, method, &answer).await;
            assert_eq!(response.status(), status);
            assert_eq!(lines(&response, name), [value]);
            assert!(response.body().is_empty());
        }
    }
}

#[tokio::test]
async fn our_own_answer_to_head_has_no_body() {
    for pair in both_versions().await {
        let response = answered(&pair, "HEAD", "").await;
        assert_eq!(response.status(), 502);
        assert!(response.body().is_empty());
    }
}

#[tokio::test]
async fn a_client_that_expects_it_is_told_to_continue() {
    let pair = Pair::start(&[]).await;
    // The first is gathered, and the second streamed.
    for method in ["POST", "PUT"] {
        let head =
            format!("{method} / HTTP/1.1\nhost: a\nexpect: 100-continue\ncontent-length: 2\n\n");
        let mut socket = sent(&pair, &head).await;
        expect(&mut socket, "HTTP/1.1 100 Continue\r\n\r\n").await;
        socket.write_all(b"{}").await.unwrap();
        let call = pair.upstream.call().await;
        assert_eq!((&*call.body, call.header("expect")), (&b"{}"[..], vec![]));
        call.answer(201, &[], "").await;
        expect(&mut socket, "HTTP/1.1 201").await;
    }
}

#[tokio::test]
async fn a_request_for_the_whole_server_passes() {
    let pair = Pair::start(&[]).await;
    let _socket = sent(&pair, "OPTIONS * HTTP/1.1\nhost: a\n\n").await;
    assert_eq!(pair.upstream.call().await.line(), "OPTIONS * HTTP/1.1");
}
