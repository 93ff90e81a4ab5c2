//! Turns JSON text straight into a value's canonical bytes, with no tree in between.

use super::{Scanner, Scratch};
use crate::Limits;
use crate::value::binary::{ARRAY, KeyOrder, Node, OBJECT, Place};
use crate::value::{Map, Value};

impl Scanner<'_, '_> {
    /// A text that is one value, within the default limits.
    pub(crate) fn whole_value(text: &str) -> Option<Value<'static>> {
        let mut scratch = Scratch::default();
        let mut scanner = Scanner::new(text, &Limits::DEFAULT, None, &mut scratch);
        let value = scanner.value()?.into_owned();
        scanner.end().map(|()| value)
    }
}

impl<'a> Scanner<'a, '_> {
    /// Declines an object whose keys are repeated or not in the canonical order.
    pub(crate) fn value(&mut self) -> Option<Value<'a>> {
        self.scratch.builder.clear();
        self.scratch.prints.clear();
        self.transcode(Place::Root, self.max_depth)?;
        Some(Value::from_canonical(
            self.scratch.builder.finish(self.arena),
        ))
    }

    pub(crate) fn non_null(&mut self) -> Option<Value<'a>> {
        self.value().filter(|value| !value.is_null())
    }

    pub(crate) fn map(&mut self) -> Option<Map<'a>> {
        (self.peek()? == b'{').then(|| self.value()?.try_into().ok())?
    }

    #[inline(always)]
    fn transcode(&mut self, place: Place<'_>, levels: usize) -> Option<()> {
        self.budget.value()?;
        match self.peek()? {
            b'"' => {
                self.at += 1;
                let start = self.at;
                let text = match self.plain_end() {
                    Some(end) => &self.text.as_bytes()[start..end],
                    None => {
                        self.unescape()?;
                        self.scratch.unescaped.as_bytes()
                    }
                };
                self.scratch.builder.add(place, Node::String(text));
            }
            b'{' => self.object(place, levels.checked_sub(1)?)?,
            b'[' => self.array(place, levels.checked_sub(1)?)?,
            b'n' | b't' | b'f' => {
                let node = if self.eat_exactly(b"null") {
                    Node::Null
                } else {
                    Node::Bool(self.boolean()?)
                };
                self.scratch.builder.add(place, node);
            }
            _ => {
                let number = self.number()?;
                self.scratch.builder.add(place, Node::Number(number));
            }
        }
        Some(())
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
        let mut more = !self.eat(b'}');
        while more {
            let key = self.string()?;
            order.admit(&mut self.scratch.prints, key.as_bytes())?;
            self.expect(b':')?;
            self.transcode(Place::Member(key.as_bytes()), levels)?;
            more = self.separator(b'}')?;
        }
        order.close(&mut self.scratch.prints)?;
        self.scratch.builder.close(object);
        Some(())
    }
}
