//! Which answers are runs, and in which format, whatever their headers say.

use agui_wire::WarningKind;
use agui_wire::client::{self, Client};

use crate::support::*;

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
