//! The protocol's structure as static tables, and the check of open JSON against them.
//!
//! The program and the tests read these tables. They are not part of the stable API.

mod conform;
pub mod descriptors;
mod hints;
pub mod shapes;
mod walk;

pub(crate) use conform::{conform, is_pointer};
pub(crate) use hints::snake_case;
pub(crate) use hints::unknown_member as unknown_member_hint;
pub(crate) use walk::visit_records;

use crate::Json;

/// What a JSON value may be.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Text,
    /// A JSON Pointer.
    Pointer,
    Bool,
    /// An integer that a double holds exactly.
    Integer {
        signed: bool,
    },
    Any {
        nullable: bool,
    },
    /// An object with any members.
    Object,
    Const(&'static str),
    Enum(&'static [&'static str]),
    Record(&'static Record),
    Union(&'static Union),
    List {
        item: &'static Shape,
        non_empty: bool,
    },
    /// Text, or a list of these parts.
    Content(&'static Shape),
}

#[derive(Debug)]
pub struct Record {
    pub name: &'static str,
    pub members: &'static [Member],
    /// Whether it may have other members too.
    pub open: bool,
}

#[derive(Debug)]
pub struct Member {
    pub name: &'static str,
    pub shape: Shape,
    pub required: bool,
}

#[derive(Debug)]
pub struct Union {
    pub name: &'static str,
    /// The member that tells the variants apart.
    pub tag: &'static str,
    pub variants: &'static [(&'static str, &'static Record)],
}

impl Record {
    pub fn member(&self, name: &str) -> Option<&'static Member> {
        self.members.iter().find(|member| member.name == name)
    }
}

impl Union {
    /// The tag and the record of the variant with this tag.
    pub fn variant(&self, tag: &str) -> Option<(&'static str, &'static Record)> {
        self.variants
            .iter()
            .copied()
            .find(|(known, _)| *known == tag)
    }

    /// The variant that `json` claims to be.
    pub fn variant_of(&self, json: &Json) -> Option<(&'static str, &'static Record)> {
        self.variant(json.get(self.tag)?.as_str()?)
    }
}
