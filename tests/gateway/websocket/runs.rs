//! How runs start, follow each other and end.

use serde_json::json;

use super::*;
use crate::resumable::assert_cancelled;

#[tokio::test]
async fn each_event_is_one_message_and_runs_follow_each_other() {
    for flags in [&[][..], &["--resumable"], &["--strict"], &["--gzip"]] {
        let pair = pair(flags).await;
        for form in [TEXT, BINARY] {
            let headers = [form, &[("accept-encoding", "gzip")]].concat();
            let mut socket = open(&pair, &headers).await;
            assert_eq!(socket.is_binary, form == BINARY);
            for _ in 0..3 {
                start(&pair, &mut socket, &RUN).await.end().await;
            }
        }
        assert_eq!(pair.relay(SSE, sse(&RUN)).await, values(&RUN));
    }
}

#[tokio::test]
async fn each_run_takes_the_handshakes_credentials_to_its_route() {
    let other = Upstream::start().await;
    let pair = pair(&[
        "--route",
        &format!("/a={}", other.url),
        "--forwarded-headers",
    ])
    .await;
    let headers = [
        ADA[0],
        ("cookie", "s=1"),
        ("prefer", "respond-async"),
        BINARY[0],
    ];
    let url = ws(&pair.gateway.url, "/a/chat/ws?key=k");
    let mut socket = Socket::open(&url, &headers).await.unwrap();
    for _ in 0..2 {
        socket.send(INPUT).await;
        let call = other.call().await;
        assert_eq!(call.line(), "POST /chat?key=k HTTP/1.1");
        assert_eq!(call.body, INPUT.as_bytes());
        assert_eq!(call.header(ADA[0].0), [ADA[0].1]);
        assert_eq!(call.header("cookie"), ["s=1"]);
        assert_eq!(call.header("x-forwarded-for"), ["127.0.0.1"]);
        assert!(!call.head.contains("websocket") && !call.head.contains("prefer"));
        call.answer(200, &[("content-type", PROTOBUF)], frames(&RUN))
            .await;
        socket.expect(&RUN).await;
    }
}

#[tokio::test]
async fn early_inputs_wait_their_turn_up_to_a_limit() {
    let pair = pair(&[]).await;
    let mut socket = open(&pair, TEXT).await;
    let mut first = start(&pair, &mut socket, &RUN[..2]).await;
    socket.send(INPUT).await;
    assert!(pair.upstream.is_left_alone().await);
    first.send(sse(&RUN[2..])).await;
    first.end().await;
    socket.expect(&RUN[2..]).await;
    let second = answered(&pair, &RUN[..2]).await;
    socket.expect(&RUN[..2]).await;

    for _ in 0..17 {
        socket.send(INPUT).await;
    }
    socket.closes_with(4429).await;
    second.expect_hang_up().await;
}

#[tokio::test]
async fn a_response_that_stays_open_after_its_run_holds_up_no_other() {
    let pair = pair(&[]).await;
    let mut socket = open(&pair, BINARY).await;
    let mut first = start(&pair, &mut socket, &RUN).await;
    let _second = start(&pair, &mut socket, &RUN).await;
    first.send(sse(&[STARTED])).await;
    pair.gateway.process.says("dropped events").await;

    let pair = super::pair(&["--client-idle-timeout=2s"]).await;
    let mut socket = open(&pair, TEXT).await;
    let _open = start(&pair, &mut socket, &RUN).await;
    socket.closes_with(1000).await;
}

#[tokio::test]
async fn a_refusal_closes_with_its_status_and_as_much_of_its_reason_as_fits() {
    let pair = pair(&[]).await;
    let (long, cut) = (
        "a".to_owned() + &"潮".repeat(99),
        format!("a{}…", "潮".repeat(39)),
    );
    for (status, media_type, body, code, reason) in [
        (
            401,
            "application/json",
            r#"{"detail":"Sign in."}"#,
            4401,
            "Sign in.",
        ),
        (422, "text/plain", &long, 4422, &*cut),
        (503, "text/html", "<p>", 4503, "Service Unavailable"),
        (
            200,
            "application/json",
            "{}",
            4502,
            "the agent answered 200 OK with no event stream",
        ),
    ] {
        let mut socket = open(&pair, TEXT).await;
        socket.send(INPUT).await;
        let call = pair.upstream.call().await;
        call.answer(status, &[("content-type", media_type)], body)
            .await;
        assert_eq!(socket.closes_with(code).await, reason);
    }
}

