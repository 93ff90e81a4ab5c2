//! As the store fills, the user who holds the most is refused first, and nobody else's run ends.

use std::time::Duration;

use agui_wire::resume::Options;
use futures_util::future::join_all;
use serde_json::Value;
use tokio::time::sleep;

use crate::stores::Stores;
use crate::support::*;

on_every_store!(
    floods_of_tiny_runs_leave_room_for_others,
    large_runs_that_have_ended_leave_room_for_others,
    large_runs_that_grow_at_once_leave_room_for_others,
    a_single_user_may_fill_the_store,
    a_user_gets_its_share_back_when_its_runs_expire,
);

const MB: usize = 1_000_000;

const HEAVY_USERS: [Headers<'_>; 5] = [
    ALICE,
    &[("authorization", "Bearer carol")],
    &[("authorization", "Bearer dave")],
    &[("authorization", "Bearer erin")],
    &[("authorization", "Bearer frank")],
];

/// Text that the store in memory can hardly compress.
fn noise(bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(bytes as u64);
    (0..bytes).map(|_| random.alphanumeric()).collect()
}

fn run_of(bytes: usize) -> [Value; 3] {
    [started(), chunk(noise(bytes)), finished()]
}

/// Plays a run. The error is the status of its refusal, or 200 if it ended with `store_full`.
async fn attempt(node: &Node, user: Headers<'_>, body: &str, events: &[Value]) -> Result<(), u16> {
    let mut answer = node.send("POST", "/agent", user, body);
    tokio::select! {
        call = node.call() => call.stream(&[]).end(events).await,
        refusal = &mut answer => {
            let refusal = refusal.unwrap();
            assert!(refusal.headers().contains_key("retry-after"));
            return Err(refusal.status().as_u16());
        }
    }
    let seen = Reading::of(answer.await.unwrap()).await.rest().await;
    if seen == events {
        return Ok(());
    }
    assert_eq!(seen.last().unwrap()["code"], "store_full");
    Err(200)
}

/// Plays runs until one fails. Gives how many did not, and the status of that one.
async fn flood(
    node: &Node,
    user: Headers<'_>,
    body: impl Fn(&str) -> String,
    events: &[Value],
) -> (usize, u16) {
    let mut whole = 0;
    loop {
        match attempt(node, user, &body(&format!("flood {whole}")), events).await {
            Ok(()) => whole += 1,
            Err(status) => return (whole, status),
        }
    }
}

/// Has Bob's live run, and then a new one, store `bytes` each after `fill` has done its worst.
async fn others_go_on(stores: &Stores, node: &Node, bytes: usize, fill: impl Future<Output = ()>) {
    let (feed, mut reading, _) = node.start(BOB, "live").await;
    reading.relays(&feed, &[started()]).await;
    fill.await;
    stores.until_totals_are_shared().await;
    assert_eq!(
        attempt(node, BOB, &input("new"), &run_of(bytes)).await,
        Ok(())
    );
    reading.relays(&feed, &run_of(bytes)[1..]).await;
}

async fn floods_of_tiny_runs_leave_room_for_others(stores: Stores) {
    let (one, other) = Node::pair(&stores, Options::default().with_max_runs(201));
    let fill = async {
        let mut held = Vec::new();
        for user in HEAVY_USERS {
            held.push(flood(&other, user, input, &short_run()).await);
        }
        assert_eq!(held, [100, 32, 15, 9, 6].map(|runs| (runs, 429)));
    };
    others_go_on(&stores, &one, 1, fill).await;
    // Another process knows who is heavy too.
    assert_eq!(one.post(ALICE, "more").await.unwrap().status(), 429);
}

async fn large_runs_that_have_ended_leave_room_for_others(stores: Stores) {
    let options = Options::default().with_max_total_bytes(2 * MB as u64);
    let (one, other) = Node::pair(&stores, options);
    let fill = async {
        for user in HEAVY_USERS {
            let (runs, status) = flood(&other, user, input, &run_of(MB / 32)).await;
            assert!(runs > 0 && status != 503, "{runs} {status}");
        }
    };
    others_go_on(&stores, &one, MB / 100, fill).await;
}

