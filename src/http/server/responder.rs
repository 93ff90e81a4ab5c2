use std::pin::pin;
use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use http::header::{CACHE_CONTROL, CONTENT_TYPE, VARY};
use http::{HeaderValue, Request, Response};
use tracing::Instrument;

use super::outlet::Outlet;
use super::pending::Pending;
use super::supervise::supervise;
use super::{Body, BoxError, Options, Run, Shutdown, negotiate};
use crate::codec::{Format, Item};
use crate::http::media;

/// Makes the streamed response, for those who have a handler of their own.
///
/// It has everything that [`AgentService`](super::AgentService) does once a request is read: the
/// headers, the order check, keep-alives, gzip, and a terminal event whatever happens.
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
    format: Format,
    #[cfg(feature = "gzip")]
    gzip: bool,
    options: Options,
    shutdown: Shutdown,
    /// Whether a run is open already, if the stream does not start at its beginning.
    continued: Option<bool>,
}

impl Responder {
    /// Chooses the format and the compression from a request's headers, and watches the
    /// [`Shutdown`] in its extensions, if there is one.
    pub fn negotiate<B>(request: &Request<B>, options: &Options) -> Self {
        Self {
            #[cfg(feature = "gzip")]
            gzip: options.gzip && negotiate::admits_gzip(request.headers()),
            shutdown: Shutdown::of(request.extensions()),
            ..Self::new(negotiate::format(request.headers()), options)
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
            continued: None,
        }
    }

    /// The format of the response.
    pub fn format(&self) -> Format {
        self.format
    }

    /// For the rest of a stream whose beginning the client has already, and so whose order cannot
    /// be checked. `inside_run` says whether that beginning left a run open.
    #[cfg(feature = "resume")]
    pub(crate) fn continuing(mut self, inside_run: bool) -> Self {
        self.continued = Some(inside_run);
        self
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
        let pending = Pending::new(self.format, self.options.limits, self.continued);
        let outlet = Outlet::new(thread_id.into(), run_id.into(), pending, &self.shutdown);
        let outlet = Arc::new(outlet);
        let mut response = self.response(outlet.clone());
        let span = tracing::info_span!("run", id = %crate::Excerpt::new(&outlet.run_id));
        let run = Run::new(outlet);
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

    fn response(&self, outlet: Arc<Outlet>) -> Response<Body> {
        let mut response =
            Response::new(Body::events(outlet, self.format, self.options.keep_alive));
        let media_type = match self.format {
            Format::Frames => media::PROTOBUF,
            Format::Sse => media::SSE,
            Format::Json => "application/jsonl",
        };
        let vary = match self.options.gzip {
            true => "Accept, Accept-Encoding",
            false => "Accept",
        };
        let value = HeaderValue::from_static;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, value(media_type));
        headers.insert(VARY, value(vary));
        // `no-transform` keeps away the compression of proxies, which holds events back.
        headers.insert(CACHE_CONTROL, value("no-cache, no-transform"));
        headers.insert("x-accel-buffering", value("no"));
        #[cfg(feature = "gzip")]
        if self.gzip {
            headers.insert(http::header::CONTENT_ENCODING, value("gzip"));
            response.body_mut().compress();
        }
        response
    }
}

#[cfg(all(test, feature = "resume"))]
mod tests {
    use futures_util::stream;
    use http_body_util::BodyExt;

    use super::*;
    use crate::Event;

    #[tokio::test]
    async fn a_continued_stream_may_start_anywhere() {
        let events = [
            Event::run_started("t", "r"),
            Event::text_message_start("m"),
            Event::text_message_content("m", "é潮🌊"),
            Event::text_message_end("m"),
            Event::run_finished("t", "r"),
        ];
        for skipped in 1..=events.len() {
            let rest = events[skipped..].to_vec();
            let lines = rest.iter().map(|it| format!("data: {}\n\n", it.to_json()));
            let expected: String = lines.collect();
            let response = Responder::new(Format::Sse, &Options::default())
                .continuing(!rest.is_empty())
                .stream(stream::iter(rest).map(Ok::<_, BoxError>));
            assert_eq!(response.collect().await.unwrap().to_bytes(), expected);
        }
    }
}
