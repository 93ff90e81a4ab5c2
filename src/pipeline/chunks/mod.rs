//! Expands `*_CHUNK` events to start, content and end events.

mod chunk;
mod lanes;

pub(super) use lanes::{Change, Lanes, Route};

use crate::{Error, Event, Limits};

/// Chunk expansion alone, with no check of order. A [`Verifier`](super::Verifier) includes it.
///
/// The parent agent and each subagent have at most one chunked item open. It ends just before that
/// agent's next item, or the end of the run.
///
/// ```
/// use agui_wire::Event;
/// use agui_wire::event::TextMessageChunkEvent;
/// use agui_wire::pipeline::ChunkExpander;
///
/// let chunk = TextMessageChunkEvent::new().with_message_id("m").with_delta("Hello");
/// let (mut expander, mut types) = (ChunkExpander::default(), Vec::new());
/// for event in [chunk.into(), Event::run_finished("t", "r")] {
///     expander.expand(event, |event| Ok(types.push(event.kind().as_str())))?;
/// }
/// assert_eq!(types, ["TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_END", "RUN_FINISHED"]);
/// # Ok::<(), agui_wire::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct ChunkExpander {
    lanes: Lanes,
}

impl ChunkExpander {
    /// An expander at the start of a stream.
    pub fn new(limits: Limits) -> Self {
        let lanes = Lanes::new(limits);
        Self { lanes }
    }

    /// Delivers what `event` stands for, after the ends that it implies. Pass it every event of
    /// the stream, in order. A refused event changes nothing.
    pub fn expand(
        &mut self,
        event: Event<'_>,
        mut deliver: impl FnMut(Event<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let route = self.lanes.route(&event);
        match route.map_err(|error| error.in_event(event.tag()))? {
            Route::Pass => deliver(event),
            Route::Continue(lane) => lane.continue_with(event, deliver),
            Route::Change(change) => {
                self.lanes.commit(&change);
                change.deliver(event, deliver)
            }
        }
    }
}
