//! The servers that the gateway calls, and where on them each request goes.

use std::time::Duration;

use http::header::{CONTENT_LENGTH, EXPECT, HOST, LOCATION, TRANSFER_ENCODING};
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri, Version};
use http_body::Body as _;

use super::upload::Upload;
use super::{Options, headers};
use crate::client::{self, Client, ErrorKind};
use crate::resume::Body;
use crate::server::Problem;

/// hyper's buffer grows to 400 kB for a large event, and stays so while the run is quiet.
const READ_BUFFER_BYTES: usize = 64 << 10;

/// An answer that the gateway gives in place of the upstream's.
pub(super) enum Refusal {
    Unsent(Problem),
    /// The upstream may have acted on the request.
    Sent(Problem),
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self::Unsent(problem)
    }
}

pub(super) struct Upstreams {
    /// Each prefix has no slash at its end, and the longest comes first.
    routes: Vec<(String, Client)>,
    preserve_host: bool,
    request_timeout: Option<Duration>,
}

impl Upstreams {
    pub(super) fn new(routes: impl Iterator<Item = (String, Client)>, options: &Options) -> Self {
        let adapt = |client: Client| {
            client
                .with_http1_only(true)
                .with_read_buffer(READ_BUFFER_BYTES)
        };
        let mut routes: Vec<_> = routes
            .map(|(prefix, client)| (prefix, adapt(client)))
            .collect();
        routes.sort_by_key(|(prefix, _)| std::cmp::Reverse(prefix.len()));
        Self {
            routes,
            preserve_host: options.preserve_host,
            request_timeout: options.server.request_timeout,
        }
    }

    /// The prefix of a path, which must be whole segments, its client, and the rest of the path.
    fn route<'p>(&self, path: &'p str) -> Result<(&str, &Client, &'p str), Problem> {
        let mut routes = self.routes.iter();
        let found = routes.find_map(|(prefix, client)| match path.strip_prefix(prefix)? {
            "" => Some((&**prefix, client, "/")),
            rest => {
                (prefix.is_empty() || rest.starts_with('/')).then_some((&**prefix, client, rest))
            }
        });
        let detail = "the gateway has no route for this path";
        found.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, detail))
    }

    /// Passes a request on, and gives the upstream's answer without its hop-by-hop headers.
    pub(super) async fn send(
        &self,
        mut request: Request<Body>,
    ) -> Result<Response<client::Body>, Refusal> {
        if request.method() == Method::CONNECT {
            let detail = "the gateway opens no tunnels";
            return Err(Problem::new(StatusCode::NOT_IMPLEMENTED, detail).into());
        }
        self.adapt_headers(&mut request);
        let asked = request.uri().clone();
        let (prefix, client, path) = self.route(asked.path())?;
        *request.uri_mut() = Self::target(&client.url, path, &asked)?;
        let (head, body) = request.into_parts();
        let (upload, stalled) = Upload::watch(body, self.request_timeout);
        let mut response = tokio::select! {
            biased;
            response = client.send(Request::from_parts(head, upload)) => response.map_err(unanswered)?,
            problem = stalled => return Err(Refusal::Sent(problem)),
        };
        refuse_what_cannot_be_carried(&response)?;
        headers::remove_hop_by_hop(response.headers_mut());
        if let Some(location) = response.headers_mut().get_mut(LOCATION)
            && let Some(ours) = self.own_location(location, prefix, &client.url)
            && let Ok(relative) = relative_to(asked.path(), &ours).try_into()
        {
            *location = relative;
        }
        // Otherwise an HTTP/1.0 upstream would cost the client its chunked framing.
        *response.version_mut() = Version::HTTP_11;
        Ok(response)
    }

    /// The path and query on the gateway that lead to `location`, if that is a URL under the `base` of
    /// the route with this prefix. A client that followed it as it is would pass the gateway by.
    fn own_location(&self, location: &HeaderValue, prefix: &str, base: &Uri) -> Option<String> {
        let location = location.to_str().ok()?;
        let (location, fragment) = location.split_at(location.find('#').unwrap_or(location.len()));
        let location = Uri::try_from(location).ok()?;
        // Behind a proxy that ends TLS, an agent takes its own scheme from `X-Forwarded-Proto`.
        (location.authority() == base.authority()).then_some(())?;
        let rest = (location.path()).strip_prefix(base.path().trim_end_matches('/'))?;
        let path = format!("{prefix}{}", if rest.is_empty() { "/" } else { rest });
        let (routed, _, rest) = self.route(&path).ok()?;
        let target = Self::target(base, rest, &Uri::default()).ok()?;
        (routed == prefix && target.path() == location.path()).then_some(())?;
        // The base's query may hold a key, and is added again to the next request.
        let is_of_base = |pair: &&str| {
            base.query()
                .is_some_and(|it| it.split('&').any(|it| it == *pair))
        };
        let pairs = location.query().into_iter().flat_map(|it| it.split('&'));
        let query = Vec::from_iter(pairs.filter(|pair| !is_of_base(pair))).join("&");
        let separator = if query.is_empty() { "" } else { "?" };
        Some(format!("{path}{separator}{query}{fragment}"))
    }

    fn adapt_headers(&self, request: &mut Request<Body>) {
        let host = headers::host(request);
        let is_http2 = request.version() == Version::HTTP_2;
        let has_unknown_length = request.body().size_hint().exact().is_none();
        let headers = request.headers_mut();
        if !self.preserve_host {
            headers.remove(HOST);
        } else if let Some(host) = host {
            headers.insert(HOST, host);
        }
        if is_http2 {
            headers::join_cookies(headers);
        }
        // Our server has answered it.
        headers.remove(EXPECT);
        // Unless it is told, hyper leaves out such a body of a GET.
        if has_unknown_length && !headers.contains_key(CONTENT_LENGTH) {
            headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
        }
    }

    /// The base's path and query, each followed by the request's, byte for byte.
    fn target(base: &Uri, path: &str, uri: &Uri) -> Result<Uri, Problem> {
        let refuse = |detail| Problem::new(StatusCode::BAD_REQUEST, detail);
        let prefix = base.path().trim_end_matches('/');
        let mut target = match path {
            "*" => return Ok(uri.clone()),
            // So a URL that names the agent's own route works as it is written.
            "/" => base.path().to_owned(),
            path if !prefix.is_empty() && climbs_out(path) => {
                return Err(refuse("the path leads out of the upstream's base path"));
            }
            path => format!("{prefix}{path}"),
        };
        let queries = [base.query(), uri.query()].into_iter().flatten();
        for (separator, query) in ['?', '&'].into_iter().zip(queries) {
            target.push(separator);
            target.push_str(query);
        }
        let target = Uri::builder().path_and_query(target).build();
        target.map_err(|_| refuse("the path is too long"))
    }
}

