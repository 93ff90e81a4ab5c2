//! The codec beside stock prost and the floor, and how it scales. A time is for a whole input.
//!
//! `cargo bench --bench codec -- decode/tokens` runs the cells that match a regular expression.

#[allow(dead_code, reason = "the other benchmarks use the rest")]
#[path = "../kit/mod.rs"]
mod kit;

use std::path::Path;
use std::time::Duration;

use agui_wire::workloads;
use criterion::{Criterion, SamplingMode, Throughput};

use kit::stock::pb;
use kit::{Cell, floor, input, scaling, stock};

fn main() {
    // Under a second for each of some 130 cells.
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_millis(600))
        .nresamples(2_000)
        .configure_from_args();

    let workloads = input::workloads(Path::new(env!("CARGO_MANIFEST_DIR")));
    for cell in kit::cells(&workloads, &[&stock::CASES[..], &floor::CASES].concat()) {
        measure(
            &mut criterion,
            cell,
            Throughput::Elements(cell.input.messages().len() as u64),
        );
    }
    for cell in kit::cells(&scaling::inputs(), &[]) {
        measure(
            &mut criterion,
            cell,
            Throughput::BytesDecimal(cell.input.json.len() as u64),
        );
    }
    criterion.final_summary();
}

fn measure(criterion: &mut Criterion, cell: Cell<'_>, throughput: Throughput) {
    let id = cell.id();
    let (group, name) = id.rsplit_once('/').unwrap();
    let mut pass = None;
    criterion
        .benchmark_group(group)
        .sampling_mode(SamplingMode::Flat)
        .throughput(throughput)
        .bench_function(name, |bencher| {
            bencher.iter(pass.get_or_insert_with(|| cell.prepare()))
        });
}
