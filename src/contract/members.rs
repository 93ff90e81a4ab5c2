//! Builds JSON objects from their members.

use crate::Json;

pub(super) fn object<'k>(members: impl IntoIterator<Item = (&'k str, Json)>) -> Json {
    Json::Object(members.into_iter().collect())
}

/// An object of the members that have a value.
pub(super) fn present<'k>(members: impl IntoIterator<Item = (&'k str, Option<Json>)>) -> Json {
    object(members.into_iter().filter_map(|(key, it)| Some((key, it?))))
}
