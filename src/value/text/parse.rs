//! The general lane's JSON parser: any JSON text to a tree, with errors that explain.

use super::string::{Escape, escape};
use super::{number, plain_len};
use crate::limits::Budget;
use crate::report::Path;
use crate::value::{Array, Json, Number, Object};
use crate::{Diagnostics, Error, ErrorKind, Excerpt, Limit, Limits, Position, WarningKind};

/// The levels that the protocol's own objects and lists can take above an open value. The depth
/// and the elements are judged exactly later, by the schema; here they only have to be bounded.
pub(crate) const PROTOCOL_DEPTH: usize = 8;
const PROTOCOL_ELEMENTS: usize = 64;

/// So many strings with lone surrogates are reported by path. That is plenty to find the cause.
const MAX_BROKEN_STRINGS: usize = 64;

#[derive(Debug)]
pub(crate) struct Parsed {
    pub json: Json,
    pub broken: Vec<BrokenString>,
}

/// A string in which lone surrogates were replaced.
#[derive(Debug, Default)]
pub(crate) struct BrokenString {
    pub path: String,
    pub halves: usize,
    /// The half that is its first character, and the one that is its last.
    pub first: Option<u16>,
    pub last: Option<u16>,
}

impl Parsed {
    pub(crate) fn warn(self, diagnostics: &mut Diagnostics) -> Json {
        for string in self.broken.iter().filter(|string| string.halves > 0) {
            diagnostics.warn(WarningKind::LoneSurrogate, &string.path);
        }
        self.json
    }
}

/// Reads one JSON text that starts at `position`. One that stops early is `Truncated`.
pub(crate) fn document(text: &str, position: Position, limits: &Limits) -> Result<Parsed, Error> {
    document_keeping(false, text, position, limits)
}

/// The same. If it `keeps_numbers`, the tree prints each number as it is written here.
pub(crate) fn document_keeping(
    keeps_numbers: bool,
    text: &str,
    position: Position,
    limits: &Limits,
) -> Result<Parsed, Error> {
    let budget = Budget::new(limits.max_elements().saturating_add(PROTOCOL_ELEMENTS));
    let mut parser = Parser {
        text,
        at: 0,
        budget,
        limits,
        keeps_numbers,
        broken: Vec::new(),
    };
    let parsed = parser
        .value(&Path::Root, limits.max_depth() + PROTOCOL_DEPTH)
        .and_then(|json| match parser.peek() {
            None => Ok(json),
            Some(_) => Err(parser.expected("the end of the text", &Path::Root)),
        });
    match parsed {
        Ok(json) => Ok(Parsed {
            json,
            broken: parser.broken,
        }),
        Err(error) => {
            let before = text.as_bytes()[..parser.at].trim_ascii_end();
            let before = if error.is_truncated() {
                before
            } else {
                &text.as_bytes()[..parser.at]
            };
            let lines = memchr::memchr_iter(b'\n', before).count() as u64;
            Err(error.with_position(match position.line() {
                Some(line) => position.at_line(line + lines),
                None if lines > 0 => position.at_line(1 + lines),
                None => position,
            }))
        }
    }
}

struct Parser<'t> {
    text: &'t str,
    at: usize,
    budget: Budget,
    limits: &'t Limits,
    keeps_numbers: bool,
    broken: Vec<BrokenString>,
}

