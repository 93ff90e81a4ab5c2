//! Makes text from the input safe to show in a terminal.

/// `text`, with whatever could disturb a terminal escaped.
pub fn escape(text: &str) -> String {
    shorten(text, usize::MAX)
}

/// The first `room` characters of `text`, escaped.
pub fn shorten(text: &str, room: usize) -> String {
    let mut short = String::new();
    for (index, character) in text.chars().enumerate() {
        match character {
            _ if index == room => return short + "…",
            // Invisible, though harmless.
            '\u{2028}' | '\u{2029}' | '\u{feff}' => short.extend(character.escape_default()),
            _ if disturbs_terminal(character) => short.extend(character.escape_default()),
            _ => short.push(character),
        }
    }
    short
}

pub fn quote(text: &str, room: usize) -> String {
    format!("\"{}\"", shorten(text, room))
}

/// JSON lets some control characters stand in a string. Escaped, they mean the same.
pub fn escape_json(json: &[u8]) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in String::from_utf8_lossy(json).chars() {
        if character != '\n' && disturbs_terminal(character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Control characters, and those that reverse the text after them.
fn disturbs_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
