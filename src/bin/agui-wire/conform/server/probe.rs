//! Sends one request to the server under test, and reads its response within the timeout.

use std::convert::Infallible;
use std::fmt;
use std::io::Write;
use std::rc::Rc;
use std::time::Duration;

use agui_wire::client::{self, Client, new_id};
use agui_wire::codec::Format;
use agui_wire::event::RunAgentInput;
use agui_wire::pipeline::{Thread, accept_input};
use agui_wire::{Diagnostics, Excerpt, Limits, retry_after};
use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use futures_util::{StreamExt, stream};
use http::header::{
    ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, LOCATION,
};
use http::{HeaderName, HeaderValue};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout_at};

use super::body::{Body, End, Reading, START_KEPT};
use super::budget::{self, Budget, Need};
use super::changes::{self, Change};
use super::notes::Topic;
use super::{Outcome, template};
use crate::conform::args::Args;
use crate::conform::suite::Finding;
use crate::escape::shorten;
use crate::failure::{Failure, Result};
use crate::media;

/// Long enough for a server to read one piece of a body before the next arrives.
const PAUSE: Duration = Duration::from_millis(100);

/// Gzip is inflated this much at a time, since it can grow a thousandfold.
const GZIP_STEP: usize = 1024;

/// How often one request waits for `Retry-After`.
const MAX_WAITS: usize = 3;

#[derive(Clone)]
pub struct Prober {
    client: Client,
    input: RunAgentInput<'static>,
    /// Whether each run gets a thread of its own, as it does without `--keep-thread`.
    has_new_threads: bool,
    budget: Rc<Budget>,
    max_waits: usize,
    host: String,
    timeout: Duration,
    limits: Limits,
    /// How many runs in a row have timed out, but for those of a search.
    timeouts: usize,
    /// Whether the server has been seen to leave a body open after its run.
    leaves_bodies_open: bool,
}

pub struct Request<'r> {
    pub accept: Option<&'static str>,
    /// The changes that `body` has, of which some say how to send it.
    pub changes: &'r [Change],
    pub body: String,
    pub purpose: Purpose,
    pub need: Need,
}

pub enum Purpose {
    /// The body is no valid input, so the response's head says all.
    Refusal,
    Run,
    /// A run that continues this thread, which holds more than an input does.
    Turn(Box<Thread>),
}

/// What came of a request.
pub struct Answer {
    /// `None` if no response came.
    pub status: Option<u16>,
    pub content_type: String,
    pub has_length: bool,
    pub is_compressed: bool,
    /// The `Retry-After` of a 429 or a 503.
    retry_after: Option<Duration>,
    /// How long the response's head took.
    pub wait: Duration,
    /// Why no response came, or what one says that is no stream.
    detail: String,
    /// The stream, if the status is a success and the body may be one.
    pub body: Option<Body>,
}

impl Prober {
    pub fn new(url: &str, args: &Args, limits: Limits) -> Result<Self> {
        let mut client = crate::request::http_client(url)?;
        for header in &args.headers {
            let (name, value) = crate::request::split_header(header)?;
            if [ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE]
                .iter()
                .any(|ours| ours == name)
            {
                return Err(Failure::usage(format_args!(
                    "the checks set `{name}` themselves, so leave it out of `-H`"
                )));
            }
            client = client.with_header(name, value)?;
        }
        let input = template::read(args, limits)?;
        let client = client.with_limits(limits).with_idle_timeout(None);
        let request = client.request(&input)?;
        Ok(Self {
            host: (request.uri().authority()).map_or(String::new(), ToString::to_string),
            client,
            input,
            has_new_threads: !args.keep_thread,
            budget: Budget::new().into(),
            max_waits: MAX_WAITS,
            timeout: args.timeout,
            limits,
            timeouts: 0,
            leaves_bodies_open: false,
        })
    }

    pub fn has_new_threads(&self) -> bool {
        self.has_new_threads
    }

    /// A copy that shares the budget, and never waits for `Retry-After`.
    pub fn impatient(&self) -> Self {
        Self {
            max_waits: 0,
            ..self.clone()
        }
    }

