//! What the pipeline adds to a token event, and that a thread's size does not slow its events.
//!
//! A time is for one event. Compare `token/*/pipeline` with `token/*/baseline`, and each `thread/*`
//! cell with the one that is a hundred times as large.
//!
//! `push` moves each event several times. `push_in_place`, which the client and `check` use, does
//! not.

use std::hint::black_box;
use std::time::{Duration, Instant};

use agui_wire::codec::Item;
use agui_wire::event::{
    TextMessageChunkEvent, TextMessageContentEvent, TextMessageStartEvent, ToolCallStartEvent,
};
use agui_wire::pipeline::{Pipeline, Thread};
use agui_wire::{Diagnostics, Event, Limits};
use criterion::{BenchmarkId, Criterion};
use serde_json::json;

/// As long as real ids, and alike up to the last byte, which is the worst case for a lookup.
const IDS: [&str; 4] = [
    "7f3c2a9e-51b4-4d08-9c6e-0a1b2c3d4e50",
    "7f3c2a9e-51b4-4d08-9c6e-0a1b2c3d4e51",
    "7f3c2a9e-51b4-4d08-9c6e-0a1b2c3d4e52",
    "7f3c2a9e-51b4-4d08-9c6e-0a1b2c3d4e53",
];

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_millis(500))
        .nresamples(2_000)
        .configure_from_args();

    let [id, subagent, ..] = IDS;
    let start = || TextMessageStartEvent::new(id);
    let content = || TextMessageContentEvent::new(id, " tide");
    let chunk = || {
        TextMessageChunkEvent::new()
            .with_message_id(id)
            .with_delta(" tide")
    };
    tokens(
        &mut criterion,
        "text",
        &[start().into()],
        &[content().into()],
    );
    tokens(
        &mut criterion,
        "chunk",
        &[chunk().into()],
        &[chunk().into()],
    );
    tokens(
        &mut criterion,
        "subagent",
        &[start().with_subagent_run_id(subagent).into()],
        &[content().with_subagent_run_id(subagent).into()],
    );
    tokens(
        &mut criterion,
        "parallel-calls",
        &IDS.map(|id| Event::tool_call_start(id, "f")),
        &IDS.map(|id| Event::tool_call_args(id, "{")),
    );

    for size in [1_000, 100_000] {
        threads(&mut criterion, size);
    }
    criterion.final_summary();
}

fn tokens(criterion: &mut Criterion, name: &str, opening: &[Event<'_>], tokens: &[Event<'_>]) {
    let (mut pipeline, mut diagnostics) = (Pipeline::default(), Diagnostics::new());
    for event in [&[Event::run_started("t", "r")], opening].concat() {
        pipeline
            .push(event.into(), &mut diagnostics, |_, _| Ok(()))
            .unwrap();
    }
    let mut verifier = pipeline.verifier().clone();
    let mut tokens = tokens.iter().cycle();
    let mut next = move || black_box(tokens.next().unwrap());

    let mut group = criterion.benchmark_group(format!("token/{name}"));
    group.bench_function("verify", |bencher| {
        bencher.iter(|| verifier.verify(next()).unwrap())
    });
    // Making an item and dropping it, as a reader and an application do with no pipeline.
    group.bench_function("baseline", |bencher| {
        bencher.iter(|| {
            black_box(&Item::Event(next().clone()));
        })
    });
    group.bench_function("pipeline", |bencher| {
        bencher.iter(|| {
            let deliver = |event: Event<'_>, _: &mut Diagnostics| {
                black_box(&event);
                Ok(())
            };
            pipeline
                .push(Item::Event(next().clone()), &mut diagnostics, deliver)
                .unwrap()
        })
    });
}

fn threads(criterion: &mut Criterion, size: usize) {
    let event = |json: serde_json::Value| serde_json::from_value::<Event<'static>>(json).unwrap();
    let delta = |operations| event(json!({"type": "STATE_DELTA", "delta": operations}));
    let wide = serde_json::Value::from_iter((0..size).map(|key| (format!("k{key}"), key)));
    let mut history = vec![
        event(json!({"type": "STATE_SNAPSHOT", "snapshot": {"a": wide, "b": {}}})),
        event(
            json!({"type": "ACTIVITY_SNAPSHOT", "messageId": "a", "activityType": "k", "content": wide}),
        ),
        event(json!({"type": "TEXT_MESSAGE_START", "messageId": "m", "metadata": wide})),
        ToolCallStartEvent::new("c", "f")
            .with_parent_message_id("m")
            .into(),
    ];
    history.extend((0..size).map(|id| Event::text_message_start(id.to_string())));
    let mut thread = Thread::new("t", Limits::default().with_max_retained_bytes(usize::MAX));
    let mut diagnostics = Diagnostics::new();
    for event in &history {
        thread.apply(event, &mut diagnostics).unwrap();
    }

    let renew = json!([{"op": "remove", "path": "/k0"}, {"op": "add", "path": "/k0", "value": 1}]);
    let cases = [
        ("token", Event::text_message_content("m", "a")),
        (
            "metadata",
            event(json!({"type": "TEXT_MESSAGE_END", "messageId": "m", "metadata": {"k0": 1}})),
        ),
        (
            "activity",
            event(
                json!({"type": "ACTIVITY_DELTA", "messageId": "a", "activityType": "k", "patch": renew}),
            ),
        ),
        (
            "remove",
            delta(
                json!([{"op": "remove", "path": "/a/k0"}, {"op": "add", "path": "/a/k0", "value": 1}]),
            ),
        ),
        (
            "move",
            delta(
                json!([{"op": "move", "from": "/a", "path": "/b/a"}, {"op": "move", "from": "/b/a", "path": "/a"}]),
            ),
        ),
    ];
    let mut group = criterion.benchmark_group("thread");
    for (name, event) in cases {
        group.bench_function(BenchmarkId::new(name, size), |bencher| {
            bencher.iter(|| thread.apply(black_box(&event), &mut diagnostics).unwrap())
        });
    }
    // Each result is new, and goes in near the start of the history. So that the thread stays near
    // its size and is not timed cold, every fresh copy of it takes a whole batch.
    let result = |id| Event::tool_call_result(format!("t{id}"), "c", "ok");
    let batch = Vec::from_iter((0..size / 4).map(result));
    group.bench_function(BenchmarkId::new("result", size), |bencher| {
        bencher.iter_custom(|count| {
            let batches = (count as usize).div_ceil(batch.len());
            let time_a_batch = |_| {
                let mut thread = thread.clone();
                let (before, start) = (thread.messages().len(), Instant::now());
                for event in &batch {
                    thread.apply(event, &mut diagnostics).unwrap();
                }
                let elapsed = start.elapsed();
                assert_eq!(thread.messages().len(), before + batch.len());
                elapsed
            };
            let total: Duration = (0..batches).map(time_a_batch).sum();
            total.mul_f64(count as f64 / (batches * batch.len()) as f64)
        })
    });
    assert_eq!(diagnostics.warnings(), []);
}
