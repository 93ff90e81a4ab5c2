//! The list of checks, in the order in which they are run.

use agui_wire::codec::Format;
use serde_json::{Value, json};

use super::changes::{Change, prompt, remove};
use super::notes::Topic;
use super::rules::*;
use crate::conform::suite::Rule;

pub const BOTH: &str = "application/vnd.ag-ui.event+proto, text/event-stream";

pub const WILDCARDS: [&str; 2] = ["*/*", "text/event-stream, application/*"];

/// Several probes that share one run: an `Accept`, and changes to the input. Only if that run goes
/// wrong are they told apart. A change comes after those that it needs.
#[derive(Clone, Copy)]
pub struct Group {
    pub accept: Option<&'static str>,
    pub changes: &'static [Change],
}

impl Group {
    const fn of(accept: &'static str, changes: &'static [Change]) -> Self {
        let accept = Some(accept);
        Self { accept, changes }
    }
}

pub const RICH: Group = Group::of(
    "application/json, text/event-stream;q=0.5, text/*;q=0.1",
    &[
        Change::Text,
        Change::Ids,
        Change::Escapes,
        Change::Large,
        Change::SplitCharacter,
        Change::History,
        Change::ToolError,
        Change::Tools,
        Change::BareTool,
        Change::Parts,
        Change::Image,
        Change::ToolImage,
        Change::Media,
        Change::UrlSource,
        Change::FileHandle,
        Change::UnknownMember,
        Change::NestedUnknownMembers,
        Change::NewerVersion,
    ],
);
const BARE: Group = Group::of(
    "text/event-stream, */*, application/vnd.ag-ui.event+proto; q=0.0",
    &[Change::NoOptionalMembers, Change::NoVersion],
);
pub const GZIP: Group = Group::of(
    "application/vnd.ag-ui.event+proto;q=0, text/event-stream",
    &[Change::Gzip, Change::UnreadableVersion],
);
const EMPTY: Group = Group {
    accept: None,
    changes: &[Change::NoMessages],
};
pub const NON_ASCII_FRAMES: Group = Group::of(
    "text/event-stream, application/vnd.ag-ui.event+proto;q=0.1",
    &[Change::Text, Change::Ids],
);