    pub fn is_spent(&self) -> bool {
        self.budget.is_spent()
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    /// The input with new ids, and these changes.
    pub fn input(&mut self, changes: &[Change]) -> Value {
        self.input.run_id = new_id().into();
        if self.has_new_threads {
            self.input.thread_id = new_id().into();
        }
        let mut input = self.json(&self.input).expect("it was tried at the start");
        for change in changes {
            change.apply(&mut input, self.has_new_threads);
        }
        input
    }

    /// An input as a client sends it.
    pub fn json(&self, input: &RunAgentInput<'_>) -> Result<Value> {
        serde_json::from_slice(self.client.request(input)?.body()).map_err(Failure::usage)
    }

    /// Sends the first request. If no connection can be made for it, there is nothing to check.
    pub async fn first(&mut self, request: Request<'_>) -> Result<Answer> {
        match self.start(&request).await.expect("nothing is spent yet") {
            Err(trouble @ Failure::Trouble(_)) => Err(trouble),
            answer => Ok(answer.unwrap_or_else(Answer::none)),
        }
    }

    pub async fn send(&mut self, request: Request<'_>) -> Outcome<Answer> {
        // One input may hang a server, but after two every run would probably cost the timeout.
        if self.timeouts >= 2 {
            return Err(Finding::NotTried("runs have timed out".into()));
        }
        let answer = self.start(&request).await.ok_or_else(budget::spent)?;
        let answer = answer.unwrap_or_else(Answer::none);
        match answer.status {
            Some(status) if status == 429 || answer.retry_after.is_some() => Err(
                Finding::NotTried(format!("the server keeps putting requests off ({status})")),
            ),
            _ => Ok(answer),
        }
    }

    /// Every request goes through here, so that none starts a run past the budget.
    async fn start(&mut self, request: &Request<'_>) -> Option<Result<Answer>> {
        let budget = self.budget.clone();
        let left = budget.take(request.need)?;
        let (mut answer, mut patience) = (self.exchange(request).await, self.timeout);
        for _ in 0..self.max_waits {
            let delay = answer.as_ref().ok().and_then(|it| it.retry_after);
            let Some(delay) = delay.filter(|it| *it <= patience) else {
                break;
            };
            patience -= delay;
            sleep(delay).await;
            answer = self.exchange(request).await;
        }
        // If waiting has not helped, a quota is used up, and each later check would wait in vain.
        if answer.as_ref().is_ok_and(|it| it.retry_after.is_some()) {
            self.max_waits = 0;
        }
        if answer
            .as_ref()
            .is_ok_and(|it| it.has_started_nothing(&request.purpose))
        {
            left.update(|left| left + 1);
        }
        Some(answer)
    }

    async fn exchange(&mut self, request: &Request<'_>) -> Result<Answer> {
        let admits_gzip = request.changes.contains(&Change::Gzip);
        let (mut head, _) = self.client.request(&self.input)?.into_parts();
        let headers = &mut head.headers;
        headers.remove(ACCEPT);
        headers.extend((request.accept).map(|it| (ACCEPT, HeaderValue::from_static(it))));
        let coding = if admits_gzip { "gzip" } else { "identity" };
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static(coding));
        headers.insert(CONTENT_LENGTH, request.body.len().into());
        let cuts = changes::cuts(request.changes, &request.body);
        let text = Bytes::from(request.body.clone());
        let sent = http::Request::from_parts(head, in_pieces(text.clone(), cuts));

        let is_run = !matches!(request.purpose, Purpose::Refusal);
        // A search expects some of its inputs to hang, and the budget bounds it.
        let is_search = request.need == Need::Extra && !request.changes.is_empty();
        let timeouts = self.timeouts + usize::from(is_run && !is_search);
        let start = Instant::now();
        let deadline = start + self.timeout;
        let Ok(response) = timeout_at(deadline, self.client.send(sent)).await else {
            // A server that hangs only on bad input still has other checks to pass.
            self.timeouts = timeouts;
            return Err(Failure::rejected(self.timed_out("no response")));
        };
        let (head, mut body) = response?.into_parts();
        let header = |name: HeaderName| {
            let value = head.headers.get(name).map(HeaderValue::as_bytes);
            String::from_utf8_lossy(value.unwrap_or_default()).into_owned()
        };
        let mut answer = Answer {
            status: Some(head.status.as_u16()),
            content_type: header(CONTENT_TYPE),
            has_length: head.headers.contains_key(CONTENT_LENGTH),
            is_compressed: header(CONTENT_ENCODING).eq_ignore_ascii_case("gzip"),
            retry_after: retry_after::delay(&head.headers)
                .filter(|_| matches!(head.status.as_u16(), 429 | 503)),
            wait: start.elapsed(),
            detail: String::new(),
            body: None,
        };
        if head.status.is_redirection() {
            answer.detail = format!("it redirects to {}", excerpt(&header(LOCATION)));
        } else if !is_run {
            // The status and the media type say all.
        } else if head.status.is_success() && !media::is(&answer.content_type, "text/html") {
            let input = accept_input(&text, &self.limits, &mut Diagnostics::new())?;
            let thread = match &request.purpose {
                Purpose::Turn(thread) => Thread::clone(thread),
                _ => Thread::from_input(&input, self.limits)?,
            };
            let format = answer.format().unwrap_or(Format::Sse);
            let mut reading = Reading::new(format, &input, thread, self.limits);
            let end = match &*header(CONTENT_ENCODING).to_ascii_lowercase() {
                "" | "identity" | "none" => self.read(&mut body, &mut reading, None, start).await,
                "gzip" if admits_gzip => {
                    let gzip = MultiGzDecoder::new(Vec::new());
                    self.read(&mut body, &mut reading, Some(gzip), start).await
                }
                other => End::Misframed(format!(
                    "the body is in the coding {}, which `Accept-Encoding` did not admit",
                    Excerpt::new(other)
                )),
            };
            let body = reading.finish(end, answer.has_length);
            let has_ended = body.notes.has_exercised(Topic::Closes);
            self.leaves_bodies_open |= body.has_timed_out && has_ended;
            self.timeouts = match body.has_timed_out && !has_ended {
                true => timeouts,
                false => 0,
            };
            answer.body = Some(body);
        } else if let Ok(Some(Ok(frame))) = timeout_at(deadline, body.frame()).await
            && let Some(text) = frame.data_ref()
        {
            let text = String::from_utf8_lossy(&text[..text.len().min(START_KEPT)]);
            answer.detail = format!("its body is {}", excerpt(&text));
        }
        Ok(answer)
    }

