use std::future::pending;
use std::time::Duration;

use agui_wire::client::{self, Client, Events};
use agui_wire::codec::{Document, Item};
use agui_wire::contract::{CallStatus, Progress, Reporter, checkpoints};
use agui_wire::event::{RunAgentInput, Tool};
use agui_wire::pipeline::{Compatibility, Ending, Thread, accept_input};
use agui_wire::resume::{Resumable, Store};
use agui_wire::server::{AgentService, BoxError, LongCall, Options, Responder, Run, Server};
use agui_wire::{Diagnostics, Event, Json, Limits, WarningKind};
use serde_json::json;
use tokio::time::{Instant, sleep};

/// Starts a run with a long call `c`, hands that to `work`, and gives what a consumer makes of it.
async fn play<F>(
    options: Options,
    work: impl FnOnce(Run, LongCall) -> F + Send + 'static,
) -> (Thread, Ending)
where
    F: Future<Output = Result<(), BoxError>> + Send,
{
    let responder = Responder::negotiate(&http::Request::new(()), &options);
    let response = responder.run("t", "r", |run| async move {
        run.start().await?;
        run.send(&Event::tool_call_start("c", "index")).await?;
        run.send(&Event::tool_call_end("c")).await?;
        let mut call = run.long_call("c").await?;
        call.checkpoint(&json!({"next": 1})).await?;
        work(run, call).await
    });
    let mut events = Events::from_response(response).await.unwrap();
    let (mut thread, mut diagnostics) = (Thread::new("t", Limits::default()), Diagnostics::new());
    while let Some(event) = events.next().await {
        thread.apply(event.unwrap(), &mut diagnostics).unwrap();
    }
    assert_eq!(
        [diagnostics.warnings(), events.diagnostics().warnings()].concat(),
        []
    );
    (thread, events.ending().unwrap().clone())
}

fn saved(input: &RunAgentInput<'_>) -> Vec<String> {
    let found = checkpoints(input).into_iter();
    found
        .map(|(call, it)| format!("{} {}", call.id, Json::from(it)))
        .collect()
}

