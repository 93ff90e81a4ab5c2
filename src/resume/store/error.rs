use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::client::backoff::Backoff;

/// Why a store could not be used. It never shows a password, a credential or a run's handle.
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct StoreError(pub(super) StoreErrorKind);

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum StoreErrorKind {
    #[error("invalid store URL: {0}")]
    Url(&'static str),
    #[cfg(feature = "sqlite")]
    #[error("cannot use {0}")]
    File(String),
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// It is there, and does not answer, serve or take writes for now.
    #[error("the store is unavailable: {0}")]
    Paused(String),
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
        matches!(
            self.0,
            StoreErrorKind::Unavailable(_) | StoreErrorKind::Paused(_)
        )
    }

    /// Whether a record is damaged, or in the format of another version.
    pub(in crate::resume) fn is_unreadable(&self) -> bool {
        matches!(
            self.0,
            StoreErrorKind::Version { .. } | StoreErrorKind::Corrupt
        )
    }

    pub(in crate::resume) fn version(found: u32, known: u32) -> Self {
        let found = crate::Excerpt::new(&found.to_string());
        Self(StoreErrorKind::Version { found, known })
    }

    pub(in crate::resume) fn stopping() -> Self {
        Self(StoreErrorKind::Unavailable(
            "the process is stopping".into(),
        ))
    }

    pub(in crate::resume) fn corrupt() -> Self {
        Self(StoreErrorKind::Corrupt)
    }
}

/// How much longer a store is waited for if it is only paused. Nobody can be told that a run is
/// lost while it is, so the run can go on afterwards.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// A write that waits for the store is tried again at least this often.
pub(super) const LONGEST_BACKOFF: Duration = Duration::from_millis(250);

/// Repeats an attempt until the store has been down for `time_limit`, or paused for much longer.
pub(in crate::resume) async fn retry<T, F: Future<Output = Result<T, StoreError>>>(
    time_limit: Duration,
    mut attempt: impl FnMut() -> F,
) -> Result<T, StoreError> {
    let (start, mut down_since) = (Instant::now(), None);
    let longest = (time_limit / 10).min(LONGEST_BACKOFF);
    let mut backoff = Backoff::new(Duration::from_millis(20), longest);
    loop {
        let result = attempt().await;
        let may_wait = match &result {
            Err(StoreError(StoreErrorKind::Paused(_))) => true,
            Err(StoreError(StoreErrorKind::Unavailable(_))) => {
                down_since.get_or_insert_with(Instant::now).elapsed() < time_limit
            }
            _ => false,
        };
        if !may_wait || start.elapsed() >= time_limit + LONGEST_PAUSE {
            return result;
        }
        sleep(backoff.next_pause()).await;
    }
}
