//! Turns JSON text straight into a value's canonical bytes, with no tree in between.

use std::borrow::Cow;

use super::string::short_plain_len;
use super::{Scanner, Scratch};
use crate::limits::{Budget, Limits};
use crate::value::binary::{ARRAY, Key, KeyOrder, Node, OBJECT, Part, Place};
use crate::value::span::{self, Span};
use crate::value::{Map, Value};

impl Scanner<'_, '_> {
    /// A text that is one value, within `budget` and the default limit on depth.
    pub(crate) fn whole_value(text: &str, budget: &mut Budget) -> Option<Value<'static>> {
        Scratch::shared(|scratch| {
            let mut scanner = Scanner::new(text, &Limits::DEFAULT, None, scratch);
            scanner.budget = budget.clone();
            let value = scanner.value()?.into_owned();
            *budget = scanner.budget.clone();
            scanner.end().map(|()| value)
        })
    }
}

impl<'a> Scanner<'a, '_> {
    #[inline(never)]
    pub(crate) fn value(&mut self) -> Option<Value<'a>> {
        self.scratch.builder.clear();
        self.part()?;
        Some(self.scratch.builder.finish(self.arena))
    }

    /// The same, but the value stays in the builder, behind those that it holds.
    #[inline(never)]
    pub(crate) fn part(&mut self) -> Option<Part> {
        let mark = self.scratch.builder.mark();
        self.scratch.prints.clear();
        self.scratch.disorder = 0;
        self.transcode(Place::Root, self.max_depth)?;
        if self.scratch.disorder > 0 {
            self.scratch
                .builder
                .reorder_since(mark, self.scratch.disorder);
        }
        Some(self.scratch.builder.since(mark))
    }

    /// Checks a value that nothing needs.
    #[inline(always)]
    pub(super) fn pass_value(&mut self) -> Option<()> {
        match self.peek()? {
            b'"' => self.budget.value().and(self.span()).map(drop),
            _ => {
                self.scratch.builder.clear();
                self.part().map(drop)
            }
        }
    }

    #[inline(never)]
    pub(crate) fn map(&mut self) -> Option<Map<'a>> {
        (self.peek()? == b'{').then(|| self.value()?.try_into().ok())?
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn transcode(&mut self, place: Place<'_>, levels: usize) -> Option<()> {
        self.budget.value()?;
        match self.peek()? {
            b'{' => self.object(place, levels.checked_sub(1)?),
            b'[' => self.array(place, levels.checked_sub(1)?),
            first => self.scalar(first, place),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn scalar(&mut self, first: u8, place: Place<'_>) -> Option<()> {
        match first {
            b'"' => {
                self.at += 1;
                let text = match self.plain_span::<{ span::TEXT }>() {
                    Some(plain) => plain,
                    None => {
                        self.unescape()?;
                        Span::exact(self.scratch.unescaped.as_bytes())
                    }
                };
                self.scratch.builder.add_string(place, text);
            }
            ..=b'9' => {
                let number = self.number()?;
                self.scratch.builder.add(place, number);
            }
            _ if self.eat_exactly(b"null") => self.scratch.builder.add(place, Node::Null),
            _ => {
                let value = self.boolean()?;
                self.scratch.builder.add(place, Node::Bool(value));
            }
        }
        Some(())
    }

    /// Passes a key and its colon. One with an escape is put in `unescaped`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn open_key<'k>(&mut self, unescaped: &'k mut Cow<'a, str>) -> Option<Key<'k>> {
        let rest = self.text.as_bytes().get(self.at..)?;
        if let Some([b'"', window @ ..]) = rest.first_chunk::<{ span::KEY + 3 }>()
            && let Some(len) = short_plain_len::<{ span::KEY }>(window)
            && window[len..][..2] == *b"\":"
        {
            self.at += len + 3;
            return Some(Key::new(Span::new(window, len)));
        }
        *unescaped = self.string()?;
        self.expect(b':')?;
        Some(Key::exact(unescaped.as_bytes()))
    }

    /// `levels` is how many may still be opened inside the object.
    #[inline(always)]
    fn note_disorder(&mut self, levels: usize) {
        self.scratch.disorder = self.scratch.disorder.max(self.max_depth - levels);
    }

    fn array(&mut self, place: Place<'_>, levels: usize) -> Option<()> {
        self.at += 1;
        let array = self.scratch.builder.open(place, ARRAY);
        let mut more = !self.eat(b']');
        while more {
            self.transcode(Place::Item, levels)?;
            more = self.separator(b']')?;
        }
        self.scratch.builder.close(array);
        Some(())
    }

    fn object(&mut self, place: Place<'_>, levels: usize) -> Option<()> {
        self.at += 1;
        let object = self.scratch.builder.open(place, OBJECT);
        let mut order = KeyOrder::open(&self.scratch.prints);
        let mut unescaped = Cow::default();
        let mut more = !self.eat(b'}');
        while more {
            let key = self.open_key(&mut unescaped)?;
            if order.admit(&mut self.scratch.prints, key).is_none() {
                self.note_disorder(levels);
            }
            self.transcode(Place::Member(key), levels)?;
            more = self.separator(b'}')?;
        }
        if order.close(&mut self.scratch.prints).is_none() {
            self.note_disorder(levels);
        }
        self.scratch.builder.close(object);
        Some(())
    }
}
