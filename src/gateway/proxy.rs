//! Passes each request to the upstream, and gives the answer to a run to a relay.

use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{
    ACCEPT, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_REQUEST_HEADERS, ACCESS_CONTROL_REQUEST_METHOD, CACHE_CONTROL, CONTENT_TYPE,
    ORIGIN,
};
use http::response::Parts;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{Full, StreamBody};

use super::likeness::Likeness;
use super::metrics::{Metrics, RunMetrics};
use super::sniff::Peeked;
use super::upstream::{Refusal, Upstreams};
use super::{Options, headers};
use crate::Excerpt;
use crate::client::body::Coding;
use crate::client::format_of;
use crate::codec::{Format, Loss};
use crate::contract::to_legacy_resume_with_prefix;
use crate::event::EventType;
use crate::http::headers::content_codings;
use crate::http::media;
use crate::http::wake::when_woken;
use crate::resume::headers::{inherit, named_format, remove_body_headers};
use crate::resume::relay::response::RelaySlot;
use crate::resume::relay::{Mode, Policy, Relay, Relayed, RunIds, STORED};
use crate::resume::request::{Envelope, LONGEST_ID, check_id, may_be_a_run};
use crate::resume::{Body, Unanswered, cors};
use crate::server::request::{parse, read_body, scan};
use crate::server::{Problem, Responder, Shutdown};

/// How long the head of an answer waits for its first event, where only that shows the protocol.
const FIRST_EVENT_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Proxy {
    pub(super) upstreams: Upstreams,
    pub(super) options: Options,
    pub(super) metrics: Arc<Metrics>,
}

/// What is kept of a request that may be a run, until the upstream has answered it.
struct Requested {
    ids: RunIds,
    /// The format that the client is to get, or `None` for whichever the upstream sends.
    format: Option<Format>,
    /// Present if the run is to be stored, and not sent to the client from here.
    slot: Option<RelaySlot>,
    responder: Responder,
    shutdown: Shutdown,
    time: Instant,
}

impl Proxy {
    pub(super) async fn answer(&self, request: Request<Body>) -> Response<Body> {
        let method = request.method().clone();
        // The query is never logged, since it may hold a credential.
        let path = (self.options.request_log).then(|| Excerpt::new(request.uri().path()));
        let of_cors = [
            ORIGIN,
            ACCESS_CONTROL_REQUEST_METHOD,
            ACCESS_CONTROL_REQUEST_HEADERS,
        ];
        let asked: HeaderMap = (request.headers().iter())
            .filter(|(name, _)| of_cors.contains(name))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        // A store has found that this is a run, whatever its media type.
        let is_stored = request.extensions().get::<RelaySlot>().is_some();
        let response = match is_stored || may_be_a_run(&request) {
            true => self.post(request).await,
            false => self.pass(request).await,
        };
        let mut response = response.unwrap_or_else(|refusal| refuse(refusal, &asked));
        let is_down = matches!(response.status().as_u16(), 502..=504) && asked.contains_key(ORIGIN);
        if is_down {
            add_cors_for_outage(&mut response, &method, &asked);
        }
        if let Some(path) = path {
            tracing::info!(%method, path = path.as_str(), status = response.status().as_u16(), "answered");
        }
        response
    }

    async fn pass(&self, request: Request<Body>) -> Result<Response<Body>, Refusal> {
        Ok(self.upstreams.send(request).await?.map(Body::new))
    }

