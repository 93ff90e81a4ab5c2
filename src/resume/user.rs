//! Who is asking, and the ways in which a request can say so.

use std::fmt;
use std::sync::Arc;

use cookie::Cookie;
use http::header::{AUTHORIZATION, COOKIE};
use http::{HeaderMap, HeaderName, Request, StatusCode};

use super::store::Digest;
use crate::server::Problem;

/// The user whom a request is from, and so the owner of the runs that it starts.
///
/// Your own layer authenticates each request and puts this in its extensions. It must do so for
/// rejoins and cancels too, since those never reach the agent.
///
/// ```
/// use agui_wire::resume::User;
///
/// let mut request = http::Request::new(());
/// request.extensions_mut().insert(User::new("ada"));
/// ```
///
/// A token is no name for a user, since it may be shared, refreshed or revoked.
///
/// # Requests that need no user
///
/// So that a login works, a request without a user still reaches the wrapped service if it is plainly
/// no run. That is a preflight, another method than POST outside the paths of runs and threads, or a
/// POST of one of these:
///
/// - an empty body, a form, an upload or an array;
/// - a JSON object of up to 16 KiB with no `messages`, and no id of a run or a thread.
///
/// No more than that is read of a stranger's request.
#[derive(Clone)]
pub struct User(Arc<Named>);

struct Named {
    name: String,
    key: Digest,
    /// The hash under which earlier releases stored the runs of the same credential, if it is another.
    former_key: Option<String>,
}

impl User {
    /// The name must be one user's own and must never change, so an id is better than an address.
    /// An empty name names nobody, and gets 401.
    pub fn new(name: impl AsRef<[u8]>) -> Self {
        let name = name.as_ref();
        let key = digest([("header", name)]);
        Self::of(String::from_utf8_lossy(name).into(), key, None)
    }

    /// The user's name. For one who is known only by a credential, it is that credential's hash.
    pub fn as_str(&self) -> &str {
        &self.0.name
    }

    /// What the user's runs are stored under.
    pub(super) fn key(&self) -> Digest {
        self.0.key
    }

    /// Every hash under which a store may hold the user's runs, with today's first.
    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        let former = self.0.former_key.as_deref();
        [self.0.key.as_str()].into_iter().chain(former)
    }

    fn of(name: String, key: Digest, former_key: Option<String>) -> Self {
        Self(Arc::new(Named {
            name,
            key,
            former_key,
        }))
    }

    fn of_credential(key: Digest, former_key: Option<Digest>) -> Self {
        let former_key = former_key.map(|it| it.as_str().to_owned());
        Self::of(key.as_str().to_owned(), key, former_key)
    }
}

impl fmt::Debug for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("User").field(&self.as_str()).finish()
    }
}

/// Where a request's user is found.
#[derive(Clone, Debug, Default)]
pub(crate) enum Identity {
    #[default]
    Extension,
    Header(HeaderName),
    Cookie(String),
    Single(User),
}

impl Identity {
    pub(super) fn single() -> Self {
        // Earlier releases stored the runs of callers with no credential under an empty hash.
        let (key, former_key) = (digest([]), Some(String::new()));
        Self::Single(User::of("single-user".into(), key, former_key))
    }

    pub(super) fn user_of<B>(&self, request: &Request<B>) -> Result<User, Problem> {
        let refuse = |detail: String| Problem::new(StatusCode::UNAUTHORIZED, detail);
        match self {
            Self::Single(user) => Ok(user.clone()),
            Self::Header(name) => by_header(request.headers(), name)
                .ok_or_else(|| refuse(format!("the header `{name}` must name the user"))),
            Self::Cookie(name) => by_cookie(request.headers(), name)
                .ok_or_else(|| refuse(format!("the cookie `{name}` must name the user"))),
            Self::Extension => (request.extensions().get::<User>().cloned())
                .filter(|user| !user.as_str().is_empty())
                .ok_or_else(|| refuse(NO_USER.into())),
        }
    }
}

const NO_USER: &str = "the server has not named this request's user: it must put a `resume::User` in the request's extensions, or call `with_identity_header`, `with_identity_cookie` or `with_single_user` on its `resume::Options`";

/// Every value counts, so that it does not matter which of several the agent believes.
fn by_header(headers: &HeaderMap, name: &HeaderName) -> Option<User> {
    let key_as = |kind| digest(values(headers, name).map(|value| (kind, value)));
    let first = values(headers, name).next()?;
    Some(match name {
        // Earlier releases used the first hash by default, and the second if they were given the name.
        _ if name == AUTHORIZATION => {
            User::of_credential(key_as("authorization"), Some(key_as("header")))
        }
        _ if holds_a_name(name) && values(headers, name).count() == 1 => User::new(first),
        _ => User::of_credential(key_as("header"), None),
    })
}

/// Any other header may hold a key, which must not be stored or passed on to a webhook.
fn holds_a_name(header: &HeaderName) -> bool {
    let endings = [
        "user",
        "user-id",
        "userid",
        "username",
        "user-name",
        "email",
    ];
    endings.iter().any(|it| header.as_str().ends_with(it))
}

fn by_cookie(headers: &HeaderMap, name: &str) -> Option<User> {
    let all = values(headers, &COOKIE).flat_map(|line| Cookie::split_parse(text(line)).flatten());
    let named = all.filter(|it| it.name() == name && !it.value().is_empty());
    let found: Vec<_> = named.map(|it| bytes(it.value())).collect();
    found.first()?;
    let cookies = || found.iter().map(|value| ("cookie", &value[..]));
    // Earlier releases counted `Authorization` beside the cookie.
    let tokens = values(headers, &AUTHORIZATION).map(|token| ("authorization", token));
    let former_key = (headers.contains_key(AUTHORIZATION)).then(|| digest(tokens.chain(cookies())));
    Some(User::of_credential(digest(cookies()), former_key))
}

fn digest<'h>(credentials: impl IntoIterator<Item = (&'static str, &'h [u8])>) -> Digest {
    let parts = (credentials.into_iter()).flat_map(|(kind, value)| [kind.as_bytes(), value]);
    Digest::of("caller", parts)
}

/// The values of a header that are not empty.
pub(crate) fn values<'h>(
    headers: &'h HeaderMap,
    name: &HeaderName,
) -> impl Iterator<Item = &'h [u8]> + use<'h> {
    let all = (headers.get_all(name).into_iter()).map(|value| value.as_bytes().trim_ascii());
    all.filter(|value| !value.is_empty())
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
