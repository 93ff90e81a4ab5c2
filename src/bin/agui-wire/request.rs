//! The request that a command sends: its URL, its headers and the run's input.

use std::path::Path;

use agui_wire::codec::Item;
use agui_wire::event::RunAgentInput;
use agui_wire::pipeline::accept_input;
use agui_wire::{Diagnostics, Json, Limits};

use crate::failure::{Failure, Result};
use crate::input::{Consumer, Input, InputArgs, Warnings};

/// A request is saved in the same ways as a stream, so it is read as a stream of one document.
struct OnlyDocument(Option<Json>);

/// The warnings are printed, and left in `diagnostics`.
pub fn read(
    path: &Path,
    limits: Limits,
    diagnostics: &mut Diagnostics,
) -> Result<RunAgentInput<'static>> {
    read_changed(path, limits, diagnostics, Ok)
}

/// Like [`read`], but the file's JSON is changed before it has to be a valid input.
pub fn read_changed(
    path: &Path,
    limits: Limits,
    diagnostics: &mut Diagnostics,
    change: impl FnOnce(Json) -> Result<Json>,
) -> Result<RunAgentInput<'static>> {
    let accept = || -> Result<_> {
        let mut document = OnlyDocument(None);
        Input::open(&InputArgs::from(path.to_owned()), limits)?.feed(&mut document)?;
        let text = change(document.0.ok_or_else(not_a_request)?)?.to_string();

        let input = accept_input(text.as_bytes(), &limits, diagnostics)?;
        Warnings::of_file(path).print_rest(diagnostics);
        Ok(input)
    };
    accept().map_err(|failure| failure.within(path.display()))
}

impl Consumer for OnlyDocument {
    fn item(&mut self, item: &mut Item<'_>, _: &mut Diagnostics) -> Result {
        match (item, &self.0) {
            (Item::Open(json), None) => self.0 = Some(std::mem::take(json)),
            _ => return Err(not_a_request()),
        }
        Ok(())
    }

    fn pause(&mut self) -> Result {
        Ok(())
    }
}

fn not_a_request() -> Failure {
    Failure::rejected(
        "`--input` takes a run's input: one JSON object with `threadId`, `runId` and `messages`",
    )
}

/// A client for a command that speaks only HTTP, where the library would take a WebSocket's URL too.
pub fn http_client(url: &str) -> Result<agui_wire::client::Client> {
    let scheme = url.split_once("://").unwrap_or_default().0;
    if ["ws", "wss"].contains(&&*scheme.to_ascii_lowercase()) {
        let problem = "the URL must start with http:// or https://";
        return Err(Failure::usage(problem));
    }
    Ok(agui_wire::client::Client::new(url)?)
}

/// The name and value in a `-H`. It is split here and not by clap, which would repeat a credential in
/// its complaint.
pub fn split_header(header: &str) -> Result<(&str, &str)> {
    let unsplit = || Failure::usage("`-H` takes a header as 'Name: value'");
    let (name, value) = header.split_once(':').ok_or_else(unsplit)?;
    Ok((name.trim(), value.trim()))
}
