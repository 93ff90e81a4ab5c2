//! What a resuming run's input means for each stored interrupt.

use std::borrow::Cow;
use std::collections::HashMap;
use std::time::SystemTime;

use super::decision::DECISION;
use super::members::object;
use super::proposal::governance;
use super::{Audit, Proposal, Verdict, call_digest};
use crate::event::{
    Content, FunctionCall, Message, ResumeEntry, ResumeEntryStatus, RunAgentInput,
    ToolCallResultEvent, ToolMessage,
};
use crate::pipeline::expiry::has_expired;
use crate::pipeline::long_running::{calls_of, encode};
use crate::value::{MAX_SAFE_INTEGER, View};
use crate::{ErrorKind, Json, Limits, Value};

/// The members of an answer that ask for other arguments. Ours is the first.
const EDITS: [&str; 2] = ["editedArgs", "edited_args"];

/// An edit under these must not pass for a plain yes, but a free-form answer may use them too.
const LIKELY_EDITS: [&str; 2] = ["arguments", "args"];

/// Rules on each of the interrupts that the server `stored`, in their order.
///
/// From `input` it takes only the answers. The call, its digest, the expiry and the scope come
/// from `stored`, and `scopes` must come from your own authentication. It is pure, so the same
/// answer is approved any number of times: claim a ruling before acting on it.
///
/// The first row that fits decides. The last column is what a claim on that ruling does.
///
/// | Verdict | When | A claim |
/// |---|---|---|
/// | `Unanswered` | No entry, several entries, or another thread | Leaves it open |
/// | `Cancelled` | The entry's status says so. This needs no scope. | Closes it |
/// | `Expired` | `expiresAt` is at or before now | Closes it |
/// | `OutOfScope` | The approver lacks `approverScope` | Leaves it open |
/// | `Rejected` | The payload is `false`, or its `approved` is anything but `true` | Closes it |
/// | `Edited` | `editedArgs` (or `edited_args`, `arguments`, `args`) has another digest, or a number that may have been rounded; or the call in the input's `messages` has another digest, or it is governed and has none to compare with | Closes it |
/// | `Rejected` | It is governed, and neither the payload nor its `approved` is `true`, or it names a call and has no digest | Closes it |
/// | `Approved` | Otherwise. An ungoverned answer of any shape is in `Ruling::payload`. | Grants a `Permit` |
///
/// Edited arguments are an object or JSON text. In an ungoverned answer that concerns no call,
/// `arguments` and `args` are ordinary members. `policyVersion` and `checkpointId` are for the
/// agent to check and use, through [`Governance::of`](super::Governance::of).
///
/// # Answers in a tool message
///
/// A tool message for an interrupted call counts as that interrupt's answer, matched by call id, if
/// there is no entry. Its content is the payload, and its `error` is a no. So is a JSON object that
/// cannot be read, whose payload is `{"approved": false, "error": cause}`. It never answers a
/// governed interrupt. Any such message in the history counts, so a second question about one call
/// must be governed. `Approvals` reports a claim with no result whenever the history has its
/// message. A settled one is reported only if the input ends with that message and has no `resume`,
/// since later runs carry it too.
///
/// ```
/// use agui_wire::contract::{Audit, Decision, Proposal, Verdict, judge};
/// use agui_wire::event::{FunctionCall, RunAgentInput, ToolCall};
/// use std::time::SystemTime;
///
/// let call = ToolCall::new("c1", FunctionCall::new("pay", r#"{"sum": 5}"#));
/// let stored = [Proposal::from_random_bytes("t", &call, [7; 16]).with_approver_scope("finance")];
/// let yes = Decision::approve(stored[0].interrupt());
/// let input = RunAgentInput::new("t", "r2", []).with_resume([yes.into()]);
///
/// let now = SystemTime::now();
/// assert_eq!(judge(&stored, &input, &["sales"], now)[0].verdict(), Verdict::OutOfScope);
/// let ruling = &judge(&stored, &input, &["finance"], now)[0];
/// assert_eq!(ruling.verdict(), Verdict::Approved);
///
/// // The result names the decision that allowed it.
/// let result = ruling.result_event("Paid.").unwrap();
/// assert_eq!(Audit::of(&result.base.metadata.unwrap()), Some(ruling.audit()));
/// ```
#[must_use = "judging changes nothing"]
pub fn judge<'s>(
    stored: &'s [Proposal],
    input: &RunAgentInput<'_>,
    scopes: &[&str],
    now: SystemTime,
) -> Vec<Ruling<'s>> {
    let said = Said::new(input);
    let rule = |proposal: &'s Proposal| {
        let is_of_thread = proposal.thread_id() == input.thread_id;
        let mut ruling = Ruling {
            proposal,
            verdict: Verdict::Unanswered,
            answer: is_of_thread.then(|| said.answer(proposal)).flatten(),
            edit: None,
            is_named: is_of_thread && said.entries.contains_key(&*proposal.interrupt().id),
            has_scope: has_scope(proposal, scopes),
        };
        if let Some(answer) = &ruling.answer {
            (ruling.verdict, ruling.edit) = decide(proposal, answer, &said, ruling.has_scope, now);
        }
        ruling
    };
    stored.iter().map(rule).collect()
}

