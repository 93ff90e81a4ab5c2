//! The task that delivers one run, and the one that takes over the deliveries of dead processes.
//!
//! A delivery reads the store like any other reader, and so never holds its run back. It keeps no
//! batch while it waits to try again.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::batch::{Extent, MOST_BYTES, WebhookBatch};
use super::left_out::LeftOut;
use super::{DISABLED, Failure, Receipt, Webhook, backoff};
use crate::Excerpt;
use crate::resume::Runs;
use crate::resume::reader::Cursor;
use crate::resume::recorder::delay_shutdown;
use crate::resume::store::{
    DeliveryLease, DeliveryRecord, Held, Ids, Owner, RunName, Span, StoreError,
};
use crate::server::Shutdown;

/// How long new events wait for others, so that a token is not a request of its own.
const LINGER: Duration = Duration::from_millis(100);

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
    /// Earlier releases did not store it.
    user: Option<Arc<str>>,
    /// The number of stored events that have been dealt with.
    delivered: u64,
    left_out: LeftOut,
    /// The size of a batch, which is halved when the receiver finds that too large.
    most_bytes: usize,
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
    /// The run's last event has come, and the end of the agent's response has not.
    Ending,
    /// The receiver may have seen this batch, so no other may come in its place.
    Sending(Span),
    Over,
}

impl Delivery {
    /// Notes in the store that the run is to be delivered, and starts to do so. It comes before the
    /// agent is called, so that no run can be missed. It says whether the disk had room.
    pub(in crate::resume) async fn begin(
        runs: &Arc<Runs>,
        webhook: &Webhook,
        owner: &mut Owner,
        ids: Ids,
        user: &str,
        shutdown: &Shutdown,
    ) -> Result<bool, StoreError> {
        let Some(lease) = DeliveryLease::begin(owner, &ids, user, runs.options.lease).await? else {
            return Ok(false);
        };
        let mut delivery = Self::new(runs.clone(), webhook.clone(), lease, ids);
        delivery.user = Some(user.into());
        let drain = delay_shutdown(shutdown);
        tokio::spawn(async move {
            tokio::select! {
                () = delivery.run() => {}
                never = drain => match never {},
            }
        });
        Ok(true)
    }

    fn new(runs: Arc<Runs>, webhook: Webhook, lease: DeliveryLease, ids: Ids) -> Self {
        Self {
            cursor: Cursor::new(runs.clone(), lease.handle, RunName::of(&ids.run_id)),
            id: Excerpt::new(&ids.run_id),
            ids,
            lease: Arc::new(lease),
            runs,
            webhook,
            user: None,
            delivered: 0,
            left_out: LeftOut::default(),
            most_bytes: MOST_BYTES,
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
            // So the last event and `ended` come together, unless the agent is slow to hang up.
            State::Ending => sleep(LINGER).await,
            _ => {}
        }
        let (shared, user) = (self.webhook.shared.clone(), self.user.clone());
        let turn = shared.endpoint.turn(user.as_deref().unwrap_or_default());
        let _turn = turn.await.ok_or_else(|| Failure::Final(DISABLED.into()))?;
        let batch = self.read().await?;
        match self.state {
            State::Sending(_) => {}
            State::Waiting | State::Behind if batch.awaits_end => {
                self.state = State::Ending;
                return Ok(());
            }
            _ if batch.count == 0 && !batch.span.is_last => {
                self.pass(&batch);
                return Ok(());
            }
            _ => self.prepare(batch.span, self.left_out.clone()).await?,
        }
        let body = batch.body(&self.ids, user.as_deref(), &self.left_out);
        let id = batch.id(&self.cursor, &self.left_out);
        match self.webhook.send(&id, body).await? {
            Receipt::Taken => self.pass(&batch),
            Receipt::TooLarge => self.shrink(&batch).await?,
        }
        Ok(())
    }

    async fn read(&self) -> Result<WebhookBatch, Failure> {
        let extent = match self.state {
            State::Sending(span) => Extent::Fixed(span),
            _ => Extent::Within(self.most_bytes),
        };
        let batch = WebhookBatch::read(&self.runs, &self.cursor, self.delivered, extent).await?;
        batch.ok_or(Failure::Final(EXPIRED.into()))
    }

    /// Stores which batch is sent next, so that whoever takes the delivery over sends the same.
    async fn prepare(&mut self, span: Span, left_out: LeftOut) -> Result<(), Failure> {
        let record = DeliveryRecord {
            span: Some(span),
            left_out: left_out.to_stored(),
            user: self.user.as_deref().map(str::to_owned),
        };
        check(
            self.lease
                .hold(self.runs.options.lease, Some(&record))
                .await?,
        )?;
        (self.state, self.left_out) = (State::Sending(span), left_out);
        Ok(())
    }

