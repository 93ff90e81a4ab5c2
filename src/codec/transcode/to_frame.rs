//! From compact JSON text that starts with its `type` to a canonical protobuf `Event`.
//!
//! Members come in any order, and a message starts with its size. So each member is first found
//! and checked, and then the fields are written from the text.

use crate::codec::json::Scan;
use crate::codec::protobuf::{FlatSink, Out, Put, Sink, Size};
use crate::event::*;
use crate::schema::is_pointer;
use crate::value::binary::{Builder, Part};
use crate::value::span::{self, Span};
use crate::value::text::Scanner;
use crate::varint;

/// Appends the message for the JSON that `scanner` starts with, and gives the length of that JSON.
#[inline(always)]
pub(in crate::codec) fn to_frame(mut scanner: Scanner<'_, '_>, out: &mut Vec<u8>) -> Option<usize> {
    scanner.scratch().builder.clear();
    let mut members = Members { scanner };
    event(&mut members, out)?;
    let is_fit = !members.scanner.scratch_ref().builder.has_long_integer();
    is_fit.then(|| members.scanner.offset())
}

/// Reads the members of one event. Its open values all go into the scanner's builder.
struct Members<'a, 's> {
    scanner: Scanner<'a, 's>,
}

/// Stands for the patch that was read last, whose fields are in the scanner's scratch space.
#[derive(Clone, Copy)]
struct Patch;

impl<'a> Members<'a, '_> {
    /// Passes `opening`, which ends in the quote before a tag, and then the tag.
    #[inline(always)]
    fn tag(&mut self, opening: &[u8]) -> Option<&'a [u8]> {
        let is_open = self.scanner.eat_exactly(opening);
        is_open.then(|| self.scanner.plain_span::<32>().map(Span::bytes))?
    }

    fn pointer(&mut self) -> Option<Span<'a>> {
        self.scanner.span().filter(|text| is_pointer(text.bytes()))
    }

    #[inline(never)]
    fn non_null(&mut self) -> Option<Part> {
        (self.scanner.peek()? != b'n').then(|| self.scanner.part())?
    }

    #[inline(never)]
    fn map(&mut self) -> Option<Part> {
        (self.scanner.peek()? == b'{').then_some(())?;
        let value = self.scanner.part()?;
        Some(self.scanner.scratch().builder.payload(value))
    }

    /// Encodes each operation as an occurrence of `field`.
    fn patch(&mut self, field: u32) -> Option<Patch> {
        let mut fields = std::mem::take(&mut self.scanner.scratch().operations);
        fields.clear();
        let read = self.read_operations(field, &mut fields);
        self.scanner.scratch().operations = fields;
        read.map(|()| Patch)
    }

    fn read_operations(&mut self, field: u32, out: &mut Vec<u8>) -> Option<()> {
        self.scanner.expect(b'[')?;
        let mut more = !self.scanner.eat(b']');
        while more {
            self.scanner.budget.list_entry()?;
            operation(self, field, out)?;
            more = self.scanner.separator(b']')?;
        }
        Some(())
    }

    #[inline(always)]
    fn operations(&self, _: Patch) -> &[u8] {
        &self.scanner.scratch_ref().operations
    }

    #[inline(always)]
    fn built(&self, part: Part) -> Built<'_> {
        Built(&self.scanner.scratch_ref().builder, part)
    }
}

struct Built<'b>(&'b Builder, Part);

impl Put for Built<'_> {
    #[inline(always)]
    fn size(&self) -> usize {
        varint::delimited_size(self.1.size())
    }

    #[inline(never)]
    fn put(&self, out: &mut impl Out) {
        out.varint(self.1.size() as u64);
        out.through_vec(|out| self.0.append_part(self.1, out));
    }
}

impl Put for Span<'_> {
    #[inline(always)]
    fn size(&self) -> usize {
        varint::delimited_size(self.len())
    }

    #[inline(always)]
    fn put(&self, out: &mut impl Out) {
        match self.window::<{ span::TEXT }>() {
            Some(window) => out.short_text(window, self.len()),
            None => put_long_text(self.bytes(), out),
        }
    }

    #[inline(always)]
    fn is_zero(&self) -> bool {
        self.len() == 0
    }
}

#[inline(never)]
fn put_long_text(text: &[u8], out: &mut impl Out) {
    out.delimited(text);
}

include!(concat!(env!("OUT_DIR"), "/to_frame.rs"));
