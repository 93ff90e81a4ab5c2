//! Times one task in this build and in the adapter, by one method.

use std::hint::black_box;
use std::time::{Duration, Instant};

use agui_wire::Diagnostics;
use agui_wire::codec::{Format, Loss, Reader, Writer};

use super::sample::Sample;
use crate::adapter::{Adapter, Implementation, Operation, Reply, Request, Task, rejection};
use crate::failure::{Failure, Result};
use crate::parity::compare;

/// As much as one read from a file or socket might bring.
const CHUNK_SIZE: usize = 64 << 10;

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
    pub task: Operation,
    pub ours: f64,
    pub theirs: Option<f64>,
}

impl Timing {
    pub fn measure(
        sample: &Sample,
        task: Operation,
        adapter: Option<&mut Adapter>,
        budget: Duration,
    ) -> Result<Self> {
        let adapter = adapter.filter(|adapter| adapter.supports(task));
        let theirs = adapter.map(|adapter| {
            verify(sample, task, adapter)?;
            median(budget, |passes| time_adapter(sample, task, passes, adapter))
        });
        let theirs = theirs.transpose()?;
        let ours = median(budget, |passes| {
            (0..passes).map(|_| time_pass(sample, task)).collect()
        })?;
        Ok(Self { task, ours, theirs })
    }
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

/// Unlike an adapter, this build also has to split and frame the stream.
fn time_pass(sample: &Sample, task: Operation) -> Result<f64> {
    let (from, to) = match task {
        Operation::Encode => (Format::Json, Format::Frames),
        Operation::Decode => (Format::Frames, Format::Json),
        _ => (Format::Frames, Format::Frames),
    };
    let start = Instant::now();
    let mut reader = Reader::new(from, sample.limits);
    let mut writer = Writer::new(to, sample.limits).with_loss(Loss::Allow);
    let mut diagnostics = Diagnostics::new();
    for chunk in sample.stream(from).chunks(CHUNK_SIZE).chain([&[][..]]) {
        match chunk {
            [] => reader.finish(),
            _ => reader.push(chunk),
        }
        reader.for_each(&mut diagnostics, |item, diagnostics| {
            writer.write_item(item, diagnostics)
        })?;
        black_box(writer.as_bytes());
        writer.clear();
    }
    Ok(start.elapsed().as_secs_f64())
}

fn time_adapter(
    sample: &Sample,
    task: Operation,
    passes: usize,
    adapter: &mut Adapter,
) -> Result<Vec<f64>> {
    let inputs = (0..sample.events()).map(|index| match sample.event(index) {
        (json, _) if task == Operation::Encode => json,
        (_, message) => hex::encode(message),
    });
    let request = Request::Time {
        task: Task::named(task.name()).expect("each operation that is timed is a task"),
        inputs: inputs.collect(),
        passes,
    };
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
fn verify(sample: &Sample, task: Operation, adapter: &mut Adapter) -> Result {
    let stride = sample.events().div_ceil(VERIFIED_EVENTS);
    for index in (0..sample.events()).step_by(stride) {
        let (json, _) = sample.event(index);
        compare(adapter, task, json, sample.limits).map_err(|why| {
            let (task, event, name) = (task.name(), index + 1, &sample.name);
            rejection(format_args!(
                "the adapter is not timed, as it fails to {task} event {event} of {name}: {why}"
            ))
        })?;
    }
    Ok(())
}
