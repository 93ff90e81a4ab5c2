//! Delivers runs to a webhook: one signed request at a time for each run.

mod batch;
pub(super) mod delivery;
mod endpoint;
mod left_out;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use hmac::{Hmac, Mac};
use http::header::{CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, Request, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use sha2::Sha256;
use tokio::time::timeout;

use self::endpoint::Endpoint;
use super::store::LONGEST;
use crate::client::Client;
use crate::client::backoff::Backoff;
use crate::http::media;

/// Standard Webhooks asks for a key of at least 192 bits.
const LEAST_KEY_BYTES: usize = 24;

/// Standard Webhooks advises from 15 to 30 seconds.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

const FIRST_DELAY: Duration = Duration::from_millis(200);
const LONGEST_DELAY: Duration = Duration::from_secs(30);

const DISABLED: &str = "the receiver has answered 410 Gone";

/// An answer up to this size is read, so that its connection can be used again.
const ANSWER_BYTES: usize = 16 << 10;

/// Where runs are delivered, and the secret that signs them.
///
#[doc = include_str!("../../../docs/webhooks.md")]
///
/// ## Batches and retries
///
/// Give this to [`Options::with_webhook`](super::Options::with_webhook). No request can name a URL of its
/// own. A run that is not strict JSON with both ids is logged and not delivered, and an id over 1 KiB
/// gets 413.
///
/// A batch gathers events for 0.1 seconds. Each process makes at most 128 requests at once, and 112 for
/// one user. Users who have batches waiting take turns. A 429, 502 or 504 halves the limit, down to 4,
/// and each success adds one back.
///
/// A retry has the same id and body. Its delay doubles from 0.2 to 30 seconds, with jitter, and is at
/// least what `Retry-After` asks. A redirect is a failure, and is not followed. Neither the run nor its
/// other readers wait for a delivery.
///
/// An oversized event that starts or ends the run is first sent without `input`, `result`, `rawEvent`,
/// `metadata` and the end of a long `message`, if that leaves at most 4 KiB and half of it.
///
/// ## Runs that are given up
///
/// A run is given up when one batch has failed for [too long](Self::with_retry_for), when `Retry-After`
/// exceeds the retention, or when the run expires. That is logged with the count of delivered events, and
/// counted in `agui_gateway_webhook_given_up_total`. The run can still be read at its location until it
/// expires. A 410 gives up every run, and `respond-async` then gets 503.
///
/// A user who deletes a thread also ends the delivery of its runs. The threads' retention does not.
///
/// ## When a process stops
///
/// A shutdown waits for its own runs' deliveries until its drain timeout. After that, or after a crash,
/// the next process repeats the last batch with the same id and body. It goes on to the run's ending,
/// which is `run_lost` if the run was live. It has a whole retention and a whole time for retries,
/// however long no process was running.
///
/// | Store | Who goes on |
/// |---|---|
/// | A file | The next process with that file and a webhook. The run can be read at its location again. |
/// | Redis | Any process with a webhook, after about a lease or the current retry's delay, so give them all the same one. Redis keeps an undelivered run for 7 days past its expiry. |
/// | Memory | Nobody. What was not delivered is logged and lost. |
///
/// In a file, a run is written before its agent is called, every second, before each batch is sent, and
/// before a client learns of its end. So a crash loses at most the last second of a live run, and nothing
/// that the receiver has seen. A full disk refuses new runs with 507. Deliveries then go on unrecorded,
/// so a crash may repeat their events under other ids.
#[derive(Clone)]
pub struct Webhook {
    client: Client,
    keys: Vec<Hmac<Sha256>>,
    retry_for: Duration,
    shared: Arc<Shared>,
}

struct Shared {
    endpoint: Endpoint,
    counts: Counts,
}

/// What has happened since a gateway last took these counts for its metrics.
#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) delivered_batches: AtomicU64,
    pub(crate) failed_attempts: AtomicU64,
    pub(crate) given_up_runs: AtomicU64,
    pub(crate) omitted_events: AtomicU64,
}

/// A webhook's secret or URL is not sound. The error shows neither.
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct WebhookError(Invalid);

#[derive(Clone, Debug, thiserror::Error)]
enum Invalid {
    #[error("{0}; make one with `echo whsec_$(openssl rand -base64 32)`")]
    Secret(&'static str),
    #[error("the URL must start with http:// or https://")]
    #[cfg(feature = "websocket")]
    Url,
}

/// What a receiver has made of a batch that it need not be sent again.
enum Receipt {
    Taken,
    TooLarge,
}

/// Why a batch has not been delivered.
enum Failure {
    /// The receiver, or the store, may ask for a delay before the next attempt.
    Passing {
        cause: String,
        delay: Duration,
    },
    Final(String),
    /// Another process has taken the delivery over.
    Superseded,
}

impl Webhook {
    /// Sends runs to the URL of `receiver`, with that client's headers and certificates.
    ///
    /// The secret is `whsec_` and at least 24 random bytes in Base64. Several may be given with
    /// spaces between them, and each then signs.
    pub fn new(receiver: Client, secret: &str) -> Result<Self, WebhookError> {
        let keys: Result<Vec<_>, _> = secret.split_whitespace().map(key_of).collect();
        let keys = keys.map_err(WebhookError)?;
        if keys.is_empty() {
            return Err(WebhookError(Invalid::Secret("the secret is empty")));
        }
        #[cfg(feature = "websocket")]
        if receiver.socket_url.is_some() {
            return Err(WebhookError(Invalid::Url));
        }
        Ok(Self {
            // Servers close an idle connection after as little as two seconds.
            client: receiver.with_pool_idle_timeout(Duration::from_secs(1)),
            keys,
            retry_for: Duration::from_secs(10 * 60),
            shared: Arc::new(Shared {
                endpoint: Endpoint::new(),
                counts: Counts::default(),
            }),
        })
    }

