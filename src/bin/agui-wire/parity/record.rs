//! The result of one check, and its explanation as lines and as JSON.

use serde_json::{Value, json};

use super::corpus::{Case, without_nulls};
use super::finding::Finding;
use crate::adapter::Operation;
use crate::results::{CheckResult, Status};

pub struct Record {
    pub id: String,
    pub area: String,
    /// Set if the adapter does not declare the operation that the check needs.
    pub undeclared: Option<Operation>,
    pub finding: Finding,
    pub status: Status,
    /// The command that draws its random event again.
    pub rerun: Option<String>,
    /// The smallest event found that fails in the same way.
    pub shrunk: Option<Case>,
}

impl CheckResult for Record {
    fn id(&self) -> &str {
        &self.id
    }

    fn area(&self) -> &str {
        &self.area
    }

    fn outcome(&self) -> &'static str {
        self.finding.outcome.name()
    }

    fn status(&self) -> &Status {
        &self.status
    }

    fn cause(&self) -> String {
        self.finding.cause()
    }

    fn lines(&self) -> Vec<String> {
        let mut lines = self.finding.lines();
        lines
            .extend((self.rerun.iter()).map(|command| format!("rerun     {}", command.trim_end())));
        lines
    }

    fn details(&self) -> Value {
        let finding = &self.finding;
        let difference = finding.difference.as_ref().map(|difference| {
            without_nulls(json!({
                "path": difference.path,
                "messageType": difference.field.map(|(message, _)| message),
                "field": difference.field.map(|(_, number)| number),
                "offset": difference.offset,
                "expected": difference.expected,
                "actual": difference.actual,
                "cause": difference.cause,
            }))
        });
        let input = finding.input.as_ref().map(|input| {
            let allowed: Vec<_> = input.allowed.iter().map(|verdict| verdict.name()).collect();
            let allowed = Some(allowed).filter(|names| !names.is_empty());
            without_nulls(
                json!({ input.form: input.text, "allowed": allowed, "refusal": input.refusal }),
            )
        });
        without_nulls(json!({
            "area": self.area,
            "sameMessage": finding.is_same_message.then_some(true),
            "message": Some(&finding.message).filter(|text| !text.is_empty()),
            "cause": finding.likely_cause(),
            "difference": difference,
            "input": input,
            "shrunk": self.shrunk.as_ref().and_then(Case::to_line),
        }))
    }
}