#[tokio::test]
async fn a_refusal_keeps_what_the_client_needs_to_go_on() {
    let pair = pair(&[]).await;
    let problem = json!({"detail": "\"潮".repeat(99), "runId": "earlier"}).to_string();
    let refuse = async || {
        let call = pair.upstream.call().await;
        call.answer(409, &[("retry-after", "7")], &problem).await;
    };
    let mut socket = open(&pair, TEXT).await;
    socket.send(INPUT).await;
    refuse().await;
    let reason: Value = serde_json::from_str(&socket.closes_with(4409).await).unwrap();
    let detail = "\"潮".repeat(14) + "\"…";
    assert_eq!(
        reason,
        json!({"retryAfter": 7, "runId": "earlier", "detail": detail})
    );

    let client = agui_wire::client::Client::new(&ws(&pair.gateway.url, "/ws")).unwrap();
    let input = agui_wire::client::input("Hi");
    let error = tokio::join!(client.run(&input), refuse()).0.unwrap_err();
    assert_eq!(error.headers().unwrap()["retry-after"], "7");
}

#[tokio::test]
async fn an_agent_that_dies_fails_its_run_and_leaves_the_socket_open() {
    let pair = pair(&[]).await;
    let mut socket = open(&pair, TEXT).await;
    drop(start(&pair, &mut socket, &RUN[..2]).await);
    assert_eq!(socket.next().await["type"], "RUN_ERROR");
    start(&pair, &mut socket, &RUN).await;
}

#[tokio::test]
async fn a_transparent_gateway_sends_each_data_text_and_nothing_else() {
    let pair = pair(&[]).await;
    let mut socket = open(&pair, TEXT).await;
    socket.send(INPUT).await;
    let mut call = answered(&pair, &[]).await;
    let stream = format!(
        "\u{feff}data:{STARTED}\r\n\r\n: hello\n\nid: 1\ndata: {{ \"type\":\ndata: \"NEW\"}}\n\n\
         data: {FINISHED}\r\rdata: [DONE]\n\n"
    );
    for byte in stream.bytes() {
        call.send([byte]).await;
    }
    call.end().await;
    for text in [STARTED, "{ \"type\":\n\"NEW\"}", FINISHED] {
        assert_eq!(socket.message().await, Message::text(text));
    }

    start(&pair, &mut socket, &RUN[..2]).await.end().await;
    assert!(
        socket
            .closes_with(4502)
            .await
            .contains("ended before its run")
    );
}

#[tokio::test]
async fn empty_data_is_no_message_in_text_or_in_our_own_binding() {
    let pair = pair(&[]).await;
    for form in [TEXT, &[("sec-websocket-protocol", "agui-wire.exact-proto")]] {
        let mut socket = open(&pair, form).await;
        socket.is_binary = form != TEXT;
        socket.send(INPUT).await;
        answered(&pair, &[STARTED, "", FINISHED]).await.end().await;
        socket.expect(&[STARTED, FINISHED]).await;
    }
}

#[tokio::test]
async fn closing_the_socket_stops_the_run() {
    let pair = pair(&[]).await;
    let mut socket = open(&pair, TEXT).await;
    let call = start(&pair, &mut socket, &RUN[..2]).await;
    socket.stream.close(None).await.unwrap();
    assert!(socket.message().await.is_close());
    call.expect_hang_up().await;

    let mut socket = open(&pair, TEXT).await;
    socket.send(INPUT).await;
    let unanswered = pair.upstream.call().await;
    drop(socket);
    unanswered.expect_hang_up().await;
}

#[tokio::test]
async fn without_notices_closing_the_socket_stops_a_resumable_run_too() {
    let pair = pair(&["--resumable", "--identity-header=authorization"]).await;
    let exact = [("sec-websocket-protocol", "agui-wire.exact-proto")];
    let claims = [("prefer", "resumable"), ("accept", EXACT)];
    for (user, form) in [("a", TEXT), ("b", BINARY), ("c", &exact)] {
        let mut socket = open(&pair, &[form, &claims, &[("authorization", user)]].concat()).await;
        socket.is_binary = form != TEXT;
        let call = start(&pair, &mut socket, &RUN[..2]).await;
        drop(socket);
        call.expect_hang_up().await;
    }
}

#[tokio::test]
async fn a_cancelled_run_finishes_in_order_and_the_next_is_not_touched() {
    let resumable = ["--resumable", "--path-prefix", "/outside"];
    for flags in [&[][..], &["--strict"], &resumable] {
        let pair = pair(flags).await;
        let mut socket = open(&pair, BINARY).await;
        let call = start(&pair, &mut socket, &RUN[..2]).await;
        socket.send(CANCEL).await;
        assert_cancelled(&socket.rest_of_run().await);
        call.expect_hang_up().await;

        socket.send(CANCEL).await;
        start(&pair, &mut socket, &RUN).await.end().await;

        // The agent has not answered the first of these, and must not hear of the second.
        socket.send(&new_input()).await;
        let unanswered = pair.upstream.call().await;
        socket.send(&new_input()).await;
        socket.send(CANCEL).await;
        for _ in 0..2 {
            let events = socket.rest_of_run().await;
            assert_eq!(events[0]["runId"], "r");
            assert_eq!(events[1]["outcome"], json!({"type": "cancelled"}));
        }
        unanswered.expect_hang_up().await;
        assert!(pair.upstream.is_left_alone().await);

        socket.send(&new_input()).await;
        let unanswered = pair.upstream.call().await;
        socket.send(CANCEL).await;
        socket.stream.close(None).await.unwrap();
        unanswered.expect_hang_up().await;
    }
}

