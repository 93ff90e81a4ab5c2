//! What a gateway does, and the relay's policy that follows from it.

use http::HeaderName;

use super::auth::{self, Auth};
use crate::client::Client;
use crate::pipeline::Repair;
use crate::resume::relay::{Mode, Origin, Policy};
use crate::resume::user::Identity;
use crate::resume::{self, Store};
use crate::server;

/// What a [`Gateway`](super::Gateway) does. By default it is transparent, and all else is off.
///
/// The [module](super) has an example.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(super) server: server::Options,
    strict: bool,
    repairs: bool,
    strip_raw: bool,
    pub(super) legacy_interrupts: bool,
    pub(super) preserve_host: bool,
    pub(super) forwarded_headers: bool,
    pub(super) request_log: bool,
    pub(super) routes: Vec<(String, Client)>,
    pub(super) auth: Option<Auth>,
    resumable: Option<(Store, resume::Options)>,
}

impl Options {
    /// Sets the limits, and how clients are answered: keep-alives, gzip, [rounding](server::Options::with_lossy)
    /// and the request timeout.
    #[must_use]
    pub fn with_server(mut self, options: server::Options) -> Self {
        self.server = options;
        self
    }

    /// Ends a run at the first event that breaks the protocol, translates retired shapes, and gives
    /// protobuf to `Accept: */*`.
    ///
    /// A malformed, oversized or out-of-order event gives `upstream_malformed`, even after
    /// `RUN_FINISHED`. An empty body, or one that ends before the requested run has, gives
    /// `upstream_truncated`.
    ///
    /// From SSE to SSE, only the events go on, without the agent's ids and comments. Newer events,
    /// unknown members and large integers are kept. Spacing, repeated keys and the order of members may
    /// be rewritten, a fraction rounded to a double, and half a surrogate pair replaced. A number above
    /// 1.8e308 is malformed.
    ///
    /// `violations_total` in the [metrics](super::Gateway::metrics) of a transparent gateway counts what
    /// a strict one would refuse. It does not count the changes to `Accept: */*` and to SSE, which can
    /// break a client too.
    #[must_use]
    pub fn with_strict(mut self, enabled: bool) -> Self {
        self.strict = enabled;
        self
    }

    /// The default, and the opposite of [`with_strict`](Self::with_strict): passes the agent's bytes
    /// on as they came, and only logs and counts what breaks the protocol.
    ///
    /// Ids, comments, `[DONE]` and a clean end inside a run all pass. Each broken rule is logged once a
    /// minute. Repairs, the stripping of raw events and legacy interrupts change only the events that
    /// they concern.
    ///
    /// The gateway adds keep-alives, and a `RUN_ERROR` if the agent's connection breaks or times out. It
    /// adds that error even after `RUN_FINISHED`, which some agents send after each turn. So that a
    /// client can read the error, an unfinished `data` line is held until its end.
    ///
    /// With a store or any of those three changes, an event whose agent writes no blank line gets one,
    /// at the next event or after 20 ms.
    #[must_use]
    pub fn with_transparent(self, enabled: bool) -> Self {
        self.with_strict(!enabled)
    }

    /// Applies every [`Repair`] to the agent's events.
    #[must_use]
    pub fn with_repairs(mut self, enabled: bool) -> Self {
        self.repairs = enabled;
        self
    }

    /// Drops `RAW` events and the `rawEvent` member.
    #[must_use]
    pub fn with_strip_raw(mut self, enabled: bool) -> Self {
        self.strip_raw = enabled;
        self
    }

    /// Gives LangGraph's `on_interrupt` the typed outcome, and turns the `resume` entries that answer it
    /// back. Those for any other interrupt pass unchanged.
    ///
    /// The id of a translated interrupt begins with `agui-wire.legacy.`.
    /// [`LegacyInterrupts`](crate::contract::LegacyInterrupts) has the mapping.
    #[must_use]
    pub fn with_legacy_interrupts(mut self, enabled: bool) -> Self {
        self.legacy_interrupts = enabled;
        self
    }

