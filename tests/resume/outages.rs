//! A process or Redis that dies, and what Redis and the log are left holding.

use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agui_wire::resume::{Options, Store};
use http_body_util::BodyExt;
use serde_json::Value;
use tokio::time::sleep;

use crate::stores::{PASSWORD, Redis, Stores};
use crate::support::*;

on_redis_and_cluster!(
    readers_of_a_killed_owner_get_an_error_when_its_lease_lapses,
    a_silent_run_keeps_its_lease_and_an_owner_that_lost_it_writes_no_more,
    without_redis_new_runs_get_503_and_live_ones_are_stopped,
    a_run_survives_a_restart_of_redis_that_keeps_its_data,
    damaged_events_are_blamed_on_the_store,
    a_restart_of_redis_from_an_older_copy_is_an_error,
    events_that_redis_has_lost_are_never_skipped,
    an_unknown_format_version_is_a_clear_error,
    redis_holds_no_credential_and_in_the_end_nothing,
    an_owner_that_is_killed_after_an_earlier_run_has_lost_the_requested_one,
    runs_go_on_after_a_pause_of_redis_that_outlasts_their_leases,
    a_reader_whose_process_gets_no_answer_from_redis_is_given_no_ending,
);

pub const LEASE: Duration = Duration::from_secs(1);

pub async fn with_redis(options: Options) -> (Arc<Redis>, Node, Node) {
    let redis = Redis::start().await;
    let (owner, other) = Node::pair(&Stores::Redis(redis.clone()), options);
    (redis, owner, other)
}

/// Starts a run on a runtime that then ends with no warning, as a killed process does.
pub async fn orphan(redis: &Arc<Redis>, run_id: &'static str, events: Vec<Value>) -> String {
    orphan_in(Stores::Redis(redis.clone()), run_id, events).await
}

pub async fn orphan_in(stores: Stores, run_id: &'static str, events: Vec<Value>) -> String {
    let process = tokio::task::spawn_blocking(move || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        let (_feed, location) = runtime.unwrap().block_on(async {
            let node = Node::new(&stores, Options::default().with_lease(LEASE));
            let (feed, mut reading, location) = node.start(ALICE, run_id).await;
            reading.relays(&feed, &events).await;
            (feed, location)
        });
        location
    });
    process.await.unwrap()
}

async fn readers_of_a_killed_owner_get_an_error_when_its_lease_lapses(stores: Stores) {
    let (_, other) = Node::pair(&stores, Options::default().with_lease(LEASE));
    let location = orphan_in(stores.clone(), "r", vec![started(), chunk("a")]).await;
    let events = soon(other.read(&location, ALICE)).await;
    assert_eq!(events[..2], [started(), chunk("a")]);
    assert_eq!(events[2]["code"], "run_lost");
    for after in 0..=3 {
        let uri = format!("{location}?after={after}");
        assert_eq!(other.read(&uri, ALICE).await, events[after..]);
    }
    let retry = soon(other.post(ALICE, "r")).await.unwrap();
    assert_eq!(Reading::of(retry).await.rest().await, events);

    // Here it is the requested run that has finished, so nothing is missing.
    let location = orphan_in(stores.clone(), "earlier", earlier_run().into()).await;
    assert_eq!(soon(other.read(&location, ALICE)).await, earlier_run());
}

async fn a_silent_run_keeps_its_lease_and_an_owner_that_lost_it_writes_no_more(stores: Stores) {
    let (owner, other) = Node::pair(&stores, Options::default().with_lease(2 * LEASE));
    let (feed, mut first, location) = owner.start(&[], "r").await;
    let mut second = Reading::of(other.get(&location, &[]).await).await;
    sleep(3 * LEASE).await;
    first.relays(&feed, &[started()]).await;
    assert_eq!(second.next().await, Some(started()));

    let (redis, key) = stores.record(&location);
    soon(eventually(async || {
        redis.query::<()>(&["HSET", &key, "lease", "0"]);
        other.get(&location, &[]).await;
        redis.query::<String>(&["HGET", &key, "stage"]) == "lost"
    }))
    .await;
    let _ = feed
        .0
        .send(Ok(format!("data: {}\n\n", finished()).into()))
        .await;
    soon(feed.stopped()).await;
    assert_eq!(soon(first.error()).await, "run_lost");
    assert_eq!(soon(second.error()).await, "run_lost");
}

