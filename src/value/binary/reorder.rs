//! Makes canonical a value whose only fault is the order of its keys, or a repeated key.

use std::collections::HashMap;

use super::{ARRAY, Builder, Items, Key, KeyOrder, Members, Node, OBJECT, Place, Prints, keys};
use crate::value::Value;

pub(crate) fn reorder(value: &[u8]) -> Value<'static> {
    let mut builder = Builder::default();
    copy(Node::of(value), Place::Root, &mut builder, &mut Vec::new());
    builder.into_value()
}

fn copy(node: Node<'_>, place: Place<'_>, builder: &mut Builder, prints: &mut Prints) {
    match node {
        Node::Array(bytes) => {
            let array = builder.open(place, ARRAY);
            Items(bytes).for_each(|item| copy(item, Place::Item, builder, prints));
            builder.close(array);
        }
        Node::Object(bytes) => {
            let object = builder.open(place, OBJECT);
            let is_canonical = has_canonical_keys(Members(bytes), prints);
            let copy_member =
                |(key, value)| copy(value, Place::Member(Key::exact(key)), builder, prints);
            match is_canonical {
                true => Members(bytes).for_each(copy_member),
                false => ordered(Members(bytes)).into_iter().for_each(copy_member),
            }
            builder.close(object);
        }
        scalar => builder.add(place, scalar),
    }
}

fn has_canonical_keys(mut members: Members<'_>, prints: &mut Prints) -> bool {
    let mut order = KeyOrder::open(prints);
    let is_ordered = members.all(|(key, _)| order.admit(prints, Key::exact(key)).is_some());
    order.close(prints).is_some() && is_ordered
}

/// As in JavaScript, a repeated key keeps its first place and takes its last value.
fn ordered(members: Members<'_>) -> Vec<(&[u8], Node<'_>)> {
    let (mut ordered, mut places) = (Vec::new(), HashMap::new());
    for (key, value) in members {
        let place = *places.entry(key).or_insert(ordered.len());
        match ordered.get_mut(place) {
            Some(earlier) => *earlier = (key, value),
            None => ordered.push((key, value)),
        }
    }
    ordered.sort_by_cached_key(|(key, _)| keys::rank(key));
    ordered
}
