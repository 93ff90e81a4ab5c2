//! A transfer that waits for approval: one run interrupts, and the next executes it once.
//!
//! ```sh
//! cargo run --example approval            # plays both sides, and prints the events as JSON Lines
//! cargo run --example approval ADDRESS    # only serves the agent
//! ```

mod demo;

use std::time::{Duration, SystemTime};

use agui_wire::Limits;
use agui_wire::client;
use agui_wire::contract::{Decision, Proposal, Ruling, judge};
use agui_wire::event::{FunctionCall, Interrupt, NonEmpty, ToolCall};
use agui_wire::pipeline::Thread;
use agui_wire::resume::{Approvals, Claim, Store};
use agui_wire::server::{AgentService, BoxError, Run, RunRequest, Server};

async fn agent(approvals: Approvals, request: RunRequest, run: Run) -> Result<(), BoxError> {
    run.start().await?;
    let input = request.body();
    let stored = approvals.stored(input).await?;
    let mut open = Vec::new();
    if stored.is_empty() {
        if input.resume.iter().flatten().next().is_some() {
            return Ok(run.fail("refused", "Nothing awaits that answer.").await?);
        }
        let wish = FunctionCall::new("transfer", r#"{"to": "Ada", "euros": 250}"#);
        open.push(propose(&approvals, &run, &wish).await?);
    }

    // A real agent takes these from its own authentication of the request, never from the body.
    let scopes = ["payments:approve"];
    for ruling in judge(&stored, input, &scopes, SystemTime::now()) {
        match approvals.claim(&ruling).await? {
            Claim::Granted(permit) => {
                let call = ruling.proposal().call().ok_or("no call was stored")?;
                let result = transfer(&call.arguments)?;
                permit.record(&result).await?;
                answer(&run, &ruling, &result).await?;
            }
            Claim::Closed => {
                answer(&run, &ruling, "The transfer was not made.").await?;
                if let Some(edit) = ruling.edited_call() {
                    open.push(propose(&approvals, &run, edit).await?);
                }
            }
            Claim::StillOpen => open.push(ruling.proposal().interrupt().clone()),
            Claim::Settled(receipt) => match receipt.result_event() {
                Some(result) => run.send(&result.into()).await?,
                None => return Ok(run.fail("refused", "That was declined before.").await?),
            },
            Claim::NeedsReconciliation(_) => {
                let message = "The transfer was begun before, and its outcome is not known yet.";
                return Ok(run.fail("needs_reconciliation", message).await?);
            }
            _ => return Ok(run.fail("refused", "That answer no longer counts.").await?),
        }
    }
    match NonEmpty::new(open) {
        Some(open) => Ok(run.interrupt(open).await?),
        None => Ok(run.finish().await?),
    }
}

/// Shows the call, and stores the question before anyone can answer it.
async fn propose(
    approvals: &Approvals,
    run: &Run,
    function: &FunctionCall<'_>,
) -> Result<Interrupt<'static>, BoxError> {
    let shown = run.tool_call(&function.name).await?;
    shown.push(&function.arguments).await?;
    let call = ToolCall::new(shown.end().await?, function.clone());
    let proposal = Proposal::new(run.thread_id(), &call)
        .with_message("Make this transfer?")
        .with_approver_scope("payments:approve")
        .with_policy_version("2026-01")
        .with_expiry(SystemTime::now() + Duration::from_secs(600));
    approvals.propose(&proposal).await?;
    Ok(proposal.interrupt().clone())
}

async fn answer(run: &Run, ruling: &Ruling<'_>, text: &str) -> Result<(), BoxError> {
    let result = ruling.result_event(text).ok_or("no call was named")?;
    Ok(run.send(&result.into()).await?)
}

fn transfer(arguments: &str) -> Result<String, BoxError> {
    #[derive(serde::Deserialize)]
    struct Transfer {
        to: String,
        euros: u64,
    }
    let Transfer { to, euros } = serde_json::from_str(arguments)?;
    let reference = uuid::Uuid::new_v4();
    Ok(format!(
        "Sent {euros} euros to {to}, reference {reference}."
    ))
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let approvals = Approvals::new(Store::memory());
    let service = AgentService::new(move |request, run| agent(approvals.clone(), request, run));
    let (listener, client) = demo::listen().await?;
    let server = tokio::spawn(Server::new(service).serve(listener));
    let Some(client) = client else {
        return Ok(server.await?);
    };

    let input = client::input("Send Ada 250 euros.");
    let mut thread = Thread::from_input(&input, Limits::default())?;
    demo::follow(&client, &input, &mut thread).await?;

    let approve = |interrupt| Decision::approve(interrupt).with_decision_id("decision-1");
    let answers = thread.interrupts().iter().map(|it| approve(it).into());
    let input = thread.resume_input("run-2", answers, SystemTime::now())?;
    demo::follow(&client, &input, &mut thread).await
}
