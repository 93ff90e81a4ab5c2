use std::time::Duration;

use crate::http::unless_zero;
use crate::resume::agent_paths::AgentPaths;
use crate::server;

/// Who may open a socket, and how it is kept. [`WebSockets`](super::WebSockets) has an example.
#[derive(Clone, Debug)]
pub struct Options {
    pub(super) server: server::Options,
    pub(super) agent_paths: AgentPaths,
    pub(super) allowed_origins: Vec<String>,
    pub(super) idle_timeout: Option<Duration>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            server: server::Options::default(),
            agent_paths: AgentPaths::default(),
            allowed_origins: Vec::new(),
            // Between two runs, a person reads an answer and types the next question.
            idle_timeout: Some(Duration::from_secs(600)),
        }
    }
}

impl Options {
    /// Sets the limits on a message and on bytes in flight, the silence after which a ping is sent,
    /// and rounding. Give it the options of the wrapped service.
    #[must_use]
    pub fn with_server(mut self, options: server::Options) -> Self {
        self.server = options;
        self
    }

    /// Names one more path that is an agent's. Without it, every socket whose path ends in `/ws` is
    /// taken for an agent's.
    #[must_use]
    pub fn with_agent_path(mut self, path: &str) -> Self {
        self.agent_paths.add(path);
        self
    }

    /// Lets pages of one more origin open a socket, as in `https://app.example`, or with `*` any page.
    /// Pages on the socket's own host, and clients that name no origin, always may.
    ///
    /// Browsers apply no CORS to sockets, so any other page gets 403. If a proxy says that the socket has
    /// TLS, a page on the same host must have it too.
    #[must_use]
    pub fn with_allowed_origin(mut self, origin: impl Into<String>) -> Self {
        self.allowed_origins.push(origin.into());
        self
    }

    /// Sets how long a socket may go without a run: ten minutes by default. `None` or zero waits for
    /// ever.
    #[must_use]
    pub fn with_idle_timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.idle_timeout = unless_zero(timeout);
        self
    }
}
