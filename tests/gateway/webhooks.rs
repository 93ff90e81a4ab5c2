//! `--webhook`, and runs that are started with no reader.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::time::sleep;

use crate::process::program;
use crate::receiver::{Receiver, SECRET};
use crate::stores::{Cluster, Redis};
use crate::support::*;

pub const ASYNC: Headers<'_> = &[ADA[0], ("prefer", "wait=1, Respond-Async")];

pub async fn behind(receiver: &Receiver, flags: &[&str]) -> Pair {
    let upstream = Upstream::start().await;
    let gateway = receiver.gateway(&upstream.url, flags).await;
    Pair::of(upstream, gateway)
}

async fn delivered(receiver: &Receiver) -> Vec<Value> {
    eventually(async || receiver.ended_runs().contains_key("r")).await;
    receiver.ended_runs().remove("r").unwrap()
}

#[tokio::test]
async fn a_run_that_is_requested_with_no_stream_is_read_at_its_location() {
    let pair = Pair::start(&["--resumable"]).await;
    let (response, mut call) = pair.open(ASYNC, &RUN[..2]).await;
    assert_eq!(call.header("prefer"), ["wait=1"]);
    let response = whole(response).await;
    assert_eq!(
        (response.status().as_u16(), response.body().len()),
        (202, 0)
    );
    assert_eq!(lines(&response, "preference-applied"), ["respond-async"]);
    assert!(lines(&response, "content-type").is_empty());
    let again = pair.gateway.post(ASYNC, INPUT).await;
    assert_eq!(
        (again.status().as_u16(), location(&again)),
        (202, location(&response))
    );
    call.send(sse(&RUN[2..])).await;
    call.end().await;
    let run = pair.gateway.rejoin(&location(&response), 0, ADA).await;
    assert_eq!(events(run).await, values(&RUN));
    assert_eq!(
        pair.exchange(&ASYNC[1..], (401, &[]), "").await.status(),
        401
    );
}

#[tokio::test]
async fn a_run_with_no_stream_is_unattended_only_once_its_agent_is_silent() {
    let pair = Pair::start(&["--resumable", "--max-unattended=1s"]).await;
    let (response, mut call) = pair.open(ASYNC, &RUN[..2]).await;
    for piece in [sse(&[TOKEN]), ": ping\n\n".into()] {
        for _ in 0..30 {
            sleep(Duration::from_millis(50)).await;
            call.send(&piece).await;
        }
    }
    call.send(sse(&[CLOSED])).await;
    call.expect_hang_up().await;
    let run = pair.gateway.rejoin(&location(&response), 0, ADA).await;
    let sent = [&RUN[..2], &[TOKEN; 30], &[CLOSED]].concat();
    fails_after(&events(run).await, &sent, "unattended");
}

#[tokio::test]
async fn a_run_is_delivered_in_bounded_batches_and_is_not_unattended() {
    let receiver = Receiver::start(|_| (204, vec![])).await;
    let pair = behind(&receiver, &["--max-unattended", "100ms"]).await;
    assert_eq!(pair.exchange(ASYNC, (422, &[]), "").await.status(), 422);
    let long_id = INPUT.replace("\"t\"", &format!("\"{}\"", "t".repeat(1025)));
    assert_eq!(pair.gateway.post(ASYNC, &long_id).await.status(), 413);
    let (_, mut call) = pair.open(ASYNC, &RUN[..2]).await;
    eventually(async || !receiver.attempts().is_empty()).await;
    sleep(Duration::from_millis(500)).await;
    let large = TOKEN.replace("é", &"x".repeat(200_000));
    let rest = [&[TOKEN; 3000][..], &[&large], &RUN[2..]].concat();
    call.send(sse(&rest)).await;
    call.end().await;

    assert_eq!(
        delivered(&receiver).await,
        values(&[&RUN[..2], &rest].concat())
    );
    for attempt in receiver.attempts() {
        let batch = attempt.json();
        let is_alone = batch["events"].as_array().unwrap().len() == 1;
        assert!(attempt.body.len() < 66_000 || is_alone);
        assert_eq!(
            (&*attempt.uri, &batch["threadId"]),
            ("/hook?key=query-secret", &json!("t"))
        );
        assert_eq!(attempt.header("content-type"), "application/json");
        assert!(!attempt.headers.contains_key("authorization"));
    }
}

