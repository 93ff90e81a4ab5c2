//! Both ends of the streams. Each token's text is the time at which it was written.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use agui_wire::Event;
use agui_wire::client::{self, Client, Events};
use futures_util::{StreamExt, stream};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::{Barrier, Notify};
use tokio::task::JoinSet;
use tokio::time::{interval_at, sleep};

use crate::proxy::Proxy;
use crate::{PACE, PACED_STREAMS};

const MESSAGE_ID: &str = "351d7d42-dde6-4448-9118-1ab45514af61";
const OPENED_AT_ONCE: usize = 100;
const LARGE_BYTES: usize = 1 << 20;
const BETWEEN_LARGE: Duration = Duration::from_millis(500);

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
/// Tokens begin once every paced stream is open and being read.
static START: LazyLock<Barrier> = LazyLock::new(|| Barrier::new(PACED_STREAMS + 1));

/// Asks for the next token of the one stream that is not paced.
static NEXT: Notify = Notify::const_new();

/// An agent that answers SSE, on a thread of its own. The path says how many tokens to send, and
/// ends in `/asked` if each waits to be asked for, or in `/large`.
pub struct Upstream {
    pub address: SocketAddr,
    /// Each connection holds a clone.
    connections: Arc<()>,
}

impl Upstream {
    pub fn start() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let (address, connections) = (socket.local_addr().unwrap(), Arc::new(()));
        let counter = Arc::downgrade(&connections);
        let listener = socket.listen(4096).unwrap().into_std().unwrap();
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        std::thread::spawn(move || {
            runtime.enable_all().build().unwrap().block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener).unwrap();
                loop {
                    let ((socket, _), counted) =
                        (listener.accept().await.unwrap(), counter.upgrade());
                    tokio::spawn(async move { (answer(socket).await, counted) });
                }
            })
        });
        Self {
            address,
            connections,
        }
    }

    pub async fn until_idle(&self) {
        while Arc::strong_count(&self.connections) > 1 {
            sleep(Duration::from_millis(10)).await;
        }
    }
}

async fn answer(socket: TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let (mut socket, mut line) = (BufReader::with_capacity(2048, socket), String::new());
    socket.read_line(&mut line).await?;
    let tokens: usize = line.split(['/', ' ']).nth(2).unwrap().parse().unwrap();

    let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\
        transfer-encoding: chunked\r\nconnection: close\r\n\r\n";
    let started = chunk(&Event::run_started("t", "r"));
    let opened = chunk(&Event::text_message_start(MESSAGE_ID));
    socket
        .write_all(format!("{head}{started}{opened}").as_bytes())
        .await?;
    if line.contains("/asked") {
        let token = chunk(&Event::text_message_content(MESSAGE_ID, " word"));
        for _ in 0..tokens {
            NEXT.notified().await;
            socket.write_all(token.as_bytes()).await?;
        }
    } else if line.contains("/large") {
        let token = chunk(&Event::text_message_content(
            MESSAGE_ID,
            "x".repeat(LARGE_BYTES),
        ));
        for _ in 0..tokens {
            sleep(BETWEEN_LARGE).await;
            socket.write_all(token.as_bytes()).await?;
        }
    } else if tokens > 0 {
        START.wait().await;
        // Real streams do not keep step with each other.
        let first = tokio::time::Instant::now() + PACE.mul_f64(1.0 + fastrand::f64());
        let mut ticks = interval_at(first, PACE);
        for _ in 0..tokens {
            ticks.tick().await;
            let now = EPOCH.elapsed().as_micros().to_string();
            let token = chunk(&Event::text_message_content(MESSAGE_ID, now));
            socket.write_all(token.as_bytes()).await?;
        }
    }
    socket.read_to_end(&mut Vec::new()).await.map(drop)
}

fn chunk(event: &Event<'_>) -> String {
    let data = format!("data: {}\n\n", event.to_json());
    format!("{:x}\r\n{data}\r\n", data.len())
}

/// A stream whose message has started, and how many tokens are to come.
pub struct Stream(Events, usize);

pub async fn open(proxy: &Proxy, count: usize, tokens: usize) -> Vec<Stream> {
    open_at(proxy, count, tokens, "").await
}

/// Reads one stream, in which a token is written only when the one before it has arrived. So no
/// two share any work, however slow the proxy is.
pub async fn one_by_one(proxy: &Proxy, tokens: usize) {
    let Stream(mut events, _) = open_at(proxy, 1, tokens, "/asked").await.remove(0);
    for _ in 0..tokens {
        NEXT.notify_one();
        let event = events.next().await.unwrap().unwrap();
        assert_eq!(event.tag(), "TEXT_MESSAGE_CONTENT");
    }
}

/// Reads one stream of a few large events, which lasts about as long as a paced one.
pub async fn large_events(proxy: &Proxy) {
    let Stream(events, count) = open_at(proxy, 1, 3, "/large").await.remove(0);
    events
        .take(count)
        .for_each(async |event| drop(event.unwrap()))
        .await;
}

async fn open_at(proxy: &Proxy, count: usize, tokens: usize, suffix: &str) -> Vec<Stream> {
    let client = Client::new(&format!("http://{}/{tokens}{suffix}", proxy.address)).unwrap();
    let client = client.with_protobuf(proxy.format().is_frames());
    let open = async |_| {
        let request = client.request(&client::input("Hello")).unwrap();
        let response = client.send(request.map(http_body_util::Full::new)).await;
        let response = response.unwrap();
        assert_eq!(client::format_of(response.headers()), Some(proxy.format()));
        let mut events = Events::from_response(response).await.unwrap();
        for tag in ["RUN_STARTED", "TEXT_MESSAGE_START"] {
            assert_eq!(events.next().await.unwrap().unwrap().tag(), tag);
        }
        Stream(events, tokens)
    };
    let opening = stream::iter(0..count).map(open);
    opening.buffer_unordered(OPENED_AT_ONCE).collect().await
}

/// How long each token took from the upstream to its reader, and the streams, still open.
pub async fn delays(streams: Vec<Stream>) -> (Vec<Duration>, Vec<Events>) {
    let read = async |Stream(mut events, tokens)| {
        let mut delays = Vec::with_capacity(tokens);
        for _ in 0..tokens {
            let Event::TextMessageContent(token) = events.next().await.unwrap().unwrap() else {
                panic!("expected a token");
            };
            delays.push(EPOCH.elapsed() - Duration::from_micros(token.delta.parse().unwrap()));
        }
        (delays, events)
    };
    let readers: JoinSet<_> = streams.into_iter().map(read).collect();
    START.wait().await;
    let (delays, open): (Vec<_>, _) = readers.join_all().await.into_iter().unzip();
    (delays.concat(), open)
}
