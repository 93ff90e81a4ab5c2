//! An interrupt as the server keeps it.

use std::time::SystemTime;

use super::call_digest;
use super::members::present;
use crate::codec::Document;
use crate::event::{FunctionCall, Interrupt, ToolCall};
use crate::pipeline::expiry;
use crate::pipeline::long_running::set_member;
use crate::value::{Object, View};
use crate::{Diagnostics, Error, Json, Limits};

const GOVERNANCE: &str = "agui-wire.governance";

/// Of the JSON in which a proposal is stored.
const VERSION: u32 = 1;

/// A question that the server has asked, with all that it needs to [`judge`](super::judge) the
/// answer. Store it, then end the run with its [`interrupt`](Self::interrupt).
///
/// ```
/// use agui_wire::contract::{Governance, Proposal, call_digest};
/// use agui_wire::event::{FunctionCall, Interrupt, ToolCall};
///
/// let call = ToolCall::new("c1", FunctionCall::new("pay", r#"{"sum": 5}"#));
/// let proposal = Proposal::from_interrupt("t", Interrupt::new("int_5f0c", "tool_call"))
///     .with_call(&call)
///     .with_approver_scope("finance");
///
/// let governance = Governance::of(proposal.interrupt()).unwrap();
/// assert_eq!(governance.approver_scope, Some("finance"));
/// assert_eq!(governance.digest, Some(&*call_digest("pay", r#"{"sum":5}"#)));
/// assert_eq!(Proposal::from_json(&proposal.to_json())?, proposal);
/// # Ok::<(), agui_wire::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Proposal {
    thread_id: String,
    interrupt: Interrupt<'static>,
    call: Option<FunctionCall<'static>>,
}

impl Proposal {
    /// Asks for a governed approval of exactly this call, under a new random id.
    #[cfg(any(feature = "server", feature = "client"))]
    pub fn new(thread_id: impl Into<String>, call: &ToolCall<'_>) -> Self {
        Self::from_random_bytes(thread_id, call, uuid::Uuid::new_v4().into_bytes())
    }

    /// Asks for a governed approval of exactly this call, with an id made of these random bytes.
    pub fn from_random_bytes(
        thread_id: impl Into<String>,
        call: &ToolCall<'_>,
        bytes: [u8; 16],
    ) -> Self {
        let id = format!("int_{:032x}", u128::from_be_bytes(bytes));
        let interrupt = Interrupt::new(id, "tool_call");
        Self::from_interrupt(thread_id, interrupt).with_call(call)
    }

    /// Keeps an interrupt of your own making. It is governed if it has [`Governance`]. A governed
    /// one that names a call can be approved only with a digest: see [`with_call`](Self::with_call).
    pub fn from_interrupt(thread_id: impl Into<String>, interrupt: Interrupt<'_>) -> Self {
        Self {
            thread_id: thread_id.into(),
            interrupt: interrupt.into_owned(),
            call: None,
        }
    }

    /// Makes it a governed approval of exactly this call: sets its id and its digest.
    #[must_use]
    pub fn with_call(mut self, call: &ToolCall<'_>) -> Self {
        self.interrupt.tool_call_id = Some(call.id.to_string().into());
        self.call = Some(call.function.clone().into_owned());
        let digest = call_digest(&call.function.name, &call.function.arguments);
        self.govern("digest", digest)
    }

    /// Sets the question, for a person to read.
    #[must_use]
    pub fn with_message(mut self, message: impl Into<String>) -> Self {
        self.interrupt.message = Some(message.into().into());
        self
    }

    /// Sets the time from which it can only be cancelled, to the millisecond.
    #[must_use]
    pub fn with_expiry(mut self, time: SystemTime) -> Self {
        self.interrupt.expires_at = Some(expiry::format(time).into());
        self
    }

    /// Sets the scope that whoever answers must hold.
    #[must_use]
    pub fn with_approver_scope(self, scope: impl Into<String>) -> Self {
        self.govern("approverScope", scope.into())
    }

    /// Names the agent's saved state from which to go on.
    #[must_use]
    pub fn with_checkpoint_id(self, id: impl Into<String>) -> Self {
        self.govern("checkpointId", id.into())
    }

