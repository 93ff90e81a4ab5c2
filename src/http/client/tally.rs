//! Counts items, and hides keep-alives from that count and from the numbering of events.

use super::Error;
use crate::codec::Item;
use crate::http::keep_alive::is_keep_alive;
use crate::{Diagnostics, Position};

#[derive(Default)]
pub(super) struct Tally {
    /// Whether the reader may hold another item.
    pub(super) may_have_more: bool,
    pub(super) count: u64,
    hidden: u64,
    /// The items of earlier responses, if the run was rejoined.
    earlier: u64,
}

impl Tally {
    /// For a response that starts after `count` items.
    pub(super) fn after(count: u64) -> Self {
        Self {
            count,
            earlier: count,
            ..Self::default()
        }
    }

    /// Says whether what was read is an item to pass on.
    #[inline(always)]
    pub(super) fn note(
        &mut self,
        read: &Result<Option<Item<'_>>, crate::Error>,
        diagnostics: &mut Diagnostics,
    ) -> Result<bool, Error> {
        match read {
            Ok(Some(Item::Event(event))) if is_keep_alive(event) => {
                self.hidden += 1;
                Ok(false)
            }
            Ok(Some(_)) => {
                self.count += 1;
                if self.hidden > 0 || self.earlier > 0 {
                    diagnostics.set_position(renumbered(
                        diagnostics.position(),
                        self.hidden,
                        self.earlier,
                    ));
                }
                Ok(true)
            }
            Ok(None) => {
                self.may_have_more = false;
                Ok(false)
            }
            Err(error) => {
                let position = renumbered(error.position(), self.hidden, self.earlier);
                Err(error.clone().with_position(position).into())
            }
        }
    }
}

fn renumbered(position: Position, hidden: u64, earlier: u64) -> Position {
    let event = Position::of_event(position.event().unwrap_or(0).saturating_sub(hidden) + earlier);
    match (position.byte(), position.line()) {
        // An offset in one of several responses would mislead.
        _ if earlier > 0 => event,
        (Some(byte), _) => event.at_byte(byte),
        (_, Some(line)) => event.at_line(line),
        _ => event,
    }
}
