//! The responses that follow a stored run: from its start, after a count, or after its thread.

use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use http::{Request, Response, StatusCode};
use tokio_util::sync::DropGuard;

use super::{Cursor, Missing, Read};
use crate::codec::Format;
use crate::resume::relay::Mode;
use crate::resume::relay::playback::Playback;
use crate::resume::relay::stored::{self, Damaged};
use crate::resume::store::{self, RunName, Stage, StoreError};
use crate::resume::{Body, Runs, headers};
use crate::server::body::{Batch, EventSource};
use crate::server::phase::Phase;
use crate::server::{Problem, Responder};

/// Where in a run a response begins.
#[derive(Default)]
struct Start {
    phase: Phase,
    /// How many frames are read and not sent.
    to_skip: u64,
    /// The number of events before it, if its events are to have SSE ids.
    last_id: Option<u64>,
    cancel_guard: Option<DropGuard>,
}

impl Cursor {
    /// Answers with the whole run. `sent` is the format that the agent sent, where that is known.
    /// The guard is dropped with the response.
    pub(in crate::resume) fn respond(
        self,
        request: &Request<()>,
        sent: Option<Format>,
        cancel_guard: Option<DropGuard>,
    ) -> Response<Body> {
        let responder = negotiate(&self.runs, request, sent);
        let start = Start {
            cancel_guard,
            ..Start::default()
        };
        self.play(&responder, start)
    }

    /// Waits for the run's first event, and reads it only if it is a `RUN_STARTED`.
    pub(in crate::resume) async fn take_start(&mut self) -> Option<Bytes> {
        let read = self.next().await;
        self.position = 0;
        let Read::Lines(batch) = read else {
            return None;
        };
        let end = memchr::memchr(b'\n', &batch.lines)?;
        stored::starts_a_run(&batch.lines[..end], self.runs.options.limits).then(|| {
            self.position = 1;
            batch.lines.slice(..=end)
        })
    }

    /// Answers with the events after the first `count`. `None` if the run has gone.
    pub(in crate::resume) async fn respond_after(
        mut self,
        count: u64,
        request: &Request<()>,
        sent: Option<Format>,
    ) -> Result<Option<Response<Body>>, Problem> {
        let responder = negotiate(&self.runs, request, sent);
        let mut start = Start {
            last_id: Some(count),
            ..Start::default()
        };
        let Some(last) = count.checked_sub(1) else {
            return Ok(Some(self.play(&responder, start)));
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
        if self.runs.options.mode() == Mode::Transparent && responder.format().is_frames() {
            // A transparent gateway also stores lines that make no frame, so frames are counted.
            start.to_skip = count;
        } else {
            (self.position, self.known, start.phase) = (count, page.count, phase);
        }
        Ok(Some(self.play(&responder, start)))
    }

    fn play(self, responder: &Responder, start: Start) -> Response<Body> {
        let (runs, name) = (self.runs.clone(), self.name.clone());
        play(&runs, name, self.into_reads(), responder, start)
    }
}

/// Answers with these lines, and then with the rest of the cursor's run. The response breaks off where
/// lines are missing.
pub(in crate::resume) fn respond_with(
    runs: &Runs,
    name: RunName,
    lines: BoxStream<'static, Option<Bytes>>,
    cursor: Option<Cursor>,
    request: &Request<()>,
) -> Response<Body> {
    let first = lines.map(|lines| match lines {
        Some(lines) => Read::Lines(store::EventLines::after(0, lines)),
        None => Read::Missing {
            cause: Missing::CutOff,
            is_behind: true,
        },
    });
    let rest = cursor.map_or_else(|| stream::iter([Read::End]).boxed(), Cursor::into_reads);
    let (reads, responder) = (first.chain(rest).boxed(), negotiate(runs, request, None));
    play(runs, name, reads, &responder, Start::default())
}

fn negotiate(runs: &Runs, request: &Request<()>, sent: Option<Format>) -> Responder {
    let mut responder = Responder::negotiate(request, &runs.options.server);
    if runs.options.mode() == Mode::Transparent {
        let named = headers::named_format(request.headers());
        responder.format = named.or(sent).unwrap_or(Format::Sse);
    }
    responder
}

/// A run can outlive this server, so its readers do not watch the server's shutdown.
fn play(
    runs: &Runs,
    name: RunName,
    reads: BoxStream<'static, Read>,
    responder: &Responder,
    start: Start,
) -> Response<Body> {
    let (policy, format) = (runs.options.policy(), responder.format());
    let playback = Playback::new(format, policy, name.as_str(), start.phase, start.to_skip);
    let reader = RunReader {
        playback: playback.with_ids_after(start.last_id),
        is_cut: false,
        mode: policy.mode,
        reads,
        name,
        _cancel_guard: start.cancel_guard,
    };
    responder.respond(reader).map(Body::new)
}

/// The events of a response, from what a cursor reads.
struct RunReader {
    reads: BoxStream<'static, Read>,
    playback: Playback,
    mode: Mode,
    name: RunName,
    /// Whether the response must break off, so that its client does not take it for whole.
    is_cut: bool,
    _cancel_guard: Option<DropGuard>,
}

impl RunReader {
    /// Writes what was read, and says whether that ends the response.
    fn write(&mut self, read: Read) -> Result<bool, Damaged> {
        let is_requested = |id: &str| self.name.is(id);
        if let Read::Lines(batch) = read {
            let count = self.playback.push(&batch.lines, is_requested)?;
            return (count == batch.events.end - batch.events.start)
                .then_some(self.playback.has_failed())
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
        match cause.error() {
            // Only the error of a lost run is the same for every reader, and so counts as an event.
            Some((code, message)) => self.playback.fail(code, message, cause == Missing::Lost),
            None => self.is_cut = true,
        }
    }
}

impl EventSource for RunReader {
    fn poll_batch(&mut self, cx: &mut Context<'_>) -> Poll<Batch> {
        loop {
            // The reads stop short only if the runtime has dropped their task.
            let read = ready!(self.reads.poll_next_unpin(cx)).unwrap_or(Read::Missing {
                cause: Missing::CutOff,
                is_behind: false,
            });
            let is_last = self.write(read).unwrap_or_else(|Damaged| {
                tracing::error!("cannot read a run: {}", StoreError::corrupt());
                self.fail(Missing::Unreadable);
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

    fn is_cut(&self) -> bool {
        self.is_cut
    }
}
