//! Runs in Redis or a Cluster. Each operation is one atomic script: `runs.lua` and `append.lua`
//! have them.

mod connection;
mod counts;
mod deliveries;
mod documents;
mod interrupts;
mod room;
mod script;
mod totals;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use redis::FromRedisValue;
use tokio::time::sleep;

use self::connection::Connector;
use self::counts::COUNT_TIMEOUT;
use self::script::{Call, Script};
use self::totals::{Totals, Write};
use super::channels::Channels;
use super::error::LONGEST_BACKOFF;
use super::ids::PARTITIONS;
use super::{
    Appended, Attachment, Claim, Digest, EventLines, Handle, Limit, NewRun, Page, Purpose, Quota,
    Record, RunName, Size, Stage, StoreError, Usage, retry, skip_lines,
};
use crate::resume::Options;

const RECORD: &str = include_str!("record.lua");
static RUNS: LazyLock<Script> =
    LazyLock::new(|| Script::new(&[RECORD, include_str!("runs.lua")].concat()));
static APPEND: LazyLock<Script> =
    LazyLock::new(|| Script::without_helpers(&[RECORD, include_str!("append.lua")].concat()));

/// A batch above this size goes over the connection for large requests.
const SMALL_BYTES: usize = 16 << 10;

/// From this many runs for a caller on, they spread evenly enough over the partitions of a Cluster
/// that each can enforce a share of the limit, and the others need not be asked.
const EVENLY_SPREAD_RUNS: u64 = 1_000;

/// A script puts this before the stage of a live run whose lease has lapsed.
const OVERDUE: &str = "overdue ";

const ONE_RUN: Usage = Usage { runs: 1, bytes: 0 };

pub(in crate::resume) struct Redis {
    connector: Connector,
    totals: Totals,
    turn: tokio::sync::Mutex<()>,
}

impl Redis {
    pub(super) fn new(url: &str, channels: Arc<Channels>) -> Result<Self, StoreError> {
        Ok(Self {
            connector: Connector::new(url, channels)?,
            totals: Totals::default(),
            turn: Default::default(),
        })
    }

    pub(super) async fn claim(
        self: &Arc<Self>,
        new: &NewRun,
        options: &Options,
    ) -> Result<Claim, StoreError> {
        // This comes first, so that no claim is undone that was never sent.
        self.connector.connect(Size::Small).await?;
        let (partition, quota) = (self.partition(new.handle), Quota::of(options));
        let per_caller = match (options.live_runs_per_caller(), partition) {
            (max, None) => max,
            // Twice the share leaves room for the partitions that get more than others.
            (max @ EVENLY_SPREAD_RUNS.., _) => max.saturating_mul(2).div_ceil(PARTITIONS.into()),
            (max, _) => {
                let live = self.live_runs_outside(partition, new.caller, options.retention);
                max.saturating_sub(live.await)
            }
        };
        let write = self.write_of(new.handle, new.caller, ONE_RUN);
        let room = self.room_for_run(&write, quota).await;
        let [caller, request, body] =
            [&new.caller, &new.replay.key, &new.replay.body].map(Digest::as_str);
        let preferred: Vec<_> = new.preferred.iter().map(Digest::as_str).collect();
        let keys = preferred.iter().chain([&request]);
        let call = self.call("claim", new.handle).key(&["caller:", caller]);
        let call = (keys.fold(call, |call, key| call.key(&["request:", key])))
            .arg(&[caller, request, body])
            .arg(&[millis(options.lease), millis(options.retention), per_caller])
            .arg(&[new.name.as_str(), new.cors]);
        let call = room
            .bound_bytes(room.bound_runs(call), Purpose::Start)
            .arg(&preferred);

        // The claim may stand though its reply never comes, and would then block every retry.
        let mut undo = Undo(Some((self.clone(), new.handle, new.caller, options.lease)));
        let (reply, other): (String, String) = self.connector.invoke(&call).await?;
        undo.0 = None;
        if reply == "granted" {
            return Ok(Claim::Granted);
        }
        room.release();
        Ok(match room.limit_named(&reply, quota) {
            Some(limit) => Claim::Refused(limit),
            None => Claim::Taken {
                handle: Handle::parse(&other).ok_or_else(StoreError::corrupt)?,
                is_same: reply == "same",
            },
        })
    }

    pub(super) async fn abandon(&self, handle: Handle, caller: Digest, lease: Duration) {
        let call = self.call_with_input("abandon", handle);
        match self.write(&call, lease).await {
            Ok(()) => self
                .totals
                .lock()
                .release(&self.write_of(handle, caller, ONE_RUN)),
            Err(error) => tracing::error!("cannot withdraw a run that never started: {error}"),
        }
    }

