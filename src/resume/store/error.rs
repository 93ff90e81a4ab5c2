use std::time::Duration;

use tokio::time::{Instant, sleep};

/// Why a store could not be used. It never shows a password, a credential or a run's handle.
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct StoreError(pub(super) Fault);

#[derive(Clone, Debug, thiserror::Error)]
#[cfg_attr(not(feature = "redis"), expect(dead_code))]
pub(super) enum Fault {
    #[error("invalid store URL: {0}")]
    Url(&'static str),
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    #[error("a stored record has format version {found}, and this build reads only {known}")]
    Version { found: crate::Excerpt, known: u32 },
    #[error("a stored record is damaged")]
    Corrupt,
    #[error("its lease has lapsed, or the store has lost it")]
    Lapsed,
}

impl StoreError {
    /// Whether the store could not be reached or would not serve, which may pass.
    pub fn is_unavailable(&self) -> bool {
        matches!(self.0, Fault::Unavailable(_))
    }

    /// Whether a record is damaged, or in the format of another version.
    pub(in crate::resume) fn is_unreadable(&self) -> bool {
        matches!(self.0, Fault::Version { .. } | Fault::Corrupt)
    }

    pub(in crate::resume) fn corrupt() -> Self {
        Self(Fault::Corrupt)
    }
}

/// Repeats an attempt while the store is unavailable, for about as long as `time_limit`.
pub(in crate::resume) async fn retry<T, F: Future<Output = Result<T, StoreError>>>(
    time_limit: Duration,
    mut attempt: impl FnMut() -> F,
) -> Result<T, StoreError> {
    let (deadline, mut pause) = (Instant::now() + time_limit, Duration::from_millis(20));
    loop {
        match attempt().await {
            Err(error) if error.is_unavailable() && Instant::now() < deadline => sleep(pause).await,
            result => return result,
        }
        pause = (2 * pause).min(time_limit / 10);
    }
}
