//! Puts one request to an implementation, and judges its answer.

use agui_wire::{Event, Limits};

use super::corpus::{Document, Verdict, Verdicts};
use super::explain::{self, Blame, Difference};
use super::finding::{Finding, Input, Outcome};
use crate::adapter::{Builtin, Implementation, Reply, Request, annotate};

pub enum Expected {
    Bytes(Vec<u8>),
    Reading(Verdicts),
    Document(Document),
    /// With no frames, the stream is cut.
    Frames(Option<Vec<Vec<u8>>>),
    /// The data of each event, and whether the stream is cut after them.
    Events(Vec<String>, bool),
    /// These messages, in frames.
    Body(Vec<Vec<u8>>),
}

pub fn judge(
    request: &Request,
    expected: &Expected,
    implementation: &mut dyn Implementation,
) -> Finding {
    let reply = implementation.ask(request);
    let allowed = expected.allowed(request);
    let mut finding = match reply {
        Reply::Crashed(_) => Finding::new(Outcome::Crashed, &reply),
        Reply::TimedOut(_) => Finding::new(Outcome::TimedOut, &reply),
        Reply::Unsupported(_) => return Finding::new(Outcome::Unsupported, reply),
        _ if allowed.contains(&verdict(&reply)) => compare(expected, &reply),
        _ => misjudged(&allowed, &reply),
    };
    match finding.outcome {
        Outcome::Identical => return finding,
        Outcome::Crashed | Outcome::TimedOut | Outcome::Equivalent => {}
        _ => match latitude(request, expected, &reply) {
            Some(why) => {
                finding = Finding::new(Outcome::Equivalent, &reply);
                finding.blame = Some(Blame::new(why));
            }
            None => diagnose(&mut finding, (request, expected), &reply, implementation),
        },
    }
    let is_misjudged = matches!(
        finding.outcome,
        Outcome::WronglyAccepted | Outcome::WronglyRefused
    );
    finding.input = Input::of(request, if is_misjudged { &allowed } else { &[] });
    finding
}

impl Expected {
    fn allowed(&self, request: &Request) -> Vec<Verdict> {
        match (self, request) {
            // An encoder need not write what is not valid today, and may decline in either way.
            (Self::Document(document), Request::Encode(_)) => {
                let event = document.verdicts.allowed.iter().copied();
                let event = event.filter(|verdict| *verdict == Verdict::Event);
                event
                    .chain([Verdict::Malformed, Verdict::Unknown])
                    .collect()
            }
            (Self::Reading(verdicts) | Self::Document(Document { verdicts, .. }), _) => {
                verdicts.allowed.clone()
            }
            (Self::Frames(None), _) => vec![Verdict::Malformed],
            (Self::Events(_, true), _) => vec![Verdict::Event, Verdict::Malformed],
            _ => vec![Verdict::Event],
        }
    }
}

fn verdict(reply: &Reply) -> Verdict {
    match reply {
        Reply::Refused(_) => Verdict::Malformed,
        Reply::Unknown => Verdict::Unknown,
        _ => Verdict::Event,
    }
}

