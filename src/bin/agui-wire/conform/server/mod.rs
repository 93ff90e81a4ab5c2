//! The checks of a running server.

mod body;
mod budget;
mod changes;
mod checks;
mod framing;
mod garbling;
mod judge;
mod meaning;
mod media;
mod notes;
mod pace;
mod probe;
mod requests;
mod rules;
mod runs;
mod sift;
mod streams;
mod template;

use agui_wire::Limits;
use agui_wire::codec::Format;

pub use self::budget::cost;
use self::changes::Change;
use self::checks::Check;
use self::probe::Prober;
use self::runs::Runs;
use super::args::Args;
use super::suite::{Finding, Rule, Suite};
use crate::failure::Result;
use crate::report;
use crate::results::is_chosen;

/// A check stops early with the finding that it has come to.
type Outcome<T = Finding> = std::result::Result<T, Finding>;

pub struct Checks {
    checks: Vec<(String, Rule, Check)>,
    /// The changes whose checks `--filter` leaves in.
    chosen: Vec<Change>,
    prober: Prober,
    runs: Option<Runs>,
    require_protobuf: bool,
}

/// The id and the rule of each check.
pub fn list() -> Vec<(String, Rule)> {
    let checks = checks::all().into_iter();
    checks.map(|(id, rule, _)| (id, rule)).collect()
}

impl Checks {
    pub fn new(url: &str, args: &Args, limits: Limits) -> Result<Self> {
        let checks = checks::all();
        let chosen = checks.iter().filter_map(|(id, _, check)| match check {
            Check::Runs(_, change) if is_chosen(&args.filter, id) => Some(*change),
            _ => None,
        });
        Ok(Self {
            chosen: chosen.collect(),
            checks,
            prober: Prober::new(url, args, limits)?,
            runs: None,
            require_protobuf: args.require_protobuf,
        })
    }
}

impl Suite for Checks {
    fn checks(&self) -> Vec<(String, Rule)> {
        list()
    }

    async fn run(&mut self, index: usize) -> Result<Finding> {
        let runs = match &mut self.runs {
            Some(runs) => runs,
            none => {
                let (host, cost) = (self.prober.host(), cost());
                report::note(format_args!(
                    "on {host} this starts {cost}, with whatever they cost and do"
                ));
                none.insert(Runs::start(self.prober.clone(), self.chosen.clone()).await?)
            }
        };
        let found = check(runs, self.checks[index].2, self.require_protobuf).await;
        Ok(found.unwrap_or_else(|early| early))
    }
}

async fn check(runs: &mut Runs, check: Check, require_protobuf: bool) -> Outcome {
    let plain = runs.plain();
    match check {
        Check::Response(Format::Sse) => Ok(requests::response(&plain.answer, Format::Sse)),
        // Against a wrong address or credential, every refusal would pass.
        _ if plain.answer.body.is_none() => Err(Finding::NotTried("no plain run starts".into())),
        _ if check.needs_a_success() && plain.failure().is_some() => Err(no_success()),
        Check::Response(_) => requests::protobuf_response(runs, require_protobuf).await,
        Check::Admits(group) => requests::admits(runs, group).await,
        Check::Excludes(group) => requests::excludes(runs, group).await,
        Check::NoAccept(group) => requests::no_accept(runs, group).await,
        Check::Refuses(spoil) => requests::refuses(runs, spoil).await,
        Check::Runs(group, change) => requests::runs_with(runs, group, change).await,
        Check::NextTurn => requests::next_turn(runs, &plain).await,
        Check::ToolResult => requests::tool_result(runs).await,
        Check::TwoAtOnce => requests::two_at_once(runs).await,
        Check::UnknownPart => requests::unknown_part(runs).await,
        Check::Gzip => requests::gzip(runs).await,
        Check::NonAsciiFrames => requests::non_ascii_frames(runs).await,
        Check::SameMeaning => requests::same_meaning(runs).await,
        Check::Streams(format) => streams::of_pace(runs, format).await,
        Check::Stream(format, topic) => streams::of_encoding(runs, format, topic).await,
        Check::Events(topic, lack) => streams::of_events(runs, topic, lack).await,
    }
}

fn no_success() -> Finding {
    Finding::Skipped("it takes a run that succeeds, and the plain run ends in RUN_ERROR".into())
}

fn sse_alone() -> Finding {
    Finding::Skipped("the server has SSE alone".into())
}