/// The verdict on one stored interrupt. Only [`judge`] makes one.
#[derive(Clone, Debug)]
pub struct Ruling<'s> {
    proposal: &'s Proposal,
    verdict: Verdict,
    answer: Option<ResumeEntry<'static>>,
    edit: Option<FunctionCall<'static>>,
    /// Whether the input has an entry for it, or several.
    #[cfg_attr(not(feature = "resume"), expect(dead_code))]
    pub(crate) is_named: bool,
    pub(crate) has_scope: bool,
}

impl<'s> Ruling<'s> {
    /// What was asked.
    pub fn proposal(&self) -> &'s Proposal {
        self.proposal
    }

    /// What the answer amounts to.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// The answer's payload, as the client sent it.
    pub fn payload(&self) -> Option<&Value<'static>> {
        self.answer.as_ref()?.payload.as_ref()
    }

    /// For [`Verdict::Edited`], what the client would have instead. Nobody has approved it.
    pub fn edited_call(&self) -> Option<&FunctionCall<'static>> {
        self.edit.as_ref()
    }

    /// The record of this decision.
    pub fn audit(&self) -> Audit {
        let ids = (self.answer.as_ref()).and_then(|it| it.metadata.as_ref()?.get(DECISION));
        let id = |name| Some(ids.as_ref()?.get(name)?.as_str()?.to_owned());
        Audit {
            id: self.proposal.interrupt().id.to_string(),
            verdict: self.verdict,
            decision_id: id("decisionId"),
            operation_id: id("operationId"),
        }
    }

    /// The call's result, with the [`audit`](Self::audit). `None` if the interrupt names no call.
    pub fn result_event<'e>(
        &self,
        content: impl Into<Content<'e>>,
    ) -> Option<ToolCallResultEvent<'e>> {
        self.audit().result_event(self.proposal, content.into())
    }
}

/// The client's input, by id. Where the history repeats a call's id, the latest call counts.
#[derive(Default)]
struct Said<'i, 'a> {
    /// `None` for an interrupt that has several.
    entries: HashMap<&'i str, Option<&'i ResumeEntry<'a>>>,
    calls: HashMap<&'i str, &'i FunctionCall<'a>>,
    results: HashMap<&'i str, &'i ToolMessage<'a>>,
}

impl<'i, 'a> Said<'i, 'a> {
    fn new(input: &'i RunAgentInput<'a>) -> Self {
        let mut said = Self::default();
        for entry in input.resume.iter().flatten() {
            let slot = said.entries.entry(&entry.interrupt_id);
            slot.and_modify(|it| *it = None).or_insert(Some(entry));
        }
        for message in &input.messages {
            for call in calls_of(message) {
                said.calls.insert(&call.id, &call.function);
                said.results.remove(&*call.id);
            }
            if let Message::Tool(result) = message {
                said.results.insert(&result.tool_call_id, result);
            }
        }
        said
    }

    fn answer(&self, proposal: &Proposal) -> Option<ResumeEntry<'static>> {
        let interrupt = proposal.interrupt();
        if let Some(entry) = self.entries.get(&*interrupt.id) {
            return entry.cloned().map(ResumeEntry::into_owned);
        }
        let result = self.results.get(proposal.call_id_for_tool_message()?)?;
        let mut entry = ResumeEntry::new(interrupt.id.clone(), ResumeEntryStatus::Resolved);
        entry.payload = match (&result.error, &result.content) {
            (Some(_), _) => Some(false.into()),
            (None, Content::Text(text)) => Some(payload_of(text)),
            (None, Content::Parts(parts)) => Value::from_serde(parts).ok(),
        };
        Some(entry)
    }
}

