//! Typed state, and the patches that it sends.

use std::collections::HashMap;

use agui_wire::codec::{Document, Format, Reader};
use agui_wire::pipeline::{Thread, accept_input};
use agui_wire::server::{AgentService, Options, Responder, Run, RunRequest, SendError};
use agui_wire::testing::{self, Played};
use agui_wire::{Diagnostics, Event, Limits, client};
use http_body_util::BodyExt;
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::{Value, json};

use crate::support::*;

/// A run whose input has the state `first`, and which then sends each of the `later` ones.
async fn send_each(first: &Value, later: Vec<Value>) -> Played {
    let service = AgentService::new(move |request: RunRequest, run: Run| {
        let later = later.clone();
        async move {
            run.start().await?;
            let mut state = run.shared_state::<Value>(request.body())?;
            for next in later {
                *state = next;
                state.send().await?;
            }
            run.finish().await
        }
    });
    let input = client::input("Hi").with_state(agui_wire::Value::from_serde(first).unwrap());
    testing::play(service, "/", &input).await.unwrap()
}

fn as_json(event: &Event<'_>) -> Value {
    serde_json::from_str(&event.to_json()).unwrap()
}

#[tokio::test]
async fn a_change_is_sent_as_the_operations_that_a_person_would_write() {
    let rows = |ids: &[u32]| {
        json!(Vec::from_iter(
            ids.iter()
                .map(|id| json!({"id": id, "text": "x".repeat(60)}))
        ))
    };
    let flags = |set: &[usize]| json!(Vec::from_iter((0..99).map(|it| set.contains(&it))));
    for (old, new, expected) in [
        (
            json!({"a/~": 1, "b": 2}),
            json!({"a/~": 3, "b": 2}),
            "replace /v/a~1~0",
        ),
        (json!({"a": 1, "b": 2}), json!({"b": 2}), "remove /v/a"),
        (
            json!({"a": 1, "b": 2, "c": 3}),
            json!({"a": 4, "b": 5, "c": 6}),
            "replace /v",
        ),
        (rows(&[1, 2, 3]), rows(&[0, 1, 2, 3]), "add /v/0"),
        (
            rows(&[1, 2, 3, 4]),
            rows(&[2, 3, 4, 5]),
            "remove /v/0, add /v/3",
        ),
        (
            rows(&[1, 2, 3, 4]),
            rows(&[1, 9, 3]),
            "replace /v/1/id, remove /v/3",
        ),
        (
            rows(&[1, 2, 3, 4, 5]),
            rows(&[5, 1, 2, 3, 4]),
            "add /v/0, remove /v/5",
        ),
        (flags(&[1]), flags(&[90]), "replace /v/1, replace /v/90"),
        (
            json!({"__proto__": 1, "b": "x".repeat(99)}),
            json!({"__proto__": 2, "b": "x".repeat(99)}),
            "replace /v",
        ),
    ] {
        let wrap = |value| json!({"v": value, "rest": "y".repeat(500)});
        let played = send_each(&wrap(old), vec![wrap(new.clone()), wrap(new)]).await;
        assert_eq!(inner_tags(&played.events), "STATE_DELTA");
        let delta = as_json(&played.events[1])["delta"].take();
        let operations = delta
            .as_array()
            .unwrap()
            .iter()
            .map(|it| format!("{} {}", it["op"], it["path"]));
        assert_eq!(
            Vec::from_iter(operations).join(", ").replace('"', ""),
            expected
        );
    }
    let small = send_each(&json!({"a": 1}), vec![json!({"a": 2})]).await;
    assert_eq!(inner_tags(&small.events), "STATE_SNAPSHOT");
}

fn random(rng: &mut TestRng, depth: u32) -> Value {
    match rng.random_range(0..if depth == 0 { 4 } else { 8 }) {
        0 => Value::Null,
        1 | 2 => json!(rng.random_range(0..4)),
        3 => json!("é\"".repeat(rng.random_range(0..30))),
        4 | 5 => (0..rng.random_range(0..8))
            .map(|_| random(rng, depth - 1))
            .collect(),
        _ => (0..rng.random_range(0..6))
            .map(|_| (key(rng), random(rng, depth - 1)))
            .collect(),
    }
}

fn key(rng: &mut TestRng) -> &'static str {
    [
        "",
        "a",
        "b",
        "0",
        "-",
        "~1",
        "a/b",
        "潮\"\"\"\"\"\"\"\"\"\n",
    ][rng.random_range(0..8)]
}

fn mutate(rng: &mut TestRng, value: &mut Value) {
    match (value, rng.random_range(0..10)) {
        (Value::Array(array), choice @ 1..) if !array.is_empty() => {
            let [at, other] = [(); 2].map(|()| rng.random_range(0..array.len()));
            match choice {
                1 => drop(array.remove(at)),
                2 => array.insert(at, random(rng, 2)),
                3 => array.swap(at, other),
                _ => mutate(rng, &mut array[at]),
            }
        }
        (Value::Object(object), 1) => drop(object.remove(key(rng))),
        (Value::Object(object), 2..) => {
            let member = object.entry(key(rng)).or_insert(Value::Null);
            mutate(rng, member);
        }
        (value, _) => *value = random(rng, 3),
    }
}

