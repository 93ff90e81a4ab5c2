//! JSON numbers, correctly rounded.

use crate::value::MAX_SAFE_INTEGER;

/// The powers of ten that a double holds exactly, as far as the fast path needs them.
const POWERS_OF_TEN: [f64; 19] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16,
    1e17, 1e18,
];

/// More digits than this may overflow the accumulator.
const EXACT_DIGITS: usize = 19;

pub(super) struct Literal {
    /// Infinite if the literal is too large.
    pub value: f64,
    /// The offset just past it.
    pub end: usize,
    /// Whether it is all digits, and beyond the range in which doubles hold every integer.
    pub is_big_integer: bool,
}

/// Reads the number that starts at `start`.
#[inline(always)]
pub(super) fn literal(text: &str, start: usize) -> Option<Literal> {
    let bytes = text.as_bytes();
    let negative = bytes.get(start) == Some(&b'-');
    let whole_start = start + usize::from(negative);
    let (mut mantissa, mut end) = digits(bytes, whole_start, 0)?;
    let whole_digits = end - whole_start;
    if whole_digits > 1 && bytes[whole_start] == b'0' {
        return None;
    }
    let mut decimals = 0;
    if bytes.get(end) == Some(&b'.') {
        let point = end;
        (mantissa, end) = digits(bytes, point + 1, mantissa)?;
        decimals = end - point - 1;
    }
    let has_exponent = matches!(bytes.get(end), Some(b'e' | b'E'));
    if !has_exponent
        && whole_digits + decimals <= EXACT_DIGITS
        && mantissa <= MAX_SAFE_INTEGER as u64
    {
        // Both operands are exact, so the one rounding of the division is the right one.
        let size = mantissa as i64 as f64 / POWERS_OF_TEN[decimals];
        let value = if negative { -size } else { size };
        return Some(Literal {
            value,
            end,
            is_big_integer: false,
        });
    }
    if has_exponent {
        let sign = usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-')));
        (_, end) = digits(bytes, end + 1 + sign, 0)?;
    }
    let value = text.get(start..end)?.parse().ok()?;
    Some(Literal {
        value,
        end,
        is_big_integer: !has_exponent && decimals == 0,
    })
}

/// Appends one or more digits to `sum`, which wraps.
#[inline(always)]
fn digits(bytes: &[u8], start: usize, mut sum: u64) -> Option<(u64, usize)> {
    let mut end = start;
    while let Some(digit @ b'0'..=b'9') = bytes.get(end) {
        sum = sum.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
        end += 1;
    }
    (end > start).then_some((sum, end))
}
