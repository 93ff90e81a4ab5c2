//! Real clients, each with an agent of its own kind, with and without a transparent gateway.

use serde_json::Value;
use tokio::process::Command;

use crate::process::{Gateway, Process};
use crate::support::soon;

fn node(pair: &str) -> Command {
    let mut node = Command::new("node");
    node.args(["interop/gateway/clients/main.mjs", pair]);
    node.current_dir(env!("CARGO_MANIFEST_DIR"))
        .kill_on_drop(true);
    node
}

/// The messages and the state with which the client ends.
async fn converse(pair: &str, url: &str) -> Value {
    let output = soon(node(pair).arg(url).output())
        .await
        .expect("node is installed");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let printed = String::from_utf8(output.stdout).unwrap();
    serde_json::from_str(printed.lines().last().unwrap()).unwrap()
}

async fn ends_the_same(pair: &str) {
    let agent = Process::start(&mut node(pair));
    let url = agent.says("listening on").await;
    let direct = converse(pair, &url).await;
    assert_eq!(
        direct["messages"]
            .to_string()
            .matches("It is 4 °C 🌊")
            .count(),
        2,
        "{direct}"
    );
    for more in [&[][..], &["--resumable", "--gzip"]] {
        let flags = [&["--keep-alive=10ms", "--log-requests"], more].concat();
        let gateway = Gateway::start(&url, &flags).await;
        assert_eq!(converse(pair, &gateway.url).await, direct, "{flags:?}");
        // So its runs were relayed, and did not merely pass through.
        gateway.process.says("ended outcome=\"success\"").await;
    }
}

#[tokio::test]
#[ignore = "needs Node and the packages of interop/gateway/clients"]
async fn the_official_client_before_1_0() {
    ends_the_same("ag-ui-0.0.42").await;
}

#[tokio::test]
#[ignore = "needs Node and the packages of interop/gateway/clients"]
async fn the_official_client() {
    ends_the_same("ag-ui-1.0.5").await;
}

#[tokio::test]
#[ignore = "needs Node and the packages of interop/gateway/clients"]
async fn tanstack_ai() {
    ends_the_same("tanstack").await;
}

#[tokio::test]
#[ignore = "needs Node and the packages of interop/gateway/clients"]
async fn copilotkit() {
    ends_the_same("copilotkit").await;
}
