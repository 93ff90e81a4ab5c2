//! Fetches what an agent declares that it can do.

use http::header::{ACCEPT, ACCEPT_ENCODING};
use http::{HeaderValue, Request, StatusCode};
use http_body_util::{BodyExt, Empty};

use super::{Client, Error, refusal};
use crate::codec::Document;
use crate::event::AgentCapabilities;
use crate::http::media;
use crate::{Diagnostics, Json, Limit};

impl Client {
    /// Fetches the agent's declaration, by a GET of its URL. That route is our convention, as the
    /// specification leaves it open. An agent that has no JSON there gives `None`.
    ///
    /// Unknown members are dropped. What is not declared may still be supported, and an error here
    /// must not keep you from a run.
    ///
    /// ```no_run
    /// # async fn example(client: agui_wire::client::Client) {
    /// let declared = client.capabilities().await.ok().flatten().unwrap_or_default();
    /// let reasons = declared.reasoning.and_then(|reasoning| reasoning.supported);
    /// # }
    /// ```
    pub async fn capabilities(&self) -> Result<Option<AgentCapabilities<'static>>, Error> {
        let mut request = Request::new(Empty::new());
        (*request.uri_mut(), *request.headers_mut()) = (self.url.clone(), self.usual_headers());
        for (name, value) in [(ACCEPT, media::JSON), (ACCEPT_ENCODING, "identity")] {
            (request.headers_mut()).insert(name, HeaderValue::from_static(value));
        }
        let response = self.send(request).await?;
        let is_json = media::content_type(response.headers()).is_some_and(|it| it == media::JSON);
        match response.status() {
            StatusCode::NOT_FOUND
            | StatusCode::METHOD_NOT_ALLOWED
            | StatusCode::NOT_IMPLEMENTED => return Ok(None),
            status if !status.is_success() => {
                return Err(refusal::explain(response, &self.headers).await);
            }
            _ if !is_json => return Ok(None),
            _ => {}
        }
        let (mut body, mut bytes) = (response.into_body(), Vec::new());
        while let Some(frame) = body.frame().await.transpose()? {
            bytes.extend_from_slice(&frame.into_data().unwrap_or_default());
            self.limits.admit(Limit::EventSize, bytes.len())?;
        }
        let text = str::from_utf8(&bytes)
            .map_err(|_| crate::Error::from(crate::ErrorKind::InvalidUtf8))?;
        let diagnostics = &mut Diagnostics::new();
        let json = Json::parse(text, &self.limits, diagnostics)?;
        Ok(AgentCapabilities::from_open(
            json,
            &self.limits,
            diagnostics,
        )?)
    }
}
