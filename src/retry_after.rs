//! Reads `Retry-After`, for webhooks and for the program. It is not part of the stable API.

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::RETRY_AFTER;

/// The header has a number of seconds or a date (RFC 9110, section 10.2.3).
pub fn delay(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    match httpdate::parse_http_date(text) {
        Ok(date) => Some(date.duration_since(SystemTime::now()).unwrap_or_default()),
        Err(_) => text.parse().ok().map(Duration::from_secs),
    }
}
