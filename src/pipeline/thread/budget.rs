//! The memory and the work that a patch may use.

use crate::{Error, Limit, Limits};

/// The work that each event, and each operation of a patch, pays for: some tens of microseconds.
const ALLOWANCE: usize = 64 << 10;
/// Unpaid work may reach this multiple of the limit on memory: by default, about a second.
const CREDIT: usize = 4;

/// Work that events have not paid for, in units of about a nanosecond or one byte copied.
///
/// A few bytes of patch can copy the whole state or shift half an array. Without a bound on that,
/// a stream would cost its length times the size of the state.
#[derive(Clone, Debug, Default)]
pub(super) struct Debt(usize);

impl Debt {
    pub fn repay(&mut self) {
        self.0 = self.0.saturating_sub(ALLOWANCE);
    }
}

pub(super) struct Budget<'t> {
    pub limits: Limits,
    /// What the whole thread weighs before the patch.
    pub retained: usize,
    pub debt: &'t mut Debt,
}

impl<'t> Budget<'t> {
    pub fn new(limits: Limits, retained: usize, debt: &'t mut Debt) -> Self {
        Self {
            limits,
            retained,
            debt,
        }
    }

    pub fn spend(&mut self, work: usize) -> Result<(), Error> {
        self.debt.0 = self.debt.0.saturating_add(work);
        let verdict = (self.limits).admit(Limit::RetainedBytes, self.debt.0 / CREDIT);
        verdict.map_err(|error| {
            let hint = "it also bounds what patches copy or shift beyond their own size, so \
                        `copy` less, or change a long array only near its ends";
            error.with_hint(hint)
        })
    }
}
