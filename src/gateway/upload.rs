//! Notices that a client has stopped sending a body which is streamed to the upstream.

use std::future::pending;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http_body::{Frame, SizeHint};
use tokio::sync::oneshot;

use crate::http::idle::IdleTimer;
use crate::resume::Body;
use crate::server::Problem;

/// A stall is only reported. Failing the body would also cut a response that has already begun.
pub(super) struct Upload {
    body: Body,
    /// Runs only while the client is waited for, and not while the upstream is slow to read.
    silence: IdleTimer,
    report: Option<oneshot::Sender<Duration>>,
}

impl Upload {
    /// The body to send, and a future that gives the refusal if it stalls for `timeout`.
    pub(super) fn watch(
        body: Body,
        timeout: Option<Duration>,
    ) -> (Self, impl Future<Output = Problem>) {
        let (report, reported) = oneshot::channel();
        let upload = Self {
            body,
            silence: IdleTimer::new(timeout),
            report: Some(report),
        };
        let stalled = async {
            let Ok(period) = reported.await else {
                return pending().await;
            };
            let detail = format!("no more of the body arrived for {period:?}");
            Problem::new(StatusCode::REQUEST_TIMEOUT, detail)
        };
        (upload, stalled)
    }
}

impl http_body::Body for Upload {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let frame = Pin::new(&mut self.body).poll_frame(cx);
        if frame.is_ready() {
            self.silence.restart();
        } else if self.report.is_some() {
            let period = ready!(self.silence.poll(cx));
            self.report.take().map(|report| report.send(period));
        }
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
