//! Serves one script on loopback, in writes that reach the client one by one.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, io};

use agui_wire::Limits;
use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use http::Response;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http_body::Frame;
use http_body_util::StreamBody;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::sleep;

use super::cases::Check;
use super::command::{self, POLL_INTERVAL};
use super::request::Request;
use super::script::{Script, Wait};
use crate::failure::Result;
use crate::listen;

/// While the body waits, hyper flushes what it has.
const PAUSE: Duration = Duration::from_millis(3);

const CATCH_UP: Duration = Duration::from_millis(500);

/// More than the five seconds after which httpx gives up by default.
const LONG_WAIT: Duration = Duration::from_secs(6);

/// What a server answers with.
pub struct Setup {
    pub checks: Vec<Check>,
    pub limits: Limits,
    /// The file that the client prints to.
    pub output: PathBuf,
    /// How long the client's whole run may take.
    pub timeout: Duration,
}

pub struct Server {
    pub url: String,
    task: JoinHandle<()>,
    exchange: Arc<Mutex<Option<Exchange>>>,
}

/// The client's last request, and what it was answered with.
pub struct Exchange {
    pub request: Request,
    /// Whether it asked for a run that an earlier request had started.
    pub is_repeat: bool,
    pub playback: Arc<Playback>,
}

pub struct Playback {
    pub script: Script,
    pub long_wait: Duration,
    /// If a hold ran out, how many lines the client had printed by then.
    pub printed_in_hold: OnceLock<usize>,
    output: PathBuf,
}

type Body = StreamBody<BoxStream<'static, io::Result<Frame<Bytes>>>>;

impl Server {
    pub fn start(setup: Setup) -> Result<Self> {
        let (listener, address) = listen::bind("127.0.0.1:0")?;
        let exchange = Arc::<Mutex<_>>::default();
        let (setup, noted) = (Arc::new(setup), exchange.clone());
        let service = service_fn(move |request| {
            let (setup, noted) = (setup.clone(), noted.clone());
            async move { Ok::<_, Infallible>(answer(request, &setup, &noted).await) }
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
    request: http::Request<Incoming>,
    setup: &Setup,
    noted: &Mutex<Option<Exchange>>,
) -> Response<Body> {
    let request = Request::read(request, setup.limits).await;
    let playback = Arc::new(Playback {
        script: Script::new(&setup.checks, request.input.clone()),
        long_wait: LONG_WAIT.min(setup.timeout / 3),
        printed_in_hold: OnceLock::new(),
        output: setup.output.clone(),
    });
    let mut noted = noted.lock().unwrap_or_else(PoisonError::into_inner);
    let is_repeat = noted.as_ref().is_some_and(|earlier| {
        let has_started = earlier.request.is_valid() && playback.script.status == 200;
        let is_same_run = request.input["runId"] == earlier.request.input["runId"];
        has_started && (is_same_run || request.has_last_event_id)
    });
    *noted = Some(Exchange {
        request,
        is_repeat,
        playback: playback.clone(),
    });
    respond(playback)
}

fn respond(playback: Arc<Playback>) -> Response<Body> {
    let script = &playback.script;
    let mut response =
        (Response::builder().status(script.status)).header(CONTENT_TYPE, script.content_type);
    if script.is_gzipped {
        response = response.header(CONTENT_ENCODING, "gzip");
    }
    let cursor = Cursor {
        playback,
        index: 0,
        is_watchable: true,
    };
    let frames = stream::try_unfold(cursor, |mut cursor| async {
        let bytes = cursor.next().await?;
        Ok(bytes.map(|bytes| (Frame::data(bytes), cursor)))
    });
    (response.body(StreamBody::new(frames.boxed()))).expect("the head is one of ours")
}

struct Cursor {
    playback: Arc<Playback>,
    index: usize,
    /// A command that has once printed too little, perhaps for want of a flush, is not waited for again.
    is_watchable: bool,
}

impl Cursor {
    /// Waits until the next write is due. An error breaks the connection.
    async fn next(&mut self) -> io::Result<Option<Bytes>> {
        let (playback, index) = (&*self.playback, self.index);
        let broken = || Err(io::ErrorKind::ConnectionAborted.into());
        sleep(PAUSE).await;
        for (_, wait) in playback.script.waits.iter().filter(|it| it.0 == index) {
            match *wait {
                Wait::Silence => sleep(playback.long_wait).await,
                Wait::CatchUp(_) if !self.is_watchable => {}
                Wait::CatchUp(lines) => {
                    self.is_watchable = playback.printed(lines, CATCH_UP).await >= lines;
                }
                Wait::Hold(lines) => {
                    let printed = playback.printed(lines, playback.long_wait).await;
                    if printed < lines {
                        playback.printed_in_hold.get_or_init(|| printed);
                        return broken();
                    }
                }
            }
        }
        self.index += 1;
        match playback.script.writes.get(index) {
            None if playback.script.breaks => broken(),
            bytes => Ok(bytes.cloned().map(Bytes::from)),
        }
    }
}

impl Playback {
    /// How many lines the client has printed, once they are `wanted` or `patience` has run out.
    async fn printed(&self, wanted: usize, patience: Duration) -> usize {
        let deadline = Instant::now() + patience;
        loop {
            let printed = command::lines(&fs::read(&self.output).unwrap_or_default()).count();
            if printed >= wanted || Instant::now() >= deadline {
                return printed;
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}
