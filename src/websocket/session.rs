//! The runs of one socket, one after the other.

use std::collections::VecDeque;
use std::future::pending;
use std::mem::{replace, take};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Fuse, FusedFuture};
use http::{Request, Response, StatusCode};
use hyper::upgrade::OnUpgrade;
use tokio::time::{sleep, timeout};
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Data};
use tracing::Instrument;

use super::Options;
use super::events::{Events, refused};
use super::handshake::Handshake;
use super::socket::{End, Socket};
use crate::http::wake::when_woken;
use crate::http::{BoxError, messages};
use crate::resume::body::{Answer, Body};
use crate::resume::location::EarlyLocation;
use crate::resume::request::Envelope;
use crate::server::listen::Upgrades;
use crate::server::request::scan;
use crate::server::{SHUTDOWN, Shutdown};

/// Together these may be no larger than one message.
const MAX_WAITING_INPUTS: usize = 16;

/// A longer message is not looked into for a command.
const MAX_COMMAND_BYTES: usize = 64;

/// A longer message takes too long to look into while a run's events are being sent.
const MAX_HEARTBEAT_BYTES: usize = 32 << 10;

/// How long a cancelled run's answer is waited for. It may yet show that the run is resumable, and so
/// would go on if we only hung up.
const ANSWER_TIMEOUT: Duration = Duration::from_millis(500);

/// How long the next run waits for the response of one that has had its last event.
const END_TIMEOUT: Duration = Duration::from_secs(1);

/// How long such a response is then left open. Agents save their state there, and hanging up would
/// stop that.
const TIDY_TIMEOUT: Duration = Duration::from_secs(30);

/// The time for a last `RUN_ERROR` to be sent, once the server has ended its runs.
const STOP_TIMEOUT: Duration = Duration::from_secs(1);

/// The wrapped service.
pub(super) type InnerService = Box<dyn FnMut(Request<Body>) -> Answer<BoxError> + Send>;

type Cancelling = BoxFuture<'static, Result<(), End>>;

pub(super) async fn serve(
    upgrade: OnUpgrade,
    handshake: Handshake,
    agent: InnerService,
    options: Arc<Options>,
    server: Upgrades,
) {
    let Ok(connection) = upgrade.await else {
        return tracing::debug!("a connection was not handed over for its WebSocket");
    };
    let holder = crate::server::inflight::Holder::of(handshake.extensions());
    let mut socket = Socket::new(connection, holder, &options.server, server.send_timeout).await;
    let ending_runs = Shutdown::of(handshake.extensions()).begun();
    let draining = async move {
        server.draining.run_until_cancelled(ending_runs).await;
    };
    let stopped = async move {
        server.stopped.cancelled().await;
        sleep(STOP_TIMEOUT).await;
    };
    let mut session = Session {
        handshake,
        agent,
        options,
        waiting: VecDeque::new(),
        is_cancel_due: false,
        draining: when_woken(Box::pin(draining)).boxed().fuse(),
        is_draining: false,
        stopped: when_woken(Box::pin(stopped)).boxed(),
    };
    let end = loop {
        let input = match session.next_input(&mut socket).await {
            Ok(input) => input,
            Err(end) => break end,
        };
        if let Err(end) = session.run(input, &mut socket).await {
            break end;
        }
    };
    drop(session);
    socket.close(end).await;
}

struct Session {
    handshake: Handshake,
    agent: InnerService,
    options: Arc<Options>,
    /// A client sees a run's last event before its response has ended, so an input may have to wait.
    waiting: VecDeque<Input>,
    /// Whether the client has asked to cancel the current run, and nothing has been done about it.
    is_cancel_due: bool,
    draining: Fuse<BoxFuture<'static, ()>>,
    is_draining: bool,
    stopped: BoxFuture<'static, ()>,
}

struct Input {
    json: Bytes,
    is_cancelled: bool,
}

impl Session {
    async fn next_input(&mut self, socket: &mut Socket) -> Result<Input, End> {
        let period = self.options.idle_timeout.unwrap_or(Duration::MAX);
        let next = async {
            loop {
                self.is_draining |= (&mut self.draining).now_or_never().is_some();
                if self.is_draining {
                    return Err(going_away());
                }
                let Some(mut input) = self.waiting.pop_front() else {
                    self.attend(socket).await?;
                    continue;
                };
                input.json = socket.hand_over(input.json).await?;
                if input.json.len() <= MAX_HEARTBEAT_BYTES
                    || scan(&input.json, |it| Some(is_run(it))).await == Some(true)
                {
                    return Ok(input);
                }
            }
        };
        (timeout(period, next).await).unwrap_or_else(|_| Err(idle(period)))
    }

