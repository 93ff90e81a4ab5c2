use crate::Diagnostics;

/// A peer chooses how many warnings there are, and must not be able to flood the log.
const LOGGED_WARNINGS: usize = 10;

pub(super) fn log_warnings(
    subject: &'static str,
    diagnostics: &Diagnostics,
    already_logged: usize,
) {
    let warnings = diagnostics.warnings().iter().enumerate();
    for (index, warning) in warnings.take(LOGGED_WARNINGS + 1).skip(already_logged) {
        match index {
            LOGGED_WARNINGS => tracing::warn!("{subject}: further warnings are not logged"),
            _ => tracing::warn!("{subject}: {warning}"),
        }
    }
}
