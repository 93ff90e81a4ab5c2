//! Writes the application's types straight into a value's canonical bytes, or as JSON text. The
//! result is the value of the text that serde_json would write.

use serde::ser::{self, Serialize, Serializer};

use super::key::KeySerializer;
use super::output::{At, Encoded, Item, Output, Root, Text};
use super::{SERDE_JSON_PRIVATE, conversion};
use crate::limits::Budget;
use crate::value::binary::{ARRAY, Key, Node, OBJECT};
use crate::value::number::MAX_EXACT_INTEGER;
use crate::value::{Json, Value};
use crate::{Error, Limit, Limits};

/// Converts `value` within the default limits.
#[inline]
pub(super) fn to_value<T: Serialize + ?Sized>(value: &T) -> Result<Value<'static>, Error> {
    to_value_within(value, &mut Budget::new(Limits::DEFAULT.max_elements()))
}

/// The same for one of several values in an event, which share the limit on elements.
pub(super) fn to_value_within<T: Serialize + ?Sized>(
    value: &T,
    budget: &mut Budget,
) -> Result<Value<'static>, Error> {
    let max_depth = Limits::DEFAULT.max_depth();
    write(value, Encoded::new(), budget, max_depth).map(Encoded::into_value)
}

/// Appends the JSON of `value` to `text`, within the default limit on elements.
pub(crate) fn to_text<T: Serialize + ?Sized>(
    value: &T,
    text: Vec<u8>,
    max_depth: usize,
) -> Result<Vec<u8>, Error> {
    let budget = &mut Budget::new(Limits::DEFAULT.max_elements());
    write(value, Text(text), budget, max_depth).map(|text| text.0)
}

#[inline(always)]
fn write<O: Output, T: Serialize + ?Sized>(
    value: &T,
    output: O,
    budget: &mut Budget,
    max_depth: usize,
) -> Result<O, Error> {
    let mut writer = ValueWriter {
        output,
        budget: budget.clone(),
        depth: 0,
        max_depth,
        failure: None,
    };
    value.serialize(writer.at(Root))?;
    *budget = writer.budget;
    writer.failure.map_or(Ok(writer.output), Err)
}

struct ValueWriter<O> {
    output: O,
    budget: Budget,
    /// How many objects and arrays are open.
    depth: usize,
    max_depth: usize,
    /// An element's error leaves the bytes half written, even if a `Serialize` ignores it and goes on.
    failure: Option<Error>,
}

impl<O: Output> ValueWriter<O> {
    #[inline(always)]
    fn at<P: At>(&mut self, place: P) -> ValueSerializer<'_, P, O> {
        ValueSerializer {
            writer: self,
            place,
        }
    }

    #[inline(always)]
    fn count_value(&mut self) -> Result<(), Error> {
        let counted = self.budget.value();
        counted.ok_or_else(|| Error::limit(Limit::Elements, &Limits::DEFAULT))
    }

    #[inline]
    fn open(&mut self, place: impl At, kind: u8) -> Result<O::Container, Error> {
        self.count_value()?;
        if self.depth == self.max_depth {
            return Err(Error::limit(Limit::Depth, &Limits::DEFAULT));
        }
        self.depth += 1;
        Ok(self.output.open(place.get(), kind))
    }

    #[inline]
    fn close(&mut self, container: O::Container) {
        if self.failure.is_none() {
            self.output.close(container);
        }
        self.depth -= 1;
    }

    #[cold]
    fn fail(&mut self, error: Error) -> Error {
        self.failure = Some(error.clone());
        error
    }

    #[cold]
    fn fail_in_member(&mut self, error: Error, key: &[u8]) -> Error {
        self.fail(error.inside_member(&String::from_utf8_lossy(key)))
    }

    /// Begins `{"name": …}`, the object around the content of an enum's variant.
    fn open_variant(&mut self, place: impl At, name: Name) -> Result<Variant<O>, Error> {
        let object = self.open(place, OBJECT)?;
        Ok(Variant { object, name })
    }
}

struct Variant<O: Output> {
    object: O::Container,
    name: Name,
}

/// Writes one value at its place.
struct ValueSerializer<'w, P, O: Output> {
    writer: &'w mut ValueWriter<O>,
    place: P,
}

impl<'w, P: At, O: Output> ValueSerializer<'w, P, O> {
    #[inline(always)]
    fn scalar(self, node: Node<'_>) -> Result<(), Error> {
        self.writer.count_value()?;
        self.writer.output.add(self.place.get(), node);
        Ok(())
    }

    #[inline(never)]
    fn long_integer(self, value: impl itoa::Integer) -> Result<(), Error> {
        self.scalar(Node::Integer(itoa::Buffer::new().format(value).as_bytes()))
    }

    #[inline]
    fn array(self) -> Result<ArrayWriter<'w, O>, Error> {
        Ok(ArrayWriter {
            container: self.writer.open(self.place, ARRAY)?,
            writer: self.writer,
            index: 0,
        })
    }

    #[inline(always)]
    fn object(self) -> Result<ObjectWriter<'w, O>, Error> {
        Ok(ObjectWriter {
            container: self.writer.open(self.place, OBJECT)?,
            keys: self.writer.output.open_keys(),
            writer: self.writer,
        })
    }
}

