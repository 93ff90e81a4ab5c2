//! Threads: connecting and cancelling by ids, whose they are, and what their inputs cost.

use std::time::Duration;

use agui_wire::resume::Options;
use http::HeaderName;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::stores::Stores;
use crate::support::*;

on_every_store!(
    connect_gives_the_latest_run_with_what_it_began_with,
    a_run_is_cancelled_by_its_ids,
    a_thread_lasts_as_long_as_its_run_and_no_longer,
    a_thread_belongs_to_its_caller,
    a_run_is_found_before_its_agent_answers,
);

/// On a Cluster the totals may be a second old.
mod exact {
    use super::inputs_count_against_the_limits;
    on_both_stores!(inputs_count_against_the_limits);
}

pub fn with_threads() -> Options {
    without_heartbeat().with_threads(true)
}

fn messages() -> Value {
    json!([{"id": "u", "role": "user", "content": "é潮🌊\n"}])
}

fn full_input(run_id: &str) -> String {
    json!({"threadId": "t", "runId": run_id, "messages": messages(), "state": {"n": 1}}).to_string()
}

fn snapshot(messages: Value) -> Value {
    json!({"type": "MESSAGES_SNAPSHOT", "messages": messages})
}

impl Node {
    pub async fn connect(&self, headers: Headers<'_>) -> Answer {
        let answer = self.send("POST", "/agent/connect", headers, &input("ignored"));
        answer.await.unwrap()
    }

    async fn stop(&self, headers: Headers<'_>, ids: Value) -> u16 {
        let answer = self.send("POST", "/agent/cancel", headers, &ids.to_string());
        answer.await.unwrap().status().into()
    }

    /// Plays a short run with this body, whose agent answers with these headers.
    async fn play_as(&self, headers: Headers<'_>, body: &str, agents: Headers<'_>) -> String {
        let answer = self.send("POST", "/agent", headers, body);
        self.call().await.stream(agents).end(&short_run()).await;
        let answer = answer.await.unwrap();
        let location = location(&answer);
        assert_eq!(Reading::of(answer).await.rest().await, short_run());
        location
    }
}

async fn connect_gives_the_latest_run_with_what_it_began_with(stores: Stores) {
    let (owner, other) = Node::pair(&stores, with_threads());
    assert_eq!(other.connect(ALICE).await.status(), 404);
    owner.play(ALICE, "before", &short_run()).await;
    let answer = owner.send("POST", "/agent/?key=1", ALICE, &full_input("r"));
    let feed = owner.call().await.stream(&[]);
    let run = location(&answer.await.unwrap());
    feed.send(&short_run()[..2]).await;

    let state = json!({"type": "STATE_SNAPSHOT", "snapshot": {"n": 1}});
    let so_far = [
        started(),
        snapshot(messages()),
        state,
        short_run()[1].clone(),
    ];
    let mut readings = Vec::new();
    for headers in [ALICE, &[ALICE[0], PROTOBUF]] {
        let answer = other.connect(headers).await;
        assert_eq!(location(&answer), run);
        assert_eq!(answer.headers()["agui-run-prelude"], "2");
        let mut reading = Reading::of(answer).await;
        for event in &so_far {
            assert_eq!(reading.next().await.as_ref(), Some(event));
        }
        readings.push(reading);
    }
    feed.end(&[finished()]).await;
    for reading in readings {
        assert_eq!(reading.rest().await, [finished()]);
    }
    let rest = other
        .read(&format!("{run}?after={}", so_far.len() - 2), ALICE)
        .await;
    assert_eq!(rest, [finished()]);

    let refused = owner.post(ALICE, "refused");
    owner.call().await.answer(422, &[], "");
    assert_eq!(refused.await.unwrap().status(), 422);
    assert_eq!(location(&other.connect(ALICE).await), run);
    assert!(!other.was_called());
}

