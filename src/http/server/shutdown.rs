use std::future::pending;

use http::Extensions;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

/// The code and the message of the `RUN_ERROR` for a run that a shutdown ends.
pub(crate) const SHUTDOWN: (&str, &str) = ("shutdown", "The server is shutting down.");

/// Ends runs because the server is going away.
///
/// [`Server`](super::Server) takes care of this. With another server, put one in the extensions of
/// each request, as axum's `Extension` layer does, and call [`end_runs`](Self::end_runs) when time
/// is up.
///
/// ```
/// use agui_wire::server::{Options, Responder, SendError, Shutdown};
/// use http_body_util::BodyExt;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> std::io::Result<()> {
/// let shutdown = Shutdown::new();
/// let mut request = http::Request::new(());
/// request.extensions_mut().insert(shutdown.clone());
/// let endless = |_| std::future::pending::<Result<(), SendError>>();
/// let response = Responder::negotiate(&request, &Options::default()).run("t", "r", endless);
///
/// shutdown.end_runs();
/// let sse = response.into_body().collect().await?.to_bytes();
/// assert!(String::from_utf8_lossy(&sse).contains(r#""code":"shutdown""#));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Shutdown {
    pub(super) token: CancellationToken,
    /// The runs that our server waits for.
    runs: Option<TaskTracker>,
    /// The application's token, where it has put a `Shutdown` of its own beside our server's.
    other: Option<CancellationToken>,
}

/// Our server's own, as another type, so that a layer of the application cannot replace it.
#[derive(Clone)]
struct OfServer(Shutdown);

impl Shutdown {
    /// One that has not begun.
    pub fn new() -> Self {
        Self::default()
    }

    /// Cancels every run that watches this, now and later. Each ends with `RUN_ERROR`.
    pub fn end_runs(&self) {
        self.token.cancel();
    }

    /// The shutdown of a server that waits for the runs in `runs`.
    pub(super) fn waiting_for(runs: TaskTracker) -> Self {
        Self {
            runs: Some(runs),
            ..Self::default()
        }
    }

    pub(super) fn attach_to(&self, extensions: &mut Extensions) {
        extensions.insert(OfServer(self.clone()));
    }

    /// The shutdown that a request watches: our server's, the application's, or both.
    pub(crate) fn of(extensions: &Extensions) -> Self {
        let own = extensions.get::<Self>();
        match extensions.get() {
            Some(OfServer(shutdown)) => Self {
                other: own.map(|own| own.token.clone()),
                ..shutdown.clone()
            },
            None => own.cloned().unwrap_or_default(),
        }
    }

    /// Completes when the server's shutdown or the application's begins. Each call makes child
    /// tokens, so that the runs which poll these futures share no lock.
    #[cfg(feature = "resume")]
    pub(crate) fn begun(&self) -> impl Future<Output = ()> + Send + use<> {
        let own = Self {
            token: self.token.child_token(),
            other: self.other.as_ref().map(CancellationToken::child_token),
            runs: None,
        };
        async move {
            tokio::select! {
                biased;
                () = own.token.cancelled() => {}
                () = own.other_begins() => {}
            }
        }
    }

    pub(super) fn has_begun(&self) -> bool {
        let mut tokens = [&self.token].into_iter().chain(&self.other);
        tokens.any(CancellationToken::is_cancelled)
    }

    /// Completes when the application's shutdown begins. A run's token follows only the server's.
    pub(super) async fn other_begins(&self) {
        match &self.other {
            Some(token) => token.cancelled().await,
            None => pending().await,
        }
    }

    /// The server waits until this is dropped, so let go of it soon after `token` is cancelled.
    pub(crate) fn hold(&self) -> Option<TaskTrackerToken> {
        self.runs.as_ref().map(TaskTracker::token)
    }
}
