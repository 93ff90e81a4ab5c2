//! The checks of a client, which run the user's command against scripted responses.

mod cases;
mod command;
mod compare;
mod fault;
mod judge;
mod notation;
mod request;
mod rules;
mod runner;
mod script;
mod serve;

use std::collections::HashMap;
use std::thread::available_parallelism;

use agui_wire::Limits;
use agui_wire::codec::Format;
use futures_util::stream::{self, LocalBoxStream, StreamExt};

use self::cases::{Check, Needs};
use self::command::Exit;
use self::fault::{Fault, Kind};
use self::judge::NO_REQUEST;
use self::request::Request;
use self::runner::Runner;
use super::args::Args;
use super::suite::{Finding, Rule, Suite};
use crate::escape::shorten;
use crate::failure::Result;
use crate::results::is_chosen;

const NO_PROTOBUF: &str = "its `Accept` does not admit protobuf";

const NO_THREAD: &str =
    r#"for this, the command must print a last line of {"messages":[…],"state":…}"#;

/// After this many faulty streams in a row are accepted, they likely have one cause.
const MANY_ACCEPTED: usize = 5;

/// Checks that share a run, each with its fault.
type Tried = Vec<(Check, Option<Fault>)>;

pub struct Checks {
    runner: Runner,
    filters: Vec<String>,
    require_protobuf: bool,
    jobs: usize,
    listed: Vec<(String, Rule)>,
    /// The runs that are under way or yet to start, once the first has shown what the client offers.
    runs: Option<LocalBoxStream<'static, Result<Tried>>>,
    /// What is known ahead of its turn, by id.
    settled: HashMap<String, Settled>,
    /// The failed checks that others build on.
    basic_faults: Vec<(String, Kind)>,
    accepted_in_a_row: usize,
}

enum Settled {
    Found(Finding),
    Tried(Check, Option<Fault>),
}

/// What the first run shows of the client.
struct Offer {
    request: Request,
    prints_thread: bool,
}

impl Checks {
    pub fn new(args: &Args, limits: Limits) -> Self {
        let of_request = request::CHECKS.map(|(id, rule, _)| (id.into(), rule));
        let of_response = cases::all().into_iter().flatten();
        let of_response = of_response.map(|check| (check.id(), check.rule));
        Self {
            runner: Runner {
                command: args.command.clone(),
                timeout: args.timeout,
                limits,
            },
            filters: args.filter.clone(),
            require_protobuf: args.require_protobuf,
            // Each run spends some of its time waiting, so a few more run than there are cores.
            jobs: args.jobs.map_or_else(
                || (available_parallelism().map_or(1, usize::from) + 2).min(8),
                usize::from,
            ),
            listed: of_request.into_iter().chain(of_response).collect(),
            runs: None,
            settled: HashMap::new(),
            basic_faults: Vec::new(),
            accepted_in_a_row: 0,
        }
    }

    /// Tries the plain runs, one at a time as a command may first have to build itself, and returns
    /// the groups of checks that are left to run. `first` is the id of the first chosen check.
    async fn begin(&mut self, first: &str) -> Result<Vec<Vec<Check>>> {
        let plain = cases::plain(Format::Sse);
        let trial = self.runner.run(&[plain]).await?;
        let mut plain_fault = self.runner.fault(&[plain], &trial).await?;
        let request = match (&trial.ran.exit, trial.exchange) {
            (Exit::Stopped(why), _) => Err((&**why, "the command never exits")),
            (_, None) => Err((NO_REQUEST, "the command makes no request")),
            (_, Some(exchange)) => Ok(exchange.request),
        };
        let request = match request {
            Ok(request) => request,
            Err((fault, reason)) => {
                for (id, _) in self.listed.clone() {
                    self.settle(id, Finding::NotTried(reason.into()));
                }
                self.settle(
                    first,
                    Finding::Failed(format!("{fault}{}", trial.ran.log())),
                );
                return Ok(Vec::new());
            }
        };
        for (id, _, fault) in request::CHECKS {
            self.settle(id, fault(&request).map_or(Finding::Passed, Finding::Failed));
        }
        let prints_thread = trial.output.is_ok_and(|output| output.thread.is_some());
        let offer = Offer {
            request,
            prints_thread,
        };

        let (frames, mut plain_runs) = (cases::plain(Format::Frames), Vec::new());
        if offer.request.admits_protobuf && is_chosen(&self.filters, &frames.id()) {
            let mut fault = self.runner.faults(&[frames]).await?.remove(0);
            blame_encoding(&mut plain_fault, &mut fault, &offer.request.accept);
            plain_runs.push((frames, fault));
        }
        plain_runs.push((plain, plain_fault));
        plain_runs.retain(|(check, _)| is_chosen(&self.filters, &check.id()));

        let mut groups = cases::all();
        for group in &mut groups {
            group.retain(|check| match self.obstacle(check, &offer, &plain_runs) {
                Some(finding) => {
                    self.settle(check.id(), finding);
                    false
                }
                None => !check.is_plain() && is_chosen(&self.filters, &check.id()),
            });
        }
        groups.retain(|group| !group.is_empty());
        self.note(plain_runs);
        Ok(groups)
    }

