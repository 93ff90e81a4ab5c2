//! The checks of a running server.

mod body;
mod meaning;
mod probe;

use std::collections::HashMap;
use std::rc::Rc;

use agui_wire::codec::Format;
use agui_wire::{Excerpt, Limits};
use serde_json::{Value, json};

use self::body::{Body, End};
use self::meaning::Comparison;
use self::probe::{Answer, Prober, Until};
use super::args::Args;
use super::suite::{Finding, Rule, Suite};
use crate::failure::Result;
use crate::media::{PROTOBUF, SSE};
use crate::report;

const BOTH: &str = "application/vnd.ag-ui.event+proto, text/event-stream";

const NEWER: &str = "1.99";

/// Encodings that seem to differ are each run this often, to rule out an agent that varies. One that
/// tosses a coin between two behaviours is then blamed once in 512 times.
const RUNS_TO_COMPARE: usize = 5;

const STARTS: Rule =
    Rule::sse("A run that starts MUST be answered with 200 and `Content-Type: text/event-stream`.");
const EXACT_TYPE: Rule = Rule::protobuf(
    "The `Content-Type` MUST be exactly `application/vnd.ag-ui.event+proto`. A producer without protobuf MUST answer SSE.",
);
const SSE_FRAMING: Rule =
    Rule::sse("The data of each SSE event MUST be one JSON event, and lines MUST end with LF.");
const FRAMES: Rule = Rule::protobuf(
    "Each frame MUST be a 4-byte big-endian length and one encoded `Event`, with nothing between frames.",
);
const VALID: Rule = Rule::on(
    "events/lifecycle",
    "Events MUST fit the schema, and come in an order that the protocol allows.",
);
const DEFINED: Rule = Rule::processing(
    "A producer MUST emit only what the schema defines, and no null for an absent member.",
);
const VERSION: Rule = Rule::on(
    "basic/versioning",
    "A producer of 1.0 MUST declare `protocolVersion` on RUN_STARTED. One that does not is taken to be older.",
);
const IDS: Rule = Rule::on(
    "events/lifecycle",
    "Runs MUST have the input's `threadId`, and the last one its `runId`, at both ends.",
);
const TERMINAL: Rule = Rule::on(
    "events/lifecycle",
    "A run MUST end with RUN_FINISHED or RUN_ERROR.",
);
const CLOSES: Rule =
    Rule::sse("The producer MUST end the body after the last run's terminal event.");
const SAME_MEANING: Rule = Rule::protobuf("An event MUST mean the same on both bindings.");
const ADMITTED: Rule = Rule::protobuf(
    "A producer that has protobuf SHOULD answer with it whenever `Accept` admits it, at any weight above 0.",
);
const NOT_ADMITTED: Rule = Rule::protobuf(
    "A producer MUST answer SSE unless `Accept` admits protobuf at a weight above 0.",
);
const NO_ACCEPT: Rule = Rule::protobuf(
    "Protobuf is for clients that opt in, so with no `Accept` the answer SHOULD be SSE.",
);
const REFUSES: Rule =
    Rule::sse("Malformed or invalid input MUST get an error status and no stream.");
const STRIPS: Rule = Rule::on(
    "basic/run-input",
    "A producer MUST strip unknown members of the input, and run.",
);
const OPTIONAL: Rule = Rule::on(
    "basic/run-input",
    "A producer MUST take absent `tools`, `context` and `state` as empty.",
);
const NEWER_MINOR: Rule = Rule::on(
    "basic/versioning",
    "A producer MUST serve a client that declares a newer minor version.",
);

