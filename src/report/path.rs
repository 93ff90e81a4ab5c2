use std::fmt;

use super::Excerpt;
use super::excerpt::MAX_CHARS;

/// A place in a JSON document, linked through the call stack so that it costs nothing until shown.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Path<'p> {
    Root,
    Key(&'p Path<'p>, &'p str),
    Index(&'p Path<'p>, usize),
}

impl<'p> Path<'p> {
    pub(crate) fn key(&'p self, key: &'p str) -> Self {
        Self::Key(self, key)
    }

    pub(crate) fn index(&'p self, index: usize) -> Self {
        Self::Index(self, index)
    }

    /// The JSON Pointer `within`, one key further.
    pub(crate) fn join(within: &str, key: &str) -> String {
        match key.len() <= MAX_CHARS && !key.bytes().any(|it| it == b'~' || it == b'/') {
            true => String::with_capacity(within.len() + 1 + key.len()) + within + "/" + key,
            false => format!("{within}{}", Path::Root.key(key)),
        }
    }
}

impl fmt::Display for Path<'_> {
    /// A JSON Pointer, with very long keys cut short.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut steps = Vec::new();
        let mut step = self;
        while let Self::Key(parent, _) | Self::Index(parent, _) = step {
            steps.push(step);
            step = parent;
        }
        steps.into_iter().rev().try_for_each(|step| match step {
            Self::Root => Ok(()),
            Self::Index(_, index) => write!(f, "/{index}"),
            Self::Key(_, key) => {
                let key = Excerpt::new(key).as_str().replace('~', "~0");
                write!(f, "/{}", key.replace('/', "~1"))
            }
        })
    }
}
