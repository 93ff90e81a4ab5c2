//! The link between a decision and what came of it.

use super::members::{object, present};
use super::{Proposal, Verdict};
use crate::event::{Content, ToolCallResultEvent};
use crate::pipeline::long_running::encode;
use crate::{Json, Map};

const AUDIT: &str = "agui-wire.audit";

/// A decision as it goes in your log, in the store, and in the metadata of the tool's result.
///
/// [`judge`](super::judge) has an example.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Audit {
    /// The id that the decision and the result share. It is the interrupt's, so the server chose it.
    pub id: String,
    /// What the answer amounted to.
    pub verdict: Verdict,
    /// The client's name for its decision.
    pub decision_id: Option<String>,
    /// The client's name for its attempt to deliver that.
    pub operation_id: Option<String>,
}

impl Audit {
    /// Reads it from the metadata of a tool's result.
    pub fn of(metadata: &Map<'_>) -> Option<Self> {
        Self::from_tree(&metadata.get(AUDIT)?.into())
    }

    /// JSON text, for a log.
    pub fn to_json(&self) -> String {
        self.to_tree().to_string()
    }

    fn to_tree(&self) -> Json {
        present([
            ("auditId", Some(self.id.as_str().into())),
            ("verdict", Some(self.verdict.as_str().into())),
            ("decisionId", self.decision_id.as_deref().map(Json::from)),
            ("operationId", self.operation_id.as_deref().map(Json::from)),
        ])
    }

    pub(crate) fn from_tree(json: &Json) -> Option<Self> {
        let text = |name| json.get(name)?.as_str();
        Some(Self {
            id: text("auditId")?.to_owned(),
            verdict: Verdict::from_name(text("verdict")?)?,
            decision_id: text("decisionId").map(str::to_owned),
            operation_id: text("operationId").map(str::to_owned),
        })
    }

    pub(crate) fn result_event<'e>(
        &self,
        proposal: &Proposal,
        content: Content<'e>,
    ) -> Option<ToolCallResultEvent<'e>> {
        let call_id = proposal.interrupt().tool_call_id.clone()?;
        // With a fixed id, a result that is sent again replaces the first in a thread.
        let result = ToolCallResultEvent::new(format!("{}:result", self.id), call_id, content);
        Some(result.with_metadata(encode(&object([(AUDIT, self.to_tree())]))))
    }
}
