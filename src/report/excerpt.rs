use std::fmt::{self, Write};

pub(super) const MAX_CHARS: usize = 100;

/// The start of some text that a peer sent. It displays in backticks, with control characters
/// escaped, so it is safe in a terminal or a log.
///
/// ```
/// let excerpt = agui_wire::Excerpt::new("one\ntwo");
/// assert_eq!(excerpt.to_string(), r"`one\ntwo`");
/// assert_eq!(excerpt.as_str(), "one\ntwo");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Excerpt(Box<str>);

impl Excerpt {
    /// Keeps the first 100 characters, and marks a cut with an ellipsis.
    pub fn new(text: &str) -> Self {
        match text.char_indices().nth(MAX_CHARS) {
            Some((end, _)) => Self(format!("{}…", &text[..end]).into()),
            None => Self(text.into()),
        }
    }

    /// The text as it was sent, not escaped.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The first `max_chars` characters of `text`, escaped as in an excerpt, with no backticks. It
    /// is public for the program only.
    #[doc(hidden)]
    pub fn escape(text: &str, max_chars: usize) -> String {
        match text.char_indices().nth(max_chars) {
            Some((end, _)) => format!("{}…", Escaped(&text[..end])),
            None => Escaped(text).to_string(),
        }
    }

    /// Whether a character could steer a terminal, start a log line, reverse the text after it, or
    /// hide in it. It is public for the program only.
    #[doc(hidden)]
    pub fn needs_escape(character: char) -> bool {
        character.is_control()
            || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", Escaped(&self.0))
    }
}

/// Displays text with every character escaped that could steer a terminal or start a log line.
pub(super) struct Escaped<'t>(pub &'t str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.0.chars()).try_for_each(|c| match Excerpt::needs_escape(c) {
            true => write!(f, "{}", c.escape_default()),
            false => f.write_char(c),
        })
    }
}
