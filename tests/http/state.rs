//! Typed state, and the patches that it sends.

use agui_wire::server::{AgentService, Run, RunRequest};
use agui_wire::testing::{self, Played};
use agui_wire::{Event, client};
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

#[tokio::test]
async fn an_integer_that_may_be_rounded_is_refused_and_each_hint_fits_its_fault() {
    #[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
    struct Order {
        ids: Vec<i64>,
        mass: Option<f64>,
    }
    let played = within_run(|run: Run| async move {
        let read = |text: &str| {
            let state: agui_wire::Value = text.parse().unwrap();
            let order = run.shared_state::<Order>(&client::input("Hi").with_state(state));
            order.map_err(|error| error.to_string())
        };
        for id in ["9007199254740992", "-9007199254740992", "1e18"] {
            let error = read(&format!(r#"{{"ids":[1,{id}]}}"#)).unwrap_err();
            assert!(
                error.contains("/state/ids/1") && error.contains("send it as a string"),
                "{error}"
            );
        }
        let order = read(r#"{"ids":[9007199254740991],"mass":9007199254740992}"#).unwrap();
        assert_eq!(
            (order.ids[0], order.mass),
            ((1 << 53) - 1, Some(2_f64.powi(53)))
        );
        assert!(
            read(r#"{"mass":1}"#)
                .unwrap_err()
                .contains("serde(default)")
        );
        let error = read(r#"{"ids":1e18}"#).unwrap_err();
        assert!(
            !error.contains("serde(default)") && !error.contains("as a string"),
            "{error}"
        );
        Ok(())
    });
    assert_eq!(played.await.ending, agui_wire::pipeline::Ending::Success);
}
