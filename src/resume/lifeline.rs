//! Makes a draining server wait until a run's last events are stored.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use http::Request;
use tokio::time::sleep;

use crate::server::Shutdown;

/// Once a shutdown has ended the runs: a long call's grace, and time for a last write.
const PATIENCE: Duration = Duration::from_secs(4);

/// The server of `request` waits until this is dropped, or has run out of patience.
pub(super) fn hold<B>(request: &Request<B>) -> impl Future<Output = Infallible> + use<B> {
    let shutdown = Shutdown::of(request.extensions());
    // A token of its own, so that runs share no lock each time that they are polled.
    let held = shutdown.hold().map(|it| (it, shutdown.token.child_token()));
    async move {
        if let Some((_hold, end_of_runs)) = held {
            end_of_runs.cancelled().await;
            sleep(PATIENCE).await;
        }
        pending().await
    }
}
