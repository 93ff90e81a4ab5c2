//! An upstream that tests drive byte by byte, and a client that keeps what it is sent.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use agui_wire::client::{self, Client, Items};
use agui_wire::codec::{Format, Reader, Writer};
use agui_wire::{Diagnostics, Limits};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

use crate::process::Gateway;

pub const PROTOBUF: &str = "application/vnd.ag-ui.event+proto";
pub const EXACT: &str = "application/vnd.agui-wire.event+proto";
pub const SSE: &str = "text/event-stream";
pub const INPUT: &str = r#"{"threadId":"t","runId":"r","messages":[]}"#;

pub const STARTED: &str = r#"{"type":"RUN_STARTED","threadId":"t","runId":"r"}"#;
pub const OPENED: &str = r#"{"type":"TEXT_MESSAGE_START","messageId":"m"}"#;
pub const TOKEN: &str = r#"{"type":"TEXT_MESSAGE_CONTENT","messageId":"m","delta":"é潮🌊"}"#;
pub const CLOSED: &str = r#"{"type":"TEXT_MESSAGE_END","messageId":"m"}"#;
pub const FINISHED: &str = r#"{"type":"RUN_FINISHED","threadId":"t","runId":"r"}"#;
pub const RUN: [&str; 5] = [STARTED, OPENED, TOKEN, CLOSED, FINISHED];

/// A run with integers that a double cannot hold.
pub const LONG_IDS: [&str; 4] = [
    STARTED,
    r#"{"type":"STATE_SNAPSHOT","snapshot":{"channel":1234567890123456789,"seenAt":1767225600123456789}}"#,
    r#"{"type":"STATE_DELTA","delta":[{"op":"add","path":"/reply","value":-9007199254740993}]}"#,
    FINISHED,
];

/// Her runs go on without their reader.
pub const ADA: Headers<'_> = &[("authorization", "Bearer ada"), ("prefer", "resumable")];

/// The flags of a transparent gateway and a strict one, without a store and with one.
pub const MODES: [&[&str]; 4] = [
    &[],
    &["--resumable"],
    &["--strict"],
    &["--strict", "--resumable"],
];

pub type Headers<'a> = &'a [(&'a str, &'a str)];
pub type Answer = Response<client::Body>;

pub struct Upstream {
    listener: TcpListener,
    pub url: String,
}

impl Upstream {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        Self { listener, url }
    }

    /// The next request. Each has a connection of its own, as every answer says `close`.
    pub async fn call(&self) -> Call {
        let mut call = self.accept().await;
        call.read_body().await;
        call
    }

    /// The next request, whose body has not been read.
    pub async fn accept(&self) -> Call {
        let (socket, _) = soon(self.listener.accept()).await.unwrap();
        socket.set_nodelay(true).unwrap();
        let mut call = Call {
            socket: BufReader::new(socket),
            head: String::new(),
            body: Vec::new(),
        };
        while !call.head.ends_with("\r\n\r\n") {
            let mut line = Vec::new();
            assert_ne!(call.socket.read_until(b'\n', &mut line).await.unwrap(), 0);
            call.head += &String::from_utf8_lossy(&line);
        }
        call
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.local_addr().unwrap()
    }

    pub async fn is_left_alone(&self) -> bool {
        let call = timeout(Duration::from_millis(100), self.listener.accept());
        call.await.is_err()
    }
}

/// A request that the upstream has read. Dropping it cuts the connection.
pub struct Call {
    pub socket: BufReader<TcpStream>,
    pub head: String,
    pub body: Vec<u8>,
}

impl Call {
    pub async fn read_body(&mut self) {
        let length = self.header("content-length").first().map(|it| it.parse());
        self.body = vec![0; length.unwrap_or(Ok(0)).unwrap()];
        self.socket.read_exact(&mut self.body).await.unwrap();
    }

    pub fn line(&self) -> &str {
        self.head.lines().next().unwrap()
    }

    pub fn header(&self, name: &str) -> Vec<&str> {
        let headers = self.head.lines().filter_map(|line| line.split_once(": "));
        (headers.filter_map(|(key, value)| (key == name).then_some(value))).collect()
    }

    pub async fn begin(&mut self, status: u16, headers: Headers<'_>) {
        let mut head = format!("HTTP/1.1 {status} X\r\nconnection: close\r\n");
        if status != 204 {
            head += "transfer-encoding: chunked\r\n";
        }
        head.extend((headers.iter()).map(|(name, value)| format!("{name}: {value}\r\n")));
        self.write(format!("{head}\r\n")).await;
    }

