//! `agui-wire gateway` turns its options into the library's gateway, and serves that.

mod admin;
mod resumable;
mod user;

use std::future::pending;
use std::time::Duration;

use agui_wire::client::Client;
use agui_wire::gateway::{Gateway, Options};
use agui_wire::resume::Store;
use agui_wire::websocket::{self, WebSockets};

use clap::builder::BoolishValueParser;
use clap::{Arg, CommandFactory, FromArgMatches};
use tower::util::Either;

use self::admin::Admin;
use self::resumable::ResumableArgs;
use self::user::UserArgs;
use crate::duration;
use crate::failure::{Failure, Result};
use crate::listen::{self, ListenArgs};
use crate::log::LogFormat;
use crate::request::http_client;

/// Put an agent behind a reverse proxy that speaks SSE and protobuf
///
/// Each client gets the encoding that it asks for, with keep-alives, and a RUN_ERROR if the agent
/// dies. Everything that is not a run passes through unchanged. It listens for HTTP/1.1 and HTTP/2
/// without TLS, on a thread for each core unless TOKIO_WORKER_THREADS is set.
///
/// Every option can also be set as AGUI_WIRE_<NAME>, such as AGUI_WIRE_MAX_RUNS=5000 or
/// AGUI_WIRE_STRICT=true. A flag wins, and an empty variable counts as unset.
#[derive(clap::Args)]
// Agents often have port 8000, and a gateway on it would be its own upstream.
#[command(mut_arg("listen", |listen| listen.default_value("127.0.0.1:8080")))]
#[command(mut_arg("allow_origin", |origins| origins.requires("websocket")))]
#[command(mut_args(from_environment))]
pub struct Args {
    /// The agent's server. Each request's path is added to the path of this URL
    #[arg(long, value_name = "URL", required_unless_present = "route")]
    upstream: Option<String>,

    /// Send the paths under PREFIX to another upstream, without the prefix; may be repeated, or
    /// list several with spaces between them
    ///
    /// The longest match of whole segments wins. Other paths go to --upstream, or get 404.
    #[arg(long, value_name = "/PREFIX=URL", value_delimiter = ' ')]
    route: Vec<String>,

    /// Pass the agent's bytes on as they came, and only log and count what breaks the protocol [default]
    #[arg(long)]
    transparent: bool,

    /// End a run at the first event that breaks the protocol, and give protobuf to `Accept: */*`
    ///
    /// It also drops the agent's SSE ids and comments, and translates retired shapes. The metric
    /// violations_total counts only what would be refused, and not these changes.
    #[arg(long, conflicts_with = "transparent")]
    strict: bool,

    /// Send the client's Host header, and not the upstream's own name
    ///
    /// Use it if the agent's answers hold URLs, so that those name the public host.
    #[arg(long)]
    preserve_host: bool,

    /// With no proxy in front, replace a client's X-Forwarded-* with what the gateway saw; its address is appended anyway
    ///
    /// It also removes Forwarded and X-Real-IP. If there is a proxy in front and it is not on loopback,
    /// let the agent trust it, as with uvicorn's --forwarded-allow-ips.
    #[arg(long)]
    forwarded_headers: bool,

    /// Give up on making a connection to the upstream after this long; 0 leaves it to the system
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration::parse)]
    connect_timeout: Duration,

    /// Give up on an upstream that has been silent for this long; 0 waits for ever
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = duration::parse)]
    upstream_timeout: Duration,

    /// Close an unused connection to the upstream after this long, before it does; 0 reuses none
    ///
    /// Keep it below the time for which the agent keeps an idle connection, or a POST can get 502.
    /// gunicorn's is 2 seconds.
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = duration::parse)]
    upstream_idle_timeout: Duration,

    #[command(flatten)]
    listen: ListenArgs,

    /// Mend snake_case keys, nulls in optional members and a [DONE] line
    #[arg(long)]
    repair: bool,

    /// Drop RAW events and the rawEvent member
    ///
    /// They are most of a LangGraph stream.
    #[arg(long)]
    strip_raw: bool,

    /// Give LangGraph's on_interrupt the typed outcome, and turn the answers to it back
    #[arg(long)]
    legacy_interrupts: bool,

    /// Answer /health, /ready and /metrics on this HOST:PORT, or port on loopback
    ///
    /// /health is 200, or 503 while the gateway is stopping. /ready is also 503 while the store does not
    /// answer. None of the three calls the upstream.
    #[arg(long, value_name = "ADDR")]
    admin_listen: Option<String>,

    /// Log each request to the upstream and the end of each run, and not only faults
    ///
    /// The log always names faults, rejoins, run ids, event types and keys, and this adds paths. It never
    /// holds a message, a value of the state, a query, a header or a run's location.
    #[arg(long)]
    log_requests: bool,

    /// Write the log as text, or as one JSON object a line
    ///
    /// The first line, `listening on`, is always text.
    #[arg(
        long,
        value_name = "FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    log_format: LogFormat,

    #[command(flatten)]
    resumable: ResumableArgs,

    #[command(flatten)]
    user: UserArgs,
}

