//! A wrapper around an agent that the test plays by hand, called with no socket.

use std::convert::Infallible;
use std::io;
use std::task::{Context, Poll};
use std::time::Duration;

use agui_wire::client::Items;
use agui_wire::codec::{Format, Writer};
use agui_wire::pipeline::Pipeline;
use agui_wire::resume::{self, Options, RUN_LOCATION, Resumable, User};
use agui_wire::{Diagnostics, Limits};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream;
use http::request::Parts;
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::task::JoinHandle;
use tower_service::Service;

use crate::stores::Stores;

pub type Headers<'a> = &'a [(&'a str, &'a str)];
pub type Answer = Response<resume::Body>;
type AgentBody = UnsyncBoxBody<Bytes, io::Error>;

pub const ALICE: Headers<'_> = &[("authorization", "Bearer alice-secret")];
pub const BOB: Headers<'_> = &[("authorization", "Bearer bob-secret")];
pub const PROTOBUF: (&str, &str) = ("accept", "application/vnd.ag-ui.event+proto");

pub fn input(run_id: &str) -> String {
    json!({"threadId": "t", "runId": run_id, "messages": []}).to_string()
}

pub fn started() -> Value {
    json!({"type": "RUN_STARTED", "threadId": "t", "runId": "r"})
}

pub fn chunk(delta: impl ToString) -> Value {
    json!({"type": "TEXT_MESSAGE_CHUNK", "messageId": "m", "delta": delta.to_string()})
}

pub fn finished() -> Value {
    json!({"type": "RUN_FINISHED", "threadId": "t", "runId": "r"})
}

pub fn short_run() -> [Value; 3] {
    [started(), chunk("é潮🌊\n"), finished()]
}

/// History, which an agent may replay before the requested run.
pub fn earlier_run() -> [Value; 2] {
    [started(), finished()].map(|mut event| {
        event["runId"] = "earlier".into();
        event
    })
}

/// One process in front of the agent.
pub struct Node {
    pub service: Resumable<Puppet>,
    calls: Mutex<mpsc::UnboundedReceiver<Call>>,
}

impl Node {
    pub fn new(stores: &Stores, options: Options) -> Self {
        let (puppet, calls) = mpsc::unbounded_channel();
        let service = Resumable::new(Puppet(puppet), stores.connect(), options);
        let calls = Mutex::new(calls);
        Self { service, calls }
    }

    pub fn pair(stores: &Stores, options: Options) -> (Self, Self) {
        (
            Self::new(stores, options.clone()),
            Self::new(stores, options),
        )
    }

    pub fn send(
        &self,
        method: &str,
        uri: &str,
        headers: Headers<'_>,
        body: &str,
    ) -> JoinHandle<Answer> {
        let answer = self
            .service
            .clone()
            .call(request(method, uri, headers, body));
        tokio::spawn(async { answer.await.unwrap() })
    }

    pub fn post(&self, headers: Headers<'_>, run_id: &str) -> JoinHandle<Answer> {
        self.send("POST", "/agent", headers, &input(run_id))
    }

    pub async fn get(&self, uri: &str, headers: Headers<'_>) -> Answer {
        self.send("GET", uri, headers, "").await.unwrap()
    }

    pub async fn cancel(&self, location: &str, headers: Headers<'_>) -> Answer {
        let uri = format!("{location}/cancel");
        self.send("POST", &uri, headers, "").await.unwrap()
    }

    pub async fn call(&self) -> Call {
        self.calls.lock().await.recv().await.unwrap()
    }

    pub fn was_called(&self) -> bool {
        !self.calls.try_lock().unwrap().is_empty()
    }

    /// Starts a run, whose agent has sent nothing yet.
    pub async fn start(&self, headers: Headers<'_>, run_id: &str) -> (Feed, Reading, String) {
        // The same request again would get a replay, which only a test with a credential wants.
        let answer = match headers {
            [] => self.send(
                "POST",
                &format!("/agent?{}", fastrand::u64(..)),
                &[],
                &input(run_id),
            ),
            _ => self.post(headers, run_id),
        };
        let feed = self.call().await.stream(&[]);
        let answer = answer.await.unwrap();
        let location = location(&answer);
        (feed, Reading::of(answer).await, location)
    }

    /// Plays a whole run, and gives its location.
    pub async fn play(&self, headers: Headers<'_>, run_id: &str, events: &[Value]) -> String {
        let (feed, reading, location) = self.start(headers, run_id).await;
        feed.end(events).await;
        assert_eq!(reading.rest().await, events);
        location
    }

    pub async fn read(&self, uri: &str, headers: Headers<'_>) -> Vec<Value> {
        Reading::of(self.get(uri, headers).await).await.rest().await
    }
}

pub fn request(method: &str, uri: &str, headers: Headers<'_>, body: &str) -> Request<Full<Bytes>> {
    let mut request = Request::builder().method(method).uri(uri);
    if !headers.iter().any(|(name, _)| *name == "content-type") {
        request = request.header("content-type", "application/json");
    }
    if !headers.iter().any(|(name, _)| *name == "prefer") {
        request = request.header("prefer", "resumable");
    }
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    // This stands for the application's own authentication.
    let tokens = headers.iter().filter(|it| it.0 == "authorization");
    let user = tokens.fold("user".to_owned(), |name, (_, token)| name + token);
    let request = request.extension(User::new(user));
    request.body(body.to_owned().into()).unwrap()
}

