//! The task that owns a run: it calls the agent and stores its events, whoever is reading.

use std::sync::Arc;

use futures_util::FutureExt;
use http::{HeaderMap, Request, Response, StatusCode};
use tokio::sync::oneshot;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

use super::agent::{Agent, Unanswered};
use super::runs::Runs;
use super::store::{Appended, Batch, Handle, Owner, RunName, StoreError};
use super::submission::Submission;
use super::transcript::{Standing, Transcript};
use super::{Body, cors, lifeline};
use crate::Excerpt;
use crate::client::{self, Items, format_of};
use crate::server::{Problem, Run};

/// Events that are ready together are stored together, up to about this size.
const BATCH_BYTES: usize = 64 << 10;

/// What the request that started a run is told.
pub(super) enum Answered<E> {
    Stream(HeaderMap),
    /// An answer that is no stream, and is not stored.
    Otherwise(Result<Response<Body>, E>),
    Failed(Problem),
}

/// Why the agent is no longer read.
enum Stop {
    Ended,
    Cancelled,
    Unanswered,
    Unreadable(client::Error),
    Unattended,
    OverRunBytes,
    OverTotalBytes,
    Store(StoreError),
}

pub(super) struct Recorder {
    runs: Arc<Runs>,
    owner: Owner,
    transcript: Transcript,
    heartbeat: Interval,
    /// Since when this process has had no reader.
    alone_since: Option<Instant>,
    /// The agent's own handle, if the extensions of its response hold one. Such an agent is
    /// cancelled through it, and closes the run itself within its grace. Any other is cut off.
    agent: Option<Run>,
}

