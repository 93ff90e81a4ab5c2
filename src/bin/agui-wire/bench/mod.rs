//! `agui-wire bench`

mod ours;
mod plan;
mod report;
mod sample;
mod timing;

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, iter};

use agui_wire::Limits;
use agui_wire::workloads::Workload;
use clap::builder::PossibleValuesParser;

use self::report::Measured;
use self::sample::Sample;
use self::timing::Timing;
use crate::adapter::{Adapter, AdapterArgs, Implementation, Task, ascii, parse_seconds};
use crate::failure::{Failure, Result};
use crate::input::{Input, InputArgs};
use crate::output::OutputArgs;
use crate::screen::{Screen, steps};

const JSON_MEMBERS: &str = "\
Members of --json (later versions may add more):
  implementation, adapter  The names of the two sides
  debugBuild               True if this build's figures do not count
  workloads[]              `name`, `events`, `bytes` and `tasks`
    bytes                  Its size as `jsonl`, `sse`, `frames`, `sseGzip` and `framesGzip`
    tasks.TASK             `ours`, `adapter`, and `ratio`: the adapter's time over ours
      ours, adapter        `seconds` for a pass, `eventsPerSecond`, and `megabytesPerSecond` of JSON Lines";

/// Time this build, and an adapter beside it, on a recording or the built-in workloads
///
/// All work is in memory and on one thread, and each figure is the median pass after a warm-up.
/// COMMAND is an adapter, as for `parity`. It must first get a sample of the events right, and then
/// times itself, so pipes and start-up do not count. To find its tasks, it is asked to time one pass
/// over one event, within `--timeout`. Any longer `time` request may take 24 times that: by default,
/// two minutes. A timeout ends the run.
///
/// The tasks on objects are the fair comparison: each side starts from or ends at its own types, as
/// an application does. Ours are `Event`s within the default limits. They own their strings, but hold
/// state and other open values as protobuf bytes, where most SDKs build trees. In `encode`, `decode`
/// and `reencode`, only our side also splits and frames the stream.
#[derive(clap::Args)]
#[command(after_long_help = JSON_MEMBERS)]
pub struct Args {
    #[command(flatten)]
    input: RecordingArgs,

    /// Run only this built-in workload; each is about 6 MB
    #[arg(
        long,
        value_name = "NAME",
        conflicts_with = "file",
        value_parser = PossibleValuesParser::new(Workload::ALL.map(Workload::name))
    )]
    workload: Vec<String>,

    /// Time only this task [default: encode and decode, or what the adapter has]
    ///
    /// By default, `reencode` is timed only for an adapter that has neither `encode` nor `decode`, and
    /// the tasks on objects only for one that answers an unknown task with `unsupported`.
    #[arg(long, value_name = "TASK")]
    task: Vec<Task>,

    /// How long to measure each figure; a slow codec takes longer, as it runs at least four passes
    #[arg(long, value_name = "SECONDS", default_value = "0.5", value_parser = parse_seconds)]
    time: Duration,

    /// Time nothing: write the built-in workloads to FOLDER, as NAME.jsonl
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["file", "json", "command"])]
    export: Option<PathBuf>,

    /// Print the results as one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    adapter: AdapterArgs,
}

/// The usual input options, or none if there is no FILE.
struct RecordingArgs(Option<InputArgs>);

pub fn run(args: &Args, limits: Limits) -> Result {
    let mut workloads = Workload::ALL.to_vec();
    workloads.retain(|workload| {
        let is_named = args.workload.iter().any(|name| name == workload.name());
        args.input.0.is_none() && (is_named || args.workload.is_empty())
    });
    if let Some(folder) = &args.export {
        return export(&workloads, folder);
    }
    let input = args.input.0.as_ref().map(|args| Input::open(args, limits));
    let recording = input
        .map(|input| Sample::read(input?, limits))
        .transpose()?;
    let mut screen = Screen::open(&args.output)?;
    let mut adapter = Adapter::start(&args.adapter, &limits)?;

    let count = workloads.len().max(1);
    let mut generated = workloads.into_iter().map(|w| Sample::generate(w, limits));
    let first = recording.map(Ok).or_else(|| generated.next());
    let first = first.expect("with no recording there is a workload")?;
    let tasks = plan::choose(&args.task, adapter.as_mut(), &first)?;

    let progress = steps((count * tasks.len()) as u64);
    let mut results = Vec::new();
    for sample in iter::once(Ok(first)).chain(generated) {
        let (sample, mut timings) = (sample?, Vec::new());
        for &task in &tasks {
            progress.set_message(format!("{} {}", sample.name, task.name()));
            timings.push(Timing::measure(&sample, task, adapter.as_mut(), args.time)?);
            progress.inc(1);
        }
        results.push(Measured {
            events: sample.events(),
            sizes: sample.sizes(),
            name: sample.name,
            timings,
        });
    }
    progress.finish_and_clear();

    let adapter = adapter.as_ref().map(Adapter::name);
    match args.json {
        true => screen.line(ascii(&report::json(&results, adapter)))?,
        false => report::print(&results, adapter, &mut screen)?,
    }
    screen.commit()
}

/// For benchmarks that are no adapter, such as one in a browser.
fn export(workloads: &[Workload], folder: &Path) -> Result {
    workloads.iter().try_for_each(|workload| {
        let file = folder.join(format!("{}.jsonl", workload.name()));
        fs::create_dir_all(folder)
            .and_then(|()| fs::write(&file, workload.json_lines()))
            .map_err(|error| Failure::unwritable(&file, &error))
    })
}

impl clap::Args for RecordingArgs {
    fn augment_args(command: clap::Command) -> clap::Command {
        let help = "A recording, or `-` for standard input [default: the built-in workloads]";
        InputArgs::augment_args(command)
            .mut_arg("file", |file| file.help(help).long_help(None))
            .mut_args(|arg| match arg.get_id().as_str() {
                "from" | "stream" | "repair" => arg.requires("file"),
                _ => arg,
            })
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for RecordingArgs {
    fn from_arg_matches(matches: &clap::ArgMatches) -> clap::error::Result<Self> {
        let args = matches
            .contains_id("file")
            .then(|| InputArgs::from_arg_matches(matches));
        args.transpose().map(Self)
    }

    fn update_from_arg_matches(&mut self, matches: &clap::ArgMatches) -> clap::error::Result<()> {
        Self::from_arg_matches(matches).map(|args| *self = args)
    }
}