async fn without_redis_new_runs_get_503_and_live_ones_are_stopped(stores: Stores) {
    let (owner, other) = Node::pair(&stores, Options::default().with_lease(LEASE));
    let (feed, mut first, location) = owner.start(ALICE, "r").await;
    let mut second = Reading::of(other.get(&location, ALICE).await).await;
    first.relays(&feed, &[started()]).await;
    assert_eq!(second.next().await, Some(started()));

    stores.kill();
    assert_eq!(owner.post(ALICE, "new").await.unwrap().status(), 503);
    assert_eq!(other.get(&location, ALICE).await.status(), 503);
    assert!(!owner.was_called());
    // A Cluster may be electing a primary, so runs wait until it is back without them.
    let is_cluster = stores.nodes().len() > 1;
    if is_cluster {
        stores.launch().await;
    }
    soon(feed.stopped()).await;
    for reading in [first, second] {
        match is_cluster {
            true => assert_eq!(soon(reading.error()).await, "expired"),
            false => soon(reading.breaks_off()).await,
        }
    }

    if !is_cluster {
        stores.launch().await;
    }
    let location = soon(owner.play(ALICE, "new", &short_run())).await;
    assert_eq!(soon(other.read(&location, ALICE)).await, short_run());
}

async fn a_run_survives_a_restart_of_redis_that_keeps_its_data(stores: Stores) {
    let (owner, other) = Node::pair(&stores, without_heartbeat());
    let (feed, mut first, location) = owner.start(&[], "r").await;
    let second = Reading::of(other.get(&location, &[]).await).await;
    first.relays(&feed, &short_run()[..1]).await;
    stores.on_each_node(&["SAVE"]);
    stores.kill();
    feed.end(&short_run()[1..]).await;
    sleep(Duration::from_millis(100)).await;
    stores.launch().await;
    assert_eq!(soon(first.rest()).await, short_run()[1..]);
    assert_eq!(soon(second.rest()).await, short_run());
}

/// A Cluster is waited for much longer, since it may be electing a primary.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_outage_that_outlasts_the_lease_loses_the_run_and_keeps_its_record_whole() {
    let stores = Stores::redis().await;
    let (owner, other) = Node::pair(&stores, Options::default().with_lease(3 * LEASE));
    let (feed, mut reading, location) = owner.start(&[], "r").await;
    reading.relays(&feed, &[started()]).await;
    // With no reader to mark the run as lost, Redis would accept whatever the owner wrote next.
    drop(reading);
    stores.on_each_node(&["SAVE"]);
    stores.kill();
    feed.send(&[chunk("a")]).await;
    soon(feed.stopped()).await;
    stores.launch().await;
    sleep(LEASE).await;

    let events = soon(other.read(&location, &[])).await;
    assert_eq!(events[0], started());
    assert_eq!(events[1]["code"], "run_lost");
}

async fn damaged_events_are_blamed_on_the_store(stores: Stores) {
    let (owner, other) = Node::pair(&stores, without_heartbeat());
    for (id, lines) in [("few", ""), ("broken", "}\n")] {
        let (feed, mut reading, location) = owner.start(&[], id).await;
        reading.relays(&feed, &[started()]).await;
        let (redis, key) = stores.record(&location);
        let events = format!("{key}:events");
        redis.query::<()>(&["XADD", &events, "2-0", "first", "1", "lines", lines]);
        redis.query::<()>(&["HSET", &key, "count", "2"]);
        let events = soon(other.read(&location, &[])).await;
        assert_eq!(events[1]["code"], "store_unavailable", "{id}");
    }
}

