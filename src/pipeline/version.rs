//! Compares a peer's `protocolVersion` with ours.

use crate::{Diagnostics, Excerpt, WarningKind};

/// The version of AG-UI that this crate speaks, as `protocolVersion` declares it.
pub const PROTOCOL_VERSION: &str = "1.0";

pub(super) fn compare(declared: Option<&str>, diagnostics: &mut Diagnostics) {
    let Some(declared) = declared else { return };
    let version = Excerpt::new(declared);
    let kind = match numbers(declared) {
        Some(theirs) if theirs.len() == 2 && Some(&theirs) > numbers(PROTOCOL_VERSION).as_ref() => {
            WarningKind::NewerVersion { version }
        }
        Some(theirs) if theirs.len() == 2 => return,
        _ => WarningKind::UnreadableVersion { version },
    };
    diagnostics.warn(kind, "/protocolVersion");
}

/// The numbers of `1.0` or `0.0.57`.
pub(super) fn numbers(version: &str) -> Option<Vec<u64>> {
    let number = |digits: &str| {
        let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        is_number.then(|| digits.parse().unwrap_or(u64::MAX))
    };
    version.splitn(3, '.').map(number).collect()
}
