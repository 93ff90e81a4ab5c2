//! `agui-wire gateway`
//!
//! A request passes [`front::Front`], then the resumable wrapper if there is one, and then
//! [`proxy::Proxy`], which calls the upstream and hands each run to [`relay`].

mod admin;
mod body;
mod fault;
mod front;
mod headers;
mod metrics;
mod proxy;
mod refusal;
mod relay;
mod resumable;
mod sniff;
mod upstream;

use std::future::pending;
use std::sync::Arc;

use agui_wire::Limits;
use agui_wire::resume::Resumable;

use self::admin::Admin;
use self::front::Front;
use self::metrics::Metrics;
use self::proxy::Proxy;
use self::relay::Conversion;
use self::resumable::ResumableArgs;
use self::upstream::{Upstream, UpstreamArgs};
use crate::failure::Result;
use crate::listen::{self, ListenArgs};

/// Put an agent behind a reverse proxy that speaks SSE and protobuf
///
/// Each client gets the encoding that it asks for, with keep-alives, and a RUN_ERROR if the agent
/// dies. Everything that is not a run passes through unchanged.
#[derive(clap::Args)]
// Agents often have port 8000, and a gateway on it would be its own upstream.
#[command(mut_arg("listen", |listen| listen.default_value("127.0.0.1:8080")))]
pub struct Args {
    #[command(flatten)]
    upstream: UpstreamArgs,

    #[command(flatten)]
    listen: ListenArgs,

    #[command(flatten)]
    conversion: Conversion,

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
    let (metrics, store) = (Arc::new(Metrics::default()), args.resumable.store()?);
    let for_clients = args.listen.options(limits);
    let proxy = Arc::new(Proxy {
        upstream: Upstream::new(&args.upstream)?,
        options: for_clients.clone(),
        relay: relay::Settings {
            conversion: args.conversion,
            limits,
            log_requests: args.log_requests,
            metrics: metrics.clone(),
        },
    });
    allow_many_connections();

    let serving = async {
        let (proxy, metrics) = (proxy.service(), metrics.clone());
        let Some(store) = store.clone() else {
            return args.listen.serve(Front::new(proxy, metrics)).await;
        };
        let resumable = Resumable::new(proxy, store, args.resumable.options(for_clients, limits));
        args.listen.serve(Front::new(resumable, metrics)).await
    };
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
            () = admin.serve(metrics.clone(), store.clone()) => Ok(()),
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
