//! Implementations of the codec that `parity` and `bench` can question: this build, or a child
//! process that speaks the protocol in docs/parity.md.

mod builtin;
mod log;
mod process;
mod protocol;
mod task;

use std::env;
use std::ffi::OsString;
use std::fmt::Display;
use std::time::Duration;

use agui_wire::Limits;

pub use self::builtin::Builtin;
pub use self::log::Log;
use self::process::Process;
pub use self::protocol::{Implementation, Operation, Reply, Request, ascii};
pub use self::task::Task;
use crate::failure::{Failure, Result};
use crate::{duration, report};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

/// Leaves time for a runtime to start, or a compiler to run.
const DEFAULT_START_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct AdapterArgs {
    /// How long the adapter may take to answer [default: 5, and 30 to start]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<Duration>,

    /// Print each line to and from the adapter, and its standard error
    #[arg(long)]
    trace: bool,

    /// The adapter, with its arguments
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub struct Adapter {
    launch: Launch,
    hello: protocol::Hello,
    /// Absent after a crash or a hang, until the next request.
    process: Option<Process>,
    last_id: u64,
}

struct Launch {
    command: Vec<OsString>,
    timeout: Option<Duration>,
    trace: bool,
    max_line: usize,
}

impl AdapterArgs {
    /// The arguments that start the same adapter again, for a POSIX shell.
    pub fn words(&self) -> Vec<String> {
        let timeout = self
            .timeout
            .map(|time| format!("--timeout {}", time.as_secs_f64()));
        let separator = (!self.command.is_empty()).then(|| "--".into());
        let is_plain = |c: char| c.is_alphanumeric() || "-_./:,=+@".contains(c);
        let command = self
            .command
            .iter()
            .map(|word| match word.to_string_lossy() {
                word if !word.is_empty() && word.chars().all(is_plain) => word.into(),
                word => format!("'{}'", word.replace('\'', r"'\''")),
            });
        timeout
            .into_iter()
            .chain(separator)
            .chain(command)
            .collect()
    }
}

impl Adapter {
    /// Starts the adapter, if the user named one.
    pub fn start(args: &AdapterArgs, limits: &Limits) -> Result<Option<Self>> {
        if args.command.is_empty() {
            // clap forgets a `--` with nothing after it, which an empty shell variable leaves.
            return match env::args_os().any(|word| word == "--") {
                true => Err(Failure::usage(
                    "no COMMAND follows `--`; name the adapter, or leave `--` out for this build alone",
                )),
                false => Ok(None),
            };
        }
        let launch = Launch {
            command: args.command.clone(),
            timeout: args.timeout,
            trace: args.trace,
            // Hex doubles an event, and escaping its JSON may do more.
            max_line: limits.max_event_size().saturating_mul(4).max(1 << 20),
        };
        let (process, hello) = launch.start().map_err(|failure| match failure {
            Failure::Rejected(why) => rejection(why),
            other => other,
        })?;
        for entry in &hello.ignored {
            report::warning(format_args!(
                "the adapter's `supports` has {entry}, which this version does not know and ignores"
            ));
        }
        Ok(Some(Self {
            launch,
            hello,
            process: Some(process),
            last_id: 0,
        }))
    }

    fn exchange(&mut self, request: &Request) -> std::result::Result<Reply, Reply> {
        let mut process = match (self.process.take(), &self.launch) {
            (Some(process), _) => process,
            (None, launch) => match launch.start() {
                Ok((process, _)) => process,
                Err(Failure::Rejected(why) | Failure::Trouble(why)) => Err(Reply::Crashed(why))?,
                Err(_) => Err(Reply::Crashed("it could not be started again".into()))?,
            },
        };
        self.last_id += 1;
        let timeout = self.launch.timeout.unwrap_or(DEFAULT_TIMEOUT);
        let timeout = timeout.saturating_mul(request.patience());
        let line = process.exchange(request.line(self.last_id), timeout)?;
        let reply = Reply::read(&line, request, self.last_id).map_err(Reply::Crashed)?;
        self.process = Some(process);
        Ok(reply)
    }
}

impl Implementation for Adapter {
    fn name(&self) -> &str {
        &self.hello.name
    }

    fn supports(&self, operation: Operation) -> bool {
        self.hello.supports.contains(&operation)
    }

    fn ask(&mut self, request: &Request) -> Reply {
        self.exchange(request).unwrap_or_else(|failed| failed)
    }
}

impl Drop for Adapter {
    fn drop(&mut self) {
        if let Some(fault) = self.process.take().and_then(Process::finish) {
            report::warning(print_details(&fault));
        }
    }
}

impl Launch {
    fn start(&self) -> Result<(Process, protocol::Hello)> {
        let program = self.command[0].to_string_lossy();
        let mut process = Process::spawn(&self.command, self.trace, self.max_line)
            .map_err(|error| Failure::io(format_args!("start `{program}`"), &error))?;
        let timeout = self.timeout.unwrap_or(DEFAULT_START_TIMEOUT);
        let hello = match process.exchange(protocol::HELLO.into(), timeout) {
            Ok(line) => protocol::Hello::read(&line, &program),
            Err(Reply::TimedOut(why)) => Err(annotate(&why, "; does it flush each line?")),
            Err(failed) => Err(failed.to_string()),
        };
        let failure = |why| Failure::rejected(format_args!("the adapter failed at `hello`: {why}"));
        Ok((process, hello.map_err(failure)?))
    }
}

/// Adds to the first line of a message, since a log may follow it.
pub fn annotate(message: &str, note: impl Display) -> String {
    let (first, log) = message.split_at(message.find('\n').unwrap_or(message.len()));
    format!("{first}{note}{log}").trim_start().into()
}

/// A failure has one line, so the adapter's log is printed ahead of it.
pub fn rejection(message: impl Display) -> Failure {
    Failure::rejected(print_details(&message.to_string()))
}

/// Prints all lines but the first, which it returns.
fn print_details(message: &str) -> &str {
    let mut lines = message.lines();
    let first = lines.next().unwrap_or_default();
    lines.for_each(report::note);
    first
}

/// A number of seconds, or a time with a unit.
pub fn parse_seconds(text: &str) -> std::result::Result<Duration, &'static str> {
    let time = duration::parse(text).or_else(|_| duration::parse(&format!("{text}s")));
    time.ok()
        .filter(|time| (0.001..=86_400.0).contains(&time.as_secs_f64()))
        .ok_or("expected seconds from 0.001 to 86400, as in 2.5 or 500ms")
}
