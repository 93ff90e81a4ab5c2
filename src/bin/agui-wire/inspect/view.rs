use agui_wire::Diagnostics;
use agui_wire::codec::{Format, Item};

use crate::failure::{Failure, Result};
use crate::screen::Screen;

/// One way to show a stream.
pub trait View {
    /// Takes the input's bytes, before the items in them.
    fn bytes(&mut self, _format: Format, _bytes: &[u8]) {}

    fn item(
        &mut self,
        item: &Item<'_>,
        diagnostics: &mut Diagnostics,
        screen: &mut Screen,
    ) -> Result;

    /// The input may stall.
    fn pause(&mut self, _screen: &mut Screen) {}

    /// The input has ended, with a failure or without.
    fn end(&mut self, failure: Option<&Failure>, screen: &mut Screen) -> Result;
}
