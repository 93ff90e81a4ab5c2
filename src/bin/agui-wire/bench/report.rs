//! The figures, for people and as JSON.

use agui_wire::Limits;
use clap::ValueEnum;
use indicatif::{DecimalBytes, HumanCount};
use serde_json::{Value, json};

use super::sample::Sizes;
use super::timing::Timing;
use crate::adapter::{Builtin, Implementation, Task};
use crate::failure::Result;
use crate::screen::{BOLD, Cell, DIM, PLAIN, Screen, WARN, heading};

/// The figures for one sample.
pub struct Measured {
    pub name: String,
    pub events: usize,
    pub sizes: Sizes,
    pub timings: Vec<Timing>,
}

const THIS_BUILD: Builtin = Builtin(Limits::DEFAULT);

pub fn print(results: &[Measured], adapter: Option<&str>, screen: &mut Screen) -> Result {
    let timed = results.iter().take(1).flat_map(|first| &first.timings);
    let (on_objects, others): (Vec<_>, Vec<_>) =
        timed.map(|it| it.task).partition(|it| it.is_on_objects());
    for (title, tasks) in [
        ("From and to each side's own objects", &on_objects),
        ("From text or bytes to text or bytes", &others),
    ] {
        if !tasks.is_empty() {
            screen.line(screen.paint(BOLD, title))?;
            screen.table(3, &speeds(results, tasks, adapter))?;
            screen.line("")?;
            screen.table(2, &Vec::from_iter(tasks.iter().filter_map(legend)))?;
            screen.line("")?;
        }
    }

    let titles = "workload,events,SSE,protobuf,SSE gzip,protobuf gzip";
    let mut rows = vec![heading(titles.split(','))];
    rows.extend(results.iter().map(sizes));
    screen.table(1, &rows)?;
    screen.line("")?;
    screen.line(screen.paint(DIM, "MB/s counts the events as JSON Lines, in every task."))?;
    if adapter.is_some() && on_objects.is_empty() {
        let note = "No task on objects was timed, and such tasks are the fair ones; see `--task` in `bench --help`.";
        screen.line(screen.paint(DIM, note))?;
    }
    if cfg!(debug_assertions) {
        let note = "This is a debug build; `cargo build --release` gives figures that count.";
        screen.line(screen.paint(WARN, note))?;
    }
    Ok(())
}

fn speeds(results: &[Measured], tasks: &[Task], adapter: Option<&str>) -> Vec<Vec<Cell>> {
    let titles = ["workload", "task", "implementation", "events/s", "MB/s"];
    let mut rows = vec![heading(
        titles.into_iter().chain(adapter.map(|_| "time ratio")),
    )];
    for result in results {
        for timing in result.timings.iter().filter(|it| tasks.contains(&it.task)) {
            let row = |labels: [&str; 3], seconds: f64| {
                let (events, megabytes) = rates(result, seconds);
                let events = HumanCount(events.round() as u64).to_string();
                let ratio = adapter.map(|_| (BOLD, format!("{:.2}×", seconds / timing.ours)));
                let cells = labels.map(String::from).into_iter();
                let cells = cells.chain([events, format!("{megabytes:.1}")]);
                cells.map(|text| (PLAIN, text)).chain(ratio).collect()
            };
            let labels = [&result.name, timing.task.name(), THIS_BUILD.name()];
            rows.push(row(labels, timing.ours));
            let theirs = adapter.zip(timing.theirs);
            rows.extend(theirs.map(|(name, seconds)| row(["", "", name], seconds)));
        }
    }
    rows
}

/// Says what a task's figures include.
fn legend(task: &Task) -> Option<Vec<Cell>> {
    let meaning = task.to_possible_value()?.get_help()?.to_string();
    Some(heading([task.name(), &meaning]))
}

pub fn json(results: &[Measured], adapter: Option<&str>) -> Value {
    let workloads = results.iter().map(|result| {
        let speed = |seconds: f64| {
            let (events, megabytes) = rates(result, seconds);
            json!({ "seconds": seconds, "eventsPerSecond": events, "megabytesPerSecond": megabytes })
        };
        let tasks = result.timings.iter().map(|timing| {
            let mut task = json!({ "ours": speed(timing.ours) });
            if let Some(theirs) = timing.theirs {
                task["adapter"] = speed(theirs);
                task["ratio"] = (theirs / timing.ours).into();
            }
            (timing.task.name(), task)
        });
        let sizes = &result.sizes;
        json!({
            "name": result.name,
            "events": result.events,
            "bytes": {
                "jsonl": sizes.json,
                "sse": sizes.sse,
                "frames": sizes.frames,
                "sseGzip": sizes.sse_gzip,
                "framesGzip": sizes.frames_gzip,
            },
            "tasks": tasks.collect::<Value>(),
        })
    });
    json!({
        "implementation": THIS_BUILD.name(),
        "debugBuild": cfg!(debug_assertions),
        "adapter": adapter,
        "workloads": workloads.collect::<Value>(),
    })
}

/// Events and megabytes per second.
fn rates(result: &Measured, seconds: f64) -> (f64, f64) {
    let megabytes = result.sizes.json as f64 / 1e6;
    (result.events as f64 / seconds, megabytes / seconds)
}

fn sizes(result: &Measured) -> Vec<Cell> {
    let sizes = &result.sizes;
    let bytes = [sizes.sse, sizes.frames, sizes.sse_gzip, sizes.frames_gzip];
    let bytes = bytes.map(|bytes| DecimalBytes(bytes as u64).to_string());
    let labels = [
        result.name.clone(),
        HumanCount(result.events as u64).to_string(),
    ];
    let cells = labels.into_iter().chain(bytes);
    cells.map(|text| (PLAIN, text)).collect()
}
