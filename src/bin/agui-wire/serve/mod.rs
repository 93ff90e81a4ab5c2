//! `agui-wire serve`

mod recording;
mod taken;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use agui_wire::Limits;
use agui_wire::server::{AgentService, Body};
use agui_wire::websocket::WebSockets;
use futures_util::TryFutureExt;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use tower::util::BoxCloneService;
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use self::recording::Recording;
use crate::duration;
use crate::failure::{Failure, Result};
use crate::input::{Input, InputArgs};
use crate::listen::{self, ListenArgs};

/// Replay a recording as an agent, on any path
///
/// Each request gets the recording's events under its own thread and run ids, as SSE or protobuf.
/// A message or call whose id the request already has, as on a second turn, gets a new id.
/// The recording is read as `encode` reads it, and must be in order.
///
/// A recording that stops inside a run is ended with RUN_ERROR. Once the server is ready, it prints
/// `listening on http://HOST:PORT` to standard error.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    recording: InputArgs,

    /// Pause before each event after the first, as in 20ms
    #[arg(long, value_name = "TIME", default_value = "0", value_parser = duration::parse)]
    delay: Duration,

    #[command(flatten)]
    listen: ListenArgs,
}

pub fn run(args: &Args, limits: Limits) -> Result {
    let options = args.listen.options(limits);
    let websocket = args.listen.websocket(&options)?;
    let recording = Recording::read(Input::open(&args.recording, limits)?, limits)?;
    let (recording, delay) = (Arc::new(recording), args.delay);
    let agent =
        AgentService::new(move |request, run| recording.clone().replay(request, run, delay));
    let agent = agent.with_options(options);
    let origins = origins(&args.listen)?;
    match websocket {
        Some(options) => {
            let agent = WebSockets::new(with_cors(agent, origins), options);
            listen::block_on(args.listen.serve(agent))
        }
        None => listen::block_on(args.listen.serve(with_cors(agent, origins))),
    }
}

fn origins(args: &ListenArgs) -> Result<Option<AllowOrigin>> {
    let origins = args.allowed_origins().map(HeaderValue::from_str);
    let origins = origins.collect::<std::result::Result<Vec<_>, _>>();
    let origins = origins.map_err(|error| Failure::usage(format!("--allow-origin: {error}")))?;
    Ok(match &origins[..] {
        [] => None,
        [only] => Some(only.clone().into()),
        several if several.iter().any(|origin| origin == "*") => Some(AllowOrigin::any()),
        _ => Some(origins.into()),
    })
}

fn with_cors<S, B>(
    agent: S,
    origins: Option<AllowOrigin>,
) -> BoxCloneService<Request<B>, Response<Body>, Infallible>
where
    S: Service<Request<B>, Response = Response<Body>, Error = Infallible>,
    S: Clone + Send + 'static,
    S::Future: Send,
    B: Send + 'static,
{
    let Some(origins) = origins else {
        return BoxCloneService::new(agent);
    };
    let cors = CorsLayer::new().allow_origin(origins);
    let agent = (cors.allow_headers(AllowHeaders::mirror_request())).layer(agent);
    BoxCloneService::new(service_fn(move |request: Request<B>| {
        let is_preflight = request.method() == Method::OPTIONS;
        agent.clone().oneshot(request).map_ok(move |mut response| {
            // The layer answers 200, though there is no content.
            if is_preflight {
                *response.status_mut() = StatusCode::NO_CONTENT;
            }
            response
        })
    }))
}
