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
}

pub struct Redis {
    pub port: u16,
    /// The port on which a node of a Cluster hears from the others.
    bus_port: Option<u16>,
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
            let sockets = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
            let [port, bus_port] = sockets.map(|socket| socket.local_addr().unwrap().port());
            let redis = Self {
                port,
                bus_port: is_node.then_some(bus_port),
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
        if let Some(port) = self.bus_port {
            command.args([
                "--cluster-enabled",
                "yes",
                "--cluster-port",
                &port.to_string(),
            ]);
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

    async fn until(&self, command: &[&str], text: &str) {
        while !self.query::<String>(command).contains(text) {
            sleep(Duration::from_millis(50)).await;
        }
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
        for (node, [first, last]) in
            nodes
                .iter()
                .zip([["0", "5460"], ["5461", "10922"], ["10923", "16383"]])
        {
            node.query::<()>(&["CLUSTER", "ADDSLOTSRANGE", first, last]);
        }
        for (index, node) in nodes.iter().enumerate() {
            node.query::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
        }
        for (index, node) in nodes.iter().enumerate() {
            for other in &nodes[..index] {
                let [port, bus_port] =
                    [other.port, other.bus_port.unwrap()].map(|it| it.to_string());
                node.query::<()>(&["CLUSTER", "MEET", "127.0.0.1", &port, &bus_port]);
            }
        }
        let cluster = Self { nodes };
        for node in &cluster.nodes {
            node.until(&["CLUSTER", "INFO"], "cluster_state:ok").await;
        }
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

    fn id(&self, node: usize) -> String {
        self.nodes[node].query(&["CLUSTER", "MYID"])
    }
}
