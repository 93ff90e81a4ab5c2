//! What a client did wrong in one run.

#[derive(Clone)]
pub struct Fault {
    /// One sentence, and perhaps lines of detail.
    pub text: String,
    pub kind: Kind,
    /// The specification leaves the verdict open, so it only warns.
    pub is_advice: bool,
}

/// Two faults of one kind likely have one cause, unless that is `Accepted` or `Other`.
#[derive(Clone, PartialEq)]
pub enum Kind {
    /// It crashed, hung, or printed what is not JSON.
    Broken,
    /// It refused a sound stream, at an event of this type.
    Refused(String),
    /// It accepted a faulty stream.
    Accepted,
    Lost(String),
    Added(String),
    /// It delivered an event of this type too late.
    Late(String),
    /// It changed an event of this type, at this path.
    Altered(String, String),
    Unexpanded,
    Other,
}

impl Fault {
    pub fn new(kind: Kind, text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            kind,
            is_advice: false,
        }
    }

    pub fn advice(mut self) -> Self {
        self.is_advice = true;
        self
    }

    /// Whether nothing can be learnt from other runs, if this is a fault of the plain one.
    pub fn is_total(&self) -> bool {
        match &self.kind {
            Kind::Broken | Kind::Refused(_) => true,
            Kind::Lost(event_type) => event_type == "RUN_STARTED",
            _ => false,
        }
    }
}
