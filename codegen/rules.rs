//! Every place where the wire or the Rust API is not simply the schema.

/// The union that a frame holds.
pub const EVENT: &str = "Event";

/// Members that an event inherits from this definition travel in a nested message.
pub const BASE_EVENT: &str = "BaseEvent";

/// The only kind of list that the transcoder takes.
pub const PATCH_OPERATION: &str = "JsonPatchOperation";

/// How a tagged union travels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UnionStyle {
    /// A protobuf `oneof` of this name, with one message for each variant.
    Oneof(&'static str),
    /// One message with the fields of every variant. The tag is a string.
    Merged,
    /// The same, with the tag as a protobuf enum of this name.
    MergedByEnum(&'static str),
    /// No message: the tag and the variants' members become fields of the parent.
    Flattened,
}

pub fn union_style(union: &str) -> Option<UnionStyle> {
    Some(match union {
        EVENT => UnionStyle::Oneof("event"),
        "ContentPart" => UnionStyle::Oneof("part"),
        "PartSource" => UnionStyle::Oneof("source"),
        "Message" => UnionStyle::Merged,
        PATCH_OPERATION => UnionStyle::MergedByEnum("JsonPatchOperationType"),
        "RunFinishedOutcome" | "SubagentFinishedOutcome" => UnionStyle::Flattened,
        _ => return None,
    })
}

/// The wire format is older than the schema, and keeps its own names for these.
pub fn message_name(definition: &str) -> &str {
    match definition {
        "TokenUsage" => "Usage",
        "FunctionCall" => "ToolCall.Function",
        "ContentPart" => "InputContent",
        "TextPart" => "TextInputPart",
        "ImagePart" => "ImageInputPart",
        "AudioPart" => "AudioInputPart",
        "VideoPart" => "VideoInputPart",
        "DocumentPart" => "DocumentInputPart",
        "PartSource" => "InputContentSource",
        "DataSource" => "InputContentDataSource",
        "UrlSource" => "InputContentUrlSource",
        "FileSource" => "InputContentFileSource",
        same => same,
    }
}

/// Content is split by its JSON type. Text keeps the member's name, and this is added for parts.
pub const PARTS_SUFFIX: &str = "_parts";

/// The field for a member whose type differs from its namesake's in the other merged variants.
pub fn field_name(record: &str, member: &str) -> Option<&'static str> {
    (record == "ActivityMessage" && member == "content").then_some("activity_content")
}

/// Objects travel as `Struct`, except in this record, where they travel as `Value`.
pub fn objects_travel_as_values(record: &str) -> bool {
    record == "Interrupt"
}

/// An empty list writes nothing. An optional one decodes as absent, except in this record.
pub fn optional_lists_decode_as_empty(record: &str) -> bool {
    record == "RunAgentInput"
}

/// The protobuf package of every message.
pub const PACKAGE: &str = "ag_ui";

/// Where C# code that is generated from the `.proto` files lives, as with upstream's files.
pub const CSHARP_NAMESPACE: &str = "AGUI.ProtocolBuffers";

/// The `.proto` files, each importing only those before it.
pub const FILES: [&str; 3] = ["patch.proto", "types.proto", "events.proto"];

pub fn file_of(type_name: &str) -> &'static str {
    if type_name.starts_with("JsonPatch") {
        FILES[0]
    } else if type_name.contains(EVENT) {
        FILES[2]
    } else {
        FILES[1]
    }
}
