//! [`Event`], and everything that an event or a run's input can hold.
//!
//! These types are generated from the protocol's schema. Each has a constructor that takes its
//! required members and a `with_` setter for each optional one, and each union has a short
//! constructor for every variant. Strings are borrowed where they can be; `into_owned` detaches them.
//!
//! An event cannot be invalid, because [`Timestamp`], [`Count`], [`Pointer`] and [`NonEmpty`] check
//! their range when they are made. An optional list is an `Option<Vec<_>>`, since JSON tells `[]`
//! from absent and a proxy should not change one into the other.
//!
//! Structs and enums are `#[non_exhaustive]`, and every struct has a lifetime. So a new optional
//! member or event in a later AG-UI will not break your code.
//!
//! ```
//! use agui_wire::event::{Event, TextMessageRole, TextMessageStartEvent};
//!
//! let start = TextMessageStartEvent::new("m1").with_role(TextMessageRole::Assistant);
//! let events = [start.into(), Event::text_message_content("m1", "Hello")];
//! assert_eq!(events[1].to_json(), r#"{"type":"TEXT_MESSAGE_CONTENT","messageId":"m1","delta":"Hello"}"#);
//! ```

mod content;
mod integer;
mod keyword;
mod non_empty;
mod owned;
mod pointer;

use std::borrow::Cow;

pub use content::Content;
pub use integer::{Count, Timestamp};
pub(crate) use keyword::Keyword;
use keyword::keyword;
pub use non_empty::NonEmpty;
use owned::{Owned, owned};
pub use pointer::Pointer;

use crate::value::{Map, Value};

include!(concat!(env!("OUT_DIR"), "/types.rs"));
