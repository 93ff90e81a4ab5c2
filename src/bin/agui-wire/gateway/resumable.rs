//! The options of resumable runs. The library has the defaults, and does the work.

use std::ffi::OsString;
use std::fmt::Display;
use std::time::Duration;

use agui_wire::client::Client;
use agui_wire::resume::{Options, Store, Webhook};
use clap::{ArgGroup, Args, value_parser};

use crate::duration;
use crate::failure::{Failure, Result};
use crate::limits::parse_size;

/// Keeps a password out of the list of processes.
const STORE_VARIABLE: &str = "AGUI_WIRE_STORE";

/// No option sets it, for the same reason.
const SECRET_VARIABLE: &str = "AGUI_WIRE_WEBHOOK_SECRET";

#[derive(Args)]
#[command(next_help_heading = "Resumable runs")]
#[command(group(ArgGroup::new("on").args(["resumable", "store", "threads", "webhook"]).multiple(true)))]
pub struct ResumableArgs {
    /// Keep runs, to be rejoined, replayed or cancelled; needs a way to name the user
    #[arg(long)]
    resumable: bool,

    /// `memory`, file:PATH for SQLite, or a redis://, rediss:// or redis-cluster:// URL to share; implies
    /// --resumable [default: $AGUI_WIRE_STORE; else file:agui-wire.db with --threads or --webhook, or memory]
    ///
    /// Put a URL with a password in AGUI_WIRE_STORE, which unlike this option does not imply
    /// --resumable. Percent-encode any /, ?, # or % in the password. One gateway at a time can open a file.
    #[arg(long, value_name = "URL")]
    store: Option<String>,

    /// Keep each thread's messages, state and questions, and let only an open question be answered;
    /// implies --resumable
    #[arg(long)]
    threads: bool,

    /// Delete threads that have been unused for this long [default: keep them]
    #[arg(long, value_name = "TIME", requires = "threads", value_parser = duration::parse_positive)]
    thread_retention: Option<Duration>,

    /// Refuse a user's new runs with 507 when its threads hold this much [default: 256MiB; none for --single-user]
    #[arg(long, value_name = "BYTES", requires = "threads", value_parser = parse_size)]
    max_thread_bytes_per_user: Option<usize>,

    /// Deliver every run to this URL, signed with $AGUI_WIRE_WEBHOOK_SECRET; implies --resumable
    ///
    /// To change the secret, give the old and the new one with a space between them. Both then sign.
    #[arg(long, value_name = "URL")]
    webhook: Option<String>,

    /// Give up on a run when the webhook has not taken a batch for this long [default: 10m]
    #[arg(long, value_name = "TIME", requires = "webhook", value_parser = duration::parse_positive)]
    webhook_retry_for: Option<Duration>,

    /// What a proxy in front removes from each path, to be put back in Agui-Run-Location; our own clients do not need it
    #[arg(long, value_name = "PATH", requires = "on")]
    path_prefix: Option<String>,

    /// Keep a run for this long after its end [default: 15m]
    #[arg(long, value_name = "TIME", requires = "on", value_parser = duration::parse_positive)]
    retention: Option<Duration>,

    /// End a run that has had no reader for this long, unless it is asynchronous and still sending [default: 10m]
    #[arg(long, value_name = "TIME", requires = "on", value_parser = duration::parse_positive)]
    max_unattended: Option<Duration>,

    /// Take a run for lost when its gateway has not reached Redis for this long [default: 10s]
    #[arg(long, value_name = "TIME", requires = "on", value_parser = duration::parse_positive)]
    lease: Option<Duration>,

    /// End a run whose events are larger [default: 64MiB]
    #[arg(long, value_name = "BYTES", requires = "on", value_parser = parse_size)]
    max_run_bytes: Option<usize>,

    /// Store this much at most; as it fills, the user who holds the most is refused first [default: 512MiB]
    #[arg(long, value_name = "BYTES", requires = "on", value_parser = parse_size)]
    max_total_bytes: Option<usize>,

