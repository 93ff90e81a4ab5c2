//! A connection in memory, on a paused clock.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::connection::Connection;
use crate::Event;
use crate::server::{AgentService, Options, Run, RunRequest, SendError, Shutdown};

const INPUT: &str = r#"{"threadId":"t","runId":"r","messages":[]}"#;
const MINUTE: Duration = Duration::from_secs(60);

/// The path is `/KIB/SECONDS`: one event of that size, and then a silence of that length.
async fn agent(request: RunRequest, run: Run) -> Result<(), SendError> {
    let (size, silence) = request.uri().path()[1..].split_once('/').unwrap();
    run.start().await?;
    let filler = "a".repeat(size.parse::<usize>().unwrap() << 10);
    run.send(&Event::custom("filler", filler)).await?;
    sleep(Duration::from_secs(silence.parse().unwrap())).await;
    run.finish().await
}

struct Served {
    task: JoinHandle<()>,
    draining: CancellationToken,
    start: Instant,
}

impl Served {
    fn new(send_timeout: Option<Duration>) -> (Self, DuplexStream) {
        Self::with_buffer(send_timeout, 4096)
    }

    fn with_buffer(send_timeout: Option<Duration>, bytes: usize) -> (Self, DuplexStream) {
        let (near, far) = tokio::io::duplex(bytes);
        let draining = CancellationToken::new();
        let options = Options::default().with_keep_alive(None);
        let connection = Connection {
            service: AgentService::new(agent).with_options(options),
            peer: ([127, 0, 0, 1], 1).into(),
            send_timeout,
            idle_timeout: super::connection::IDLE_TIMEOUT,
            draining: draining.clone(),
            shutdown: Shutdown::new(),
            upgrades: super::Upgrades::new(send_timeout),
        };
        let (task, start) = (tokio::spawn(connection.serve(far)), Instant::now());
        let served = Self {
            task,
            draining,
            start,
        };
        (served, near)
    }

    /// The second at which the connection closes.
    async fn closed(self) -> u64 {
        let closed = timeout(60 * MINUTE, self.task).await;
        closed.expect("it stays open").unwrap();
        self.start.elapsed().as_secs()
    }
}

enum Peer {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(http2::SendRequest<Full<Bytes>>),
}

impl Peer {
    async fn connect(http2: bool, send_timeout: Option<Duration>) -> (Served, Self) {
        let (served, socket) = Served::new(send_timeout);
        let socket = TokioIo::new(socket);
        if http2 {
            let mut builder = http2::Builder::new(TokioExecutor::new());
            builder.initial_stream_window_size(32 << 10);
            let (sender, connection) = builder.handshake(socket).await.unwrap();
            tokio::spawn(connection);
            (served, Self::Http2(sender))
        } else {
            let (sender, connection) = http1::handshake(socket).await.unwrap();
            tokio::spawn(connection);
            (served, Self::Http1(sender))
        }
    }

    async fn run(&mut self, kibibytes: usize, silent_seconds: u64) -> Incoming {
        let request = Request::post(format!("http://a/{kibibytes}/{silent_seconds}"));
        let request = request.header("content-type", "application/json");
        let request = request.body(INPUT.into()).unwrap();
        let response: hyper::Result<Response<_>> = match self {
            Self::Http1(sender) => sender.send_request(request).await,
            Self::Http2(sender) => sender.send_request(request).await,
        };
        response.unwrap().into_body()
    }
}

async fn finishes(body: Incoming) -> bool {
    let whole = body.collect().await.map(|body| body.to_bytes());
    whole.is_ok_and(|sse| String::from_utf8_lossy(&sse).contains("RUN_FINISHED"))
}

#[tokio::test(start_paused = true)]
async fn a_stalled_reader_loses_its_http1_connection() {
    let (served, mut peer) = Peer::connect(false, Some(MINUTE)).await;
    let body = peer.run(1000, 0).await;
    assert_eq!(served.closed().await, 60);
    assert!(!finishes(body).await);
}

#[tokio::test(start_paused = true)]
async fn a_stalled_reader_loses_only_its_own_http2_stream() {
    let (_served, mut peer) = Peer::connect(true, Some(MINUTE)).await;
    let (stalled, late) = (peer.run(1000, 0).await, peer.run(1000, 100).await);
    sleep(MINUTE - Duration::from_secs(1)).await;
    assert!(finishes(late).await);
    assert!(!finishes(stalled).await);
}

