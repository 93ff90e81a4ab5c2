//! `--route`, for several agents.

use crate::process::{Gateway, Process, program};
use crate::support::*;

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
async fn a_redirect_to_the_upstream_itself_leads_back_through_the_gateway() {
    let (upstream, other) = (Upstream::start().await, Upstream::start().await);
    let route = format!("/a={}/v1?key=secret", upstream.url);
    let gateway = Gateway::start(&other.url, &["--route", &route]).await;
    for (asked, target, expected) in [
        (
            "/a/chat",
            "/v1/chat/?key=secret&x=1#end",
            Some("./../a/chat/?x=1#end"),
        ),
        ("/a", "/v1/login?key=secret", Some("./a/login")),
        ("/a/chat", "/v1", Some("./../a/")),
        // No path on the gateway leads to these.
        ("/a", "/v1/", None),
        ("/a", "/v10", None),
        ("/a", "/login", None),
    ] {
        let target = format!("{}{target}", upstream.url);
        let (response, ()) = tokio::join!(gateway.send("GET", asked, &[], ""), async {
            let call = upstream.call().await;
            call.answer(307, &[("location", &target)], "").await;
        });
        assert_eq!(lines(&response, "location"), [expected.unwrap_or(&target)]);
    }
}
