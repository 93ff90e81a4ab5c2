//! JSON text that passes through serde unread, as serde_json's `RawValue` does.
//!
//! serde_json makes a double of an integer beyond 64 bits before any visitor sees it. So where the
//! format is serde_json, we ask for the text and read that. Other formats are never asked, since
//! some would take the request for a part of the data.

use std::any::type_name;

use serde::de::Visitor;
use serde::de::value::MapDeserializer;
use serde::ser::SerializeStruct;
use serde::{Deserializer, Serializer};

use crate::Error;

/// The name of the struct, and of its only field, as which a `RawValue` travels.
pub(super) const NAME: &str = "$serde_json::private::RawValue";

/// Whether to ask this format for its text. A tree of serde_json's has nothing more to give by that.
#[inline(always)]
pub(super) fn is_given_by<'de, D: Deserializer<'de>>() -> bool {
    let is_tree = is::<D, serde_json::Value>() || is::<D, &serde_json::Value>();
    is::<D::Error, Error>() || (is::<D::Error, serde_json::Error>() && !is_tree)
}

/// Whether this format writes such text as it is.
pub(super) fn is_kept_by<S: Serializer>() -> bool {
    is::<S::Ok, ()>() && (is::<S::Error, Error>() || is::<S::Error, serde_json::Error>())
}

/// `TypeId` is only for types that are known to be `'static`. The compiler folds this too.
#[inline(always)]
fn is<A, B>() -> bool {
    type_name::<A>() == type_name::<B>()
}

pub(super) fn serialize<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    let mut raw = serializer.serialize_struct(NAME, 1)?;
    raw.serialize_field(NAME, text)?;
    raw.end()
}

/// Answers a request for the text.
pub(super) fn visit<'de, V: Visitor<'de>>(text: String, visitor: V) -> Result<V::Value, Error> {
    visitor.visit_map(MapDeserializer::new([(NAME, text)].into_iter()))
}
