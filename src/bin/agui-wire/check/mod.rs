//! `agui-wire check`

mod json;
mod summary;

use std::path::PathBuf;

use agui_wire::codec::Item;
use agui_wire::pipeline::{Ending, Pipeline, StripRaw, Thread};
use agui_wire::{Diagnostics, Limits, Position, WarningKind};

use self::json::JsonReport;
use self::summary::Summary;
use crate::failure::{Failure, Result};
use crate::input::{Consumer, Input, InputArgs};
use crate::output::{Output, OutputArgs};

/// Read a stream as a strict consumer must, and say whether it is accepted
///
/// The schema and the order of events are checked, and the messages and state are built. Unknown
/// material is stripped with a warning. A run that reports RUN_ERROR is an accepted stream; one
/// that is cut off is not. An integer beyond ±2^53 is kept, with a warning that JavaScript would
/// round it.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    stream: InputArgs,

    /// The run's input, which gives the starting messages and state
    #[arg(long, value_name = "REQUEST.json")]
    input: Option<PathBuf>,

    /// Print one object: the events, verdict, error, warnings, messages and state
    ///
    /// `verdict` is accepted, rejected or truncated. `events` are those that an application gets,
    /// with chunks expanded, and `messages` and `state` are what they built. Each of `warnings` has
    /// `message`, `event`, `line` or `byte`, `path` and `count`. Once one kind has 200 entries,
    /// `unlistedWarnings` counts the rest. `error` is like a warning without `count`.
    ///
    /// The object is printed whatever the verdict. Since -o writes only on success, redirect standard
    /// output to keep it.
    #[arg(long)]
    json: bool,

    /// Drop RAW events and rawEvent members
    #[arg(long)]
    strip_raw: bool,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args, limits: Limits) -> Result {
    let input = Input::open(&args.stream, limits)?;
    let mut checker = Checker {
        pipeline: pipeline(args, limits),
        thread: Thread::new("", limits),
        summary: Summary::default(),
        json: args.json.then(JsonReport::new),
        output: Output::open(&args.output)?,
        last: Position::default(),
    };

    if let Some(path) = &args.input {
        let mut diagnostics = Diagnostics::new();
        let thread = crate::request::read(path, limits, &mut diagnostics)
            .and_then(|input| Ok(Thread::from_input(&input, limits)?));
        checker.end(&diagnostics);
        match thread {
            Ok(thread) => checker.thread = thread,
            Err(failure) => return checker.conclude(Err(failure)),
        }
    }
    let verdict = input.feed(&mut checker).and_then(|read| {
        // None of our middleware holds anything back.
        let ending = checker.pipeline.verifier().finish();
        Ok((
            read.events,
            ending.map_err(|error| error.with_position(checker.last))?,
        ))
    });
    checker.conclude(verdict)
}

fn pipeline(args: &Args, limits: Limits) -> Pipeline {
    let mut pipeline = Pipeline::new(limits);
    if args.strip_raw {
        pipeline = pipeline.with_middleware(StripRaw::new());
    }
    pipeline
}

struct Checker {
    pipeline: Pipeline,
    thread: Thread,
    summary: Summary,
    json: Option<JsonReport>,
    output: Output,
    last: Position,
}

impl Checker {
    fn conclude(mut self, verdict: Result<(u64, Ending)>) -> Result {
        let written = match (self.json, &verdict) {
            (_, Err(Failure::Trouble(_) | Failure::ClosedPipe)) | (None, Err(_)) => Ok(()),
            (Some(json), _) => json.finish(verdict.as_ref().err(), &self.thread, &mut self.output),
            (None, Ok((events, ending))) => {
                self.summary
                    .write(*events, ending, &self.thread, &mut self.output)
            }
        };
        // A script that has stopped reading still gets the verdict, as the exit status.
        verdict.and(written)?;
        self.output.commit().map(drop)
    }
}

impl Consumer for Checker {
    #[inline]
    fn item(&mut self, item: &mut Item<'_>, diagnostics: &mut Diagnostics) -> Result {
        self.last = diagnostics.position();
        self.pipeline
            .push_in_place(item, diagnostics, |event, diagnostics| {
                self.thread.apply(event, diagnostics)?;
                if let Some(path) = event.find_long_integer() {
                    diagnostics.warn(WarningKind::LongInteger, path);
                }
                self.summary.note(event);
                if let Some(json) = &mut self.json {
                    json.add_event(event);
                }
                Ok(())
            })?;
        // Expanded chunks can be far larger than the input that they came in.
        (self.json.as_mut()).map_or(Ok(()), |json| json.flush_batch(&mut self.output))
    }

    fn pause(&mut self) -> Result {
        match &mut self.json {
            Some(json) => json.flush(&mut self.output),
            None => Ok(()),
        }
    }

    fn end(&mut self, diagnostics: &Diagnostics) {
        self.summary.note_warnings(diagnostics);
        if let Some(json) = &mut self.json {
            json.note_warnings(diagnostics);
        }
    }

    fn uses_terminal(&self) -> bool {
        self.json.is_some() && self.output.is_terminal()
    }
}
