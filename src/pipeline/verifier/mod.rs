//! Checks that events come in an order that the protocol allows.
//!
//! Each event is checked first, against state that the check cannot change. Only an accepted event
//! then updates that state, so a refusal has nothing to undo.

mod history;
mod ids;
mod items;
mod rules;
mod runs;

use std::sync::Arc;

pub use runs::Ending;

use self::ids::EventRef;
use self::items::{Items, Update};
use self::rules::Rules;
use self::runs::Runs;
use super::chunks::{ChunkedItem, ChunkedItems, Expansion};
use crate::{Error, Event, Limits, Position};

/// Checks the order of a stream's events: runs, steps, messages, tool calls, reasoning and
/// subagents.
///
/// Give each event to [`verify`](Self::verify), or to [`expand`](Self::expand) if chunks are to be
/// expanded. Both check a chunk by its expansion. A refused event changes nothing, so a producer
/// can leave it out and go on. At the end, [`finish`](Self::finish) says how the stream ended.
///
/// ```
/// use agui_wire::pipeline::{Ending, Verifier};
/// use agui_wire::{Event, Limits};
///
/// let mut verifier = Verifier::new(Limits::default());
/// verifier.verify(&Event::run_started("t", "r"))?;
/// verifier.verify(&Event::text_message_start("m"))?;
/// assert!(verifier.verify(&Event::run_finished("t", "r")).is_err());
///
/// for event in verifier.closing_events() {
///     verifier.verify(&event)?;
/// }
/// verifier.verify(&Event::run_finished("t", "r"))?;
/// assert_eq!(verifier.finish()?, Ending::Success);
/// # Ok::<(), agui_wire::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Verifier {
    chunked: ChunkedItems,
    order: Order,
}

/// What is known of the stream once its chunks are expanded.
#[derive(Clone, Debug, Default)]
struct Order {
    runs: Runs,
    items: Items,
    limits: Limits,
    /// The number of the last event that was accepted.
    accepted: u64,
}

impl Verifier {
    /// A verifier at the start of a stream.
    pub fn new(limits: Limits) -> Self {
        Self {
            chunked: ChunkedItems::new(limits),
            order: Order {
                limits,
                ..Order::default()
            },
        }
    }

    /// Starts anywhere in a stream, as a queue's consumer must.
    ///
    /// What the run had open is unknown, so its order is not checked, and content and ends may come
    /// for items that never started. Chunks are expanded as if the run began here, and one that
    /// needs an earlier chunk to be understood stays a chunk. From the end of that run, or the next
    /// `RUN_STARTED`, every rule holds.
    ///
    /// ```
    /// use agui_wire::{Event, pipeline::Verifier};
    ///
    /// let mut verifier = Verifier::default().mid_run();
    /// verifier.verify(&Event::text_message_end("m"))?;
    /// verifier.verify(&Event::run_finished("t", "r"))?;
    /// assert!(verifier.verify(&Event::text_message_end("m")).is_err());
    /// # Ok::<(), agui_wire::Error>(())
    /// ```
    #[must_use]
    pub fn mid_run(self) -> Self {
        let mut verifier = Self::new(self.order.limits);
        verifier.order.runs = Runs::Joined;
        verifier
    }

    /// Accepts the next event, or refuses it and stays as it was. An event that continues an open
    /// item costs no allocation.
    #[inline]
    pub fn verify(&mut self, event: &Event<'_>) -> Result<(), Error> {
        if let Expansion::Changes(change) = self.order.accept(event, &self.chunked)? {
            self.chunked.apply(&change);
        }
        Ok(())
    }

