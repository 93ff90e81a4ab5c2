//! The series of `/metrics`.

use crate::process::Gateway;
use crate::support::*;

async fn has_metrics(gateway: &Gateway, expected: &[&str]) {
    eventually(async || {
        let (_, text) = gateway.admin("/metrics").await;
        (expected.iter()).all(|line| text.contains(&format!("\nagui_gateway_{line}\n")))
    })
    .await;
}

#[tokio::test]
async fn metrics_count_responses_runs_and_events() {
    let pair = Pair::start(&["--admin-listen", "0"]).await;
    pair.relay(SSE, sse(&RUN)).await;
    pair.relay(SSE, sse(&[STARTED])).await;
    pair.exchange(&[], (401, &[]), "").await;
    let _open = pair.open(&[], &[]).await;
    let expected = [
        "responses_total{status=\"200\"} 3",
        "responses_total{status=\"401\"} 1",
        "runs_active 1",
        "runs_total{outcome=\"success\"} 1",
        "runs_total{outcome=\"upstream_truncated\"} 1",
        "runs_total{outcome=\"abandoned\"} 0",
        "events_total 6",
        "run_duration_seconds_bucket{le=\"+Inf\"} 2",
        "run_duration_seconds_count 2",
    ];
    eventually(async || {
        let (_, text) = pair.gateway.admin("/metrics").await;
        (expected.iter()).all(|line| text.contains(&format!("\nagui_gateway_{line}\n")))
    })
    .await;
}

#[tokio::test]
async fn metrics_tell_of_the_store_its_readers_and_why_runs_stop() {
    let pair = Pair::start(&["--admin-listen=0", "--resumable", "--max-runs=1"]).await;
    let at_the_start = [
        "responses_total{status=\"503\"} 0",
        "refusals_total{cause=\"store_unavailable\"} 0",
        "runs_abandoned_total{cause=\"cancel\"} 0",
        "rejoins_total 0",
        "store_up 1",
    ];
    has_metrics(&pair.gateway, &at_the_start).await;
    let (response, _call) = pair.open(ADA, &[STARTED]).await;
    let run = location(&response);
    let mut stream = Stream::of(pair.gateway.rejoin(&run, 0, ADA).await).await;
    stream.expect(&[STARTED]).await;
    let other = INPUT.replace("\"r\"", "\"other\"");
    assert_eq!(pair.gateway.post(&[], &other).await.status(), 503);
    let bytes = format!("store_bytes {}", STARTED.len() + 1);
    let live = [
        "readers 2",
        "rejoins_total 1",
        "store_runs 1",
        &bytes,
        "first_event_seconds_count 1",
    ];
    has_metrics(&pair.gateway, &live).await;

    pair.gateway.cancel(&run, ADA).await;
    let after = [
        "readers 0",
        "refusals_total{cause=\"max_runs\"} 1",
        "runs_abandoned_total{cause=\"cancel\"} 1",
        "runs_total{outcome=\"abandoned\"} 1",
    ];
    has_metrics(&pair.gateway, &after).await;

    let pair = Pair::start(&["--admin-listen=0"]).await;
    let (response, _call) = pair.open(&[], &[STARTED]).await;
    drop(response);
    has_metrics(
        &pair.gateway,
        &["runs_abandoned_total{cause=\"disconnect\"} 1"],
    )
    .await;
}
