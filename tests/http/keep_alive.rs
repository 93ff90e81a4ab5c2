use std::io::Read;
use std::time::Duration;

use agui_wire::client::Items;
use agui_wire::server::{Body, Options, Run, RunRequest};
use agui_wire::{Event, Limits};
use bytes::Bytes;
use http::Response;
use tokio::time::{Instant, sleep};

use crate::support::*;

/// Silent for 20 seconds before its run, for 40 inside it, and for 20 after it.
async fn sleepy(_: RunRequest, run: Run) -> Outcome {
    let pauses = [20, 0, 40, 0, 0];
    for (event, pause) in short_run().iter().zip(pauses) {
        sleep(Duration::from_secs(pause)).await;
        run.send(event).await?;
    }
    sleep(Duration::from_secs(20)).await;
    Ok(())
}

async fn sleepy_response(accept: &str, gzip: bool) -> Response<Body> {
    let headers = [("accept", accept), ("accept-encoding", "gzip")];
    respond(Options::default().with_gzip(gzip), &headers, sleepy).await
}

/// Each write, with the second at which it came.
async fn writes(response: Response<Body>) -> Vec<(u64, Bytes)> {
    let (mut body, start, mut writes) = (response.into_body(), Instant::now(), Vec::new());
    while let Some(bytes) = next_write(&mut body).await {
        writes.push((start.elapsed().as_secs(), bytes));
    }
    writes
}

fn times(writes: &[(u64, Bytes)], is_keep_alive: impl Fn(&[u8]) -> bool) -> Vec<u64> {
    let keep_alives = writes.iter().filter(|(_, bytes)| is_keep_alive(bytes));
    keep_alives.map(|(second, _)| *second).collect()
}

#[tokio::test(start_paused = true)]
async fn sse_gets_a_comment_after_each_15_silent_seconds() {
    let writes = writes(sleepy_response(SSE, false).await).await;
    assert_eq!(
        times(&writes, |it| it == b": keep-alive\n\n"),
        [15, 35, 50, 75]
    );
}

#[tokio::test(start_paused = true)]
async fn protobuf_gets_a_raw_event_but_only_inside_a_run() {
    let writes = writes(sleepy_response(PROTOBUF, false).await).await;
    let json = r#"{"type":"RAW","event":{},"source":"agui-wire.keep-alive"}"#;
    let is_raw = |frame: &[u8]| Event::decode(&frame[4..]).is_ok_and(|it| it.to_json() == json);
    assert_eq!(times(&writes, is_raw), [35, 50]);
}

#[tokio::test(start_paused = true)]
async fn gzipped_protobuf_gets_an_empty_block_at_any_time() {
    let writes = writes(sleepy_response(PROTOBUF, true).await).await;
    assert_eq!(times(&writes, |it| it == b"\0\0\0\xff\xff"), [35, 50, 75]);
    let (second, header) = &writes[0];
    assert_eq!((*second, &header[10..]), (15, &b"\0\0\0\xff\xff"[..]));

    let wire: Vec<u8> = writes.into_iter().flat_map(|(_, bytes)| bytes).collect();
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(&wire[..])
        .read_to_end(&mut plain)
        .unwrap();
    assert_eq!(
        plain,
        encode(agui_wire::codec::Format::Frames, &short_run())
    );
}

#[tokio::test(start_paused = true)]
async fn our_client_neither_shows_nor_counts_them() {
    for (accept, gzip) in [
        (SSE, false),
        (SSE, true),
        (PROTOBUF, false),
        (PROTOBUF, true),
    ] {
        let seen = read(sleepy_response(accept, gzip).await).await;
        assert_eq!(seen.finished().events, short_run());

        let response = sleepy_response(accept, gzip).await;
        let mut items = Items::from_response(response, Limits::default())
            .await
            .unwrap();
        while items.fill().await.unwrap() {
            while items.read().unwrap().is_some() {}
        }
        assert_eq!(
            (items.count(), items.diagnostics().position().event()),
            (5, Some(5))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn they_can_be_turned_off() {
    for silence in [None, Some(Duration::ZERO), Some(Duration::MAX)] {
        let response = respond(Options::default().with_keep_alive(silence), &[], sleepy).await;
        let writes = writes(response).await;
        assert_eq!(times(&writes, |it| it.starts_with(b":")), [0; 0]);
    }
}

#[tokio::test]
async fn they_hold_off_the_clients_idle_timeout() {
    let options = Options::default().with_keep_alive(Duration::from_millis(20));
    let address = serve(options, |_, run: Run| async move {
        run.start().await?;
        sleep(Duration::from_millis(1500)).await;
        Ok(run.finish().await?)
    });
    let client = client(address.await).with_idle_timeout(Duration::from_secs(1));
    assert_eq!(call(&client).await.finished().events.len(), 2);
}
