//! One open socket: it sends what is queued, keeps the peer alive, and gives what the peer sends.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, SinkExt, StreamExt};
use http::StatusCode;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use serde_json::{Map, Value};
use tokio::io::{self, AsyncWriteExt};
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::error::{CapacityError, ProtocolError};
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role};
use tokio_tungstenite::tungstenite::{Error, Message};

use super::meter::Metered;
use crate::http::idle::IdleTimer;
use crate::http::messages;
use crate::server::inflight::{Claim, Holder, Pool, Stage};
use crate::server::{self, Problem, RETRY_AFTER_SECONDS};

/// A larger message goes out in fragments. So a slow reader's progress through it shows, and the
/// buffer for writing, which never shrinks, stays small.
const FRAGMENT_BYTES: usize = 32 << 10;

/// Every socket has a buffer of this size for reading, however idle it is.
const READ_BUFFER_BYTES: usize = 4 << 10;

/// After a frame of more than this, the buffer that it came in is freed.
const LARGE_FRAME_BYTES: usize = 32 << 10;

/// Only the pongs for a peer that pings and never reads could fill this.
const MAX_WRITE_BUFFER_BYTES: usize = 8 * FRAGMENT_BYTES;

/// A control frame holds 125 bytes, of which the code takes two.
const MAX_REASON_BYTES: usize = 123;

/// How long a peer has to close its side. Closing on unread bytes resets the connection, and a
/// client that is still sending would never see why.
const LINGER: Duration = Duration::from_secs(2);

/// Why a socket is to be closed.
pub(super) enum End {
    /// The peer has closed it, or no longer reads.
    Disconnected,
    Closing(CloseCode, String),
}

impl End {
    pub(super) fn refusal(status: StatusCode, reason: impl Into<String>) -> Self {
        Self::Closing((messages::REFUSED + status.as_u16()).into(), reason.into())
    }

    /// If the client needs any `members` to act on a refusal, the reason is a JSON object of those,
    /// and of as much of the `detail` as fits.
    pub(super) fn refusal_with(
        status: StatusCode,
        detail: &str,
        members: impl IntoIterator<Item = (&'static str, Value)>,
    ) -> Self {
        let members = members.into_iter().map(|(name, it)| (name.to_owned(), it));
        let mut object = Map::from_iter(members);
        let whole = (!object.is_empty()).then_some(detail.len().min(MAX_REASON_BYTES));
        let ends = whole.into_iter().flat_map(|whole| (0..=whole).rev());
        let mut reasons = ends.filter_map(|end| {
            let ellipsis = if end < detail.len() { "…" } else { "" };
            object.insert(
                "detail".into(),
                format!("{}{ellipsis}", detail.get(..end)?).into(),
            );
            serde_json::to_string(&object).ok()
        });
        let reason = reasons.find(|it| it.len() <= MAX_REASON_BYTES);
        Self::refusal(status, reason.unwrap_or_else(|| detail.to_owned()))
    }
}

impl From<Problem> for End {
    fn from(problem: Problem) -> Self {
        let retry_after = problem
            .limit
            .map(|_| ("retryAfter", RETRY_AFTER_SECONDS.into()));
        Self::refusal_with(problem.status(), problem.detail(), retry_after)
    }
}

impl From<Error> for End {
    fn from(error: Error) -> Self {
        match error {
            Error::Capacity(CapacityError::MessageTooLong { max_size, .. }) => Self::Closing(
                CloseCode::Size,
                format!("the message is over the limit of {max_size} bytes"),
            ),
            Error::Utf8(_) => Self::Closing(CloseCode::Invalid, "the text is not UTF-8".into()),
            Error::Protocol(fault) if fault != ProtocolError::ResetWithoutClosingHandshake => {
                Self::Closing(CloseCode::Protocol, fault.to_string())
            }
            _ => Self::Disconnected,
        }
    }
}

pub(super) struct Socket {
    stream: WebSocketStream<Metered>,
    queue: VecDeque<Message>,
    is_flushed: bool,
    /// The size of the messages that [`next`](Self::next) has given, and that are still waiting.
    waiting_bytes: usize,
    /// Stands for those and for the buffers. No run has them yet, so they can all be refused.
    claim: Claim,
    inflight: Arc<Pool>,
    /// Runs while there is nothing to send.
    silence: IdleTimer,
    /// Runs while the peer takes nothing of what there is to send.
    stall: IdleTimer,
    /// Runs from a ping until there is any sign of the peer, or an event to send.
    pong: IdleTimer,
    is_pong_due: bool,
}

impl Socket {
    pub(super) async fn new(
        connection: Upgraded,
        holder: Holder,
        options: &server::Options,
        send_timeout: Option<Duration>,
    ) -> Self {
        let config = messages::config(&options.limits)
            .read_buffer_size(READ_BUFFER_BYTES)
            .write_buffer_size(FRAGMENT_BYTES)
            .max_write_buffer_size(MAX_WRITE_BUFFER_BYTES);
        let io = Metered::new(TokioIo::new(connection));
        Self {
            stream: WebSocketStream::from_raw_socket(io, Role::Server, Some(config)).await,
            queue: VecDeque::new(),
            is_flushed: true,
            waiting_bytes: 0,
            claim: options.inflight.claim_for(holder),
            inflight: options.inflight.clone(),
            silence: IdleTimer::new(options.keep_alive),
            stall: IdleTimer::new(send_timeout),
            pong: IdleTimer::new(send_timeout),
            is_pong_due: false,
        }
    }

