//! Upstreams that fail, and clients that leave or lag.

use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use crate::process::Gateway;
use crate::support::*;

const FAILED: &str = r#"{"type":"RUN_ERROR","message":"No credit","code":"quota"}"#;
const EARLIER: [&str; 2] = [
    r#"{"type":"RUN_STARTED","threadId":"t","runId":"earlier"}"#,
    r#"{"type":"RUN_FINISHED","threadId":"t","runId":"earlier"}"#,
];

#[tokio::test]
async fn an_unreachable_upstream_is_a_502_that_hides_its_address() {
    // Bound and not listening, so that nothing else can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let gateway = Gateway::start(&url, &[]).await;
    let response = whole(gateway.post(&[], INPUT).await).await;
    assert_eq!(response.status(), 502);
    assert!(!String::from_utf8_lossy(response.body()).contains("127.0.0.1"));
    gateway.process.says("cannot connect to 127.0.0.1").await;
}

#[tokio::test]
async fn an_upstream_with_no_readable_answer_is_a_502_and_is_not_called_again() {
    let pair = Pair::strict(&[]).await;
    let brotli = format!("HTTP/1.1 200 OK\r\ncontent-type: {SSE}\r\ncontent-encoding: br\r\n\r\n");
    for answer in ["", "HTTP/1.1 200 OK\r\ncont", "hello\r\n\r\n", &brotli] {
        let upstream = async { pair.upstream.call().await.write(answer).await };
        let (response, ()) = tokio::join!(pair.gateway.post(&[], INPUT), upstream);
        assert_eq!(response.status(), 502, "{answer}");
    }
    assert!(pair.upstream.is_left_alone().await);
}

#[tokio::test]
async fn a_silent_upstream_times_out() {
    let pair = Pair::strict(&["--upstream-timeout", "1s"]).await;
    let (response, call) = tokio::join!(pair.gateway.post(&[], INPUT), pair.upstream.call());
    assert_eq!(response.status(), 504);
    call.expect_hang_up().await;

    let (response, call) = pair.open(&[], &[STARTED]).await;
    fails_after(&events(response).await, &[STARTED], "upstream_timeout");
    call.expect_hang_up().await;
}

#[tokio::test]
async fn an_upstream_that_dies_at_any_byte_gives_a_run_error() {
    let (pair, stream) = (Pair::strict(&[]).await, sse(&RUN).into_bytes());
    for cut in 0..stream.len() {
        let accept = [SSE, PROTOBUF][cut % 2];
        let (response, mut call) = pair.open(&[("accept", accept)], &[]).await;
        call.send(&stream[..cut]).await;
        match cut % 3 {
            0 => call.end().await,
            _ => drop(call),
        }
        let whole = stream[..cut].windows(2).filter(|it| it == b"\n\n").count();
        fails_after(&events(response).await, &RUN[..whole], "upstream_truncated");
    }
}

