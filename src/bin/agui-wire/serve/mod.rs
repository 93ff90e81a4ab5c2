//! `agui-wire serve`

mod recording;

use std::sync::Arc;
use std::time::Duration;

use agui_wire::Limits;
use agui_wire::server::AgentService;
use futures_util::TryFutureExt;
use http::{HeaderValue, Method, Request, StatusCode};
use hyper::body::Incoming;
use tower::{Layer, ServiceExt, service_fn};
use tower_http::cors::{AllowHeaders, CorsLayer};

use self::recording::Recording;
use crate::duration;
use crate::failure::Result;
use crate::input::{Input, InputArgs};
use crate::listen::{self, ListenArgs};

/// Replay a recording as an agent, on any path
///
/// Each request gets the recording's events under its own thread and run ids, as SSE or protobuf.
/// The recording is read as `encode` reads it, and must be in order.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    recording: InputArgs,

    /// Pause before each event after the first, as in 20ms
    #[arg(long, value_name = "TIME", default_value = "0", value_parser = duration::parse)]
    delay: Duration,

    #[command(flatten)]
    listen: ListenArgs,

    /// Let pages from this origin call the agent, as in http://localhost:5173; `*` lets any
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Option<HeaderValue>,
}

pub fn run(args: &Args, limits: Limits) -> Result {
    let recording = Recording::read(Input::open(&args.recording, limits)?, limits)?;
    let (recording, delay) = (Arc::new(recording), args.delay);
    let agent = AgentService::new(move |_, run| recording.clone().replay(run, delay));
    let agent = agent.with_options(args.listen.options(limits));
    let Some(origin) = args.allow_origin.clone() else {
        return listen::block_on(args.listen.serve(agent));
    };
    let cors = CorsLayer::new().allow_origin(origin);
    let agent = (cors.allow_headers(AllowHeaders::mirror_request())).layer(agent);
    let agent = service_fn(move |request: Request<Incoming>| {
        let is_preflight = request.method() == Method::OPTIONS;
        agent.clone().oneshot(request).map_ok(move |mut response| {
            // The layer answers 200, though there is no content.
            if is_preflight {
                *response.status_mut() = StatusCode::NO_CONTENT;
            }
            response
        })
    });
    listen::block_on(args.listen.serve(agent))
}
