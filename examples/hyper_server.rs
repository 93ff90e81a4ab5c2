//! An agent that echoes the user word by word, served by hyper until Ctrl-C.
//!
//! ```sh
//! cargo run --example hyper_server [ADDRESS]
//! cargo run --example client
//! ```

use std::time::Duration;

use agui_wire::event::Message;
use agui_wire::server::{AgentService, BoxError, Run, RunRequest, Server};
use tokio::net::TcpListener;

async fn echo(request: RunRequest, run: Run) -> Result<(), BoxError> {
    run.start().await?;
    let Some(Message::User(message)) = request.body().messages.last() else {
        return Ok(run.fail("no_message", "Say something first.").await?);
    };
    let words = message.content.as_text().unwrap_or("I can only read text.");

    let text = run.text().await?;
    for word in words.split_inclusive(' ') {
        text.push(word).await?;
        tokio::time::sleep(Duration::from_millis(80)).await;
    }
    text.end().await?;
    Ok(run.finish().await?)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // An agent's errors are logged, and never sent to the client.
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .init();
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:8000".into());
    let listener = TcpListener::bind(address).await?;
    eprintln!("listening on http://{}", listener.local_addr()?);
    let server = Server::new(AgentService::new(echo));
    server.serve_until(listener, tokio::signal::ctrl_c()).await;
    Ok(())
}
