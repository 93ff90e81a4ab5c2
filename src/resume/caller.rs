//! Who is asking, as a hash of their credentials.

use std::time::SystemTime;

use cookie::Cookie;
use http::header::{AUTHORIZATION, COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderName, StatusCode};

use super::Options;
use super::store::Digest;
use crate::server::Problem;

/// `None` is a caller with no recognised credential.
pub(super) fn identify(headers: &HeaderMap, options: &Options) -> Result<Option<Digest>, Problem> {
    let Some(name) = &options.identity_header else {
        let cookies = (options.identity_cookie.as_ref()).map(|name| cookies(headers, name));
        return Ok(with_cookies(headers, &cookies.unwrap_or_default()));
    };
    match digest(values(headers, name).map(|value| ("header", value))) {
        Some(caller) => Ok(Some(caller)),
        None => {
            let detail = format!("the header `{name}` must identify the caller");
            Err(Problem::new(StatusCode::UNAUTHORIZED, detail))
        }
    }
}

/// Who the caller of `request` is once it has taken the identity cookie that `response` sets.
/// Servers such as Starlette sign their session cookie anew on every response.
pub(super) fn successor(
    request: &HeaderMap,
    response: &HeaderMap,
    options: &Options,
) -> Option<Digest> {
    let name = (options.identity_cookie.as_ref()).filter(|_| options.identity_header.is_none())?;
    let lines = values(response, &SET_COOKIE).map(|line| (Cookie::parse(text(line)), line));
    let set = lines.filter_map(|(cookie, line)| Some((cookie.ok()?, line)));
    let (cookie, line) = set.filter(|(it, _)| it.name() == name).last()?;
    // Every caller who signs out gets the same value, such as `null`.
    let is_kept = !cookie.value_trimmed().is_empty() && !has_expired(&cookie, line);
    is_kept.then(|| with_cookies(request, &[bytes(cookie.value())]))?
}

/// `Max-Age` counts before `Expires` (RFC 6265, section 5.3). Browsers read more forms of dates
/// than `cookie` does, so a date in the header's `line` that it has skipped counts as past.
fn has_expired(cookie: &Cookie<'_>, line: &[u8]) -> bool {
    match (cookie.max_age(), cookie.expires_datetime()) {
        (Some(age), _) => !age.is_positive(),
        (None, Some(date)) => date <= SystemTime::now(),
        (None, None) => text(line).to_ascii_lowercase().contains("expires="),
    }
}

fn with_cookies(headers: &HeaderMap, cookies: &[Vec<u8>]) -> Option<Digest> {
    let tokens = values(headers, &AUTHORIZATION).map(|token| ("authorization", token));
    digest(tokens.chain(cookies.iter().map(|cookie| ("cookie", &cookie[..]))))
}

/// Every value counts, so that it does not matter which of several the agent believes.
fn digest<'h>(credentials: impl Iterator<Item = (&'static str, &'h [u8])>) -> Option<Digest> {
    let present = credentials.filter(|(_, value)| !value.is_empty());
    let mut parts = present
        .flat_map(|(kind, value)| [kind.as_bytes(), value])
        .peekable();
    parts.peek()?;
    Some(Digest::of("caller", parts))
}

fn values<'h>(
    headers: &'h HeaderMap,
    name: &HeaderName,
) -> impl Iterator<Item = &'h [u8]> + use<'h> {
    (headers.get_all(name).into_iter()).map(|value| value.as_bytes().trim_ascii())
}

/// The values of a request's cookies with this name.
fn cookies(headers: &HeaderMap, name: &str) -> Vec<Vec<u8>> {
    let all = values(headers, &COOKIE).flat_map(|line| Cookie::split_parse(text(line)).flatten());
    all.filter(|it| it.name() == name)
        .map(|it| bytes(it.value()))
        .collect()
}

/// A header need not be UTF-8, so each of its bytes is read as one character. Those beyond ASCII
/// become letters from U+0180 on, since `cookie` would trim two of them as Latin-1's white space.
fn text(header: &[u8]) -> String {
    let code = |&byte: &u8| u32::from(byte) + if byte.is_ascii() { 0 } else { 0x100 };
    header.iter().map(code).filter_map(char::from_u32).collect()
}

/// Undoes [`text`].
fn bytes(text: &str) -> Vec<u8> {
    text.chars().map(|it| it as u8).collect()
}
