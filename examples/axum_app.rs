//! A trip planner in an axum application. It has a streaming model, two tools at once, typed state,
//! another agent as its subagent, and an approval.
//!
//! ```sh
//! cargo run --example axum_app
//! cargo run --example client http://127.0.0.1:8000/agent
//! ```

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use agui_wire::client::{self, Client};
use agui_wire::event::{Interrupt, ResumeEntryStatus, RunAgentInput, ToolCall};
use agui_wire::server::{AgentRequest, AgentService, BoxError, Run};
use axum::{Router, extract::State, response::Response, routing::post};
use futures_util::future::try_join_all;

struct App {
    guide: Client,
    tickets: AtomicU32,
}

#[derive(Default, serde::Serialize, serde::Deserialize)]
#[serde(default)]
struct Trip {
    findings: Vec<String>,
    ticket: Option<u32>,
}

/// A model's deltas for two calls, as a provider interleaves them: index, name and arguments.
const MODEL: [(usize, Option<&str>, &str); 3] = [
    (0, Some("trains"), r#"{"to":"#),
    (1, Some("weather"), r#"{"in":"Bergen"}"#),
    (0, None, r#""Bergen"}"#),
];

async fn handler(State(app): State<Arc<App>>, request: AgentRequest) -> Response {
    request.respond(|input, run| plan(app, input, run))
}

async fn plan(app: Arc<App>, input: RunAgentInput<'static>, run: Run) -> Result<(), BoxError> {
    run.start().await?;
    let mut trip = run.shared_state::<Trip>(&input)?;
    // This trusts the client's answer. `docs/interrupts.md` binds one to a stored question.
    if let Some(answer) = input.resume.iter().flatten().next() {
        if answer.status == ResumeEntryStatus::Resolved {
            trip.ticket = Some(app.tickets.fetch_add(1, Ordering::Relaxed));
        }
        trip.send().await?;
        return Ok(run.finish().await?);
    }

    let mut turn = run.turn();
    turn.text("Let me look.").await?;
    for (index, name, arguments) in MODEL {
        turn.tool_call(index, None, name, arguments).await?;
    }
    let calls = turn.finish().await?;
    trip.findings = try_join_all(calls.iter().map(|call| tool(&run, call))).await?;
    trip.send().await?;

    let advice = app.guide.run(&client::input("Bergen?")).await?;
    run.subagent("guide").await?.pipe(advice).await?;
    let question = Interrupt::new("book", "confirmation").with_message("Book it?");
    Ok(run.interrupt(question).await?)
}

async fn tool(run: &Run, call: &ToolCall<'_>) -> Result<String, BoxError> {
    let result = match &*call.function.name {
        "trains" => "A train leaves at 08:25.",
        _ => "It will rain.",
    };
    run.tool_result(&call.id, result).await?;
    Ok(result.into())
}

fn app() -> Result<Router, BoxError> {
    // The guide runs in this process. Without a transport, the client would call it over HTTP.
    let guide = AgentService::new(|_, run: Run| async move {
        run.start().await?;
        run.say("Sit on the left.").await?;
        run.finish().await
    });
    let guide = Client::new("http://guide/")?.with_transport(guide);
    let tickets = AtomicU32::new(1);
    let router = Router::new().route("/agent", post(handler));
    Ok(router.with_state(Arc::new(App { guide, tickets })))
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:8000").await?;
    Ok(axum::serve(listener, app()?).await?)
}

#[tokio::test]
async fn a_trip_is_booked_after_its_approval() -> Result<(), BoxError> {
    use agui_wire::{event::ResumeEntry, testing::play};
    let asked = play(app()?, "/agent", &client::input("Plan a trip.")).await?;
    // The question, the turn, two results and the guide's advice.
    assert_eq!(asked.thread.messages().len(), 5);
    assert_eq!(asked.thread.state().to_serde::<Trip>()?.ticket, None);

    let yes = ResumeEntry::new("book", ResumeEntryStatus::Resolved);
    let input = (asked.thread).resume_input("r2", [yes], std::time::SystemTime::now())?;
    let booked = play(app()?, "/agent", &input).await?;
    assert_eq!(booked.events[1].tag(), "STATE_DELTA");
    let trip: Trip = booked.thread.state().to_serde()?;
    assert_eq!((trip.findings.len(), trip.ticket), (2, Some(1)));
    Ok(())
}
