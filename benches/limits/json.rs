//! Streams as JSON Lines.

/// A whole run of these events.
pub fn run(events: impl IntoIterator<Item = String>) -> Vec<u8> {
    let edge = |kind| format!(r#"{{"type":"{kind}","threadId":"t","runId":"r"}}"#);
    let events = [edge("RUN_STARTED")].into_iter().chain(events);
    let lines = events.chain([edge("RUN_FINISHED")]).map(|it| it + "\n");
    String::from_iter(lines).into_bytes()
}

pub fn snapshot(state: &str) -> String {
    format!(r#"{{"type":"STATE_SNAPSHOT","snapshot":{state}}}"#)
}

/// The unknown member sends it through the general lane, which builds a tree.
pub fn open_snapshot(state: &str) -> String {
    format!(r#"{{"type":"STATE_SNAPSHOT","novel":1,"snapshot":{state}}}"#)
}

pub fn delta(operation: &str) -> String {
    format!(r#"{{"type":"STATE_DELTA","delta":[{operation}]}}"#)
}

pub fn message_start(id: usize) -> String {
    format!(r#"{{"type":"TEXT_MESSAGE_START","messageId":"m{id:07}"}}"#)
}

pub fn message(id: usize) -> [String; 3] {
    [
        message_start(id),
        format!(r#"{{"type":"TEXT_MESSAGE_CONTENT","messageId":"m{id:07}","delta":"Hello"}}"#),
        format!(r#"{{"type":"TEXT_MESSAGE_END","messageId":"m{id:07}"}}"#),
    ]
}

/// `element`, this many `times`.
pub fn array(element: &str, times: usize) -> String {
    format!("[{}{element}]", format!("{element},").repeat(times - 1))
}

/// Each key holds `0`.
pub fn object(keys: impl Iterator<Item = String>) -> String {
    let members = Vec::from_iter(keys.map(|key| format!("\"{key}\":0")));
    format!("{{{}}}", members.join(","))
}

pub fn nested_arrays(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}
