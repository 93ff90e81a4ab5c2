use std::pin::pin;
use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use http::header::{ACCEPT, CACHE_CONTROL, CONTENT_TYPE, VARY};
use http::{HeaderValue, Request, Response};
use tracing::Instrument;

use super::body::{EventSource, EventStream};
use super::shared::{AgentSource, Shared};
use super::supervise::supervise;
use super::writer::RunWriter;
use super::{Body, BoxError, Options, Run, Shutdown};
use crate::codec::{Format, Item};
use crate::http::headers::{admits, elements};
use crate::http::idle::IdleTimer;
use crate::http::media;
use crate::http::wake::WakeFilter;

/// Makes the streamed response, for those who have a handler of their own.
///
/// It has everything that [`AgentService`](super::AgentService) does once a request is read: the
/// headers, the order check, keep-alives, gzip, and a terminal event whatever happens.
///
/// Every stream has `Vary`, `Cache-Control: no-cache, no-transform` and `X-Accel-Buffering: no`,
/// which keep proxies such as nginx from holding events back.
///
/// ```
/// use agui_wire::Event;
/// use agui_wire::server::{BoxError, Options, Responder};
/// use http_body_util::BodyExt;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// let request = http::Request::post("/").header("accept", "text/event-stream").body(())?;
/// let events = [Event::run_started("t", "r"), Event::run_finished("t", "r")];
/// let events = futures_util::stream::iter(events.map(Ok::<_, BoxError>));
/// let response = Responder::negotiate(&request, &Options::default()).stream(events);
/// assert_eq!(response.headers()["content-type"], "text/event-stream");
/// let sse = response.into_body().collect().await?.to_bytes();
/// assert!(sse.starts_with(br#"data: {"type":"RUN_STARTED""#));
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "nothing is answered until `run` or `stream` is called"]
pub struct Responder {
    pub(crate) format: Format,
    #[cfg(feature = "gzip")]
    gzip: bool,
    options: Options,
    shutdown: Shutdown,
}

impl Responder {
    /// Chooses the format and the compression from a request's headers, and watches the
    /// [`Shutdown`] in its extensions, if there is one.
    ///
    /// Any weight above 0 in `Accept` admits [a media type](super#requests-and-responses). For a
    /// client of the standard protobuf binding, unknown events and members are stripped and logged,
    /// as that client would have to strip them.
    pub fn negotiate<B>(request: &Request<B>, options: &Options) -> Self {
        let accepts = |names| admits(elements(request.headers(), ACCEPT), names);
        // A client that does not know our own type would lose events, so no wildcard admits it. The
        // specification does not rank the other two, so protobuf wins wherever it is admitted.
        let format = if accepts(&[media::EXACT_PROTOBUF]) {
            Format::ExactFrames
        } else if accepts(&[media::PROTOBUF, "application/*", "*/*"]) {
            Format::Frames
        } else {
            Format::Sse
        };
        Self {
            #[cfg(feature = "gzip")]
            gzip: options.gzip
                && admits(
                    elements(request.headers(), http::header::ACCEPT_ENCODING),
                    &["gzip", "x-gzip", "*"],
                ),
            shutdown: Shutdown::of(request.extensions()),
            ..Self::new(format, options)
        }
    }

    /// Writes `format` uncompressed, for a body that goes somewhere other than to an HTTP client.
    pub fn new(format: Format, options: &Options) -> Self {
        Self {
            format,
            #[cfg(feature = "gzip")]
            gzip: false,
            options: options.clone(),
            shutdown: Shutdown::new(),
        }
    }

    /// The format of the response.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Runs `agent` as a new task, and answers with what it writes. The response's extensions hold
    /// the [`Run`], through which an outer service can [cancel](Run::cancel) it in order.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    #[must_use = "dropping the response cancels the agent"]
    pub fn run<F, E>(
        self,
        thread_id: impl Into<String>,
        run_id: impl Into<String>,
        agent: impl FnOnce(Run) -> F + Send + 'static,
    ) -> Response<Body>
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        let run_id = run_id.into();
        let writer = RunWriter::new(self.format, &self.options, &run_id);
        let shared = Arc::new(Shared::new(
            thread_id.into(),
            run_id,
            writer,
            &self.shutdown,
        ));
        let mut response = self.respond(AgentSource(shared.clone()));
        let span = tracing::info_span!("run", id = crate::Excerpt::new(&shared.run_id).as_str());
        let run = Run::new(shared);
        response.extensions_mut().insert(run.clone());
        let handle = run.clone();
        let agent = Box::pin(async move { agent(handle).await.map_err(Into::into) });
        let supervised = supervise(agent, run, self.options.cancel_grace, self.shutdown);
        tokio::spawn(supervised.instrument(span));
        response
    }

    /// Answers with a stream of events or [`Item`]s, each passed to [`Run::forward`].
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    #[must_use = "dropping the response drops the stream"]
    pub fn stream<I, E>(
        self,
        items: impl Stream<Item = Result<I, E>> + Send + 'static,
    ) -> Response<Body>
    where
        I: Into<Item<'static>>,
        E: Into<BoxError>,
    {
        let items = items.map(|item| item.map(Into::into).map_err(Into::into));
        self.run("", "", |run| async move {
            let mut items = pin!(items);
            while let Some(item) = items.next().await {
                let item: Result<Item<'_>, BoxError> = item;
                run.forward(&item?).await?;
            }
            Ok::<_, BoxError>(())
        })
    }

    /// Answers with the batches of `source`, which must be in this responder's format.
    pub(crate) fn respond(&self, source: impl EventSource + 'static) -> Response<Body> {
        let mut response = Response::new(Body::events(EventStream {
            source: Box::new(source),
            filter: WakeFilter::new(),
            idle: IdleTimer::new(self.options.keep_alive),
            #[cfg(feature = "gzip")]
            gzip: self.gzip.then(Default::default),
            #[cfg(feature = "gzip")]
            is_sse: self.format == Format::Sse,
        }));
        let vary = match self.options.gzip {
            true => "Accept, Accept-Encoding",
            false => "Accept",
        };
        let value = HeaderValue::from_static;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, value(media::of(self.format)));
        headers.insert(VARY, value(vary));
        // `no-transform` keeps away the compression of proxies, which holds events back.
        headers.insert(CACHE_CONTROL, value("no-cache, no-transform"));
        headers.insert("x-accel-buffering", value("no"));
        #[cfg(feature = "gzip")]
        if self.gzip {
            headers.insert(http::header::CONTENT_ENCODING, value("gzip"));
        }
        response
    }
}
