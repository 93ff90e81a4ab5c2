//! The checks of a client: each runs the user's command against one scripted response.

mod cases;
mod command;
mod serve;

use std::ffi::OsString;
use std::time::Duration;

use agui_wire::Limits;
use agui_wire::codec::Format;
use serde_json::Value;

use self::cases::{Case, NEWER_MEMBER, Script, Verdict};
use self::command::{Exit, Ran};
use self::serve::{Exchange, Server};
use super::args::Args;
use super::suite::{Finding, Rule, Suite};
use crate::escape::shorten;
use crate::failure::Result;
use crate::media;
use crate::parity::json_difference;
use crate::screen::count;

const INPUT: Rule =
    Rule::sse("A client MUST POST one valid `RunAgentInput` as `application/json`.");
const ACCEPT: Rule = Rule::sse("A client MUST list `text/event-stream` in `Accept`.");

#[derive(Clone, Copy, PartialEq)]
enum Aspect {
    Input,
    Accept,
    Response,
}

pub struct Checks {
    checks: Vec<(Aspect, Case)>,
    command: Vec<OsString>,
    timeout: Duration,
    require_protobuf: bool,
    limits: Limits,
    /// Why no more is tried: every further case would fail alike, and perhaps slowly.
    given_up: Option<&'static str>,
    has_ever_exited: bool,
}

impl Checks {
    pub fn new(args: &Args, limits: Limits) -> Self {
        let cases = cases::all();
        let of_request = [Aspect::Input, Aspect::Accept].map(|aspect| (aspect, cases[0]));
        let of_response = cases.into_iter().map(|case| (Aspect::Response, case));
        Self {
            checks: of_request.into_iter().chain(of_response).collect(),
            command: args.command.clone(),
            timeout: args.timeout,
            require_protobuf: args.require_protobuf,
            limits,
            given_up: None,
            has_ever_exited: false,
        }
    }
}

impl Suite for Checks {
    fn checks(&self) -> Vec<(String, Rule)> {
        let describe = |(aspect, case): &(Aspect, Case)| match aspect {
            Aspect::Input => ("request/input".into(), INPUT),
            Aspect::Accept => ("request/accept".into(), ACCEPT),
            Aspect::Response => (case.id(), case.rule),
        };
        self.checks.iter().map(describe).collect()
    }

    async fn run(&mut self, index: usize) -> Result<Finding> {
        if let Some(why) = self.given_up {
            return Ok(Finding::NotTried(why.into()));
        }
        let (aspect, case) = self.checks[index];
        let server = Server::start(case, self.limits)?;
        let ran = command::run(&self.command, &server.url, self.timeout).await?;
        let exchange = server.stop();

        self.has_ever_exited |= !matches!(ran.exit, Exit::Stopped(_));
        let fault = match (&ran.exit, &exchange, aspect) {
            (Exit::Stopped(why), ..) => {
                self.given_up = (!self.has_ever_exited).then_some("the command never exits");
                Some(why.clone())
            }
            (_, None, _) => {
                self.given_up = (index == 0).then_some("the command makes no request");
                Some("it made no request to the URL that was its last argument".into())
            }
            (_, Some(exchange), Aspect::Input) => exchange.input_fault.clone(),
            (_, Some(exchange), Aspect::Accept) => accept_fault(exchange),
            (_, Some(exchange), Aspect::Response) => match &exchange.script {
                Ok(script) => response_fault(script, &ran).err(),
                Err(_)
                    if self.require_protobuf
                        && case.format == Format::Frames
                        && !exchange.admits_protobuf =>
                {
                    Some(
                        "its `Accept` does not admit protobuf, and `--require-protobuf` is set"
                            .into(),
                    )
                }
                Err(why) => return Ok(Finding::Skipped((*why).into())),
            },
        };
        Ok(fault.map_or(Finding::Passed, |fault| Finding::Failed(fault + &ran.log)))
    }
}

fn accept_fault(exchange: &Exchange) -> Option<String> {
    match &*exchange.accept {
        accept if media::lists(accept, media::SSE) => None,
        "" => Some("it sent no `Accept`".into()),
        accept => Some(format!("it sent `Accept: {}`", shorten(accept, 200))),
    }
}

fn response_fault(script: &Script, ran: &Ran) -> std::result::Result<(), String> {
    match (&ran.exit, script.verdict) {
        (Exit::Killed(status), _) => return Err(format!("it crashed ({status})")),
        (Exit::Success, Verdict::Refuse) => {
            return Err("it accepted the stream, and exited with 0".into());
        }
        (Exit::Failure(status), Verdict::Accept) => {
            return Err(format!("it refused a sound stream ({status})"));
        }
        _ => {}
    }
    let delivered = parse_lines(&ran.output)?;
    let mut delivered = delivered.as_slice();
    // A consumer may raise a failure of its own as an event.
    if let (Verdict::Refuse, [rest @ .., last]) = (script.verdict, delivered)
        && last["type"] == "RUN_ERROR"
    {
        delivered = rest;
    }
    for (number, actual) in (1..).zip(delivered) {
        let Some(expected) = script.events.get(number - 1) else {
            let event = shorten(&actual.to_string(), 200);
            return Err(format!(
                "it delivered {event} after the stream's last sound event"
            ));
        };
        // An SDK may fill in members that were not sent, but must not pass on one that it cannot know.
        let mut actual = actual.clone();
        if let Some(members) = actual.as_object_mut() {
            members.retain(|name, _| expected.get(name).is_some() || name == NEWER_MEMBER);
        }
        if let Some(lines) = json_difference(&expected.to_string(), &actual.to_string()) {
            return Err(format!(
                "its event {number} is not the one that was sent\n{lines}"
            ));
        }
    }
    match script.verdict == Verdict::Refuse || delivered.len() == script.events.len() {
        true => Ok(()),
        false => Err(format!(
            "it delivered {} of {}",
            delivered.len(),
            count(script.events.len(), "event")
        )),
    }
}

fn parse_lines(output: &[u8]) -> std::result::Result<Vec<Value>, String> {
    let lines = (1..).zip(output.split(|&byte| byte == b'\n'));
    let lines = lines.filter(|(_, line)| !line.trim_ascii().is_empty());
    let parse = |(number, line): (u64, &[u8])| {
        serde_json::from_slice(line).map_err(|error| {
            let line = shorten(&String::from_utf8_lossy(line), 80);
            format!(
                "line {number} of its output, `{line}`, is not JSON ({error}); \
                 print events in UTF-8, and all else to standard error"
            )
        })
    };
    lines.map(parse).collect()
}
