use std::collections::HashSet;
use std::mem;

use super::request::is_langgraph_id;
use crate::codec::{Document, Item};
use crate::contract::members::object;
use crate::event::{Interrupt, NonEmpty, RunFinishedOutcome};
use crate::pipeline::{Middleware, Next};
use crate::value::Object;
use crate::{Diagnostics, Error, Event, Json, Limit, Limits, Map, WarningKind};

pub(crate) const SIGNAL: &str = "on_interrupt";

/// Middleware that gives a run the `interrupt` outcome if it signalled with LangGraph's `CUSTOM`
/// event `on_interrupt`. That event stays, and a run that states the outcome itself is left alone.
///
/// Put it before [`StripRaw`](crate::pipeline::StripRaw), since LangGraph's own id for an interrupt
/// is in `rawEvent`. Send requests through [`to_legacy_resume`](super::to_legacy_resume).
///
/// A success outcome is replaced, with a warning if it had `pendingToolCallIds`. The interrupt
/// takes `reason`, `message`, `toolCallId`, `responseSchema` and `expiresAt` from the signal's
/// value, which is whole in `metadata.langgraph.raw`: as JSON text, if it is too deep or has an
/// integer beyond ±2^53, which a client could round. Such a `responseSchema` is only there. The interrupt's id is
/// LangGraph's own if `rawEvent` has it, and otherwise `RUN_ID-interrupt-N`.
///
/// LangGraph resumes parallel interrupts only by its own ids, so leave `emit_raw_events` on for such a
/// graph. A client that knows only LangGraph's convention may stop resuming once it sees the outcome.
///
/// ```
/// use agui_wire::contract::LegacyInterrupts;
/// use agui_wire::{Limits, pipeline::Pipeline};
///
/// let limits = Limits::default();
/// let pipeline = Pipeline::new(limits).with_middleware(LegacyInterrupts::new(limits));
/// ```
#[derive(Clone, Debug, Default)]
pub struct LegacyInterrupts {
    limits: Limits,
    id_prefix: &'static str,
    interrupts: Vec<Interrupt<'static>>,
    ids: HashSet<String>,
    /// Of the signals so far, which must fit in one event.
    size: usize,
}

