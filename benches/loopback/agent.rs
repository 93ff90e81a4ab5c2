//! Our side of the server: the path says how the agent behaves.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use agui_wire::Event;
use agui_wire::server::{AgentService, BoxError, Run, RunRequest, Server};
use agui_wire::websocket::{Options, WebSockets};
use agui_wire::workloads::Workload;

/// The official client slows down as its history grows, so a short run is to its advantage.
const FLOOD_EVENTS: usize = 10_000;
const PACED_TOKENS: usize = 3_000;

static FLOOD: LazyLock<Vec<Event<'static>>> = LazyLock::new(flood);

/// Prints its URL, and serves until standard input ends.
pub async fn serve() {
    std::thread::spawn(|| {
        _ = std::io::stdin().read_line(&mut String::new());
        std::process::exit(0);
    });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    println!("http://{}/", listener.local_addr().unwrap());
    let service = WebSockets::new(AgentService::new(agent), Options::default());
    Server::new(service).serve(listener).await;
}

/// The first whole messages of the token workload, as one run.
pub fn flood() -> Vec<Event<'static>> {
    let lines = Workload::Tokens.json_lines();
    let mut events: Vec<_> = lines
        .lines()
        .map(|line| Event::from_json(line).unwrap().into_owned())
        .collect();
    let ends_message = |index: &usize| matches!(events[*index], Event::TextMessageEnd(_));
    let last = (FLOOD_EVENTS..).find(ends_message).unwrap();
    events.drain(last + 1..events.len() - 1);
    events
}

/// The same clock in every process.
pub fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap()
}

async fn agent(request: RunRequest, run: Run) -> Result<(), BoxError> {
    run.start().await?;
    match request.uri().path() {
        "/flood" => {
            for event in &FLOOD[1..FLOOD.len() - 1] {
                run.send(event).await?;
            }
        }
        "/paced" => {
            let text = run.text().await?;
            let mut pace = tokio::time::interval(Duration::from_millis(1));
            for _ in 0..PACED_TOKENS {
                pace.tick().await;
                text.push(&now().as_nanos().to_string()).await?;
            }
            text.end().await?;
        }
        _ => {
            run.text().await?.push("Thinking").await?;
            run.cancelled().await;
        }
    }
    Ok(run.finish().await?)
}
