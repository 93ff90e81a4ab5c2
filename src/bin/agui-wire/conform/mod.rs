//! `agui-wire conform`

mod client;
mod report;
mod server;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use agui_wire::Limits;

use self::report::{Finding, Report, Rule};
use crate::adapter::parse_seconds;
use crate::failure::{Failure, Result};
use crate::known::KnownArgs;
use crate::listen::Signals;
use crate::output::OutputArgs;

/// Check a running server, or a client, against the HTTP bindings
///
/// `conform URL` starts about a dozen real runs on the agent at URL, with whatever they cost and do.
///
/// `conform --client -- COMMAND` serves one case after another. COMMAND gets a URL as its last
/// argument, runs an agent there, prints the events that it delivers as JSON Lines, and exits with 0
/// only if it accepted the stream.
///
/// The exit status is 1 if a check fails, or if none was run. Advice only warns.
#[derive(clap::Args)]
pub struct Args {
    /// The agent's address, as in http://127.0.0.1:8000/
    #[arg(required_unless_present = "client")]
    url: Option<String>,

    /// Check the client that COMMAND runs, instead of a server
    #[arg(long, requires = "command", conflicts_with_all = ["url", "input", "headers"])]
    client: bool,

    /// The input for each run, which gets a new `runId` [default: a greeting in a new thread]
    #[arg(long, value_name = "REQUEST.json")]
    input: Option<PathBuf>,

    /// Send this header too; may be repeated
    #[arg(short = 'H', long = "header", value_name = "'NAME: VALUE'")]
    headers: Vec<String>,

    /// Fail, instead of skipping its checks, if the other side has no protobuf
    #[arg(long)]
    require_protobuf: bool,

    /// Run only checks whose id contains PATTERN, in which `*` is any text
    #[arg(long, value_name = "PATTERN")]
    filter: Vec<String>,

    #[command(flatten)]
    known: KnownArgs,

    /// How long one run may take
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = parse_seconds)]
    timeout: Duration,

    /// Print the results as one JSON object
    #[arg(long)]
    json: bool,

    /// Also write the results to FILE as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,

    #[command(flatten)]
    output: OutputArgs,

    /// The client, with its arguments
    #[arg(
        last = true,
        value_name = "COMMAND",
        requires = "client",
        conflicts_with = "url"
    )]
    command: Vec<OsString>,
}

/// The checks for one side of HTTP.
trait Suite {
    /// The id and the rule of each check, in the order in which to run them.
    fn checks(&self) -> Vec<(String, Rule)>;

    /// Runs the check at `index` in that list. An error means that no check can be run.
    async fn run(&mut self, index: usize) -> Result<Finding>;
}

pub fn run(args: &Args, limits: Limits) -> Result {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let runtime = runtime.map_err(|error| Failure::io("start the checks", &error))?;
    let result = runtime.block_on(async {
        match &args.url {
            Some(url) => run_suite(server::Checks::new(url, args, limits)?, args).await,
            // The command has a process group of its own, which a signal to ours does not reach.
            None => {
                let mut signals = Signals::catch()?;
                tokio::select! {
                    result = run_suite(client::Checks::new(args, limits), args) => result,
                    () = signals.next() => Err(Failure::rejected("interrupted")),
                }
            }
        }
    });
    // A name lookup that has timed out still holds a thread.
    runtime.shutdown_background();
    result
}

async fn run_suite(mut suite: impl Suite, args: &Args) -> Result {
    let checks = suite.checks();
    let mut report = Report::open(args, checks.iter().map(|(id, _)| &**id))?;
    for (index, (id, rule)) in checks.into_iter().enumerate() {
        if crate::known::is_chosen(&args.filter, &id) {
            report.add(id, rule, suite.run(index).await?);
        }
    }
    report.finish()
}
