//! Runs that are cancelled, or whose agent fails.

use std::convert::Infallible;
use std::time::Duration;

use agui_wire::client::{self, Client};
use agui_wire::resume::{Options, Resumable};
use agui_wire::server::{self, AgentService, BoxError, Run, RunRequest, Server};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tower_service::Service;

use crate::stores::Stores;
use crate::support::*;

on_every_store!(
    cancelling_closes_what_is_open_and_stops_the_agent,
    cancelling_before_the_first_event_or_after_the_last_is_sound,
    the_end_of_an_earlier_run_is_not_the_end,
    an_agent_may_finish_under_its_own_run_id,
    an_agent_has_its_grace_before_the_run_is_closed,
    an_agent_that_fails_never_looks_successful,
    a_draining_server_stores_the_end_of_a_run_that_nobody_reads,
);

fn cancelled() -> Value {
    let mut event = finished();
    event["outcome"] = json!({"type": "cancelled"});
    event
}

async fn cancelling_closes_what_is_open_and_stops_the_agent(stores: Stores) {
    let (owner, other) = Node::pair(&stores, without_heartbeat());
    let (feed, mut reading, location) = owner.start(ALICE, "r").await;
    let open = [
        started(),
        json!({"type": "SUBAGENT_STARTED", "subagentRunId": "s", "name": "helper"}),
        json!({"type": "STEP_STARTED", "stepName": "work"}),
        json!({"type": "TOOL_CALL_START", "toolCallId": "c", "toolCallName": "find"}),
        chunk("half"),
    ];
    reading.relays(&feed, &open).await;
    assert_eq!(other.cancel(&location, ALICE).await.status(), 202);
    feed.stopped().await;

    let closing = reading.rest().await;
    let types: Vec<_> = closing.iter().map(|event| &event["type"]).collect();
    assert_eq!(
        types,
        [
            "TOOL_CALL_END",
            "STEP_FINISHED",
            "SUBAGENT_ERROR",
            "RUN_FINISHED"
        ]
    );
    assert_eq!(closing[3], cancelled());
    assert_eq!(owner.cancel(&location, ALICE).await.status(), 202);
    let whole = other.read(&location, ALICE).await;
    assert_eq!(whole, [&open[..], &closing].concat());
    assert_sound(&whole);
}

async fn cancelling_before_the_first_event_or_after_the_last_is_sound(stores: Stores) {
    let node = Node::new(&stores, without_heartbeat());
    let (_feed, reading, location) = node.start(&[], "r").await;
    node.cancel(&location, &[]).await;
    let events = reading.rest().await;
    assert_eq!(
        (&events[0]["runId"], &events[1..]),
        (&json!("r"), &[cancelled()][..])
    );
    assert_sound(&events);

    let (feed, mut reading, location) = node.start(&[], "r").await;
    reading.relays(&feed, &short_run()).await;
    assert_eq!(node.cancel(&location, &[]).await.status(), 202);
    assert_eq!(reading.next().await, None);
}

async fn the_end_of_an_earlier_run_is_not_the_end(stores: Stores) {
    let node = Node::new(&stores, without_heartbeat());
    let (feed, mut reading, location) = node.start(&[], "r").await;
    reading.relays(&feed, &earlier_run()).await;
    node.cancel(&location, &[]).await;
    assert_eq!(reading.rest().await[1..], [cancelled()]);
    assert_sound(&node.read(&location, &[]).await);

    let (feed, mut reading, _) = node.start(&[], "r").await;
    reading.relays(&feed, &earlier_run()).await;
    feed.0
        .send(Err(std::io::Error::other("reset")))
        .await
        .unwrap();
    assert_eq!(reading.error().await, "incomplete");

    let options = Options::default().with_max_unattended(Duration::from_millis(100));
    let node = Node::new(&stores, options);
    let (feed, mut reading, location) = node.start(&[], "r").await;
    reading.relays(&feed, &earlier_run()).await;
    drop(reading);
    feed.stopped().await;
    assert_eq!(node.read(&location, &[]).await[2]["code"], "unattended");
}

