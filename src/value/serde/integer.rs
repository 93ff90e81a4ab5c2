//! Integers beyond ±2^53 in serde's data model, which gets them exactly or not at all.

use serde::de::Visitor;
use serde::{Serializer, ser};

use super::{conversion, raw};
use crate::value::exact_double;
use crate::value::text::print::EXPONENT_FORM;
use crate::{Error, Excerpt};

pub(super) fn serialize<S: Serializer>(digits: &str, serializer: S) -> Result<S::Ok, S::Error> {
    if let Ok(value) = digits.parse() {
        serializer.serialize_u64(value)
    } else if let Ok(value) = digits.parse() {
        serializer.serialize_i64(value)
    } else if raw::is_kept_by::<S>() {
        raw::serialize(digits, serializer)
    } else if let Some(double) = as_plain_double(digits) {
        serializer.serialize_f64(double)
    } else if let Ok(value) = digits.parse() {
        serializer.serialize_u128(value)
    } else if let Ok(value) = digits.parse() {
        serializer.serialize_i128(value)
    } else {
        let double = exact_double(digits).ok_or_else(|| ser::Error::custom(too_long(digits)))?;
        serializer.serialize_f64(double)
    }
}

/// For a type that takes any value. Few of those take 128 bits, so a double may stand in.
pub(super) fn visit_any<'de, V: Visitor<'de>>(digits: &str, visitor: V) -> Result<V::Value, Error> {
    if let Ok(value) = digits.parse() {
        visitor.visit_u64(value)
    } else if let Ok(value) = digits.parse() {
        visitor.visit_i64(value)
    } else if let Some(double) = as_plain_double(digits) {
        visitor.visit_f64(double)
    } else {
        visit_128(digits, visitor)
    }
}

pub(super) fn visit_128<'de, V: Visitor<'de>>(digits: &str, visitor: V) -> Result<V::Value, Error> {
    match (digits.parse(), digits.parse()) {
        (Ok(value), _) => visitor.visit_u128(value),
        (_, Ok(value)) => visitor.visit_i128(value),
        _ => Err(conversion(too_long(digits))),
    }
}

/// The double that is this very integer, if it would be printed with the same digits again.
fn as_plain_double(digits: &str) -> Option<f64> {
    exact_double(digits).filter(|double| double.abs() < EXPONENT_FORM)
}

fn too_long(digits: &str) -> String {
    format!("serde has no type for the integer {}", Excerpt::new(digits))
}
