//! Writes JSON text. Generated code lists an object's members once, to a [`MemberSink`] that
//! prints them or hands them to serde.

use std::borrow::Cow;
use std::convert::Infallible;

use serde::Serialize;

use crate::event::{Content, Count, NonEmpty, Pointer, Timestamp};
use crate::schema::Record;
use crate::value::text::print;
use crate::value::{Map, Value};

/// An object.
pub(super) trait Members {
    fn members<S: MemberSink>(&self, sink: &mut S) -> Result<(), S::Error>;
}

pub(crate) trait Print {
    fn print(&self, out: &mut Vec<u8>);
}

pub(super) trait MemberSink {
    type Error;

    /// `lead` is `,"name":`.
    fn member<T: Print + Serialize + ?Sized>(
        &mut self,
        name: &str,
        lead: &str,
        value: &T,
    ) -> Result<(), Self::Error>;

    /// `text` is `,"name":"value"`.
    fn fixed(&mut self, name: &str, value: &str, text: &str) -> Result<(), Self::Error>;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn optional<T: Print + Serialize>(
        &mut self,
        name: &str,
        lead: &str,
        value: Option<&T>,
    ) -> Result<(), Self::Error> {
        value.map_or(Ok(()), |value| self.member(name, lead, value))
    }

    /// An extra member never stands in for one of the record's own.
    fn extra(&mut self, extra: Option<&Map<'_>>, record: &Record) -> Result<(), Self::Error> {
        let mut members = extra
            .into_iter()
            .flat_map(Map::iter)
            .filter(|(name, _)| record.member(name).is_none());
        members.try_for_each(|(name, value)| {
            let quoted = print::to_string(|out| name.print(out));
            self.member(name, &format!(",{quoted}:"), &value)
        })
    }
}

impl MemberSink for Vec<u8> {
    type Error = Infallible;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn member<T: Print + ?Sized>(
        &mut self,
        _: &str,
        lead: &str,
        value: &T,
    ) -> Result<(), Infallible> {
        self.extend_from_slice(lead.as_bytes());
        value.print(self);
        Ok(())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn fixed(&mut self, _: &str, _: &str, text: &str) -> Result<(), Infallible> {
        self.extend_from_slice(text.as_bytes());
        Ok(())
    }
}

impl<T: Members> Print for T {
    #[inline]
    fn print(&self, out: &mut Vec<u8>) {
        let start = out.len();
        let Ok(()) = self.members(out);
        print::enclose(out, start, *b"{}");
    }
}

impl<T: Members> Members for Box<T> {
    fn members<S: MemberSink>(&self, sink: &mut S) -> Result<(), S::Error> {
        T::members(self, sink)
    }
}

impl<T: Print> Print for [T] {
    fn print(&self, out: &mut Vec<u8>) {
        print::separated(out, *b"[]", self, |out, element| element.print(out));
    }
}

impl<T: Print> Print for Vec<T> {
    fn print(&self, out: &mut Vec<u8>) {
        self[..].print(out);
    }
}

impl<T: Print> Print for NonEmpty<T> {
    fn print(&self, out: &mut Vec<u8>) {
        self[..].print(out);
    }
}

macro_rules! leaves {
    ($($name:ty => |$value:ident, $out:ident| $print:expr;)*) => {$(
        impl Print for $name {
            #[inline]
            fn print(&self, $out: &mut Vec<u8>) {
                let $value = self;
                $print
            }
        }
    )*};
}
leaves! {
    str => |text, out| print::string(out, text.as_bytes());
    Cow<'_, str> => |text, out| str::print(text, out);
    Pointer<'_> => |pointer, out| pointer.as_str().print(out);
    bool => |value, out| print::boolean(out, *value);
    Timestamp => |time, out| print::integer(out, time.get());
    Count => |count, out| print::integer(out, count.get().cast_signed());
    Value<'_> => |value, out| print::value(out, value.node());
    Map<'_> => |map, out| print::value(out, map.node());
    crate::value::View<'_> => |view, out| print::value(out, view.node());
    Content<'_> => |content, out| match content {
        Content::Text(text) => text.print(out),
        Content::Parts(parts) => parts.print(out),
    };
}