pub fn location<B>(answer: &Response<B>) -> String {
    assert_eq!(answer.status(), 200);
    answer.headers()[RUN_LOCATION].to_str().unwrap().into()
}

pub fn record_key(location: &str) -> String {
    format!("agui-wire:run:{}", location.rsplit('/').next().unwrap())
}

pub async fn text(answer: Answer) -> String {
    let bytes = answer.into_body().collect().await.unwrap().to_bytes();
    String::from_utf8(bytes.into()).unwrap()
}

#[derive(Clone)]
pub struct Puppet(mpsc::UnboundedSender<Call>);

impl Service<Request<resume::Body>> for Puppet {
    type Response = Response<AgentBody>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<resume::Body>) -> Self::Future {
        let (calls, (head, body)) = (self.0.clone(), request.into_parts());
        Box::pin(async move {
            let body = body.collect().await.unwrap().to_bytes();
            let (reply, response) = oneshot::channel();
            assert!(calls.send(Call { head, body, reply }).is_ok());
            Ok(response.await.unwrap())
        })
    }
}

pub struct Call {
    pub head: Parts,
    pub body: Bytes,
    pub reply: oneshot::Sender<Response<AgentBody>>,
}

impl Call {
    pub fn answer(self, status: u16, headers: Headers<'_>, body: impl Into<Bytes>) {
        let body = Full::new(body.into()).map_err(io::Error::other);
        self.respond(status, headers, body.boxed_unsync());
    }

    pub fn stream(self, headers: Headers<'_>) -> Feed {
        let (feed, mut pieces) = mpsc::channel(1);
        let body = StreamBody::new(stream::poll_fn(move |cx| {
            pieces.poll_recv(cx).map_ok(http_body::Frame::data)
        }));
        let headers = [headers, &[("content-type", "text/event-stream")]].concat();
        self.respond(200, &headers, body.boxed_unsync());
        Feed(feed)
    }

    fn respond(self, status: u16, headers: Headers<'_>, body: AgentBody) {
        let mut response = Response::builder().status(status);
        for (name, value) in headers {
            response = response.header(*name, *value);
        }
        assert!(self.reply.send(response.body(body).unwrap()).is_ok());
    }
}

/// The agent's end of a stream. Dropping it ends the stream.
pub struct Feed(pub mpsc::Sender<io::Result<Bytes>>);

impl Feed {
    pub async fn send(&self, events: &[Value]) {
        let sse: String = events.iter().map(|it| format!("data: {it}\n\n")).collect();
        self.0.send(Ok(sse.into())).await.unwrap();
    }

    pub async fn end(self, events: &[Value]) {
        self.send(events).await;
    }

    pub async fn stopped(&self) {
        self.0.closed().await;
    }
}

/// A reader's events as they were sent, in JSON whatever the encoding.
pub struct Reading(Items);

impl Reading {
    pub async fn of(answer: Answer) -> Self {
        Self(Items::from_response(answer, Limits::DEFAULT).await.unwrap())
    }

    pub async fn next(&mut self) -> Option<Value> {
        loop {
            if let Some(item) = self.0.read().unwrap() {
                let mut writer = Writer::new(Format::Json, Limits::DEFAULT);
                writer.write_item(&item, &mut Diagnostics::new()).unwrap();
                return Some(serde_json::from_slice(writer.as_bytes()).unwrap());
            }
            if !self.0.fill().await.unwrap() {
                return None;
            }
        }
    }

    /// Has the agent send `events`, and sees that they arrive.
    pub async fn relays(&mut self, feed: &Feed, events: &[Value]) {
        feed.send(events).await;
        for event in events {
            assert_eq!(self.next().await.as_ref(), Some(event));
        }
    }

    pub async fn rest(mut self) -> Vec<Value> {
        let mut events = Vec::new();
        while let Some(event) = self.next().await {
            events.push(event);
        }
        events
    }

    /// Sees that the response breaks off with no further event.
    pub async fn breaks_off(mut self) {
        while let Ok(has_more) = self.0.fill().await {
            assert!(has_more && self.0.read().unwrap().is_none());
        }
    }

    /// The code of the `RUN_ERROR` that is all that is left.
    pub async fn error(self) -> String {
        let rest = self.rest().await;
        assert!(
            rest.len() == 1 && rest[0]["type"] == "RUN_ERROR",
            "{rest:?}"
        );
        rest[0]["code"].as_str().unwrap().into()
    }
}

/// Passes a whole stream through a strict consumer.
#[track_caller]
pub fn assert_sound(events: &[Value]) {
    let (mut pipeline, mut diagnostics) = (Pipeline::default(), Diagnostics::new());
    for event in events {
        let item = agui_wire::codec::Item::Open(event.to_string().parse().unwrap());
        pipeline
            .push(item, &mut diagnostics, |_, _| Ok(()))
            .unwrap();
    }
    pipeline.finish(&mut diagnostics, |_, _| Ok(())).unwrap();
}

pub async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    while !holds().await {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Turns a hang into a failure.
pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    let result = tokio::time::timeout(Duration::from_secs(120), future).await;
    result.expect("it never happened")
}

/// With these, no heartbeat comes within a test, so whatever arrives was not polled for.
pub fn without_heartbeat() -> Options {
    let day = Duration::from_secs(24 * 3600);
    Options::default().with_lease(day).with_max_unattended(day)
}