async fn a_restart_of_redis_from_an_older_copy_is_an_error(stores: Stores) {
    let (owner, _) = Node::pair(&stores, without_heartbeat());
    let (feed, mut reading, location) = owner.start(&[], "r").await;
    stores.on_each_node(&["SAVE"]);
    reading.relays(&feed, &[started()]).await;
    reading.relays(&feed, &[chunk("a")]).await;
    stores.kill();
    stores.launch().await;
    let late = Reading::of(owner.get(&location, &[]).await).await;
    assert_eq!(soon(late.error()).await, "store_unavailable");
    feed.send(&[chunk("b")]).await;
    assert_eq!(soon(reading.error()).await, "store_unavailable");
}

async fn events_that_redis_has_lost_are_never_skipped(stores: Stores) {
    let (owner, other) = Node::pair(&stores, without_heartbeat());
    let (feed, mut reading, location) = owner.start(&[], "r").await;
    reading.relays(&feed, &[started()]).await;
    let (redis, key) = stores.record(&location);
    let key = format!("{key}:events");
    redis.query::<()>(&["DEL", &key]);
    reading.relays(&feed, &[chunk("a")]).await;
    assert!(redis.query::<i64>(&["PTTL", &key]) > 0, "it must expire");
    let late = Reading::of(other.get(&location, &[]).await).await;
    assert_eq!(soon(late.error()).await, "store_unavailable");
}

async fn an_unknown_format_version_is_a_clear_error(stores: Stores) {
    let (owner, other) = Node::pair(&stores, Options::default());
    let location = owner.play(ALICE, "r", &short_run()).await;
    let (redis, key) = stores.record(&location);
    assert_eq!(redis.query::<u32>(&["HINCRBY", &key, "version", "1"]), 2);
    for answer in [
        other.get(&location, ALICE).await,
        other.post(ALICE, "r").await.unwrap(),
    ] {
        assert_eq!(answer.status(), 500);
        let text = text(answer).await;
        assert!(
            text.contains("format version") && text.contains("reads only 1"),
            "{text}"
        );
    }
}

