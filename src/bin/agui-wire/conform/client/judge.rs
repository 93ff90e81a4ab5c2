//! Judges one run of a client by its exit status and its output.

use serde_json::Value;

use super::command::{self, Exit, Ran};
use super::compare::{self, Parting, kind_of};
use super::fault::{Fault, Kind};
use super::script::{Script, Verdict, show};
use super::serve::Exchange;
use crate::escape::shorten;
use crate::screen::count;

pub const NO_REQUEST: &str = "it made no request to the URL that was its last argument";

pub const REPEATED: &str =
    "it asked again for a run that had started, by its `runId` or by `Last-Event-ID`";

/// What a command printed, and whether it exited with 0.
pub struct Output {
    events: Vec<Value>,
    /// The last line, if that has the client's messages and state.
    pub thread: Option<Value>,
    /// The exit status, unless it is 0.
    failure: Option<String>,
    errors: String,
}

/// How a client tells of a failed run.
pub struct Telling {
    is_delivered: bool,
    has_failed: bool,
    quotes_error: bool,
}

pub enum Ending {
    Sound,
    /// It failed at a RUN_ERROR, which it may have raised, or else rejected as out of order.
    AtError {
        has_more: bool,
    },
}

impl Output {
    pub fn read(ran: &Ran) -> Result<Self, Fault> {
        let broken = |text| Fault::new(Kind::Broken, text);
        let failure = match &ran.exit {
            Exit::Success => None,
            Exit::Failure(status) => Some(status.to_string()),
            Exit::Killed(status) => return Err(broken(format!("it crashed ({status})"))),
            Exit::Stopped(why) => return Err(broken(why.clone())),
        };
        let parse = |(number, line): (u64, &[u8])| {
            serde_json::from_slice(line).map_err(|error| {
                let line = shorten(&String::from_utf8_lossy(line), 80);
                broken(format!(
                    "line {number} of its output, `{line}`, is not JSON ({error}); \
                     print events in UTF-8, and all else to standard error"
                ))
            })
        };
        let mut events: Vec<Value> = command::lines(&ran.output)
            .map(parse)
            .collect::<Result<_, _>>()?;
        let thread =
            events.pop_if(|last| last.get("type").is_none() && last["messages"].is_array());
        Ok(Self {
            events,
            thread,
            failure,
            errors: ran.errors.clone(),
        })
    }

    /// The events, without a failure of the client's own that it raised as the last one.
    fn without_own_error(&self) -> &[Value] {
        match &*self.events {
            [rest @ .., last] if is_error(last) => rest,
            all => all,
        }
    }

    /// Whether it accepted the stream, with this key in the metadata of an event or a message.
    fn has_metadata(&self, key: &str) -> bool {
        let messages = self
            .thread
            .iter()
            .filter_map(|it| it["messages"].as_array());
        let mut holders = self.events.iter().chain(messages.flatten());
        self.failure.is_none() && holders.any(|it| it["metadata"].get(key).is_some())
    }

    pub fn telling(&self, script: &Script) -> Telling {
        let error = script.events.iter().find(|it| is_error(&it.event));
        let message = error.and_then(|it| it.event["message"].as_str());
        Telling {
            is_delivered: self.events.iter().any(is_error),
            has_failed: self.failure.is_some(),
            quotes_error: message.is_some_and(|it| self.errors.contains(it)),
        }
    }
}

fn is_error(event: &Value) -> bool {
    event["type"] == "RUN_ERROR"
}

pub fn judge(exchange: &Exchange, output: &Output, is_about_thread: bool) -> Result<Ending, Fault> {
    let script = &exchange.playback.script;
    if let Some(&printed) = exchange.playback.printed_in_hold.get() {
        return Err(held_back(exchange, printed, output));
    }
    let fault = match &script.verdict {
        Verdict::Truncated => truncation(script, output),
        Verdict::Refuse(fatal) => refusal(script, fatal, output),
        _ if is_about_thread => assembly(script, output),
        _ if script
            .may_be_on_any_event
            .is_some_and(|key| output.has_metadata(key)) =>
        {
            None
        }
        _ => return delivery(script, output),
    };
    fault.map_or(Ok(Ending::Sound), Err)
}

fn delivery(script: &Script, output: &Output) -> Result<Ending, Fault> {
    let parting = Parting::find(&script.events, &output.events, script.is_exact);
    let next = parting.due.first().filter(|_| parting.is_prefix());
    let has_delivered_error = output.events.last().is_some_and(is_error);
    let fault = match (&output.failure, next) {
        (None, Some(next)) if is_error(next) => Some(Fault::new(
            Kind::Lost(kind_of(next)),
            format!(
                "it took a failed run for a success: it exited with 0, and did not deliver {}",
                show(next)
            ),
        )),
        (None, _) => parting.fault(),
        (Some(_), Some(next)) if is_error(next) => {
            let has_more = parting.due.len() > 1;
            return Ok(Ending::AtError { has_more });
        }
        (Some(_), Some(_)) if has_delivered_error => return Ok(Ending::AtError { has_more: true }),
        (Some(_), _) if script.events.last().is_some_and(|it| is_error(&it.event)) => {
            parting.fault()
        }
        (Some(status), None) if script.verdict == Verdict::Cancelled => {
            parting.fault().or_else(|| {
                let text = format!("it failed ({status}) after a cancelled run, which is no error");
                Some(Fault::new(Kind::Other, text).advice())
            })
        }
        (Some(status), _) => Some(refused(status, &parting)),
    };
    fault.map_or(Ok(Ending::Sound), Err)
}

