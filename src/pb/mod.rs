//! The prost messages, for use with tonic or plain prost.
//!
//! They read any legal protobuf and write the same bytes as [`Event`](crate::Event), to and from
//! which [`pb::Event`](Event) converts, as [`pb::RunAgentInput`](RunAgentInput) does to and from
//! [its namesake](crate::event::RunAgentInput). They check nothing themselves; the conversion does.
//!
//! ```
//! use agui_wire::{Event, pb};
//! use prost::Message;
//!
//! let event = Event::text_message_content("m1", "Hello");
//! let message = pb::Event::from(&event);
//! assert_eq!(message.encode_to_vec(), event.encode_to_vec());
//! assert_eq!(Event::try_from(message)?, event);
//! # Ok::<(), agui_wire::Error>(())
//! ```
//!
//! ```
//! use agui_wire::event::{Message, RunAgentInput};
//! use agui_wire::pb;
//!
//! let input = RunAgentInput::new("t", "r", [Message::user("m1", "Hello")]);
//! let message = pb::RunAgentInput::try_from(&input)?;
//! assert_eq!(RunAgentInput::try_from(message)?.messages, input.messages);
//! # Ok::<(), agui_wire::Error>(())
//! ```

mod raw;

pub use generated::*;
pub use raw::{Struct, Value};

#[allow(missing_docs, clippy::large_enum_variant, reason = "prost writes this")]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/ag_ui.rs"));
}