async fn redis_holds_no_credential_and_in_the_end_nothing(stores: Stores) {
    let options = Options::default()
        .with_lease(LEASE)
        .with_retention(2 * LEASE);
    let (owner, _) = Node::pair(&stores, options.with_identity_cookie("session"));
    let answer = owner.send(
        "POST",
        "/?key=query-secret",
        &[ALICE[0], ("cookie", "session=cookie-secret")],
        &input("r"),
    );
    let feed = owner
        .call()
        .await
        .stream(&[("set-cookie", "session=new-secret")]);
    feed.end(&short_run()).await;
    text(answer.await.unwrap()).await;
    let dump: String = stores.nodes().iter().map(|node| node.dump()).collect();
    assert!(
        dump.contains("RUN_FINISHED") && !dump.contains("secret"),
        "{dump}"
    );
    soon(eventually(async || {
        (stores.nodes().iter()).all(|node| node.query::<Vec<String>>(&["KEYS", "*"]).is_empty())
    }))
    .await;
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn no_secret_reaches_the_log() {
    // A subscriber for one thread would miss what other tests had first found to be disabled.
    let (log, level) = (Log::default(), tracing::Level::TRACE);
    let writer = log.clone();
    tracing_subscriber::fmt()
        .with_max_level(level)
        .with_writer(move || writer.clone())
        .init();

    let (redis, owner, other) = with_redis(Options::default().with_lease(LEASE)).await;
    let (feed, reading, location) = owner.start(ALICE, "r").await;
    let wrong = Store::redis(&redis.url().replace(PASSWORD, "wrong-secret")).unwrap();
    let refusal = wrong.check().await.unwrap_err();
    assert!(refusal.is_unavailable());
    let invalid = Store::redis("redis://:bad-secret@host:port").unwrap_err();
    tracing::info!(
        "{refusal} {refusal:?} {invalid} {invalid:?} {wrong:?} {:?}",
        owner.service
    );
    redis.query::<()>(&["ACL", "SETUSER", "default", "resetchannels"]);
    let has_warned =
        async || String::from_utf8_lossy(&log.0.lock().unwrap()).contains("denies the channels");
    soon(eventually(has_warned)).await;
    redis.kill();
    other.get(&location, ALICE).await;
    soon(feed.stopped()).await;
    soon(reading.breaks_off()).await;

    let log = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    assert!(log.contains("the store is unavailable"), "{log}");
    for secret in [PASSWORD, "-secret", location.rsplit('/').next().unwrap()] {
        assert!(!log.contains(secret), "{log}");
    }
}

async fn an_owner_that_is_killed_after_an_earlier_run_has_lost_the_requested_one(stores: Stores) {
    let (_, other) = Node::pair(&stores, Options::default().with_lease(LEASE));
    let location = orphan_in(stores.clone(), "r", earlier_run().into()).await;
    for after in 0..=2 {
        let events = soon(other.read(&format!("{location}?after={after}"), ALICE)).await;
        assert_eq!(events[2 - after]["code"], "run_lost");
    }
}

#[tokio::test]
async fn any_page_can_read_that_a_run_was_lost_before_the_agent_answered() {
    let node = Node::new(&Stores::memory(), Options::default());
    let page = [ALICE[0], ("origin", "https://app.example.test")];
    let first = node.post(&page, "r");
    // The puppet panics, and takes the run's owner with it.
    drop(node.call().await);
    node.call().await.answer(405, &[], "");
    assert_eq!(first.await.unwrap().status(), 500);
    let again = node.post(&page, "r");
    node.call().await.answer(405, &[], "");
    let again = soon(again).await.unwrap();
    assert_eq!(again.headers()["access-control-allow-origin"], "*");
    assert_eq!(Reading::of(again).await.error().await, "run_lost");
}

async fn runs_go_on_after_a_pause_of_redis_that_outlasts_their_leases(stores: Stores) {
    let (owner, other) = Node::pair(&stores, Options::default().with_lease(LEASE));
    let mut runs = Vec::new();
    for index in 0..30 {
        let (feed, mut first, location) = owner.start(ALICE, &index.to_string()).await;
        first.relays(&feed, &short_run()[..1]).await;
        runs.push((
            feed,
            first,
            Reading::of(other.get(&location, ALICE).await).await,
        ));
    }
    // It is longer than the time that a reply may take, so connections are made anew too.
    stores.on_each_node(&["CLIENT", "PAUSE", "5000", "ALL"]);
    for (feed, ..) in &runs {
        feed.send(&short_run()[1..2]).await;
    }
    sleep(6 * LEASE).await;
    for (feed, first, second) in runs {
        feed.end(&short_run()[2..]).await;
        assert_eq!(soon(first.rest()).await, short_run()[1..]);
        assert_eq!(soon(second.rest()).await, short_run());
    }
}

async fn a_reader_whose_process_gets_no_answer_from_redis_is_given_no_ending(stores: Stores) {
    let (_, other) = Node::pair(&stores, Options::default().with_lease(LEASE));
    let location = orphan_in(stores.clone(), "r", vec![started()]).await;
    let (redis, key) = stores.record(&location);
    redis.query::<()>(&["HINCRBY", &key, "lease", "600000"]);
    let mut body = other.get(&location, ALICE).await.into_body();
    assert!(soon(body.frame()).await.unwrap().is_ok());
    // To this process, that looks the same as a network that has cut it off alone.
    stores.on_each_node(&["CLIENT", "PAUSE", "600000", "ALL"]);
    tokio::time::pause();
    while let Ok(frame) = body.frame().await.expect("the response breaks off") {
        assert_eq!(frame.into_data().unwrap(), ": keep-alive\n\n");
    }
}
