//! Who is asking, as a hash of their credentials.

use http::header::{AUTHORIZATION, COOKIE};
use http::{HeaderMap, HeaderName, StatusCode};

use super::Options;
use super::store::Digest;
use crate::server::Problem;

/// `None` is a caller with no recognised credential.
pub(super) fn identify(headers: &HeaderMap, options: &Options) -> Result<Option<Digest>, Problem> {
    let Some(name) = &options.identity_header else {
        let tokens = values(headers, &AUTHORIZATION).map(|token| ("authorization", token));
        let names = options.identity_cookie.iter();
        let cookies = names.flat_map(|name| cookies(headers, name).map(|it| ("cookie", it)));
        return Ok(digest(tokens.chain(cookies)));
    };
    match digest(values(headers, name).map(|value| ("header", value))) {
        Some(caller) => Ok(Some(caller)),
        None => {
            let detail = format!("the header `{name}` must identify the caller");
            Err(Problem::new(StatusCode::UNAUTHORIZED, detail))
        }
    }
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
    pairs.filter_map(|pair| {
        let rest = pair.trim_ascii().strip_prefix(name.as_bytes())?;
        Some(rest.trim_ascii().strip_prefix(b"=")?.trim_ascii())
    })
}
