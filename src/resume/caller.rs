//! Who is asking, as a hash of their credentials.

use std::time::SystemTime;

use http::header::{AUTHORIZATION, COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderName, StatusCode};

use super::Options;
use super::store::Digest;
use crate::server::Problem;

/// `None` is a caller with no recognised credential.
pub(super) fn identify(headers: &HeaderMap, options: &Options) -> Result<Option<Digest>, Problem> {
    let Some(name) = &options.identity_header else {
        let names = options.identity_cookie.iter();
        return Ok(with_cookies(
            headers,
            names.flat_map(|name| cookies(headers, name)),
        ));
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
    let set = values(response, &SET_COOKIE).filter_map(|line| {
        let mut parts = line.split(|&byte| byte == b';');
        Some((value_of(parts.next()?, name)?, parts))
    });
    let (value, attributes) = set.last()?;
    // Every caller who signs out gets the same value, such as `null`.
    let is_kept = ![&b""[..], b"\"\""].contains(&value) && !has_expired(attributes);
    is_kept.then(|| with_cookies(request, [value].into_iter()))?
}

/// `Max-Age` counts before `Expires` (RFC 6265, section 5.3). Browsers read more forms of dates
/// than we do, so one that we cannot read counts as past.
fn has_expired<'h>(attributes: impl Iterator<Item = &'h [u8]>) -> bool {
    let (mut by_age, mut by_date) = (None, None);
    for (name, value) in attributes.filter_map(|it| str::from_utf8(it).ok()?.split_once('=')) {
        match (&*name.trim().to_ascii_lowercase(), value.trim()) {
            ("max-age", seconds) => by_age = seconds.parse().ok().map(|seconds: i64| seconds <= 0),
            ("expires", date) => {
                let date = httpdate::parse_http_date(&date.replace('-', " "));
                by_date = Some(!date.is_ok_and(|date| date > SystemTime::now()));
            }
            _ => {}
        }
    }
    by_age.or(by_date).unwrap_or(false)
}

fn with_cookies<'h>(
    headers: &'h HeaderMap,
    cookies: impl Iterator<Item = &'h [u8]>,
) -> Option<Digest> {
    let tokens = values(headers, &AUTHORIZATION).map(|token| ("authorization", token));
    digest(tokens.chain(cookies.map(|cookie| ("cookie", cookie))))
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

fn cookies<'h>(headers: &'h HeaderMap, name: &'h str) -> impl Iterator<Item = &'h [u8]> {
    let pairs = values(headers, &COOKIE).flat_map(|line| line.split(|&byte| byte == b';'));
    pairs.filter_map(|pair| value_of(pair, name))
}

fn value_of<'h>(pair: &'h [u8], name: &str) -> Option<&'h [u8]> {
    let rest = pair.trim_ascii().strip_prefix(name.as_bytes())?;
    Some(rest.trim_ascii().strip_prefix(b"=")?.trim_ascii())
}