    async fn read(
        &self,
        body: &mut client::Body,
        reading: &mut Reading<'_>,
        mut gzip: Option<MultiGzDecoder<Vec<u8>>>,
        start: Instant,
    ) -> End {
        let deadline = start + self.timeout;
        loop {
            let frame = timeout_at(deadline, body.frame()).await;
            let time = start.elapsed();
            let bytes = match frame.ok().filter(|_| time < self.timeout) {
                None if reading.is_over() => {
                    return End::TimedOut(self.timed_out("no end of the body"));
                }
                None => return End::TimedOut(self.timed_out("no terminal event")),
                Some(None) => return reading.push(None, time).err().unwrap_or(End::Clean),
                Some(Some(Err(error))) => return End::Broken(error.to_string()),
                Some(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
            };
            let read = match &mut gzip {
                None => reading.push(Some(&bytes), time),
                Some(gzip) => bytes.chunks(GZIP_STEP).try_for_each(|step| {
                    (gzip.write_all(step).and_then(|()| gzip.flush()))
                        .map_err(|error| End::Misframed(format!("the body is no gzip: {error}")))?;
                    reading.push(Some(&std::mem::take(gzip.get_mut())), time)
                }),
            };
            match read {
                Err(end) => return end,
                Ok(()) if self.leaves_bodies_open && reading.is_over() => return End::Clean,
                Ok(()) => {}
            }
        }
    }

    fn timed_out(&self, what: &str) -> String {
        format!(
            "timed out: {what} within {:?}; `--timeout` changes it",
            self.timeout
        )
    }
}

fn excerpt(text: &str) -> String {
    format!("`{}`", shorten(text.trim(), 300))
}

/// A body that pauses at each of `cuts`.
fn in_pieces(
    text: Bytes,
    cuts: Vec<usize>,
) -> impl http_body::Body<Data = Bytes, Error = Infallible> + Send {
    let bounds = [vec![0], cuts, vec![text.len()]].concat();
    let pieces: Vec<_> = (bounds.windows(2).map(|it| text.slice(it[0]..it[1]))).collect();
    StreamBody::new(
        stream::iter(pieces)
            .enumerate()
            .then(|(index, piece)| async move {
                if index > 0 {
                    sleep(PAUSE).await;
                }
                Ok(Frame::data(piece))
            }),
    )
}

impl Answer {
    fn none(failure: Failure) -> Self {
        Self {
            status: None,
            content_type: String::new(),
            has_length: false,
            is_compressed: false,
            retry_after: None,
            wait: Duration::ZERO,
            detail: failure.to_string(),
            body: None,
        }
    }

    /// A server that blames itself for a valid input may have begun the run.
    fn has_started_nothing(&self, purpose: &Purpose) -> bool {
        match (self.status, purpose) {
            (Some(300..500), _) | (Some(500..), Purpose::Refusal) => true,
            _ => self.retry_after.is_some(),
        }
    }

    /// The binding of a response that starts a run.
    pub fn format(&self) -> Option<Format> {
        self.label()
            .filter(|_| matches!(self.status, Some(200..300)))
    }

    pub fn is_labelled_as_stream(&self) -> bool {
        self.label().is_some()
    }

    fn label(&self) -> Option<Format> {
        let mut bindings =
            [(media::SSE, Format::Sse), (media::PROTOBUF, Format::Frames)].into_iter();
        bindings.find_map(|(name, format)| media::is(&self.content_type, name).then_some(format))
    }
}

/// Completes "it got …".
impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.status, &*self.content_type) {
            (None, _) => return write!(f, "nothing ({})", self.detail),
            (Some(status), "") => write!(f, "status {status} and no Content-Type"),
            (Some(status), name) => write!(f, "status {status} and {}", Excerpt::new(name)),
        }?;
        match &*self.detail {
            "" => Ok(()),
            detail => write!(f, "; {detail}"),
        }
    }
}
