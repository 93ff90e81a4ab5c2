//! The `agui-wire` program.
//!
//! Each subcommand has a file with its `Args` and `run`. It reads through [`input::Input`], writes
//! through [`output::Output`], speaks through [`report`], and stops with a [`Failure`].

mod adapter;
mod allocator;
mod anatomy;
mod bench;
mod call_progress;
mod check;
mod completions;
mod conform;
mod decode;
mod describe;
mod duration;
mod encode;
mod escape;
mod failure;
mod gateway;
mod input;
mod inspect;
mod limits;
mod listen;
mod log;
mod mistakes;
mod output;
mod parity;
mod progress;
mod report;
mod request;
mod results;
mod run;
mod screen;
mod serve;

use std::process::ExitCode;

use agui_wire::media;
use clap::error::{ContextKind, ContextValue};
use clap::{CommandFactory, Parser, Subcommand};

use self::failure::Failure;

const EXAMPLES: &str = "\
Examples:
  agui-wire encode run.sse -o run.bin
  agui-wire decode run.bin

A time has a unit: us, ms, s, m, h or d. Warnings go to standard error, once each, with their count
at the end. NO_COLOR turns colour off.

Exit status: 0 for success, 1 for rejected input, 2 for wrong usage or an I/O failure.";

/// Tools for AG-UI event streams, as JSON, SSE or protobuf frames
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    limits: limits::LimitArgs,
}

#[derive(Subcommand)]
enum Command {
    Encode(encode::Args),
    Decode(decode::Args),
    Check(check::Args),
    Serve(serve::Args),
    Gateway(Box<gateway::Args>),
    Run(run::Args),
    Inspect(inspect::Args),
    Parity(parity::Args),
    Conform(conform::Args),
    Bench(bench::Args),
    Completions(completions::Args),
}

fn main() -> ExitCode {
    allocator::configure();
    let cli = Cli::try_parse().unwrap_or_else(|error| suggest_separator(error).exit());
    let limits = cli.limits.limits();
    let result = match cli.command {
        Command::Encode(args) => encode::run(&args, limits),
        Command::Decode(args) => decode::run(&args, limits),
        Command::Check(args) => check::run(&args, limits),
        Command::Serve(args) => serve::run(&args, limits),
        Command::Gateway(args) => gateway::run(&args, limits),
        Command::Run(args) => run::run(&args, limits),
        Command::Inspect(args) => inspect::run(&args, limits),
        Command::Parity(args) => parity::run(&args, limits),
        Command::Conform(args) => conform::run(&args, limits),
        Command::Bench(args) => bench::run(&args, limits),
        Command::Completions(args) => completions::run(&args, Cli::command()),
    };
    let (failure, status) = match result {
        Ok(()) | Err(Failure::ClosedPipe) => return ExitCode::SUCCESS,
        Err(failure @ Failure::Trouble(_)) => (failure, 2),
        Err(failure) => (failure, 1),
    };
    report::error(failure);
    ExitCode::from(status)
}

/// A stray word after `parity` or `bench` is most likely an adapter.
fn suggest_separator(mut error: clap::Error) -> clap::Error {
    let is_stray = error.kind() == clap::error::ErrorKind::UnknownArgument
        && (error.get(ContextKind::InvalidArg)).is_some_and(|a| !a.to_string().starts_with('-'));
    if is_stray
        && let Ok(matches) = Cli::command().ignore_errors(true).try_get_matches()
        && let Some(name @ ("parity" | "bench")) = matches.subcommand_name()
    {
        let tip = format!("an adapter comes after `--`, as in `agui-wire {name} -- ./adapter`");
        error.insert(
            ContextKind::Suggested,
            ContextValue::StyledStrs(vec![tip.into()]),
        );
    }
    error
}