#[tokio::test]
async fn the_patches_give_the_new_state_and_are_never_longer_than_a_snapshot() {
    let (rng, mut deltas) = (&mut TestRng::from_seed(RngAlgorithm::ChaCha, &[16; 32]), 0);
    for _ in 0..60 {
        let first = json!([random(rng, 4), random(rng, 4), random(rng, 4)]);
        let mut states = vec![first.clone()];
        for _ in 0..20 {
            let mut next = states.last().unwrap().clone();
            (0..rng.random_range(1..5)).for_each(|_| mutate(rng, &mut next));
            states.push(next);
        }
        states.dedup();
        let played = send_each(&first, states[1..].to_vec()).await;
        assert_eq!(
            (played.events.len(), played.warnings.len()),
            (states.len() + 1, 0)
        );
        let mut state = first;
        for (event, expected) in played.events[1..].iter().zip(&states[1..]) {
            let mut sent = as_json(event);
            if let Ok(patch) = serde_json::from_value::<json_patch::Patch>(sent["delta"].take()) {
                json_patch::patch(&mut state, &patch).unwrap();
                let snapshot = json!({"type": "STATE_SNAPSHOT", "snapshot": expected});
                assert!(
                    event.to_json().len() <= snapshot.to_string().len(),
                    "{event:?}"
                );
                deltas += 1;
            } else {
                state = sent["snapshot"].take();
            }
            assert_eq!(state, *expected);
        }
    }
    assert!(deltas > 500, "{deltas}");
}

#[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
struct Cart {
    items: Vec<String>,
}

#[tokio::test]
async fn another_writer_forces_a_snapshot_and_a_state_of_another_type_is_refused() {
    let played = within_run(|run: Run| async move {
        let wrong =
            client::input("Hi").with_state(agui_wire::Value::from_serde(&json!({"items": 1}))?);
        let error = run.shared_state::<Cart>(&wrong).unwrap_err().to_string();
        assert!(error.contains("/state/items"), "{error}");

        let mut cart = run.shared_state::<Cart>(&client::input("Hi"))?;
        for number in 0..3 {
            cart.items.push("x".repeat(100));
            cart.send().await?;
            if number == 1 {
                run.state(&json!({"other": true})).await?;
            }
        }
        Ok(())
    });
    let played = played.await;
    assert_eq!(
        inner_tags(&played.events),
        "STATE_SNAPSHOT STATE_DELTA STATE_SNAPSHOT STATE_SNAPSHOT"
    );
    assert_eq!(
        played
            .thread
            .state()
            .to_serde::<Cart>()
            .unwrap()
            .items
            .len(),
        3
    );
}

#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
struct Ledger {
    id: u64,
    /// As chrono's `ts_nanoseconds` writes a time.
    at: i64,
    trace: u128,
    balance: i128,
    weights: Vec<f32>,
    by_id: HashMap<u32, String>,
    #[serde(flatten)]
    others: serde_json::Map<String, Value>,
}

fn ledger() -> Ledger {
    Ledger {
        id: u64::MAX - 1,
        at: 1_767_225_600_123_456_789,
        trace: u128::MAX - 1,
        balance: i128::MIN + 1,
        weights: vec![0.1, 2.0, -0.0, 1.5e-7, 7.038531e-26, 1e15],
        by_id: (0..20).map(|id| (id, "\"é".into())).collect(),
        others: [("cursor".into(), json!((1_u64 << 53) + 1))]
            .into_iter()
            .collect(),
    }
}

/// The events of a run, as a client reads them in this format.
async fn events_in<F>(
    format: Format,
    agent: impl FnOnce(Run) -> F + Send + 'static,
) -> Vec<Event<'static>>
where
    F: Future<Output = Outcome> + Send + 'static,
{
    let response = Responder::new(format, &Options::default()).run("t", "r", agent);
    let (mut reader, mut events) = (Reader::new(format, Limits::DEFAULT), Vec::new());
    reader.push(response.into_body().collect().await.unwrap().to_bytes());
    let diagnostics = &mut Diagnostics::new();
    while let Some(item) = reader.read(diagnostics).unwrap() {
        events.push(
            item.enforce(&Limits::DEFAULT, diagnostics)
                .unwrap()
                .unwrap()
                .into_owned(),
        );
    }
    events
}

