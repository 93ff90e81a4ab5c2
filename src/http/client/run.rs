//! The calls that give a run's events.

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;

use super::rejoin::foreign;
use super::{Body, Client, Error, Events, Items, refusal};
use crate::event::RunAgentInput;

impl Client {
    /// Starts a run. Its request is never repeated once any of it has been sent, but a resumable
    /// run is rejoined if its connection breaks.
    pub async fn run(&self, input: &RunAgentInput<'_>) -> Result<Events, Error> {
        let response = self.start(self.request(input)?).await?;
        if !response.status().is_success() {
            return Err(refusal::explain(response, &self.headers).await);
        }
        let location = self.location_in(response.headers());
        let items = Items::from_response(response, self.limits).await?;
        Ok(Events::from(items).rejoining(self, location))
    }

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

    async fn start(&self, request: Request<Bytes>) -> Result<Response<Body>, Error> {
        #[cfg(feature = "websocket")]
        if let Some(url) = &self.socket_url {
            return Box::pin(self.send_on_socket(url, request.into_body())).await;
        }
        self.send(request.map(Full::new)).await
    }
}
