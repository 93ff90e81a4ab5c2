//! Makes canonical a value whose only fault is the order of its keys, or a repeated key.

use std::collections::HashMap;

use super::{ARRAY, Builder, Items, Key, KeyOrder, Members, Node, OBJECT, Place, Prints, keys};
use crate::value::Value;
use crate::value::span::Span;
use crate::varint;

/// Most members fit this, and are copied with no branch on their length.
const WINDOW: usize = 32;

/// Up to this many are sorted by comparing them.
const FEW_MEMBERS: usize = 1 << 10;

/// Looks only at the objects that are up to `depth` levels deep, where the outermost is at level 1.
pub(crate) fn reorder(value: &Value<'_>, depth: usize) -> Value<'static> {
    let whole = value.as_bytes();
    let mut sorter = Sorter {
        whole,
        out: Vec::with_capacity(whole.len() + WINDOW),
        members: Vec::with_capacity((whole.len() / 16).min(1 << 16)),
        prints: Prints::new(),
    };
    if sorter.value(whole, whole, depth).is_some() {
        return Value::new(sorter.out, value.has_long_integer());
    }
    let mut builder = Builder::default();
    rebuild(value.node(), Place::Root, &mut builder);
    builder.into_value()
}

/// Copies members in their right order. No length changes by that, so it gives up at a repeated key.
struct Sorter<'v> {
    whole: &'v [u8],
    out: Vec<u8>,
    /// Those of every object that is open, each as its key's rank and then its offset.
    members: Vec<u64>,
    prints: Prints,
}

impl<'v> Sorter<'v> {
    /// Copies an item or a member, which ends in `value`.
    #[inline(always)]
    fn value(&mut self, field: &'v [u8], value: &'v [u8], depth: usize) -> Option<()> {
        if depth > 0 && matches!(value.first(), Some(&ARRAY | &OBJECT)) {
            return self.container(field, Node::of(value), depth - 1);
        }
        Span::within(self.whole, field).append_to::<WINDOW>(&mut self.out);
        Some(())
    }

    fn container(&mut self, field: &'v [u8], node: Node<'v>, depth: usize) -> Option<()> {
        let (Node::Array(content) | Node::Object(content)) = node else {
            return None;
        };
        (self.out).extend_from_slice(&field[..field.len() - content.len()]);
        if let Node::Object(_) = node {
            return self.object(content, depth);
        }
        let (mut items, mut rest) = (Items(content), content);
        while let Some(value) = items.next_encoded() {
            self.value(rest.split_off(..rest.len() - items.0.len())?, value, depth)?;
        }
        Some(())
    }

    fn object(&mut self, content: &'v [u8], depth: usize) -> Option<()> {
        let start = self.members.len();
        self.list_members(content)?;
        let members = &mut self.members[start..];
        sort(members);
        let ranks = |pair: &[u64]| ((pair[0] >> 32) as u32, (pair[1] >> 32) as u32);
        if (members.windows(2).map(ranks)).any(|(one, next)| one == next && one != keys::NAME_RANK)
        {
            return None;
        }
        if depth == 0 {
            copy_members(content, members, &mut self.out)?;
        } else {
            for index in start..self.members.len() {
                let onward = &content[self.members[index] as u32 as usize..];
                let mut members = Members(onward);
                let (_, value) = members.next_encoded()?;
                self.value(&onward[..onward.len() - members.0.len()], value, depth)?;
            }
        }
        self.members.truncate(start);
        Some(())
    }

    #[inline(never)]
    fn list_members(&mut self, content: &'v [u8]) -> Option<()> {
        u32::try_from(content.len()).ok()?;
        let (mut members, mut offset) = (Members(content), 0);
        let mut names = KeyOrder::open(&self.prints);
        while let Some((key, _)) = members.next_encoded() {
            let key = Span::within(content, key);
            let rank = keys::rank_of(key);
            if rank == keys::NAME_RANK {
                names.admit(&mut self.prints, Key::new(key))?;
            }
            self.members.push(u64::from(rank) << 32 | offset as u64);
            offset = content.len() - members.0.len();
        }
        names.close(&mut self.prints)
    }
}

#[inline(never)]
fn copy_members(content: &[u8], members: &[u64], out: &mut Vec<u8>) -> Option<()> {
    let start = out.len();
    out.resize(start + content.len() + WINDOW, 0);
    let mut room = &mut out[start..];
    for &member in members {
        let onward = content.get(member as u32 as usize..)?;
        let len = match (onward.first_chunk::<WINDOW>(), room.first_chunk_mut()) {
            (Some(window), Some(room)) if usize::from(window[1]) <= WINDOW - 2 => {
                *room = *window;
                2 + usize::from(window[1])
            }
            _ => {
                let len = onward.len() - varint::take_delimited(onward.get(1..)?)?.1.len();
                room[..len].copy_from_slice(&onward[..len]);
                len
            }
        };
        room = &mut room[len..];
    }
    out.truncate(start + content.len());
    Some(())
}

/// A radix sort, which is stable, needs only the ranks: the offsets ascend already.
fn sort(members: &mut [u64]) {
    const BITS: u32 = 11;
    if members.len() <= FEW_MEMBERS {
        return members.sort_unstable();
    }
    let differing = members.iter().fold(0, |bits, it| bits | (it ^ members[0]));
    let mut spare = vec![0; members.len()];
    let (mut from, mut to, mut is_in_spare) = (members, &mut spare[..], false);
    for shift in [32, 32 + BITS, 32 + 2 * BITS] {
        let digit = |member: u64| (member >> shift) as usize % (1 << BITS);
        if digit(differing) == 0 {
            continue;
        }
        let mut places = vec![0_u32; 1 << BITS];
        from.iter().for_each(|&it| places[digit(it)] += 1);
        places
            .iter_mut()
            .fold(0, |sum, count| sum + std::mem::replace(count, sum));
        for &member in &*from {
            let place = &mut places[digit(member)];
            to[*place as usize] = member;
            *place += 1;
        }
        (from, to, is_in_spare) = (to, from, !is_in_spare);
    }
    if is_in_spare {
        to.copy_from_slice(from);
    }
}

fn rebuild(node: Node<'_>, place: Place<'_>, builder: &mut Builder) {
    match node {
        Node::Array(bytes) => {
            let array = builder.open(place, ARRAY);
            Items(bytes).for_each(|item| rebuild(item, Place::Item, builder));
            builder.close(array);
        }
        Node::Object(bytes) => {
            let object = builder.open(place, OBJECT);
            for (key, value) in ordered(Members(bytes)) {
                rebuild(value, Place::Member(Key::exact(key)), builder);
            }
            builder.close(object);
        }
        scalar => builder.add(place, scalar),
    }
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
