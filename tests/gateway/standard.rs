//! What a client of the standard protobuf binding gets for what that cannot carry.

use http_body_util::Full;

use crate::support::*;

#[tokio::test]
async fn an_integer_that_would_be_rounded_ends_the_run_with_its_path_and_the_cure() {
    for flags in MODES {
        let pair = Pair::start(flags).await;
        let seen = pair.relay(PROTOBUF, sse(&LONG_IDS)).await;
        let message = fails_after(&seen, &[STARTED], "unrepresentable");
        for part in ["/snapshot/channel", "--lossy", EXACT, SSE] {
            assert!(message.contains(part), "{message}");
        }
    }
}

#[tokio::test]
async fn lossy_rounds_it_with_a_warning() {
    for flags in MODES {
        let pair = Pair::start(&[flags, &["--lossy"]].concat()).await;
        let (response, call) = pair.open(&[("accept", PROTOBUF)], &LONG_IDS).await;
        // An agent of ours would refuse to round, if it were asked for the standard binding.
        assert_eq!(call.header("accept"), [SSE]);
        call.end().await;
        let seen = events(response).await;
        assert_eq!(seen.len(), LONG_IDS.len());
        assert_eq!(seen[2]["delta"][0]["value"], -9007199254740992_i64);
        pair.gateway.process.says("rounded an integer").await;

        let exact = pair.relay(EXACT, sse(&LONG_IDS)).await;
        assert_eq!(exact, values(&LONG_IDS));
    }
}

#[tokio::test]
async fn a_stored_run_stays_whole_for_other_readers() {
    let (pair, head) = (Pair::start(&["--resumable"]).await, [("content-type", SSE)]);
    let standard = [("accept", PROTOBUF), ADA[1]];
    let first = pair.exchange(&standard, (200, &head), sse(&LONG_IDS)).await;
    let run = location(&first);
    fails_after(
        &events(first.map(Full::new)).await,
        &[STARTED],
        "unrepresentable",
    );
    for accept in [SSE, EXACT] {
        let rejoined = pair.gateway.rejoin(&run, 0, &[("accept", accept)]).await;
        assert_eq!(events(rejoined).await, values(&LONG_IDS));
    }
    let rest = pair.gateway.rejoin(&run, 2, &standard).await;
    fails_after(&events(rest).await, &[], "unrepresentable");
    let rest = pair.gateway.rejoin(&run, 3, &standard).await;
    assert_eq!(events(rest).await, values(&[FINISHED]));
}

#[tokio::test]
async fn the_error_names_the_event_by_its_number_in_the_run() {
    let stream = sse(&[STARTED, OPENED, CLOSED, LONG_IDS[1], FINISHED]);
    let (head, standard) = ([("content-type", SSE)], [("accept", PROTOBUF), ADA[1]]);
    for flags in [&["--resumable"][..], &["--resumable", "--strict"]] {
        let pair = Pair::start(flags).await;
        let run = location(&pair.exchange(&standard, (200, &head), stream.clone()).await);
        for after in 0..=3 {
            let seen = events(pair.gateway.rejoin(&run, after, &standard).await).await;
            let message = fails_after(
                &seen,
                &[STARTED, OPENED, CLOSED][after..],
                "unrepresentable",
            );
            assert!(message.contains("event 4 (STATE_SNAPSHOT)"), "{message}");
        }
    }
}

#[tokio::test]
async fn half_a_surrogate_pair_is_not_replaced_in_silence() {
    let half = r#"{"type":"TEXT_MESSAGE_CONTENT","messageId":"m","delta":"a\ud83d"}"#;
    for accept in [PROTOBUF, EXACT] {
        let pair = Pair::start(&[]).await;
        let stream = sse(&[STARTED, OPENED, half, CLOSED, FINISHED]);
        assert_eq!(pair.relay(accept, stream).await[2]["delta"], "a\u{fffd}");
        pair.gateway.process.says("half of a surrogate pair").await;
    }
}

