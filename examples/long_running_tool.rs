//! A tool that reports its progress, is cancelled part way, and goes on from its checkpoint.
//!
//! ```sh
//! cargo run --example long_running_tool            # plays both sides, and prints JSON Lines
//! cargo run --example long_running_tool ADDRESS    # only serves the agent
//! ```

mod demo;

use std::time::Duration;

use agui_wire::Limits;
use agui_wire::client;
use agui_wire::contract::{Progress, checkpoints};
use agui_wire::pipeline::Thread;
use agui_wire::server::{AgentService, BoxError, Run, RunRequest, Server};
use serde_json::json;
use tokio::time::sleep;

const CHAPTERS: u64 = 8;
const PER_CHAPTER: Duration = Duration::from_millis(100);
/// Then the run is cancelled, as a user or a deadline would cancel it.
const CHAPTERS_PER_RUN: u64 = 5;

async fn agent(request: RunRequest, run: Run) -> Result<(), BoxError> {
    run.start().await?;
    // The checkpoint has been through the client, so it may hold anything.
    let saved = checkpoints(request.body()).pop();
    let saved = saved.and_then(|(_, checkpoint)| checkpoint.get("done")?.as_f64());
    let first = saved.map_or(0, |done| (done as u64).min(CHAPTERS));

    let shown = run.tool_call("index_book").await?;
    shown.push(&json!({"from": first + 1}).to_string()).await?;
    let mut call = run.long_call(&shown.end().await?).await?;
    for done in first..CHAPTERS {
        let progress = Progress::new(done, CHAPTERS)
            .with_message(format!("Reading chapter {}", done + 1))
            .with_seconds_left((PER_CHAPTER * (CHAPTERS - done) as u32).as_secs_f64());
        call.progress(progress).await?;
        if done - first == CHAPTERS_PER_RUN {
            run.cancel();
        }
        tokio::select! {
            biased;
            () = run.cancelled() => {
                return Ok(call.cancel(format!("Indexed {done} of {CHAPTERS} chapters.")).await?);
            }
            () = sleep(PER_CHAPTER) => {}
        }
        call.output(&format!("Chapter {} indexed.\n", done + 1))
            .await?;
        call.checkpoint(&json!({"done": done + 1})).await?;
    }
    call.progress(Progress::new(CHAPTERS, CHAPTERS)).await?;
    call.complete(format!("Indexed all {CHAPTERS} chapters."))
        .await?;
    Ok(run.finish().await?)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let (listener, client) = demo::listen().await?;
    let server = tokio::spawn(Server::new(AgentService::new(agent)).serve(listener));
    let Some(client) = client else {
        return Ok(server.await?);
    };

    let input = client::input("Index the book.");
    let mut thread = Thread::from_input(&input, Limits::default())?;
    demo::follow(&client, &input, &mut thread).await?;
    demo::follow(&client, &thread.next_input("run-2")?, &mut thread).await
}
