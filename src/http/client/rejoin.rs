//! Gets the rest of a resumable run after its connection has broken.

use std::hash::{BuildHasher, RandomState};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::StatusCode;
use tokio::time::{Instant, sleep, timeout};

use super::{Client, Error, ErrorKind, Items};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

/// A connection that lasted this long worked, even if the run was silent throughout.
const SOUND_CONNECTION: Duration = Duration::from_secs(1);

pub(super) struct Rejoin {
    client: Client,
    pub(super) location: String,
    pub(super) successes: u64,
    /// When the present connection was made, and how many events had come by then.
    connected: (Instant, u64),
    backoff: Option<Backoff>,
    attempt: Option<BoxFuture<'static, Result<(Items, Backoff), Error>>>,
}

/// Lasts from a break until a connection works again.
struct Backoff {
    since: Instant,
    pause: Duration,
}

impl Rejoin {
    pub(super) fn new(client: Client, location: String) -> Self {
        Self {
            client,
            location,
            successes: 0,
            connected: (Instant::now(), 0),
            backoff: None,
            attempt: None,
        }
    }

    /// Starts to rejoin if that could cure `fault`, and otherwise gives it back.
    pub(super) fn begin(&mut self, fault: Error, items: &Items) -> Result<(), Error> {
        let is_curable = match fault.kind() {
            ErrorKind::Truncated | ErrorKind::Empty => true,
            // If a new connection is silent as well, it is the server that is.
            ErrorKind::Timeout => self.successes == 0 || items.source.has_bytes(),
            _ => false,
        };
        let Some(patience) = self.client.rejoin_timeout.filter(|_| is_curable) else {
            return Err(fault);
        };
        let ((connected, count), after) = (self.connected, items.count());
        let has_worked = after > count || connected.elapsed() >= SOUND_CONNECTION;
        let backoff = self
            .backoff
            .take()
            .filter(|_| !has_worked)
            .unwrap_or(Backoff {
                since: Instant::now(),
                pause: Duration::ZERO,
            });
        let (client, location) = (self.client.clone(), self.location.clone());
        self.attempt = Some(Box::pin(async move {
            let result = persist(&client, &location, after, backoff, patience).await;
            result.map_err(|cause| {
                let message = format!("{fault}, and the run could not be rejoined");
                Error::new(fault.kind(), message).caused_by(cause)
            })
        }));
        Ok(())
    }

    /// Ready at once unless an attempt is under way, whose response then continues `items`.
    pub(super) fn poll(
        &mut self,
        items: &mut Items,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        if let Some(attempt) = &mut self.attempt {
            let result = ready!(attempt.as_mut().poll(cx));
            self.attempt = None;
            let (rest, backoff) = result?;
            items.continue_with(rest);
            (self.connected, self.backoff) = ((Instant::now(), items.count()), Some(backoff));
            self.successes += 1;
        }
        Poll::Ready(Ok(()))
    }
}

async fn persist(
    client: &Client,
    location: &str,
    after: u64,
    mut backoff: Backoff,
    patience: Duration,
) -> Result<(Items, Backoff), Error> {
    let mut fault = Error::new(
        ErrorKind::Timeout,
        format!("no events came for {patience:?}"),
    );
    loop {
        let left = patience.saturating_sub(backoff.since.elapsed());
        let pause = jittered(backoff.pause);
        if pause >= left {
            return Err(fault);
        }
        if !pause.is_zero() {
            sleep(pause).await;
        }
        backoff.pause = (2 * backoff.pause).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        match timeout(left - pause, client.items_after(location, after)).await {
            Ok(Ok(items)) => return Ok((items, backoff)),
            Ok(Err(error)) if may_pass(&error) => fault = error,
            Ok(Err(error)) => return Err(error),
            Err(_) => return Err(fault),
        }
    }
}

fn may_pass(error: &Error) -> bool {
    use ErrorKind::{Connect, NoResponse, Timeout};
    match error.status() {
        Some(StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS) => true,
        Some(status) => status.is_server_error(),
        None => matches!(error.kind(), Connect | NoResponse | Timeout),
    }
}

/// Clients that lost their connections together should not come back together.
fn jittered(pause: Duration) -> Duration {
    let thousandths = 500 + RandomState::new().hash_one(()) % 500;
    pause * thousandths as u32 / 1000
}
