//! The habits of real servers, proxies and browsers on either side of the gateway, in every mode.

use std::time::Duration;

use agui_wire::WarningKind;
use agui_wire::client::{self, Client};
use tokio::io::AsyncReadExt;

use crate::process::Gateway;
use crate::resumable::ADA;
use crate::support::*;

const MODES: [&[&str]; 4] = [
    &[],
    &["--resumable"],
    &["--strict"],
    &["--strict", "--resumable"],
];

async fn posted(pair: &Pair, headers: Headers<'_>, input: &str, stream: &str) -> bytes::Bytes {
    let upstream = async {
        pair.upstream
            .call()
            .await
            .answer(200, &[("content-type", SSE)], stream)
            .await
    };
    let client = async { whole(pair.gateway.post(headers, input).await).await };
    tokio::join!(client, upstream).0.into_body()
}

#[tokio::test]
async fn the_stream_of_another_protocol_passes_whatever_started_it() {
    let stream = "event: token\r\ndata: {\"type\":\"token\"}\r\n\r\ndata: [DONE]\r\n\r\n";
    for flags in MODES {
        let pair = Pair::start(flags).await;
        for input in [
            "",
            "a=1&runId=2",
            "[{\"runId\":\"r\"}]",
            "\"runId\"",
            r#"{"thread_id":"t","messages":[]}"#,
            r#"{"run_id":"r"}"#,
            r#"{"threadId":"t"}"#,
            r#"{"thread_id":"t","run_id":"r","input":"Hi"}"#,
            r#"{"threadId":"t","runId":"r","resourceId":"u","messages":[]}"#,
            r#"{"threadId":"t","prompt":"Hi"}"#,
        ] {
            for accept in [SSE, "*/*", PROTOBUF] {
                let seen = posted(&pair, &[("accept", accept)], input, stream).await;
                assert_eq!(seen, stream, "{input} for {accept} with {flags:?}");
            }
        }
    }
}

#[tokio::test]
async fn a_type_that_another_protocol_shares_makes_no_run() {
    for flags in MODES {
        let pair = Pair::start(flags).await;
        for first in [
            r#"{"event":"log","data":{"type":"RAW"}}"#,
            r#"{"data":{"type":"RUN_STARTED"},"type":"log"}"#,
            r#"[{"type":"RUN_STARTED"}]"#,
            r#"{"type":"CUSTOM","foo":1}"#,
        ] {
            let stream =
                format!(": metadata: {STARTED}\n\nevent: a\r\ndata: {first}\r\n\r\nevent: end\n\n");
            for input in ["{}", r#"{"thread_id":"t"}"#] {
                let seen = posted(&pair, &[("accept", "*/*")], input, &stream).await;
                assert_eq!(seen, stream, "{input} with {flags:?}");
            }
        }
    }
}

#[tokio::test]
async fn a_doubtful_request_is_a_run_if_its_stream_begins_as_one() {
    let late_type = r#"{"rawEvent":{"type":"x"}, "message":"No.", "type" : "RUN_ERROR"}"#;
    let custom = r#"{"type":"CUSTOM","name":"queued","value":1}"#;
    for (flags, first) in [(&["--strict"][..], late_type), (&[], custom)] {
        let (pair, stream) = (Pair::start(flags).await, sse(&[first]));
        let upstream = async {
            pair.upstream
                .call()
                .await
                .answer(200, &[("content-type", SSE)], &stream)
                .await
        };
        let (response, ()) = tokio::join!(pair.gateway.post(&[], "{}"), upstream);
        assert!(
            response.headers().contains_key("x-accel-buffering"),
            "{first}"
        );
    }
}

