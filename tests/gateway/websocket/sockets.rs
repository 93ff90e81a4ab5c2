//! Who may open a socket, and its limits.

use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};

use super::*;
use crate::process::{Gateway, Process, program};

#[tokio::test]
async fn only_the_sockets_own_host_and_the_allowed_origins_get_in() {
    let mut program = program();
    program.env("AGUI_WIRE_WEBSOCKET", "1");
    program.env(
        "AGUI_WIRE_ALLOW_ORIGIN",
        "https://App.test:443/ http://b.test:81",
    );
    let upstream = Upstream::start().await;
    let gateway = Gateway::start_as(&mut program, &upstream.url, &[]).await;
    let url = ws(&gateway.url, "/ws");
    let (proxied, tls) = (("host", "own.test"), ("x-forwarded-proto", "https"));
    for (origin, others, refusal) in [
        (&*gateway.url, &[][..], None),
        ("https://app.test", &[], None),
        ("http://b.test:81", &[], None),
        ("https://own.test", &[proxied, tls], None),
        ("https://own.test", &[("host", "own.test:443")], None),
        ("http://own.test", &[proxied, tls], Some(403)),
        ("https://own.test", &[proxied, (tls.0, "wss")], None),
        ("http://own.test", &[proxied, (tls.0, "ws")], None),
        ("http://own.test", &[proxied, (tls.0, "wss")], Some(403)),
        (
            "http://own.test",
            &[proxied, (tls.0, "HTTPS, http")],
            Some(403),
        ),
        (
            "http://own.test",
            &[proxied, ("forwarded", "for=a;proto=\"https\"")],
            Some(403),
        ),
        ("https://own.test:8443", &[proxied], Some(403)),
        (
            "https://own.test",
            &[("x-forwarded-host", "own.test")],
            Some(403),
        ),
        ("http://app.test", &[], Some(403)),
        ("https://app.test.other.test", &[], Some(403)),
        ("http://b.test", &[], Some(403)),
        ("null", &[], Some(403)),
        ("*", &[], Some(403)),
        ("", &[], Some(403)),
    ] {
        let opened = Socket::open(&url, &[&[("origin", origin)], others].concat()).await;
        assert_eq!(opened.err(), refusal, "{origin} {others:?}");
    }
    assert!(upstream.is_left_alone().await);

    let open_to_all = pair(&["--allow-origin", "*"]).await;
    open(&open_to_all, &[("origin", "https://other.test")]).await;
}

#[tokio::test]
async fn an_origin_that_could_never_match_is_refused_at_the_start() {
    for flags in [
        &["--allow-origin=http://a.test"][..],
        &["--websocket", "--allow-origin=a.test"],
        &["--websocket", "--allow-origin=https://*.a.test"],
        &["--websocket", "--allow-origin=https://a.test/chat"],
        &["--route=/a=ws://127.0.0.1:1/ws"],
    ] {
        let gateway = ["gateway", "--listen=0", "--upstream=http://127.0.0.1:1"];
        let mut process = Process::start(program().args(gateway).args(flags));
        assert_eq!(process.exit().await.code(), Some(2), "{flags:?}");
    }
}

#[tokio::test]
async fn a_faulty_handshake_is_told_why_and_other_requests_pass() {
    let pair = pair(&[]).await;
    let key = ("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA==");
    let (upgrade, connection) = (
        ("upgrade", "WebSocket"),
        ("connection", "keep-alive, Upgrade"),
    );
    let version = |number| ("sec-websocket-version", number);
    for (headers, status) in [
        (&[key, upgrade, connection, version("13")][..], 101),
        (&[key, version("13")], 426),
        (&[key, upgrade, connection, version("8")], 426),
        (&[upgrade, connection, version("13")], 400),
    ] {
        let response = pair.gateway.send("GET", "/ws", headers, "").await;
        assert_eq!(response.status(), status, "{headers:?}");
    }
    let (response, ()) = tokio::join!(pair.gateway.send("GET", "/ws", &[], ""), async {
        pair.upstream.call().await.answer(418, &[], "").await;
    });
    assert_eq!(response.status(), 418);
}

#[tokio::test]
async fn a_message_that_is_no_input_gets_a_close_that_says_why() {
    let pair = pair(&["--max-event-size=1000"]).await;
    let frame = |bytes: &[u8], kind, is_final| {
        Message::Frame(Frame::message(bytes.to_vec(), OpCode::Data(kind), is_final))
    };
    let half = [b' '; 600];
    let in_two = vec![
        frame(&half, Data::Text, false),
        frame(&half, Data::Continue, true),
    ];
    for (messages, code, reason) in [
        (vec![Message::text(" ".repeat(1 << 20))], 1009, "1000 bytes"),
        (in_two, 1009, "1000 bytes"),
        (vec![Message::binary(INPUT)], 1003, "text message"),
        (vec![frame(b"\xff", Data::Text, true)], 1007, "UTF-8"),
        (vec![frame(b"", Data::Continue, true)], 1002, "ontinue"),
    ] {
        let mut socket = open(&pair, BINARY).await;
        for message in messages {
            socket.stream.send(message).await.unwrap();
        }
        assert!(socket.closes_with(code).await.contains(reason));
    }
    assert!(pair.upstream.is_left_alone().await);
}

