//! The client, and the requests that it makes.

use std::fmt;
use std::future::poll_fn;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, Uri};
use http_body_util::BodyExt;
use tokio::sync::Notify;

use super::connect::{Pool, Settings};
use super::error::Evidence;
use super::{Body, Error, ErrorKind};
use crate::codec::Document;
use crate::event::{Content, Message, RunAgentInput};
use crate::http::{BoxError, PREFER, RESUMABLE, media, new_id, unless_zero};
use crate::{Diagnostics, Limit, Limits, pipeline};

/// The input for a new thread that holds one message from the user. Every id in it is new.
///
/// ```
/// let mut input = agui_wire::client::input("And tomorrow?");
/// input.thread_id = "weather".into();
/// assert_eq!(input.messages.len(), 1);
/// ```
#[must_use]
pub fn input<'a>(message: impl Into<Content<'a>>) -> RunAgentInput<'a> {
    let mut input = RunAgentInput::new(new_id(), new_id(), [Message::user(new_id(), message)]);
    // Optional in 1.0, but servers on earlier SDKs require them.
    (input.tools, input.context) = (Some(Vec::new()), Some(Vec::new()));
    input.state = Some(crate::Map::default().into());
    input.forwarded_props = input.state.clone();
    input
}

/// Calls the agent at one URL. Clones share their connections.
///
/// On HTTP/2, runs share one connection, and those beyond the server's limit on streams wait for a
/// free one. Each may have 1 MiB waiting unread without holding up the others, up to 256 MiB or about
/// half a million tokens in all. A connection that is silent for 15 seconds is pinged, and given up
/// 10 seconds later.
///
/// ```no_run
/// use agui_wire::client::{self, Client, Error};
/// use futures_util::TryStreamExt;
/// use std::time::Duration;
///
/// # async fn example() -> Result<(), Error> {
/// let client = Client::new("http://127.0.0.1:8000/agent")?
///     .with_header("authorization", "Bearer 0123456789")?
///     .with_idle_timeout(Duration::from_secs(60));
/// let events: Vec<_> = client.run(&client::input("Hello")).await?.try_collect().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client {
    pub(crate) url: Uri,
    pub(super) headers: HeaderMap,
    /// Where runs go, if they go over a WebSocket. It has the scheme of its handshake.
    #[cfg(feature = "websocket")]
    pub(crate) socket_url: Option<Uri>,
    pub(super) protobuf: bool,
    pub(super) idle_timeout: Option<Duration>,
    pub(super) rejoin_timeout: Option<Duration>,
    pub(super) limits: Limits,
    settings: Settings,
    /// Made at the first call, when the settings are known.
    pool: Arc<OnceLock<Pool>>,
    /// The user's own service, in place of the pool.
    transport: Option<Transport>,
}

type Transport =
    Arc<dyn Fn(Request<Body>) -> BoxFuture<'static, Result<Response<Body>, Error>> + Send + Sync>;

impl Client {
    /// A client for an `http` URL, or with the `tls` feature an `https` one. Nothing is sent yet.
    ///
    /// With the `websocket` feature it takes `ws` and `wss` too, as in `ws://127.0.0.1:8000/ws`. Each
    /// run then has a socket of its own. Rejoining, cancelling and all else go over HTTP.
    pub fn new(url: &str) -> Result<Self, Error> {
        #[cfg(feature = "websocket")]
        if let Some(socket_url) = super::websocket::handshake_url(url) {
            let mut client = Self::new(&socket_url)?.with_http1_only(true);
            let agent_url = crate::http::messages::agent_url(&client.url);
            let agent_url = agent_url.ok_or_else(|| Error::invalid("invalid URL"))?;
            client.socket_url = Some(std::mem::replace(&mut client.url, agent_url));
            return Ok(client);
        }
        Ok(Self {
            url: parse_url(url)?,
            #[cfg(feature = "websocket")]
            socket_url: None,
            headers: HeaderMap::new(),
            protobuf: true,
            // Most agents send no keep-alives, and are silent for a whole tool call.
            idle_timeout: Some(Duration::from_secs(300)),
            rejoin_timeout: Some(Duration::from_secs(30)),
            limits: Limits::DEFAULT,
            settings: Settings::default(),
            pool: Arc::default(),
            transport: None,
        })
    }

