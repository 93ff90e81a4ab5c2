//! The runs of one socket, one after the other.

use std::collections::VecDeque;
use std::future::pending;
use std::mem::take;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Fuse};
use http::{Request, Response, StatusCode};
use hyper::upgrade::OnUpgrade;
use tokio::time::{sleep, timeout};
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Data};
use tracing::Instrument;

use super::events::{Events, refused};
use super::handshake::Handshake;
use super::socket::{End, Socket};
use super::{Answer, Options};
use crate::codec::Format;
use crate::http::wake::when_woken;
use crate::http::{BoxError, messages};
use crate::resume::Body;
use crate::server::{SHUTDOWN, Shutdown, Upgrades};

/// Together these may be no larger than one message.
const MAX_WAITING_INPUTS: usize = 16;

/// A longer message is not looked into for a command.
const MAX_COMMAND_BYTES: usize = 64;

/// After an input of more than this, the buffer that it came in is freed.
const LARGE_INPUT_BYTES: usize = 32 << 10;

/// How long the next run waits for the response of one that has had its last event.
const END_TIMEOUT: Duration = Duration::from_secs(1);

/// How long such a response is then left open. Agents save their state there, and hanging up would
/// stop that.
const TIDY_TIMEOUT: Duration = Duration::from_secs(30);

/// The time for a last `RUN_ERROR` to be sent, once the server has ended its runs.
const STOP_TIMEOUT: Duration = Duration::from_secs(1);

/// The wrapped service.
pub(super) type Agent = Box<dyn FnMut(Request<Body>) -> Answer<BoxError> + Send>;

pub(super) async fn serve(
    upgrade: OnUpgrade,
    handshake: Handshake,
    agent: Agent,
    options: Arc<Options>,
    server: Upgrades,
) {
    let Ok(connection) = upgrade.await else {
        return tracing::debug!("a connection was not handed over for its WebSocket");
    };
    let mut socket = Socket::new(connection, &options.server, server.send_timeout).await;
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
        if input.json.len() > LARGE_INPUT_BYTES {
            socket = socket.shrink().await;
        }
        if let Err(end) = session.run(input, &mut socket).await {
            break end;
        }
    };
    drop(session);
    socket.close(end).await;
}

struct Session {
    handshake: Handshake,
    agent: Agent,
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
                match self.waiting.pop_front() {
                    Some(input) => return Ok(input),
                    None => self.attend(socket).await?,
                }
            }
        };
        timeout(period, next).await.unwrap_or_else(|_| {
            let reason = format!("no run for {period:?} (idle timeout)");
            Err(End::Closing(CloseCode::Normal, reason))
        })
    }

    async fn run(&mut self, input: Input, socket: &mut Socket) -> Result<(), End> {
        self.is_cancel_due = input.is_cancelled;
        let (format, limits) = (self.handshake.format, self.options.server.limits);
        let response = self.call(self.handshake.run_request(input.json.clone()));
        let mut answer =
            Box::pin(async move { Events::of(response.await?, input.json, format, limits).await });
        let mut events = loop {
            tokio::select! {
                biased;
                events = &mut answer => break events?,
                attended = self.attend(socket) => attended?,
            }
        };
        drop(answer);

        self.notify(socket, || messages::started(events.location.as_deref()));
        let forwarded = self.forward(&mut events, socket).await;
        let is_whole = events.is_after_run;
        if is_whole && !events.has_ended() {
            tokio::spawn(timeout(TIDY_TIMEOUT, discard(events)).in_current_span());
        }
        forwarded?;
        if !is_whole {
            // Otherwise the client would wait for a last event that will never come.
            let reason = "the agent's stream ended before its run did";
            return Err(End::refusal(StatusCode::BAD_GATEWAY, reason));
        }
        self.notify(socket, || messages::ENDED.into());
        Ok(())
    }

    /// Sends events until the response ends, or is left open after its run and holds something up.
    async fn forward(&mut self, events: &mut Events, socket: &mut Socket) -> Result<(), End> {
        let kind = match self.handshake.format {
            Format::Frames => Data::Binary,
            _ => Data::Text,
        };
        let (mut cancelling, mut has_cancelled) = (Fuse::terminated(), false);
        let mut overdue = pin!(None.map(sleep));
        while !events.has_ended() {
            if !events.is_after_run && take(&mut self.is_cancel_due) && !has_cancelled {
                has_cancelled = true;
                match &events.location {
                    Some(location) => cancelling = self.cancel(location)?.fuse(),
                    None => events.cancel(),
                }
            }
            let is_in_the_way =
                events.is_after_run && (self.is_draining || !self.waiting.is_empty());
            if is_in_the_way != overdue.is_some() {
                overdue.set(is_in_the_way.then(|| sleep(END_TIMEOUT)));
            }
            let is_flushed = socket.is_flushed();
            tokio::select! {
                biased;
                cancelled = &mut cancelling => cancelled?,
                attended = self.attend(socket) => attended?,
                messages = events.next(), if is_flushed => {
                    messages?.into_iter().for_each(|message| socket.send(kind, message));
                }
                () = until(overdue.as_mut().as_pin_mut()), if is_flushed => break,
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
            text = socket.next() => text?.map_or(Ok(()), |text| self.receive(text)),
        }
    }

    fn receive(&mut self, text: Bytes) -> Result<(), End> {
        let is_cancel = |json: serde_json::Value| json == serde_json::json!({"command": "cancel"});
        if text.len() <= MAX_COMMAND_BYTES && serde_json::from_slice(&text).is_ok_and(is_cancel) {
            self.is_cancel_due = true;
            (self.waiting.iter_mut()).for_each(|input| input.is_cancelled = true);
            return Ok(());
        }
        let held: usize = self.waiting.iter().map(|input| input.json.len()).sum();
        if self.waiting.len() == MAX_WAITING_INPUTS
            || held + text.len() > self.options.server.limits.max_event_size()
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
    fn cancel(&mut self, location: &str) -> Result<BoxFuture<'static, Result<(), End>>, End> {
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

fn going_away() -> End {
    End::Closing(CloseCode::Away, SHUTDOWN.1.into())
}

fn failed() -> End {
    End::refusal(StatusCode::INTERNAL_SERVER_ERROR, "the agent failed")
}
