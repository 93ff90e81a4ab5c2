//! The answers that the gateway gives in place of the upstream's.

use agui_wire::resume::Unanswered;
use agui_wire::server::Problem;
use http::header::ACCESS_CONTROL_ALLOW_ORIGIN;
use http::{HeaderValue, Response};

use super::body::{Body, boxed};

pub enum Refusal {
    Unsent(Problem),
    /// The upstream may have acted on the request.
    Sent(Problem),
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self::Unsent(problem)
    }
}

impl Refusal {
    /// It holds none of the upstream's events, so any page may read it, without credentials.
    pub fn into_response(self, has_origin: bool) -> Response<Body> {
        let was_sent = matches!(self, Self::Sent(_));
        let (Self::Unsent(problem) | Self::Sent(problem)) = self;
        let mut response = problem.into_http_response().map(boxed);
        if was_sent {
            response.extensions_mut().insert(Unanswered::default());
        }
        if has_origin {
            let anyone = HeaderValue::from_static("*");
            response
                .headers_mut()
                .insert(ACCESS_CONTROL_ALLOW_ORIGIN, anyone);
        }
        response
    }
}
