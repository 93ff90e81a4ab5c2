//! Events that the tuned lane reads although their JSON does not fit the schema exactly.

use super::json::RETIRED_DELTA;
use crate::report::Path;
use crate::schema::{Record, Shape, shapes, unknown_member_hint, visit_records};
use crate::value::text::{Stray, print};
use crate::{Diagnostics, Event, Json, Limits};

/// An event whose JSON has nulls in optional members or unknown members, as real producers write
/// in every event. It stands for [`Item::Open`](super::Item::Open) of that JSON, and gets the same
/// verdict, but no tree is built unless something asks for one.
///
/// ```
/// use agui_wire::codec::{Format, Reader};
/// use agui_wire::{Diagnostics, Event, Json, Limits, codec::Item};
///
/// let (mut reader, diagnostics) = (Reader::new(Format::Json, Limits::default()), &mut Diagnostics::new());
/// reader.push(&b"{\"type\":\"STEP_STARTED\",\"stepName\":\"plan\",\"mood\":7}\n"[..]);
/// let mut item = reader.read(diagnostics)?.unwrap();
/// assert_eq!(item.event(), Some(&Event::step_started("plan")));
///
/// item.open(diagnostics);
/// assert!(matches!(item, Item::Open(json) if json.get("mood") == Some(&Json::from(7))));
/// # Ok::<(), agui_wire::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Loose<'a> {
    pub(crate) event: Event<'a>,
    /// Out of line, since every item is as large as this one.
    source: &'a Source<'a>,
    /// One bit for each null that has been left out.
    left_out: u32,
    retired: Retired,
}

#[derive(Debug, PartialEq)]
pub(super) struct Source<'a> {
    pub(super) text: &'a str,
    pub(super) strays: &'a [Stray<'a>],
}

/// Whether the event was sent as a [`RETIRED_DELTA`].
#[derive(Clone, Copy, Debug, PartialEq)]
enum Retired {
    No,
    Untranslated,
    Translated,
}

impl<'a> Loose<'a> {
    #[inline(always)]
    pub(super) fn new(event: Event<'a>, source: &'a Source<'a>, is_retired: bool) -> Self {
        let retired = if is_retired {
            Retired::Untranslated
        } else {
            Retired::No
        };
        Self {
            event,
            source,
            left_out: 0,
            retired,
        }
    }

    /// The JSON text that it was read from.
    pub fn text(&self) -> &'a str {
        self.source.text
    }

    /// The JSON as a tree, without what has been left out of it since it was read.
    pub fn to_json(&self) -> Json {
        let json = Json::parse(self.text(), &Limits::UNBOUNDED, &mut Diagnostics::new());
        let mut json = json.expect("the tuned lane reads only sound JSON");
        if let (Retired::Translated, Json::Object(object)) = (self.retired, &mut json) {
            object.insert("type", self.event.tag());
            object.insert("messageId", self.event.message_id().unwrap_or_default());
        }
        let left_out = Vec::from_iter(self.strays_where(self.left_out));
        let shape = Shape::Union(&shapes::EVENT);
        visit_records(
            &mut json,
            shape,
            &Path::Root,
            &mut |record, object, path| {
                // An event's own record is not that of its strays if its type was retired.
                let is_here = |stray: &&&Stray<'_>| match path {
                    Path::Root => stray.within.is_empty(),
                    _ => std::ptr::eq(record_of(stray), record),
                };
                for stray in left_out.iter().filter(is_here) {
                    if object.get(stray.key).is_some_and(Json::is_null) {
                        object.remove(stray.key);
                    }
                }
            },
        );
        json
    }

    /// Appends the JSON as compact text.
    pub(super) fn print(&self, out: &mut Vec<u8>) {
        if self.left_out == 0 && self.retired != Retired::Translated {
            print::compact(out, self.text().as_bytes());
        } else if self.is_settled() {
            super::Document::write_json(&self.event, out);
        } else {
            print::tree(out, &self.to_json());
        }
    }

    #[inline(always)]
    fn strays_where(&self, bits: u32) -> impl Iterator<Item = &'a Stray<'a>> + use<'a> {
        let numbered = self.source.strays.iter().enumerate();
        numbered.filter_map(move |(index, stray)| (bits >> index & 1 == 1).then_some(stray))
    }

    /// The strays that are still in the JSON.
    #[inline(always)]
    pub(crate) fn strays(&self) -> impl Iterator<Item = &'a Stray<'a>> + use<'a> {
        self.strays_where(!self.left_out)
    }

    /// Whether it still has the retired type that it was sent with.
    #[inline(always)]
    pub(crate) fn is_retired(&self) -> bool {
        self.retired == Retired::Untranslated
    }

    /// Whether the JSON has come to say nothing but the event.
    #[inline(always)]
    pub(crate) fn is_settled(&self) -> bool {
        !self.is_retired() && self.strays().next().is_none()
    }

    /// Gives a retired delta its successor's type and this id.
    pub(crate) fn translate(&mut self, message_id: String) {
        if let Event::ReasoningMessageContent(event) = &mut self.event {
            (event.message_id, self.retired) = (message_id.into(), Retired::Translated);
        }
    }

    /// The `type` that the JSON has now.
    pub(crate) fn tag(&self) -> &'static str {
        if self.is_retired() {
            RETIRED_DELTA
        } else {
            self.event.tag()
        }
    }

    /// Leaves out, with a warning, the nulls in those optional members to which that `applies`.
    #[inline(always)]
    pub(crate) fn leave_out_nulls(
        &mut self,
        diagnostics: &mut Diagnostics,
        applies: impl Fn(&Record, &str) -> bool,
    ) {
        for (index, stray) in self.source.strays.iter().enumerate() {
            let is_pending = self.left_out >> index & 1 == 0 && !stray.is_unknown();
            if is_pending && !self.is_retired() && applies(record_of(stray), stray.key) {
                self.left_out |= 1 << index;
                warn_of(stray, diagnostics);
            }
        }
    }

    /// Does what enforcing the schema would, which is to warn of each unknown member. It is false,
    /// and does nothing, if there is more to say than that: the general lane then has to say it.
    #[inline(always)]
    pub(crate) fn enforce(&self, diagnostics: &mut Diagnostics) -> bool {
        let is_sound = !self.is_retired() && self.strays().all(Stray::is_unknown);
        if is_sound {
            self.strays().for_each(|stray| warn_of(stray, diagnostics));
        }
        is_sound
    }
}

#[inline(always)]
pub(crate) fn record_of(stray: &Stray<'_>) -> &'static Record {
    shapes::RECORDS[stray.record_index()]
}

/// Says that the stray was left out.
#[inline]
pub(crate) fn warn_of(stray: &Stray<'_>, diagnostics: &mut Diagnostics) {
    let (within, key, times) = (stray.within, stray.key, stray.count.into());
    match stray.is_unknown() {
        false => diagnostics.warn_of_null(within, key, times),
        true => {
            let hint = || unknown_member_hint(key, record_of(stray));
            diagnostics.warn_of_unknown_member(within, key, stray.is_null, times, &hint);
        }
    }
}
