//! How long threads last, what they cost, and what happens when there is no room for more.

use std::time::Duration;

use agui_wire::resume::{Options, Store};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::answers::answering;
use crate::stores::{Redis, Stores};
use crate::support::*;
use crate::tabs::*;

on_every_record!(
    a_thread_outlasts_its_runs,
    only_unused_threads_are_deleted_after_their_retention,
    a_user_at_its_quota_is_refused_and_loses_nothing,
    stored_bytes_follow_what_a_turn_adds,
);

mod shared {
    use super::a_crash_beside_redis_loses_nothing;
    on_redis_and_cluster!(a_crash_beside_redis_loses_nothing);
}

const SECOND: Duration = Duration::from_secs(1);

fn long(id: &str, bytes: usize) -> Value {
    with(user(id), "content", "x".repeat(bytes))
}

async fn a_thread_outlasts_its_runs(stores: Stores) {
    let tab = Tab(Node::new(&stores, with_threads().with_retention(SECOND)));
    tab.is_asked(&["i"]).await;
    let answer = answering("r", &["i"]);
    let run = location(&tab.sends(answer.clone(), &[says("paid")]).await);
    eventually(async || tab.get(&run, ALICE).await.status() == 404).await;
    assert_eq!(tab.load().await.ids(), ["u", "a", "c", "paid"]);
    assert_eq!(tab.refused(&[], &answer).await, "409 interrupt_answered r");
}

async fn only_unused_threads_are_deleted_after_their_retention(stores: Stores) {
    let options = with_threads().with_thread_retention(2 * SECOND);
    let tab = Tab(Node::new(&stores, options));
    let on = |id: &str| with(turn("r", &[user("u")]), "threadId", id);
    let _silent = tab.begin(&[], &on("live")).await;
    tab.sends(on("t"), &[]).await;
    let unused = location(&tab.sends(on("unused"), &[]).await);
    let ids = async || {
        let threads = tab.list(ALICE, "").await["threads"].take();
        Vec::from_iter(
            threads
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["threadId"].clone()),
        )
    };
    while ids().await.contains(&"unused".into()) {
        tab.load().await;
        sleep(SECOND / 10).await;
    }
    assert_eq!(ids().await, ["t", "live"]);
    assert_eq!(tab.get(&unused, ALICE).await.status(), 404);
}

async fn a_user_at_its_quota_is_refused_and_loses_nothing(stores: Stores) {
    let options = with_threads().with_max_thread_bytes_per_user(10_000);
    let tab = Tab(Node::new(&stores, options));
    let too_long = turn("0", &[long("u", 10_000)]);
    assert_eq!(tab.refused(&[], &too_long).await, "507 thread_quota");
    let text = "x".repeat(20_000);
    tab.sends(turn("1", &[user("u")]), &[chunk(&text)]).await;
    let elsewhere = with(turn("2", &[user("u")]), "threadId", "other");
    assert_eq!(tab.refused(&[], &elsewhere).await, "507 thread_quota");
    assert_eq!(tab.load().await.messages[1]["content"], text);
    tab.play(BOB, "r", &short_run()).await;
    assert_eq!(tab.delete(ALICE, "t").await, 204);
    tab.sends(elsewhere, &[]).await;
}

