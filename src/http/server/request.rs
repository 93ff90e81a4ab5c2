//! Reads the request that starts a run, or refuses it.

use std::pin::Pin;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use http::header::EXPECT;
use http::request::Parts;
use http::{Method, Request, StatusCode};
use http_body_util::BodyExt;
use tokio::task::coop::{consume_budget, cooperative};
use tokio::time::timeout;

use super::log::WarningLog;
use super::{Options, Problem};
use crate::event::RunAgentInput;
use crate::http::{headers, media};
use crate::{Diagnostics, Error, ErrorKind, Limit, Limits, pipeline};

/// The request that started a run: its body is the input.
pub type RunRequest = Request<RunAgentInput<'static>>;

/// A larger body takes milliseconds to parse, which other connections should not wait for.
const PARSED_IN_PLACE: usize = 256 << 10;

/// How long the rest of a refused body is read. Closing on unread bytes resets the connection,
/// and a client that is still sending would never see why.
const LINGER: Duration = Duration::from_secs(2);

/// Checks a request's method and media type, and reads its body as a run's input.
///
/// Unknown members are stripped and retired shapes translated, each with a logged warning.
/// [`Problem`] and [`Responder`](super::Responder) have examples.
pub async fn read_input<B>(request: Request<B>, options: &Options) -> Result<RunRequest, Problem>
where
    B: http_body::Body + Send + 'static,
{
    let (head, body) = request.into_parts();
    if let Err(problem) = check_head(&head) {
        discard_unread(&head, body);
        return Err(problem);
    }
    let request = read_body(Request::from_parts(head, body), options).await?;
    let ((head, body), limits) = (request.into_parts(), options.limits);
    let input = scan(&body, move |body| Some(parse(body, &limits))).await;
    let stopped = || Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the input was not read");
    Ok(Request::from_parts(head, input.ok_or_else(stopped)??))
}

/// Gathers a request's body as it is, within the size limit and the request timeout.
pub(crate) async fn read_body<B>(
    request: Request<B>,
    options: &Options,
) -> Result<Request<Bytes>, Problem>
where
    B: http_body::Body + Send + 'static,
{
    let (head, body) = request.into_parts();
    let max = options.limits.max_event_size();
    let time_limit = options.request_timeout.unwrap_or(Duration::MAX);
    if body.size_hint().lower() > max as u64 {
        discard_unread(&head, body);
        return Err(too_large(max));
    }
    let mut body = Box::pin(body);
    match timeout(time_limit, gather(&mut body, max)).await {
        Ok(Ok(bytes)) => Ok(Request::from_parts(head, bytes)),
        Ok(Err(problem)) => {
            discard(body);
            Err(problem)
        }
        Err(_) => Err(Problem::new(
            StatusCode::REQUEST_TIMEOUT,
            format!("the body did not arrive within {time_limit:?}"),
        )),
    }
}

/// Runs `work` on a body, on another thread if it is large. `None` if the runtime is shutting down.
pub(crate) async fn scan<T: Send + 'static>(
    body: &Bytes,
    work: impl FnOnce(&[u8]) -> Option<T> + Send + 'static,
) -> Option<T> {
    if body.len() <= PARSED_IN_PLACE {
        return work(body);
    }
    let (body, span) = (body.clone(), tracing::Span::current());
    let scanned = tokio::task::spawn_blocking(move || span.in_scope(|| work(&body)));
    scanned.await.ok()?
}

fn check_head(head: &Parts) -> Result<(), Problem> {
    if head.method != Method::POST {
        let detail = "a run starts with a POST of its RunAgentInput";
        return Err(Problem::new(StatusCode::METHOD_NOT_ALLOWED, detail));
    }
    let is_utf8 = |name: &str| ["utf-8", "utf8"].contains(&&*name.to_ascii_lowercase());
    // A browser takes `text/plain;a=b, application/json` for plain text, and sends no preflight.
    let mut types = headers::elements(&head.headers, http::header::CONTENT_TYPE);
    let json = types
        .next()
        .filter(|it| it.name() == media::JSON && types.all(|it| it.name() == media::JSON));
    let detail = match json {
        None => "`Content-Type` must be application/json, on both bindings",
        Some(json) if !json.parameter("charset").is_none_or(is_utf8) => {
            "the charset of `Content-Type` must be UTF-8"
        }
        _ if !headers::content_codings(&head.headers).is_empty() => {
            "a request must have no `Content-Encoding`"
        }
        _ => return Ok(()),
    };
    Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail))
}

async fn gather<B: http_body::Body>(body: &mut Pin<Box<B>>, max: usize) -> Result<Bytes, Problem> {
    let mut bytes = Vec::new();
    // The timeout can end only a body that yields now and then.
    while let Some(frame) = cooperative(body.frame()).await {
        let broken = |_| Problem::new(StatusCode::BAD_REQUEST, "the body broke off");
        if let Ok(data) = frame.map_err(broken)?.into_data() {
            if data.remaining() > max - bytes.len() {
                return Err(too_large(max));
            }
            bytes.put(data);
        }
    }
    Ok(bytes.into())
}

fn too_large(max: usize) -> Problem {
    let detail = format!("the body is over the limit of {max} bytes");
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
}

/// A first read would invite a client that waits for `100 Continue` to send it all.
fn discard_unread<B: http_body::Body + Send + 'static>(head: &Parts, body: B) {
    if !head.headers.contains_key(EXPECT) {
        discard(Box::pin(body));
    }
}

fn discard<B: http_body::Body + Send + 'static>(mut body: Pin<Box<B>>) {
    if !body.is_end_stream() {
        tokio::spawn(timeout(LINGER, async move {
            while body.frame().await.is_some_and(|frame| frame.is_ok()) {
                consume_budget().await;
            }
        }));
    }
}

fn parse(body: &[u8], limits: &Limits) -> Result<RunAgentInput<'static>, Problem> {
    if body.is_empty() {
        let detail = "the body is empty; send a run's input as JSON";
        return Err(Problem::new(StatusCode::BAD_REQUEST, detail));
    }
    let mut diagnostics = Diagnostics::new();
    let input = pipeline::accept_input(body, limits, &mut diagnostics).map_err(refusal)?;
    WarningLog::new("run input", None).drain(&mut diagnostics);
    Ok(input)
}

fn refusal(error: Error) -> Problem {
    let status = match error.kind() {
        ErrorKind::LimitExceeded { limit, .. } if *limit != Limit::Depth => {
            StatusCode::PAYLOAD_TOO_LARGE
        }
        _ => StatusCode::BAD_REQUEST,
    };
    let problem = Problem::new(status, error.to_string());
    match (error.kind(), error.path()) {
        (ErrorKind::MissingMember { member: name, .. }, path)
            if !path.ends_with(&format!("/{name}")) =>
        {
            problem.with_pointer(format!("{path}/{name}"))
        }
        (_, "") => problem,
        (_, path) => problem.with_pointer(path),
    }
}
