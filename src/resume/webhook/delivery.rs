//! The task that delivers one run, and the one that takes over the deliveries of dead processes.
//!
//! A delivery reads the store like any other reader, and so never holds its run back. It keeps no
//! batch while it waits to try again.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::batch::WebhookBatch;
use super::{Failure, Webhook};
use crate::Excerpt;
use crate::client::backoff::Backoff;
use crate::resume::Runs;
use crate::resume::reader::Cursor;
use crate::resume::recorder::delay_shutdown;
use crate::resume::store::{DeliveryLease, Handle, Held, Ids, RunName, Span, StoreError};
use crate::server::Shutdown;

/// How long new events wait for others, so that a token is not a request of its own.
const LINGER: Duration = Duration::from_millis(100);

const FIRST_DELAY: Duration = Duration::from_millis(200);
const LONGEST_DELAY: Duration = Duration::from_secs(30);

const EXPIRED: &str = "the run has expired";

pub(in crate::resume) struct Delivery {
    runs: Arc<Runs>,
    webhook: Webhook,
    lease: Arc<DeliveryLease>,
    /// While this lives, the run is attended.
    cursor: Cursor,
    ids: Ids,
    /// The `runId`, for the log.
    id: Excerpt,
    /// The number of events that the receiver has taken.
    delivered: u64,
    state: State,
}

#[derive(Clone, Copy)]
enum State {
    /// Nothing is known of the run yet, and its agent may refuse it.
    Starting,
    /// The receiver has all the events that were last seen.
    Waiting,
    /// The run has more events.
    Behind,
    /// The receiver may have seen this batch, so no other may come in its place.
    Sending(Span),
    Over,
}

impl Delivery {
    /// Notes in the store that the run is to be delivered, and starts to do so. It comes before the
    /// agent is called, so that no run can be missed.
    pub(in crate::resume) async fn begin(
        runs: &Arc<Runs>,
        webhook: &Webhook,
        handle: Handle,
        ids: Ids,
        shutdown: &Shutdown,
    ) -> Result<(), StoreError> {
        let lease = DeliveryLease::new(runs.store.clone(), handle, RunName::of(&ids.run_id));
        lease.hold(runs.options.lease, None).await?;
        let delivery = Self::new(runs.clone(), webhook.clone(), lease, handle, ids);
        let drain = delay_shutdown(shutdown);
        tokio::spawn(async move {
            tokio::select! {
                () = delivery.run() => {}
                never = drain => match never {},
            }
        });
        Ok(())
    }

    fn new(
        runs: Arc<Runs>,
        webhook: Webhook,
        lease: DeliveryLease,
        handle: Handle,
        ids: Ids,
    ) -> Self {
        Self {
            cursor: Cursor::new(runs.clone(), handle, RunName::of(&ids.run_id)),
            id: Excerpt::new(&ids.run_id),
            ids,
            lease: Arc::new(lease),
            runs,
            webhook,
            delivered: 0,
            state: State::Starting,
        }
    }

    async fn run(mut self) {
        let mut result = Ok(());
        while result.is_ok() && !matches!(self.state, State::Over) {
            result = self.step_with_retries().await;
        }
        self.state = State::Over;
        match result {
            Ok(()) => {}
            Err(Failure::Superseded) => return,
            Err(Failure::Final(cause) | Failure::Passing { cause, .. }) => {
                give_up(&self.webhook, &self.id, Some(self.delivered), &cause);
            }
        }
        // If this fails, another process only repeats the last batch.
        if let Err(error) = self.lease.finish().await {
            tracing::warn!(
                id = self.id.as_str(),
                "cannot note the end of a delivery: {error}"
            );
        }
    }

    async fn step(&mut self) -> Result<(), Failure> {
        match self.state {
            State::Starting => {
                // A run that its agent refuses leaves no record, and has nothing to deliver.
                let record = self.cursor.wait_for_agent().await?;
                self.state = record.map_or(State::Over, |_| State::Waiting);
                return Ok(());
            }
            State::Waiting => {
                self.cursor.wait_for_more_than(self.delivered).await;
                sleep(LINGER).await;
            }
            _ => {}
        }
        let _request = self.webhook.shared.requests.acquire().await;
        let mut batch = self.read().await?;
        if !matches!(self.state, State::Sending(_)) {
            if batch.awaits_end {
                // So the last event and `ended` come together, unless the agent is slow to hang up.
                sleep(LINGER).await;
                batch = self.read().await?;
            }
            if batch.span.end == batch.span.after && !batch.span.is_last {
                self.state = State::Waiting;
                return Ok(());
            }
            check(
                self.lease
                    .hold(self.runs.options.lease, Some(batch.span))
                    .await?,
            )?;
            self.state = State::Sending(batch.span);
        }
        let (id, span, is_full) = (batch.id(&self.cursor), batch.span, batch.is_full);
        self.webhook.send(&id, batch.into_body(&self.ids)).await?;
        self.delivered = span.end;
        self.state = match (span.is_last, is_full) {
            (true, _) => State::Over,
            (_, true) => State::Behind,
            _ => State::Waiting,
        };
        Ok(())
    }