    /// Whether all that was queued has been written. Only then should more be, which is what bounds
    /// the memory of a slow reader.
    pub(super) fn is_flushed(&self) -> bool {
        self.is_flushed
    }

    /// Queues a message, which [`next`](Self::next) sends. Text must be UTF-8.
    #[inline]
    pub(super) fn send(&mut self, mut kind: Data, mut payload: Bytes) {
        (self.is_flushed, self.is_pong_due) = (false, false);
        let mut push = |payload, kind, is_final| {
            let frame = Frame::message(payload, OpCode::Data(kind), is_final);
            self.queue.push_back(Message::Frame(frame));
        };
        while payload.len() > FRAGMENT_BYTES {
            push(payload.split_to(FRAGMENT_BYTES), kind, false);
            kind = Data::Continue;
        }
        push(payload, kind, true);
    }

    /// The next text message, or `None` when the queue has just been flushed. It is cancel safe.
    ///
    /// The message counts as waiting until it is given to [`forget`](Self::forget) or
    /// [`hand_over`](Self::hand_over).
    pub(super) async fn next(&mut self) -> Result<Option<Bytes>, End> {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    pub(super) fn waiting_bytes(&self) -> usize {
        self.waiting_bytes
    }

    pub(super) fn forget(&mut self, text: Bytes) {
        self.waiting_bytes -= text.len();
    }

    /// Makes a message the body of a request, which counts as in flight by itself.
    pub(super) async fn hand_over(&mut self, text: Bytes) -> Result<Bytes, End> {
        poll_fn(|cx| self.poll_claim(cx)).await?;
        self.waiting_bytes -= text.len();
        let body = self.inflight.claim().keep(text);
        poll_fn(|cx| self.poll_claim(cx)).await?;
        Ok(body)
    }

    pub(super) async fn close(mut self, end: End) {
        let End::Closing(code, mut reason) = end else {
            // This answers the peer's close, if it sent one.
            let _ = timeout(LINGER, self.stream.flush()).await;
            return;
        };
        tracing::debug!(code = u16::from(code), "closing a WebSocket");
        if reason.len() > MAX_REASON_BYTES {
            let mut ends = (0..=MAX_REASON_BYTES - '…'.len_utf8()).rev();
            reason.truncate(ends.find(|&end| reason.is_char_boundary(end)).unwrap_or(0));
            reason.push('…');
        }
        let reason = reason.into();
        (self.queue).push_back(Message::Close(Some(CloseFrame { code, reason })));
        // These buffers may have been refused, so a peer that reads nothing must not keep them.
        if self.buffered_bytes() > LARGE_FRAME_BYTES {
            self.stall = IdleTimer::new(Some(Duration::ZERO));
        }
        if poll_fn(|cx| self.poll_flush(cx)).await.is_ok() {
            drop(self.claim);
            let mut connection = self.stream.into_inner();
            let linger = async {
                connection.shutdown().await?;
                io::copy(&mut connection, &mut io::sink()).await
            };
            let _ = timeout(LINGER, linger).await;
        }
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, End>> {
        if let Poll::Ready(text) = self.poll_text(cx)? {
            return Poll::Ready(Ok(Some(text)));
        }
        if self.is_flushed {
            if self.is_pong_due
                && let Poll::Ready(period) = self.pong.poll(cx)
            {
                tracing::warn!("dropped a client that answered no ping for {period:?}");
                return Poll::Ready(Err(End::Disconnected));
            }
            ready!(self.silence.poll(cx));
            self.queue.push_back(Message::Ping(Bytes::new()));
            self.is_flushed = false;
            if !std::mem::replace(&mut self.is_pong_due, true) {
                self.pong.restart();
            }
        }
        self.poll_flush(cx).map_ok(|()| None)
    }

    fn poll_text(&mut self, cx: &mut Context<'_>) -> Poll<Result<Bytes, End>> {
        loop {
            ready!(self.poll_claim(cx))?;
            let Poll::Ready(message) = self.stream.poll_next_unpin(cx) else {
                ready!(self.poll_claim(cx))?;
                return Poll::Pending;
            };
            let (message, meter) = (
                message.ok_or(End::Disconnected)??,
                &mut self.stream.get_mut().meter,
            );
            meter.note_message();
            self.is_pong_due = false;
            return Poll::Ready(match message {
                Message::Text(text) => {
                    self.waiting_bytes += text.len();
                    // A slice of a larger buffer would keep all of it.
                    Ok(match text.len() < meter.largest_frame() {
                        true => Bytes::copy_from_slice(text.as_bytes()),
                        false => text.into(),
                    })
                }
                Message::Binary(_) => Err(End::Closing(
                    CloseCode::Unsupported,
                    "send a run's input as JSON in a text message, under any subprotocol".into(),
                )),
                Message::Close(_) => Err(End::Disconnected),
                _ => continue,
            });
        }
    }

    /// Counts what the socket holds as in flight. Nothing more may be read while it is pending.
    #[inline]
    fn poll_claim(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), End>> {
        if self.stream.get_ref().meter.largest_frame() > LARGE_FRAME_BYTES {
            self.shrink(cx);
        }
        let bytes = self.buffered_bytes().saturating_add(self.waiting_bytes);
        if bytes == 0 && self.claim.bytes() == 0 {
            return Poll::Ready(Ok(()));
        }
        (self.claim.poll_hold(cx, bytes, Stage::Arriving)).map_err(End::from)
    }

    /// What tungstenite holds, beyond the small buffer that any socket may keep.
    #[inline]
    fn buffered_bytes(&self) -> usize {
        let meter = &self.stream.get_ref().meter;
        let frames = Some(meter.largest_frame()).filter(|&it| it > LARGE_FRAME_BYTES);
        meter.fragments().saturating_add(frames.unwrap_or(0))
    }

    /// Frees the buffer for reading, which tungstenite keeps as large as the largest frame so far.
    /// That takes a new stream, and so is done only if the old one holds nothing.
    fn shrink(&mut self, cx: &mut Context<'_>) {
        if self.stream.get_ref().meter.is_drained()
            && matches!(self.stream.poll_flush_unpin(cx), Poll::Ready(Ok(())))
        {
            let (config, io) = (*self.stream.get_config(), self.stream.get_mut().take());
            let stream = WebSocketStream::from_raw_socket(io, Role::Server, Some(config));
            self.stream = stream
                .now_or_never()
                .expect("there is no handshake to wait for");
        }
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), End>> {
        if self.poll_write(cx)?.is_pending() {
            let period = ready!(self.stall.poll(cx));
            tracing::warn!("dropped a client that read nothing for {period:?} (send timeout)");
            return Poll::Ready(Err(End::Disconnected));
        }
        self.queue.shrink_to(16);
        self.is_flushed = true;
        self.stall.restart();
        self.silence.restart();
        Poll::Ready(Ok(()))
    }

    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        loop {
            ready!(self.stream.poll_ready_unpin(cx))?;
            let Some(message) = self.queue.pop_front() else {
                return self.stream.poll_flush_unpin(cx);
            };
            self.stream.start_send_unpin(message)?;
            self.stall.restart();
        }
    }
}
