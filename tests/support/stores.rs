//! The stores under test, with a Redis server of the test's own.

use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agui_wire::resume::Store;
use redis::FromRedisValue;
use tokio::time::sleep;

pub const PASSWORD: &str = "hunter2-of-redis";

#[derive(Clone)]
pub enum Stores {
    Memory(Store),
    Redis(Arc<Redis>),
    Cluster(Arc<Cluster>),
}

impl Stores {
    pub fn memory() -> Self {
        Self::Memory(Store::memory())
    }

    pub async fn redis() -> Self {
        Self::Redis(Redis::start().await)
    }

    pub async fn cluster() -> Self {
        Self::Cluster(Cluster::start(0).await)
    }

    /// The store as another process would have it, as far as the kind allows.
    pub fn connect(&self) -> Store {
        match self {
            Self::Memory(store) => store.clone(),
            Self::Redis(redis) => Store::redis(&redis.url()).unwrap(),
            Self::Cluster(cluster) => Store::redis(&cluster.url()).unwrap(),
        }
    }

    pub fn nodes(&self) -> &[Arc<Redis>] {
        match self {
            Self::Memory(_) => &[],
            Self::Redis(redis) => std::slice::from_ref(redis),
            Self::Cluster(cluster) => &cluster.nodes,
        }
    }

    /// On a Cluster, a process learns once a second what the others have added.
    pub async fn until_totals_are_shared(&self) {
        if let Self::Cluster(_) = self {
            sleep(Duration::from_millis(1100)).await;
        }
    }

    pub fn on_each_node(&self, command: &[&str]) {
        self.nodes().iter().for_each(|node| node.query(command))
    }

    pub fn kill(&self) {
        self.nodes().iter().for_each(|node| node.kill());
    }

    /// Starts each node again, and waits until they all take writes.
    pub async fn launch(&self) {
        for node in self.nodes() {
            assert!(node.launch().await);
        }
        if let Self::Cluster(cluster) = self {
            cluster.until_up().await;
        }
    }

    /// The node that holds the run at `location`, and the key of its record.
    pub fn record(&self, location: &str) -> (&Redis, String) {
        let pattern = format!("agui-wire:*run:{}", location.rsplit('/').next().unwrap());
        let mut keys = (self.nodes().iter()).filter_map(|node| {
            Some((
                &**node,
                node.query::<Vec<String>>(&["KEYS", &pattern]).pop()?,
            ))
        });
        keys.next().expect("the run is stored")
    }
}

pub struct Redis {
    pub port: u16,
    is_node: bool,
    folder: tempfile::TempDir,
    child: Mutex<Option<Child>>,
}

impl Redis {
    pub async fn start() -> Arc<Self> {
        Self::start_as(false).await
    }

    async fn start_as(is_node: bool) -> Arc<Self> {
        // Another test may take the port before Redis does.
        for _ in 0..10 {
            let free = || std::net::TcpListener::bind("127.0.0.1:0")?.local_addr();
            // A node hears from the others 10,000 ports higher, which Redis 6 cannot change.
            let mut ports = std::iter::repeat_with(|| free().unwrap().port());
            let port = ports
                .find(|port| port.checked_add(10_000).is_some())
                .unwrap();
            let redis = Self {
                port,
                is_node,
                folder: tempfile::tempdir().unwrap(),
                child: Mutex::default(),
            };
            if redis.launch().await {
                return Arc::new(redis);
            }
        }
        panic!("redis-server does not start");
    }

    /// It starts with what `SAVE` last wrote, if anything.
    pub async fn launch(&self) -> bool {
        let mut command = Command::new("redis-server");
        command.args(["--bind", "127.0.0.1", "--port", &self.port.to_string()]);
        command.args(["--save", "", "--requirepass", PASSWORD, "--logfile", "log"]);
        if self.is_node {
            command.args(["--cluster-enabled", "yes"]);
            command.args(["--cluster-node-timeout", "2000", "--masterauth", PASSWORD]);
            command.args(["--repl-diskless-sync-delay", "0"]);
        }
        let log = self.folder.path().join("log");
        std::fs::write(&log, "").unwrap();
        let child = command
            .current_dir(&self.folder)
            .stdout(Stdio::null())
            .spawn();
        *self.child.lock().unwrap() = Some(child.expect("redis-server is installed"));
        while !std::fs::read_to_string(&log)
            .unwrap()
            .contains("Ready to accept")
        {
            if self
                .child
                .lock()
                .unwrap()
                .as_mut()
                .unwrap()
                .try_wait()
                .unwrap()
                .is_some()
            {
                return false;
            }
            sleep(Duration::from_millis(5)).await;
        }
        true
    }

    pub fn kill(&self) {
        if let Some(mut child) = self.child.lock().unwrap().take() {
            let _ = child.kill();
            child.wait().unwrap();
        }
    }

    pub fn url(&self) -> String {
        format!("redis://:{PASSWORD}@127.0.0.1:{}", self.port)
    }

