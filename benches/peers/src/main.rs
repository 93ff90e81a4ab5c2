//! Times agui-wire, stock prost, the peers and the floor in one run, and prints Markdown tables.
//!
//! Each case first checks its output against the official encoder's bytes, or by value where it sorts
//! keys. Every implementation gets events that are already split, and reuses its output buffer. The
//! exceptions are our transcoder, and JSON to frame through an `Event`, which also buffer and split a
//! stream that arrives in 64 KiB pieces. For media that is one more copy, which stock prost is
//! spared. Everything is built with thin LTO.

mod chart;
#[path = "../../kit/mod.rs"]
mod kit;
mod peers;
mod tables;
mod timing;
// The library has these only with its `cli` feature, which would build a whole HTTP stack.
#[path = "../../../src/workloads/mod.rs"]
mod workloads;

use std::path::Path;
use std::process::ExitCode;
use std::{fs, io};

use clap::Parser;

use kit::stock::pb;
use kit::{floor, input, scaling, stock};
use timing::Timings;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const CHART: &str = "docs/performance.svg";

/// Times agui-wire beside other codecs. A run with no arguments also redraws docs/performance.svg.
#[derive(Parser)]
struct Arguments {
    /// Keeps the cells whose id, such as "decode/tokens/stock prost", holds every FILTER.
    /// Commas give alternatives: `decode tokens,agent wire,stock`.
    filter: Vec<String>,
    /// Takes 3 rounds instead of 20.
    #[arg(long)]
    quick: bool,
}

fn main() -> io::Result<ExitCode> {
    let Arguments { filter, quick } = Arguments::parse();
    let rounds = if quick { 3 } else { 20 };

    let workloads = input::workloads(Path::new(ROOT));
    let scaled = scaling::inputs();
    let mut cells = kit::cells(
        &workloads,
        &[&stock::CASES[..], peers::CASES, &floor::CASES].concat(),
    );
    cells.extend(kit::cells(&scaled, &[]));
    cells.retain(|cell| {
        let id = cell.id();
        filter
            .iter()
            .all(|words| words.split(',').any(|word| id.contains(word)))
    });
    if cells.is_empty() {
        eprintln!("no cell matches; ids look like \"json-to-frame/state/agui-wire\"");
        return Ok(ExitCode::from(2));
    }

    let timings = Timings::measure(cells, rounds);
    tables::times(&timings, &workloads).print();
    tables::ratios(&timings, &workloads).print();
    tables::scaling(&timings, &scaled).print();
    if filter.is_empty() {
        tables::sizes(&workloads).print();
    }
    if filter.is_empty() && !quick {
        fs::write(
            Path::new(ROOT).join(CHART),
            chart::draw(&timings, &workloads),
        )?;
        eprintln!("wrote {CHART}");
    }
    Ok(ExitCode::SUCCESS)
}