pub fn run(args: &Args, _: agui_wire::Limits) -> Result {
    args.user.check(args.resumable.is_on())?;
    let runs = args.resumable.options()?;
    let store = args.resumable.store()?;
    let upstream = args
        .upstream
        .as_ref()
        .map(|url| args.client("--upstream", url))
        .transpose()?;
    let server = args.listen.options(limits());
    let websocket = args.listen.websocket(&server)?;
    let mut options = Options::default()
        .with_server(server)
        .with_strict(args.strict)
        .with_repairs(args.repair)
        .with_strip_raw(args.strip_raw)
        .with_legacy_interrupts(args.legacy_interrupts)
        .with_preserve_host(args.preserve_host)
        .with_forwarded_headers(args.forwarded_headers)
        .with_request_log(args.log_requests);
    options = args
        .user
        .apply(options, store.clone().map(|store| (store, runs)))?;
    let mut prefixes = Vec::new();
    for route in args.route.iter().flat_map(|it| it.split_whitespace()) {
        if route.contains(",/") {
            return Err(Failure::usage(
                "--route: put spaces between routes, not commas",
            ));
        }
        // It is split here and not by clap, which would repeat a key in the URL in its complaint.
        let split = route
            .split_once('=')
            .filter(|(prefix, _)| prefix.starts_with('/'));
        let (prefix, url) = split.ok_or_else(|| Failure::usage("--route: expected /PREFIX=URL"))?;
        if prefixes.contains(&prefix.trim_end_matches('/')) {
            return Err(Failure::usage(format!("--route: {prefix} is given twice")));
        }
        prefixes.push(prefix.trim_end_matches('/'));
        options = options.with_route(prefix, args.client("--route", url)?);
    }
    allow_many_connections();
    // The gateway is made inside the runtime, where it can start to take over deliveries.
    listen::block_on_logging(args.log_format, async {
        serve(args, Gateway::new(upstream, options), websocket, store).await
    })
}

async fn serve(
    args: &Args,
    gateway: Gateway,
    websocket: Option<websocket::Options>,
    store: Option<Store>,
) -> Result {
    let serving = args.listen.serve(match websocket {
        Some(options) => Either::Left(WebSockets::new(gateway.clone(), options)),
        None => Either::Right(gateway.clone()),
    });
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
            () = admin.serve(gateway, store.clone(), args.log_format) => Ok(()),
        }
    };
    tokio::select! {
        biased;
        result = with_admin => result,
        never = check => never,
    }
}

/// Lets the environment set an option. The store's variable is read elsewhere, since unlike its
/// option it does not imply `--resumable`.
fn from_environment(option: Arg) -> Arg {
    let Some(name) = option.get_long().filter(|name| *name != "store") else {
        return option;
    };
    let variable = format!("AGUI_WIRE_{}", name.replace('-', "_").to_uppercase());
    let value = std::env::var_os(&variable).unwrap_or_default();
    let is_switch = !option.get_action().takes_values();
    // To clap, a variable that is empty or says no would still count as an option that was given.
    let is_off = |word: &&str| value.eq_ignore_ascii_case(word);
    let says_no = is_switch && ["0", "false", "f", "no", "n", "off"].iter().any(is_off);
    // A flag for either mode wins over the variables of both.
    let flags = match name {
        "strict" | "transparent" => &["strict", "transparent"][..],
        _ => &[name],
    };
    let is_typed = std::env::args_os().any(|word| {
        let word = word.to_string_lossy();
        let flag = word.split('=').next().and_then(|it| it.strip_prefix("--"));
        flag.is_some_and(|flag| flags.contains(&flag))
    });
    if value.is_empty() || says_no || is_typed {
        return option;
    }
    let option = option.env(variable).hide_env(true);
    match is_switch {
        true => option.value_parser(BoolishValueParser::new()),
        false => option,
    }
}

/// The limits are options of the whole program, and only the gateway takes them from the environment.
fn limits() -> agui_wire::Limits {
    let matches = crate::Cli::command()
        .mut_args(from_environment)
        .get_matches();
    let limits = crate::limits::LimitArgs::from_arg_matches(&matches);
    limits.unwrap_or_else(|error| error.exit()).limits()
}

impl Args {
    fn client(&self, option: &str, url: &str) -> Result<Client> {
        let client =
            http_client(url).map_err(|error| Failure::usage(format!("{option}: {error}")))?;
        Ok((client.with_connect_timeout(self.connect_timeout))
            .with_idle_timeout(self.upstream_timeout)
            .with_pool_idle_timeout(self.upstream_idle_timeout))
    }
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
