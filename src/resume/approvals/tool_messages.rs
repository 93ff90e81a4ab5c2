//! Finds the claims that an input answers as clients did before 1.0: by a tool message, with no id.

use std::collections::BTreeSet;
use std::time::SystemTime;

use super::ApprovalError;
use crate::contract::{Proposal, judge};
use crate::event::{Message, RunAgentInput};
use crate::resume::StoreError;
use crate::resume::store::interrupts::Entry;

/// The claims, beside those `known`, that a tool message of the input answers.
///
/// Such a message stays in the history of every later run. So a settled claim counts only where
/// the input has no other purpose: it ends with the message, and answers nothing else by it or by id.
pub(super) fn answered_again(
    claims: Vec<Entry>,
    known: &[Proposal],
    input: &RunAgentInput<'_>,
) -> Result<Vec<Proposal>, ApprovalError> {
    let known_ids = BTreeSet::from_iter(known.iter().map(|it| &*it.interrupt().id));
    let mut repeated = BTreeSet::new();
    if input.resume.iter().flatten().next().is_none() {
        repeated.extend(input.messages.iter().rev().map_while(tool_call_id));
    }
    for id in known.iter().filter_map(Proposal::call_id_for_tool_message) {
        repeated.remove(id);
    }
    let mut candidates = Vec::new();
    for claim in claims {
        let proposal = read_proposal(&claim.proposal)?;
        let is_repeated =
            (proposal.call_id_for_tool_message()).is_some_and(|id| repeated.contains(id));
        if (claim.awaits_result || is_repeated) && !known_ids.contains(&*proposal.interrupt().id) {
            candidates.push(proposal);
        }
    }
    let rulings = judge(&candidates, input, &[], SystemTime::now());
    let answered = rulings.iter().filter(|it| !it.verdict().leaves_open());
    Ok(answered.map(|it| it.proposal().clone()).collect())
}

pub(super) fn tool_call_id<'m>(message: &'m Message<'_>) -> Option<&'m str> {
    match message {
        Message::Tool(result) => Some(&result.tool_call_id),
        _ => None,
    }
}

pub(super) fn read_proposal(text: &str) -> Result<Proposal, ApprovalError> {
    Proposal::from_json(text).map_err(|_| StoreError::corrupt().into())
}