#[inline(always)]
fn member(key: &str) -> Key<'_> {
    Key::exact(key.as_bytes())
}

#[cold]
fn not_finite(value: f64) -> Error {
    conversion(format_args!("JSON has no {value}"))
}

type Name = &'static str;

macro_rules! serialize_integers {
    ($($method:ident: $integer:ty),*) => {$(
        #[inline]
        fn $method(self, value: $integer) -> Result<(), Error> {
            match u128::from(value.abs_diff(0)) <= u128::from(MAX_EXACT_INTEGER) {
                true => {
                    self.writer.count_value()?;
                    self.writer.output.add_integer(self.place.get(), value as i64);
                    Ok(())
                }
                false => self.long_integer(value),
            }
        }
    )*};
}

impl<'w, P: At, O: Output> Serializer for ValueSerializer<'w, P, O> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = ArrayWriter<'w, O>;
    type SerializeTuple = ArrayWriter<'w, O>;
    type SerializeTupleStruct = ArrayWriter<'w, O>;
    type SerializeTupleVariant = VariantWriter<O, ArrayWriter<'w, O>>;
    type SerializeMap = MapWriter<'w, O>;
    type SerializeStruct = StructWriter<'w, P, O>;
    type SerializeStructVariant = VariantWriter<O, ObjectWriter<'w, O>>;

    serialize_integers!(
        serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64, serialize_i128: i128,
        serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64, serialize_u128: u128
    );

    #[inline]
    fn serialize_bool(self, value: bool) -> Result<(), Error> {
        self.scalar(Node::Bool(value))
    }

    #[inline]
    fn serialize_f32(self, value: f32) -> Result<(), Error> {
        if !value.is_finite() {
            return Err(not_finite(value.into()));
        }
        self.writer.count_value()?;
        self.writer.output.add_f32(self.place.get(), value);
        Ok(())
    }

    #[inline]
    fn serialize_f64(self, value: f64) -> Result<(), Error> {
        match value.is_finite() {
            true => self.scalar(Node::Number(value)),
            false => Err(not_finite(value)),
        }
    }

    fn serialize_char(self, value: char) -> Result<(), Error> {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Result<(), Error> {
        self.scalar(Node::String(text.as_bytes()))
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<(), Error> {
        self.collect_seq(bytes)
    }

    #[inline]
    fn serialize_none(self) -> Result<(), Error> {
        self.scalar(Node::Null)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Error> {
        value.serialize(self)
    }

    #[inline]
    fn serialize_unit(self) -> Result<(), Error> {
        self.scalar(Node::Null)
    }

    #[inline]
    fn serialize_unit_struct(self, _: Name) -> Result<(), Error> {
        self.scalar(Node::Null)
    }

    #[inline]
    fn serialize_unit_variant(self, _: Name, _: u32, variant: Name) -> Result<(), Error> {
        self.serialize_str(variant)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: Name,
        value: &T,
    ) -> Result<(), Error> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        variant: Name,
        value: &T,
    ) -> Result<(), Error> {
        let mut object = self.object()?;
        object.member(member(variant), value)?;
        object.close();
        Ok(())
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<ArrayWriter<'w, O>, Error> {
        self.array()
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<ArrayWriter<'w, O>, Error> {
        self.array()
    }

    #[inline]
    fn serialize_tuple_struct(self, _: Name, _: usize) -> Result<ArrayWriter<'w, O>, Error> {
        self.array()
    }

    fn serialize_tuple_variant(
        self,
        _: Name,
        _: u32,
        name: Name,
        _: usize,
    ) -> Result<Self::SerializeTupleVariant, Error> {
        let variant = self.writer.open_variant(self.place, name)?;
        let content = self.writer.at(member(name)).array()?;
        Ok(VariantWriter { variant, content })
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<MapWriter<'w, O>, Error> {
        let (object, key) = (self.object()?, Vec::new());
        Ok(MapWriter { object, key })
    }

    #[inline(always)]
    fn serialize_struct(self, name: Name, _: usize) -> Result<Self::SerializeStruct, Error> {
        match name.starts_with(SERDE_JSON_PRIVATE) {
            true => Ok(StructWriter::JsonText(self)),
            false => self.object().map(StructWriter::Object),
        }
    }

    fn serialize_struct_variant(
        self,
        _: Name,
        _: u32,
        name: Name,
        _: usize,
    ) -> Result<Self::SerializeStructVariant, Error> {
        let variant = self.writer.open_variant(self.place, name)?;
        let content = self.writer.at(member(name)).object()?;
        Ok(VariantWriter { variant, content })
    }
}

struct ArrayWriter<'w, O: Output> {
    writer: &'w mut ValueWriter<O>,
    container: O::Container,
    index: usize,
}

