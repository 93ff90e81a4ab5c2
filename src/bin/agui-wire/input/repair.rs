//! `--repair`: mends items as they are read, before a command sees them.

use std::mem;

use agui_wire::codec::Item;
use agui_wire::pipeline::{Compatibility, Middleware, Repair};
use agui_wire::{Diagnostics, Error, Json};

use crate::failure::{Result, add_hint};

#[derive(Default)]
pub struct Repairs(Compatibility);

impl Repairs {
    /// Mends `item` in place, and says whether it goes on. As in a pipeline, retired shapes are
    /// translated first, since the repairs know only today's events.
    pub fn mend(&mut self, item: &mut Item<'_>, diagnostics: &mut Diagnostics) -> Result<bool> {
        self.0.translate(item, diagnostics);
        if matches!(item, Item::Event(_)) {
            return Ok(true);
        }
        for mut repair in Repair::ALL.iter().copied() {
            let (faulty, mut mended) = (mem::replace(item, Item::Open(Json::Null)), None);
            repair.process(faulty, diagnostics, &mut |item, _| {
                mended = Some(item.into_owned());
                Ok(())
            })?;
            match mended {
                Some(mended) => *item = mended,
                None => return Ok(false),
            }
        }
        Ok(true)
    }
}

/// Names `--repair` in an error that it would get past.
pub fn suggest(error: Error) -> Error {
    match error.is_repairable() {
        true => add_hint(error, "`--repair` reads past this"),
        false => error,
    }
}