    /// Verifies the next event, then delivers what it stands for: the ends of chunked items that
    /// it implies, and the event itself, or its expansion if it is a chunk.
    #[inline]
    pub fn expand(
        &mut self,
        event: Event<'_>,
        mut deliver: impl FnMut(Event<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        match self.order.accept(&event, &self.chunked)? {
            Expansion::Unchanged => deliver(event),
            Expansion::Continues(item) => item.continue_with(event, deliver),
            Expansion::Changes(change) => {
                self.chunked.apply(&change);
                change.deliver(event, deliver)
            }
        }
    }

    /// Like [`expand`](Self::expand), but an event that expands to itself is not moved.
    #[inline]
    pub(super) fn expand_in_place(
        &mut self,
        event: &mut Event<'_>,
        mut deliver: impl FnMut(&Event<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let take = |event| std::mem::replace(event, Event::step_started(""));
        match self.order.accept(event, &self.chunked)? {
            Expansion::Unchanged => deliver(event),
            Expansion::Continues(item) => item.continue_with(take(event), |event| deliver(&event)),
            Expansion::Changes(change) => {
                self.chunked.apply(&change);
                change.deliver(take(event), |event| deliver(&event))
            }
        }
    }

    /// Whether a run has started, or was [joined](Self::mid_run), and has not ended.
    #[inline]
    pub fn is_run_open(&self) -> bool {
        matches!(self.order.runs, Runs::Open { .. } | Runs::Joined)
    }

    /// The `threadId` and `runId` of the open run.
    pub fn open_run(&self) -> Option<(&str, &str)> {
        self.order.runs.open_ids()
    }

    /// The events after which `RUN_FINISHED` is allowed, for stopping a run early. Verify and send
    /// each like any other.
    ///
    /// What was opened last ends first, and subagents end last, with `SUBAGENT_ERROR` and the code
    /// `cancelled`. Chunked items need no end and get none. An end has its item's `subagentRunId`,
    /// unless that is over 128 bytes and can be left out.
    #[must_use = "nothing is closed until these are verified and sent"]
    pub fn closing_events(&self) -> Vec<Event<'static>> {
        self.order.items.closing_events()
    }

    /// Like [`closing_events`](Self::closing_events), for what one subagent and those below it have
    /// open. Its own end is not among them.
    #[cfg(feature = "server")]
    pub(crate) fn closing_events_within(&self, subagent: &str) -> Vec<Event<'static>> {
        self.order.items.closing_events_within(subagent)
    }

    /// Whether the open run has given this id to a message, a call, an activity or a subagent.
    #[cfg(feature = "server")]
    pub(crate) fn has_used(&mut self, id: &str) -> bool {
        self.order.items.enter_history();
        (items::KINDS.into_iter()).any(|kind| self.order.items.of(kind).get(id).is_some())
    }

    /// How the last run ended, if the stream ends here. If a run is open, or none began, the error
    /// [is truncation](Error::is_truncated).
    pub fn finish(&self) -> Result<Ending, Error> {
        self.order.runs.ending()
    }

    /// Numbers the next event as its reader did, which has also counted the dropped ones.
    #[inline]
    pub(super) fn number_next(&mut self, position: Position) {
        if let Some(number) = position.event() {
            self.order.accepted = number - 1;
        }
    }
}

impl Order {
    /// Checks an event and, only if it passes, takes note of it. The caller applies the expansion.
    #[inline]
    fn accept<'c>(
        &mut self,
        event: &Event<'_>,
        chunked: &'c ChunkedItems,
    ) -> Result<Expansion<'c>, Error> {
        let number = self.accepted + 1;
        let locate = |error: Error| {
            error
                .in_event(event.tag())
                .with_position(Position::of_event(number))
        };
        if let Runs::Joined = self.runs
            && !Runs::starts_or_ends(event)
        {
            let expansion = chunked.expansion_after_joining(event).map_err(locate)?;
            self.accepted = number;
            return Ok(expansion);
        }
        self.runs.check(event).map_err(locate)?;
        let rules = self.rules(&[]);
        rules.check_run_wide(event).map_err(locate)?;
        let expansion = chunked.expansion(event).map_err(locate)?;
        match &expansion {
            Expansion::Continues(_) => Ok(()),
            Expansion::Unchanged => match rules.check_content(event) {
                Some(checked) => checked,
                None => self.check_and_update(event, number, &[], None),
            },
            Expansion::Changes(change) => {
                self.check_and_update(event, number, &change.ends, change.opens.as_deref())
            }
        }
        .map_err(locate)?;
        self.accepted = number;
        Ok(expansion)
    }

    /// The path of every event but a token. `ending` are the chunked items that end just before
    /// it, and `opens` is the item of which it is the first chunk.
    fn check_and_update(
        &mut self,
        event: &Event<'_>,
        number: u64,
        ending: &[Arc<ChunkedItem>],
        opens: Option<&ChunkedItem>,
    ) -> Result<(), Error> {
        let kind = event.kind();
        let at = EventRef { number, kind };
        if event.subagent_run_id().is_some() {
            self.items.meet_subagent();
        }
        let start = opens.map(ChunkedItem::start);
        let update = (self.rules(ending)).check(start.as_ref().unwrap_or(event), at)?;

        // Nothing below can fail.
        for item in ending {
            self.items.apply(Update::Close(item.kind, &item.id), at);
        }
        self.items.apply(update, at);
        // The history may count an id that has an entry too, and the limit is on the true size.
        if self.items.retained_bytes() > self.limits.max_retained_bytes() {
            self.items.enter_history();
        }
        self.runs.apply(event, at);
        Ok(())
    }

    #[inline]
    fn rules<'v>(&'v self, ending: &'v [Arc<ChunkedItem>]) -> Rules<'v> {
        Rules {
            items: &self.items,
            limits: &self.limits,
            ending,
        }
    }
}
