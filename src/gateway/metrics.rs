//! Counts what the gateway does, for Prometheus and the log. No label comes from a peer.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use http::StatusCode;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::relay::{Failure, Fault, Origin, Outcome};
use crate::resume::relayed::Observer;
use crate::{Error, ErrorKind, Excerpt, Violation};

/// The upper bounds of the histogram of durations, in seconds.
const BUCKETS: [f64; 8] = [0.1, 1.0, 5.0, 15.0, 60.0, 300.0, 900.0, 3600.0];

/// An agent that breaks a rule does so in every run, so each rule is logged only this often.
const VIOLATION_LOG_INTERVAL: Duration = Duration::from_secs(60);

const OUTCOMES: [Outcome; 8] = [
    Outcome::Success,
    Outcome::Interrupt,
    Outcome::Cancelled,
    Outcome::Error,
    Outcome::Failed(Failure::Truncated),
    Outcome::Failed(Failure::Malformed),
    Outcome::Failed(Failure::Timeout),
    Outcome::Abandoned,
];

/// Counters with one label.
type Counters<V> = Family<[(&'static str, V); 1], Counter>;

pub(super) struct Metrics {
    registry: Registry,
    responses: Counters<u16>,
    active_runs: Gauge,
    ended_runs: Counters<&'static str>,
    events: Counter,
    durations: Histogram,
    violations: Counters<&'static str>,
    /// When a violation of each rule was last logged.
    logged: Mutex<HashMap<&'static str, Instant>>,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let mut all = Self {
            registry: Registry::with_prefix("agui_gateway"),
            responses: Family::default(),
            active_runs: Gauge::default(),
            ended_runs: Family::default(),
            events: Counter::default(),
            durations: Histogram::new(BUCKETS),
            violations: Family::default(),
            logged: Mutex::default(),
        };
        let registry = &mut all.registry;
        registry.register(
            "responses",
            "Responses to clients, by status",
            all.responses.clone(),
        );
        let help = "Event streams that are open to the upstream";
        registry.register("runs_active", help, all.active_runs.clone());
        let help = "Event streams from the upstream, by how they ended";
        registry.register("runs", help, all.ended_runs.clone());
        let help = "Events from the upstream that were passed on";
        registry.register("events", help, all.events.clone());
        let help = "How long event streams from the upstream lasted";
        registry.register("run_duration_seconds", help, all.durations.clone());
        let help = "What a transparent gateway let through and a strict one would refuse, by rule";
        registry.register("violations", help, all.violations.clone());
        for outcome in OUTCOMES {
            all.ended_runs
                .get_or_create(&[("outcome", name(outcome))])
                .get();
        }
        all
    }

    pub(super) fn count_response(&self, status: StatusCode) {
        self.responses
            .get_or_create(&[("status", status.as_u16())])
            .inc();
    }

    fn count_violation(&self, error: &Error, id: &Excerpt) {
        let (rule, now) = (rule(error), Instant::now());
        let total = self.violations.get_or_create(&[("rule", rule)]).inc() + 1;
        let mut logged = self.logged.lock().unwrap_or_else(PoisonError::into_inner);
        if (logged.get(rule)).is_none_or(|last| now - *last >= VIOLATION_LOG_INTERVAL) {
            logged.insert(rule, now);
            drop(logged);
            let (cause, event_type) = (Fault::from(error).summary, error.event_type());
            tracing::warn!(%id, rule, event_type, total, "the upstream broke the protocol: {cause}");
        }
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        prometheus_text::encode(f, &self.registry)
    }
}

/// Counts one stream from the upstream, and its outcome when it is dropped.
pub(super) struct RunMetrics {
    metrics: Arc<Metrics>,
    id: Excerpt,
    outcome: Outcome,
    events: u64,
    started: Instant,
    is_logged: bool,
}

impl RunMetrics {
    pub(super) fn start(metrics: Arc<Metrics>, run_id: &str, is_logged: bool) -> Self {
        metrics.active_runs.inc();
        Self {
            metrics,
            id: Excerpt::new(run_id),
            outcome: Outcome::Abandoned,
            events: 0,
            started: Instant::now(),
            is_logged,
        }
    }
}

impl Observer for RunMetrics {
    fn observe(&mut self, events: u64, violations: &[Error], outcome: Option<Outcome>) {
        self.events += events;
        self.metrics.events.inc_by(events);
        (violations.iter()).for_each(|error| self.metrics.count_violation(error, &self.id));
        self.outcome = outcome.unwrap_or(Outcome::Abandoned);
    }
}

impl Drop for RunMetrics {
    fn drop(&mut self) {
        let (outcome, duration, metrics) =
            (name(self.outcome), self.started.elapsed(), &self.metrics);
        metrics.durations.observe(duration.as_secs_f64());
        metrics
            .ended_runs
            .get_or_create(&[("outcome", outcome)])
            .inc();
        metrics.active_runs.dec();
        if self.is_logged {
            tracing::info!(outcome, events = self.events, ?duration, id = %self.id, "ended");
        }
    }
}

fn name(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Success => "success",
        Outcome::Interrupt => "interrupt",
        Outcome::Cancelled => "cancelled",
        Outcome::Error => "error",
        Outcome::Failed(failure) => Origin::Upstream.code(failure),
        Outcome::Abandoned => "abandoned",
    }
}

/// The label for the rule that an error names.
fn rule(error: &Error) -> &'static str {
    match error.kind() {
        ErrorKind::Violation(violation) => match violation {
            Violation::BeforeRun => "before_run",
            Violation::RunInsideRun { .. } => "run_inside_run",
            Violation::AfterRun => "after_run",
            Violation::StillOpen { .. } => "still_open",
            Violation::AlreadyOpen { .. } => "already_open",
            Violation::NotOpen { .. } => "not_open",
            Violation::MixedForms { .. } => "mixed_forms",
            Violation::WrongOwner { .. } => "wrong_owner",
            Violation::SubagentRestarted { .. } => "subagent_restarted",
            Violation::UnknownParent { .. } => "unknown_parent",
            Violation::IncompleteFirstChunk { .. } => "incomplete_first_chunk",
            Violation::AmbiguousChunk => "ambiguous_chunk",
            Violation::ConflictingChunk { .. } => "conflicting_chunk",
            _ => "other",
        },
        ErrorKind::Truncated { .. } => "truncated",
        ErrorKind::NoRun => "no_run",
        ErrorKind::InvalidUtf8 => "invalid_utf8",
        ErrorKind::InvalidJson { .. } => "invalid_json",
        ErrorKind::InvalidProtobuf { .. } => "invalid_protobuf",
        ErrorKind::MissingMember { .. } => "missing_member",
        ErrorKind::InvalidValue { .. } => "invalid_value",
        ErrorKind::Done => "done",
        ErrorKind::LimitExceeded { .. } => "limit_exceeded",
        _ => "other",
    }
}
