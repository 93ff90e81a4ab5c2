//! What a client is told when the store fails or is full.

use http::StatusCode;

use super::store::{Limit, StoreError};
use crate::server::Problem;

/// Logs the cause, and tells the client only what it needs.
impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        tracing::error!("{error}");
        if error.is_unreadable() {
            return Self::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string());
        }
        let detail = "the store of runs is unavailable";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }
}

pub(super) fn at_limit(limit: Limit) -> Problem {
    let (status, detail) = match limit {
        Limit::RunsPerCaller => (StatusCode::TOO_MANY_REQUESTS, "runs for one caller"),
        Limit::Runs => (StatusCode::SERVICE_UNAVAILABLE, "runs"),
        Limit::TotalBytes => (StatusCode::SERVICE_UNAVAILABLE, "bytes for all runs"),
        #[cfg(feature = "redis")]
        Limit::Memory => (StatusCode::SERVICE_UNAVAILABLE, "memory"),
    };
    tracing::warn!("refused a run: the store is at its limit of {detail}");
    let detail = format!("the store is at its limit of {detail}; try again when some have expired");
    Problem::new(status, detail)
}
