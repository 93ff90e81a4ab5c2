//! States the layout as protobuf descriptors, the form in which prost-build takes its input.
//!
//! They are what a protobuf compiler makes of the files that [`proto`] prints, so a build needs no
//! compiler. `tests/generator` compares the two.

use heck::ToLowerCamelCase;
use prost_types::descriptor_proto::ReservedRange;
use prost_types::enum_descriptor_proto::EnumReservedRange;
use prost_types::field_descriptor_proto::{Label as Cardinality, Type};
use prost_types::source_code_info::Location;
use prost_types::{
    DescriptorProto, EnumDescriptorProto, EnumValueDescriptorProto, FieldDescriptorProto,
    FileDescriptorProto, FileOptions, OneofDescriptorProto, SourceCodeInfo,
};

use super::layout::{Field, Kind, Label, Layout, Message};
use super::numbers::Numbers;
use super::{proto, rules};

// A comment is attached by a path of field numbers from `descriptor.proto`, each with an index.
const FILE_MESSAGE: i32 = 4;
const FILE_ENUM: i32 = 5;
const MESSAGE_FIELD: i32 = 2;
const MESSAGE_NESTED: i32 = 3;
const MESSAGE_ONEOF: i32 = 8;
const ENUM_VALUE: i32 = 2;

/// The descriptor of each `.proto` file, with its comments.
pub fn files(layout: &Layout, numbers: &Numbers) -> Vec<FileDescriptorProto> {
    let describe = |name| {
        let builder = Builder {
            layout,
            numbers,
            locations: Vec::new(),
        };
        builder.file(name)
    };
    rules::FILES.map(describe).into()
}

struct Builder<'b> {
    layout: &'b Layout,
    numbers: &'b Numbers,
    locations: Vec<Location>,
}

impl Builder<'_> {
    fn file(mut self, name: &str) -> FileDescriptorProto {
        let layout = self.layout;
        let message_type = (proto::messages(layout, name).zip(0..))
            .map(|(message, index)| self.message(message, &[FILE_MESSAGE, index]))
            .collect();
        let enum_type = (proto::enums(layout, name).zip(0..))
            .map(|((name, values), index)| self.enumeration(name, values, &[FILE_ENUM, index]))
            .collect();
        FileDescriptorProto {
            name: Some(name.into()),
            package: Some(rules::PACKAGE.into()),
            dependency: proto::imports(layout, name).map(Into::into).collect(),
            message_type,
            enum_type,
            options: Some(FileOptions {
                csharp_namespace: Some(rules::CSHARP_NAMESPACE.into()),
                ..Default::default()
            }),
            source_code_info: Some(SourceCodeInfo {
                location: self.locations,
            }),
            syntax: Some("proto3".into()),
            ..Default::default()
        }
    }

    fn message(&mut self, message: &Message, path: &[i32]) -> DescriptorProto {
        let child = |list, index| [path, &[list, index]].concat();
        self.comment(path.into(), &message.doc);
        let mut descriptor = DescriptorProto {
            name: Some(proto::own_name(message).into()),
            ..Default::default()
        };
        for (nested, index) in proto::nested(self.layout, message).zip(0..) {
            let nested = self.message(nested, &child(MESSAGE_NESTED, index));
            descriptor.nested_type.push(nested);
        }
        let oneof = |name: String| OneofDescriptorProto {
            name: Some(name),
            options: None,
        };
        if let Some(name) = message.oneof {
            self.comment(child(MESSAGE_ONEOF, 0), "");
            descriptor.oneof_decl.push(oneof(name.into()));
        }
        for (field, index) in message.fields.iter().zip(0..) {
            self.comment(child(MESSAGE_FIELD, index), &field.doc);
            let mut oneof_index = message.oneof.map(|_| 0);
            // proto3 gives a field presence by putting it in a `oneof` of its own.
            if field.label == Label::Optional {
                oneof_index = Some(descriptor.oneof_decl.len() as i32);
                (descriptor.oneof_decl).push(oneof(format!("_{}", field.name)));
            }
            descriptor.field.push(describe_field(field, oneof_index));
        }
        let in_use = message.fields.iter().map(|field| field.name.as_str());
        for (name, number) in self.numbers.retired(&message.name, in_use) {
            descriptor.reserved_name.push(name.into());
            descriptor.reserved_range.push(ReservedRange {
                start: Some(number as i32),
                end: Some(number as i32 + 1),
            });
        }
        descriptor
    }

    fn enumeration(
        &mut self,
        name: &str,
        values: &[(String, u32)],
        path: &[i32],
    ) -> EnumDescriptorProto {
        self.comment(path.into(), "");
        let mut descriptor = EnumDescriptorProto {
            name: Some(name.into()),
            ..Default::default()
        };
        for ((name, number), index) in values.iter().zip(0..) {
            self.comment([path, &[ENUM_VALUE, index]].concat(), "");
            descriptor.value.push(EnumValueDescriptorProto {
                name: Some(name.clone()),
                number: Some(*number as i32),
                options: None,
            });
        }
        let in_use = values.iter().map(|(name, _)| name.as_str());
        for (name, number) in self.numbers.retired(name, in_use) {
            descriptor.reserved_name.push(name.into());
            // Unlike a message's range, an enum's includes its end.
            descriptor.reserved_range.push(EnumReservedRange {
                start: Some(number as i32),
                end: Some(number as i32),
            });
        }
        descriptor
    }

    /// prost-build wants a location for every declaration, even for one with no comment.
    fn comment(&mut self, path: Vec<i32>, doc: &str) {
        let lines = proto::comment_lines(doc).into_iter();
        self.locations.push(Location {
            path,
            leading_comments: lines.map(|line| line + "\n").reduce(|all, it| all + &it),
            ..Default::default()
        });
    }
}

fn describe_field(field: &Field, oneof_index: Option<i32>) -> FieldDescriptorProto {
    let ours = |name| Some(format!(".{}.{name}", rules::PACKAGE));
    let (kind, type_name) = match &field.kind {
        Kind::String => (Type::String, None),
        Kind::Bool => (Type::Bool, None),
        Kind::Int64 => (Type::Int64, None),
        Kind::Value => (Type::Message, Some(".google.protobuf.Value".into())),
        Kind::Struct => (Type::Message, Some(".google.protobuf.Struct".into())),
        Kind::Enum(name) => (Type::Enum, ours(name)),
        Kind::Message(name) => (Type::Message, ours(name)),
    };
    let cardinality = match field.label {
        Label::Plain | Label::Optional => Cardinality::Optional,
        Label::Repeated => Cardinality::Repeated,
    };
    FieldDescriptorProto {
        name: Some(field.name.clone()),
        json_name: Some(field.name.to_lower_camel_case()),
        number: Some(field.number as i32),
        label: Some(cardinality.into()),
        r#type: Some(kind.into()),
        type_name,
        oneof_index,
        proto3_optional: (field.label == Label::Optional).then_some(true),
        ..Default::default()
    }
}
