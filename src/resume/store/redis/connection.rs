//! A process's connections to one Redis or a Cluster: two for scripts, and one on which it is woken.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, PoisonError};
use std::time::Duration;

use futures_util::StreamExt;
use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, Cmd, FromRedisValue, IntoConnectionInfo, RedisError, RedisResult,
};
use tokio::sync::Mutex;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep, timeout};

use super::script::Call;
use crate::Excerpt;
use crate::resume::store::channels::Channels;
use crate::resume::store::error::StoreErrorKind;
use crate::resume::store::{Handle, Size, StoreError};

/// The format of records that the scripts read and write: `VERSION` in `prelude.lua`.
const FORMAT_VERSION: u32 = 1;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// Long enough to send the largest event.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(4);

/// Silence after which the subscription is tested, since a dead one looks like a quiet one.
const PING_AFTER: Duration = Duration::from_secs(10);

const RESUBSCRIBE_AFTER: Duration = Duration::from_millis(250);

/// A reply that takes this long shows that Redis, or this process, has stood still.
const STALL: Duration = Duration::from_millis(500);

/// After a stall, the owners of runs have this long to renew their leases.
const RECOVERY: Duration = Duration::from_secs(5);

pub(super) struct Connector {
    /// The one server, or the nodes of a Cluster that the URL names.
    nodes: Vec<Client>,
    cluster: Option<ClusterClient>,
    /// This process, and so its channel.
    name: String,
    channels: Arc<Channels>,
    small: Mutex<State>,
    large: Mutex<State>,
    /// By partition, since one shard that is down says nothing of the others.
    stalls: std::sync::Mutex<HashMap<Option<u8>, Instant>>,
    listener: OnceLock<AbortHandle>,
}

enum State {
    Closed,
    /// It has the time at which it was made, which tells it from its successor.
    Open(Instant, Connection),
    Failed(Instant, StoreError),
}

