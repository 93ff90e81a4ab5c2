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
