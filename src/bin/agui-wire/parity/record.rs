//! The result of one check, and its explanation as lines and as JSON.

use serde_json::{Value, json};

use super::check::Finding;
use super::corpus::Case;
use crate::results::{CheckResult, Status};

pub struct Record {
    pub id: String,
    pub area: String,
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
        let input = finding.misjudged.as_ref().map(|input| {
            let allowed: Vec<_> = input.allowed.iter().map(|verdict| verdict.name()).collect();
            without_nulls(json!({ "hex": input.hex, "allowed": allowed, "refusal": input.refusal }))
        });
        without_nulls(json!({
            "area": self.area,
            "sameMessage": finding.is_same_message.then_some(true),
            "message": Some(&finding.message).filter(|text| !text.is_empty()),
            "difference": difference,
            "input": input,
            "shrunk": self.shrunk.as_ref().and_then(Case::to_line),
        }))
    }
}

fn without_nulls(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    object
}
