//! The input that every run starts from.

use agui_wire::client::{self, new_id};
use agui_wire::event::RunAgentInput;
use agui_wire::{Diagnostics, Json, Limits};

use crate::conform::args::Args;
use crate::failure::{Failure, Result};
use crate::{report, request};

/// Where an input answers interrupts: in the protocol's way, and in LangGraph's.
const ANSWERS: [&[&str]; 2] = [&["resume"], &["forwardedProps", "command", "resume"]];

pub fn read(args: &Args, limits: Limits) -> Result<RunAgentInput<'static>> {
    let Some(path) = &args.input else {
        return Ok(client::input("Say hello in one short sentence."));
    };
    request::read_changed(path, limits, &mut Diagnostics::new(), |input| {
        made_harmless(input, args.keep_thread)
    })
}

/// A captured request belongs to a real thread, and may approve something.
fn made_harmless(mut input: Json, keeps_thread: bool) -> Result<Json> {
    if let Some(members) = input.as_object_mut() {
        // With ids as long as those to come, an input that fits the limits now always will.
        members.insert("runId", new_id());
        if !keeps_thread {
            members.insert("threadId", new_id());
            // It names a run that no new thread has.
            members.remove("parentRunId");
        } else if members.get("threadId").is_none() {
            return Err(Failure::usage(
                "`--keep-thread` takes an input with a `threadId`",
            ));
        }
    }
    for path in ANSWERS {
        if remove(&mut input, path).is_some() {
            report::note(format_args!(
                "the input's /{} is left out, since every run would repeat that answer",
                path.join("/")
            ));
        }
    }
    Ok(input)
}

fn remove(json: &mut Json, path: &[&str]) -> Option<Json> {
    let (members, (name, rest)) = json.as_object_mut().zip(path.split_first())?;
    match rest {
        [] => members.remove(name),
        _ => remove(members.get_mut(name)?, rest),
    }
}
