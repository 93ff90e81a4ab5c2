//! The rules that bind a server, and which of them a rejected stream has broken.

use agui_wire::{EntityKind, Error, ErrorKind, Violation, Warning, WarningKind};

use super::changes::{NEWER_MEMBER, NEWER_PART};
use super::notes::Topic;
use crate::conform::suite::{Rule, rules};

// The response.
rules! {
    STARTS ["HTTP-1" "HTTP-5"] SSE
        "A run that starts is answered with 200 and `Content-Type: text/event-stream`.";
    EXACT_TYPE ["HTTP-4" "HTTP-5"] PROTOBUF
        "A protobuf response has exactly the type `application/vnd.ag-ui.event+proto`, and a producer without protobuf answers SSE.";
    SSE_FRAMING ["SSE-1"] SSE
        "The data of each SSE event is one whole JSON event, and lines MUST end with LF.";
    FRAMES ["FRAME-1" "FRAME-7"] PROTOBUF
        "A frame is a 4-byte big-endian length and that many bytes of one encoded event, with nothing between frames.";
    COUNTS_BYTES ["FRAME-1"] PROTOBUF
        "A frame's length is a count of bytes, also for text that is not ASCII.";
    CLOSES ["HTTP-9"] SSE
        "The producer ends the body after the last run's terminal event.";
    STREAMS [] TEXT
        "A producer streams each message as it is generated, so that it can be shown as it arrives.";
    COMPRESSES ["TRANS-1"] TRANSPORTS
        "Every event is delivered, in order, also to a client that admits gzip as browsers do.";
    SAME_MEANING [] TRANSPORTS
        "An event means the same on every binding.";
    ADMITTED ["HTTP-4"] PROTOBUF
        "A producer that has protobuf SHOULD answer with it whenever `Accept` admits it, at any weight above 0.";
    NOT_ADMITTED ["HTTP-4"] PROTOBUF
        "A producer MUST answer SSE unless `Accept` admits protobuf at a weight above 0.";
    NO_ACCEPT ["HTTP-4"] PROTOBUF
        "Protobuf is for clients that opt in, so SSE is the safe answer to a request with no `Accept`.";
    REFUSES ["HTTP-7" "INPUT-3"] SSE
        "Malformed or invalid input gets an error status and no stream.";
}

// The input.
rules! {
    UTF_8 ["HTTP-2"] SSE
        "The request is JSON in UTF-8, so text that is not ASCII is read as it was sent.";
    OPAQUE_IDS ["HTTP-2" "RUN-5" "EVT-4"] INPUT
        "Ids are any text, sent in UTF-8, and the run carries them back unchanged.";
    ESCAPES ["SSE-1" "RUN-5"] SSE
        "Each event is a JSON object, also when its text holds quotes, backslashes or line breaks.";
    WHOLE_BODY ["TRANS-1" "HTTP-2"] SSE
        "The input is the request's whole body, however many pieces it arrives in.";
    HISTORY ["INPUT-4"] INPUT
        "A producer MUST take `messages` as the whole conversation so far, whatever their roles.";
    NO_MESSAGES ["HTTP-7"] SSE
        "An input is refused with an error status, or else its run ends in the stream, if need be with RUN_ERROR.";
    OFFERED_TOOLS ["TRANS-2" "TOOL-7"] TOOLS
        "A producer that is offered a frontend tool finishes the run without waiting for its result.";
    TOOL_MESSAGE ["INPUT-4" "TOOL-7"] TOOLS
        "A frontend tool's result comes as a tool message in the next run's input, and the thread goes on.";
    PARTS ["INPUT-6"] INPUT
        "A message's content may be a list of parts, and a producer MUST NOT fail the run over a part that it cannot use.";
    FILE_HANDLE ["INPUT-6"] INPUT
        "A producer MUST NOT fail the run over a file handle that it cannot resolve.";
    STRIPS ["INPUT-3"] INPUT
        "A producer strips the members of the input that it does not know, at any depth, and runs.";
    STRIPS_PARTS ["INPUT-3"] PROCESSING
        "A content part of a type that the producer does not know is dropped, and does not make the input invalid.";
    OPTIONAL ["INPUT-4"] INPUT
        "`tools`, `context`, `state` and `forwardedProps` are optional, and absent means empty.";
    NO_VERSION ["VER-1"] VERSIONING
        "An input with no `protocolVersion` is valid, and comes from a client that is older than 1.0.";
    ANY_VERSION ["VER-3"] VERSIONING
        "A producer that cannot interpret the client's version goes on, as for a newer one.";
    NEWER_MINOR ["VER-2" "VER-4"] VERSIONING
        "A producer MUST serve a client that declares a newer minor version, and answer with its own.";
}

