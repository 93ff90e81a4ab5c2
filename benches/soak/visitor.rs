//! What clients do to a server. Each checks that it gets the answer that is due.

use std::net::SocketAddr;
use std::time::Duration;

use agui_wire::client::{self, BoxError, Client, Items};
use agui_wire::codec::Item;
use agui_wire::resume::RUN_LOCATION;
use agui_wire::{Event, Limits};
use bytes::Bytes;
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::sleep;

use crate::recording::EVENTS;

/// Far less than a run, so that an HTTP/2 reader that pauses holds its agent back.
const STREAM_WINDOW: u32 = 16 << 10;

const HEAD: &str = "POST / HTTP/1.1\r\nhost: soak\r\ncontent-type: application/json\r\n";

type Outcome<T = ()> = Result<T, BoxError>;
type Pool = legacy::Client<HttpConnector, Full<Bytes>>;

/// One client, with its own choice of HTTP version and encoding.
#[derive(Clone)]
pub struct Visitor {
    address: SocketAddr,
    is_resumable: bool,
    client: Client,
    pool: Pool,
}

impl Visitor {
    /// HTTP/1.1 and HTTP/2, each with SSE and with protobuf.
    pub fn of_every_kind(address: SocketAddr, is_resumable: bool) -> Vec<Self> {
        let mut visitors = Vec::new();
        for (http2, protobuf) in [(false, false), (false, true), (true, false), (true, true)] {
            let mut tcp = HttpConnector::new();
            tcp.set_nodelay(true);
            let pool = (legacy::Client::builder(TokioExecutor::new()).http2_only(http2))
                .http2_initial_stream_window_size(STREAM_WINDOW)
                .build(tcp);
            let client = Client::new(&format!("http://{address}/")).unwrap();
            visitors.push(Self {
                address,
                is_resumable,
                client: client.with_protobuf(protobuf),
                pool,
            });
        }
        visitors
    }

    /// Does one thing, chosen at random.
    pub async fn visit(self) -> Outcome {
        let start = self.request()?;
        match fastrand::u8(0..100) {
            0..10 => self.read_slowly(start).await,
            10..20 => self.stall(start).await,
            20..35 => self.leave(start).await.map(drop),
            35..40 => self.leave_unanswered().await,
            40..55 => self.misbehave(start).await,
            55..70 if self.is_resumable => self.rejoin(start).await,
            70..75 if self.is_resumable => self.repeat(start).await,
            75..80 if self.is_resumable => self.cancel(start).await,
            _ => self.read_whole(start).await,
        }
    }

    /// Connections that fall silent and stay open, which the server must close by itself.
    pub async fn squat(self) -> Outcome<impl Sized> {
        let unread = self.open(self.request()?).await?;
        let half_a_body = format!("{HEAD}content-length: 2\r\n\r\n{{");
        let mut sockets = Vec::new();
        for sent in ["", HEAD, &half_a_body] {
            sockets.push(self.write(sent).await?);
        }
        Ok((self, unread, sockets))
    }

    async fn read_whole(&self, request: Request<Bytes>) -> Outcome {
        finish(self.open(request).await?, EVENTS).await
    }

    async fn read_slowly(&self, start: Request<Bytes>) -> Outcome {
        let mut items = self.open(start).await?;
        for count in 1..EVENTS {
            sleep(Duration::from_millis(20)).await;
            read_up_to(&mut items, count).await?;
        }
        finish(items, EVENTS).await
    }

    async fn stall(&self, start: Request<Bytes>) -> Outcome {
        let _unread = self.open(start).await?;
        sleep(Duration::from_millis(fastrand::u64(500..3000))).await;
        Ok(())
    }

    /// Gives the run's location, if it has one, and how many events were read.
    async fn leave(&self, start: Request<Bytes>) -> Outcome<(String, u64)> {
        let mut items = self.open(start).await?;
        read_up_to(&mut items, fastrand::u64(0..EVENTS)).await?;
        let location = items.head().headers.get(RUN_LOCATION);
        let location = location.map_or(Ok(""), |it| it.to_str())?;
        Ok((location.to_owned(), items.count()))
    }

