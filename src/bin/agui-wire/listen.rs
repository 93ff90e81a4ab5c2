//! What every command that is a server has: its options, its socket, its log and its signals.

use std::convert::Infallible;
use std::io::{self, IsTerminal, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use agui_wire::server::{BoxError, Options, Server};
use agui_wire::{Limits, websocket};
use http::{Request, Response};
use hyper::body::Incoming;
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::{Handle, Runtime};
use tokio::sync::oneshot;
use tower_service::Service;

use crate::failure::{Failure, Result};
use crate::log::{self, LogFormat};
use crate::{allocator, duration, limits, report};

/// Connections that may wait to be accepted, as when every client returns after a restart.
const BACKLOG: u32 = 4096;

#[derive(clap::Args)]
pub struct ListenArgs {
    /// HOST:PORT, or a port on loopback; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8000")]
    listen: String,

    /// Send a keep-alive after this much silence; 0 turns them off
    ///
    /// Keep it below the read timeout of a proxy in front, such as nginx's proxy_read_timeout of 60
    /// seconds. Keep-alives begin only once the agent has answered, so an agent that is slow to start
    /// needs a longer timeout there.
    #[arg(long, value_name = "TIME", default_value = "15s", value_parser = duration::parse)]
    keep_alive: Duration,

    /// Compress responses for clients that accept gzip
    #[arg(long)]
    gzip: bool,

    /// Round an integer that a client of standard protobuf cannot get whole, and do not end its run
    #[arg(long)]
    lossy: bool,

    /// How long runs may go on after SIGTERM or Ctrl-C, before they end with RUN_ERROR
    ///
    /// Ending those runs takes up to 4 seconds more. No other process takes a run over, so a retry needs
    /// a new runId.
    #[arg(long, value_name = "TIME", default_value = "25s", value_parser = duration::parse)]
    drain_timeout: Duration,

    /// Go on accepting for this long after SIGTERM, until a load balancer has noticed
    #[arg(long, value_name = "TIME", default_value = "0", value_parser = duration::parse)]
    shutdown_delay: Duration,

    /// Close a client's connection that has had no request for this long [default: 30s, and 10m for a WebSocket]
    ///
    /// Make it outlast the idle connections of a load balancer in front. Google's needs 620s.
    #[arg(long, value_name = "TIME", value_parser = duration::parse_positive)]
    client_idle_timeout: Option<Duration>,

    /// The memory for all request bodies together; past it, the largest get 503 [default: 224MiB]
    #[arg(long, value_name = "BYTES", value_parser = limits::parse_size)]
    max_inflight_bytes: Option<usize>,

    /// Serve runs over WebSockets too, at the agent's path plus /ws
    #[arg(long)]
    websocket: bool,

    /// Let in the pages of this origin, as in http://localhost:5173; `*` lets any; may be repeated
    #[arg(long, value_name = "ORIGIN", value_delimiter = ' ')]
    allow_origin: Vec<String>,
}

impl ListenArgs {
    /// Each call makes a limit of its own on bytes in flight, so clone what it gives.
    pub fn options(&self, limits: Limits) -> Options {
        let options = match self.max_inflight_bytes {
            Some(bytes) => Options::default().with_max_inflight_bytes(bytes),
            None => Options::default(),
        };
        (options.with_limits(limits))
            .with_keep_alive(self.keep_alive)
            .with_gzip(self.gzip)
            .with_lossy(self.lossy)
    }

    pub fn allowed_origins(&self) -> impl Iterator<Item = &str> {
        let origins = self.allow_origin.iter().flat_map(|it| it.split(','));
        origins.filter(|origin| !origin.is_empty())
    }

    /// `None` if there are to be no WebSockets.
    pub fn websocket(&self, server: &Options) -> Result<Option<websocket::Options>> {
        if !self.websocket {
            return Ok(None);
        }
        let mut options = websocket::Options::default().with_server(server.clone());
        if let Some(timeout) = self.client_idle_timeout {
            options = options.with_idle_timeout(timeout);
        }
        for origin in self.allowed_origins() {
            let host = origin
                .trim_end_matches('/')
                .split_once("://")
                .map(|it| it.1);
            let is_host = |host: &str| !host.contains(['/', '*', '?', '#', '@']);
            if !host.is_some_and(is_host) && !["*", "null"].contains(&origin) {
                let expected = "expected SCHEME://HOST[:PORT] with no path or pattern, or `*`";
                return Err(Failure::usage(format!("--allow-origin: {expected}")));
            }
            options = options.with_allowed_origin(origin);
        }
        Ok(Some(options))
    }

    /// Serves until a signal, and then drains. A second signal stops at once.
    pub async fn serve<S, B>(&self, service: S) -> Result
    where
        S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible>,
        S: Clone + Send + 'static,
        S::Future: Send,
        B: http_body::Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        let mut signals = Signals::catch()?;
        let (listener, address) = bind(&self.listen)?;
        announce("listening", address);

        let (drain, draining) = oneshot::channel::<()>();
        let mut server = Server::new(service).with_drain_timeout(self.drain_timeout);
        if let Some(timeout) = self.client_idle_timeout {
            server = server.with_idle_timeout(timeout);
        }
        let signalled = async {
            signals.next().await;
            if !self.shutdown_delay.is_zero() {
                tracing::info!(delay = ?self.shutdown_delay, "still accepting");
                if tokio::time::timeout(self.shutdown_delay, signals.next())
                    .await
                    .is_ok()
                {
                    return;
                }
            }
            if io::stderr().is_terminal() {
                report::note("letting runs finish; press Ctrl-C again to stop at once");
            } else {
                let tasks = Handle::current().metrics().num_alive_tasks();
                tracing::info!(tasks, "draining");
            }
            drop(drain);
            signals.next().await;
        };
        tokio::select! {
            () = server.serve_until(listener, draining) => {}
            () = signalled => {}
        }
        Ok(())
    }
}

