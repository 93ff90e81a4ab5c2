//! The memory of request bodies, under the default limit on all of them and under a small one.

use std::sync::LazyLock;

use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::process::{Gateway, Process, program};
use crate::support::*;

const MIB: usize = 1 << 20;
const PEAK: u64 = 512_000_000;

static SPACES: LazyLock<Vec<u8>> = LazyLock::new(|| vec![b' '; 31 * MIB]);

#[derive(Clone, Copy, Debug)]
enum Framing {
    Length,
    Chunked,
    Socket,
}

async fn read_head(socket: &mut TcpStream) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(soon(socket.read_u8()).await.unwrap().into());
    }
    head
}

/// Sends all but the last byte of a body, as far as the server takes it.
async fn unfinished(server: &Gateway, framing: Framing, len: usize) -> TcpStream {
    let mut socket = server.connect().await;
    let post = "POST / HTTP/1.1\r\nhost: a\r\ncontent-type: application/json\r\nauthorization: a";
    let start = match framing {
        Framing::Length => format!("{post}\r\ncontent-length: {len}\r\n\r\n").into_bytes(),
        Framing::Chunked => {
            format!("{post}\r\ntransfer-encoding: chunked\r\n\r\n{len:x}\r\n").into()
        }
        Framing::Socket => {
            let handshake = "GET /ws HTTP/1.1\r\nhost: a\r\nupgrade: websocket\r\nconnection: upgrade\r\n\
                sec-websocket-version: 13\r\nsec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n";
            socket.write_all(handshake.as_bytes()).await.unwrap();
            assert!(read_head(&mut socket).await.contains("101"));
            [&[0x81, 0xff][..], &(len as u64).to_be_bytes(), &[0; 4]].concat()
        }
    };
    socket.write_all(&start).await.unwrap();
    let _ = soon(socket.write_all(&SPACES[..len - 1])).await;
    socket
}

/// `serve`, which has the same limit by way of `AgentService`.
async fn serve(flags: &[&str]) -> Gateway {
    let recording = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/corpus/traces/pydanticai-text.sse"
    );
    let process = Process::start(
        program()
            .args(["serve", "--listen=0", recording])
            .args(flags),
    );
    let url = process.says("listening on").await;
    let client = agui_wire::client::Client::new(&url).unwrap();
    Gateway {
        process,
        url,
        client,
    }
}

#[tokio::test]
async fn forty_unfinished_bodies_fit_the_defaults_and_keep_no_small_one_out() {
    let agent = serve(&["--websocket"]).await;
    let gateway = Gateway::start(&agent.url, &["--websocket"]).await;
    for (server, framing) in [
        (&gateway, Framing::Length),
        (&gateway, Framing::Socket),
        (&agent, Framing::Chunked),
    ] {
        let _open = join_all((0..40).map(|_| unfinished(server, framing, 31 * MIB))).await;
        assert_eq!(server.post(&[], INPUT).await.status(), 200);
        let peak = server.process.peak_bytes();
        assert!(peak < PEAK, "{framing:?}: {peak}");
    }
}

#[tokio::test]
async fn bodies_of_tiny_values_are_parsed_in_turn() {
    let agent = serve(&["--max-elements=9"]).await;
    let flags = [
        "--threads",
        "--legacy-interrupts",
        "--identity-header=authorization",
    ];
    let gateway = Gateway::start(
        &agent.url,
        &[&flags[..], &["--max-inflight-bytes=48MiB"]].concat(),
    )
    .await;
    let (gateway, idle) = (&gateway, gateway.process.peak_bytes());
    // Each is 1 MB, and many times that as a tree.
    let state = r#"{"a":0},"#.repeat(MIB / 8);
    let post = async |run| {
        let input = format!(
            r#"{{"threadId":"{run}","runId":"r","messages":[],"resume":[],"state":[{state}0]}}"#
        );
        gateway.post(ADA, &input).await.status()
    };
    let mut refused = vec![post(0).await];
    let alone = gateway.process.peak_bytes() - idle;
    refused.extend(join_all((1..5).map(post)).await);
    assert_eq!(refused, [413; 5]);
    let together = gateway.process.peak_bytes() - idle;
    assert!(together < 2 * alone, "{together} {alone}");
}

#[tokio::test]
async fn a_larger_body_that_has_stalled_is_refused_for_a_smaller_one() {
    let agent = serve(&[]).await;
    let gateway = Gateway::start(&agent.url, &["--websocket", "--max-inflight-bytes=8MiB"]).await;
    let smaller = INPUT.to_owned() + &" ".repeat(2 * MIB);
    for framing in [Framing::Length, Framing::Chunked, Framing::Socket] {
        let (mut stalled, mut refusal) = (unfinished(&gateway, framing, 6 * MIB).await, [0; 512]);
        // The gateway may not have read much of the stalled one yet.
        eventually(async || {
            assert_eq!(gateway.post(&[], &smaller).await.status(), 200);
            stalled.try_read(&mut refusal).is_ok()
        })
        .await;
        let _ = stalled.shutdown().await;
        let text = String::from_utf8_lossy(&refusal);
        let is_clear = match framing {
            Framing::Socket => {
                refusal[2..4] == 4503_u16.to_be_bytes() && text.contains(r#""retryAfter":1"#)
            }
            _ => text.starts_with("HTTP/1.1 503") && text.contains("retry-after: 1"),
        };
        assert!(
            is_clear && text.contains("8388608 bytes"),
            "{framing:?}: {text}"
        );
    }
}

#[tokio::test]
async fn a_body_counts_once_and_until_the_upstream_has_read_it() {
    let flags = [
        "--resumable",
        "--identity-header=authorization",
        "--max-inflight-bytes=20MiB",
    ];
    let pair = Pair::start(&flags).await;
    let large = |run| INPUT.replace("\"r\"", run) + &" ".repeat(12 * MIB);
    let (first, second) = (large("\"1\""), large("\"2\""));
    let others = async {
        let mut unread = pair.upstream.accept().await;
        assert_eq!(pair.gateway.post(ADA, &second).await.status(), 503);
        assert_eq!(pair.open(ADA, &RUN).await.0.status(), 200);

        unread.read_body().await;
        let (answer, ()) = tokio::join!(pair.gateway.post(ADA, &second), async {
            pair.upstream.call().await.answer(422, &[], "").await;
        });
        assert_eq!(answer.status(), 422);
        unread.answer(422, &[], "").await;
    };
    assert_eq!(
        tokio::join!(pair.gateway.post(ADA, &first), others)
            .0
            .status(),
        422
    );
}

#[tokio::test]
async fn an_id_that_would_keep_a_copy_of_its_body_is_refused() {
    let input = INPUT.replace("\"t\"", &format!("\"{}\"", "t".repeat(70_000)));
    for flags in [&[][..], &["--resumable", "--identity-header=authorization"]] {
        let pair = Pair::start(flags).await;
        assert_eq!(pair.gateway.post(ADA, &input).await.status(), 413);
    }
}

#[tokio::test]
async fn what_a_store_keeps_of_an_input_is_no_longer_in_flight() {
    let agent = serve(&[]).await;
    let flags = [
        "--threads",
        "--identity-header=authorization",
        "--max-inflight-bytes=64KiB",
    ];
    let gateway = Gateway::start(&agent.url, &flags).await;
    let state = "a".repeat(10_000);
    for id in 0..8 {
        let input = format!(r#"{{"threadId":"{id}","runId":"r","messages":[],"state":"{state}"}}"#);
        assert_eq!(gateway.post(ADA, &input).await.status(), 200, "{id}");
    }
}