#[tokio::test(start_paused = true)]
async fn the_unread_end_of_a_response_does_not_hold_a_connection() {
    let (served, mut peer) = Peer::connect(true, Some(MINUTE)).await;
    let _unread = peer.run(50, 0).await;
    assert_eq!(served.closed().await, 90);

    let (served, mut peer) = Peer::connect(false, Some(MINUTE)).await;
    let _unread = peer.run(50, 0).await;
    assert_eq!(served.closed().await, 90);
}

#[tokio::test(start_paused = true)]
async fn neither_a_slow_reader_of_a_large_event_nor_a_silent_agent_is_a_stall() {
    for http2 in [false, true] {
        let (served, mut peer) = Peer::connect(http2, Some(MINUTE)).await;
        let (mut body, mut sse) = (peer.run(2000, 1000).await, Vec::new());
        while let Some(frame) = body.frame().await {
            let data = frame.unwrap().into_data().unwrap();
            // Five kilobytes a second.
            sleep(Duration::from_micros(200) * data.len() as u32).await;
            sse.extend(data);
        }
        assert!(served.start.elapsed().as_secs() >= 1000);
        assert!(String::from_utf8_lossy(&sse).contains("RUN_FINISHED"));
    }
}

#[tokio::test(start_paused = true)]
async fn with_no_send_timeout_a_reader_may_take_any_time() {
    for (http2, kibibytes) in [(false, 50), (false, 1000), (true, 50), (true, 1000)] {
        let (_served, mut peer) = Peer::connect(http2, None).await;
        let body = peer.run(kibibytes, 0).await;
        sleep(60 * MINUTE).await;
        assert!(finishes(body).await, "{http2} {kibibytes}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_connection_is_closed_30_seconds_after_its_last_run() {
    for http2 in [false, true] {
        let (served, mut peer) = Peer::connect(http2, Some(Duration::from_secs(1))).await;
        assert!(finishes(peer.run(1, 100).await).await);
        assert_eq!(served.closed().await, 130);
    }
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_never_completes_a_request_is_closed() {
    for (start, seconds) in [
        ("", 30),
        ("PRI * HT", 30),
        ("POST / HTTP/1.1\r\nhost", 30),
        // It is asked to go, and never answers.
        ("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 90),
    ] {
        let (served, mut socket) = Served::new(Some(MINUTE));
        socket.write_all(start.as_bytes()).await.unwrap();
        assert!((30..=seconds).contains(&served.closed().await), "{start}");
    }
}

#[tokio::test(start_paused = true)]
async fn draining_closes_an_idle_connection_at_once_and_a_busy_one_after_its_run() {
    for http2 in [false, true] {
        let (served, mut peer) = Peer::connect(http2, Some(MINUTE)).await;
        assert!(finishes(peer.run(1, 0).await).await);
        served.draining.cancel();
        assert_eq!(served.closed().await, 0);

        let (served, mut peer) = Peer::connect(http2, Some(MINUTE)).await;
        let body = peer.run(1, 200).await;
        served.draining.cancel();
        assert!(finishes(body).await);
        assert_eq!(served.closed().await, 200);
    }
}

#[tokio::test(start_paused = true)]
async fn requests_that_were_given_up_during_a_stall_cut_no_other_run() {
    let frame = |kind: u8, flags: u8, stream: u32, payload: &[u8]| {
        let len = (payload.len() as u32).to_be_bytes();
        [&len[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
    };
    // In HPACK: POST, http, the path and the content type.
    let head = b"\x83\x86\x04\x04/1/5\x0f\x10\x10application/json";
    let post = |stream| {
        [
            frame(1, 4, stream, head),
            frame(0, 1, stream, INPUT.as_bytes()),
        ]
        .concat()
    };
    let mut sent = [
        &b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..],
        &frame(4, 0, 0, &[]),
        &post(1),
    ]
    .concat();
    for stream in (3..).step_by(2).take(500) {
        sent.extend([post(stream), frame(3, 0, stream, &8_u32.to_be_bytes())].concat());
    }
    // The server finds all of it waiting, as it would after a stall.
    let (_served, mut socket) = Served::with_buffer(Some(MINUTE), sent.len());
    socket.write_all(&sent).await.unwrap();
    let mut received = Vec::new();
    socket.read_to_end(&mut received).await.unwrap();
    assert!(String::from_utf8_lossy(&received).contains("RUN_FINISHED"));
}
