//! From a canonical protobuf `Event` to JSON text. Strings and open values are checked as they
//! are printed.

use crate::Limits;
use crate::codec::json::Print;
use crate::codec::protobuf::{Cursor, Repeated, Unchecked, only_arm};
use crate::event::*;
use crate::schema::is_pointer;
use crate::value::binary::{Checker, NULL};
use crate::value::span::Span;
use crate::value::text::print;

/// Appends the JSON of `message`, which is a part of `buffer`.
#[inline(always)]
pub(in crate::codec) fn to_json(
    message: &[u8],
    buffer: &[u8],
    limits: &Limits,
    out: &mut Vec<u8>,
) -> Option<()> {
    let (number, payload) = only_arm(message)?;
    let mut printer = Printer {
        buffer,
        checker: Checker::new(limits),
        out,
    };
    event(number, payload, &mut printer)
}

struct Printer<'a, 'o> {
    /// What follows a short string here lets it be checked and copied in a fixed number of steps.
    buffer: &'a [u8],
    checker: Checker,
    out: &'o mut Vec<u8>,
}

impl<'a> Printer<'a, '_> {
    #[inline(always)]
    fn literal<const N: usize>(&mut self, text: &[u8; N]) {
        self.out.extend_from_slice(text);
    }

    #[inline(always)]
    fn scalar(&mut self, value: impl Print) -> Option<()> {
        value.print(self.out);
        Some(())
    }

    #[inline(always)]
    fn text(&mut self, Unchecked(text): Unchecked<'a>) -> Option<()> {
        print::checked_string(self.out, Span::within(self.buffer, text))
    }

    fn pointer(&mut self, pointer: Unchecked<'a>) -> Option<()> {
        is_pointer(pointer.0).then(|| self.text(pointer))?
    }

    fn value(&mut self, Unchecked(value): Unchecked<'a>) -> Option<()> {
        self.checker.visit_value(value, self.buffer, self.out)
    }

    #[inline(never)]
    fn non_null(&mut self, value: Unchecked<'a>) -> Option<()> {
        (value.0.first() != Some(&NULL)).then(|| self.value(value))?
    }

    #[inline(never)]
    fn map(&mut self, Unchecked(map): Unchecked<'a>) -> Option<()> {
        self.checker.visit_map(map, self.buffer, self.out)
    }

    fn patch(&mut self, operations: Repeated<'a>) -> Option<()> {
        let start = self.out.len();
        for message in operations {
            self.checker.budget.list_entry()?;
            self.literal(b",");
            operation(message, self)?;
        }
        print::enclose(self.out, start, *b"[]");
        Some(())
    }
}

include!(concat!(env!("OUT_DIR"), "/to_json.rs"));
