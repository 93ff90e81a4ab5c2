//! One open socket: it sends what is queued, keeps the peer alive, and gives what the peer sends.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, SinkExt, StreamExt};
use http::StatusCode;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{self, AsyncReadExt, AsyncWriteExt, Join, ReadHalf, Take, WriteHalf};
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::error::{CapacityError, ProtocolError};
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role};
use tokio_tungstenite::tungstenite::{Error, Message};

use crate::http::idle::IdleTimer;
use crate::http::messages;
use crate::server::{self, Problem};

/// A larger message goes out in fragments. So a slow reader's progress through it shows, and the
/// buffer for writing, which never shrinks, stays small.
const FRAGMENT_BYTES: usize = 32 << 10;

/// Every socket has a buffer of this size for reading, however idle it is.
const READ_BUFFER_BYTES: usize = 4 << 10;

/// Only the pongs for a peer that pings and never reads could fill this.
const MAX_WRITE_BUFFER_BYTES: usize = 8 * FRAGMENT_BYTES;

/// A control frame holds 125 bytes, of which the code takes two.
const MAX_REASON_BYTES: usize = 123;

/// How long a peer has to close its side. Closing on unread bytes resets the connection, and a
/// client that is still sending would never see why.
const LINGER: Duration = Duration::from_secs(2);

/// The reading half counts down, and so tells how much has been read.
type Io = Join<Take<ReadHalf<TokioIo<Upgraded>>>, WriteHalf<TokioIo<Upgraded>>>;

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
}

impl From<Problem> for End {
    fn from(problem: Problem) -> Self {
        Self::refusal(problem.status(), problem.detail())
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
    stream: WebSocketStream<Io>,
    queue: VecDeque<Message>,
    is_flushed: bool,
    /// The fewest bytes in which the messages received so far could have come.
    parsed: u64,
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
        options: &server::Options,
        send_timeout: Option<Duration>,
    ) -> Self {
        let (reader, writer) = io::split(TokioIo::new(connection));
        let config = messages::config(&options.limits)
            .read_buffer_size(READ_BUFFER_BYTES)
            .write_buffer_size(FRAGMENT_BYTES)
            .max_write_buffer_size(MAX_WRITE_BUFFER_BYTES);
        let io = io::join(reader.take(u64::MAX), writer);
        Self {
            stream: WebSocketStream::from_raw_socket(io, Role::Server, Some(config)).await,
            queue: VecDeque::new(),
            is_flushed: true,
            parsed: 0,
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
    pub(super) async fn next(&mut self) -> Result<Option<Bytes>, End> {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    /// Frees the buffer for reading, which tungstenite keeps as large as the largest frame so far.
    /// That takes a new stream, and so is done only if the old one holds nothing.
    pub(super) async fn shrink(mut self) -> Self {
        let read = u64::MAX - self.stream.get_ref().reader().limit();
        if read == self.parsed && matches!(self.stream.flush().now_or_never(), Some(Ok(()))) {
            let config = Some(*self.stream.get_config());
            let io = self.stream.into_inner();
            self.stream = WebSocketStream::from_raw_socket(io, Role::Server, config).await;
        }
        self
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
        if poll_fn(|cx| self.poll_flush(cx)).await.is_ok() {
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
            let message = ready!(self.stream.poll_next_unpin(cx)).ok_or(End::Disconnected)??;
            self.is_pong_due = false;
            // A client's frame has two bytes of header, a mask, and perhaps more of its length.
            self.parsed += match message.len() as u64 {
                len @ ..126 => len + 6,
                len @ 126..65536 => len + 8,
                len => len + 14,
            };
            return Poll::Ready(match message {
                Message::Text(text) => Ok(text.into()),
                Message::Binary(_) => Err(End::Closing(
                    CloseCode::Unsupported,
                    "send a run's input as JSON in a text message, under any subprotocol".into(),
                )),
                Message::Close(_) => Err(End::Disconnected),
                _ => continue,
            });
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
