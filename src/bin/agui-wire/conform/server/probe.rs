//! Sends one request to the server under test, and reads its response within the timeout.

use std::fmt;
use std::time::Duration;

use agui_wire::client::{self, Client, new_id};
use agui_wire::codec::Format;
use agui_wire::event::RunAgentInput;
use agui_wire::{Diagnostics, Excerpt, Limits};
use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, LOCATION};
use http::{HeaderName, HeaderValue};
use http_body_util::{BodyExt, Full};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::body::{Body, End, Reading, START_KEPT};
use crate::conform::args::Args;
use crate::conform::checklist::hide_secrets;
use crate::conform::suite::Finding;
use crate::escape::shorten;
use crate::failure::{Failure, Result};
use crate::media;

pub struct Prober {
    client: Client,
    input: RunAgentInput<'static>,
    /// Whether each run gets a thread of its own, as it does unless the user gave the input.
    has_new_threads: bool,
    headers: Vec<String>,
    host: String,
    timeout: Duration,
    limits: Limits,
    /// Every further run would probably cost the whole timeout too.
    has_timed_out: bool,
}

/// How far to read a response.
#[derive(Clone, Copy, PartialEq)]
pub enum Until {
    Head,
    /// The requested run's terminal event.
    Terminal,
    End,
}

/// What came of a request.
pub struct Answer {
    /// `None` if no response came.
    pub status: Option<u16>,
    pub content_type: String,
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
        let input = match &args.input {
            Some(path) => crate::request::read(path, limits, &mut Diagnostics::new())?,
            None => client::input("Say hello in one short sentence."),
        };
        let client = client.with_limits(limits).with_idle_timeout(None);
        let request = client.request(&input)?;
        Ok(Self {
            host: (request.uri().authority()).map_or(String::new(), ToString::to_string),
            client,
            input,
            has_new_threads: args.input.is_none(),
            headers: args.headers.clone(),
            timeout: args.timeout,
            limits,
            has_timed_out: false,
        })
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    /// A plain run in SSE. If no connection can be made for it, there is nothing to check.
    pub async fn first(&mut self) -> Result<Answer> {
        let body = |input: &mut Value| input.to_string();
        match self.exchange(Some(media::SSE), body, Until::End).await {
            Err(trouble @ Failure::Trouble(_)) => Err(trouble),
            answer => Ok(answer.unwrap_or_else(Answer::none)),
        }
    }

    /// Posts the text that `body` makes of a new input.
    pub async fn send(
        &mut self,
        accept: Option<&str>,
        body: impl FnOnce(&mut Value) -> String,
        until: Until,
    ) -> std::result::Result<Answer, Finding> {
        if self.has_timed_out {
            return Err(Finding::NotTried("a run has timed out".into()));
        }
        match (self.exchange(accept, body, until).await).unwrap_or_else(Answer::none) {
            Answer {
                status: Some(429), ..
            } => Err(Finding::NotTried(
                "the server limits the rate of requests (429)".into(),
            )),
            answer => Ok(answer),
        }
    }

    async fn exchange(
        &mut self,
        accept: Option<&str>,
        body: impl FnOnce(&mut Value) -> String,
        until: Until,
    ) -> Result<Answer> {
        self.input.run_id = new_id().into();
        if self.has_new_threads {
            self.input.thread_id = new_id().into();
        }
        let (mut head, json) = self.client.request(&self.input)?.into_parts();
        let mut json = serde_json::from_slice(&json).map_err(Failure::usage)?;
        head.headers.remove(ACCEPT);
        head.headers
            .extend(accept.map(|it| (ACCEPT, it.parse().expect("it is one of ours"))));
        (head.headers).insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let request = http::Request::from_parts(head, Full::new(Bytes::from(body(&mut json))));

        let deadline = Instant::now() + self.timeout;
        let Ok(response) = timeout_at(deadline, self.client.send(request)).await else {
            // A server that hangs only on bad input still has other checks to pass.
            self.has_timed_out = until != Until::Head;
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
            detail: String::new(),
            body: None,
        };
        if head.status.is_redirection() {
            answer.detail = format!("it redirects to {}", self.excerpt(&header(LOCATION)));
        } else if until == Until::Head {
            // The status and the media type say all.
        } else if head.status.is_success() && !media::is(&answer.content_type, "text/html") {
            let format = answer.format().unwrap_or(Format::Sse);
            let mut reading = Reading::new(format, &self.input, self.limits);
            let end = match &*header(CONTENT_ENCODING).to_ascii_lowercase() {
                "" | "identity" | "none" => {
                    self.read(&mut body, &mut reading, until, deadline).await
                }
                other => End::Misframed(format!(
                    "the body is in the coding {}, which `Accept-Encoding` did not admit",
                    Excerpt::new(other)
                )),
            };
            let body = reading.finish(end);
            self.has_timed_out = matches!(body.end, End::TimedOut(_)) && !body.has_ended_run();
            answer.body = Some(body);
        } else if let Ok(Some(Ok(frame))) = timeout_at(deadline, body.frame()).await
            && let Some(text) = frame.data_ref()
        {
            let text = String::from_utf8_lossy(&text[..text.len().min(START_KEPT)]);
            answer.detail = format!("its body is {}", self.excerpt(&text));
        }
        Ok(answer)
    }

    async fn read(
        &self,
        body: &mut client::Body,
        reading: &mut Reading<'_>,
        until: Until,
        deadline: Instant,
    ) -> End {
        loop {
            let frame = timeout_at(deadline, body.frame()).await;
            let read = match frame.ok().filter(|_| Instant::now() < deadline) {
                None if reading.is_over() => {
                    return End::TimedOut(self.timed_out("no end of the body"));
                }
                None => return End::TimedOut(self.timed_out("no terminal event")),
                Some(None) => return reading.push(None).err().unwrap_or(End::Clean),
                Some(Some(Err(error))) => return End::Broken(error.to_string()),
                Some(Some(Ok(frame))) => reading.push(Some(&frame.into_data().unwrap_or_default())),
            };
            match read {
                Err(end) => return end,
                Ok(()) if until == Until::Terminal && reading.is_over() => return End::Clean,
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

    fn excerpt(&self, text: &str) -> String {
        // Before the cut, which could leave the start of one.
        let text = hide_secrets(&self.headers, text);
        format!("`{}`", shorten(text.trim(), 300))
    }
}

impl Answer {
    fn none(failure: Failure) -> Self {
        Self {
            status: None,
            content_type: String::new(),
            detail: failure.to_string(),
            body: None,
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
