//! What the examples that play both sides have in common.

use agui_wire::client::Client;
use agui_wire::event::RunAgentInput;
use agui_wire::pipeline::Thread;
use agui_wire::server::BoxError;
use tokio::net::TcpListener;

/// A socket for the agent. With no address on the command line, also a client to play the user.
pub async fn listen() -> Result<(TcpListener, Option<Client>), BoxError> {
    let address = std::env::args().nth(1);
    let listener = TcpListener::bind(address.as_deref().unwrap_or("127.0.0.1:0")).await?;
    let url = format!("http://{}", listener.local_addr()?);
    if address.is_some() {
        eprintln!("listening on {url}");
        return Ok((listener, None));
    }
    Ok((listener, Some(Client::new(&url)?)))
}

/// Prints the events of one run, and applies them to the thread.
pub async fn follow(
    client: &Client,
    input: &RunAgentInput<'_>,
    thread: &mut Thread,
) -> Result<(), BoxError> {
    let mut events = client.run(input).await?;
    while let Some(event) = events.next_into(thread).await.transpose()? {
        println!("{}", event.to_json());
    }
    for warning in events.diagnostics().warnings() {
        eprintln!("warning: {warning}");
    }
    Ok(())
}
