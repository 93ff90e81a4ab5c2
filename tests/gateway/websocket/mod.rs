//! Runs over WebSockets, and a client that sees each message.

mod client;
mod interop;
mod library;
mod runs;
mod sockets;

use agui_wire::Event;
use futures_util::{SinkExt, StreamExt};
use http::HeaderName;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, connect_async};

use crate::support::*;

const TEXT: Headers<'_> = &[];
const BINARY: Headers<'_> = &[("sec-websocket-protocol", "agui-wire.proto")];
const NOTICES: Headers<'_> = &[("sec-websocket-protocol", "agui-wire.notices")];
const CANCEL: &str = r#"{"command": "cancel"}"#;

fn ws(url: &str, path: &str) -> String {
    url.replacen("http", "ws", 1) + path
}

struct Socket {
    stream: WebSocketStream<MaybeTlsStream<TcpStream>>,
    is_binary: bool,
}

impl Socket {
    /// The error is the status of a refusal.
    async fn open(url: &str, headers: Headers<'_>) -> Result<Self, u16> {
        let mut request = url.into_client_request().unwrap();
        for (name, value) in headers {
            let name = HeaderName::try_from(*name).unwrap();
            request.headers_mut().insert(name, value.parse().unwrap());
        }
        match soon(connect_async(request)).await {
            Ok((stream, response)) => Ok(Self {
                stream,
                is_binary: lines(&response, "sec-websocket-protocol") == ["agui-wire.proto"],
            }),
            Err(Error::Http(response)) => Err(response.status().as_u16()),
            Err(error) => panic!("{error}"),
        }
    }

    async fn send(&mut self, text: &str) {
        soon(self.stream.send(Message::text(text))).await.unwrap();
    }

    async fn message(&mut self) -> Message {
        loop {
            match soon(self.stream.next()).await.unwrap().unwrap() {
                Message::Ping(_) => {}
                message => return message,
            }
        }
    }

    async fn next(&mut self) -> Value {
        let json = match (self.message().await, self.is_binary) {
            (Message::Text(text), false) => text.to_string(),
            (Message::Binary(event), true) => Event::decode(&event).unwrap().to_json(),
            (other, _) => panic!("{other:?}"),
        };
        serde_json::from_str(&json).unwrap()
    }

    async fn expect(&mut self, events: &[&str]) {
        for event in values(events) {
            assert_eq!(self.next().await, event);
        }
    }

    async fn rest_of_run(&mut self) -> Vec<Value> {
        let mut events = vec![self.next().await];
        while !["RUN_FINISHED", "RUN_ERROR"]
            .contains(&events.last().unwrap()["type"].as_str().unwrap())
        {
            events.push(self.next().await);
        }
        events
    }

    /// Checks that the next message is a close with this code, and gives its reason.
    async fn closes_with(mut self, code: u16) -> String {
        match self.message().await {
            Message::Close(Some(close)) if u16::from(close.code) == code => {
                close.reason.to_string()
            }
            other => panic!("{other:?}"),
        }
    }
}

async fn pair(flags: &[&str]) -> Pair {
    Pair::start(&[&["--websocket"], flags].concat()).await
}

async fn open(pair: &Pair, headers: Headers<'_>) -> Socket {
    let url = ws(&pair.gateway.url, "/ws");
    Socket::open(&url, headers).await.unwrap()
}

/// The upstream's next call, which has sent `events` and goes on.
async fn answered(pair: &Pair, events: &[&str]) -> Call {
    let mut call = pair.upstream.call().await;
    call.begin(200, &[("content-type", SSE)]).await;
    call.send(sse(events)).await;
    call
}

/// Starts a run, and reads as far as the upstream has sent.
async fn start(pair: &Pair, socket: &mut Socket, events: &[&str]) -> Call {
    socket.send(&new_input()).await;
    let call = answered(pair, events).await;
    socket.expect(events).await;
    call
}

fn token(delta: &str) -> String {
    TOKEN.replace("é潮🌊", delta)
}

/// The usual input with one more member, since a store would replay the same one.
fn new_input() -> String {
    INPUT.replace('}', &format!(r#","parentRunId":"{}"}}"#, fastrand::u64(..)))
}
