//! The questions that a case raises.

use std::collections::HashMap;

use agui_wire::Event;

use super::corpus::{Body, Case, Document, Verdict, Verdicts, data_lines, messages};
use super::explain::{self, Blame};
use super::finding::{Finding, Outcome};
use super::judge::{Expected, judge};
use crate::adapter::{Implementation, Operation, Request};

/// A prime, so that a trace is divided at ever different places in its frames.
const TRACE_CHUNK: usize = 1009;

/// One case, for one operation.
pub struct Check {
    /// As in `keys/empty:encode`.
    pub id: String,
    pub area: String,
    pub operation: Operation,
    /// Whether its input is JSON that the schema does not admit.
    pub is_invalid: bool,
    /// A trace has one for each event.
    steps: Vec<(Request, Expected)>,
    /// The likely mistake behind a failure that shows no other.
    hint: Option<String>,
}

impl Check {
    /// The checks of many cases. Ids that would repeat get a number.
    pub fn of_all(cases: &[Case]) -> Vec<(&Case, Self)> {
        let mut seen = HashMap::<String, usize>::new();
        let mut checks = Vec::new();
        for case in cases {
            for mut check in Self::of(case) {
                let count = seen.entry(check.id.clone()).or_default();
                *count += 1;
                if *count > 1 {
                    check.id += &format!("~{count}");
                }
                checks.push((case, check));
            }
        }
        checks
    }

    pub fn of(case: &Case) -> Vec<Self> {
        let check = |label: &str, steps: Vec<(Request, Expected)>| {
            Some(Self {
                id: format!("{}:{label}", case.name),
                area: case.name.split_once('/').unwrap_or(("other", "")).0.into(),
                operation: steps.first()?.0.operation(),
                is_invalid: matches!(&case.body, Body::Document(it) if it.verdicts.why.is_some()),
                steps,
                hint: None,
            })
        };
        let hinted = |check: Option<Self>, hint: Option<&str>| {
            let hint = hint.map(String::from);
            vec![check.map(|check| Self { hint, ..check })]
        };
        let encode = |json: &str, message: &[u8]| {
            (
                Request::Encode(json.into()),
                Expected::Bytes(message.into()),
            )
        };
        let decode = |message: &[u8], verdicts| {
            vec![(Request::Decode(message.into()), Expected::Reading(verdicts))]
        };
        let reencode = |message: &[u8], reencoded: &[u8]| {
            (
                Request::Reencode(message.into()),
                Expected::Bytes(reencoded.into()),
            )
        };
        let split = |chunks, frames| vec![(Request::Split(chunks), Expected::Frames(frames))];
        let checks = match &case.body {
            Body::Event {
                json,
                message,
                decoded,
            } => {
                let verdicts = Verdicts {
                    decoded: decoded.clone(),
                    ..Verdicts::of(&[Verdict::Event])
                };
                vec![
                    check("encode", vec![encode(json, message)]),
                    check("decode", decode(message, verdicts)),
                    check("reencode", vec![reencode(message, message)]),
                    check("roundtrip", roundtrip(json).into_iter().collect()),
                ]
            }
            Body::Verdict { message, verdicts } => hinted(
                check("verdict", decode(message, verdicts.clone())),
                explain::of_verdict(&case.name),
            ),
            Body::Document(document) => {
                let ask = |request: fn(String) -> Request| {
                    let request = request(document.json.clone());
                    let operation = request.operation();
                    let steps = vec![(request, Expected::Document(document.clone()))];
                    check(operation.name(), steps)
                        .filter(|_| document.only.is_none_or(|only| only == operation))
                };
                // What an encoder makes of a valid event is judged only against pinned bytes.
                let is_unusual = document.verdicts.why.is_some();
                vec![
                    ask(Request::Roundtrip),
                    ask(Request::Encode).filter(|_| is_unusual),
                ]
            }
            Body::Reencode { message, reencoded } => {
                vec![check("reencode", vec![reencode(message, reencoded)])]
            }
            Body::Split {
                chunks,
                frames,
                why,
            } => hinted(
                check("split", split(chunks.clone(), frames.clone())),
                why.as_deref(),
            ),
            Body::Sse {
                chunks,
                events,
                is_cut,
                why,
            } => {
                let expected = Expected::Events(events.clone(), *is_cut);
                let steps = vec![(Request::SplitSse(chunks.clone()), expected)];
                hinted(check("split-sse", steps), why.as_deref())
            }
            Body::Frame { messages } => {
                let step = (
                    Request::Frame(messages.clone()),
                    Expected::Body(messages.clone()),
                );
                vec![check("frame", vec![step])]
            }
            Body::Trace { sse, frames } => {
                let messages = messages(frames).unwrap_or_default();
                let pairs = data_lines(sse).zip(&messages);
                let chunks = frames.chunks(TRACE_CHUNK).map(Vec::from).collect();
                let mut checks = vec![
                    check("encode", pairs.map(|(j, m)| encode(j, m)).collect()),
                    check(
                        "reencode",
                        messages.iter().map(|it| reencode(it, it)).collect(),
                    ),
                ];
                let hint = "it misreads a stream whose chunks end inside frames and their lengths";
                checks.extend(hinted(
                    check("split", split(chunks, Some(messages))),
                    Some(hint),
                ));
                let roundtrips = data_lines(sse).filter_map(roundtrip);
                checks.push(check("roundtrip", roundtrips.collect()));
                checks
            }
        };
        checks.into_iter().flatten().collect()
    }