#[tokio::test]
async fn only_a_redirect_to_the_same_path_with_a_slash_is_followed() {
    let pair = pair(&[]).await;
    let url = ws(&pair.gateway.url, "/agent/ws?key=k");
    let redirect = async |target| {
        let call = pair.upstream.call().await;
        call.answer(307, &[("location", target)], "").await;
    };
    let mut socket = Socket::open(&url, TEXT).await.unwrap();
    socket.send(INPUT).await;
    redirect("/login/").await;
    socket.closes_with(4307).await;

    let mut socket = Socket::open(&url, TEXT).await.unwrap();
    socket.send(INPUT).await;
    redirect("http://agent.test/base/agent/?key=k").await;
    let call = answered(&pair, &RUN).await;
    assert_eq!(call.line(), "POST /agent/?key=k HTTP/1.1");
    call.end().await;
    socket.expect(&RUN).await;
    socket.send(INPUT).await;
    redirect("/agent/").await;
    socket.closes_with(4307).await;
}

#[tokio::test]
async fn an_error_after_a_runs_end_is_not_followed_by_the_next_runs_events() {
    let pair = pair(&["--strict"]).await;
    let mut socket = open(&pair, TEXT).await;
    socket.send(INPUT).await;
    socket.send(INPUT).await;
    let _call = answered(&pair, &[STARTED, FINISHED, "[DONE]"]).await;
    socket.expect(&[STARTED, FINISHED]).await;
    assert_eq!(socket.next().await["type"], "RUN_ERROR");
    assert!(socket.closes_with(4502).await.contains("no later input"));
    assert!(pair.upstream.is_left_alone().await);
}

#[tokio::test]
async fn a_resumable_run_outlives_its_socket_at_the_location_in_its_notice() {
    let pair = pair(&[
        "--resumable",
        "--identity-header",
        "x-user",
        "--log-requests",
    ])
    .await;
    let mut nobody = open(&pair, TEXT).await;
    nobody.send(INPUT).await;
    nobody.closes_with(4401).await;

    let ada = [("x-user", "ada")];
    let mut socket = open(&pair, &[NOTICES, &ada].concat()).await;
    socket.send(INPUT).await;
    let mut call = answered(&pair, &RUN[..2]).await;
    let notice = socket.next().await;
    let location = notice["location"].as_str().unwrap();
    socket.expect(&RUN[..2]).await;
    drop(socket);

    let stranger = pair.gateway.rejoin(location, 2, &[("x-user", "bob")]).await;
    assert_eq!(stranger.status(), 404);
    let rest = pair.gateway.rejoin(location, 2, &ada).await;
    call.send(sse(&RUN[2..])).await;
    call.end().await;
    assert_eq!(events(rest).await, values(&RUN[2..]));

    let mut again = open(&pair, &[NOTICES, &ada].concat()).await;
    again.send(INPUT).await;
    assert_eq!(again.next().await, notice);
    again.expect(&RUN).await;
    again.expect(&[r#"{"notice":"ended"}"#]).await;
    let handle = location.rsplit('/').next().unwrap();
    assert!(!pair.gateway.process.log().contains(handle));
}

#[tokio::test]
async fn a_shutdown_closes_idle_sockets_and_lets_runs_finish() {
    let mut pair = pair(&["--drain-timeout=1h"]).await;
    let (idle, mut busy) = (open(&pair, TEXT).await, open(&pair, BINARY).await);
    let mut call = start(&pair, &mut busy, &RUN[..2]).await;
    pair.gateway.process.terminate().await;
    idle.closes_with(1001).await;

    busy.send(INPUT).await;
    call.send(sse(&RUN[2..])).await;
    call.end().await;
    busy.expect(&RUN[2..]).await;
    busy.closes_with(1001).await;
    assert!(pair.gateway.process.exit().await.success());
    assert!(pair.upstream.is_left_alone().await);
}

#[tokio::test]
async fn a_run_that_outlasts_the_drain_gets_its_error_before_the_close() {
    for flags in [&[][..], &["--resumable"]] {
        let mut pair = pair(&[flags, &["--drain-timeout=10ms"]].concat()).await;
        let mut socket = open(&pair, TEXT).await;
        let _call = start(&pair, &mut socket, &RUN[..2]).await;
        pair.gateway.process.terminate().await;
        assert_eq!(socket.next().await["code"], "shutdown");
        socket.closes_with(1001).await;
        assert!(pair.gateway.process.exit().await.success());
    }
}
