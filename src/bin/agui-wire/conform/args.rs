use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use crate::adapter::parse_seconds;
use crate::results::{KnownArgs, ResultArgs};

/// Check a running server, or a client, against the HTTP bindings
///
/// `conform URL` starts real runs on the agent, each in a new thread. It tries once more before it
/// blames a RUN_ERROR, and waits for the `Retry-After` of a 429 or 503. The two encodings count as
/// different only if the difference repeats, and a difference in the agent's text only warns.
///
/// `conform --client -- COMMAND` serves scripted responses, a few at a time. COMMAND gets a URL as its
/// last argument, runs an agent there, prints and flushes each event that it delivers as a line of
/// JSON, and exits with 0 only if it accepted the stream. If it ends with a line
/// {"messages":[…],"state":…}, what it has assembled is checked too.
///
/// The exit status is 1 if a check fails, or if none was run. It is 2 if COMMAND cannot be run, or
/// the server cannot be reached. Advice only warns.
#[derive(clap::Args)]
pub struct Args {
    #[arg(
        required_unless_present_any = ["client", "list"],
        help = format!("The agent's address, as in http://127.0.0.1:8000/. It gets {}", super::server::cost())
    )]
    pub(super) url: Option<String>,

    /// Check the client that COMMAND runs, instead of a server
    #[arg(long, requires = "command", conflicts_with_all = ["url", "input", "headers"])]
    pub(super) client: bool,

    /// List the checks with their rules, and run none; with `--client`, only a client's
    #[arg(long, conflicts_with = "command")]
    pub(super) list: bool,

    /// The input that each run starts from [default: a greeting]
    ///
    /// Each run gets a new `threadId` and `runId`, so the file needs neither. Its answers to
    /// interrupts are left out, so that nothing is approved.
    #[arg(long, value_name = "REQUEST.json")]
    pub(super) input: Option<PathBuf>,

    /// Use the `threadId` of `--input`, which writes made-up history into that thread
    ///
    /// This is for a server that only knows threads that were made beforehand.
    #[arg(long, requires = "input")]
    pub(super) keep_thread: bool,

    /// Send this header too; may be repeated
    #[arg(short = 'H', long = "header", value_name = "'NAME: VALUE'")]
    pub(super) headers: Vec<String>,

    /// Fail, instead of skipping its checks, if the other side has no protobuf
    #[arg(long)]
    pub(super) require_protobuf: bool,

    /// Run only checks whose id contains PATTERN, in which `*` is any text
    #[arg(long, value_name = "PATTERN")]
    pub(super) filter: Vec<String>,

    /// How many copies of COMMAND may run at once [default: two more than the cores, and at most 8]
    #[arg(long, value_name = "N", requires = "client")]
    pub(super) jobs: Option<NonZeroUsize>,

    #[command(flatten)]
    pub(super) known: KnownArgs,

    /// How long one run may take, and how long a request may be put off by `Retry-After`
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = parse_seconds)]
    pub(super) timeout: Duration,

    #[command(flatten)]
    pub(super) results: ResultArgs,

    /// The client, with its arguments
    #[arg(
        last = true,
        value_name = "COMMAND",
        requires = "client",
        conflicts_with = "url"
    )]
    pub(super) command: Vec<OsString>,
}
