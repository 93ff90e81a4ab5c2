//! A page on another origin can read that the agent is down.

use crate::process::Gateway;
use crate::support::*;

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

#[tokio::test]
async fn a_page_reads_a_run_that_a_backend_began_if_the_agent_allows_its_origin() {
    const PAGE: &str = "https://app.example.test";
    let allowed = [
        ("access-control-allow-origin", PAGE),
        ("access-control-allow-credentials", "true"),
    ];
    let pair = Pair::start(&["--threads", "--store=memory"]).await;
    let head = (200, &[("content-type", SSE)][..]);
    let run = location(&pair.exchange(&[], head, sse(&RUN)).await);
    let (cancel, unknown) = (format!("{run}/cancel"), "/agui-runs/x");
    for (method, path, body, status) in [
        ("OPTIONS", &*run, "", 204),
        ("GET", &run, "", 200),
        ("POST", &cancel, "", 202),
        ("POST", "/", INPUT, 200),
        ("POST", "/connect", INPUT, 200),
        ("POST", "/connect", r#"{"threadId":"new"}"#, 404),
        ("GET", unknown, "", 404),
    ] {
        for (answer, policy) in [(200, &allowed[..]), (400, &[])] {
            let page = [("origin", PAGE), ("content-type", "application/json")];
            let (response, ()) =
                tokio::join!(pair.gateway.send(method, path, &page, body), async {
                    let call = pair.upstream.call().await;
                    assert_eq!(call.line(), "OPTIONS / HTTP/1.1");
                    assert_eq!(call.header("origin"), [PAGE]);
                    call.answer(answer, policy, "").await;
                });
            assert_eq!(response.status(), status);
            let seen = allowed.map(|(name, _)| lines(&response, name).concat());
            let expected = match (answer, status) {
                (200, _) => [PAGE, "true"],
                // A refusal tells nothing of any run.
                (_, 404) => ["*", ""],
                _ => ["", ""],
            };
            assert_eq!(seen, expected, "{method} {path}");
        }
    }

    // The gateway's stand-in for the agent's preflight opens no run to any page.
    let Pair {
        upstream, gateway, ..
    } = pair;
    drop(upstream);
    let response = gateway.rejoin(&run, 0, &[("origin", PAGE)]).await;
    assert_eq!(response.status(), 200);
    assert!(lines(&response, "access-control-allow-origin").is_empty());
}