#[tokio::test]
async fn a_retry_is_the_same_request_and_waits_as_it_is_told() {
    let receiver = Receiver::start(|attempt| match attempt {
        0 => (429, vec![("retry-after", "1".into())]),
        1 => (307, vec![("location", "/elsewhere".into())]),
        _ => (200, vec![]),
    })
    .await;
    let pair = behind(&receiver, &[]).await;
    let (response, mut call) = pair.open(ADA, &RUN[..2]).await;
    eventually(async || !receiver.attempts().is_empty()).await;
    call.send(sse(&RUN[2..])).await;
    call.end().await;
    assert_eq!(events(response).await, values(&RUN));

    assert_eq!(delivered(&receiver).await, values(&RUN));
    let attempts = receiver.attempts();
    assert!(attempts[1].time - attempts[0].time >= Duration::from_secs(1));
    for retry in &attempts[1..3] {
        assert_eq!(retry.header("webhook-id"), attempts[0].header("webhook-id"));
        assert_eq!(retry.uri, attempts[0].uri);
    }
    assert!(attempts[2].header("webhook-timestamp") > attempts[0].header("webhook-timestamp"));
    let (_, metrics) = pair.gateway.admin("/metrics").await;
    assert!(
        metrics.contains("webhook_attempts_total{outcome=\"failed\"} 2"),
        "{metrics}"
    );
    assert!(metrics.contains("webhook_given_up_total 0"), "{metrics}");
}

/// Has the agent answer the run with this `runId` at once.
pub async fn start_run(pair: &Pair, headers: Headers<'_>, run_id: &str) {
    let input = INPUT.replace("\"r\"", &format!("\"{run_id}\""));
    let (response, ()) = tokio::join!(pair.gateway.post(headers, &input), async {
        let call = pair.upstream.call().await;
        call.answer(200, &[("content-type", SSE)], sse(&RUN)).await;
    });
    assert_eq!(response.status(), 202);
}

fn refusing_over(limit: usize, body: &[u8]) -> u16 {
    if body.len() > limit { 413 } else { 200 }
}

fn placeholder(event_type: &str) -> String {
    json!({"type": "RAW", "source": "agui-wire.placeholder", "event": {"type": event_type}})
        .to_string()
}

#[tokio::test]
async fn a_batch_that_is_too_large_is_split_and_only_a_large_event_is_omitted() {
    let receiver = Receiver::reading(|_, body| (refusing_over(2000, body), vec![])).await;
    let pair = behind(&receiver, &[]).await;
    let [fitting, large] = [1700, 5000].map(|len| TOKEN.replace("é", &"x".repeat(len)));
    let stand_in = placeholder("TEXT_MESSAGE_CONTENT");
    let [sent, expected] = [&*large, &stand_in]
        .map(|it| [&RUN[..2], &[TOKEN; 500], &[it; 12], &RUN[2..3], &[&fitting]].concat());
    pair.exchange(ASYNC, (200, &[("content-type", SSE)]), sse(&sent))
        .await;

    assert_eq!(delivered(&receiver).await, values(&expected));
    let attempts = receiver.attempts();
    let last = attempts.last().unwrap().json();
    let named = (502..512)
        .map(|index| json!({"index": index, "type": "TEXT_MESSAGE_CONTENT", "bytes": large.len()}));
    assert_eq!(
        (&last["omitted"], &last["omittedCount"]),
        (&named.collect(), &json!(12))
    );
    // The smaller size is remembered.
    assert!(attempts.iter().filter(|it| !it.is_taken).count() < 12 + 10);
    let (_, metrics) = pair.gateway.admin("/metrics").await;
    assert!(
        metrics.contains("webhook_omitted_events_total 12"),
        "{metrics}"
    );
}

