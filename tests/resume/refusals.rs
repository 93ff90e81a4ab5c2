//! A Redis that is up, and refuses some of what a script asks. A script has no rollback.

use agui_wire::contract::{Decision, Proposal, judge};
use agui_wire::event::{Interrupt, RunAgentInput};
use agui_wire::resume::{ApprovalError, Approvals, Claim, Options, Store};
use tokio::time::sleep;

use crate::outages::{LEASE, orphan, with_redis};
use crate::stores::{Redis, Stores};
use crate::support::*;

on_redis_and_cluster!(
    while_redis_cannot_save_reads_go_on_and_writes_wait,
    while_redis_lacks_replicas_reads_go_on_and_writes_wait,
);

async fn while_redis_cannot_save_reads_go_on_and_writes_wait(stores: Stores) {
    let refuse = async || {
        for node in stores.nodes() {
            node.fail_to_save().await;
        }
    };
    reads_go_on_and_writes_wait(&stores, refuse, &["CONFIG", "SET", "save", ""]).await;
}

async fn while_redis_lacks_replicas_reads_go_on_and_writes_wait(stores: Stores) {
    let require = |replicas| ["CONFIG", "SET", "min-replicas-to-write", replicas];
    let refuse = async || stores.on_each_node(&require("1"));
    reads_go_on_and_writes_wait(&stores, refuse, &require("0")).await;
}

