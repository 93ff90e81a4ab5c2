//! The response to a run, as one message for each of its events.

use std::borrow::Cow;
use std::future::poll_fn;
use std::mem::take;
use std::sync::LazyLock;

use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{Response, StatusCode};
use serde_json::Value;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;

use super::socket::End;
use crate::binding::keep_alive_event;
use crate::binding::split::{LENGTH_BYTES, Splitter};
use crate::client::{format_of, refusal};
use crate::codec::{Format, Writer};
use crate::http::RUN_LOCATION;
use crate::http::messages::phase_after;
use crate::resume::Body;
use crate::resume::relay::{Policy, Relay, Relayed};
use crate::resume::request::Envelope;
use crate::server::body::EventSource;
use crate::server::phase::Phase;
use crate::server::{Options, request::scan};
use crate::{Diagnostics, Limits, sse};

/// What a block may have beyond the limit on an event, for SSE's field names, an id and line ends.
const DELIMITER_BYTES: usize = 1 << 10;

/// A transparent gateway passes on those of its upstream.
static KEEP_ALIVE: LazyLock<Vec<u8>> = LazyLock::new(|| keep_alive_event().encode_to_vec());

/// These texts are no events, and the second would reach a client after its run's last.
const NO_EVENTS: [&str; 2] = ["", "[DONE]"];

/// The frames in which a transparent gateway passes those on to a client of our own binding.
static WRAPPED_NO_EVENTS: LazyLock<[Bytes; 2]> = LazyLock::new(|| {
    NO_EVENTS.map(|text| {
        let mut writer = Writer::new(Format::ExactFrames, Limits::DEFAULT);
        let written = writer.write_wrapped(text, &mut Diagnostics::new());
        written.expect("it is within the limit");
        writer.take()
    })
});

pub(super) struct Events {
    /// It is absent once the response has ended.
    source: Option<Box<dyn EventSource>>,
    pub(super) location: Option<String>,
    /// The phases before and after the latest event.
    phases: [Phase; 2],
    format: Format,
    limits: Limits,
    splitter: Splitter,
    /// The start of a block whose end has not come.
    held: Vec<u8>,
}

impl Events {
    /// The events that answer `input`, in `format`. A response that is no stream ends the socket.
    pub(super) async fn of(
        response: Response<Body>,
        input: Bytes,
        format: Format,
        options: &Options,
    ) -> Result<Self, End> {
        if !response.status().is_success() {
            return Err(refused(response).await);
        }
        let (head, body) = response.into_parts();
        let label = format_of(&head.headers);
        // Our own stream lacks a label only where a transparent gateway has kept that of an agent.
        let ours = match label.unwrap_or(Format::Sse) == format {
            true => body.into_source(),
            false => Err(body),
        };
        let unreadable = |reason| End::refusal(StatusCode::BAD_GATEWAY, reason);
        let source = match (ours, label) {
            (Ok(source), _) => source,
            (Err(body), Some(label)) => {
                let relay = relay(&input, label, format, options).await;
                let relayed = Relayed::of_body(&head, body, relay);
                Box::new(relayed.map_err(|error| unreadable(error.to_string()))?)
            }
            (Err(_), None) => {
                let reason = format!("the agent answered {} with no event stream", head.status);
                return Err(unreadable(reason));
            }
        };
        let location = head.headers.get(RUN_LOCATION);
        let location = location.and_then(|it| Some(it.to_str().ok()?.to_owned()));
        Ok(Self {
            location,
            ..Self::new(source, format, options.limits)
        })
    }

    /// The events of a run that was cancelled before its agent had answered.
    pub(super) async fn cancelled(input: &Bytes, format: Format, options: &Options) -> Self {
        let relayed = Relayed::cancelled(relay(input, format, format, options).await);
        Self::new(Box::new(relayed), format, options.limits)
    }

    fn new(source: Box<dyn EventSource>, format: Format, limits: Limits) -> Self {
        Self {
            source: Some(source),
            location: None,
            phases: [Phase::BeforeRun; 2],
            format,
            limits,
            splitter: Splitter::new(format),
            held: Vec::new(),
        }
    }

    /// Whether the latest event was one that ends a run.
    pub(super) fn is_after_run(&self) -> bool {
        self.phases[1].has_ended()
    }

