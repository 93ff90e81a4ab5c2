//! The task that owns a run: it calls the agent and stores its events, whoever is reading.

use std::convert::Infallible;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Request, Response, StatusCode};
use tokio::sync::oneshot;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at, sleep};
use tokio_util::sync::DropGuard;

use super::body::Answer;
use super::headers::remember_format;
use super::relay::response::RelaySlot;
use super::relay::{Relay, Relayed, RunIds, STORED, stored};
use super::request::Submission;
use super::store::{Appended, EventLines, Handle, Ids, Owner, RunName, StoreError};
use super::threads::Turn;
use super::{Body, Runs, cors, location};
use crate::Excerpt;
use crate::client::format_of;
use crate::codec::Format;
use crate::http::wake::{WakeFilter, when_woken};
use crate::server::body::{Batch, EventSource};
use crate::server::phase::Phase;
use crate::server::{Problem, Shutdown};

/// How long a server that has ended its runs waits for their last events to be stored. It covers a
/// long call's grace and one write.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(4);

/// Marks an error response that stands for an agent that was called and gave no answer, such as a
/// proxy's 504. Put it in the response's extensions. The agent may have acted, so the run is kept
/// as failed, and a repeated POST does not call it again.
///
/// That POST gets `RUN_ERROR` `unanswered`. The gateway marks its own 504, its 502 if the request was
/// sent, and a 502, 504, 520 or 524 from a proxy between it and the agent.
///
/// ```
/// let mut response = http::Response::new("The agent did not answer in time.");
/// *response.status_mut() = http::StatusCode::GATEWAY_TIMEOUT;
/// response.extensions_mut().insert(agui_wire::resume::Unanswered::default());
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Unanswered;

/// One call of the wrapped service.
pub(crate) type ServiceCall<E> = Box<dyn FnOnce(Request<Body>) -> Answer<E> + Send>;

/// What the request that started a run is told.
pub(super) enum Answered<E> {
    Stream(HeaderMap),
    /// This answer is no stream, and is not stored.
    Otherwise(Result<Response<Body>, E>),
    Failed(Problem),
}

/// Why the agent is no longer read.
enum Stop {
    /// Its stream has ended, and these lines close the run.
    Ended(Bytes),
    Unanswered,
    Unreadable(String),
    Unattended,
    RunTooLarge,
    StoreFull,
    Store(StoreError),
}

pub(super) struct Recorder {
    runs: Arc<Runs>,
    owner: Owner,
    submission: Submission,
    /// Present if threads are kept.
    turn: Option<Turn>,
    /// The number of the stored events, their size with that of the input, and the phase after them.
    count: u64,
    bytes: u64,
    phase: Phase,
    heartbeat: Interval,
    /// Since when this process has had no reader.
    unattended_since: Option<Instant>,
    /// Its client has asked for no stream, so it needs no reader for as long as its agent sends.
    pub(super) is_async: bool,
}

