//! What each field of a frame means, by the schema, down into open values. It reads what it can of
//! a frame that is broken or cut.

use agui_wire::schema::descriptors::{self, Enum, Kind, Label, Message};
use agui_wire::wire::{Broken, Field, Fields, Payload};

use crate::escape::quote;
use crate::screen::count;

/// What a field holds.
#[derive(Clone, Copy)]
pub enum Type {
    Text,
    Bool,
    Int64,
    Double,
    Null,
    Enum(&'static Enum),
    Message(&'static Message),
    Value,
    Struct,
    Entry,
    List,
    Unknown,
}

/// A field as the schema declares it.
#[derive(Clone, Copy)]
pub struct Meaning {
    pub name: &'static str,
    pub holds: Type,
    pub label: Label,
}

/// A field as it was written.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub field: Field<'a>,
    pub meaning: Meaning,
    /// How many of the bytes that it declares are not there.
    pub missing: usize,
}

/// The fields of one message. A field that runs past the end comes with the bytes that it has.
pub struct Parts<'a> {
    fields: Fields<'a>,
    bytes: &'a [u8],
    offset: usize,
    of: Type,
}

impl<'a> Parts<'a> {
    pub fn of_event(message: &'a [u8]) -> Self {
        Self::new(message, 0, Type::Message(&descriptors::EVENT))
    }

    fn new(bytes: &'a [u8], offset: usize, of: Type) -> Self {
        Self {
            fields: Fields::new(bytes, offset),
            bytes,
            offset,
            of,
        }
    }

    /// The type of the message.
    pub fn of(&self) -> Type {
        self.of
    }

    /// The length-delimited field at `broken`, if nothing is wrong with it but its length.
    fn overrun(&self, broken: Broken) -> Option<(Field<'a>, usize)> {
        let mut rest = &self.bytes[broken.offset - self.offset..];
        let is_delimited = rest.first()? & 7 == 2;
        prost::decode_length_delimiter(&mut rest).ok()?;
        let declared = prost::decode_length_delimiter(&mut rest).ok()?;
        let end = self.offset + self.bytes.len();
        let field = Field {
            number: broken.number.filter(|_| is_delimited)?,
            payload: Payload::Delimited(rest),
            start: broken.offset,
            payload_start: end - rest.len(),
            end,
        };
        Some((field, declared.checked_sub(rest.len())?))
    }
}

impl<'a> Iterator for Parts<'a> {
    type Item = Result<Part<'a>, Broken>;

    fn next(&mut self) -> Option<Self::Item> {
        let found = match self.fields.next()? {
            Ok(field) => Ok((field, 0)),
            Err(broken) => self.overrun(broken).ok_or(broken),
        };
        Some(found.map(|(field, missing)| Part {
            field,
            meaning: self.of.field(field.number),
            missing,
        }))
    }
}

impl<'a> Part<'a> {
    /// Its own fields, if it is a message.
    pub fn children(&self) -> Option<Parts<'a>> {
        let holds = self.meaning.holds;
        let bytes = self.bytes().filter(|_| holds.message_name().is_some())?;
        Some(Parts::new(bytes, self.field.payload_start, holds))
    }

    /// Its payload, if it is length-delimited.
    pub fn bytes(&self) -> Option<&'a [u8]> {
        match self.field.payload {
            Payload::Delimited(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// Whether it has the wire type that the schema gives it.
    pub fn fits(&self) -> bool {
        match (self.meaning.holds, self.field.payload) {
            (Type::Unknown, _) => true,
            (Type::Bool | Type::Int64 | Type::Null | Type::Enum(_), payload) => {
                matches!(payload, Payload::Varint(_))
            }
            (Type::Double, payload) => matches!(payload, Payload::Fixed64(_)),
            (_, payload) => matches!(payload, Payload::Delimited(_)),
        }
    }

    /// The key of a map entry.
    pub fn key(&self) -> &'a [u8] {
        let fields = self.children().into_iter().flatten().flatten();
        let key = fields.filter(|part| part.field.number == 1).last();
        key.and_then(|key| key.bytes()).unwrap_or_default()
    }

    /// Its value for people, with text cut after `room` characters.
    pub fn value(&self, room: usize) -> String {
        match (self.meaning.holds, self.field.payload) {
            (Type::Text, Payload::Delimited(bytes)) => {
                let start = &bytes[..bytes.len().min(room.saturating_mul(4).saturating_add(4))];
                quote(&String::from_utf8_lossy(start), room)
            }
            (Type::Bool, Payload::Varint(number)) => (number != 0).to_string(),
            (Type::Null, Payload::Varint(_)) => "null".into(),
            (Type::Int64, Payload::Varint(number)) => (number as i64).to_string(),
            (Type::Double, Payload::Fixed64(bits)) => {
                let text = format!("{:?}", f64::from_bits(bits));
                text.strip_suffix(".0").unwrap_or(&text).into()
            }
            (Type::Enum(values), Payload::Varint(number)) => {
                let name = values.name_of(number as i32).unwrap_or("unknown");
                format!("{name} ({})", number as i32)
            }
            (_, Payload::Delimited(bytes)) => count(bytes.len() + self.missing, "byte"),
            (_, Payload::Varint(number)) => format!("varint {number}"),
            (_, Payload::Fixed64(bits)) => format!("fixed64 {bits:#x}"),
            (_, Payload::Fixed32(bits)) => format!("fixed32 {bits:#x}"),
            (_, Payload::Group) => "a group".into(),
        }
    }
}

impl Type {
    /// Its name, if it is a message.
    pub fn message_name(self) -> Option<&'static str> {
        match self {
            Self::Message(message) => Some(message.name),
            Self::Value => Some("Value"),
            Self::Struct => Some("Struct"),
            Self::Entry => Some("Struct.FieldsEntry"),
            Self::List => Some("ListValue"),
            _ => None,
        }
    }

    fn field(self, number: u32) -> Meaning {
        if let Self::Message(message) = self
            && let Some(field) = message.field(number)
        {
            let (name, holds, label) = (field.name, field.kind.into(), field.label);
            return Meaning { name, holds, label };
        }
        let (name, holds, label) = match (self, number) {
            (Self::Value, 1) => ("null_value", Self::Null, Label::Optional),
            (Self::Value, 2) => ("number_value", Self::Double, Label::Optional),
            (Self::Value, 3) => ("string_value", Self::Text, Label::Optional),
            (Self::Value, 4) => ("bool_value", Self::Bool, Label::Optional),
            (Self::Value, 5) => ("struct_value", Self::Struct, Label::Optional),
            (Self::Value, 6) => ("list_value", Self::List, Label::Optional),
            (Self::Struct, 1) => ("fields", Self::Entry, Label::Repeated),
            (Self::Entry, 1) => ("key", Self::Text, Label::Plain),
            (Self::Entry, 2) => ("value", Self::Value, Label::Plain),
            (Self::List, 1) => ("values", Self::Value, Label::Repeated),
            _ => ("(unknown)", Self::Unknown, Label::Optional),
        };
        Meaning { name, holds, label }
    }
}

impl From<Kind> for Type {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::String => Self::Text,
            Kind::Bool => Self::Bool,
            Kind::Int64 => Self::Int64,
            Kind::Value => Self::Value,
            Kind::Struct => Self::Struct,
            Kind::Enum(values) => Self::Enum(values),
            Kind::Message(message) => Self::Message(message),
        }
    }
}