    /// Whether a `RUN_ERROR` has followed a `RUN_FINISHED`.
    pub(super) fn has_failed_late(&self) -> bool {
        self.phases == [Phase::Finished, Phase::Failed]
    }

    pub(super) fn has_ended(&self) -> bool {
        self.source.is_none()
    }

    /// Finishes a run that has no location as cancelled.
    pub(super) fn cancel(&mut self) {
        if let Some(source) = &mut self.source {
            source.cancel();
        }
    }

    /// The messages that are ready together, which may be none. It is cancel safe.
    pub(super) async fn next(&mut self) -> Result<Vec<Bytes>, End> {
        let mut messages = Vec::new();
        let Some(source) = &mut self.source else {
            return Ok(messages);
        };
        let batch = poll_fn(|cx| source.poll_batch(cx)).await;
        let (bytes, mut start) = (batch.bytes, 0);
        while start < bytes.len()
            && let Some(len) = self.splitter.find_end(&bytes[start..])
        {
            let block = &bytes[start..start + len];
            start += len;
            messages.extend(match self.held.is_empty() {
                true => self.message(block, &bytes),
                false => self.held_message(block),
            });
        }
        self.held.extend_from_slice(&bytes[start..]);
        if batch.is_last {
            self.source = None;
            // Many clients take a last SSE event that lacks its blank line.
            if self.format == Format::Sse {
                messages.extend(self.held_message(&[]));
            }
        }
        let max = self.limits.max_event_size();
        // It waits for a batch with no whole event, so that those before it are still sent.
        if messages.is_empty() && self.held.len() > max.saturating_add(DELIMITER_BYTES) {
            let reason = format!("an event is over the limit of {max} bytes");
            return Err(End::Closing(CloseCode::Size, reason));
        }
        let mut latest_first =
            (messages.iter().rev()).filter_map(|it| phase_after(it, self.format, self.limits));
        if let Some(latest) = latest_first.next() {
            self.phases = [latest_first.next().unwrap_or(self.phases[1]), latest];
        }
        Ok(messages)
    }

    fn held_message(&mut self, rest: &[u8]) -> Option<Bytes> {
        self.held.extend_from_slice(rest);
        let block = Bytes::from(take(&mut self.held));
        self.message(&block, &block)
    }

    /// The event in a block, if it has one. The block lies in `batch`.
    #[inline]
    fn message(&self, block: &[u8], batch: &Bytes) -> Option<Bytes> {
        if self.format.is_frames() {
            let event = block.get(LENGTH_BYTES..).filter(|it| *it != *KEEP_ALIVE)?;
            let is_event = self.format != Format::ExactFrames
                || WRAPPED_NO_EVENTS.iter().all(|it| it != block);
            return is_event.then(|| batch.slice_ref(event));
        }
        let data = match sse::data(block)? {
            Cow::Borrowed(data) => batch.slice_ref(data),
            Cow::Owned(data) => data.into(),
        };
        match simdutf8::basic::from_utf8(&data).map(str::trim_ascii) {
            Ok(text) if NO_EVENTS.contains(&text) => None,
            Ok(_) => Some(data),
            // This is how a browser reads SSE, whereas it would close the socket.
            Err(_) => Some(String::from_utf8_lossy(&data).into_owned().into()),
        }
    }
}

async fn relay(input: &Bytes, from: Format, to: Format, options: &Options) -> Relay {
    let envelope = scan(input, |input| Some(Envelope::read(input))).await;
    let ids = envelope.unwrap_or_default().ids;
    Relay::new(Policy::for_service(options), ids, from, Some(to))
}

pub(super) async fn refused(response: Response<Body>) -> End {
    let response = refusal::gather(response).await;
    let (status, reason) = (response.status(), refusal::reason(&response));
    let reason = reason.as_deref().or(status.canonical_reason());
    let retry_after = response.headers().get(RETRY_AFTER);
    let retry_after = retry_after.and_then(|it| it.to_str().ok()).map(|it| {
        // It is a number of seconds, or a date.
        it.parse::<u32>().map_or_else(|_| it.into(), Value::from)
    });
    let problem: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    let members = [
        ("retryAfter", retry_after),
        ("runId", problem.get("runId").cloned()),
    ];
    let members = members
        .into_iter()
        .filter_map(|(name, it)| Some((name, it?)));
    End::refusal_with(status, reason.unwrap_or_default().trim(), members)
}
