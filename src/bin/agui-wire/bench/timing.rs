//! Times one task in this build and in the adapter, by one method.

use std::time::{Duration, Instant};

use super::ours;
use super::sample::Sample;
use crate::adapter::{Adapter, Implementation, Operation, Reply, Task, rejection};
use crate::failure::{Failure, Result};
use crate::parity::compare;

const MIN_PASSES: usize = 3;
const MAX_PASSES: usize = 20_000;

/// Bounds one request to an adapter, whatever `--time` is.
const MAX_BATCH_SECONDS: f64 = 2.0;

/// How many events, spread over the sample, an adapter has to get right before it is timed.
const VERIFIED_EVENTS: usize = 100;

/// What a coarse or drifting clock in the adapter may add to a batch: a share of it, and one tick.
const CLOCK_DRIFT: f64 = 1.05;
const CLOCK_TICK_SECONDS: f64 = 0.02;

/// The seconds that one pass over a sample takes.
pub struct Timing {
    pub task: Task,
    pub ours: f64,
    pub theirs: Option<f64>,
}

impl Timing {
    pub fn measure(
        sample: &Sample,
        task: Task,
        adapter: Option<&mut Adapter>,
        budget: Duration,
    ) -> Result<Self> {
        let mut theirs = None;
        if let Some(adapter) = adapter
            && let Some(operation) = checking_operation(adapter, task)
        {
            verify(sample, operation, adapter)?;
            let time = |passes| time_adapter(sample, task, passes, adapter);
            theirs = Some(median(budget, time)?);
        }
        let pass = ours::prepare(sample, task)?;
        let time_pass = |_| {
            let start = Instant::now();
            pass()?;
            Ok(start.elapsed().as_secs_f64())
        };
        let ours = median(budget, |passes| (0..passes).map(time_pass).collect())?;
        Ok(Self { task, ours, theirs })
    }
}

/// The operation by which the adapter can show that it does a task right.
pub fn checking_operation(adapter: &Adapter, task: Task) -> Option<Operation> {
    let mut operations = task.checked_by().iter().copied();
    operations.find(|&operation| adapter.supports(operation))
}

/// Warms up for half the budget, then gives the median of as many passes as fill it.
fn median(budget: Duration, mut time: impl FnMut(usize) -> Result<Vec<f64>>) -> Result<f64> {
    // Batches are sized by our own clock, so that a wrong report cannot make one endless.
    let mut time = |passes| {
        let start = Instant::now();
        time(passes).map(|batch| (batch, start.elapsed().as_secs_f64()))
    };
    let mut estimate = time(1)?.1;
    let mut fill = |seconds: f64, least: usize| {
        let (mut passes, mut left) = (Vec::new(), seconds);
        while passes.len() < least || (left > estimate && passes.len() < MAX_PASSES) {
            let fitting = (left.min(MAX_BATCH_SECONDS) / estimate) as usize;
            let (batch, spent) = time(fitting.clamp(least.max(1), MAX_PASSES))?;
            (estimate, left) = (spent / batch.len() as f64, left - spent);
            passes.extend(batch);
        }
        Ok::<_, Failure>(passes)
    };
    fill(budget.as_secs_f64() / 2.0, 0)?;
    let mut passes = fill(budget.as_secs_f64(), MIN_PASSES)?;
    passes.sort_by(f64::total_cmp);
    match passes[passes.len() / 2] {
        0.0 => Err(Failure::rejected(
            "a pass took 0 seconds; use a finer clock or a longer recording",
        )),
        seconds => Ok(seconds),
    }
}

fn time_adapter(
    sample: &Sample,
    task: Task,
    passes: usize,
    adapter: &mut Adapter,
) -> Result<Vec<f64>> {
    let request = sample.request(task, sample.events(), passes);
    let start = Instant::now();
    let reply = adapter.ask(&request);
    let waited = start.elapsed().as_secs_f64();
    let fault = match reply {
        Reply::Seconds(seconds) => match seconds.iter().sum::<f64>() {
            sum if sum <= waited * CLOCK_DRIFT + CLOCK_TICK_SECONDS => return Ok(seconds),
            sum => format!(
                "its `seconds` add up to {sum:.3}, but it answered in {waited:.3} seconds; \
                 give each pass's own wall time, in seconds"
            ),
        },
        other => other.to_string(),
    };
    let (task, name) = (task.name(), &sample.name);
    Err(rejection(format_args!(
        "the adapter failed to time `{task}` on {name}: {fault}"
    )))
}

/// A wrong answer can be had at any speed.
fn verify(sample: &Sample, operation: Operation, adapter: &mut Adapter) -> Result {
    let stride = sample.events().div_ceil(VERIFIED_EVENTS);
    for index in (0..sample.events()).step_by(stride) {
        let (json, _) = sample.event(index);
        compare(adapter, operation, json, sample.limits).map_err(|why| {
            let (operation, event, name) = (operation.name(), index + 1, &sample.name);
            rejection(format_args!(
                "the adapter is not timed, as it fails to {operation} event {event} of {name}: {why}"
            ))
        })?;
    }
    Ok(())
}
