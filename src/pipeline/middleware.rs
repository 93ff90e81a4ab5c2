use crate::codec::Item;
use crate::{Diagnostics, Error, Event, Json};

/// The stages after a [`Middleware`]. Any closure of this form will do, to use one alone.
pub type Next<'n> = dyn FnMut(Item<'_>, &mut Diagnostics) -> Result<(), Error> + 'n;

/// A stage that changes, drops or adds items, before anything is stripped or refused.
///
/// It sees unknown events and members whole, as [`Item::Open`], and chunks unexpanded. What it
/// passes on is enforced and verified like anything else.
///
/// ```
/// use agui_wire::codec::Item;
/// use agui_wire::pipeline::{Middleware, Next, Pipeline};
/// use agui_wire::{Diagnostics, Error, Json, Limits};
///
/// struct DropHeartbeats;
///
/// impl Middleware for DropHeartbeats {
///     fn process(&mut self, item: Item<'_>, diagnostics: &mut Diagnostics, next: &mut Next<'_>) -> Result<(), Error> {
///         match &item {
///             Item::Open(json) if json.get("type").and_then(Json::as_str) == Some("HEARTBEAT") => Ok(()),
///             _ => next(item, diagnostics),
///         }
///     }
/// }
///
/// let pipeline = Pipeline::new(Limits::default()).with_middleware(DropHeartbeats);
/// ```
pub trait Middleware: Send + Sync {
    /// Calls `next` for each item that is to go on in place of `item`. To reject the stream, fail
    /// with [`Error::refused`].
    fn process(
        &mut self,
        item: Item<'_>,
        diagnostics: &mut Diagnostics,
        next: &mut Next<'_>,
    ) -> Result<(), Error>;

    /// Passes on whatever is held back, at the end of the stream.
    fn finish(&mut self, diagnostics: &mut Diagnostics, next: &mut Next<'_>) -> Result<(), Error> {
        let _ = (diagnostics, next);
        Ok(())
    }
}

/// Middleware that drops `RAW` events and the `rawEvent` member, which can be most of a stream.
/// See [`Repair`](super::Repair) for an example.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct StripRaw;

impl StripRaw {
    /// It gives no warnings.
    pub fn new() -> Self {
        Self
    }
}

impl Middleware for StripRaw {
    fn process(
        &mut self,
        mut item: Item<'_>,
        diagnostics: &mut Diagnostics,
        next: &mut Next<'_>,
    ) -> Result<(), Error> {
        match &mut item {
            Item::Event(Event::Raw(_)) => return Ok(()),
            Item::Event(event) => event.base_mut().raw_event = None,
            Item::Open(Json::Object(event)) => match event.get("type").and_then(Json::as_str) {
                Some("RAW") => return Ok(()),
                _ => drop(event.remove("rawEvent")),
            },
            _ => {}
        }
        next(item, diagnostics)
    }
}
