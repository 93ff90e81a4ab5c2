//! What is put into a store, and what it answers.

use std::ops::{Add, Range, Sub};
use std::time::Duration;

use bytes::Bytes;

use super::ids::{Digest, Handle, RunName};

/// Longer times are cut to this, so that no deadline overflows.
pub(in crate::resume) const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// Large requests and replies have a connection to Redis of their own, so that tokens do not wait.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::resume) enum Size {
    Small,
    Large,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Usage {
    pub(crate) runs: u64,
    pub(crate) bytes: u64,
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            runs: self.runs.saturating_add(other.runs),
            bytes: self.bytes.saturating_add(other.bytes),
        }
    }
}

/// It stops at zero.
impl Sub for Usage {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            runs: self.runs.saturating_sub(other.runs),
            bytes: self.bytes.saturating_sub(other.bytes),
        }
    }
}

pub(in crate::resume) struct NewRun {
    pub(in crate::resume) handle: Handle,
    pub(in crate::resume) caller: Digest,
    pub(in crate::resume) name: RunName,
    /// It stands until the run is opened.
    pub(in crate::resume) cors: &'static str,
    pub(in crate::resume) replay: Replay,
    /// A run under one of these keys is looked for before one under the key of `replay`.
    pub(in crate::resume) preferred: Vec<Digest>,
}

#[derive(Clone, Copy)]
pub(in crate::resume) struct Replay {
    pub(in crate::resume) key: Digest,
    pub(in crate::resume) body: Digest,
}

/// What can be kept of a run's request. It counts against the limits, and expires with the run.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::resume) enum Attachment {
    /// The `threadId` and the `runId`, as a JSON array.
    Ids,
    /// In a run of an earlier release, the snapshots of the messages and the state, one on each line.
    Prelude,
    /// In a run of an earlier release, the hash of the first of its caller's changing cookies.
    Caller,
}

pub(in crate::resume) enum Claim {
    Granted,
    /// A run has the same key, and maybe the same body.
    Taken {
        handle: Handle,
        is_same: bool,
    },
    Refused(Limit),
}

#[derive(Clone, Copy)]
pub(in crate::resume) enum Limit {
    Runs,
    RunsPerCaller,
    TotalBytes,
    /// The store has room, but not for a user who holds as many runs or bytes as this one.
    Share,
    /// The `maxmemory` of Redis.
    Memory,
}

pub(in crate::resume) enum Appended {
    Stored,
    Full(Limit),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::resume) enum Stage {
    /// The agent has not answered, and may yet refuse.
    Starting,
    Running,
    Ended,
    /// The owner went away without ending it.
    Lost,
}

pub(in crate::resume) struct Record {
    /// Absent in a run that an earlier release stored for a caller with no credential.
    pub(in crate::resume) caller: Option<Digest>,
    /// Earlier releases also gave a run to the cookie that its response set.
    pub(in crate::resume) successor: Option<Digest>,
    pub(in crate::resume) name: RunName,
    pub(in crate::resume) cors: String,
    pub(in crate::resume) stage: Stage,
}

impl Record {
    pub(in crate::resume) fn belongs_to(&self, key: &str) -> bool {
        self.caller.as_ref().map_or("", Digest::as_str) == key
            || self.successor.is_some_and(|it| it.as_str() == key)
    }
}

pub(in crate::resume) struct Page {
    pub(in crate::resume) batch: EventLines,
    /// The events in the whole run so far.
    pub(in crate::resume) count: u64,
    pub(in crate::resume) stage: Stage,
}

/// Consecutive events, one on each line.
#[derive(Clone, Default)]
pub(in crate::resume) struct EventLines {
    /// Their places in the run, from 0.
    pub(in crate::resume) events: Range<u64>,
    pub(in crate::resume) lines: Bytes,
}

impl EventLines {
    /// These whole lines, as the events that follow the first `count`.
    pub(in crate::resume) fn after(count: u64, lines: Bytes) -> Self {
        let events = count..count + memchr::memchr_iter(b'\n', &lines).count() as u64;
        Self { events, lines }
    }
}

/// What follows the first `count` lines.
pub(super) fn skip_lines(lines: &[u8], count: u64) -> &[u8] {
    let Some(last) = (count as usize).checked_sub(1) else {
        return lines;
    };
    let newline = memchr::memchr_iter(b'\n', lines).nth(last);
    newline.map_or(&[], |newline| &lines[newline + 1..])
}
