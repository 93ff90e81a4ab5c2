//! A run over a WebSocket: `cargo run --example websocket` starts both ends and prints the events.

use agui_wire::client::{self, Client};
use agui_wire::server::{AgentService, BoxError, Run, RunRequest, Server};
use agui_wire::websocket::{Options, WebSockets};
use tokio::net::TcpListener;

async fn agent(request: RunRequest, run: Run) -> Result<(), BoxError> {
    run.start().await?;
    let count = request.body().messages.len();
    run.say(&format!("I read {count} message.")).await?;
    Ok(run.finish().await?)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let client = Client::new(&format!("ws://{}/ws", listener.local_addr()?))?;
    let service = WebSockets::new(AgentService::new(agent), Options::default());
    tokio::spawn(Server::new(service).serve(listener));

    let mut events = client.run(&client::input("Hello")).await?;
    while let Some(event) = events.next().await {
        println!("{}", event?.to_json());
    }
    Ok(())
}