fn misjudged(allowed: &[Verdict], reply: &Reply) -> Finding {
    let outcome = match verdict(reply) {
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
    Finding::new(outcome, format_args!("expected {wanted}, but {reply}"))
}

/// Judges an answer whose verdict is right.
fn compare(expected: &Expected, reply: &Reply) -> Finding {
    let mut finding = Finding::of(match (expected, reply) {
        (Expected::Bytes(expected), Reply::Bytes(actual)) => explain::bytes(expected, actual),
        (Expected::Reading(verdicts), Reply::Json(actual)) => {
            explain::json(verdicts.decoded.as_deref(), actual)
        }
        (Expected::Document(document), Reply::Json(actual)) => read_back(document, actual),
        (Expected::Document(document), Reply::Bytes(actual)) => match decode(actual) {
            Reply::Json(actual) => read_back(document, &actual).filter(|it| !it.is_tolerated),
            _ => return misjudged(&[Verdict::Malformed], reply),
        },
        (Expected::Frames(Some(expected)), Reply::Frames(actual)) => {
            explain::frames(expected, actual)
        }
        (Expected::Events(expected, _), Reply::Events(actual)) => explain::events(expected, actual),
        (Expected::Body(messages), Reply::Bytes(actual)) => explain::body(messages, actual),
        _ => None,
    });
    if let (Expected::Bytes(expected), Reply::Bytes(actual), Outcome::Different) =
        (expected, reply, finding.outcome)
    {
        finding.is_same_message = explain::is_same_message(expected, actual);
    }
    finding
}

fn read_back(document: &Document, actual: &str) -> Option<Difference> {
    let difference = explain::roundtrip(&document.json, actual)?;
    match &document.verdicts.decoded {
        Some(decoded) if !difference.is_tolerated => explain::roundtrip(decoded, actual),
        _ => Some(difference),
    }
}

fn decode(message: &[u8]) -> Reply {
    Builtin(Limits::DEFAULT).ask(&Request::Decode(message.into()))
}

fn valid_json(message: &[u8]) -> Option<String> {
    Some(Event::decode(message).ok()?.to_json())
}

/// Gives no bytes for an event that is not valid.
fn encode(json: String) -> Vec<u8> {
    Event::from_json(&json).map_or(Vec::new(), |event| event.encode_to_vec())
}

/// Why an answer that is not the expected one is sound all the same, if it is.
fn latitude(request: &Request, expected: &Expected, reply: &Reply) -> Option<String> {
    match (request, expected, reply) {
        (Request::Encode(json), Expected::Bytes(_), Reply::Refused(_)) => {
            let is_carried = |event: Event<'_>| event.encode_frame(&mut Vec::new()).is_ok();
            let is_plain =
                !explain::is_ambiguous(json) && Event::from_json(json).is_ok_and(is_carried);
            let why = "it refuses an event that the official encoder has to mend or round";
            (!is_plain).then(|| why.into())
        }
        (_, Expected::Reading(verdicts) | Expected::Document(Document { verdicts, .. }), _) => {
            let open = verdicts.open.as_ref()?;
            let is_as_open = match reply {
                Reply::Json(actual) => {
                    explain::json(open.decoded.as_deref(), actual).is_none_or(|it| it.is_tolerated)
                }
                _ => true,
            };
            (is_as_open && open.verdicts.contains(&verdict(reply))).then(|| open.why.clone())
        }
        _ => None,
    }
}

/// Looks for the mistake behind a wrong answer, by asking simpler questions where that helps.
fn diagnose(
    finding: &mut Finding,
    (request, expected): (&Request, &Expected),
    reply: &Reply,
    implementation: &mut dyn Implementation,
) {
    let is_explained = finding.likely_cause().is_some();
    finding.blame = match (request, expected, finding.outcome) {
        (_, Expected::Document(document), Outcome::WronglyAccepted) => {
            Some(accepted(document, reply))
        }
        (_, Expected::Document(document), Outcome::WronglyRefused)
            if document.verdicts.allowed.contains(&Verdict::Unknown) =>
        {
            let cause = "an event of an unknown type is an error, where it must be skipped";
            Some(Blame::at(&document.path, cause))
        }
        (Request::Encode(json), _, Outcome::WronglyRefused) => {
            explain::refusal(json, Request::Encode, implementation)
        }
        (Request::Roundtrip(json), _, Outcome::WronglyRefused) => {
            explain::refusal(json, Request::Roundtrip, implementation)
        }
        (Request::Split(_), _, Outcome::WronglyRefused | Outcome::Different) if !is_explained => {
            explain::misread_framing(implementation)
        }
        (Request::SplitSse(chunks), Expected::Events(events, _), _) if !is_explained => {
            explain::misread_stream(chunks, events, implementation)
        }
        (Request::Decode(message), _, Outcome::WronglyRefused) => {
            valid_json(message).and_then(|json| {
                explain::refusal(&json, |it| Request::Decode(encode(it)), implementation)
            })
        }
        (Request::Reencode(message), _, Outcome::WronglyRefused) => {
            valid_json(message).and_then(|json| {
                explain::refusal(&json, |it| Request::Reencode(encode(it)), implementation)
            })
        }
        (Request::Decode(message), _, Outcome::Different) => {
            // If it reads the canonical bytes rightly, what is unusual in these is the better clue.
            if let (Some(json), Some(difference)) = (valid_json(message), &mut finding.difference)
                && let canonical = encode(json.clone())
                && canonical != *message
                && let Reply::Json(actual) = implementation.ask(&Request::Decode(canonical))
                && explain::json(Some(&json), &actual).is_none()
            {
                difference.cause = None;
            }
            None
        }
        _ => None,
    };
    if let Expected::Reading(Verdicts { why: Some(why), .. }) = expected {
        finding.message = annotate(&finding.message, format_args!(" ({why})"));
    }
}

/// Says what became of an event that had to be refused.
fn accepted(document: &Document, reply: &Reply) -> Blame {
    let outcome = |actual: &str| explain::acceptance(&document.json, actual, &document.path);
    let outcome = match reply {
        Reply::Json(actual) => outcome(actual),
        Reply::Bytes(bytes) if bytes.is_empty() => {
            "writes an empty frame, which is fatal to clients"
        }
        Reply::Bytes(bytes) => match decode(bytes) {
            Reply::Json(actual) => outcome(&actual),
            _ => "writes it, in bytes that no reader should take",
        },
        _ => "skips the event as unknown",
    };
    let why = document
        .verdicts
        .why
        .as_deref()
        .unwrap_or("an invalid event");
    Blame::at(&document.path, format!("it accepts {why}, and {outcome}"))
}