// Any stream.
rules! {
    VALID ["PROC-7" "RUN-1" "RUN-2" "RUN-3" "RUN-4" "STREAM-1" "TOOL-5"] LIFECYCLE
        "Events fit the schema, and come in an order that the protocol allows.";
    SCHEMA ["PROC-7"] PROCESSING
        "An event has each member that the schema requires, and only values that the schema allows.";
    FIRST_EVENT ["RUN-1"] LIFECYCLE
        "A stream MUST begin with RUN_STARTED or RUN_ERROR.";
    ONE_RUN ["RUN-2"] LIFECYCLE
        "A producer MUST close a run before it opens the next.";
    AFTER_RUN ["RUN-3"] LIFECYCLE
        "Only RUN_STARTED, or one RUN_ERROR after RUN_FINISHED, may follow the end of a run.";
    ALL_CLOSED ["RUN-4"] LIFECYCLE
        "Every message, tool call, reasoning span, step and subagent is closed before RUN_FINISHED.";
    OPEN_ITEMS ["STREAM-1"] STREAMING
        "A producer MUST NOT open an id that is open, or continue or end one that is not.";
    RESULT_CONTENT ["TOOL-5"] TOOLS
        "A tool's result MUST be a string or a list of content parts, so structured data is sent as text.";
    DEFINED ["PROC-10" "EVT-3"] VERSIONING
        "A producer emits only what the schema defines, and no null for an absent member.";
    ONLY_SCHEMA ["PROC-10"] VERSIONING
        "A producer emits only the events, members and values that the schema defines.";
    NO_NULLS ["EVT-3"] BASIC
        "An optional member that has no value MUST be left out, and not sent as null.";
    VERSION ["VER-2"] VERSIONING
        "A producer of 1.0 MUST declare its `protocolVersion`, as MAJOR.MINOR, on RUN_STARTED.";
    IDS ["RUN-5" "EVT-4"] INPUT
        "Each run has the input's `threadId` and one `runId` of its own at both ends, and the last has the input's.";
    INPUT_IDS ["RUN-5"] INPUT
        "Each run has the input's `threadId` and the same `runId` at both ends, and the last has the input's.";
    OWN_EVENTS ["RUN-5" "TRANS-1"] INPUT
        "A response carries the ids and the events of its own run, also while another thread has one.";
    NEW_RUN_ID ["EVT-4"] BASIC
        "A `runId` MUST NOT be used for another run on the same thread.";
    TERMINAL ["EVT-1" "HTTP-7" "TRANS-1"] LIFECYCLE
        "A run ends with RUN_FINISHED or, if it fails, with RUN_ERROR.";
}

