//! Carries the events of one response from the upstream to the client.

use std::future::ready;
use std::sync::{Arc, OnceLock};

use agui_wire::client::Items;
use agui_wire::codec::Item;
use agui_wire::contract::LegacyInterrupts;
use agui_wire::pipeline::{Ending, Pipeline, StripRaw};
use agui_wire::server::{BoxError, Problem, Responder, Run, SendError};
use agui_wire::{Diagnostics, Event, Json, Limits, WarningKind};
use futures_util::StreamExt;
use http::{Response, StatusCode};
use http_body_util::{BodyStream, StreamBody};

use super::body::{Body, boxed};
use super::fault::Fault;
use super::headers;
use super::metrics::{Metrics, Outcome, Tally};

/// The upstream chooses how many warnings there are, and must not be able to flood the log.
const LOGGED_WARNINGS: usize = 10;

/// What is the same for every response.
pub struct Settings {
    pub conversion: Conversion,
    pub limits: Limits,
    pub log_requests: bool,
    pub metrics: Arc<Metrics>,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Conversion {
    /// Mend snake_case keys, nulls in optional members and a [DONE] line
    #[arg(long)]
    repair: bool,

    /// Drop RAW events and the rawEvent member
    #[arg(long)]
    strip_raw: bool,

    /// Give LangGraph's on_interrupt the typed outcome, and turn resume entries back for it
    #[arg(long)]
    pub legacy_interrupts: bool,
}

impl Conversion {
    fn pipeline(self, limits: Limits) -> Pipeline {
        let mut pipeline = Pipeline::new(limits);
        if self.repair {
            pipeline = pipeline.with_repairs();
        }
        // This reads `rawEvent`, and so comes before it is stripped.
        if self.legacy_interrupts {
            pipeline = pipeline.with_middleware(LegacyInterrupts::new(limits));
        }
        if self.strip_raw {
            pipeline = pipeline.with_middleware(StripRaw::new());
        }
        pipeline
    }
}

/// Answers with the events of `upstream`, in the encoding that `responder` has chosen.
pub async fn respond(
    settings: &Settings,
    responder: Responder,
    upstream: Response<Body>,
    run_id: Option<String>,
) -> Result<Response<Body>, Problem> {
    let (mut head, body) = upstream.into_parts();
    let breakage = Arc::<OnceLock<BoxError>>::default();
    let mut source = Response::new(until_broken(body, breakage.clone()));
    *source.headers_mut() = headers::of_encoding(&head.headers);
    let items = (Items::from_response(source, settings.limits).await).map_err(|error| {
        tracing::warn!("the upstream's answer is unreadable: {error}");
        Problem::new(StatusCode::BAD_GATEWAY, error.to_string())
    })?;

    let mut relay = Box::new(Relay {
        items,
        breakage,
        pipeline: settings.conversion.pipeline(settings.limits),
        diagnostics: Diagnostics::new(),
        passed: Vec::new(),
        requested: run_id.clone(),
        has_reached_requested: run_id.is_none(),
        warnings_seen: 0,
        warnings_logged: 0,
        tally: Tally::start(settings.metrics.clone(), settings.log_requests),
    });
    let response = responder.run("", run_id.unwrap_or_default(), |run| async move {
        relay.carry(&run).await;
        Ok::<_, SendError>(())
    });
    let (ours, body) = response.into_parts();
    head.status = ours.status;
    head.headers = headers::of_stream(head.headers, &ours.headers);
    Ok(Response::from_parts(head, boxed(body)))
}

/// Makes a break look like an end, so that the reader says whether it fell inside an event.
fn until_broken(body: Body, breakage: Arc<OnceLock<BoxError>>) -> Body {
    let frames = BodyStream::new(body).scan(breakage, |breakage, frame| {
        let frame = frame.map_err(|error| breakage.set(error)).ok();
        ready(frame.map(Ok::<_, BoxError>))
    });
    boxed(StreamBody::new(frames))
}

struct Relay {
    items: Items,
    breakage: Arc<OnceLock<BoxError>>,
    pipeline: Pipeline,
    diagnostics: Diagnostics,
    /// What the pipeline has passed for one item, which is not yet written.
    passed: Vec<Item<'static>>,
    requested: Option<String>,
    /// The requested run comes last, so nothing is missing once it has ended.
    has_reached_requested: bool,
    warnings_seen: usize,
    warnings_logged: usize,
    tally: Tally,
}

enum Stop {
    Upstream(Fault),
    Client(SendError),
}

impl Relay {
    async fn carry(&mut self, run: &Run) {
        let result = self.forward_all(run).await;
        self.log_warnings();
        self.tally.outcome = match result {
            Ok(Ending::Success) => Outcome::Success,
            Ok(Ending::Interrupt) => Outcome::Interrupt,
            Ok(Ending::Cancelled) => Outcome::Cancelled,
            Ok(_) => Outcome::Error,
            Err(Stop::Client(SendError::Refused(error) | SendError::Unwritable(error))) => {
                return self.fail(run, Fault::in_stream(&error)).await;
            }
            Err(Stop::Client(_)) => Outcome::Abandoned,
            Err(Stop::Upstream(fault)) => return self.fail(run, fault).await,
        };
    }

