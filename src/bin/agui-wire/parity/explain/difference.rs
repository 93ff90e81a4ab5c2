//! Where two answers part, and how that is shown.

use super::causes;
use crate::escape::shorten;
use crate::screen::count;

/// How much of a value is shown.
pub const ROOM: usize = 80;

/// In a list with more items than this, the length is the likely trouble, and not one item.
pub const LONG_LIST: usize = 50;

/// The first place at which an answer is not the expected one.
#[derive(Default)]
pub struct Difference {
    /// Field names for bytes, and a JSON Pointer for JSON.
    pub path: String,
    /// The field's message and number.
    pub field: Option<(&'static str, u32)>,
    /// Where in the answer's bytes.
    pub offset: Option<usize>,
    pub expected: String,
    pub actual: String,
    pub cause: Option<String>,
    /// Whether the specification allows it, as it does another order of map entries.
    pub is_tolerated: bool,
}

/// A likely mistake, and the part of the input that shows it.
pub struct Blame {
    pub path: String,
    pub cause: String,
}

impl Blame {
    pub fn new(cause: impl Into<String>) -> Self {
        Self::at("", cause)
    }

    pub fn at(path: &str, cause: impl Into<String>) -> Self {
        Self {
            path: path.into(),
            cause: cause.into(),
        }
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        let place = (!self.path.is_empty()).then(|| format!("at        {}", self.path));
        place
            .into_iter()
            .chain([format!("cause     {}", self.cause)])
    }
}

impl Difference {
    pub fn lines(&self) -> Vec<String> {
        let place = [
            Some(self.path.clone()).filter(|path| !path.is_empty()),
            self.field.map(|(of, n)| format!("field {n} of {of}")),
            self.offset.map(|offset| format!("byte {offset}")),
        ];
        let place = place.into_iter().flatten().collect::<Vec<_>>().join(", ");
        let lines = [
            (!place.is_empty()).then(|| format!("at        {place}")),
            Some(format!("expected  {}", self.expected)),
            Some(format!("got       {}", self.actual)),
            self.cause.as_ref().map(|why| format!("cause     {why}")),
        ];
        lines.into_iter().flatten().collect()
    }
}

pub fn frames(expected: &[Vec<u8>], actual: &[Vec<u8>]) -> Option<Difference> {
    let mut pairs = expected.iter().zip(actual).enumerate();
    let Some((index, (expected, actual))) = pairs.find(|(_, (a, b))| a != b) else {
        return (expected.len() != actual.len()).then(|| Difference {
            expected: count(expected.len(), "frame"),
            actual: count(actual.len(), "frame"),
            ..Difference::default()
        });
    };
    let has_length = actual.get(4..) == Some(expected);
    Some(Difference {
        path: format!("frame {}", index + 1),
        expected: spell(expected),
        actual: spell(actual),
        cause: has_length.then(|| causes::LENGTH_PREFIX.into()),
        ..Difference::default()
    })
}

pub fn spell(bytes: &[u8]) -> String {
    let start = hex::encode(&bytes[..bytes.len().min(ROOM)]);
    format!(
        "{} ({})",
        shorten(&start, ROOM / 2),
        count(bytes.len(), "byte")
    )
}

/// Two texts in quotes, from a little before their first difference.
pub fn contrast(expected: &str, actual: &str) -> (String, String) {
    let pairs = expected.chars().zip(actual.chars());
    let common = pairs.take_while(|(a, b)| a == b).count();
    let skipped = common.saturating_sub(ROOM / 2);
    let show = |text: &str| {
        let rest: String = text.chars().skip(skipped).take(ROOM + 1).collect();
        let mark = if skipped > 0 { "…" } else { "" };
        format!("\"{mark}{}\"", shorten(&rest, ROOM))
    };
    (show(expected), show(actual))
}
