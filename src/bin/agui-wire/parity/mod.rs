//! `agui-wire parity`

mod check;
mod corpus;
mod explain;
mod finding;
mod judge;
mod random;
mod record;
mod report;
mod run;
mod samples;
mod shrink;

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use agui_wire::{Event, Limits};

use self::check::Check;
use self::finding::{Outcome, Strictness};
use self::record::Record;
use self::run::Runner;
pub use self::run::compare;
use crate::adapter::{Adapter, AdapterArgs, Builtin, Implementation, ascii};
use crate::failure::{Failure, Result};
use crate::results::{self, KnownArgs, ResultArgs, Results, Status};
use crate::screen::{Screen, count, steps};

/// Check this build, or an implementation in any language, against the corpus
///
/// COMMAND is an adapter: a small program that answers one JSON line with another. The protocol is
/// in docs/parity.md. An SDK with JSON alone can be checked too. The exit status is 1 if a check
/// fails or none was run, and 2 if COMMAND cannot be started.
///
/// JSON is `identical` if it has the same value, with numbers compared as doubles.
///
/// After a crash or a timeout the adapter is killed and started again, so a wrapper script should
/// `exec`. If an operation crashes 100 times in a row or times out 10 times (30 and 3 if it has
/// never answered), its remaining checks fail untried.
#[derive(clap::Args)]
#[command(after_long_help = report::JSON_HELP)]
pub struct Args {
    /// A .jsonl file of cases, a folder of them, an exported folder, or a checkout of the AG-UI
    /// repository [default: the built-in corpus]
    ///
    /// Of a checkout, the fixtures of spec/1.0 are read, or else those of the draft or of the oldest
    /// version there. Name CHECKOUT/spec/VERSION for another.
    #[arg(long, value_name = "PATH")]
    corpus: Vec<PathBuf>,

    /// Run only checks whose id contains PATTERN, in which `*` is any text
    #[arg(long, value_name = "PATTERN")]
    filter: Vec<String>,

    /// Fail `equivalent` answers too, which differ in a way that the specification allows
    #[arg(long)]
    strict: bool,

    /// Pass bytes that differ but hold the same message, as with fields in another order
    #[arg(long, conflicts_with = "strict")]
    by_value: bool,

    #[command(flatten)]
    known: KnownArgs,

    /// Fail if fewer than N checks pass, as when some have become unsupported
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    min_passed: usize,

    /// Compare with this build on N events drawn from the schema, instead of the built-in corpus
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    random: Option<u64>,

    /// Draw the same random events again [default: a new seed, which is printed]
    #[arg(long, value_name = "S", requires = "random")]
    seed: Option<u64>,

    /// Append the shrunk random failures to FILE, as cases for --corpus
    #[arg(long, value_name = "FILE", requires = "random")]
    save: Option<PathBuf>,

    /// Explain every failure, and also known failures and `equivalent` answers
    #[arg(short, long)]
    verbose: bool,

    #[command(flatten)]
    results: ResultArgs,

    /// Run nothing: write the cases as .json and .bin files to a new FOLDER, with the .proto files
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["random", "json", "junit", "command", "write_known_failures"])]
    export: Option<PathBuf>,

    #[command(flatten)]
    adapter: AdapterArgs,
}

