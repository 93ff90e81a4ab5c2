use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use agui_wire::client::{self, Client, Events};
use agui_wire::codec::{Format, Writer};
use agui_wire::server::{AgentService, Body, BoxError, Options, Run, RunRequest, Server};
use agui_wire::{Diagnostics, Event, Limits};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tower_service::Service;

pub const PROTOBUF: &str = "application/vnd.ag-ui.event+proto";
pub const EXACT: &str = "application/vnd.agui-wire.event+proto";
pub const SSE: &str = "text/event-stream";
pub const INPUT: &str = r#"{"threadId":"t","runId":"r","messages":[]}"#;

pub type Outcome = Result<(), BoxError>;

pub trait Agent<F>: Fn(RunRequest, Run) -> F + Send + Sync + 'static {}
impl<F, A: Fn(RunRequest, Run) -> F + Send + Sync + 'static> Agent<F> for A {}

pub async fn hello(_: RunRequest, run: Run) -> Outcome {
    run.start().await?;
    run.say("Hello").await?;
    Ok(run.finish().await?)
}

pub const HELLO: [&str; 5] = [
    "RUN_STARTED",
    "TEXT_MESSAGE_START",
    "TEXT_MESSAGE_CONTENT",
    "TEXT_MESSAGE_END",
    "RUN_FINISHED",
];

pub async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// Serves until the test's runtime ends.
pub async fn serve<F>(options: Options, agent: impl Agent<F>) -> SocketAddr
where
    F: Future<Output = Outcome> + Send + 'static,
{
    let (listener, address) = listen().await;
    tokio::spawn(Server::new(AgentService::new(agent).with_options(options)).serve(listener));
    address
}

/// Answers each request with `response`, byte for byte, and then closes the connection.
pub async fn canned(response: impl Into<Bytes>) -> SocketAddr {
    let ((listener, address), response) = (listen().await, response.into());
    tokio::spawn(async move {
        loop {
            let (mut socket, _) = listener.accept().await.unwrap();
            read_request(&mut socket).await;
            let _ = socket.write_all(&response).await;
        }
    });
    address
}

/// Reads a request with a `Content-Length`.
pub async fn read_request(socket: &mut TcpStream) -> String {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(socket.read_u8().await.unwrap());
    }
    let head = String::from_utf8(head).unwrap();
    let length = (head.lines()).find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.unwrap().parse().unwrap()];
    socket.read_exact(&mut body).await.unwrap();
    head + str::from_utf8(&body).unwrap()
}

pub fn client(address: SocketAddr) -> Client {
    Client::new(&format!("http://{address}/")).unwrap()
}

pub fn post(headers: &[(&str, &str)], body: impl Into<Bytes>) -> Request<Full<Bytes>> {
    let mut request = Request::post("/").header("content-type", "application/json");
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    request.body(Full::new(body.into())).unwrap()
}

/// Calls the service with no socket.
pub async fn respond<F>(
    options: Options,
    headers: &[(&str, &str)],
    agent: impl Agent<F>,
) -> Response<Body>
where
    F: Future<Output = Outcome> + Send + 'static,
{
    let mut service = AgentService::new(agent).with_options(options);
    service.call(post(headers, INPUT)).await.unwrap()
}

/// What our client makes of an agent, with no socket.
pub async fn play<F>(options: Options, agent: impl Agent<F>) -> Seen
where
    F: Future<Output = Outcome> + Send + 'static,
{
    read(respond(options, &[("accept", PROTOBUF)], agent).await).await
}

pub async fn read(response: Response<Body>) -> Seen {
    drain(Events::from_response(response).await.unwrap()).await
}

pub async fn call(client: &Client) -> Seen {
    match client.run(&client::input("Hi")).await {
        Ok(events) => drain(events).await,
        Err(error) => Seen {
            events: Vec::new(),
            error: Some(error),
        },
    }
}

pub async fn drain(mut stream: Events) -> Seen {
    let (mut events, mut error) = (Vec::new(), None);
    while let Some(next) = stream.next().await {
        assert!(error.is_none(), "{next:?} came after {error:?}");
        match next {
            Ok(event) => events.push(event.clone()),
            Err(last) => error = Some(last),
        }
    }
    Seen { events, error }
}

#[derive(Debug)]
pub struct Seen {
    pub events: Vec<Event<'static>>,
    pub error: Option<client::Error>,
}

impl Seen {
    pub fn tags(&self) -> Vec<&str> {
        self.events.iter().map(Event::tag).collect()
    }

    #[track_caller]
    pub fn finished(self) -> Self {
        assert!(self.error.is_none(), "{self:?}");
        self
    }

    #[track_caller]
    pub fn failed(self, kind: client::ErrorKind) -> client::Error {
        assert_eq!(
            self.error.as_ref().map(|it| it.kind()),
            Some(kind),
            "{self:?}"
        );
        self.error.unwrap()
    }

    /// The code of the `RUN_ERROR` that ended the stream.
    #[track_caller]
    pub fn code(self) -> String {
        let error = self.failed(client::ErrorKind::RunFailed);
        error.run_error().unwrap().code.as_deref().unwrap().into()
    }
}

pub async fn next_write(body: &mut Body) -> Option<Bytes> {
    Some(body.frame().await?.unwrap().into_data().unwrap())
}

pub fn encode(format: Format, events: &[Event<'_>]) -> Bytes {
    let mut writer = Writer::new(format, Limits::default());
    for event in events {
        writer.write(event, &mut Diagnostics::new()).unwrap();
    }
    writer.take()
}

pub fn short_run() -> [Event<'static>; 5] {
    [
        Event::run_started("t", "r"),
        Event::text_message_start("m"),
        Event::text_message_content("m", "é潮🌊"),
        Event::text_message_end("m"),
        Event::run_finished("t", "r"),
    ]
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The recordings of real agents that a strict consumer accepts.
pub fn traces() -> impl Iterator<Item = PathBuf> {
    let names = [
        "langgraph-interrupt",
        "langgraph-raw",
        "langgraph-tools",
        "pydanticai-text",
        "pydanticai-tools",
        "pydanticai0110-thinking",
    ];
    let root = env!("CARGO_MANIFEST_DIR");
    (names.into_iter()).map(move |name| format!("{root}/corpus/traces/{name}.sse").into())
}

/// Turns a hang into a failure.
pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    let result = tokio::time::timeout(Duration::from_secs(60), future).await;
    result.expect("it never happened")
}

/// What the public test helper makes of an agent that starts and finishes around `body`.
pub async fn within_run<F>(
    body: impl Fn(Run) -> F + Send + Sync + 'static,
) -> agui_wire::testing::Played
where
    F: Future<Output = Outcome> + Send + 'static,
{
    let service = AgentService::new(move |_, run: Run| {
        let body = body(run.clone());
        async move {
            run.start().await?;
            body.await?;
            Outcome::Ok(run.finish().await?)
        }
    });
    soon(agui_wire::testing::play(service, "/", &client::input("Hi")))
        .await
        .unwrap()
}

/// The types of the events between a run's first and last, on one line.
pub fn inner_tags(events: &[Event<'_>]) -> String {
    Vec::from_iter(events[1..events.len() - 1].iter().map(Event::tag)).join(" ")
}
