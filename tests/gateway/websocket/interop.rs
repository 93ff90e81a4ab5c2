//! Chromium, Node's `ws` and nginx, each as a real process on loopback.

use std::time::Duration;

use axum::response::Html;
use axum::routing::{get, post};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::process::Command;

use super::*;
use crate::chromium::Chromium;
use crate::deployment::Nginx;
use crate::process::{Gateway, Process, program};

/// Its token is large enough to be sent in fragments, which part inside a character.
fn run() -> [String; 5] {
    [
        STARTED,
        OPENED,
        &token(&"潮".repeat(20_000)),
        CLOSED,
        FINISHED,
    ]
    .map(str::to_owned)
}

async fn serve(flags: &[&str]) -> (Process, String) {
    let recording = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&recording, run().join("\n")).unwrap();
    let mut program = program();
    program
        .args(["serve", "--listen=0", "--websocket"])
        .arg(recording.path());
    let process = Process::start(program.args(flags));
    let url = process.says("listening on").await;
    (process, url)
}

/// `seen` is what `read.mjs` gave for JSON, and then for protobuf.
fn assert_both_forms(seen: &[Value]) {
    for (seen, protocol) in [(&seen[0], ""), (&seen[1], "agui-wire.proto")] {
        assert_eq!(
            (&seen["protocol"], &seen["code"]),
            (&json!(protocol), &json!(4400))
        );
        let messages = seen["messages"].as_array().unwrap();
        assert_eq!(messages.len(), 10);
        for (message, expected) in messages.iter().zip(run().iter().cycle()) {
            let bytes: Vec<u8> = serde_json::from_value(message.clone()).unwrap_or_default();
            let event = match protocol {
                "" => Event::from_json(message.as_str().unwrap()),
                _ => Event::decode(&bytes),
            };
            let mut event = serde_json::to_value(event.unwrap()).unwrap();
            event.as_object_mut().unwrap().remove("protocolVersion");
            assert_eq!(event, values(&[expected])[0]);
        }
    }
}

#[tokio::test]
#[ignore = "needs Node and `npm ci` in interop/"]
async fn nodes_ws_reads_both_forms_from_the_server_and_the_gateway() {
    let (_agent, agent) = serve(&[]).await;
    let gateway = Gateway::start(&agent, &["--websocket", "--resumable"]).await;
    for url in [&agent, &gateway.url] {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/interop/websocket/node.mjs");
        let mut node = Command::new("node");
        node.args([script, &ws(url, "/ws"), "5"]).kill_on_drop(true);
        let output = soon(node.output()).await.unwrap();
        assert!(output.status.success(), "{output:?}");
        assert_both_forms(&serde_json::from_slice::<Vec<_>>(&output.stdout).unwrap());
    }
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn chromium_reads_both_forms_where_its_origin_is_allowed() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let (_agent, agent) = serve(&[]).await;
    let gateway = Gateway::start(&agent, &["--websocket", "--allow-origin", &origin]).await;
    let (allowed, forbidden) = (ws(&gateway.url, "/ws"), ws(&agent, "/ws"));
    let page = format!(
        "<script type=module>{}
        const sockets = [['{allowed}'], ['{allowed}', ['agui-wire.proto', 'bearer', encodeURIComponent('a+/=')]], ['{forbidden}']];
        const seen = await Promise.all(sockets.map((it) => read(new WebSocket(...it), 5)));
        await fetch('/report', {{ method: 'POST', body: JSON.stringify(seen) }});
        </script>",
        include_str!("../../../interop/websocket/read.mjs")
    );
    let (report, mut reports) = tokio::sync::mpsc::unbounded_channel();
    let app = axum::Router::new().route("/", get(Html(page))).route(
        "/report",
        post(async move |text: String| report.send(text).unwrap()),
    );
    tokio::spawn(axum::serve(listener, app).into_future());

    let chromium = Chromium::open(&origin);
    let seen: Vec<Value> = serde_json::from_str(&soon(reports.recv()).await.unwrap()).unwrap();
    chromium.close().await;
    assert_both_forms(&seen);
    assert_eq!(
        seen[2],
        json!({"protocol": "", "messages": [], "code": 1006})
    );
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn behind_nginx_only_pings_keep_a_silent_run_alive() {
    let survives = async |keep_alive| {
        let pair = pair(&["--keep-alive", keep_alive]).await;
        let page = "```nginx
            location / {
                proxy_pass http://127.0.0.1:8080;
                proxy_http_version 1.1;
                proxy_set_header Host $http_host;
                proxy_set_header Upgrade $http_upgrade;
                proxy_set_header Connection upgrade;
            }```";
        let nginx = Nginx::start(page, "proxy_read_timeout 2s;", &pair.gateway).await;
        let origin = format!("http://{}", nginx.address);
        let socket = Socket::open(&ws(&origin, "/ws"), &[("origin", &origin)]).await;
        let mut socket = socket.unwrap();
        let mut call = start(&pair, &mut socket, &RUN[..2]).await;
        tokio::time::sleep(Duration::from_secs(4)).await;
        call.send(sse(&RUN[2..])).await;
        let next = socket
            .stream
            .filter(|it| std::future::ready(!matches!(it, Ok(Message::Ping(_)))));
        matches!(soon(std::pin::pin!(next).next()).await, Some(Ok(Message::Text(text))) if text == TOKEN)
    };
    assert_eq!(
        tokio::join!(survives("200ms"), survives("0")),
        (true, false)
    );
}