async fn large_runs_that_grow_at_once_leave_room_for_others(stores: Stores) {
    let options = Options::default().with_max_total_bytes(2 * MB as u64);
    let (one, other) = Node::pair(&stores, options);
    let fill = async {
        let mut runs = Vec::new();
        for index in 0..32 {
            runs.push(
                [&one, &other][index % 2]
                    .start(ALICE, &index.to_string())
                    .await,
            );
        }
        let event = [chunk(noise(MB / 16))];
        let grow = async |(feed, mut reading, _): (Feed, Reading, String)| {
            reading.relays(&feed, &[started()]).await;
            loop {
                feed.send(&event).await;
                let seen = reading.next().await.unwrap();
                if seen != event[0] {
                    return assert_eq!(seen["code"], "store_full");
                }
            }
        };
        join_all(runs.into_iter().map(grow)).await;
    };
    others_go_on(&stores, &one, MB / 100, fill).await;
}

async fn a_single_user_may_fill_the_store(stores: Stores) {
    let options = Options::default().with_single_user();
    let node = Node::new(&stores, options.clone().with_max_runs(50));
    assert_eq!(flood(&node, &[], input, &short_run()).await, (50, 503));

    let node = Node::new(&stores, options.with_max_total_bytes(MB as u64));
    let (runs, status) = flood(&node, &[], |id| input(&id.repeat(2)), &run_of(MB / 100)).await;
    assert!(
        (85..=90).contains(&runs) && status == 503,
        "{runs} {status}"
    );
}

async fn a_user_gets_its_share_back_when_its_runs_expire(stores: Stores) {
    let retention = Duration::from_secs(2);
    let options = Options::default().with_max_total_bytes(30_000);
    let (brief, lasting) = (options.clone().with_retention(retention), options);
    let (brief, lasting) = (Node::new(&stores, brief), Node::new(&stores, lasting));
    // These keep her account open, and the store too full for the total alone to let her in.
    lasting.play(ALICE, "kept", &short_run()).await;
    lasting.play(BOB, "kept", &run_of(6_000)).await;
    for round in ["first", "second"] {
        brief.play(ALICE, round, &run_of(10_500)).await;
        assert_eq!(brief.post(ALICE, "more").await.unwrap().status(), 429);
        sleep(retention + Duration::from_millis(200)).await;
    }
}

/// Redis has less memory than the limits allow.
mod maxmemory {
    use super::*;

    on_redis_and_cluster!(large_runs_do_not_use_it_up, tiny_runs_do_not_use_it_up,);

    /// Leaves the nodes that much memory together.
    fn leave_free(stores: &Stores, bytes: usize) {
        for node in stores.nodes() {
            let info: ::redis::InfoDict = node.query(&["INFO", "memory"]);
            let max = info.get::<usize>("used_memory").unwrap() + bytes / stores.nodes().len();
            node.query::<()>(&["CONFIG", "SET", "maxmemory", &max.to_string()]);
        }
    }

    async fn large_runs_do_not_use_it_up(stores: Stores) {
        leave_free(&stores, 24 * MB);
        let (one, other) = Node::pair(&stores, Options::default());
        let fill = async {
            for (user, least) in HEAVY_USERS.into_iter().zip([20, 5]) {
                let (runs, status) = flood(&other, user, input, &run_of(MB / 5)).await;
                assert!(runs >= least && status != 503, "{runs} {status}");
            }
        };
        others_go_on(&stores, &one, MB / 20, fill).await;
    }

    async fn tiny_runs_do_not_use_it_up(stores: Stores) {
        leave_free(&stores, 6 * MB);
        let (one, other) = Node::pair(&stores, Options::default());
        let fill = async {
            let (runs, status) = flood(&other, ALICE, input, &short_run()).await;
            assert!(runs >= 100 && status == 429, "{runs} {status}");
        };
        others_go_on(&stores, &one, MB / 20, fill).await;
    }
}

/// During an upgrade, it shares Redis with this release, and knows nothing of shares.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn runs_that_an_earlier_release_has_swept_do_not_stay_in_a_share() {
    let stores = Stores::redis().await;
    let node = Node::new(&stores, Options::default().with_max_runs(10));
    let (feed, mut reading, live) = node.start(BOB, "live").await;
    assert_eq!(flood(&node, ALICE, input, &short_run()).await, (5, 429));
    let redis = &stores.nodes()[0];
    for handle in redis.query::<Vec<String>>(&["ZRANGE", "agui-wire:runs", "0", "-1"]) {
        if !live.ends_with(&handle) {
            redis.query::<()>(&["ZREM", "agui-wire:runs", &handle]);
        }
    }
    let again = flood(&node, ALICE, |id| input(&id.repeat(2)), &short_run()).await;
    assert_eq!(again, (5, 429));
    reading.relays(&feed, &short_run()).await;
}