impl LegacyInterrupts {
    /// Middleware for one stream.
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            ..Self::default()
        }
    }

    /// Puts `prefix` before the id of each interrupt that it makes. Where other agents are behind the
    /// same proxy, [`to_legacy_resume_with_prefix`](super::to_legacy_resume_with_prefix) then knows
    /// which answers are to be turned back.
    #[must_use]
    pub fn with_id_prefix(mut self, prefix: &'static str) -> Self {
        self.id_prefix = prefix;
        self
    }

    fn follow_open(
        &mut self,
        event: &mut Json,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Error> {
        match text(event, "type") {
            Some("CUSTOM") if text(event, "name") == Some(SIGNAL) => self.note(event)?,
            Some("RUN_STARTED") => self.reset(),
            Some("RUN_FINISHED") => {
                let outcome = event.get("outcome").filter(|outcome| !outcome.is_null());
                let succeeded = outcome.is_none_or(|it| text(it, "type") == Some("success"));
                if let Some(outcome) = self.outcome(text(event, "runId").unwrap_or_default())
                    && let (true, Json::Object(event)) = (succeeded, event)
                {
                    let former = event.insert("outcome", outcome.to_open());
                    former.inspect(|it| warn_of_loss(it, diagnostics));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn note(&mut self, signal: &Json) -> Result<(), Error> {
        let Some(value) = signal.get("value") else {
            return Ok(());
        };
        let mut interrupt = describe(value);
        interrupt.subagent_run_id = text(signal, "subagentRunId").map(|id| id.to_owned().into());
        // A signal has no id of its own. This one only labels it, and decides nothing.
        if let Some(id) = signal.get("rawEvent").and_then(|raw| text(raw, "id"))
            && is_langgraph_id(id)
            && self.ids.insert(id.to_owned())
        {
            interrupt.id = id.to_owned().into();
        }
        self.size += interrupt.to_json().len();
        self.interrupts.push(interrupt);
        self.limits.admit(Limit::OpenItems, self.interrupts.len())?;
        self.limits.admit(Limit::EventSize, self.size)
    }

    fn outcome(&mut self, run_id: &str) -> Option<RunFinishedOutcome<'static>> {
        let mut interrupts = mem::take(&mut self.interrupts);
        self.reset();
        for (number, interrupt) in (1..).zip(&mut interrupts) {
            if interrupt.id.is_empty() {
                // The cut keeps a huge run id from being multiplied.
                interrupt.id = format!("{run_id:.64}-interrupt-{number}").into();
            }
            interrupt.id.to_mut().insert_str(0, self.id_prefix);
        }
        NonEmpty::new(interrupts).map(RunFinishedOutcome::interrupt)
    }

    fn reset(&mut self) {
        *self = Self::new(self.limits).with_id_prefix(self.id_prefix);
    }
}

impl Middleware for LegacyInterrupts {
    fn process(
        &mut self,
        mut item: Item<'_>,
        diagnostics: &mut Diagnostics,
        next: &mut Next<'_>,
    ) -> Result<(), Error> {
        item.open(diagnostics);
        match &mut item {
            Item::Event(Event::RunStarted(_)) => self.reset(),
            Item::Event(Event::RunFinished(run)) => {
                if let Some(outcome) = self.outcome(&run.run_id)
                    && matches!(run.outcome, None | Some(RunFinishedOutcome::Success(_)))
                {
                    let former = run.outcome.replace(outcome);
                    former.inspect(|it| warn_of_loss(&it.to_open(), diagnostics));
                }
            }
            Item::Event(Event::Custom(custom)) if custom.name == SIGNAL => {
                self.note(&custom.to_open())?;
            }
            Item::Open(event) => self.follow_open(event, diagnostics)?,
            _ => {}
        }
        next(item, diagnostics)
    }

    fn edit(&mut self, item: &mut Item<'_>, _: &mut Diagnostics) -> Option<bool> {
        let event_type = match &*item {
            Item::NewerFrame(frame) => text(frame.json(), "type")?,
            other => other.event()?.tag(),
        };
        (!matches!(event_type, "RUN_STARTED" | "RUN_FINISHED" | "CUSTOM")).then_some(true)
    }
}

/// The interrupt, still without an id, that `ag-ui-langgraph` would have made of this value.
fn describe(sent: &Json) -> Interrupt<'static> {
    // Text is sent as it is, and anything else as a JSON text in a string.
    let decoded = sent.as_str().and_then(|text| text.parse().ok());
    let decoded = decoded.filter(|json| matches!(json, Json::Object(_) | Json::Array(_)));
    let value = decoded.as_ref().unwrap_or(sent);
    let member = |names: &[&str]| {
        let mut members = names.iter().filter_map(|name| value.get(name));
        members.find(|member| !member.is_null())
    };
    let string = |names| Some(member(names)?.as_str()?.to_owned().into());
    let map = |json: &Json| Map::try_from(json).ok().filter(|it| !it.has_long_integer());
    let metadata = |raw: &Json| map(&object([("langgraph", object([("raw", raw.clone())]))]));

    let reason = string(&["reason"]).unwrap_or("langgraph:interrupt".into());
    let mut interrupt = Interrupt::new("", reason);
    interrupt.message = match value {
        Json::String(text) => Some(text.clone().into()),
        _ => string(&["message"]),
    };
    interrupt.tool_call_id = string(&["toolCallId", "tool_call_id"]);
    interrupt.expires_at = string(&["expiresAt", "expires_at"]);
    let schema = member(&["responseSchema", "response_schema"]);
    interrupt.response_schema = schema.and_then(map);
    // A value that has too large an integer, or too many levels, goes as its text.
    interrupt.metadata = metadata(value).or_else(|| metadata(&value.to_string().into()));
    interrupt
}

/// Warns of what a success outcome says beside its type, since that is replaced with it.
fn warn_of_loss(success: &Json, diagnostics: &mut Diagnostics) {
    let mut members = success.as_object().into_iter().flat_map(Object::iter);
    if members.any(|(name, value)| name != "type" && !value.is_null()) {
        diagnostics.warn(WarningKind::ReplacedOutcome, "/outcome");
    }
}

fn text<'j>(json: &'j Json, name: &str) -> Option<&'j str> {
    json.get(name)?.as_str()
}
