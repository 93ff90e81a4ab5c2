use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use super::Owned;
use crate::Error;
use crate::schema::is_pointer;

/// A JSON Pointer (RFC 6901): the place that a patch operation acts on.
///
/// ```
/// use agui_wire::event::Pointer;
///
/// let pointer = Pointer::ROOT.join("files").join("a/b");
/// assert_eq!(pointer, Pointer::new("/files/a~1b")?);
/// assert!(pointer.steps().eq(["files", "a/b"]));
/// # Ok::<(), agui_wire::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pointer<'a>(Cow<'a, str>);

impl<'a> Pointer<'a> {
    /// The whole document.
    pub const ROOT: Self = Self(Cow::Borrowed(""));

    /// Checks the syntax of `text`.
    #[inline]
    pub fn new(text: impl Into<Cow<'a, str>>) -> Result<Self, Error> {
        let text = text.into();
        match is_pointer(&*text) {
            true => Ok(Self(text)),
            false => Err(Error::invalid_text("a JSON Pointer", &text)
                .with_hint("each step starts with `/`, and `~` is written `~0`")),
        }
    }

    /// One step further, to a key or an index. Any text is a valid step.
    #[must_use]
    pub fn join(self, step: impl fmt::Display) -> Self {
        let step = step.to_string().replace('~', "~0").replace('/', "~1");
        Self(Cow::Owned(self.0.into_owned() + "/" + &step))
    }

    /// The pointer as it is sent.
    #[inline]
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Each key or index on the way, unescaped.
    pub fn steps(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.0
            .split('/')
            .skip(1)
            .map(|step| match step.contains('~') {
                true => Cow::Owned(step.replace("~1", "/").replace("~0", "~")),
                false => Cow::Borrowed(step),
            })
    }

    /// Copies the text if it is borrowed.
    pub fn into_owned(self) -> Pointer<'static> {
        Pointer(self.0.owned())
    }
}

impl FromStr for Pointer<'_> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::new(text.to_owned())
    }
}

impl fmt::Display for Pointer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
