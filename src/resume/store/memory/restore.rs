//! What a run needs beside its events to be put back in memory after a restart.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{Log, Memory, StoredRun};
use crate::resume::store::{Attachment, Digest, EventLines, Handle, Ids, Replay, RunName, Stage};

/// It is part of a stored format.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub(in crate::resume::store) struct Summary {
    pub(in crate::resume::store) handle: Handle,
    caller: Digest,
    request: Digest,
    body: Digest,
    cors: String,
    pub(in crate::resume::store) ended: bool,
}

impl Memory {
    pub(in crate::resume::store) fn summary(&self, handle: Handle) -> Option<Summary> {
        self.lock().runs.get(&handle).map(|run| Summary {
            handle,
            caller: run.caller,
            request: run.replay.key,
            body: run.replay.body,
            cors: run.cors.clone(),
            ended: run.stage == Stage::Ended,
        })
    }

    pub(in crate::resume::store) fn is_live(&self, handle: Handle) -> bool {
        let stage = self.lock().runs.get(&handle).map(|run| run.stage);
        matches!(stage, Some(Stage::Starting | Stage::Running))
    }

    /// The run is lost unless it had ended, and its retention begins again. It was accepted once, so
    /// no limit refuses it.
    pub(in crate::resume::store) fn restore(
        self: &Arc<Self>,
        summary: &Summary,
        ids: &Ids,
        batches: &[EventLines],
        retention: Duration,
    ) {
        let (handle, mut log) = (summary.handle, Log::default());
        batches.iter().for_each(|batch| log.push(batch));
        log.finish();
        let mut guard = self.lock();
        let all = &mut *guard;
        let run = StoredRun {
            caller: summary.caller,
            account: all.accounts.add_run(summary.caller),
            replay: Replay {
                key: summary.request,
                body: summary.body,
            },
            name: RunName::of(&ids.run_id),
            cors: summary.cors.clone(),
            stage: match summary.ended {
                true => Stage::Ended,
                false => Stage::Lost,
            },
            last_read: Instant::now(),
            log,
            attachments: vec![(Attachment::Ids, Log::of(ids.to_bytes()))],
        };
        all.accounts.resize(run.account, 0, run.bytes());
        all.accounts.end_run(run.account);
        // The same request may have come again since the restart.
        all.by_replay_key.entry(summary.request).or_insert(handle);
        all.runs.insert(handle, Box::new(run));
        drop(guard);
        for batch in batches
            .iter()
            .filter(|it| it.lines.len() > super::LARGE_BYTES)
        {
            self.compress_later(handle, None, batch.events.start);
        }
        self.remove_after(handle, retention);
    }
}
