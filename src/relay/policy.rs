//! What a relay is to do. A transparent gateway and a strict one are two values of this.

use super::{Origin, Phase};
use crate::Limits;
use crate::contract::LegacyInterrupts;
use crate::pipeline::{Middleware, Repair, StripRaw};

/// What a relay does about events that break the protocol.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mode {
    /// It translates retired shapes, and the first violation ends the run with `RUN_ERROR`.
    Strict,
    /// It passes the source's bytes on, and only reports violations.
    Transparent,
}

impl Mode {
    /// Whether nothing is missing from a stream that is cut in this phase. A transparent relay
    /// cannot take `RUN_FINISHED` for the end, since some agents send one after each turn.
    pub(crate) fn is_over(self, phase: Phase) -> bool {
        phase == Phase::Failed || (phase == Phase::Finished && self == Self::Strict)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Policy {
    pub(crate) mode: Mode,
    pub(crate) origin: Origin,
    pub(crate) limits: Limits,
    pub(crate) repairs: &'static [Repair],
    pub(crate) legacy_interrupts: bool,
    pub(crate) strip_raw: bool,
}

impl Policy {
    pub(crate) fn strict(origin: Origin, limits: Limits) -> Self {
        Self {
            mode: Mode::Strict,
            origin,
            limits,
            repairs: &[],
            legacy_interrupts: false,
            strip_raw: false,
        }
    }

    /// None of these holds an item back, so there is nothing to flush at the end of a stream.
    pub(super) fn middleware(&self) -> Vec<Box<dyn Middleware>> {
        let mut chain: Vec<Box<dyn Middleware>> = Vec::new();
        chain.extend(self.repairs.iter().map(|&repair| Box::new(repair) as _));
        // This reads `rawEvent`, and so comes before that is stripped.
        if self.legacy_interrupts {
            chain.push(Box::new(LegacyInterrupts::new(self.limits)));
        }
        if self.strip_raw {
            chain.push(Box::new(StripRaw::new()));
        }
        chain
    }
}
