//! Calls an agent, and prints its text as it streams.
//!
//! ```sh
//! cargo run --example client [URL] [MESSAGE]
//! ```

use std::io::{Write, stdout};

use agui_wire::Event;
use agui_wire::client::{self, Client};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let url = arguments.next().unwrap_or("http://127.0.0.1:8000/".into());
    let message = arguments.next().unwrap_or("Hello there, agent!".into());

    let mut events = Client::new(&url)?.run(&client::input(message)).await?;
    while let Some(event) = events.next().await {
        match event? {
            Event::TextMessageContent(content) => {
                // An agent's text could otherwise steer the terminal.
                print!(
                    "{}",
                    content
                        .delta
                        .replace(|c: char| c.is_control() && c != '\n', " ")
                );
                stdout().flush()?;
            }
            Event::TextMessageEnd(_) => println!(),
            _ => {}
        }
    }
    Ok(())
}
