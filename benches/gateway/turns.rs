//! What one more turn costs a gateway as its thread grows.
//!
//! Each figure is the mean of five turns. The file is measured without SQLite's log, which holds up
//! to about 4 MB.

use std::time::Duration;

use agui_wire::client::{self, Client};
use agui_wire::event::{Message, RunAgentInput};
use agui_wire::pipeline::Thread;
use agui_wire::server::{AgentService, BoxError, Run, RunRequest, Server};
use agui_wire::{Diagnostics, Limits};
use futures_util::StreamExt;
use http_body_util::{BodyExt, Full};

use crate::process::Process;

const LENGTHS: [usize; 3] = [20, 200, 2000];
const REPLY_BYTES: usize = 2500;
/// Each figure is the mean of this many turns.
const SAMPLE: u32 = 5;

pub async fn compare() {
    let agent = AgentService::new(async |_: RunRequest, run: Run| {
        run.start().await?;
        run.say(&"word ".repeat(REPLY_BYTES / 5)).await?;
        Ok::<_, BoxError>(run.finish().await?)
    });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let upstream = format!("--upstream=http://{}", listener.local_addr().unwrap());
    tokio::spawn(Server::new(agent).serve(listener));
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("threads.db");
    let store = format!("--store=file:{}", file.display());
    let gateway = Process::ours(&["gateway", &upstream, "--single-user", "--threads", &store]);
    let client = Client::new(&format!("http://{}", gateway.address)).unwrap();

    println!("\nTurns with replies of {REPLY_BYTES} bytes, in SQLite:\n");
    println!(
        "| Turns so far | Newest message only: CPU, ms | Written, KB | Whole history: CPU, ms | Written, KB \
        | `connect`: CPU, ms | The file, KB |"
    );
    println!("|--:|--:|--:|--:|--:|--:|--:|");
    let mut thread = Thread::new("t", Limits::default());
    for length in LENGTHS {
        while thread.messages().len() / 2 < length - SAMPLE as usize {
            turn(&client, &mut thread, false).await;
        }
        let newest = cost(&gateway, async || turn(&client, &mut thread, false).await).await;
        let whole = cost(&gateway, async || turn(&client, &mut thread, true).await).await;
        let connect = cost(&gateway, async || connect(&client, &thread).await).await;
        let [newest_ms, whole_ms, connect_ms] =
            [newest, whole, connect].map(|it| it.0.as_secs_f64() * 1e3);
        println!(
            "| {length} | {newest_ms:.1} | {} | {whole_ms:.1} | {} | {connect_ms:.1} | {} |",
            newest.1 / 1000,
            whole.1 / 1000,
            std::fs::metadata(&file).unwrap().len() / 1000,
        );
    }
}

/// The gateway's CPU time, and the bytes that it writes to the disk.
async fn cost(gateway: &Process, mut work: impl AsyncFnMut()) -> (Duration, u64) {
    let before = (gateway.cpu_time(), gateway.written_bytes());
    for _ in 0..SAMPLE {
        work().await;
    }
    let written = gateway.written_bytes() - before.1;
    (
        (gateway.cpu_time() - before.0) / SAMPLE,
        written / u64::from(SAMPLE),
    )
}

async fn turn(client: &Client, thread: &mut Thread, sends_history: bool) {
    let message = Message::user(client::new_id(), "And then?");
    thread.push_message(message.clone()).unwrap();
    let input = match sends_history {
        true => thread.next_input(client::new_id()).unwrap(),
        false => RunAgentInput::new(thread.id().to_owned(), client::new_id(), [message]),
    };
    let mut events = client.run(&input).await.unwrap();
    while let Some(event) = StreamExt::next(&mut events).await {
        thread
            .apply(&event.unwrap(), &mut Diagnostics::new())
            .unwrap();
    }
}

async fn connect(client: &Client, thread: &Thread) {
    let body = Full::from(format!(r#"{{"threadId":"{}"}}"#, thread.id()));
    let request = http::Request::post("/connect").body(body).unwrap();
    let response = client.send(request).await.unwrap();
    let bytes = response.into_body().collect().await.unwrap().to_bytes();
    assert!(bytes.len() > thread.messages().len() / 2 * REPLY_BYTES);
}
