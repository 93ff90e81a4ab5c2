//! The calls that an application makes, each beside what it would use in their place.
//!
//! `cargo bench --bench calls [-- WORD]` times the rows whose name holds WORD. With `--count`, it
//! runs each of our calls once on a smaller input, for `.ci/checks/instructions.sh`.

#[allow(dead_code, reason = "the other benchmarks use the rest")]
#[path = "../kit/mod.rs"]
mod kit;
mod rows;
mod types;
// As a module, so that `benches/dependent` needs none of the crate's features.
#[allow(dead_code, unused_imports)]
#[path = "../../src/workloads/mod.rs"]
mod workloads;

use kit::input::Input;
use kit::stock::pb;
use kit::{Pass, clock};
use rows::{Inputs, Row};
use workloads::Workload;

const ROUNDS: usize = 40;

/// How much of each workload's JSON is counted. Valgrind is slow, and a count does not vary.
const COUNTED_LEN: usize = 400_000;

fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let is_counting = arguments.iter().any(|it| it == "--count");
    let input = if is_counting {
        start_of
    } else {
        Input::generate
    };
    let inputs = Inputs {
        tokens: input(Workload::Tokens),
        agent: input(Workload::Agent),
        state: input(Workload::State),
    };
    let mut rows = rows::rows(&inputs);
    for word in arguments.iter().filter(|it| !it.starts_with('-')) {
        rows.retain(|row| row.call.contains(word));
    }
    if is_counting {
        rows.into_iter().for_each(count);
    } else {
        time(rows);
    }
}

fn time(rows: Vec<Row<'_>>) {
    let (mut labels, mut passes) = (Vec::new(), Vec::new());
    for row in rows {
        labels.push((row.call, row.against, row.items as f64));
        passes.extend([row.ours, row.theirs]);
    }
    let seconds = clock::best_seconds(&mut passes, 0..ROUNDS);
    println!("| Call | Against | Times as fast | Ours, ns | Theirs, ns |");
    println!("|---|---|--:|--:|--:|");
    for ((call, against, items), pair) in labels.into_iter().zip(seconds.as_chunks().0) {
        let [ours, theirs] = pair.map(|seconds| seconds * 1e9 / items);
        let ratio = theirs / ours;
        println!("| {call} | {against} | {ratio:.2} | {ours:.0} | {theirs:.0} |");
    }
}

fn count(mut row: Row<'_>) {
    // The first pass grows the buffers.
    (row.ours)();
    counted_pass(&mut row.ours);
    println!("{}\t{}", row.items, row.call);
}

/// Valgrind finds this function by its name.
#[inline(never)]
fn counted_pass(pass: &mut Pass<'_>) {
    pass();
    // Without a step after the call, this function would be a jump that Valgrind never sees end.
    std::hint::black_box(pass);
}

fn start_of(workload: Workload) -> Input {
    let json = workload.json_lines();
    let lines = json.split_inclusive('\n').scan(0, |len, line| {
        (std::mem::replace(len, *len + line.len()) < COUNTED_LEN).then_some(line)
    });
    Input::from_json(workload.name().into(), lines.collect(), false)
}
