use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::inflight::Pool;
use crate::Limits;
use crate::codec::Loss;
use crate::http::unless_zero;

/// Memory belongs to the process, so all default options share this. Twice as much is still under
/// 512 MB, as an allocator may keep what one burst of bodies has freed while the next arrives.
static DEFAULT_POOL: LazyLock<Arc<Pool>> = LazyLock::new(|| Pool::new(224 << 20));

/// How requests are read and responses are written.
///
/// ```
/// use agui_wire::{Limits, server::Options};
/// use std::time::Duration;
///
/// let options = Options::default()
///     .with_limits(Limits::DEFAULT.with_max_event_size(1 << 20))
///     .with_keep_alive(Duration::from_secs(5))
///     .with_request_timeout(None);
/// ```
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) limits: Limits,
    pub(crate) keep_alive: Option<Duration>,
    pub(crate) request_timeout: Option<Duration>,
    pub(crate) inflight: Arc<Pool>,
    pub(super) cancel_grace: Option<Duration>,
    pub(super) gzip: bool,
    /// What a client of the standard protobuf binding may lose.
    pub(crate) loss: Loss,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            limits: Limits::DEFAULT,
            // Well under the 30 or 60 seconds after which proxies usually give up.
            keep_alive: Some(crate::binding::KEEP_ALIVE_AFTER),
            request_timeout: Some(Duration::from_secs(30)),
            inflight: DEFAULT_POOL.clone(),
            cancel_grace: None,
            gzip: false,
            loss: Loss::StripUnknown,
        }
    }
}

impl Options {
    /// Sets the limits on a request and on each event.
    #[must_use]
    pub fn with_limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Sets the silence after which a keep-alive is sent: 15 seconds by default. `None` or zero
    /// turns them off.
    #[must_use]
    pub fn with_keep_alive(mut self, silence: impl Into<Option<Duration>>) -> Self {
        self.keep_alive = unless_zero(silence);
        self
    }

    /// Sets the time in which a request's whole body must arrive: 30 seconds by default. `None` or
    /// zero waits for ever. An upload that a gateway streams may take longer, and pause for this long.
    #[must_use]
    pub fn with_request_timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.request_timeout = unless_zero(timeout);
        self
    }

    /// Sets the memory for [all request bodies together](super#bodies-in-flight), which clones of these
    /// options share. By default the whole process shares 224 MiB.
    ///
    /// A body counts while it arrives, by HTTP or on a WebSocket, and then until the agent drops its
    /// [`RunRequest`](super::RunRequest) or a gateway's upstream has read it. Parsing a large body
    /// counts as many times its size, so large bodies take turns.
    ///
    /// When a body does not fit, larger uploads that are still arriving get 503 with `Retry-After`,
    /// starting with the callers who have most on the way. If that would not make room, the body gets
    /// the 503 itself. Up to an eighth is kept for small requests, and a body that is alone always
    /// fits.
    #[must_use]
    pub fn with_max_inflight_bytes(mut self, bytes: usize) -> Self {
        self.inflight = Pool::new(bytes);
        self
    }

    /// Sets how long an agent goes on after [`Run::cancelled`](super::Run::cancelled) before its
    /// future is dropped. By default it has no time, or 3 seconds once it has begun a
    /// [long call](super::Run::long_call).
    #[must_use]
    pub fn with_cancel_grace(mut self, grace: Duration) -> Self {
        self.cancel_grace = Some(grace);
        self
    }

    /// Rounds an integer that a client of the standard protobuf binding cannot get whole, and logs a
    /// warning. By default that ends the run with the code `unrepresentable`.
    #[must_use]
    pub fn with_lossy(mut self, enabled: bool) -> Self {
        self.loss = match enabled {
            true => Loss::Allow,
            false => Loss::StripUnknown,
        };
        self
    }

    /// Compresses responses for clients that accept gzip. Off by default: see [the costs](super#gzip).
    ///
    /// Every write is flushed, so no event is held back. The keep-alive of gzipped protobuf is an
    /// empty deflate block, which no client sees.
    #[cfg(feature = "gzip")]
    #[must_use]
    pub fn with_gzip(mut self, enabled: bool) -> Self {
        self.gzip = enabled;
        self
    }
}
