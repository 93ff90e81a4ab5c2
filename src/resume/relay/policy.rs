//! What a relay is to do. A transparent gateway and a strict one are two values of this.

use super::Origin;
use crate::Limits;
use crate::codec::Loss;
use crate::contract::LegacyInterrupts;
use crate::pipeline::{Middleware, Repair, StripRaw};
use crate::server::{self, phase::Phase};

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
    /// What a reader of the standard protobuf binding may lose.
    pub(crate) loss: Loss,
    pub(crate) repairs: &'static [Repair],
    pub(crate) legacy_interrupts: bool,
    pub(crate) strip_raw: bool,
}

impl Policy {
    /// Begins the id of an interrupt that we have translated. LangGraph's own ids look like those of
    /// any agent that uses a UUID in hex, whose answers must pass unchanged.
    pub(crate) const LEGACY_ID_PREFIX: &str = "agui-wire.legacy.";

    /// The policy for a service that is wrapped in the same process.
    pub(crate) fn for_service(options: &server::Options) -> Self {
        Self {
            mode: Mode::Strict,
            origin: Origin::Service,
            limits: options.limits,
            loss: options.loss,
            repairs: &[Repair::Done],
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
            let translation = LegacyInterrupts::new(self.limits);
            chain.push(Box::new(translation.with_id_prefix(Self::LEGACY_ID_PREFIX)));
        }
        if self.strip_raw {
            chain.push(Box::new(StripRaw::new()));
        }
        chain
    }
}
