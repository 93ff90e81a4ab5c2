//! Writes fields. Generated code lists a message's fields once, to a [`Sink`] that sizes them,
//! writes them or looks for what cannot be written.

use std::borrow::Cow;

use super::out::Out;
use crate::event::{Count, Pointer, Timestamp};
use crate::value::binary::Node;
use crate::value::{Map, Value, View};
use crate::varint::{self, DELIMITED, VARINT};

/// A message.
pub(in crate::codec) trait Fields {
    fn fields(&self, sink: &mut impl Sink);
}

/// The value of a field: all that follows its key.
pub(in crate::codec) trait Put {
    const WIRE_TYPE: u8 = DELIMITED;

    fn size(&self) -> usize;

    fn put(&self, out: &mut impl Out);

    /// Whether a field with no presence leaves this value out.
    #[inline(always)]
    fn is_zero(&self) -> bool {
        false
    }

    #[inline(always)]
    fn gap(&self) -> Gap {
        Gap::None
    }
}

/// What a reader of a message's bytes would not get back.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::codec) enum Gap {
    None,
    /// A difference that means nothing, such as that between an empty list and an absent one.
    Form,
    /// A long integer, or an extra member that has no field.
    Data,
}

/// A field that one variant does not use, and that an extra member of this name can travel in.
pub(in crate::codec) enum Spare {
    Text(&'static str),
    Value(&'static str),
}

pub(in crate::codec) trait Sink: Sized {
    fn always<T: Put + ?Sized>(&mut self, number: u32, value: &T);

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn plain<T: Put + ?Sized>(&mut self, number: u32, value: &T) {
        if !value.is_zero() {
            self.always(number, value);
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn optional<T: Put + ?Sized>(&mut self, number: u32, value: Option<&T>) {
        if let Some(value) = value {
            self.always(number, value);
        }
    }

    #[inline(always)]
    fn repeated<T: Put>(&mut self, number: u32, values: &[T]) {
        if !values.is_empty() {
            self.each(number, values);
        }
    }

    /// The wire has one form for an empty list and an absent one, which `reads_as_empty` or not.
    #[inline(always)]
    fn optional_list<T: Put>(&mut self, number: u32, values: Option<&[T]>, reads_as_empty: bool) {
        let values = match values {
            Some([]) if !reads_as_empty => return self.changes_form(),
            None if reads_as_empty => return self.changes_form(),
            values => values.unwrap_or_default(),
        };
        self.repeated(number, values);
    }

    #[inline(always)]
    fn changes_form(&mut self) {}

    /// Out of line, so that what lists hold does not swell the code for the small events.
    #[inline(never)]
    fn each<T: Put>(&mut self, number: u32, values: &[T]) {
        for value in values {
            self.always(number, value);
        }
    }

    fn object_as_value(&mut self, number: u32, map: Option<&Map<'_>>) {
        self.optional(number, map.map(Map::node).as_ref());
    }

    #[inline(always)]
    fn spare_text(&mut self, number: u32, extra: Option<&Map<'_>>, name: &str) {
        self.optional(number, extra.and_then(|extra| extra.get(name)?.as_str()));
    }

    #[inline(always)]
    fn spare_value(&mut self, number: u32, extra: Option<&Map<'_>>, name: &str) {
        self.optional(
            number,
            extra
                .and_then(|extra| Some(extra.get(name)?.node()))
                .as_ref(),
        );
    }

    /// The extra members of an open record, of which only the `spare` ones are written.
    #[inline(always)]
    fn extra(&mut self, _extra: Option<&Map<'_>>, _spare: &[Spare]) {}
}

/// For the transcoder, which has no type for a message, and lists its fields in place.
pub(in crate::codec) trait FlatSink: Sink {
    /// Begins a field that holds a message of `size` bytes.
    fn header(&mut self, number: u32, size: usize);

    /// Adds whole fields.
    fn encoded(&mut self, fields: &[u8]);
}

impl FlatSink for Vec<u8> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn header(&mut self, number: u32, size: usize) {
        varint::put(self, varint::key(number, DELIMITED));
        varint::put(self, size as u64);
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn encoded(&mut self, fields: &[u8]) {
        self.extend_from_slice(fields);
    }
}

impl FlatSink for Size {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn header(&mut self, number: u32, size: usize) {
        self.0 +=
            varint::size(varint::key(number, DELIMITED)) + varint::delimited_size(size) - size;
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn encoded(&mut self, fields: &[u8]) {
        self.0 += fields.len();
    }
}

pub(in crate::codec) struct Size(pub usize);

impl Sink for Size {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn always<T: Put + ?Sized>(&mut self, number: u32, value: &T) {
        self.0 += varint::size(varint::key(number, T::WIRE_TYPE)) + value.size();
    }
}

/// Each level sizes its children again. The schema is only a few levels deep and an open value
/// knows its size, so that stays linear.
#[inline(always)]
pub(super) fn size_of_fields(message: &impl Fields) -> usize {
    let mut size = Size(0);
    message.fields(&mut size);
    size.0
}

impl Sink for Gap {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn always<T: Put + ?Sized>(&mut self, _: u32, value: &T) {
        *self = value.gap().max(*self);
    }

    /// In line, so that it vanishes for the lists that can lose nothing.
    #[inline(always)]
    fn each<T: Put>(&mut self, number: u32, values: &[T]) {
        values.iter().for_each(|value| self.always(number, value));
    }

    #[inline(always)]
    fn changes_form(&mut self) {
        *self = Self::Form.max(*self);
    }

    fn object_as_value(&mut self, number: u32, map: Option<&Map<'_>>) {
        self.optional(number, map);
    }

    #[inline(always)]
    fn extra(&mut self, extra: Option<&Map<'_>>, spare: &[Spare]) {
        if let Some(extra) = extra {
            *self = gap_in_extra(extra, spare).max(*self);
        }
    }
}

#[cold]
fn gap_in_extra(extra: &Map<'_>, spare: &[Spare]) -> Gap {
    let is_carried = |(name, value): (&str, View<'_>)| {
        value.is_null()
            || spare.iter().any(|spare| match *spare {
                Spare::Text(field) => field == name && value.as_str().is_some(),
                Spare::Value(field) => field == name,
            })
    };
    match extra.iter().all(is_carried) && !extra.has_long_integer() {
        true => Gap::Form,
        false => Gap::Data,
    }
}

#[inline(always)]
pub(super) fn gap_in_fields(message: &impl Fields) -> Gap {
    let mut gap = Gap::None;
    message.fields(&mut gap);
    gap
}

impl<T: Fields> Put for T {
    #[inline(always)]
    fn size(&self) -> usize {
        varint::delimited_size(size_of_fields(self))
    }

    #[inline(always)]
    fn put(&self, out: &mut impl Out) {
        out.message(self);
    }

    #[inline(always)]
    fn gap(&self) -> Gap {
        gap_in_fields(self)
    }
}

impl<T: Fields> Fields for Box<T> {
    #[inline(never)]
    fn fields(&self, sink: &mut impl Sink) {
        T::fields(self, sink);
    }
}

macro_rules! delimited {
    ($($name:ty => |$value:ident| $bytes:expr $(, unless $is_unfit:expr)?;)*) => {$(
        impl Put for $name {
            #[inline(always)]
            fn size(&self) -> usize {
                let $value = self;
                varint::delimited_size($bytes.len())
            }

            #[inline(always)]
            fn put(&self, out: &mut impl Out) {
                let $value = self;
                $(if $is_unfit {
                    out.decline();
                })?
                out.delimited($bytes);
            }

            #[inline(always)]
            fn is_zero(&self) -> bool {
                let $value = self;
                $bytes.is_empty()
            }

            $(#[inline(always)]
            fn gap(&self) -> Gap {
                let $value = self;
                if $is_unfit { Gap::Data } else { Gap::None }
            })?
        }
    )*};
}
delimited! {
    str => |text| text.as_bytes();
    Cow<'_, str> => |text| text.as_bytes();
    Pointer<'_> => |pointer| pointer.as_str().as_bytes();
    Value<'_> => |value| value.as_bytes(), unless value.has_long_integer();
    Map<'_> => |map| map.as_bytes(), unless map.has_long_integer();
}

macro_rules! varints {
    ($($name:ty => |$value:ident| $number:expr;)*) => {$(
        impl Put for $name {
            const WIRE_TYPE: u8 = VARINT;

            #[inline(always)]
            fn size(&self) -> usize {
                let $value = *self;
                varint::size($number)
            }

            #[inline(always)]
            fn put(&self, out: &mut impl Out) {
                let $value = *self;
                out.varint($number);
            }

            #[inline(always)]
            fn is_zero(&self) -> bool {
                let $value = *self;
                $number == 0
            }
        }
    )*};
}
varints! {
    bool => |value| u64::from(value);
    u32 => |value| u64::from(value);
    Count => |count| count.get();
    Timestamp => |time| time.get().cast_unsigned();
}

impl Put for Node<'_> {
    fn size(&self) -> usize {
        varint::delimited_size(Node::size(*self))
    }

    fn put(&self, out: &mut impl Out) {
        out.varint(Node::size(*self) as u64);
        out.through_vec(|out| Node::put(*self, out));
    }
}