#[tokio::test]
async fn a_start_or_an_end_that_is_too_large_loses_only_its_bulk() {
    let bulk = "x".repeat(5000);
    let with_bulk = |event: &str, name| event.replace('}', &format!(r#","{name}":"{bulk}"}}"#));
    let error =
        |message: &str| json!({"type": "RUN_ERROR", "code": "a", "message": message}).to_string();
    for (end, expected) in [
        (with_bulk(FINISHED, "result"), FINISHED.to_owned()),
        (error(&bulk), error(&bulk[..200])),
        // Without its outcome, it would say that the run succeeded.
        (with_bulk(FINISHED, "outcome"), placeholder("RUN_FINISHED")),
    ] {
        let receiver = Receiver::reading(|_, body| (refusing_over(2000, body), vec![])).await;
        let stream = sse(&[&with_bulk(STARTED, "rawEvent"), &end]);
        let pair = behind(&receiver, &[]).await;
        pair.exchange(ASYNC, (200, &[("content-type", SSE)]), stream)
            .await;
        assert_eq!(delivered(&receiver).await, values(&[STARTED, &expected]));
        assert_eq!(
            receiver.attempts().last().unwrap().json()["omittedCount"],
            2
        );
    }
}

#[tokio::test]
async fn too_many_requests_pauses_every_run() {
    let receiver = Receiver::start(|attempt| match attempt {
        0 => (429, vec![("retry-after", "2".into())]),
        _ => (200, vec![]),
    })
    .await;
    let pair = behind(&receiver, &[]).await;
    start_run(&pair, ASYNC, "first").await;
    pair.gateway.process.says("will be retried").await;
    start_run(&pair, ASYNC, "second").await;
    eventually(async || receiver.ended_runs().len() == 2).await;
    let attempts = receiver.attempts();
    assert!(attempts[1].time - attempts[0].time >= Duration::from_secs(2));
}

#[tokio::test]
async fn gone_stops_every_run_s_delivery() {
    let receiver = Receiver::start(|attempt| (if attempt == 0 { 410 } else { 200 }, vec![])).await;
    let pair = behind(&receiver, &[]).await;
    start_run(&pair, ASYNC, "first").await;
    pair.gateway.process.says("disabled until a restart").await;
    let third = INPUT.replace("\"r\"", "\"third\"");
    assert_eq!(pair.gateway.post(ASYNC, &third).await.status(), 503);
    pair.exchange(ADA, (200, &[("content-type", SSE)]), sse(&RUN))
        .await;
    eventually(async || pair.gateway.process.log().matches("gave up").count() == 2).await;
    assert_eq!(receiver.attempts().len(), 1);
}

#[tokio::test]
async fn a_batch_names_its_user_and_never_a_credential() {
    for (header, value) in [("x-user", "ada \"a\""), ("authorization", "Bearer secret")] {
        let receiver = Receiver::start(|_| (200, vec![])).await;
        let pair = behind(&receiver, &["--identity-header", header]).await;
        start_run(&pair, &[(header, value), ("prefer", "respond-async")], "r").await;
        delivered(&receiver).await;
        let batch = receiver.attempts()[0].json();
        let user = batch["user"].as_str().unwrap();
        match header {
            "x-user" => assert_eq!(user, value),
            _ => assert!(user.len() == 64 && user.bytes().all(|it| it.is_ascii_hexdigit())),
        }
    }
}

#[tokio::test]
async fn the_user_and_what_was_left_out_survive_a_restart() {
    take_over_an_omission(&[]).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_user_and_what_was_left_out_survive_a_take_over() {
    let redis = Redis::start().await;
    take_over_an_omission(&["--store", &redis.url()]).await;
}

async fn take_over_an_omission(store: &[&str]) {
    let is_up = Arc::new(AtomicBool::new(false));
    let has_recovered = is_up.clone();
    let receiver = Receiver::reading(move |_, body| {
        let has_stand_in = String::from_utf8_lossy(body).contains("placeholder");
        let is_down = has_stand_in && !has_recovered.load(Ordering::Relaxed);
        (
            if is_down {
                500
            } else {
                refusing_over(2000, body)
            },
            vec![],
        )
    })
    .await;
    let flags = [store, &["--lease=1s", "--identity-header=x-user"]].concat();
    let mut pair = behind(&receiver, &flags).await;
    let large = TOKEN.replace("é", &"x".repeat(5000));
    let stream = sse(&[STARTED, "{}", OPENED, &large, CLOSED, FINISHED, "[DONE]"]);
    let response = pair.exchange(
        &[("x-user", "ada")],
        (200, &[("content-type", SSE)]),
        &stream,
    );
    assert_eq!(response.await.body(), &stream);
    pair.gateway.process.says("will be retried").await;
    pair.gateway.process.kill().await;
    is_up.store(true, Ordering::Relaxed);

    let _next = receiver.gateway(&pair.upstream.url, &flags).await;
    let stand_in = placeholder("TEXT_MESSAGE_CONTENT");
    assert_eq!(
        delivered(&receiver).await,
        values(&[STARTED, OPENED, &stand_in, CLOSED, FINISHED])
    );
    let last = receiver.attempts().last().unwrap().json();
    assert_eq!(
        (&last["user"], &last["omitted"][0]["index"]),
        (&json!("ada"), &json!(2))
    );
}

#[tokio::test]
async fn giving_up_is_logged_and_counted_and_leaves_the_run() {
    for (status, flag) in [
        (500, "--webhook-retry-for=300ms"),
        (410, "--resumable"),
        (503, "--resumable"),
        (500, "--retention=1s"),
    ] {
        let receiver = Receiver::start(move |_| match status {
            503 => (status, vec![("retry-after", "86400".into())]),
            _ => (status, vec![]),
        })
        .await;
        let pair = behind(&receiver, &[flag]).await;
        let response = pair
            .exchange(ADA, (200, &[("content-type", SSE)]), sse(&RUN))
            .await;
        assert_eq!(response.body(), &sse(&RUN));
        pair.gateway.process.says("gave up delivering").await;
        let (_, metrics) = pair.gateway.admin("/metrics").await;
        assert!(metrics.contains("webhook_given_up_total 1"), "{metrics}");
        let (run, log) = (location(&response), pair.gateway.process.log());
        match flag {
            "--retention=1s" => assert!(log.contains("expired"), "{log}"),
            _ => assert_eq!(
                events(pair.gateway.rejoin(&run, 0, ADA).await).await,
                values(&RUN)
            ),
        }
        for secret in [
            &SECRET[6..],
            "query-secret",
            run.rsplit('/').next().unwrap(),
        ] {
            assert!(!log.contains(secret), "{log}");
        }
    }
}

#[tokio::test]
async fn a_shutdown_waits_for_deliveries() {
    let receiver = Receiver::start(|attempt| (if attempt < 2 { 503 } else { 200 }, vec![])).await;
    let mut pair = behind(&receiver, &[]).await;
    pair.exchange(ADA, (200, &[("content-type", SSE)]), sse(&RUN))
        .await;
    pair.gateway.process.terminate().await;
    assert!(pair.gateway.process.exit().await.success());
    assert_eq!(receiver.ended_runs()["r"], values(&RUN));
}

#[tokio::test]
async fn what_a_transparent_gateway_passes_on_is_delivered_as_json() {
    let receiver = Receiver::start(|_| (200, vec![])).await;
    let pair = behind(&receiver, &[]).await;
    let (_, mut call) = pair.open(ASYNC, &["{}", ""]).await;
    call.send(format!(
        "id: 1\ndata: {STARTED}\n\ndata: {{\"a\":\ndata: 1}}\n\ndata: {{\"}}\n\n"
    ))
    .await;
    call.send(sse(&[FINISHED, "[DONE]"])).await;
    // So `after` in the last batch must not count what was left out of the first.
    eventually(async || !receiver.attempts().is_empty()).await;
    call.end().await;
    assert_eq!(
        delivered(&receiver).await,
        values(&[STARTED, r#"{"a":1}"#, &placeholder(""), FINISHED])
    );
}

#[tokio::test]
async fn the_program_needs_a_sound_secret() {
    for (secret, cause) in [
        ("", "empty"),
        (&SECRET[6..], "begin with whsec_"),
        ("whsec_c2hvcnQgc2VjcmV0", "at least 24 bytes"),
        ("whsec_not-base64-though-it-is-long-enough!", "Base64"),
    ] {
        let mut program = program();
        program.args([
            "gateway",
            "--store=memory",
            "--single-user",
            "--listen=0",
            "--upstream=http://127.0.0.1:1",
            "--webhook=http://127.0.0.1:1",
        ]);
        let output = program
            .env("AGUI_WIRE_WEBHOOK_SECRET", secret)
            .kill_on_drop(true)
            .output();
        let output = soon(output).await.unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(
            message.contains("AGUI_WIRE_WEBHOOK_SECRET") && message.contains(cause),
            "{message}"
        );
        assert!(
            secret.is_empty() || !message.contains(&secret[6..]),
            "{message}"
        );
    }
}

#[tokio::test]
#[ignore = "needs the packages of interop/requirements.txt"]
async fn the_standardwebhooks_package_verifies_our_signatures() {
    const NEXT_SECRET: &str = "whsec_YSBzZWNvbmQgc2VjcmV0LCBkdXJpbmcgYSByb3RhdGlvbg==";
    let (receiver, upstream) = (
        Receiver::start(|_| (200, vec![])).await,
        Upstream::start().await,
    );
    let mut program = program();
    program.env(
        "AGUI_WIRE_WEBHOOK_SECRET",
        format!("{SECRET} {NEXT_SECRET}"),
    );
    let flags = ["--webhook", &receiver.url, "--store=memory"];
    let gateway = crate::process::Gateway::start_as(&mut program, &upstream.url, &flags).await;
    let pair = Pair::of(upstream, gateway);
    pair.exchange(ADA, (200, &[("content-type", SSE)]), sse(&RUN))
        .await;
    delivered(&receiver).await;

    let attempt = receiver.attempts().remove(0);
    let names = ["webhook-id", "webhook-timestamp", "webhook-signature"];
    let headers: serde_json::Map<_, _> = names
        .map(|it| (it.into(), attempt.header(it).into()))
        .into_iter()
        .collect();
    let verify = async |secret: &str, body: &[u8]| {
        let script = "import json, sys, standardwebhooks as s; s.Webhook(sys.argv[1]).verify(sys.stdin.buffer.read(), json.loads(sys.argv[2]))";
        let mut python = Command::new(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/interop/.venv/bin/python"
        ));
        python.args(["-c", script, secret, &json!(headers).to_string()]);
        let mut python = python
            .stdin(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        python.stdin.take().unwrap().write_all(body).await.unwrap();
        String::from_utf8(python.wait_with_output().await.unwrap().stderr).unwrap()
    };
    assert_eq!(verify(SECRET, &attempt.body).await, "");
    assert_eq!(verify(NEXT_SECRET, &attempt.body).await, "");
    let changed = [&attempt.body[..], b" "].concat();
    assert!(
        verify(SECRET, &changed)
            .await
            .contains("No matching signature")
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn every_event_of_200_runs_is_delivered_while_a_gateway_is_killed() {
    let redis = Redis::start().await;
    kill_a_gateway(&redis.url()).await;
    eventually(async || redis.query::<u64>(&["ZCARD", "agui-wire:deliveries"]) == 0).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_same_holds_on_a_cluster() {
    let cluster = Cluster::start(0).await;
    kill_a_gateway(&cluster.url()).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_run_that_redis_dropped_with_no_gateway_alive_is_logged_by_the_next() {
    let (redis, receiver) = (
        Redis::start().await,
        Receiver::start(|_| (500, vec![])).await,
    );
    let flags = ["--store", &redis.url(), "--lease=1s", "--retention=2s"];
    let mut pair = behind(&receiver, &flags).await;
    let (response, _call) = pair.open(ASYNC, &RUN[..2]).await;
    pair.gateway.process.kill().await;
    let record = format!(
        "agui-wire:run:{}",
        location(&response).rsplit('/').next().unwrap()
    );
    let dropped = redis.query::<u64>(&["DEL", &record, &format!("{record}:input")]);
    assert_eq!(dropped, 2);
    let next = receiver.gateway(&pair.upstream.url, &flags).await;
    assert_eq!(
        next.process.says("no process was delivering it").await,
        "id=\"r\""
    );
}

/// Of the runs on the gateway that dies, half have ended by then and half are lost.
async fn kill_a_gateway(store: &str) {
    let fails = |attempt| fastrand::Rng::with_seed(attempt as u64).u8(..10) < 3;
    let receiver =
        Receiver::start(move |attempt| (if fails(attempt) { 500 } else { 200 }, vec![])).await;
    // The agent hangs up after its runs, which a transparent gateway would report.
    let flags = ["--store", store, "--lease", "2s", "--strict"];
    let upstream = Upstream::start().await;
    let mut gateways = [
        receiver.gateway(&upstream.url, &flags).await,
        receiver.gateway(&upstream.url, &flags).await,
    ];
    let script = |run: usize| -> Vec<String> {
        let tokens = (0..6).map(|token| TOKEN.replace("é", &format!("{run} {token}")));
        let events = [STARTED.into(), OPENED.into()]
            .into_iter()
            .chain(tokens)
            .chain([CLOSED.into(), FINISHED.into()]);
        events
            .map(|it: String| it.replace("\"r\"", &format!("\"{run}\"")))
            .collect()
    };
    let mut runs = Vec::new();
    for run in 0..200 {
        let input = INPUT.replace("\"r\"", &format!("\"{run}\""));
        let (response, call) = tokio::join!(gateways[run % 2].post(ASYNC, &input), async {
            let mut call = upstream.call().await;
            call.begin(200, &[("content-type", SSE)]).await;
            call
        });
        runs.push((location(&response), call));
    }
    let is_lost = |run: usize| run.is_multiple_of(4);
    for step in 0..10 {
        for (run, (_, call)) in runs
            .iter_mut()
            .enumerate()
            .filter(|(run, _)| step < 5 || !is_lost(*run))
        {
            call.send(sse(&[&script(run)[step]])).await;
        }
        sleep(Duration::from_millis(40)).await;
    }
    let mut expected = Vec::new();
    for (run, (location, _)) in runs.iter().enumerate() {
        let script = script(run);
        let script: Vec<_> = script.iter().map(String::as_str).collect();
        let stored = &script[..if is_lost(run) { 5 } else { 10 }];
        Stream::of(gateways[1].rejoin(location, 0, ADA).await)
            .await
            .expect(stored)
            .await;
        expected.push(values(stored));
    }
    gateways[0].process.kill().await;
    drop(runs);

    eventually(async || receiver.ended_runs().len() == 200).await;
    let ended = receiver.ended_runs();
    for (run, expected) in expected.iter().enumerate() {
        let mut events = ended[&run.to_string()].clone();
        if is_lost(run) {
            assert_eq!(events.pop().unwrap()["code"], "run_lost");
        }
        assert_eq!(&events, expected);
    }
    assert!(!gateways[1].process.log().contains("gave up"));
}
