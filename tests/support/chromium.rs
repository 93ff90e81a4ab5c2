//! A headless browser that reaches only loopback. Only ignored tests may use this.

use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

use tempfile::TempDir;
use tokio::process::{Child, Command};

pub struct Chromium {
    process: Child,
    _profile: TempDir,
}

impl Chromium {
    pub fn open(url: &str) -> Self {
        let profile = tempfile::tempdir().unwrap();
        let is_root = profile.path().metadata().unwrap().uid() == 0;
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
            --disable-background-networking --disable-component-update";
        let mut command = Command::new("chromium");
        command
            .args(flags.split(' '))
            .args(is_root.then_some("--no-sandbox"));
        command.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        command.arg(url).stderr(Stdio::null()).kill_on_drop(true);
        Self {
            process: command.spawn().expect("chromium is installed"),
            _profile: profile,
        }
    }

    pub async fn close(mut self) {
        self.process.kill().await.unwrap();
    }
}
