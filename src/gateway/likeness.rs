//! Tells how much a request's body is like a run's input.

use crate::resume::request::Envelope;

/// Other protocols have threads, runs and messages too, so this has degrees.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Likeness {
    /// It is no JSON object.
    None,
    /// It has no id and other members, as an envelope around an input does.
    Unlikely,
    Possible,
    Likely,
    Certain,
}

impl Likeness {
    pub(super) fn of(body: &Envelope) -> Self {
        let has_both_ids = body.ids.thread_id.is_some() && body.ids.run_id.is_some();
        let has_an_id = body.ids.thread_id.is_some() || body.ids.run_id.is_some();
        let is_familiar = body.has_messages || !body.has_foreign_members;
        match (has_both_ids, body.has_camel_case_id) {
            (true, true) if body.has_messages && !body.has_foreign_members => Self::Certain,
            (true, _) => Self::Likely,
            (_, true) if is_familiar => Self::Likely,
            _ if has_an_id || (body.is_whole && !body.has_foreign_members) => Self::Possible,
            _ if body.is_whole => Self::Unlikely,
            _ => Self::None,
        }
    }
}
