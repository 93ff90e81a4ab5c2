//! What a relay does with each item: it translates, applies middleware, verifies and writes.

use std::mem::replace;

use super::output::{Output, STORED};
use super::stored::{self, Content};
use super::{Failure, Mode, Outcome, Policy};
use crate::binding::is_keep_alive;
use crate::binding::peek::{event_type, is_known, started_run};
use crate::codec::{Format, Item};
use crate::pipeline::{Checker, Compatibility, Middleware, Repair, edit_in_place, run_middleware};
use crate::server::phase::Phase;
use crate::{Diagnostics, Error, Event, Position, sse};

/// The ids in a run's request, where it has them.
#[derive(Clone, Debug, Default)]
pub(crate) struct RunIds {
    pub(crate) thread_id: Option<String>,
    pub(crate) run_id: Option<String>,
}

/// The part of a [`Relay`](super::Relay) that knows where the run stands.
pub(super) struct Forwarder {
    pub(super) policy: Policy,
    pub(super) ids: RunIds,
    /// Once the requested run has started, no later one can be history.
    has_reached_requested: bool,
    /// Whether whole blocks are copied, in place of the events that are read from them.
    pub(super) copies_blocks: bool,
    /// Whether the source has verified its events of known types.
    pub(super) is_verified: bool,
    /// Whether that spares the current item. The verifier still follows runs, and the retired events
    /// that are translated here.
    skips_verifier: bool,
    compatibility: Compatibility,
    pub(super) checker: Checker,
    pub(super) phase: Phase,
    pub(super) output: Output,
    /// How many events have come, and how many were passed on since the last report.
    pub(super) received: u64,
    pub(super) unreported: u64,
    pub(super) violations: Vec<Error>,
    /// The violation of the first event with a null, which stands for those of the later ones too.
    null_violation: Option<Error>,
}

/// The bytes that an item came in, and how many of them have been written already.
#[derive(Clone, Copy)]
pub(super) struct Block<'b> {
    pub(super) bytes: &'b [u8],
    pub(super) forwarded: usize,
    pub(super) is_terminated: bool,
}

impl Forwarder {
    pub(super) fn new(policy: Policy, ids: RunIds, output: Output) -> Self {
        Self {
            policy,
            has_reached_requested: ids.run_id.is_none(),
            ids,
            copies_blocks: false,
            is_verified: false,
            skips_verifier: false,
            compatibility: Compatibility::new(),
            checker: Checker::new(policy.limits),
            phase: Phase::BeforeRun,
            output,
            received: 0,
            unreported: 0,
            violations: Vec::new(),
            null_violation: None,
        }
    }