    /// Sets how long one batch is tried before its run is given up: 10 minutes by default.
    #[must_use]
    pub fn with_retry_for(mut self, time: Duration) -> Self {
        self.retry_for = time.min(LONGEST);
        self
    }

    pub(crate) fn counts(&self) -> &Counts {
        &self.shared.counts
    }

    /// Whether the receiver has said that it is gone.
    pub(super) fn is_disabled(&self) -> bool {
        self.shared.endpoint.is_disabled()
    }

    /// Makes one attempt, and treats its answer as Standard Webhooks advises.
    async fn send(&self, id: &str, body: Bytes) -> Result<Receipt, Failure> {
        let answer = timeout(REQUEST_TIMEOUT, self.post(id, body)).await;
        let answer =
            answer.unwrap_or_else(|_| Err(format!("no answer came in {REQUEST_TIMEOUT:?}")));
        let Shared { endpoint, counts } = &*self.shared;
        if answer.as_ref().is_ok_and(|(status, _)| status.is_success()) {
            counts.delivered_batches.fetch_add(1, Ordering::Relaxed);
            endpoint.speed_up();
            return Ok(Receipt::Taken);
        }
        counts.failed_attempts.fetch_add(1, Ordering::Relaxed);
        let (status, headers) = answer.map_err(Failure::passing)?;
        let (cause, delay) = (format!("it answered {status}"), retry_after(&headers));
        match status {
            StatusCode::PAYLOAD_TOO_LARGE => return Ok(Receipt::TooLarge),
            StatusCode::GONE => {
                if endpoint.disable() {
                    tracing::error!("the webhook is disabled until a restart: {DISABLED}");
                }
                return Err(Failure::Final(DISABLED.into()));
            }
            StatusCode::TOO_MANY_REQUESTS => {
                endpoint.slow_down();
                endpoint.pause(delay);
            }
            // One run's batch may be the cause, so the other runs are not paused.
            StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT => endpoint.slow_down(),
            _ => {}
        }
        Err(Failure::Passing { cause, delay })
    }

    async fn post(&self, id: &str, body: Bytes) -> Result<(StatusCode, HeaderMap), String> {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let timestamp = since_epoch.as_secs();
        let request = Request::post(self.client.url.clone())
            .header(CONTENT_TYPE, media::JSON)
            .header(USER_AGENT, concat!("agui-wire/", env!("CARGO_PKG_VERSION")))
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", self.sign(id, timestamp, &body))
            .body(Full::new(body));
        let request = request.map_err(|it| it.to_string())?;
        let response = self.client.send(request).await;
        let (head, body) = response.map_err(|it| format!("{it:#}"))?.into_parts();
        // The status has said all that matters, so a slow or large body is only dropped.
        let rest = Limited::new(body, ANSWER_BYTES).collect();
        let _ = timeout(Duration::from_secs(1), rest).await;
        Ok((head.status, head.headers))
    }

    fn sign(&self, id: &str, timestamp: u64, body: &[u8]) -> String {
        let signatures = self.keys.iter().map(|key| {
            let mac = key.clone().chain_update(format!("{id}.{timestamp}."));
            let mac = mac.chain_update(body).finalize();
            format!("v1,{}", STANDARD.encode(mac.into_bytes()))
        });
        signatures.collect::<Vec<_>>().join(" ")
    }
}

/// It shows neither the secret nor the URL's path and query, which may hold another.
impl fmt::Debug for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Webhook").field("receiver", &self.client)).finish_non_exhaustive()
    }
}

impl Failure {
    fn passing(cause: String) -> Self {
        let delay = Duration::ZERO;
        Self::Passing { cause, delay }
    }
}

fn backoff() -> Backoff {
    Backoff::new(FIRST_DELAY, LONGEST_DELAY)
}

fn key_of(secret: &str) -> Result<Hmac<Sha256>, Invalid> {
    let encoded = secret.strip_prefix("whsec_");
    let encoded = encoded.ok_or(Invalid::Secret("the secret must begin with whsec_"))?;
    let key = STANDARD.decode(encoded);
    let key =
        key.map_err(|_| Invalid::Secret("what follows whsec_ must be Base64, with its padding"))?;
    (key.len() >= LEAST_KEY_BYTES)
        .then(|| Hmac::new_from_slice(&key).ok())
        .flatten()
        .ok_or(Invalid::Secret("the secret must have at least 24 bytes"))
}

fn retry_after(headers: &HeaderMap) -> Duration {
    let delay = crate::retry_after::delay(headers);
    delay.unwrap_or_default().min(LONGEST)
}