#[derive(Clone, Copy)]
enum Check {
    /// Something about the run in one encoding.
    Run(Format, Aspect),
    SameMeaning,
    /// With this `Accept`, protobuf is advised.
    Admits(&'static str),
    /// With this `Accept`, SSE is required.
    Excludes(&'static str),
    NoAccept,
    /// The input, so changed, must be refused.
    Refuses(fn(&mut Value) -> String),
    /// The input, so changed, must be run.
    Runs(fn(&mut Value)),
}

#[derive(Clone, Copy)]
enum Aspect {
    Response,
    Framing,
    Valid,
    Defined,
    Version,
    Ids,
    Terminal,
    Closes,
}

fn all() -> Vec<(String, Rule, Check)> {
    use Check::{Admits, Excludes, Refuses, Runs};
    let mut checks = Vec::new();
    for (area, format, response, framing) in [
        ("sse", Format::Sse, STARTS, SSE_FRAMING),
        ("protobuf", Format::Frames, EXACT_TYPE, FRAMES),
    ] {
        let aspects = [
            ("content-type", response, Aspect::Response),
            ("framing", framing, Aspect::Framing),
            ("valid-events", VALID, Aspect::Valid),
            ("only-defined", DEFINED, Aspect::Defined),
            ("version", VERSION, Aspect::Version),
            ("run-ids", IDS, Aspect::Ids),
            ("terminal-event", TERMINAL, Aspect::Terminal),
            ("body-ends", CLOSES, Aspect::Closes),
        ];
        checks.extend(aspects.map(|(name, rule, aspect)| {
            (format!("{area}/{name}"), rule, Check::Run(format, aspect))
        }));
    }
    #[rustfmt::skip]
    let others: [(&str, Rule, Check); 16] = [
        ("protobuf/same-meaning", SAME_MEANING, Check::SameMeaning),
        ("negotiation/both", ADMITTED, Admits(BOTH)),
        ("negotiation/low-weight", ADMITTED, Admits("text/event-stream, application/vnd.ag-ui.event+proto;q=0.1")),
        ("negotiation/wildcard", ADMITTED, Admits("*/*")),
        ("negotiation/application-wildcard", ADMITTED, Admits("text/event-stream, application/*")),
        ("negotiation/zero-weight", NOT_ADMITTED, Excludes("application/vnd.ag-ui.event+proto;q=0, text/event-stream")),
        ("negotiation/zero-weight-and-wildcard", NOT_ADMITTED, Excludes("text/event-stream, */*, application/vnd.ag-ui.event+proto; q=0.0")),
        ("negotiation/other-types", NOT_ADMITTED, Excludes("application/json, text/event-stream;q=0.5, text/*;q=0.1")),
        ("negotiation/no-accept", NO_ACCEPT, Check::NoAccept),
        ("refusal/malformed-json", REFUSES, Refuses(|input| input.to_string().trim_end_matches('}').into())),
        ("refusal/not-an-object", REFUSES, Refuses(|_| "[]".into())),
        ("refusal/missing-member", REFUSES, Refuses(|input| { remove(input, &["messages"]); input.to_string() })),
        ("refusal/wrong-type", REFUSES, Refuses(|input| { input["messages"] = json!(7); input.to_string() })),
        ("input/unknown-member", STRIPS, Runs(|input| input["memberFromTheFuture"] = json!(1))),
        ("input/no-optional-members", OPTIONAL, Runs(|input| remove(input, &["tools", "context", "state"]))),
        ("input/newer-minor-version", NEWER_MINOR, Runs(|input| input["protocolVersion"] = json!(NEWER))),
    ];
    checks.extend(others.map(|(id, rule, check)| (id.into(), rule, check)));
    checks
}

/// The id and the rule of each check.
pub fn list() -> Vec<(String, Rule)> {
    all().into_iter().map(|(id, rule, _)| (id, rule)).collect()
}

fn remove(input: &mut Value, members: &[&str]) {
    if let Some(input) = input.as_object_mut() {
        input.retain(|name, _| !members.contains(&name.as_str()));
    }
}

pub struct Checks {
    checks: Vec<(String, Rule, Check)>,
    prober: Prober,
    require_protobuf: bool,
    /// The runs that several checks look at, by their `Accept`.
    runs: HashMap<&'static str, Rc<Answer>>,
}

/// A check stops early with the finding that it has come to.
type Outcome<T = Finding> = std::result::Result<T, Finding>;

impl Suite for Checks {
    fn checks(&self) -> Vec<(String, Rule)> {
        list()
    }

    async fn run(&mut self, index: usize) -> Result<Finding> {
        if self.runs.is_empty() {
            report::note(format_args!(
                "this starts real runs on {}, with whatever they cost and do",
                self.prober.host()
            ));
            let first = self.prober.first().await?;
            self.runs.insert(SSE, first.into());
        }
        let found = self.check(self.checks[index].2).await;
        Ok(found.unwrap_or_else(|early| early))
    }
}

impl Checks {
    pub fn new(url: &str, args: &Args, limits: Limits) -> Result<Self> {
        Ok(Self {
            checks: all(),
            prober: Prober::new(url, args, limits)?,
            require_protobuf: args.require_protobuf,
            runs: HashMap::new(),
        })
    }

    async fn check(&mut self, check: Check) -> Outcome {
        let plain = self.runs[SSE].clone();
        if let Check::Run(Format::Sse, aspect) = check {
            return examine(&plain, Format::Sse, aspect);
        }
        // Against a wrong address or credential, every refusal would pass.
        let Some(baseline) = &plain.body else {
            return Err(Finding::NotTried("no plain run starts".into()));
        };
        match check {
            Check::Run(format, aspect) => match (self.protobuf().await, aspect) {
                (Ok(Some((_, answer))), _) => examine(&answer, format, aspect),
                (Ok(None), Aspect::Response) => {
                    self.negotiated(&self.runs[BOTH], BOTH)?;
                    Err(match self.require_protobuf {
                        true => Finding::Failed("it answers SSE when protobuf is asked for, and `--require-protobuf` is set".into()),
                        false => sse_alone(),
                    })
                }
                (Ok(None), _) => Err(sse_alone()),
                (Err(early), _) => Err(early),
            },
            Check::SameMeaning => self.compare(&plain).await,
            Check::Admits(accept) => {
                self.protobuf().await?.ok_or_else(sse_alone)?;
                let answer = match self.runs.get(accept) {
                    Some(answer) => answer.clone(),
                    None => self.probe(Some(accept), |_| {}).await?.into(),
                };
                match self.negotiated(&answer, accept)? {
                    Format::Frames => Ok(Finding::Passed),
                    _ => Ok(Finding::Warned(format!("`Accept: {accept}` got SSE"))),
                }
            }
            Check::Excludes(accept) => {
                let answer = self.probe(Some(accept), |_| {}).await?;
                match self.negotiated(&answer, accept)? {
                    Format::Sse => Ok(Finding::Passed),
                    _ => Ok(Finding::Failed(format!("`Accept: {accept}` got protobuf"))),
                }
            }
            Check::NoAccept => {
                let answer = self.probe(None, |_| {}).await?;
                Ok(match answer.format() {
                    Some(Format::Sse) => Finding::Passed,
                    _ => Finding::Warned(format!("a request with no `Accept` got {answer}")),
                })
            }
            Check::Refuses(spoil) => {
                let answer = self.prober.send(Some(SSE), spoil, Until::Head).await?;
                Ok(match answer.status {
                    Some(400..500) if !answer.is_labelled_as_stream() => Finding::Passed,
                    Some(500..) if !answer.is_labelled_as_stream() => Finding::Warned(format!(
                        "it got {answer}, which blames the server; 400 or 422 would blame the input"
                    )),
                    _ => Finding::Failed(format!("it got {answer}")),
                })
            }
            Check::Runs(change) => {
                let answer = self.probe(Some(SSE), change).await?;
                let fault = match &answer.body {
                    None => Some(format!("it got {answer}")),
                    Some(body) => body.falls_short_of(baseline).or_else(|| match (&body.ending, &baseline.ending) {
                        (Ok(Some(message)), Ok(None)) => Some(format!(
                            "the run failed with {}, though the plain run did not",
                            Excerpt::new(message)
                        )),
                        _ if body.version.as_deref() == Some(NEWER) && body.version != baseline.version => {
                            Some("RUN_STARTED repeats the client's `protocolVersion`, and must declare its own".into())
                        }
                        _ => None,
                    }),
                };
                Ok(fault.map_or(Finding::Passed, |fault| binding_from_1_0(baseline, fault)))
            }
        }
    }

    /// Starts a run with the input so changed, and follows it to its terminal event.
    async fn probe(&mut self, accept: Option<&str>, change: fn(&mut Value)) -> Outcome<Answer> {
        let body = |input: &mut Value| {
            change(input);
            input.to_string()
        };
        let answer = self.prober.send(accept, body, Until::Terminal).await?;
        match answer.body.as_ref().map(|body| &body.end) {
            Some(End::TimedOut(why)) => Err(Finding::Failed(why.clone())),
            _ => Ok(answer),
        }
    }

    /// The run in protobuf and the `Accept` that got it, or `None` if the server has SSE alone.
    async fn protobuf(&mut self) -> Outcome<Option<(&'static str, Rc<Answer>)>> {
        // Some servers give protobuf only when nothing else is admitted. A client has to list SSE,
        // so a refusal of that second request says nothing.
        for accept in [BOTH, PROTOBUF] {
            if !self.runs.contains_key(accept) {
                let body = |input: &mut Value| input.to_string();
                let answer = self.prober.send(Some(accept), body, Until::End).await?;
                self.runs.insert(accept, answer.into());
            }
            let answer = &self.runs[accept];
            match answer.format() {
                Some(Format::Sse) => {}
                None if accept == PROTOBUF => {}
                _ => return Ok(Some((accept, answer.clone()))),
            }
        }
        Ok(None)
    }

    /// The format of a run that must have started, and be as sound as the first in that format.
    fn negotiated(&self, answer: &Answer, accept: &str) -> Outcome<Format> {
        let failed = |what| Finding::Failed(format!("`Accept: {accept}` got {what}"));
        let (Some(format), Some(body)) = (answer.format(), &answer.body) else {
            return Err(failed(answer.to_string()));
        };
        let mut firsts = [SSE, BOTH, PROTOBUF]
            .into_iter()
            .filter_map(|accept| self.runs.get(accept)?.body.as_ref());
        let first = firsts.find(|first| first.format == format);
        match first.and_then(|first| body.falls_short_of(first)) {
            Some(fault) => Err(failed(format!("{answer}, but {fault}"))),
            None => Ok(format),
        }
    }

    async fn compare(&mut self, sse: &Answer) -> Outcome {
        let (accept, protobuf) = self.protobuf().await?.ok_or_else(sse_alone)?;
        let mut comparison = Comparison::new(whole_run(sse)?, whole_run(&protobuf)?);
        // Taking turns strictly would mistake an agent that alternates for a difference.
        let turns = [SSE, SSE, accept, accept].into_iter().cycle();
        for accept in turns.take(2 * (RUNS_TO_COMPARE - 1)) {
            if comparison.is_settled() {
                break;
            }
            let answer = self.probe(Some(accept), |_| {}).await?;
            comparison.add(accept != SSE, whole_run(&answer)?);
        }
        Ok(comparison.finding(RUNS_TO_COMPARE))
    }
}

fn sse_alone() -> Finding {
    Finding::Skipped("the server has SSE alone".into())
}

fn whole_run(answer: &Answer) -> Outcome<&meaning::Outline> {
    match &answer.body {
        Some(body) if body.has_ended_run() => (body.outline.as_ref())
            .ok_or_else(|| Finding::Skipped("the run is too long to compare".into())),
        _ => Err(Finding::Skipped(
            "it takes a whole run in each encoding".into(),
        )),
    }
}

/// A rule that is new in 1.0 binds only a producer that declares that version.
fn binding_from_1_0(body: &Body, fault: String) -> Finding {
    match body.version {
        Some(_) => Finding::Failed(fault),
        None => Finding::Warned(format!(
            "{fault}; this would fail, but it declares no `protocolVersion`, so it is older than 1.0"
        )),
    }
}

fn examine(answer: &Answer, format: Format, aspect: Aspect) -> Outcome {
    let failed = |fault: Option<String>| Ok(fault.map_or(Finding::Passed, Finding::Failed));
    let skipped = |why: &str| Err(Finding::Skipped(why.into()));
    if let Aspect::Response = aspect {
        return failed(match (answer.status, answer.format() == Some(format)) {
            (Some(200), true) if format == Format::Sse || answer.content_type == PROTOBUF => None,
            (Some(401 | 403), _) => Some(format!("it got {answer}; `-H` sends a credential")),
            (Some(400 | 422), _) => Some(format!("it got {answer}; `--input` sends another input")),
            _ => Some(format!("it got {answer}")),
        });
    }
    let Some(body) = answer.body.as_ref().filter(|body| body.format == format) else {
        return skipped("no run starts in this encoding");
    };
    match (aspect, &body.end) {
        (Aspect::Framing, End::Misframed(fault)) => failed(Some(fault.clone())),
        (Aspect::Framing, _) => failed(body.framing_fault.clone()),
        (_, End::Misframed(_)) => skipped("the stream cannot be read"),
        (Aspect::Valid, End::Rejected(fault)) => failed(Some(fault.clone())),
        (_, End::Rejected(_)) => skipped("the stream is not valid"),
        (Aspect::Terminal, end) => Ok(match (&body.ending, end) {
            (Ok(None), _) => Finding::Passed,
            (Ok(Some(message)), _) => Finding::Warned(format!(
                "the run failed with {}, so little of the agent was seen; `--input` sends another input",
                Excerpt::new(message)
            )),
            (Err(_), End::TimedOut(why) | End::Broken(why)) => Finding::Failed(why.clone()),
            (Err(truncation), _) => Finding::Failed(truncation.clone()),
        }),
        (Aspect::Closes, _) if !body.has_ended_run() => skipped("the run does not end"),
        (Aspect::Closes, End::TimedOut(why) | End::Broken(why)) => failed(Some(why.clone())),
        _ if body.events == 0 => skipped("the stream has no event"),
        (Aspect::Defined, _) => Ok(match (&body.undefined, body.version.as_deref()) {
            (None, _) => Finding::Passed,
            (Some(fault), None | Some("1.0")) => binding_from_1_0(body, fault.clone()),
            (Some(fault), Some(other)) => Finding::Warned(format!(
                "{fault}; it may belong to the version that it declares, {}",
                Excerpt::new(other)
            )),
        }),
        (Aspect::Version | Aspect::Ids, _) if body.last_run_id.is_none() => {
            skipped("the stream has no RUN_STARTED")
        }
        (Aspect::Version, _) if body.version.is_none() => Ok(Finding::Warned(
            "RUN_STARTED has no `protocolVersion`".into(),
        )),
        (Aspect::Version, _) => failed(body.version_fault.clone()),
        (Aspect::Ids, _) => failed(body.id_fault.clone()),
        _ => Ok(Finding::Passed),
    }
}
