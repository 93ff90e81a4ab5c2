//! The general lane's last step: open JSON to typed values.

use std::borrow::Cow;

use crate::event::{Content, Count, NonEmpty, Pointer, Timestamp};
use crate::schema::{Record, Shape, conform};
use crate::value::{Json, Map, Object, Value};
use crate::{Diagnostics, Error, Limits};

pub(super) fn from_open<T: FromJson>(
    mut json: Json,
    shape: Shape,
    limits: &Limits,
    diagnostics: &mut Diagnostics,
) -> Result<Option<T>, Error> {
    if !conform(&mut json, shape, limits, diagnostics)? {
        return Ok(None);
    }
    let unfit = || {
        Error::invalid("a value that the types can hold", "another")
            .with_position(diagnostics.position())
    };
    T::from_conforming(json).map(Some).ok_or_else(unfit)
}

/// Built from JSON that conforms to the schema, which leaves no reason for `None`.
pub(super) trait FromJson: Sized {
    fn from_conforming(json: Json) -> Option<Self>;
}

pub(super) trait FromObject: Sized {
    fn from_object(object: Object) -> Option<Self>;
}

#[inline(never)]
pub(super) fn take_member<T: FromJson>(object: &mut Object, name: &str) -> Option<Option<T>> {
    match object.get_mut(name) {
        Some(json) => T::from_conforming(std::mem::take(json)).map(Some),
        None => Some(None),
    }
}

pub(super) fn extra_members<'a>(mut object: Object, record: &Record) -> Option<Option<Map<'a>>> {
    object.retain(|name, _| record.member(name).is_none());
    match object.is_empty() {
        true => Some(None),
        false => Map::from_conforming(object.into()).map(Some),
    }
}

impl<T: FromObject> FromJson for T {
    fn from_conforming(json: Json) -> Option<Self> {
        let Json::Object(object) = json else {
            return None;
        };
        T::from_object(object)
    }
}

impl<T: FromObject> FromObject for Box<T> {
    fn from_object(object: Object) -> Option<Self> {
        T::from_object(object).map(Box::new)
    }
}

impl<T: FromJson> FromJson for Vec<T> {
    fn from_conforming(json: Json) -> Option<Self> {
        let Json::Array(array) = json else {
            return None;
        };
        array.into_iter().map(T::from_conforming).collect()
    }
}

impl<T: FromJson> FromJson for NonEmpty<T> {
    fn from_conforming(json: Json) -> Option<Self> {
        Self::new(Vec::from_conforming(json)?)
    }
}

macro_rules! leaves {
    ($($name:ty => |$json:ident| $build:expr;)*) => {$(
        impl FromJson for $name {
            fn from_conforming($json: Json) -> Option<Self> {
                $build
            }
        }
    )*};
}
leaves! {
    Cow<'_, str> => |json| if let Json::String(text) = json { Some(text.into()) } else { None };
    Pointer<'_> => |json| Pointer::new(Cow::from_conforming(json)?).ok();
    bool => |json| json.as_bool();
    Timestamp => |json| Timestamp::new(json.as_number()?.as_i64()?);
    Count => |json| Count::new(json.as_number()?.as_u64()?);
    Value<'_> => |json| json.to_value(&Limits::UNBOUNDED).ok();
    Map<'_> => |json| Value::from_conforming(json)?.try_into().ok();
    Content<'_> => |json| match json {
        Json::String(text) => Some(text.into()),
        parts => Vec::from_conforming(parts).map(Content::Parts),
    };
}
