//! How many runs may be started, since the user may pay for each.

use std::cell::Cell;

use crate::conform::suite::Finding;

/// The plain run, two that continue a thread, one with an unknown part, and one for each check of
/// negotiation.
const PLANNED: usize = 12;

const EXTRA: usize = 13;

/// Why a run is made.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    /// A sound server gets it too.
    Planned,
    /// It looks for the cause of a failure or a difference.
    Extra,
}

/// The runs that are left. The extra ones are apart, so that a search cannot starve later checks.
pub struct Budget {
    planned: Cell<usize>,
    extra: Cell<usize>,
}

/// Completes "it starts …".
pub fn cost() -> String {
    format!(
        "up to {PLANNED} real runs, and up to {EXTRA} more to find the cause of a failure or a difference"
    )
}

/// The finding of a check whose run the budget does not cover.
pub fn spent() -> Finding {
    Finding::Skipped(format!(
        "the {EXTRA} extra runs are spent; `--filter` gives them to this check"
    ))
}

impl Budget {
    pub fn new() -> Self {
        Self {
            planned: PLANNED.into(),
            extra: EXTRA.into(),
        }
    }

    /// Takes one run, and gives the count to put it back into if it does not start.
    pub fn take(&self, need: Need) -> Option<&Cell<usize>> {
        let left = match need == Need::Planned && self.planned.get() > 0 {
            true => &self.planned,
            false => &self.extra,
        };
        left.set(left.get().checked_sub(1)?);
        Some(left)
    }

    pub fn is_spent(&self) -> bool {
        self.extra.get() == 0
    }
}
