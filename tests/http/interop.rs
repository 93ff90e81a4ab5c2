//! The official SDK, nginx and Chromium, each as a real process on loopback.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use agui_wire::Event;
use agui_wire::client::Client;
use agui_wire::codec::Format;
use agui_wire::server::{AgentService, Options, Run, RunRequest, Server};
use axum::response::Html;
use axum::routing::{get, post};
use bytes::Bytes;
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use tokio::time::sleep;

use crate::support::*;
use crate::traces::{items, relay};

const BINDINGS: [(&str, &str); 2] = [("sse", SSE), ("protobuf", PROTOBUF)];

fn node(script: &str) -> Command {
    let mut command = Command::new("node");
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("interop/http");
    command.arg(folder.join(script)).kill_on_drop(true);
    command
}

async fn official_client(address: SocketAddr, binding: &str) -> Value {
    let mut command = node("client.mjs");
    let output = command
        .args([&format!("http://{address}/"), binding])
        .output();
    let output = soon(output).await.expect("node is installed");
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

/// The events that the official client delivered, with no error and no warning.
#[track_caller]
fn delivered(seen: &Value) -> Vec<Value> {
    assert_eq!(
        (&seen["error"], &seen["warnings"]),
        (&Value::Null, &json!([]))
    );
    seen["events"].as_array().unwrap().clone()
}

/// Both sides print numbers as JavaScript does, so values can be compared.
fn values(events: &[Event<'_>]) -> Vec<Value> {
    let value = |event: &Event<'_>| serde_json::from_str(&event.to_json()).unwrap();
    events.iter().map(value).collect()
}

async fn events_of(recording: Bytes) -> Vec<Value> {
    values(
        &drain(items(Format::Sse, recording).into())
            .await
            .finished()
            .events,
    )
}

#[tokio::test]
#[ignore = "needs Node and `npm ci` in interop/"]
async fn the_official_client_reads_our_server() {
    for (path, gzip) in traces().zip([false, true].into_iter().cycle()) {
        let recording = Bytes::from(std::fs::read(&path).unwrap());
        let expected = events_of(recording.clone()).await;
        let agent = move |_, run| relay(items(Format::Sse, recording.clone()), run);
        let address = serve(Options::default().with_gzip(gzip), agent).await;
        for (binding, media_type) in BINDINGS {
            let seen = official_client(address, binding).await;
            assert_eq!(seen["headers"]["content-type"], media_type);
            assert_eq!(seen["headers"]["content-encoding"] == "gzip", gzip);
            let events = delivered(&seen);
            assert_eq!(events.len(), expected.len(), "{path:?} as {binding}");
            for (event, expected) in events.iter().zip(&expected) {
                assert_eq!(event, expected, "{path:?} as {binding}");
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs Node and `npm ci` in interop/"]
async fn the_official_client_learns_of_an_agent_that_dies() {
    let address = serve(Options::default(), |_, run: Run| async move {
        run.start().await?;
        run.text().await?.push("Hel").await?;
        Err("lost the model".into())
    });
    let address = address.await;
    for (binding, _) in BINDINGS {
        let seen = official_client(address, binding).await;
        assert_eq!(seen["events"][3]["type"], "RUN_ERROR", "{seen}");
    }
}

#[tokio::test]
#[ignore = "needs Node and `npm ci` in interop/"]
async fn our_client_reads_the_official_encoder() {
    // The official encoder has no frames for retired events.
    for path in traces().filter(|path| !path.ends_with("pydanticai0110-thinking.sse")) {
        let expected = events_of(std::fs::read(&path).unwrap().into()).await;
        let mut command = node("server.mjs");
        command
            .arg(&path)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut server = command.spawn().expect("node is installed");
        let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
        let url = soon(lines.next_line()).await.unwrap().unwrap();
        for (_, media_type) in BINDINGS {
            let client = Client::new(&url)
                .unwrap()
                .with_protobuf(media_type == PROTOBUF);
            let events = client.run(&agui_wire::client::input("Hi")).await.unwrap();
            assert_eq!(events.head().headers["content-type"], media_type);
            let events = values(&drain(events).await.finished().events);
            assert!(events == expected, "{path:?} as {media_type}");
        }
    }
}

/// Longer than the proxy's patience.
const SILENCE: Duration = Duration::from_secs(5);

/// Sends three events, is silent, and sends two more.
async fn pensive(_: RunRequest, run: Run) -> Outcome {
    for (index, event) in short_run().iter().enumerate() {
        if index == 3 {
            sleep(SILENCE).await;
        }
        run.send(event).await?;
    }
    Ok(())
}

/// Debian's settings, with a short timeout, and paths that any user can write.
async fn nginx(upstream: SocketAddr, folder: &Path) -> (Child, SocketAddr) {
    let address = listen().await.1;
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let temporary = temporary
        .map(|name| format!("{name}_temp_path {name};"))
        .concat();
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            sendfile on; tcp_nopush on; gzip on; access_log off; {temporary}
            server {{
                listen {address};
                location / {{ proxy_pass http://{upstream}; proxy_read_timeout 2s; }}
            }}
        }}"
    );
    std::fs::write(folder.join("nginx.conf"), config).unwrap();
    let mut command = Command::new("nginx");
    command
        .args(["-e", "error.log", "-c", "nginx.conf", "-p"])
        .arg(folder);
    let mut nginx = command
        .kill_on_drop(true)
        .spawn()
        .expect("nginx is installed");
    while TcpStream::connect(address).await.is_err() {
        assert_eq!(nginx.try_wait().unwrap(), None, "nginx stopped");
        sleep(Duration::from_millis(20)).await;
    }
    (nginx, address)
}

/// What the official client and ours see of [`pensive`] behind nginx.
async fn through_nginx(options: Options, binding: &str) -> (Value, Seen) {
    let folder = tempfile::tempdir().unwrap();
    let (_nginx, address) = soon(nginx(serve(options, pensive).await, folder.path())).await;
    let client = client(address).with_protobuf(binding == "protobuf");
    tokio::join!(official_client(address, binding), call(&client))
}

#[tokio::test]
#[ignore = "needs nginx, Node and `npm ci` in interop/"]
async fn behind_nginx_events_arrive_at_once_and_a_silence_survives() {
    let cases = [
        ("sse", false),
        ("sse", true),
        ("protobuf", false),
        ("protobuf", true),
    ];
    let check = async |(binding, gzip)| {
        let options = Options::default().with_keep_alive(Duration::from_millis(400));
        let (official, ours) = through_nginx(options.with_gzip(gzip), binding).await;
        assert_eq!(ours.finished().events, short_run());

        let (raw, events): (Vec<_>, _) =
            (delivered(&official).into_iter()).partition(|event| event["type"] == "RAW");
        assert_eq!(events, values(&short_run()));
        assert_eq!(raw.is_empty(), binding == "sse" || gzip);
        let times = official["times"].as_array().unwrap();
        let gap = times.last().unwrap().as_f64().unwrap() - times[2].as_f64().unwrap();
        assert!(gap > 2000.0, "the first events were held back: {official}");
    };
    join_all(cases.map(check)).await;
}

#[tokio::test]
#[ignore = "needs nginx, Node and `npm ci` in interop/"]
async fn behind_nginx_a_silence_is_fatal_without_keep_alives() {
    let (official, ours) = through_nginx(Options::default().with_keep_alive(None), "sse").await;
    assert_eq!(official["events"].as_array().unwrap().len(), 3);
    ours.failed(agui_wire::client::ErrorKind::Truncated);
}

#[cfg(unix)]
#[tokio::test]
#[ignore = "needs Chromium"]
async fn chromium_reads_the_gzip_keep_alive_through_fetch() {
    let agent = AgentService::new(async |request, run| {
        // Keep-alives come before the run too.
        sleep(Duration::from_millis(500)).await;
        pensive(request, run).await
    });
    let options = Options::default().with_keep_alive(Duration::from_millis(100));
    let (report, mut reports) = tokio::sync::mpsc::unbounded_channel();
    let script = include_str!("../../interop/http/page.mjs");
    let app = axum::Router::new()
        .route(
            "/",
            get(Html(format!("<script type=module>{script}</script>"))),
        )
        .route_service("/agent", agent.with_options(options.with_gzip(true)))
        .route(
            "/report",
            post(async move |text: String| report.send(text).unwrap()),
        );
    let (listener, address) = listen().await;
    tokio::spawn(Server::new(app).serve(listener));

    let chromium = crate::chromium::Chromium::open(&format!("http://{address}/"));
    let seen: Value = serde_json::from_str(&soon(reports.recv()).await.unwrap()).unwrap();
    chromium.close().await;

    assert_eq!(
        (&seen["error"], &seen["encoding"]),
        (&Value::Null, &json!("gzip"))
    );
    let reads = seen["reads"].as_array().unwrap();
    let bytes = |read: &Value| serde_json::from_value::<Vec<u8>>(read["bytes"].clone()).unwrap();
    let whole: Vec<_> = reads.iter().flat_map(bytes).collect();
    assert_eq!(whole, encode(Format::Frames, &short_run()));
    let at = |read: Option<&Value>| read.unwrap()["at"].as_f64().unwrap();
    assert!(
        at(reads.last()) - at(reads.first()) > 2000.0,
        "held back: {seen}"
    );
}