    async fn post(&self, request: Request<Body>) -> Result<Response<Body>, Refusal> {
        let whole = |body: Bytes| Body::new(Full::new(body));
        let mut request = read_body(request, &self.options.server).await?;
        let envelope = scan(request.body(), |body| Some(Envelope::read(body))).await;
        let envelope = envelope.unwrap_or_default();
        for id in envelope.ids.thread_id.iter().chain(&envelope.ids.run_id) {
            check_id(id, LONGEST_ID)?;
        }
        let (likeness, named) = (Likeness::of(&envelope), named_format(request.headers()));
        let names_protobuf = named.is_some_and(Format::is_frames);
        // Only a client of AG-UI names its protobuf, and a transparent relay does no harm by looking.
        let least = match (names_protobuf, self.options.policy().mode) {
            (true, _) => Likeness::None,
            (_, Mode::Transparent) => Likeness::Unlikely,
            (_, Mode::Strict) => Likeness::Possible,
        };
        if likeness < least {
            return self.pass(request.map(whole)).await;
        }

        let responder = Responder::negotiate(&request, &self.options.server);
        let requested = Requested {
            ids: envelope.ids,
            format: match self.options.policy().mode {
                Mode::Strict => Some(responder.format()),
                Mode::Transparent => named,
            },
            slot: request.extensions_mut().remove(),
            responder,
            time: Instant::now(),
            shutdown: Shutdown::of(request.extensions()),
        };
        if likeness >= Likeness::Likely || (likeness == Likeness::Possible && names_protobuf) {
            self.adapt_run(&mut request, requested.format).await?;
        }
        let (mut head, body) = self.upstreams.send(request.map(whole)).await?.into_parts();
        let (mut body, status) = (Peeked::new(body), head.status);
        let has_content = status.is_success()
            && ![StatusCode::NO_CONTENT, StatusCode::RESET_CONTENT].contains(&status);
        let has_run_id = likeness >= Likeness::Likely && requested.ids.run_id.is_some();
        let format = match format_of(&head.headers) {
            _ if !has_content => None,
            None if has_run_id => (body.is_sse().await == Some(true)).then_some(Format::Sse),
            label => label,
        };
        // The store's reader gets the format that the label names, unless it has named one itself.
        if format.is_some_and(Format::is_frames)
            && requested.slot.is_some()
            && requested.format.is_none()
            && body.is_sse().await == Some(true)
        {
            (head.headers).insert(CONTENT_TYPE, HeaderValue::from_static(media::SSE));
        }
        if format == Some(Format::Sse)
            && !self
                .is_run(likeness, names_protobuf, &head, &mut body)
                .await
        {
            return Ok(unchanged(head, body));
        }
        match format {
            Some(format) => return self.relay(requested, format, head, body),
            None if has_run_id => warn_of_no_stream(status),
            None => {}
        }
        Ok(unchanged(head, body))
    }

    /// Whether a stream of SSE is AG-UI. Unless the request shows that, its first event does. If that
    /// is late or compressed, the request has to do.
    async fn is_run(
        &self,
        likeness: Likeness,
        names_protobuf: bool,
        head: &Parts,
        body: &mut Peeked,
    ) -> bool {
        // Other protocols have types such as `CUSTOM` too, and a strict relay would end their streams.
        let is_doubtful = likeness < Likeness::Likely
            && !names_protobuf
            && self.options.policy().mode == Mode::Strict;
        let may_begin =
            |it| !is_doubtful || matches!(it, EventType::RunStarted | EventType::RunError);
        let mut answer = None;
        if likeness < Likeness::Certain && content_codings(&head.headers).is_empty() {
            let first = tokio::time::timeout(FIRST_EVENT_TIMEOUT, body.has_event_first(may_begin));
            answer = first.await.ok().flatten();
        }
        answer.unwrap_or(likeness >= Likeness::Likely)
    }

    /// Asks for an answer that the gateway can read. This is the one place that changes a body.
    async fn adapt_run(
        &self,
        request: &mut Request<Bytes>,
        format: Option<Format>,
    ) -> Result<(), Problem> {
        match format {
            // An agent that wrote the standard binding itself might refuse what we are to round.
            Some(Format::Frames) if self.options.server.loss == Loss::Allow => {
                (request.headers_mut()).insert(ACCEPT, HeaderValue::from_static(media::SSE));
            }
            Some(_) => headers::accept_sse(request.headers_mut()),
            None => {}
        }
        headers::accept_only_gzip(request.headers_mut());
        let limits = self.options.server.limits;
        if self.options.legacy_interrupts {
            let translate = move |body: &[u8]| {
                to_legacy_resume_with_prefix(body, Policy::LEGACY_ID_PREFIX, &limits)
            };
            let parsed = parse(request.body(), &self.options.server, translate).await?;
            if let Some(body) = parsed.output {
                remove_body_headers(request.headers_mut());
                *request.body_mut() = parsed.claim.keep(body);
            }
        }
        Ok(())
    }

