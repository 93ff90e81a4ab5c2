//! The requests to a resumable run's location, and getting the rest of a run after a break.

use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::{HeaderMap, Method, Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Empty};
use tokio::time::{Instant, sleep, timeout};

use super::backoff::Backoff;
use super::error::Evidence;
use super::{Body, Client, Error, ErrorKind, Items};
use crate::http::RUN_LOCATION;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

/// A connection that lasted this long worked, even if the run was silent throughout.
const SOUND_CONNECTION: Duration = Duration::from_secs(1);

impl Client {
    /// Asks for a resumable run to be cancelled, given its [location](super::Events::location). Its
    /// readers then see it finish with the outcome `cancelled`.
    pub async fn cancel(&self, location: &str) -> Result<(), Error> {
        let location = self.own_path(location).ok_or_else(foreign)?;
        let response = self
            .ask(Method::POST, format!("{location}/cancel"), None)
            .await?;
        // Reading to the end frees the connection for the next request.
        let _ = response.into_body().frame().await;
        Ok(())
    }

    /// A run lies under the URL that started it. The server's own idea of that URL lacks whatever a
    /// proxy has removed from it.
    pub(super) fn location_in(&self, headers: &HeaderMap) -> Option<String> {
        let location = self.own_path(headers.get(RUN_LOCATION)?.to_str().ok()?)?;
        let Some((_, handle)) = location.rsplit_once("/agui-runs/") else {
            return Some(location);
        };
        let agent_path = self.url.path().trim_end_matches('/');
        Some(format!("{agent_path}/agui-runs/{handle}"))
    }

    pub(super) async fn items_after(&self, location: &str, after: u64) -> Result<Items, Error> {
        let response = self
            .ask(Method::GET, location.to_owned(), Some(after))
            .await?;
        Items::from_response(response, self.limits).await
    }

    /// Credentials go only to the origin that they were given for.
    pub(super) fn own_path(&self, location: &str) -> Option<String> {
        let uri = Uri::try_from(location).ok()?;
        let is_own = match uri.authority() {
            None => location.starts_with('/') && !location.starts_with("//"),
            authority => authority == self.url.authority() && uri.scheme() == self.url.scheme(),
        };
        (is_own && uri.query().is_none()).then(|| uri.path().to_owned())
    }

    /// A refusal is not quoted, since error pages repeat the path, and that is a secret.
    async fn ask(
        &self,
        method: Method,
        mut path: String,
        after: Option<u64>,
    ) -> Result<Response<Body>, Error> {
        // A front door may take its key from the query of the client's URL.
        let own = self.url.query().unwrap_or_default().split('&');
        let own = own.filter(|pair| !matches!(pair.split('=').next(), Some("" | "after")));
        let after_pair = after.map(|count| format!("after={count}"));
        for (index, pair) in own.chain(after_pair.as_deref()).enumerate() {
            path.extend([if index == 0 { "?" } else { "&" }, pair]);
        }
        let mut request = Request::new(Empty::new());
        *request.uri_mut() = path
            .try_into()
            .map_err(|_| Error::invalid("invalid location"))?;
        *request.headers_mut() = self.usual_headers();
        if let Some(count) = after {
            // With this header, the answer is 204 if the run has ended and has no more events.
            request.headers_mut().insert("last-event-id", count.into());
        }
        if method == Method::POST {
            // Some proxies refuse a POST of no stated length.
            request
                .headers_mut()
                .insert(http::header::CONTENT_LENGTH, 0.into());
        }
        *request.method_mut() = method;
        let response = self.send(request).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let message = format!("the server answered {}", response.status());
        let response = response.map(|_| bytes::Bytes::new());
        Err(Error::new(ErrorKind::Status, message).with(Evidence::Response(response)))
    }
}

pub(super) fn foreign() -> Error {
    Error::invalid("a run's location must be a path on the client's own origin")
}