// The families of events.
rules! {
    STEPS ["RUN-12"] LIFECYCLE
        "A producer MUST NOT open a step whose name is open, or finish one that is not.";
    CHUNKS ["CHUNK-2" "CHUNK-4" "CHUNK-5" "CHUNK-9"] STREAMING
        "A first chunk names its item, later ones agree with it, and no item mixes chunks with explicit events.";
    FIRST_CHUNK ["CHUNK-2"] STREAMING
        "An item's first chunk MUST carry its id, and a tool call's its name too.";
    WHOSE_CHUNK ["CHUNK-4"] STREAMING
        "A producer that runs subagents in parallel MUST say whose item a chunk continues.";
    SAME_CHUNKS ["CHUNK-5"] STREAMING
        "A chunk may repeat a member of its item's first chunk, but only with the same value.";
    ONE_FORM ["CHUNK-9"] STREAMING
        "A producer MUST NOT mix chunks and explicit events in one item.";
    SUBAGENTS ["SUB-1" "SUB-2" "SUB-3" "SUB-4" "SUB-5" "SUB-9" "ACT-3"] SUBAGENTS
        "A subagent is announced once, before its events, and what it opens stays its own.";
    ANNOUNCED_FIRST ["SUB-2"] SUBAGENTS
        "A producer that announces a subagent MUST do so before any event of that subagent.";
    ANNOUNCED_ONCE ["SUB-1" "SUB-3"] SUBAGENTS
        "A producer MUST NOT use one `subagentRunId` for two invocations in a run.";
    ANNOUNCED ["SUB-3"] SUBAGENTS
        "Only a subagent that was announced can be a parent, and only an active one can be closed.";
    SAME_OWNER ["SUB-4"] SUBAGENTS
        "An event that continues an item MUST agree about that item's owner.";
    CALL_OWNER ["SUB-5"] SUBAGENTS
        "A producer MUST NOT give a tool call another owner than its parent message has.";
    SUSPENDED ["SUB-9"] SUBAGENTS
        "A producer MUST NOT attach interrupt ids to a subagent's success outcome.";
    ACTIVITY_OWNER ["ACT-3"] ACTIVITY
        "A snapshot with `replace: false` MUST agree about the owner of the activity that exists.";
    REOPENED_TEXT ["TEXT-2"] TEXT
        "A start that reopens a message MUST have the same role and name.";
    REOPENED_CALL ["TOOL-3"] TOOLS
        "A start that reopens a tool call MUST have the same name and parent.";
    FRONTEND_CALLS ["TOOL-7"] TOOLS
        "A producer MUST NOT answer a call of a frontend tool, or report the run as interrupted for it.";
    PENDING_CALLS ["TOOL-8"] TOOLS
        "`pendingToolCallIds`, if it is sent, MUST be exactly the run's unanswered calls, in order.";
    CALL_IDS [] BASIC
        "A `toolCallId` ties a result or an interrupt to its call, which an assistant message carries.";
    DELTAS [] STREAMING
        "A delta is the next piece of its item, and the deltas join to form the whole.";
    INTERRUPTS ["INT-1" "PASS-1"] RESUME
        "A run that stops to ask ends with the outcome `interrupt`, with at least one interrupt and unique ids.";
    INTERRUPT_OUTCOME ["INT-1"] RESUME
        "A run that stops to ask has the outcome `interrupt` with at least one interrupt, whose ids MUST be unique.";
    USAGE ["RUN-13" "RUN-14"] LIFECYCLE
        "Counts of tokens add up, and one that is not known is left out.";
    TOTALS ["RUN-13"] LIFECYCLE
        "Usage has one entry per provider and model, whose total is input plus output, and those include cached and reasoning tokens.";
    NO_ZEROS ["RUN-14"] LIFECYCLE
        "A producer MUST NOT send a zero for a count of tokens that it does not know.";
    STATE ["STATE-2"] INPUT
        "A state delta MUST apply to the input's state, as later snapshots and deltas have left it.";
    ACTIVITY ["ACT-4"] ACTIVITY
        "A producer MUST NOT patch an activity before its snapshot, and each patch applies and leaves an object.";
    NO_REPEATS ["RUN-7"] LIFECYCLE
        "History that the input holds MUST be restated as a snapshot, since streaming it again appends to it.";
    UNIQUE_IDS ["EVT-4"] BASIC
        "A `messageId` MUST be unique within its thread, and a `toolCallId` names one call.";
    WHOLE_SNAPSHOT [] SNAPSHOTS
        "A snapshot carries the whole value, so a client removes the messages that it lacks.";
    RESERVED_KEY ["META-4"] METADATA
        "The metadata key `ag-ui` is reserved for the protocol.";
    TIMESTAMPS [] BASIC
        "By convention a timestamp counts milliseconds since 1970.";
}