    /// Names the policy that demanded the approval.
    #[must_use]
    pub fn with_policy_version(self, version: impl Into<String>) -> Self {
        self.govern("policyVersion", version.into())
    }

    /// The thread in which it was asked, and the only one in which it can be answered.
    pub fn thread_id(&self) -> &str {
        &self.thread_id
    }

    /// What to send to the client.
    pub fn interrupt(&self) -> &Interrupt<'static> {
        &self.interrupt
    }

    /// The name and arguments that were proposed. An approval is for these and no others.
    pub fn call(&self) -> Option<&FunctionCall<'static>> {
        self.call.as_ref()
    }

    /// JSON text, for a store of your own. Every later release reads it.
    pub fn to_json(&self) -> String {
        let members = [
            ("version", Some(VERSION.into())),
            ("threadId", Some(self.thread_id().into())),
            ("interrupt", Some(self.interrupt.to_open())),
            ("call", self.call.as_ref().map(Document::to_open)),
        ];
        present(members).to_string()
    }

    /// Reads what [`to_json`](Self::to_json) wrote, and refuses a format that it does not know.
    pub fn from_json(text: &str) -> Result<Self, Error> {
        Diagnostics::strictly(|diagnostics| {
            let limits = &Limits::UNBOUNDED;
            let json = Json::parse(text, limits, diagnostics)?;
            let version = json.get("version");
            if version != Some(&VERSION.into()) {
                let found = version.map_or("no version".into(), Json::describe);
                return Err(Error::invalid(
                    format_args!("a proposal of format version {VERSION}"),
                    found,
                ));
            }
            let thread_id = json.get("threadId").and_then(Json::as_str);
            let (Some(thread_id), Some(interrupt)) = (thread_id, json.get("interrupt")) else {
                return Err(Error::invalid("a proposal", json.describe()));
            };
            let call = match json.get("call") {
                Some(call) => FunctionCall::from_open(call.clone(), limits, diagnostics)?,
                None => None,
            };
            let interrupt = Interrupt::from_open(interrupt.clone(), limits, diagnostics)?;
            Ok(interrupt.map(|interrupt| Self {
                call,
                ..Self::from_interrupt(thread_id, interrupt)
            }))
        })
    }

    /// Before 1.0, clients answered with a tool message. That never settles a governed question.
    pub(crate) fn call_id_for_tool_message(&self) -> Option<&str> {
        let call_id = self.interrupt.tool_call_id.as_deref();
        call_id.filter(|_| governance(&self.interrupt).is_none())
    }

    fn govern(mut self, name: &str, value: String) -> Self {
        let mut members = match governance(&self.interrupt).map(Json::from) {
            Some(Json::Object(members)) => members,
            _ => Object::new(),
        };
        members.insert(name, value);
        set_member(
            &mut self.interrupt.metadata,
            GOVERNANCE,
            Some(members.into()),
        );
        self
    }
}

/// What binds an approval to one action. The call's id is the interrupt's own `toolCallId`.
///
/// [`Proposal`] has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Governance<'i> {
    /// The [digest](super::call_digest) of the call's name and arguments.
    pub digest: Option<&'i str>,
    /// The agent's saved state from which to go on.
    pub checkpoint_id: Option<&'i str>,
    /// The policy that demanded the approval.
    pub policy_version: Option<&'i str>,
    /// The scope that whoever answers must hold.
    pub approver_scope: Option<&'i str>,
}

impl<'i> Governance<'i> {
    /// Reads it from the interrupt's metadata.
    pub fn of(interrupt: &'i Interrupt<'_>) -> Option<Self> {
        let members = governance(interrupt)?;
        let text = |name| members.get(name)?.as_str();
        Some(Self {
            digest: text("digest"),
            checkpoint_id: text("checkpointId"),
            policy_version: text("policyVersion"),
            approver_scope: text("approverScope"),
        })
    }
}

pub(super) fn governance<'i>(interrupt: &'i Interrupt<'_>) -> Option<View<'i>> {
    interrupt.metadata.as_ref()?.get(GOVERNANCE)
}
