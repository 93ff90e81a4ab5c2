//! Keeps in a file the runs that a webhook has not taken, since their events are otherwise in memory.
//!
//! Each is a document, with a head and the run's lines. Those are copied from memory every second, so
//! no token waits for the disk. The next process puts the runs back in memory, and takes them over.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tracing::Instrument;

use super::documents::{
    ABSENT, Address, Change, Documents, INDEX, Written, new_revision, next_journal_time, outbox,
};
use super::memory::{Memory, Summary};
use super::{DeliveryRecord, Digest, EventLines, Handle, Ids, RunName, StoreError};

const VERSION: u32 = 1;

const HEAD: &str = "index:head";

pub(super) struct Outbox {
    documents: Documents,
    memory: Arc<Memory>,
    /// That of every document which this process makes, and so need not restore.
    revision: u64,
    /// The keys that are yet to be restored, the oldest last. `None` until they have been listed.
    backlog: Mutex<Option<Vec<Digest>>>,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
struct Head {
    version: u32,
    thread_id: String,
    run_id: String,
    run: Summary,
    delivery: DeliveryRecord,
}

/// The document of one run.
pub(in crate::resume) struct Journal {
    outbox: Arc<Outbox>,
    handle: Handle,
    revision: u64,
    /// `None` once the document is removed.
    saved: Mutex<Option<Saved>>,
}

/// What is about to happen in memory, and must be on disk first.
#[derive(Clone, Copy, Default)]
pub(super) struct Ahead<'l> {
    /// Memory may refuse them, so they are a part of their own, which the next lines replace.
    pub(super) lines: &'l [u8],
    pub(super) is_end: bool,
}

struct Saved {
    head: Head,
    /// The number of events.
    count: u64,
    exists: bool,
}

impl Outbox {
    #[cfg_attr(not(feature = "sqlite"), allow(dead_code))]
    pub(super) fn new(documents: Documents, memory: Arc<Memory>) -> Arc<Self> {
        Arc::new(Self {
            documents,
            memory,
            revision: new_revision(),
            backlog: Mutex::default(),
        })
    }

    /// Starts to keep a run that has been claimed. `None` if the disk is full.
    pub(super) async fn add(
        self: &Arc<Self>,
        handle: Handle,
        ids: Ids,
        delivery: DeliveryRecord,
    ) -> Result<Option<Arc<Journal>>, StoreError> {
        let run = self.memory.summary(handle);
        let head = Head {
            version: VERSION,
            thread_id: ids.thread_id,
            run_id: ids.run_id,
            run: run.ok_or_else(StoreError::corrupt)?,
            delivery,
        };
        let journal = self.journal(self.revision, head, 0, false);
        // It is started first, since it removes the document if this request is dropped.
        tokio::spawn(journal.clone().follow().in_current_span());
        Ok((journal.save(None, Ahead::default()).await? == Written::Yes).then_some(journal))
    }

    /// Puts back in memory the runs that an earlier process has left. Each is given once.
    pub(super) async fn restore(
        self: &Arc<Self>,
        retention: Duration,
    ) -> Vec<(Handle, RunName, Arc<Journal>)> {
        let (mut backlog, mut restored) = (self.backlog.lock().await, Vec::new());
        if backlog.is_none() {
            let all = (self.documents).list(outbox(), outbox(), None, u32::MAX as usize);
            let all = (all.await).inspect_err(|it| tracing::warn!("cannot list deliveries: {it}"));
            *backlog = (all.ok()).map(|all| all.into_iter().map(|it| it.1).collect());
        }
        while let Some(keys) = &mut *backlog
            && let Some(&key) = keys.last()
        {
            match self.restore_one(key, retention).await {
                Ok(run) => restored.extend(run),
                Err(error) if error.is_unavailable() => {
                    tracing::warn!("cannot restore a delivery yet: {error}");
                    break;
                }
                Err(error) => tracing::error!("left a delivery in the store: {error}"),
            }
            keys.pop();
        }
        restored
    }

    async fn restore_one(
        self: &Arc<Self>,
        key: Digest,
        retention: Duration,
    ) -> Result<Option<(Handle, RunName, Arc<Journal>)>, StoreError> {
        let found = self.documents.index(address(key)).await?;
        if [ABSENT, self.revision].contains(&found.revision) {
            return Ok(None);
        }
        let mut parts: HashMap<_, _> = found.parts.into_iter().collect();
        let head = Head::read(&parts.remove(HEAD).ok_or_else(StoreError::corrupt)?)?;
        let (mut batches, mut count) = (Vec::new(), 0);
        while let Some(lines) = parts.remove(&lines_name(count)) {
            let batch = EventLines::after(count, lines);
            count = batch.events.end;
            batches.push(batch);
        }
        let ids = Ids {
            thread_id: head.thread_id.clone(),
            run_id: head.run_id.clone(),
        };
        self.memory.restore(&head.run, &ids, &batches, retention);
        let journal = self.journal(found.revision, head, count, true);
        Ok(Some((journal.handle, RunName::of(&ids.run_id), journal)))
    }