    /// What keeps a check from being run.
    fn obstacle(&self, check: &Check, offer: &Offer, plain_runs: &Tried) -> Option<Finding> {
        let (needs, is_frames) = (check.case.needs, check.format == Format::Frames);
        let lacks_protobuf = !offer.request.admits_protobuf;
        let failed_plain = plain_runs.iter().find(|(plain, fault)| {
            plain.format == check.format && fault.as_ref().is_some_and(Fault::is_total)
        });
        let reason = if is_frames && lacks_protobuf && self.require_protobuf {
            let fault = format!("{NO_PROTOBUF}, and `--require-protobuf` is set");
            return Some(Finding::Failed(fault));
        } else if (is_frames || needs == Needs::Protobuf) && lacks_protobuf {
            NO_PROTOBUF.into()
        } else if let Some((plain, _)) = failed_plain {
            format!("it builds on {}, which fails", plain.id())
        } else if needs == Needs::Gzip && !offer.request.admits_gzip {
            "its `Accept-Encoding` does not admit gzip".into()
        } else if needs == Needs::Thread && !offer.prints_thread {
            NO_THREAD.into()
        } else {
            return None;
        };
        Some(Finding::Skipped(reason))
    }

    fn settle(&mut self, id: impl Into<String>, finding: Finding) {
        self.settled.insert(id.into(), Settled::Found(finding));
    }

    fn note(&mut self, tried: Tried) {
        for (check, fault) in tried {
            self.settled
                .insert(check.id(), Settled::Tried(check, fault));
        }
    }

    /// Reports one cause once. This is called in the order of the checks, whichever run ends first.
    fn finding(&mut self, check: Check, fault: Option<Fault>) -> Finding {
        if fault.is_none() && check.case.has_fatal_event() {
            self.accepted_in_a_row = 0;
        }
        let Some(Fault {
            mut text,
            kind,
            is_advice,
        }) = fault
        else {
            return Finding::Passed;
        };
        if let Some((id, _)) = self.basic_faults.iter().find(|(_, it)| *it == kind) {
            return Finding::Skipped(format!("it fails as {id} does"));
        }
        if is_advice {
            return Finding::Warned(text);
        }
        if kind == Kind::Accepted {
            self.accepted_in_a_row += 1;
            if let many @ MANY_ACCEPTED.. = self.accepted_in_a_row {
                text += &format!(
                    "\ncause     it has accepted {many} faulty streams in a row, so it may lack \
                     the stage that checks this, or the command may always exit with 0"
                );
            }
        } else if check.case.is_basic && !matches!(kind, Kind::Other | Kind::Broken) {
            self.basic_faults.push((check.id(), kind));
        }
        Finding::Failed(text)
    }
}

impl Suite for Checks {
    fn checks(&self) -> Vec<(String, Rule)> {
        self.listed.clone()
    }

    async fn run(&mut self, index: usize) -> Result<Finding> {
        let id = self.listed[index].0.clone();
        if self.runs.is_none() {
            let groups = self.begin(&id).await?;
            self.runs = Some(run_groups(self.runner.clone(), groups, self.jobs));
        }
        loop {
            match self.settled.remove(&id) {
                Some(Settled::Found(finding)) => return Ok(finding),
                Some(Settled::Tried(check, fault)) => return Ok(self.finding(check, fault)),
                None => {}
            }
            let runs = self.runs.as_mut().expect("they have begun");
            let tried = runs.next().await.expect("each chosen check is in a group");
            self.note(tried?);
        }
    }
}

/// Names the likely cause if a client reads the plain run in only one of the encodings that it admits.
fn blame_encoding(sse: &mut Option<Fault>, frames: &mut Option<Fault>, accept: &str) {
    let accept = shorten(accept, 200);
    let (fault, cause) = match (sse, frames) {
        (Some(fault), None) if fault.is_total() => (
            fault,
            "it reads protobuf, so it may choose its parser by its own `Accept`, and not by `Content-Type`".into(),
        ),
        (None, Some(fault)) if fault.is_total() => (
            fault,
            format!(
                "`Accept: {accept}` admits protobuf; it may parse that as SSE, or misread a \
                 frame's length, which is a big-endian u32"
            ),
        ),
        _ => return,
    };
    fault.text += &format!("\ncause     {cause}");
}

fn run_groups(
    runner: Runner,
    groups: Vec<Vec<Check>>,
    jobs: usize,
) -> LocalBoxStream<'static, Result<Tried>> {
    let runs = stream::iter(groups).map(move |group| {
        let runner = runner.clone();
        async move {
            let faults = runner.faults(&group).await?;
            Ok(group.into_iter().zip(faults).collect())
        }
    });
    runs.buffer_unordered(jobs).boxed_local()
}
