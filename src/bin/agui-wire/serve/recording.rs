//! A stream that is kept in memory, to be sent again under other ids.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use agui_wire::codec::Item;
use agui_wire::pipeline::{Normalizer, Verifier};
use agui_wire::server::{Run, RunRequest, SendError};
use agui_wire::{Diagnostics, Event, Limits};

use super::taken::Taken;
use crate::failure::{Failure, Result};
use crate::input::{Consumer, Input};
use crate::report;

pub struct Recording {
    events: Vec<Event<'static>>,
    /// Where the last run starts. It becomes the requested run; earlier ones keep their ids.
    last_run: usize,
}

struct Recorder {
    normalizer: Normalizer,
    verifier: Verifier,
    events: Vec<Event<'static>>,
}

impl Recording {
    pub fn read(input: Input, limits: Limits) -> Result<Self> {
        let mut recorder = Recorder {
            normalizer: Normalizer::new(limits),
            verifier: Verifier::new(limits),
            events: Vec::new(),
        };
        input.feed(&mut recorder)?;
        let events = recorder.events;
        if events.is_empty() {
            return Err(Failure::rejected("the recording has no event"));
        }
        if recorder.verifier.is_run_open() {
            report::warning("the recording stops inside a run, so each replay ends with RUN_ERROR");
        }
        let is_start = |event: &Event<'_>| matches!(event, Event::RunStarted(_));
        let last_run = events.iter().rposition(is_start).unwrap_or(0);
        Ok(Self { events, last_run })
    }

    pub async fn replay(
        self: Arc<Self>,
        request: RunRequest,
        run: Run,
        delay: Duration,
    ) -> std::result::Result<(), SendError> {
        let taken = Taken::of(&self.events, request.body());
        // An input counts as in flight until it is dropped, and a slow replay may last for minutes.
        drop(request);
        for (index, event) in self.events.iter().enumerate() {
            if index > 0 && !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            match event {
                Event::RunStarted(_) | Event::RunFinished(_) => {
                    let run_id = (index >= self.last_run).then(|| run.run_id());
                    let event = taken.avoid(event).into_owned();
                    (run.send(&with_ids(event, run.thread_id(), run_id))).await?;
                }
                _ => run.send(&taken.avoid(event)).await?,
            }
        }
        Ok(())
    }
}

impl Consumer for Recorder {
    fn item(&mut self, item: &mut Item<'_>, diagnostics: &mut Diagnostics) -> Result {
        let item = mem::replace(item, Item::Done);
        if let Some(event) = self.normalizer.normalize(item, diagnostics)? {
            let verified = self.verifier.verify(&event);
            verified.map_err(|error| error.with_position(diagnostics.position()))?;
            self.events.push(event.into_owned());
        }
        Ok(())
    }

    fn pause(&mut self) -> Result {
        Ok(())
    }
}

fn with_ids<'a>(mut event: Event<'a>, thread_id: &'a str, run_id: Option<&'a str>) -> Event<'a> {
    let rename = |old_thread_id: &mut _, old_run_id: &mut _| {
        *old_thread_id = thread_id.into();
        if let Some(run_id) = run_id {
            *old_run_id = run_id.into();
        }
    };
    match &mut event {
        Event::RunStarted(started) => {
            rename(&mut started.thread_id, &mut started.run_id);
            if let Some(echo) = &mut started.input {
                rename(&mut echo.thread_id, &mut echo.run_id);
            }
        }
        Event::RunFinished(finished) => rename(&mut finished.thread_id, &mut finished.run_id),
        _ => {}
    }
    event
}