    fn journal(
        self: &Arc<Self>,
        revision: u64,
        head: Head,
        count: u64,
        exists: bool,
    ) -> Arc<Journal> {
        Arc::new(Journal {
            outbox: self.clone(),
            handle: head.run.handle,
            revision,
            saved: Mutex::new(Some(Saved {
                head,
                count,
                exists,
            })),
        })
    }
}

impl Head {
    fn read(json: &[u8]) -> Result<Self, StoreError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let corrupt = |_| StoreError::corrupt();
        match serde_json::from_slice(json).map_err(corrupt)? {
            Versioned { version: VERSION } => serde_json::from_slice(json).map_err(corrupt),
            Versioned { version } => Err(StoreError::version(version, VERSION)),
        }
    }
}

impl Journal {
    /// Stores what has changed in memory, with how far the delivery has come if that is given.
    pub(super) async fn save(
        &self,
        delivery: Option<&DeliveryRecord>,
        ahead: Ahead<'_>,
    ) -> Result<Written, StoreError> {
        let (memory, mut saved) = (&self.outbox.memory, self.saved.lock().await);
        // The summary comes before the lines, so that a run which it calls ended has them all.
        let (Some(saved), Some(mut run)) = (&mut *saved, memory.summary(self.handle)) else {
            return Ok(Written::Conflict);
        };
        run.ended |= ahead.is_end || saved.head.run.ended;
        let head = Head {
            run,
            delivery: delivery.unwrap_or(&saved.head.delivery).clone(),
            ..saved.head.clone()
        };
        let (mut lines, mut count) = (Vec::new(), saved.count);
        while let Some(page) = memory.read(self.handle, count).await
            && count < page.count
        {
            lines.extend_from_slice(&page.batch.lines);
            count = page.batch.events.end;
        }

        let mut parts = Vec::new();
        for (first, lines) in [(saved.count, lines), (count, ahead.lines.to_vec())] {
            parts
                .extend((!lines.is_empty()).then(|| (lines_name(first), Some(Bytes::from(lines)))));
        }
        if !saved.exists || head != saved.head {
            let json = serde_json::to_vec(&head).map_err(|_| StoreError::corrupt())?;
            parts.push((HEAD.into(), Some(json.into())));
        }
        if parts.is_empty() {
            return Ok(Written::Yes);
        }
        let change = Change {
            address: self.address(),
            from: if saved.exists { self.revision } else { ABSENT },
            to: self.revision,
            parts,
            memory_limit: None,
        };
        let written = self.outbox.documents.change(change).await?;
        if written == Written::Yes {
            (saved.head, saved.count, saved.exists) = (head, count, true);
        }
        Ok(written)
    }

    /// How far the delivery has come.
    pub(super) async fn delivery(&self) -> DeliveryRecord {
        let saved = self.saved.lock().await;
        (saved.as_ref()).map_or_else(DeliveryRecord::default, |it| it.head.delivery.clone())
    }

    pub(super) async fn remove(&self) -> Result<(), StoreError> {
        let mut saved = self.saved.lock().await;
        if saved.is_some() {
            (self.outbox.documents.delete(self.address(), self.revision)).await?;
        }
        *saved = None;
        Ok(())
    }

    /// Saves the run every second, until it is all saved or has gone.
    async fn follow(self: Arc<Self>) {
        let mut has_failed = false;
        loop {
            next_journal_time().await;
            let was_live = self.outbox.memory.is_live(self.handle);
            let cause = match Box::pin(self.save(None, Ahead::default())).await {
                Ok(Written::Yes) if was_live => continue,
                Ok(Written::Yes) => return,
                Ok(Written::Full) => "the disk is full".into(),
                Ok(Written::Conflict) => match self.remove().await {
                    Ok(()) => return,
                    Err(error) => error.to_string(),
                },
                Err(error) => error.to_string(),
            };
            if !std::mem::replace(&mut has_failed, true) {
                tracing::warn!("the record of a delivery lags behind its run: {cause}");
            }
        }
    }

    fn address(&self) -> Address {
        address(Digest::of("outbox", [self.handle.reveal().as_bytes()]))
    }
}

/// It counts against no user's threads.
fn address(key: Digest) -> Address {
    let (user, list) = (outbox(), outbox());
    Address { user, list, key }
}

/// The part with the lines that follow the first `count`. All parts of a run are read together.
fn lines_name(count: u64) -> String {
    format!("{INDEX}lines:{count}")
}
