//! The requests to a resumable run's own paths.

use http::{HeaderMap, Method, Request, Response, Uri};
use http_body_util::{BodyExt, Empty};

use super::error::Evidence;
use super::{Body, Client, Error, ErrorKind, Events, Items};
use crate::http::RUN_LOCATION;

impl Client {
    /// Reads a resumable run from its first event, given its [location](Events::location).
    ///
    /// ```no_run
    /// # use agui_wire::client::{self, BoxError, Client};
    /// # async fn example(client: Client) -> Result<(), BoxError> {
    /// let events = client.run(&client::input("Index the book.")).await?;
    /// let location = events.location().ok_or("the run is not resumable")?.to_owned();
    /// drop(events);
    ///
    /// let from_the_start = client.rejoin(&location).await?;
    /// client.cancel(&location).await?;
    /// # Ok(()) }
    /// ```
    pub async fn rejoin(&self, location: &str) -> Result<Events, Error> {
        let location = self.own_path(location).ok_or_else(foreign)?;
        let items = self.items_after(&location, 0).await?;
        Ok(Events::from(items).rejoining(self, Some(location)))
    }

    /// Asks for a resumable run to be cancelled, given its [location](Events::location). Its
    /// readers then see it finish with the outcome `cancelled`.
    pub async fn cancel(&self, location: &str) -> Result<(), Error> {
        let location = self.own_path(location).ok_or_else(foreign)?;
        let response = self.ask(Method::POST, format!("{location}/cancel")).await?;
        // Reading to the end frees the connection for the next request.
        let _ = response.into_body().frame().await;
        Ok(())
    }

    pub(super) fn location_in(&self, headers: &HeaderMap) -> Option<String> {
        self.own_path(headers.get(RUN_LOCATION)?.to_str().ok()?)
    }

    pub(super) async fn items_after(&self, location: &str, after: u64) -> Result<Items, Error> {
        let response = self
            .ask(Method::GET, format!("{location}?after={after}"))
            .await?;
        Items::from_response(response, self.limits).await
    }

    /// Credentials go only to the origin that they were given for.
    fn own_path(&self, location: &str) -> Option<String> {
        let uri = Uri::try_from(location).ok()?;
        let is_own = match uri.authority() {
            None => location.starts_with('/') && !location.starts_with("//"),
            authority => authority == self.url.authority() && uri.scheme() == self.url.scheme(),
        };
        (is_own && uri.query().is_none()).then(|| uri.path().to_owned())
    }

    /// A refusal is not quoted, since error pages repeat the path, and that is a secret.
    async fn ask(&self, method: Method, path: String) -> Result<Response<Body>, Error> {
        let mut request = Request::new(Empty::new());
        *request.uri_mut() = path
            .try_into()
            .map_err(|_| Error::invalid("invalid location"))?;
        *request.headers_mut() = self.usual_headers();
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

fn foreign() -> Error {
    Error::invalid("a run's location must be a path on the client's own origin")
}
