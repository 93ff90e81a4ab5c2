//! Requests that never reach the agent.

use std::convert::Infallible;
use std::time::Duration;

use agui_wire::Limits;
use agui_wire::server::{AgentService, Options, Run, RunRequest};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep};
use tower_service::Service;

use crate::support::*;

async fn never(_: RunRequest, _: Run) -> Outcome {
    unreachable!("the request must be refused")
}

fn small() -> Options {
    Options::default().with_limits(Limits::default().with_max_event_size(1000))
}

async fn problem(response: Response<impl http_body::Body>, status: u16) -> Value {
    assert_eq!(response.status(), status);
    assert_eq!(
        response.headers()["content-type"],
        "application/problem+json"
    );
    let body = response.into_body().collect().await.ok().unwrap();
    let problem: Value = serde_json::from_slice(&body.to_bytes()).unwrap();
    assert_eq!(problem["status"], status);
    problem
}

#[tokio::test]
async fn bad_input_is_a_400_that_names_the_field() {
    let client = client(serve(Options::default(), never).await);
    let deep = format!(
        r#""messages":[],"state":{}{}"#,
        "[".repeat(200),
        "]".repeat(200)
    );
    for (rest, pointer) in [
        (r#""tools":[]"#, "/messages"),
        (r#""messages":3"#, "/messages"),
        (
            r#""messages":[{"id":7,"role":"user","content":""}]"#,
            "/messages/0/id",
        ),
        (
            r#""messages":[{"id":"m","role":"user"}]"#,
            "/messages/0/content",
        ),
        (&deep, "/state"),
    ] {
        let body = format!(r#"{{"threadId":"t","runId":"r",{rest}}}"#);
        let problem = problem(client.send(post(&[], body)).await.unwrap(), 400).await;
        assert!(
            problem["pointer"].as_str().unwrap().starts_with(pointer),
            "{problem}"
        );
    }
    for body in [&b""[..], b"{", b"[]", b"null", b"\xff", b"{} {}"] {
        problem(client.send(post(&[], body)).await.unwrap(), 400).await;
    }
}

#[tokio::test]
async fn only_a_post_starts_a_run() {
    let client = client(serve(Options::default(), never).await);
    let mut request = post(&[], INPUT);
    *request.method_mut() = http::Method::PUT;
    let response = client.send(request).await.unwrap();
    assert_eq!(response.headers()["allow"], "POST");
    problem(response, 405).await;
}

#[tokio::test]
async fn an_answer_to_head_has_no_body() {
    let address = serve(Options::default(), never).await;
    for http2 in [false, true] {
        let mut request = post(&[], "");
        *request.method_mut() = http::Method::HEAD;
        let client = client(address).with_http2_only(http2);
        let response = client.send(request).await.unwrap();
        assert_eq!(response.status(), 405);
        assert_eq!(response.collect().await.unwrap().to_bytes(), "");
    }
}

#[tokio::test]
async fn the_body_must_be_plain_utf8_json() {
    let client = client(serve(Options::default(), hello).await);
    for (name, value, status) in [
        ("content-type", "Application/JSON; charset=\"UTF-8\"", 200),
        ("content-encoding", "identity", 200),
        ("content-type", "text/plain;a=b, application/json", 415),
        ("content-type", "", 415),
        ("content-type", "text/plain", 415),
        ("content-type", PROTOBUF, 415),
        ("content-type", "application/json; charset=utf-16", 415),
        ("content-encoding", "gzip", 415),
    ] {
        let mut request = post(&[], INPUT);
        request.headers_mut().insert(name, value.parse().unwrap());
        let response = client.send(request).await.unwrap();
        assert_eq!(response.status(), status, "{name}: {value}");
    }
}

#[tokio::test]
async fn an_endless_body_is_a_413() {
    let spaces = stream::repeat_with(|| Ok::<_, Infallible>(Frame::data(Bytes::from(" "))));
    let request = post(&[], "").map(|_| StreamBody::new(spaces));
    let mut service = AgentService::new(never).with_options(small());
    problem(service.call(request).await.unwrap(), 413).await;
}

#[tokio::test]
async fn a_declared_length_is_refused_before_the_body_is_asked_for() {
    let mut socket = TcpStream::connect(serve(small(), never).await)
        .await
        .unwrap();
    let head = "POST / HTTP/1.1\r\nhost: a\r\ncontent-type: application/json\r\n\
        content-length: 99999999999\r\nexpect: 100-continue\r\n\r\n";
    socket.write_all(head.as_bytes()).await.unwrap();
    let mut start = [0; 12];
    soon(socket.read_exact(&mut start)).await.unwrap();
    assert_eq!(&start, b"HTTP/1.1 413");
}

#[tokio::test]
async fn a_head_past_its_limits_is_a_431() {
    let address = serve(Options::default(), never).await;
    let start = "POST / HTTP/1.1\r\n";
    let unfinished = format!("{start}a: {}", "a".repeat(128 << 10));
    let crowded = format!("{start}{}\r\n", "a: a\r\n".repeat(101));
    for head in [&unfinished[..128 << 10], &crowded] {
        let (mut socket, mut status) = (TcpStream::connect(address).await.unwrap(), [0; 12]);
        socket.write_all(head.as_bytes()).await.unwrap();
        soon(socket.read_exact(&mut status)).await.unwrap();
        assert_eq!(&status, b"HTTP/1.1 431");
    }
    let client = client(address).with_http2_only(true);
    let seen = call(&client.with_header("a", "a".repeat(16 << 10)).unwrap()).await;
    assert_eq!(seen.error.unwrap().status().unwrap(), 431);
}

#[tokio::test]
async fn a_client_that_sends_everything_before_it_reads_sees_the_413() {
    let body = vec![b' '; 16 << 20];
    for framing in [
        "content-length: 16777216\r\n\r\n",
        // As curl sends a pipe.
        "expect: 100-continue\r\ntransfer-encoding: chunked\r\n\r\n1000000\r\n",
    ] {
        let address = serve(small(), never).await;
        let mut socket = TcpStream::connect(address).await.unwrap();
        let head = "POST / HTTP/1.1\r\nhost: a\r\ncontent-type: application/json\r\n";
        let head = format!("{head}{framing}");
        socket.write_all(head.as_bytes()).await.unwrap();
        soon(socket.write_all(&body)).await.unwrap();
        let mut lines = BufReader::new(socket).lines();
        while !(soon(lines.next_line()).await.unwrap().unwrap()).starts_with("HTTP/1.1 413") {}
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_timeout_of_zero_is_none() {
    let late = stream::once(async {
        sleep(Duration::from_secs(3600)).await;
        Ok::<_, Infallible>(Frame::data(Bytes::from(INPUT)))
    });
    let options = Options::default().with_request_timeout(Duration::ZERO);
    let mut service = AgentService::new(hello).with_options(options);
    let response = service.call(post(&[], "").map(|_| StreamBody::new(late)));
    assert_eq!(read(response.await.unwrap()).await.finished().tags(), HELLO);
}

#[tokio::test(start_paused = true)]
async fn a_body_that_trickles_times_out() {
    let trickle = stream::repeat(()).then(|()| async {
        sleep(Duration::from_secs(7)).await;
        Ok::<_, Infallible>(Frame::data(Bytes::from(" ")))
    });
    let request: Request<_> = post(&[], "").map(|_| StreamBody::new(trickle));
    let start = Instant::now();
    problem(AgentService::new(never).call(request).await.unwrap(), 408).await;
    assert_eq!(start.elapsed().as_secs(), 30);
}

#[tokio::test]
async fn a_body_that_is_always_ready_and_never_grows_times_out() {
    let nothing = stream::repeat_with(|| Ok::<_, Infallible>(Frame::data(Bytes::new())));
    let request = post(&[], "").map(|_| StreamBody::new(nothing));
    let options = Options::default().with_request_timeout(Duration::from_millis(10));
    let mut service = AgentService::new(never).with_options(options);
    problem(service.call(request).await.unwrap(), 408).await;
}

#[tokio::test]
async fn old_new_and_large_input_reaches_the_agent() {
    let address = serve(Options::default(), |request, run: Run| async move {
        let request: RunRequest = request;
        assert_eq!(
            (&request.body().state, request.body().messages.len()),
            (&None, 1)
        );
        hello(request, run).await
    });
    let text = "a".repeat(1 << 20);
    let body = format!(
        r#"{{"threadId":"t","runId":"r","state":null,"protocolVersion":"1.9","future":1,
        "messages":[{{"id":"m","role":"user","content":"{text}"}}]}}"#
    );
    let response = client(address.await).send(post(&[], body)).await.unwrap();
    let events = agui_wire::client::Events::from_response(response).await;
    assert_eq!(drain(events.unwrap()).await.finished().tags(), HELLO);
}
