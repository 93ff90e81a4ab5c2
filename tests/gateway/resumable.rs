//! `--resumable` and its options. The wrapper itself is tested with the library.

use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::process::Gateway;
use crate::support::*;

const BOB: Headers<'_> = &[("authorization", "Bearer bob")];

/// A gateway with `--resumable` and these flags, and the location of a run that it has finished.
async fn after_a_run(flags: &[&str], caller: Headers<'_>) -> (Pair, String) {
    let pair = Pair::start(&[&["--resumable"], flags].concat()).await;
    let head = (200, &[("content-type", SSE)][..]);
    let response = pair.exchange(caller, head, sse(&RUN)).await;
    assert_eq!(response.body(), &sse(&RUN));
    (pair, location(&response))
}

#[track_caller]
pub fn assert_cancelled(seen: &[Value]) {
    let mut expected = values(&[CLOSED, FINISHED]);
    expected[1]["outcome"] = json!({"type": "cancelled"});
    assert_eq!(seen, expected);
}

#[tokio::test]
async fn a_run_goes_on_without_its_reader() {
    let pair = Pair::start(&["--resumable", "--identity-header=authorization"]).await;
    let (response, mut call) = pair.open(ADA, &RUN[..2]).await;
    assert_eq!(call.header("authorization"), ["Bearer ada"]);
    let run = location(&response);
    Stream::of(response).await.expect(&RUN[..2]).await;
    call.send(sse(&RUN[2..])).await;
    call.end().await;

    let binary = [ADA[0], ("accept", PROTOBUF)];
    let rest = whole(pair.gateway.rejoin(&run, 2, &binary).await).await;
    assert_eq!(rest.body(), &frames(&RUN[2..]));
    let replay = pair.gateway.post(ADA, INPUT).await;
    assert_eq!(events(replay).await, values(&RUN));
    assert_eq!(pair.gateway.rejoin(&run, 0, BOB).await.status(), 404);
    assert!(pair.upstream.is_left_alone().await);
}

#[tokio::test]
async fn cancelling_stops_the_upstream() {
    let pair = Pair::start(&["--resumable"]).await;
    let (response, call) = pair.open(ADA, &RUN[..2]).await;
    let (run, mut stream) = (location(&response), Stream::of(response).await);
    stream.expect(&RUN[..2]).await;
    assert_eq!(pair.gateway.cancel(&run, ADA).await, 202);
    assert_cancelled(&stream.rest().await);
    call.expect_hang_up().await;
}

#[tokio::test]
async fn a_refusal_passes_through_and_is_not_stored() {
    let pair = Pair::start(&["--resumable"]).await;
    for status in [401, 200] {
        let head = (status, &[("content-type", SSE)][..]);
        let response = pair.exchange(ADA, head, sse(&RUN)).await;
        assert_eq!(response.status(), status);
    }
}

#[tokio::test]
async fn a_header_can_identify_callers() {
    let ada = [("x-user", "ada")];
    let (pair, run) = after_a_run(&["--identity-header", "X-User"], &ada).await;
    for (headers, status) in [
        (&ada[..], 200),
        (&[("x-user", "bob")], 404),
        (ADA, 401),
        (&[ada[0], ("connection", "x-user")], 401),
    ] {
        assert_eq!(pair.gateway.rejoin(&run, 0, headers).await.status(), status);
    }
    assert_eq!(pair.gateway.post(ADA, INPUT).await.status(), 401);
}

#[tokio::test]
async fn a_cookie_can_identify_callers() {
    let (pair, run) = after_a_run(&["--identity-cookie", "id"], &[("cookie", "id=ada")]).await;
    for (cookie, status) in [("theme=dark; id=ada", 200), ("id=bob", 404)] {
        let response = pair.gateway.rejoin(&run, 0, &[("cookie", cookie)]).await;
        assert_eq!(response.status(), status);
    }
}

#[tokio::test]
async fn a_single_user_has_every_run() {
    let (pair, run) = after_a_run(&[], &[]).await;
    assert_eq!(location(&pair.gateway.post(ADA, INPUT).await), run);
    assert_eq!(pair.gateway.rejoin(&run, 0, BOB).await.status(), 200);
}

#[tokio::test]
async fn a_location_starts_with_the_path_prefix() {
    let (_, run) = after_a_run(&["--path-prefix", "/api"], ADA).await;
    assert!(run.starts_with("/api/"), "{run}");
}

#[tokio::test]
async fn counts_of_runs_are_limited_until_they_expire() {
    let other = INPUT.replace("\"r\"", "\"other\"");
    for (flag, status) in [("--max-runs=1", 503), ("--max-runs-per-caller=1", 429)] {
        let pair = Pair::start(&["--resumable", flag]).await;
        let _live = pair.open(ADA, &[STARTED]).await;
        assert_eq!(pair.gateway.post(ADA, &other).await.status(), status);
    }
    // An ended run counts for the store, and not for its caller.
    let (pair, _) = after_a_run(&["--max-runs-per-caller=1"], ADA).await;
    let upstream = async { pair.upstream.call().await.answer(204, &[], "").await };
    let (second, ()) = tokio::join!(pair.gateway.post(ADA, &other), upstream);
    assert_eq!(second.status(), 204);
    let (pair, _) = after_a_run(&["--max-runs=1"], ADA).await;
    assert_eq!(pair.gateway.post(ADA, &other).await.status(), 503);

    let (pair, run) = after_a_run(&["--max-runs=1", "--retention=1s"], ADA).await;
    eventually(async || pair.gateway.rejoin(&run, 0, ADA).await.status() != 200).await;
    assert_eq!(pair.open(BOB, &[]).await.0.status(), 200);
}

