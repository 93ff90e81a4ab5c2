//! Open JSON that patches change, with a running account of its size.

use super::budget::Budget;
use super::patch::{Fault, Transaction};
use super::size::{KEY_WEIGHT, Size, compact, measure};
use crate::Json;
use crate::event::JsonPatchOperation;

/// A state, or an activity's content.
#[derive(Clone, Debug)]
pub(super) struct Tree {
    json: Json,
    /// Its height may be too high, since a patch does not look at what it leaves alone.
    size: Size,
    /// How many members and elements have been taken out and left their capacity behind.
    gaps: usize,
}

impl Tree {
    pub fn new(json: Json) -> Self {
        let size = measure(&json);
        Self::with_size(json, size)
    }

    pub fn with_size(json: Json, size: Size) -> Self {
        Self {
            size,
            json,
            gaps: 0,
        }
    }

    pub fn json(&self) -> &Json {
        &self.json
    }

    pub fn weight(&self) -> usize {
        self.size.weight
    }

    pub fn size(&self) -> Size {
        self.size
    }

    /// Applies all of `operations`, or none and says which failed.
    pub fn patch(
        &mut self,
        operations: &[JsonPatchOperation<'_>],
        budget: Budget<'_>,
        must_stay_object: bool,
    ) -> Result<(), (usize, Fault)> {
        let mut transaction = Transaction::new(&mut self.json, &mut self.size, budget);
        let outcome = transaction.run(operations, must_stay_object);
        self.gaps += match outcome {
            Ok(()) => transaction.commit(),
            Err(_) => transaction.roll_back(),
        };
        // Only now are no slots needed for an undo. The removals have paid for the walk.
        if self.gaps * KEY_WEIGHT > self.size.weight {
            compact(&mut self.json);
            self.gaps = 0;
        }
        outcome
    }
}
