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
}

impl Stores {
    pub fn memory() -> Self {
        Self::Memory(Store::memory())
    }

    pub async fn redis() -> Self {
        Self::Redis(Redis::start().await)
    }

    /// The store as another process would have it, as far as the kind allows.
    pub fn connect(&self) -> Store {
        match self {
            Self::Memory(store) => store.clone(),
            Self::Redis(redis) => Store::redis(&redis.url()).unwrap(),
        }
    }
}

pub struct Redis {
    pub port: u16,
    folder: tempfile::TempDir,
    child: Mutex<Option<Child>>,
}

impl Redis {
    pub async fn start() -> Arc<Self> {
        // Another test may take the port before Redis does.
        for _ in 0..10 {
            let socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
            let redis = Self {
                port: socket.local_addr().unwrap().port(),
                folder: tempfile::tempdir().unwrap(),
                child: Mutex::default(),
            };
            drop(socket);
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