    /// Goes on to what follows this batch.
    fn pass(&mut self, batch: &WebhookBatch) {
        self.left_out.skipped += batch.span.end - batch.span.after - batch.count;
        self.delivered = batch.span.end;
        self.state = match (batch.span.is_last, batch.is_full) {
            (true, _) => State::Over,
            (_, true) => State::Behind,
            _ => State::Waiting,
        };
    }

    /// Puts something smaller in place of a batch that is too large. An event is omitted only once
    /// it has been refused on its own.
    async fn shrink(&mut self, batch: &WebhookBatch) -> Result<(), Failure> {
        let (mut span, mut left_out) = (batch.span, self.left_out.clone());
        let index = batch.index(&left_out);
        match batch.count {
            2.. => (self.most_bytes, self.state) = (batch.events.len() / 2, State::Behind),
            1 if span.is_last && (batch.error.is_some() || !left_out.report().is_empty()) => {
                span.is_last = false;
                self.prepare(span, left_out).await?;
            }
            1 if !left_out.is_omitted(index) => {
                left_out.omit(index, &batch.events);
                self.prepare(span, left_out).await?;
                (self.webhook.counts().omitted_events).fetch_add(1, Ordering::Relaxed);
                let (id, bytes) = (self.id.as_str(), batch.events.len());
                tracing::warn!(
                    id,
                    index,
                    bytes,
                    "omitted an event that is too large for the webhook"
                );
            }
            _ => {
                return Err(Failure::passing(
                    "it answered 413 to the smallest batch".into(),
                ));
            }
        }
        Ok(())
    }

    /// Repeats a step until it succeeds or time is up, and holds the lease meanwhile.
    async fn step_with_retries(&mut self) -> Result<(), Failure> {
        let (lease, term) = (self.lease.clone(), self.runs.options.lease);
        let heartbeat = self.runs.options.heartbeat();
        let (mut failing_since, mut backoff) = (None, backoff());
        loop {
            let has_started = !matches!(self.state, State::Starting);
            let result = tokio::select! {
                result = Box::pin(self.step()) => result,
                failure = renew(&lease, term, heartbeat, has_started) => Err(failure),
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
                "stopped before a run was delivered; the next process goes on, unless the store is in memory"
            );
        }
    }
}

/// Completes if another task has taken the delivery over, or if the run expires while that waits for
/// its turn. A run that has gone before it started was refused by its agent, which is no failure.
async fn renew(
    lease: &DeliveryLease,
    term: Duration,
    heartbeat: Duration,
    has_started: bool,
) -> Failure {
    loop {
        sleep(heartbeat).await;
        match lease.hold(term, None).await {
            Ok(Held::Elsewhere) => return Failure::Superseded,
            Ok(Held::RunIsGone) if has_started => return Failure::Final(EXPIRED.into()),
            _ => {}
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
        match error.is_unavailable() {
            true => Self::passing(error.to_string()),
            false => Self::Final(error.to_string()),
        }
    }
}

/// Looks for deliveries whose leases have lapsed, for as long as the wrapper lives. A disabled
/// endpoint leaves them to other processes, which may have been given another.
pub(in crate::resume) async fn take_over_lapsed(runs: Weak<Runs>, webhook: Webhook) {
    while let Some(runs) = runs.upgrade()
        && !webhook.shared.endpoint.is_disabled()
    {
        for lease in runs.store.lapsed_deliveries(&runs.options).await {
            tokio::spawn(take_over(runs.clone(), webhook.clone(), lease));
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
    lease: DeliveryLease,
) -> Result<(), StoreError> {
    let id = Excerpt::new(lease.name.as_str());
    let Some(ids) = runs.store.ids(lease.handle).await? else {
        give_up(
            &webhook,
            &id,
            None,
            "it expired while no process was delivering it",
        );
        return lease.finish().await;
    };
    let record = lease.take_over(runs.options.retention).await?;
    let left_out =
        (record.left_out.as_deref()).map_or(Some(LeftOut::default()), LeftOut::from_stored);
    let left_out = left_out.ok_or_else(StoreError::corrupt)?;
    if let Held::Yes = lease.hold(runs.options.lease, None).await? {
        let mut delivery = Delivery::new(runs, webhook, lease, ids);
        (delivery.user, delivery.left_out) = (record.user.map(Arc::from), left_out);
        // The receiver may not have taken the last batch of the earlier holder.
        if let Some(span) = record.span {
            (delivery.delivered, delivery.state) = (span.after, State::Sending(span));
        }
        tracing::info!(id = delivery.id.as_str(), "took over the delivery of a run");
        delivery.run().await;
    }
    Ok(())
}
