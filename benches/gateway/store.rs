//! Redis on loopback, alone or as a Cluster.

use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use crate::process::Process;

const SLOTS: usize = 16_384;

/// The shards of a store. There are none if the store is memory.
#[derive(Default)]
pub struct Store {
    pub shards: Vec<Process>,
    _folders: Vec<TempDir>,
}

impl Store {
    pub fn start(count: usize) -> Self {
        let mut store = Self::default();
        for index in 0..count {
            let folder = tempfile::tempdir().unwrap();
            let free = TcpListener::bind("127.0.0.1:0").and_then(|it| it.local_addr());
            let bus_port = free.unwrap().port();
            let shard = Process::start(|address| {
                let mut redis = Command::new("redis-server");
                redis.args(["--bind", "127.0.0.1", "--port", &address.port().to_string()]);
                redis.args(["--save", "", "--cluster-port", &bus_port.to_string()]);
                redis.args(["--cluster-enabled", if count > 1 { "yes" } else { "no" }]);
                redis.current_dir(folder.path()).stdout(Stdio::null());
                redis
            });
            if count > 1 {
                let (first, end) = (SLOTS * index / count, SLOTS * (index + 1) / count);
                query(
                    &shard,
                    &format!("CLUSTER ADDSLOTSRANGE {first} {}", end - 1),
                );
                for other in &store.shards {
                    let port = shard.address.port();
                    query(other, &format!("CLUSTER MEET 127.0.0.1 {port} {bus_port}"));
                }
            }
            store.shards.push(shard);
            store._folders.push(folder);
        }
        let is_ready = |shard| query(shard, "CLUSTER INFO").contains("cluster_state:ok");
        while count > 1 && !store.shards.iter().all(is_ready) {
            std::thread::sleep(Duration::from_millis(50));
        }
        store
    }

    pub fn url(&self) -> Option<String> {
        let addresses: Vec<_> = self
            .shards
            .iter()
            .map(|it| it.address.to_string())
            .collect();
        match &addresses[..] {
            [] => None,
            [address] => Some(format!("redis://{address}")),
            _ => Some(format!("redis-cluster://{}", addresses.join(","))),
        }
    }

    /// How many scripts have been called. The gateway sends next to no other commands.
    pub fn calls(&self) -> u64 {
        let of_shard = |shard| {
            let stats = query(shard, "INFO commandstats");
            let (_, rest) = stats.split_once("cmdstat_evalsha:calls=")?;
            rest.split(',').next()?.parse::<u64>().ok()
        };
        self.shards.iter().filter_map(of_shard).sum()
    }
}

fn query(shard: &Process, command: &str) -> String {
    let client = redis::Client::open(format!("redis://{}", shard.address)).unwrap();
    let words: Vec<_> = command.split(' ').collect();
    let mut connection = client.get_connection().unwrap();
    redis::cmd(words[0])
        .arg(&words[1..])
        .query(&mut connection)
        .unwrap()
}
