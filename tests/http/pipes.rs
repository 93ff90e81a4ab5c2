//! Another agent's events, as a run's own or as a subagent's.

use std::future::pending;
use std::time::Duration;

use agui_wire::client::{self, Client, Events};
use agui_wire::codec::Format;
use agui_wire::contract::{CallStatus, Reporter};
use agui_wire::pipeline::Ending;
use agui_wire::resume::{self, Resumable, Store};
use agui_wire::server::{AgentService, Run, SendError};
use agui_wire::{Event, Json};
use futures_util::stream;
use tokio::sync::mpsc;

use crate::support::*;

const WORK: &str = r#"{"type":"RUN_STARTED","threadId":"other","runId":"other"}
{"type":"STEP_STARTED","stepName":"work"}
{"type":"TEXT_MESSAGE_CHUNK","messageId":"m","delta":"Hi"}
{"type":"TOOL_CALL_CHUNK","toolCallId":"c","toolCallName":"f","parentMessageId":"m","delta":"{}"}
{"type":"SUBAGENT_STARTED","subagentRunId":"s","name":"inner","parentToolCallId":"c"}
{"type":"ACTIVITY_SNAPSHOT","messageId":"a","activityType":"k","content":{},"subagentRunId":"s"}
{"type":"ACTIVITY_DELTA","messageId":"a","activityType":"k","patch":[{"op":"add","path":"/n","value":1}],"subagentRunId":"s"}
{"type":"STATE_SNAPSHOT","snapshot":{"theirs":1}}
{"type":"TOOL_CALL_RESULT","messageId":"t","toolCallId":"c","content":"done"}
"#;
const CLOSE: &str =
    r#"{"type":"SUBAGENT_FINISHED","subagentRunId":"s"}{"type":"STEP_FINISHED","stepName":"work"}"#;
const ERROR: &str = r#"{"type":"RUN_ERROR","message":"No tide table","code":"none"}"#;
const INTERRUPT: &str = r#""outcome":{"type":"interrupt","interrupts":[{"id":"i","reason":"confirmation","toolCallId":"c"}]}"#;

fn other(end: &str) -> Events {
    let bytes = bytes::Bytes::from(format!("{WORK}{end}"));
    Events::from_stream(Format::Json, stream::iter([std::io::Result::Ok(bytes)]))
}

fn finishing(members: &str) -> Events {
    other(&format!(
        r#"{CLOSE}{{"type":"RUN_FINISHED","threadId":"other","runId":"other",{members}}}"#
    ))
}

