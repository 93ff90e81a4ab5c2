//! Counts what the gateway does, for Prometheus and the log. No label comes from a peer.

use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use http::Response;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::resume::relay::response::Observer;
use crate::resume::relay::{Failure, Origin, Outcome, Reason, SourceError};
use crate::resume::{Served, Store, Webhook};
use crate::{Error, ErrorKind, Excerpt, Violation};

/// The upper bounds of the histogram of durations, in seconds.
const BUCKETS: [f64; 8] = [0.1, 1.0, 5.0, 15.0, 60.0, 300.0, 900.0, 3600.0];

/// The same for the time to the first event.
const FIRST_EVENT_BUCKETS: [f64; 9] = [0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0];

/// An agent that breaks a rule does so in every run, so each rule is logged only this often.
const VIOLATION_LOG_INTERVAL: Duration = Duration::from_secs(60);

const OUTCOMES: [Outcome; 9] = [
    Outcome::Success,
    Outcome::Interrupt,
    Outcome::Cancelled,
    Outcome::Error,
    Outcome::Failed(Failure::Truncated),
    Outcome::Failed(Failure::Malformed),
    Outcome::Failed(Failure::Timeout),
    Outcome::Failed(Failure::Unrepresentable),
    Outcome::Abandoned(Reason::Cancel),
];

/// Why the gateway may hang up on a run.
const ABANDONMENTS: [&str; 4] = ["cancel", "shutdown", "disconnect", "limit"];

/// The statuses that alerts watch. A series that is absent has no rate, so these start at zero.
const STATUSES: [u16; 6] = [200, 429, 500, 502, 503, 504];

/// The cause of a refusal by its status, unless the refusal names one of [`NAMED_CAUSES`].
const REFUSALS: [(u16, &str); 12] = [
    (400, "bad_request"),
    (401, "no_identity"),
    (404, "not_found"),
    (405, "bad_method"),
    (408, "request_timeout"),
    (409, "conflict"),
    (413, "too_large"),
    (500, "internal"),
    (501, "unsupported"),
    (502, "upstream_failed"),
    (503, "store_unavailable"),
    (504, "upstream_timeout"),
];
const NAMED_CAUSES: [&str; 14] = [
    "auth_unavailable",
    "unauthenticated",
    "thread_busy",
    "thread_changed",
    "thread_quota",
    "store_full",
    "interrupt_not_open",
    "interrupt_answered",
    "max_inflight_bytes",
    "max_runs",
    "max_runs_per_caller",
    "max_total_bytes",
    "store_memory",
    "user_share",
];

