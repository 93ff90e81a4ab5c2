//! Runs in Redis. Each operation is one atomic script: `runs.lua` has them.

mod connection;
mod interrupts;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use redis::{FromRedisValue, Script, ScriptInvocation};

use self::connection::Connector;
use super::channels::Channels;
use super::{
    Appended, Batch, Claim, Digest, Handle, Limit, NewRun, Page, Record, RunName, Stage,
    StoreError, Successor, retry, skip_lines,
};
use crate::resume::Options;

static RUNS: LazyLock<Script> = LazyLock::new(|| script(include_str!("runs.lua")));

pub(super) struct Redis {
    connector: Connector,
}

impl Redis {
    pub(super) fn new(url: &str, channels: Arc<Channels>) -> Result<Self, StoreError> {
        Connector::new(url, channels).map(|connector| Self { connector })
    }

    pub(super) async fn claim(
        self: &Arc<Self>,
        new: &NewRun,
        options: &Options,
    ) -> Result<Claim, StoreError> {
        let digests = [
            new.caller,
            new.replay.map(|it| it.key),
            new.replay.map(|it| it.body),
        ];
        let mut call = self.call("claim", new.handle);
        for digest in &digests {
            call.arg(digest.as_ref().map_or("", Digest::as_str));
        }
        (call
            .arg(millis(options.lease))
            .arg(millis(options.retention)))
        .arg(options.max_runs_per_caller)
        .arg(options.max_runs)
        .arg(options.total_bytes_for_new_runs());
        call.arg(new.name.as_str()).arg(new.cors);
        call.arg(new.preferred.as_ref().map(Digest::as_str));

        // The claim may stand though its reply never comes, and would then block every retry.
        self.connector.connect().await?;
        let mut undo = Undo(Some((self.clone(), new.handle, options.lease)));
        let (verdict, other): (String, String) = self.connector.invoke(&call).await?;
        undo.0 = None;
        Ok(match &*verdict {
            "granted" => Claim::Granted,
            "caller" => Claim::Refused(Limit::RunsPerCaller),
            "runs" => Claim::Refused(Limit::Runs),
            "memory" => Claim::Refused(Limit::Memory),
            "bytes" => Claim::Refused(Limit::TotalBytes),
            _ => Claim::Taken {
                handle: Handle::parse(&other).ok_or_else(StoreError::corrupt)?,
                is_same: verdict == "same",
            },
        })
    }

    pub(super) async fn abandon(&self, handle: Handle, lease: Duration) {
        if let Err(error) = self.write::<()>(&self.call("abandon", handle), lease).await {
            tracing::error!("cannot withdraw a run that never started: {error}");
        }
    }

    pub(super) async fn open(
        &self,
        handle: Handle,
        cors: &str,
        successor: Option<Successor>,
        lease: Duration,
    ) -> Result<(), StoreError> {
        let mut call = self.call("open", handle);
        call.arg(cors);
        if let Some(Successor { caller, replay }) = successor {
            call.arg(&[caller.as_str(), replay.key.as_str(), replay.body.as_str()]);
        }
        self.write(&call, lease).await
    }

    pub(super) async fn append(
        &self,
        handle: Handle,
        batch: &Batch,
        max_total_bytes: u64,
        lease: Duration,
    ) -> Result<Appended, StoreError> {
        let mut call = self.call_with("append", handle, batch);
        Ok(match self.write(call.arg(max_total_bytes), lease).await? {
            true => Appended::Stored,
            false => Appended::Full,
        })
    }

    pub(super) async fn close(
        &self,
        handle: Handle,
        batch: &Batch,
        lease: Duration,
        retention: Duration,
    ) -> Result<(), StoreError> {
        let mut call = self.call_with("close", handle, batch);
        self.write(call.arg(millis(retention)), lease).await
    }

    /// How long ago the run was last read, and whether it has been cancelled.
    pub(super) async fn renew(
        &self,
        handle: Handle,
        lease: Duration,
        retention: Duration,
    ) -> Result<(Duration, bool), StoreError> {
        let mut call = self.call("renew", handle);
        call.arg(millis(lease)).arg(millis(retention));
        let (unread, is_cancelled) = self.write(&call, lease).await?;
        Ok((Duration::from_millis(unread), is_cancelled))
    }

    pub(super) async fn describe(&self, handle: Handle) -> Result<Option<Record>, StoreError> {
        let reply: Option<(String, String, String, String, String)> = self
            .connector
            .invoke(&self.call("describe", handle))
            .await?;
        let Some((stage, caller, name, cors, successor)) = reply else {
            return Ok(None);
        };
        let caller =
            (!caller.is_empty()).then(|| Digest::parse(&caller).ok_or_else(StoreError::corrupt));
        let (caller, stage) = (caller.transpose()?, parse_stage(&stage)?);
        Ok(Some(Record {
            caller,
            successor: Digest::parse(&successor),
            name: RunName(name),
            cors,
            stage,
        }))
    }

    pub(super) async fn read(
        &self,
        handle: Handle,
        after: u64,
    ) -> Result<Option<Page>, StoreError> {
        let reply: Option<(String, u64, u64, u64, Vec<u8>)> = self
            .connector
            .invoke(self.call("read", handle).arg(after))
            .await?;
        let Some((stage, count, start, end, lines)) = reply else {
            return Ok(None);
        };
        let batch = match after < count {
            // Eviction has taken the events and left the record.
            true if !(start..end).contains(&after) => return Err(StoreError::corrupt()),
            true => {
                let lines = Bytes::from(lines);
                let lines = lines.slice_ref(skip_lines(&lines, after - start));
                Batch {
                    events: after..end,
                    lines,
                }
            }
            false => Batch::default(),
        };
        let stage = parse_stage(&stage)?;
        Ok(Some(Page {
            batch,
            count,
            stage,
        }))
    }

    pub(super) async fn cancel(&self, handle: Handle) -> Result<(), StoreError> {
        self.connector.invoke(&self.call("cancel", handle)).await
    }

    fn call(&self, operation: &str, handle: Handle) -> ScriptInvocation<'static> {
        let mut call = RUNS.arg(operation);
        call.arg(handle.reveal()).arg(self.connector.name());
        call
    }

    fn call_with(
        &self,
        operation: &str,
        handle: Handle,
        batch: &Batch,
    ) -> ScriptInvocation<'static> {
        let mut call = self.call(operation, handle);
        call.arg(batch.events.start)
            .arg(batch.events.end)
            .arg(&batch.lines[..]);
        call
    }

    /// An owner keeps trying for as long as its lease could last.
    async fn write<T: FromRedisValue>(
        &self,
        call: &ScriptInvocation<'_>,
        lease: Duration,
    ) -> Result<T, StoreError> {
        retry(lease, || self.connector.invoke(call)).await
    }
}

struct Undo(Option<(Arc<Redis>, Handle, Duration)>);

impl Drop for Undo {
    fn drop(&mut self) {
        if let Some((redis, handle, lease)) = self.0.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(async move { redis.abandon(handle, lease).await });
        }
    }
}

fn script(operations: &str) -> Script {
    Script::new(&[include_str!("prelude.lua"), operations].concat())
}

fn parse_stage(name: &str) -> Result<Stage, StoreError> {
    match name {
        "starting" => Ok(Stage::Starting),
        "running" => Ok(Stage::Running),
        "ended" => Ok(Stage::Ended),
        "lost" => Ok(Stage::Lost),
        _ => Err(StoreError::corrupt()),
    }
}

fn millis(time: Duration) -> u64 {
    time.as_millis() as u64
}
