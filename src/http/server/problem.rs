use std::fmt;

use http::header::{ALLOW, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};

use super::Body;

/// Bodies in flight come and go within moments.
pub(crate) const RETRY_AFTER_SECONDS: u16 = 1;

/// A refusal before any stream, answered as `application/problem+json` (RFC 9457).
///
/// ```
/// use agui_wire::server::{Options, read_input};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let request = http::Request::post("/").header("content-type", "application/json");
/// let request = request.body(r#"{"threadId":"t","runId":"r"}"#.to_owned()).unwrap();
/// let problem = read_input(request, &Options::default()).await.unwrap_err();
/// assert_eq!(problem.pointer(), Some("/messages"));
/// assert!(problem.detail().contains("messages"));
/// assert_eq!(problem.into_http_response().status(), 400);
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Problem {
    status: StatusCode,
    detail: String,
    pointer: Option<String>,
    /// More members for the document, as RFC 9457 allows.
    pub(crate) extensions: Vec<(&'static str, String)>,
    /// The name of a limit that other requests have reached, so that a retry may soon succeed.
    pub(crate) limit: Option<&'static str>,
}

impl Problem {
    /// A refusal whose `detail` the client will see.
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self {
            status,
            detail: detail.into(),
            pointer: None,
            extensions: Vec::new(),
            limit: None,
        }
    }

    pub(super) fn at_limit(mut self, limit: &'static str) -> Self {
        self.limit = Some(limit);
        self
    }

    /// Names the field of the request that is at fault, as a JSON Pointer.
    #[must_use]
    pub fn with_pointer(mut self, pointer: impl Into<String>) -> Self {
        self.pointer = Some(pointer.into());
        self
    }

    /// The status of the response.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The reason that the client is given.
    pub fn detail(&self) -> &str {
        &self.detail
    }

    /// The field of the request that is at fault, if one is.
    pub fn pointer(&self) -> Option<&str> {
        self.pointer.as_deref()
    }

    /// The response that tells the client. A 405 has `Allow: POST`.
    ///
    /// An axum handler can return it. The name leaves `into_response` to axum's trait.
    #[must_use]
    pub fn into_http_response(self) -> Response<Body> {
        let mut document = serde_json::json!({
            "title": self.status.canonical_reason().unwrap_or("Error"),
            "status": self.status.as_u16(),
            "detail": self.detail,
        });
        if let Some(pointer) = self.pointer {
            document["pointer"] = pointer.into();
        }
        for (name, value) in self.extensions {
            document[name] = value.into();
        }
        let mut response = Response::new(Body::whole(format!("{document}\n").into()));
        *response.status_mut() = self.status;
        let headers = response.headers_mut();
        let media_type = HeaderValue::from_static("application/problem+json");
        headers.insert(CONTENT_TYPE, media_type);
        if self.status == StatusCode::METHOD_NOT_ALLOWED {
            headers.insert(ALLOW, HeaderValue::from_static("POST"));
        }
        if self.limit.is_some() {
            headers.insert(RETRY_AFTER, RETRY_AFTER_SECONDS.into());
        }
        response
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.status, self.detail)
    }
}

impl std::error::Error for Problem {}