/// Listens on `HOST:PORT` or a port on loopback, and gives the address that it got.
pub fn bind(address: &str) -> Result<(TcpListener, SocketAddr)> {
    if address.contains("://") {
        let problem = format!("cannot listen on {address}: give HOST:PORT, with no scheme");
        return Err(Failure::usage(problem));
    }
    let listen = || {
        let mut candidates = match address.trim_start_matches(':').parse::<u16>() {
            Ok(port) => ("127.0.0.1", port).to_socket_addrs()?,
            Err(_) => address.to_socket_addrs()?,
        };
        let address = candidates.next().ok_or(io::ErrorKind::AddrNotAvailable)?;
        let socket = match address.is_ipv4() {
            true => TcpSocket::new_v4()?,
            false => TcpSocket::new_v6()?,
        };
        // On Windows this would let another program take the port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        let address = socket.local_addr()?;
        io::Result::Ok((socket.listen(BACKLOG)?, address))
    };
    listen().map_err(|error| Failure::io(format_args!("listen on {address}"), &error))
}

/// Scripts read the address from this line, so it is written in one piece.
pub fn announce(what: &str, address: SocketAddr) {
    let _ = io::stderr().write_all(format!("{what} on http://{address}\n").as_bytes());
}

/// Runs a server's work on every core, with the library's log on standard error.
pub fn block_on(work: impl Future<Output = Result>) -> Result {
    block_on_logging(LogFormat::Text, work)
}

pub fn block_on_logging(format: LogFormat, work: impl Future<Output = Result>) -> Result {
    log::start(format);
    let runtime = Runtime::new().and_then(|runtime| {
        allocator::release_regularly(runtime.handle().clone())?;
        Ok(runtime)
    });
    let runtime = runtime.map_err(|error| Failure::io("start threads", &error))?;
    runtime.block_on(work)
}

impl Signals {
    /// Hears each SIGTERM and Ctrl-C from now on, as does any other that has been caught.
    pub fn catch() -> Result<Self> {
        Self::new().map_err(|error| Failure::io("catch signals", &error))
    }
}

#[cfg(unix)]
pub struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        let interrupt = signal(SignalKind::interrupt())?;
        Ok(Self([interrupt, signal(SignalKind::terminate())?]))
    }

    pub async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
pub struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    pub async fn next(&mut self) {
        self.0.recv().await;
    }
}
