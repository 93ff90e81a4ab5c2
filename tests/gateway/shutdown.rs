//! What becomes of runs after SIGTERM.

use crate::support::*;

#[tokio::test]
async fn sigterm_lets_runs_finish() {
    let mut pair = Pair::start(&["--admin-listen", "0"]).await;
    assert_eq!(pair.gateway.admin("/health").await.0, 200);
    let (response, mut call) = pair.open(&[], &RUN[..2]).await;
    pair.gateway.process.terminate().await;
    eventually(async || pair.gateway.admin("/health").await.0 == 503).await;
    assert_ne!(pair.gateway.process.says("draining tasks=").await, "0");

    call.send(sse(&RUN[2..])).await;
    call.end().await;
    assert_eq!(events(response).await, values(&RUN));
    assert!(pair.gateway.process.exit().await.success());
}

#[tokio::test]
async fn a_run_that_outlasts_the_drain_ends_with_an_error() {
    let mut pair = Pair::start(&["--drain-timeout", "50ms"]).await;
    let (response, call) = pair.open(&[], &RUN[..2]).await;
    let mut stream = Stream::of(response).await;
    stream.expect(&RUN[..2]).await;
    pair.gateway.process.terminate().await;
    fails_after(&stream.rest().await, &[], "shutdown");
    call.expect_hang_up().await;
    assert!(pair.gateway.process.exit().await.success());
}

#[tokio::test]
async fn runs_are_accepted_for_a_while_after_sigterm() {
    let mut pair = Pair::start(&["--admin-listen=0", "--shutdown-delay=1h"]).await;
    pair.gateway.process.terminate().await;
    eventually(async || pair.gateway.admin("/ready").await.0 == 503).await;
    assert_eq!(pair.relay(SSE, sse(&RUN)).await, values(&RUN));
    pair.gateway.process.terminate().await;
    assert!(pair.gateway.process.exit().await.success());

    let mut pair = Pair::start(&["--shutdown-delay=50ms"]).await;
    pair.gateway.process.terminate().await;
    assert!(pair.gateway.process.exit().await.success());
}
