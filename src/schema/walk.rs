//! Finds the protocol's own objects in open JSON, and never looks into open data.

use super::{Record, Shape};
use crate::report::Path;
use crate::value::{Json, Object};

/// Calls `visit` on each object that `shape` gives a record, parents first. Whatever does not fit
/// the shape is passed over, for enforcement to judge.
pub(crate) fn visit_records(
    json: &mut Json,
    shape: Shape,
    path: &Path<'_>,
    visit: &mut dyn FnMut(&'static Record, &mut Object, &Path<'_>),
) {
    match (shape, json) {
        (Shape::Union(union), json) => {
            if let Some((_, record)) = union.variant_of(json) {
                visit_records(json, Shape::Record(record), path, visit);
            }
        }
        (Shape::Record(record), Json::Object(object)) => {
            visit(record, object, path);
            for member in record.members {
                if let Some(value) = object.get_mut(member.name) {
                    visit_records(value, member.shape, &path.key(member.name), visit);
                }
            }
        }
        (Shape::List { item, .. } | Shape::Content(item), Json::Array(array)) => {
            for (index, element) in array.iter_mut().enumerate() {
                visit_records(element, *item, &path.index(index), visit);
            }
        }
        _ => {}
    }
}
