//! The subset of JSON Schema that AG-UI uses.

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;

/// One schema node. Any other keyword is an error, so no constraint is ignored by accident.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Node {
    #[serde(rename = "$defs")]
    pub definitions: IndexMap<String, Node>,
    #[serde(rename = "$ref")]
    reference: Option<String>,
    pub description: String,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    #[serde(rename = "const")]
    pub constant: Option<String>,
    #[serde(rename = "enum")]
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

    #[serde(rename = "$schema")]
    _dialect: IgnoredAny,
    #[serde(rename = "$id")]
    _id: IgnoredAny,
    #[serde(rename = "$anchor")]
    _anchor: IgnoredAny,
    #[serde(rename = "$comment")]
    _comment: IgnoredAny,
    #[serde(rename = "title")]
    _title: IgnoredAny,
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
