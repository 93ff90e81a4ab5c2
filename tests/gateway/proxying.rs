//! What is not the gateway's to change reaches the other side as it was.

use agui_wire::client::Client;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};

use crate::process::Gateway;
use crate::support::*;

/// The request as the upstream gets it.
async fn forwarded(pair: &Pair, path: &str, headers: Headers<'_>, body: &str) -> Call {
    let upstream = async {
        let mut call = pair.upstream.call().await;
        call.begin(204, &[]).await;
        call
    };
    tokio::join!(upstream, pair.gateway.send("POST", path, headers, body)).0
}

async fn under(base: &str) -> Pair {
    let upstream = Upstream::start().await;
    let gateway = Gateway::start(&format!("{}{base}", upstream.url), &[]).await;
    Pair::of(upstream, gateway)
}

#[tokio::test]
async fn paths_and_queries_keep_their_bytes() {
    let pair = Pair::start(&[]).await;
    for target in [
        "/",
        "/?",
        "//other.invalid/a//b/",
        "/a%2Fb%2fc/%7E/%zz/%00;v=1/@:+",
        "/../a/./%2e%2e/b",
        "/潮?q=潮",
        "/a?b=%20+%26&&b=?/[]|{}&c",
    ] {
        let call = forwarded(&pair, target, &[], INPUT).await;
        assert_eq!(call.line(), format!("POST {target} HTTP/1.1"));
    }
}

#[tokio::test]
async fn the_upstream_url_is_a_base() {
    for (base, target, expected) in [
        ("/agent", "/", "/agent"),
        ("/agent/", "/?a", "/agent/?a"),
        ("/v%201", "/a/../b%2F/", "/v%201/a/../b%2F/"),
        ("/v1/", "/a", "/v1/a"),
        ("/v1?key=k", "/a?b=c", "/v1/a?key=k&b=c"),
    ] {
        let call = forwarded(&under(base).await, target, &[], INPUT).await;
        assert_eq!(call.line(), format!("POST {expected} HTTP/1.1"));
    }
}

#[tokio::test]
async fn no_path_leads_out_of_the_base() {
    let pair = under("/v1").await;
    for path in [
        "/..",
        "/a//../../b",
        "/%2E./b",
        "/..%2Fb",
        "/./..;x/b",
        "/a%2Fb/../..",
    ] {
        let response = pair.gateway.send("GET", path, &[], "").await;
        assert_eq!(response.status(), 400, "{path}");
    }
    assert!(pair.upstream.is_left_alone().await);
}

#[tokio::test]
async fn a_request_cannot_choose_another_server() {
    let (pair, other) = (Pair::start(&[]).await, Upstream::start().await);
    let address = other.url.trim_start_matches("http://");
    let mut socket = pair.gateway.connect().await;
    let request = format!("GET {}/a?b HTTP/1.1\r\nhost: {address}\r\n\r\n", other.url);
    socket.write_all(request.as_bytes()).await.unwrap();
    assert_eq!(pair.upstream.call().await.line(), "GET /a?b HTTP/1.1");

    let mut socket = pair.gateway.connect().await;
    let request = format!("CONNECT {address} HTTP/1.1\r\nhost: {address}\r\n\r\n");
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut status = [0; 12];
    soon(socket.read_exact(&mut status)).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 501");
    assert!(other.is_left_alone().await);
}

#[tokio::test]
async fn the_body_and_end_to_end_headers_are_unchanged() {
    let pair = Pair::start(&[]).await;
    let body = "{ \"runId\":\"r\",\n\"n\":1.0, \"big\":123456789012345678901, \"x\":\"\\u00e9\" }";
    let kept = [
        ("accept", "text/event-stream;q=0.9,application/json"),
        ("accept-encoding", "gzip"),
        ("authorization", "Bearer a"),
        ("content-type", "application/json; charset=utf-8"),
        ("cookie", "a=1; b=2"),
        ("x-forwarded-proto", "https"),
        ("x-twice", "1"),
        ("x-twice", "2"),
    ];
    let dropped = [
        ("connection", "X-Hop, keep-alive"),
        ("connection", "x-other-hop"),
        ("keep-alive", "timeout=5"),
        ("proxy-authorization", "Basic a"),
        ("te", "trailers"),
        ("upgrade", "websocket"),
        ("x-hop", "1"),
        ("x-other-hop", "1"),
    ];
    let call = forwarded(&pair, "/", &[kept, dropped].concat(), body).await;
    assert_eq!(call.body, body.as_bytes());

    let length = body.len().to_string();
    let host = pair.upstream.url.trim_start_matches("http://");
    let mut expected = [
        &kept[..],
        &[
            ("content-length", &length),
            ("host", host),
            ("x-forwarded-for", "127.0.0.1"),
        ],
    ]
    .concat();
    let mut seen: Vec<_> = (call.head.lines().filter_map(|it| it.split_once(": "))).collect();
    expected.sort_by_key(|(name, _)| *name);
    seen.sort_by_key(|(name, _)| *name);
    assert_eq!(seen, expected);
}