impl Parser<'_> {
    fn value(&mut self, path: &Path<'_>, levels: usize) -> Result<Json, Error> {
        if self.budget.value().is_none() {
            return Err(self.limit(Limit::Elements, path));
        }
        match self.peek() {
            Some(b'{' | b'[') if levels == 0 => Err(self.limit(Limit::Depth, path)),
            Some(b'{') => self.object(path, levels - 1),
            Some(b'[') => self.array(path, levels - 1),
            _ => self.scalar(path),
        }
    }

    fn object(&mut self, path: &Path<'_>, levels: usize) -> Result<Json, Error> {
        let mut object = Object::new();
        let mut more = self.open(b'}');
        while more {
            let key = self.key(path)?;
            let value = self.value(&path.key(&key), levels)?;
            object.insert(key, value);
            more = self.separator(b'}', path)?;
        }
        object.shrink_to_fit();
        Ok(object.into())
    }

    fn array(&mut self, path: &Path<'_>, levels: usize) -> Result<Json, Error> {
        let mut more = self.open(b']');
        // Shrinking millions of tiny arrays from the usual first capacity would fragment the heap.
        let mut array = Array::with_capacity(more.into());
        while more {
            array.push_back(self.value(&path.index(array.len()), levels)?);
            more = self.separator(b']', path)?;
        }
        array.shrink_to_fit();
        Ok(array.into())
    }

    /// Passes the opening bracket, and says whether anything comes before `close`.
    fn open(&mut self, close: u8) -> bool {
        self.at += 1;
        !self.eat(close)
    }

    /// Passes a comma or `close`, and says whether it was the comma.
    fn separator(&mut self, close: u8, path: &Path<'_>) -> Result<bool, Error> {
        let more = self.eat(b',');
        match more || self.eat(close) {
            true => Ok(more),
            false => Err(self.expected(&format!("`,` or `{}`", char::from(close)), path)),
        }
    }

    fn key(&mut self, path: &Path<'_>) -> Result<String, Error> {
        if self.peek() != Some(b'"') {
            return Err(self.expected("a key in double quotes", path));
        }
        let key = self.string(path)?;
        match self.eat(b':') {
            true => Ok(key),
            false => Err(self.expected("`:`", &path.key(&key))),
        }
    }

    fn scalar(&mut self, path: &Path<'_>) -> Result<Json, Error> {
        let rest = &self.text[self.at..];
        if rest.starts_with('"') {
            return self.string(path).map(Json::String);
        }
        for (word, json) in [
            ("null", Json::Null),
            ("true", true.into()),
            ("false", false.into()),
        ] {
            if rest.starts_with(word) {
                self.at += word.len();
                return Ok(json);
            }
            if word.starts_with(rest) {
                return Err(cut_off(path));
            }
        }
        let Some(literal) = number::literal(self.text, self.at) else {
            let more_digits_would_do = number::literal(&format!("{rest:.400}0"), 0)
                .is_some_and(|longer| longer.end > rest.len());
            return Err(if more_digits_would_do {
                cut_off(path)
            } else {
                self.expected("a value", path)
            });
        };
        let digits = &self.text[self.at..literal.end];
        if literal.value.is_some_and(f64::is_infinite) {
            return Err(Error::invalid_text("a number that fits a double", digits).with_path(path));
        }
        self.at = literal.end;
        Ok(Json::Number(match literal.value {
            Some(value) if self.keeps_numbers => Number::written(value, digits),
            Some(value) => Number::finite(value),
            None => Number::from_digits(digits),
        }))
    }

    fn string(&mut self, path: &Path<'_>) -> Result<String, Error> {
        let mut text = String::new();
        let mut broken = BrokenString::default();
        self.at += 1;
        loop {
            let rest = &self.text[self.at..];
            let (plain, rest) = rest.split_at(plain_len(rest.as_bytes()));
            text.push_str(plain);
            self.at += plain.len();
            if !plain.is_empty() {
                broken.last = None;
            }
            let (escaped, len) = match rest.as_bytes().first() {
                Some(b'"') => break,
                Some(b'\\') => escape(rest.as_bytes()).ok_or_else(|| bad_escape(rest, path))?,
                Some(_) => return Err(self.control_character(path)),
                None => return Err(cut_off(path)),
            };
            self.at += len;
            broken.last = None;
            match escaped {
                Escape::Char(character) => text.push(character),
                Escape::Half(half) => {
                    broken.first = broken.first.or(text.is_empty().then_some(half));
                    broken.last = Some(half);
                    broken.halves += 1;
                    text.push(char::REPLACEMENT_CHARACTER);
                }
            }
        }
        self.at += 1;
        if broken.halves > 0 && self.broken.len() < MAX_BROKEN_STRINGS {
            self.broken.push(BrokenString {
                path: path.to_string(),
                ..broken
            });
        }
        Ok(text)
    }

    /// Passes white space, and gives the byte after it.
    fn peek(&mut self) -> Option<u8> {
        loop {
            match self.text.as_bytes().get(self.at)? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                other => return Some(*other),
            }
        }
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    #[cold]
    fn expected(&self, wanted: &str, path: &Path<'_>) -> Error {
        let rest = &self.text[self.at..];
        let Some(first) = rest.chars().next() else {
            return cut_off(path);
        };
        let word_len = rest
            .find(|c: char| !c.is_alphanumeric() && !"+-.".contains(c))
            .unwrap_or(rest.len());
        let found = &rest[..word_len.max(first.len_utf8())];
        let after_comma = self.text[..self.at].trim_end().ends_with(',');
        let hint = match found {
            "NaN" | "Infinity" | "-Infinity" => {
                "JSON has no NaN or Infinity: send null or a string (in Python, pass allow_nan=False to find the source)"
            }
            "None" | "True" | "False" | "'" => {
                "this looks like Python's repr: serialize with json.dumps or model_dump_json"
            }
            "}" | "]" if after_comma => "JSON allows no comma after the last item",
            "{" if matches!(path, Path::Root) && self.text[..self.at].trim_end().ends_with('}') => {
                "another event starts here; in SSE, put a blank line after each"
            }
            "\0" => "NUL bytes suggest UTF-16 appended to UTF-8, as PowerShell's `>>` does",
            "\u{feff}" => "a byte-order mark belongs only at the start of a file",
            _ => "",
        };
        let problem = format!("expected {wanted}, found {}", Excerpt::new(found));
        syntax(problem, path).with_optional_hint((!hint.is_empty()).then(|| hint.to_owned()))
    }

    #[cold]
    fn control_character(&self, path: &Path<'_>) -> Error {
        let problem = match self.text.as_bytes()[self.at] {
            b'\n' | b'\r' => "the line ends inside a string".to_owned(),
            other => format!("the control character U+{other:04X} must be escaped in a string"),
        };
        syntax(problem, path)
    }

    #[cold]
    fn limit(&self, limit: Limit, path: &Path<'_>) -> Error {
        Error::limit(limit, self.limits).with_path(path)
    }
}

#[cold]
fn bad_escape(rest: &str, path: &Path<'_>) -> Error {
    let begun = rest.strip_prefix("\\u").is_some_and(|digits| {
        digits.len() < 4 && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
    });
    if begun || rest.len() == 1 {
        return cut_off(path);
    }
    let shown = if rest.starts_with("\\u") {
        format!("{rest:.6}")
    } else {
        format!("{rest:.2}")
    };
    syntax(format!("{} is not an escape", Excerpt::new(&shown)), path)
}

fn cut_off(path: &Path<'_>) -> Error {
    Error::truncated("a JSON text").with_path(path)
}

fn syntax(problem: String, path: &Path<'_>) -> Error {
    Error::from(ErrorKind::InvalidJson { problem }).with_path(path)
}