impl<'w, O: Output> ArrayWriter<'w, O> {
    #[inline]
    fn element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        (value.serialize(self.writer.at(Item)))
            .map_err(|error| self.writer.fail(error.inside_element(self.index)))?;
        self.index += 1;
        Ok(())
    }

    #[inline]
    fn close(self) -> &'w mut ValueWriter<O> {
        self.writer.close(self.container);
        self.writer
    }
}

macro_rules! serialize_as_array {
    ($($compound:ident: $method:ident),*) => {$(
        impl<O: Output> ser::$compound for ArrayWriter<'_, O> {
            type Ok = ();
            type Error = Error;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
                self.element(value)
            }

            #[inline]
            fn end(self) -> Result<(), Error> {
                self.close();
                Ok(())
            }
        }
    )*};
}
serialize_as_array!(
    SerializeSeq: serialize_element,
    SerializeTuple: serialize_element,
    SerializeTupleStruct: serialize_field
);

struct ObjectWriter<'w, O: Output> {
    writer: &'w mut ValueWriter<O>,
    container: O::Container,
    keys: O::Keys,
}

impl<'w, O: Output> ObjectWriter<'w, O> {
    /// In line, so that the work on the name of a struct's field is done by the compiler.
    #[inline(always)]
    fn member<T: Serialize + ?Sized>(&mut self, key: Key<'_>, value: &T) -> Result<(), Error> {
        let name = key.bytes;
        (self.writer.output).note_key(&mut self.keys, key, self.writer.depth);
        (value.serialize(self.writer.at(key)))
            .map_err(|error| self.writer.fail_in_member(error, name))
    }

    #[inline]
    fn close(self) -> &'w mut ValueWriter<O> {
        self.writer.output.close_keys(self.keys, self.writer.depth);
        self.writer.close(self.container);
        self.writer
    }
}

struct MapWriter<'w, O: Output> {
    object: ObjectWriter<'w, O>,
    /// The key whose value comes next, for the few maps that give the two apart.
    key: Vec<u8>,
}

impl<O: Output> ser::SerializeMap for MapWriter<'_, O> {
    type Ok = ();
    type Error = Error;

    #[inline]
    fn serialize_entry<K: Serialize + ?Sized, V: Serialize + ?Sized>(
        &mut self,
        key: &K,
        value: &V,
    ) -> Result<(), Error> {
        key.serialize(KeySerializer(|key: Key<'_>| self.object.member(key, value)))
    }

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        self.key = key.serialize(KeySerializer(|key: Key<'_>| Ok(key.bytes.to_vec())))?;
        Ok(())
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        self.object.member(Key::exact(&self.key), value)
    }

    #[inline]
    fn end(self) -> Result<(), Error> {
        self.object.close();
        Ok(())
    }
}

enum StructWriter<'w, P, O: Output> {
    Object(ObjectWriter<'w, O>),
    /// One of serde_json's own structs, whose only field is the JSON text that it stands for.
    JsonText(ValueSerializer<'w, P, O>),
}

impl<P: At, O: Output> ser::SerializeStruct for StructWriter<'_, P, O> {
    type Ok = ();
    type Error = Error;

    #[inline(always)]
    fn serialize_field<T: Serialize + ?Sized>(
        &mut self,
        key: Name,
        value: &T,
    ) -> Result<(), Error> {
        match self {
            Self::Object(object) => object.member(member(key), value),
            Self::JsonText(to) => write_json_text(to.writer.at(to.place), value),
        }
    }

    #[inline(always)]
    fn end(self) -> Result<(), Error> {
        if let Self::Object(object) = self {
            object.close();
        }
        Ok(())
    }
}

#[cold]
fn write_json_text<O: Output, T: Serialize + ?Sized>(
    to: ValueSerializer<'_, impl At, O>,
    value: &T,
) -> Result<(), Error> {
    let parse = |text: Key<'_>| String::from_utf8_lossy(text.bytes).parse();
    match value.serialize(KeySerializer(parse))? {
        // A long integer would be serialized as text again.
        Json::Number(number) => to.scalar(number.node()),
        json => json.serialize(to),
    }
}

struct VariantWriter<O: Output, C> {
    variant: Variant<O>,
    content: C,
}

impl<O: Output> ser::SerializeTupleVariant for VariantWriter<O, ArrayWriter<'_, O>> {
    type Ok = ();
    type Error = Error;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        (self.content.element(value)).map_err(|error| error.inside_member(self.variant.name))
    }

    fn end(self) -> Result<(), Error> {
        self.content.close().close(self.variant.object);
        Ok(())
    }
}

impl<O: Output> ser::SerializeStructVariant for VariantWriter<O, ObjectWriter<'_, O>> {
    type Ok = ();
    type Error = Error;

    fn serialize_field<T: Serialize + ?Sized>(
        &mut self,
        key: Name,
        value: &T,
    ) -> Result<(), Error> {
        (self.content.member(member(key), value))
            .map_err(|error| error.inside_member(self.variant.name))
    }

    fn end(self) -> Result<(), Error> {
        self.content.close().close(self.variant.object);
        Ok(())
    }
}
