//! Runs the user's client once.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

use crate::adapter::Log;
use crate::failure::{Failure, Result};

/// Far more than any case gives a client to print.
const MAX_OUTPUT: u64 = 64 << 20;

pub const POLL_INTERVAL: Duration = Duration::from_millis(5);

pub struct Ran {
    pub exit: Exit,
    pub output: Vec<u8>,
    pub errors: String,
}

impl Ran {
    /// The first and last lines of its standard error, each after a line break.
    pub fn log(&self) -> String {
        let mut log = Log::default();
        self.errors.lines().for_each(|line| log.push(line));
        log.labelled("stderr")
    }
}

/// The lines of a command's output that are not blank, each with its number.
pub fn lines(output: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    let lines = (1..).zip(output.split(|&byte| byte == b'\n'));
    lines.filter(|(_, line)| !line.trim_ascii().is_empty())
}

pub enum Exit {
    Success,
    Failure(ExitStatus),
    /// A signal ended it, which is no verdict on the stream.
    Killed(ExitStatus),
    /// We ended it, for this reason.
    Stopped(String),
}

/// Dropping it ends the command and, on Linux, whatever that started, as under `npm run` or `go run`.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        #[cfg(target_os = "linux")]
        {
            use rustix::process::{Pid, Signal, kill_process_group};
            // This fails if all of them have ended.
            let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        }
        if self.0.kill().is_ok() {
            let _ = self.0.wait();
        }
    }
}

/// Its standard output goes to `output`, where the server can watch it grow.
pub async fn run(
    command: &[OsString],
    url: &str,
    output: &NamedTempFile,
    timeout: Duration,
) -> Result<Ran> {
    let program = command[0].to_string_lossy();
    let ran = try_run(command, url, output, timeout).await;
    ran.map_err(|error| Failure::io(format_args!("run `{program}`"), &error))
}

/// Its output goes to files, since a process that it leaves behind could hold a pipe open for ever.
async fn try_run(
    command: &[OsString],
    url: &str,
    output: &NamedTempFile,
    timeout: Duration,
) -> io::Result<Ran> {
    let errors = NamedTempFile::new()?;
    let mut client = Command::new(&command[0]);
    client.args(&command[1..]).arg(url).stdin(Stdio::null());
    client.stdout(output.reopen()?).stderr(errors.reopen()?);
    #[cfg(target_os = "linux")]
    std::os::unix::process::CommandExt::process_group(&mut client, 0);
    let mut running = Running(client.spawn()?);
    let deadline = Instant::now() + timeout;
    let size = |file: &NamedTempFile| file.as_file().metadata().map_or(0, |it| it.len());
    let exit = loop {
        match running.0.try_wait()? {
            _ if size(output) + size(&errors) > MAX_OUTPUT => {
                break Exit::Stopped(format!("it printed more than {} MiB", MAX_OUTPUT >> 20));
            }
            Some(status) if status.success() => break Exit::Success,
            Some(status) if status.code().is_some() => break Exit::Failure(status),
            Some(status) => break Exit::Killed(status),
            None if Instant::now() >= deadline => {
                break Exit::Stopped(format!(
                    "timed out: it did not exit within {timeout:?}; `--timeout` changes it"
                ));
            }
            None => tokio::time::sleep(POLL_INTERVAL).await,
        }
    };
    drop(running);
    Ok(Ran {
        exit,
        output: fs::read(output)?,
        errors: String::from_utf8_lossy(&fs::read(&errors)?).into(),
    })
}