async fn a_run_is_cancelled_by_its_ids(stores: Stores) {
    let (owner, other) = Node::pair(&stores, with_threads());
    let (first, first_reading, _) = owner.start(ALICE, "first").await;
    let (second, second_reading, _) = owner.start(ALICE, "second").await;
    assert_eq!(
        other
            .stop(ALICE, json!({"threadId": "t", "runId": "third"}))
            .await,
        404
    );
    assert_eq!(other.stop(ALICE, json!({"threadId": "u"})).await, 404);
    assert_eq!(other.stop(BOB, json!({"threadId": "t"})).await, 404);
    for wrong in [json!({}), json!([]), json!({"threadId": "t", "runId": 1})] {
        assert_eq!(other.stop(ALICE, wrong).await, 400);
    }

    for (feed, reading, ids, run_id) in [
        (
            first,
            first_reading,
            json!({"threadId": "t", "runId": "first"}),
            "first",
        ),
        (second, second_reading, json!({"threadId": "t"}), "second"),
    ] {
        assert!(!feed.0.is_closed());
        assert_eq!(other.stop(ALICE, ids.clone()).await, 202);
        feed.stopped().await;
        let last = reading.rest().await.pop().unwrap();
        assert_eq!(
            [&last["runId"], &last["outcome"]["type"]],
            [run_id, "cancelled"]
        );
        assert_eq!(other.stop(ALICE, ids).await, 202);
    }
}

async fn a_thread_lasts_as_long_as_its_run_and_no_longer(stores: Stores) {
    let second = Duration::from_secs(1);
    let options = Options::default().with_lease(second).with_retention(second);
    let (owner, other) = Node::pair(&stores, options.with_threads(true));
    let (feed, mut reading, _) = owner.start(ALICE, "r").await;
    reading.relays(&feed, &[started()]).await;
    sleep(3 * second).await;
    let connected = Reading::of(other.connect(ALICE).await).await;
    feed.end(&[finished()]).await;
    assert_eq!(
        connected.rest().await,
        [started(), snapshot(json!([])), finished()]
    );
    eventually(async || other.connect(ALICE).await.status() == 404).await;
    if let Stores::Redis(redis) = stores {
        eventually(async || redis.query::<u64>(&["DBSIZE"]) == 0).await;
    }
}

async fn a_thread_belongs_to_its_caller(stores: Stores) {
    let node = Node::new(&stores, with_threads());
    let unknown = text(node.connect(BOB).await).await;
    node.play_as(ALICE, &full_input("r"), &[]).await;
    for stranger in [BOB, &[]] {
        let answer = node.connect(stranger).await;
        assert_eq!(answer.status(), 404);
        assert_eq!(text(answer).await, unknown);
        assert_eq!(node.stop(stranger, json!({"threadId": "t"})).await, 404);
    }
    let elsewhere = node.send("POST", "/other/connect", ALICE, &input("r"));
    assert_eq!(elsewhere.await.unwrap().status(), 404);

    let open = Node::new(&stores, with_threads().with_single_user());
    let run = open.play(&[], "open", &short_run()).await;
    assert_eq!(location(&open.connect(&[]).await), run);
    let named = with_threads().with_identity_header(HeaderName::from_static("x-user"));
    assert_eq!(Node::new(&stores, named).connect(ALICE).await.status(), 401);
}

async fn a_run_is_found_before_its_agent_answers(stores: Stores) {
    let (owner, other) = Node::pair(&stores, with_threads());
    let first = owner.post(ALICE, "r");
    let mut call = owner.call().await;
    let refused = other.post(ALICE, "refused");
    other.call().await.answer(422, &[], "");
    assert_eq!(refused.await.unwrap().status(), 422);
    let connected = other.send("POST", "/agent/connect", ALICE, &input("x"));
    assert_eq!(
        other
            .stop(ALICE, json!({"threadId": "t", "runId": "r"}))
            .await,
        202
    );
    call.reply.closed().await;
    let events = Reading::of(first.await.unwrap()).await.rest().await;
    assert_sound(&events);
    assert_eq!(events[1]["outcome"]["type"], "cancelled");
    let connected = Reading::of(connected.await.unwrap()).await.rest().await;
    assert_eq!(
        connected,
        [events[0].clone(), snapshot(json!([])), events[1].clone()]
    );
}

async fn inputs_count_against_the_limits(stores: Stores) {
    let options = with_threads()
        .with_single_user()
        .with_max_run_bytes(8000)
        .with_max_total_bytes(10_000);
    let node = Node::new(&stores, options);
    let sized = |run_id: &str, bytes: usize| full_input(run_id).replace("é", &"x".repeat(bytes));
    let status = async |body: String| {
        node.send("POST", "/agent", ALICE, &body)
            .await
            .unwrap()
            .status()
    };
    assert_eq!(status(sized("large", 9000)).await, 413);
    // A refused run gives its bytes back.
    for _ in 0..3 {
        let refused = node.send("POST", "/agent", ALICE, &sized("refused", 6000));
        node.call().await.answer(401, &[], "");
        assert_eq!(refused.await.unwrap().status(), 401);
    }
    let answer = node.send("POST", "/agent", ALICE, &sized("r", 6000));
    let feed = node.call().await.stream(&[]);
    let mut reading = Reading::of(answer.await.unwrap()).await;
    assert_eq!(status(sized("second", 6000)).await, 503);
    reading.relays(&feed, &[started()]).await;
    feed.send(&[chunk("x".repeat(2000))]).await;
    assert_eq!(reading.error().await, "run_too_large");
    assert!(!node.was_called());
}

