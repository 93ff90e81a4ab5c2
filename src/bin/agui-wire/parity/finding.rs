//! What came of a check, and its explanation.

use agui_wire::Limits;

use super::corpus::Verdict;
use super::explain::{Blame, Difference};
use crate::adapter::{Builtin, Implementation, Reply, Request};
use crate::escape::shorten;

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
    /// The likely mistake, where there is no difference to name it.
    pub blame: Option<Blame>,
    pub input: Option<Input>,
}

/// The event that was asked about.
pub struct Input {
    /// `hex` or `json`.
    pub form: &'static str,
    pub text: String,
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
            blame: None,
            input: None,
        }
    }

    pub fn of(difference: Option<Difference>) -> Self {
        let outcome = match &difference {
            None => Outcome::Identical,
            Some(difference) if difference.is_tolerated => Outcome::Equivalent,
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

    /// The mistake behind it, in words that all its like share.
    pub fn likely_cause(&self) -> Option<&str> {
        let blamed = self.blame.as_ref().map(|blame| &*blame.cause);
        blamed.or_else(|| self.difference.as_ref()?.cause.as_deref())
    }

    /// The explanation in a few words.
    pub fn cause(&self) -> String {
        let (path, cause) = match (&self.blame, &self.difference) {
            (Some(blame), _) => (&blame.path, blame.cause.clone()),
            (None, Some(found)) => {
                let values = || format!("expected {}, got {}", found.expected, found.actual);
                (&found.path, found.cause.clone().unwrap_or_else(values))
            }
            (None, None) => return self.message.clone(),
        };
        match &**path {
            "" => cause,
            path => format!("{path}: {cause}"),
        }
    }

    /// The explanation, as lines.
    pub fn lines(&self) -> Vec<String> {
        let message = self.message.lines().map(String::from);
        let difference = self.difference.iter().flat_map(Difference::lines);
        let blame = self.blame.iter().flat_map(Blame::lines);
        let input = self.input.iter().flat_map(Input::lines);
        message
            .chain(difference)
            .chain(blame)
            .chain(input)
            .collect()
    }
}

impl Input {
    /// Streams are too long to show. `allowed` is empty unless the verdict was wrong.
    pub fn of(request: &Request, allowed: &[Verdict]) -> Option<Self> {
        let (form, text) = match request {
            Request::Decode(message) => ("hex", hex::encode(message)),
            Request::Encode(text) | Request::Roundtrip(text) => ("json", text.clone()),
            _ => return None,
        };
        let refusal = match (!allowed.is_empty()).then(|| Builtin(Limits::DEFAULT).ask(request)) {
            Some(Reply::Refused(why)) => Some(why),
            _ => None,
        };
        Some(Self {
            form,
            text,
            allowed: allowed.into(),
            refusal,
        })
    }

    fn lines(&self) -> impl Iterator<Item = String> {
        let input = match &*self.text {
            "" => "no bytes".into(),
            text => shorten(&text.lines().map(str::trim).collect::<String>(), 200),
        };
        let replies = self.allowed.iter().map(|verdict| match verdict {
            Verdict::Event => "`json`",
            Verdict::Unknown => "`unknown`",
            Verdict::Malformed => "`refused`",
        });
        let replies = replies.collect::<Vec<_>>().join(" or ");
        let is_plain = self.form == "json" && self.allowed == [Verdict::Event];
        let lines = [
            Some(format!("input     {input}")),
            self.refusal
                .as_ref()
                .map(|why| format!("agui-wire refuses it: {why}")),
            (!replies.is_empty() && !is_plain).then(|| format!("to pass   reply with {replies}")),
        ];
        lines.into_iter().flatten()
    }
}
