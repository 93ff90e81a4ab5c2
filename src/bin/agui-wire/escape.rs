//! Makes text from the input safe to show in a terminal.

use agui_wire::Excerpt;

/// `text`, with whatever could disturb a terminal escaped.
pub fn escape(text: &str) -> String {
    shorten(text, usize::MAX)
}

/// The first `max_chars` characters of `text`, escaped.
pub fn shorten(text: &str, max_chars: usize) -> String {
    Excerpt::escape(text, max_chars)
}

pub fn quote(text: &str, max_chars: usize) -> String {
    format!("\"{}\"", shorten(text, max_chars))
}

/// The start of `bytes` on one line, in backticks.
pub fn excerpt(bytes: &[u8]) -> String {
    const CHARACTERS: usize = 200;
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(4 * CHARACTERS + 1)]);
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    format!("`{}`", shorten(&line, CHARACTERS))
}

/// JSON lets some control characters stand in a string. Escaped, they mean the same.
pub fn escape_json(json: &[u8]) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in String::from_utf8_lossy(json).chars() {
        if character != '\n' && Excerpt::needs_escape(character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}
