//! Events through the gateway, from either encoding to either.

use std::io::Write;

use http_body_util::{BodyExt, Full};

use crate::support::*;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test]
async fn every_form_converts_to_both() {
    let pair = Pair::strict(&[]).await;
    let (text, binary) = (sse(&RUN).into_bytes(), frames(&RUN).to_vec());
    let crlf = format!("\u{feff}: hello\n\nid: 1\n{}", sse(&RUN)).replace('\n', "\r\n");
    let forms = [
        (SSE, "identity", text.clone()),
        (SSE, "identity", crlf.into_bytes()),
        (SSE, "gzip", gzip(&text)),
        (PROTOBUF, "identity", binary.clone()),
        (PROTOBUF, "gzip", gzip(&binary)),
    ];
    for (media_type, coding, body) in forms {
        let headers = [("content-type", media_type), ("content-encoding", coding)];
        for (accept, expected) in [(SSE, &text), (PROTOBUF, &binary)] {
            let asked = [("accept", accept)];
            let response = pair.exchange(&asked, (200, &headers), &body).await;
            assert_eq!(lines(&response, "content-type"), [accept]);
            assert!(lines(&response, "content-encoding").is_empty());
            assert_eq!(response.body(), expected, "{headers:?}");
        }
    }
}

#[tokio::test]
async fn sse_under_another_name_is_converted() {
    let pair = Pair::strict(&[]).await;
    let plain = &[("content-type", "text/plain")][..];
    for (headers, lead) in [
        (&[][..], ""),
        (plain, ""),
        (plain, "\u{feff}"),
        (plain, "\r\n\n"),
    ] {
        let upstream = async {
            let mut call = pair.upstream.call().await;
            call.begin(201, headers).await;
            for piece in format!("{lead}{}", sse(&RUN)).as_bytes().chunks(2) {
                call.send(piece).await;
            }
            call.end().await;
        };
        let client = pair.gateway.post(&[("accept", PROTOBUF)], INPUT);
        let response = whole(tokio::join!(client, upstream).0).await;
        assert_eq!(response.status(), 200);
        assert_eq!(response.body(), &frames(&RUN));
    }
    let late = "\n".repeat(100) + "data: {}";
    for text in ["", "dat", "database is down", "\u{feff}\n{}", &late] {
        assert_eq!(pair.exchange(&[], (200, &[]), text).await.body(), text);
    }
}

#[tokio::test]
async fn real_traces_become_the_official_encoders_bytes() {
    let pair = Pair::strict(&[]).await;
    for name in ["langgraph-raw", "langgraph-tools", "pydanticai-tools"] {
        let path = format!("{}/corpus/traces/{name}", env!("CARGO_MANIFEST_DIR"));
        let trace = std::fs::read(format!("{path}.sse")).unwrap();
        let (accept, head) = ([("accept", PROTOBUF)], [("content-type", SSE)]);
        let response = pair.exchange(&accept, (200, &head), trace).await;
        assert!(response.body() == &std::fs::read(format!("{path}.bin")).unwrap());
    }
}

const NEWER: [&str; 8] = [
    r#"{"type":"RUN_STARTED","threadId":"t","runId":"r","protocolVersion":"1.7"}"#,
    r#"{"type":"HOLOGRAM","depth":[1,null,{"z":1,"a":2}]}"#,
    r#"{"type":"TEXT_MESSAGE_CHUNK","messageId":"m","delta":"a","mood":"glad"}"#,
    r#"{"type":"TEXT_MESSAGE_CHUNK","delta":""}"#,
    r#"{"type":"STATE_SNAPSHOT","snapshot":[9007199254740993,-123456789012345678901234567890]}"#,
    r#"{"type":"STATE_DELTA","delta":[{"op":"add","path":"/0","value":null,"note":1},{"op":"swap"}]}"#,
    r#"{"type":"MESSAGES_SNAPSHOT","messages":[{"id":"a","role":"oracle"}],"metadata":{}}"#,
    r#"{"type":"RUN_FINISHED","threadId":"t","runId":"r","outcome":{"type":"deferred"}}"#,
];

#[tokio::test]
async fn sse_to_sse_loses_nothing_and_warns_of_nothing() {
    let mut pair = Pair::strict(&[]).await;
    let head = [("content-type", SSE)];
    let response = pair.exchange(&[], (200, &head), sse(&NEWER)).await;
    assert_eq!(response.body(), &sse(&NEWER));
    pair.gateway.process.terminate().await;
    pair.gateway.process.exit().await;
    pair.gateway.process.says("draining").await;
    assert_eq!(pair.gateway.process.log().lines().count(), 2);
}

#[tokio::test]
async fn retired_shapes_are_translated() {
    let thinking = [
        STARTED,
        r#"{"type":"THINKING_START"}"#,
        r#"{"type":"THINKING_END"}"#,
        r#"{"type":"RUN_FINISHED","threadId":"t","runId":"r","result":null}"#,
    ];
    let seen = Pair::strict(&[]).await.relay(SSE, sse(&thinking)).await;
    assert_eq!(seen[1]["type"], "REASONING_START");
    assert_eq!(seen[2]["type"], "REASONING_END");
    assert_eq!(seen[3..], values(&[FINISHED]));
}

