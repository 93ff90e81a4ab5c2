use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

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
    pub(crate) token: CancellationToken,
    /// A channel that closes when the last agent has let go of it.
    pub(super) agents: Option<mpsc::WeakSender<()>>,
}

impl Shutdown {
    /// One that has not begun.
    pub fn new() -> Self {
        Self::default()
    }

    /// Cancels every run that watches this, now and later. Each ends with `RUN_ERROR`.
    pub fn end_runs(&self) {
        self.token.cancel();
    }

    /// The server waits until this is dropped, so let go of it soon after `token` is cancelled.
    pub(crate) fn hold(&self) -> Option<mpsc::Sender<()>> {
        self.agents.as_ref()?.upgrade()
    }
}
