use std::fmt;

use super::binary::Node;
use super::text::print;

/// Up to here, a double holds every integer and no two share one.
pub(crate) const MAX_SAFE_INTEGER: i64 = (1 << 53) - 1;

/// A double holds this one too. An integer beyond it is *long*, and is kept as its digits.
pub(crate) const MAX_EXACT_INTEGER: u64 = 1 << 53;

/// The digits of the largest double, and a sign.
const MAX_DOUBLE_LEN: usize = f64::MAX_10_EXP as usize + 2;

/// The double nearest to a long integer, if that is the integer itself.
pub(crate) fn exact_double(digits: &str) -> Option<f64> {
    // A peer can have one huge integer compared again and again, so it must not be read each time.
    (digits.len() <= MAX_DOUBLE_LEN).then_some(())?;
    (digits.parse().ok()).filter(|double: &f64| format!("{double:.0}") == digits)
}

/// A finite JSON number. An integer keeps all its digits, however many they are.
#[derive(Clone)]
pub struct Number(Repr);

#[derive(Clone)]
enum Repr {
    Double(f64),
    /// An integer beyond ±2^53.
    Digits(Box<str>),
    /// A double, and the text that it was read from and is to be printed as.
    Written(Box<(f64, String)>),
}

impl Number {
    /// `None` for NaN and the infinities, which JSON does not have.
    pub fn from_f64(value: f64) -> Option<Self> {
        value.is_finite().then_some(Self(Repr::Double(value)))
    }

    /// The nearest double. It is infinite for an integer of over 308 digits.
    pub fn as_f64(&self) -> f64 {
        match &self.0 {
            Repr::Double(value) => *value,
            Repr::Written(written) => written.0,
            Repr::Digits(digits) => digits.parse().unwrap_or_default(),
        }
    }

    /// The number, if it is whole and fits.
    pub fn as_i64(&self) -> Option<i64> {
        self.as_i128()?.try_into().ok()
    }

    /// The number, if it is whole and fits.
    pub fn as_u64(&self) -> Option<u64> {
        self.as_i128()?.try_into().ok()
    }

    fn as_i128(&self) -> Option<i128> {
        if let Some(digits) = self.digits() {
            return digits.parse().ok();
        }
        let value = self.as_f64();
        (value.fract() == 0.0 && value.abs() < i128::MAX as f64).then_some(value as i128)
    }

    /// `value` must be finite.
    pub(crate) fn finite(value: f64) -> Self {
        Self(Repr::Double(value))
    }

    /// `digits` must be an integer beyond ±2^53.
    pub(crate) fn from_digits(digits: &str) -> Self {
        Self(Repr::Digits(digits.into()))
    }

    /// `value` must be finite, and the double nearest to `literal`.
    pub(crate) fn written(value: f64, literal: &str) -> Self {
        Self(Repr::Written(Box::new((value, literal.to_owned()))))
    }

    /// The text to print, if that is not the double's own.
    pub(crate) fn literal(&self) -> Option<&str> {
        match &self.0 {
            Repr::Written(written) => Some(&written.1),
            _ => self.digits(),
        }
    }

    pub(crate) fn digits(&self) -> Option<&str> {
        match &self.0 {
            Repr::Double(_) | Repr::Written(_) => None,
            Repr::Digits(digits) => Some(digits),
        }
    }

    /// The number, if it is held as nothing but a double.
    #[inline(always)]
    pub(crate) fn as_double(&self) -> Option<f64> {
        match self.0 {
            Repr::Double(value) => Some(value),
            _ => None,
        }
    }

    #[inline(always)]
    pub(crate) fn node(&self) -> Node<'_> {
        match &self.0 {
            Repr::Double(value) => Node::Number(*value),
            Repr::Written(written) => Node::Number(written.0),
            Repr::Digits(digits) => Node::Integer(digits.as_bytes()),
        }
    }
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Number {
            fn from(value: $integer) -> Self {
                match value.abs_diff(0) as u128 <= MAX_EXACT_INTEGER.into() {
                    true => Self(Repr::Double(value as f64)),
                    false => Self(Repr::Digits(value.to_string().into())),
                }
            }
        }
    )*};
}
from_integers!(
    i8, u8, i16, u16, i32, u32, i64, u64, isize, usize, i128, u128
);

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        match (self.digits(), other.digits()) {
            (Some(ours), Some(theirs)) => ours == theirs,
            (Some(ours), None) => exact_double(ours) == Some(other.as_f64()),
            (None, Some(_)) => other == self,
            (None, None) => self.as_f64() == other.as_f64(),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        print::display(f, |out| print::number(out, self))
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
