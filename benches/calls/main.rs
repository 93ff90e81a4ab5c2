//! The calls that an application makes, each beside what it would use in their place.
//!
//! `cargo bench --bench calls [-- WORD...]` times the rows whose area or name holds every WORD,
//! and `--quick` times them less often. With `--count`, it runs each of our calls once on a smaller
//! input, for `.ci/slow/instructions.sh`.
//!
//! Each call is checked first. It then takes turns with its rival for 40 rounds, or 8 with `--quick`,
//! and keeps its best pass. A time includes dropping the result. `benches/dependent` builds the same
//! rows in a crate of their own, with Cargo's default release profile.

mod inputs;
mod json;
#[allow(dead_code, reason = "the other benchmarks use the rest")]
#[path = "../kit/mod.rs"]
mod kit;
mod producers;
mod protobuf;
mod row;
mod state;
mod types;
mod untidy;
// As a module, so that `benches/dependent` needs no feature that an application would lack.
#[allow(dead_code, unused_imports)]
#[path = "../../src/workloads/mod.rs"]
mod workloads;

use inputs::Inputs;
use kit::stock::pb;
use kit::{Pass, clock};
use row::{Row, Rows};

const ROUNDS: usize = 40;
const QUICK_ROUNDS: usize = 8;

fn main() {
    let (flags, words): (Vec<_>, _) = std::env::args().skip(1).partition(|it| it.starts_with('-'));
    let has = |flag: &str| flags.iter().any(|it| it == flag);
    let inputs = Inputs::new(has("--count"));
    let mut rows = Rows::matching(words);
    protobuf::add(rows.in_area("protobuf"), &inputs);
    json::add(rows.in_area("json"), &inputs);
    untidy::add(rows.in_area("json"));
    state::add(rows.in_area("state"), &inputs);
    if has("--count") {
        rows.into_vec().into_iter().for_each(count);
    } else {
        let rounds = if has("--quick") { QUICK_ROUNDS } else { ROUNDS };
        time(rows.into_vec(), rounds);
    }
}

fn time(rows: Vec<Row<'_>>, rounds: usize) {
    let (mut labels, mut passes) = (Vec::new(), Vec::new());
    for row in rows {
        labels.push((row.call, row.against, row.goal, row.sides.items as f64));
        passes.extend([row.sides.ours, row.sides.theirs]);
    }
    let seconds = clock::best_seconds(&mut passes, 0..rounds);
    println!("| Call | Against | Times as fast | Goal | Ours, ns | Theirs, ns |");
    println!("|---|---|--:|--:|--:|--:|");
    for ((call, against, goal, items), pair) in labels.into_iter().zip(seconds.as_chunks().0) {
        let [ours, theirs] = pair.map(|seconds| seconds * 1e9 / items);
        let ratio = theirs / ours;
        let goal = match goal {
            Some(goal) if ratio < goal => format!("{goal}, **missed**"),
            Some(goal) => goal.to_string(),
            None => String::new(),
        };
        println!("| {call} | {against} | {ratio:.2} | {goal} | {ours:.0} | {theirs:.0} |");
    }
}

fn count(mut row: Row<'_>) {
    // The first pass grows the buffers.
    (row.sides.ours)();
    counted_pass(&mut row.sides.ours);
    println!("{}\t{}", row.sides.items, row.call);
}

/// Valgrind finds this function by its name.
#[inline(never)]
fn counted_pass(pass: &mut Pass<'_>) {
    pass();
    // Without a step after the call, this function would be a jump that Valgrind never sees end.
    std::hint::black_box(pass);
}