fn refused(status: &str, parting: &Parting<'_>) -> Fault {
    let (kind, place) = match parting.due.first() {
        Some(next) => (
            kind_of(next),
            format!(", before it had delivered {}", show(next)),
        ),
        None => (String::new(), ", after its last event".into()),
    };
    Fault::new(
        Kind::Refused(kind),
        format!("it refused a sound stream ({status}){place}"),
    )
}

/// Tells raising from rejecting, by how the client tells of the simplest failed run.
pub fn at_error(telling: &Telling, usual: &Telling, has_more: bool) -> Option<Fault> {
    let is_raised = usual.has_failed
        && telling.is_delivered == usual.is_delivered
        && (telling.quotes_error || !usual.quotes_error);
    let (text, is_advice) = match (is_raised, has_more) {
        (true, false) => return None,
        (true, true) => (
            "it raised the RUN_ERROR of an earlier run, and so lost the run that it asked for",
            true,
        ),
        (false, true) => (
            "it rejected the stream at the run that follows RUN_ERROR",
            false,
        ),
        (false, false) => (
            "it rejected the stream, and did not surface this RUN_ERROR as it does one right after RUN_STARTED",
            false,
        ),
    };
    Some(Fault {
        is_advice,
        ..Fault::new(Kind::Other, text)
    })
}

/// A client that reads the whole body loses it at the break, whereas a late flush loses nothing.
fn held_back(exchange: &Exchange, printed: usize, output: &Output) -> Fault {
    let sent = count(exchange.playback.script.events.len() - 1, "event");
    let waited = exchange.playback.long_wait;
    let seen = format!(
        "it printed {printed} of the first {sent} in the {waited:.0?} that the rest was held back"
    );
    // An event that it loses in any run is not one that it holds back.
    let delivered = output.without_own_error();
    let lost = Parting::find(&exchange.playback.script.events, delivered, false).fault();
    let kind = lost.map_or(Kind::Other, |fault| fault.kind);
    match delivered.len() {
        0 => Fault::new(kind, format!(
            "it does not stream: {seen}, and none when the connection then broke\n\
             cause     the client reads the whole body first, or the command does not flush each line"
        )),
        all => Fault::new(kind, format!(
            "{seen}, and {all} by its exit\n\
             cause     the command does not flush each line, or the client buffers and does not stream"
        ))
        .advice(),
    }
}

fn truncation(script: &Script, output: &Output) -> Option<Fault> {
    let is_end = |event: &&Value| event["type"] == "RUN_FINISHED";
    let ends = script.events.iter().map(|it| &it.event).filter(is_end);
    if let Some(end) = output.events.iter().filter(is_end).nth(ends.count()) {
        return Some(Fault::new(Kind::Other, format!("it made up {}", show(end))));
    }
    let sound = output.without_own_error();
    if output.failure.is_none() && sound.len() == output.events.len() {
        let text = "it took a truncated run for a success, and exited with 0";
        return Some(Fault::new(Kind::Other, text));
    }
    let parting = Parting::find(&script.events, sound, false);
    parting.fault().filter(|_| parting.due.is_empty())
}

/// What becomes of the events before the fault is for other checks to judge.
fn refusal(script: &Script, fatal: &str, output: &Output) -> Option<Fault> {
    let mut sound = script.events.iter();
    let mut late = output.without_own_error().iter().filter(|event| {
        let is_sound = sound.any(|it| it.event["type"] == event["type"]);
        !is_sound && script.late_types.contains(&event["type"])
    });
    let text = match (&output.failure, late.next()) {
        (Some(_), None) => return None,
        (Some(_), Some(late)) => {
            let text = format!(
                "it failed only after it had delivered {}, though {fatal} is fatal",
                show(late)
            );
            return Some(Fault::new(Kind::Other, text));
        }
        (None, _) => format!("it accepted the stream, and exited with 0, in spite of {fatal}"),
    };
    Some(Fault::new(Kind::Accepted, text))
}

fn assembly(script: &Script, output: &Output) -> Option<Fault> {
    let text = match (&output.failure, &output.thread) {
        (Some(_), _) if script.verdict == Verdict::Open => return None,
        (Some(status), _) => {
            let parting = Parting::find(&script.events, &output.events, false);
            return Some(refused(status, &parting));
        }
        (None, None) => {
            "it printed no last line with its `messages` and `state`, as it did after the plain run"
                .into()
        }
        (None, Some(thread)) => compare::thread(script, thread)?,
    };
    Some(Fault::new(Kind::Other, text))
}
