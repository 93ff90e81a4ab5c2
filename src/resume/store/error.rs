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
    /// It is there, and does not answer or serve for now.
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
        matches!(self.0, Fault::Unavailable(_) | Fault::Paused(_))
    }

    /// Whether the store gives no answer, which it may well give to other processes.
    pub(in crate::resume) fn is_silent(&self) -> bool {
        matches!(self.0, Fault::Paused(_))
    }

    /// Whether a record is damaged, or in the format of another version.
    pub(in crate::resume) fn is_unreadable(&self) -> bool {
        matches!(self.0, Fault::Version { .. } | Fault::Corrupt)
    }

    pub(in crate::resume) fn corrupt() -> Self {
        Self(Fault::Corrupt)
    }
}

/// How much longer a store is waited for if it is only paused. Nobody can be told that a run is
/// lost while it is, so the run can go on afterwards.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Repeats an attempt until the store has been down for `time_limit`, or paused for much longer.
pub(in crate::resume) async fn retry<T, F: Future<Output = Result<T, StoreError>>>(
    time_limit: Duration,
    mut attempt: impl FnMut() -> F,
) -> Result<T, StoreError> {
    let (start, mut down_since, mut delay) = (Instant::now(), None, Duration::from_millis(20));
    loop {
        let result = attempt().await;
        let may_wait = match &result {
            Err(StoreError(Fault::Paused(_))) => true,
            Err(StoreError(Fault::Unavailable(_))) => {
                down_since.get_or_insert_with(Instant::now).elapsed() < time_limit
            }
            _ => false,
        };
        if !may_wait || start.elapsed() >= time_limit + LONGEST_PAUSE {
            return result;
        }
        sleep(delay).await;
        delay = (2 * delay)
            .min(time_limit / 10)
            .min(Duration::from_millis(250));
    }
}
