use super::middleware::process_by_editing;
use super::{Middleware, Next, binary_parts, nulls};
use crate::codec::Item;
use crate::codec::loose::record_of;
use crate::report::Path;
use crate::schema::{Shape, shapes, snake_case, unknown_member_hint, visit_records};
use crate::value::Object;
use crate::value::text::Stray;
use crate::{Diagnostics, Error, Excerpt, Json, WarningKind};

/// Middleware that mends a common fault of producers, with a warning. A strict consumer rejects
/// each of these.
///
/// ```
/// use agui_wire::codec::Item;
/// use agui_wire::pipeline::{Pipeline, Repair, StripRaw};
/// use agui_wire::{Diagnostics, Event, Json, Limits};
///
/// let (limits, diagnostics) = (Limits::default(), &mut Diagnostics::new());
/// let text = r#"{"type":"RUN_STARTED","thread_id":"t","run_id":"r","raw_event":{}}"#;
/// let item = Item::Open(Json::parse(text, &limits, diagnostics)?);
///
/// let mut pipeline = Pipeline::new(limits).with_middleware(Repair::SnakeCaseKeys).with_middleware(StripRaw::new());
/// let mut events = Vec::new();
/// pipeline.push(item, diagnostics, |event, _| Ok(events.push(event.into_owned())))?;
/// assert_eq!(events, [Event::run_started("t", "r")]);
/// assert_eq!(diagnostics.warnings().len(), 3);
/// # Ok::<(), agui_wire::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Repair {
    /// Reads `thread_id` as `threadId`, and so for every key of the protocol, a retired `binary`
    /// part's included. Keys in state, metadata and other open data stay as they are.
    SnakeCaseKeys,
    /// Reads a null in any optional member as absent.
    NullOptionals,
    /// Drops `[DONE]`.
    Done,
}

impl Repair {
    /// Every repair, in the order in which to apply them.
    pub const ALL: &[Self] = &[Self::SnakeCaseKeys, Self::NullOptionals, Self::Done];

    /// Mends the item in place, and says whether it goes on.
    #[inline]
    pub(crate) fn keeps(self, item: &mut Item<'_>, diagnostics: &mut Diagnostics) -> bool {
        let shape = Shape::Union(&shapes::EVENT);
        match (self, &mut *item) {
            (_, Item::Event(_)) | (Self::Done, Item::Loose(_)) => return true,
            (Self::NullOptionals, Item::Loose(loose)) => {
                loose.leave_out_nulls(diagnostics, |_, _| true);
                return true;
            }
            (Self::SnakeCaseKeys, Item::Loose(loose)) if loose.strays().any(may_be_snake_case) => {
                item.open(diagnostics);
            }
            _ => {}
        }
        let is_done = matches!(item, Item::Done);
        match (self, item.json_mut()) {
            (Self::SnakeCaseKeys, Some(json)) => rename_keys(json, shape, diagnostics),
            (Self::NullOptionals, Some(json)) => nulls::remove_all(json, shape, diagnostics),
            (Self::Done, _) if is_done => {
                diagnostics.warn(WarningKind::Done, "");
                return false;
            }
            _ => {}
        }
        true
    }
}

impl Middleware for Repair {
    fn process(
        &mut self,
        item: Item<'_>,
        diagnostics: &mut Diagnostics,
        next: &mut Next<'_>,
    ) -> Result<(), Error> {
        process_by_editing(self, item, diagnostics, next)
    }

    fn edit(&mut self, item: &mut Item<'_>, diagnostics: &mut Diagnostics) -> Option<bool> {
        Some(self.keeps(item, diagnostics))
    }
}

fn may_be_snake_case(stray: &Stray<'_>) -> bool {
    stray.is_unknown()
        && stray.key.contains('_')
        && unknown_member_hint(stray.key, record_of(stray)).is_some()
}

fn rename_keys(json: &mut Json, shape: Shape, diagnostics: &mut Diagnostics) {
    visit_records(json, shape, &Path::Root, &mut |record, object, path| {
        for member in record.members {
            rename_key(object, member.name, path, diagnostics);
        }
    });
    binary_parts::repair(json, shape, diagnostics);
}

/// Renames the snake_case form of `name`, and says whether there was one. Where both forms are
/// present the protocol's own wins, and enforcement strips the other.
pub(super) fn rename_key(
    object: &mut Object,
    name: &str,
    path: &Path<'_>,
    diagnostics: &mut Diagnostics,
) -> bool {
    if object.contains_key(name) {
        return false;
    }
    let snake_case = snake_case(name);
    let Some(value) = object.remove(&snake_case) else {
        return false;
    };
    object.insert(name, value);
    let key = Excerpt::new(&snake_case);
    diagnostics.warn(WarningKind::SnakeCaseKey { key }, path.key(&snake_case));
    true
}