    pub async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        if !bytes.is_empty() {
            let length = format!("{:x}\r\n", bytes.len());
            self.write([length.as_bytes(), bytes, b"\r\n"].concat())
                .await;
        }
    }

    pub async fn end(mut self) {
        self.write("0\r\n\r\n").await;
    }

    pub async fn answer(mut self, status: u16, headers: Headers<'_>, body: impl AsRef<[u8]>) {
        self.begin(status, headers).await;
        self.send(body).await;
        self.end().await;
    }

    /// The gateway may well have hung up on what it was sent before.
    pub async fn write(&mut self, bytes: impl AsRef<[u8]>) {
        let _ = self.socket.write_all(bytes.as_ref()).await;
    }

    pub async fn expect_hang_up(mut self) {
        assert!(soon(self.socket.read_u8()).await.is_err());
    }
}

/// A gateway with its own upstream.
pub struct Pair {
    pub upstream: Upstream,
    pub gateway: Gateway,
    runs: AtomicUsize,
}

impl Pair {
    pub async fn start(flags: &[&str]) -> Self {
        let upstream = Upstream::start().await;
        let gateway = Gateway::start(&upstream.url, flags).await;
        Self::of(upstream, gateway)
    }

    pub fn of(upstream: Upstream, gateway: Gateway) -> Self {
        let runs = AtomicUsize::new(0);
        Self {
            upstream,
            gateway,
            runs,
        }
    }

    pub async fn strict(flags: &[&str]) -> Self {
        Self::start(&[&["--strict"], flags].concat()).await
    }

    /// The agent's path, with a query that is new each time. A store would replay the same request.
    pub fn new_target(&self) -> String {
        match self.runs.fetch_add(1, Ordering::Relaxed) {
            0 => "/".into(),
            count => format!("/?run={count}"),
        }
    }

    /// Only a test that has a credential can repeat a request here.
    async fn post(&self, headers: Headers<'_>) -> Answer {
        let has_credential = headers
            .iter()
            .any(|it| ["authorization", "cookie"].contains(&it.0));
        let target = Some(self.new_target()).filter(|_| !has_credential);
        let headers = [headers, &[("content-type", "application/json")]].concat();
        (self
            .gateway
            .send("POST", target.as_deref().unwrap_or("/"), &headers, INPUT))
        .await
    }

    /// Starts a run whose upstream has sent `events` and goes on.
    pub async fn open(&self, headers: Headers<'_>, events: &[&str]) -> (Answer, Call) {
        tokio::join!(self.post(headers), async {
            let mut call = self.upstream.call().await;
            call.begin(200, &[("content-type", SSE)]).await;
            call.send(sse(events)).await;
            call
        })
    }

    /// The response to a run that the upstream answers in this way.
    pub async fn exchange(
        &self,
        headers: Headers<'_>,
        (status, upstream_headers): (u16, Headers<'_>),
        body: impl AsRef<[u8]>,
    ) -> Response<Bytes> {
        let client = async { whole(self.post(headers).await).await };
        let upstream = async {
            let call = self.upstream.call().await;
            call.answer(status, upstream_headers, body).await;
        };
        tokio::join!(client, upstream).0
    }

    /// The events that a client gets for the upstream's SSE.
    pub async fn relay(&self, accept: &str, stream: impl AsRef<[u8]>) -> Vec<Value> {
        let (headers, head) = ([("accept", accept)], (200, &[("content-type", SSE)][..]));
        let response = self.exchange(&headers, head, stream).await;
        assert_eq!(response.headers()["content-type"], accept);
        events(response.map(Full::new)).await
    }
}

impl Gateway {
    pub async fn post(&self, headers: Headers<'_>, input: &str) -> Answer {
        let headers = [headers, &[("content-type", "application/json")]].concat();
        self.send("POST", "/", &headers, input).await
    }

    pub async fn send(&self, method: &str, path: &str, headers: Headers<'_>, body: &str) -> Answer {
        let request = Request::builder().method(method).uri(path);
        let request = (headers.iter()).fold(request, |it, (name, value)| it.header(*name, *value));
        let request = request.body(Full::new(Bytes::from(body.to_owned())));
        soon(self.client.send(request.unwrap())).await.unwrap()
    }

    /// The status and text of a page on the admin address.
    pub async fn admin(&self, path: &str) -> (u16, String) {
        let url = self.process.says("health and metrics on").await;
        let request = Request::get(path).body(Full::default()).unwrap();
        let response = whole(Client::new(&url).unwrap().send(request).await.unwrap()).await;
        let text = String::from_utf8(response.body().to_vec()).unwrap();
        (response.status().as_u16(), text)
    }

