use std::borrow::Cow;

use super::{ContentPart, Owned};

/// What a user says or a tool returns: text, or a list of text and media parts.
///
/// ```
/// use agui_wire::event::{Content, ContentPart};
///
/// assert_eq!(Content::from("Hello").as_text(), Some("Hello"));
/// assert_eq!(Content::from([ContentPart::text("Hello")]).as_text(), None);
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Content<'a> {
    /// Plain text.
    Text(Cow<'a, str>),
    /// Multimodal parts.
    Parts(Vec<ContentPart<'a>>),
}

impl<'a> Content<'a> {
    /// The text, if it is not a list of parts.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Parts(_) => None,
        }
    }

    /// The parts, if it is not plain text.
    pub fn as_parts(&self) -> Option<&[ContentPart<'a>]> {
        match self {
            Self::Text(_) => None,
            Self::Parts(parts) => Some(parts),
        }
    }

    /// Copies whatever is borrowed.
    pub fn into_owned(self) -> Content<'static> {
        match self {
            Self::Text(text) => Content::Text(text.owned()),
            Self::Parts(parts) => Content::Parts(parts.owned()),
        }
    }
}

impl<'a> From<&'a str> for Content<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl<'a> From<&'a String> for Content<'a> {
    fn from(text: &'a String) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Content<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl<'a> From<Cow<'a, str>> for Content<'a> {
    fn from(text: Cow<'a, str>) -> Self {
        Self::Text(text)
    }
}

impl<'a> From<Vec<ContentPart<'a>>> for Content<'a> {
    fn from(parts: Vec<ContentPart<'a>>) -> Self {
        Self::Parts(parts)
    }
}

impl<'a, const N: usize> From<[ContentPart<'a>; N]> for Content<'a> {
    fn from(parts: [ContentPart<'a>; N]) -> Self {
        Self::Parts(parts.into())
    }
}
