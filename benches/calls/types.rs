//! The types that an application would derive for the workloads.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, PartialEq, Debug)]
#[serde(rename_all = "camelCase")]
pub struct Token {
    pub r#type: String,
    pub timestamp: i64,
    pub message_id: String,
    pub delta: String,
}

#[derive(Serialize, Deserialize, PartialEq, Debug)]
pub struct Snapshot {
    pub r#type: String,
    pub timestamp: i64,
    pub snapshot: State,
}

#[derive(Serialize, Deserialize, PartialEq, Debug)]
#[serde(rename_all = "camelCase")]
pub struct State {
    version: u32,
    filters: Filters,
    items: Vec<Item>,
    by_year: BTreeMap<String, u32>,
    series: Vec<f64>,
}

#[derive(Serialize, Deserialize, PartialEq, Debug)]
struct Filters {
    query: String,
    archived: bool,
}

#[derive(Serialize, Deserialize, PartialEq, Debug)]
struct Item {
    id: String,
    title: String,
    status: String,
    count: u32,
    price: f64,
    active: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    score: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tags: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<Owner>,
    #[serde(skip_serializing_if = "Option::is_none")]
    children: Option<Vec<Item>>,
}

#[derive(Serialize, Deserialize, PartialEq, Debug)]
struct Owner {
    name: String,
    email: String,
    location: Location,
}

#[derive(Serialize, Deserialize, PartialEq, Debug)]
struct Location {
    lat: f64,
    lon: f64,
}
