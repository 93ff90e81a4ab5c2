//! One run over a WebSocket of its own, as the response that HTTP would have given.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, SinkExt, StreamExt};
use http::header::{
    CONNECTION, CONTENT_TYPE, RETRY_AFTER, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY,
    SEC_WEBSOCKET_PROTOCOL, SEC_WEBSOCKET_VERSION, UPGRADE,
};
use http::{HeaderValue, Request, Response, StatusCode, Uri};
use http_body::Frame;
use http_body_util::{Empty, Full};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role};
use tokio_tungstenite::tungstenite::{self, Message};

use super::error::printable;
use super::{Body, Client, Error, ErrorKind, refusal};
use crate::codec::Format;
use crate::http::messages::{self, BINARY_PROTOCOLS, ENDED, NOTICES, REFUSED};
use crate::http::{RUN_LOCATION, media};
use crate::server::phase::Phase;
use crate::{Limit, Limits};

/// Messages that are ready together are read together, up to about this size.
const BATCH_BYTES: usize = 32 << 10;

type Socket = WebSocketStream<TokioIo<Upgraded>>;

/// The HTTP URL of the handshake, if `url` is that of a socket.
pub(super) fn handshake_url(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_once("://")?;
    match &*scheme.to_ascii_lowercase() {
        "ws" => Some(format!("http://{rest}")),
        "wss" => Some(format!("https://{rest}")),
        _ => None,
    }
}

impl Client {
    /// Sends `input`, and waits for the first sign of its run or its refusal.
    pub(super) async fn send_on_socket(
        &self,
        url: &Uri,
        input: Bytes,
    ) -> Result<Response<Body>, Error> {
        let (mut socket, binary) = self.open(url).await?;
        let period = self.idle_timeout.unwrap_or(Duration::MAX);
        let timed_out = |_| Error::timed_out(period);
        let input = input
            .try_into()
            .map_err(|_| Error::invalid("the input is not UTF-8"))?;
        // If this fails, the server may still have said why, which is read next.
        let _ = (timeout(period, socket.send(Message::Text(input))).await).map_err(timed_out)?;

        let unanswered = |what| Error::new(ErrorKind::NoResponse, what);
        let first = loop {
            match timeout(period, socket.next()).await.map_err(timed_out)? {
                Some(Ok(Message::Ping(_) | Message::Pong(_))) => {}
                Some(Ok(Message::Close(close))) => {
                    return as_refusal(close.as_ref()).ok_or_else(|| unanswered(closed(close)));
                }
                Some(Ok(message)) => break message,
                Some(Err(tungstenite::Error::Capacity(_))) => return Err(too_large(&self.limits)),
                Some(Err(cause)) => {
                    return Err(
                        unanswered("the socket broke before the run".into()).caused_by(cause)
                    );
                }
                None => return Err(unanswered(closed(None))),
            }
        };
        let notice = match &first {
            Message::Text(text) => messages::location_if_started(text),
            _ => None,
        };
        let format = match binary {
            Some(format) if first.is_binary() || notice.is_some() => format,
            None if first.is_binary() => Format::Frames,
            _ => Format::Sse,
        };
        let mut response = Response::new(());
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(media::of(format)));
        if let Some(Some(Ok(mut location))) =
            (notice.clone()).map(|location| location.map(HeaderValue::try_from))
        {
            location.set_sensitive(true);
            headers.insert(RUN_LOCATION, location);
        }
        let messages = Messages {
            socket: Some(socket),
            format,
            limits: self.limits,
            has_notices: notice.is_some(),
            first: notice.is_none().then_some(first),
            fault: None,
        };
        Ok(response.map(|()| Body::boxed(messages).with_idle_timeout(self.idle_timeout)))
    }

    /// The socket, and the binary format that the server chose, if it chose one.
    async fn open(&self, url: &Uri) -> Result<(Socket, Option<Format>), Error> {
        let (key, mut request) = (generate_key(), Request::new(Empty::new()));
        (*request.uri_mut(), *request.headers_mut()) = (url.clone(), self.usual_headers());
        let offered = match self.protobuf {
            true => BINARY_PROTOCOLS.map(|(name, _)| name).join(", ") + ", " + NOTICES,
            false => NOTICES.to_owned(),
        };
        for (name, value) in [
            (CONNECTION, "Upgrade"),
            (UPGRADE, "websocket"),
            (SEC_WEBSOCKET_VERSION, "13"),
            (SEC_WEBSOCKET_KEY, &key),
            (SEC_WEBSOCKET_PROTOCOL, &offered),
        ] {
            let value = value.try_into().expect("it is printable ASCII");
            request.headers_mut().insert(name, value);
        }
        let mut response = self.send(request).await?;
        let status = response.status();
        if !status.is_success() && status != StatusCode::SWITCHING_PROTOCOLS {
            let error = refusal::explain(response, &self.headers).await;
            return Err(match status {
                StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED => error.noting(
                    "a WebSocket is served at the agent's path plus /ws, if it is turned on",
                ),
                _ => error,
            });
        }
        let is = |name, value: &str| response.headers().get(name).is_some_and(|it| it == value);
        let chosen = |(name, format)| is(SEC_WEBSOCKET_PROTOCOL, name).then_some(format);
        let binary = BINARY_PROTOCOLS.into_iter().find_map(chosen);
        if status.is_success() || !is(SEC_WEBSOCKET_ACCEPT, &derive_accept_key(key.as_bytes())) {
            let message = format!("the server answered {status}, and opened no WebSocket");
            return Err(Error::new(ErrorKind::NotAnEventStream, message));
        }
        let connection = hyper::upgrade::on(&mut response).await.map_err(|cause| {
            Error::new(ErrorKind::Connect, "the connection cannot be upgraded").caused_by(cause)
        })?;
        let config = Some(messages::config(&self.limits).read_buffer_size(BATCH_BYTES));
        let socket = Socket::from_raw_socket(TokioIo::new(connection), Role::Client, config).await;
        Ok((socket, binary))
    }
}