pub fn run(args: &Args, limits: Limits) -> Result {
    let is_embedded = args.corpus.is_empty() && args.random.is_none();
    let mut cases = is_embedded.then(corpus::embedded).unwrap_or_default();
    for path in &args.corpus {
        cases.extend(corpus::load(path)?);
    }
    let failures = Outcome::ALL.into_iter().filter(|it| it.is_failure(true));
    let known = args
        .known
        .load(&failures.map(Outcome::name).collect::<Vec<_>>())?;
    let mut checks = Check::of_all(&cases);
    // The file is written for the built-in corpus, so only there is an entry without a check stale.
    let mut stale = known.stale(checks.iter().map(|(_, check)| &*check.id));
    stale.retain(|pattern| is_embedded && !pattern.starts_with("random/"));

    let is_chosen = |check: &Check| results::is_chosen(&args.filter, &check.id);
    checks.retain(|(_, check)| is_chosen(check));
    if checks.is_empty() && args.random.is_none() {
        return Err(Failure::rejected("no check matches `--filter`"));
    }
    if let Some(folder) = &args.export {
        let mut chosen: Vec<_> = checks.iter().map(|(case, _)| *case).collect();
        chosen.dedup_by(|a, b| std::ptr::eq(*a, *b));
        return corpus::export(&chosen, folder);
    }

    let screen = Screen::open(&args.results.output)?;
    let adapter = Adapter::start(&args.adapter, &limits)?;
    let strictness = match (args.strict || adapter.is_none(), args.by_value) {
        (true, _) => Strictness::Bytes,
        (false, false) => Strictness::AnyMapOrder,
        (false, true) => Strictness::Value,
    };
    let mut implementation: Box<dyn Implementation> = match adapter {
        Some(adapter) => Box::new(adapter),
        None => Box::new(Builtin(limits)),
    };
    let mut run = Runner {
        implementation: &mut *implementation,
        known: &known,
        strictness,
        progress: steps(checks.len() as u64 + args.random.unwrap_or(0)),
        records: Vec::new(),
        health: Default::default(),
    };
    for (_, check) in &checks {
        run.progress.set_message(crate::escape::escape(&check.area));
        run.check(check, None);
        run.progress.inc(1);
    }
    let seed = args.seed.unwrap_or_else(|| fastrand::u32(..).into());
    if let Some(count) = args.random {
        run.progress.set_message("random");
        let options = (args.strict.then(|| "--strict".into()).into_iter())
            .chain(args.by_value.then(|| "--by-value".into()))
            .chain(args.adapter.words());
        let options = options.collect::<Vec<_>>().join(" ");
        run.random((count, seed), &options, limits, is_chosen)?;
    }
    run.progress.finish_and_clear();

    let mut results = Results {
        name: run.implementation.name().into(),
        checks: run.records,
        stale,
        objection: None,
    };
    let (passed, min) = (
        results.count(|it| matches!(it, Status::Passed)),
        args.min_passed,
    );
    results.objection = (passed < min).then(|| {
        format!(
            "{} passed, but `--min-passed` is {min}",
            count(passed, "check")
        )
    });
    let is_partial = !is_embedded || !args.filter.is_empty();
    if !is_partial {
        results.stale.extend(known.unused(&results.checks));
    }
    known.write(&results.checks, is_partial)?;
    if let Some(file) = &args.save {
        save(&results.checks, file).map_err(|error| Failure::unwritable(file, &error))?;
    }
    let seed = args.random.map(|_| seed);
    let print = |screen: &mut Screen| report::print(&results, seed, args.verbose, screen);
    results.publish(&args.results, screen, print, || {
        report::details(&results, seed)
    })
}

/// Where two JSON texts differ in value, as lines.
pub fn json_difference(expected: &str, actual: &str) -> Option<String> {
    let mut found = explain::json(Some(expected), actual)?;
    // Only within an event can a member of the protocol be told from a key of open data.
    if Event::from_json(expected).is_err() {
        found.cause.take_if(|cause| cause.contains("open data"));
    }
    Some(found.lines().join("\n"))
}

fn save(records: &[Record], file: &Path) -> std::io::Result<()> {
    let cases = records.iter().filter_map(|record| record.shrunk.as_ref());
    let lines = cases.filter_map(corpus::Case::to_line);
    let old = fs::read_to_string(file).unwrap_or_default();
    let is_new = |line: &String| !old.lines().any(|saved| saved == line);
    let mut text: String = lines
        .map(|line| ascii(&line))
        .filter(is_new)
        .map(|line| line + "\n")
        .collect();
    if text.is_empty() {
        return Ok(());
    }
    if !old.is_empty() && !old.ends_with('\n') {
        text.insert(0, '\n');
    }
    let mut file = OpenOptions::new().create(true).append(true).open(file)?;
    file.write_all(text.as_bytes())
}
