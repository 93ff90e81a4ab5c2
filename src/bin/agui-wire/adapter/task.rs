//! What a `time` request asks an adapter to time.

use super::protocol::Operation;

/// Each variant's comment is its line in `bench --help`, and under the report.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Task {
    /// Objects, built before the clock starts, to protobuf
    WriteProtobuf,
    /// Protobuf to objects
    ReadProtobuf,
    /// Objects, built before the clock starts, to JSON text
    WriteJson,
    /// JSON text to objects
    ReadJson,
    /// JSON text to protobuf, which includes parsing the text
    Encode,
    /// Protobuf to JSON text, which includes writing the text
    Decode,
    /// JSON text to objects and back, which includes parsing the text
    Roundtrip,
    /// Protobuf to objects and back
    Reencode,
    /// A name that no adapter has, which shows whether one refuses the tasks that it lacks.
    #[value(skip)]
    Unknown,
}

impl Task {
    pub fn name(self) -> &'static str {
        match self {
            Self::WriteProtobuf => "write-protobuf",
            Self::ReadProtobuf => "read-protobuf",
            Self::WriteJson => "write-json",
            Self::ReadJson => "read-json",
            Self::Encode => "encode",
            Self::Decode => "decode",
            Self::Roundtrip => "roundtrip",
            Self::Reencode => "reencode",
            Self::Unknown => "no-such-task",
        }
    }

    /// Whether it starts or ends at the SDK's own objects, as an application does.
    pub fn is_on_objects(self) -> bool {
        matches!(
            self,
            Self::WriteProtobuf | Self::ReadProtobuf | Self::WriteJson | Self::ReadJson
        )
    }

    /// Whether its inputs are sent as JSON text, and not as hex.
    pub fn takes_json(self) -> bool {
        !matches!(self, Self::ReadProtobuf | Self::Decode | Self::Reencode)
    }

    /// Operations that run the task's code, so that any of them shows whether it is right.
    pub fn checked_by(self) -> &'static [Operation] {
        match self {
            Self::WriteProtobuf | Self::Encode => &[Operation::Encode],
            Self::ReadProtobuf => &[Operation::Decode, Operation::Reencode],
            Self::WriteJson | Self::ReadJson | Self::Roundtrip => &[Operation::Roundtrip],
            Self::Decode => &[Operation::Decode],
            Self::Reencode => &[Operation::Reencode],
            Self::Unknown => &[],
        }
    }
}
