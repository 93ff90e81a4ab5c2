//! What a webhook has not taken when its gateway stops.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::time::sleep;

use crate::receiver::Receiver;
use crate::stores::{Cluster, Redis};
use crate::support::*;
use crate::webhooks::{ASYNC, behind, start_run};

/// A receiver that is down until the flag is set.
async fn failing_receiver() -> (Receiver, Arc<AtomicBool>) {
    let is_up = Arc::<AtomicBool>::default();
    let seen = is_up.clone();
    let status = move || {
        if seen.load(Ordering::Relaxed) {
            200
        } else {
            500
        }
    };
    (Receiver::start(move |_| (status(), vec![])).await, is_up)
}

/// One run has ended and one is live when the gateway dies, and the next comes after their retention.
async fn outlast_the_retention(store: &[&str]) -> (Receiver, Pair) {
    let (receiver, is_up) = failing_receiver().await;
    let flags = [store, &["--retention=3s", "--lease=1s"]].concat();
    let mut pair = behind(&receiver, &flags).await;
    let (_, mut call) = pair.open(ASYNC, &RUN[..2]).await;
    eventually(async || !receiver.attempts().is_empty()).await;
    // No batch has this token, so only the write of each second can keep it.
    call.send(sse(&[TOKEN])).await;
    sleep(Duration::from_millis(2500)).await;
    start_run(&pair, ASYNC, "ended").await;
    eventually(async || (receiver.attempts().iter()).any(|it| it.json()["ended"] == true)).await;
    pair.gateway.process.kill().await;
    sleep(Duration::from_millis(4500)).await;

    is_up.store(true, Ordering::Relaxed);
    pair.gateway = receiver.gateway(&pair.upstream.url, &flags).await;
    eventually(async || receiver.ended_runs().len() == 2).await;
    let (runs, attempts) = (receiver.ended_runs(), receiver.attempts());
    assert_eq!(runs["ended"], values(&RUN));
    fails_after(&runs["r"], &RUN[..3], "run_lost");
    for refused in attempts.iter().filter(|it| !it.is_taken) {
        let mut taken = attempts.iter().filter(|it| it.is_taken);
        assert!(taken.any(|it| it.header("webhook-id") == refused.header("webhook-id")));
    }
    (receiver, pair)
}

#[tokio::test]
async fn runs_in_a_file_outlast_their_retention() {
    let (receiver, _pair) = outlast_the_retention(&[]).await;
    assert_nothing_is_left(&receiver).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn runs_on_redis_outlast_their_retention() {
    let (redis, cluster) = tokio::join!(Redis::start(), Cluster::start(0));
    let on = async |url: String, nodes: &[Arc<Redis>]| {
        let _alive = outlast_the_retention(&["--store", &url]).await;
        let has_no_run = |it: &Arc<Redis>| it.query::<Vec<String>>(&["KEYS", "*:run:*"]).is_empty();
        eventually(async || nodes.iter().all(has_no_run)).await;
    };
    tokio::join!(
        on(redis.url(), std::slice::from_ref(&redis)),
        on(cluster.url(), &cluster.nodes)
    );
}

#[tokio::test]
async fn an_ending_that_a_client_has_read_is_delivered_after_a_kill() {
    // For a transparent gateway, a run is over only when its agent hangs up.
    tokio::join!(kill_at_the_end("--strict"), kill_at_the_end("--resumable"));
}

async fn kill_at_the_end(mode: &str) {
    let (receiver, is_up) = failing_receiver().await;
    let mut pair = behind(&receiver, &[mode]).await;
    assert_eq!(pair.exchange(ASYNC, (422, &[]), "").await.status(), 422);
    let (response, mut call) = pair.open(ADA, &RUN[..2]).await;
    let (run, mut stream) = (location(&response), Stream::of(response).await);
    stream.expect(&RUN[..2]).await;
    call.send(sse(&RUN[2..])).await;
    stream.expect(&RUN[2..]).await;
    if mode != "--strict" {
        call.end().await;
        assert_eq!(stream.next().await, None);
    }
    pair.gateway.process.kill().await;

    is_up.store(true, Ordering::Relaxed);
    pair.gateway = receiver.gateway(&pair.upstream.url, &[mode]).await;
    eventually(async || !receiver.ended_runs().is_empty()).await;
    assert_eq!(receiver.ended_runs()["r"], values(&RUN));
    // The run has its location again, and a repeated POST does not call the agent.
    for response in [
        pair.gateway.rejoin(&run, 0, ADA).await,
        pair.gateway.post(ADA, INPUT).await,
    ] {
        assert_eq!(events(response).await, values(&RUN));
    }
    assert_nothing_is_left(&receiver).await;
}

#[tokio::test]
async fn a_run_whose_agent_has_sent_nothing_is_delivered_as_lost() {
    let receiver = Receiver::start(|_| (200, vec![])).await;
    let mut pair = behind(&receiver, &[]).await;
    let (response, _call) = pair.open(ASYNC, &[]).await;
    assert_eq!(response.status(), 202);
    pair.gateway.process.kill().await;
    let _next = receiver.gateway(&pair.upstream.url, &[]).await;
    eventually(async || !receiver.ended_runs().is_empty()).await;
    fails_after(&receiver.ended_runs()["r"], &[], "run_lost");
}

#[tokio::test]
async fn a_delivery_outlasts_a_shutdown_and_is_no_thread() {
    let (receiver, is_up) = failing_receiver().await;
    let flags = [
        "--threads",
        "--thread-retention=100ms",
        "--max-thread-bytes-per-user=10000",
        "--drain-timeout=100ms",
    ];
    let mut pair = behind(&receiver, &flags).await;
    let large = TOKEN.replace("é", &"x".repeat(20_000));
    let run = [STARTED, OPENED, &large, CLOSED, FINISHED];
    (pair.exchange(ADA, (200, &[("content-type", SSE)]), sse(&run))).await;
    let list = async || whole(pair.gateway.send("GET", "/agui-threads", ADA, "").await).await;
    eventually(async || list().await.body().starts_with(br#"{"threads":[]"#)).await;
    start_run(&pair, ASYNC, "within the quota").await;
    pair.gateway.process.terminate().await;
    pair.gateway.process.exit().await;
    assert!(!pair.gateway.process.log().contains("cannot delete"));

    is_up.store(true, Ordering::Relaxed);
    let _next = receiver.gateway(&pair.upstream.url, &flags).await;
    eventually(async || receiver.ended_runs().len() == 2).await;
    assert_eq!(receiver.ended_runs()["r"], values(&run));
}

#[tokio::test]
async fn a_run_that_is_given_up_leaves_the_file() {
    let (receiver, _) = failing_receiver().await;
    let pair = behind(&receiver, &["--webhook-retry-for=100ms"]).await;
    start_run(&pair, ASYNC, "r").await;
    pair.gateway.process.says("gave up delivering").await;
    assert_nothing_is_left(&receiver).await;
}

async fn assert_nothing_is_left(receiver: &Receiver) {
    let file = rusqlite::Connection::open(receiver.folder.path().join("agui-wire.db")).unwrap();
    let sql = "SELECT (SELECT count(*) FROM documents) + (SELECT count(*) FROM parts)";
    eventually(async || file.query_row(sql, [], |row| row.get::<_, i64>(0)) == Ok(0)).await;
}
