use std::time::Duration;

use http::HeaderName;

use super::Webhook;
use super::store::LONGEST;
use super::user::Identity;
use crate::resume::agent_paths::AgentPaths;
use crate::resume::relay::{Mode, Origin, Policy};
use crate::{Limits, server};

/// Who a run belongs to, and how much is kept. Processes that share a store should agree on it.
///
/// By default the user is the [`User`](super::User) in a request's extensions, and a request without
/// one gets 401. Of the methods that choose another way, the last one counts.
///
/// [`Resumable`](super::Resumable) has an example.
#[derive(Clone, Debug)]
pub struct Options {
    pub(super) server: server::Options,
    pub(super) limits: Limits,
    /// The mode of the gateway that is wrapped, if one is. That has relayed every run already, so
    /// whatever else it answers is no run.
    pub(crate) gateway: Option<Mode>,
    pub(crate) identity: Identity,
    pub(super) agent_paths: AgentPaths,
    pub(super) threads: bool,
    pub(super) thread_retention: Option<Duration>,
    max_thread_bytes_per_user: Option<u64>,
    pub(crate) webhook: Option<Webhook>,
    pub(super) path_prefix: String,
    pub(super) retention: Duration,
    pub(super) max_unattended: Duration,
    pub(super) lease: Duration,
    pub(super) max_run_bytes: u64,
    pub(super) max_total_bytes: u64,
    pub(super) max_runs: u64,
    max_runs_per_caller: Option<u64>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            server: server::Options::default(),
            limits: Limits::DEFAULT,
            gateway: None,
            identity: Identity::Extension,
            agent_paths: AgentPaths::default(),
            threads: false,
            thread_retention: None,
            max_thread_bytes_per_user: None,
            webhook: None,
            path_prefix: String::new(),
            retention: Duration::from_secs(15 * 60),
            max_unattended: Duration::from_secs(10 * 60),
            lease: Duration::from_secs(10),
            // Twice the largest event.
            max_run_bytes: 64 << 20,
            max_total_bytes: 512 << 20,
            // A hundred new runs a second, for the whole retention.
            max_runs: 100_000,
            max_runs_per_caller: None,
        }
    }
}

impl Options {
    /// Sets how requests are read and readers are answered: keep-alives, gzip, rounding and the
    /// request timeout. Its limits give way to [`with_limits`](Self::with_limits).
    #[must_use]
    pub fn with_server(mut self, options: server::Options) -> Self {
        self.server = options.with_limits(self.limits);
        self
    }

    /// Sets the limits on a request and on each event.
    #[must_use]
    pub fn with_limits(mut self, limits: Limits) -> Self {
        (self.server, self.limits) = (self.server.with_limits(limits), limits);
        self
    }

    /// Names one more path that is an agent's, and leaves all others alone. Without it, any POST may
    /// be a run, and so is identified and gathered, and any `/connect` or `/cancel` may be a thread's.
    #[must_use]
    pub fn with_agent_path(mut self, path: &str) -> Self {
        self.agent_paths.add(path);
        self
    }

    /// Takes the user from this header. A proxy in front must set it on every request, or it must
    /// hold a key that is one user's own and does not change.
    ///
    /// The value counts as a name only if the header's own name ends in `user`, `user-id`, `userid`,
    /// `username`, `user-name` or `email`. Any other value may be a credential, so the store and a
    /// webhook get only its SHA-256 hash.
    #[must_use]
    pub fn with_identity_header(mut self, name: impl Into<Option<HeaderName>>) -> Self {
        self.identity = name.into().map_or(self.identity, Identity::Header);
        self
    }

    /// Takes the user from this cookie, which must be one user's own and must not change. The store
    /// and a webhook get only its hash.
    #[must_use]
    pub fn with_identity_cookie(mut self, name: impl Into<String>) -> Self {
        self.identity = Identity::Cookie(name.into());
        self
    }

    /// Takes every request to be from the same user, who can read and cancel every run.
    #[must_use]
    pub fn with_single_user(mut self) -> Self {
        self.identity = Identity::single();
        self
    }

    /// Keeps each thread's messages, state and open interrupts, answers the requests about threads, and
    /// lets only an open interrupt be answered.
    ///
    #[doc = include_str!("../../docs/threads.md")]
    ///
    /// ## What a thread keeps
    ///
    /// A thread belongs to one user and one agent's path, and has one live run at a time. A new run waits
    /// for one that is ending. The thread is written before its agent is called, every second while the
    /// run sends, and before a client learns that the run has ended. A run that a crash cut short ends
    /// with `run_lost`. When the disk is full, new runs get 507, or 503 from a Redis at `maxmemory`, and
    /// runs that have begun are written as soon as there is room.
    ///
    /// It keeps what AG-UI 1.0 defines of each message, activities included, and skips an invalid message
    /// with a warning. An agent's `MESSAGES_SNAPSHOT` changes or removes only the messages that were in
    /// its run's input. A run without both ids is passed on unstored, with a warning.
    ///
    /// In place of half the arguments of an unfinished call, `connect` gives `{}`. If an input still has
    /// such a call open, the agent gets those arguments and the `:unfinished` result too.
    ///
    /// `connect` and `cancel` hide the agent's own routes of those names. A transparent gateway still
    /// passes on a body that has no `threadId`.
    ///
    /// ## When an interrupt is open
    ///
    /// An interrupt is open from the run that raises it until it is answered, an edit removes its call,
    /// or a later run finishes, which closes that call as unfinished. A run closes the interrupts that it
    /// answers, on disk, before the agent is called. If the agent refuses that run with an HTTP error,
    /// they are open again. A response that is no stream counts as a run that failed.
    ///
    /// This holds under any media type. It also holds for LangGraph's `on_interrupt`, where
    /// `forwardedProps.command.resume` answers all that are open.
    #[must_use]
    pub fn with_threads(mut self, enabled: bool) -> Self {
        self.threads = enabled;
        self
    }