    async fn read(&self) -> Result<WebhookBatch, Failure> {
        let fixed = match self.state {
            State::Sending(span) => Some(span),
            _ => None,
        };
        let batch = WebhookBatch::read(&self.runs, &self.cursor, self.delivered, fixed).await?;
        batch.ok_or(Failure::Final(EXPIRED.into()))
    }

    /// Repeats a step until it succeeds or time is up, and holds the lease meanwhile.
    async fn step_with_retries(&mut self) -> Result<(), Failure> {
        let (lease, term) = (self.lease.clone(), self.runs.options.lease);
        let heartbeat = self.runs.options.heartbeat();
        let (mut failing_since, mut backoff) = (None, Backoff::new(FIRST_DELAY, LONGEST_DELAY));
        loop {
            let result = tokio::select! {
                result = Box::pin(self.step()) => result,
                () = renew(&lease, term, heartbeat) => Err(Failure::Superseded),
            };
            let Err(Failure::Passing { cause, delay }) = result else {
                return result;
            };
            let is_first = failing_since.is_none();
            let elapsed = failing_since.get_or_insert_with(Instant::now).elapsed();
            let left = self.webhook.retry_for.saturating_sub(elapsed);
            if left.is_zero() {
                return Err(Failure::Final(cause));
            } else if delay > self.runs.options.retention {
                let reason = "its Retry-After is longer than runs are kept";
                return Err(Failure::Final(format!("{cause}, and {reason}")));
            } else if is_first {
                let (id, after) = (&self.id, self.delivered);
                tracing::warn!(
                    id = id.as_str(),
                    after,
                    "a delivery to the webhook will be retried: {cause}"
                );
            }
            let delay = delay.max(backoff.next_pause().min(left));
            // One renewal covers the delay, so that a large backlog does not keep the store busy.
            if let Ok(held) = lease.hold(delay + term, None).await {
                check(held)?;
            }
            sleep(delay).await;
        }
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        if !matches!(self.state, State::Over) {
            let (id, after) = (&self.id, self.delivered);
            tracing::warn!(
                id = id.as_str(),
                after,
                "stopped before a run was delivered; on Redis, another process goes on"
            );
        }
    }
}

/// Completes if another task has taken the delivery over. The step itself finds any other fault.
async fn renew(lease: &DeliveryLease, term: Duration, heartbeat: Duration) {
    loop {
        sleep(heartbeat).await;
        if let Ok(Held::Elsewhere) = lease.hold(term, None).await {
            return;
        }
    }
}

fn check(held: Held) -> Result<(), Failure> {
    match held {
        Held::Yes => Ok(()),
        Held::Elsewhere => Err(Failure::Superseded),
        Held::RunIsGone => Err(Failure::Final(EXPIRED.into())),
    }
}

fn give_up(webhook: &Webhook, id: &Excerpt, after: Option<u64>, cause: &str) {
    (webhook.counts().given_up_runs).fetch_add(1, Ordering::Relaxed);
    tracing::error!(
        id = id.as_str(),
        after,
        "gave up delivering a run to the webhook: {cause}"
    );
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        let (cause, delay) = (error.to_string(), Duration::ZERO);
        match error.is_unavailable() {
            true => Self::Passing { cause, delay },
            false => Self::Final(cause),
        }
    }
}

/// Looks for deliveries whose leases have lapsed, for as long as the wrapper lives.
pub(in crate::resume) async fn take_over_lapsed(runs: Weak<Runs>, webhook: Webhook) {
    while let Some(runs) = runs.upgrade() {
        for (handle, name) in runs.store.lapsed_deliveries(runs.options.lease).await {
            tokio::spawn(take_over(runs.clone(), webhook.clone(), handle, name));
        }
        let heartbeat = runs.options.heartbeat();
        drop(runs);
        sleep(heartbeat).await;
    }
}

/// If the store fails, the lease lapses again, and so this is tried again.
async fn take_over(
    runs: Arc<Runs>,
    webhook: Webhook,
    handle: Handle,
    name: RunName,
) -> Result<(), StoreError> {
    let id = Excerpt::new(name.as_str());
    let lease = DeliveryLease::new(runs.store.clone(), handle, name);
    let Some(ids) = runs.store.ids(handle).await? else {
        give_up(
            &webhook,
            &id,
            None,
            "it expired while no process was delivering it",
        );
        return lease.finish().await;
    };
    let unconfirmed = lease.take_over().await?;
    if let Held::Yes = lease.hold(runs.options.lease, None).await? {
        let mut delivery = Delivery::new(runs, webhook, lease, handle, ids);
        // The receiver may not have taken the last batch of the earlier holder.
        if let Some(span) = unconfirmed {
            (delivery.delivered, delivery.state) = (span.after, State::Sending(span));
        }
        tracing::info!(id = delivery.id.as_str(), "took over the delivery of a run");
        delivery.run().await;
    }
    Ok(())
}
