//! Passes each request to the upstream, and gives the answer to a run to a relay.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::TryStreamExt;
use http::header::{
    ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_REQUEST_HEADERS, ACCESS_CONTROL_REQUEST_METHOD,
    CACHE_CONTROL, CONTENT_TYPE, ORIGIN,
};
use http::response::Parts;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{Full, StreamBody};

use super::metrics::{Metrics, RunMetrics};
use super::sniff::Peeked;
use super::upstream::{Refusal, Upstream};
use super::{Options, headers};
use crate::Excerpt;
use crate::client::{Coding, Source, format_of};
use crate::codec::Format;
use crate::contract::to_legacy_resume;
use crate::http::headers::{content_codings, inherit, named_format, remove_those_of_the_bytes};
use crate::http::relayed::Relayed;
use crate::relay::{Encoding, Mode, Relay, RunIds};
use crate::resume::request::{Envelope, may_be_a_run, scan};
use crate::resume::{Body, Unanswered, cors};
use crate::server::{Problem, Responder, Shutdown, read_body};

pub(super) struct Proxy {
    pub(super) upstream: Upstream,
    pub(super) options: Options,
    pub(super) metrics: Arc<Metrics>,
}

/// What is kept of a request that may be a run, until the upstream has answered it.
struct Requested {
    ids: RunIds,
    /// The format that the client is to get, or `None` for whichever the upstream sends.
    format: Option<Format>,
    responder: Responder,
    shutdown: Shutdown,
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
        let asked = request
            .headers()
            .iter()
            .filter(|(name, _)| of_cors.contains(name));
        let asked: HeaderMap = asked
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        let response = match may_be_a_run(&request) {
            true => self.post(request).await,
            false => self.pass(request).await,
        };
        let response = response.unwrap_or_else(|refusal| refuse(refusal, &method, &asked));
        if let Some(path) = path {
            tracing::info!(%method, %path, status = response.status().as_u16(), "answered");
        }
        response
    }

    async fn pass(&self, request: Request<Body>) -> Result<Response<Body>, Refusal> {
        Ok(self.upstream.send(request).await?.map(Body::new))
    }

    async fn post(&self, request: Request<Body>) -> Result<Response<Body>, Refusal> {
        let whole = |body: Bytes| Body::new(Full::new(body));
        let mut request = read_body(request, &self.options.server).await?;
        let envelope = scan(request.body(), |body| Some(Envelope::read(body))).await;
        let (envelope, named) = (
            envelope.unwrap_or_default(),
            named_format(request.headers()),
        );
        let is_run = envelope.is_run();
        // Only a client of AG-UI names its protobuf, so that one may have wrapped its input.
        if !is_run && named != Some(Format::Frames) {
            return self.pass(request.map(whole)).await;
        }

        let responder = Responder::negotiate(&request, &self.options.server);
        let requested = Requested {
            ids: envelope.ids,
            format: match self.options.policy().mode {
                Mode::Enforce => Some(responder.format()),
                Mode::Observe => named,
            },
            responder,
            shutdown: Shutdown::of(request.extensions()),
        };
        if is_run {
            self.adapt_run(&mut request, requested.format).await;
        }
        let (head, body) = self.upstream.send(request.map(whole)).await?.into_parts();
        let (mut body, status) = (Peeked::new(body), head.status);
        let has_content = status.is_success()
            && ![StatusCode::NO_CONTENT, StatusCode::RESET_CONTENT].contains(&status);
        let has_run_id = is_run && requested.ids.run_id.is_some();
        let format = match format_of(&head.headers) {
            _ if !has_content => None,
            None if has_run_id => body.is_sse().await.then_some(Format::Sse),
            Some(label) if !is_run => {
                let is_plain_sse = content_codings(&head.headers).is_empty() && body.is_sse().await;
                (is_plain_sse && body.starts_a_run().await).then_some(label)
            }
            label => label,
        };
        match format {
            Some(format) => return self.relay(requested, format, head, body),
            None if has_run_id => warn_of_no_stream(status),
            None => {}
        }
        Ok(unchanged(head, body))
    }

    /// Asks for an answer that the gateway can read. This is the one place that changes a body.
    async fn adapt_run(&self, request: &mut Request<Bytes>, format: Option<Format>) {
        if format.is_some() {
            headers::accept_sse(request.headers_mut());
        }
        headers::accept_only_gzip(request.headers_mut());
        let limits = self.options.server.limits;
        if self.options.legacy_interrupts
            && let Some(body) =
                scan(request.body(), move |body| to_legacy_resume(body, &limits)).await
        {
            remove_those_of_the_bytes(request.headers_mut());
            *request.body_mut() = body.into();
        }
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
        let is_transparent = policy.mode == Mode::Observe;
        let mut source = match Coding::of(&head.headers) {
            Ok(coding) => {
                let data = body
                    .into_frames()
                    .map_ok(|frame| frame.into_data().unwrap_or_default());
                Source::new(data, coding)
            }
            Err(_) if is_transparent => return Ok(unchanged(head, body)),
            Err(error) => {
                tracing::warn!("the upstream's answer is unreadable: {error}");
                return Err(Refusal::Sent(Problem::new(
                    StatusCode::BAD_GATEWAY,
                    error.to_string(),
                )));
            }
        };
        if is_transparent {
            source.allow_html();
        }
        let run_id = requested.ids.run_id.as_deref().unwrap_or("");
        let metrics = RunMetrics::start(self.metrics.clone(), run_id, self.options.request_log);
        let relay = Relay::new(
            policy,
            requested.ids,
            format,
            requested.format.map(Encoding::of),
        );
        let relayed = Relayed::new(source, relay, None).watched(&requested.shutdown, metrics);
        let responder = requested
            .responder
            .with_format(requested.format.unwrap_or(format));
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
            "the upstream redirected a run, perhaps past the gateway; check the path's last slash"
        }
        _ if status.is_success() => "passed on an answer to a run that is not an event stream",
        _ => return,
    };
    tracing::warn!(status = status.as_u16(), "{message}");
}

/// Our own answer holds none of the upstream's events, so any page may read it, without credentials.
fn refuse(refusal: Refusal, method: &Method, asked: &HeaderMap) -> Response<Body> {
    // If the preflight failed, the page would see a network error and never the refusal to come.
    if let (&Method::OPTIONS, Some(wanted)) = (method, asked.get(ACCESS_CONTROL_REQUEST_METHOD))
        && asked.contains_key(ORIGIN)
    {
        let mut response = cors::preflight(asked, None);
        let headers = response.headers_mut();
        headers.insert(ACCESS_CONTROL_ALLOW_METHODS, wanted.clone());
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        return response;
    }
    match refusal {
        Refusal::Unsent(problem) => cors::refuse(problem, asked),
        Refusal::Sent(problem) => {
            let mut response = cors::refuse(problem, asked);
            response.extensions_mut().insert(Unanswered::default());
            response
        }
    }
}
