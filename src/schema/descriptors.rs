//! Each protobuf message and enum.

#[derive(Debug)]
pub struct Message {
    pub name: &'static str,
    /// Whether all its fields are the arms of one `oneof`.
    pub oneof: bool,
    /// In ascending order.
    pub fields: &'static [Field],
}

#[derive(Debug)]
pub struct Field {
    pub name: &'static str,
    pub number: u32,
    pub label: Label,
    pub kind: Kind,
    /// The keys that lead to it in the JSON form. None for an arm or the base event.
    pub path: &'static [&'static str],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label {
    /// No keyword. A scalar is left out when it is zero.
    Plain,
    Optional,
    Repeated,
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    String,
    Bool,
    Int64,
    Value,
    Struct,
    Enum(&'static Enum),
    Message(&'static Message),
}

#[derive(Debug)]
pub struct Enum {
    pub name: &'static str,
    pub values: &'static [(&'static str, i32)],
}

impl Message {
    pub fn field(&self, number: u32) -> Option<&'static Field> {
        self.fields.iter().find(|field| field.number == number)
    }
}

impl Enum {
    pub fn name_of(&self, number: i32) -> Option<&'static str> {
        let found = self.values.iter().find(|(_, known)| *known == number);
        found.map(|(name, _)| *name)
    }
}

include!(concat!(env!("OUT_DIR"), "/descriptors.rs"));
