//! A server as a process, and what Linux says that it uses.

use std::fs;
use std::io::{Read, Seek};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

/// It is stopped when it is dropped.
pub struct Process {
    pub address: SocketAddr,
    child: Child,
    log: fs::File,
    /// It runs there, since a gateway with threads makes a file.
    _folder: tempfile::TempDir,
}

impl Process {
    /// Our program, with `arguments` that start with a command that listens.
    pub fn ours(arguments: &[&str]) -> Self {
        Self::of_build(Command::new(env!("CARGO_BIN_EXE_agui-wire")), arguments)
    }

    /// The same, where `command` runs any build of our program.
    pub fn of_build(mut command: Command, arguments: &[&str]) -> Self {
        Self::start(|address| {
            // Whoever runs a benchmark may have a real store.
            command.env_remove("AGUI_WIRE_STORE").args(arguments);
            command.args(["--drain-timeout=0", &format!("--listen={address}")]);
            command
        })
    }

    /// Gives `command` a free address on loopback, and waits until it listens there.
    pub fn start(command: impl FnOnce(SocketAddr) -> Command) -> Self {
        let free = TcpListener::bind("127.0.0.1:0").and_then(|it| it.local_addr());
        let (address, log) = (free.unwrap(), tempfile::tempfile().unwrap());
        let (mut command, folder) = (command(address), tempfile::tempdir().unwrap());
        command.current_dir(&folder);
        let child = command.stderr(log.try_clone().unwrap()).spawn();
        let child = child.unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let mut process = Self {
            address,
            child,
            log,
            _folder: folder,
        };
        let is_up = |_| {
            std::thread::sleep(Duration::from_millis(10));
            TcpStream::connect(address).is_ok()
        };
        assert!((0..1000).any(is_up), "{command:?}: {}", process.stop());
        process
    }

    /// User and system time of every thread, as the scheduler counts it.
    pub fn cpu_time(&self) -> Duration {
        let nanoseconds = self.entries("task").map(|thread| {
            first_number(&fs::read_to_string(thread.path().join("schedstat")).unwrap())
        });
        Duration::from_nanos(nanoseconds.sum())
    }

    #[allow(dead_code, reason = "the soak writes no files")]
    pub fn written_bytes(&self) -> u64 {
        let io = fs::read_to_string(format!("/proc/{}/io", self.child.id())).unwrap();
        first_number(io.split_once("\nwrite_bytes:").unwrap().1)
    }

    pub fn resident_bytes(&self) -> u64 {
        let kibibytes = self.with_workers().map(|pid| {
            let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
            first_number(status.split_once("VmRSS:").unwrap().1)
        });
        kibibytes.sum::<u64>() << 10
    }

    #[allow(dead_code, reason = "only the soak counts them")]
    pub fn sockets(&self) -> usize {
        (self.entries("fd"))
            .filter_map(|descriptor| fs::read_link(descriptor.path()).ok())
            .filter(|target| target.to_string_lossy().starts_with("socket:"))
            .count()
    }

    /// Ends it with SIGTERM, and gives all that it wrote to standard error.
    pub fn stop(&mut self) -> String {
        if let Ok(None) = self.child.try_wait() {
            // Killing nginx outright would leave its workers behind.
            let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
            let _ = self.child.wait();
        }
        let mut log = String::new();
        let _ = (self.log.rewind()).and_then(|()| self.log.read_to_string(&mut log));
        log
    }

    fn entries(&self, folder: &str) -> impl Iterator<Item = fs::DirEntry> {
        (self.with_workers())
            .flat_map(move |pid| fs::read_dir(format!("/proc/{pid}/{folder}")).unwrap())
            .flatten()
    }

    fn with_workers(&self) -> impl Iterator<Item = u32> {
        let parent = format!("PPid:\t{}\n", self.child.id());
        let is_worker = move |pid: &u32| {
            fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|it| it.contains(&parent))
        };
        (fs::read_dir("/proc").unwrap())
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .filter(is_worker)
            .chain([self.child.id()])
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop();
    }
}

pub fn first_number(text: &str) -> u64 {
    text.split_whitespace().next().unwrap().parse().unwrap()
}