#[tokio::test]
async fn a_break_after_a_run_fails_only_if_something_is_missing() {
    let pair = Pair::strict(&[]).await;
    let cut = async |before: &[&str], rest: &str| {
        let (response, mut call) = pair.open(&[], before).await;
        call.send(rest).await;
        drop(call);
        events(response).await
    };
    assert_eq!(cut(&RUN, "").await, values(&RUN));
    assert_eq!(cut(&[FAILED], "").await, values(&[FAILED]));
    fails_after(&cut(&EARLIER, "").await, &EARLIER, "upstream_truncated");
    fails_after(&cut(&RUN, "data: {\"ty").await, &RUN, "upstream_truncated");

    // An unknown member keeps an event as open JSON.
    let novel = |event: &str| event.replacen('{', r#"{"novel":1,"#, 1);
    let (requested, earlier) = (novel(STARTED), novel(EARLIER[0]));
    let (requested, earlier) = ([&requested, FINISHED], [&earlier, EARLIER[1]]);
    assert_eq!(cut(&requested, "").await, values(&requested));
    fails_after(&cut(&earlier, "").await, &earlier, "upstream_truncated");
}

#[tokio::test]
async fn every_legal_order_of_runs_is_passed_on() {
    let pair = Pair::strict(&[]).await;
    for stream in [
        vec![FAILED],
        vec![STARTED, OPENED, FAILED],
        vec![STARTED, FINISHED, FAILED],
        [&[FAILED][..], &EARLIER, &RUN].concat(),
        EARLIER.to_vec(),
    ] {
        for accept in [SSE, PROTOBUF] {
            assert_eq!(pair.relay(accept, sse(&stream)).await, values(&stream));
        }
    }
}

#[tokio::test]
async fn a_malformed_stream_ends_with_its_cause_and_the_upstream_expect_hang_up() {
    let pair = Pair::strict(&[]).await;
    let cases: [(&[&str], &str, &str); 7] = [
        (&[], OPENED, "RUN_STARTED"),
        (&[STARTED], "{\"type\":", "JSON"),
        (&[STARTED], r#"{"type":"STEP_STARTED"}"#, "stepName"),
        (&[STARTED], TOKEN, "`m`"),
        (&[STARTED, OPENED], FINISHED, "`m`"),
        (&RUN, OPENED, "RUN_FINISHED"),
        (&RUN, "[DONE]", "[DONE]"),
    ];
    for (before, fault, cause) in cases {
        let (response, call) = pair.open(&[], &[before, &[fault]].concat()).await;
        let message = fails_after(&events(response).await, before, "upstream_malformed");
        assert!(message.contains(cause), "{message}");
        call.expect_hang_up().await;
    }
}

#[tokio::test]
async fn nothing_follows_the_agents_own_error() {
    let pair = Pair::strict(&[]).await;
    let seen = pair.relay(SSE, sse(&[STARTED, FAILED, FINISHED])).await;
    assert_eq!(seen, values(&[STARTED, FAILED]));
    pair.gateway.process.says("out of order").await;
}

#[tokio::test]
async fn a_client_that_leaves_takes_the_upstream_request_with_it() {
    let pair = Pair::strict(&["--keep-alive", "0"]).await;
    let call = tokio::select! {
        _ = pair.gateway.post(&[], INPUT) => panic!("the upstream has not answered"),
        call = pair.upstream.call() => call,
    };
    call.expect_hang_up().await;

    for sent in [&[][..], &[STARTED, OPENED], &EARLIER] {
        let (response, call) = pair.open(&[], sent).await;
        Stream::of(response).await.expect(sent).await;
        call.expect_hang_up().await;
    }
}

#[tokio::test]
async fn a_slow_client_holds_the_upstream_back_and_misses_nothing() {
    let pair = Pair::strict(&[]).await;
    let (response, mut call) = pair.open(&[], &[STARTED]).await;
    let padding = "x".repeat(16 << 10);
    let event = |index: usize| format!(r#"{{"type":"CUSTOM","name":"{padding}","value":{index}}}"#);

    let mut sent = 0;
    let unwritten = 'filling: loop {
        let data = sse(&[&event(sent)]);
        let chunk = format!("{:x}\r\n{data}\r\n", data.len());
        let mut chunk = bytes::Bytes::from(chunk);
        sent += 1;
        assert!(sent < 8192, "128 MiB went into the gateway");
        while !chunk.is_empty() {
            let write = timeout(
                Duration::from_millis(500),
                call.socket.write_buf(&mut chunk),
            );
            let Ok(written) = write.await else {
                break 'filling chunk;
            };
            written.unwrap();
        }
    };
    let upstream = async {
        call.write(unwritten).await;
        call.send(sse(&[FINISHED])).await;
        call.end().await;
    };
    let (seen, ()) = tokio::join!(events(response), upstream);
    assert_eq!(seen.len(), sent + 2);
    assert!((0..sent).all(|index| seen[index + 1]["value"] == index));
}
