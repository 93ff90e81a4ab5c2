//! The memory that a reader lends to its current item.

use std::sync::{Mutex, PoisonError};

use bumpalo::Bump;

/// Holds what an item cannot borrow from the input. The mutex is never locked; it only lets a reader
/// be `Sync`.
#[derive(Debug, Default)]
pub(super) struct Arena(Mutex<Bump>);

impl Arena {
    /// Forgets what the last item had.
    #[inline(always)]
    pub(super) fn reset(&mut self) -> &Bump {
        let bump = self.0.get_mut().unwrap_or_else(PoisonError::into_inner);
        bump.reset();
        bump
    }

    #[inline]
    pub(super) fn capacity(&mut self) -> usize {
        self.0.get_mut().map_or(0, |bump| bump.allocated_bytes())
    }
}
