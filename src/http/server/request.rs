//! Reads the request that starts a run, or refuses it.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use http::header::EXPECT;
use http::request::Parts;
use http::{Method, Request, StatusCode};
use http_body_util::BodyExt;
use tokio::task::coop::{consume_budget, poll_proceed};
use tokio::time::timeout;

use super::inflight::{Claim, Holder, Stage};
use super::log::WarningLog;
use super::{Options, Problem};
use crate::event::RunAgentInput;
use crate::http::{headers, media};
use crate::{Diagnostics, Error, ErrorKind, Limit, Limits, pipeline};

/// The request that started a run: its body is the input.
pub type RunRequest = Request<RunAgentInput<'static>>;

/// A larger body takes milliseconds to parse, which other connections should not wait for.
const PARSED_IN_PLACE: usize = 256 << 10;

/// A parser may hold a text as a tree, as typed values, and in an output that is growing.
const PARSER_COPIES: usize = 4;

/// What each JSON value takes beyond its text: in a parser, and in the input that an agent gets.
const PARSER_BYTES_PER_VALUE: usize = 200;
const INPUT_BYTES_PER_VALUE: usize = 64;

/// How long the rest of a refused body is read. Closing on unread bytes resets the connection,
/// and a client that is still sending would never see why.
const LINGER: Duration = Duration::from_secs(2);

/// Checks a request's method and media type, and reads its body as a run's input.
///
/// Unknown members are stripped and retired shapes translated, each with a logged warning. A message
/// with an unknown `role` is stripped whole, and so is a `resume` entry with an unknown `status`. The
/// input counts as [in flight](super#bodies-in-flight) until the extensions of the request are
/// dropped. [`Problem`] and [`Responder`](super::Responder) have examples.
///
/// | Status of a refusal | Cause |
/// |---|---|
/// | 400 | The body is not a `RunAgentInput` |
/// | 405 | The method is not POST |
/// | 408 | The body came too slowly |
/// | 413 | The body is too large |
/// | 415 | The body is not uncompressed JSON |
/// | 503 | Too many bodies are in flight |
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
    let ((mut head, body), limits) = (request.into_parts(), options.limits);
    let parsed = parse(&body, options, move |body| input_of(body, &limits)).await?;
    let (input, size) = (parsed.output?, body.len());
    let size = size.saturating_add(parsed.values.saturating_mul(INPUT_BYTES_PER_VALUE));
    head.extensions.insert(Arc::new(parsed.claim.settle(size)));
    Ok(Request::from_parts(head, input))
}

/// In a request's extensions, this names a body that is in flight already. An inner service then
/// neither copies it nor counts it again, unless a layer in between has replaced it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Counted {
    address: usize,
    len: usize,
}

impl Counted {
    pub(crate) fn of(body: &[u8]) -> Self {
        let (address, len) = (body.as_ptr().addr(), body.len());
        Self { address, len }
    }
}

