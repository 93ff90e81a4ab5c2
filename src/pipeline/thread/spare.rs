//! Removals leave room in arrays and objects that no weight accounts for. This gets rid of it.

use std::mem;

use crate::Json;
use crate::value::Object;

/// Unlike a clone, it has none of the original's spare room.
pub(super) fn tight_copy(json: &Json) -> Json {
    match json {
        Json::Array(array) => Json::Array(array.iter().map(tight_copy).collect()),
        Json::Object(object) => tight_object(object.iter().map(|(key, it)| (key, tight_copy(it)))),
        scalar => scalar.clone(),
    }
}

pub(super) fn tighten(json: &mut Json) {
    match json {
        Json::Array(array) => {
            // Some room stays, so that a queue is not moved by its next element.
            array.shrink_to(2 * array.len());
            array.iter_mut().for_each(tighten);
        }
        Json::Object(object) => {
            object.iter_mut().for_each(|(_, it)| tighten(it));
            *json = tight_object(mem::take(object));
        }
        _ => {}
    }
}

fn tight_object<K: Into<String>>(members: impl IntoIterator<Item = (K, Json)>) -> Json {
    let mut object = Object::from_iter(members);
    object.shrink_to_fit();
    object.into()
}