    /// The totals of a Cluster's other processes follow within a second.
    pub(super) async fn remove(&self, handle: Handle) -> Result<(), StoreError> {
        self.connector
            .invoke(&self.call_with_input("abandon", handle))
            .await
    }

    /// Like [`abandon`](Self::abandon), for where nothing can be awaited.
    pub(super) fn abandon_later(self: &Arc<Self>, handle: Handle, caller: Digest, lease: Duration) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let redis = self.clone();
            runtime.spawn(async move { redis.abandon(handle, caller, lease).await });
        }
    }

    pub(super) async fn attach(
        &self,
        handle: Handle,
        caller: Digest,
        attachments: &[(Attachment, Bytes)],
        quota: Quota,
    ) -> Result<Appended, StoreError> {
        let bytes: usize = attachments.iter().map(|(_, bytes)| bytes.len()).sum();
        let write = self.write_of(handle, caller, of_bytes(bytes));
        let _turn = self.take_turn(&write, quota).await;
        let room = self.room_for_bytes(&write, quota, Purpose::Start).await;
        let call = self.call_with_input("attach", handle).arg(bytes);
        let mut call = room.bound_bytes(call, Purpose::Start);
        for (which, bytes) in attachments {
            call = call.arg(field_of(*which)).arg(&bytes[..]);
        }
        if bytes > SMALL_BYTES {
            call.size = Size::Large;
        }
        let lack = self.connector.invoke(&call).await?;
        Ok(room.appended(lack, quota))
    }

    pub(super) async fn attachment(
        &self,
        handle: Handle,
        which: Attachment,
    ) -> Result<Option<Bytes>, StoreError> {
        let mut call = self
            .call_with_input("attachment", handle)
            .arg(field_of(which));
        if which == Attachment::Prelude {
            call.size = Size::Large;
        }
        let bytes: Option<Vec<u8>> = self.connector.invoke(&call).await?;
        Ok(bytes.map(Bytes::from))
    }

    pub(super) async fn open(
        &self,
        handle: Handle,
        cors: &str,
        lease: Duration,
    ) -> Result<(), StoreError> {
        let call = self.call("open", handle).arg(cors);
        self.write(&call, lease).await
    }

    pub(super) async fn append(
        &self,
        handle: Handle,
        caller: Digest,
        batch: &EventLines,
        quota: Quota,
        lease: Duration,
    ) -> Result<Appended, StoreError> {
        let write = self.write_of(handle, caller, of_bytes(batch.lines.len()));
        let _turn = self.take_turn(&write, quota).await;
        let room = self.room_for_bytes(&write, quota, Purpose::Events).await;
        let call = room.bound_bytes(self.call_with("append", handle, batch), Purpose::Events);
        let lack = self.write(&call, lease).await?;
        Ok(room.appended(lack, quota))
    }

    pub(super) async fn close(
        &self,
        handle: Handle,
        batch: &EventLines,
        lease: Duration,
        retention: Duration,
    ) -> Result<(), StoreError> {
        let call = self
            .call_with("close", handle, batch)
            .key(&["run:", handle.reveal(), ":input"])
            .arg(millis(retention));
        self.write(&call, lease).await
    }

    /// How long ago the run was last read, and whether it has been cancelled.
    pub(super) async fn renew(
        self: &Arc<Self>,
        handle: Handle,
        lease: Duration,
        retention: Duration,
    ) -> Result<(Duration, bool), StoreError> {
        let call = self
            .call_with_input("renew", handle)
            .arg(&[millis(lease), millis(retention)]);
        let (unread, is_cancelled) = self.write(&call, lease).await?;
        if self.totals.lock().expire_by_age() {
            // The run must not wait for the other shards.
            let redis = self.clone();
            tokio::spawn(async move { redis.refresh_totals(COUNT_TIMEOUT).await });
        }
        Ok((Duration::from_millis(unread), is_cancelled))
    }

    pub(super) async fn describe(&self, handle: Handle) -> Result<Option<Record>, StoreError> {
        type Reply = (String, String, String, String, String);
        let reply = self.look(self.call("describe", handle), |reply: &Reply| &reply.0);
        let Some((stage, caller, name, cors, successor)) = reply.await? else {
            return Ok(None);
        };
        let caller =
            (!caller.is_empty()).then(|| Digest::parse(&caller).ok_or_else(StoreError::corrupt));
        Ok(Some(Record {
            caller: caller.transpose()?,
            successor: Digest::parse(&successor),
            name: RunName(name),
            cors,
            stage: parse_stage(&stage)?,
        }))
    }

    pub(super) async fn read(
        &self,
        handle: Handle,
        after: u64,
        size: Size,
    ) -> Result<Option<Page>, StoreError> {
        type Reply = (String, u64, u64, u64, Vec<u8>);
        let mut call = self.call("read", handle).arg(after);
        call.size = size;
        let Some((stage, count, start, end, lines)) =
            self.look(call, |reply: &Reply| &reply.0).await?
        else {
            return Ok(None);
        };
        let batch = match after < count {
            // Eviction has taken the events and left the record.
            true if !(start..end).contains(&after) => return Err(StoreError::corrupt()),
            true => {
                let lines = Bytes::from(lines);
                let lines = lines.slice_ref(skip_lines(&lines, after - start));
                EventLines {
                    events: after..end,
                    lines,
                }
            }
            false => EventLines::default(),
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

    /// Looks at a run, and declares it lost if its lease has lapsed while Redis was working.
    async fn look<T: FromRedisValue>(
        &self,
        call: Call,
        stage: fn(&T) -> &String,
    ) -> Result<Option<T>, StoreError> {
        match self.connector.invoke(&call).await? {
            Some(reply)
                if stage(&reply).starts_with(OVERDUE)
                    && !self.connector.is_recovering(call.partition) =>
            {
                // Redis may have come back a moment ago, from a pause that this process did not see.
                sleep(2 * LONGEST_BACKOFF).await;
                self.connector.invoke(&call.arg(true)).await
            }
            reply => Ok(reply),
        }
    }

    fn call(&self, operation: &str, handle: Handle) -> Call {
        self.call_in(self.partition(handle), operation, handle.reveal())
    }

    fn call_in(&self, partition: Option<u8>, operation: &str, handle: &str) -> Call {
        let is_append = operation == "append";
        let script = if is_append { &APPEND } else { &RUNS };
        let call = (Call::new(script, partition, operation).arg(&[handle, self.connector.name()]))
            .key(&["run:", handle])
            .key(&["run:", handle, ":events"])
            .key(&["run:", handle, ":waiting"])
            .key(&["sizes"])
            .key(&["callers"])
            .key(&["held:bytes"]);
        match is_append {
            true => call,
            false => call.key(&["runs"]).key(&["held:runs"]),
        }
    }

    fn call_with_input(&self, operation: &str, handle: Handle) -> Call {
        (self.call(operation, handle)).key(&["run:", handle.reveal(), ":input"])
    }

    fn call_with(&self, operation: &str, handle: Handle, batch: &EventLines) -> Call {
        let mut call = self
            .call(operation, handle)
            .arg(&[batch.events.start, batch.events.end]);
        if batch.lines.len() > SMALL_BYTES {
            call.size = Size::Large;
        }
        call.arg(&batch.lines[..])
    }

    fn write_of(&self, handle: Handle, caller: Digest, added: Usage) -> Write {
        Write {
            partition: self.partition(handle),
            caller,
            added,
        }
    }

    /// A single Redis has no partitions.
    fn partition(&self, handle: Handle) -> Option<u8> {
        self.connector.is_cluster().then(|| handle.partition())
    }

    fn partitions(&self) -> impl Iterator<Item = Option<u8>> + use<> {
        let is_cluster = self.connector.is_cluster();
        (0..if is_cluster { PARTITIONS } else { 1 }).map(move |it| is_cluster.then_some(it))
    }

    /// An owner keeps trying for as long as its lease could last, and longer while Redis is paused.
    async fn write<T: FromRedisValue>(
        &self,
        call: &Call,
        lease: Duration,
    ) -> Result<T, StoreError> {
        retry(lease, || self.connector.invoke(call)).await
    }
}

struct Undo(Option<(Arc<Redis>, Handle, Digest, Duration)>);

impl Drop for Undo {
    fn drop(&mut self) {
        if let Some((redis, handle, caller, lease)) = self.0.take() {
            redis.abandon_later(handle, caller, lease);
        }
    }
}

fn of_bytes(bytes: usize) -> Usage {
    let bytes = bytes as u64;
    Usage { runs: 0, bytes }
}

fn field_of(attachment: Attachment) -> &'static str {
    match attachment {
        Attachment::Ids => "ids",
        Attachment::Prelude => "prelude",
        Attachment::Caller => "caller",
    }
}

fn parse_stage(name: &str) -> Result<Stage, StoreError> {
    match name.trim_start_matches(OVERDUE) {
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
