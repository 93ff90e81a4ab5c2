//! `--repair`: mends items as they are read, before a command sees them.

use agui_wire::codec::Item;
use agui_wire::pipeline::{Compatibility, Middleware, Repair};
use agui_wire::{Diagnostics, Error};

use crate::failure::{Result, add_hint};

#[derive(Default)]
pub struct Repairs(Compatibility);

impl Repairs {
    /// Mends `item` in place, and says whether it goes on. As in a pipeline, retired shapes are
    /// translated first, since the repairs know only today's events.
    pub fn mend(&mut self, item: &mut Item<'_>, diagnostics: &mut Diagnostics) -> Result<bool> {
        self.0.translate(item, diagnostics);
        let mut repairs = Repair::ALL.iter().copied();
        Ok(repairs.all(|mut repair| repair.edit(item, diagnostics) != Some(false)))
    }
}

/// Names `--repair` in an error that it would get past.
pub fn suggest(error: Error) -> Error {
    match error.is_repairable() {
        true => add_hint(error, "`--repair` reads past this"),
        false => error,
    }
}
