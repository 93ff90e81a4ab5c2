//! The tuned lane for serde: a recorded tape straight to typed values. `None` means declined.
//!
//! All of this is `#[inline]`, so that only a crate that deserializes these types compiles it.

use std::borrow::Cow;

use crate::event::{Content, Count, NonEmpty, Pointer, RunAgentInput, Timestamp};
use crate::limits::Budget;
use crate::value::{Map, Taped, Value};

pub(super) trait FromTape: Sized {
    fn from_tape(value: Taped<'_>, budget: &mut Budget) -> Option<Self>;
}

/// The tag of a union's variant, wherever it comes in the object.
#[inline(always)]
pub(super) fn find_tag<'t>(object: Taped<'t>, name: &str) -> Option<&'t str> {
    object.members()?.find(|(key, _)| *key == name)?.1.as_str()
}

#[inline]
pub(super) fn non_null<'a>(value: Taped<'_>, budget: &mut Budget) -> Option<Value<'a>> {
    Value::from_tape(value, budget).filter(|value| !value.is_null())
}

impl FromTape for Box<RunAgentInput<'_>> {
    #[inline]
    fn from_tape(value: Taped<'_>, budget: &mut Budget) -> Option<Self> {
        FromTape::from_tape(value, budget).map(Box::new)
    }
}

impl<T: FromTape> FromTape for Vec<T> {
    fn from_tape(array: Taped<'_>, budget: &mut Budget) -> Option<Self> {
        // An element may turn out to be no `T` at all, so a long list has to earn its room.
        let mut elements = Vec::with_capacity(array.elements()?.take(256).count());
        for element in array.elements()? {
            budget.list_entry()?;
            elements.push(T::from_tape(element, budget)?);
        }
        Some(elements)
    }
}

impl<T: FromTape> FromTape for NonEmpty<T> {
    fn from_tape(array: Taped<'_>, budget: &mut Budget) -> Option<Self> {
        Self::new(Vec::from_tape(array, budget)?)
    }
}

macro_rules! leaves {
    ($($name:ty => |$value:ident, $budget:pat_param| $build:expr;)*) => {$(
        impl FromTape for $name {
            #[inline(always)]
            fn from_tape($value: Taped<'_>, $budget: &mut Budget) -> Option<Self> {
                $build
            }
        }
    )*};
}
leaves! {
    Cow<'_, str> => |value, _| Some(Cow::Owned(match value.as_str() {
        Some(text) => text.to_owned(),
        None => value.unquote()?,
    }));
    Pointer<'_> => |value, budget| Pointer::new(Cow::from_tape(value, budget)?).ok();
    bool => |value, _| value.as_bool();
    Timestamp => |value, _| Timestamp::new(value.as_integer()?);
    Count => |value, _| Count::new(value.as_integer()?.try_into().ok()?);
    Value<'_> => |value, budget| value.to_value(budget);
    Map<'_> => |value, budget| Value::from_tape(value, budget)?.try_into().ok();
    Content<'_> => |value, budget| match value.as_str() {
        Some(text) => Some(text.to_owned().into()),
        None => Vec::from_tape(value, budget).map(Content::Parts),
    };
}
