//! Files of cases, in the formats that `corpus/README.md` describes.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use agui_wire::Json;
use serde::Deserialize;
use serde::de::DeserializeOwned;

#[derive(Deserialize)]
pub struct EncodeCase {
    pub name: String,
    pub json: String,
    pub hex: String,
    pub decoded: String,
}

#[derive(Deserialize)]
pub struct DecodeCase {
    pub name: String,
    pub hex: String,
    pub allowed: Vec<String>,
    pub decoded: Option<String>,
}

pub fn encode_cases() -> Vec<EncodeCase> {
    load("corpus/encode.jsonl")
}

pub fn decode_cases() -> Vec<DecodeCase> {
    load("corpus/decode.jsonl")
}

/// Reads JSON Lines, of which there must be some.
pub fn load<T: DeserializeOwned>(relative: &str) -> Vec<T> {
    let text = String::from_utf8(read(relative)).unwrap();
    assert!(!text.is_empty(), "{relative} is empty");
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// The `.sse` files of a folder, by name without the extension.
pub fn traces(folder: &str) -> BTreeMap<String, Vec<u8>> {
    let files = fs::read_dir(path(folder))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let traces: BTreeMap<_, _> = files
        .filter(|file| file.extension().is_some_and(|extension| extension == "sse"))
        .map(|file| {
            (
                file.file_stem().unwrap().to_str().unwrap().to_owned(),
                fs::read(file).unwrap(),
            )
        })
        .collect();
    assert!(!traces.is_empty(), "{folder} has no traces");
    traces
}

pub fn read(relative: &str) -> Vec<u8> {
    fs::read(path(relative)).unwrap_or_else(|error| panic!("{relative}: {error}"))
}

pub fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

pub fn unhex(text: &str) -> Vec<u8> {
    hex::decode(text).unwrap()
}

/// One spelling for all JSON texts of equal value: sorted keys, and numbers as doubles.
pub fn by_value(text: &str) -> String {
    fn spell(json: &Json) -> String {
        match json {
            Json::Number(number) => format!("{:?}", number.as_f64()),
            Json::String(text) => format!("{text:?}"),
            Json::Array(array) => format!(
                "[{}]",
                array.iter().map(spell).collect::<Vec<_>>().join(",")
            ),
            Json::Object(object) => {
                let mut members: Vec<_> = object
                    .iter()
                    .map(|(key, value)| format!("{key:?}:{}", spell(value)))
                    .collect();
                members.sort();
                format!("{{{}}}", members.join(","))
            }
            Json::Null | Json::Bool(_) => json.to_string(),
        }
    }
    spell(
        &text
            .parse()
            .unwrap_or_else(|error| panic!("{error} in {text}")),
    )
}
