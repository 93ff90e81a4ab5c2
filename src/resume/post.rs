//! Finds out what a POST to an agent's path is: a run, a request about a thread, or neither.

use std::sync::Arc;

use http::{Request, Response, StatusCode};
use http_body_util::Full;

use super::recorder::ServiceCall;
use super::relay::Mode;
use super::request::{Envelope, Submission, is_like_a_run, may_be_a_run};
use super::threads::requests::{self as thread_requests, Action};
use super::{Body, Runs, compressed, cors, sniff, start, threads};
use crate::server::Problem;
use crate::server::inflight::Holder;
use crate::server::request::{read_body, scan};

/// `action` is what the path asks of a thread, if anything.
pub(super) async fn answer<E: Send + 'static>(
    runs: Arc<Runs>,
    agent: ServiceCall<E>,
    mut request: Request<Body>,
    action: Option<Action>,
) -> Result<Response<Body>, E> {
    let user = match runs.options.identity.user_of(&request) {
        Ok(user) => user,
        Err(problem) => {
            let refusal = cors::refuse(problem, request.headers());
            return match sniff::unless_a_run(request).await {
                Some(request) => agent(request).await,
                None => Ok(refusal),
            };
        }
    };
    request.extensions_mut().insert(user.clone());
    (request.extensions_mut()).insert(Holder::named(user.key()));
    let is_transparent = runs.options.mode() == Mode::Transparent;
    // Such a client and its agent resume runs in a way of their own.
    let is_resumed =
        is_transparent && action.is_none() && request.headers().contains_key("last-event-id");
    let keeps_every_run = runs.options.threads || runs.options.webhook.is_some();
    let mut is_gathered = may_be_a_run(&request) && (keeps_every_run || !is_resumed);
    // An agent may take the answer to an interrupt under any media type, and with any headers.
    if runs.options.threads && !is_gathered {
        (request, is_gathered) = sniff::may_be_an_object(request, &runs.options.server).await;
    }
    if !is_gathered {
        return agent(request).await;
    }
    let headers = request.headers().clone();
    let as_sent = match read_body(request, &runs.options.server).await {
        Ok(request) => request,
        Err(problem) => return Ok(cors::refuse(problem, &headers)),
    };
    let mut decompressed = None;
    if keeps_every_run {
        // A run goes on decompressed, so that its agent acts on the very text that was checked.
        match compressed::decompress(&as_sent, &runs.options.server).await {
            Ok(plain) => decompressed = plain,
            // It could be a run that answers an interrupt a second time.
            Err(problem) if runs.options.threads => return Ok(cors::refuse(problem, &headers)),
            Err(_) => {}
        }
    }
    let (request, compressed) = match decompressed {
        Some(plain) => (plain, Some(as_sent)),
        None => (as_sent, None),
    };
    if let Some(action) = action {
        let ids = scan(request.body(), |body| Envelope::read(body).whole_ids()).await;
        let ids = ids.unwrap_or_default();
        // The agent's server may have routes of its own with these names.
        if ids.thread_id.is_some() || !is_transparent {
            let request = request.map(drop);
            return Ok(thread_requests::answer(&runs, action, &user, ids, &request).await);
        }
    }
    let submission = scan(request.body(), Submission::read).await;
    let has_answers = (is_resumed || submission.is_none())
        && runs.options.threads
        && scan(request.body(), |body| Some(threads::has_answers(body))).await != Some(false);
    let cause = "it is not strict JSON in UTF-8 with a `threadId` and a `runId`";
    match submission {
        Some(mut submission) => {
            drop(compressed);
            submission.is_resumed = is_resumed && !has_answers;
            return start::answer(runs, agent, request, user, submission).await;
        }
        None if has_answers => {
            let detail = format!("this could answer an interrupt twice: {cause}");
            let problem = Problem::new(StatusCode::BAD_REQUEST, detail);
            return Ok(cors::refuse(problem, &headers));
        }
        None => {
            if keeps_every_run
                && scan(request.body(), |body| Some(is_like_a_run(body))).await == Some(true)
            {
                tracing::warn!("passed on a run that is neither stored nor delivered: {cause}");
            }
        }
    }
    let as_sent = compressed.unwrap_or(request);
    agent(as_sent.map(|body| Body::new(Full::new(body)))).await
}
