//! Nothing grows without bound, and no limit skips an event.

use std::time::Duration;

use agui_wire::resume::Options;
use tokio::time::sleep;

use crate::stores::Stores;
use crate::support::*;

on_every_store!(
    a_run_ends_at_its_size_with_every_event_that_fits,
    a_full_store_ends_growing_runs_and_refuses_new_ones,
    the_number_of_runs_is_limited_in_total_and_for_each_caller,
    an_expired_run_is_gone_and_frees_its_room,
    a_run_ends_when_nobody_has_read_it_for_too_long,
    a_run_that_is_read_elsewhere_is_attended,
    finished_runs_do_not_lock_a_caller_out_by_default,
    an_agent_that_never_answers_is_given_up_once_nobody_waits,
);

const BRIEF: Duration = Duration::from_secs(1);

/// One user may then reach the limits of the whole store. `fairness` tests the shares of several.
fn single_user() -> Options {
    Options::default().with_single_user()
}

async fn a_run_ends_at_its_size_with_every_event_that_fits(stores: Stores) {
    let events = [started(), chunk("a"), chunk("b"), chunk("c"), finished()];
    let three: usize = events[..3].iter().map(|it| it.to_string().len() + 1).sum();
    for (limit, fitting) in [(three, 3), (three - 1, 2), (0, 0)] {
        let node = Node::new(&stores, Options::default().with_max_run_bytes(limit as u64));
        let (feed, mut reading, _) = node.start(&[], "r").await;
        feed.send(&events).await;
        feed.stopped().await;
        for event in &events[..fitting] {
            assert_eq!(reading.next().await.as_ref(), Some(event));
        }
        assert_eq!(reading.error().await, "run_too_large");
    }
}

async fn a_full_store_ends_growing_runs_and_refuses_new_ones(stores: Stores) {
    let (one, other) = Node::pair(&stores, single_user().with_max_total_bytes(10_000));
    let (feed, mut reading, _) = one.start(ALICE, "live").await;
    reading.relays(&feed, &[started()]).await;
    let large = [started(), chunk("x".repeat(9_000)), finished()];
    let location = other.play(ALICE, "r", &large).await;
    stores.until_totals_are_shared().await;
    assert_eq!(one.post(ALICE, "new").await.unwrap().status(), 503);

    reading.relays(&feed, &[chunk("fits")]).await;
    feed.send(&[chunk("x".repeat(1_000))]).await;
    feed.stopped().await;
    assert_eq!(reading.error().await, "store_full");
    assert_eq!(one.read(&location, ALICE).await, large);
}

async fn the_number_of_runs_is_limited_in_total_and_for_each_caller(stores: Stores) {
    let options = Options::default()
        .with_max_runs(6)
        .with_max_runs_per_caller(1);
    let (one, other) = Node::pair(&stores, options);
    let first = one.play(ALICE, "1", &short_run()).await;
    let _live = other.start(ALICE, "2").await;
    assert_eq!(one.post(ALICE, "3").await.unwrap().status(), 429);
    for token in ["a", "b", "c", "d"] {
        other
            .play(&[("authorization", token)], "1", &short_run())
            .await;
    }
    stores.until_totals_are_shared().await;
    assert_eq!(one.post(BOB, "2").await.unwrap().status(), 503);
    assert_eq!(location(&one.post(ALICE, "1").await.unwrap()), first);
    assert!(!one.was_called());
}

async fn an_expired_run_is_gone_and_frees_its_room(stores: Stores) {
    let options = single_user()
        .with_retention(BRIEF)
        .with_max_total_bytes(2_000);
    let node = Node::new(
        &stores,
        options.with_max_runs(1).with_max_runs_per_caller(1),
    );
    let events = [started(), chunk("x".repeat(1_700)), finished()];
    let (feed, mut reading, location) = node.start(ALICE, "r").await;
    reading.relays(&feed, &events[..1]).await;
    // Retention counts from the end.
    sleep(BRIEF + BRIEF / 4).await;
    reading.relays(&feed, &events[1..]).await;
    drop(feed);
    eventually(async || node.get(&location, ALICE).await.status() == 404).await;
    assert_ne!(node.play(ALICE, "r", &events).await, location);
}

