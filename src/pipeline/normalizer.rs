use super::{Compatibility, Repair};
use crate::codec::Item;
use crate::{Diagnostics, Error, Event, Limits};

/// Makes of each item the event that a current producer would have written.
///
/// Null optionals are left out, retired shapes are translated, and unknown material and `[DONE]`
/// are dropped, each with a warning. A malformed event is an error. Order is not checked.
///
/// ```
/// use agui_wire::codec::Item;
/// use agui_wire::pipeline::Normalizer;
/// use agui_wire::{Diagnostics, Event, Json, Limits};
///
/// let (limits, diagnostics) = (Limits::default(), &mut Diagnostics::new());
/// let text = r#"{"type":"STEP_STARTED","stepName":"plan","timestamp":null}"#;
/// let item = Item::Open(Json::parse(text, &limits, diagnostics)?);
///
/// let mut normalizer = Normalizer::new(limits);
/// assert_eq!(normalizer.normalize(item, diagnostics)?, Some(Event::step_started("plan")));
/// assert_eq!(normalizer.normalize(Item::Done, diagnostics)?, None);
/// assert_eq!(diagnostics.warnings().len(), 2);
/// # Ok::<(), agui_wire::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Normalizer {
    compatibility: Compatibility,
    limits: Limits,
}

impl Normalizer {
    /// A normalizer at the start of a stream.
    pub fn new(limits: Limits) -> Self {
        Self {
            compatibility: Compatibility::new(),
            limits,
        }
    }

    /// Like [`normalize`](Self::normalize), but faster, as an item that needs nothing is not moved.
    #[inline]
    pub fn normalize_in_place<'i, 'a>(
        &mut self,
        item: &'i mut Item<'a>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Option<&'i Event<'a>>, Error> {
        if !self.mend(item, diagnostics) {
            return Ok(None);
        }
        Ok(item
            .enforce_in_place(&self.limits, diagnostics)?
            .map(|event| &*event))
    }

    /// Gives `None` for an item that is dropped.
    #[inline]
    pub fn normalize<'a>(
        &mut self,
        mut item: Item<'a>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Option<Event<'a>>, Error> {
        match self.mend(&mut item, diagnostics) {
            true => item.enforce(&self.limits, diagnostics),
            false => Ok(None),
        }
    }

    /// Says whether the item goes on.
    #[inline(always)]
    fn mend(&mut self, item: &mut Item<'_>, diagnostics: &mut Diagnostics) -> bool {
        self.compatibility.translate(item, diagnostics);
        matches!(item, Item::Event(_))
            || Repair::NullOptionals.keeps(item, diagnostics)
                && Repair::Done.keeps(item, diagnostics)
    }
}
