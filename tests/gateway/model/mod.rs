//! Tabs send, edit, stop, approve and reload while their gateways are killed and restarted.
//!
//! The seed fixes what each tab chooses, and the timing is the machine's. `MODEL_SEED` gives another.

mod agent;
mod ledger;
mod tab;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use agui_wire::client::Client;
use fastrand::Rng;
use futures_util::future::join_all;
use tokio::time::sleep;

use self::agent::Agent;
use self::tab::Tab;
use crate::process::Gateway;
use crate::stores::{Cluster, Redis};
use crate::support::{eventually, soon};

const THREADS: usize = 4;
const TABS_ON_A_THREAD: usize = 3;

/// The test goes on until all of this has happened so often, so a slow machine proves no less.
const ENOUGH: [(&str, usize); 10] = [
    ("kill", 6),
    ("finished", 30),
    ("edit", 5),
    ("cancelled", 5),
    ("approved", 3),
    ("interrupt_answered", 5),
    ("interrupt_not_open", 1),
    ("thread_changed", 5),
    ("run_lost", 2),
    ("unfinished call", 2),
];

struct World {
    agent: Agent,
    /// A gateway is absent while it restarts.
    gateways: Mutex<Vec<Option<Client>>>,
    tally: Mutex<BTreeMap<String, usize>>,
    is_over: AtomicBool,
}

impl World {
    fn count(&self, what: &str) {
        *self.tally.lock().unwrap().entry(what.into()).or_default() += 1;
    }

    fn counted(&self, what: &str) -> usize {
        self.tally.lock().unwrap().get(what).copied().unwrap_or(0)
    }

    fn has_seen_enough(&self) -> bool {
        eprintln!("{:?}", self.tally.lock().unwrap());
        (ENOUGH.iter()).all(|(what, least)| self.counted(what) >= *least)
    }
}

async fn simulate(flags: &[&str], gateways: usize) {
    let seed = std::env::var("MODEL_SEED").map_or(1, |it| it.parse().unwrap());
    let mut random = Rng::with_seed(seed);
    let world = World {
        agent: Agent::start().await,
        gateways: Mutex::new(vec![None; gateways]),
        tally: Mutex::default(),
        is_over: AtomicBool::new(false),
    };
    let flags = [&["--threads"], flags].concat();
    let start = async |index: usize| {
        let gateway = Gateway::start(&world.agent.url, &flags).await;
        world.gateways.lock().unwrap()[index] = Some(gateway.client);
        gateway.process
    };
    let mut processes = join_all((0..gateways).map(start)).await;
    let tab = |number| Tab::new(&world, number % THREADS, number, random.fork());
    let mut tabs = Vec::from_iter((0..THREADS * TABS_ON_A_THREAD).map(tab));

    let kills = async {
        while !world.has_seen_enough() {
            // Kills follow the tabs' progress, or on a slow machine no run would live to finish.
            let next = world.counted("finished") + random.usize(2..8);
            eventually(async || world.counted("finished") >= next).await;
            sleep(Duration::from_millis(random.u64(..300))).await;
            let index = random.usize(..gateways);
            world.gateways.lock().unwrap()[index] = None;
            processes[index].kill().await;
            processes[index] = start(index).await;
            world.count("kill");
        }
        world.is_over.store(true, Ordering::Relaxed);
    };
    let steps = tabs.iter_mut().map(async |tab| {
        while !world.is_over.load(Ordering::Relaxed) {
            tab.step().await;
        }
    });
    soon(async { tokio::join!(kills, join_all(steps)) }).await;
    for tab in &mut tabs {
        eventually(async || tab.reload().await.is_some()).await;
    }
}

#[tokio::test]
async fn nothing_is_lost_or_acts_twice_in_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let store = format!("file:{}/threads.db", folder.path().display());
    simulate(&["--store", &store], 1).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn nothing_is_lost_or_acts_twice_on_redis() {
    let redis = Redis::start().await;
    simulate(&["--store", &redis.url(), "--lease=1s"], 2).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn nothing_is_lost_or_acts_twice_on_a_cluster() {
    let cluster = Cluster::start(0).await;
    simulate(&["--store", &cluster.url(), "--lease=1s"], 2).await;
}

#[tokio::test]
#[should_panic(expected = "an accepted message is missing")]
async fn the_model_notices_a_store_that_forgets() {
    simulate(&["--store", "memory"], 1).await;
}