#[tokio::test]
async fn repairs_are_opt_in() {
    let snake_case = r#"{"type":"RUN_STARTED","thread_id":"t","run_id":"r","timestamp":null}"#;
    let stream = sse(&[snake_case, FINISHED, "[DONE]"]);
    let seen = Pair::strict(&[]).await.relay(SSE, &stream).await;
    fails_after(&seen, &[], "upstream_malformed");
    let seen = Pair::strict(&["--repair"]).await.relay(SSE, &stream).await;
    assert_eq!(seen, values(&[STARTED, FINISHED]));
}

#[tokio::test]
async fn a_trace_with_nulls_reaches_every_client_through_a_default_gateway() {
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/corpus/traces/pydanticai0110-nulls"
    );
    let [text, binary] = ["sse", "bin"].map(|it| std::fs::read(format!("{path}.{it}")).unwrap());
    let head = [("content-type", SSE)];
    for flags in [&[][..], &["--resumable"], &["--repair"]] {
        let pair = Pair::start(flags).await;
        let standard = pair
            .exchange(&[("accept", PROTOBUF)], (200, &head), &text)
            .await;
        assert!(standard.body() == &binary, "{flags:?}");
        assert!(pair.relay(EXACT, &text).await == pair.relay(SSE, &text).await);
    }
}

#[tokio::test]
async fn raw_is_stripped_on_request() {
    let copied = r#"{"type":"RUN_STARTED","threadId":"t","runId":"r","rawEvent":{"a":1}}"#;
    let stream = [copied, r#"{"type":"RAW","event":1}"#, FINISHED];
    let seen = Pair::strict(&[]).await.relay(SSE, sse(&stream)).await;
    assert_eq!(seen, values(&stream));
    let pair = Pair::strict(&["--strip-raw"]).await;
    let seen = pair.relay(SSE, sse(&stream)).await;
    assert_eq!(seen, values(&[STARTED, FINISHED]));
}

#[tokio::test]
async fn each_event_is_passed_on_at_once_even_in_gzip() {
    let pair = Pair::strict(&["--gzip"]).await;
    let (response, mut call) = pair.open(&[("accept-encoding", "gzip")], &[]).await;
    assert_eq!(lines(&response, "content-encoding"), ["gzip"]);
    let mut stream = Stream::of(response).await;
    for event in RUN {
        call.send(sse(&[event])).await;
        stream.expect(&[event]).await;
    }
    call.end().await;
    assert_eq!(stream.next().await, None);
}

#[tokio::test]
async fn a_silent_upstream_is_covered_by_keep_alives() {
    let pair = Pair::strict(&["--keep-alive", "20ms"]).await;
    for accept in [SSE, PROTOBUF] {
        let (response, mut call) = pair.open(&[("accept", accept)], &[STARTED]).await;
        let ((head, mut body), mut seen) = (response.into_parts(), Vec::new());
        while String::from_utf8_lossy(&seen).matches("keep-alive").count() < 3 {
            let frame = soon(body.frame()).await.unwrap().unwrap();
            seen.extend(frame.into_data().unwrap());
        }
        call.send(sse(&[FINISHED])).await;
        call.end().await;
        seen.extend(soon(body.collect()).await.unwrap().to_bytes());
        let response = http::Response::from_parts(head, Full::new(bytes::Bytes::from(seen)));
        assert_eq!(events(response).await, values(&[STARTED, FINISHED]));
    }
}

/// The body that the agent gets for an answer to `id`, and the outcome that its signal then has.
async fn answer_and_ask_again(pair: &Pair, id: &str, signal: &str) -> (String, serde_json::Value) {
    let entry = format!(r#"{{"interruptId":"{id}","status":"resolved","payload":1.0}}"#);
    let input = format!(r#"{{"runId":"r","resume":[{entry}]}}"#);
    let upstream = async {
        let call = pair.upstream.call().await;
        let body = String::from_utf8(call.body.clone()).unwrap();
        let stream = sse(&[STARTED, signal, FINISHED]);
        call.answer(200, &[("content-type", SSE)], stream).await;
        body.replace(&input, "unchanged")
    };
    let (response, body) = tokio::join!(pair.gateway.post(&[], &input), upstream);
    let mut seen = events(response).await;
    assert_eq!(seen[..2], values(&[STARTED, signal]));
    (body, seen[2]["outcome"].take())
}

#[tokio::test]
async fn only_an_answer_to_a_translated_interrupt_is_translated() {
    const HEX: &str = "cc43ff2f4f7f59207b9f94e0d952ed1b";
    let signal = r#"{"type":"CUSTOM","name":"on_interrupt","value":"Sure?"}"#;
    let with_id = signal.replace('}', &format!(r#","rawEvent":{{"id":"{HEX}"}}}}"#));
    let legacy = r#"{"runId":"r","forwardedProps":{"command":{"resume":1.0}}}"#;
    let (plain, pair) = (
        Pair::strict(&[]).await,
        Pair::strict(&["--legacy-interrupts"]).await,
    );
    for (native, signal) in [
        ("int-call_1", signal),
        ("r-interrupt-1", signal),
        (HEX, &with_id),
    ] {
        let (body, outcome) = answer_and_ask_again(&pair, native, signal).await;
        assert_eq!(body, "unchanged");
        let id = outcome["interrupts"][0]["id"].as_str().unwrap();
        assert_eq!(answer_and_ask_again(&pair, id, signal).await.0, legacy);
        let (body, outcome) = answer_and_ask_again(&plain, id, signal).await;
        assert_eq!((&*body, outcome.is_null()), ("unchanged", true));
    }
}
