//! One reader of a run. It pulls from the store at its own pace, and so never holds the run back.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use http::{Request, Response, StatusCode};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::store::{self, Handle, Page, Record, RunName, Size, Stage, StoreError, Watch, retry};
use super::{Body, Runs};
use crate::codec::Format;
use crate::http::headers;
use crate::relay::stored::{self, Damaged, Playback};
use crate::relay::{Batch, Mode, Phase};
use crate::server::{EventSource, Problem, Responder};

/// A reader's place in a run. While it lives, the run is attended.
pub(super) struct Cursor {
    runs: Arc<Runs>,
    watch: Watch,
    name: RunName,
    /// How many events have been read.
    position: u64,
    /// How many the run is known to have.
    known: u64,
}

enum Read {
    Lines(store::Batch),
    /// The run's owner has stored its last event.
    End,
    /// No more can be read. `is_behind` says whether the run is known to have more.
    Missing {
        cause: Missing,
        is_behind: bool,
    },
}

#[derive(Clone, Copy)]
enum Missing {
    Expired,
    Lost,
    StoreUnavailable,
}

impl Cursor {
    pub(super) fn new(runs: Arc<Runs>, handle: Handle, name: RunName) -> Self {
        Self {
            watch: runs.store.watch(handle),
            runs,
            name,
            position: 0,
            known: 0,
        }
    }

    pub(super) fn handle(&self) -> Handle {
        self.watch.handle()
    }

    /// The run's record, once the agent has answered. `None` if it refused, and there is no run.
    pub(super) async fn wait_for_agent(&mut self) -> Result<Option<Record>, StoreError> {
        loop {
            self.watch.current();
            // Only a read asks for news, and shows the owner that someone is waiting.
            self.runs.store.read(self.handle(), u64::MAX).await?;
            match self.runs.store.describe(self.handle()).await? {
                Some(record) if record.stage == Stage::Starting => self.changed().await,
                record => return Ok(record),
            }
        }
    }

    /// Whether the run is over for a client, which may be before the agent's response has ended.
    pub(super) async fn has_ended(&self) -> Result<bool, StoreError> {
        let read = |after| self.runs.store.read(self.handle(), after);
        let last = match read(u64::MAX).await? {
            Some(page) if page.stage == Stage::Running => {
                read(page.count.saturating_sub(1)).await?
            }
            _ => return Ok(true),
        };
        let phase = last.and_then(|page| self.phase_after(&page.batch.lines));
        Ok(phase.is_some_and(|phase| phase != Phase::InsideRun))
    }

    /// Answers with the whole run.
    pub(super) fn respond(self, request: &Request<()>) -> Response<Body> {
        let responder = self.negotiate(request);
        self.play(&responder, Phase::BeforeRun, 0)
    }

    /// Answers with the events after the first `count`. `None` if the run has gone.
    pub(super) async fn respond_after(
        mut self,
        count: u64,
        request: &Request<()>,
    ) -> Result<Option<Response<Body>>, Problem> {
        let Some(last) = count.checked_sub(1) else {
            return Ok(Some(self.respond(request)));
        };
        let Some(page) = self.runs.store.read(self.handle(), last).await? else {
            return Ok(None);
        };
        let line = page.batch.lines.split_inclusive(|&it| it == b'\n').next();
        let phase = match line.and_then(|line| self.phase_after(line)) {
            Some(phase) => phase,
            // The client has had the error that stands for the missing end.
            None if page.stage == Stage::Lost && last == page.count => Phase::Failed,
            None => {
                let detail = format!("`after` is {count}, but the run has {} events", page.count);
                return Err(Problem::new(StatusCode::BAD_REQUEST, detail));
            }
        };
        let responder = self.negotiate(request);
        if self.runs.options.mode() == Mode::Observe && responder.format() == Format::Frames {
            // Such a run may have lines outside it that protobuf leaves out, so frames are counted.
            return Ok(Some(self.play(&responder, Phase::BeforeRun, count)));
        }
        (self.position, self.known) = (count, page.count);
        Ok(Some(self.play(&responder, phase, 0)))
    }

    fn negotiate(&self, request: &Request<()>) -> Responder {
        let responder = Responder::negotiate(request, &self.runs.options.server);
        match self.runs.options.mode() {
            Mode::Enforce => responder,
            Mode::Observe => responder
                .with_format(headers::named_format(request.headers()).unwrap_or(Format::Sse)),
        }
    }

    /// A run can outlive this server, so its readers do not watch the server's shutdown.
    fn play(self, responder: &Responder, phase: Phase, to_skip: u64) -> Response<Body> {
        let (name, limits) = (self.name.clone(), self.runs.options.limits);
        let reader = RunReader {
            playback: Playback::new(responder.format(), limits, name.as_str(), phase, to_skip),
            mode: self.runs.options.mode(),
            reads: self.into_reads(),
            name,
        };
        responder.respond(reader).map(Body::new)
    }