#[tokio::test]
async fn a_client_that_names_protobuf_gets_it_for_a_wrapped_input() {
    for flags in MODES {
        let (pair, input) = (
            Pair::start(flags).await,
            format!(r#"{{"method":"run","body":{INPUT}}}"#),
        );
        assert_eq!(
            posted(&pair, &[("accept", PROTOBUF)], &input, &sse(&RUN)).await,
            frames(&RUN)
        );
    }
}

#[tokio::test]
async fn a_name_that_is_no_coding_is_ignored() {
    for flags in MODES {
        let pair = Pair::start(flags).await;
        for coding in ["none", "None", "utf-8", "identity, none", ""] {
            let head = [("content-type", SSE), ("content-encoding", coding)];
            let response = pair
                .exchange(&[("accept", PROTOBUF)], (200, &head), sse(&RUN))
                .await;
            assert_eq!(response.body(), &frames(&RUN), "{coding} with {flags:?}");
        }
    }
}

#[tokio::test]
async fn sse_that_is_labelled_as_protobuf_is_read_with_a_warning() {
    let head = [("content-type", PROTOBUF)];
    let streams = ["", ": hello\n\n", "\u{feff}", "\r\n", "event: a\n"]
        .map(|lead| lead.to_owned() + &sse(&RUN));
    for flags in MODES {
        let pair = Pair::start(flags).await;
        for stream in &streams {
            let response = pair
                .exchange(&[("accept", PROTOBUF)], (200, &head), stream)
                .await;
            assert_eq!(response.body(), &frames(&RUN), "{stream} with {flags:?}");
        }
        pair.gateway.process.says("labelled as protobuf").await;
    }

    let (upstream, input) = (Upstream::start().await, client::input("Hi"));
    let client = Client::new(&upstream.url).unwrap();
    for stream in &streams {
        let agent = async { upstream.call().await.answer(200, &head, stream).await };
        let mut events = tokio::join!(client.run(&input), agent).0.unwrap();
        for event in values(&RUN) {
            assert_eq!(events.next().await.unwrap().unwrap().tag(), event["type"]);
        }
        assert!(events.next().await.is_none());
        assert_eq!(
            events.diagnostics().warnings()[0].kind(),
            &WarningKind::MislabelledSse
        );
    }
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
async fn a_page_can_learn_that_the_agent_is_down() {
    // It is bound and not listening, so that nothing else can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let asking = [
        ("origin", "https://app.example.test"),
        ("access-control-request-method", "PUT"),
        (
            "access-control-request-headers",
            "authorization,content-type",
        ),
    ];
    for flags in MODES {
        let gateway =
            Gateway::start(&format!("http://{}", socket.local_addr().unwrap()), flags).await;
        let response = gateway.send("OPTIONS", "/", &asking, "").await;
        assert_eq!(response.status(), 204);
        for (name, expected) in [
            ("access-control-allow-origin", &["*"][..]),
            ("access-control-allow-methods", &["PUT"]),
            ("access-control-allow-headers", &[asking[2].1]),
            ("access-control-allow-credentials", &[]),
            ("access-control-max-age", &["0"]),
            ("cache-control", &["no-store"]),
        ] {
            assert_eq!(lines(&response, name), expected, "{name}");
        }
        let response = gateway.post(&asking[..1], INPUT).await;
        assert_eq!(response.status(), 502);
        assert_eq!(lines(&response, "access-control-allow-origin"), ["*"]);
        assert_eq!(
            gateway
                .send("OPTIONS", "/", &asking[..1], "")
                .await
                .status(),
            502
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

/// On one thread, the server has closed the connection before hyper first looks at it.
#[tokio::test]
async fn a_request_that_was_never_written_can_be_retried() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let client = Client::new(&format!("http://{}", listener.local_addr().unwrap())).unwrap();
    listener.set_nonblocking(true).unwrap();
    let input = client::input("Hi");
    let mut call = Box::pin(client.run(&input));
    assert!(futures_util::FutureExt::now_or_never(&mut call).is_none());
    listener.set_nonblocking(false).unwrap();
    let (mut socket, _) = listener.accept().unwrap();
    socket.shutdown(std::net::Shutdown::Write).unwrap();

    let error = soon(call).await.unwrap_err();
    let mut received = Vec::new();
    socket
        .set_read_timeout(Some(Duration::from_millis(200)))
        .unwrap();
    let _ = std::io::Read::read_to_end(&mut socket, &mut received);
    assert_eq!(
        (error.kind(), received.len()),
        (client::ErrorKind::Connect, 0),
        "{error:#}"
    );
}

#[tokio::test]
async fn an_unused_connection_is_given_up_before_the_upstream_closes_it() {
    for (flags, is_reused) in [(&[][..], false), (&["--upstream-idle-timeout=1h"], true)] {
        let pair = Pair::start(flags).await;
        let upstream = async {
            let mut call = pair.upstream.call().await;
            call.write("HTTP/1.1 204 X\r\n\r\n").await;
            call
        };
        let mut first = tokio::join!(pair.gateway.post(&[], INPUT), upstream).1;
        // gunicorn closes its own after two seconds.
        tokio::time::sleep(Duration::from_millis(1500)).await;
        let was_reused = tokio::select! {
            _ = pair.gateway.post(&[], INPUT) => panic!("nothing has answered"),
            Ok(_) = first.socket.read_u8() => true,
            _ = pair.upstream.call() => false,
        };
        assert_eq!(was_reused, is_reused);
    }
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

async fn the_cookie_that_a_run_sets_owns_it_too(flags: &[&str]) {
    let pair = Pair::start(&[&["--resumable", "--identity-cookie=id"], flags].concat()).await;
    for (before, set, after, status) in [
        (
            "id=a.1",
            "id=a.2; path=/; Max-Age=1209600; httponly",
            "id=a.2",
            200,
        ),
        (
            "theme=dark",
            "id=b; Expires=Wed, 21-Oct-2099 07:28:00 GMT",
            "id=b",
            200,
        ),
        ("id=c.1", "other=c.2", "id=c.2", 404),
        (
            "id=d",
            "id=null; expires=Thu, 01 Jan 1970 00:00:00 GMT",
            "id=null",
            404,
        ),
        (
            "id=f",
            "id=x; expires=Thu, 01 Jan 1970 00:00:00 UTC",
            "id=x",
            404,
        ),
        ("id=g", "id=\"\"; Path=/", "id=\"\"", 404),
        ("id=e", "id=gone; Max-Age=0", "id=gone", 404),
    ] {
        let (before, after) = ([("cookie", before)], [("cookie", after)]);
        let head = [("content-type", SSE), ("set-cookie", set)];
        let run = location(&pair.exchange(&before, (200, &head), sse(&RUN)).await);
        assert_eq!(pair.gateway.rejoin(&run, 0, &before).await.status(), 200);
        assert_eq!(
            pair.gateway.rejoin(&run, 0, &after).await.status(),
            status,
            "{set}"
        );
        assert_eq!(
            pair.gateway
                .rejoin(&run, 0, &[("cookie", "id=x")])
                .await
                .status(),
            404
        );
        if status == 200 {
            assert_eq!(location(&pair.gateway.post(&after, INPUT).await), run);
            assert_eq!(pair.gateway.cancel(&run, &after).await, 202);
        }
    }
}

#[tokio::test]
async fn a_new_cookie_owns_a_run_in_memory() {
    the_cookie_that_a_run_sets_owns_it_too(&[]).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_new_cookie_owns_a_run_in_redis() {
    let redis = crate::stores::Redis::start().await;
    the_cookie_that_a_run_sets_owns_it_too(&["--store", &redis.url()]).await;
    for key in redis.query::<Vec<String>>(&["KEYS", "*"]) {
        assert!(redis.query::<i64>(&["PTTL", &key]) > 0, "{key} must expire");
    }
}

#[tokio::test]
async fn a_run_with_an_unusual_input_is_known_by_its_first_event() {
    let wrapped = format!(r#"{{"method":"run","body":{INPUT}}}"#);
    for flags in MODES {
        let pair = Pair::start(flags).await;
        for input in ["{}", r#"{"thread_id":"t","forwarded_props":{}}"#, &wrapped] {
            let head = [("content-type", SSE)];
            let upstream = async {
                pair.upstream
                    .call()
                    .await
                    .answer(200, &head, sse(&RUN))
                    .await
            };
            let (response, ()) = tokio::join!(pair.gateway.post(&[], input), upstream);
            let is_relayed = response.headers().contains_key("x-accel-buffering");
            assert_eq!(
                is_relayed,
                input != wrapped || !flags.contains(&"--strict"),
                "{input} with {flags:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_page_can_learn_from_a_proxy_that_the_agent_is_down() {
    let pair = Pair::start(&[]).await;
    let asking = [
        ("origin", "https://app.example.test"),
        ("access-control-request-method", "POST"),
    ];
    for (method, status) in [("OPTIONS", 204), ("POST", 502)] {
        let upstream = async { pair.upstream.call().await.answer(502, &[], "").await };
        let (response, ()) = tokio::join!(pair.gateway.send(method, "/", &asking, INPUT), upstream);
        assert_eq!(response.status(), status);
        assert_eq!(lines(&response, "access-control-allow-origin"), ["*"]);
    }
}