    /// Adds a header to every request, in place of ours if it has the name of one. Its value is
    /// treated as a secret.
    pub fn with_header(
        mut self,
        name: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
    ) -> Result<Self, Error> {
        let name = HeaderName::from_bytes(name.as_ref());
        let name = name.map_err(|_| Error::invalid("invalid header name"))?;
        let mut value = HeaderValue::from_bytes(value.as_ref())
            .map_err(|_| Error::invalid(format!("invalid value for the header `{name}`")))?;
        value.set_sensitive(true);
        self.headers.append(name, value);
        Ok(self)
    }

    /// Whether to ask for protobuf as well as SSE, which is the default: our own binding, which loses
    /// nothing, or else the standard one. Whichever comes is read.
    #[must_use]
    pub fn with_protobuf(mut self, ask: bool) -> Self {
        self.protobuf = ask;
        self
    }

    /// Sets the longest wait for a response's head, or for its next bytes: five minutes by
    /// default. A keep-alive starts it again. `None` or zero waits for ever.
    #[must_use]
    pub fn with_idle_timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.idle_timeout = unless_zero(timeout);
        self
    }

    /// Sets how long to keep trying to rejoin a resumable run after each break: 30 seconds by
    /// default. `None` or zero never rejoins.
    ///
    /// A run is resumable if its response has the header `Agui-Run-Location`, with a location on the
    /// same origin. When the connection breaks or falls silent, the client asks there for the events
    /// that it lacks, with its own URL's query. It tries again, with growing pauses, after a failed
    /// connection and the statuses 408, 429 and 5xx. It stops at once if the run has no more events.
    #[must_use]
    pub fn with_rejoin_timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.rejoin_timeout = unless_zero(timeout);
        self
    }

    /// Sets the limits on the input and on each event.
    #[must_use]
    pub fn with_limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Sets the time to make a connection, with its TLS handshake: ten seconds by default. `None` or
    /// zero leaves it to the system.
    #[must_use]
    pub fn with_connect_timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.settings_mut().timeout = unless_zero(timeout);
        self
    }

    /// Sets how long an idle connection is kept for the next request: one second by default. Keep
    /// it below the server's own time, or a POST can meet a closing connection. Zero keeps none.
    #[must_use]
    pub fn with_pool_idle_timeout(mut self, timeout: Duration) -> Self {
        self.settings_mut().pool_idle_timeout = timeout;
        self
    }

    /// Reads at most this much of an HTTP/1.1 response at once. Its head must fit too.
    #[cfg(feature = "gateway")]
    pub(crate) fn with_read_buffer(mut self, bytes: usize) -> Self {
        self.settings_mut().read_buffer = Some(bytes);
        self
    }

    /// Speaks HTTP/1.1 even to a server that offers HTTP/2, so that each run has its own connection.
    #[must_use]
    pub fn with_http1_only(mut self, only: bool) -> Self {
        self.settings_mut().insist_on(http::Version::HTTP_11, only);
        self
    }

    /// Speaks HTTP/2 without negotiating it, which is the only way to have it without TLS.
    #[must_use]
    pub fn with_http2_only(mut self, only: bool) -> Self {
        self.settings_mut().insist_on(http::Version::HTTP_2, only);
        self
    }

    /// Trusts only these root certificates, in PEM, and not the system's.
    ///
    /// ```no_run
    /// use agui_wire::client::{BoxError, Client};
    /// use std::fs::read;
    ///
    /// let client = Client::new("https://agent.internal/")?
    ///     .with_root_certificates(read("ca.pem")?)?
    ///     .with_client_certificate(read("client.pem")?, read("client.key")?)?;
    /// # Ok::<(), BoxError>(())
    /// ```
    #[cfg(feature = "tls")]
    pub fn with_root_certificates(mut self, pem: impl AsRef<[u8]>) -> Result<Self, Error> {
        self.settings_mut().tls.trust(pem.as_ref())?;
        Ok(self)
    }

    /// Sets what to show a server that asks for a certificate: a chain that starts with the client's
    /// own, and its private key, both in PEM.
    #[cfg(feature = "tls")]
    pub fn with_client_certificate(
        mut self,
        chain: impl AsRef<[u8]>,
        key: impl AsRef<[u8]>,
    ) -> Result<Self, Error> {
        (self.settings_mut().tls).identify(chain.as_ref(), key.as_ref())?;
        Ok(self)
    }

    /// Sends every request through a tower service, in place of our own connections: for a proxy, your
    /// own TLS, tokens that are refreshed, tracing, or an agent in the same process.
    ///
    /// An `AgentService` or an axum `Router` will do, and an `https` URL still needs the `tls` feature.
    /// Rejoining, the idle timeout and the limits stay. The settings for connections and TLS have no
    /// effect. A failure of the service is [`NoResponse`](ErrorKind::NoResponse), as we cannot know
    /// what it sent, and its own error is the `source`, whatever that shows.
    ///
    /// ```
    /// use agui_wire::client::{Body, BoxError, Client};
    ///
    /// let http = reqwest::Client::new();
    /// let transport = tower::service_fn(move |request: http::Request<Body>| {
    ///     let http = http.clone();
    ///     async move {
    ///         let response = http.execute(request.map(reqwest::Body::wrap).try_into()?).await?;
    ///         Ok::<_, reqwest::Error>(http::Response::from(response))
    ///     }
    /// });
    /// let client = Client::new("http://127.0.0.1:8000/")?.with_transport(transport);
    /// # Ok::<(), BoxError>(())
    /// ```
    #[must_use]
    pub fn with_transport<S, B>(mut self, service: S) -> Self
    where
        S: tower_service::Service<Request<Body>, Response = Response<B>>,
        S: Clone + Send + Sync + 'static,
        S::Future: Send,
        S::Error: Into<BoxError>,
        B: http_body::Body<Data = Bytes> + Send + 'static,
        B::Error: Into<BoxError>,
    {
        self.transport = Some(Arc::new(move |request| {
            let mut service = service.clone();
            Box::pin(async move {
                let failed = |kind, message| {
                    move |cause: S::Error| Error::new(kind, message).caused_by(cause)
                };
                (poll_fn(|cx| service.poll_ready(cx)).await)
                    .map_err(failed(ErrorKind::Connect, "the transport takes no request"))?;
                let response = service.call(request).await;
                let response = response.map_err(failed(
                    ErrorKind::NoResponse,
                    "no response from the transport",
                ))?;
                Ok(response.map(Body::boxed))
            })
        }));
        self
    }

    /// The request that [`run`](Self::run) would send, to change it or to give it to another HTTP
    /// client. The input is [prepared](pipeline::prepare_input) first.
    pub fn request(&self, input: &RunAgentInput<'_>) -> Result<Request<Bytes>, Error> {
        let (mut input, mut body) = (input.clone(), Vec::new());
        pipeline::prepare_input(&mut input, None, &mut Diagnostics::new());
        input.write_json(&mut body);
        if body.len() > self.limits.max_event_size() {
            let error = crate::Error::limit(Limit::EventSize, &self.limits);
            return Err(
                Error::invalid(format!("the input is {error}")).with(Evidence::Protocol(error))
            );
        }

        let mut request = Request::new(body.into());
        (*request.method_mut(), *request.uri_mut()) = (Method::POST, self.url.clone());
        let headers = request.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(media::JSON));
        // We know how to rejoin and to cancel, so a lost connection need not stop the run.
        headers.insert(PREFER, HeaderValue::from_static(RESUMABLE));
        headers.extend(self.usual_headers());
        headers.extend(self.headers.clone());
        Ok(request)
    }

    /// Sends any request to this client's host, and gives the response whatever its status.
    ///
    /// Only the path and query of the request's URI count. The client's headers replace those of
    /// the same name, and nothing else is added or followed. [`Items`](super::Items) reads the events.
    pub async fn send<B>(&self, request: Request<B>) -> Result<Response<Body>, Error>
    where
        B: http_body::Body<Data = Bytes> + Send + 'static,
        B::Error: Into<BoxError>,
    {
        let progress = Arc::new(Notify::new());
        let mut request = request.map(|body| {
            let progress = progress.clone();
            let body = body.inspect_frame(move |_| progress.notify_one());
            body.map_err(Into::into).boxed_unsync()
        });
        let mut url = self.url.clone().into_parts();
        url.path_and_query = request.uri().path_and_query().cloned();
        let url = Uri::from_parts(url)
            .map_err(|cause| Error::invalid("invalid path").caused_by(cause))?;
        // The connection decides the version, not whoever made the request.
        (*request.uri_mut(), *request.version_mut()) = (url, http::Version::HTTP_11);
        request.headers_mut().extend(self.headers.clone());

        let timeout = self.idle_timeout.unwrap_or(Duration::MAX);
        if let Some(transport) = &self.transport {
            let response = transport(request.map(Body::boxed));
            let response = unless_idle(timeout, &progress, response).await??;
            return Ok(response.map(|body| body.with_idle_timeout(self.idle_timeout)));
        }
        match unless_idle(timeout, &progress, self.pool()?.request(request)).await? {
            Ok(response) => Ok(response.map(|body| Body::new(body, self.idle_timeout))),
            Err(cause) => Err(self.unanswered(cause)),
        }
    }

    pub(super) fn usual_headers(&self) -> HeaderMap {
        let (mut headers, value) = (HeaderMap::new(), HeaderValue::from_static);
        let accept = media::accept(self.protobuf);
        headers.insert(ACCEPT, accept.try_into().expect("it is printable ASCII"));
        #[cfg(feature = "gzip")]
        headers.insert(http::header::ACCEPT_ENCODING, value("gzip"));
        let product = concat!("agui-wire/", env!("CARGO_PKG_VERSION"));
        headers.insert(USER_AGENT, value(product));
        headers
    }

    fn pool(&self) -> Result<&Pool, Error> {
        if let Some(pool) = self.pool.get() {
            return Ok(pool);
        }
        let pool = self.settings.pool(&self.url)?;
        Ok(self.pool.get_or_init(|| pool))
    }

    /// Connections that were made under the old settings stay with the clones.
    fn settings_mut(&mut self) -> &mut Settings {
        self.pool = Arc::default();
        &mut self.settings
    }

    fn host(&self) -> &str {
        self.url.authority().map_or("", |it| it.as_str())
    }

    fn unanswered(&self, cause: hyper_util::client::legacy::Error) -> Error {
        // hyper calls a request cancelled only when it gives it back with nothing written.
        let inner = std::error::Error::source(&cause).and_then(|it| it.downcast_ref());
        let is_unsent = cause.is_connect() || inner.is_some_and(hyper::Error::is_canceled);
        let (kind, what) = match is_unsent {
            true => (ErrorKind::Connect, "cannot connect to"),
            false => (ErrorKind::NoResponse, "no response from"),
        };
        let error = Error::new(kind, format!("{what} {}", self.host())).caused_by(cause);
        // rustls has no type for this cause, only its name.
        match format!("{error:#}").contains("CaUsedAsEndEntity") {
            true => error.noting(
                "its certificate is marked as a CA's, which a server may not use; make it again with \
                 `openssl req -x509 -addext basicConstraints=critical,CA:FALSE -addext subjectAltName=DNS:NAME`",
            ),
            false => error,
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Client").field("host", &self.host())).finish_non_exhaustive()
    }
}

