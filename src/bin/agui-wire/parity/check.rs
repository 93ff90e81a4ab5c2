//! The questions that a case raises, and the judgement of the answers.

use std::collections::HashMap;

use agui_wire::{Event, Limits};

use super::corpus::{Body, Case, Verdict, data_lines, messages};
use super::explain::{self, Difference};
use crate::adapter::{Builtin, Implementation, Operation, Reply, Request, annotate};
use crate::escape::shorten;
use crate::input::Framing;

/// A prime, so that a trace is divided at ever different places in its frames.
const TRACE_CHUNK: usize = 1009;

/// One case, for one operation.
pub struct Check {
    /// As in `keys/empty:encode`.
    pub id: String,
    pub area: String,
    pub operation: Operation,
    /// A trace has one for each event.
    steps: Vec<(Request, Expected)>,
    why: Option<String>,
}

enum Expected {
    Bytes(Vec<u8>),
    Reading(Vec<Verdict>, Option<String>),
    Frames(Option<Vec<Vec<u8>>>),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Identical,
    Equivalent,
    Different,
    WronglyAccepted,
    WronglyRefused,
    Crashed,
    TimedOut,
    Unsupported,
}

/// How close to the expected bytes an answer has to be.
#[derive(Clone, Copy, PartialEq)]
pub enum Strictness {
    Bytes,
    AnyMapOrder,
    Value,
}

pub struct Finding {
    pub outcome: Outcome,
    /// Whether bytes that are `different` hold the expected message all the same.
    pub is_same_message: bool,
    pub message: String,
    pub difference: Option<Difference>,
    pub misjudged: Option<Misjudged>,
}

/// Bytes to which `decode` gave the wrong verdict.
pub struct Misjudged {
    pub hex: String,
    pub allowed: Vec<Verdict>,
    /// Why this build refuses them, if it does.
    pub refusal: Option<String>,
}

impl Outcome {
    pub const ALL: [Self; 8] = [
        Self::Identical,
        Self::Equivalent,
        Self::Different,
        Self::WronglyAccepted,
        Self::WronglyRefused,
        Self::Crashed,
        Self::TimedOut,
        Self::Unsupported,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Identical => "identical",
            Self::Equivalent => "equivalent",
            Self::Different => "different",
            Self::WronglyAccepted => "wrongly-accepted",
            Self::WronglyRefused => "wrongly-refused",
            Self::Crashed => "crashed",
            Self::TimedOut => "timed-out",
            Self::Unsupported => "unsupported",
        }
    }

    pub fn is_failure(self, strict: bool) -> bool {
        match self {
            Self::Identical | Self::Unsupported => false,
            Self::Equivalent => strict,
            _ => true,
        }
    }
}

impl Finding {
    pub fn new(outcome: Outcome, message: impl ToString) -> Self {
        Self {
            outcome,
            is_same_message: false,
            message: message.to_string(),
            difference: None,
            misjudged: None,
        }
    }

    fn of(difference: Option<Difference>) -> Self {
        let outcome = match &difference {
            None => Outcome::Identical,
            Some(difference) if difference.is_map_order => Outcome::Equivalent,
            Some(_) => Outcome::Different,
        };
        Self {
            difference,
            ..Self::new(outcome, "")
        }
    }

    pub fn fails(&self, strictness: Strictness) -> bool {
        let is_excused = self.is_same_message && strictness == Strictness::Value;
        self.outcome.is_failure(strictness == Strictness::Bytes) && !is_excused
    }

    /// The outcome for people, who are told the same message apart from a changed one.
    pub fn label(&self) -> &'static str {
        match self.is_same_message {
            true => "same-message",
            false => self.outcome.name(),
        }
    }

    /// The explanation in a few words.
    pub fn cause(&self) -> String {
        let Some(found) = &self.difference else {
            return self.message.clone();
        };
        let values = || format!("expected {}, got {}", found.expected, found.actual);
        let cause = found.cause.clone().unwrap_or_else(values);
        match &*found.path {
            "" => cause,
            path => format!("{path}: {cause}"),
        }
    }

    /// The explanation, as lines.
    pub fn lines(&self) -> Vec<String> {
        let message = self.message.lines().map(String::from);
        let difference = self.difference.iter().flat_map(Difference::lines);
        let misjudged = self.misjudged.iter().flat_map(Misjudged::lines);
        message.chain(difference).chain(misjudged).collect()
    }
}

impl Misjudged {
    fn new(message: &[u8], allowed: &[Verdict]) -> Self {
        let refusal = match Builtin(Limits::DEFAULT).ask(&Request::Decode(message.into())) {
            Reply::Refused(why) => Some(why),
            _ => None,
        };
        Self {
            hex: hex::encode(message),
            allowed: allowed.into(),
            refusal,
        }
    }

