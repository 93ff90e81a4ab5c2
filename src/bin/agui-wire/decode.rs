//! `agui-wire decode`

use agui_wire::Limits;
use agui_wire::codec::Format;

use crate::failure::Result;
use crate::input::{Input, InputArgs};
use crate::output::{EventOutput, OutputArgs};
use crate::report;

/// Turn protobuf frames into JSON, as they were sent
///
/// Nothing is enforced. An unknown event or field is skipped with a warning, and -o then does not
/// replace the input. Malformed bytes, or an end inside a frame, are errors, after the events before
/// them are written.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,

    #[command(flatten)]
    output: OutputArgs,

    /// The format to write
    #[arg(
        long,
        value_name = "FORMAT",
        default_value = "jsonl",
        ignore_case = true
    )]
    to: Target,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Target {
    Jsonl,
    Sse,
}

pub fn run(args: &Args, limits: Limits) -> Result {
    let format = match args.to {
        Target::Jsonl => Format::Json,
        Target::Sse => Format::Sse,
    };
    let input = Input::open(&args.input, limits)?;
    let mut output = EventOutput::open(&args.output, format, limits)?
        .guarding_input(args.output.replaces(&input));
    let read = input.feed(&mut output)?;
    report::summary("Decoded", &read, &output.commit()?);
    Ok(())
}
