//! A POST that is repeated.

use agui_wire::resume::{Options, RUN_LOCATION};
use futures_util::future::join_all;

use crate::stores::Stores;
use crate::support::*;

on_every_store!(
    racing_retries_call_the_agent_once,
    a_run_survives_a_client_that_leaves_before_the_agent_answers,
    another_body_is_a_conflict,
    another_caller_path_query_or_id_is_another_run,
    a_refusal_is_never_stored,
    a_retry_that_waited_for_a_refusal_takes_its_turn,
    an_approval_under_the_interrupted_runs_id_is_a_new_run,
);

async fn racing_retries_call_the_agent_once(stores: Stores) {
    let nodes: [Node; 2] = Node::pair(&stores, without_heartbeat()).into();
    for round in 0..20 {
        let run_id = round.to_string();
        let posts: Vec<_> = (0..16)
            .map(|index| nodes[(index + round) % 2].post(ALICE, &run_id))
            .collect();
        let call = tokio::select! {
            call = nodes[0].call() => call,
            call = nodes[1].call() => call,
        };
        call.stream(&[]).end(&short_run()).await;
        let answers: Vec<_> = join_all(posts)
            .await
            .into_iter()
            .map(Result::unwrap)
            .collect();
        let first = location(&answers[0]);
        for answer in answers {
            assert_eq!(location(&answer), first);
            assert_eq!(Reading::of(answer).await.rest().await, short_run());
        }
        assert!(!nodes.iter().any(Node::was_called));
    }
}

async fn a_run_survives_a_client_that_leaves_before_the_agent_answers(stores: Stores) {
    let (owner, other) = Node::pair(&stores, without_heartbeat());
    let first = owner.post(ALICE, "r");
    let call = owner.call().await;
    assert_eq!(call.body, input("r"));
    first.abort();
    assert!(first.await.is_err());
    call.stream(&[]).end(&short_run()).await;
    let retry = other.post(&[ALICE[0], PROTOBUF], "r").await.unwrap();
    assert_eq!(Reading::of(retry).await.rest().await, short_run());
}

async fn another_body_is_a_conflict(stores: Stores) {
    let (owner, other) = Node::pair(&stores, Options::default());
    owner.play(ALICE, "r", &short_run()).await;
    let changed = r#"{"threadId":"t","runId":"r","messages":[],"state":{}}"#;
    let answer = other.send("POST", "/agent", ALICE, changed).await.unwrap();
    assert_eq!(answer.status(), 409);
    assert!(!answer.headers().contains_key(RUN_LOCATION) && !other.was_called());
}

async fn another_caller_path_query_or_id_is_another_run(stores: Stores) {
    let node = Node::new(&stores, Options::default());
    let mut locations = vec![node.play(ALICE, "r", &short_run()).await];
    for (uri, caller, body) in [
        ("/agent", BOB, input("r")),
        ("/other", ALICE, input("r")),
        ("/agent?model=2", ALICE, input("r")),
        ("/agent", ALICE, input("r2")),
        ("/agent", ALICE, r#"{"thread_id":"","run_id":"tr"}"#.into()),
    ] {
        let answer = node.send("POST", uri, caller, &body);
        let _feed = node.call().await.stream(&[]);
        let location = location(&answer.await.unwrap());
        assert!(!locations.contains(&location));
        locations.push(location);
    }
}

async fn a_refusal_is_never_stored(stores: Stores) {
    let node = Node::new(
        &stores,
        Options::default()
            .with_max_runs(1)
            .with_max_runs_per_caller(1),
    );
    for (status, media_type) in [
        (401, "text/plain"),
        (500, "text/event-stream"),
        (200, "text/html"),
    ] {
        let answer = node.post(ALICE, "r");
        node.call()
            .await
            .answer(status, &[("content-type", media_type)], "no");
        let answer = answer.await.unwrap();
        assert_eq!(
            (answer.status().as_u16(), answer.headers().len()),
            (status, 1)
        );
        assert_eq!(text(answer).await, "no");
    }
    node.play(ALICE, "r", &short_run()).await;
}

async fn a_retry_that_waited_for_a_refusal_takes_its_turn(stores: Stores) {
    let (owner, other) = Node::pair(&stores, without_heartbeat());
    let first = owner.post(ALICE, "r");
    let call = owner.call().await;
    let retry = other.post(ALICE, "r");
    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    assert!(!other.was_called());
    call.answer(429, &[], "");
    assert_eq!(first.await.unwrap().status(), 429);
    other.call().await.stream(&[]).end(&short_run()).await;
    assert_eq!(
        Reading::of(retry.await.unwrap()).await.rest().await,
        short_run()
    );
}

async fn an_approval_under_the_interrupted_runs_id_is_a_new_run(stores: Stores) {
    let node = Node::new(&stores, Options::default());
    let first = node.play(ALICE, "r", &short_run()).await;
    let approval = crate::answers::answering("r", &["i"]).to_string();
    let answer = node.send("POST", "/agent", ALICE, &approval);
    node.call().await.stream(&[]).end(&short_run()).await;
    let second = location(&answer.await.unwrap());
    assert_ne!(second, first);
    let again = node.send("POST", "/agent", ALICE, &approval);
    assert_eq!(location(&again.await.unwrap()), second);
    assert_eq!(location(&node.post(ALICE, "r").await.unwrap()), first);
    assert!(!node.was_called());
}
