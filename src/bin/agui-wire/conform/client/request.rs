//! What a client sends, and the checks of that.

use agui_wire::codec::Format;
use agui_wire::pipeline::accept_input;
use agui_wire::server::{Options, Responder, read_input};
use agui_wire::{Diagnostics, Limits, WarningKind};
use http::HeaderName;
use http::header::{ACCEPT, ACCEPT_ENCODING};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use serde_json::Value;

use super::rules;
use crate::conform::suite::Rule;
use crate::escape::shorten;
use crate::media;

/// A check's id and rule, and what finds its fault.
pub type RequestCheck = (&'static str, Rule, fn(&Request) -> Option<String>);

pub const CHECKS: [RequestCheck; 5] = [
    ("request/input", rules::POSTS_INPUT, |it| it.refusal.clone()),
    ("request/accept", rules::ACCEPTS_SSE, accept_fault),
    ("request/version", rules::DECLARES_VERSION, version_fault),
    ("request/nulls", rules::OMITS_NULLS, null_fault),
    ("request/members", rules::CLEANS_INPUT, member_fault),
];

pub struct Request {
    pub accept: String,
    pub admits_protobuf: bool,
    pub admits_gzip: bool,
    pub has_last_event_id: bool,
    /// The body, or null if that is not JSON.
    pub input: Value,
    /// Why a server would refuse it.
    refusal: Option<String>,
    /// What a server would mend in it.
    mended: Diagnostics,
}

impl Request {
    pub async fn read(request: http::Request<Incoming>, limits: Limits) -> Self {
        let (head, body) = request.into_parts();
        let header = |name: HeaderName| {
            let values = head.headers.get_all(name).iter();
            let values = values.map(|value| String::from_utf8_lossy(value.as_bytes()));
            values.collect::<Vec<_>>().join(", ")
        };
        let accept = header(ACCEPT);
        let admits_gzip = media::lists(&header(ACCEPT_ENCODING), "gzip");
        let has_last_event_id = head.headers.contains_key("last-event-id");
        let options = Options::default().with_limits(limits);
        // The cases are in the standard binding, so it does not count that a client names ours.
        let ranges = accept.split(',');
        let standard = ranges.filter(|range| !media::is(range, media::EXACT_PROTOBUF));
        let standard = http::Request::builder().header(ACCEPT, Vec::from_iter(standard).join(","));
        let admits_protobuf = (standard.body(()).ok())
            .is_some_and(|it| Responder::negotiate(&it, &options).format() == Format::Frames);

        let (body, refusal) = match Limited::new(body, limits.max_event_size()).collect().await {
            Ok(body) => {
                let body = body.to_bytes();
                let request = http::Request::from_parts(head, Full::new(body.clone()));
                let problem = read_input(request, &options).await.err();
                (body, problem.map(|it| it.detail().into()))
            }
            Err(error) => (
                Default::default(),
                Some(format!("its body cannot be read: {error}")),
            ),
        };
        let mut mended = Diagnostics::new();
        // `refusal` says why this fails.
        let _ = accept_input(&body, &limits, &mut mended);
        Self {
            accept,
            admits_protobuf,
            admits_gzip,
            has_last_event_id,
            input: serde_json::from_slice(&body).unwrap_or_default(),
            refusal,
            mended,
        }
    }

    pub fn is_valid(&self) -> bool {
        self.refusal.is_none()
    }

    /// Where a server would mend it in this way.
    fn paths(&self, is_meant: fn(&WarningKind) -> bool) -> Option<String> {
        let warnings = self.mended.warnings().iter();
        let paths = warnings
            .filter(|it| is_meant(it.kind()))
            .map(|it| it.path());
        Some(shorten(&Vec::from_iter(paths).join(", "), 200)).filter(|it| !it.is_empty())
    }
}

fn accept_fault(request: &Request) -> Option<String> {
    match &*request.accept {
        accept if media::lists(accept, media::SSE) => None,
        "" => Some("it sent no `Accept`".into()),
        accept => Some(format!("it sent `Accept: {}`", shorten(accept, 200))),
    }
}

fn version_fault(request: &Request) -> Option<String> {
    let version = &request.input["protocolVersion"];
    if version.is_null() {
        let fault = "its input has no `protocolVersion`, which marks a client from before 1.0";
        return request.is_valid().then(|| fault.into());
    }
    request.paths(|kind| matches!(kind, WarningKind::UnreadableVersion { .. }))?;
    let version = shorten(&version.to_string(), 80);
    Some(format!(
        "its `protocolVersion` is {version}, and not of the form \"1.0\""
    ))
}

fn null_fault(request: &Request) -> Option<String> {
    let paths = request.paths(|kind| matches!(kind, WarningKind::NullOptional))?;
    Some(format!("its input has null at {paths}"))
}

fn member_fault(request: &Request) -> Option<String> {
    let mut messages = request.input["messages"].as_array()?.iter();
    if messages.any(|message| message["role"] == "activity") {
        return Some("its input has an activity message, which is only for the client".into());
    }
    // A newer client may well know members that we do not.
    if request
        .paths(|kind| matches!(kind, WarningKind::NewerVersion { .. }))
        .is_some()
    {
        return None;
    }
    let paths = request.paths(|kind| matches!(kind, WarningKind::UnknownMember { .. }))?;
    Some(format!(
        "its input has unknown members at {paths}; names are camelCase"
    ))
}
