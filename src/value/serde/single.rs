//! An `f32` in an open value, which holds only doubles.
//!
//! It stands for its shortest decimal, as in JSON, so that 0.1 does not become 0.10000000149011612.

/// A double holds each of these exactly.
const POWERS_OF_TEN: [f64; 23] = {
    let mut powers = [1.0; 23];
    let mut index = 1;
    while index < powers.len() {
        powers[index] = powers[index - 1] * 10.0;
        index += 1;
    }
    powers
};

/// Far more than the rounding errors of [`by_scaling`], which are below 10^-7.
const MARGIN: f64 = 1e-6;

/// The double nearest to the shortest decimal of `value`, which must be finite.
#[inline]
pub(super) fn widen(value: f32) -> f64 {
    by_scaling(value).unwrap_or_else(|| by_text(value))
}

/// The `f32` nearest to the shortest decimal of `value`.
#[inline]
pub(super) fn narrow(value: f64) -> f32 {
    let nearest = value as f32;
    // Only halfway between two `f32` does it matter on which side of the double its decimal lies.
    match value.to_bits().trailing_zeros() >= 28 && f64::from(nearest) != value {
        true => (zmij::Buffer::new().format(value).parse()).unwrap_or(nearest),
        false => nearest,
    }
}

#[inline(never)]
fn by_text(value: f32) -> f64 {
    (zmij::Buffer::new().format(value).parse()).unwrap_or(value.into())
}

/// Finds the decimal without printing it, from about 10^-15 to 10^7, unless the choice is close.
///
/// The value is scaled by the power of ten that puts the gap to the next `f32` between 1 and 10. At
/// most one multiple of ten is then within half that gap, and is the shortest decimal if there is
/// one. Otherwise the nearest integer is.
#[inline(always)]
fn by_scaling(value: f32) -> Option<f64> {
    let bits = value.to_bits();
    // The gap is 2^-shift.
    let shift = 150_u32.checked_sub((bits >> 23) & 0xff)?;
    // 1233 / 4096 is the decimal logarithm of 2.
    let Some(scale) = POWERS_OF_TEN.get((shift as usize * 1233).div_ceil(4096)) else {
        return (value == 0.0).then_some(value.into());
    };
    let scaled = f64::from(value) * scale;
    let half_gap = f64::from_bits(u64::from(1022 - shift) << 52) * scale;
    let (tens, ones) = (round(scaled * 0.1) * 10.0, round(scaled));
    let distance = (tens - scaled).abs();
    let digits = if distance < half_gap { tens } else { ones };
    // Below a power of two the gap is half as wide, so there only the value itself is sure.
    let is_sure = ((distance - half_gap).abs() > MARGIN)
        & ((digits - scaled).abs() - 0.5).abs().gt(&MARGIN)
        & ((bits << 9 != 0) | (distance == 0.0));
    is_sure.then_some(digits / scale)
}

/// The nearest integer, with no call: the sum has no bits left for a fraction.
#[inline(always)]
fn round(value: f64) -> f64 {
    const LARGE: f64 = (3_u64 << 51) as f64;
    (value + LARGE) - LARGE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_f32_becomes_its_decimal_and_comes_back() {
        let spread = (0..=u32::MAX).step_by(19_997);
        let near_powers = (1..255 << 1).flat_map(|it| [-1, 0, 1].map(|step| (it << 23_u32) + step));
        let short = (0..2_000_u16).map(|it| (f32::from(it) / 100.0).to_bits());
        let bits = spread
            .chain(near_powers.map(|it: i64| it as u32))
            .chain(short);
        for value in bits.map(f32::from_bits).filter(|it| it.is_finite()) {
            assert_eq!(
                widen(value).to_bits(),
                by_text(value).to_bits(),
                "{value:e}"
            );
            assert_eq!(narrow(widen(value)).to_bits(), value.to_bits(), "{value:e}");
        }
    }
}
