//! What a consumer does with the items that it reads. No stage does any I/O.
//!
//! A [`Pipeline`] runs every stage in the protocol's order. Each is usable alone too:
//! [`Compatibility`], [`Middleware`], [`Item::enforce`](crate::codec::Item::enforce),
//! [`ChunkExpander`] and [`Verifier`]. A [`Thread`] builds messages and state from the result.
//!
//! ```
//! use agui_wire::codec::{Format, Reader};
//! use agui_wire::pipeline::{Ending, Pipeline};
//! use agui_wire::{Diagnostics, Event, Limits};
//!
//! let mut reader = Reader::new(Format::Json, Limits::default());
//! reader.push(&br#"
//!     {"type":"RUN_STARTED","threadId":"t","runId":"r"}
//!     {"type":"TEXT_MESSAGE_CHUNK","messageId":"m","delta":"Hello"}
//!     {"type":"RUN_FINISHED","threadId":"t","runId":"r"}
//! "#[..]);
//! reader.finish();
//!
//! let mut pipeline = Pipeline::new(Limits::default());
//! let mut diagnostics = Diagnostics::new();
//! let mut text = String::new();
//! let mut deliver = |event: Event<'_>, _: &mut Diagnostics| {
//!     if let Event::TextMessageContent(content) = event {
//!         text += &content.delta;
//!     }
//!     Ok(())
//! };
//! while let Some(item) = reader.read(&mut diagnostics)? {
//!     pipeline.push(item, &mut diagnostics, &mut deliver)?;
//! }
//! assert_eq!(pipeline.finish(&mut diagnostics, deliver)?, Ending::Success);
//! assert_eq!(text, "Hello");
//! # Ok::<(), agui_wire::Error>(())
//! ```
//!
//! A producer gives each event to a [`Verifier`] before sending it, and a proxy calls
//! [`Pipeline::relay`]. [`accept_input`] and [`prepare_input`] apply the same rules to a run's input.
//! The middleware that comes with the crate is [`Repair`], [`StripRaw`] and [`Downgrade`].
//!
//! # Differences from the official client
//!
//! Where `@ag-ui/client` 1.0.5 departs from the specification, the pipeline follows the
//! specification.
//!
//! | Case | Official client | Here |
//! |---|---|---|
//! | A stream with no terminal event | Success | Truncated |
//! | An unknown `role` or `subtype` | Rejected | Stripped, with a warning |
//! | A reopened tool call | Arguments replaced | Arguments appended |
//! | Tool results in a snapshot | Moved next to their calls | Left in order |
//! | An activity delta or encrypted value with no target | Silent | A warning |
//! | Other ids on `RUN_FINISHED` than on `RUN_STARTED` | Silent | A warning |
//! | A resume entry for an unknown interrupt | Sent | Refused |

mod binary_parts;
mod chunks;
mod compatibility;
mod downgrade;
mod ends;
pub(crate) mod expiry;
mod implied;
mod input;
pub(crate) mod long_running;
mod middleware;
mod normalizer;
mod nulls;
mod owners;
mod repair;
mod stages;
mod thinking;
mod thread;
mod verifier;
mod version;

pub use chunks::ChunkExpander;
pub use compatibility::Compatibility;
pub use downgrade::Downgrade;
pub use input::{accept_input, prepare_input};
pub use middleware::{Middleware, Next, StripRaw};
pub use normalizer::Normalizer;
pub use repair::Repair;
pub use stages::Pipeline;
#[cfg(feature = "resume")]
pub(crate) use stages::{Checker, edit_in_place, run_middleware};
pub use thread::Thread;
pub use verifier::{Ending, Verifier};
pub use version::PROTOCOL_VERSION;

#[cfg(doctest)]
#[doc = include_str!("../../docs/pipeline.md")]
struct Guide;