impl Recorder {
    pub(super) fn new(runs: Arc<Runs>, owner: Owner, submission: Submission) -> Self {
        let period = runs.options.heartbeat();
        let mut heartbeat = interval_at(Instant::now() + period, period);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            transcript: Transcript::new(submission, runs.options.limits),
            runs,
            owner,
            heartbeat,
            alone_since: None,
            agent: None,
        }
    }

    pub(super) fn handle(&self) -> Handle {
        self.owner.handle()
    }

    pub(super) fn name(&self) -> &RunName {
        self.transcript.name()
    }

    pub(super) async fn run<E>(
        mut self: Box<Self>,
        agent: Agent<E>,
        request: Request<Body>,
        answered: oneshot::Sender<Answered<E>>,
    ) {
        tokio::select! {
            biased;
            never = lifeline::hold(&request) => match never {},
            result = self.own(agent, request, answered) => if let Err(error) = result {
                let id = Excerpt::new(self.name().as_str());
                tracing::error!(%id, "stopped a run: {error}");
            },
        }
    }

    async fn own<E>(
        &mut self,
        agent: Agent<E>,
        request: Request<Body>,
        answered: oneshot::Sender<Answered<E>>,
    ) -> Result<(), StoreError> {
        // Boxed, so that a long run does not keep the room that its start took.
        let stop = match Box::pin(self.start(agent, request, answered)).await {
            Some(Ok(mut items)) => self.record(&mut items).await,
            Some(Err(stop)) => stop,
            None => return Ok(()),
        };
        Box::pin(self.close(stop)).await
    }

    /// `None` if there is no run.
    async fn start<E>(
        &mut self,
        agent: Agent<E>,
        request: Request<Body>,
        answered: oneshot::Sender<Answered<E>>,
    ) -> Option<Result<Box<Items>, Stop>> {
        let mut call = agent(request);
        let answer = loop {
            tokio::select! {
                answer = &mut call => break Ok(answer),
                _ = self.heartbeat.tick() => if let Err(stop) = self.beat().await {
                    break Err(stop);
                },
            }
        };
        drop(call);
        let response = match answer {
            Ok(Ok(response)) if is_stream(&response) => response,
            Ok(Ok(response)) if response.extensions().get::<Unanswered>().is_some() => {
                let _ = answered.send(Answered::Otherwise(Ok(response)));
                return Some(Err(Stop::Unanswered));
            }
            Ok(other) => {
                self.owner.abandon().await;
                let _ = answered.send(Answered::Otherwise(other));
                return None;
            }
            // The agent may have acted, so the run stays, and a retry does not call it again.
            Err(stop) => {
                let detail = "the run was stopped before the agent answered";
                let problem = Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail);
                let _ = answered.send(Answered::Failed(problem));
                return Some(Err(stop));
            }
        };
        self.agent = response.extensions().get().cloned();
        let headers = response.headers().clone();
        if let Err(error) = self.owner.open(&cors::remember(&headers)).await {
            let _ = answered.send(Answered::Failed(error.into()));
            return None;
        }
        let _ = answered.send(Answered::Stream(headers));
        let items = Items::from_response(response, self.runs.options.limits).await;
        Some(items.map(Box::new).map_err(Stop::Unreadable))
    }

    async fn record(&mut self, items: &mut Items) -> Stop {
        let mut is_cancelling = false;
        loop {
            let step = tokio::select! {
                biased;
                () = self.owner.cancelled(), if !is_cancelling => {
                    is_cancelling = true;
                    self.agent.as_ref().map(Run::cancel).ok_or(Stop::Cancelled)
                }
                _ = self.heartbeat.tick() => Box::pin(self.beat()).await,
                filled = items.fill() => self.gather(items, filled).await,
            };
            match step {
                Ok(()) => {}
                Err(Stop::Ended | Stop::Unreadable(_)) if is_cancelling => return Stop::Cancelled,
                Err(stop) => return stop,
            }
        }
    }

    /// Stores whatever the agent has ready.
    async fn gather(
        &mut self,
        items: &mut Items,
        mut filled: Result<bool, client::Error>,
    ) -> Result<(), Stop> {
        loop {
            if !filled.map_err(Stop::Unreadable)? {
                return Err(Stop::Ended);
            }
            while self.transcript.unstored_bytes() < BATCH_BYTES
                && let Some(item) = items.read().map_err(Stop::Unreadable)?
            {
                let standing = self.transcript.standing();
                let pushed = self.transcript.push(item);
                pushed.map_err(|error| Stop::Unreadable(error.into()))?;
                if self.transcript.bytes() > self.runs.options.max_run_bytes {
                    let batch = self.transcript.take_all_but_last(standing);
                    self.store(batch).await?;
                    return Err(Stop::OverRunBytes);
                }
            }
            let has_room = self.transcript.unstored_bytes() < BATCH_BYTES;
            match has_room.then(|| items.fill().now_or_never()).flatten() {
                Some(next) => filled = next,
                None => break,
            }
        }
        let batch = self.transcript.take();
        self.store(batch).await
    }

    async fn store(&mut self, batch: Batch) -> Result<(), Stop> {
        if batch.events.is_empty() {
            return Ok(());
        }
        let appended = self.owner.append(batch, self.runs.options.max_total_bytes);
        match appended.await.map_err(Stop::Store)? {
            Appended::Stored => self.transcript.stored(),
            Appended::Full => {
                self.transcript.discard();
                return Err(Stop::OverTotalBytes);
            }
        }
        Ok(())
    }

    async fn beat(&mut self) -> Result<(), Stop> {
        let unread = self.owner.renew().await.map_err(Stop::Store)?;
        if self.owner.has_readers() {
            self.alone_since = None;
            return Ok(());
        }
        let alone = self.alone_since.get_or_insert_with(Instant::now).elapsed();
        match alone.min(unread) < self.runs.options.max_unattended {
            true => Ok(()),
            false => Err(Stop::Unattended),
        }
    }

    /// Stores the last events. Only our own are exempt from the limits, so that a run can end.
    async fn close(&mut self, stop: Stop) -> Result<(), StoreError> {
        // The lines of a write that failed are gone, so nothing may be written after it.
        if let Stop::Store(error) = stop {
            return Err(error);
        }
        let batch = self.transcript.take();
        let stop = match self.store(batch).await {
            Ok(()) => stop,
            Err(Stop::Store(error)) => return Err(error),
            Err(other) => other,
        };
        if let Some((code, message)) = self.failure(stop) {
            let id = Excerpt::new(self.name().as_str());
            // The message may quote the stream.
            tracing::warn!(%id, code, "ended a run with RUN_ERROR");
            self.transcript.fail(code, &message);
        }
        self.owner.close(self.transcript.take()).await
    }

    fn failure(&mut self, stop: Stop) -> Option<(&'static str, String)> {
        let (options, standing) = (&self.runs.options, self.transcript.standing());
        Some(match stop {
            Stop::Cancelled => {
                let error = self.transcript.cancel().err()?;
                (
                    "cancelled",
                    format!("The run was cancelled, and could not be closed: {error}"),
                )
            }
            Stop::OverRunBytes => {
                let limit = options.max_run_bytes;
                (
                    "run_too_large",
                    format!("The run is over the limit of {limit} bytes."),
                )
            }
            Stop::OverTotalBytes => (
                "store_full",
                "The store is at its limit of bytes for all runs.".into(),
            ),
            Stop::Unreadable(error) if error.kind() == client::ErrorKind::Rejected => (
                "malformed",
                format!("The agent's stream was rejected: {error}"),
            ),
            _ if standing.has_ended() => return None,
            // No more is to come, so the agent chose its own `runId`.
            Stop::Ended if standing == Standing::Between => return None,
            Stop::Unanswered => (
                "unanswered",
                "The agent gave no answer, and may have started the run.".into(),
            ),
            Stop::Unattended => {
                let limit = options.max_unattended;
                (
                    "unattended",
                    format!("The run had no reader for {limit:?}, which is the limit."),
                )
            }
            Stop::Unreadable(error) => {
                ("incomplete", format!("The agent's stream failed: {error}"))
            }
            Stop::Ended | Stop::Store(_) => (
                "incomplete",
                "The agent stopped before the run ended.".into(),
            ),
        })
    }
}

fn is_stream(response: &Response<Body>) -> bool {
    response.status() == StatusCode::OK && format_of(response.headers()).is_some()
}
