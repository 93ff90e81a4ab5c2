//! The two kinds of index that a history keeps.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hasher, RandomState};

use hashbrown::HashTable;

/// A hash table whose keys are held elsewhere. Each call says how to recognise the wanted entry.
#[derive(Clone, Debug)]
pub(super) struct Index<T> {
    /// An entry keeps its hash, so that the table can grow without the keys.
    table: HashTable<(u64, T)>,
    hasher: RandomState,
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self {
            table: HashTable::new(),
            hasher: RandomState::new(),
        }
    }
}

impl<T> Index<T> {
    pub fn reserve(&mut self, additional: usize) {
        self.table.reserve(additional, |it| it.0);
    }

    pub fn get(&self, key: &[&str], is_wanted: impl Fn(&T) -> bool) -> Option<&T> {
        if self.table.is_empty() {
            return None;
        }
        let hash = self.hash(key);
        Some(&self.table.find(hash, |it| is_wanted(&it.1))?.1)
    }

    pub fn get_mut(&mut self, key: &[&str], is_wanted: impl Fn(&T) -> bool) -> Option<&mut T> {
        let hash = self.hash(key);
        Some(&mut self.table.find_mut(hash, |it| is_wanted(&it.1))?.1)
    }

    /// The wanted entry, which is `value` if there was none.
    pub fn or_insert(&mut self, key: &[&str], is_wanted: impl Fn(&T) -> bool, value: T) -> &mut T {
        let hash = self.hash(key);
        let entry = (self.table).entry(hash, |it| it.0 == hash && is_wanted(&it.1), |it| it.0);
        &mut entry.or_insert((hash, value)).into_mut().1
    }

    pub fn remove(&mut self, key: &[&str], is_wanted: impl Fn(&T) -> bool) -> Option<T> {
        if self.table.is_empty() {
            return None;
        }
        let hash = self.hash(key);
        let entry = self.table.find_entry(hash, |it| is_wanted(&it.1)).ok()?;
        Some(entry.remove().0.1)
    }

    /// `Hash` would end each string with a byte of its own, which costs half as much again.
    #[inline]
    fn hash(&self, key: &[&str]) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        for (index, part) in key.iter().enumerate() {
            if index > 0 {
                hasher.write_u8(0xff);
            }
            hasher.write(part.as_bytes());
        }
        hasher.finish()
    }
}

/// An ordered set of indices that are mostly neighbours, as one bit each. No word is zero.
#[derive(Clone, Debug, Default)]
pub(super) struct IndexSet(BTreeMap<usize, u64>);

impl IndexSet {
    pub fn insert(&mut self, index: usize) {
        let (word, bit) = (index / 64, 1 << (index % 64));
        match self.0.last_entry().filter(|last| *last.key() == word) {
            Some(mut last) => *last.get_mut() |= bit,
            None => *self.0.entry(word).or_default() |= bit,
        }
    }

    pub fn remove(&mut self, index: usize) {
        if let Some(bits) = self.0.get_mut(&(index / 64)) {
            *bits &= !(1 << (index % 64));
            if *bits == 0 {
                self.0.remove(&(index / 64));
            }
        }
    }

    /// The lowest index that is `start` or more.
    pub fn first_from(&self, start: usize) -> Option<usize> {
        self.0.range(start / 64..).find_map(|(word, bits)| {
            let bits = bits & (u64::MAX << start.saturating_sub(word * 64));
            (bits != 0).then(|| word * 64 + bits.trailing_zeros() as usize)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_set_of_bits_agrees_with_a_set_of_numbers() {
        let (mut bits, mut numbers) = (IndexSet::default(), BTreeSet::new());
        for index in (0..400).map(|step| step * step % 331) {
            match numbers.insert(index) {
                true => bits.insert(index),
                false => drop((numbers.remove(&index), bits.remove(index))),
            }
            for start in 0..340 {
                assert_eq!(
                    bits.first_from(start),
                    numbers.range(start..).next().copied()
                );
            }
        }
    }
}
