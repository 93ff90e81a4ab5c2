//! What an operator sets and watches: the environment, routes, logs, shutdown and metrics.

use serde_json::Value;
use tokio::io::AsyncReadExt;

use crate::process::{Gateway, Process, program};
use crate::resumable::ADA;
use crate::support::*;

async fn has_metrics(gateway: &Gateway, expected: &[&str]) {
    eventually(async || {
        let (_, text) = gateway.admin("/metrics").await;
        (expected.iter()).all(|line| text.contains(&format!("\nagui_gateway_{line}\n")))
    })
    .await;
}

#[tokio::test]
async fn every_option_comes_from_the_environment_and_a_flag_wins() {
    let (upstream, mut command) = (Upstream::start().await, program());
    command.envs([
        ("AGUI_WIRE_UPSTREAM", "http://127.0.0.1:1"),
        ("AGUI_WIRE_RESUMABLE", "1"),
        ("AGUI_WIRE_TRANSPARENT", "true"),
        ("AGUI_WIRE_MAX_RUNS", "1"),
        ("AGUI_WIRE_LEASE", ""),
        ("AGUI_WIRE_FORWARDED_HEADERS", ""),
        ("AGUI_WIRE_ANONYMOUS_REPLAY", "false"),
        ("AGUI_WIRE_MAX_DEPTH", "x"),
        ("AGUI_WIRE_MAX_EVENT_SIZE", "1kB"),
    ]);
    let gateway =
        Gateway::start_as(&mut command, &upstream.url, &["--max-depth=9", "--strict"]).await;
    let pair = Pair { upstream, gateway };
    fails_after(
        &pair.relay(SSE, sse(&[TOKEN])).await,
        &[],
        "upstream_malformed",
    );
    let full = pair.gateway.post(&[], INPUT).await;
    assert_eq!(
        (full.status().as_u16(), lines(&full, "retry-after")),
        (503, vec!["5"])
    );
    assert_eq!(
        pair.gateway.post(&[], &" ".repeat(2000)).await.status(),
        413
    );
}

#[tokio::test]
async fn the_longest_route_of_whole_segments_wins() {
    let (short, long) = tokio::join!(Upstream::start(), Upstream::start());
    let routes = format!("/a={}/v1 \n /a/b/={}\n", short.url, long.url);
    let process = Process::start(
        program()
            .args(["gateway", "--listen=0"])
            .env("AGUI_WIRE_ROUTE", routes),
    );
    let client = agui_wire::client::Client::new(&process.says("listening on").await).unwrap();
    let gateway = Gateway {
        url: String::new(),
        process,
        client,
    };
    for (path, upstream, expected) in [
        ("/a", &short, "/v1"),
        ("/a/bc?d", &short, "/v1/bc?d"),
        ("/a/b", &long, "/"),
        ("/a/b/c", &long, "/c"),
    ] {
        let agent = async {
            let call = upstream.call().await;
            assert_eq!(call.line(), format!("GET {expected} HTTP/1.1"));
            call.answer(204, &[], "").await;
        };
        assert_eq!(
            tokio::join!(gateway.send("GET", path, &[], ""), agent)
                .0
                .status(),
            204
        );
    }
    for (path, status) in [("/ab", 404), ("/", 404), ("/a/../x", 400)] {
        assert_eq!(gateway.send("GET", path, &[], "").await.status(), status);
    }
}

#[tokio::test]
async fn the_log_can_be_json_and_names_a_rejoin() {
    let pair = Pair::start(&["--log-format=json", "--resumable", "--admin-listen=0"]).await;
    pair.gateway.process.says("health and metrics on").await;
    let run = location(
        &pair
            .exchange(&[], (200, &[("content-type", SSE)]), sse(&RUN))
            .await,
    );
    pair.gateway.rejoin(&run, 2, &[]).await;
    pair.gateway.process.says("rejoined").await;
    let log = pair.gateway.process.log();
    let [first, admin, line] = log.lines().collect::<Vec<_>>()[..] else {
        panic!("{log}")
    };
    let [admin, line]: [Value; 2] = [admin, line].map(|it| serde_json::from_str(it).unwrap());
    assert!(
        admin["message"]
            .as_str()
            .unwrap()
            .contains("http://127.0.0.1:")
    );
    assert!(
        first.starts_with("listening on") && line["after"] == 2 && line["level"] == "INFO",
        "{log}"
    );
    assert!(line["id"] == "r" && line["timestamp"].is_string(), "{log}");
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

#[tokio::test]
async fn an_idle_client_is_closed_after_its_timeout() {
    let pair = Pair::start(&["--client-idle-timeout=50ms"]).await;
    let mut socket = pair.gateway.connect().await;
    let closed = tokio::time::timeout(std::time::Duration::from_secs(20), socket.read_u8());
    assert!(closed.await.expect("the default is longer").is_err());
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
    assert_eq!(pair.gateway.post(&[], INPUT).await.status(), 503);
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

#[tokio::test]
async fn run_attaches_to_a_location() {
    let pair = Pair::start(&["--resumable"]).await;
    let run = location(
        &pair
            .exchange(ADA, (200, &[("content-type", SSE)]), sse(&RUN))
            .await,
    );
    let url = format!("{}{run}", pair.gateway.url);
    let attach = async |more: &[&str]| {
        let arguments = ["run", &url, "-H", "Authorization: Bearer ada"];
        soon(program().args(arguments).args(more).output())
            .await
            .unwrap()
    };
    let output = attach(&[]).await;
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        RUN.join("\n") + "\n"
    );
    assert!(output.status.success());
    assert_eq!(attach(&["-m", "Hi"]).await.status.code(), Some(2));
}

#[tokio::test]
async fn run_counts_after_as_the_location_does() {
    let pair = Pair::start(&["--resumable"]).await;
    // The client makes two events of the chunk, and adds the message's end.
    let chunk = TOKEN.replace("CONTENT", "CHUNK");
    let stream = sse(&[STARTED, &chunk, &chunk, FINISHED]);
    let answer = pair.exchange(&[], (200, &[("content-type", SSE)]), stream);
    let url = format!("{}{}", pair.gateway.url, location(&answer.await));
    for (after, printed, status) in [
        ("2", &RUN[2..], 0),
        ("3", &RUN[3..], 0),
        ("4", &[], 0),
        ("5", &[], 1),
        ("x", &[], 2),
        ("1&after=2", &[], 2),
    ] {
        let url = format!("{url}?key=k&after={after}");
        let output = soon(program().args(["run", &url]).output()).await.unwrap();
        let lines: Vec<_> = str::from_utf8(&output.stdout).unwrap().lines().collect();
        assert_eq!(
            (&lines[..], output.status.code()),
            (printed, Some(status)),
            "{after}"
        );
    }
}