impl Recorder {
    pub(super) fn new(
        runs: Arc<Runs>,
        owner: Owner,
        submission: Submission,
        turn: Option<Turn>,
        input_bytes: u64,
    ) -> Self {
        let period = runs.options.heartbeat();
        let mut heartbeat = interval_at(Instant::now() + period, period);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            runs,
            owner,
            submission,
            turn,
            count: 0,
            bytes: input_bytes,
            phase: Phase::BeforeRun,
            heartbeat,
            unattended_since: None,
            is_async: false,
        }
    }

    pub(super) fn handle(&self) -> Handle {
        self.owner.handle()
    }

    /// Cancels the run when it is dropped.
    pub(super) fn cancel_guard(&self) -> DropGuard {
        self.owner.cancel_guard()
    }

    /// The version of its thread that the run's client will have.
    pub(super) fn thread_version(&self) -> Option<u64> {
        self.turn.as_ref()?.version
    }

    pub(super) fn name(&self) -> &RunName {
        &self.submission.name
    }

    /// The request is boxed, as are the start and the close, so that a long run stays small.
    pub(super) async fn run<E>(
        mut self: Box<Self>,
        agent: ServiceCall<E>,
        request: Box<Request<Body>>,
        answered: oneshot::Sender<Answered<E>>,
    ) {
        let drain = pin!(delay_shutdown(&Shutdown::of(request.extensions())));
        let work = async {
            let stop = match Box::pin(self.start(agent, request, answered)).await {
                Some(Ok(source)) => self.record(source).await,
                Some(Err(stop)) => stop,
                None => return,
            };
            if let Err(error) = Box::pin(self.close(stop)).await {
                let id = Excerpt::new(self.name().as_str());
                tracing::error!(id = id.as_str(), "stopped a run: {error}");
            }
        };
        tokio::select! {
            biased;
            () = work => {}
            never = when_woken(drain) => match never {},
        }
    }

    /// Calls the agent, and gives the source of its events. `None` if there is no run.
    async fn start<E>(
        &mut self,
        agent: ServiceCall<E>,
        mut request: Box<Request<Body>>,
        answered: oneshot::Sender<Answered<E>>,
    ) -> Option<Result<Box<Relayed>, Stop>> {
        let slot = self.runs.options.gateway.map(|_| RelaySlot::default());
        if let Some(slot) = &slot {
            request.extensions_mut().insert(slot.clone());
        }
        let path = location::remember_path(request.uri().path());
        let mut call = agent(*request);
        let answer = loop {
            tokio::select! {
                answer = &mut call => break answer,
                // All that we can do is to hang up. The run then closes like any that is cancelled.
                () = self.owner.cancelled() => {
                    let mut headers = HeaderMap::new();
                    cors::repeat(cors::BEFORE_THE_ANSWER, &mut headers);
                    let source = Relayed::cancelled(self.relay(Format::Sse));
                    drop(call);
                    return self.open(answered, headers, &path, Ok(Box::new(source))).await;
                }
                _ = self.heartbeat.tick() => if let Err(stop) = self.renew_lease().await {
                    // The agent may have acted, so the run stays, and a retry does not call it again.
                    let detail = "the run was stopped before the agent answered";
                    let problem = Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail);
                                        let _ = answered.send(Answered::Failed(problem));
                    return Some(Err(stop));
                },
            }
        };
        let (headers, source) = match answer.map(|response| self.source_of(response, slot)) {
            Ok(Ok(stream)) => stream,
            Ok(Err(response)) if response.extensions().get::<Unanswered>().is_some() => {
                let _ = answered.send(Answered::Otherwise(Ok(*response)));
                return Some(Err(Stop::Unanswered));
            }
            Ok(Err(response)) => return self.withdraw(answered, Ok(*response)).await,
            Err(error) => return self.withdraw(answered, Err(error)).await,
        };
        self.open(answered, headers, &path, source).await
    }

    /// Lets readers in, since the agent's answer is a stream with these headers.
    async fn open<E>(
        &mut self,
        answered: oneshot::Sender<Answered<E>>,
        headers: HeaderMap,
        path_line: &str,
        source: Result<Box<Relayed>, Stop>,
    ) -> Option<Result<Box<Relayed>, Stop>> {
        let remembered = cors::remember(&headers) + &remember_format(&headers) + path_line;
        if let Err(error) = self.owner.open(&remembered).await {
            let _ = answered.send(Answered::Failed(error.into()));
            return None;
        }
        let _ = answered.send(Answered::Stream(headers));
        Some(source)
    }

    /// Leaves no trace of a run that the agent refused, and passes the refusal on.
    async fn withdraw<E, T>(
        &mut self,
        answered: oneshot::Sender<Answered<E>>,
        refusal: Result<Response<Body>, E>,
    ) -> Option<T> {
        let is_refused = refusal.as_ref().is_ok_and(|it| !it.status().is_success());
        if let Some(turn) = self.turn.take() {
            Box::pin(turn.withdraw(!is_refused)).await;
        }
        self.owner.abandon().await;
        let _ = answered.send(Answered::Otherwise(refusal));
        None
    }

    /// The headers and the events of a stream. A response that is none is given back.
    #[expect(clippy::type_complexity)]
    fn source_of(
        &self,
        response: Response<Body>,
        slot: Option<RelaySlot>,
    ) -> Result<(HeaderMap, Result<Box<Relayed>, Stop>), Box<Response<Body>>> {
        let (head, body) = response.into_parts();
        let refuse = |head, body| Err(Box::new(Response::from_parts(head, body)));
        if let Some(RelaySlot(slot)) = slot {
            // The gateway has relayed every run, so whatever else it answers is none.
            return match slot.lock().ok().and_then(|mut it| it.take()) {
                Some(relayed) => Ok((head.headers, Ok(Box::new(relayed)))),
                None => refuse(head, body),
            };
        }
        let ours = match head.status.is_success() {
            true => body.into_source(),
            false => Err(body),
        };
        let relayed = match (ours, format_of(&head.headers)) {
            // Our own stream lacks a label only where a transparent gateway has kept that of an agent.
            (Ok(source), label) => Ok(Relayed::of_source(
                &head,
                source,
                self.relay(label.unwrap_or(Format::Sse)),
            )),
            (Err(body), Some(label)) if head.status == StatusCode::OK => {
                Relayed::of_body(&head, body, self.relay(label))
            }
            (Err(body), _) => return refuse(head, body),
        };
        let unreadable = |error: crate::client::Error| Stop::Unreadable(error.to_string());
        Ok((head.headers, relayed.map(Box::new).map_err(unreadable)))
    }

    fn relay(&self, format: Format) -> Relay {
        let Ids { thread_id, run_id } = self.submission.ids.clone();
        let (thread_id, run_id) = (Some(thread_id), Some(run_id));
        let ids = RunIds { thread_id, run_id };
        Relay::new(self.runs.options.policy(), ids, format, Some(STORED))
    }

    async fn record(&mut self, mut source: Box<Relayed>) -> Stop {
        let cancelled = pin!(self.owner.cancelled());
        let (mut cancelled, mut is_cancelled) = (when_woken(cancelled), false);
        let (mut ticks, mut ahead) = (WakeFilter::new(), Batch::default());
        loop {
            let step = tokio::select! {
                biased;
                () = &mut cancelled, if !is_cancelled => {
                    is_cancelled = true;
                    source.cancel_run();
                    Ok(())
                }
                _ = poll_fn(|cx| ticks.poll(cx, |cx| self.heartbeat.poll_tick(cx))) => {
                    if self.is_async && source.has_sent() {
                        self.unattended_since = None;
                    }
                    Box::pin(self.renew_lease()).await
                }
                mut batch = poll_fn(|cx| match ahead.is_last || !ahead.bytes.is_empty() {
                    true => Poll::Ready(std::mem::take(&mut ahead)),
                    false => source.poll_batch(cx),
                }) => {
                    let closing_len = if batch.is_last { source.closing_len() } else { 0 };
                    let closing = batch.bytes.split_off(batch.bytes.len() - closing_len);
                    let stored = tokio::select! {
                        biased;
                        stored = self.store(batch.bytes) => stored,
                        never = read_ahead(&mut source, &mut ahead), if !batch.is_last => match never {},
                    };
                    match stored {
                        Ok(()) if batch.is_last => Err(Stop::Ended(closing)),
                        stored => stored,
                    }
                }
            };
            if let Err(stop) = step {
                return stop;
            }
        }
    }

    /// Stores those of the agent's lines that fit the limit on a run.
    async fn store(&mut self, mut lines: Bytes) -> Result<(), Stop> {
        let options = &self.runs.options;
        let capacity = options.max_run_bytes.saturating_sub(self.bytes);
        let is_too_large = lines.len() as u64 > capacity;
        if is_too_large {
            let last = memchr::memrchr(b'\n', &lines[..capacity as usize]);
            lines.truncate(last.map_or(0, |newline| newline + 1));
        }
        if let Some(phase) = stored::phase_after(&lines, options.limits, |id| self.name().is(id)) {
            if let Some(turn) = &self.turn {
                turn.push(&lines);
                if stored::may_end_a_run(&lines) {
                    Box::pin(turn.flush()).await;
                }
            }
            if self.owner.is_journaled() && stored::may_end_a_run(&lines) {
                self.owner.flush(&lines, false).await;
            }
            let (size, batch) = (lines.len() as u64, self.batch(lines));
            let count = batch.events.end;
            match self.owner.append(batch).await {
                Ok(Appended::Stored) => {
                    (self.count, self.bytes, self.phase) = (count, self.bytes + size, phase)
                }
                Ok(Appended::Full(_)) => return Err(Stop::StoreFull),
                Err(error) => return Err(Stop::Store(error)),
            }
        }
        (!is_too_large).then_some(()).ok_or(Stop::RunTooLarge)
    }

    fn batch(&self, lines: Bytes) -> EventLines {
        EventLines::after(self.count, lines)
    }

    /// It fails too if the run has had no reader for too long.
    async fn renew_lease(&mut self) -> Result<(), Stop> {
        let unread = self.owner.renew().await.map_err(Stop::Store)?;
        if self.owner.has_readers() {
            self.unattended_since = None;
            return Ok(());
        }
        let unattended = self.unattended_since.get_or_insert_with(Instant::now);
        match unattended.elapsed().min(unread) < self.runs.options.max_unattended {
            true => Ok(()),
            false => Err(Stop::Unattended),
        }
    }

    /// Stores the last events. They are our own and exempt from the limits, so that a run can end.
    /// The thread comes first, so that it is ready for the next run when a reader's response ends.
    async fn close(&mut self, stop: Stop) -> Result<(), StoreError> {
        let lines = self.closing_lines(stop);
        if let Some(turn) = self.turn.take() {
            turn.push(lines.as_deref().unwrap_or_default());
            turn.end(lines.is_ok()).await;
        }
        self.owner.close(self.batch(lines?)).await
    }

    fn closing_lines(&self, stop: Stop) -> Result<Bytes, StoreError> {
        let options = &self.runs.options;
        let (code, message) = match stop {
            // The lines of a write that failed are gone, so nothing may be written after it.
            Stop::Store(error) => return Err(error),
            Stop::Ended(lines) => return Ok(lines),
            Stop::Unattended if options.mode().is_over(self.phase) => return Ok(Bytes::new()),
            Stop::Unattended => {
                let limit = options.max_unattended;
                let message = format!("The run had no reader for {limit:?}, which is the limit.");
                ("unattended", message)
            }
            Stop::RunTooLarge => {
                let limit = options.max_run_bytes;
                let message = format!("The run is over the limit of {limit} bytes.");
                ("run_too_large", message)
            }
            Stop::StoreFull => (
                "store_full",
                "The store has no room for more of this user's events.".into(),
            ),
            Stop::Unanswered => (
                "unanswered",
                "The agent gave no answer, and may have started the run.".into(),
            ),
            Stop::Unreadable(cause) => {
                ("incomplete", format!("The agent's stream failed: {cause}"))
            }
        };
        let id = Excerpt::new(self.name().as_str());
        tracing::warn!(id = id.as_str(), code, "ended a run with RUN_ERROR");
        let line = (self.phase.failure(code, &message)).map(|event| event.to_json() + "\n");
        Ok(line.unwrap_or_default().into())
    }
}

/// Makes a draining server wait until this is dropped, or until the grace is over.
pub(super) fn delay_shutdown(shutdown: &Shutdown) -> impl Future<Output = Infallible> + use<> {
    let held = shutdown.hold().map(|hold| (hold, shutdown.begun()));
    async move {
        if let Some((_hold, begun)) = held {
            begun.await;
            Box::pin(sleep(SHUTDOWN_GRACE)).await;
        }
        pending().await
    }
}

/// Gathers what the agent sends during a write. So a slow store gets fewer and larger writes, and
/// can catch up.
async fn read_ahead(source: &mut Relayed, ahead: &mut Batch) -> Infallible {
    const MOST_BYTES: usize = 4 << 10;
    while !ahead.is_last && ahead.bytes.len() < MOST_BYTES {
        let mut batch = poll_fn(|cx| source.poll_batch(cx)).await;
        if !ahead.bytes.is_empty() {
            batch.bytes = [&ahead.bytes[..], &batch.bytes].concat().into();
        }
        *ahead = batch;
    }
    pending().await
}
