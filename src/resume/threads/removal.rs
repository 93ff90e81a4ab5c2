//! Deletes threads, when their user asks or their retention is over.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::Named;
use super::draft::{Draft, Failure, annotate};
use super::record::HANDLES;
use crate::resume::Runs;
use crate::resume::reader::Cursor;
use crate::resume::store::documents::{Address, now};
use crate::resume::store::{Handle, RunName};

/// How long a live run has to end before it is deleted all the same.
const CANCEL_GRACE: Duration = Duration::from_secs(5);

/// Says whether there was such a thread.
pub(super) async fn delete(runs: &Arc<Runs>, named: &Named<'_>) -> Result<bool, Failure> {
    let draft = Draft::open(runs, named).await?;
    if let Some(live) = &draft.head.live {
        runs.store.cancel(live.handle).await?;
        let mut cursor = Cursor::new(runs.clone(), live.handle, RunName::of(&live.run_id));
        timeout(CANCEL_GRACE, cursor.wait_for_end())
            .await
            .unwrap_or(Ok(()))?;
    }
    let exists = !draft.head.is_new();
    if exists {
        remove(&draft).await?;
    }
    Ok(exists)
}

/// The runs go first, so that a failure leaves the thread to be deleted again.
async fn remove(draft: &Draft) -> Result<(), Failure> {
    let (runs, index) = (&draft.runs, draft.index().await?);
    let ended = index
        .keys()
        .filter_map(|it| Handle::parse(it.strip_prefix(HANDLES)?));
    let handles: Vec<_> = ended
        .chain(draft.head.live.as_ref().map(|it| it.handle))
        .collect();
    for handles in handles.chunks(64) {
        let removals = handles.iter().map(|it| runs.store.remove(*it));
        futures_util::future::try_join_all(removals).await?;
    }
    draft.delete().await
}

/// Deletes the threads that have been unused for `retention`, for as long as the wrapper lives.
pub(in crate::resume) async fn expire(runs: Weak<Runs>, retention: Duration) {
    const AT_ONCE: usize = 100;
    while let Some(runs) = runs.upgrade() {
        let oldest = now().saturating_sub(retention.as_millis() as u64);
        let unused = runs.store.documents.unused_since(oldest, AT_ONCE).await;
        let mut has_more = unused.as_ref().is_ok_and(|it| it.len() >= AT_ONCE);
        for address in unused.unwrap_or_default() {
            if let Err(failure) = expire_one(&runs, address).await {
                tracing::warn!("cannot delete an unused thread yet: {failure}");
                has_more = false;
            }
        }
        drop(runs);
        if !has_more {
            sleep((retention / 10).min(Duration::from_secs(60))).await;
        }
    }
}

async fn expire_one(runs: &Arc<Runs>, address: Address) -> Result<(), Failure> {
    let mut draft = Draft::read(runs, address, "").await?;
    // A run may have begun and ended since the thread was found.
    let retention = runs.options.thread_retention.unwrap_or_default();
    let is_recent = draft.head.version + retention.as_millis() as u64 > now();
    draft.recover().await?;
    match is_recent || draft.head.live.is_some() {
        true => annotate(runs, address, draft.revision, Vec::new()).await,
        // Its runs may be waiting to be delivered, and expire by themselves.
        false if runs.options.webhook.is_some() => draft.delete().await,
        false => remove(&draft).await,
    }
}
