use agui_wire::server::Options;

use crate::support::*;

#[tokio::test]
async fn protobuf_is_answered_whenever_accept_admits_it() {
    let cases: &[(&[&str], &str)] = &[
        (&[], SSE),
        (&[""], SSE),
        (&[SSE], SSE),
        (&["application/json"], SSE),
        (&["text/*"], SSE),
        (&[PROTOBUF], PROTOBUF),
        (&["*/*"], PROTOBUF),
        (&["application/*;q=0.1"], PROTOBUF),
        (&["Application/VND.AG-UI.Event+Proto"], PROTOBUF),
        (&[SSE, PROTOBUF], PROTOBUF),
        (&["text/event-stream;q=1, @;q=0.001"], PROTOBUF),
        (&["@;q=0"], SSE),
        (&["@ ; Q=0.000, */*"], SSE),
        (&["*/*", "@;q=0"], SSE),
        (&["application/*;q=0, */*"], SSE),
        (&["*/*;q=0, @"], PROTOBUF),
        (&["@;q=lots"], SSE),
        (&["@2"], SSE),
        (&["text/plain;note=\"a\\\",*/*,b\""], SSE),
        (&["text/html, *; q=.2, */*; q=.2"], PROTOBUF),
    ];
    for (lines, expected) in cases {
        let lines: Vec<_> = lines.iter().map(|it| it.replace('@', PROTOBUF)).collect();
        let headers: Vec<_> = lines.iter().map(|line| ("accept", &**line)).collect();
        let response = respond(Options::default(), &headers, hello).await;
        assert_eq!(response.headers()["content-type"], *expected, "{lines:?}");
        assert_eq!(read(response).await.finished().tags(), HELLO);
    }
}

#[tokio::test]
async fn a_stream_tells_proxies_to_leave_it_alone() {
    let response = respond(Options::default(), &[("accept-encoding", "gzip")], hello).await;
    let headers = response.headers();
    assert_eq!(response.status(), 200);
    assert_eq!(headers["vary"], "Accept");
    assert_eq!(headers["cache-control"], "no-cache, no-transform");
    assert_eq!(headers["x-accel-buffering"], "no");
    assert_eq!(headers.get("content-encoding"), None, "gzip is opt-in");
}

#[tokio::test]
async fn gzip_goes_only_to_those_who_accept_it() {
    for (accepted, is_gzip) in [
        ("gzip", true),
        ("br, GZIP;q=0.5", true),
        ("*", true),
        ("*, gzip;q=0", false),
        ("identity", false),
        ("", false),
    ] {
        let options = Options::default().with_gzip(true);
        let response = respond(options, &[("accept-encoding", accepted)], hello).await;
        let headers = response.headers();
        assert_eq!(
            headers.contains_key("content-encoding"),
            is_gzip,
            "{accepted}"
        );
        assert_eq!(headers["vary"], "Accept, Accept-Encoding");
        assert_eq!(read(response).await.finished().tags(), HELLO);
    }
}
