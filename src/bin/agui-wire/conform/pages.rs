//! The pages of the specification that rules cite, as paths under its URL.

pub const ACTIVITY: &str = "events/activity";
pub const BASIC: &str = "basic";
pub const EVENTS: &str = "events";
pub const INPUT: &str = "basic/run-input";
pub const LIFECYCLE: &str = "events/lifecycle";
pub const METADATA: &str = "basic/metadata";
pub const PASSTHROUGH: &str = "events/passthrough";
pub const PROCESSING: &str = "basic/processing";
pub const PROTOBUF: &str = "basic/transports/http-protobuf";
pub const REASONING: &str = "events/reasoning";
pub const RESUME: &str = "basic/patterns/interrupt-resume";
pub const SNAPSHOTS: &str = "basic/patterns/snapshots";
pub const SSE: &str = "basic/transports/http-sse";
pub const STATE: &str = "events/state";
pub const STREAMING: &str = "basic/patterns/streaming";
pub const SUBAGENTS: &str = "events/subagents";
pub const TEXT: &str = "events/text-messages";
pub const TOOLS: &str = "events/tool-calls";
pub const TRANSPORTS: &str = "basic/transports";
pub const TRUNCATION: &str = "basic/transports#truncation";
pub const VERSIONING: &str = "basic/versioning";
