use crate::codec::{Item, Loose};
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

    /// A shortcut for this crate's own middleware: handles the item where it stands, in whatever form
    /// it has, and says whether it goes on. With `None`, it is opened and given to `process`.
    #[doc(hidden)]
    fn edit(&mut self, item: &mut Item<'_>, diagnostics: &mut Diagnostics) -> Option<bool> {
        let _ = (item, diagnostics);
        None
    }

    /// Passes on whatever is held back, at the end of the stream.
    fn finish(&mut self, diagnostics: &mut Diagnostics, next: &mut Next<'_>) -> Result<(), Error> {
        let _ = (diagnostics, next);
        Ok(())
    }
}

/// [`Middleware::process`], for middleware that can always [edit](Middleware::edit).
pub(super) fn process_by_editing(
    middleware: &mut impl Middleware,
    mut item: Item<'_>,
    diagnostics: &mut Diagnostics,
    next: &mut Next<'_>,
) -> Result<(), Error> {
    match middleware.edit(&mut item, diagnostics) {
        Some(false) => Ok(()),
        _ => next(item, diagnostics),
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
        item: Item<'_>,
        diagnostics: &mut Diagnostics,
        next: &mut Next<'_>,
    ) -> Result<(), Error> {
        process_by_editing(self, item, diagnostics, next)
    }

    fn edit(&mut self, item: &mut Item<'_>, diagnostics: &mut Diagnostics) -> Option<bool> {
        match item {
            Item::Event(Event::Raw(_)) => return Some(false),
            Item::Event(event) => event.base_mut().raw_event = None,
            Item::Loose(loose) if !has_raw(loose) => {}
            _ => {
                item.open(diagnostics);
                if let Item::Open(Json::Object(event)) = item {
                    event.remove("rawEvent");
                    return Some(event.get("type").and_then(Json::as_str) != Some("RAW"));
                }
            }
        }
        Some(true)
    }
}

fn has_raw(loose: &Loose<'_>) -> bool {
    matches!(loose.event, Event::Raw(_))
        || loose.event.base().raw_event.is_some()
        || loose.strays().any(|stray| stray.key == "rawEvent")
}