/// Counters with one label.
type Counters<V> = Family<[(&'static str, V); 1], Counter>;

pub(super) struct Metrics {
    registry: Registry,
    series: Series,
    durations: Histogram,
    first_events: Histogram,
    /// When a violation of each rule was last logged.
    logged: Mutex<HashMap<&'static str, Instant>>,
}

/// The counters and gauges.
#[derive(Default)]
struct Series {
    responses: Counters<u16>,
    active_runs: Gauge,
    ended_runs: Counters<&'static str>,
    events: Counter,
    violations: Counters<&'static str>,
    abandoned_runs: Counters<&'static str>,
    refusals: Counters<&'static str>,
    rejoins: Counter,
    replays: Counter,
    readers: Gauge,
    store_up: Gauge,
    stored_runs: Gauge,
    stored_bytes: Gauge,
    lost_runs: Counter,
    webhook_attempts: Counters<&'static str>,
    webhook_given_up: Counter,
    webhook_omitted: Counter,
}

impl Metrics {
    pub(super) fn new(has_store: bool, has_webhook: bool) -> Self {
        let (all, mut registry) = (Series::default(), Registry::with_prefix("agui_gateway"));
        let durations = Histogram::new(BUCKETS);
        let first_events = Histogram::new(FIRST_EVENT_BUCKETS);
        let help = "Responses to clients, by status";
        registry.register("responses", help, all.responses.clone());
        let help = "Event streams that are open to the upstream";
        registry.register("runs_active", help, all.active_runs.clone());
        let help = "Event streams from the upstream, by how they ended";
        registry.register("runs", help, all.ended_runs.clone());
        let help = "Events from the upstream that were passed on";
        registry.register("events", help, all.events.clone());
        let help = "How long event streams from the upstream lasted";
        registry.register("run_duration_seconds", help, durations.clone());
        let help = "What a transparent gateway let through and a strict one would refuse, by rule";
        registry.register("violations", help, all.violations.clone());
        let help = "Event streams that the gateway gave up, by why it did";
        registry.register("runs_abandoned", help, all.abandoned_runs.clone());
        let help = "The time from a run's request to its first event";
        registry.register("first_event_seconds", help, first_events.clone());
        let help = "Requests that the gateway itself refused, by cause";
        registry.register("refusals", help, all.refusals.clone());
        if has_store {
            let help = "Runs that were stopped because their events could not be stored";
            registry.register("runs_lost", help, all.lost_runs.clone());
            let help = "Runs that were rejoined at their location or by their thread";
            registry.register("rejoins", help, all.rejoins.clone());
            let help = "Repeated POSTs that got a stored run";
            registry.register("replays", help, all.replays.clone());
            let help = "Responses that are following a stored run";
            registry.register("readers", help, all.readers.clone());
            let help = "Whether the store answered this scrape";
            registry.register("store_up", help, all.store_up.clone());
            let help = "Live and retained runs in the whole store";
            registry.register("store_runs", help, all.stored_runs.clone());
            let help = "The size of the events in the whole store";
            registry.register("store_bytes", help, all.stored_bytes.clone());
        }
        if has_webhook {
            let help = "Requests to the webhook, by whether it took their batch";
            registry.register("webhook_attempts", help, all.webhook_attempts.clone());
            let help = "Runs whose delivery to the webhook was given up";
            registry.register("webhook_given_up", help, all.webhook_given_up.clone());
            let help = "Events that the webhook refused as too large";
            registry.register("webhook_omitted_events", help, all.webhook_omitted.clone());
        }
        for outcome in OUTCOMES {
            add(&all.ended_runs, ("outcome", name(Some(outcome))), 0);
        }
        for cause in ABANDONMENTS {
            add(&all.abandoned_runs, ("cause", cause), 0);
        }
        for status in STATUSES {
            add(&all.responses, ("status", status), 0);
        }
        for cause in REFUSALS.map(|it| it.1).into_iter().chain(NAMED_CAUSES) {
            add(&all.refusals, ("cause", cause), 0);
        }
        Self {
            registry,
            series: all,
            durations,
            first_events,
            logged: Mutex::default(),
        }
    }

    pub(super) fn count_response<B>(&self, response: &Response<B>) {
        let status = response.status().as_u16();
        add(&self.series.responses, ("status", status), 1);
        match response.extensions().get() {
            Some(Served::Rejoin) => drop(self.series.rejoins.inc()),
            Some(Served::Replay) => drop(self.series.replays.inc()),
            Some(Served::Refusal(cause)) => {
                let usual = REFUSALS.iter().find(|it| it.0 == status).map(|it| it.1);
                let cause = cause.or(usual).unwrap_or("other");
                add(&self.series.refusals, ("cause", cause), 1);
            }
            Some(Served::Other) | None => {}
        }
    }

    /// A store that is slow to answer must not cost a scrape its other series.
    pub(super) async fn measure(&self, store: &Store) {
        self.series.lost_runs.inc_by(store.take_lost_runs());
        self.series.readers.set(store.readers() as i64);
        let usage = tokio::time::timeout(Duration::from_secs(1), store.usage()).await;
        self.series.store_up.set(matches!(usage, Ok(Ok(_))).into());
        if let Ok(Ok(usage)) = usage {
            self.series.stored_runs.set(usage.runs as i64);
            self.series.stored_bytes.set(usage.bytes as i64);
        }
    }

    pub(super) fn take_counts(&self, webhook: &Webhook) {
        let (counts, attempts) = (webhook.counts(), &self.series.webhook_attempts);
        let take = |count: &AtomicU64| count.swap(0, Ordering::Relaxed);
        let delivered = take(&counts.delivered_batches);
        add(attempts, ("outcome", "delivered"), delivered);
        add(
            attempts,
            ("outcome", "failed"),
            take(&counts.failed_attempts),
        );
        (self.series.webhook_given_up).inc_by(take(&counts.given_up_runs));
        (self.series.webhook_omitted).inc_by(take(&counts.omitted_events));
    }

    fn count_violation(&self, error: &Error, id: &Excerpt) {
        let (rule, now) = (rule(error), Instant::now());
        let total = self
            .series
            .violations
            .get_or_create(&[("rule", rule)])
            .inc()
            + 1;
        let mut logged = self.logged.lock().unwrap_or_else(PoisonError::into_inner);
        if (logged.get(rule)).is_none_or(|last| now - *last >= VIOLATION_LOG_INTERVAL) {
            logged.insert(rule, now);
            drop(logged);
            let (cause, event_type) = (SourceError::from(error).summary, error.event_type());
            tracing::warn!(
                id = id.as_str(),
                rule,
                event_type,
                total,
                "the upstream broke the protocol: {cause}"
            );
        }
    }
}

fn add<V: Clone + Eq + Hash>(counters: &Counters<V>, label: (&'static str, V), count: u64) {
    counters.get_or_create(&[label]).inc_by(count);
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
    /// It stays absent if the stream is dropped before it has closed.
    outcome: Option<Outcome>,
    events: u64,
    requested: Instant,
    started: Instant,
    is_stored: bool,
    is_logged: bool,
}

impl RunMetrics {
    pub(super) fn start(
        metrics: Arc<Metrics>,
        id: Excerpt,
        requested: Instant,
        is_stored: bool,
        is_logged: bool,
    ) -> Self {
        metrics.series.active_runs.inc();
        Self {
            metrics,
            id,
            outcome: None,
            requested,
            events: 0,
            started: Instant::now(),
            is_stored,
            is_logged,
        }
    }
}

impl Observer for RunMetrics {
    fn observe(&mut self, events: u64, violations: &[Error], outcome: Option<Outcome>) {
        if self.events == 0 && events > 0 {
            (self.metrics.first_events).observe(self.requested.elapsed().as_secs_f64());
        }
        self.events += events;
        self.metrics.series.events.inc_by(events);
        (violations.iter()).for_each(|error| self.metrics.count_violation(error, &self.id));
        self.outcome = outcome.or(self.outcome);
    }
}

impl Drop for RunMetrics {
    fn drop(&mut self) {
        let (outcome, duration, metrics) =
            (name(self.outcome), self.started.elapsed(), &self.metrics);
        metrics.durations.observe(duration.as_secs_f64());
        add(&metrics.series.ended_runs, ("outcome", outcome), 1);
        let abandonment = match self.outcome {
            Some(Outcome::Abandoned(Reason::Cancel)) => Some("cancel"),
            Some(Outcome::Abandoned(Reason::Shutdown)) => Some("shutdown"),
            Some(_) => None,
            // A stored run needs no client, and is dropped only at a limit or without its store.
            None if self.is_stored => Some("limit"),
            None => Some("disconnect"),
        };
        abandonment.inspect(|cause| add(&metrics.series.abandoned_runs, ("cause", *cause), 1));
        metrics.series.active_runs.dec();
        if self.is_logged {
            tracing::info!(
                outcome,
                events = self.events,
                ?duration,
                id = self.id.as_str(),
                "ended"
            );
        }
    }
}

fn name(outcome: Option<Outcome>) -> &'static str {
    match outcome {
        Some(Outcome::Success) => "success",
        Some(Outcome::Interrupt) => "interrupt",
        Some(Outcome::Cancelled) => "cancelled",
        Some(Outcome::Error) => "error",
        Some(Outcome::Failed(failure)) => Origin::Upstream.code(failure),
        Some(Outcome::Abandoned(_)) | None => "abandoned",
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
