//! The paths of a run. They lie under the agent's own, so that whatever routes one routes both.

use http::{HeaderValue, StatusCode, Uri};

use super::store::Handle;
use crate::server::Problem;

const RUNS: &str = "agui-runs";

#[derive(Clone, Copy)]
pub(super) struct Route {
    /// Absent if the path has something else in its place.
    pub(super) handle: Option<Handle>,
    pub(super) is_cancel: bool,
}

impl Route {
    pub(super) fn of(path: &str) -> Option<Self> {
        let run = path.strip_suffix("/cancel");
        let mut segments = run.unwrap_or(path).rsplit('/');
        let (handle, parent) = (segments.next()?, segments.next()?);
        (parent == RUNS || has_handle(path)).then(|| Self {
            handle: Handle::parse(handle).filter(|_| parent == RUNS),
            is_cancel: run.is_some(),
        })
    }
}

/// A mistyped path must not take a run's handle to the agent, and so into logs.
fn has_handle(path: &str) -> bool {
    let mut pairs = path.split('/').zip(path.split('/').skip(1));
    pairs.any(|(parent, handle)| parent == RUNS && Handle::parse(handle).is_some())
}

pub(super) fn location(prefix: &str, agent_path: &str, handle: Handle) -> HeaderValue {
    // With two slashes at its start, or a backslash, a browser would take it for another host.
    let segments = [prefix, agent_path]
        .into_iter()
        .flat_map(|path| path.split('/'));
    let mut location = String::new();
    for segment in segments
        .filter(|it| !it.is_empty())
        .chain([RUNS, handle.reveal()])
    {
        location.push('/');
        for byte in segment.bytes() {
            match byte.is_ascii_graphic() && !b"\\?#".contains(&byte) {
                true => location.push(byte.into()),
                false => location += &format!("%{byte:02X}"),
            }
        }
    }
    let mut location = HeaderValue::try_from(location).expect("it is printable ASCII");
    location.set_sensitive(true);
    location
}

/// How many events the reader has already.
pub(super) fn after(uri: &Uri) -> Result<u64, Problem> {
    let pairs = uri.query().unwrap_or_default().split('&');
    let mut values = pairs.filter_map(|pair| match pair.split_once('=').unwrap_or((pair, "")) {
        ("after", value) => Some(value),
        _ => None,
    });
    let count = match (values.next(), values.next()) {
        (None, _) => Some(0),
        (Some(count), None) if !count.starts_with('+') => count.parse().ok(),
        _ => None,
    };
    let detail = "`after` must be one whole number: the events received so far";
    count.ok_or_else(|| Problem::new(StatusCode::BAD_REQUEST, detail))
}