    fn into_reads(mut self) -> BoxStream<'static, Read> {
        if self.watch.current().is_some() {
            return stream::unfold(self, async |mut cursor| Some((cursor.next().await, cursor)))
                .boxed();
        }
        // An owner elsewhere knows of this reader only by its reads, so those have a task of their
        // own. It also fetches the next page while the last one is being sent.
        let (sender, mut reads) = mpsc::channel(1);
        tokio::spawn(async move {
            while let Ok(permit) = sender.reserve().await {
                let read = tokio::select! {
                    read = self.next() => read,
                    () = sender.closed() => return,
                };
                let is_last = !matches!(read, Read::Lines(_));
                permit.send(read);
                if is_last {
                    return;
                }
            }
        });
        stream::poll_fn(move |cx| reads.poll_recv(cx)).boxed()
    }

    fn phase_after(&self, lines: &[u8]) -> Option<Phase> {
        stored::phase_after(lines, self.runs.options.limits, |id| self.name.is(id))
    }

    async fn next(&mut self) -> Read {
        let cause = loop {
            let local = self.watch.current();
            let is_owner_here = local.is_some();
            if let Some(local) = local {
                self.known = self.known.max(local.count);
                if self.position >= local.count {
                    drop(local);
                    self.watch.changed().await;
                    continue;
                }
                if let Some(batch) = local.latest.filter(|it| it.events.start == self.position) {
                    self.position = batch.events.end;
                    return Read::Lines(batch);
                }
            }
            // These are boxed, so that a reader which only waits for an owner here stays small.
            let page = match Box::pin(self.read()).await {
                Ok(Some(page)) => page,
                Ok(None) => break Missing::Expired,
                Err(error) => {
                    tracing::error!("cannot read a run: {error}");
                    break Missing::StoreUnavailable;
                }
            };
            self.known = page.count;
            match page.stage {
                _ if self.position < page.count => {
                    self.position = page.batch.events.end;
                    return Read::Lines(page.batch);
                }
                Stage::Starting | Stage::Running if is_owner_here => {}
                Stage::Starting | Stage::Running => Box::pin(self.changed()).await,
                Stage::Ended => return Read::End,
                Stage::Lost => break Missing::Lost,
            }
        };
        let is_behind = self.position < self.known;
        Read::Missing { cause, is_behind }
    }

    /// Waits for a store that is down for longer than the run's owner would, so that no reader is told
    /// of a failure in a run that then goes on.
    async fn read(&self) -> Result<Option<Page>, StoreError> {
        let is_behind = self.position == 0 || self.position < self.known;
        let size = if is_behind { Size::Large } else { Size::Small };
        let read = || self.runs.store.read_as(self.handle(), self.position, size);
        let lease = self.runs.options.lease;
        let page = match self.watch.was_given_up() {
            true => read().await?,
            false => retry(lease + 2 * self.runs.options.heartbeat(), read).await?,
        };
        match page {
            // It has been restored from an older copy.
            Some(page) if page.count < self.known => Err(StoreError::corrupt()),
            page => Ok(page),
        }
    }

    /// Waits for news, or until it is time to see whether an owner elsewhere is still alive.
    async fn changed(&mut self) {
        let _ = timeout(self.runs.options.heartbeat(), self.watch.changed()).await;
    }
}

/// The events of a response, from what a cursor reads.
struct RunReader {
    reads: BoxStream<'static, Read>,
    playback: Playback,
    mode: Mode,
    name: RunName,
}

impl RunReader {
    /// Writes what was read, and says whether that ends the response.
    fn write(&mut self, read: Read) -> Result<bool, Damaged> {
        let is_requested = |id: &str| self.name.is(id);
        if let Read::Lines(batch) = read {
            let count = self.playback.push(&batch.lines, is_requested)?;
            return (count == batch.events.end - batch.events.start)
                .then_some(false)
                .ok_or(Damaged);
        }
        self.playback.finish(is_requested)?;
        if let Read::Missing { cause, is_behind } = read
            && (is_behind || !self.mode.is_over(self.playback.phase()))
        {
            self.fail(cause);
        }
        Ok(true)
    }

    fn fail(&mut self, cause: Missing) {
        let (code, message) = match cause {
            Missing::Expired => ("expired", "The run is no longer stored."),
            Missing::Lost => ("run_lost", "The server that ran the agent has gone."),
            Missing::StoreUnavailable => ("store_unavailable", "The store of runs cannot be read."),
        };
        self.playback.fail(code, message);
    }
}

impl EventSource for RunReader {
    fn poll_batch(&mut self, cx: &mut Context<'_>) -> Poll<Batch> {
        loop {
            // The reads stop short only if the runtime has dropped their task.
            let read = ready!(self.reads.poll_next_unpin(cx)).unwrap_or(Read::Missing {
                cause: Missing::StoreUnavailable,
                is_behind: false,
            });
            let is_last = self.write(read).unwrap_or_else(|Damaged| {
                tracing::error!("cannot read a run: {}", StoreError::corrupt());
                self.fail(Missing::StoreUnavailable);
                true
            });
            let bytes = self.playback.take();
            if is_last || !bytes.is_empty() {
                return Poll::Ready(Batch {
                    bytes,
                    is_last,
                    ..Batch::default()
                });
            }
            // Skipping through a long run must not keep the runtime to itself.
            ready!(tokio::task::coop::poll_proceed(cx)).made_progress();
        }
    }

    fn keep_alive(&mut self) -> Bytes {
        self.playback.keep_alive()
    }
}
