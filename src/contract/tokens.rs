//! Splits sound JSON text, for work that a tree would lose: the exact digits and the exact bytes.

use std::ops::Range;

/// The place of each string, number, word and punctuation mark. `json` must be valid.
pub(super) fn tokens(json: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = json.as_bytes();
    let is_separator = |byte: &u8| byte.is_ascii_whitespace() || b"{}[],:".contains(byte);
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end + (bytes[end..].iter()).position(|byte| !byte.is_ascii_whitespace())?;
        end = start + 1;
        if bytes[start] == b'"' {
            while *bytes.get(end)? != b'"' {
                end += if bytes[end] == b'\\' { 2 } else { 1 };
            }
            end += 1;
        } else if !is_separator(&bytes[start]) {
            end += (bytes[end..].iter().take_while(|byte| !is_separator(byte))).count();
        }
        Some(start..end)
    })
}

/// The members of an object, each as it was written.
#[derive(Default)]
pub(super) struct RawObject<'t>(Vec<(&'t str, &'t str)>);

impl<'t> RawObject<'t> {
    /// `None` for anything but an object.
    pub fn new(json: &'t str) -> Option<Self> {
        let parts = children(json, "{")?;
        let members = parts.chunks_exact(2).map(|pair| (pair[0], pair[1]));
        Some(Self(members.collect()))
    }

    /// The last member of this name, as JSON parsers choose. A null counts as absent.
    pub fn get(&self, name: &str) -> Option<&'t str> {
        let (_, value) = self.0.iter().rfind(|(key, _)| is_named(key, name))?;
        Some(*value).filter(|value| *value != "null")
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|(key, _)| !is_named(key, name));
    }

    /// The object's text, with `value` as its member `name`, which must need no escape.
    pub fn with(mut self, name: &str, value: &str) -> String {
        self.remove(name);
        let mut text = String::from("{");
        for (key, value) in self.0 {
            text.extend([key, ":", value, ","]);
        }
        text.extend(["\"", name, "\":", value, "}"]);
        text
    }
}

/// The elements of an array, each as it was written. `None` for anything else.
pub(super) fn elements(json: &str) -> Option<Vec<&str>> {
    children(json, "[")
}

/// The keys and values directly inside a container.
fn children<'t>(json: &'t str, opener: &str) -> Option<Vec<&'t str>> {
    let mut tokens = tokens(json);
    tokens
        .next()
        .filter(|first| json[first.clone()] == *opener)?;
    let (mut children, mut depth, mut start) = (Vec::new(), 0_usize, 0);
    for token in tokens {
        if depth == 0 {
            start = token.start;
        }
        match &json[token.clone()] {
            "," | ":" => continue,
            "{" | "[" => depth += 1,
            "}" | "]" if depth == 0 => break,
            "}" | "]" => depth -= 1,
            _ => {}
        }
        if depth == 0 {
            children.push(&json[start..token.end]);
        }
    }
    Some(children)
}

fn is_named(key: &str, name: &str) -> bool {
    match key.contains('\\') {
        true => serde_json::from_str::<String>(key).is_ok_and(|key| key == name),
        false => key.trim_matches('"') == name,
    }
}
