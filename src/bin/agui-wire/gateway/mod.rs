//! `agui-wire gateway` turns its options into the library's gateway, and serves that.

mod admin;
mod resumable;

use std::future::pending;
use std::time::Duration;

use agui_wire::Limits;
use agui_wire::client::Client;
use agui_wire::gateway::{Gateway, Options};

use self::admin::Admin;
use self::resumable::ResumableArgs;
use crate::duration;
use crate::failure::{Failure, Result};
use crate::listen::{self, ListenArgs};

/// Put an agent behind a reverse proxy that speaks SSE and protobuf
///
/// Each client gets the encoding that it asks for, with keep-alives, and a RUN_ERROR if the agent
/// dies. Everything that is not a run passes through unchanged.
#[derive(clap::Args)]
// Agents often have port 8000, and a gateway on it would be its own upstream.
#[command(mut_arg("listen", |listen| listen.default_value("127.0.0.1:8080")))]
pub struct Args {
    /// The agent's server. Each request's path is added to the path of this URL
    #[arg(long, value_name = "URL")]
    upstream: String,

    /// Pass the agent's bytes on as they came, and only log and count what breaks the protocol
    #[arg(long)]
    transparent: bool,

    /// Send the client's Host header, and not the upstream's own name
    #[arg(long)]
    preserve_host: bool,

    /// Replace a client's X-Forwarded-* with what the gateway saw; for use with no proxy in front
    #[arg(long)]
    forwarded_headers: bool,

    /// Give up on making a connection to the upstream after this long; 0 leaves it to the system
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration::parse)]
    connect_timeout: Duration,

    /// Give up on an upstream that has been silent for this long; 0 waits for ever
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = duration::parse)]
    upstream_timeout: Duration,

    /// Close an unused connection to the upstream after this long, before it does; 0 reuses none
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = duration::parse)]
    upstream_idle_timeout: Duration,

    #[command(flatten)]
    listen: ListenArgs,

    /// Mend snake_case keys, nulls in optional members and a [DONE] line
    #[arg(long)]
    repair: bool,

    /// Drop RAW events and the rawEvent member
    #[arg(long)]
    strip_raw: bool,

    /// Give LangGraph's on_interrupt the typed outcome, and turn resume entries back for it
    #[arg(long)]
    legacy_interrupts: bool,

    /// Answer /health, /ready and /metrics on this HOST:PORT, or port on loopback
    #[arg(long, value_name = "ADDR")]
    admin_listen: Option<String>,

    /// Log each request to the upstream and the end of each run, and not only faults
    #[arg(long)]
    log_requests: bool,

    #[command(flatten)]
    resumable: ResumableArgs,
}

pub fn run(args: &Args, limits: Limits) -> Result {
    let store = args.resumable.store()?;
    let upstream = Client::new(&args.upstream)
        .map_err(|error| Failure::usage(format!("--upstream: {error}")))?
        .with_connect_timeout(args.connect_timeout)
        .with_idle_timeout(args.upstream_timeout)
        .with_pool_idle_timeout(args.upstream_idle_timeout);
    let mut options = Options::default()
        .with_server(args.listen.options(limits))
        .with_transparent(args.transparent)
        .with_repairs(args.repair)
        .with_strip_raw(args.strip_raw)
        .with_legacy_interrupts(args.legacy_interrupts)
        .with_preserve_host(args.preserve_host)
        .with_forwarded_headers(args.forwarded_headers)
        .with_request_log(args.log_requests);
    if let Some(store) = store.clone() {
        options = options.with_resumable(store, args.resumable.options());
    }
    let gateway = Gateway::new(upstream, options);
    allow_many_connections();

    let serving = args.listen.serve(gateway.clone());
    // After the first poll of `serving`, since scripts read its address from the first line.
    let check = async {
        resumable::warn_of_set_up(store.as_ref()).await;
        pending().await
    };
    let with_admin = async {
        let Some(address) = &args.admin_listen else {
            return serving.await;
        };
        let admin = Admin::bind(address)?;
        tokio::select! {
            // Scripts read the gateway's own address from the first line.
            biased;
            result = serving => result,
            () = admin.serve(gateway, store.clone()) => Ok(()),
        }
    };
    listen::block_on(async {
        tokio::select! {
            biased;
            result = with_admin => result,
            never = check => never,
        }
    })
}

/// A stream takes two file descriptors, and the usual soft limit of 1,024 would allow only 500.
fn allow_many_connections() {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{Resource, getrlimit, setrlimit};
        let mut limit = getrlimit(Resource::Nofile);
        limit.current = limit.maximum;
        // With the lower limit the gateway still works, and logs when it reaches it.
        let _ = setrlimit(Resource::Nofile, limit);
    }
}
