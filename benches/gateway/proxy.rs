//! The proxies that are compared, each with a worker for every core.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use agui_wire::codec::Format;
use tempfile::TempDir;

use crate::process::Process;

#[derive(Clone, Copy)]
pub enum Kind {
    None,
    Nginx,
    Gateway,
    Resumable,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "No proxy",
            Self::Nginx => "nginx, SSE as it is",
            Self::Gateway => "The gateway, SSE to protobuf",
            Self::Resumable => "The same, with resumable runs in memory",
        }
    }
}

pub struct Proxy {
    pub address: SocketAddr,
    kind: Kind,
    process: Option<Process>,
    _folder: TempDir,
}

impl Proxy {
    pub fn start(kind: Kind, upstream: SocketAddr) -> Self {
        let (folder, url) = (tempfile::tempdir().unwrap(), format!("http://{upstream}"));
        let process = match kind {
            Kind::None => None,
            Kind::Nginx => Some(Process::start(|address| nginx(address, upstream, &folder))),
            Kind::Gateway => Some(Process::ours(&["gateway", "--upstream", &url], &[])),
            Kind::Resumable => {
                // So that the runs of one round are over before the next.
                let args = [
                    "gateway",
                    "--upstream",
                    &url,
                    "--resumable",
                    "--max-unattended=100ms",
                ];
                Some(Process::ours(&args, &[]))
            }
        };
        Self {
            address: process.as_ref().map_or(upstream, |it| it.address),
            kind,
            process,
            _folder: folder,
        }
    }

    pub fn format(&self) -> Format {
        match self.kind {
            Kind::Gateway | Kind::Resumable => Format::Frames,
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
