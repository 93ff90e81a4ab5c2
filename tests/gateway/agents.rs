//! The real Python agents of examples/python, behind the gateway, read by the official client.

use serde_json::{Value, json};
use tokio::process::Command;

use crate::process::{Gateway, Process};
use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const BOOKED: &str = "You have ticket 1 to Bergen. God tur! 🚆 ";

async fn start(module: &str) -> (Process, String) {
    let mut uvicorn = Command::new(format!("{ROOT}/interop/.venv/bin/python"));
    (uvicorn.args([
        "-B",
        "-m",
        "uvicorn",
        "--port",
        "0",
        &format!("{module}:app"),
    ]))
    .current_dir(format!("{ROOT}/examples/python"));
    let process = Process::start(&mut uvicorn);
    let url = process.says("Uvicorn running on").await;
    (process, url)
}

/// What the official client saw in a scenario: always protobuf, and no cause for a warning.
async fn official(scenario: &str, gateway: &Gateway) -> Value {
    let mut node = Command::new("node");
    node.args(["interop/gateway/client.mjs", scenario, &gateway.url]);
    let output = soon(node.current_dir(ROOT).kill_on_drop(true).output()).await;
    let output = output.expect("node is installed");
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}");
    let seen: Value = serde_json::from_slice(&output.stdout).unwrap();
    let calls = list(&seen["calls"]).len();
    assert_eq!(seen["mediaTypes"], json!(vec![PROTOBUF; calls]));
    assert_eq!(seen["warnings"], json!([]));
    seen
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn last(value: &Value) -> &Value {
    list(value).last().unwrap()
}

#[tokio::test]
#[ignore = "needs Node, Python and their packages"]
async fn pydantic_ai_speaks_protobuf_and_outlives_a_silence() {
    let (_agent, url) = start("pydantic_agent").await;
    let gateway = Gateway::start(&url, &["--keep-alive", "100ms"]).await;
    let seen = official("run", &gateway).await;
    assert_eq!(last(&seen["messages"])["content"], BOOKED);
    let events = &seen["calls"][0];
    assert_eq!(last(events)["type"], "RUN_FINISHED");
    assert!((list(events).iter()).any(|event| event["source"] == "agui-wire.keep-alive"));
}

#[tokio::test]
#[ignore = "needs Node, Python and their packages"]
async fn repeating_the_post_gets_the_run_back_and_books_once() {
    let (_agent, url) = start("pydantic_agent").await;
    let gateway = Gateway::start(&url, &["--resumable", "--gzip"]).await;
    let seen = official("recover", &gateway).await;
    let (cut, whole) = (list(&seen["calls"][0]), list(&seen["calls"][2]));
    assert!(cut.len() < whole.len() && cut[0] == whole[0]);
    assert_eq!(whole.last().unwrap()["type"], "RUN_FINISHED");
    assert_eq!(last(&seen["messages"])["content"], BOOKED);

    let next = official("run", &gateway).await;
    assert_eq!(last(&next["messages"])["content"], BOOKED.replace('1', "2"));
    assert_eq!(list(&seen["messages"]).len(), list(&next["messages"]).len());
}

#[tokio::test]
#[ignore = "needs Python and its packages"]
async fn killing_the_agent_fails_its_run_and_refuses_the_next() {
    let (mut agent, url) = start("pydantic_agent").await;
    let gateway = Gateway::start(&url, &["--resumable"]).await;
    let input =
        r#"{"threadId":"t","runId":"r","messages":[{"id":"m","role":"user","content":"Go"}]}"#;
    let response = gateway.post(&[("accept", PROTOBUF)], input).await;
    let (run, mut stream) = (location(&response), Stream::of(response).await);
    assert_eq!(stream.next().await.unwrap()["type"], "RUN_STARTED");
    agent.kill().await;

    let rest = stream.rest().await;
    assert_eq!(rest.last().unwrap()["code"], "upstream_truncated");
    let rejoined = gateway.rejoin(&run, 1, &[("accept", PROTOBUF)]).await;
    assert_eq!(events(rejoined).await, rest);
    let next = input.replace("\"r\"", "\"next\"");
    assert_eq!(gateway.post(&[], &next).await.status(), 502);
}

#[tokio::test]
#[ignore = "needs Node, Python and their packages"]
async fn langgraph_gets_typed_interrupts() {
    let (_agent, url) = start("langgraph_agent").await;
    let untranslated = official("run", &Gateway::start(&url, &[]).await).await;
    let finished = last(&untranslated["calls"][0]);
    assert_eq!(finished["type"], "RUN_FINISHED");
    assert_ne!(finished["outcome"]["type"], "interrupt");

    for more in [&[][..], &["--strip-raw", "--resumable"]] {
        let gateway = Gateway::start(&url, &[&["--legacy-interrupts"], more].concat()).await;
        let seen = official("approve", &gateway).await;
        let outcome = &last(&seen["calls"][0])["outcome"];
        assert_eq!(outcome["type"], "interrupt");
        assert_eq!(list(&outcome["interrupts"]).len(), 1);
        assert!(outcome.to_string().contains("Refund order 7?"), "{outcome}");

        let resumed = &seen["calls"][1];
        let results = (list(resumed).iter()).filter(|event| event["type"] == "TOOL_CALL_RESULT");
        let results: Vec<_> = results.map(|event| &event["content"]).collect();
        assert_eq!(results, ["Order 7 is refunded."]);
        assert_eq!(last(resumed)["type"], "RUN_FINISHED");
        assert_ne!(last(resumed)["outcome"]["type"], "interrupt");
    }
}
