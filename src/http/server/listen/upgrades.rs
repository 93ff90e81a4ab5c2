//! Keeps a connection in the server's care after hyper has handed it over, as for a WebSocket.

use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// The server puts this in the extensions of each request for an upgrade.
#[derive(Clone)]
pub(crate) struct Upgrades {
    /// A shutdown waits for these as it does for its own connections.
    pub(crate) tasks: TaskTracker,
    /// A connection should close once it has no run.
    pub(crate) draining: CancellationToken,
    /// The server has ended its runs, or was dropped.
    pub(crate) stopped: CancellationToken,
    pub(crate) send_timeout: Option<Duration>,
}

impl Upgrades {
    pub(super) fn new(send_timeout: Option<Duration>) -> Self {
        Self {
            tasks: TaskTracker::new(),
            draining: CancellationToken::new(),
            stopped: CancellationToken::new(),
            send_timeout,
        }
    }

    /// Under another server, nobody waits for the connection.
    #[cfg(feature = "websocket")]
    pub(crate) fn of(extensions: &http::Extensions) -> Self {
        (extensions.get().cloned()).unwrap_or_else(|| Self::new(Some(super::SEND_TIMEOUT)))
    }
}