/// The quota counts all that is stored, so it shows what these turns cost.
async fn stored_bytes_follow_what_a_turn_adds(stores: Stores) {
    const TURNS: usize = 20;
    const REPLY: usize = 10_000;
    let limited = |bytes: usize| {
        let options = with_threads().with_max_thread_bytes_per_user(bytes as u64);
        Tab(Node::new(&stores, options))
    };
    let (tab, mut history) = (limited(TURNS * (REPLY + 1000)), Vec::new());
    for id in (0..TURNS).map(|it| it.to_string()) {
        history.push(user(&id));
        let answer = with(reply(&format!("a{id}")), "content", "x".repeat(REPLY));
        let text = with(says(&format!("a{id}")), "delta", answer["content"].clone());
        let input = turn(&id, &history);
        history.push(answer);
        tab.sends(input, &[text, snapshot(&history)]).await;
    }
    tab.sends(turn("last", &history), &[]).await;
    assert!(tab.load().await.messages == history);
    let refusal = limited(TURNS * REPLY).refused(&[], &turn("r", &[])).await;
    assert_eq!(refusal, "507 thread_quota");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn calls_that_the_page_has_answered_cost_later_turns_nothing() {
    let redis = Redis::start().await;
    let (tab, mut results) = (Tab::new(&Stores::Redis(redis.clone())), Vec::new());
    let mut sizes = Vec::new();
    for id in (1..8).map(|it| it.to_string()) {
        tab.sends(turn(&id, &results), &[calls(&id, "{}")]).await;
        results = vec![json!({"id": id, "role": "tool", "toolCallId": id, "content": ""})];
        let key: Vec<String> = redis.query(&["KEYS", "agui-wire:thread:*[^x]"]);
        sizes.push(redis.query::<usize>(&["HSTRLEN", &key[0], "head"]));
    }
    assert!(sizes[6] < sizes[0] + 10, "{sizes:?}");
}

/// Sends long messages until one is refused, sees that all others are kept, and gives the refusal.
async fn fill(tab: &Tab) -> String {
    let mut accepted = Vec::new();
    loop {
        let id = accepted.len().to_string();
        let message = long(&id, 50_000);
        let mut answer = tab.submit(&[], &turn(&id, std::slice::from_ref(&message)));
        tokio::select! {
            call = tab.call() => call.stream(&[]).end(&run(&id, &[says(&id)])).await,
            refused = &mut answer => {
                assert!(accepted.len() > 2 && tab.load().await.messages == accepted);
                return refusal(refused.unwrap()).await;
            }
        }
        let events = Reading::of(answer.await.unwrap()).await.rest().await;
        accepted.push(message);
        // A run for whose events there is no room ends with an error, and keeps them in its thread.
        assert!(events.len() == 3 || events.last().unwrap()["code"] == "store_full");
        accepted.push(reply(&id));
    }
}

#[tokio::test]
async fn full_memory_refuses_new_runs_and_loses_nothing() {
    let options = with_threads().with_max_total_bytes(300_000);
    let tab = Tab(Node::new(&Stores::memory(), options));
    assert_eq!(soon(fill(&tab)).await, "507 store_full");
    assert_eq!(tab.delete(ALICE, "t").await, 204);
    tab.sends(turn("r", &[user("u")]), &[]).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_full_redis_refuses_new_runs_and_loses_nothing() {
    let redis = Redis::start().await;
    let tab = Tab::new(&Stores::Redis(redis.clone()));
    let (feed, answer) = tab.begin(&[], &turn("r", &[user("u")])).await;
    let mut reading = Reading::of(answer).await;
    soon(reading.relays(&feed, &[started(), says("a")])).await;
    redis.query::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    let elsewhere = with(turn("r", &[]), "threadId", "other");
    assert_eq!(soon(tab.refused(&[], &elsewhere)).await, "503");
    feed.end(&[finished()]).await;
    soon(reading.rest()).await;
    assert_eq!(tab.load().await.messages, [user("u"), reply("a")]);
    assert_eq!(tab.delete(ALICE, "t").await, 204);
}

/// It runs itself again, in a namespace of its own where the temporary folder is a small disk.
#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs unshare, and leave to make a user namespace"]
async fn a_full_disk_refuses_new_runs_and_loses_nothing() {
    let Some(disk) = std::env::var_os("SMALL_DISK") else {
        let folder = tempfile::tempdir().unwrap();
        let script =
            r#"mount -t tmpfs -o size=3m none "$SMALL_DISK" && exec "$0" --ignored a_full_disk"#;
        let mut command = std::process::Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", script]);
        command.arg(std::env::current_exe().unwrap());
        let output = command.env("SMALL_DISK", folder.path()).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        return assert!(printed.contains("ok. 1 passed"), "{output:?}");
    };
    let [path, ballast] = ["db", "ballast"].map(|name| std::path::Path::new(&disk).join(name));
    std::fs::write(&ballast, vec![1; 2 << 20]).unwrap();
    let stores = Stores::Memory(Store::file(path).unwrap());
    let tab = Tab(Node::new(&stores, briefly_leased()));
    assert_eq!(soon(fill(&tab)).await, "507 store_full");
    let before = tab.load().await.messages;
    std::fs::remove_file(ballast).unwrap();
    soon(tab.sends(turn("r", &[user("u")]), &[])).await;
    assert!(tab.load().await.messages == [before, vec![user("u")]].concat());
}

fn briefly_leased() -> Options {
    Options::default().with_threads(true).with_lease(2 * SECOND)
}

#[tokio::test]
async fn a_crash_loses_nothing_of_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Stores::Memory(Store::file(folder.path().join("db")).unwrap());
    soon(a_crash_loses_nothing(open)).await;
}

async fn a_crash_beside_redis_loses_nothing(stores: Stores) {
    a_crash_loses_nothing(|| stores.clone()).await;
}

async fn a_crash_loses_nothing(open: impl Fn() -> Stores + Sync) {
    let answer = with(answering("r", &["i"]), "messages", [user("yes")]);
    let until_the_crash = async {
        let tab = Tab(Node::new(&open(), briefly_leased()));
        tab.is_asked(&["i"]).await;
        let (feed, answer) = tab.begin(&[], &answer).await;
        let mut reading = Reading::of(answer).await;
        reading.relays(&feed, &[started(), says("paying")]).await;
        sleep(SECOND * 3 / 2).await;
        // Writes are in order, so after this one the journal's is done too.
        tab.sends(with(turn("r", &[]), "threadId", "other"), &[])
            .await;
    };
    // The tasks of a runtime that is dropped stop wherever they are.
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let process = || {
        runtime
            .enable_all()
            .build()
            .unwrap()
            .block_on(until_the_crash)
    };
    std::thread::scope(|scope| scope.spawn(process).join().unwrap());

    let tab = Tab(Node::new(&open(), briefly_leased()));
    // This follows the run until its lease has lapsed.
    text(tab.connect(ALICE).await).await;
    let loaded = tab.load().await;
    assert_eq!(
        loaded.ids(),
        ["u", "a", "c", "c:unfinished", "yes", "paying"]
    );
    assert_eq!(loaded.ending()["code"], "run_lost");
    assert_eq!(tab.repeats(&[]).await, "409 interrupt_answered r");
    tab.sends(turn("next", &[]), &[]).await;
}

#[tokio::test]
async fn a_deleted_thread_leaves_no_text_in_the_files() {
    let folder = tempfile::tempdir().unwrap();
    let tab = Tab::new(&Stores::Memory(
        Store::file(folder.path().join("db")).unwrap(),
    ));
    let has_the_text = || {
        let files = std::fs::read_dir(&folder).unwrap();
        let mut files = files.map(|it| std::fs::read(it.unwrap().path()).unwrap());
        files.any(|it| String::from_utf8_lossy(&it).contains("a secret"))
    };
    tab.sends(turn("r", &[user("a secret")]), &[]).await;
    assert!(has_the_text());
    assert_eq!(tab.delete(ALICE, "t").await, 204);
    assert!(!has_the_text());
}
