//! Redis Cluster: how runs spread, its limits, and a resharding and a failover under load.

use std::time::Duration;

use agui_wire::contract::{Decision, Proposal, judge};
use agui_wire::event::{Interrupt, RunAgentInput};
use agui_wire::resume::{ApprovalError, Approvals, Claim, Options};
use futures_util::future::join_all;
use serde_json::Value;
use tokio::time::sleep;

use crate::outages::LEASE;
use crate::stores::{Cluster, Stores};
use crate::support::*;

const RUNS: usize = 20;
const TOKENS: usize = 150;

fn whole_run() -> Vec<Value> {
    [started()]
        .into_iter()
        .chain((0..TOKENS).map(chunk))
        .chain([finished()])
        .collect()
}

/// What a reader in another process gets of each run, when `fault` comes in the middle of them. The
/// lease is shorter than an election, as it is by default.
async fn under_load(stores: &Stores, fault: impl Future<Output = ()>) -> Vec<Vec<Value>> {
    let (owner, other) = Node::pair(
        stores,
        Options::default().with_lease(Duration::from_secs(2)),
    );
    let mut runs = Vec::new();
    for index in 0..RUNS {
        let (feed, _, location) = owner.start(ALICE, &index.to_string()).await;
        runs.push((feed, Reading::of(other.get(&location, ALICE).await).await));
    }
    let play = async |(feed, reading): (Feed, Reading)| {
        let agent = async move {
            for event in whole_run() {
                // The run may have been stopped, which its reader then learns.
                let _ = feed.0.send(Ok(format!("data: {event}\n\n").into())).await;
                sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::join!(agent, reading.rest()).1
    };
    let fault = async {
        sleep(Duration::from_millis(300)).await;
        fault.await;
    };
    soon(async { tokio::join!(join_all(runs.into_iter().map(play)), fault).0 }).await
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn runs_spread_over_the_shards_and_survive_a_resharding() {
    let cluster = Cluster::start(0).await;
    let runs_on = |node: usize| {
        cluster.nodes[node]
            .query::<Vec<String>>(&["KEYS", "*:events"])
            .len()
    };
    let reshard = async {
        eventually(async || (0..3).all(|node| runs_on(node) > 0)).await;
        cluster.move_used_slots(0, 1).await;
    };
    let seen = under_load(&Stores::Cluster(cluster.clone()), reshard).await;
    assert!(seen.iter().all(|events| *events == whole_run()));
    assert_eq!((runs_on(0), runs_on(1) + runs_on(2)), (0, RUNS));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_failover_loses_nothing_in_silence() {
    let cluster = Cluster::start(1).await;
    let stores = Stores::Cluster(cluster.clone());
    let on_first = std::cell::Cell::new(0);
    let kill = async {
        on_first.set(
            cluster.nodes[0]
                .query::<Vec<String>>(&["KEYS", "*:events"])
                .len(),
        );
        cluster.nodes[0].kill();
    };
    let seen = under_load(&stores, kill).await;
    // Replication is asynchronous, so a run on that shard may have lost its latest events.
    let failed: Vec<_> = seen
        .iter()
        .filter(|events| **events != whole_run())
        .collect();
    assert!(failed.len() <= on_first.get() / 2, "{failed:?}");
    for events in failed {
        let (last, before) = events.split_last().unwrap();
        assert!(
            last["type"] == "RUN_ERROR" && whole_run().starts_with(before),
            "{events:?}"
        );
    }
    let node = Node::new(&stores, Options::default());
    for index in 0..RUNS {
        soon(node.play(BOB, &index.to_string(), &short_run())).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn by_default_a_dead_shard_pauses_all_until_full_coverage_is_not_required() {
    let cluster = Cluster::start(0).await;
    let stores = Stores::Cluster(cluster.clone());
    let node = Node::new(&stores, Options::default().with_lease(LEASE));
    let (feed, mut reading, location) = node.start(ALICE, "r").await;
    reading.relays(&feed, &[started()]).await;
    let port = stores.record(&location).0.port;
    let (dead, living) = {
        let mut nodes = cluster.nodes.clone();
        nodes.sort_by_key(|it| it.port == port);
        (nodes.remove(0), nodes)
    };
    dead.kill();
    for shard in &living {
        soon(shard.until(&["CLUSTER", "INFO"], "cluster_state:fail")).await;
    }
    feed.end(&[finished()]).await;
    assert_eq!(soon(node.post(BOB, "r")).await.unwrap().status(), 503);
    sleep(2 * LEASE).await;

    for shard in &living {
        shard.query::<()>(&["CONFIG", "SET", "cluster-require-full-coverage", "no"]);
    }
    assert_eq!(soon(reading.rest()).await, [finished()]);
    // The ids choose the shard, so this run is on one that lives.
    soon(node.play(BOB, "r", &short_run())).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_shard_that_is_down_hides_no_lost_run_on_the_others() {
    let cluster = Cluster::start(0).await;
    for node in &cluster.nodes {
        node.query::<()>(&["CONFIG", "SET", "cluster-require-full-coverage", "no"]);
    }
    let stores = Stores::Cluster(cluster.clone());
    let location = crate::outages::orphan_in(stores.clone(), "r", vec![started()]).await;
    let store = stores.connect();
    store.check().await.unwrap();
    let reader = Node::new(&stores, Options::default().with_lease(LEASE));
    let reading = Reading::of(reader.get(&location, ALICE).await).await;
    let is_empty = |node: &&_| crate::stores::Redis::query::<u64>(node, &["DBSIZE"]) == 0;
    cluster
        .nodes
        .iter()
        .map(|it| &**it)
        .find(is_empty)
        .unwrap()
        .kill();

    let traffic = async {
        loop {
            store.check().await.unwrap();
            let (base, _) = location.rsplit_once('/').unwrap();
            reader
                .get(&format!("{base}/{}", uuid::Uuid::new_v4().simple()), ALICE)
                .await;
            sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        events = soon(reading.rest()) => assert_eq!(events[1]["code"], "run_lost"),
        () = traffic => {}
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn limits_hold_across_shards_within_a_second() {
    let stores = Stores::cluster().await;
    let options = Options::default()
        .with_max_runs(5)
        .with_max_runs_per_caller(3);
    let (one, other) = Node::pair(&stores, options);
    let mut live = Vec::new();
    for id in ["1", "2", "3"] {
        live.push(one.start(ALICE, id).await);
    }
    assert_eq!(other.post(ALICE, "4").await.unwrap().status(), 429);
    for user in [BOB, &[]] {
        soon(other.play(user, "4", &short_run())).await;
    }
    assert_eq!(other.post(BOB, "6").await.unwrap().status(), 503);
    sleep(Duration::from_millis(1100)).await;
    assert_eq!(one.post(BOB, "6").await.unwrap().status(), 503);

    let node = Node::new(&stores, Options::default().with_max_total_bytes(3000));
    let (feed, mut reading, _) = node.start(&[], "r").await;
    reading.relays(&feed, &[started()]).await;
    feed.send(&[chunk("x".repeat(2800))]).await;
    assert_eq!(reading.error().await, "store_full");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn approvals_are_granted_once_and_limited_across_shards() {
    let stores = Stores::cluster().await;
    let approvals = Approvals::new(stores.connect()).with_max_interrupts(8);
    let proposal =
        |thread: usize| Proposal::from_interrupt(thread.to_string(), Interrupt::new("i", "x"));
    for thread in 0..8 {
        approvals.propose(&proposal(thread)).await.unwrap();
        let yes = Decision::approve(proposal(thread).interrupt());
        let input = RunAgentInput::new(thread.to_string(), "r", []).with_resume([yes.into()]);
        let stored = approvals.stored(&input).await.unwrap();
        let rulings = judge(&stored, &input, &[], std::time::SystemTime::now());
        let claims = join_all((0..4).map(|_| approvals.claim(&rulings[0]))).await;
        assert_eq!(
            claims
                .iter()
                .filter(|it| matches!(it, Ok(Claim::Granted(_))))
                .count(),
            1
        );
    }
    assert_eq!(approvals.unreconciled().await.unwrap().len(), 8);
    assert!(matches!(
        approvals.propose(&proposal(8)).await,
        Err(ApprovalError::Full)
    ));
}
