//! Serves one case on loopback, in writes that reach the client one by one.

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use agui_wire::Limits;
use agui_wire::codec::Format;
use agui_wire::server::{Options, Responder, read_input};
use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderName, Request, Response};
use http_body::Frame;
use http_body_util::StreamBody;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::task::{JoinHandle, JoinSet};

use super::cases::{self, Case, Ids, Needs, Script};
use crate::failure::Result;
use crate::{listen, media};

/// The pauses in one body add up to about this, so that a slow client still sees it in pieces.
const ALL_PAUSES: Duration = Duration::from_millis(200);

pub struct Server {
    pub url: String,
    task: JoinHandle<()>,
    exchange: Arc<Mutex<Option<Exchange>>>,
}

/// The client's last request, and what it was answered with.
pub struct Exchange {
    pub accept: String,
    pub admits_protobuf: bool,
    pub input_fault: Option<String>,
    /// The error says why the case does not apply. The client then got a plain run.
    pub script: std::result::Result<Script, &'static str>,
}

type Body = StreamBody<BoxStream<'static, io::Result<Frame<Bytes>>>>;

impl Server {
    pub fn start(case: Case, limits: Limits) -> Result<Self> {
        let (listener, address) = listen::bind("127.0.0.1:0")?;
        let exchange = Arc::<Mutex<_>>::default();
        let noted = exchange.clone();
        let service = service_fn(move |request| {
            let noted = noted.clone();
            async move {
                let (response, exchange) = answer(request, case, limits).await;
                *noted.lock().unwrap_or_else(PoisonError::into_inner) = Some(exchange);
                Ok::<_, Infallible>(response)
            }
        });
        let task = tokio::spawn(async move {
            // Dropping the set closes the connections.
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let (service, _) = (service.clone(), socket.set_nodelay(true));
                connections.spawn(async move {
                    let http = auto::Builder::new(TokioExecutor::new());
                    let _ = http.serve_connection(TokioIo::new(socket), service).await;
                });
            }
        });
        Ok(Self {
            url: format!("http://{address}/"),
            task,
            exchange,
        })
    }

    pub fn stop(self) -> Option<Exchange> {
        self.task.abort();
        self.exchange
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take()
    }
}

async fn answer(
    request: Request<Incoming>,
    case: Case,
    limits: Limits,
) -> (Response<Body>, Exchange) {
    let header = |name: HeaderName| {
        let values = request.headers().get_all(name).iter();
        let values = values.map(|value| String::from_utf8_lossy(value.as_bytes()));
        values.collect::<Vec<_>>().join(", ")
    };
    let (accept, admits_gzip) = (
        header(ACCEPT),
        media::lists(&header(ACCEPT_ENCODING), "gzip"),
    );
    let options = Options::default().with_limits(limits);
    // The cases are in the standard binding, so it does not count that a client names ours.
    let standard = accept
        .split(',')
        .filter(|range| !media::is(range, media::EXACT_PROTOBUF));
    let standard = Request::builder().header(ACCEPT, Vec::from_iter(standard).join(","));
    let admits_protobuf = (standard.body(()).ok())
        .is_some_and(|it| Responder::negotiate(&it, &options).format() == Format::Frames);
    // A faulty request fails its own check, and not every other one as well.
    let input = read_input(request, &options).await;
    let ids = match &input {
        Ok(input) => [&input.body().thread_id, &input.body().run_id].map(ToString::to_string),
        Err(_) => ["thread", "run"].map(String::from),
    };
    let [thread, run] = ids;
    let ids = Ids { thread, run };

    let needs_protobuf = case.format == Format::Frames || case.needs == Needs::Protobuf;
    let script = if needs_protobuf && !admits_protobuf {
        Err("its `Accept` does not admit protobuf")
    } else if case.needs == Needs::Gzip && !admits_gzip {
        Err("its `Accept-Encoding` does not admit gzip")
    } else {
        Ok(case.script(&ids))
    };
    let response = match &script {
        Ok(script) => respond(script),
        Err(_) => respond(&cases::all()[0].script(&ids)),
    };
    let exchange = Exchange {
        accept,
        admits_protobuf,
        input_fault: input.err().map(|problem| problem.detail().into()),
        script,
    };
    (response, exchange)
}

fn respond(script: &Script) -> Response<Body> {
    let broken = (script.breaks).then(|| Err(io::ErrorKind::ConnectionAborted.into()));
    let writes = script
        .writes
        .iter()
        .map(|bytes| Ok(Frame::data(bytes.clone().into())));
    let writes: Vec<_> = writes.chain(broken).collect();
    // While the body waits, hyper flushes what it has.
    let pause = ALL_PAUSES / writes.len().max(40) as u32;
    let paced = stream::iter(writes).then(move |write| async move {
        tokio::time::sleep(pause).await;
        write
    });
    let mut response =
        (Response::builder().status(script.status)).header(CONTENT_TYPE, script.content_type);
    if script.is_gzipped {
        response = response.header(CONTENT_ENCODING, "gzip");
    }
    (response.body(StreamBody::new(paced.boxed()))).expect("the head is one of ours")
}