#[tokio::test]
async fn long_integers_reach_the_agent_and_come_back_with_every_digit() {
    let input = client::input("Hi").with_state(agui_wire::Value::from_serde(&ledger()).unwrap());
    let changed = || Ledger {
        id: u64::MAX,
        at: ledger().at + 1,
        trace: u128::MAX,
        ..ledger()
    };
    for format in [Format::Sse, Format::ExactFrames] {
        let body = input.to_json();
        let events = events_in(format, async move |run| {
            run.start().await?;
            let input = accept_input(body.as_bytes(), &Limits::DEFAULT, &mut Diagnostics::new())?;
            let mut state = run.shared_state::<Ledger>(&input)?;
            assert_eq!(*state, ledger());
            state.send().await?;
            *state = changed();
            state.send().await?;
            run.state(&ledger()).await?;
            Ok(run.finish().await?)
        });
        let events = events.await;
        assert_eq!(inner_tags(&events), "STATE_DELTA STATE_SNAPSHOT");
        let mut thread = Thread::from_input(&input, Limits::DEFAULT).unwrap();
        for (event, expected) in events[1..].iter().zip([changed(), ledger()]) {
            thread.apply(event, &mut Diagnostics::new()).unwrap();
            assert_eq!(thread.state().to_serde().as_ref(), Ok(&expected));
            let next = thread.next_input("r2").unwrap().state.unwrap();
            assert_eq!(next.to_serde(), Ok(expected));
        }
    }
}

#[tokio::test]
async fn a_snapshot_is_the_same_event_and_has_the_same_refusals_in_each_format() {
    let expected = Event::state_snapshot(agui_wire::Value::from_serde(&ledger()).unwrap());
    let mut tags = Vec::new();
    for format in [Format::Sse, Format::Json, Format::ExactFrames] {
        let events = events_in(format, async |run| {
            assert!(matches!(run.state(&1).await, Err(SendError::Refused(_))));
            run.start().await?;
            let deep = (0..129).fold(json!(0), |inner, _| json!([inner]));
            assert!(matches!(run.state(&deep).await, Err(SendError::Refused(_))));
            let refusal = run.state(&[0.0, f32::NAN]).await.unwrap_err().to_string();
            assert!(
                refusal.contains("/1") && refusal.contains("NaN"),
                "{refusal}"
            );
            run.state(&ledger()).await?;
            let subagent = run.subagent("clerk").await?;
            subagent.state(&()).await?;
            subagent.finish().await?;
            Ok(run.finish().await?)
        });
        let events = events.await;
        assert_eq!(events[1], expected);
        assert_eq!(
            events[3].subagent_run_id(),
            as_json(&events[2])["subagentRunId"].as_str()
        );
        tags.push(inner_tags(&events));
    }
    assert_eq!(
        tags,
        ["STATE_SNAPSHOT SUBAGENT_STARTED STATE_SNAPSHOT SUBAGENT_FINISHED"; 3]
    );
}

#[tokio::test]
async fn a_state_that_does_not_fit_ends_the_run_with_the_member_at_fault() {
    #[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
    struct Order {
        ids: Vec<i64>,
    }
    /// Hides the `SendError` and keeps its source, as anyhow does.
    #[derive(Debug, thiserror::Error)]
    #[error(transparent)]
    struct Wrapped(SendError);

    let long = format!(r#"{{"ids":"{}"}}"#, "é".repeat(100_000));
    for (state, told, hint) in [
        (
            r#"{"ids":[1,"2"]}"#,
            "/state/ids/1: invalid type: string",
            "",
        ),
        (r#"{"ids":[1e18]}"#, "/state/ids/0", "may have been rounded"),
        (r#"{"ids":[9223372036854775808]}"#, "/state/ids/0", ""),
        (
            r#"{"other":1}"#,
            "/state: missing field `ids`",
            "serde(default)",
        ),
        (&long, "/state/ids", ""),
    ] {
        let input = client::input("Hi").with_state(state.parse::<agui_wire::Value>().unwrap());
        let events = events_in(Format::Sse, async move |run| {
            run.start().await?;
            let error = run.shared_state::<Order>(&input).unwrap_err();
            let SendError::InvalidState(invalid) = &error else {
                panic!("{error}");
            };
            let given = invalid.error().hint().unwrap_or_default();
            assert!(
                given.contains(hint) && given.is_empty() == hint.is_empty(),
                "{given}"
            );
            Err(Wrapped(error).into())
        });
        let error = as_json(&events.await[1]);
        let message = error["message"].as_str().unwrap();
        assert_eq!(error["code"], "invalid_state", "{message}");
        assert!(message.contains(told) && message.len() < 1_000, "{message}");
    }
}

#[tokio::test]
async fn rows_whose_keys_the_client_ordered_otherwise_are_not_sent_again() {
    #[derive(Default, serde::Serialize, serde::Deserialize)]
    struct Row {
        text: String,
        id: u32,
    }
    let played = within_run(|run: Run| async move {
        let rows = Value::from_iter((1..9).map(|id| json!({"id": id, "text": "x".repeat(40)})));
        let input = client::input("Hi").with_state(agui_wire::Value::try_from(rows)?);
        let mut rows = run.shared_state::<Vec<Row>>(&input)?;
        rows.insert(2, Row::default());
        Ok(rows.send().await?)
    });
    let expected = json!([{"op": "add", "path": "/2", "value": {"text": "", "id": 0}}]);
    assert_eq!(as_json(&played.await.events[1])["delta"], expected);
}
