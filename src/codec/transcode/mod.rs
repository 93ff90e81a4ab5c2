//! The transcoder: one event from protobuf to JSON text or back, in one pass and with no `Event`
//! in between.
//!
//! It takes 26 of the 31 events: those whose members are scalars, open values and patches, of which a
//! run has many. It declines the others, and any input that is unusual, by giving `None`. The caller
//! then drops what was written and reads the event in the ordinary way. Whatever the transcoder
//! accepts, that way gives the same bytes and no warning.
//!
//! JSON is unusual here if it does not start with `type`, has space between the event's own members,
//! or is not one line that ends in LF.

mod to_frame;
mod to_json;

pub(super) use to_frame::to_frame;
pub(super) use to_json::to_json;
