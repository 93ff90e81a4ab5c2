//! A child process that answers each line with a line, and may crash, hang or flood instead.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::log::Log;
use super::protocol::Reply;
use crate::report;

/// How long a process gets to exit once its input or output is closed.
const GRACE: Duration = Duration::from_millis(500);

const LOG_LINE_BYTES: usize = 4096;

/// Each pipe has a thread, so that no full or silent pipe can block the runner.
pub struct Process {
    child: Child,
    requests: Option<Sender<String>>,
    replies: Receiver<Vec<u8>>,
    /// The last lines on standard error since the last request.
    log: Arc<Mutex<Log>>,
    logger: JoinHandle<()>,
    trace: bool,
    has_been_asked: bool,
}

impl Process {
    pub fn spawn(command: &[OsString], trace: bool, max_line: usize) -> io::Result<Self> {
        let mut child = Command::new(&command[0])
            .args(&command[1..])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let mut stdin = child.stdin.take().expect("it is piped");
        let stdout = child.stdout.take().expect("it is piped");
        let stderr = child.stderr.take().expect("it is piped");

        let (requests, unsent) = mpsc::channel::<String>();
        thread::spawn(move || {
            unsent
                .iter()
                .try_for_each(|l| stdin.write_all(l.as_bytes()))
        });
        let (read, replies) = mpsc::sync_channel(0);
        thread::spawn(move || lines(stdout, max_line).try_for_each(|line| read.send(line)));
        let log = Arc::<Mutex<Log>>::default();
        let kept = log.clone();
        let logger = thread::spawn(move || {
            for line in lines(stderr, LOG_LINE_BYTES) {
                let line = String::from_utf8_lossy(line.trim_ascii_end());
                if trace {
                    report::note(format_args!("stderr {line}"));
                }
                let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
                kept.push(&line);
            }
        });
        Ok(Self {
            child,
            requests: Some(requests),
            replies,
            log,
            logger,
            trace,
            has_been_asked: false,
        })
    }

    /// The error is a crash or a timeout, after which the process is of no more use.
    pub fn exchange(&mut self, request: String, timeout: Duration) -> Result<Vec<u8>, Reply> {
        // It may crash as it starts, before the first request has been sent.
        if std::mem::replace(&mut self.has_been_asked, true) {
            self.take_log();
        }
        if self.trace {
            report::note(format_args!("→ {request}"));
        }
        if let Some(requests) = &self.requests {
            // If it no longer reads, the wait below tells why.
            let _ = requests.send(request + "\n");
        }
        match self.replies.recv_timeout(timeout) {
            Ok(line) => {
                if self.trace {
                    let line = String::from_utf8_lossy(line.trim_ascii_end());
                    report::note(format_args!("← {line}"));
                }
                Ok(line)
            }
            Err(RecvTimeoutError::Timeout) => {
                let _ = self.child.kill();
                let log = self.take_log();
                Err(Reply::TimedOut(format!(
                    "no answer within {timeout:?}{log}"
                )))
            }
            Err(RecvTimeoutError::Disconnected) => {
                let ending = match self.stop() {
                    Some(status) => format!("it ended without an answer ({status})"),
                    None => "it closed its output without an answer".into(),
                };
                Err(Reply::Crashed(ending + &self.last_log()))
            }
        }
    }

    /// Asks it to exit, and says what went wrong if it does so with an error.
    pub fn finish(mut self) -> Option<String> {
        let status = self.stop().filter(|status| !status.success())?;
        let log = self.last_log();
        Some(format!(
            "the adapter failed after its last answer ({status}){log}"
        ))
    }

    fn last_log(&self) -> String {
        wait_for(|| self.logger.is_finished().then_some(()));
        self.take_log()
    }

    fn take_log(&self) -> String {
        let mut log = self.log.lock().unwrap_or_else(PoisonError::into_inner);
        std::mem::take(&mut *log).labelled("stderr")
    }

    /// Closes its input, which asks it to exit.
    fn stop(&mut self) -> Option<ExitStatus> {
        self.requests = None;
        wait_for(|| self.child.try_wait().ok().flatten())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.stop().is_none() && self.child.kill().is_ok() {
            let _ = self.child.wait();
        }
    }
}

/// A line of more than `max` bytes comes in pieces.
fn lines(pipe: impl Read, max: usize) -> impl Iterator<Item = Vec<u8>> {
    let mut pipe = BufReader::new(pipe);
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        let read = pipe.by_ref().take(max as u64).read_until(b'\n', &mut line);
        read.is_ok_and(|count| count > 0).then_some(line)
    })
}

fn wait_for<T>(mut poll: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + GRACE;
    loop {
        match poll() {
            None if Instant::now() < deadline => thread::sleep(Duration::from_millis(2)),
            outcome => return outcome,
        }
    }
}
