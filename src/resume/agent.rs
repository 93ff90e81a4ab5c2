//! The wrapped service, as a run sees it.

use std::pin::Pin;

use http::{Request, Response};

use super::Body;

/// Marks an error response that stands for an agent that was called and gave no answer, such as a
/// proxy's 504. Put it in the response's extensions. The agent may have acted, so the run is kept
/// as failed, and a repeated POST does not call it again.
///
/// ```
/// let mut response = http::Response::new("The agent did not answer in time.");
/// *response.status_mut() = http::StatusCode::GATEWAY_TIMEOUT;
/// response.extensions_mut().insert(agui_wire::resume::Unanswered::default());
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Unanswered;

pub(super) type Answer<E> = Pin<Box<dyn Future<Output = Result<Response<Body>, E>> + Send>>;

/// One call of the wrapped service.
pub(super) type Agent<E> = Box<dyn FnOnce(Request<Body>) -> Answer<E> + Send>;
