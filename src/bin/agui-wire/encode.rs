//! `agui-wire encode`

use agui_wire::codec::{Format, Item, Reader};
use agui_wire::pipeline::Normalizer;
use agui_wire::{Diagnostics, Limits};

use crate::failure::Result;
use crate::input::{Consumer, Input, InputArgs};
use crate::output::{EventOutput, OutputArgs};
use crate::report;

/// Turn events into protobuf frames, as a producer would write them
///
/// Null optionals are left out, retired shapes are translated, and unknown material and a [DONE]
/// line are dropped, each with a warning. A malformed event is an error. Order is not checked.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args, limits: Limits) -> Result {
    let input = Input::open(&args.input, limits)?;
    let output = EventOutput::open(&args.output, Format::Frames, limits)?;
    let mut encoder = Encoder {
        normalizer: Normalizer::new(limits),
        output,
    };
    let read = input.feed(&mut encoder)?;
    report::summary("Encoded", &read, &encoder.output.commit()?);
    Ok(())
}

struct Encoder {
    normalizer: Normalizer,
    output: EventOutput,
}

impl Consumer for Encoder {
    #[inline]
    fn item(&mut self, item: &mut Item<'_>, diagnostics: &mut Diagnostics) -> Result {
        match self.normalizer.normalize_in_place(item, diagnostics)? {
            Some(event) => self.output.write(event, diagnostics),
            None => Ok(()),
        }
    }

    /// The normalizer changes no event that fits the schema. It follows only `RUN_STARTED`, which
    /// is never transcoded.
    fn transcode(&mut self, reader: &mut Reader, diagnostics: &mut Diagnostics) -> u64 {
        self.output.transcode(reader, diagnostics)
    }

    fn pause(&mut self) -> Result {
        self.output.flush()
    }
}
