//! A server in a process of its own.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use agui_wire::client::Client;

/// Makes this benchmark the server.
pub const FLAG: &str = "--serve";

pub struct Server {
    pub url: String,
    process: Child,
}

impl Server {
    pub fn ours() -> Self {
        Self::start(Command::new(std::env::current_exe().unwrap()).arg(FLAG))
    }

    pub fn official(recording: &Path) -> Self {
        Self::start(
            Command::new("node")
                .arg("interop/http/server.mjs")
                .arg(recording),
        )
    }

    pub fn client(&self, path: &str) -> Client {
        Client::new(format!("{}{path}", self.url).as_str()).unwrap()
    }

    pub fn socket_client(&self, path: &str) -> Client {
        Client::new(&format!("{}{path}/ws", self.url.replacen("http", "ws", 1))).unwrap()
    }

    pub fn resident_bytes(&self) -> u64 {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let kibibytes = status
            .split_once("VmRSS:")
            .unwrap()
            .1
            .split_whitespace()
            .next();
        kibibytes.unwrap().parse::<u64>().unwrap() << 10
    }

    fn start(command: &mut Command) -> Self {
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let url = lines.next().expect("the server prints its URL").unwrap();
        Self { url, process }
    }
}

impl Drop for Server {
    /// Waiting closes its standard input, at which it exits.
    fn drop(&mut self) {
        _ = self.process.wait();
    }
}
