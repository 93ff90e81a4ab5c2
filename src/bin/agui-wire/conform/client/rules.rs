//! What the specification asks of a consumer. A sentence has a keyword only if its page has.

use crate::conform::suite::rules;

rules! {
    POSTS_INPUT ["HTTP-2"] SSE
        "A client posts one valid `RunAgentInput`, in UTF-8 and as `application/json`.";
    ACCEPTS_SSE ["HTTP-3"] SSE
        "A client lists `text/event-stream` in `Accept`, and adds protobuf if it reads that.";
    DECLARES_VERSION ["VER-1"] VERSIONING
        "A consumer MUST declare its `protocolVersion`, as MAJOR.MINOR, on the input.";
    OMITS_NULLS ["EVT-3"] BASIC
        "An optional field that has no value MUST be left out, and not sent as null.";
    CLEANS_INPUT ["INPUT-1" "INPUT-2"] PROCESSING
        "A consumer MUST remove from its input what the protocol does not define there.";

    READS_SSE ["HTTP-1" "EVT-1"] TRANSPORTS
        "A client MUST support SSE, which is a stream however HTTP splits or batches it.";
    READS_FRAMES ["FRAME-2"] PROTOBUF
        "A consumer MUST read frames that are split across chunks, and many in one chunk.";
    ADMITS_WHAT_IT_READS ["HTTP-3" "HTTP-6"] PROTOBUF
        "A client that cannot read protobuf MUST NOT admit it in `Accept`, even by a wildcard.";
    SSE_DATA ["SSE-2"] SSE
        "The `data` lines of an SSE event are joined as SSE specifies, and hold one JSON event.";
    SSE_FIELDS ["SSE-2"] SSE
        "A consumer MUST tolerate comments, and ignore every field but `data`.";
    SILENCE ["SSE-3"] SSE
        "Keep-alives are optional, so a stream is silent for as long as its agent thinks.";
    BY_TYPE ["HTTP-6"] PROTOBUF
        "A client chooses its parser by `Content-Type`, and MUST always be ready for SSE.";
    GZIP [] TRANSPORTS
        "Every event arrives in order, also in a content coding that the client admits.";
    STREAMS ["TRANS-3"] TRUNCATION
        "Events are delivered as they arrive, and those before a break remain delivered.";
    TRUNCATED ["TRANS-3" "HTTP-8" "TRANS-5"] TRUNCATION
        "A stream with no terminal event MUST NOT count as a success, and a retry is a new run.";
    CUT_FRAME ["TRANS-3" "FRAME-3"] TRUNCATION
        "A body that ends inside a frame is truncated, and MUST NOT count as a success.";
    UNDECODABLE ["FRAME-3"] PROTOBUF
        "A frame that does not decode is fatal to the stream.";
    STATUS ["HTTP-7"] SSE
        "An error status means that no run started.";

    EVERY_EVENT ["EVT-1"] EVENTS
        "A consumer MUST accept all 31 events, also of a family that it has no use for.";
    OPEN_DATA ["PROC-8"] PROCESSING
        "What the schema leaves open MUST be preserved.";
    NULL_DATA ["EVT-3" "META-1"] BASIC
        "A null in a required payload or inside open data is data, and MUST be preserved.";
    ABSENT ["EVT-3"] BASIC
        "An optional field that was not sent has no value.";
    USAGE ["RUN-14" "EVT-1"] LIFECYCLE
        "RUN_FINISHED has its result and usage, and an absent count MUST NOT be read as zero.";
    BY_ARRIVAL ["EVT-2"] BASIC
        "A consumer MUST NOT order events by `timestamp`, or act on `rawEvent`.";
    OPAQUE_IDS ["EVT-4"] BASIC
        "Ids are opaque strings, and a consumer MUST NOT parse them.";
    RAW ["PASS-2"] PASSTHROUGH
        "A consumer MUST NOT let RAW open, close or amend anything.";
    CUSTOM ["PASS-2" "EVT-1"] PASSTHROUGH
        "CUSTOM is legal traffic, and one with an unknown name MUST NOT do anything to the run.";

    NEWER_VERSION ["VER-3"] VERSIONING
        "A consumer goes on if the producer's version is newer, unreadable or absent.";
    NEWER_EVENT ["PROC-3" "FRAME-4"] PROCESSING
        "A consumer MUST drop an event of an unknown type, and go on.";
    NEWER_FIELD ["PROC-4"] PROCESSING
        "A consumer MUST strip unknown members at any depth, and go on.";
    NEWER_VARIANT ["PROC-5" "PROC-6"] PROCESSING
        "A consumer MUST strip an unknown member of a union, with whatever requires it, and go on.";
    NEWER_OUTCOME ["RUN-8" "FRAME-5"] LIFECYCLE
        "An unknown outcome is stripped, and the run then counts as a success.";
    NEWER_OPERATION ["STATE-4"] SNAPSHOTS
        "An operation with an unknown `op` is dropped from its patch, and the run goes on.";
    RETIRED ["COMPAT-1" "COMPAT-5"] VERSIONING
        "A consumer SHOULD translate a retired shape, such as a null that older producers send.";
    MALFORMED ["PROC-7"] PROCESSING
        "A known field that does not fit the schema MUST be fatal, and not be repaired or ignored.";
    NULL_METADATA ["META-1"] METADATA
        "`metadata` MUST NOT be null, so an event with that is malformed.";
    MALFORMED_PATCH ["STATE-4"] SNAPSHOTS
        "A patch operation that lacks a required member is fatal.";

    FIRST_EVENT ["RUN-1"] LIFECYCLE
        "A stream begins with RUN_STARTED or RUN_ERROR, and a consumer MUST reject any other.";
    NESTED_RUN ["RUN-2"] LIFECYCLE
        "A run MUST be closed before the next starts, and a nested RUN_STARTED is fatal.";
    AFTER_END ["RUN-3"] LIFECYCLE
        "After a run's end a consumer MUST reject all but RUN_STARTED, or a first RUN_ERROR.";
    ALL_CLOSED ["RUN-4"] LIFECYCLE
        "Anything that is still open at RUN_FINISHED is fatal.";
    SEVERAL_RUNS ["RUN-6" "RUN-3"] LIFECYCLE
        "A stream MAY carry several runs. Each starts with nothing open, and keeps messages and state.";
    RUN_ERROR ["RUN-9" "HTTP-8"] LIFECYCLE
        "A consumer MUST surface RUN_ERROR, even after RUN_FINISHED, and the events before it stand.";
    OUTCOME ["RUN-11" "EVT-1"] LIFECYCLE
        "The outcome tells a completed run from one that was interrupted or cancelled.";
    STEPS ["RUN-12"] LIFECYCLE
        "Steps are paired by name and MAY overlap, and an unbalanced one is fatal.";

    OPEN_ITEMS ["STREAM-1"] STREAMING
        "An open item MUST NOT be opened again, nor another be continued or ended. That is fatal.";
    DELTAS ["STREAM-2"] STREAMING
        "An item's value is its deltas, joined in the order of their arrival.";
    INTERLEAVED ["STREAM-2" "STREAM-1"] STREAMING
        "Items are independent and MAY interleave, each matched by its own id.";
    REASONING_ORDER ["REASON-1" "STREAM-1"] REASONING
        "A consumer MUST check reasoning spans and messages for order, each against its own open set.";
    REOPENED_MESSAGE ["TEXT-2"] TEXT
        "A producer MAY reopen a closed message, whose text then grows.";
    REOPENED_CALL ["TOOL-3"] TOOLS
        "A producer MAY reopen a closed call, whose arguments then grow.";
    ARGUMENTS ["TOOL-2"] TOOLS
        "Arguments are text, and text that is not JSON is no violation.";
    RESULT ["TOOL-4"] TOOLS
        "TOOL_CALL_RESULT is a tool message in its own right, and does not reopen its call.";
    UNKNOWN_ENTITY ["REASON-3"] REASONING
        "An encrypted value for an unknown entity MUST NOT fail the run.";
    UNKNOWN_ACTIVITY ["ACT-6"] ACTIVITY
        "A delta for what is no activity message is skipped, and MUST NOT fail the run.";

    EXPANDS ["CHUNK-1" "CHUNK-10"] STREAMING
        "A consumer MUST expand chunks to start, content and end events.";
    FIRST_CHUNK ["CHUNK-2"] STREAMING
        "A consumer MUST reject a first chunk that lacks its id, or its tool's name.";
    LANES ["CHUNK-3" "CHUNK-4"] STREAMING
        "A chunk continues the item in its owner's lane, and MUST be rejected if that is ambiguous.";
    REPEATS ["CHUNK-5"] STREAMING
        "A chunk MAY repeat a field of its opener, and a consumer MUST reject another value.";
    CHUNK_ENDS ["CHUNK-6" "CHUNK-7"] STREAMING
        "A chunked item ends just before another event in its lane, or one that is the whole run's.";
    CHUNK_GOES_ON ["CHUNK-8"] STREAMING
        "RAW, activity, an encrypted value and SUBAGENT_STARTED end no chunked item.";
    UNMIXED ["CHUNK-9"] STREAMING
        "An explicit event MUST NOT continue a chunked item. It ends it, and is then out of order.";
    CHUNK_METADATA ["CHUNK-10" "CHUNK-11"] STREAMING
        "A chunk's metadata reaches its item, even if the chunk has no delta.";

    UNANNOUNCED ["SUB-2"] SUBAGENTS
        "A consumer MUST accept a `subagentRunId` that was never announced.";
    INVOCATIONS ["SUB-3"] SUBAGENTS
        "SUBAGENT_FINISHED closes an invocation that SUBAGENT_STARTED has announced.";
    OWNERS ["SUB-4" "SUB-6"] SUBAGENTS
        "A consumer MUST reject a tag that differs from the item's owner, and accept an untagged event.";
    CALL_OWNER ["SUB-5"] SUBAGENTS
        "A tool call MUST NOT have another owner than its message, and a conflict is fatal.";
    PARALLEL ["SUB-7" "RUN-12"] SUBAGENTS
        "Each invocation has its own items and steps, and its end MUST NOT close another's.";
    SHARED_STATE ["SUB-8"] SUBAGENTS
        "A consumer MUST apply a subagent's state events to the run's one state.";

    TEXT_MESSAGE ["TEXT-1"] TEXT
        "A text message has its deltas, name and role, which is `assistant` if absent.";
    CALL_IN_MESSAGE ["TOOL-1"] TOOLS
        "`parentMessageId` attaches a call to the assistant message that it names.";
    REASONING_MESSAGE ["REASON-1"] REASONING
        "REASONING_MESSAGE_START opens a reasoning message, and a span opens none.";
    ENCRYPTED ["REASON-2"] REASONING
        "A consumer MUST store an encrypted value with the message or call that it names.";
    MERGES ["META-2" "META-3"] METADATA
        "A consumer MUST merge metadata by top-level key, into the message or call that it builds.";
    ACTIVITY_SNAPSHOT ["ACT-1" "ACT-2" "ACT-3"] ACTIVITY
        "A snapshot creates an activity message, or replaces it unless `replace` is false.";
    ACTIVITY_DELTA ["ACT-5"] ACTIVITY
        "A delta patches an activity's content, and replaces its type.";
    REPLACES_STATE ["STATE-1"] STATE
        "A consumer MUST replace its state with a snapshot, whatever JSON that is.";
    BASELINE ["STATE-2"] STATE
        "A run's first delta applies to the state of its input.";
    PATCHES ["STATE-3"] SNAPSHOTS
        "A delta is a JSON Patch, applied in order as RFC 6902 says.";
    ATOMIC ["STATE-3"] SNAPSHOTS
        "A consumer MUST NOT keep any part of a patch that fails to apply.";
    RECONCILES ["STATE-6"] STATE
        "A snapshot replaces known messages where they stand, appends new ones and drops the rest.";
    SPARES ["STATE-7"] STATE
        "Activity and reasoning messages outlast a snapshot, unless it has one of their role.";
}
