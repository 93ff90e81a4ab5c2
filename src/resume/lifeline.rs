//! Makes a draining server wait until a run's last events are stored.

use std::convert::Infallible;
use std::time::Duration;

use http::Request;
use tokio::sync::oneshot;

use crate::server::{self, Responder, Shutdown};

/// Once a shutdown has ended the runs: a long call's grace, and time for a last write.
const PATIENCE: Duration = Duration::from_secs(4);

/// A server waits for its agents, so this is an agent that does nothing until it is dropped.
pub(super) struct Lifeline {
    _unread: server::Body,
    _release: oneshot::Sender<()>,
}

impl Lifeline {
    /// `None` if the server says nothing of its shutdown.
    pub(super) fn of<B>(request: &Request<B>) -> Option<Self> {
        request.extensions().get::<Shutdown>()?;
        let options = server::Options::default().with_cancel_grace(PATIENCE);
        let (release, released) = oneshot::channel();
        let response = Responder::negotiate(request, &options).run("", "", |_| async {
            let _ = released.await;
            Ok::<_, Infallible>(())
        });
        Some(Self {
            _unread: response.into_body(),
            _release: release,
        })
    }
}