    async fn run(&mut self, input: Input, socket: &mut Socket) -> Result<(), End> {
        self.is_cancel_due = false;
        let mut events = Box::pin(self.start(input, socket)).await?;
        self.notify(socket, || messages::started(events.location.as_deref()));
        let forwarded = self.forward(&mut events, socket).await;
        let (is_whole, has_failed_late) = (events.is_after_run(), events.has_failed_late());
        if is_whole && !events.has_ended() {
            tokio::spawn(timeout(TIDY_TIMEOUT, discard(events)).in_current_span());
        }
        forwarded?;
        let fault = if !is_whole {
            // Otherwise the client would wait for a last event that will never come.
            "the agent's stream ended before its run did"
        } else if has_failed_late && !self.handshake.wants_notices && !self.is_draining {
            // The client may have sent its next input, and will take this error for that run's end.
            "the agent failed after its run had finished, and no later input was run"
        } else {
            self.notify(socket, || messages::ENDED.into());
            return Ok(());
        };
        Err(End::refusal(StatusCode::BAD_GATEWAY, fault))
    }

    async fn start(&mut self, input: Input, socket: &mut Socket) -> Result<Events, End> {
        let (format, options) = (self.handshake.format, self.options.clone());
        while !input.is_cancelled
            && let Some(response) = self.ask(input.json.clone(), socket).await?
        {
            if !self.handshake.follows_to_slash(&response) {
                return Events::of(response, input.json, format, &options.server).await;
            }
        }
        Ok(Events::cancelled(&input.json, format, &options.server).await)
    }

    /// The service's answer to an input, or `None` if the client cancelled and we hung up on it.
    async fn ask(
        &mut self,
        input: Bytes,
        socket: &mut Socket,
    ) -> Result<Option<Response<Body>>, End> {
        let (mut request, early) = (self.handshake.run_request(input), EarlyLocation::default());
        request.extensions_mut().insert(early.clone());
        let mut response = self.call(request);
        let mut cancelling = Fuse::<Cancelling>::terminated();
        let mut overdue = pin!(None.map(sleep));
        loop {
            let has_waited = tokio::select! {
                biased;
                response = &mut response => return response.map(Some),
                cancelled = &mut cancelling => cancelled.map(|()| false),
                attended = self.attend(socket) => attended.map(|()| false),
                () = until(overdue.as_mut().as_pin_mut()) => Ok(true),
            };
            // This comes before the socket's end, since a client may close as soon as it has cancelled.
            if let Some(location) = early.0.get().and_then(|it| it.to_str().ok())
                && cancelling.is_terminated()
                && take(&mut self.is_cancel_due)
            {
                cancelling = self.cancel(location)?.fuse();
            }
            if has_waited? && self.is_cancel_due && cancelling.is_terminated() {
                return Ok(None);
            }
            if overdue
                .as_ref()
                .as_pin_ref()
                .is_none_or(|it| it.is_elapsed())
            {
                overdue.set(self.is_cancel_due.then(|| sleep(ANSWER_TIMEOUT)));
            }
        }
    }

    /// Sends events until the response ends, or is left open for too long after its run.
    async fn forward(&mut self, events: &mut Events, socket: &mut Socket) -> Result<(), End> {
        let kind = match self.handshake.format.is_frames() {
            true => Data::Binary,
            false => Data::Text,
        };
        let (mut cancelling, mut has_cancelled) = (Fuse::terminated(), false);
        let (mut overdue, mut patience) = (pin!(None.map(sleep)), None);
        while !events.has_ended() {
            if !events.is_after_run() && take(&mut self.is_cancel_due) && !has_cancelled {
                has_cancelled = true;
                match &events.location {
                    Some(location) => cancelling = self.cancel(location)?.fuse(),
                    None => events.cancel(),
                }
            }
            let is_in_the_way = self.is_draining || self.is_cancel_due || !self.waiting.is_empty();
            let period = match is_in_the_way {
                true => Some(END_TIMEOUT),
                false => self.options.idle_timeout,
            };
            let period = period.filter(|_| events.is_after_run());
            if replace(&mut patience, period) != period {
                overdue.set(period.map(sleep));
            }
            let is_flushed = socket.is_flushed();
            tokio::select! {
                biased;
                cancelled = &mut cancelling => cancelled?,
                attended = self.attend(socket) => attended?,
                messages = events.next(), if is_flushed => {
                    messages?.into_iter().for_each(|message| socket.send(kind, message));
                }
                () = until(overdue.as_mut().as_pin_mut()), if is_flushed => {
                    return period.filter(|_| !is_in_the_way).map(idle).map_or(Ok(()), Err);
                }
            }
        }
        Ok(())
    }

