//! The JSON form of the protocol's types.

mod build;
mod document;
mod guide;
mod scan;
mod serde;
mod tape;
mod write;

pub use document::Document;
pub(super) use generated::scan_line;
pub(super) use scan::Line;
pub(crate) use scan::{RETIRED_DELTA, Scan};
pub(crate) use serde::MessageTape;
pub(super) use write::Print;

mod generated {
    use std::borrow::Cow;

    use ::serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::build::{FromJson, FromObject, extra_members, take_member};
    use super::document::{Document, Sealed};
    use super::scan::{
        Line, RETIRED_DELTA, Scan, ScanMembers, scan_event, scan_into, scan_optional,
        scan_retired_delta, scan_variant,
    };
    use super::tape::{FromTape, find_tag, non_null};
    use super::write::{MemberSink, Members, Print};
    use crate::event::*;
    use crate::limits::Budget;
    use crate::schema::{Shape, shapes};
    use crate::value::text::{MemberId, Progress, Scanner, Step};
    use crate::value::{Json, Map, Object, Taped, Value};

    macro_rules! json_definition {
        ($name:ident, $shape:expr) => {
            impl Sealed for $name<'_> {
                fn shape() -> Shape {
                    $shape
                }
            }

            impl<'a> Document<'a> for $name<'a> {}

            impl<'de> Deserialize<'de> for $name<'_> {
                fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                    super::serde::deserialize(deserializer, Self::shape())
                }
            }
        };
    }

    macro_rules! json_keyword {
        ($name:ident) => {
            impl Print for $name {
                fn print(&self, out: &mut Vec<u8>) {
                    self.word().print(out);
                }
            }

            impl Scan<'_> for $name {
                fn scan(scanner: &mut Scanner<'_, '_>) -> Option<Self> {
                    Self::from_word(scanner.plain_string()?)
                }
            }

            impl FromTape for $name {
                #[inline]
                fn from_tape(value: Taped<'_>, _: &mut Budget) -> Option<Self> {
                    Self::from_word(value.as_str()?)
                }
            }

            impl FromJson for $name {
                fn from_conforming(json: Json) -> Option<Self> {
                    Self::from_word(json.as_str()?)
                }
            }

            impl Serialize for $name {
                fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                    serializer.serialize_str(self.word())
                }
            }

            impl<'de> Deserialize<'de> for $name {
                fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                    String::deserialize(deserializer)?
                        .parse()
                        .map_err(::serde::de::Error::custom)
                }
            }
        };
    }

    include!(concat!(env!("OUT_DIR"), "/json.rs"));
}
