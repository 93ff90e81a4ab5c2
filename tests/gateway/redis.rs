//! Two gateways on one real Redis, and the death of each part.

use std::sync::Arc;

use agui_wire::codec::{Format, Reader, Writer};
use agui_wire::{Diagnostics, Limits};
use futures_util::future::join_all;
use http_body_util::BodyExt;
use serde_json::json;

use crate::process::Gateway;
use crate::resumable::assert_cancelled;
use crate::stores::Redis;
use crate::support::*;

/// Runs start on `pair`'s gateway.
struct Cluster {
    pair: Pair,
    other: Gateway,
    redis: Arc<Redis>,
}

impl Cluster {
    async fn start(flags: &[&str]) -> Self {
        let redis = Redis::start().await;
        let store = format!("--store={}", redis.url());
        let flags = [&["--resumable", &store], flags].concat();
        let pair = Pair::start(&flags).await;
        let other = Gateway::start(&pair.upstream.url, &flags).await;
        Self { pair, other, redis }
    }

    /// Starts a run, whose only reader is on the other gateway and has had two events.
    async fn follow(&self) -> (String, Stream, Call) {
        let (response, call) = self.pair.open(ADA, &RUN[..2]).await;
        let run = location(&response);
        let mut stream = Stream::of(self.other.rejoin(&run, 0, ADA).await).await;
        stream.expect(&RUN[..2]).await;
        (run, stream, call)
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_run_is_followed_and_cancelled_on_another_gateway() {
    let cluster = Cluster::start(&["--identity-header=authorization"]).await;
    let (run, mut stream, mut call) = cluster.follow().await;
    call.send(sse(&[TOKEN])).await;
    stream.expect(&[TOKEN]).await;
    assert_eq!(
        cluster
            .other
            .cancel(&run, &[("authorization", "Bearer bob")])
            .await,
        404
    );
    assert_eq!(cluster.other.cancel(&run, ADA).await, 202);
    assert_cancelled(&stream.rest().await);
    call.expect_hang_up().await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn retries_that_race_on_both_gateways_call_the_agent_once() {
    let cluster = Cluster::start(&[]).await;
    let (upstream, gateways) = (
        &cluster.pair.upstream,
        [&cluster.pair.gateway, &cluster.other],
    );
    let retry = async |n: usize| events(gateways[n % 2].post(ADA, INPUT).await).await;
    let answer = async {
        let call = upstream.call().await;
        assert!(upstream.is_left_alone().await);
        call.answer(200, &[("content-type", SSE)], sse(&RUN)).await;
    };
    let (seen, ()) = tokio::join!(join_all((0..16).map(retry)), answer);
    assert_eq!(seen, vec![values(&RUN); 16]);
    assert!(upstream.is_left_alone().await);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_thousand_cuts_at_random_bytes_lose_and_repeat_nothing() {
    let (cluster, mut random) = (Cluster::start(&[]).await, fastrand::Rng::with_seed(7));
    let (response, mut call) = cluster.pair.open(ADA, &RUN[..2]).await;
    let (run, gateways) = (location(&response), [&cluster.pair.gateway, &cluster.other]);
    drop(response);
    let mut sent = sse(&RUN[..2]);
    let (mut seen, mut count) = (Writer::new(Format::Sse, Limits::default()), 0);
    for cut in 0..1000 {
        let (accept, format) = [(SSE, Format::Sse), (PROTOBUF, Format::Frames)][random.usize(..2)];
        let headers = [ADA[0], ("accept", accept)];
        let response = gateways[random.usize(..2)]
            .rejoin(&run, count, &headers)
            .await;
        let delta = format!("{cut} {}", "é潮🌊".repeat(random.usize(..20)));
        let token = TOKEN.replace("é潮🌊", &delta);
        sent += &sse(&[&token]);
        call.send(sse(&[&token])).await;

        let unread = size_in(&sent[seen.as_bytes().len()..], format);
        let (mut body, mut bytes) = (response.into_body(), Vec::new());
        let length = random.usize(..=unread);
        while bytes.len() < length {
            let frame = soon(body.frame()).await.unwrap().unwrap();
            bytes.extend(frame.into_data().unwrap());
        }
        let mut reader = Reader::new(format, Limits::default());
        reader.push(&bytes[..length]);
        while let Some(item) = reader.read(&mut Diagnostics::new()).unwrap() {
            seen.write_item(&item, &mut Diagnostics::new()).unwrap();
            count += 1;
        }
        assert!(sent.as_bytes().starts_with(seen.as_bytes()), "cut {cut}");
    }
    call.send(sse(&RUN[3..])).await;
    call.end().await;
    let rest = whole(cluster.other.rejoin(&run, count, ADA).await).await;
    let unread = &(sent + &sse(&RUN[3..]))[seen.as_bytes().len()..];
    assert_eq!(rest.body(), &with_ids(count, unread));
}

/// The size of the events of some SSE, in `format`.
fn size_in(sse: &str, format: Format) -> usize {
    let events: Vec<_> = (sse.lines().filter_map(|line| line.strip_prefix("data: "))).collect();
    match format {
        Format::Frames => frames(&events).len(),
        _ => sse.len(),
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_dead_upstream_fails_the_run_on_every_gateway() {
    let cluster = Cluster::start(&[]).await;
    let (_, stream, call) = cluster.follow().await;
    drop(call);
    fails_after(&stream.rest().await, &[], "upstream_truncated");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_killed_gateway_fails_its_runs_and_they_are_not_started_again() {
    let mut cluster = Cluster::start(&["--lease=3s"]).await;
    let (_, stream, call) = cluster.follow().await;
    cluster.pair.gateway.process.kill().await;
    fails_after(&stream.rest().await, &[], "run_lost");
    call.expect_hang_up().await;

    let replay = cluster.other.post(ADA, INPUT).await;
    fails_after(&events(replay).await, &RUN[..2], "run_lost");
    assert!(cluster.pair.upstream.is_left_alone().await);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_draining_gateway_stores_the_end_of_a_run_with_no_reader_there() {
    let mut cluster = Cluster::start(&["--admin-listen=0"]).await;
    let (_, stream, mut call) = cluster.follow().await;
    let gateway = &mut cluster.pair.gateway;
    gateway.process.terminate().await;
    eventually(async || gateway.admin("/health").await.0 == 503).await;
    call.send(sse(&RUN[2..])).await;
    call.end().await;
    assert!(gateway.process.exit().await.success());
    assert_eq!(stream.rest().await, values(&RUN[2..]));

    let cluster = Cluster::start(&["--drain-timeout=50ms"]).await;
    let (_, stream, _call) = cluster.follow().await;
    cluster.pair.gateway.process.terminate().await;
    fails_after(&stream.rest().await, &[], "shutdown");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn without_redis_runs_break_off_and_new_ones_get_503_until_it_is_back() {
    let cluster = Cluster::start(&["--lease=3s", "--admin-listen=0"]).await;
    let (_, stream, call) = cluster.follow().await;
    let pair = &cluster.pair;
    cluster.redis.kill();
    let input = json!({"threadId": "t", "runId": "next", "messages": []}).to_string();
    assert_eq!(pair.gateway.post(ADA, &input).await.status(), 503);
    assert_eq!(pair.gateway.admin("/ready").await.0, 503);
    assert_eq!(pair.gateway.admin("/health").await.0, 200);
    stream.breaks_off().await;
    call.expect_hang_up().await;
    assert!(pair.upstream.is_left_alone().await);
    pair.gateway.process.says("runs must wait").await;
    eventually(async || {
        pair.gateway
            .admin("/metrics")
            .await
            .1
            .contains("runs_lost_total 1")
    })
    .await;

    assert!(cluster.redis.launch().await);
    eventually(async || pair.gateway.admin("/ready").await.0 == 200).await;
    assert_eq!(pair.relay(PROTOBUF, sse(&RUN)).await, values(&RUN));
}