#[tokio::test]
async fn large_inputs_and_events_cross_whole() {
    let pair = pair(&[]).await;
    let (input, large) = (
        INPUT.to_owned() + &" ".repeat(200_000),
        token(&"潮".repeat(200_000)),
    );
    let run = [STARTED, OPENED, &large, CLOSED, FINISHED];
    for form in [TEXT, BINARY] {
        let mut socket = open(&pair, form).await;
        // The second lies in the buffer behind the first, and must not be lost with it.
        for text in [&input, INPUT, &input] {
            socket.stream.feed(Message::text(text)).await.unwrap();
        }
        socket.stream.flush().await.unwrap();
        for text in [&input, INPUT, &input] {
            let call = answered(&pair, &run).await;
            assert_eq!(call.body, text.as_bytes());
            call.end().await;
            socket.expect(&run).await;
        }
    }
}

#[tokio::test]
async fn a_silent_run_gets_pings_and_only_a_socket_with_no_run_is_idle() {
    let pair = pair(&["--keep-alive=50ms", "--client-idle-timeout=2s"]).await;
    let mut busy = open(&pair, BINARY).await;
    let mut call = start(&pair, &mut busy, &RUN[..2]).await;
    let reason = open(&pair, TEXT).await.closes_with(1000).await;
    assert!(reason.contains("idle timeout"));
    assert!(soon(busy.stream.next()).await.unwrap().unwrap().is_ping());
    call.send(sse(&RUN[2..])).await;
    busy.expect(&RUN[2..]).await;
}

#[tokio::test]
async fn a_message_that_is_no_run_calls_no_agent_and_leaves_the_socket_open() {
    let pair = pair(&[]).await;
    let long = format!(r#"{{"padding":"{}"}}"#, "a".repeat(300_000));
    let others = [
        "ping",
        r#"{"type":"ping"}"#,
        r#"{"type":"ping","threadId":"t"}"#,
        "",
        "{}",
        "[1]",
        "2",
    ];
    let mut socket = open(&pair, TEXT).await;
    for _ in 0..2 {
        socket.send(&long).await;
        let mut call = start(&pair, &mut socket, &RUN[..2]).await;
        assert!(call.body.starts_with(br#"{"threadId""#));
        // These are more than may wait.
        for text in others.repeat(3) {
            socket.send(text).await;
        }
        call.send(sse(&RUN[2..])).await;
        call.end().await;
        socket.expect(&RUN[2..]).await;
        assert!(pair.upstream.is_left_alone().await);
    }
}

#[tokio::test]
async fn a_token_in_a_subprotocol_authorizes_each_run_and_is_not_repeated() {
    let pair = pair(&["--log-requests"]).await;
    let url = ws(&pair.gateway.url, "/ws");
    for (offered, own, chosen, sent) in [
        ("bearer, Se.cr-et", None, "bearer", "Bearer Se.cr-et"),
        (
            "Bearer, Se%2Bcr%2Fet%7C%3D%3D",
            None,
            "Bearer",
            "Bearer Se+cr/et|==",
        ),
        (
            "bearer, Se.cr-et, agui-wire.proto",
            None,
            "agui-wire.proto",
            "Bearer Se.cr-et",
        ),
        (
            "bearer, Se.cr-et",
            Some("Bearer checked"),
            "bearer",
            "Bearer checked",
        ),
    ] {
        let mut request = (&url).into_client_request().unwrap();
        let headers = request.headers_mut();
        headers.insert("sec-websocket-protocol", offered.parse().unwrap());
        headers.insert("x-forwarded-proto", "wss".parse().unwrap());
        own.map(|own| headers.insert("authorization", own.parse().unwrap()));
        let (stream, response) = connect_async(request).await.unwrap();
        assert_eq!(lines(&response, "sec-websocket-protocol"), [chosen]);
        let is_binary = chosen.contains("proto");
        let mut socket = Socket { stream, is_binary };
        for _ in 0..2 {
            let call = start(&pair, &mut socket, &RUN).await;
            assert_eq!(call.header("authorization"), [sent]);
            assert_eq!(call.header("x-forwarded-proto"), ["https"]);
            assert!(!call.head.contains("websocket"));
            call.end().await;
        }
    }
    assert!(!pair.gateway.process.log().contains("Se.cr-et"));
    let without_token = Socket::open(&url, &[("sec-websocket-protocol", "bearer")]).await;
    assert_eq!(without_token.err(), Some(400));
}

#[tokio::test]
async fn only_inputs_that_are_still_held_count_as_in_flight() {
    let pair = pair(&["--max-inflight-bytes=2MiB"]).await;
    let large = INPUT.to_owned() + &" ".repeat(1 << 20);
    let fragment = |bytes: &str, kind, is_final| {
        Message::Frame(Frame::message(
            bytes.to_owned(),
            OpCode::Data(kind),
            is_final,
        ))
    };
    let mut busy = Vec::new();
    for _ in 0..2 {
        let mut socket = open(&pair, TEXT).await;
        // A browser sends a large message in fragments.
        for frame in [
            fragment(INPUT, Data::Text, false),
            fragment(" ", Data::Continue, true),
        ] {
            socket.stream.send(frame).await.unwrap();
        }
        answered(&pair, &RUN).await.end().await;
        socket.expect(&RUN).await;
        socket.send(&large).await;
        let call = answered(&pair, &RUN[..2]).await;
        socket.expect(&RUN[..2]).await;
        busy.push((socket, call));
    }
    // Both of these would wait behind a run, and only one fits.
    for (socket, _) in &mut busy {
        socket.send(&large).await;
    }
    let closes = (busy.iter_mut()).map(|(socket, _)| Box::pin(socket.message()));
    let (close, ..) = futures_util::future::select_all(closes).await;
    assert!(matches!(close, Message::Close(Some(it)) if u16::from(it.code) == 4503));
}