async fn reads_go_on_and_writes_wait(stores: &Stores, refuse: impl AsyncFn(), mend: &[&str]) {
    let options = Options::default().with_lease(LEASE);
    let (owner, other) = Node::pair(stores, options.clone());
    let (run, ended) = (short_run(), owner.play(ALICE, "ended", &short_run()).await);
    let (feed, mut first, live) = owner.start(ALICE, "r").await;
    first.relays(&feed, &run[..1]).await;
    let (silent_feed, _silent, silent) = owner.start(ALICE, "silent").await;
    refuse().await;
    feed.end(&run[1..]).await;
    sleep(3 * LEASE).await;

    // This process has not connected before.
    assert_eq!(other.read(&ended, ALICE).await, run);
    assert_eq!(location(&other.post(ALICE, "ended").await.unwrap()), ended);
    let mut second = Reading::of(other.get(&live, ALICE).await).await;
    assert_eq!(second.next().await, Some(started()));
    assert_eq!(other.post(ALICE, "new").await.unwrap().status(), 503);
    stores.connect().check().await.unwrap();

    stores.on_each_node(mend);
    // This one has seen nothing of it, and may find a lapsed lease before its owner renews that.
    let third = Reading::of(Node::new(stores, options).get(&silent, ALICE).await).await;
    silent_feed.end(&run).await;
    assert_eq!(third.rest().await, run);
    assert_eq!(first.rest().await, run[1..]);
    assert_eq!(second.rest().await, run[1..]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_process_that_redis_refuses_gives_no_ending_to_a_run_that_succeeds_elsewhere() {
    let (redis, owner, _) = with_redis(Options::default().with_lease(LEASE)).await;
    let set_user = |rules: &[&str]| redis.query::<()>(&[&["ACL", "SETUSER", "b"], rules].concat());
    set_user(&["on", ">a/b", "~*", "&*", "+@all"]);
    let store = Store::redis(&format!("redis://b:a%2Fb@127.0.0.1:{}", redis.port)).unwrap();
    let refused = Node::new(&Stores::Memory(store), Options::default().with_lease(LEASE));
    let (feed, mut first, location) = owner.start(ALICE, "r").await;
    let mut second = Reading::of(refused.get(&location, ALICE).await).await;
    soon(second.relays(&feed, &[started()])).await;
    assert_eq!(first.next().await, Some(started()));

    set_user(&["off"]);
    redis.query::<()>(&["CLIENT", "KILL", "USER", "b"]);
    soon(second.breaks_off()).await;
    feed.end(&[finished()]).await;
    assert_eq!(soon(first.rest()).await, [finished()]);
    set_user(&["on"]);
    let rest = format!("{location}?after=1");
    assert_eq!(soon(refused.read(&rest, ALICE)).await, [finished()]);
}

/// The scripts go too, so they must be loaded into a full Redis.
fn fill(redis: &Redis) {
    redis.query::<()>(&["SCRIPT", "FLUSH"]);
    redis.query::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_full_redis_refuses_a_new_run_before_the_agent_is_called() {
    let (redis, node, _) = with_redis(without_heartbeat()).await;
    let old = node.play(ALICE, "r", &short_run()).await;
    fill(&redis);
    for caller in [ALICE, &[]] {
        let answer = tokio::select! {
            answer = node.post(caller, "new") => answer.unwrap(),
            _ = node.call() => panic!("the agent was called"),
        };
        assert_eq!(answer.status(), 503);
        assert!(text(answer).await.contains("limit of memory"));
    }
    assert_eq!(location(&node.post(ALICE, "r").await.unwrap()), old);
    assert_eq!(soon(node.read(&old, ALICE)).await, short_run());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_full_redis_lets_every_run_end() {
    let (redis, owner, other) = with_redis(Options::default()).await;
    let lost = orphan(&redis, "lost", vec![started()]).await;
    let (growing_feed, mut growing, _) = owner.start(ALICE, "growing").await;
    growing.relays(&growing_feed, &[started()]).await;
    let (feed, mut silent, location) = owner.start(ALICE, "r").await;
    silent.relays(&feed, &[started()]).await;
    fill(&redis);

    assert_eq!(other.cancel(&location, ALICE).await.status(), 202);
    assert_eq!(soon(silent.rest()).await[0]["outcome"]["type"], "cancelled");
    growing_feed.send(&[chunk("a")]).await;
    assert_eq!(soon(growing.error()).await, "store_full");
    assert_eq!(soon(other.read(&lost, ALICE)).await[1]["code"], "run_lost");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_full_redis_takes_no_proposal_and_settles_those_that_it_has() {
    let redis = Redis::start().await;
    let approvals = Approvals::new(Store::redis(&redis.url()).unwrap());
    let [old, new] =
        ["old", "new"].map(|id| Proposal::from_interrupt("t", Interrupt::new(id, "x")));
    approvals.propose(&old).await.unwrap();
    fill(&redis);
    let refusal = approvals.propose(&new).await;
    assert!(matches!(refusal, Err(ApprovalError::Full)), "{refusal:?}");

    let yes = Decision::approve(old.interrupt());
    let input = RunAgentInput::new("t", "r", []).with_resume([yes.into()]);
    let stored = approvals.stored(&input).await.unwrap();
    let rulings = judge(&stored, &input, &[], std::time::SystemTime::now());
    let Ok(Claim::Granted(permit)) = approvals.claim(&rulings[0]).await else {
        panic!()
    };
    permit.record("sent").await.unwrap();
}

/// It may lag, and would then deny a run that exists.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_replica_is_never_read() {
    let (redis, owner, other) = with_redis(without_heartbeat()).await;
    let location = owner.play(ALICE, "r", &short_run()).await;
    // Without its password, the replica keeps the data that it has.
    let primary = Redis::start().await;
    redis.query::<()>(&["REPLICAOF", "127.0.0.1", &primary.port.to_string()]);
    assert_eq!(other.get(&location, ALICE).await.status(), 503);
    let error = Store::redis(&redis.url())
        .unwrap()
        .check()
        .await
        .unwrap_err();
    assert!(
        error.is_unavailable() && error.to_string().contains("READONLY"),
        "{error}"
    );

    redis.query::<()>(&["REPLICAOF", "NO", "ONE"]);
    assert_eq!(soon(other.read(&location, ALICE)).await, short_run());
}

/// Since Redis 7, a new user has no channels.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn without_the_right_to_publish_news_comes_with_the_heartbeat() {
    let (redis, owner, other) = with_redis(Options::default().with_lease(3 * LEASE)).await;
    redis.query::<()>(&[
        "ACL",
        "SETUSER",
        "default",
        "resetchannels",
        "resetkeys",
        "~agui-wire:*",
    ]);
    let (feed, _first, location) = owner.start(ALICE, "r").await;
    let mut second = Reading::of(other.get(&location, ALICE).await).await;
    soon(second.relays(&feed, &[started()])).await;
    assert_eq!(other.cancel(&location, ALICE).await.status(), 202);
    assert_eq!(soon(second.rest()).await[0]["outcome"]["type"], "cancelled");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_documented_acl_is_enough_and_a_missing_right_is_named() {
    let page = include_str!("../../docs/resumable-runs.md");
    let rules = page
        .split_once("ACL SETUSER")
        .unwrap()
        .1
        .split_once("```")
        .unwrap()
        .0;
    let redis = Redis::start().await;
    redis.query::<()>(
        &["ACL", "SETUSER"]
            .into_iter()
            .chain(rules.split_whitespace())
            .collect::<Vec<_>>(),
    );
    let url = format!("redis://agui-wire:PASSWORD@127.0.0.1:{}/1", redis.port);
    let stores = Stores::Memory(Store::redis(&url).unwrap());
    let owner = Node::new(&stores, without_heartbeat());
    let other = Node::new(
        &Stores::Memory(Store::redis(&url).unwrap()),
        without_heartbeat(),
    );

    let (feed, _first, location) = owner.start(ALICE, "r").await;
    let mut second = Reading::of(other.get(&location, ALICE).await).await;
    soon(second.relays(&feed, &[started()])).await;
    assert_eq!(other.cancel(&location, ALICE).await.status(), 202);
    assert_eq!(soon(second.rest()).await[0]["outcome"]["type"], "cancelled");
    let proposal = Proposal::from_interrupt("t", Interrupt::new("i", "x"));
    Approvals::new(stores.connect())
        .propose(&proposal)
        .await
        .unwrap();
    let tab = crate::tabs::Tab::new(&stores);
    tab.play(BOB, "r", &short_run()).await;
    assert_eq!(tab.load_as(BOB).await.ids(), ["m"]);
    assert_eq!(tab.list(BOB, "").await["threads"][0]["threadId"], "t");
    assert_eq!(tab.delete(BOB, "t").await, 204);
    let denials = format!("{:?}", redis.query::<::redis::Value>(&["ACL", "LOG"]));
    assert!(!denials.contains("lua"), "{denials}");

    redis.query::<()>(&["ACL", "SETUSER", "agui-wire", "-time"]);
    let error = stores.connect().check().await.unwrap_err().to_string();
    assert!(
        error.contains("run this command") || error.contains("'time'"),
        "{error}"
    );
}
