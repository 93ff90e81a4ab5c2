//! Our server to our client over loopback: throughput beside the official SDK, the latency of paced
//! tokens, and the memory of idle streams. Each side is a process with one thread.
//!
//! `cargo bench --bench loopback` needs Linux, Node, `npm ci` in interop/, and `ulimit -n 11000`.
//! With `-- websocket` it only compares WebSockets with HTTP, and needs none of those.

mod agent;
mod server;

use std::process::Command;
use std::time::{Duration, Instant};

use agui_wire::client::{self, Client, Events};
use agui_wire::codec::{Format, Writer};
use agui_wire::pipeline::Thread;
use agui_wire::{Diagnostics, Event, Limits};

use server::Server;

const BINDINGS: [(&str, bool); 2] = [("protobuf", true), ("sse", false)];
const ROUNDS: usize = 3;
/// Our runs in a round. They are so short that many fit beside one official run.
const RUNS: usize = 50;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    if std::env::args().any(|argument| argument == server::FLAG) {
        return agent::serve().await;
    }
    if std::env::args().any(|argument| argument == "websocket") {
        return websocket().await;
    }
    throughput().await;
    websocket().await;
    latency().await;
    idle_memory().await;
}

async fn throughput() {
    let events = agent::flood();
    let expected = text_of(events.iter());
    let recording = tempfile::NamedTempFile::new().unwrap();
    let mut sse = Writer::new(Format::Sse, Limits::default());
    for event in &events {
        sse.write(event, &mut Diagnostics::new()).unwrap();
    }
    std::fs::write(&recording, sse.as_bytes()).unwrap();

    let (ours, official) = (Server::ours(), Server::official(recording.path()));
    let mut best = [[f64::INFINITY; 2]; 2];
    for _ in 0..ROUNDS {
        for ((binding, protobuf), [our_best, official_best]) in BINDINGS.into_iter().zip(&mut best)
        {
            let client = ours.client("flood").with_protobuf(protobuf);
            for _ in 0..RUNS {
                *our_best = our_best.min(our_seconds(&client, &expected).await);
            }
            *official_best = official_best.min(official_seconds(&official, binding, &expected));
        }
    }

    println!(
        "One connection, {} token events, messages assembled:\n",
        events.len()
    );
    println!("| Binding | agui-wire, events/s | Official, events/s | Ratio |\n|---|--:|--:|--:|");
    for ((binding, _), seconds) in BINDINGS.into_iter().zip(best) {
        let [ours, official] = seconds.map(|seconds| events.len() as f64 / seconds);
        println!(
            "| {binding} | {ours:.0} | {official:.0} | {:.0}× |",
            ours / official
        );
    }
    println!("\nOur protobuf is {:.2}× our SSE.", best[1][0] / best[0][0]);
}

/// Each run over a WebSocket includes making its connection, whereas HTTP reuses one.
async fn websocket() {
    let (events, server) = (agent::flood(), Server::ours());
    let expected = text_of(events.iter());
    println!(
        "\nOur server to our client, {} token events:\n",
        events.len()
    );
    println!("| Encoding | WebSocket, events/s | HTTP, events/s | Ratio |\n|---|--:|--:|--:|");
    for (encoding, protobuf) in [("protobuf", true), ("JSON", false)] {
        let clients = [server.socket_client("flood"), server.client("flood")];
        let clients = clients.map(|client| client.with_protobuf(protobuf));
        let mut best = [f64::INFINITY; 2];
        for _ in 0..ROUNDS * RUNS {
            for (client, best) in clients.iter().zip(&mut best) {
                *best = best.min(our_seconds(client, &expected).await);
            }
        }
        let [socket, http] = best.map(|seconds| events.len() as f64 / seconds);
        println!(
            "| {encoding} | {socket:.0} | {http:.0} | {:.2}× |",
            socket / http
        );
    }
}

fn text_of<'e>(events: impl Iterator<Item = &'e Event<'static>>) -> String {
    let deltas = events.filter_map(|event| match event {
        Event::TextMessageContent(content) => Some(&*content.delta),
        _ => None,
    });
    deltas.collect()
}

async fn our_seconds(client: &Client, expected: &str) -> f64 {
    let (mut thread, mut diagnostics) = (Thread::new("", Limits::default()), Diagnostics::new());
    let start = Instant::now();
    let mut events = run(client).await;
    while let Some(event) = events.next().await {
        thread.apply(event.unwrap(), &mut diagnostics).unwrap();
    }
    let seconds = start.elapsed().as_secs_f64();
    let texts = thread
        .messages()
        .map(|message| serde_json::to_value(message).unwrap()["content"].take());
    let text: String = texts
        .map(|text| text.as_str().unwrap().to_owned())
        .collect();
    assert!(text == expected, "our client assembled other text");
    seconds
}

fn official_seconds(server: &Server, binding: &str, expected: &str) -> f64 {
    let mut node = Command::new("node");
    let output = node
        .args(["interop/bench/client.mjs", &server.url, binding])
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(
        report["text"] == expected,
        "the official client assembled other text"
    );
    report["seconds"].as_f64().unwrap()
}

async fn latency() {
    println!("\nFrom the agent's write to the application, one token a millisecond:\n");
    println!("| Binding | p50, µs | p99, µs |\n|---|--:|--:|");
    let server = Server::ours();
    for (binding, protobuf) in BINDINGS {
        let mut events = run(&server.client("paced").with_protobuf(protobuf)).await;
        let mut delays = Vec::new();
        while let Some(event) = events.next().await {
            if let Event::TextMessageContent(content) = event.unwrap() {
                delays.push(agent::now() - Duration::from_nanos(content.delta.parse().unwrap()));
            }
        }
        delays.sort();
        let [p50, p99] = [50, 99].map(|percent| delays[delays.len() * percent / 100].as_micros());
        println!("| {binding} | {p50} | {p99} |");
    }
}

async fn idle_memory() {
    println!("\nThe server's resident memory for each idle stream, without gzip:\n");
    println!("| Streams | KB each |\n|--:|--:|");
    for count in [1_000, 10_000] {
        let server = Server::ours();
        let client = server.client("idle");
        let mut streams = vec![idle_stream(&client).await];
        let before = server.resident_bytes();
        for _ in 0..count {
            streams.push(idle_stream(&client).await);
        }
        let each = (server.resident_bytes() - before) as f64 / f64::from(count);
        println!("| {count} | {:.1} |", each / 1e3);
    }
}

/// A stream whose agent has written a token and gone quiet.
async fn idle_stream(client: &Client) -> Events {
    let mut events = run(client).await;
    while !matches!(
        events.next().await.unwrap().unwrap(),
        Event::TextMessageContent(_)
    ) {}
    events
}

async fn run(client: &Client) -> Events {
    client.run(&client::input("Hello")).await.unwrap()
}
