//! LangGraph's conventions from before 1.0, in both directions.

mod outcome;
mod request;

pub use outcome::LegacyInterrupts;
pub use request::to_legacy_resume;

/// LangGraph routes answers by id only if every id is one of its own: a 128-bit hash in hex.
fn is_langgraph_id(id: &str) -> bool {
    id.len() == 32
        && id
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
