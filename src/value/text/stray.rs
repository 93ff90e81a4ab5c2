//! Members that the tuned lane passes over and notes: nulls in optional members, and unknown ones.

use std::fmt::Write;

use super::Scanner;

/// An event with more distinct strays is left to the general lane. So a set of them fits a `u32`,
/// and a search among them is short.
const MAX_STRAYS: usize = 32;

/// A member of a record, by the record's place among the schema's records and its own in the record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct MemberId(u16);

impl MemberId {
    const UNKNOWN: u8 = u8::MAX;

    pub(crate) const fn new(record: u8, member: u8) -> Self {
        Self(u16::from_be_bytes([record, member]))
    }
}

/// A stray member, with all its repeats in the elements of a list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Stray<'a> {
    id: MemberId,
    pub(crate) key: &'a str,
    /// The JSON Pointer of the first object that has it.
    pub(crate) within: &'a str,
    pub(crate) is_null: bool,
    pub(crate) count: u32,
    /// Where it stood last, which tells a key that one object repeats.
    offset: usize,
}

impl Stray<'_> {
    #[inline]
    pub(crate) fn record_index(&self) -> usize {
        self.id.0.to_be_bytes()[0].into()
    }

    /// If not, it is a null in an optional member.
    #[inline]
    pub(crate) fn is_unknown(&self) -> bool {
        self.id.0.to_be_bytes()[1] == MemberId::UNKNOWN
    }
}

/// Strays are kept in the arena, so a scanner without one declines them. `object` is the offset at
/// which the current object began. A key that it repeats is declined, as only its last value counts.
impl<'a> Scanner<'a, '_> {
    #[inline(always)]
    pub(crate) fn strays(&self) -> &[Stray<'a>] {
        &self.strays[..self.stray_count]
    }

    #[inline(always)]
    pub(crate) fn take_strays(&mut self) -> &'a [Stray<'a>] {
        match std::mem::take(&mut self.stray_count) {
            0 => &[],
            count => &std::mem::take(&mut self.strays)[..count],
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn is_at_null(&mut self) -> bool {
        self.peek() == Some(b'n')
    }

    /// Passes the null of the optional member `key`.
    #[inline(never)]
    pub(crate) fn null(&mut self, id: MemberId, key: &'static str, object: usize) -> Option<()> {
        self.eat_exactly(b"null").then_some(())?;
        self.budget.value()?;
        let known = self.strays().iter().position(|stray| stray.id == id);
        self.note(known, id, key, true, object)
    }

    /// Passes the value of a member that the record does not have.
    #[inline(never)]
    pub(crate) fn unknown(&mut self, record: u8, key: &'a str, object: usize) -> Option<()> {
        let (id, is_null) = (MemberId::new(record, MemberId::UNKNOWN), self.is_at_null());
        self.pass_value()?;
        let mut known = None;
        for (index, stray) in self.strays().iter().enumerate() {
            if stray.id == id && stray.key == key {
                (stray.offset < object).then_some(())?;
                known = known.or((stray.is_null == is_null).then_some(index));
            }
        }
        self.note(known, id, key, is_null, object)
    }

    /// Whether the optional member has been null in the current object.
    #[inline(always)]
    pub(crate) fn was_null(&self, id: MemberId, object: usize) -> bool {
        (self.strays().iter()).any(|stray| stray.id == id && stray.offset >= object)
    }

    #[inline(always)]
    fn note(
        &mut self,
        known: Option<usize>,
        id: MemberId,
        key: &'a str,
        is_null: bool,
        object: usize,
    ) -> Option<()> {
        let offset = self.at;
        if let Some(stray) = known.and_then(|index| self.strays.get_mut(index)) {
            stray.count += 1;
            return (std::mem::replace(&mut stray.offset, offset) < object).then_some(());
        }
        let (earlier, arena) = (&*self.strays, self.arena?);
        (self.stray_count < MAX_STRAYS).then_some(())?;
        let new = Stray {
            id,
            key,
            within: "",
            is_null,
            count: 1,
            offset,
        };
        if self.stray_count == self.strays.len() {
            let grown = |index| earlier.get(index).copied().unwrap_or(new);
            self.strays = arena.alloc_slice_fill_with((4 * earlier.len()).max(2), grown);
        }
        self.strays[self.stray_count] = new;
        self.stray_count += 1;
        Some(())
    }

    /// Reads a member or an element, and puts `step` before the path of each stray that is new in it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn inside<T>(&mut self, step: Step, scan: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.stray_count;
        let scanned = scan(self);
        if self.stray_count > before {
            self.add_step(before, step);
        }
        scanned
    }

    #[cold]
    #[inline(never)]
    fn add_step(&mut self, first: usize, step: Step) {
        let Some(arena) = self.arena else { return };
        for stray in &mut self.strays[first..self.stray_count] {
            let mut path =
                bumpalo::collections::String::with_capacity_in(24 + stray.within.len(), arena);
            path.push('/');
            match step {
                Step::Key(key) => path.push_str(key),
                Step::Index(index) => _ = write!(path, "{index}"),
            }
            path.push_str(stray.within);
            stray.within = path.into_bump_str();
        }
    }
}

/// One step of a path. The schema's keys need no escapes.
#[derive(Clone, Copy)]
pub(crate) enum Step {
    Key(&'static str),
    Index(usize),
}
