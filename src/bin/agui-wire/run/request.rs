//! The run's input, from `--input`.

use std::io::Read;
use std::path::Path;

use agui_wire::event::RunAgentInput;
use agui_wire::pipeline::accept_input;
use agui_wire::{Diagnostics, Limits};

use crate::failure::{Failure, Result};
use crate::report;

pub fn read(path: &Path, limits: Limits) -> Result<RunAgentInput<'static>> {
    let name = path.display();
    let unreadable = |error| Failure::io(format_args!("read {name}"), &error);
    let source: Box<dyn Read> = match path.as_os_str() == "-" {
        true => Box::new(std::io::stdin()),
        false => Box::new(std::fs::File::open(path).map_err(unreadable)?),
    };
    let mut bytes = Vec::new();
    let mut bounded = source.take(limits.max_event_size() as u64 + 1);
    bounded.read_to_end(&mut bytes).map_err(unreadable)?;

    let mut diagnostics = Diagnostics::new();
    let input = accept_input(&bytes, &limits, &mut diagnostics);
    for warning in diagnostics.warnings() {
        report::warning(format_args!("{name}: {warning}"));
    }
    input.map_err(|error| Failure::rejected(format_args!("{name}: {error}")))
}
