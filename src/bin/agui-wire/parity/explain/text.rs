//! JSON texts that readers may take differently, by RFC 8259.

use agui_wire::{Diagnostics, Json, Limits};

/// Whether it repeats a key, or has half of a surrogate pair.
pub fn is_ambiguous(text: &str) -> bool {
    let mut diagnostics = Diagnostics::new();
    let json = Json::parse(text, &Limits::DEFAULT, &mut diagnostics);
    json.is_ok_and(|json| repeats_a_key(text, &json)) || !diagnostics.warnings().is_empty()
}

/// `json` is the value of `text`, and keeps one member for each key.
pub fn repeats_a_key(text: &str, json: &Json) -> bool {
    let (mut colons, mut in_string, mut bytes) = (0, false, text.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => in_string = !in_string,
            b':' if !in_string => colons += 1,
            _ => {}
        }
    }
    colons != members(json)
}

fn members(json: &Json) -> usize {
    match json {
        Json::Object(object) => object.iter().map(|(_, value)| 1 + members(value)).sum(),
        Json::Array(items) => items.iter().map(members).sum(),
        _ => 0,
    }
}