    /// Works the socket until something has changed: a message has come, the queue has been sent, or
    /// a shutdown has begun. It is cancel safe.
    async fn attend(&mut self, socket: &mut Socket) -> Result<(), End> {
        tokio::select! {
            biased;
            () = &mut self.stopped => Err(going_away()),
            () = &mut self.draining => {
                self.is_draining = true;
                Ok(())
            }
            text = socket.next() => text?.map_or(Ok(()), |text| self.receive(text, socket)),
        }
    }

    fn receive(&mut self, text: Bytes, socket: &mut Socket) -> Result<(), End> {
        let is_cancel = |json: serde_json::Value| json == serde_json::json!({"command": "cancel"});
        if text.len() <= MAX_COMMAND_BYTES && serde_json::from_slice(&text).is_ok_and(is_cancel) {
            self.is_cancel_due = true;
            (self.waiting.iter_mut()).for_each(|input| input.is_cancelled = true);
        }
        if text.len() <= MAX_HEARTBEAT_BYTES && !is_run(&text) {
            socket.forget(text);
            return Ok(());
        }
        if self.waiting.len() == MAX_WAITING_INPUTS
            || socket.waiting_bytes() > self.options.server.limits.max_event_size()
        {
            let reason = "too many inputs are waiting; send each after the last event of a run";
            return Err(End::refusal(StatusCode::TOO_MANY_REQUESTS, reason));
        }
        self.waiting.push_back(Input {
            json: text,
            is_cancelled: false,
        });
        Ok(())
    }

    /// A resumable run goes on without its reader, so only a request to its location stops it.
    fn cancel(&mut self, location: &str) -> Result<Cancelling, End> {
        let response = self.call(self.handshake.cancel_request(location)?);
        // In a task of its own, it is still carried out if the client closes the socket at once.
        let task = tokio::spawn(response.in_current_span());
        Ok(Box::pin(async move {
            match task.await.map_err(|_| failed())?? {
                response if response.status().is_success() => Ok(()),
                response => Err(refused(response).await),
            }
        }))
    }

    fn call(&mut self, request: Request<Body>) -> BoxFuture<'static, Result<Response<Body>, End>> {
        Box::pin((self.agent)(request).map(|response| {
            response.map_err(|error| {
                tracing::error!(error = ?error.to_string(), "the service failed");
                failed()
            })
        }))
    }

    fn notify(&self, socket: &mut Socket, notice: impl FnOnce() -> String) {
        if self.handshake.wants_notices {
            socket.send(Data::Text, notice().into());
        }
    }
}

/// Whether a message is meant as a run's input, however faulty. Many clients also send heartbeats,
/// such as `ping` or `{"type":"ping"}`.
fn is_run(text: &[u8]) -> bool {
    let envelope = Envelope::read(text);
    let is_run = match (&envelope.ids.thread_id, &envelope.ids.run_id) {
        _ if envelope.has_messages => true,
        (Some(_), Some(_)) => true,
        (None, None) => false,
        _ => !envelope.has_foreign_members,
    };
    if !is_run {
        tracing::debug!("a message on a WebSocket starts no run");
    }
    is_run
}

async fn until(timer: Option<impl Future<Output = ()>>) {
    match timer {
        Some(timer) => timer.await,
        None => pending().await,
    }
}

async fn discard(mut events: Events) {
    while !events.has_ended() {
        if !events.next().await.is_ok_and(|it| it.is_empty()) {
            return tracing::warn!("dropped events that came after a WebSocket had left their run");
        }
    }
}

fn idle(period: Duration) -> End {
    End::Closing(
        CloseCode::Normal,
        format!("no run for {period:?} (idle timeout)"),
    )
}

fn going_away() -> End {
    End::Closing(CloseCode::Away, SHUTDOWN.1.into())
}

fn failed() -> End {
    End::refusal(StatusCode::INTERNAL_SERVER_ERROR, "the agent failed")
}
