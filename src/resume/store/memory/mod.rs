//! Runs in this process's memory.

mod accounts;
mod interrupts;
mod log;
mod restore;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use self::accounts::{AccountId, Accounts};
use self::interrupts::Records;
use self::log::{LARGE_BYTES, Log, Segment};
pub(super) use self::restore::Summary;
use super::{
    Appended, Attachment, Claim, Digest, EventLines, Handle, Limit, NewRun, Page, Purpose, Quota,
    Record, Replay, RunName, Stage,
};
use crate::resume::Options;

/// The readers who are following a run take a large batch within this time.
const COMPRESS_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Memory {
    runs: Mutex<Tables>,
    interrupts: Mutex<Records>,
    /// Large batches are compressed one at a time, so that they take at most one core.
    compressing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Tables {
    runs: HashMap<Handle, Box<StoredRun>>,
    by_replay_key: HashMap<Digest, Handle>,
    accounts: Accounts,
}

struct StoredRun {
    caller: Digest,
    account: AccountId,
    replay: Replay,
    name: RunName,
    cors: String,
    stage: Stage,
    last_read: Instant,
    log: Log,
    /// Each is kept as a log of one batch, which compresses it.
    attachments: Vec<(Attachment, Log)>,
}

impl StoredRun {
    /// The log of an attachment, or with `None` that of the events.
    fn log_of(&mut self, wanted: Option<Attachment>) -> Option<&mut Log> {
        let Some(wanted) = wanted else {
            return Some(&mut self.log);
        };
        let found = self.attachments.iter_mut().find(|(it, _)| *it == wanted);
        found.map(|(_, log)| log)
    }

    fn bytes(&self) -> u64 {
        let attached: u64 = self.attachments.iter().map(|(_, log)| log.bytes()).sum();
        self.log.bytes() + attached
    }
}

impl Memory {
    pub(super) fn claim(&self, new: &NewRun, options: &Options) -> Claim {
        let mut all = self.lock();
        let mut keys = new.preferred.iter().chain([&new.replay.key]);
        if let Some(&handle) = keys.find_map(|key| all.by_replay_key.get(key)) {
            let first = all.runs.get(&handle);
            let is_same = first.is_some_and(|run| run.replay.body == new.replay.body);
            return Claim::Taken { handle, is_same };
        }
        let account = all.accounts.of(new.caller);
        if account.live_runs >= options.live_runs_per_caller() {
            return Claim::Refused(Limit::RunsPerCaller);
        }
        if let Err(limit) = Quota::of(options).check_run(all.accounts.total, account.held) {
            return Claim::Refused(limit);
        }
        all.by_replay_key.insert(new.replay.key, new.handle);
        let run = StoredRun {
            caller: new.caller,
            account: all.accounts.add_run(new.caller),
            replay: new.replay,
            name: new.name.clone(),
            cors: new.cors.to_owned(),
            stage: Stage::Starting,
            last_read: Instant::now(),
            log: Log::default(),
            attachments: Vec::new(),
        };
        all.runs.insert(new.handle, Box::new(run));
        Claim::Granted
    }

    pub(super) fn attach(
        self: &Arc<Self>,
        handle: Handle,
        attachments: &[(Attachment, Bytes)],
        quota: Quota,
    ) -> Appended {
        let logs: Vec<_> = (attachments.iter())
            .map(|(which, bytes)| (*which, Log::of(bytes.clone())))
            .collect();
        let size: u64 = logs.iter().map(|(_, log)| log.bytes()).sum();
        let all = &mut *self.lock();
        let Some(run) = all.runs.get_mut(&handle) else {
            return Appended::Full(Limit::TotalBytes);
        };
        let (total, held) = (all.accounts.total, all.accounts.held(run.account));
        if let Err(limit) = quota.check_bytes(Purpose::Start, total, held, size) {
            return Appended::Full(limit);
        }
        run.attachments = logs;
        all.accounts.resize(run.account, 0, size);
        for (which, _) in attachments.iter().filter(|(_, it)| it.len() > LARGE_BYTES) {
            self.compress_later(handle, Some(*which), 0);
        }
        Appended::Stored
    }

    pub(super) async fn attachment(&self, handle: Handle, which: Attachment) -> Option<Bytes> {
        let segment = self.segment_after(handle, Some(which), 0)?;
        Some(segment.after(0).await?.lines)
    }

    fn segment_after(
        &self,
        handle: Handle,
        log: Option<Attachment>,
        after: u64,
    ) -> Option<Segment> {
        self.lock()
            .runs
            .get_mut(&handle)?
            .log_of(log)?
            .segment_after(after)
    }

    /// Compresses the large batch that follows the first `after` events of a log.
    fn compress_later(self: &Arc<Self>, handle: Handle, log: Option<Attachment>, after: u64) {
        let memory = self.clone();
        tokio::spawn(async move {
            sleep(COMPRESS_AFTER).await;
            let _turn = memory.compressing.lock().await;
            let plain = memory.segment_after(handle, log, after)?;
            let compressed = spawn_blocking(|| plain.compressed()).await.ok()?;
            let all = &mut *memory.lock();
            let run = all.runs.get_mut(&handle)?;
            let (account, log) = (run.account, run.log_of(log)?);
            let old = log.bytes();
            log.replace(compressed);
            all.accounts.resize(account, old, log.bytes());
            Some(())
        });
    }

    pub(super) fn has(&self, handle: Handle) -> bool {
        self.lock().runs.contains_key(&handle)
    }

    pub(super) fn open(&self, handle: Handle, cors: &str) {
        let all = &mut *self.lock();
        if let Some(run) = all.runs.get_mut(&handle) {
            (run.stage, run.cors) = (Stage::Running, cors.to_owned());
        }
    }

    /// With no quota, the batch is exempt.
    pub(super) fn append(
        self: &Arc<Self>,
        handle: Handle,
        batch: &EventLines,
        quota: Option<Quota>,
    ) -> Appended {
        let all = &mut *self.lock();
        let Some(run) = all.runs.get_mut(&handle) else {
            return Appended::Full(Limit::TotalBytes);
        };
        let (total, held) = (all.accounts.total, all.accounts.held(run.account));
        let (old, added) = (run.log.bytes(), batch.lines.len() as u64);
        if let Some(Err(limit)) =
            quota.map(|it| it.check_bytes(Purpose::Events, total, held, added))
        {
            return Appended::Full(limit);
        }
        run.log.push(batch);
        all.accounts.resize(run.account, old, run.log.bytes());
        if batch.lines.len() > LARGE_BYTES {
            self.compress_later(handle, None, batch.events.start);
        }
        Appended::Stored
    }

    /// With no last batch, the run is lost.
    pub(super) fn close(
        self: &Arc<Self>,
        handle: Handle,
        last: Option<&EventLines>,
        retention: Duration,
    ) {
        if let Some(batch) = last {
            self.append(handle, batch, None);
        }
        let mut guard = self.lock();
        let all = &mut *guard;
        if let Some(run) = all.runs.get_mut(&handle) {
            run.stage = last.map_or(Stage::Lost, |_| Stage::Ended);
            let old = run.log.bytes();
            run.log.finish();
            all.accounts.resize(run.account, old, run.log.bytes());
            all.accounts.end_run(run.account);
        }
        drop(guard);
        self.remove_after(handle, retention);
    }

    fn remove_after(self: &Arc<Self>, handle: Handle, retention: Duration) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else {
            return self.remove(handle);
        };
        let (memory, expiry) = (Arc::downgrade(self), sleep(retention));
        runtime.spawn(async move {
            expiry.await;
            memory.upgrade().inspect(|memory| memory.remove(handle));
        });
    }

    pub(super) fn remove(&self, handle: Handle) {
        let mut all = self.lock();
        let Some(run) = all.runs.remove(&handle) else {
            return;
        };
        if all.by_replay_key.get(&run.replay.key) == Some(&handle) {
            all.by_replay_key.remove(&run.replay.key);
        }
        if matches!(run.stage, Stage::Starting | Stage::Running) {
            all.accounts.end_run(run.account);
        }
        all.accounts
            .remove_run(run.account, run.caller, run.bytes());
        // The tables would otherwise stay as large as the largest burst of runs made them.
        if all.runs.len() < all.runs.capacity() / 8 {
            all.runs.shrink_to_fit();
            all.by_replay_key.shrink_to_fit();
            all.accounts.shrink_to_fit();
        }
    }

    pub(super) fn describe(&self, handle: Handle) -> Option<Record> {
        self.lock().runs.get(&handle).map(|run| Record {
            caller: Some(run.caller),
            successor: None,
            name: run.name.clone(),
            cors: run.cors.clone(),
            stage: run.stage,
        })
    }

    pub(super) async fn read(&self, handle: Handle, after: u64) -> Option<Page> {
        let (segment, count, stage) = {
            let mut all = self.lock();
            let run = all.runs.get_mut(&handle)?;
            run.last_read = Instant::now();
            (run.log.segment_after(after), run.log.count, run.stage)
        };
        let batch = match segment {
            Some(segment) => segment.after(after).await?,
            None => EventLines::default(),
        };
        Some(Page {
            batch,
            count,
            stage,
        })
    }

    #[cfg(feature = "gateway")]
    pub(super) fn usage(&self) -> super::Usage {
        self.lock().accounts.total
    }

    pub(super) fn unread_for(&self, handle: Handle) -> Duration {
        (self.lock().runs.get(&handle)).map_or(Duration::MAX, |run| run.last_read.elapsed())
    }

    /// No caller sees a record that is past its time.
    pub(super) fn interrupts(&self) -> MutexGuard<'_, Records> {
        let mut records = (self.interrupts.lock()).unwrap_or_else(PoisonError::into_inner);
        records.drop_expired();
        records
    }

    fn lock(&self) -> MutexGuard<'_, Tables> {
        self.runs.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