    /// Keep this many runs at most, live or retained, and shared among users in the same way [default: 100000]
    #[arg(long, value_name = "N", requires = "on", value_parser = value_parser!(u64).range(1..))]
    max_runs: Option<u64>,

    /// Refuse a user's new runs with 429 when it has this many that are live
    /// [default: 1000, or no limit with --single-user]
    #[arg(long, value_name = "N", requires = "on", value_parser = value_parser!(u64).range(1..))]
    max_runs_per_caller: Option<u64>,
}

impl ResumableArgs {
    pub fn is_on(&self) -> bool {
        self.resumable || self.threads || self.store.is_some() || self.webhook.is_some()
    }

    /// `None` if runs are not to be resumable.
    pub fn store(&self) -> Result<Option<Store>> {
        let (origin, url) = match (&self.store, store_variable()) {
            _ if !self.is_on() => return Ok(None),
            (Some(url), _) => ("--store", url.into()),
            (_, Some(url)) => (STORE_VARIABLE, url),
            _ if self.threads || self.webhook.is_some() => ("--store", "file:agui-wire.db".into()),
            _ => ("--store", "memory".into()),
        };
        let unusable = |cause: &dyn Display| Failure::usage(format!("{origin}: {cause}"));
        let url = url.to_str().ok_or_else(|| unusable(&"not UTF-8"))?;
        let store = match url.strip_prefix("file:") {
            Some(path) => Store::file(path),
            None if url == "memory" => Ok(Store::memory()),
            None => Store::redis(url),
        };
        store.map(Some).map_err(|error| unusable(&error))
    }

    pub fn options(&self) -> Result<Options> {
        let bytes = |size: Option<usize>| size.map(|size| size as u64);
        Ok(Options::default()
            .with_threads(self.threads)
            .given(self.thread_retention, Options::with_thread_retention)
            .given(
                bytes(self.max_thread_bytes_per_user),
                Options::with_max_thread_bytes_per_user,
            )
            .given(self.webhook()?, Options::with_webhook)
            .given(self.path_prefix.as_ref(), Options::with_path_prefix)
            .given(self.retention, Options::with_retention)
            .given(self.max_unattended, Options::with_max_unattended)
            .given(self.lease, Options::with_lease)
            .given(bytes(self.max_run_bytes), Options::with_max_run_bytes)
            .given(bytes(self.max_total_bytes), Options::with_max_total_bytes)
            .given(self.max_runs, Options::with_max_runs)
            .given(self.max_runs_per_caller, Options::with_max_runs_per_caller))
    }

    fn webhook(&self) -> Result<Option<Webhook>> {
        let Some(url) = &self.webhook else {
            return Ok(None);
        };
        let receiver =
            Client::new(url).map_err(|error| Failure::usage(format!("--webhook: {error}")))?;
        let secret = std::env::var_os(SECRET_VARIABLE).unwrap_or_default();
        let webhook = Webhook::new(receiver, &secret.to_string_lossy()).map_err(|error| {
            Failure::usage(format!(
                "--webhook, with the secret in {SECRET_VARIABLE}: {error}"
            ))
        })?;
        Ok(Some(
            webhook.given(self.webhook_retry_for, Webhook::with_retry_for),
        ))
    }
}

/// An empty value counts as unset, since that is what a template makes of a setting that is missing.
fn store_variable() -> Option<OsString> {
    std::env::var_os(STORE_VARIABLE).filter(|url| !url.is_empty())
}

/// Says at the start what would otherwise show only with the first run.
pub async fn warn_of_set_up(store: Option<&Store>) {
    match store {
        Some(store) => {
            if let Err(error) = store.check().await {
                tracing::warn!("runs get 503 for as long as {error}");
            }
        }
        None if store_variable().is_some() => {
            tracing::warn!("{STORE_VARIABLE} has no effect without --resumable");
        }
        None => {}
    }
}

trait Given: Sized {
    /// Calls the setter only for an option that was given.
    fn given<T>(self, value: Option<T>, set: fn(Self, T) -> Self) -> Self {
        value.into_iter().fold(self, set)
    }
}

impl Given for Options {}
impl Given for Webhook {}
