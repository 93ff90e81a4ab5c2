//! What an agent's author writes, and what a client then sees.

use std::convert::Infallible;
use std::net::SocketAddr;

use agui_wire::Event;
use agui_wire::event::{Interrupt, JsonPatchOperation, Pointer, SubagentFinishedEvent};
use agui_wire::server::{AgentService, Options, Responder, Run, RunRequest, SendError};
use futures_util::stream;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn every_family_is_written_in_order() {
    let seen = play(Options::default(), |_, run: Run| async move {
        let count = || Ok::<_, agui_wire::Error>([JsonPatchOperation::add(Pointer::new("/n")?, 1)]);
        run.start().await?;
        let step = run.step("plan").await?;
        let reasoning = run.reasoning().await?;
        reasoning.push("Hm").await?;
        reasoning.push("").await?;
        reasoning.end().await?;
        let call = run.tool_call("look").await?;
        call.push("{}").await?;
        run.tool_result(&call.end().await?, "found").await?;
        run.state(&json!({"n": 0})).await?;
        run.patch_state(count()?).await?;
        let activity = run.activity("search", &json!({})).await?;
        activity.patch(count()?).await?;
        step.finish().await?;
        Ok(run.interrupt(Interrupt::new("i", "approval")).await?)
    });
    let seen = seen.await.finished();
    assert_eq!(
        seen.tags().join(" "),
        "RUN_STARTED STEP_STARTED REASONING_START REASONING_MESSAGE_START REASONING_MESSAGE_CONTENT \
         REASONING_MESSAGE_END REASONING_END TOOL_CALL_START TOOL_CALL_ARGS TOOL_CALL_END \
         TOOL_CALL_RESULT STATE_SNAPSHOT STATE_DELTA ACTIVITY_SNAPSHOT ACTIVITY_DELTA STEP_FINISHED \
         RUN_FINISHED"
    );
    assert_eq!(
        seen.events[0].to_json(),
        r#"{"type":"RUN_STARTED","threadId":"t","runId":"r","protocolVersion":"1.0"}"#
    );
    assert_eq!(
        seen.events[7].tool_call_id(),
        seen.events[10].tool_call_id()
    );
    assert!(
        seen.events[16]
            .to_json()
            .contains(r#""interrupts":[{"id":"i""#)
    );
}

#[tokio::test]
async fn a_subagent_tags_what_it_writes() {
    let seen = play(Options::default(), |_, run: Run| async move {
        run.start().await?;
        let outer = run.subagent("outer").await?;
        let inner = outer.subagent("inner").await?;
        inner.say("Hi").await?;
        inner.fail("lost", "No way").await?;
        outer.send(&Event::custom("note", 1)).await?;
        outer.finish_with(|event| event.with_result(3)).await?;
        Ok(run.finish().await?)
    });
    let events = seen.await.finished().events;
    let tags: Vec<_> = events.iter().map(Event::subagent_run_id).collect();
    let (outer, inner) = (tags[1], tags[2]);
    assert!(outer.is_some() && inner.is_some() && outer != inner);
    assert_eq!(
        tags,
        [
            None, outer, inner, inner, inner, inner, inner, outer, outer, None
        ]
    );
    let Event::SubagentStarted(started) = &events[2] else {
        panic!("{events:?}")
    };
    assert_eq!(started.parent_subagent_run_id.as_deref(), outer);
    let finished = SubagentFinishedEvent::new(outer.unwrap()).with_result(3);
    assert_eq!(events[8], finished.into());
}

#[tokio::test]
async fn an_event_out_of_order_is_the_authors_error_and_not_the_clients() {
    let seen = play(Options::default(), |_, run: Run| async move {
        let is_refused = |result| matches!(result, Err(SendError::Refused(_)));
        assert!(is_refused(run.say("too early").await.map(drop)));
        run.start().await?;
        assert!(is_refused(run.start().await));
        assert!(is_refused(
            run.send(&Event::text_message_content("m", "a")).await
        ));
        assert!(is_refused(run.activity("list", &[1]).await.map(drop)));
        let text = run.text().await?;
        let unfinished = run.finish().await.unwrap_err();
        assert!(unfinished.to_string().contains(text.id()), "{unfinished}");
        text.push("Hello").await?;
        text.end().await?;
        Ok(run.finish().await?)
    });
    assert_eq!(seen.await.finished().tags(), HELLO);
}

#[tokio::test(flavor = "multi_thread")]
async fn parallel_tasks_share_a_run() {
    let address = serve(Options::default(), |_, run: Run| async move {
        run.start().await?;
        let mut calls = tokio::task::JoinSet::new();
        for run in std::iter::repeat_n(run.clone(), 8) {
            calls.spawn(async move {
                let call = run.tool_call("count").await?;
                for number in 0..2000 {
                    call.push(&number.to_string()).await?;
                }
                call.end().await
            });
        }
        for call in calls.join_all().await {
            call?;
        }
        Ok(run.finish().await?)
    });
    let mut next = std::collections::HashMap::new();
    for event in soon(call(&client(address.await))).await.finished().events {
        if let Event::ToolCallArgs(args) = event {
            let expected = next.entry(args.tool_call_id).or_insert(0);
            assert_eq!(args.delta, expected.to_string());
            *expected += 1;
        }
    }
    assert_eq!(next.into_values().collect::<Vec<_>>(), [2000; 8]);
}

#[tokio::test]
async fn it_mounts_in_axum_and_sees_headers_and_extensions() {
    let service = AgentService::new(|request: RunRequest, run: Run| async move {
        assert_eq!(request.headers()["x-tenant"], "acme");
        assert_eq!(request.extensions().get(), Some(&7_u8));
        assert_eq!(request.uri().query(), Some("a=1"));
        hello(request, run).await
    });
    let app = axum::Router::new().route_service("/agent", service);
    let (listener, address) = listen().await;
    tokio::spawn(axum::serve(listener, app.layer(axum::Extension(7_u8))).into_future());
    let client = agui_wire::client::Client::new(&format!("http://{address}/agent?a=1")).unwrap();
    let client = client.with_header("x-tenant", "acme").unwrap();
    assert_eq!(call(&client).await.finished().tags(), HELLO);
}

#[tokio::test]
async fn both_versions_of_http_are_served() {
    let address = serve(Options::default(), |request: RunRequest, run| {
        assert!(
            request
                .extensions()
                .get::<SocketAddr>()
                .unwrap()
                .ip()
                .is_loopback()
        );
        hello(request, run)
    });
    let address = address.await;
    for (only, version) in [
        (false, http::Version::HTTP_11),
        (true, http::Version::HTTP_2),
    ] {
        let client = client(address).with_http2_only(only);
        let events = client.run(&agui_wire::client::input("Hi")).await.unwrap();
        assert_eq!(events.head().version, version);
        assert_eq!(drain(events).await.finished().tags(), HELLO);
    }
}

#[tokio::test]
async fn a_stream_of_events_is_a_response_and_is_ended_like_any() {
    let respond = |events: Vec<Event<'static>>| {
        let events = stream::iter(events.into_iter().map(Ok::<_, Infallible>));
        Responder::negotiate(&post(&[], ""), &Options::default()).stream(events)
    };
    let events = short_run();
    assert_eq!(
        read(respond(events.to_vec())).await.finished().events,
        events
    );
    assert_eq!(read(respond(events[..3].into())).await.code(), "incomplete");
    assert_eq!(read(respond(Vec::new())).await.code(), "incomplete");
    assert_eq!(read(respond(events[2..].into())).await.code(), "internal");
}

#[test]
fn handles_and_errors_cross_threads() {
    use agui_wire::{client, framed, server};

    fn shared<T: Send + Sync + std::fmt::Debug>() {}
    fn moved<T: Send + Unpin + std::fmt::Debug>() {}
    shared::<(Run, Responder, server::Body, server::Shutdown)>();
    shared::<(server::Streamed, server::Subagent, server::LongCall)>();
    shared::<(server::Problem, server::SendError, client::Error)>();
    shared::<(client::Client, client::Body, framed::EventEncoder)>();
    moved::<(client::Events, client::Items, framed::EventDecoder)>();
}