async fn an_agent_may_finish_under_its_own_run_id(stores: Stores) {
    let (owner, other) = Node::pair(&stores, without_heartbeat());
    let location = owner.play(&[], &"é".repeat(500), &short_run()).await;
    for after in 0..=3 {
        let uri = format!("{location}?after={after}");
        assert_eq!(other.read(&uri, &[]).await, short_run()[after..]);
    }
}

async fn an_agent_has_its_grace_before_the_run_is_closed(stores: Stores) {
    let agent = AgentService::new(|_: RunRequest, run: Run| async move {
        run.start().await?;
        run.cancelled().await;
        tokio::time::sleep(Duration::from_millis(50)).await;
        run.state(&json!({"checkpoint": 7})).await
    });
    let grace = server::Options::default().with_cancel_grace(Duration::from_secs(60));
    let mut owner = Resumable::new(
        agent.with_options(grace),
        stores.connect(),
        without_heartbeat(),
    );
    let answer = owner
        .call(request("POST", "/", &[], &input("r")))
        .await
        .unwrap();
    let location = location(&answer);
    let mut reading = Reading::of(answer).await;
    assert_eq!(reading.next().await.unwrap()["type"], "RUN_STARTED");

    Node::new(&stores, without_heartbeat())
        .cancel(&location, &[])
        .await;
    let saved = json!({"type": "STATE_SNAPSHOT", "snapshot": {"checkpoint": 7}});
    assert_eq!(reading.rest().await, [saved, cancelled()]);
}

async fn an_agent_that_fails_never_looks_successful(stores: Stores) {
    let (owner, other) = Node::pair(&stores, without_heartbeat());
    let out_of_order = "data: {\"type\":\"TEXT_MESSAGE_END\",\"messageId\":\"x\"}\n\n";
    for (last, code) in [
        (Ok(""), "incomplete"),
        (Ok("data: {\"ty"), "incomplete"),
        (Err(std::io::Error::other("reset")), "incomplete"),
        (Ok("data: nonsense\n\n"), "malformed"),
        (Ok(out_of_order), "malformed"),
    ] {
        let (feed, mut reading, location) = owner.start(&[], "r").await;
        reading.relays(&feed, &[started(), chunk("a")]).await;
        feed.0.send(last.map(Into::into)).await.unwrap();
        drop(feed);
        assert_eq!(reading.error().await, code);
        let whole = other.read(&location, &[PROTOBUF]).await;
        assert_eq!((whole.len(), &whole[2]["code"]), (3, &json!(code)));
    }
    let failed = [
        started(),
        json!({"type": "RUN_ERROR", "message": "its own"}),
    ];
    let (feed, mut reading, _) = owner.start(&[], "r").await;
    reading.relays(&feed, &failed).await;
    feed.0.send(Ok("data: nonsense\n\n".into())).await.unwrap();
    assert_eq!(reading.next().await, None);
}

/// The server has a runtime of its own, which ends as a process would.
async fn a_draining_server_stores_the_end_of_a_run_that_nobody_reads(stores: Stores) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let client = Client::new(&format!("http://{}", listener.local_addr().unwrap())).unwrap();
    let ((stop, stopped), store) = (oneshot::channel::<Infallible>(), stores.connect());
    let process = tokio::task::spawn_blocking(move || {
        let agent = AgentService::new(|_: RunRequest, run: Run| async move {
            run.start().await?;
            tokio::time::sleep(Duration::from_millis(300)).await;
            Ok::<_, BoxError>(run.finish().await?)
        });
        let server = Server::new(Resumable::new(
            agent,
            store,
            Options::default().with_single_user(),
        ));
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        runtime.unwrap().block_on(async {
            server
                .serve_until(TcpListener::from_std(listener).unwrap(), stopped)
                .await;
        });
    });
    let events = client.run(&client::input("Hi")).await.unwrap();
    let location = events.location().unwrap().to_owned();
    drop((events, stop));
    process.await.unwrap();
    let events = Node::new(&stores, Options::default().with_single_user())
        .read(&location, &[])
        .await;
    assert_eq!(
        (events.len(), &events[1]["type"]),
        (2, &json!("RUN_FINISHED"))
    );
}