    pub fn query<T: FromRedisValue>(&self, command: &[&str]) -> T {
        let mut connection = redis::Client::open(self.url()).unwrap();
        (redis::cmd(command[0])
            .arg(&command[1..])
            .query(&mut connection))
        .unwrap()
    }

    pub async fn until(&self, command: &[&str], text: &str) {
        while !self.query::<String>(command).contains(text) {
            sleep(Duration::from_millis(50)).await;
        }
    }

    /// Makes Redis answer writes with `MISCONF`, as it does by default when its disk is full.
    pub async fn fail_to_save(&self) {
        // No file can take the place of a folder.
        std::fs::create_dir(self.folder.path().join("dump.rdb")).unwrap();
        self.query::<()>(&["CONFIG", "SET", "save", "3600 1"]);
        self.query::<()>(&["BGSAVE"]);
        (self.until(&["INFO", "persistence"], "rdb_last_bgsave_status:err")).await;
    }

    /// Everything that is stored, uncompressed.
    pub fn dump(&self) -> String {
        self.query::<()>(&["CONFIG", "SET", "rdbcompression", "no"]);
        self.query::<()>(&["SAVE"]);
        let bytes = std::fs::read(self.folder.path().join("dump.rdb")).unwrap();
        String::from_utf8_lossy(&bytes).into()
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Three shards, and then any replicas of the first.
pub struct Cluster {
    pub nodes: Vec<Arc<Redis>>,
}

impl Cluster {
    pub async fn start(replicas: usize) -> Arc<Self> {
        let mut nodes = Vec::new();
        for _ in 0..3 + replicas {
            nodes.push(Redis::start_as(true).await);
        }
        let slots: Vec<_> = (0..16384).map(|slot| slot.to_string()).collect();
        let slots: Vec<_> = slots.iter().map(String::as_str).collect();
        for (node, slots) in nodes.iter().zip(slots.chunks(slots.len().div_ceil(3))) {
            node.query::<()>(&[&["CLUSTER", "ADDSLOTS"], slots].concat());
        }
        for (index, node) in nodes.iter().enumerate() {
            node.query::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
        }
        for (index, node) in nodes.iter().enumerate() {
            for other in &nodes[..index] {
                node.query::<()>(&["CLUSTER", "MEET", "127.0.0.1", &other.port.to_string()]);
            }
        }
        let cluster = Self { nodes };
        cluster.until_up().await;
        for replica in &cluster.nodes[3..] {
            replica.query::<()>(&["CLUSTER", "REPLICATE", &cluster.id(0)]);
            replica
                .until(&["INFO", "replication"], "master_link_status:up")
                .await;
            // After a diskless sync the link is up, but the primary may send no write until the
            // replica's next acknowledgement, up to a second later. `b` is in the first node's slots.
            cluster.nodes[0].query::<()>(&["SET", "b", "1"]);
            replica.until(&["INFO", "keyspace"], "keys=1").await;
            cluster.nodes[0].query::<()>(&["DEL", "b"]);
            for node in &cluster.nodes {
                node.until(&["CLUSTER", "NODES"], "slave").await;
            }
        }
        Arc::new(cluster)
    }

    pub fn url(&self) -> String {
        let nodes: Vec<_> = self
            .nodes
            .iter()
            .map(|node| format!("127.0.0.1:{}", node.port))
            .collect();
        format!("redis-cluster://:{PASSWORD}@{}", nodes.join(","))
    }

    /// Moves every slot that holds a key, one key at a time, so that scripts meet half-moved slots.
    pub async fn move_used_slots(&self, from: usize, to: usize) {
        let (source, target) = (&self.nodes[from], &self.nodes[to]);
        while let Some(key) = source.query::<Option<String>>(&["RANDOMKEY"]) {
            let slot = source
                .query::<u16>(&["CLUSTER", "KEYSLOT", &key])
                .to_string();
            target.query::<()>(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &self.id(from)]);
            source.query::<()>(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &self.id(to)]);
            while let [key] =
                &source.query::<Vec<String>>(&["CLUSTER", "GETKEYSINSLOT", &slot, "1"])[..]
            {
                let port = target.port.to_string();
                source.query::<()>(&[
                    "MIGRATE",
                    "127.0.0.1",
                    &port,
                    key,
                    "0",
                    "5000",
                    "AUTH",
                    PASSWORD,
                ]);
                sleep(Duration::from_millis(20)).await;
            }
            for node in [target, source] {
                node.query::<()>(&["CLUSTER", "SETSLOT", &slot, "NODE", &self.id(to)]);
            }
        }
    }

    async fn until_up(&self) {
        for node in &self.nodes {
            node.until(&["CLUSTER", "INFO"], "cluster_state:ok").await;
        }
    }

    fn id(&self, node: usize) -> String {
        self.nodes[node].query(&["CLUSTER", "MYID"])
    }
}