/// The response that a close stands for, if it is a refusal.
fn as_refusal(close: Option<&CloseFrame>) -> Option<Response<Body>> {
    let status = match close?.code {
        CloseCode::Size => StatusCode::PAYLOAD_TOO_LARGE,
        CloseCode::Library(code) => StatusCode::from_u16(code.checked_sub(REFUSED)?).ok()?,
        _ => return None,
    };
    let mut response = Response::new(Body::boxed(Full::<Bytes>::new(
        close?.reason.clone().into(),
    )));
    *response.status_mut() = status;
    let reason: serde_json::Value = serde_json::from_str(&close?.reason).unwrap_or_default();
    if let Some(seconds) = reason["retryAfter"].as_u64() {
        response.headers_mut().insert(RETRY_AFTER, seconds.into());
    }
    (status.as_u16() >= 300).then_some(response)
}

fn closed(close: Option<CloseFrame>) -> String {
    match close {
        Some(CloseFrame { code, reason }) if !reason.is_empty() => {
            format!(
                "the server closed the socket with {code}: {}",
                printable(&reason)
            )
        }
        Some(close) => format!("the server closed the socket with {}", close.code),
        None => "the server closed the socket".into(),
    }
}

fn too_large(limits: &Limits) -> Error {
    crate::Error::limit(Limit::EventSize, limits).into()
}

/// The messages of one run, as SSE or frames.
struct Messages {
    /// It is absent once the run has ended or the socket has failed.
    socket: Option<Socket>,
    format: Format,
    limits: Limits,
    /// Whether the server says when the run has ended. Otherwise only its last event does.
    has_notices: bool,
    /// This event has been received and not yet read.
    first: Option<Message>,
    /// This failure waits until the events before it have been read.
    fault: Option<Error>,
}

impl Messages {
    /// Appends a message's event to `out`, and says whether the run is over.
    #[inline]
    fn write(&self, message: Message, out: &mut Vec<u8>) -> Result<bool, Error> {
        let event: &[u8] = match (&message, self.format) {
            (Message::Text(text), _) if self.has_notices && text.as_str() == ENDED => {
                return Ok(true);
            }
            (Message::Binary(event), format) if format.is_frames() => {
                let len = u32::try_from(event.len()).map_err(|_| too_large(&self.limits))?;
                out.extend_from_slice(&len.to_be_bytes());
                out.extend_from_slice(event);
                event
            }
            (Message::Text(text), Format::Sse) => {
                let (json, mut start) = (text.as_bytes(), 0);
                for end in memchr::memchr2_iter(b'\n', b'\r', json).chain([json.len()]) {
                    out.extend_from_slice(b"data: ");
                    out.extend_from_slice(&json[start..end]);
                    out.push(b'\n');
                    start = end + 1;
                }
                out.push(b'\n');
                json
            }
            (Message::Text(_) | Message::Binary(_), _) => {
                let message = "the server sent both text and binary messages in one run";
                return Err(Error::new(ErrorKind::Rejected, message));
            }
            (Message::Close(close), _) => {
                let message = format!("truncated: {}", closed(close.clone()));
                return Err(Error::new(ErrorKind::Truncated, message));
            }
            _ => return Ok(false),
        };
        Ok(!self.has_notices
            && messages::phase_after(event, self.format, self.limits).is_some_and(Phase::has_ended))
    }

    fn broken(&self, cause: tungstenite::Error) -> Error {
        match cause {
            tungstenite::Error::Capacity(_) => too_large(&self.limits),
            tungstenite::Error::Utf8(_) => crate::Error::from(crate::ErrorKind::InvalidUtf8).into(),
            cause => Error::broken(cause.into()),
        }
    }

    /// It does not wait: so small a frame fits at once, unless the server has stopped reading.
    fn close(&mut self) {
        if let Some(mut socket) = self.socket.take() {
            let (code, reason) = (CloseCode::Normal, "".into());
            let _ = socket
                .close(Some(CloseFrame { code, reason }))
                .now_or_never();
            // This is the answer to a close that the server sent first.
            let _ = socket.flush().now_or_never();
        }
    }
}

impl http_body::Body for Messages {
    type Data = Bytes;
    type Error = Error;

    /// A ping gives a frame with no bytes, which starts the idle timeout again.
    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let (this, mut batch) = (&mut *self, None::<Vec<u8>>);
        while let Some(socket) = &mut this.socket
            && batch.as_ref().is_none_or(|it| it.len() < BATCH_BYTES)
        {
            let next = match this.first.take() {
                Some(first) => Ok(first),
                None => match socket.poll_next_unpin(cx) {
                    Poll::Ready(next) => next.unwrap_or(Ok(Message::Close(None))),
                    Poll::Pending if batch.is_none() => return Poll::Pending,
                    Poll::Pending => break,
                },
            };
            let is_over = match next {
                Ok(message) => this.write(message, batch.get_or_insert_default()),
                Err(cause) => Err(this.broken(cause)),
            };
            if !matches!(is_over, Ok(false)) {
                this.fault = is_over.err();
                this.close();
            }
        }
        Poll::Ready(match batch {
            Some(bytes) => Some(Ok(Frame::data(bytes.into()))),
            None => this.fault.take().map(Err),
        })
    }
}
