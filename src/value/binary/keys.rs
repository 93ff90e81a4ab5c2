//! The canonical order of an object's keys: array indices ascending, then the rest, none twice.

use crate::value::span::{self, Span};
use crate::value::text::join_digits;

/// JavaScript's largest array index. The official encoder inherits its order from that language.
const MAX_INDEX: u32 = u32::MAX - 1;

/// The [`rank`] of every key that is no array index.
pub(super) const NAME_RANK: u32 = u32::MAX;

/// Up to this many keys, a repeat is searched for at once. Larger objects are sorted at their end.
const SEARCHED_KEYS: usize = 32;

/// The key's value, if it is an array index.
#[inline(always)]
fn index(key: Key<'_>) -> Option<u32> {
    #[inline(never)]
    fn out_of_line(first: u64, second: u64, len: usize) -> Option<u32> {
        parse_index([first, second], len)
    }
    let [first, second] = key.words;
    ((first as u8).is_ascii_digit()).then(|| out_of_line(first, second, key.bytes.len()))?
}

/// Reads the first `len` bytes of `words` at once. Their number defeats the branch predictor.
#[inline(always)]
fn parse_index([first, second]: [u64; 2], len: usize) -> Option<u32> {
    let digits = |word: u64, len: usize| {
        let values = (word ^ u64::from_le_bytes([b'0'; 8])) << (64 - 8 * len);
        // Adding 0x76 carries into the top bit of each byte above 9.
        let others = (values.wrapping_add(0x7676_7676_7676_7676) | values) & 0x8080_8080_8080_8080;
        (others == 0).then(|| join_digits(values))
    };
    let index = match len {
        2.. if first as u8 == b'0' => return None,
        1..=8 => return Some(digits(first, len)? as u32),
        9 | 10 => digits(first, 8)? * [10, 100][len - 9] + digits(second, len - 8)?,
        _ => return None,
    };
    (index <= MAX_INDEX.into()).then_some(index as u32)
}

/// As [`rank`], for a loop that expects indices.
#[inline(always)]
pub(super) fn rank_of(key: Span<'_>) -> u32 {
    let word = match key.window() {
        Some(window) => u128::from_le_bytes(*window),
        None => key.as_word().unwrap_or(0),
    };
    parse_index([word as u64, (word >> 64) as u64], key.len()).unwrap_or(NAME_RANK)
}

/// Sorts by this, stably, to get the canonical order.
#[inline]
pub(super) fn rank(key: &(impl AsRef<[u8]> + ?Sized)) -> u32 {
    match key.as_ref() {
        key @ [b'0'..=b'9', ..] => index(Key::exact(key)).unwrap_or(NAME_RANK),
        _ => NAME_RANK,
    }
}

/// An object's key. A short one is also held as one number, to be compared and copied at once.
#[derive(Clone, Copy)]
pub(crate) struct Key<'k> {
    pub(crate) bytes: &'k [u8],
    /// Its bytes and then zeros, if it has at most 16. A `u128` would align a `Place` to 16 bytes,
    /// and the CPU stalls when it loads the tag that it has just stored in two halves.
    words: [u64; 2],
}

impl<'k> Key<'k> {
    #[inline(always)]
    pub(crate) fn new(key: Span<'k>) -> Self {
        let word = key.as_word().unwrap_or(0);
        Self {
            bytes: key.bytes(),
            words: [word as u64, (word >> 64) as u64],
        }
    }

    #[inline(always)]
    pub(crate) fn exact(key: &'k [u8]) -> Self {
        Self::new(Span::exact(key))
    }

    #[inline(always)]
    pub(crate) fn word(self) -> u128 {
        u128::from(self.words[0]) | u128::from(self.words[1]) << 64
    }

    /// Whether `word` holds it. An empty key is not short, as it has no field of its own.
    #[inline(always)]
    pub(super) fn is_short(self) -> bool {
        (1..=span::KEY).contains(&self.bytes.len())
    }
}

/// The fingerprints of the keys of every object that is open, outermost first.
pub(crate) type Prints = Vec<u64>;

/// Checks one object's keys as they come.
///
/// Keys are compared by fingerprint alone. A collision only declines the value, which then takes
/// the general lane, so neither the result nor the cost can be forced from outside.
pub(crate) struct KeyOrder {
    first_print: usize,
    /// One bit for each key so far, which rules out most searches.
    filter: u64,
    lowest_index: u32,
}

impl KeyOrder {
    #[inline(always)]
    pub(crate) fn open(prints: &Prints) -> Self {
        Self {
            first_print: prints.len(),
            filter: 0,
            lowest_index: 0,
        }
    }

    #[inline(always)]
    pub(crate) fn admit(&mut self, prints: &mut Prints, key: Key<'_>) -> Option<()> {
        if let Some(index) = index(key) {
            let ascends = index >= self.lowest_index;
            self.lowest_index = index + 1;
            return ascends.then_some(());
        }
        self.lowest_index = u32::MAX;
        let print = fingerprint(key);
        let bit = 1 << (print >> 58);
        if self.filter & bit != 0 {
            let earlier = &prints[self.first_print..];
            if earlier.len() < SEARCHED_KEYS && earlier.contains(&print) {
                return None;
            }
        }
        self.filter |= bit;
        prints.push(print);
        Some(())
    }

    #[inline(always)]
    pub(crate) fn close(self, prints: &mut Prints) -> Option<()> {
        let own = &mut prints[self.first_print..];
        let distinct = own.len() <= SEARCHED_KEYS || all_distinct(own);
        prints.truncate(self.first_print);
        distinct.then_some(())
    }
}

fn all_distinct(prints: &mut [u64]) -> bool {
    prints.sort_unstable();
    prints.windows(2).all(|pair| pair[0] != pair[1])
}

#[inline(always)]
fn fingerprint(key: Key<'_>) -> u64 {
    match key.bytes.len() {
        len @ ..=span::KEY => mix(len as u64, key.word()),
        _ => long_fingerprint(key.bytes),
    }
}

fn long_fingerprint(key: &[u8]) -> u64 {
    let words = key.as_chunks().0.iter().chain(key.last_chunk());
    words.fold(key.len() as u64, |state, word| {
        mix(state, u128::from_le_bytes(*word))
    })
}

#[inline(always)]
fn mix(state: u64, word: u128) -> u64 {
    let low = word as u64 ^ 0x9e37_79b9_7f4a_7c15;
    let high = (word >> 64) as u64 ^ state.rotate_left(56) ^ 0xd6e8_feb8_6659_fd93;
    let product = u128::from(low) * u128::from(high);
    product as u64 ^ (product >> 64) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_is_a_number_as_it_is_printed() {
        let numbers =
            (1..64).flat_map(|shift| [1_u64 << shift, (1 << shift) - 2, (1 << shift) / 3]);
        for number in numbers.chain([4_294_967_294, 4_294_967_295, 9_999_999_999]) {
            let expected = u32::try_from(number).unwrap_or(NAME_RANK);
            let text = number.to_string();
            assert_eq!(
                (
                    rank(&text),
                    rank_of(Span::new(
                        format!("{text}1234567890123456").as_bytes(),
                        text.len()
                    ))
                ),
                (expected, expected)
            );
            for other in ["0", "-", "/", ":", "é", "\0"] {
                let before = format!("{other}{text}");
                assert_eq!(
                    rank_of(Span::exact(before.as_bytes())),
                    NAME_RANK,
                    "{before}"
                );
                assert!(
                    other == "0" || rank(&format!("{text}{other}")) == NAME_RANK,
                    "{text}{other}"
                );
            }
        }
    }
}
