//! The clock. Cells take turns and keep their best pass, so a busy moment costs no cell its figure.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressIterator};

use crate::kit::input::Input;
use crate::kit::{Case, Cell, Operation, Pass, ours, stock};

/// How long a cell keeps its turn, if two passes take less.
const TURN: Duration = Duration::from_millis(15);

/// The best time of each cell, in seconds a pass.
pub struct Timings<'a>(Vec<(Cell<'a>, f64)>);

impl<'a> Timings<'a> {
    pub fn measure(cells: Vec<Cell<'a>>, rounds: u64) -> Self {
        let progress = ProgressBar::new(cells.len() as u64);
        let mut passes: Vec<_> = cells
            .iter()
            .progress_with(progress)
            .map(Cell::prepare)
            .collect();
        let mut best = vec![f64::INFINITY; cells.len()];
        for _ in (0..rounds).progress_count(rounds) {
            for (pass, best) in passes.iter_mut().zip(&mut best) {
                *best = best.min(turn(pass));
            }
        }
        Self(cells.into_iter().zip(best).collect())
    }

    /// The cases that were measured, each once, ordered by operation.
    pub fn cases(&self) -> Vec<Case> {
        let mut cases = Vec::<Case>::new();
        for (Cell { case, .. }, _) in &self.0 {
            if !cases.iter().any(|seen| {
                (seen.operation, seen.implementation) == (case.operation, case.implementation)
            }) {
                cases.push(*case);
            }
        }
        cases.sort_by_key(|case| {
            (
                case.operation as u8,
                !case.implementation.starts_with(ours::NAME),
            )
        });
        cases
    }

    pub fn seconds(
        &self,
        operation: Operation,
        implementation: &str,
        input: &Input,
    ) -> Option<f64> {
        let wanted = (operation, implementation, &input.name);
        let found = self.0.iter().find(|(cell, _)| {
            (
                cell.case.operation,
                cell.case.implementation,
                &cell.input.name,
            ) == wanted
        });
        found.map(|&(_, seconds)| seconds)
    }

    /// How many times as fast as stock prost an implementation is.
    pub fn speedup(
        &self,
        operation: Operation,
        implementation: &str,
        input: &Input,
    ) -> Option<f64> {
        Some(
            self.seconds(operation, stock::NAME, input)?
                / self.seconds(operation, implementation, input)?,
        )
    }
}

/// Our case that is compared with others. Encoding state that is wire bytes already would flatter us.
pub fn headline(operation: Operation, input: &Input) -> &'static str {
    if operation == Operation::Encode && input.is_snapshots {
        ours::FROM_TREE
    } else {
        ours::NAME
    }
}

/// The best of two or more passes. The first finds the caches full of another cell's data.
fn turn(pass: &mut Pass<'_>) -> f64 {
    let start = Instant::now();
    let mut timed = || {
        let start = Instant::now();
        pass();
        start.elapsed()
    };
    let mut best = timed().min(timed());
    while start.elapsed() < TURN {
        best = best.min(timed());
    }
    best.as_secs_f64()
}