#[tokio::test]
async fn the_prelude_is_sound_whatever_the_input_and_the_run() {
    let node = Node::new(&Stores::memory(), with_threads());
    let error = json!({"type": "RUN_ERROR", "message": "no"});
    let lax =
        json!([{"id": "t", "role": "tool", "content": "", "tool_call_id": "c", "error": null}]);
    let mended = json!([{"id": "t", "role": "tool", "content": "", "toolCallId": "c"}]);
    let long = json!([{"id": "u", "role": "user", "content": "long ".repeat(100_000)}]);
    for (index, (messages, events, added, kept)) in [
        (lax, &short_run()[..], 1, Some(mended)),
        (json!([{"role": "user"}]), &short_run(), 0, None),
        (long.clone(), &short_run(), 1, Some(long)),
        (messages(), &[error], 2, Some(messages())),
    ]
    .into_iter()
    .enumerate()
    {
        let body = json!({"threadId": "t", "runId": index.to_string(), "messages": messages, "state": null});
        let answer = node.send("POST", "/agent", ALICE, &format!("\u{feff}{body}"));
        node.call().await.stream(&[]).end(events).await;
        text(answer.await.unwrap()).await;
        let answer = node.connect(ALICE).await;
        assert_eq!(
            answer.headers()["agui-run-prelude"],
            added.to_string(),
            "{index}"
        );
        let seen = Reading::of(answer).await.rest().await;
        assert_sound(&seen);
        assert_eq!(seen.len(), events.len() + added);
        assert_eq!(seen.iter().find_map(|it| it.get("messages")), kept.as_ref());
    }
}

#[tokio::test]
async fn a_page_needs_the_agents_leave_to_connect_or_cancel() {
    let node = Node::new(&Stores::memory(), with_threads());
    let page = [ALICE[0], ("origin", "https://app.example.test")];
    let preflight = node.send("OPTIONS", "/agent/cancel?key=1", &page[1..], "");
    let call = node.call().await;
    assert_eq!(call.head.uri, "/agent?key=1");
    call.answer(403, &[], "");
    assert_eq!(preflight.await.unwrap().status(), 403);

    let allowed = [
        ("access-control-allow-origin", page[1].1),
        ("access-control-allow-credentials", "true"),
    ];
    let preflight = async |head| node.call().await.answer(200, head, "");
    let (unknown, ()) = tokio::join!(node.connect(&page), preflight(&allowed[..]));
    assert_eq!(unknown.headers()["access-control-allow-origin"], page[1].1);
    assert_eq!(
        unknown.headers()["access-control-allow-credentials"],
        "true"
    );
    node.play_as(
        &page,
        &input("r"),
        &[("access-control-allow-origin", page[1].1)],
    )
    .await;
    let other = [ALICE[0], ("origin", "https://other.example.test")];
    let (answer, ()) = tokio::join!(node.connect(&other), preflight(&[]));
    assert_eq!(answer.headers()["access-control-allow-origin"], page[1].1);
    let exposed = &answer.headers()["access-control-expose-headers"];
    assert_eq!(exposed, "Agui-Run-Location, Agui-Run-Prelude");
    let without_preflight = [page[0], page[1], ("content-type", "text/plain")];
    assert_eq!(
        node.stop(&without_preflight, json!({"threadId": "t"}))
            .await,
        415
    );
}

#[tokio::test]
async fn without_threads_their_paths_are_the_agents() {
    let node = Node::new(&Stores::memory(), Options::default());
    for path in ["/agent/connect", "/agent/cancel"] {
        let answer = node.send("POST", path, ALICE, &input("r"));
        let call = node.call().await;
        assert_eq!(call.head.uri, path);
        call.answer(418, &[], "");
        assert_eq!(answer.await.unwrap().status(), 418);
    }
}