/// A tool message's text as an answer. An object that is too deep, or has half of a surrogate pair,
/// may hide a "no" or an edit if it passes for free text, and so is refused.
fn payload_of(text: &str) -> Value<'static> {
    let json = text.parse::<Json>();
    let value = json.and_then(|json| json.to_value(&Limits::DEFAULT));
    value.unwrap_or_else(|error| {
        let is_json =
            !error.is_truncated() && !matches!(error.kind(), ErrorKind::InvalidJson { .. });
        if !is_json || !text.trim_start().starts_with('{') {
            return text.into();
        }
        let cause = format!("the answer cannot be read: {error}");
        encode(&object([
            ("approved", false.into()),
            ("error", cause.into()),
        ]))
        .into()
    })
}

fn has_scope(proposal: &Proposal, scopes: &[&str]) -> bool {
    let demanded = governance(proposal.interrupt()).and_then(|it| it.get("approverScope"));
    demanded.is_none_or(|scope| scope.as_str().is_some_and(|it| scopes.contains(&it)))
}

fn decide(
    proposal: &Proposal,
    answer: &ResumeEntry<'_>,
    said: &Said<'_, '_>,
    has_scope: bool,
    now: SystemTime,
) -> (Verdict, Option<FunctionCall<'static>>) {
    let interrupt = proposal.interrupt();
    let governance = governance(interrupt);
    let payload = answer.payload.as_ref().map_or(View::Null, Value::view);
    let is_yes = match payload.get("approved") {
        Some(approved) => Some(approved.as_bool() == Some(true)),
        None => payload.as_bool(),
    };
    let echo = (interrupt.tool_call_id.as_deref()).and_then(|id| said.calls.get(id).copied());
    let digest = (governance.as_ref()).and_then(|it| it.get("digest")?.as_str());
    let is_bound = digest.is_some() || interrupt.tool_call_id.is_none();

    let verdict = if answer.status == ResumeEntryStatus::Cancelled {
        Verdict::Cancelled
    } else if (interrupt.expires_at.as_deref()).is_some_and(|time| has_expired(time, now)) {
        Verdict::Expired
    } else if !has_scope {
        Verdict::OutOfScope
    } else if is_yes == Some(false) {
        Verdict::Rejected
    } else if let Some(edit) = find_edit(proposal, digest, &payload, echo) {
        return (Verdict::Edited, Some(edit));
    } else if governance.is_some() && (is_yes.is_none() || !is_bound) {
        Verdict::Rejected
    } else {
        Verdict::Approved
    };
    (verdict, None)
}

/// A call other than the stored one, in the answer or in the history that the approver was shown.
fn find_edit(
    proposal: &Proposal,
    digest: Option<&str>,
    payload: &View<'_>,
    echo: Option<&FunctionCall<'_>>,
) -> Option<FunctionCall<'static>> {
    let differs =
        |call: &FunctionCall<'_>| digest != Some(&call_digest(&call.name, &call.arguments));
    let is_governed = governance(proposal.interrupt()).is_some();
    let name = proposal.call().or(echo).map_or("", |call| &call.name);
    let is_free_form = !is_governed && proposal.interrupt().tool_call_id.is_none();
    let members = EDITS
        .iter()
        .chain(LIKELY_EDITS.iter().filter(|_| !is_free_form));
    let edits = members.filter_map(|member| payload.get(member));
    for edit in edits.filter(|edit| !matches!(edit, View::Null)) {
        let arguments: Cow<'_, str> = match edit {
            View::String(text) => text.into(),
            _ => Json::from(edit.clone()).to_string().into(),
        };
        let call = FunctionCall::new(name, arguments);
        if may_be_rounded(edit) || differs(&call) {
            return Some(call.into_owned());
        }
    }
    // With no digest, nothing shows that the approver saw what was proposed.
    let echo = echo.filter(|echo| is_governed && differs(echo))?;
    Some(echo.clone().into_owned())
}

/// An approver in JavaScript reads doubles, so a large integer may have been another before that.
fn may_be_rounded(value: View<'_>) -> bool {
    match value {
        View::Number(number) => number.abs() > MAX_SAFE_INTEGER as f64,
        View::Integer(_) => true,
        View::Array(mut elements) => elements.any(may_be_rounded),
        View::Object(mut entries) => entries.any(|(_, value)| may_be_rounded(value)),
        _ => false,
    }
}
