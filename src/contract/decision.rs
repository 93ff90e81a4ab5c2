//! A client's answer to an interrupt.

use super::members::{object, present};
use crate::Json;
use crate::event::{Interrupt, ResumeEntry, ResumeEntryStatus};
use crate::pipeline::long_running::encode;

pub(super) const DECISION: &str = "agui-wire.decision";

/// Builds the [`ResumeEntry`] that answers a request for approval.
///
/// ```
/// use agui_wire::contract::Decision;
/// use agui_wire::event::{Interrupt, ResumeEntry};
///
/// let interrupt = Interrupt::new("int_1", "tool_call");
/// let entry = ResumeEntry::from(Decision::approve(&interrupt).with_operation_id("op-1"));
/// assert_eq!(entry.payload.unwrap().to_string(), r#"{"approved":true}"#);
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use = "a decision counts only in the `resume` of an input"]
pub struct Decision {
    interrupt_id: String,
    payload: Option<Json>,
    decision_id: Option<String>,
    operation_id: Option<String>,
}

impl Decision {
    /// Yes, to the call as it was proposed.
    pub fn approve(interrupt: &Interrupt<'_>) -> Self {
        Self::new(interrupt, Some(object([("approved", true.into())])))
    }

    /// No.
    pub fn reject(interrupt: &Interrupt<'_>) -> Self {
        Self::new(interrupt, Some(object([("approved", false.into())])))
    }

    /// Asks for these arguments, a JSON text, in place of those proposed. It approves nothing.
    pub fn edit(interrupt: &Interrupt<'_>, arguments: &str) -> Self {
        Self::new(interrupt, Some(object([("editedArgs", arguments.into())])))
    }

    /// No answer will come. It is all that an expired interrupt admits.
    pub fn cancel(interrupt: &Interrupt<'_>) -> Self {
        Self::new(interrupt, None)
    }

    /// Names the decision in the client's own records.
    pub fn with_decision_id(mut self, id: impl Into<String>) -> Self {
        self.decision_id = Some(id.into());
        self
    }

    /// Names this attempt to deliver the decision. Another id never buys another execution.
    pub fn with_operation_id(mut self, id: impl Into<String>) -> Self {
        self.operation_id = Some(id.into());
        self
    }

    fn new(interrupt: &Interrupt<'_>, payload: Option<Json>) -> Self {
        Self {
            interrupt_id: interrupt.id.to_string(),
            payload,
            decision_id: None,
            operation_id: None,
        }
    }
}

impl From<Decision> for ResumeEntry<'_> {
    fn from(decision: Decision) -> Self {
        let id = decision.interrupt_id;
        let entry = match decision.payload {
            Some(payload) => {
                Self::new(id, ResumeEntryStatus::Resolved).with_payload(encode(&payload))
            }
            None => Self::new(id, ResumeEntryStatus::Cancelled),
        };
        if decision.decision_id.is_none() && decision.operation_id.is_none() {
            return entry;
        }
        let ids = present([
            ("decisionId", decision.decision_id.map(Json::from)),
            ("operationId", decision.operation_id.map(Json::from)),
        ]);
        entry.with_metadata(encode(&object([(DECISION, ids)])))
    }
}
