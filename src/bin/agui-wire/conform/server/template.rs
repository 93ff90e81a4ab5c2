//! The input that every run starts from.

use std::path::Path;

use agui_wire::client::{self, new_id};
use agui_wire::codec::Item;
use agui_wire::event::RunAgentInput;
use agui_wire::pipeline::accept_input;
use agui_wire::{Diagnostics, Limits};
use serde_json::{Map, Value};

use crate::conform::args::Args;
use crate::failure::{Failure, Result};
use crate::input::{Consumer, Input, InputArgs, Warnings};
use crate::report;

/// Where an input answers interrupts, as an object's pointer and a member. The second is LangGraph's.
const ANSWERS: [(&str, &str); 2] = [("", "resume"), ("/forwardedProps/command", "resume")];

/// The members of the file's one object, which is no valid input yet if it lacks the ids.
struct Draft(Option<Map<String, Value>>);

pub fn read(args: &Args, limits: Limits) -> Result<RunAgentInput<'static>> {
    match &args.input {
        Some(path) => {
            from_file(path, args.keep_thread, limits).map_err(|it| it.within(path.display()))
        }
        None => Ok(client::input("Say hello in one short sentence.")),
    }
}

fn from_file(path: &Path, keeps_thread: bool, limits: Limits) -> Result<RunAgentInput<'static>> {
    let mut draft = Draft(None);
    Input::open(&InputArgs::from(path.to_owned()), limits)?.feed(&mut draft)?;
    let mut input = draft.0.ok_or_else(not_an_input)?;

    // With ids as long as those to come, an input that fits the limits now always will.
    input.insert("runId".into(), new_id().into());
    if !keeps_thread {
        input.insert("threadId".into(), new_id().into());
        // It names a run that no new thread has.
        input.remove("parentRunId");
    } else if !input.contains_key("threadId") {
        return Err(Failure::usage(
            "`--keep-thread` takes an input with a `threadId`",
        ));
    }
    let mut input = Value::Object(input);
    for (pointer, member) in ANSWERS {
        let holder = input.pointer_mut(pointer).and_then(Value::as_object_mut);
        if holder.and_then(|it| it.remove(member)).is_some() {
            report::note(format_args!(
                "the input's {pointer}/{member} is left out, since every run would repeat that answer"
            ));
        }
    }
    let mut diagnostics = Diagnostics::new();
    let input = accept_input(input.to_string().as_bytes(), &limits, &mut diagnostics)?;
    Warnings::of_file(path).print_rest(&diagnostics);
    Ok(input)
}

fn not_an_input() -> Failure {
    Failure::rejected("`--input` takes a run's input: one JSON object with `messages`")
}

impl Consumer for Draft {
    fn item(&mut self, item: &mut Item<'_>, _: &mut Diagnostics) -> Result {
        let (Item::Open(json), None) = (item, &self.0) else {
            return Err(not_an_input());
        };
        self.0 = Some(serde_json::from_str(&json.to_string()).map_err(|_| not_an_input())?);
        Ok(())
    }

    fn pause(&mut self) -> Result {
        Ok(())
    }
}
