//! What one thread must hold, and what a model's provider asks of a history.

use std::collections::HashSet;

use serde_json::{Value, json};

/// Messages are known by their [`key`].
#[derive(Clone, Default)]
pub struct Ledger {
    /// The agent has been called with these, or a tab has seen the run that made them finish.
    pub accepted: HashSet<String>,
    /// What each edit drops, unless it is known to have been refused.
    pub dropped: Vec<(String, Vec<String>)>,
    /// What the edits drop that are known to have been accepted.
    pub removed: HashSet<String>,
    /// The interrupt of each answer that has reached the agent.
    pub acts: Vec<String>,
}

impl Ledger {
    /// Checks a history that was asked for when the ledger was `before`.
    pub fn check(&self, before: &Self, history: &[Value]) {
        let (held, shown) = (HashSet::from_iter(history.iter().map(key)), json!(history));
        let dropped: HashSet<_> = self.dropped.iter().flat_map(|it| &it.1).collect();
        let missing = (before.accepted.difference(&held)).find(|it| !dropped.contains(it));
        assert_eq!(missing, None, "an accepted message is missing: {shown}");
        let back = before.removed.intersection(&held).next();
        assert_eq!(back, None, "a removed message is back: {shown}");
        let ids: HashSet<_> = history.iter().map(|it| &it["id"]).collect();
        assert_eq!(ids.len(), history.len(), "an id is repeated: {shown}");
        let distinct: HashSet<_> = self.acts.iter().collect();
        let acts = &self.acts;
        assert_eq!(
            distinct.len(),
            acts.len(),
            "an approval acted twice: {acts:?}"
        );
    }
}

/// It changes with any of the message's text.
pub fn key(message: &Value) -> String {
    let arguments = &message["toolCalls"][0]["function"]["arguments"];
    let content = message["content"].as_str().unwrap_or_default();
    json!([message["id"], content, arguments]).to_string()
}

/// Each call has whole arguments and is followed at once by its one result, unless it `may_wait`.
pub fn check_for_a_provider(history: &[Value], may_wait: impl Fn(&str) -> bool) {
    let (mut messages, shown) = (history.iter().peekable(), json!(history));
    while let Some(message) = messages.next() {
        assert_ne!(
            message["role"], "tool",
            "{message} follows no call: {shown}"
        );
        for call in message["toolCalls"].as_array().into_iter().flatten() {
            let arguments = call["function"]["arguments"].as_str().unwrap();
            let is_whole = serde_json::from_str::<Value>(arguments).is_ok();
            assert!(is_whole, "{call} has half its arguments: {shown}");
            let result = messages.next_if(|it| it["toolCallId"] == call["id"]);
            let is_sound = result.is_some() || may_wait(call["id"].as_str().unwrap());
            assert!(is_sound, "{call} has no result: {shown}");
        }
    }
}