/// `target` as a reference from the path `from`. Unlike a path from the root, it also holds behind a
/// proxy that removes a prefix.
fn relative_to(from: &str, target: &str) -> String {
    let depth = from.matches('/').count().saturating_sub(1);
    format!(".{}{target}", "/..".repeat(depth))
}

/// Whether a server that resolves `..`, before or after decoding, could end above the root.
fn climbs_out(path: &str) -> bool {
    let mut depth = 0_usize;
    for segment in path.to_ascii_lowercase().replace("%2e", ".").split('/') {
        let decoded = segment.replace("%2f", "\\").replace("%5c", "\\");
        let names = || (decoded.split('\\')).map(|part| part.split(';').next().unwrap_or(part));
        let climbs = names().filter(|name| *name == "..").count();
        let descends = climbs == 0 && names().any(|name| !matches!(name, "" | "."));
        match depth.checked_sub(climbs) {
            Some(rest) => depth = rest + usize::from(descends),
            None => return true,
        }
    }
    false
}

fn refuse_what_cannot_be_carried<B>(response: &Response<B>) -> Result<(), Refusal> {
    let detail = if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        "the upstream switched protocols, which nobody asked for"
    } else if headers::has_other_transfer_coding(response.headers()) {
        "the upstream used a transfer coding other than chunked"
    } else {
        return Ok(());
    };
    tracing::warn!("{detail}");
    Err(Refusal::Sent(Problem::new(StatusCode::BAD_GATEWAY, detail)))
}

/// The client learns what went wrong, and only the log says where.
fn unanswered(error: client::Error) -> Refusal {
    tracing::warn!("the upstream did not answer: {error:#}");
    let (status, detail) = match error.kind() {
        ErrorKind::Timeout => (StatusCode::GATEWAY_TIMEOUT, "did not answer in time"),
        ErrorKind::NoResponse => (
            StatusCode::BAD_GATEWAY,
            "gave no answer, and may have started the run",
        ),
        _ => (StatusCode::BAD_GATEWAY, "cannot be reached"),
    };
    let problem = Problem::new(status, format!("the upstream {detail}"));
    match error.kind() {
        ErrorKind::Connect | ErrorKind::InvalidRequest => Refusal::Unsent(problem),
        _ => Refusal::Sent(problem),
    }
}