#[derive(Clone, Copy)]
pub enum Check {
    /// The head of the first response in this encoding.
    Response(Format),
    /// With this `Accept`, protobuf is advised.
    Admits(Group),
    /// With this `Accept`, SSE is required.
    Excludes(Group),
    NoAccept(Group),
    /// The input, so changed, must be refused.
    Refuses(fn(&mut Value) -> String),
    /// The input, so changed, must be run.
    Runs(Group, Change),
    NextTurn,
    ToolResult,
    TwoAtOnce,
    UnknownPart,
    Gzip,
    NonAsciiFrames,
    SameMeaning,
    /// Whether events arrive one by one.
    Streams(Format),
    /// Something about every run in one encoding.
    Stream(Format, Topic),
    /// Something about every run, and what the runs lack if none shows it.
    Events(Topic, &'static str),
}

impl Check {
    /// Whether it would show nothing of an agent that fails every run.
    pub fn needs_a_success(self) -> bool {
        match self {
            Self::Response(_) | Self::Admits(_) | Self::Excludes(_) | Self::NoAccept(_) => false,
            Self::Refuses(_) | Self::Stream(..) | Self::Events(..) => false,
            Self::Runs(_, change) => change != Change::NoMessages,
            _ => true,
        }
    }
}

type Row = (&'static str, Rule, Check);

/// Those that judge every run come last, when all runs have been made.
pub fn all() -> Vec<(String, Rule, Check)> {
    let owned = |(id, rule, check): &Row| (id.to_string(), *rule, *check);
    let mut checks: Vec<_> = REQUESTS.iter().map(owned).collect();
    for (area, format, framing) in [
        ("sse", Format::Sse, SSE_FRAMING),
        ("protobuf", Format::Frames, FRAMES),
    ] {
        let of = |topic| Check::Stream(format, topic);
        let rows = [
            ("framing", framing, of(Topic::Framing)),
            ("valid-events", VALID, of(Topic::Valid)),
            ("only-defined", DEFINED, of(Topic::Defined)),
            ("version", VERSION, of(Topic::Version)),
            ("run-ids", IDS, of(Topic::Ids)),
            ("terminal-event", TERMINAL, of(Topic::Terminal)),
            ("body-ends", CLOSES, of(Topic::Closes)),
            ("not-buffered", STREAMS, Check::Streams(format)),
        ];
        checks.extend(rows.map(|(name, rule, check)| (format!("{area}/{name}"), rule, check)));
    }
    checks.extend(EVENTS.iter().map(owned));
    checks
}

use Check::{Admits, Events, Excludes, Refuses, Runs};

#[rustfmt::skip]
const REQUESTS: &[Row] = &[
    ("sse/content-type", STARTS, Check::Response(Format::Sse)),
    // This comes before any other run can change a thread that the user has named.
    ("thread/next-turn", HISTORY, Check::NextTurn),
    // A faulty server runs these, so they come while the budget is sure to cover them.
    ("refusal/malformed-json", REFUSES, Refuses(|input| input.to_string().trim_end_matches('}').into())),
    ("refusal/not-an-object", REFUSES, Refuses(|_| "[]".into())),
    ("refusal/missing-member", REFUSES, Refuses(|input| { remove(input, &["messages"]); input.to_string() })),
    ("refusal/missing-ids", REFUSES, Refuses(|input| { remove(input, &["threadId", "runId"]); input.to_string() })),
    ("refusal/wrong-type", REFUSES, Refuses(|input| { input["messages"] = json!(7); input.to_string() })),
    ("refusal/malformed-message", REFUSES, Refuses(|input| { *prompt(input) = json!({"id": 7, "content": 7}); input.to_string() })),
    ("protobuf/content-type", EXACT_TYPE, Check::Response(Format::Frames)),
    ("negotiation/both", ADMITTED, Admits(Group::of(BOTH, &[]))),
    ("negotiation/low-weight", ADMITTED, Admits(NON_ASCII_FRAMES)),
    ("thread/two-at-once", OWN_EVENTS, Check::TwoAtOnce),
    ("negotiation/wildcard", ADMITTED, Admits(Group::of(WILDCARDS[0], &[]))),
    ("negotiation/application-wildcard", ADMITTED, Admits(Group::of(WILDCARDS[1], &[]))),
    ("negotiation/zero-weight", NOT_ADMITTED, Excludes(GZIP)),
    ("negotiation/zero-weight-and-wildcard", NOT_ADMITTED, Excludes(BARE)),
    ("negotiation/no-accept", NO_ACCEPT, Check::NoAccept(EMPTY)),
    ("negotiation/other-types", NOT_ADMITTED, Excludes(RICH)),
    ("input/non-ascii-text", UTF_8, Runs(RICH, Change::Text)),
    ("input/non-ascii-ids", OPAQUE_IDS, Runs(RICH, Change::Ids)),
    ("input/escaped-characters", ESCAPES, Runs(RICH, Change::Escapes)),
    ("input/large", WHOLE_BODY, Runs(RICH, Change::Large)),
    ("input/split-character", UTF_8, Runs(RICH, Change::SplitCharacter)),
    ("input/history", HISTORY, Runs(RICH, Change::History)),
    ("input/tool-error", HISTORY, Runs(RICH, Change::ToolError)),
    ("input/frontend-tool", OFFERED_TOOLS, Runs(RICH, Change::Tools)),
    ("input/tool-without-parameters", OFFERED_TOOLS, Runs(RICH, Change::BareTool)),
    ("input/content-parts", PARTS, Runs(RICH, Change::Parts)),
    ("input/image-part", PARTS, Runs(RICH, Change::Image)),
    ("input/image-in-tool-message", PARTS, Runs(RICH, Change::ToolImage)),
    ("input/media-parts", PARTS, Runs(RICH, Change::Media)),
    ("input/url-source", PARTS, Runs(RICH, Change::UrlSource)),
    ("input/file-handle", FILE_HANDLE, Runs(RICH, Change::FileHandle)),
    ("input/unknown-member", STRIPS, Runs(RICH, Change::UnknownMember)),
    ("input/nested-unknown-members", STRIPS, Runs(RICH, Change::NestedUnknownMembers)),
    ("input/newer-minor-version", NEWER_MINOR, Runs(RICH, Change::NewerVersion)),
    ("thread/tool-result", TOOL_MESSAGE, Check::ToolResult),
    ("input/unknown-part", STRIPS_PARTS, Check::UnknownPart),
    ("input/no-optional-members", OPTIONAL, Runs(BARE, Change::NoOptionalMembers)),
    ("input/no-version", NO_VERSION, Runs(BARE, Change::NoVersion)),
    ("input/unreadable-version", ANY_VERSION, Runs(GZIP, Change::UnreadableVersion)),
    ("input/no-messages", NO_MESSAGES, Runs(EMPTY, Change::NoMessages)),
    ("input/admits-gzip", COMPRESSES, Check::Gzip),
    ("protobuf/non-ascii", COUNTS_BYTES, Check::NonAsciiFrames),
    ("protobuf/same-meaning", SAME_MEANING, Check::SameMeaning),
];

#[rustfmt::skip]
const EVENTS: &[Row] = &[
    ("events/no-repeats", NO_REPEATS, Events(Topic::Repeats, "streamed a message or a call")),
    ("events/unique-ids", UNIQUE_IDS, Events(Topic::UniqueIds, "sent a message or a call")),
    ("events/deltas", DELTAS, Events(Topic::Deltas, "streamed text or arguments")),
    ("events/chunks", CHUNKS, Events(Topic::Chunks, "sent a chunk")),
    ("events/reopened-messages", REOPENED_TEXT, Events(Topic::ReopenedText, "reopened a message")),
    ("events/reopened-calls", REOPENED_CALL, Events(Topic::ReopenedCall, "reopened a tool call")),
    ("events/call-ids", CALL_IDS, Events(Topic::CallIds, "referred to a tool call")),
    ("events/frontend-calls", FRONTEND_CALLS, Events(Topic::FrontendCalls, "called a frontend tool")),
    ("events/pending-calls", PENDING_CALLS, Events(Topic::PendingCalls, "listed pending calls")),
    ("events/interrupts", INTERRUPTS, Events(Topic::Interrupts, "was interrupted")),
    ("events/state-deltas", STATE, Events(Topic::State, "patched the state")),
    ("events/activity-deltas", ACTIVITY, Events(Topic::Activity, "patched an activity")),
    ("events/messages-snapshots", WHOLE_SNAPSHOT, Events(Topic::Snapshots, "sent MESSAGES_SNAPSHOT")),
    ("events/steps", STEPS, Events(Topic::Steps, "had a step")),
    ("events/subagents", SUBAGENTS, Events(Topic::Subagents, "had a subagent")),
    ("events/usage", USAGE, Events(Topic::Usage, "reported its usage")),
    ("events/metadata", RESERVED_KEY, Events(Topic::Metadata, "sent metadata")),
    ("events/timestamps", TIMESTAMPS, Events(Topic::Timestamps, "sent a timestamp")),
];
