//! A process's two connections to Redis: one for scripts, and one on which it is woken.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::StreamExt;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, FromRedisValue, IntoConnectionInfo, RedisError, RedisResult,
    ScriptInvocation,
};
use tokio::sync::Mutex;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep, timeout};

use crate::Excerpt;
use crate::resume::store::channels::Channels;
use crate::resume::store::error::Fault;
use crate::resume::store::{Handle, StoreError};

/// The format of records that the scripts read and write: `VERSION` in `prelude.lua`.
const FORMAT_VERSION: u32 = 1;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// Long enough to send the largest event.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(4);

/// Silence after which the subscription is tested, since a dead one looks like a quiet one.
const PING_AFTER: Duration = Duration::from_secs(10);

const RESUBSCRIBE_AFTER: Duration = Duration::from_millis(250);

pub(super) struct Connector {
    client: Client,
    /// This process, and so its channel.
    name: String,
    channels: Arc<Channels>,
    state: Mutex<State>,
    listener: OnceLock<AbortHandle>,
}

enum State {
    Closed,
    /// With the time at which it was made, which tells it from its successor.
    Open(Instant, MultiplexedConnection),
    Failed(Instant, StoreError),
}

impl Connector {
    pub(super) fn new(url: &str, channels: Arc<Channels>) -> Result<Self, StoreError> {
        // The library's own words might quote the URL, with its password.
        let invalid = |_| {
            StoreError(Fault::Url(
                match url.starts_with("rediss:") && cfg!(not(feature = "tls")) {
                    true => "rediss:// needs the `tls` feature",
                    false => "expected redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]",
                },
            ))
        };
        let info = url.into_connection_info().map_err(invalid)?;
        // Nagle's algorithm would hold one run's token back behind another's.
        let info = info.set_tcp_settings(TcpSettings::default().set_nodelay(true));
        Ok(Self {
            client: Client::open(info).map_err(invalid)?,
            name: uuid::Uuid::new_v4().simple().to_string(),
            channels,
            state: Mutex::new(State::Closed),
            listener: OnceLock::new(),
        })
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// The script must be safe to repeat: a connection that broke while idle is replaced at once.
    pub(super) async fn invoke<T: FromRedisValue>(
        &self,
        call: &ScriptInvocation<'_>,
    ) -> Result<T, StoreError> {
        let mut may_repeat = true;
        loop {
            let (made, mut connection) = self.connect().await?;
            let error = match call.invoke_async(&mut connection).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            // A primary that has become a replica is left for the new one.
            let is_replica = error.code() == Some("READONLY");
            if is_replica || error.is_io_error() || error.is_unrecoverable_error() {
                let mut state = self.state.lock().await;
                if matches!(*state, State::Open(current, _) if current == made) {
                    *state = State::Closed;
                }
            }
            let has_moved = is_replica || error.is_connection_dropped();
            if !(has_moved && std::mem::take(&mut may_repeat)) {
                return Err(explain(&error));
            }
        }
    }

    /// Those who wait for one attempt share its failure, and do not queue up to repeat it.
    pub(super) async fn connect(&self) -> Result<(Instant, MultiplexedConnection), StoreError> {
        let asked = Instant::now();
        let mut state = self.state.lock().await;
        match &*state {
            State::Open(made, connection) => return Ok((*made, connection.clone())),
            State::Failed(when, error) if *when > asked => return Err(error.clone()),
            _ => {}
        }
        self.listener.get_or_init(|| {
            let channel = format!("agui-wire:process:{}", self.name);
            tokio::spawn(listen(self.client.clone(), channel, self.channels.clone())).abort_handle()
        });
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(RESPONSE_TIMEOUT));
        let attempt = self
            .client
            .get_multiplexed_async_connection_with_config(&config);
        let (result, now) = (
            Box::pin(attempt).await.map_err(|it| explain_refusal(&it)),
            Instant::now(),
        );
        *state = match &result {
            Ok(connection) => State::Open(now, connection.clone()),
            Err(error) => State::Failed(now, error.clone()),
        };
        result.map(|connection| (now, connection))
    }
}

impl Drop for Connector {
    fn drop(&mut self) {
        self.listener.get().inspect(|listener| listener.abort());
    }
}

fn explain_refusal(error: &RedisError) -> StoreError {
    match explain(error).0 {
        Fault::Unavailable(cause) if !error.is_io_error() => StoreError(Fault::Unavailable(
            format!("{cause} on connecting; check the URL's user, password and database"),
        )),
        fault => StoreError(fault),
    }
}

/// A server's own words can quote a command's arguments, so only their code is kept.
fn explain(error: &RedisError) -> StoreError {
    StoreError(match error.code() {
        Some("AGUIVERSION") => Fault::Version {
            found: Excerpt::new(error.detail().unwrap_or_default()),
            known: FORMAT_VERSION,
        },
        Some("AGUILAPSED") => Fault::Lapsed,
        Some("AGUIDAMAGED" | "WRONGTYPE") => Fault::Corrupt,
        Some(code) => Fault::Unavailable(format!("Redis answered {}", Excerpt::new(code))),
        None if error.is_io_error() => Fault::Unavailable(format!("Redis: {error}")),
        None => Fault::Unavailable(format!("Redis: {}", error.category())),
    })
}

/// A message that is missed only delays things until the next heartbeat.
async fn listen(client: Client, channel: String, channels: Arc<Channels>) {
    let mut has_warned = false;
    loop {
        match relay(&client, &channel, &channels).await {
            Ok(()) => {}
            Err(error) if error.code() == Some("NOPERM") && !has_warned => {
                has_warned = true;
                tracing::warn!(
                    "Redis denies the channels agui-wire:*, so news of runs will be late"
                );
            }
            Err(error) => tracing::debug!("not subscribed: {}", explain(&error)),
        }
        sleep(RESUBSCRIBE_AFTER).await;
    }
}

async fn relay(client: &Client, channel: &str, channels: &Channels) -> RedisResult<()> {
    let (mut commands, mut messages) = in_time(client.get_async_pubsub()).await?.split();
    in_time(commands.subscribe(channel)).await?;
    channels.wake_all();
    loop {
        let message = match timeout(PING_AFTER, messages.next()).await {
            Ok(Some(message)) => message,
            Ok(None) => return Ok(()),
            Err(_) => {
                in_time(commands.ping::<redis::Value>()).await?;
                continue;
            }
        };
        let text = str::from_utf8(message.get_payload_bytes()).unwrap_or_default();
        match text
            .split_once(' ')
            .and_then(|(verb, run)| Some((verb, Handle::parse(run)?)))
        {
            Some(("wake", handle)) => channels.wake(handle),
            Some(("cancel", handle)) => drop(channels.cancel(handle)),
            _ => {}
        }
    }
}

async fn in_time<T>(request: impl Future<Output = RedisResult<T>>) -> RedisResult<T> {
    (timeout(RESPONSE_TIMEOUT, request).await).map_err(std::io::Error::from)?
}