    async fn fail(&mut self, run: &Run, fault: Fault) {
        self.tally.outcome = fault.outcome;
        let code = fault.outcome.name();
        tracing::warn!(code, "{}", fault.summary);
        // This is refused only if the client has gone, or has just had a `RUN_ERROR`.
        let _ = run.fail(code, &fault.message).await;
    }

    async fn forward_all(&mut self, run: &Run) -> Result<Ending, Stop> {
        loop {
            // The reader lends each item, and only writing may wait.
            let judged = match self.items.read() {
                Ok(Some(item)) => {
                    let item = item.into_owned();
                    self.diagnostics
                        .set_position(self.items.diagnostics().position());
                    let keep = keep_in(&mut self.passed);
                    self.pipeline.relay(item, &mut self.diagnostics, keep)
                }
                Ok(None) => {
                    self.log_warnings();
                    match self.items.fill().await {
                        Ok(true) => continue,
                        Ok(false) => return self.finish(run).await,
                        Err(error) => return Err(self.stop(Fault::in_response(&error))),
                    }
                }
                Err(error) => return Err(self.stop(Fault::in_response(&error))),
            };
            self.write_passed(run).await?;
            judged.map_err(|error| self.stop(Fault::in_stream(&error)))?;
        }
    }

    async fn finish(&mut self, run: &Run) -> Result<Ending, Stop> {
        let keep = keep_in(&mut self.passed);
        let ending = self.pipeline.finish_relay(&mut self.diagnostics, keep);
        self.write_passed(run).await?;
        let ending = ending.map_err(|error| self.stop(Fault::in_stream(&error)))?;
        let has_failed = matches!(ending, Ending::Failed { .. });
        match self.breakage.get() {
            Some(error) if !self.has_reached_requested && !has_failed => {
                Err(Stop::Upstream(Fault::in_transport(error)))
            }
            _ => Ok(ending),
        }
    }

    async fn write_passed(&mut self, run: &Run) -> Result<(), Stop> {
        for item in self.passed.drain(..) {
            self.has_reached_requested |= match &item {
                Item::Event(Event::RunStarted(started)) => {
                    self.requested.as_deref() == Some(&started.run_id)
                }
                Item::Open(json) => {
                    let member = |name| json.get(name).and_then(Json::as_str);
                    member("type") == Some("RUN_STARTED")
                        && member("runId") == self.requested.as_deref()
                }
                _ => false,
            };
            run.forward(&item).await.map_err(Stop::Client)?;
            self.tally.count_event();
        }
        Ok(())
    }

    /// Where a broken connection cut the stream short, that is the cause.
    fn stop(&self, fault: Fault) -> Stop {
        Stop::Upstream(match self.breakage.get() {
            Some(error) if fault.outcome == Outcome::UpstreamTruncated => {
                Fault::in_transport(error)
            }
            _ => fault,
        })
    }

    fn log_warnings(&mut self) {
        let of_reading = &self.items.diagnostics().warnings()[self.warnings_seen..];
        self.warnings_seen += of_reading.len();
        let of_judging = self.diagnostics.fresh_warnings().iter();
        let changes = of_judging.filter(|warning| !is_about_the_copy(warning.kind()));
        let room = LOGGED_WARNINGS - self.warnings_logged;
        for warning in of_reading.iter().chain(changes).take(room) {
            self.warnings_logged += 1;
            tracing::warn!("upstream: {warning}");
        }
    }
}

fn keep_in(
    passed: &mut Vec<Item<'static>>,
) -> impl FnMut(Item<'_>, &mut Diagnostics) -> Result<(), agui_wire::Error> {
    |item, _| {
        passed.push(item.into_owned());
        Ok(())
    }
}

/// These are stripped only from the copy that is verified. The writer logs what is really lost.
fn is_about_the_copy(kind: &WarningKind) -> bool {
    matches!(
        kind,
        WarningKind::UnknownEvent { .. }
            | WarningKind::UnknownFrame { .. }
            | WarningKind::UnknownMember { .. }
            | WarningKind::UnknownValue { .. }
            | WarningKind::RoundedInteger
            | WarningKind::NewerVersion { .. }
    )
}
