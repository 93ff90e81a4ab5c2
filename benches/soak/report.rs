//! What a soak measured, and whether that shows a leak.

use std::fmt;

pub const HEADING: &str = "\
| Server | Visits | Resident, MB: second third | last third | idle | after | Sockets: idle | most | after | Tasks: idle | after |
|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|";

/// The runs that are under way or retained differ from one minute to the next.
const TOLERATED_GROWTH: f64 = 0.05;

/// After the load, a server may hold twice what an idle one does, or this much.
const TOLERATED_MEGABYTES: f64 = 50.0;

pub struct Report {
    /// Of a server that was never used, and of this one a while after the load.
    pub resident_bytes_at_rest: [u64; 2],
    pub samples: Vec<Sample>,
    pub errors: Vec<String>,
    pub idle: Level,
    /// A while after the load.
    pub settled: Level,
}

pub struct Sample {
    /// How many have ended so far.
    pub visits: u64,
    pub resident_bytes: u64,
    pub sockets: usize,
}

#[derive(Debug, PartialEq)]
pub struct Level {
    pub sockets: usize,
    pub tasks: u64,
}

impl Report {
    pub fn faults(&self) -> Vec<String> {
        let mut faults = Vec::new();
        if let Some(first) = self.errors.first() {
            let count = self.errors.len();
            faults.push(format!("{count} visits failed, the first with {first}"));
        }
        let [earlier, later] = self.megabytes();
        if later > earlier * (1.0 + TOLERATED_GROWTH) {
            faults.push(format!("memory grew from {earlier:.1} to {later:.1} MB"));
        }
        let [idle, after] = self.megabytes_at_rest();
        if after > TOLERATED_MEGABYTES.max(2.0 * idle) {
            faults.push(format!("it kept {after:.1} MB, and idles at {idle:.1}"));
        }
        if self.settled != self.idle {
            let (settled, idle) = (&self.settled, &self.idle);
            faults.push(format!("it settled at {settled:?}, and idles at {idle:?}"));
        }
        faults
    }

    fn megabytes_at_rest(&self) -> [f64; 2] {
        self.resident_bytes_at_rest.map(|bytes| bytes as f64 / 1e6)
    }

    /// The medians of the second and the last third. The first is the warm-up.
    fn megabytes(&self) -> [f64; 2] {
        let third = self.samples.len() / 3;
        [2, 1].map(|from_end| {
            let samples = &self.samples[self.samples.len() - from_end * third..][..third];
            let mut bytes: Vec<_> = samples.iter().map(|it| it.resident_bytes).collect();
            bytes.sort();
            bytes[third / 2] as f64 / 1e6
        })
    }
}

/// A row under [`HEADING`], after its first cell.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let visits = self.samples.last().map_or(0, |sample| sample.visits);
        let most = self.samples.iter().map(|it| it.sockets).max().unwrap_or(0);
        let ([earlier, later], Self { idle, settled, .. }) = (self.megabytes(), self);
        write!(f, "| {visits} | {earlier:.1} | {later:.1} ")?;
        let [unused, after] = self.megabytes_at_rest();
        write!(f, "| {unused:.1} | {after:.1} ")?;
        write!(f, "| {} | {most} | {} ", idle.sockets, settled.sockets)?;
        write!(f, "| {} | {} |", idle.tasks, settled.tasks)
    }
}
