//! The time of each cell, and the ratios between cells.

use indicatif::{ProgressBar, ProgressIterator};

use crate::kit::input::Input;
use crate::kit::{Case, Cell, Operation, clock, ours, stock};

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
        let best = clock::best_seconds(&mut passes, (0..rounds).progress_count(rounds));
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
