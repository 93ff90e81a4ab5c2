//! What the fuzz targets share. An input is a plain stream, so `agui-wire` can open a finding.

#[path = "../../tests/support/laws.rs"]
pub mod laws;
#[path = "../../tests/support/stream.rs"]
pub mod stream;

use agui_wire::codec::{Format, Reader};
use agui_wire::pipeline::{Ending, Pipeline, Thread};
use agui_wire::{Diagnostics, Error, Event, Limits, Warning};

/// The defaults, or limits that a small input can pass. The input's length chooses.
pub fn limits_for(input: &[u8]) -> Limits {
    let (limits, amount) = (Limits::default(), input.len() / 8);
    match input.len() % 8 {
        0 => limits.with_max_depth(amount % 4),
        1 => limits.with_max_elements(amount % 40),
        2 => limits.with_max_event_size(amount % 16 * 20),
        _ => limits,
    }
}

/// The lengths of the pieces in which the input arrives.
pub fn piece_lens_for(input: &[u8]) -> [usize; 3] {
    [3, 37, 11].map(|most| 1 + input.len() % most)
}

/// The laws of every stream format.
pub fn check_stream(format: Format, input: &[u8]) {
    laws::assert_split_changes_nothing(format, input, &piece_lens_for(input), limits_for(input));
    let pipeline = Pipeline::default().with_repairs();
    let consumed = consume(pipeline, Limits::default(), format, input);
    let error = consumed.verdict.err().map(|error| error.to_string());
    let warnings = consumed.warnings.iter().map(Warning::to_string);
    for message in warnings.chain(error) {
        assert!(!message.contains(char::is_control), "{message:?}");
    }
}

/// All that a consumer made of a stream.
pub struct Consumed {
    pub events: Vec<Event<'static>>,
    pub thread: Thread,
    pub warnings: Vec<Warning>,
    pub verdict: Result<Ending, Error>,
}

pub fn consume(mut pipeline: Pipeline, limits: Limits, format: Format, input: &[u8]) -> Consumed {
    let (mut reader, mut diagnostics) = (Reader::new(format, limits), Diagnostics::new());
    let (mut thread, mut events) = (Thread::new("t", limits), Vec::new());
    let mut deliver = |event: &Event<'_>, diagnostics: &mut Diagnostics| {
        thread.apply(event, diagnostics)?;
        events.push(event.clone().into_owned());
        Ok(())
    };
    reader.push(input);
    reader.finish();
    let verdict = reader
        .for_each(&mut diagnostics, |item, diagnostics| {
            pipeline.push_in_place(item, diagnostics, &mut deliver)
        })
        .and_then(|()| {
            pipeline.finish(&mut diagnostics, |event, diagnostics| {
                deliver(&event, diagnostics)
            })
        });
    let warnings = diagnostics.warnings().to_vec();
    Consumed {
        events,
        thread,
        warnings,
        verdict,
    }
}
