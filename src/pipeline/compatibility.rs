use super::thinking::Thinking;
use super::{binary_parts, long_running, nulls};
use crate::codec::Item;
use crate::schema::{Shape, shapes};
use crate::{Diagnostics, Event, Json};

/// The compatibility boundary: translates the shapes that AG-UI has retired, each with a warning.
///
/// These are `THINKING_*` events, `binary` content parts, and the nulls that older SDKs wrote.
///
/// A boolean `longRunning` at the top level of a tool is moved into its metadata. If both are
/// there, the metadata's counts.
///
/// ```
/// use agui_wire::codec::Item;
/// use agui_wire::pipeline::Compatibility;
/// use agui_wire::{Diagnostics, Event, Json, Limits};
///
/// let (limits, diagnostics) = (&Limits::default(), &mut Diagnostics::new());
/// let mut item = Item::Open(Json::parse(r#"{"type":"THINKING_START"}"#, limits, diagnostics)?);
/// Compatibility::new().translate(&mut item, diagnostics);
/// assert!(matches!(item.enforce(limits, diagnostics)?, Some(Event::ReasoningStart(_))));
/// assert_eq!(diagnostics.warnings().len(), 1);
/// # Ok::<(), agui_wire::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Compatibility {
    thinking: Thinking,
}

impl Compatibility {
    /// A boundary at the start of a stream.
    pub fn new() -> Self {
        Self::default()
    }

    /// Translates one item in place. Pass it every item of the stream, in order.
    #[inline]
    pub fn translate(&mut self, item: &mut Item<'_>, diagnostics: &mut Diagnostics) {
        match item {
            Item::Event(Event::RunStarted(run)) => self.thinking.start_run(&run.run_id),
            Item::Event(_) => {}
            _ => self.translate_other(item, diagnostics),
        }
    }

    fn translate_other(&mut self, item: &mut Item<'_>, diagnostics: &mut Diagnostics) {
        if let Item::Loose(loose) = item {
            if loose.is_retired() {
                self.thinking.translate_delta(loose, diagnostics);
            }
            if let Event::RunStarted(run) = &loose.event {
                self.thinking.start_run(&run.run_id);
            }
            if !loose.strays().any(long_running::is_mark) {
                let in_run_finished = matches!(loose.event, Event::RunFinished(_));
                return loose.leave_out_nulls(diagnostics, |record, member| {
                    nulls::is_retired(record, member, in_run_finished)
                });
            }
            item.open(diagnostics);
        }
        if let Some(json) = item.json_mut() {
            self.translate_open(json, diagnostics);
        }
    }

    fn translate_open(&mut self, json: &mut Json, diagnostics: &mut Diagnostics) {
        let shape = Shape::Union(&shapes::EVENT);
        self.thinking.translate(json, diagnostics);
        binary_parts::translate(json, shape, diagnostics);
        nulls::remove_retired(json, shape, diagnostics);
        if json.get("input").is_some() {
            long_running::move_marks(json, shape, diagnostics);
        }
    }
}
