//! Where the open values are in a document whose type is not known yet, since its tag may come last.

use crate::schema::Shape;
use crate::value::Guide;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Within {
    Protocol,
    /// Text, a list of parts, or an activity's object of open values.
    Content,
    /// Text, or a patch, whose operations may have any other members.
    Patch,
    Open,
}

impl Within {
    #[inline(always)]
    pub(super) fn root_of(shape: Shape) -> Self {
        match shape {
            Shape::Record(record) if record.open => Self::Patch,
            Shape::Union(union) if union.variants[0].1.open => Self::Patch,
            _ => Self::Protocol,
        }
    }
}

impl Guide for Within {
    #[inline(always)]
    fn is_open(self) -> bool {
        self == Self::Open
    }

    #[inline(always)]
    fn member(self, key: &str) -> Self {
        match self {
            Self::Protocol => match key {
                "content" => Self::Content,
                "delta" | "patch" => Self::Patch,
                "custom" | "event" | "forwardedProps" | "metadata" | "parameters" | "payload"
                | "rawEvent" | "responseSchema" | "result" | "snapshot" | "state" | "value" => {
                    Self::Open
                }
                _ => Self::Protocol,
            },
            Self::Patch if matches!(key, "op" | "path") => Self::Protocol,
            _ => Self::Open,
        }
    }

    #[inline(always)]
    fn element(self) -> Self {
        match self {
            Self::Content => Self::Protocol,
            other => other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::{Record, shapes};

    fn assert_finds_open_values(shape: Shape, within: Within, path: &str) {
        let check_record = |record: &Record| {
            assert!(!record.open || within.member("other").is_open(), "{path}");
            for member in record.members {
                let path = format!("{path}/{}", member.name);
                assert_finds_open_values(member.shape, within.member(member.name), &path);
            }
        };
        match shape {
            Shape::Any { .. } => assert!(within.is_open(), "{path}"),
            Shape::Object => assert!(within.member("other").is_open(), "{path}"),
            Shape::Record(record) => check_record(record),
            Shape::Union(union) => union.variants.iter().for_each(|it| check_record(it.1)),
            Shape::List { item, .. } | Shape::Content(item) => {
                assert_finds_open_values(*item, within.element(), path);
            }
            _ => {}
        }
    }

    #[test]
    fn every_open_value_of_the_schema_is_found() {
        for shape in [
            Shape::Union(&shapes::EVENT),
            Shape::Union(&shapes::JSON_PATCH_OPERATION),
            Shape::Record(&shapes::ADD_OPERATION),
            Shape::Record(&shapes::RUN_AGENT_INPUT),
            Shape::Record(&shapes::AGENT_CAPABILITIES),
        ] {
            assert_finds_open_values(shape, Within::root_of(shape), "");
        }
    }
}
