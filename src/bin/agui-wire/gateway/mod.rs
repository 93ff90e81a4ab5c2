//! `agui-wire gateway`
//!
//! A request passes [`front::Front`], then the resumable wrapper if there is one, and then
//! [`proxy::Proxy`], which calls the upstream and hands each run to [`relay`].

mod admin;
mod fault;
mod front;
mod headers;
mod metrics;
mod proxy;
mod relay;
mod route;
mod upstream;

use std::sync::Arc;

use agui_wire::Limits;
use agui_wire::server::BoxError;
use bytes::Bytes;
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;

use self::admin::Admin;
use self::front::Front;
use self::metrics::Metrics;
use self::proxy::Proxy;
use self::relay::Conversion;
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

    /// Answer /health and /metrics on this HOST:PORT, or port on loopback
    #[arg(long, value_name = "ADDR")]
    admin_listen: Option<String>,

    /// Log each request to the upstream and the end of each run, and not only faults
    #[arg(long)]
    log_requests: bool,
}

pub fn run(args: &Args, limits: Limits) -> Result {
    let metrics = Arc::new(Metrics::default());
    let proxy = Arc::new(Proxy {
        upstream: Upstream::new(&args.upstream)?,
        conversion: args.conversion,
        options: args.listen.options(limits),
        limits,
        log_requests: args.log_requests,
        metrics: metrics.clone(),
    });
    allow_many_connections();
    listen::block_on(async {
        let admin = match &args.admin_listen {
            Some(address) => Some(Admin::bind(address, metrics.clone()).await?),
            None => None,
        };
        let serving = args.listen.serve(Front::new(proxy.service(), metrics));
        let Some(admin) = admin else {
            return serving.await;
        };
        tokio::select! {
            // Scripts read the gateway's own address from the first line.
            biased;
            result = serving => result,
            () = admin.serve() => Ok(()),
        }
    })
}

type Body = UnsyncBoxBody<Bytes, BoxError>;

fn boxed<B>(body: B) -> Body
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    body.map_err(Into::into).boxed_unsync()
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