    fn lines(&self) -> impl Iterator<Item = String> {
        let input = match &*self.hex {
            "" => "no bytes".into(),
            hex => shorten(hex, 200),
        };
        let replies = self.allowed.iter().map(|verdict| match verdict {
            Verdict::Event => "`json`",
            Verdict::Unknown => "`unknown`",
            Verdict::Malformed => "`refused`",
        });
        let replies = replies.collect::<Vec<_>>().join(" or ");
        let lines = [
            Some(format!("input     {input}")),
            self.refusal
                .as_ref()
                .map(|why| format!("agui-wire refuses it: {why}")),
            Some(format!("to pass   reply with {replies}")),
        ];
        lines.into_iter().flatten()
    }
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
        let check = |label: &str, steps: Vec<(Request, Expected)>| Self {
            id: format!("{}:{label}", case.name),
            area: case.name.split_once('/').unwrap_or(("other", "")).0.into(),
            operation: steps[0].0.operation(),
            steps,
            why: None,
        };
        let encode = |json: &str, message: &Vec<u8>| {
            (
                Request::Encode(json.into()),
                Expected::Bytes(message.clone()),
            )
        };
        let decode = |message: &Vec<u8>, allowed: &[Verdict], decoded: &Option<String>| {
            let reading = Expected::Reading(allowed.into(), decoded.clone());
            vec![(Request::Decode(message.clone()), reading)]
        };
        let reencode = |message: &Vec<u8>| {
            (
                Request::Reencode(message.clone()),
                Expected::Bytes(message.clone()),
            )
        };
        let split = |chunks, frames| vec![(Request::Split(chunks), Expected::Frames(frames))];
        match &case.body {
            Body::Event {
                json,
                message,
                decoded,
            } => vec![
                check("encode", vec![encode(json, message)]),
                check("decode", decode(message, &[Verdict::Event], decoded)),
                check("reencode", vec![reencode(message)]),
            ],
            Body::Verdict {
                message,
                allowed,
                decoded,
                why,
            } => vec![Self {
                why: why.clone(),
                ..check("verdict", decode(message, allowed, decoded))
            }],
            Body::Reencode { message, reencoded } => {
                let request = Request::Reencode(message.clone());
                vec![check(
                    "reencode",
                    vec![(request, Expected::Bytes(reencoded.clone()))],
                )]
            }
            Body::Split { chunks, frames } => {
                vec![check("split", split(chunks.clone(), frames.clone()))]
            }
            Body::Trace { sse, frames } => {
                let messages = messages(frames).unwrap_or_default();
                let pairs = data_lines(sse).zip(&messages);
                let chunks = frames.chunks(TRACE_CHUNK).map(Vec::from).collect();
                vec![
                    check("encode", pairs.map(|(j, m)| encode(j, m)).collect()),
                    check("reencode", messages.iter().map(reencode).collect()),
                    check("split", split(chunks, Some(messages))),
                ]
            }
        }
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
            let mut finding = judge(expected, implementation.ask(request));
            if finding.outcome == Outcome::Identical {
                continue;
            }
            if let (Request::Decode(message), Expected::Reading(allowed, _)) = (request, expected)
                && matches!(
                    finding.outcome,
                    Outcome::WronglyAccepted | Outcome::WronglyRefused
                )
            {
                finding.misjudged = Some(Misjudged::new(message, allowed));
            }
            if self.steps.len() > 1 {
                finding.message = format!("event {}: {}", index + 1, finding.message);
                finding.message.truncate(finding.message.trim_end().len());
            }
            if let Some(why) = &self.why {
                finding.message = annotate(&finding.message, format_args!(" ({why})"));
            }
            if let (Request::Split(_), Outcome::WronglyRefused | Outcome::Different) =
                (request, finding.outcome)
                && let Some(cause) = framing_of(implementation)
            {
                finding.message = annotate(&finding.message, format_args!(" ({cause})"));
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

/// Tries the framings that new implementations mistake for ours, and names the one that it reads.
fn framing_of(implementation: &mut dyn Implementation) -> Option<String> {
    let event = Event::step_started("plan").encode_to_vec();
    Framing::ALL.into_iter().find_map(|framing| {
        let frame = [framing.prefix(event.len()), event.clone()].concat();
        let reply = implementation.ask(&Request::Split(vec![frame]));
        let is_read = matches!(reply, Reply::Frames(frames) if frames == [&event[..]]);
        is_read.then(|| format!("it reads an event with {framing}"))
    })
}

fn judge(expected: &Expected, reply: Reply) -> Finding {
    let allowed: &[Verdict] = match expected {
        Expected::Reading(allowed, _) => allowed,
        Expected::Frames(None) => &[Verdict::Malformed],
        _ => &[Verdict::Event],
    };
    let verdict = match reply {
        Reply::Crashed(_) => return Finding::new(Outcome::Crashed, reply),
        Reply::TimedOut(_) => return Finding::new(Outcome::TimedOut, reply),
        Reply::Unsupported(_) => return Finding::new(Outcome::Unsupported, reply),
        Reply::Refused(_) => Verdict::Malformed,
        Reply::Unknown => Verdict::Unknown,
        _ => Verdict::Event,
    };
    if !allowed.contains(&verdict) {
        let outcome = match verdict {
            Verdict::Event => Outcome::WronglyAccepted,
            Verdict::Unknown if !allowed.contains(&Verdict::Event) => Outcome::WronglyAccepted,
            _ => Outcome::WronglyRefused,
        };
        let wanted = allowed.iter().map(|verdict| match verdict {
            Verdict::Event => "it to be accepted",
            Verdict::Unknown => "an unknown event",
            Verdict::Malformed => "a refusal",
        });
        let wanted = wanted.collect::<Vec<_>>().join(" or ");
        return Finding::new(outcome, format_args!("expected {wanted}, but {reply}"));
    }
    let mut finding = Finding::of(match (expected, &reply) {
        (Expected::Bytes(expected), Reply::Bytes(actual)) => explain::bytes(expected, actual),
        (Expected::Reading(_, expected), Reply::Json(actual)) => {
            explain::json(expected.as_deref(), actual)
        }
        (Expected::Frames(Some(expected)), Reply::Frames(actual)) => {
            explain::frames(expected, actual)
        }
        _ => None,
    });
    if let (Expected::Bytes(expected), Reply::Bytes(actual), Outcome::Different) =
        (expected, &reply, finding.outcome)
    {
        finding.is_same_message = explain::is_same_message(expected, actual);
    }
    finding
}
