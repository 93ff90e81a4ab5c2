//! `agui-wire encode`

use agui_wire::codec::{Format, Item, Loss, Reader};
use agui_wire::pipeline::Normalizer;
use agui_wire::{Diagnostics, Limits};

use crate::failure::Result;
use crate::input::{Consumer, Input, InputArgs};
use crate::output::{EventOutput, OutputArgs};
use crate::report;

/// Turn events into protobuf frames, as a producer would write them
///
/// Null optionals and a [DONE] line are left out, and retired shapes are translated, each with a
/// warning. A malformed event is an error, and so is what protobuf cannot carry. Order is not checked.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,

    #[command(flatten)]
    output: OutputArgs,

    /// Round long integers, drop unknown material and replace halves of surrogate pairs, with
    /// warnings, as the official encoder does
    #[arg(long)]
    lossy: bool,
}

pub fn run(args: &Args, limits: Limits) -> Result {
    let input = Input::open(&args.input, limits)?;
    let loss = if args.lossy {
        Loss::Allow
    } else {
        Loss::Refuse
    };
    let output = EventOutput::open(&args.output, Format::Frames, limits)?
        .with_loss(loss)
        .guarding_input(!args.lossy && args.output.replaces(&input));
    let mut encoder = Encoder {
        normalizer: Normalizer::new(limits),
        is_lossy: args.lossy,
        output,
    };
    let read = input.feed(&mut encoder)?;
    report::summary("Encoded", &read, &encoder.output.commit()?);
    Ok(())
}

struct Encoder {
    normalizer: Normalizer,
    is_lossy: bool,
    output: EventOutput,
}

impl Consumer for Encoder {
    #[inline]
    fn item(&mut self, item: &mut Item<'_>, diagnostics: &mut Diagnostics) -> Result {
        if matches!(item, Item::NewerFrame(_) | Item::UnknownFrame(_)) && !self.is_lossy {
            return self.output.item(item, diagnostics);
        }
        let event = self.normalizer.normalize_in_place(item, diagnostics)?;
        if !self.is_lossy {
            diagnostics.check_lossless()?;
        }
        event.map_or(Ok(()), |event| self.output.write(event, diagnostics))
    }

    /// The normalizer changes no event that fits the schema. It follows only `RUN_STARTED`, which
    /// is never transcoded.
    fn transcode(&mut self, reader: &mut Reader, diagnostics: &mut Diagnostics) -> u64 {
        self.output.transcode(reader, diagnostics)
    }

    fn end(&mut self, diagnostics: &Diagnostics) {
        self.output.end(diagnostics);
    }

    fn pause(&mut self) -> Result {
        self.output.flush()
    }
}
