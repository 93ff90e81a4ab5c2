//! A peer that sends without end costs bounded memory, and does not keep the runtime to itself.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::pin;

use agui_wire::Limits;
use agui_wire::client::{Client, ErrorKind, Events};
use agui_wire::codec::Format;
use agui_wire::server::Options;
use bytes::Bytes;
use futures_util::stream;
use http::Response;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::io::AsyncWriteExt;

use crate::support::*;

const LIMIT: usize = 300_000;

/// Room for the event's buffer to double, and for the buffers of both ends of the connection.
const MEMORY: u64 = 4 << 20;

fn limits() -> Limits {
    Limits::default().with_max_event_size(LIMIT)
}

/// The most memory that `work` and the tasks that it spawns hold at once.
fn peak_memory(work: impl Future<Output = ()>) -> u64 {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build().unwrap();
    allocation_counter::measure(|| runtime.block_on(soon(work))).bytes_max
}

/// Answers one request with `start`, and then with `filler` until the client leaves.
async fn endless(headers: &str, start: Vec<u8>, filler: Vec<u8>) -> Client {
    let (listener, address) = listen().await;
    let head = format!("HTTP/1.1 200 OK\r\n{headers}\r\n\r\n");
    tokio::spawn(async move {
        let (mut socket, _) = listener.accept().await.unwrap();
        read_request(&mut socket).await;
        let start = [head.as_bytes(), &start].concat();
        socket.write_all(&start).await.unwrap();
        while socket.write_all(&filler).await.is_ok() {}
    });
    client(address)
}

#[test]
fn an_endless_event_is_refused_with_its_limit() {
    for (media_type, start, filler) in [
        (SSE, &b"data: {\"a\":\""[..], "a"),
        (SSE, b": ", "a"),
        (SSE, b"", "data: aaaaaaaaaaaaaaaaaaaaaaaa\n"),
        (SSE, b"data: {\n", ": aaaaaaaaaaaaaaaaaaaaaaaaaaaa\n"),
        (PROTOBUF, b"\xff\xff\xff\xff", "\0"),
    ] {
        let filler = filler.repeat((256 << 10) / filler.len()).into_bytes();
        for (coding, start, filler) in [
            ("gzip", gzip(start), gzip(&filler)),
            ("identity", start.to_vec(), filler),
        ] {
            let headers = format!("content-type: {media_type}\r\ncontent-encoding: {coding}");
            let memory = peak_memory(async {
                let client = endless(&headers, start, filler).await.with_limits(limits());
                let error = call(&client).await.failed(ErrorKind::Rejected);
                assert!(error.to_string().contains(&LIMIT.to_string()), "{error}");
            });
            assert!(memory < MEMORY, "{headers}: {memory}");
        }
    }
}

#[test]
fn one_gzip_member_is_never_inflated_whole() {
    let bomb = gzip(&[&b"data: \""[..], &vec![b'a'; MEMORY as usize]].concat());
    let memory = peak_memory(async {
        let client = endless("content-encoding: gzip", bomb, gzip(b"")).await;
        (call(&client.with_limits(limits())).await).failed(ErrorKind::Rejected);
    });
    assert!(memory < MEMORY / 2, "{memory}");
}

#[test]
fn a_flood_of_small_things_is_read_in_little_memory_and_in_turns() {
    const FLOOD: usize = 1 << 20;
    let run = short_run();
    for (media_type, format, unit, events_in_unit) in [
        (SSE, Format::Sse, Bytes::from("\n"), 0),
        (SSE, Format::Sse, Bytes::from(": keep-alive\n\n"), 0),
        (SSE, Format::Sse, encode(Format::Sse, &run[2..3]), 1),
        (
            PROTOBUF,
            Format::Frames,
            encode(Format::Frames, &run[2..3]),
            1,
        ),
    ] {
        let (start, end) = (encode(format, &run[..2]), encode(format, &run[3..]));
        let units = FLOOD / unit.len();
        let plain = [&start, &unit.repeat(units)[..], &end].concat();
        for (coding, bytes) in [("gzip", gzip(&plain)), ("identity", plain)] {
            let pieces = bytes.chunks(16 << 10).map(Bytes::copy_from_slice);
            let frames = pieces.map(|piece| Ok::<_, Infallible>(Frame::data(piece)));
            let response = Response::builder()
                .header("content-type", media_type)
                .header("content-encoding", coding)
                .body(StreamBody::new(stream::iter(frames.collect::<Vec<_>>())));
            let mut read = pin!(async {
                let mut events = Events::from_response(response.unwrap()).await.unwrap();
                let mut count = 0;
                while events.next().await.transpose().unwrap().is_some() {
                    count += 1;
                }
                assert_eq!(count, 4 + units * events_in_unit);
            });
            let mut turns = 0;
            let memory = peak_memory(poll_fn(|cx| {
                turns += 1;
                read.as_mut().poll(cx)
            }));
            assert!(memory < FLOOD as u64 / 3, "{coding} {unit:?}: {memory}");
            assert!(turns >= 4, "{coding} {unit:?}: {turns}");
        }
    }
}

#[test]
fn an_endless_request_is_refused_with_its_limit() {
    for http2 in [false, true] {
        let memory = peak_memory(async {
            let address = serve(Options::default().with_limits(limits()), hello).await;
            let spaces = Bytes::from(vec![b' '; 16 << 10]);
            let spaces =
                stream::repeat_with(move || Ok::<_, Infallible>(Frame::data(spaces.clone())));
            let request = post(&[], "").map(|_| StreamBody::new(spaces));
            let client = client(address).with_http2_only(http2);
            let response = client.send(request).await.unwrap();
            assert_eq!(response.status(), 413);
            let problem = response.collect().await.unwrap().to_bytes();
            assert!(String::from_utf8_lossy(&problem).contains(&LIMIT.to_string()));
        });
        assert!(memory < MEMORY, "{http2}: {memory}");
    }
}

#[tokio::test]
async fn an_input_is_in_flight_for_as_long_as_its_request_is_held() {
    let options = Options::default().with_max_inflight_bytes(1 << 20);
    let read = async |padding: usize| {
        let input =
            r#"{"threadId":"t","runId":"r","messages":[]}"#.to_owned() + &" ".repeat(padding);
        let request = http::Request::post("/").header("content-type", "application/json");
        agui_wire::server::read_input(request.body(input).unwrap(), &options).await
    };
    let held = read(600_000).await.unwrap();
    assert_eq!(read(600_000).await.unwrap_err().status(), 503);
    read(1000).await.unwrap();
    drop(held);
    // Alone, a body is limited only by the size of an event.
    read(2 << 20).await.unwrap();
}