    /// Answers with the events of an upstream's stream, which is labelled as `format`.
    fn relay(
        &self,
        requested: Requested,
        format: Format,
        mut head: Parts,
        body: Peeked,
    ) -> Result<Response<Body>, Refusal> {
        let policy = self.options.policy();
        let is_transparent = policy.mode == Mode::Transparent;
        if is_transparent && Coding::of(&head.headers).is_err() {
            return Ok(unchanged(head, body));
        }
        let run_id = Excerpt::new(requested.ids.run_id.as_deref().unwrap_or(""));
        let is_stored = requested.slot.is_some();
        let wanted = is_stored.then_some(STORED).or(requested.format);
        let relay = Relay::new(policy, requested.ids, format, wanted);
        let body = StreamBody::new(body.into_frames());
        let mut relayed = Relayed::of_body(&head, body, relay).map_err(|error| {
            tracing::warn!("the upstream's answer is unreadable: {error}");
            Refusal::Sent(Problem::new(StatusCode::BAD_GATEWAY, error.to_string()))
        })?;
        let (metrics, is_logged) = (self.metrics.clone(), self.options.request_log);
        let metrics = RunMetrics::start(metrics, run_id, requested.time, is_stored, is_logged);
        relayed.observer = Some(Box::new(metrics));
        relayed.shutdown = Some(Box::pin(when_woken(Box::pin(requested.shutdown.begun()))));
        if let Some(RelaySlot(slot)) = requested.slot {
            *slot.lock().unwrap_or_else(PoisonError::into_inner) = Some(relayed);
            return Ok(Response::from_parts(head, Body::default()));
        }

        let mut responder = requested.responder;
        responder.format = requested.format.unwrap_or(format);
        let (mut ours, body) = responder.respond(relayed).into_parts();
        let is_as_sent = requested
            .format
            .is_none_or(|it| it == Format::Sse && it == format);
        if is_transparent && is_as_sent {
            ours.headers.remove(CONTENT_TYPE);
        } else {
            head.status = ours.status;
        }
        inherit(&mut ours.headers, head.headers);
        head.headers = ours.headers;
        Ok(Response::from_parts(head, Body::new(body)))
    }
}

fn unchanged(mut head: Parts, body: Peeked) -> Response<Body> {
    // A proxy between us and the agent gives these when the agent may have acted. 520 and 524 are
    // Cloudflare's own for the same two faults.
    if matches!(head.status.as_u16(), 502 | 504 | 520 | 524) {
        head.extensions.insert(Unanswered::default());
    }
    Response::from_parts(head, Body::new(StreamBody::new(body.into_frames())))
}

fn warn_of_no_stream(status: StatusCode) {
    let message = match status {
        _ if status.is_redirection() => {
            "the upstream redirected a run; check the path's last slash"
        }
        _ if status.is_success() => "passed on an answer to a run that is not an event stream",
        _ => return,
    };
    tracing::warn!(status = status.as_u16(), "{message}");
}

/// With the agent down, nobody sends its CORS headers, and a page would see only a network error.
/// These answers hold none of its events, so any page may read them, without credentials.
fn add_cors_for_outage(response: &mut Response<Body>, method: &Method, asked: &HeaderMap) {
    if let (&Method::OPTIONS, Some(wanted)) = (method, asked.get(ACCESS_CONTROL_REQUEST_METHOD)) {
        *response = cors::preflight(asked);
        let headers = response.headers_mut();
        cors::allow_anyone(asked, headers);
        headers.insert(http::header::ACCESS_CONTROL_MAX_AGE, 0.into());
        headers.insert(ACCESS_CONTROL_ALLOW_METHODS, wanted.clone());
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    } else if response.extensions().get::<Unanswered>().is_some() {
        let allowed = response.headers_mut().entry(ACCESS_CONTROL_ALLOW_ORIGIN);
        allowed.or_insert(HeaderValue::from_static("*"));
    }
}

fn refuse(refusal: Refusal, asked: &HeaderMap) -> Response<Body> {
    match refusal {
        Refusal::Unsent(problem) => cors::refuse(problem, asked),
        Refusal::Sent(problem) => {
            let mut response = cors::refuse(problem, asked);
            response.extensions_mut().insert(Unanswered::default());
            response
        }
    }
}
