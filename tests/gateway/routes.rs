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