    /// Deletes the threads that have not been read or written for this long. By default they are kept.
    #[must_use]
    pub fn with_thread_retention(mut self, retention: Duration) -> Self {
        self.thread_retention = Some(retention.clamp(Duration::from_secs(1), LONGEST));
        self
    }

    /// Sets the size of one user's threads past which its new runs get 507: 256 MiB by default, and no
    /// limit for a [single user](Self::with_single_user).
    #[must_use]
    pub fn with_max_thread_bytes_per_user(mut self, bytes: u64) -> Self {
        self.max_thread_bytes_per_user = Some(bytes);
        self
    }

    /// Delivers every run to a webhook. Make the wrapper inside a tokio runtime, or it takes over the
    /// deliveries of other processes only from its first request on.
    #[must_use]
    pub fn with_webhook(mut self, webhook: Webhook) -> Self {
        self.webhook = Some(webhook);
        self
    }

    /// Sets what a proxy or router in front removes from the start of each path, so that a run's
    /// location can put it back.
    #[must_use]
    pub fn with_path_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.path_prefix = prefix.into();
        self
    }

    /// Sets how long a run is kept after it has ended: 15 minutes by default, and a second at
    /// least, in which its readers take the last events.
    #[must_use]
    pub fn with_retention(mut self, retention: Duration) -> Self {
        self.retention = retention.clamp(Duration::from_secs(1), LONGEST);
        self
    }

    /// Sets how long a run goes on with no reader before it ends with `RUN_ERROR`: 10 minutes by
    /// default, and 100 ms at least. A `respond-async` run also goes on while its agent sends anything,
    /// and no run ends this way while it is being delivered to a webhook.
    #[must_use]
    pub fn with_max_unattended(mut self, time: Duration) -> Self {
        self.max_unattended = time.clamp(Duration::from_millis(100), LONGEST);
        self
    }

    /// Sets how long a run survives while its process cannot reach a shared store, and so how soon
    /// readers learn that the process has died: 10 seconds by default, and 100 ms at least.
    #[must_use]
    pub fn with_lease(mut self, lease: Duration) -> Self {
        self.lease = lease.clamp(Duration::from_millis(100), LONGEST);
        self
    }

    /// Sets the size of a run's events, as JSON, past which it ends with `RUN_ERROR`: 64 MiB by
    /// default.
    #[must_use]
    pub fn with_max_run_bytes(mut self, bytes: u64) -> Self {
        self.max_run_bytes = bytes;
        self
    }

    /// Sets the size of all stored events, past which growing runs end with `RUN_ERROR`: 512 MiB by
    /// default. New runs get 503 from nine tenths of it. The store in memory counts them compressed.
    ///
    /// No event is skipped and no run is evicted to make room, and the events that close a run are
    /// exempt from the limits. In memory, tokens compress to a fifth or less, and each run takes about
    /// 1 KB beyond its events.
    ///
    /// Unless there is a [single user](Self::with_single_user), each may hold only a *share* of this and
    /// of [`with_max_runs`](Self::with_max_runs). A share is four times the cube of the part that is free:
    ///
    /// | The store is full to | A user may hold | By default |
    /// |---|---|---|
    /// | 50% | 50% | 256 MiB, or 50,000 runs |
    /// | 75% | 6% | 32 MiB, or 6,250 runs |
    /// | 90% | 0.4% | 2 MiB, or 400 runs |
    ///
    /// Past its share a user's new runs get 429, and at one and a half times its share its growing runs
    /// end with `store_full`. So one user leaves nearly half of the store to the others, and it takes
    /// eleven who each grab all that they can to keep a newcomer out.
    #[must_use]
    pub fn with_max_total_bytes(mut self, bytes: u64) -> Self {
        self.max_total_bytes = bytes;
        self
    }

    /// Sets the number of runs, live or retained, past which new ones get 503: 100,000 by default.
    #[must_use]
    pub fn with_max_runs(mut self, runs: u64) -> Self {
        self.max_runs = runs;
        self
    }

    /// Sets the number of one user's live runs past which new ones get 429: 1,000 by default, and
    /// no limit for a [single user](Self::with_single_user).
    #[must_use]
    pub fn with_max_runs_per_caller(mut self, runs: u64) -> Self {
        self.max_runs_per_caller = Some(runs);
        self
    }

    pub(super) fn has_many_users(&self) -> bool {
        !matches!(self.identity, Identity::Single(_))
    }

    pub(super) fn thread_bytes_per_user(&self) -> u64 {
        let default = self.has_many_users().then_some(256 << 20);
        (self.max_thread_bytes_per_user.or(default)).unwrap_or(u64::MAX)
    }

    pub(super) fn mode(&self) -> Mode {
        self.gateway.unwrap_or(Mode::Strict)
    }

    /// The policy under which runs are stored and read.
    pub(super) fn policy(&self) -> Policy {
        Policy {
            mode: self.mode(),
            origin: self.gateway.map_or(Origin::Service, |_| Origin::Upstream),
            ..Policy::for_service(&self.server)
        }
    }

    /// Each live run holds a connection to the agent, and one user must not take them all.
    pub(super) fn live_runs_per_caller(&self) -> u64 {
        let default = if self.has_many_users() {
            1_000
        } else {
            u64::MAX
        };
        self.max_runs_per_caller.unwrap_or(default)
    }

    /// How often an owner renews its lease, and a reader elsewhere shows that it is still there.
    pub(super) fn heartbeat(&self) -> Duration {
        (self.lease / 3).min(self.max_unattended / 4)
    }
}
