//! Counts what the gateway does, for Prometheus. No label comes from a peer.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use http::StatusCode;

/// The upper bounds of the histogram of durations, in seconds.
const BUCKETS: [f64; 9] = [
    0.1,
    1.0,
    5.0,
    15.0,
    60.0,
    300.0,
    900.0,
    3600.0,
    f64::INFINITY,
];

/// `StatusCode` admits 100 to 999.
const STATUSES: usize = 1000;

/// How the stream of one call of the upstream ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Success,
    Interrupt,
    Cancelled,
    /// The agent's own `RUN_ERROR`.
    Error,
    UpstreamTruncated,
    UpstreamMalformed,
    UpstreamTimeout,
    /// The gateway hung up, because nobody wanted the rest.
    Abandoned,
}

impl Outcome {
    const NAMES: [&str; 8] = [
        "success",
        "interrupt",
        "cancelled",
        "error",
        "upstream_truncated",
        "upstream_malformed",
        "upstream_timeout",
        "abandoned",
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

pub struct Metrics {
    responses: Vec<AtomicU64>,
    active_runs: AtomicU64,
    ended_runs: [AtomicU64; Outcome::NAMES.len()],
    events: AtomicU64,
    /// How many runs fell into each bucket, and into no lower one.
    durations: [AtomicU64; BUCKETS.len()],
    total_microseconds: AtomicU64,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            responses: (0..STATUSES).map(|_| AtomicU64::new(0)).collect(),
            active_runs: AtomicU64::new(0),
            ended_runs: Default::default(),
            events: AtomicU64::new(0),
            durations: Default::default(),
            total_microseconds: AtomicU64::new(0),
        }
    }
}

impl Metrics {
    pub fn count_response(&self, status: StatusCode) {
        self.responses[usize::from(status.as_u16())].fetch_add(1, Relaxed);
    }

    fn count_run(&self, outcome: Outcome, duration: Duration) {
        let bucket = BUCKETS.partition_point(|bound| *bound < duration.as_secs_f64());
        self.durations[bucket].fetch_add(1, Relaxed);
        (self.total_microseconds).fetch_add(duration.as_micros() as u64, Relaxed);
        self.ended_runs[outcome as usize].fetch_add(1, Relaxed);
        self.active_runs.fetch_sub(1, Relaxed);
    }
}

/// The text format of Prometheus.
impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let help = "Responses to clients, by status.";
        let name = introduce(f, "responses_total", "counter", help)?;
        let counts = self.responses.iter().map(|count| count.load(Relaxed));
        for (status, count) in counts.enumerate().filter(|(_, count)| *count > 0) {
            writeln!(f, "{name}{{status=\"{status}\"}} {count}")?;
        }

        let help = "Event streams that are open to the upstream.";
        let name = introduce(f, "runs_active", "gauge", help)?;
        writeln!(f, "{name} {}", self.active_runs.load(Relaxed))?;

        let help = "Event streams from the upstream, by how they ended.";
        let name = introduce(f, "runs_total", "counter", help)?;
        for (outcome, count) in Outcome::NAMES.iter().zip(&self.ended_runs) {
            writeln!(f, "{name}{{outcome=\"{outcome}\"}} {}", count.load(Relaxed))?;
        }

        let help = "Events from the upstream that were passed on.";
        let name = introduce(f, "events_total", "counter", help)?;
        writeln!(f, "{name} {}", self.events.load(Relaxed))?;

        let help = "How long event streams from the upstream lasted.";
        let name = introduce(f, "run_duration_seconds", "histogram", help)?;
        let mut runs = 0;
        for (bound, count) in BUCKETS.iter().zip(&self.durations) {
            runs += count.load(Relaxed);
            let bound = bound.to_string().replace("inf", "+Inf");
            writeln!(f, "{name}_bucket{{le=\"{bound}\"}} {runs}")?;
        }
        let total = Duration::from_micros(self.total_microseconds.load(Relaxed));
        writeln!(f, "{name}_sum {}\n{name}_count {runs}", total.as_secs_f64())
    }
}

fn introduce(
    f: &mut fmt::Formatter<'_>,
    name: &str,
    kind: &str,
    help: &str,
) -> Result<String, fmt::Error> {
    let name = format!("agui_gateway_{name}");
    writeln!(f, "# HELP {name} {help}\n# TYPE {name} {kind}").map(|()| name)
}

/// The account of one stream, which is settled however its task ends.
pub struct Tally {
    pub outcome: Outcome,
    events: u64,
    started: Instant,
    is_logged: bool,
    metrics: Arc<Metrics>,
}

impl Tally {
    pub fn start(metrics: Arc<Metrics>, is_logged: bool) -> Self {
        metrics.active_runs.fetch_add(1, Relaxed);
        Self {
            outcome: Outcome::Abandoned,
            events: 0,
            started: Instant::now(),
            is_logged,
            metrics,
        }
    }

    pub fn count_event(&mut self) {
        self.events += 1;
        self.metrics.events.fetch_add(1, Relaxed);
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        let (outcome, duration) = (self.outcome.name(), self.started.elapsed());
        self.metrics.count_run(self.outcome, duration);
        if self.is_logged {
            tracing::info!(outcome, events = self.events, ?duration, "ended");
        }
    }
}
