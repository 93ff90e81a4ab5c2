//! The subset of JSON Schema that AG-UI uses.

use std::fmt;

use indexmap::IndexMap;
use serde::de::{Deserialize, Deserializer, Error, IgnoredAny, MapAccess, Visitor};

/// One schema node. Any other keyword is an error, so no constraint is ignored by accident.
#[derive(Debug, Default)]
pub struct Node {
    pub definitions: IndexMap<String, Node>,
    reference: Option<String>,
    pub description: String,
    pub kind: Option<String>,
    pub constant: Option<String>,
    pub values: Vec<String>,
    pub all_of: Vec<Node>,
    pub one_of: Vec<Node>,
    pub not: Option<Box<Node>>,
    pub properties: IndexMap<String, Node>,
    pub required: Vec<String>,
    pub additional_properties: Option<bool>,
    pub unevaluated_properties: Option<bool>,
    pub items: Option<Box<Node>>,
    pub min_items: usize,
    pub minimum: Option<i64>,
    pub maximum: Option<i64>,
    pub pattern: Option<String>,
    pub default: Option<serde_json::Value>,
    pub content_encoding: Option<String>,
}

impl Node {
    /// The name of the definition that this node refers to.
    pub fn target(&self) -> Option<&str> {
        let reference = self.reference.as_deref()?;
        Some(reference.strip_prefix("#/$defs/").unwrap_or(reference))
    }

    pub fn is(&self, kind: &str) -> bool {
        self.kind.as_deref() == Some(kind)
    }
}

// serde's derive macro would add an eighth to every user's first build.
impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Node {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a schema")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(keyword) = map.next_key::<String>()? {
            match keyword.as_str() {
                "$defs" => self.definitions = map.next_value()?,
                "$ref" => self.reference = map.next_value()?,
                "description" => self.description = map.next_value()?,
                "type" => self.kind = map.next_value()?,
                "const" => self.constant = map.next_value()?,
                "enum" => self.values = map.next_value()?,
                "allOf" => self.all_of = map.next_value()?,
                "oneOf" => self.one_of = map.next_value()?,
                "not" => self.not = map.next_value()?,
                "properties" => self.properties = map.next_value()?,
                "required" => self.required = map.next_value()?,
                "additionalProperties" => self.additional_properties = map.next_value()?,
                "unevaluatedProperties" => self.unevaluated_properties = map.next_value()?,
                "items" => self.items = map.next_value()?,
                "minItems" => self.min_items = map.next_value()?,
                "minimum" => self.minimum = map.next_value()?,
                "maximum" => self.maximum = map.next_value()?,
                "pattern" => self.pattern = map.next_value()?,
                "default" => self.default = map.next_value()?,
                "contentEncoding" => self.content_encoding = map.next_value()?,
                "$schema" | "$id" | "$anchor" | "$comment" | "title" => {
                    map.next_value::<IgnoredAny>()?;
                }
                other => return Err(Error::custom(format!("unsupported keyword `{other}`"))),
            }
        }
        Ok(self)
    }
}
