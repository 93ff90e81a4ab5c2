//! The digest of a tool call: SHA-256 of an RFC 8785 canonical form.

use std::fmt::Write;

use super::members::object;
use super::tokens::tokens;
use crate::Json;
use crate::value::Number;

/// The digest of a call's name and arguments, as `sha256:` and 64 hex digits.
///
/// It is taken of `{"arguments": …, "name": …}` in the canonical form of RFC 8785, so spacing, key
/// order and escapes do not change it. Arguments that the canonical form would alter are digested
/// as text, in `{"argumentsText": "…", "name": …}`: those that are not JSON, repeat a key, hold
/// half a surrogate pair, or have a number that a double would change.
///
/// Such numbers include `9007199254740993`, `0.10000000000000000001`, `1e400` and `-0`. Arguments
/// past the default limits on depth and elements are digested as text too.
///
/// ```
/// use agui_wire::contract::call_digest;
///
/// let digest = |arguments| call_digest("pay", arguments);
/// assert_eq!(digest(r#"{"to": "é", "sum": 4.50}"#), digest(r#"{"sum":4.5,"to":"\u00e9"}"#));
/// assert_ne!(digest("[9007199254740993]"), digest("[9007199254740992]"));
/// ```
#[must_use]
pub fn call_digest(name: &str, arguments: &str) -> String {
    let arguments = match parse_exactly(arguments) {
        Some(json) => ("arguments", json),
        None => ("argumentsText", arguments.into()),
    };
    let call = object([arguments, ("name", name.into())]);
    let canonical = serde_json_canonicalizer::to_vec(&call).expect("a tree's numbers are finite");
    let mut digest = String::from("sha256:");
    for byte in hmac_sha256::Hash::hash(&canonical) {
        let _ = write!(digest, "{byte:02x}");
    }
    digest
}

/// The tree, if it holds all that the text says.
fn parse_exactly(text: &str) -> Option<Json> {
    let mut json = text.parse().ok()?;
    let mut members = 0;
    for token in tokens(text).map(|range| &text[range]) {
        match token.as_bytes()[0] {
            b':' => members += 1,
            b'-' | b'0'..=b'9' if !survives_a_double(token) => return None,
            _ => {}
        }
    }
    make_doubles(&mut json);
    (members == count_members(&json)).then_some(json)
}

fn survives_a_double(literal: &str) -> bool {
    literal.parse().is_ok_and(|double: f64| {
        // The canonical form drops the sign of zero.
        let loses_sign = double == 0.0 && double.is_sign_negative();
        double.is_finite() && !loses_sign && Decimal::parse(literal) == Decimal::shortest(double)
    })
}

/// The canonical form has only doubles, and each long integer here is the shortest text of one.
fn make_doubles(json: &mut Json) {
    match json {
        Json::Array(array) => array.iter_mut().for_each(make_doubles),
        Json::Object(object) => object.iter_mut().for_each(|(_, it)| make_doubles(it)),
        Json::Number(number) => *number = Number::finite(number.as_f64()),
        _ => {}
    }
}

fn count_members(json: &Json) -> usize {
    match json {
        Json::Array(array) => array.iter().map(count_members).sum(),
        Json::Object(object) => object.iter().map(|(_, it)| 1 + count_members(it)).sum(),
        _ => 0,
    }
}

/// The magnitude 0.`digits` × 10^`point`, with no zero at either end of the digits.
#[derive(PartialEq)]
struct Decimal {
    digits: String,
    point: i64,
}

impl Decimal {
    fn shortest(finite: f64) -> Self {
        Self::parse(zmij::Buffer::new().format_finite(finite))
    }

    fn parse(literal: &str) -> Self {
        let literal = literal.trim_start_matches('-');
        let (mantissa, exponent) = literal.split_once(['e', 'E']).unwrap_or((literal, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = format!("{whole}{fraction}");
        let significant = all.trim_start_matches('0');
        let point = match significant {
            "" => 1,
            // An exponent too long to read matches no double.
            _ => (exponent.parse().unwrap_or(i64::MIN))
                .saturating_add(significant.len() as i64 - fraction.len() as i64),
        };
        let digits = significant.trim_end_matches('0').to_owned();
        Self { digits, point }
    }
}
