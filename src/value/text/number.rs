//! JSON numbers, correctly rounded.

use crate::value::number::MAX_EXACT_INTEGER;

/// More digits than this may overflow the accumulator.
const EXACT_DIGITS: usize = 19;

/// A double holds each of these exactly too.
const POWERS_OF_TEN: [i64; EXACT_DIGITS] = {
    let mut powers = [1; EXACT_DIGITS];
    let mut index = 1;
    while index < EXACT_DIGITS {
        powers[index] = powers[index - 1] * 10;
        index += 1;
    }
    powers
};

const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

pub(super) struct Literal {
    /// `None` for an integer beyond ±2^53. Infinite if any other literal is too large.
    pub value: Option<f64>,
    /// The offset just past it.
    pub end: usize,
}

/// Reads the number that starts at `start`.
#[inline(always)]
pub(super) fn literal(text: &str, start: usize) -> Option<Literal> {
    let bytes = text.as_bytes();
    let negative = bytes.get(start) == Some(&b'-');
    let whole_start = start + usize::from(negative);
    let (mut mantissa, mut end) = digits(bytes, whole_start, 0)?;
    let whole_digits = end - whole_start;
    if (whole_digits > 1) & (bytes[whole_start] == b'0') {
        return None;
    }
    let mut decimals = 0;
    if bytes.get(end) == Some(&b'.') {
        let point = end;
        (mantissa, end) = digits(bytes, point + 1, mantissa)?;
        decimals = end - point - 1;
    }
    let has_exponent = matches!(bytes.get(end), Some(b'e' | b'E'));
    if !has_exponent && whole_digits + decimals <= EXACT_DIGITS && mantissa <= MAX_EXACT_INTEGER {
        // Both operands are exact, so the one rounding of the division is the right one.
        let size = mantissa as i64 as f64 / POWERS_OF_TEN[decimals] as f64;
        let value = if negative { -size } else { size };
        return Some(Literal {
            value: Some(value),
            end,
        });
    }
    if has_exponent {
        let sign = usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-')));
        (_, end) = digits(bytes, end + 1 + sign, 0)?;
    }
    let value = match has_exponent || decimals > 0 {
        true => Some(text.get(start..end)?.parse().ok()?),
        false => None,
    };
    Some(Literal { value, end })
}

/// Reads a number of at most 15 digits that has no sign, fraction or exponent, and gives its end.
#[inline(always)]
pub(super) fn small_integer(bytes: &[u8], start: usize) -> Option<(i64, usize)> {
    let (value, end) = digits(bytes, start, 0)?;
    let is_whole = !matches!(bytes.get(end), Some(b'.' | b'e' | b'E'));
    (is_whole && end - start <= 15 && bytes[start] != b'0').then_some((value.cast_signed(), end))
}

/// Appends one or more digits to `sum`, which wraps.
#[inline(always)]
fn digits(bytes: &[u8], start: usize, mut sum: u64) -> Option<(u64, usize)> {
    let mut end = start;
    loop {
        let rest = bytes.get(end..)?;
        let word = rest
            .first_chunk()
            .map_or_else(|| last_word(rest), |word| u64::from_le_bytes(*word));
        let (value, count) = leading_digits(word);
        sum = sum
            .wrapping_mul(POWERS_OF_TEN[count].cast_unsigned())
            .wrapping_add(value);
        end += count;
        if count < 8 {
            return (end > start).then_some((sum, end));
        }
    }
}

#[inline(never)]
fn last_word(rest: &[u8]) -> u64 {
    crate::value::span::padded(rest) as u64
}

/// The value and the number of the digits that eight bytes start with.
#[inline(always)]
fn leading_digits(word: u64) -> (u64, usize) {
    let values = word ^ ZEROS;
    // Adding 0x76 carries into the top bit of each byte above 9.
    let others = (values.wrapping_add(0x7676_7676_7676_7676) | values) & 0x8080_8080_8080_8080;
    let count = others.trailing_zeros() / 8;
    (
        join_digits(values.unbounded_shl(64 - 8 * count)),
        count as usize,
    )
}

/// The number whose eight digits are these bytes, the most significant first.
#[inline(always)]
pub(crate) fn join_digits(mut value: u64) -> u64 {
    // Neighbours are joined into pairs, then fours, then the whole.
    value = (value.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    value = (value.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    value.wrapping_mul(10_000 << 32 | 1) >> 32
}

/// The eight digits of a number below 10^8, and how many zeros are in front (at most seven).
#[inline(always)]
pub(crate) fn eight_digits(number: u64) -> (u64, u32) {
    // Each step halves every group: a multiplication and a shift divide them all at once.
    let fours = (number / 10_000) | (number % 10_000) << 32;
    let high = ((fours * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let pairs = high | (fours - high * 100) << 16;
    let tens = ((pairs * 103) >> 10) & 0x000f_000f_000f_000f;
    let values = tens | (pairs - tens * 10) << 8;
    (values | ZEROS, (values | 1 << 56).trailing_zeros() / 8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_agree_with_the_standard_library() {
        let numbers = (0..10_000).flat_map(|low| [low, low * 10_000, low * 10_001]);
        for number in numbers {
            let text = number.to_string();
            let (word, zeros) = eight_digits(number);
            assert_eq!(&word.to_le_bytes()[zeros as usize..], text.as_bytes());
            for after in ["", ",", "/12345678", ":12345678", "é1234567"] {
                assert_eq!(
                    digits((text.clone() + after).as_bytes(), 0, 0),
                    Some((number, text.len()))
                );
            }
        }
    }
}