fn thread_of(events: &[Event<'_>]) -> Thread {
    let mut thread = Thread::new("t", Limits::default());
    for event in events {
        thread.apply(event, &mut Diagnostics::new()).unwrap();
    }
    thread
}

#[tokio::test]
async fn the_thread_shows_what_the_agent_reported() {
    let (thread, ending) = play(Options::default(), |run, call| async move {
        call.set_queued(true).await?;
        call.progress(Progress::new(0, None).with_seconds_left(f64::NAN))
            .await?;
        call.output("one ").await?;
        call.output("two").await?;
        call.progress(Progress::new(1, 4).with_message("a").with_seconds_left(1.5))
            .await?;
        call.complete("done").await?;
        Ok(run.finish().await?)
    })
    .await;
    let report = thread.call_report("c").unwrap();
    let progress = report.progress().unwrap();
    assert_eq!(
        (ending, report.status()),
        (Ending::Success, Some(CallStatus::Completed))
    );
    assert_eq!(
        progress,
        Progress::new(1, 4).with_message("a").with_seconds_left(1.5)
    );
    assert_eq!(progress.fraction(), Some(0.25));
    assert_eq!(String::from_iter(report.output()), "one two");
    assert!(saved(&thread.next_input("r2").unwrap()).is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_call_saves_a_checkpoint_and_returns_a_partial_result() {
    let (thread, ending) = play(Options::default(), |run, mut call| async move {
        run.cancel();
        sleep(Duration::from_secs(2)).await;
        call.checkpoint(&json!({"next": 2})).await?;
        Ok(call.cancel("half").await?)
    })
    .await;
    let status = thread.call_report("c").unwrap().status();
    assert_eq!(
        (ending, status),
        (Ending::Cancelled, Some(CallStatus::Cancelled))
    );
    assert_eq!(
        saved(&thread.next_input("r2").unwrap()),
        [r#"c {"next":2}"#]
    );
    // A client that knows nothing of the convention returns it too, in the tool message.
    let plain = RunAgentInput::new("t", "r2", thread.messages().cloned());
    assert_eq!(saved(&plain), [r#"c {"next":2}"#]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_outlasts_the_grace_is_cut_off_and_keeps_its_checkpoint() {
    let grace = |seconds| Options::default().with_cancel_grace(Duration::from_secs(seconds));
    for (options, seconds) in [(Options::default(), 3), (grace(0), 0), (grace(9), 9)] {
        let began = Instant::now();
        let (thread, ending) = play(options, |run, call| async move {
            let _held = call;
            run.cancel();
            pending().await
        })
        .await;
        assert_eq!(
            (ending, began.elapsed().as_secs()),
            (Ending::Cancelled, seconds)
        );
        assert!(thread.delayed_calls(&[]).is_empty());
        let input = thread.next_input("r2").unwrap();
        assert_eq!(
            (input.messages.len(), saved(&input)),
            (1, vec![r#"c {"next":1}"#.into()])
        );
    }
}

#[tokio::test]
async fn a_client_that_cancels_a_resumable_run_gets_the_partial_result() {
    let agent = AgentService::new(|_, run: Run| async move {
        run.start().await?;
        let id = run.tool_call("index").await?.end().await?;
        let mut call = run.long_call(&id).await?;
        run.cancelled().await;
        sleep(Duration::from_millis(20)).await;
        call.checkpoint(&7).await?;
        call.cancel("half").await
    });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = Client::new(&format!("http://{}", listener.local_addr().unwrap())).unwrap();
    let service = Resumable::new(
        agent,
        Store::memory(),
        agui_wire::resume::Options::default().with_single_user(),
    );
    tokio::spawn(Server::new(service).serve(listener));

    let mut events = client.run(&client::input("Go")).await.unwrap();
    let (location, mut seen) = (events.location().unwrap().to_owned(), Vec::new());
    while let Some(event) = events.next().await {
        seen.push(event.unwrap().clone());
        if let Some(Event::ActivitySnapshot(_)) = seen.last() {
            client.cancel(&location).await.unwrap();
        }
    }
    assert_eq!(events.ending(), Some(&Ending::Cancelled));
    let input = thread_of(&seen).next_input("r2").unwrap();
    assert_eq!(
        (input.messages.len(), checkpoints(&input)[0].1.as_f64()),
        (2, Some(7.0))
    );
}

#[test]
fn an_update_costs_its_own_size() {
    let reporter = Reporter::new("c");
    let cost_after = |pieces: usize| {
        let update = reporter.output("a piece of output");
        let mut events = vec![reporter.start(CallStatus::Running)];
        events.resize(pieces + 1, update.clone());
        let mut thread = thread_of(&events);
        let cost = allocation_counter::measure(|| {
            thread.apply(&update, &mut Diagnostics::new()).unwrap();
            assert!(
                thread
                    .call_report("c")
                    .unwrap()
                    .output()
                    .next_back()
                    .is_some()
            );
            assert!(thread.delayed_calls(&[]).is_empty());
        });
        cost.bytes_total
    };
    assert_eq!(cost_after(10), cost_after(10_000));
}

#[test]
fn delayed_calls_outlive_their_run_until_a_result_comes() {
    let reporter = Reporter::new("reported");
    let mut events = vec![Event::run_started("t", "r1")];
    for (id, tool) in [
        ("slow", "slow"),
        ("quick", "quick"),
        ("reported", "quick"),
        ("new", "?"),
    ] {
        events.extend([Event::tool_call_start(id, tool), Event::tool_call_end(id)]);
    }
    events.extend([
        reporter.start(CallStatus::Queued),
        Event::run_finished("t", "r1"),
        Event::run_started("t", "r2"),
        Event::tool_call_start("unfinished", "slow"),
    ]);
    let tools = [
        Tool::new("slow", ""),
        Tool::new("quick", "").with_long_running(false),
    ];
    let delayed = |events: &[Event<'_>]| {
        let thread = thread_of(events);
        Vec::from_iter(
            thread
                .delayed_calls(&tools)
                .iter()
                .map(|it| it.id.to_string()),
        )
    };
    assert_eq!(delayed(&events), ["slow", "reported", "new"]);
    events.push(Event::tool_call_result("m", "slow", "done"));
    assert_eq!(delayed(&events), ["reported", "new"]);
}

#[test]
fn a_top_level_mark_moves_into_the_metadata() {
    let input = json!({"threadId": "t", "runId": "r", "messages": [], "tools": [
        {"name": "moved", "description": "", "longRunning": false},
        {"name": "merged", "description": "", "longRunning": true, "metadata": {"a": 1}},
        {"name": "stated", "description": "", "longRunning": true, "metadata": {"longRunning": false}},
        {"name": "wrong", "description": "", "longRunning": "no"},
    ]});
    let (limits, mut diagnostics) = (Limits::default(), Diagnostics::new());
    let read = accept_input(input.to_string().as_bytes(), &limits, &mut diagnostics).unwrap();
    let tools = read.tools.as_ref().unwrap();
    assert!(
        tools
            .iter()
            .map(Tool::is_long_running)
            .eq([false, true, false, true])
    );
    assert_eq!(
        tools[1].metadata.as_ref().unwrap().to_string(),
        r#"{"a":1,"longRunning":true}"#
    );
    let kinds = Vec::from_iter(diagnostics.warnings().iter().map(|it| it.kind()));
    assert_eq!(kinds[0], &WarningKind::MovedToMetadata);
    assert!(matches!(
        kinds.last(),
        Some(WarningKind::UnknownMember { .. })
    ));

    let started = json!({"type": "RUN_STARTED", "threadId": "t", "runId": "r", "input": input});
    let mut item = Item::Open(started.to_string().parse().unwrap());
    Compatibility::new().translate(&mut item, &mut diagnostics);
    let event = item.enforce(&limits, &mut diagnostics).unwrap().unwrap();
    assert_eq!(event.to_open().get("input"), Some(&read.to_open()));
}

#[test]
fn progress_that_no_double_holds_is_absent() {
    let json = format!(r#"{{"current":{0},"total":{0}}}"#, "9".repeat(400));
    let json: Json = json.parse().unwrap();
    assert_eq!(Progress::from_json(&json), Progress::default());
}
