//! Start-up, logs, health, metrics and shutdown.

use crate::process::{Gateway, program};
use crate::support::*;

#[tokio::test]
async fn wrong_usage_is_refused_without_showing_credentials() {
    for flags in [
        &[][..],
        &["--upstream", "localhost:1"],
        &["--upstream", "http://127.0.0.1:1", "--identity-header=a"],
        &[
            "--upstream",
            "http://127.0.0.1:1",
            "--store=sql://:hunter2@a",
        ],
        &["--upstream", "http://me:hunter2@127.0.0.1:1"],
        &["--upstream", "http://127.0.0.1:1", "--admin-listen", "x"],
        &["--upstream=http://127.0.0.1:1", "--resumable", "--lease=0"],
    ] {
        let output = soon(program().arg("gateway").args(flags).output()).await;
        let output = output.unwrap();
        assert_eq!(output.status.code(), Some(2), "{flags:?}");
        assert!(!String::from_utf8_lossy(&output.stderr).contains("hunter2"));
    }
}

#[tokio::test]
async fn a_store_that_will_not_be_used_is_reported_at_the_start() {
    // It answers no command.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    for (flags, warning) in [
        (&[][..], "no effect without --resumable"),
        (&["--resumable"], "runs get 503"),
    ] {
        let mut program = program();
        program.env("AGUI_WIRE_STORE", format!("redis://{address}"));
        let gateway = Gateway::start_as(&mut program, &format!("http://{address}"), flags).await;
        gateway.process.says(warning).await;
        assert!(gateway.process.log().starts_with("listening on"));
    }
}

#[tokio::test]
async fn the_log_has_no_content_and_no_credentials() {
    let pair = Pair::start(&["--log-requests"]).await;
    let headers = [("authorization", "Bearer SECRET"), ("cookie", "a=SECRET")];
    let input = r#"{"runId":"r","state":"SECRET"}"#;
    let faults = [
        r#"{"type":"CUSTOM","name":"a","value":"SECRET","timestamp":"SECRET"}"#,
        r#"{"type":"TEXT_MESSAGE_CONTENT","messageId":"m","delta":"SECRET"}"#,
        r#"{"type":"RUN_ERROR","message":"SECRET"}"#,
        "SECRET",
    ];
    for fault in faults {
        let upstream = async {
            let head = [("content-type", SSE), ("set-cookie", "a=SECRET")];
            let call = pair.upstream.call().await;
            call.answer(200, &head, sse(&[STARTED, fault])).await;
        };
        let client = (pair.gateway).send("POST", "/agent?key=SECRET", &headers, input);
        whole(tokio::join!(client, upstream).0).await;
    }
    let log = || pair.gateway.process.log();
    eventually(async || log().matches("ended outcome=").count() == faults.len()).await;
    assert!(log().contains("path=\"/agent\" status=200"));
    assert!(!log().contains("SECRET"), "{}", log());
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