/// Waits for a response. An upload that keeps moving is not idle, however long it takes.
async fn unless_idle<F: Future + Unpin>(
    timeout: Duration,
    progress: &Notify,
    mut response: F,
) -> Result<F::Output, Error> {
    loop {
        tokio::select! {
            biased;
            response = &mut response => return Ok(response),
            moved = tokio::time::timeout(timeout, progress.notified()) => {
                moved.map_err(|_| Error::timed_out(timeout))?;
            }
        }
    }
}

fn parse_url(url: &str) -> Result<Uri, Error> {
    let url = Uri::try_from(url).map_err(|cause| {
        let problem = match url.contains("://") {
            true => "invalid URL",
            false => "the URL must start with http:// or https://",
        };
        Error::invalid(problem).caused_by(cause)
    })?;
    let authority = url.authority().map_or("", |it| it.as_str());
    let port = authority.strip_prefix(url.host().unwrap_or_default());
    let fault = match url.scheme_str() {
        _ if authority.contains('@') => {
            "the URL holds credentials; send them in an Authorization header"
        }
        Some("https") if cfg!(not(feature = "tls")) => "an https URL needs the `tls` feature",
        Some("http" | "https") if url.port().is_some() || matches!(port, Some("" | ":")) => {
            return Ok(url);
        }
        Some("ws" | "wss") => "a WebSocket URL needs the `websocket` feature",
        // hyper would go to the default port.
        Some("http" | "https") => "the URL's port is not a number up to 65535",
        _ => "the URL must start with http:// or https://",
    };
    Err(Error::invalid(fault))
}
