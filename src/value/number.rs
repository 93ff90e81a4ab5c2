use std::fmt;

use super::text::print;
use crate::Error;

/// Up to here, a double holds every integer and no two share one.
pub(crate) const MAX_SAFE_INTEGER: i64 = (1 << 53) - 1;

/// The refusal of an integer that an open value would round.
#[cold]
pub(super) fn large_integer(found: impl fmt::Display) -> Error {
    Error::invalid("an integer within ±2^53", found).with_hint("send a larger one as a string")
}

/// A finite JSON number. An integer keeps all its digits, however many they are.
#[derive(Clone)]
pub struct Number(Repr);

#[derive(Clone)]
enum Repr {
    Double(f64),
    /// An integer beyond the safe range, and within that of a double.
    Digits(Box<str>),
}

impl Number {
    /// `None` for NaN and the infinities, which JSON does not have.
    pub fn from_f64(value: f64) -> Option<Self> {
        value.is_finite().then_some(Self(Repr::Double(value)))
    }

    /// The nearest double, which is what the binary wire carries.
    pub fn as_f64(&self) -> f64 {
        match &self.0 {
            Repr::Double(value) => *value,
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
        match &self.0 {
            Repr::Double(value) => {
                (value.fract() == 0.0 && value.abs() < i128::MAX as f64).then_some(*value as i128)
            }
            Repr::Digits(digits) => digits.parse().ok(),
        }
    }

    /// `value` must be finite.
    pub(crate) fn finite(value: f64) -> Self {
        Self(Repr::Double(value))
    }

    /// `digits` must be an integer whose nearest double is finite.
    pub(crate) fn from_digits(digits: &str) -> Self {
        Self(Repr::Digits(digits.into()))
    }

    pub(crate) fn digits(&self) -> Option<&str> {
        match &self.0 {
            Repr::Double(_) => None,
            Repr::Digits(digits) => Some(digits),
        }
    }

    /// Whether this integer is neither a double nor the way that one is printed.
    pub(crate) fn is_rounded_by_the_wire(&self) -> bool {
        self.digits().is_some_and(|digits| {
            let double = self.as_f64();
            digits != format!("{double:.0}") && digits != double.to_string()
        })
    }
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Number {
            fn from(value: $integer) -> Self {
                let double = value as f64;
                match double.abs() <= MAX_SAFE_INTEGER as f64 {
                    true => Self(Repr::Double(double)),
                    false => Self(Repr::Digits(value.to_string().into())),
                }
            }
        }
    )*};
}
from_integers!(i32, u32, i64, u64, usize, i128, u128);

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        match (self.digits(), other.digits()) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => self.as_f64() == other.as_f64(),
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
