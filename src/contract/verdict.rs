/// What an answer amounts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// Yes, to the [call as it was stored](super::Proposal::call).
    Approved,
    /// No. For a governed interrupt, so is any answer that is not an explicit yes, and a yes to a
    /// call that has no digest.
    Rejected,
    /// The client gave the question up.
    Cancelled,
    /// The answer came too late.
    Expired,
    /// Whoever answered lacks the approver's scope. The interrupt stays open.
    OutOfScope,
    /// The answer is about [other arguments](super::Ruling::edited_call), which need a new proposal.
    Edited,
    /// There is no answer, or more than one. The interrupt stays open.
    Unanswered,
}

impl Verdict {
    /// Its name in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Approved => "approved",
            Self::Rejected => "rejected",
            Self::Cancelled => "cancelled",
            Self::Expired => "expired",
            Self::OutOfScope => "outOfScope",
            Self::Edited => "edited",
            Self::Unanswered => "unanswered",
        }
    }

    /// Whether the interrupt still needs an answer, so that the run must not finish as a success.
    pub fn leaves_open(self) -> bool {
        matches!(self, Self::OutOfScope | Self::Unanswered)
    }

    pub(super) fn from_name(name: &str) -> Option<Self> {
        use Verdict::*;
        let all = [
            Approved, Rejected, Cancelled, Expired, OutOfScope, Edited, Unanswered,
        ];
        all.into_iter().find(|verdict| verdict.as_str() == name)
    }
}
