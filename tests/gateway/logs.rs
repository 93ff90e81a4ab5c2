//! What the log holds, and what it never does.

use serde_json::Value;

use crate::support::*;

#[tokio::test]
async fn the_log_has_no_content_and_no_credentials() {
    let pair = Pair::start(&["--log-requests"]).await;
    let headers = [("authorization", "Bearer SECRET"), ("cookie", "a=SECRET")];
    let input = r#"{"runId":"r","state":"SECRET"}"#;
    let faults = [
        r#"{"type":"CUSTOM","name":"a","value":"SECRET","timestamp":"SECRET"}"#,
        r#"{"type":"TEXT_MESSAGE_CONTENT","messageId":"m","delta":"SECRET"}"#,
        r#"{"type":"RUN_ERROR","message":"SECRET"}"#,
        "SECRET",
    ];
    for fault in faults {
        let upstream = async {
            let head = [("content-type", SSE), ("set-cookie", "a=SECRET")];
            let call = pair.upstream.call().await;
            call.answer(200, &head, sse(&[STARTED, fault])).await;
        };
        let client = (pair.gateway).send("POST", "/agent?key=SECRET", &headers, input);
        whole(tokio::join!(client, upstream).0).await;
    }
    let log = || pair.gateway.process.log();
    eventually(async || log().matches("ended outcome=").count() == faults.len()).await;
    assert!(log().contains("path=\"/agent\" status=200"));
    assert!(!log().contains("SECRET"), "{}", log());
}

#[tokio::test]
async fn the_log_can_be_json_and_names_a_rejoin() {
    let pair = Pair::start(&["--log-format=json", "--resumable", "--admin-listen=0"]).await;
    pair.gateway.process.says("health and metrics on").await;
    let run = location(
        &pair
            .exchange(&[], (200, &[("content-type", SSE)]), sse(&RUN))
            .await,
    );
    pair.gateway.rejoin(&run, 2, &[]).await;
    pair.gateway.process.says("rejoined").await;
    let log = pair.gateway.process.log();
    let [first, admin, line] = log.lines().collect::<Vec<_>>()[..] else {
        panic!("{log}")
    };
    let [admin, line]: [Value; 2] = [admin, line].map(|it| serde_json::from_str(it).unwrap());
    assert!(
        admin["message"]
            .as_str()
            .unwrap()
            .contains("http://127.0.0.1:")
    );
    assert!(
        first.starts_with("listening on") && line["after"] == 2 && line["level"] == "INFO",
        "{log}"
    );
    assert!(line["id"] == "r" && line["timestamp"].is_string(), "{log}");
}