async fn a_run_ends_when_nobody_has_read_it_for_too_long(stores: Stores) {
    let node = Node::new(&stores, Options::default().with_max_unattended(BRIEF / 4));
    let (feed, mut reading, location) = node.start(&[], "r").await;
    sleep(BRIEF).await;
    reading.relays(&feed, &[started()]).await;
    drop(reading);
    feed.stopped().await;
    let rest = node.get(&format!("{location}?after=1"), &[]).await;
    assert_eq!(Reading::of(rest).await.error().await, "unattended");
}

async fn a_run_that_is_read_elsewhere_is_attended(stores: Stores) {
    let (owner, other) = Node::pair(&stores, Options::default().with_max_unattended(BRIEF));
    let (feed, first, location) = owner.start(&[], "r").await;
    let mut second = Reading::of(other.get(&location, &[]).await).await;
    drop(first);
    sleep(2 * BRIEF).await;
    second.relays(&feed, &[started()]).await;
    drop(second);
    feed.stopped().await;
}

async fn an_agent_that_never_answers_is_given_up_once_nobody_waits(stores: Stores) {
    let node = Node::new(&stores, Options::default().with_max_unattended(BRIEF / 4));
    let first = node.post(ALICE, "r");
    let mut call = node.call().await;
    first.abort();
    call.reply.closed().await;
    let retry = node.post(ALICE, "r").await.unwrap();
    assert_eq!(Reading::of(retry).await.error().await, "unattended");
}

async fn finished_runs_do_not_lock_a_caller_out_by_default(stores: Stores) {
    let (node, mut live) = (Node::new(&stores, without_heartbeat()), Vec::new());
    // A Cluster limits each partition by itself. The ids choose it, and the path tells runs apart.
    let limit = if stores.nodes().len() > 1 { 32 } else { 1000 };
    let post = |index: usize| node.send("POST", &format!("/{index}"), ALICE, &input("r"));
    for index in 0..=limit {
        if index == limit {
            let refusal = post(index).await.unwrap();
            assert_eq!(
                (
                    refusal.status().as_u16(),
                    refusal.headers().contains_key("retry-after")
                ),
                (429, true)
            );
            let (feed, reading): (Feed, Reading) = live.swap_remove(0);
            feed.end(&short_run()).await;
            reading.rest().await;
        }
        let answer = post(index);
        let feed = node.call().await.stream(&[]);
        live.push((feed, Reading::of(answer.await.unwrap()).await));
    }
}

#[tokio::test]
async fn the_store_in_memory_holds_five_times_its_size_in_tokens() {
    let node = Node::new(
        &Stores::memory(),
        single_user().with_max_total_bytes(1 << 20),
    );
    let words: Vec<_> = include_str!("../../LICENSE").split(' ').collect();
    let (mut random, mut held) = (fastrand::Rng::with_seed(17), 0);
    while held < 5 << 20 {
        let id = agui_wire::client::new_id();
        let token = |_| serde_json::json!({"type": "TEXT_MESSAGE_CHUNK", "messageId": id, "delta": random.choice(&words)});
        let events: Vec<_> = [started()]
            .into_iter()
            .chain((0..2000).map(token))
            .chain([finished()])
            .collect();
        let (feed, reading, location) = node.start(&[], "r").await;
        for batch in events.chunks(50) {
            feed.send(batch).await;
        }
        drop((feed, reading));
        assert!(node.read(&location, &[]).await == events);
        assert_eq!(
            node.read(&format!("{location}?after=1777"), &[]).await,
            events[1777..]
        );
        held += events
            .iter()
            .map(|event| event.to_string().len())
            .sum::<usize>();
    }
}

#[tokio::test(start_paused = true)]
async fn large_events_in_memory_are_compressed_too() {
    let node = Node::new(
        &Stores::memory(),
        single_user().with_max_total_bytes(3 << 20),
    );
    let text = "a large snapshot ".repeat(60_000);
    let run = [started(), chunk(&text), finished()];
    let mut first = None;
    for index in 0..6 {
        let location = soon(node.play(ALICE, &index.to_string(), &run)).await;
        first.get_or_insert(location);
        sleep(Duration::from_secs(2)).await;
    }
    assert!(node.read(&first.unwrap(), ALICE).await == run);
}