    /// Sends the client's `Host`, and not the upstream's own name.
    #[must_use]
    pub fn with_preserve_host(mut self, enabled: bool) -> Self {
        self.preserve_host = enabled;
        self
    }

    /// For a gateway with no proxy in front: removes what a client claims in `X-Forwarded-*`,
    /// `Forwarded` and `X-Real-IP`, and sends the host that it asked for and the scheme `http`. The
    /// peer's address is [appended](super::Gateway#what-is-forwarded) to `X-Forwarded-For` either way.
    #[must_use]
    pub fn with_forwarded_headers(mut self, enabled: bool) -> Self {
        self.forwarded_headers = enabled;
        self
    }

    /// Logs each request to the upstream and the end of each run, and not only faults.
    #[must_use]
    pub fn with_request_log(mut self, enabled: bool) -> Self {
        self.request_log = enabled;
        self
    }

    /// Sends the paths under `prefix` to another upstream, without the prefix. The longest match of
    /// whole segments wins.
    #[must_use]
    pub fn with_route(mut self, prefix: &str, upstream: Client) -> Self {
        let prefix = format!("/{}", prefix.trim_matches('/'));
        self.routes
            .push((prefix.trim_end_matches('/').to_owned(), upstream));
        self
    }

    /// Asks the application who the user is, with a GET to the URL of `client`, before each run and
    /// each request for a stored one. The answer names the user in `header`, by default `Agui-User`.
    /// This takes the place of any other way to name the user.
    ///
    /// It guards runs even without a store, and each run on a socket. Nothing is cached, and a response
    /// that has begun is not checked again. The GET has no body, and goes over a kept connection.
    ///
    /// | The application's answer | Result |
    /// |---|---|
    /// | 2xx with the header once | The agent gets that header, in place of any that the client sent. The client gets any `Set-Cookie`. |
    /// | 3xx or 4xx | The client gets that answer. |
    /// | Anything else, or none in 5 seconds | 503 |
    ///
    /// [Some requests](resume::User#requests-that-need-no-user) pass without a user.
    #[must_use]
    pub fn with_auth_url(mut self, client: Client, header: impl Into<Option<HeaderName>>) -> Self {
        self.auth = Some(Auth::new(client, header.into().unwrap_or(auth::USER)));
        self
    }

    /// Keeps runs in `store`, so that they can outlive their connections. The limits and the server's
    /// options in `options` give way to those of [`with_server`](Self::with_server).
    ///
    /// Behind a transparent gateway, readers get each event unchanged and in order, but no comments or
    /// blocks without `data`, and an oversized event ends the run. A POST with `Last-Event-ID` is taken
    /// for the agent's own way of resuming. It goes to the agent unstored, unless it is a new run that
    /// threads or a webhook need.
    #[must_use]
    pub fn with_resumable(mut self, store: Store, options: resume::Options) -> Self {
        self.resumable = Some((store, options));
        self
    }

    pub(super) fn policy(&self) -> Policy {
        Policy {
            mode: match self.strict {
                true => Mode::Strict,
                false => Mode::Transparent,
            },
            repairs: if self.repairs { Repair::ALL } else { &[] },
            legacy_interrupts: self.legacy_interrupts,
            strip_raw: self.strip_raw,
            origin: Origin::Upstream,
            limits: self.server.limits,
            loss: self.server.loss,
        }
    }

    pub(super) fn resumable(&self) -> Option<(Store, resume::Options)> {
        let (store, options) = self.resumable.clone()?;
        let mut options =
            (options.with_limits(self.server.limits)).with_server(self.server.clone());
        options.gateway = Some(self.policy().mode);
        if self.auth.is_some() {
            options.identity = Identity::Extension;
        }
        Some((store, options))
    }
}