    /// Gives the first failure among the steps, or else the first that is not identical. The same
    /// message in other bytes gives way to a later change of value.
    pub fn run(&self, implementation: &mut dyn Implementation) -> Finding {
        if !implementation.supports(self.operation) {
            let message = format!("it does not declare `{}`", self.operation.name());
            return Finding::new(Outcome::Unsupported, message);
        }
        let mut mildest = Finding::of(None);
        for (index, (request, expected)) in self.steps.iter().enumerate() {
            let mut finding = judge(request, expected, implementation);
            if finding.outcome == Outcome::Identical {
                continue;
            }
            let is_wrong = matches!(
                finding.outcome,
                Outcome::Different | Outcome::WronglyAccepted | Outcome::WronglyRefused
            );
            if is_wrong && finding.likely_cause().is_none() {
                finding.blame = self.hint.as_deref().map(Blame::new);
            }
            if self.steps.len() > 1 {
                finding.message = format!("event {}: {}", index + 1, finding.message);
                finding.message.truncate(finding.message.trim_end().len());
            }
            match finding.outcome {
                Outcome::Equivalent if mildest.outcome == Outcome::Identical => mildest = finding,
                Outcome::Equivalent => {}
                _ if finding.is_same_message && !mildest.is_same_message => mildest = finding,
                _ if finding.is_same_message => {}
                Outcome::Different => return finding,
                // Known failures name the outcome of the first step that fails.
                _ if mildest.is_same_message => {
                    return Finding {
                        outcome: Outcome::Different,
                        ..finding
                    };
                }
                _ => return finding,
            }
        }
        mildest
    }
}

/// The round trip of an event that the official encoder takes. One with a null optional is not
/// valid, so it may be refused. JSON that readers disagree on is not asked about.
fn roundtrip(json: &str) -> Option<(Request, Expected)> {
    let allowed: &[Verdict] = match Event::from_json(json) {
        _ if explain::is_ambiguous(json) => return None,
        Ok(_) => &[Verdict::Event],
        Err(_) => &[Verdict::Event, Verdict::Malformed],
    };
    let document = Document::new(json.into(), Verdicts::of(allowed));
    Some((
        Request::Roundtrip(json.into()),
        Expected::Document(document),
    ))
}