#[tokio::test]
async fn a_run_asks_for_what_the_gateway_can_read() {
    let pair = Pair::strict(&[]).await;
    let headers = [("accept", PROTOBUF), ("accept-encoding", "br, gzip;q=0.5")];
    let call = forwarded(&pair, "/", &headers, INPUT).await;
    assert_eq!(call.header("accept"), [format!("{PROTOBUF}, {SSE}")]);
    assert_eq!(call.header("accept-encoding"), ["gzip;q=0.5"]);

    let call = forwarded(&pair, "/", &[("accept-encoding", "zstd")], INPUT).await;
    assert_eq!(call.header("accept"), [SSE]);
    assert_eq!(call.header("accept-encoding"), ["identity"]);

    let call = forwarded(&pair, "/", &headers, r#"{"stars":5}"#).await;
    assert_eq!(call.header("accept"), [PROTOBUF]);
    assert_eq!(call.header("accept-encoding"), ["br, gzip;q=0.5"]);
}

#[tokio::test]
async fn http2_becomes_sound_http1() {
    let mut pair = Pair::start(&["--preserve-host"]).await;
    let client = Client::new(&pair.gateway.url).unwrap();
    pair.gateway.client = client.with_http2_only(true);
    let call = forwarded(&pair, "/", &[("cookie", "a=1"), ("cookie", "b=2")], INPUT).await;
    assert_eq!(call.header("cookie"), ["a=1; b=2"]);
    let host = pair.gateway.url.trim_start_matches("http://");
    assert_eq!(call.header("host"), [host]);
    assert_eq!(pair.relay(PROTOBUF, sse(&RUN)).await, values(&RUN));
}

#[tokio::test]
async fn a_stream_keeps_the_upstreams_headers() {
    let pair = Pair::start(&[]).await;
    let headers = [
        ("content-type", "Text/Event-Stream; charset=utf-8"),
        ("set-cookie", "a=1; Expires=Wed, 21 Oct 2037 07:28:00 GMT"),
        ("set-cookie", "b=2"),
        ("access-control-allow-origin", "*"),
        ("vary", "Origin"),
        ("cache-control", "no-store, no-cache"),
        ("etag", "\"of-the-sse\""),
        ("connection", "x-hop"),
        ("x-hop", "1"),
    ];
    let accept = [("accept", PROTOBUF)];
    let response = pair.exchange(&accept, (200, &headers), sse(&RUN)).await;
    for (name, expected) in [
        ("content-type", &[PROTOBUF][..]),
        ("set-cookie", &[headers[1].1, headers[2].1]),
        ("access-control-allow-origin", &["*"]),
        ("vary", &["Origin, Accept"]),
        ("cache-control", &["no-store, no-cache, no-transform"]),
        ("x-accel-buffering", &["no"]),
        ("etag", &[]),
        ("connection", &[]),
        ("x-hop", &[]),
    ] {
        assert_eq!(lines(&response, name), expected, "{name}");
    }
}

#[tokio::test]
async fn answers_that_are_no_stream_pass_through() {
    let (pair, other) = (Pair::start(&["--gzip"]).await, Upstream::start().await);
    let cases: [(u16, Headers<'_>, &[u8]); 6] = [
        (401, &[("www-authenticate", "Bearer")], b"who?"),
        (422, &[("content-encoding", "gzip")], b"\x1f\x8b\xff"),
        (500, &[("content-type", SSE)], b"data: oops\n\n"),
        (307, &[("location", &other.url)], b""),
        (200, &[("content-type", "text/html")], b"<p>Sign in"),
        (204, &[("content-type", SSE)], b""),
    ];
    for (status, headers, body) in cases {
        let accept = [("accept", PROTOBUF), ("accept-encoding", "gzip")];
        let response = pair.exchange(&accept, (status, headers), body).await;
        assert_eq!(response.status(), status);
        assert_eq!(lines(&response, headers[0].0), [headers[0].1]);
        assert_eq!(response.body(), body);
    }
    assert!(other.is_left_alone().await);
    pair.gateway.process.says("redirected a run").await;
}

#[tokio::test]
async fn other_routes_pass_through_even_as_event_streams() {
    let (pair, stream) = (Pair::start(&[]).await, "id: 1\r\ndata: tick\r\n\r\n");
    for (method, body) in [
        ("GET", ""),
        ("OPTIONS", ""),
        ("POST", r#"{"jsonrpc":"2.0"}"#),
    ] {
        let upstream = async {
            let call = pair.upstream.call().await;
            assert_eq!(call.line(), format!("{method} /metrics HTTP/1.1"));
            assert!(call.header("transfer-encoding").is_empty());
            call.answer(200, &[("content-type", SSE)], stream).await;
        };
        let client = (pair.gateway).send(method, "/metrics", &[("accept", "*/*")], body);
        assert_eq!(whole(tokio::join!(client, upstream).0).await.body(), stream);
    }
}

#[tokio::test]
async fn only_the_size_of_a_run_is_limited() {
    let pair = Pair::start(&["--max-event-size", "1kB"]).await;
    let large = " ".repeat(2000);
    assert_eq!(pair.gateway.post(&[], &large).await.status(), 413);
    let call = forwarded(&pair, "/", &[("content-type", "image/png")], &large).await;
    assert_eq!(call.body, large.as_bytes());
}

#[tokio::test]
async fn an_upload_is_passed_on_as_it_arrives() {
    let pair = Pair::start(&[]).await;
    let mut socket = pair.gateway.connect().await;
    let start = "PUT /file HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n3\r\nabc\r\n";
    socket.write_all(start.as_bytes()).await.unwrap();
    let (mut call, mut chunk) = (pair.upstream.call().await, String::new());
    for _ in 0..2 {
        soon(call.socket.read_line(&mut chunk)).await.unwrap();
    }
    assert_eq!(chunk, "3\r\nabc\r\n");
}

#[tokio::test]
async fn the_agents_cache_directives_are_kept() {
    let head = [
        ("content-type", SSE),
        ("cache-control", "private, no-store"),
    ];
    for flags in MODES {
        let pair = Pair::start(flags).await;
        let first = pair.exchange(ADA, (200, &head), sse(&RUN)).await;
        let expected = ["private, no-store, no-cache, no-transform"];
        assert_eq!(lines(&first, "cache-control"), expected);
        if flags.contains(&"--resumable") {
            assert_eq!(
                lines(&pair.gateway.post(ADA, INPUT).await, "cache-control"),
                expected
            );
        }
    }
}

#[tokio::test]
async fn the_real_peer_comes_last_whatever_a_client_claims() {
    let pair = Pair::start(&[]).await;
    let claims = [
        ("x-forwarded-for", "192.0.2.1, \"open"),
        ("x-forwarded-for", ""),
        ("x-forwarded-for", "192.0.2.2"),
        ("x_forwarded_for", "192.0.2.3"),
        ("x-forwarded_for", "192.0.2.4"),
        ("forwarded", "for=192.0.2.1"),
    ];
    let (_, call) = pair.open(&claims, &[]).await;
    assert_eq!(
        call.header("x-forwarded-for"),
        ["192.0.2.1, \"open, 192.0.2.2, 127.0.0.1"]
    );
    assert_eq!(call.header("forwarded"), ["for=192.0.2.1, for=127.0.0.1"]);
    assert!(!call.head.contains("_for"), "{}", call.head);

    let (_, call) = pair.open(&[("forwarded", "for=\"192.0.2.1")], &[]).await;
    assert!(call.header("forwarded").is_empty());

    // With no peer to put last, nothing that the client said of it is passed on.
    let client = agui_wire::client::Client::new(&pair.upstream.url).unwrap();
    let library = agui_wire::gateway::Gateway::new(client, Default::default());
    let request = http::Request::get("/").header(claims[0].0, claims[0].1);
    tokio::spawn(tower::ServiceExt::oneshot(
        library,
        request.body(String::new()).unwrap(),
    ));
    assert!(!pair.upstream.call().await.head.contains("forwarded"));
}

#[tokio::test]
async fn a_client_cannot_choose_its_own_address() {
    let pair = Pair::start(&["--forwarded-headers"]).await;
    let claims = [
        ("x-forwarded-for", "192.0.2.1"),
        ("x-forwarded-for", "192.0.2.2"),
        ("x-forwarded-proto", "https"),
        ("x-forwarded-host", "example.test"),
        ("x-forwarded-port", "443"),
        ("x_forwarded_for", "192.0.2.1"),
        ("x-real-ip", "192.0.2.1"),
        ("forwarded", "for=192.0.2.1"),
        ("connection", "x-forwarded-for"),
    ];
    let (_, call) = pair.open(&claims, &[]).await;
    let mut seen: Vec<_> = call
        .head
        .lines()
        .filter(|it| it.starts_with(['x', 'f']))
        .collect();
    seen.sort();
    let host = format!(
        "x-forwarded-host: {}",
        pair.gateway.url.trim_start_matches("http://")
    );
    assert_eq!(
        seen,
        [
            "x-forwarded-for: 127.0.0.1",
            &host,
            "x-forwarded-proto: http"
        ]
    );
}
