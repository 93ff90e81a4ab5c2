//! The proxies as processes, each with a worker for every core, and what Linux says they use.

use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use agui_wire::codec::Format;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

#[derive(Clone, Copy)]
pub enum Kind {
    None,
    Nginx,
    Gateway,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "No proxy",
            Self::Nginx => "nginx, SSE as it is",
            Self::Gateway => "The gateway, SSE to protobuf",
        }
    }
}

pub struct Proxy {
    pub address: SocketAddr,
    kind: Kind,
    process: Option<(Child, TempDir)>,
}

impl Proxy {
    pub fn start(kind: Kind, upstream: SocketAddr) -> Self {
        let free = TcpListener::bind("127.0.0.1:0").and_then(|it| it.local_addr());
        let (address, folder) = (free.unwrap(), tempfile::tempdir().unwrap());
        let mut command = match kind {
            Kind::None => {
                return Self {
                    address: upstream,
                    kind,
                    process: None,
                };
            }
            Kind::Nginx => nginx(address, upstream, &folder),
            Kind::Gateway => gateway(address, upstream),
        };
        let child = command.spawn().expect("nginx is on the PATH");
        let proxy = Self {
            address,
            kind,
            process: Some((child, folder)),
        };
        let is_up = |_| {
            std::thread::sleep(Duration::from_millis(10));
            TcpStream::connect(address).is_ok()
        };
        assert!((0..1000).any(is_up), "{} did not start", kind.name());
        proxy
    }

    pub fn format(&self) -> Format {
        match self.kind {
            Kind::Gateway => Format::Frames,
            _ => Format::Sse,
        }
    }

    /// User and system time of every thread, as the scheduler counts it.
    pub fn cpu_time(&self) -> Duration {
        let threads = (self.processes().into_iter())
            .flat_map(|pid| fs::read_dir(format!("/proc/{pid}/task")).unwrap());
        let nanoseconds = threads.map(|thread| {
            first_number(&fs::read_to_string(thread.unwrap().path().join("schedstat")).unwrap())
        });
        Duration::from_nanos(nanoseconds.sum())
    }

    pub fn resident_bytes(&self) -> u64 {
        let kibibytes = self.processes().into_iter().map(|pid| {
            let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
            first_number(status.split_once("VmRSS:").unwrap().1)
        });
        kibibytes.sum::<u64>() << 10
    }

    /// The process and its workers.
    fn processes(&self) -> Vec<u32> {
        let Some((child, _)) = &self.process else {
            return Vec::new();
        };
        let parent = format!("PPid:\t{}\n", child.id());
        let is_worker = |pid: &u32| {
            fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|it| it.contains(&parent))
        };
        (fs::read_dir("/proc").unwrap())
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .filter(is_worker)
            .chain([child.id()])
            .collect()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        if let Some((child, _)) = &mut self.process {
            // Killing nginx outright would leave its workers behind.
            let _ = kill_process(Pid::from_child(child), Signal::TERM);
            let _ = child.wait();
        }
    }
}

fn gateway(address: SocketAddr, upstream: SocketAddr) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_agui-wire"));
    (command.args(["gateway", "--drain-timeout=0"]))
        .arg(format!("--listen={address}"))
        .arg(format!("--upstream=http://{upstream}"))
        .stderr(Stdio::null());
    command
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

fn first_number(text: &str) -> u64 {
    text.split_whitespace().next().unwrap().parse().unwrap()
}