/// Gathers a request's body as it is, within the size limit and the request timeout. It counts as
/// in flight until its last clone is dropped.
///
/// ```
/// use agui_wire::Limits;
/// use agui_wire::server::{Options, read_body};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let options = Options::default().with_limits(Limits::DEFAULT.with_max_event_size(4));
/// let read = |body: &str| read_body(http::Request::new(body.to_owned()), &options);
/// assert_eq!(read("four").await.unwrap().body(), "four");
/// assert_eq!(read("seven").await.unwrap_err().status(), 413);
/// # }
/// ```
pub async fn read_body<B>(request: Request<B>, options: &Options) -> Result<Request<Bytes>, Problem>
where
    B: http_body::Body + Send + 'static,
{
    let (mut head, body) = request.into_parts();
    let max = options.limits.max_event_size();
    let time_limit = options.request_timeout.unwrap_or(Duration::MAX);
    if body.size_hint().lower() > max as u64 {
        discard_unread(&head, body);
        return Err(too_large(max));
    }
    let mut body = Box::pin(body);
    let counted = head.extensions.get().copied();
    let claim = options.inflight.claim_for(Holder::of(&head.extensions));
    match timeout(time_limit, gather(&mut body, counted, claim, options)).await {
        Ok(Ok(bytes)) => {
            head.extensions.insert(Counted::of(&bytes));
            Ok(Request::from_parts(head, bytes))
        }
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
/// Work that builds a tree or a copy goes through [`parse`].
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

pub(crate) struct Parsed<T> {
    pub(crate) output: T,
    /// Others may be waiting for this. So drop it, or settle it at the size of the output, at once.
    pub(crate) claim: Claim,
    /// About how many JSON values a large body has.
    values: usize,
}

/// Like [`scan`], for work whose memory can be many times the body's. It waits until that much is free.
pub(crate) async fn parse<T: Send + 'static>(
    body: &Bytes,
    options: &Options,
    work: impl FnOnce(&[u8]) -> T + Send + 'static,
) -> Result<Parsed<T>, Problem> {
    let stopped = || Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the input was not read");
    let (mut claim, mut values) = (options.inflight.claim(), 0);
    // The number of the runtime's threads bounds how many small bodies are parsed at once.
    if body.len() > PARSED_IN_PLACE {
        values = (scan(body, |body| Some(count_values(body))).await).ok_or_else(stopped)?;
        let bytes = (body.len().saturating_mul(PARSER_COPIES))
            .saturating_add(values.saturating_mul(PARSER_BYTES_PER_VALUE))
            .min(options.inflight.largest_claim().saturating_sub(body.len()));
        poll_fn(|cx| claim.poll_hold(cx, bytes, Stage::Parsing)).await?;
    }
    // The claim goes with the work, which does not stop when the client hangs up.
    let parsed = scan(body, move |body| {
        let output = work(body);
        Some(Parsed {
            output,
            claim,
            values,
        })
    });
    parsed.await.ok_or_else(stopped)
}

/// Each value but the first follows a comma or an opening bracket that is outside any string.
fn count_values(mut json: &[u8]) -> usize {
    let mut values = 1;
    while let [byte, rest @ ..] = json {
        json = rest;
        match byte {
            b',' | b'[' | b'{' => values += 1,
            b'"' => loop {
                let Some(at) = memchr::memchr2(b'"', b'\\', json) else {
                    return values;
                };
                let is_escape = json[at] == b'\\';
                json = json.get(at + 1 + usize::from(is_escape)..).unwrap_or(&[]);
                if !is_escape {
                    break;
                }
            },
            _ => {}
        }
    }
    values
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

async fn gather<B: http_body::Body>(
    body: &mut Pin<Box<B>>,
    counted: Option<Counted>,
    mut claim: Claim,
    options: &Options,
) -> Result<Bytes, Problem> {
    let max = options.limits.max_event_size();
    let declared = body.size_hint().upper().and_then(|it| it.try_into().ok());
    let mut bytes = Vec::new();
    let as_it_came = poll_fn(|cx| {
        loop {
            ready!(claim.poll_hold(cx, bytes.capacity(), Stage::Arriving))?;
            // The timeout can end only a body that yields now and then.
            let budget = ready!(poll_proceed(cx));
            let Some(frame) = ready!(body.as_mut().poll_frame(cx)) else {
                return Poll::Ready(Ok(None));
            };
            budget.made_progress();
            let broken = |_| Problem::new(StatusCode::BAD_REQUEST, "the body broke off");
            let Ok(mut data) = frame.map_err(broken)?.into_data() else {
                continue;
            };
            let len = bytes.len().saturating_add(data.remaining());
            if len > max {
                return Poll::Ready(Err(too_large(max)));
            }
            if counted == Some(Counted::of(data.chunk()))
                && bytes.is_empty()
                && body.is_end_stream()
            {
                return Poll::Ready(Ok(Some(data.copy_to_bytes(len))));
            }
            if len > bytes.capacity() {
                bytes.reserve_exact(capacity_for(len, declared).min(max) - bytes.len());
            }
            bytes.put(data);
        }
    });
    Ok(as_it_came.await?.unwrap_or_else(|| {
        bytes.shrink_to_fit();
        claim.keep(bytes)
    }))
}

/// The size to which a buffer grows once `len` bytes have arrived. Each step leaves a block that the
/// allocator keeps for a while, so there are few. With doubling, those took more than the bodies.
fn capacity_for(len: usize, declared: Option<usize>) -> usize {
    match declared.filter(|&it| it >= len) {
        Some(declared) => declared.min(len.saturating_mul(64)),
        None => len.saturating_mul(4),
    }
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

pub(crate) fn discard<B: http_body::Body + Send + 'static>(mut body: Pin<Box<B>>) {
    if !body.is_end_stream() {
        tokio::spawn(timeout(LINGER, async move {
            while body.frame().await.is_some_and(|frame| frame.is_ok()) {
                consume_budget().await;
            }
        }));
    }
}

fn input_of(body: &[u8], limits: &Limits) -> Result<RunAgentInput<'static>, Problem> {
    if body.is_empty() {
        let detail = "the body is empty; send a run's input as JSON";
        return Err(Problem::new(StatusCode::BAD_REQUEST, detail));
    }
    let mut diagnostics = Diagnostics::new();
    let input = pipeline::accept_input(body, limits, &mut diagnostics).map_err(refusal)?;
    WarningLog::new("run input", None).drain(&mut diagnostics);
    Ok(input)
}

/// The status for an input that has this fault.
pub(crate) fn status_of(error: &Error) -> StatusCode {
    match error.kind() {
        ErrorKind::LimitExceeded { limit, .. } if *limit != Limit::Depth => {
            StatusCode::PAYLOAD_TOO_LARGE
        }
        _ => StatusCode::BAD_REQUEST,
    }
}

fn refusal(error: Error) -> Problem {
    let problem = Problem::new(status_of(&error), error.to_string());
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

#[cfg(test)]
mod tests {
    use super::count_values;

    #[test]
    fn values_are_counted_outside_strings_only() {
        assert_eq!(count_values(br#"{"a,[":[1,"\",{\\",2],"b":"\"#), 6);
    }
}
