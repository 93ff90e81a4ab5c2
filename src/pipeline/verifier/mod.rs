//! Checks that events come in an order that the protocol allows.

mod items;
mod refusals;
mod register;
mod runs;

pub use runs::Ending;

use self::items::Items;
use self::register::Stamp;
use self::runs::Runs;
use super::chunks::{Change, Lanes, Route};
use super::implied::MAX_IMPLIED_LEN;
use crate::{Error, Event, Limits, Position};

/// Checks the order of a stream's events: runs, steps, messages, tool calls, reasoning and
/// subagents.
///
/// Give each event to [`verify`](Self::verify), or to [`expand`](Self::expand) if chunks are to be
/// expanded. Both judge a chunk by its expansion. A refused event changes nothing, so a producer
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
    lanes: Lanes,
    order: Order,
}

/// What is known of the stream once its chunks are expanded.
#[derive(Clone, Debug, Default)]
struct Order {
    runs: Runs,
    items: Items,
    /// The number of the last event that was accepted.
    accepted: u64,
}

impl Verifier {
    /// A verifier at the start of a stream.
    pub fn new(limits: Limits) -> Self {
        let items = Items::new(limits);
        Self {
            lanes: Lanes::new(limits),
            order: Order {
                items,
                ..Order::default()
            },
        }
    }

    /// Accepts the next event, or refuses it and stays as it was. An event that continues an open
    /// item costs no allocation.
    #[inline]
    pub fn verify(&mut self, event: &Event<'_>) -> Result<(), Error> {
        if let Route::Change(change) = self.order.accept(event, &self.lanes)? {
            self.lanes.commit(&change);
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
        match self.order.accept(&event, &self.lanes)? {
            Route::Pass => deliver(event),
            Route::Continue(lane) => lane.continue_with(event, deliver),
            Route::Change(change) => {
                self.lanes.commit(&change);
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
        match self.order.accept(event, &self.lanes)? {
            Route::Pass => deliver(event),
            Route::Continue(lane) => lane.continue_with(take(event), |event| deliver(&event)),
            Route::Change(change) => {
                self.lanes.commit(&change);
                change.deliver(take(event), |event| deliver(&event))
            }
        }
    }

    /// Whether a run has started and not ended.
    #[inline]
    pub fn is_run_open(&self) -> bool {
        self.order.runs.open_ids().is_some()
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
    #[inline]
    fn accept<'l>(&mut self, event: &Event<'_>, lanes: &'l Lanes) -> Result<Route<'l>, Error> {
        let number = self.accepted + 1;
        let route = self.judge(event, number, lanes).map_err(|error| {
            error
                .in_event(event.tag())
                .with_position(Position::of_event(number))
        })?;
        self.accepted = number;
        Ok(route)
    }

    #[inline]
    fn judge<'l>(
        &mut self,
        event: &Event<'_>,
        number: u64,
        lanes: &'l Lanes,
    ) -> Result<Route<'l>, Error> {
        let stamp = Stamp {
            number,
            kind: event.kind(),
        };
        self.runs.check(event)?;
        self.items.check_ahead(event)?;
        let route = lanes.route(event)?;
        match &route {
            Route::Continue(_) => return Ok(route),
            Route::Pass => self.items.accept(event, stamp)?,
            Route::Change(change) => self.change_lanes(change, event, stamp)?,
        }
        self.runs.follow(event, stamp);
        Ok(route)
    }

    fn change_lanes(
        &mut self,
        change: &Change,
        event: &Event<'_>,
        stamp: Stamp,
    ) -> Result<(), Error> {
        // Closing an item costs its id, and a refusal can be repeated. So a huge one that the event
        // does not name, and that therefore has no bearing on it, waits for the verdict.
        let named = [event.message_id(), event.tool_call_id()];
        let waits = |id: &str| id.len() > MAX_IMPLIED_LEN && !named.contains(&Some(id));
        let ends = |late| change.ends.iter().filter(move |it| waits(&it.id) == late);
        for lane in ends(false) {
            self.items.close(lane.kind, &lane.id, stamp);
        }
        let verdict = match &change.opens {
            Some(lane) => self.items.accept(&lane.start(), stamp),
            None => self.items.accept(event, stamp),
        };
        match verdict {
            Ok(()) => ends(true).for_each(|lane| self.items.close(lane.kind, &lane.id, stamp)),
            Err(_) => ends(false).for_each(|lane| self.items.undo_close(lane.kind, &lane.id)),
        }
        verdict
    }
}