    #[inline]
    pub(super) fn take_item(
        &mut self,
        item: &mut Item<'_>,
        block: Option<Block<'_>>,
        middleware: &mut [Box<dyn Middleware>],
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Error> {
        self.received += 1;
        if self.policy.mode == Mode::Transparent || self.is_verified {
            // The reader's own count starts again after each fault, and lacks what was stored unread.
            diagnostics.set_position(Position::of_event(self.received));
        }
        self.output.diagnostics.set_position(diagnostics.position());
        if is_keep_alive(item) {
            // The source's keep-alives are no events of the run, and must not count in a store.
            let is_copied = self.copies_blocks && self.output.format() != STORED;
            if let Some(block) = block.filter(|_| is_copied) {
                self.copy_block(block, Content::Item);
            }
            return Ok(());
        }
        self.skips_verifier =
            self.is_verified && is_known(item) && !event_type(item).starts_with("RUN_");
        if self.translates() {
            (self.compatibility).translate(item, &mut self.output.diagnostics);
        }
        match middleware {
            [] => self.pass_on(item, block, true, diagnostics),
            chain => self.apply_middleware(item, block, chain, diagnostics),
        }
    }

    /// Whether retired shapes go on in their translation. A transparent relay keeps them where the
    /// reader's format can.
    #[inline]
    pub(super) fn translates(&self) -> bool {
        let is_exact =
            self.policy.mode == Mode::Transparent && self.output.format() == Format::ExactFrames;
        !self.copies_blocks && !is_exact
    }

    fn apply_middleware(
        &mut self,
        item: &mut Item<'_>,
        block: Option<Block<'_>>,
        chain: &mut [Box<dyn Middleware>],
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Error> {
        let original =
            (block.is_some() || self.policy.mode == Mode::Transparent).then(|| item.clone());
        let is_original = |item: &Item<'_>| match (&original, item) {
            // `Item` would build both trees to compare two loose items that differ.
            (Some(Item::Loose(original)), Item::Loose(item)) => original == item,
            (original, item) => original.as_ref() == Some(item),
        };
        let changes = &mut self.output.diagnostics;
        let rest = match edit_in_place(chain, item, changes) {
            None => return Ok(()),
            Some([]) => return self.pass_on(item, block, is_original(item), diagnostics),
            Some(rest) => rest,
        };
        let (item, mut passed) = (replace(item, Item::Done), None);
        let result = run_middleware(rest, item, changes, &mut |item, _| {
            // No middleware of a policy makes several items of one.
            passed = Some((!is_original(&item)).then(|| item.into_owned()));
            Ok(())
        });
        match (result, passed, original) {
            (Ok(()), None, _) => Ok(()),
            (Ok(()), Some(Some(mut changed)), _) => {
                self.pass_on(&mut changed, block, false, diagnostics)
            }
            (Err(error), _, Some(mut original)) if self.policy.mode == Mode::Transparent => {
                self.violations.push(error);
                self.pass_on(&mut original, block, true, diagnostics)
            }
            (Ok(()), _, Some(mut original)) => {
                self.pass_on(&mut original, block, true, diagnostics)
            }
            (result, ..) => result.map_err(|error| error.with_position(diagnostics.position())),
        }
    }

    /// Verifies and writes an item as middleware has left it.
    #[inline]
    fn pass_on(
        &mut self,
        item: &mut Item<'_>,
        block: Option<Block<'_>>,
        is_unchanged: bool,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Error> {
        let is_known = match self.verify(item, diagnostics) {
            Ok(is_known) => is_known,
            Err(error) if self.policy.mode == Mode::Strict => return Err(error),
            Err(error) => {
                self.report_refused(item, error);
                true
            }
        };
        self.write(item, block, is_unchanged, is_known)?;
        let started = started_run(item);
        let requested = self.ids.run_id.as_deref();
        self.has_reached_requested |= started.is_some() && started == requested;
        let is_requested = |id: &str| self.has_reached_requested || requested == Some(id);
        self.phase = self.phase.after_item(item, is_requested);
        self.unreported += 1;
        Ok(())
    }

    /// Says whether the item is of a known type. A retired shape that goes on as it came is
    /// verified in its translation, as a strict relay would verify it.
    #[inline]
    fn verify(
        &mut self,
        item: &mut Item<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Result<bool, Error> {
        if self.skips_verifier {
            return Ok(true);
        }
        match item {
            _ if self.policy.mode == Mode::Strict => self.checker.verify(item, diagnostics),
            // Of the events that fit the schema, translation follows only the start of a run.
            Item::Event(event) if !matches!(event, Event::RunStarted(_)) => {
                self.checker.verify(item, diagnostics)
            }
            _ => self.verify_copy(&mut item.clone(), diagnostics),
        }
    }

    #[inline(never)]
    fn verify_copy(
        &mut self,
        item: &mut Item<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Result<bool, Error> {
        if !self.translates() {
            self.compatibility.translate(item, diagnostics);
        }
        if matches!(item, Item::Loose(it) if it.strays().any(|it| !it.is_unknown())) {
            self.report_nulls(item, diagnostics);
        }
        self.checker.verify(item, diagnostics)
    }

    /// Reports an event's nulls and leaves them out, so that the rest of it can be verified. Python
    /// agents write them in every token, and finding the error takes a tree, so that is done once.
    fn report_nulls(&mut self, item: &mut Item<'_>, diagnostics: &mut Diagnostics) {
        if self.null_violation.is_none() {
            let enforced = item.clone().enforce(&self.policy.limits, diagnostics);
            self.null_violation =
                (enforced.err()).map(|it| it.with_position(diagnostics.position()));
        }
        self.violations.extend(self.null_violation.clone());
        Repair::NullOptionals.keeps(item, diagnostics);
    }

    #[inline]
    fn write(
        &mut self,
        item: &mut Item<'_>,
        block: Option<Block<'_>>,
        is_unchanged: bool,
        is_known: bool,
    ) -> Result<(), Error> {
        match block {
            Some(block) if self.copies_blocks && is_unchanged => {
                self.copy_block(block, Content::Item);
                return Ok(());
            }
            // The changed event keeps its `id`, its name and its comments.
            Some(block) if self.copies_blocks && self.output.format() == Format::Sse => {
                for line in sse::lines(block.bytes).filter(|it| sse::data_value(it).is_none()) {
                    self.output.copy(line);
                    self.output.copy(b"\n");
                }
            }
            // Only an event that fits the schema exactly is sure to need no translation.
            Some(block)
                if is_unchanged
                    && matches!(item, Item::Event(_))
                    && self.output.copy_event(block.bytes) =>
            {
                return Ok(());
            }
            _ => {}
        }
        match self.output.format() {
            STORED if !is_known => stored::write_unknown(&mut self.output, item, self.phase),
            _ => self.output.encode(item),
        }
    }

    #[inline]
    pub(super) fn copy_block(&mut self, block: Block<'_>, content: Content) {
        let out = &mut self.output;
        match (out.format(), block.is_terminated) {
            (STORED, true) => stored::write_block(&mut out.bytes, block.bytes, content),
            (STORED, false) => {
                stored::write_block(&mut out.bytes, block.bytes, Content::Unterminated);
            }
            _ => out.copy(&block.bytes[block.forwarded..]),
        }
    }

    /// Counts and reports an event in which no item could be read, and gives the error its place.
    #[cold]
    pub(super) fn report_unreadable(&mut self, error: Error) -> Error {
        self.received += 1;
        self.unreported += 1;
        let error = error.with_position(Position::of_event(self.received));
        self.violations.push(error.clone());
        error
    }

    /// Reports an item that the verifier refused. If it starts or ends a run, the verifier is
    /// brought into step, so that one fault is not counted again for every later event.
    #[cold]
    fn report_refused(&mut self, item: &Item<'_>, error: Error) {
        self.violations.push(error);
        match event_type(item) {
            "RUN_STARTED" => {
                let RunIds { thread_id, run_id } = self.ids.clone();
                let started =
                    Event::run_started(thread_id.unwrap_or_default(), run_id.unwrap_or_default());
                self.checker = Checker::new(self.policy.limits);
                // A new verifier accepts any `RUN_STARTED`.
                let _ = (self.checker).verify(&started.into(), &mut Diagnostics::new());
            }
            "RUN_FINISHED" | "RUN_ERROR" if self.checker.verifier().is_run_open() => {
                self.checker = Checker::new(self.policy.limits);
            }
            _ => {}
        }
    }

    /// The outcome of a stream that ends here.
    pub(super) fn outcome_so_far(&self) -> Outcome {
        match (self.phase, self.checker.verifier().finish()) {
            (Phase::BeforeRun | Phase::InsideRun, _) => Outcome::Failed(Failure::Truncated),
            (Phase::Failed, _) => Outcome::Error,
            (_, ending) => ending.map_or(Outcome::Success, Outcome::from),
        }
    }
}