#[tokio::test]
async fn bytes_are_limited() {
    let large = json!({"type": "CUSTOM", "name": "a", "value": "x".repeat(20_000)}).to_string();
    for (flag, code) in [
        ("--max-run-bytes=10kB", "run_too_large"),
        ("--max-total-bytes=10kB", "store_full"),
    ] {
        let pair = Pair::start(&["--resumable", flag]).await;
        let (response, mut call) = pair.open(ADA, &[STARTED]).await;
        let mut stream = Stream::of(response).await;
        stream.expect(&[STARTED]).await;
        call.send(sse(&[&large])).await;
        fails_after(&stream.rest().await, &[], code);
        call.expect_hang_up().await;
    }
}

#[tokio::test]
async fn an_unattended_run_is_stopped() {
    let pair = Pair::start(&["--resumable", "--max-unattended=100ms"]).await;
    let (response, call) = pair.open(ADA, &[STARTED]).await;
    let run = location(&response);
    Stream::of(response).await.expect(&[STARTED]).await;
    call.expect_hang_up().await;
    let rejoined = pair.gateway.rejoin(&run, 0, ADA).await;
    fails_after(&events(rejoined).await, &[STARTED], "unattended");
}

#[tokio::test]
async fn an_upstream_that_gave_no_answer_is_not_called_again() {
    let page = [ADA[0], ("origin", "https://app.example.test")];
    let brotli = format!("HTTP/1.1 200 OK\r\ncontent-type: {SSE}\r\ncontent-encoding: br\r\n\r\n");
    for (answer, status) in [(Some(""), 502), (Some(&*brotli), 502), (None, 504)] {
        let timeout = if answer.is_some() { "1h" } else { "1s" };
        let pair = Pair::strict(&["--resumable", "--upstream-timeout", timeout]).await;
        let upstream = async {
            let mut call = pair.upstream.call().await;
            match answer {
                Some(answer) => call.write(answer).await,
                None => call.expect_hang_up().await,
            }
        };
        let (first, ()) = tokio::join!(pair.gateway.post(&page, INPUT), upstream);
        assert_eq!(first.status(), status);
        let (again, ()) = tokio::join!(pair.gateway.post(&page, INPUT), async {
            assert_eq!(pair.upstream.call().await.line(), "OPTIONS / HTTP/1.1");
        });
        for response in [&first, &again] {
            assert_eq!(lines(response, "access-control-allow-origin"), ["*"]);
        }
        fails_after(&events(again).await, &[], "unanswered");
        assert!(pair.upstream.is_left_alone().await);
    }
}

#[tokio::test]
async fn an_upstream_that_could_not_be_reached_is_tried_again() {
    // Bound and not listening, so that nothing else can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let gateway = Gateway::start(&url, &["--resumable"]).await;
    for _ in 0..2 {
        assert_eq!(gateway.post(ADA, INPUT).await.status(), 502);
    }
}

#[tokio::test]
async fn a_readers_log_lines_name_the_run() {
    let pair = Pair::start(&["--resumable"]).await;
    let stream = sse(&[STARTED, r#"{"type":"NEW"}"#, FINISHED]);
    let head = (200, &[("content-type", SSE)][..]);
    let first = pair.exchange(&[("accept", PROTOBUF)], head, stream).await;
    whole(
        pair.gateway
            .rejoin(&location(&first), 0, &[("accept", PROTOBUF)])
            .await,
    )
    .await;
    let log = || pair.gateway.process.log();
    eventually(async || log().matches("sent a placeholder").count() == 2).await;
    for line in log().lines().filter(|it| it.contains("sent a placeholder")) {
        assert!(line.contains("id=\"r\""), "{line}");
    }
}

#[tokio::test]
async fn a_run_that_cannot_be_stored_still_gets_keep_alives() {
    let pair = Pair::start(&["--resumable", "--keep-alive=10ms"]).await;
    let (response, _call) = tokio::join!(pair.gateway.post(ADA, r#"{"threadId":"t"}"#), async {
        let mut call = pair.upstream.call().await;
        call.begin(200, &[("content-type", SSE)]).await;
        call
    });
    assert!(lines(&response, "agui-run-location").is_empty());
    let frame = soon(response.into_body().frame()).await.unwrap().unwrap();
    assert!(frame.into_data().unwrap().starts_with(b": keep-alive"));
}

#[tokio::test]
async fn a_transparent_gateway_gives_a_wildcard_the_format_that_the_agent_sent() {
    let pair = Pair::start(&["--resumable"]).await;
    for (media_type, body) in [(PROTOBUF, frames(&RUN)), (SSE, sse(&RUN).into())] {
        let head = (200, &[("content-type", media_type)][..]);
        let response = pair.exchange(&[("accept", "*/*")], head, &body).await;
        assert_eq!(
            (lines(&response, "content-type"), response.body()),
            (vec![media_type], &body)
        );
    }
}

#[tokio::test]
async fn an_agent_that_a_proxy_lost_is_not_called_again() {
    for status in [502, 504, 503] {
        let pair = Pair::start(&["--resumable"]).await;
        let first = pair.exchange(ADA, (status, &[]), "From the proxy").await;
        assert_eq!(
            (first.status().as_u16(), &first.body()[..]),
            (status, &b"From the proxy"[..])
        );
        if status == 503 {
            assert_eq!(pair.open(ADA, &[]).await.0.status(), 200);
        } else {
            fails_after(
                &events(pair.gateway.post(ADA, INPUT).await).await,
                &[],
                "unanswered",
            );
            assert!(pair.upstream.is_left_alone().await);
        }
    }
}