#[tokio::test]
async fn the_same_ids_stay_distinct_in_both_ways() {
    let played = within_run(|run: Run| async move {
        let step = run.step("work").await?;
        for _ in 0..2 {
            let piped = run.pipe(finishing(r#""result":7"#)).await?;
            assert_eq!(piped.result, Some(7.into()));
        }
        run.state(&1).await?;
        let [first, second] = [run.subagent("one").await?, run.subagent("two").await?];
        tokio::try_join!(
            first.pipe(finishing(r#""result":8"#)),
            second.pipe(finishing(r#""result":9"#))
        )?;
        Ok(step.finish().await?)
    });
    let played = played.await;
    assert_eq!(
        (&played.ending, &played.warnings[..]),
        (&Ending::Success, &[][..])
    );
    let ids = std::collections::HashSet::<_>::from_iter(played.thread.messages().map(|it| it.id()));
    assert_eq!(ids.len(), 1 + 4 * 3);
    assert!(ids.contains("m") && played.thread.pending_tool_calls().is_empty());
    assert_eq!(*played.thread.state(), Json::from(1));
    let last = played.events.iter().rev().find_map(|event| match event {
        Event::SubagentStarted(inner) => Some(inner),
        _ => None,
    });
    let (inner, parent) = (
        last.unwrap(),
        last.unwrap().parent_subagent_run_id.as_deref().unwrap(),
    );
    assert_eq!(
        inner.parent_tool_call_id.as_deref(),
        Some(&*format!("{parent}_c"))
    );
}

#[tokio::test]
async fn a_run_ends_as_its_own_pipe_does() {
    let ending = |events: fn() -> Events| async move {
        within_run(move |run: Run| async move { Ok(run.pipe(events()).await.map(drop)?) }).await
    };
    let code = |ending| match ending {
        Ending::Failed { code, .. } => code.unwrap(),
        other => panic!("{other:?}"),
    };
    assert_eq!(code(ending(|| other(ERROR)).await.ending), "none");
    assert_eq!(code(ending(|| other("")).await.ending), "upstream_failed");
    assert_eq!(
        ending(|| finishing(r#""outcome":{"type":"cancelled"}"#))
            .await
            .ending,
        Ending::Cancelled
    );
    assert_eq!(
        ending(|| finishing(INTERRUPT)).await.thread.interrupts()[0].id,
        "i"
    );
}

#[tokio::test]
async fn a_piped_subagent_fails_alone_or_is_suspended() {
    let played = within_run(|run: Run| async move {
        for events in [other(ERROR), other(""), other("{oops")] {
            let piped = run.subagent("failing").await?.pipe(events).await?;
            assert!(matches!(piped.ending, Ending::Failed { .. }));
        }
        let asking = run.subagent("asking").await?;
        let id = asking.id().to_owned();
        let question = asking
            .pipe(finishing(INTERRUPT))
            .await?
            .interrupts
            .remove(0);
        assert_eq!(question.id, format!("{id}_i"));
        assert_eq!(question.tool_call_id.as_deref(), Some(&*format!("{id}_c")));
        assert_eq!(question.subagent_run_id.as_deref(), Some(&*id));
        Ok(())
    });
    let played = played.await;
    assert_eq!(played.ending, Ending::Success);
    let all = String::from_iter(played.events.iter().map(Event::to_json));
    assert!(
        all.contains("No tide table") && all.contains(r#""suspended""#),
        "{all}"
    );
}

#[tokio::test]
async fn cancelling_or_dropping_a_pipe_stops_even_a_resumable_run() {
    for is_cancelled in [true, false] {
        let (alive, mut stopped) = mpsc::channel::<()>(1);
        let alive = std::sync::Mutex::new(Some(alive));
        let inner = AgentService::new(move |_, run: Run| {
            let alive = alive.lock().unwrap().take();
            async move {
                run.start().await?;
                let _held = (alive, run.text().await?);
                pending::<Outcome>().await
            }
        });
        let inner = Resumable::new(
            inner,
            Store::memory(),
            resume::Options::default().with_single_user(),
        );
        let inner = Client::new("http://inner/").unwrap().with_transport(inner);
        let played = within_run(move |run: Run| {
            let inner = inner.clone();
            async move {
                let mut pipe = Box::pin(run.pipe(inner.run(&client::input("Go")).await?));
                assert!(
                    tokio::time::timeout(Duration::from_millis(100), &mut pipe)
                        .await
                        .is_err()
                );
                if is_cancelled {
                    run.cancel();
                    pipe.await?;
                }
                Ok(())
            }
        });
        let expected = if is_cancelled {
            Ending::Cancelled
        } else {
            Ending::Success
        };
        assert_eq!(played.await.ending, expected);
        assert_eq!(soon(stopped.recv()).await, None);
    }
}

#[tokio::test]
async fn an_ending_passes_through_an_open_step_and_the_agents_own_error() {
    let around = |members: String| {
        within_run(move |run: Run| {
            let events = finishing(&members);
            async move {
                let _step = run.step("ask").await?;
                run.pipe(events)
                    .await
                    .map_err(|_| "an error of the agent's own")?;
                Ok(())
            }
        })
    };
    let asked = around(format!(r#"{INTERRUPT},"usage":[{{"inputTokens":7}}]"#)).await;
    assert_eq!(asked.ending, Ending::Interrupt);
    assert!(
        asked
            .events
            .last()
            .unwrap()
            .to_json()
            .contains("inputTokens")
    );
    assert_eq!(
        around(r#""outcome":{"type":"cancelled"}"#.into())
            .await
            .ending,
        Ending::Cancelled
    );
}

#[tokio::test]
async fn a_second_run_does_not_append_to_the_first_ones_messages() {
    let service = AgentService::new(|_, run: Run| async move {
        run.start().await?;
        run.pipe(finishing(r#""result":1"#)).await?;
        run.finish().await
    });
    let first = agui_wire::testing::play(service.clone(), "/", &client::input("Hi"))
        .await
        .unwrap();
    let input = first.thread.next_input("r2").unwrap();
    let second = agui_wire::testing::play(service, "/", &input)
        .await
        .unwrap();
    assert_eq!(second.thread.message("m"), first.thread.message("m"));
}

/// A whole run with these events, which are JSON.
fn run_of(events: &str) -> Events {
    let end = |kind| format!(r#"{{"type":"{kind}","threadId":"other","runId":"other"}}"#);
    let bytes = bytes::Bytes::from(end("RUN_STARTED") + events + &end("RUN_FINISHED"));
    Events::from_stream(Format::Json, stream::iter([std::io::Result::Ok(bytes)]))
}

#[tokio::test]
async fn progress_and_an_encrypted_value_follow_their_renamed_call() {
    let working = |output: &str| {
        let reporter = Reporter::new("c");
        let call = r#"{"type":"TOOL_CALL_CHUNK","toolCallId":"c","toolCallName":"f","delta":"{}"}"#;
        let secret = format!(
            r#"{{"type":"REASONING_ENCRYPTED_VALUE","subtype":"tool-call","entityId":"c","encryptedValue":"{output}"}}"#
        );
        let reports = [reporter.start(CallStatus::Running), reporter.output(output)];
        let reports = String::from_iter(reports.iter().map(Event::to_json));
        run_of(&format!("{call}{reports}{secret}"))
    };
    let played = within_run(move |run: Run| async move {
        run.pipe(working("kept")).await?;
        run.pipe(working("renamed")).await?;
        run.subagent("one").await?.pipe(working("prefixed")).await?;
        Ok(())
    });
    let played = played.await;
    let calls = played.thread.pending_tool_calls();
    assert_eq!((calls.len(), &played.warnings[..]), (3, &[][..]));
    for (call, output) in calls.iter().zip(["kept", "renamed", "prefixed"]) {
        let report = played.thread.call_report(&call.id).expect(output);
        assert_eq!(Vec::from_iter(report.output()), [output]);
        assert_eq!(call.encrypted_value.as_deref(), Some(output));
    }
    let named = played.events.iter().filter_map(|event| match event {
        Event::ActivitySnapshot(it) => it.content.get("toolCallId")?.as_str(),
        _ => None,
    });
    let ids = calls.iter().map(|call| &*call.id);
    assert_eq!(Vec::from_iter(named), Vec::from_iter(ids));
}

#[tokio::test]
async fn events_about_a_piped_snapshot_stay_with_its_messages() {
    const EVENTS: &str = r#"{"type":"MESSAGES_SNAPSHOT","messages":[{"id":"m","role":"assistant"},{"id":"a","role":"activity","activityType":"k","content":{}}]}
{"type":"TOOL_CALL_CHUNK","toolCallId":"c","toolCallName":"f","parentMessageId":"m","delta":"{}"}
{"type":"ACTIVITY_SNAPSHOT","messageId":"a","activityType":"k","content":{"n":1}}"#;
    let played =
        within_run(|run: Run| async move { Ok(run.pipe(run_of(EVENTS)).await.map(drop)?) }).await;
    let ids = played.thread.messages().map(|it| it.id());
    assert_eq!(Vec::from_iter(ids), ["m", "a"]);
    assert_eq!(played.thread.pending_tool_calls().len(), 1);
}

#[tokio::test]
async fn a_subagents_run_refuses_to_pipe_and_the_run_goes_on() {
    let played = within_run(|run: Run| async move {
        let subagent = run.subagent("one").await?;
        let refusal = Run::pipe(&subagent, other(ERROR)).await;
        let Err(SendError::Refused(error)) = refusal else {
            panic!("{refusal:?}");
        };
        assert!(error.to_string().contains("`Subagent::pipe`"), "{error}");
        Ok(subagent.finish().await?)
    });
    let played = played.await;
    assert_eq!(played.ending, Ending::Success);
    assert_eq!(
        inner_tags(&played.events),
        "SUBAGENT_STARTED SUBAGENT_FINISHED"
    );
}

#[tokio::test]
async fn a_piped_subagent_that_fails_after_a_whole_call_leaves_none_pending() {
    const CALL: &str = r#"{"type":"TOOL_CALL_START","toolCallId":"d","toolCallName":"f"}{"type":"TOOL_CALL_END","toolCallId":"d"}"#;
    let played = within_run(|run: Run| async move {
        run.subagent("one")
            .await?
            .pipe(other(&format!("{CALL}{ERROR}")))
            .await?;
        Ok(())
    });
    played.await.thread.next_input("r2").unwrap();
}

#[tokio::test]
async fn a_restarted_subagent_keeps_its_ids_distinct_and_answers_its_open_call() {
    const ASK: &str = r#"{"type":"TEXT_MESSAGE_CHUNK","messageId":"m","delta":"Hi"}
{"type":"TOOL_CALL_CHUNK","toolCallId":"c","toolCallName":"f","parentMessageId":"m","delta":"{}"}"#;
    const ANSWER: &str =
        r#"{"type":"TOOL_CALL_RESULT","messageId":"t","toolCallId":"c","content":"done"}"#;
    let mut input = client::input("Hi");
    let mut thread = None;
    for events in [ASK, ANSWER, ASK, ANSWER, ASK, ANSWER] {
        let service = AgentService::new(move |_, run: Run| async move {
            run.start().await?;
            let start = agui_wire::event::SubagentStartedEvent::new("s", "one");
            run.subagent_with(start).await?.pipe(run_of(events)).await?;
            run.finish().await
        });
        let played = agui_wire::testing::play(service, "/", &input)
            .await
            .unwrap();
        assert_eq!(played.warnings, []);
        input.messages = played.thread.messages().cloned().collect();
        thread = Some(played.thread);
    }
    let ids = Vec::from_iter(input.messages[1..].iter().map(|it| match it {
        agui_wire::event::Message::Tool(result) => &*result.tool_call_id,
        other => other.id(),
    }));
    assert_eq!(ids, ["s_m", "s_c", "s_m__2", "s_c__2", "s_m__3", "s_c__3"]);
    assert!(thread.unwrap().tool_call("s_c__3").is_some());
}