/// The rule that a consumer's pipeline rejected a stream for, and its family if that has a check.
pub fn of_error(error: &Error) -> (Rule, Option<Topic>) {
    let (event, path) = (error.event_type().unwrap_or_default(), error.path());
    match error.kind() {
        ErrorKind::Violation(violation) => of_violation(violation, event),
        ErrorKind::InvalidValue { found, .. } if found == "null" && error.is_repairable() => {
            (NO_NULLS, None)
        }
        ErrorKind::InvalidValue { .. } if event == "TOOL_CALL_RESULT" && path == "/content" => {
            (RESULT_CONTENT, None)
        }
        _ if event == "RUN_FINISHED" && path == "/outcome/interrupts" => {
            (INTERRUPT_OUTCOME, Some(Topic::Interrupts))
        }
        _ => (SCHEMA, None),
    }
}

fn of_violation(violation: &Violation, event: &str) -> (Rule, Option<Topic>) {
    let (chunks, subagents) = (Some(Topic::Chunks), Some(Topic::Subagents));
    match violation {
        Violation::BeforeRun => (FIRST_EVENT, None),
        Violation::RunInsideRun { .. } => (ONE_RUN, None),
        Violation::AfterRun => (AFTER_RUN, None),
        Violation::StillOpen { .. } => (ALL_CLOSED, None),
        Violation::AlreadyOpen { entity, .. } | Violation::NotOpen { entity, .. } => {
            match entity.kind() {
                EntityKind::Step => (STEPS, Some(Topic::Steps)),
                EntityKind::Subagent => (ANNOUNCED, subagents),
                _ => (OPEN_ITEMS, None),
            }
        }
        Violation::WrongOwner { entity, .. } => match entity.kind() {
            EntityKind::Message if event.starts_with("TOOL_CALL_") => (CALL_OWNER, subagents),
            _ => (SAME_OWNER, subagents),
        },
        Violation::SubagentRestarted { .. } => (ANNOUNCED_ONCE, subagents),
        Violation::UnknownParent { .. } => (ANNOUNCED, subagents),
        Violation::IncompleteFirstChunk { .. } => (FIRST_CHUNK, chunks),
        Violation::AmbiguousChunk => (WHOSE_CHUNK, chunks),
        Violation::ConflictingChunk { .. } => (SAME_CHUNKS, chunks),
        Violation::MixedForms { .. } => (ONE_FORM, chunks),
        _ => (VALID, None),
    }
}

/// The rule behind something that a consumer reads past, or `None` if it breaks none.
pub fn of_warning(warning: &Warning) -> Option<(Rule, Topic)> {
    Some(match (warning.kind(), warning.path()) {
        (WarningKind::CarriageReturn | WarningKind::IgnoredLine, _) => {
            (SSE_FRAMING, Topic::Framing)
        }
        (WarningKind::OtherRunId { .. }, _) => (INPUT_IDS, Topic::Ids),
        (WarningKind::UnreadableVersion { .. }, _) => (VERSION, Topic::Version),
        (WarningKind::LoneSurrogate, _) => (DELTAS, Topic::Deltas),
        (
            WarningKind::NewerVersion { .. }
            | WarningKind::RoundedInteger
            | WarningKind::LargeEvent,
            _,
        ) => return None,
        (WarningKind::NullOptional, _) => (NO_NULLS, Topic::Defined),
        (WarningKind::UnknownMember { member, .. }, _) if member.as_str() == NEWER_MEMBER => {
            (STRIPS, Topic::Defined)
        }
        (WarningKind::UnknownValue { value, .. }, _) if value.as_str() == NEWER_PART => {
            (STRIPS_PARTS, Topic::Defined)
        }
        (WarningKind::UnknownMember { .. }, "/outcome/interruptIds") => (SUSPENDED, Topic::Defined),
        (WarningKind::UnknownMember { .. }, "/outcome/interrupts") => {
            (INTERRUPT_OUTCOME, Topic::Defined)
        }
        _ => (ONLY_SCHEMA, Topic::Defined),
    })
}
