//! The tuned lane's JSON tokens. Every method gives `None` for text that it does not recognise,
//! which the general parser then reads or explains.

use std::borrow::Cow;
use std::cell::Cell;

use bumpalo::Bump;

use super::string::{Escape, closing_quote, escape, plain_len_by, short_plain_len};
use super::{Stray, number, print};
use crate::limits::{Budget, Limits};
use crate::value::MAX_SAFE_INTEGER;
use crate::value::binary::{Builder, Node, Prints};
use crate::value::span::{self, Span};

pub(crate) struct Scanner<'a, 's> {
    pub(super) text: &'a str,
    pub(super) at: usize,
    /// Whether a line break is white space, and not the end of the text.
    multiline: bool,
    /// Where unescaped strings and open values go. Without it, they are allocated.
    pub(super) arena: Option<&'a Bump>,
    pub(super) scratch: &'s mut Scratch,
    pub(super) max_depth: usize,
    pub(crate) budget: Budget,
    /// Room in the arena, of which `stray_count` places are taken.
    pub(super) strays: &'a mut [Stray<'a>],
    pub(super) stray_count: usize,
}

/// Working space that is reused from one event to the next.
#[derive(Debug, Default)]
pub(crate) struct Scratch {
    pub(super) unescaped: String,
    pub(crate) builder: Builder,
    /// The fields of a patch that is being transcoded.
    pub(crate) operations: Vec<u8>,
    pub(super) prints: Prints,
    /// The level of the current value's deepest object with a key that is repeated or out of order.
    /// It is 0 if there is none.
    pub(super) disorder: usize,
    /// Whether to decline a number that would be printed otherwise than it is written.
    pub(crate) keeps_numbers: bool,
}

thread_local! {
    static SHARED: Cell<Option<Box<Scratch>>> = const { Cell::new(None) };
}

/// The most scratch space that a thread keeps between calls.
pub(super) const RETAINED_BYTES: usize = 64 << 10;

impl Scratch {
    /// Lends the thread's scratch space, so that a text that is read alone grows no new buffers.
    #[inline(always)]
    pub(crate) fn shared<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        let kept = SHARED.try_with(Cell::take).ok().flatten();
        let mut scratch = kept.unwrap_or_default();
        let result = work(&mut scratch);
        if scratch.capacity() <= RETAINED_BYTES {
            let _ = SHARED.try_with(|shared| shared.set(Some(scratch)));
        }
        result
    }

    /// Frees the buffers.
    pub(crate) fn release(&mut self) {
        *self = Self {
            keeps_numbers: self.keeps_numbers,
            ..Self::default()
        };
    }

    #[inline]
    pub(crate) fn capacity(&self) -> usize {
        self.unescaped.capacity() + self.builder.capacity() + self.operations.capacity()
    }
}

/// How much of an object has been read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Progress {
    Nothing,
    /// Its first member, which is the tag of its union.
    Tag,
    Members,
}

impl<'a, 's> Scanner<'a, 's> {
    #[inline(always)]
    pub(crate) fn new(
        text: &'a str,
        limits: &Limits,
        arena: Option<&'a Bump>,
        scratch: &'s mut Scratch,
    ) -> Self {
        let (max_depth, budget) = (limits.max_depth(), Budget::new(limits.max_elements()));
        Self {
            text,
            at: 0,
            multiline: true,
            arena,
            scratch,
            max_depth,
            budget,
            strays: &mut [],
            stray_count: 0,
        }
    }

    /// For text that goes on past the value, in which a line break separates events.
    #[inline(always)]
    pub(crate) fn within_a_line(mut self) -> Self {
        self.multiline = false;
        self
    }

    #[inline(always)]
    pub(crate) fn offset(&self) -> usize {
        self.at
    }

    #[inline(always)]
    pub(crate) fn scratch(&mut self) -> &mut Scratch {
        self.scratch
    }

    #[inline(always)]
    pub(crate) fn scratch_ref(&self) -> &Scratch {
        self.scratch
    }

    pub(crate) fn end(&mut self) -> Option<()> {
        self.peek().is_none().then_some(())
    }

    /// Passes white space, and gives the byte after it.
    #[inline(always)]
    pub(crate) fn peek(&mut self) -> Option<u8> {
        match *self.text.as_bytes().get(self.at)? {
            byte @ b'!'.. => Some(byte),
            _ => self.peek_past_space(),
        }
    }

