//! Reads an input's state as the agent's type, and explains a refusal.

use serde::de::DeserializeOwned;

use crate::value::{MAX_SAFE_INTEGER, View};
use crate::{Error, ErrorKind, Value};

/// The one double that `to_serde` gives to an integer type though it may be a rounded 2^53 + 1.
const AMBIGUOUS: u64 = MAX_SAFE_INTEGER as u64 + 1;

pub(super) fn read<T: DeserializeOwned>(state: &Value<'_>) -> Result<T, Error> {
    let value = state.to_serde().map_err(with_cure)?;
    if has_ambiguous(state.view()) {
        // Only the type knows whether it wants an integer there. If so, it refuses the next double.
        let mut probe = serde_json::Value::from(state);
        enlarge_ambiguous(&mut probe);
        if let Err(error) = Value::try_from(probe)?.to_serde::<T>() {
            let refusal = Error::invalid("an integer below 2^53", "one that may have been rounded");
            return Err(refusal
                .with_path(error.path())
                .with_hint("send it as a string"));
        }
    }
    Ok(value)
}

fn with_cure(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Conversion { problem } if problem.starts_with("missing field") => {
            error.with_hint("`#[serde(default)]` allows absent members")
        }
        _ => error,
    }
}

fn has_ambiguous(view: View<'_>) -> bool {
    match view {
        View::Number(number) => number.abs() == AMBIGUOUS as f64,
        View::Array(mut elements) => elements.any(has_ambiguous),
        View::Object(mut entries) => entries.any(|(_, value)| has_ambiguous(value)),
        _ => false,
    }
}

fn enlarge_ambiguous(tree: &mut serde_json::Value) {
    match tree {
        serde_json::Value::Array(array) => array.iter_mut().for_each(enlarge_ambiguous),
        serde_json::Value::Object(object) => object.values_mut().for_each(enlarge_ambiguous),
        scalar => {
            if let Some(whole) = scalar.as_i64().filter(|it| it.unsigned_abs() == AMBIGUOUS) {
                *scalar = ((whole + 2 * whole.signum()) as f64).into();
            }
        }
    }
}