    /// Reads the run at `location`, but for its first events.
    pub async fn rejoin(&self, location: &str, after: usize, headers: Headers<'_>) -> Answer {
        let path = format!("{location}?after={after}");
        self.send("GET", &path, headers, "").await
    }

    pub async fn cancel(&self, location: &str, headers: Headers<'_>) -> u16 {
        let path = format!("{location}/cancel");
        self.send("POST", &path, headers, "").await.status().into()
    }

    pub async fn connect(&self) -> TcpStream {
        let address = self.url.trim_start_matches("http://");
        TcpStream::connect(address).await.unwrap()
    }
}

pub async fn whole(response: Answer) -> Response<Bytes> {
    let (head, body) = response.into_parts();
    Response::from_parts(head, soon(body.collect()).await.unwrap().to_bytes())
}

/// A response that is read event by event, as it was sent.
pub struct Stream(Items);

impl Stream {
    pub async fn of<B>(response: Response<B>) -> Self
    where
        B: http_body::Body<Error: std::error::Error + Send + Sync> + Send + 'static,
    {
        let items = Items::from_response(response, Limits::default()).await;
        Self(items.unwrap())
    }

    pub async fn next(&mut self) -> Option<Value> {
        loop {
            if let Some(item) = self.0.read().unwrap() {
                let mut writer = Writer::new(Format::Json, Limits::default());
                writer.write_item(&item, &mut Diagnostics::new()).unwrap();
                return Some(serde_json::from_slice(writer.as_bytes()).unwrap());
            }
            if !soon(self.0.fill()).await.unwrap() {
                return None;
            }
        }
    }

    pub async fn expect(&mut self, events: &[&str]) {
        for event in values(events) {
            assert_eq!(self.next().await, Some(event));
        }
    }

    /// Sees that the response breaks off with no further event.
    pub async fn breaks_off(mut self) {
        while let Ok(has_more) = soon(self.0.fill()).await {
            assert!(has_more && self.0.read().unwrap().is_none());
        }
    }

    pub async fn rest(mut self) -> Vec<Value> {
        let mut events = Vec::new();
        while let Some(event) = self.next().await {
            events.push(event);
        }
        events
    }
}

pub async fn events<B>(response: Response<B>) -> Vec<Value>
where
    B: http_body::Body<Error: std::error::Error + Send + Sync> + Send + 'static,
{
    Stream::of(response).await.rest().await
}

/// Checks that `seen` is `before` and then a `RUN_ERROR` with this code, and gives its message.
#[track_caller]
pub fn fails_after(seen: &[Value], before: &[&str], code: &str) -> String {
    let (last, rest) = seen.split_last().expect("there is an event");
    assert_eq!(rest, values(before), "{last}");
    assert_eq!(last["type"], "RUN_ERROR");
    assert_eq!(last["code"], code, "{last}");
    last["message"].as_str().unwrap().to_owned()
}

pub fn values(events: &[&str]) -> Vec<Value> {
    (events.iter().map(|it| serde_json::from_str(it).unwrap())).collect()
}

pub fn sse(events: &[&str]) -> String {
    events.iter().map(|it| format!("data: {it}\n\n")).collect()
}

/// The SSE as a run's location gives it, where `count` events came before.
pub fn with_ids(count: usize, sse: &str) -> String {
    let events = (count + 1..).zip(sse.split_inclusive("\n\n"));
    events
        .map(|(id, event)| format!("id: {id}\n{event}"))
        .collect()
}

pub fn frames(events: &[&str]) -> Bytes {
    let mut reader = Reader::new(Format::Sse, Limits::default());
    let mut writer = Writer::new(Format::Frames, Limits::default());
    let diagnostics = &mut Diagnostics::new();
    reader.push(sse(events).as_bytes());
    while let Some(item) = reader.read(diagnostics).unwrap() {
        writer.write_item(&item, diagnostics).unwrap();
    }
    writer.take()
}

pub fn lines<'r, B>(response: &'r Response<B>, name: &str) -> Vec<&'r str> {
    let values = response.headers().get_all(name).into_iter();
    values.map(|value| value.to_str().unwrap()).collect()
}

pub fn location<B>(response: &Response<B>) -> String {
    lines(response, "agui-run-location")[0].to_owned()
}

/// Turns a hang into a failure.
pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    let result = timeout(Duration::from_secs(120), future).await;
    result.expect("it never happened")
}

pub async fn eventually(mut is_so: impl AsyncFnMut() -> bool) {
    soon(async {
        while !is_so().await {
            sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}
