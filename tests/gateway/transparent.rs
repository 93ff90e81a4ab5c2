//! The default, transparent mode, and the exchanges that no gateway may spoil.

use std::collections::BTreeMap;
use std::time::Duration;

use agui_wire::client::Client;
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use serde::Deserialize;

use crate::resumable::assert_cancelled;
use crate::support::*;

const KEEP_ALIVE: &str = ": keep-alive\n\n";
const STREAM: (u16, Headers<'_>) = (200, &[("content-type", SSE)]);

#[derive(Deserialize)]
struct Exchange {
    name: String,
    holds: String,
    request: Message,
    response: Message,
}

#[derive(Deserialize)]
struct Message {
    headers: BTreeMap<String, String>,
    body: String,
}

impl Message {
    fn headers(&self) -> Vec<(&str, &str)> {
        (self.headers.iter().map(|(name, value)| (&**name, &**value))).collect()
    }
}

fn exchanges() -> impl Iterator<Item = Exchange> {
    (include_str!("pairs.jsonl").lines()).map(|line| serde_json::from_str(line).unwrap())
}

async fn replay(pair: &Pair, exchange: &Exchange) -> Response<Bytes> {
    let Exchange {
        request, response, ..
    } = exchange;
    let client = async {
        whole(
            pair.gateway
                .send(
                    "POST",
                    &pair.new_target(),
                    &request.headers(),
                    &request.body,
                )
                .await,
        )
        .await
    };
    let upstream = async {
        let call = pair.upstream.call().await;
        assert_eq!(call.body, request.body.as_bytes());
        call.answer(200, &response.headers(), &response.body).await;
    };
    tokio::join!(client, upstream).0
}

fn data(body: &[u8]) -> Vec<&str> {
    let lines = str::from_utf8(body).unwrap().lines();
    lines
        .filter_map(|line| line.strip_prefix("data: "))
        .collect()
}

#[tokio::test]
async fn every_pair_holds() {
    for flags in [
        &[][..],
        &["--resumable"],
        &["--transparent"],
        &["--strip-raw", "--legacy-interrupts"],
        &["--strict"],
        &["--strict", "--resumable"],
        &[
            "--strict",
            "--repair",
            "--strip-raw",
            "--legacy-interrupts",
            "--gzip",
        ],
    ] {
        let (pair, is_transparent) = (Pair::start(flags).await, !flags.contains(&"--strict"));
        for exchange in exchanges().filter(|it| is_transparent || it.holds == "always") {
            let (response, sent) = (
                replay(&pair, &exchange).await,
                exchange.response.body.as_bytes(),
            );
            let case = format!("{} with {flags:?}", exchange.name);
            assert_eq!(lines(&response, "content-type"), [SSE], "{case}");
            match exchange.holds != "always" && flags.contains(&"--resumable") {
                true => assert_eq!(data(response.body()), data(sent), "{case}"),
                false => assert_eq!(response.body(), sent, "{case}"),
            }
        }
    }
}

#[tokio::test]
async fn for_any_bytes_a_client_gets_what_a_direct_client_gets() {
    let pair = Pair::start(&["--keep-alive=2ms", "--max-event-size=1kB"]).await;
    let direct = Client::new(&pair.upstream.url).unwrap();
    let streams: Vec<_> = exchanges().map(|it| it.response.body).collect();
    let scraps: [&[u8]; 9] = [
        b"\n",
        b"\r",
        b"\r\n\r\n",
        b"data:",
        b": a\n",
        b"\xff",
        b"<p>",
        b"\0",
        &[b'x'; 1500],
    ];
    let (mut random, mut keep_alives) = (fastrand::Rng::with_seed(14), 0);
    for case in 0..200 {
        let mut bytes = random.choice(&streams).unwrap().clone().into_bytes();
        for _ in 0..random.usize(..6) {
            let start = random.usize(..=bytes.len());
            let end = bytes.len().min(start + random.usize(..40));
            bytes.splice(start..end, random.choice(scraps).unwrap().iter().copied());
        }
        let mut cuts: Vec<_> = (0..6)
            .map(|_| random.usize(..=bytes.len()))
            .chain([0, bytes.len()])
            .collect();
        cuts.sort();
        let accept = ["*/*", SSE, "application/json"][case % 3];

        let fetch = async |client: &Client| {
            let request = Request::post("/")
                .header("accept", accept)
                .body(Full::from(INPUT));
            let client = async { whole(client.send(request.unwrap()).await.unwrap()).await };
            let upstream = async {
                let mut call = pair.upstream.call().await;
                call.begin(200, &[("content-type", "text/event-stream; charset=utf-8")])
                    .await;
                for piece in cuts.windows(2) {
                    call.send(&bytes[piece[0]..piece[1]]).await;
                    tokio::time::sleep(Duration::from_millis(case as u64 % 4)).await;
                }
                call.end().await;
            };
            tokio::join!(client, upstream).0
        };
        let (expected, seen) = (fetch(&direct).await, fetch(&pair.gateway.client).await);
        assert_eq!(
            lines(&seen, "content-type"),
            lines(&expected, "content-type")
        );
        let [expected, seen, keep_alive] = [expected.body(), seen.body(), KEEP_ALIVE.as_bytes()]
            .map(|it| it.escape_ascii().to_string());
        keep_alives += seen.matches(&keep_alive).count();
        assert_eq!(seen.replace(&keep_alive, ""), expected, "case {case}");
    }
    assert!(keep_alives > 0);
}

#[tokio::test]
async fn only_a_client_that_names_protobuf_gets_it() {
    let pair = Pair::start(&[]).await;
    let (text, binary) = (Bytes::from(sse(&RUN)), frames(&RUN));
    let refused = format!("{PROTOBUF};q=0, */*");
    for (accept, label, sent, expected_label, expected) in [
        ("*/*", SSE, &text, SSE, &text),
        ("application/*", SSE, &text, SSE, &text),
        (&refused, SSE, &text, SSE, &text),
        ("*/*", "text/plain", &text, "text/plain", &text),
        ("*/*", PROTOBUF, &binary, PROTOBUF, &binary),
        ("*/*", PROTOBUF, &text, PROTOBUF, &text),
        (SSE, PROTOBUF, &binary, SSE, &text),
        (PROTOBUF, SSE, &text, PROTOBUF, &binary),
        (PROTOBUF, PROTOBUF, &text, PROTOBUF, &binary),
    ] {
        let response = pair
            .exchange(
                &[("accept", accept)],
                (200, &[("content-type", label)]),
                sent,
            )
            .await;
        assert_eq!(
            lines(&response, "content-type"),
            [expected_label],
            "{accept} {label}"
        );
        assert_eq!(response.body(), expected, "{accept} {label}");
    }
    let (_, call) = pair.open(&[("accept", "*/*")], &[]).await;
    assert_eq!(call.header("accept"), ["*/*"]);
}

#[tokio::test]
async fn a_coding_that_the_gateway_cannot_read_passes_through() {
    let (pair, head) = (
        Pair::start(&[]).await,
        [("content-type", SSE), ("content-encoding", "br")],
    );
    let response = pair.exchange(&[], (200, &head), b"\x1b\x20").await;
    assert_eq!(lines(&response, "content-encoding"), ["br"]);
    assert_eq!(response.body(), &b"\x1b\x20"[..]);
}

#[tokio::test]
async fn a_line_goes_on_before_its_event_is_complete() {
    let pair = Pair::start(&[]).await;
    let (mut response, mut call) = pair.open(&[], &[]).await;
    let line = format!("data: {STARTED}\n");
    call.send(&line).await;
    assert_eq!(
        soon(response.frame())
            .await
            .unwrap()
            .unwrap()
            .into_data()
            .unwrap(),
        line
    );
}

#[tokio::test]
async fn events_with_no_blank_lines_come_one_by_one_and_are_rejoined() {
    for flags in [&["--resumable"], &["--strip-raw"]] {
        let pair = Pair::start(flags).await;
        let (response, mut call) = pair.open(ADA, &[]).await;
        let run = flags.contains(&"--resumable").then(|| location(&response));
        let mut stream = Stream::of(response).await;
        for event in RUN {
            call.send(format!("data: {event}\n")).await;
            stream.expect(&[event]).await;
        }
        call.end().await;
        assert_eq!(stream.next().await, None);

        let Some(run) = run else { continue };
        for (after, accept) in (0..=RUN.len()).flat_map(|it| [(it, SSE), (it, PROTOBUF)]) {
            let headers = [ADA[0], ("accept", accept)];
            let rest = events(pair.gateway.rejoin(&run, after, &headers).await).await;
            assert_eq!(rest, values(&RUN[after..]));
        }
    }
}

#[tokio::test]
async fn fetch_gets_what_the_agent_wrote_also_from_the_store() {
    let fetch = [ADA[0], ("accept", "*/*")];
    // Many TypeScript agents negotiate protobuf for `*/*`, and then write SSE.
    for label in [SSE, PROTOBUF, "text/plain"] {
        let (pair, unfinished) = (Pair::start(&["--resumable"]).await, sse(&RUN[..4]));
        let head = [("content-type", label)];
        let first = pair.exchange(&fetch, (200, &head), &unfinished).await;
        assert_eq!(first.body(), &unfinished, "{label}");
        let replay = whole(pair.gateway.post(&fetch, INPUT).await).await;
        assert_eq!(replay.body(), &unfinished, "{label}");
        let rest = whole(pair.gateway.rejoin(&location(&first), 1, &fetch).await).await;
        assert_eq!(rest.body(), &with_ids(1, &sse(&RUN[1..4])), "{label}");
    }
}

#[tokio::test]
async fn an_agent_s_own_protobuf_for_fetch_stays_protobuf_in_the_store() {
    let (pair, fetch) = (
        Pair::start(&["--resumable"]).await,
        [ADA[0], ("accept", "*/*")],
    );
    let head = [("content-type", PROTOBUF)];
    let first = pair.exchange(&fetch, (200, &head), frames(&RUN)).await;
    let replay = whole(pair.gateway.post(&fetch, INPUT).await).await;
    let rejoin =
        async |headers| whole(pair.gateway.rejoin(&location(&first), 1, headers).await).await;
    let (rest, as_sse) = (
        rejoin(&fetch).await,
        rejoin(&[ADA[0], ("accept", SSE)]).await,
    );
    for (response, sent) in [(&first, &RUN[..]), (&replay, &RUN), (&rest, &RUN[1..])] {
        assert_eq!(lines(response, "content-type"), [PROTOBUF]);
        assert_eq!(response.body(), &frames(sent));
    }
    assert_eq!(lines(&as_sse, "content-type"), [SSE]);
}

#[tokio::test]
async fn a_break_or_a_silence_gives_a_run_error() {
    for more in [&[][..], &["--resumable"]] {
        let pair = Pair::start(&[&["--upstream-timeout=1s"], more].concat()).await;
        // A second turn may follow RUN_FINISHED, as TanStack AI's does.
        for (sent, rest) in [(&RUN[..2], "data: {\"ty"), (&RUN, "")] {
            let (response, mut call) = pair.open(&[], sent).await;
            call.send(rest).await;
            drop(call);
            fails_after(&events(response).await, sent, "upstream_truncated");
        }

        let (response, _call) = pair.open(&[("accept", PROTOBUF)], &[STARTED]).await;
        fails_after(&events(response).await, &[STARTED], "upstream_timeout");
    }
}

#[tokio::test]
async fn violations_are_counted_by_rule_and_logged_once() {
    let pair = Pair::start(&["--admin-listen=0"]).await;
    let stream = sse(&[STARTED, TOKEN, TOKEN, "SECRET", FINISHED, "[DONE]"]);
    for _ in 0..3 {
        assert_eq!(pair.exchange(&[], STREAM, &stream).await.body(), &stream);
    }
    let expected = [
        "violations_total{rule=\"not_open\"} 6",
        "violations_total{rule=\"invalid_json\"} 3",
        "violations_total{rule=\"done\"} 3",
        "runs_total{outcome=\"success\"} 3",
        "events_total 18",
    ];
    eventually(async || {
        let (_, text) = pair.gateway.admin("/metrics").await;
        (expected.iter()).all(|line| text.contains(&format!("\nagui_gateway_{line}\n")))
    })
    .await;
    pair.gateway.process.says("rule=\"done\"").await;
    let log = pair.gateway.process.log();
    assert_eq!(log.matches("broke the protocol").count(), 3, "{log}");
    assert!(!log.contains("SECRET") && !log.contains('潮'), "{log}");
}

#[tokio::test]
async fn options_change_only_the_events_that_they_concern() {
    let pair = Pair::start(&["--repair", "--strip-raw"]).await;
    let kept = ": hello\r\nid: 2\r\ndata: { \"type\":\"THINKING_START\",\r\ndata: \"n\":1.0}\r\n\r\ndata: oops\n\n";
    let sent = [
        "id: 1\ndata: {\"type\":\"RUN_STARTED\",\"thread_id\":\"t\",\"run_id\":\"r\",\"rawEvent\":1}\n\n",
        kept,
        &sse(&[r#"{"type":"RAW","event":1}"#, "[DONE]"]),
    ];
    let response = pair.exchange(&[], STREAM, sent.concat()).await;
    assert_eq!(
        response.body(),
        &format!("id: 1\n{}{kept}", sse(&[STARTED]))
    );
}

#[tokio::test]
async fn a_stored_run_is_rejoined_with_its_data_texts_and_can_be_cancelled() {
    let pair = Pair::start(&["--resumable"]).await;
    let texts = [
        "{\"type\":\"CUSTOM\",\ndata:  \"name\":\"a\"}",
        STARTED,
        "",
        "}",
        " {} ",
        FINISHED,
        "[DONE]",
    ];
    let run = location(&pair.exchange(&[], STREAM, sse(&texts)).await);
    for after in 0..=texts.len() {
        let rest = whole(pair.gateway.rejoin(&run, after, &[("accept", "*/*")]).await).await;
        assert_eq!(rest.body(), &with_ids(after, &sse(&texts[after..])));
    }

    let (response, call) = pair.open(&[], &RUN[..2]).await;
    let (run, mut stream) = (location(&response), Stream::of(response).await);
    stream.expect(&RUN[..2]).await;
    assert_eq!(pair.gateway.cancel(&run, &[]).await, 202);
    assert_cancelled(&stream.rest().await);
    call.expect_hang_up().await;
}

async fn a_run_id_is_reused_after_its_run(flags: &[&str]) {
    let pair = Pair::start(&[&["--resumable"], flags].concat()).await;
    let approval = INPUT.replace("[]", r#"[],"resume":[]"#);
    let (response, mut call) = pair.open(ADA, &RUN[..2]).await;
    let (first, mut stream) = (location(&response), Stream::of(response).await);
    stream.expect(&RUN[..2]).await;
    assert_eq!(pair.gateway.post(ADA, &approval).await.status(), 409);

    // The client need not wait for the agent to end its response.
    call.send(sse(&RUN[2..])).await;
    stream.expect(&RUN[2..]).await;
    let upstream = async {
        pair.upstream
            .call()
            .await
            .answer(200, STREAM.1, sse(&RUN))
            .await
    };
    let second = location(&tokio::join!(pair.gateway.post(ADA, &approval), upstream).0);
    assert_ne!(first, second);
    for (body, run) in [(INPUT, first), (&approval, second)] {
        assert_eq!(location(&pair.gateway.post(ADA, body).await), run);
    }
    assert!(pair.upstream.is_left_alone().await);
}

#[tokio::test]
async fn a_run_id_is_reused_in_memory() {
    a_run_id_is_reused_after_its_run(&[]).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_run_id_is_reused_in_redis() {
    let redis = crate::stores::Redis::start().await;
    a_run_id_is_reused_after_its_run(&["--store", &redis.url()]).await;
}

#[tokio::test]
async fn storing_a_run_leaves_a_pairs_own_conventions_alone() {
    let pair = Pair::start(&["--resumable"]).await;
    let stream =
        format!("id: 1\nevent: a\ndata:{STARTED}\n\n{OPENED}\n\n\u{feff}data: {TOKEN}\n\n");
    assert_eq!(pair.exchange(ADA, STREAM, &stream).await.body(), &stream);

    let (response, call) = pair
        .open(&[ADA[0], ("last-event-id", "1")], &RUN[1..])
        .await;
    assert_eq!(call.header("last-event-id"), ["1"]);
    Stream::of(response).await.expect(&RUN[1..]).await;

    let (_, call) = pair.open(&[("accept", "application/x-ndjson")], &[]).await;
    assert_eq!(call.header("accept"), ["application/x-ndjson"]);
    let head = [("content-type", SSE), ("content-encoding", "deflate")];
    assert_eq!(pair.exchange(&[], (200, &head), "x").await.body(), "x");
}

#[tokio::test]
async fn a_lone_comment_does_not_stop_keep_alives() {
    let pair = Pair::start(&["--keep-alive=10ms"]).await;
    let ((mut response, mut call), mut seen) = (pair.open(&[], &[]).await, Vec::new());
    call.send(": ping\n").await;
    while !String::from_utf8_lossy(&seen).contains(&format!(": ping\n{KEEP_ALIVE}")) {
        seen.extend(
            soon(response.frame())
                .await
                .unwrap()
                .unwrap()
                .into_data()
                .unwrap(),
        );
    }
}

#[tokio::test]
async fn a_reused_run_id_is_replayed_after_the_first_run_has_expired() {
    let pair = Pair::start(&["--resumable", "--retention=2s"]).await;
    let first = location(&pair.exchange(ADA, STREAM, sse(&RUN)).await);
    let approval = INPUT.replace("[]", r#"[],"resume":[]"#);
    let (second, _call) = tokio::join!(pair.gateway.post(ADA, &approval), async {
        let mut call = pair.upstream.call().await;
        call.begin(200, STREAM.1).await;
        call
    });
    eventually(async || pair.gateway.rejoin(&first, 0, ADA).await.status() == 404).await;
    assert_eq!(
        location(&pair.gateway.post(ADA, &approval).await),
        location(&second)
    );
}
