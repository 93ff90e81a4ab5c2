//! The servers that tests start. Each is killed when it is dropped.

use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex};

use agui_wire::client::Client;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::support::{eventually, soon};

pub struct Process {
    child: Child,
    log: Arc<Mutex<String>>,
    _folder: tempfile::TempDir,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        // A gateway's default store may be a file in its working folder.
        let folder = tempfile::tempdir().unwrap();
        let is_ours = command.as_std().get_program() == env!("CARGO_BIN_EXE_agui-wire");
        if is_ours && command.as_std().get_current_dir().is_none() {
            command.current_dir(&folder);
        }
        command.stdout(Stdio::null()).stderr(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn().expect("it is installed");
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let log = Arc::<Mutex<String>>::default();
        let written = log.clone();
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                eprintln!("{line}");
                *written.lock().unwrap() += &format!("{line}\n");
            }
        });
        Self {
            child,
            log,
            _folder: folder,
        }
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// Waits for `words` on standard error, and gives the word after them.
    pub async fn says(&self, words: &str) -> String {
        eventually(async || self.log().contains(words)).await;
        let log = self.log();
        let (_, rest) = log.split_once(words).unwrap();
        rest.split_whitespace().next().unwrap_or_default().into()
    }

    /// What is resident, apart from the program's own code.
    #[cfg(target_os = "linux")]
    pub fn anonymous_bytes(&self) -> u64 {
        self.bytes_of("RssAnon:")
    }

    /// The most that has been resident at once.
    #[cfg(target_os = "linux")]
    pub fn peak_bytes(&self) -> u64 {
        self.bytes_of("VmHWM:")
    }

    #[cfg(target_os = "linux")]
    fn bytes_of(&self, field: &str) -> u64 {
        let path = format!("/proc/{}/status", self.child.id().unwrap());
        let status = std::fs::read_to_string(path).unwrap();
        let (_, rest) = status.split_once(field).unwrap();
        rest.split_whitespace()
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap()
            << 10
    }

    pub async fn terminate(&self) {
        self.signal("TERM").await;
    }

    pub async fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id().unwrap());
        let status = Command::new("sh").args(["-c", &kill]).status().await;
        assert!(status.unwrap().success());
    }

    pub async fn kill(&mut self) {
        self.child.kill().await.unwrap();
    }

    pub async fn exit(&mut self) -> ExitStatus {
        soon(self.child.wait()).await.unwrap()
    }
}

pub fn program() -> Command {
    let mut program = Command::new(env!("CARGO_BIN_EXE_agui-wire"));
    // Whoever runs the tests may have a real store.
    program.env_remove("AGUI_WIRE_STORE");
    program
}

pub struct Gateway {
    pub process: Process,
    pub url: String,
    pub client: Client,
}

impl Gateway {
    pub async fn start(upstream: &str, flags: &[&str]) -> Self {
        Self::start_as(&mut program(), upstream, flags).await
    }

    pub async fn start_as(program: &mut Command, upstream: &str, flags: &[&str]) -> Self {
        let arguments = ["gateway", "--listen", "0", "--upstream", upstream];
        program.args(arguments).args(flags);
        let names_users = |it: &&str| it.starts_with("--identity-") || it.starts_with("--auth-url");
        if !flags.iter().any(names_users) {
            program.env("AGUI_WIRE_SINGLE_USER", "1");
        }
        let process = Process::start(program);
        let url = process.says("listening on").await;
        let client = Client::new(&url).unwrap();
        Self {
            process,
            url,
            client,
        }
    }
}
