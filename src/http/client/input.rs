use crate::event::{Content, Message, RunAgentInput};
use crate::http::new_id;

/// The input for a new thread that holds one message from the user. Every id in it is new.
///
/// ```
/// let mut input = agui_wire::client::input("And tomorrow?");
/// input.thread_id = "weather".into();
/// assert_eq!(input.messages.len(), 1);
/// ```
#[must_use]
pub fn input<'a>(message: impl Into<Content<'a>>) -> RunAgentInput<'a> {
    let mut input = RunAgentInput::new(new_id(), new_id(), [Message::user(new_id(), message)]);
    // Optional in 1.0, but servers on earlier SDKs require them.
    (input.tools, input.context) = (Some(Vec::new()), Some(Vec::new()));
    input.state = Some(crate::Map::default().into());
    input.forwarded_props = input.state.clone();
    input
}