#[derive(Clone)]
pub(super) enum Connection {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Connection {
    async fn query<T: FromRedisValue>(&mut self, command: &Cmd) -> RedisResult<T> {
        match self {
            Self::Single(connection) => command.query_async(connection).await,
            Self::Cluster(connection) => command.query_async(connection).await,
        }
    }
}

impl Connector {
    pub(super) fn new(url: &str, channels: Arc<Channels>) -> Result<Self, StoreError> {
        if has_unescaped_credentials(url) {
            return Err(StoreError(StoreErrorKind::Url(
                "percent-encode the user and the password: write / as %2F, ? as %3F, # as %23 and % as %25",
            )));
        }
        // The library's own words might quote the URL, with its password.
        let invalid = |_| {
            StoreError(StoreErrorKind::Url(
                match url.starts_with("rediss") && cfg!(not(feature = "tls")) {
                    true => "rediss:// needs the `tls` feature",
                    false => {
                        "expected redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], or redis-cluster:// with HOST:PORT,HOST:PORT…"
                    }
                },
            ))
        };
        let cluster_urls = cluster_urls(url);
        // Nagle's algorithm would hold one run's token back behind another's.
        let tcp = TcpSettings::default().set_nodelay(true);
        let open =
            |url: &str| Client::open(url.into_connection_info()?.set_tcp_settings(tcp.clone()));
        let nodes = match &cluster_urls {
            Some(urls) => urls.iter().map(|url| open(url)).collect(),
            None => open(url).map(|client| vec![client]),
        };
        let cluster = cluster_urls.map(|urls| {
            // It follows redirections. Waiting out a failover is left to our own retries.
            let builder = ClusterClient::builder(urls)
                .retries(4)
                .min_retry_wait(10)
                .max_retry_wait(100);
            (builder
                .tcp_settings(tcp)
                .connection_timeout(CONNECT_TIMEOUT))
            .response_timeout(RESPONSE_TIMEOUT)
            .overall_response_timeout(Some(RESPONSE_TIMEOUT))
            .build()
        });
        Ok(Self {
            nodes: nodes.map_err(invalid)?,
            cluster: cluster.transpose().map_err(invalid)?,
            name: uuid::Uuid::new_v4().simple().to_string(),
            channels,
            small: Mutex::new(State::Closed),
            large: Mutex::new(State::Closed),
            stalls: Default::default(),
            listener: OnceLock::new(),
        })
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn is_cluster(&self) -> bool {
        self.cluster.is_some()
    }

    /// Whether Redis has been slow or away so lately that a lapsed lease says nothing of its owner.
    pub(super) fn is_recovering(&self, partition: Option<u8>) -> bool {
        (self.stalls().get(&partition)).is_some_and(|time| time.elapsed() < RECOVERY)
    }

    /// The script must be safe to repeat: a connection that broke while idle is replaced at once.
    pub(super) async fn invoke<T: FromRedisValue>(&self, call: &Call) -> Result<T, StoreError> {
        let start = Instant::now();
        let result = self.invoke_until_declared(call).await;
        if start.elapsed() >= STALL || result.as_ref().is_err_and(StoreError::is_unavailable) {
            let mut stalls = self.stalls();
            // An outage is logged once, however many runs wait for it to pass.
            if stalls.values().all(|time| time.elapsed() >= RECOVERY) {
                match &result {
                    Err(error) if error.is_unavailable() => {
                        tracing::warn!("runs must wait, since {error}")
                    }
                    _ => tracing::warn!("Redis took {:.1?} to answer", start.elapsed()),
                }
            }
            stalls.insert(call.partition, Instant::now());
        }
        match result {
            // A primary that has gone is replaced, but only after an election that outlasts a lease.
            Err(StoreError(StoreErrorKind::Unavailable(cause))) if self.is_cluster() => {
                Err(StoreError(StoreErrorKind::Paused(cause)))
            }
            result => result,
        }
    }

    async fn invoke_until_declared<T: FromRedisValue>(&self, call: &Call) -> Result<T, StoreError> {
        let (mut more_keys, mut is_cached, mut may_repeat) = (Vec::new(), true, true);
        loop {
            let (made, mut connection) = self.connect(call.size).await?;
            let error = match connection.query(&call.command(is_cached, &more_keys)).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let detail = error.detail().unwrap_or_default();
            match error.code() {
                Some("NOSCRIPT") if std::mem::take(&mut is_cached) => continue,
                // The script has found that it needs these too, and has changed nothing.
                Some("AGUIKEYS") => {
                    more_keys.extend(detail.split(' ').map(str::to_owned));
                    continue;
                }
                _ => {}
            }
            // A primary that has become a replica is left for the new one. Redis 6.2 says so only
            // inside the text of a script's error.
            let is_replica = error.code() == Some("READONLY") || detail.contains("READONLY");
            let is_broken = error.is_io_error() || error.is_unrecoverable_error();
            // The Cluster's client mends its connections itself, but one that hangs is not broken.
            if self.is_cluster() && error.is_timeout() {
                Box::pin(self.replace(call.size, made)).await;
            } else if is_replica || (is_broken && !self.is_cluster()) {
                let mut state = self.state(call.size).lock().await;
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
    pub(super) async fn connect(&self, size: Size) -> Result<(Instant, Connection), StoreError> {
        let asked = Instant::now();
        let mut state = self.state(size).lock().await;
        match &*state {
            State::Open(made, connection) => return Ok((*made, connection.clone())),
            State::Failed(when, error) if *when > asked => return Err(error.clone()),
            _ => {}
        }
        self.listener.get_or_init(|| {
            let channel = format!("agui-wire:process:{}", self.name);
            tokio::spawn(listen(self.nodes.clone(), channel, self.channels.clone())).abort_handle()
        });
        let result = Box::pin(self.open())
            .await
            .map_err(|it| explain_refusal(&it));
        let now = Instant::now();
        *state = match &result {
            Ok(connection) => State::Open(now, connection.clone()),
            Err(error) => State::Failed(now, error.clone()),
        };
        result.map(|connection| (now, connection))
    }

    /// Connects anew, while the runs on healthy shards go on with the connection that was `made`.
    async fn replace(&self, size: Size, made: Instant) {
        match &mut *self.state(size).lock().await {
            State::Open(current, _) if *current == made => *current = Instant::now(),
            _ => return,
        }
        if let Ok(connection) = self.open().await {
            *self.state(size).lock().await = State::Open(Instant::now(), connection);
        }
    }

    async fn open(&self) -> RedisResult<Connection> {
        if let Some(cluster) = &self.cluster {
            return in_time(cluster.get_async_connection())
                .await
                .map(Connection::Cluster);
        }
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(RESPONSE_TIMEOUT));
        let connection = self.nodes[0].get_multiplexed_async_connection_with_config(&config);
        connection.await.map(Connection::Single)
    }

    fn state(&self, size: Size) -> &Mutex<State> {
        match size {
            Size::Small => &self.small,
            Size::Large => &self.large,
        }
    }

    fn stalls(&self) -> std::sync::MutexGuard<'_, HashMap<Option<u8>, Instant>> {
        self.stalls.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A `/`, `?` or `#` ends a URL's authority. The start of such a password would be taken for the port,
/// and the user for the host.
fn has_unescaped_credentials(url: &str) -> bool {
    let parts = url.split_once("://").filter(|it| !it.0.ends_with("unix"));
    let credentials = parts.and_then(|(_, rest)| rest.rsplit_once('@'));
    credentials.is_some_and(|(it, _)| it.contains(['/', '?', '#']))
}

/// The URL of each node that a Cluster's URL names, with its credentials.
fn cluster_urls(url: &str) -> Option<Vec<String>> {
    let (scheme, rest) = url.split_once("://")?;
    let scheme = scheme.strip_suffix("-cluster")?;
    let (credentials, hosts) = rest.split_at(rest.rfind('@').map_or(0, |at| at + 1));
    Some(
        hosts
            .split(',')
            .map(|host| format!("{scheme}://{credentials}{host}"))
            .collect(),
    )
}

impl Drop for Connector {
    fn drop(&mut self) {
        self.listener.get().inspect(|listener| listener.abort());
    }
}

fn explain_refusal(error: &RedisError) -> StoreError {
    match explain(error).0 {
        StoreErrorKind::Unavailable(cause) if !error.is_io_error() => {
            StoreError(StoreErrorKind::Unavailable(format!(
                "{cause} on connecting; check the URL's user, password and database"
            )))
        }
        fault => StoreError(fault),
    }
}

fn explain(error: &RedisError) -> StoreError {
    let detail = error.detail().unwrap_or_default();
    let answer = |code| {
        format!(
            "Redis answered {} {}",
            Excerpt::new(code),
            without_secrets(detail)
        )
    };
    StoreError(match error.code() {
        Some("AGUIVERSION") => StoreErrorKind::Version {
            found: Excerpt::new(detail),
            known: FORMAT_VERSION,
        },
        Some("AGUILAPSED") => StoreErrorKind::Lapsed,
        Some("AGUIDAMAGED" | "WRONGTYPE") => StoreErrorKind::Corrupt,
        Some(code @ ("BUSY" | "LOADING" | "MISCONF" | "NOREPLICAS" | "TRYAGAIN")) => {
            StoreErrorKind::Paused(answer(code))
        }
        // Redis 6.2 has the code only inside the text of a script's error.
        Some(code) if detail.contains("MISCONF") => StoreErrorKind::Paused(answer(code)),
        Some(code @ "CLUSTERDOWN") => StoreErrorKind::Paused(format!(
            "{}; unless cluster-require-full-coverage is no, one dead shard stops them all",
            answer(code)
        )),
        Some("CROSSSLOT") => {
            StoreErrorKind::Unavailable("this is a Cluster: use redis-cluster://".into())
        }
        Some(code) => StoreErrorKind::Unavailable(answer(code)),
        None if error.is_timeout() => StoreErrorKind::Paused(format!("Redis: {error}")),
        None if error.is_io_error() => StoreErrorKind::Unavailable(format!("Redis: {error}")),
        None => StoreErrorKind::Unavailable(format!("Redis: {}", error.category())),
    })
}

/// A server's words can quote a command's arguments, and keys that hold a run's handle.
fn without_secrets(detail: &str) -> String {
    let reason = detail.split("with args").next().unwrap_or_default();
    let words = reason.split(' ').map(|word| {
        if word.contains("agui-wire:") {
            "KEY"
        } else {
            word
        }
    });
    Excerpt::escape(&words.collect::<Vec<_>>().join(" "), 200)
}

/// A message that is missed only delays things until the next heartbeat.
async fn listen(nodes: Vec<Client>, channel: String, channels: Arc<Channels>) {
    let mut has_warned = false;
    // A Cluster sends each message to all its nodes, so any one will do.
    for node in nodes.iter().cycle() {
        match subscribe(node, &channel, &channels).await {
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

async fn subscribe(client: &Client, channel: &str, channels: &Channels) -> RedisResult<()> {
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