#[tokio::test]
async fn a_malformed_event_ends_the_run() {
    let oversized = format!(
        r#"{{"type":"CUSTOM","name":"a","value":"{}"}}"#,
        "x".repeat(2000)
    );
    for flags in MODES {
        let pair = Pair::start(&[flags, &["--lossy", "--max-event-size=1kB"]].concat()).await;
        for (event, cause) in [
            (
                r#"{"type":"STATE_DELTA","delta":[{"op":"replace","path":"/count","value":2},{"op":"replace","path":"/selected"}]}"#,
                "value",
            ),
            (r#"{"type":"STEP_STARTED"}"#, "stepName"),
            (
                r#"{"type":"TEXT_MESSAGE_START","messageId":"m","name":5}"#,
                "name",
            ),
            (
                r#"{"type":"RUN_FINISHED","threadId":"t","runId":"r","outcome":"interrupt"}"#,
                "outcome",
            ),
            (r#"{"type":"RUN_ERROR","error":{}}"#, "message"),
            (r#"{"kind":"token"}"#, "type"),
            ("oops", "JSON"),
            (&oversized, "limit"),
        ] {
            let seen = pair.relay(PROTOBUF, sse(&[STARTED, event, FINISHED])).await;
            let message = fails_after(&seen, &[STARTED], "upstream_malformed");
            assert!(message.contains(cause), "{message} with {flags:?}");
        }
    }
}

#[tokio::test]
async fn unknown_material_is_stripped_and_logged() {
    let newer = OPENED.replace('}', r#","mood":"glad","level":9007199254740993}"#);
    let stream = sse(&[STARTED, r#"{"type":"HOLOGRAM"}"#, &newer, CLOSED, FINISHED]);
    for flags in MODES {
        let pair = Pair::start(flags).await;
        let mut seen = pair.relay(PROTOBUF, &stream).await;
        if flags.contains(&"--resumable") {
            assert_eq!(seen.remove(1)["source"], "agui-wire.placeholder");
        }
        assert_eq!(seen, values(&[STARTED, OPENED, CLOSED, FINISHED]));
        for lost in ["`HOLOGRAM`", "`mood`"] {
            pair.gateway.process.says(lost).await;
        }
    }
}

#[tokio::test]
async fn a_transparent_gateway_leaves_out_only_what_says_nothing() {
    // What stands between two bars is left out.
    let events_with_nulls = [
        r#"{"type":"RUN_STARTED",|"timestamp":null,|"threadId":"t","runId":"r"|,"input":null|}"#,
        r#"{"type":"TEXT_MESSAGE_START","messageId":"m"|,"role":null,"name":null|}"#,
        r#"{"type":"TEXT_MESSAGE_CONTENT",|"timestamp":null,"rawEvent":null,|"messageId":"m","delta":"Hi"}"#,
        r#"{"type":"MESSAGES_SNAPSHOT","messages":[{"id":"m","role":"assistant"|,"content":null|}]}"#,
        FINISHED,
    ];
    let sound = events_with_nulls.map(|it| String::from_iter(it.split('|').step_by(2)));
    let sound = values(&sound.each_ref().map(String::as_str));
    let heartbeats = sse(&["{}", ""]);
    let stream = events_with_nulls.map(|it| format!("{heartbeats}data: {it}\n\n"));
    let stream = stream.concat().replace('|', "") + &heartbeats + &sse(&["[DONE]"]);
    let (head, standard) = ([("content-type", SSE)], [("accept", PROTOBUF)]);
    assert_eq!(Pair::start(&[]).await.relay(PROTOBUF, &stream).await, sound);

    // An unknown event before the run has no frame, and so does not count.
    let (pair, stream) = (
        Pair::start(&["--resumable"]).await,
        sse(&[r#"{"type":"QUEUED"}"#]) + &stream,
    );
    let run = location(&pair.exchange(&standard, (200, &head), stream).await);
    for after in 0..=sound.len() {
        assert_eq!(
            events(pair.gateway.rejoin(&run, after, &standard).await).await,
            sound[after..]
        );
    }
}