pub(super) struct Rejoin {
    pub(super) client: Client,
    pub(super) location: String,
    pub(super) successes: u64,
    /// When the present connection was made, and how many events had come by then.
    connected: (Instant, u64),
    /// Whether the server has said that the run has no more events, so that no rejoin can help.
    has_all_events: bool,
    outage: Option<Outage>,
    attempt: Option<BoxFuture<'static, Result<(Items, Outage), Error>>>,
}

/// Lasts from a break until a connection works again.
struct Outage {
    since: Instant,
    /// The wait before the next attempt. The first comes at once.
    pause: Duration,
    backoff: Backoff,
}

impl Rejoin {
    pub(super) fn new(client: Client, location: String) -> Self {
        Self {
            client,
            location,
            successes: 0,
            connected: (Instant::now(), 0),
            has_all_events: false,
            outage: None,
            attempt: None,
        }
    }

    /// Starts to rejoin if that could cure `fault`, and otherwise gives it back.
    pub(super) fn begin(&mut self, fault: Error, items: &Items) -> Result<(), Error> {
        let is_curable = match fault.kind() {
            _ if self.has_all_events => false,
            ErrorKind::Truncated | ErrorKind::Empty => true,
            // If a new connection is silent as well, it is the server that is.
            ErrorKind::Timeout => self.successes == 0 || items.source.has_bytes(),
            _ => false,
        };
        let Some(time_limit) = self.client.rejoin_timeout.filter(|_| is_curable) else {
            return Err(fault);
        };
        let ((connected, count), after) = (self.connected, items.count());
        let has_worked = after > count || connected.elapsed() >= SOUND_CONNECTION;
        let outage = self
            .outage
            .take()
            .filter(|_| !has_worked)
            .unwrap_or(Outage {
                since: Instant::now(),
                pause: Duration::ZERO,
                backoff: Backoff::new(FIRST_PAUSE, LONGEST_PAUSE),
            });
        let (client, location) = (self.client.clone(), self.location.clone());
        self.attempt = Some(Box::pin(async move {
            let result = retry(&client, &location, after, outage, time_limit).await;
            result.map_err(|cause| {
                let message = format!("{fault}, and the run could not be rejoined");
                Error::new(fault.kind(), message).caused_by(cause)
            })
        }));
        Ok(())
    }

    /// Ready at once unless an attempt is under way, whose response then continues `items`.
    pub(super) fn poll(
        &mut self,
        items: &mut Items,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        if let Some(attempt) = &mut self.attempt {
            let result = ready!(attempt.as_mut().poll(cx));
            self.attempt = None;
            let (rest, outage) = result?;
            self.has_all_events = rest.head().status == StatusCode::NO_CONTENT;
            items.continue_with(rest);
            (self.connected, self.outage) = ((Instant::now(), items.count()), Some(outage));
            self.successes += 1;
        }
        Poll::Ready(Ok(()))
    }
}

async fn retry(
    client: &Client,
    location: &str,
    after: u64,
    mut outage: Outage,
    time_limit: Duration,
) -> Result<(Items, Outage), Error> {
    let mut fault = Error::new(
        ErrorKind::Timeout,
        format!("no events came for {time_limit:?}"),
    );
    loop {
        let left = time_limit.saturating_sub(outage.since.elapsed());
        let pause = outage.pause;
        if pause >= left {
            return Err(fault);
        }
        if !pause.is_zero() {
            sleep(pause).await;
        }
        outage.pause = outage.backoff.next_pause();
        match timeout(left - pause, client.items_after(location, after)).await {
            Ok(Ok(items)) => return Ok((items, outage)),
            Ok(Err(error)) if is_transient(&error) => fault = error,
            Ok(Err(error)) => return Err(error),
            Err(_) => return Err(fault),
        }
    }
}

fn is_transient(error: &Error) -> bool {
    use ErrorKind::{Connect, NoResponse, Timeout};
    match error.status() {
        Some(StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS) => true,
        Some(status) => status.is_server_error(),
        None => matches!(error.kind(), Connect | NoResponse | Timeout),
    }
}
