//! An agent that calls a tool, beside an ordinary route in axum.
//!
//! ```sh
//! cargo run --example axum_server [ADDRESS]
//! cargo run --example client http://127.0.0.1:8000/agent
//! ```

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use agui_wire::server::{AgentService, BoxError, Run, RunRequest, Shutdown};
use axum::routing::get;
use axum::{Extension, Router};
use serde_json::json;
use tokio::net::TcpListener;

#[derive(Clone, Default)]
struct Visits(Arc<AtomicU32>);

async fn greeter(request: RunRequest, run: Run) -> Result<(), BoxError> {
    let Visits(visits) = request.extensions().get().ok_or("no counter")?;
    run.start().await?;

    let call = run.tool_call("count_visit").await?;
    call.push("{}").await?;
    let call_id = call.end().await?;
    let number = visits.fetch_add(1, Ordering::Relaxed) + 1;
    run.tool_result(&call_id, number.to_string()).await?;

    run.state(&json!({"visits": number})).await?;
    run.say(&format!("You are visitor {number}.")).await?;
    Ok(run.finish().await?)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // An agent's errors are logged, and never sent to the client.
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .init();
    let shutdown = Shutdown::new();
    let app = Router::new()
        .route("/health", get("ok"))
        .route_service("/agent", AgentService::new(greeter))
        .layer(Extension(Visits::default()))
        .layer(Extension(shutdown.clone()));

    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:8000".into());
    let listener = TcpListener::bind(address).await?;
    eprintln!("listening on http://{}", listener.local_addr()?);
    // axum leaves Nagle's algorithm on, which can hold a token back.
    let listener = axum::serve::ListenerExt::tap_io(listener, |socket| {
        let _ = socket.set_nodelay(true);
    });
    let stop = async move {
        let _ = tokio::signal::ctrl_c().await;
        // axum now waits for every response, so runs that take too long must be ended meanwhile.
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_secs(10)).await;
            shutdown.end_runs();
        });
    };
    Ok(axum::serve(listener, app)
        .with_graceful_shutdown(stop)
        .await?)
}
