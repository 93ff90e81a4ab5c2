//! From a canonical protobuf `Event` to JSON text. Strings and open values are checked as they
//! are printed.

use crate::Limits;
use crate::codec::json::Print;
use crate::codec::protobuf::{Cursor, Repeated, Unchecked, only_arm};
use crate::event::*;
use crate::schema::is_pointer;
use crate::value::binary::{Checker, NULL, Visitor};
use crate::value::span::{self, Span};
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

/// Each method writes one member: its `lead`, which is `,"name":`, and then its value. They stay out
/// of line, so that the generated code is small. The length of `lead` makes its copy a few moves.
impl<'a> Printer<'a, '_> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn literal<const N: usize>(&mut self, text: &[u8; N]) {
        self.out.extend_from_slice(text);
    }

    #[inline(never)]
    fn scalar<const N: usize>(&mut self, lead: &[u8; N], value: impl Print) -> Option<()> {
        self.literal(lead);
        value.print(self.out);
        Some(())
    }

    #[inline(never)]
    fn text<const N: usize>(&mut self, lead: &[u8; N], text: Unchecked<'a>) -> Option<()> {
        self.literal(lead);
        let text = Span::within(self.buffer, text.0);
        // Ids and tokens each have their own copy of this branch, so it is seldom mispredicted.
        match text.len() <= span::KEY {
            true => print::checked_short_string(self.out, text),
            false => self.out.string(text),
        }
    }

    fn pointer<const N: usize>(&mut self, lead: &[u8; N], pointer: Unchecked<'a>) -> Option<()> {
        is_pointer(pointer.0).then(|| self.text(lead, pointer))?
    }

    #[inline(never)]
    fn value(&mut self, lead: &[u8], value: Unchecked<'a>) -> Option<()> {
        self.out.extend_from_slice(lead);
        self.checker.visit_value(value.0, self.buffer, self.out)
    }

    #[inline(never)]
    fn non_null(&mut self, lead: &[u8], value: Unchecked<'a>) -> Option<()> {
        (value.0.first() != Some(&NULL)).then(|| self.value(lead, value))?
    }

    #[inline(never)]
    fn map(&mut self, lead: &[u8], map: Unchecked<'a>) -> Option<()> {
        self.out.extend_from_slice(lead);
        self.checker.visit_map(map.0, self.buffer, self.out)
    }

    #[inline(never)]
    fn patch(&mut self, lead: &[u8], operations: Repeated<'a>) -> Option<()> {
        self.out.extend_from_slice(lead);
        let start = self.out.len();
        for message in operations {
            self.checker.budget.list_entry()?;
            self.out.push(b',');
            operation(message, self)?;
        }
        print::enclose(self.out, start, *b"[]");
        Some(())
    }
}

include!(concat!(env!("OUT_DIR"), "/to_json.rs"));
