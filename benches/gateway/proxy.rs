//! The proxies that are compared, each with a worker for every core.

use std::ffi::OsStr;
use std::fs;
use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use agui_wire::codec::Format;
use tempfile::TempDir;

use crate::process::{Process, first_number};
use crate::store::Store;

#[derive(Clone, Copy)]
pub enum Kind {
    None,
    Nginx,
    Transparent,
    Strict,
    Resumable,
    Threads,
    ResumableSse,
    Redis,
    Cluster,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "No proxy",
            Self::Nginx => "nginx, SSE as it is",
            Self::Transparent => "The gateway, SSE as it is",
            Self::Strict => "The strict gateway, SSE to protobuf",
            Self::Resumable => "The same, with resumable runs in memory",
            Self::Threads => "The same, with threads in SQLite",
            Self::ResumableSse => "Resumable runs in memory, SSE to SSE",
            Self::Redis => "The gateway with one Redis",
            Self::Cluster => "The gateway with three shards",
        }
    }

    fn arguments(self, upstream: &str) -> Vec<&str> {
        let mut arguments = vec!["gateway", "--upstream", upstream];
        match self {
            Self::None | Self::Nginx | Self::Transparent => {}
            Self::Strict => arguments.push("--strict"),
            _ => arguments.extend(["--strict", "--resumable", "--single-user"]),
        }
        arguments.extend(matches!(self, Self::Threads).then_some("--threads"));
        arguments
    }
}

pub struct Proxy {
    pub address: SocketAddr,
    kind: Kind,
    process: Option<Process>,
    pub store: Store,
    _folder: TempDir,
}

impl Proxy {
    pub fn start(kind: Kind, upstream: SocketAddr) -> Self {
        let (folder, url) = (tempfile::tempdir().unwrap(), format!("http://{upstream}"));
        let store = match kind {
            Kind::Redis => Store::start(1),
            Kind::Cluster => Store::start(3),
            _ => Store::default(),
        };
        let process = match kind {
            Kind::None => None,
            Kind::Nginx => Some(Process::start(|address| nginx(address, upstream, &folder))),
            Kind::Transparent | Kind::Strict => Some(Process::ours(&kind.arguments(&url))),
            Kind::Resumable | Kind::Threads | Kind::ResumableSse | Kind::Redis | Kind::Cluster => {
                // So that the runs of one round are over before the next. Heartbeats come four times
                // as often as this, so less would measure those.
                let mut arguments = [kind.arguments(&url), vec!["--max-unattended=4s"]].concat();
                let store = store.url();
                arguments.extend(store.iter().flat_map(|url| ["--store", url]));
                Some(Process::ours(&arguments))
            }
        };
        Self {
            address: process.as_ref().map_or(upstream, |it| it.address),
            kind,
            process,
            store,
            _folder: folder,
        }
    }

    /// The instructions that a build of our program runs, from its start to its end, for one stream
    /// of this many tokens.
    pub async fn instructions(
        kind: Kind,
        program: &OsStr,
        upstream: SocketAddr,
        tokens: usize,
    ) -> u64 {
        let (folder, url) = (tempfile::tempdir().unwrap(), format!("http://{upstream}"));
        let counts = folder.path().join("counts");
        let mut valgrind = Command::new("valgrind");
        valgrind.args(["--tool=cachegrind", "--cache-sim=no"]);
        valgrind.arg(format!("--cachegrind-out-file={}", counts.display()));
        // valgrind runs one thread at a time, so a second would only add noise.
        valgrind.arg(program).env("TOKIO_WORKER_THREADS", "1");
        let process = Process::of_build(valgrind, &kind.arguments(&url));
        let mut proxy = Self {
            address: process.address,
            kind,
            process: Some(process),
            store: Store::default(),
            _folder: folder,
        };
        crate::load::one_by_one(&proxy, tokens).await;
        proxy.process = None;
        first_number(
            fs::read_to_string(counts)
                .unwrap()
                .rsplit_once("summary:")
                .unwrap()
                .1,
        )
    }

    pub fn format(&self) -> Format {
        match self.kind {
            Kind::Strict | Kind::Resumable | Kind::Threads | Kind::Redis | Kind::Cluster => {
                Format::ExactFrames
            }
            _ => Format::Sse,
        }
    }

    pub fn cpu_time(&self) -> Duration {
        self.process.iter().map(Process::cpu_time).sum()
    }

    pub fn resident_bytes(&self) -> u64 {
        self.process.iter().map(Process::resident_bytes).sum()
    }
}

fn nginx(address: SocketAddr, upstream: SocketAddr, folder: &TempDir) -> Command {
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let temporary = temporary.map(|name| format!("{name}_temp_path {name};"));
    let config = format!(
        "daemon off; pid nginx.pid; worker_processes auto;
        events {{ worker_connections {connections}; }}
        http {{
            access_log off; {temporary}
            server {{
                listen {address} reuseport backlog=4096;
                location / {{
                    proxy_pass http://{upstream};
                    proxy_http_version 1.1;
                    proxy_buffering off;
                }}
            }}
        }}",
        connections = 2 * crate::IDLE_STREAMS,
        temporary = temporary.concat(),
    );
    fs::write(folder.path().join("nginx.conf"), config).unwrap();
    let mut command = Command::new("nginx");
    (command.args(["-e", "stderr", "-c", "nginx.conf", "-p"])).arg(folder.path());
    command
}
