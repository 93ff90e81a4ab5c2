//! What a `time` request asks an adapter to time.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Task {
    /// JSON text to protobuf.
    Encode,
    /// Protobuf to JSON text.
    Decode,
    /// Protobuf to protobuf.
    Reencode,
    /// JSON text to the SDK's own types, and back to text.
    Roundtrip,
    /// JSON text to the SDK's own objects.
    ReadJson,
    /// The SDK's own objects, built before the clock starts, to JSON text.
    WriteJson,
    /// Protobuf to the SDK's own objects.
    ReadProtobuf,
    /// The SDK's own objects, built before the clock starts, to protobuf.
    WriteProtobuf,
}

impl Task {
    pub const ALL: [Self; 8] = [
        Self::Encode,
        Self::Decode,
        Self::Reencode,
        Self::Roundtrip,
        Self::ReadJson,
        Self::WriteJson,
        Self::ReadProtobuf,
        Self::WriteProtobuf,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Encode => "encode",
            Self::Decode => "decode",
            Self::Reencode => "reencode",
            Self::Roundtrip => "roundtrip",
            Self::ReadJson => "read-json",
            Self::WriteJson => "write-json",
            Self::ReadProtobuf => "read-protobuf",
            Self::WriteProtobuf => "write-protobuf",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|task| task.name() == name)
    }
}