    fn peek_past_space(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\t' => self.at += 1,
                b'\n' | b'\r' if self.multiline => self.at += 1,
                other => return Some(other),
            }
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        if found {
            self.at += 1;
        }
        found
    }

    #[inline(always)]
    pub(crate) fn expect(&mut self, byte: u8) -> Option<()> {
        self.eat(byte).then_some(())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn eat_exactly(&mut self, bytes: &[u8]) -> bool {
        let found = self.text.as_bytes().get(self.at..self.at + bytes.len()) == Some(bytes);
        if found {
            self.at += bytes.len();
        }
        found
    }

    /// Passes a comma or `close`, and says whether it was the comma.
    #[inline(always)]
    pub(crate) fn separator(&mut self, close: u8) -> Option<bool> {
        let byte = self.peek()?;
        self.at += 1;
        (byte == b',' || byte == close).then_some(byte == b',')
    }

    /// Passes `lead`, which is `,"name":`, if that member comes next and is written compactly.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn guess(&mut self, lead: &[u8], progress: &mut Progress) -> bool {
        if *progress != Progress::Nothing {
            return self.eat_exactly(lead);
        }
        let found = self.eat_exactly(&lead[1..]);
        if found {
            *progress = Progress::Members;
        }
        found
    }

    /// Passes the next member's name and colon. The inner `None` is the end of the object.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn next_key(&mut self, progress: &mut Progress) -> Option<Option<&'a [u8]>> {
        match self.eat(b'}') {
            true => Some(None),
            false => self.key(progress).map(Some),
        }
    }

    #[inline(never)]
    fn key(&mut self, progress: &mut Progress) -> Option<&'a [u8]> {
        if std::mem::replace(progress, Progress::Members) != Progress::Nothing {
            self.expect(b',')?;
        }
        self.expect(b'"')?;
        let key = self.plain_span::<{ span::KEY }>()?;
        self.expect(b':')?;
        Some(key.bytes())
    }

    /// A part of the text, such as a key that [`next_key`](Self::next_key) gave.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn text_of(&self, key: &[u8]) -> Option<&'a str> {
        let start = key.as_ptr().addr().checked_sub(self.text.as_ptr().addr())?;
        self.text.get(start..start + key.len())
    }

    /// The value of the member `name`, in an object that has just been opened. It is passed if it
    /// comes first, as in `opening`, and otherwise looked for.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn tag(
        &mut self,
        name: &str,
        opening: &[u8],
        progress: &mut Progress,
    ) -> Option<&'a str> {
        if !self.eat_exactly(opening) {
            return self.look_ahead(name, progress);
        }
        *progress = Progress::Tag;
        self.rest_of_plain_string()
    }

    fn look_ahead(&mut self, name: &str, progress: &mut Progress) -> Option<&'a str> {
        let (start, mut ahead) = (self.at, Progress::Nothing);
        if self.next_key(&mut ahead)?? == name.as_bytes() {
            *progress = Progress::Tag;
            return self.plain_string();
        }
        if let Some(last) = (start == 1).then(|| self.last_member(name)).flatten() {
            self.at = start;
            return Some(last);
        }
        self.skip_value()?;
        while self.next_key(&mut ahead)?? != name.as_bytes() {
            self.skip_value()?;
        }
        let value = self.plain_string()?;
        self.at = start;
        Some(value)
    }

    /// The value of `name`, if the text or its first line ends with that member, as an event with
    /// sorted keys does. This is only a guess, which reading the object then confirms.
    fn last_member(&self, name: &str) -> Option<&'a str> {
        let text = self.text.as_bytes();
        let end = if self.multiline {
            text.len()
        } else {
            memchr::memchr(b'\n', text)?
        };
        let before = text[..end].trim_ascii_end().strip_suffix(b"\"}")?;
        let len = before
            .iter()
            .rev()
            .take(span::TEXT)
            .position(|&byte| byte == b'"')?;
        let (lead, value) = before.split_at(before.len() - len);
        let lead = lead
            .strip_suffix(b"\"")?
            .trim_ascii_end()
            .strip_suffix(b"\":")?;
        let is_named = lead
            .strip_suffix(name.as_bytes())?
            .strip_suffix(b"\"")?
            .trim_ascii_end()
            .ends_with(b",");
        self.text_of(value).filter(|_| is_named)
    }

    /// Finds the end of a member's value without judging it, which is done when it is read.
    #[inline(always)]
    fn skip_value(&mut self) -> Option<()> {
        match self.eat(b'"') {
            true => self.skip_string(),
            false => self.skip_other(),
        }
    }

    fn skip_other(&mut self) -> Option<()> {
        let mut depth = 0usize;
        loop {
            let byte = self.peek()?;
            match byte {
                b',' | b'}' if depth == 0 => return Some(()),
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth = depth.checked_sub(1)?,
                ..b' ' => return None,
                _ => {}
            }
            self.at += 1;
            if byte == b'"' {
                self.skip_string()?;
            }
        }
    }

    /// Passes the rest of a string. A line break ends the search, so that it stays in one event.
    #[inline(always)]
    fn skip_string(&mut self) -> Option<()> {
        let rest = self.rest();
        let len = short_plain_len::<{ span::TEXT }>(rest).filter(|&len| rest[len] == b'"');
        self.at += len.or_else(|| closing_quote(rest))? + 1;
        Some(())
    }

    pub(crate) fn exactly(&mut self, text: &str) -> Option<()> {
        (self.plain_string()? == text).then_some(())
    }

    /// A string with no escape.
    #[inline(never)]
    pub(crate) fn plain_string(&mut self) -> Option<&'a str> {
        self.expect(b'"')?;
        self.rest_of_plain_string()
    }

    #[inline(always)]
    fn rest_of_plain_string(&mut self) -> Option<&'a str> {
        let start = self.at;
        let len = self.plain_span::<{ span::TEXT }>()?.len();
        self.text.get(start..start + len)
    }

    /// Passes the rest of a string, if it has no escape.
    #[inline(always)]
    pub(crate) fn plain_span<const WINDOW: usize>(&mut self) -> Option<Span<'a>> {
        let rest = self.rest();
        let len = plain_len_by::<WINDOW>(rest);
        if rest.get(len) != Some(&b'"') {
            return None;
        }
        self.at += len + 1;
        Some(Span::new(rest, len))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn string(&mut self) -> Option<Cow<'a, str>> {
        match self.borrowed_string() {
            Some(text) => Some(Cow::Borrowed(text)),
            None => self.take_unescaped().map(Cow::Owned),
        }
    }

    /// The bytes of a string, in the text or the arena.
    #[inline(never)]
    pub(crate) fn span(&mut self) -> Option<Span<'a>> {
        self.eat_exactly(b"\"").then_some(())?;
        (self.plain_span::<{ span::TEXT }>())
            .or_else(|| Some(Span::exact(self.escaped_string()?.as_bytes())))
    }

    /// A string from the text or the arena. Unlike a `Cow`, it is returned in registers.
    #[inline(never)]
    fn borrowed_string(&mut self) -> Option<&'a str> {
        if self.eat(b'"') {
            self.rest_of_plain_string()
                .or_else(|| self.escaped_string())
        } else {
            self.scratch.unescaped.clear();
            None
        }
    }

    #[inline(never)]
    fn escaped_string(&mut self) -> Option<&'a str> {
        if self.unescape().is_none() {
            self.scratch.unescaped.clear();
            return None;
        }
        Some(self.arena?.alloc_str(&self.scratch.unescaped))
    }

    /// The string that `borrowed_string` left in the scratch space, for want of an arena. As it
    /// had an escape, it is not empty.
    #[inline(always)]
    fn take_unescaped(&mut self) -> Option<String> {
        Some(self.scratch.unescaped.clone()).filter(|text| !text.is_empty())
    }

    /// Reads the rest of a string into the scratch space.
    #[inline(never)]
    pub(super) fn unescape(&mut self) -> Option<()> {
        let mut rest = self.text.get(self.at..)?;
        let out = &mut self.scratch.unescaped;
        out.clear();
        loop {
            match rest.as_bytes().first()? {
                b'"' => break,
                b'\\' => {
                    let (Escape::Char(character), len) = escape(rest.as_bytes())? else {
                        return None;
                    };
                    out.push(character);
                    rest = rest.get(len..)?;
                }
                ..b' ' => return None,
                _ => {
                    let len = plain_len_by::<{ span::KEY }>(rest.as_bytes());
                    match rest.get(..span::KEY).filter(|_| len <= span::KEY) {
                        // A copy of a fixed size, cut back, is faster than one of a varying size.
                        Some(window) => {
                            out.push_str(window);
                            out.truncate(out.len() - span::KEY + len);
                        }
                        None => out.push_str(rest.get(..len)?),
                    }
                    rest = rest.get(len..)?;
                }
            }
        }
        self.at = self.text.len() - rest.len() + 1;
        Some(())
    }

    #[inline(always)]
    pub(super) fn number(&mut self) -> Option<Node<'a>> {
        let literal = number::literal(self.text, self.at)?;
        let start = std::mem::replace(&mut self.at, literal.end);
        match literal.value {
            Some(value) if self.scratch.keeps_numbers => {
                let is_kept = print::prints_as(value, &self.text[start..self.at]);
                is_kept.then_some(Node::Number(value))
            }
            Some(value) => value.is_finite().then_some(Node::Number(value)),
            None => self.text.as_bytes().get(start..self.at).map(Node::Integer),
        }
    }

    #[inline(never)]
    pub(crate) fn integer(&mut self) -> Option<i64> {
        let Some((value, end)) = number::small_integer(self.text.as_bytes(), self.at) else {
            return self.any_integer();
        };
        self.at = end;
        Some(value)
    }

    #[inline(never)]
    fn any_integer(&mut self) -> Option<i64> {
        self.peek()?;
        let Node::Number(value) = self.number()? else {
            return None;
        };
        let whole = value as i64;
        (whole as f64 == value && whole.unsigned_abs() <= MAX_SAFE_INTEGER as u64).then_some(whole)
    }

    #[inline]
    pub(crate) fn boolean(&mut self) -> Option<bool> {
        let value = self.peek()? == b't';
        // The last four letters, so that neither word needs a branch of its own.
        let start = self.at + usize::from(!value);
        let found = self.text.as_bytes().get(start..start + 4)?;
        let is_word =
            (found == [b"alse", b"true"][usize::from(value)]) & (value | (self.rest()[0] == b'f'));
        self.at = start + 4;
        is_word.then_some(value)
    }

    #[inline(always)]
    fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }
}