    /// Leaves inside the head, inside the body, or just after them.
    async fn leave_unanswered(&self) -> Outcome {
        let body = String::from_utf8(self.request()?.into_body().into())?;
        let whole = format!("{HEAD}content-length: {}\r\n\r\n{body}", body.len());
        let sent = fastrand::usize(..2 * whole.len()).min(whole.len());
        self.write(&whole[..sent]).await.map(drop)
    }

    async fn misbehave(&self, mut request: Request<Bytes>) -> Outcome {
        let status = match fastrand::u8(0..5) {
            0 => {
                request.body_mut().truncate(20);
                400
            }
            1 => {
                *request.method_mut() = Method::PUT;
                405
            }
            2 => {
                (request.headers_mut()).insert("content-type", "image/png".parse()?);
                415
            }
            3 => {
                let too_large = format!("{HEAD}content-length: 99999999999\r\n\r\n");
                return self.expect_raw(&too_large, "HTTP/1.1 413").await;
            }
            _ => return self.expect_raw("not HTTP\r\n\r\n", "HTTP/1.1 400").await,
        };
        self.send(request, status).await?.collect().await?;
        Ok(())
    }

    async fn rejoin(&self, start: Request<Bytes>) -> Outcome {
        let (location, count) = self.leave(start.clone()).await?;
        let rest = self.follow_up(start, Method::GET, &format!("{location}?after={count}"))?;
        finish(self.open(rest).await?, EVENTS - count).await
    }

    async fn repeat(&self, start: Request<Bytes>) -> Outcome {
        self.leave(start.clone()).await?;
        self.read_whole(start).await
    }

    async fn cancel(&self, start: Request<Bytes>) -> Outcome {
        let (location, _) = self.leave(start.clone()).await?;
        let cancel = self.follow_up(start, Method::POST, &format!("{location}/cancel"))?;
        self.send(cancel, 202).await.map(drop)
    }

    /// The start of a new run, by a new caller. One in ten accepts gzip.
    fn request(&self) -> Outcome<Request<Bytes>> {
        let input = client::input("Hello");
        let mut request = self.client.request(&input)?;
        let headers = request.headers_mut();
        headers.insert("authorization", input.thread_id.parse()?);
        if fastrand::u8(..10) > 0 {
            headers.remove("accept-encoding");
        }
        Ok(request)
    }

    /// A request from the caller that sent `start`.
    fn follow_up(
        &self,
        start: Request<Bytes>,
        method: Method,
        path: &str,
    ) -> Outcome<Request<Bytes>> {
        let (mut head, _) = start.into_parts();
        (head.method, head.uri) = (method, format!("http://{}{path}", self.address).parse()?);
        Ok(Request::from_parts(head, Bytes::new()))
    }

    async fn open(&self, request: Request<Bytes>) -> Outcome<Items> {
        Ok(Items::from_response(self.send(request, 200).await?, Limits::DEFAULT).await?)
    }

    async fn send(&self, request: Request<Bytes>, status: u16) -> Outcome<Response<Incoming>> {
        let response = self.pool.request(request.map(Full::new)).await?;
        match response.status() == status {
            true => Ok(response),
            false => Err(format!("expected {status}, and got {}", response.status()).into()),
        }
    }

    async fn expect_raw(&self, request: &str, start: &str) -> Outcome {
        let mut answer = vec![0; start.len()];
        self.write(request).await?.read_exact(&mut answer).await?;
        match answer == start.as_bytes() {
            true => Ok(()),
            false => Err(format!("expected {start}, and got {}", answer.escape_ascii()).into()),
        }
    }

    async fn write(&self, text: &str) -> Outcome<TcpStream> {
        let mut socket = TcpStream::connect(self.address).await?;
        socket.write_all(text.as_bytes()).await?;
        Ok(socket)
    }
}

/// Says whether the last item that it read was `RUN_FINISHED`.
async fn read_up_to(items: &mut Items, count: u64) -> Outcome<bool> {
    let mut has_finished = false;
    while items.count() < count {
        if let Some(item) = items.read()? {
            has_finished = matches!(item, Item::Event(Event::RunFinished(_)));
        } else if !items.fill().await? {
            break;
        }
    }
    Ok(has_finished)
}

async fn finish(mut items: Items, expected: u64) -> Outcome {
    let has_finished = read_up_to(&mut items, u64::MAX).await?;
    match has_finished && items.count() == expected {
        true => Ok(()),
        false => Err(format!("a run stopped after {} of {expected} events", items.count()).into()),
    }
}
