//! What one response has shown of the rules: which it exercised, and which it broke.

use std::collections::{BTreeMap, BTreeSet};

use crate::conform::suite::Rule;

/// The subject of one check of streams.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    // These have a check for each encoding.
    Framing,
    Valid,
    Defined,
    Version,
    Ids,
    Terminal,
    Closes,
    // These have one check for both.
    Steps,
    Chunks,
    Subagents,
    ReopenedText,
    ReopenedCall,
    FrontendCalls,
    PendingCalls,
    CallIds,
    Deltas,
    Interrupts,
    Usage,
    State,
    Activity,
    Repeats,
    UniqueIds,
    Snapshots,
    Metadata,
    Timestamps,
}

/// Whom a fault fails, from the most to the fewest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fails {
    Anyone,
    /// The rule is new in 1.0, so a producer that declares no version is only warned.
    From1_0,
    Nobody,
}

#[derive(Clone)]
pub struct Fault {
    pub rule: Rule,
    pub fails: Fails,
    pub text: String,
}

#[derive(Default)]
pub struct Notes {
    exercised: BTreeSet<Topic>,
    /// The first of each topic's gravest faults.
    faults: BTreeMap<Topic, Fault>,
}

impl Notes {
    pub fn exercise(&mut self, topic: Topic) {
        self.exercised.insert(topic);
    }

    pub fn add(&mut self, topic: Topic, rule: Rule, fails: Fails, text: String) {
        if self.fault(topic).is_none_or(|first| fails < first.fails) {
            self.faults.insert(topic, Fault { rule, fails, text });
        }
    }

    pub fn has_exercised(&self, topic: Topic) -> bool {
        self.exercised.contains(&topic)
    }

    pub fn fault(&self, topic: Topic) -> Option<&Fault> {
        self.faults.get(&topic)
    }
}
