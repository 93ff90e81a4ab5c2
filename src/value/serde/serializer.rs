//! Writes the application's types straight into a value's canonical bytes. The result is the value
//! of the text that serde_json would write.

use serde::ser::{self, Serialize, Serializer};

use super::key::KeySerializer;
use super::{SERDE_JSON_PRIVATE, conversion};
use crate::limits::Budget;
use crate::value::binary::{
    self, ARRAY, Builder, Container, Key, KeyOrder, Node, OBJECT, Place, Prints,
};
use crate::value::number::MAX_EXACT_INTEGER;
use crate::value::{Json, Value};
use crate::{Error, Limit, Limits};

/// Saves the first few steps of growing. The value is cut to its size in the end.
const FIRST_CAPACITY: usize = 512;

/// Converts `value` within the default limits.
pub(super) fn to_value<T: Serialize + ?Sized>(value: &T) -> Result<Value<'static>, Error> {
    to_value_within(value, &mut Budget::new(Limits::DEFAULT.max_elements()))
}

/// The same for one of several values in an event, which share the limit on elements.
pub(crate) fn to_value_within<T: Serialize + ?Sized>(
    value: &T,
    budget: &mut Budget,
) -> Result<Value<'static>, Error> {
    let mut writer = ValueWriter {
        budget: budget.clone(),
        builder: Builder::with_capacity(FIRST_CAPACITY),
        prints: Prints::new(),
        levels: Limits::DEFAULT.max_depth(),
        is_canonical: true,
        key_buffers: Vec::new(),
        failure: None,
    };
    value.serialize(writer.at(Place::Root))?;
    if let Some(ignored) = writer.failure {
        return Err(ignored);
    }
    *budget = writer.budget;
    let value = writer.builder.into_value();
    Ok(match writer.is_canonical {
        true => value,
        false => binary::reorder(value.as_bytes()),
    })
}

struct ValueWriter {
    budget: Budget,
    builder: Builder,
    prints: Prints,
    /// How many more objects and arrays may be opened.
    levels: usize,
    /// Whether no key so far was repeated, and no array index came out of the official order.
    is_canonical: bool,
    /// Buffers for the keys of maps, so that there is one for each level and not for each map.
    key_buffers: Vec<String>,
    /// An element's error leaves the bytes half written, even if a `Serialize` ignores it and goes on.
    failure: Option<Error>,
}

impl ValueWriter {
    #[inline(always)]
    fn at<'k>(&mut self, place: Place<'k>) -> ValueSerializer<'_, 'k> {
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
    fn open(&mut self, place: Place<'_>, kind: u8) -> Result<Container, Error> {
        self.count_value()?;
        let levels = self.levels.checked_sub(1);
        self.levels = levels.ok_or_else(|| Error::limit(Limit::Depth, &Limits::DEFAULT))?;
        Ok(self.builder.open(place, kind))
    }

    #[inline]
    fn close(&mut self, container: Container) {
        if self.failure.is_none() {
            self.builder.close(container);
        }
        self.levels += 1;
    }

    #[cold]
    fn fail(&mut self, error: Error) -> Error {
        self.failure = Some(error.clone());
        error
    }

    /// Begins `{"name": …}`, the object around the content of an enum's variant.
    fn open_variant(&mut self, place: Place<'_>, name: Name) -> Result<Variant, Error> {
        let object = self.open(place, OBJECT)?;
        Ok(Variant { object, name })
    }
}

struct Variant {
    object: Container,
    name: Name,
}

/// Writes one value at its place.
struct ValueSerializer<'w, 'k> {
    writer: &'w mut ValueWriter,
    place: Place<'k>,
}

impl<'w> ValueSerializer<'w, '_> {
    #[inline(always)]
    fn scalar(self, node: Node<'_>) -> Result<(), Error> {
        self.writer.count_value()?;
        self.writer.builder.add(self.place, node);
        Ok(())
    }

    #[inline(never)]
    fn long_integer(self, value: impl std::fmt::Display) -> Result<(), Error> {
        self.scalar(Node::Integer(value.to_string().as_bytes()))
    }

    #[inline]
    fn array(self) -> Result<ArrayWriter<'w>, Error> {
        Ok(ArrayWriter {
            container: self.writer.open(self.place, ARRAY)?,
            writer: self.writer,
            index: 0,
        })
    }

    #[inline(always)]
    fn object(self) -> Result<ObjectWriter<'w>, Error> {
        Ok(ObjectWriter {
            container: self.writer.open(self.place, OBJECT)?,
            order: KeyOrder::open(&self.writer.prints),
            writer: self.writer,
        })
    }
}

#[inline(always)]
fn member(key: &str) -> Place<'_> {
    Place::Member(Key::exact(key.as_bytes()))
}

type Name = &'static str;

macro_rules! serialize_integers {
    ($($method:ident: $integer:ty),*) => {$(
        #[inline]
        fn $method(self, value: $integer) -> Result<(), Error> {
            match u128::from(value.abs_diff(0)) <= u128::from(MAX_EXACT_INTEGER) {
                true => self.scalar(Node::Number(value as i64 as f64)),
                false => self.long_integer(value),
            }
        }
    )*};
}

impl<'w, 'k> Serializer for ValueSerializer<'w, 'k> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = ArrayWriter<'w>;
    type SerializeTuple = ArrayWriter<'w>;
    type SerializeTupleStruct = ArrayWriter<'w>;
    type SerializeTupleVariant = VariantWriter<ArrayWriter<'w>>;
    type SerializeMap = MapWriter<'w>;
    type SerializeStruct = StructWriter<'w, 'k>;
    type SerializeStructVariant = VariantWriter<ObjectWriter<'w>>;

    serialize_integers!(
        serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64, serialize_i128: i128,
        serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64, serialize_u128: u128
    );

    #[inline]
    fn serialize_bool(self, value: bool) -> Result<(), Error> {
        self.scalar(Node::Bool(value))
    }

    /// An `f32` stands for its shortest decimal, so that 0.1 does not become 0.10000000149011612.
    fn serialize_f32(self, value: f32) -> Result<(), Error> {
        let decimal = zmij::Buffer::new().format(value).parse();
        self.serialize_f64(decimal.map_err(conversion)?)
    }

    #[inline]
    fn serialize_f64(self, value: f64) -> Result<(), Error> {
        match value.is_finite() {
            true => self.scalar(Node::Number(value)),
            false => Err(conversion(format_args!("JSON has no {value}"))),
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
        object.member(variant, value)?;
        object.close();
        Ok(())
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<ArrayWriter<'w>, Error> {
        self.array()
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<ArrayWriter<'w>, Error> {
        self.array()
    }

    #[inline]
    fn serialize_tuple_struct(self, _: Name, _: usize) -> Result<ArrayWriter<'w>, Error> {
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
    fn serialize_map(self, _: Option<usize>) -> Result<MapWriter<'w>, Error> {
        let key = self.writer.key_buffers.pop().unwrap_or_default();
        let object = self.object()?;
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

struct ArrayWriter<'w> {
    writer: &'w mut ValueWriter,
    container: Container,
    index: usize,
}

impl<'w> ArrayWriter<'w> {
    #[inline]
    fn element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        (value.serialize(self.writer.at(Place::Item)))
            .map_err(|error| self.writer.fail(error.inside_element(self.index)))?;
        self.index += 1;
        Ok(())
    }

    #[inline]
    fn close(self) -> &'w mut ValueWriter {
        self.writer.close(self.container);
        self.writer
    }
}

macro_rules! serialize_as_array {
    ($($compound:ident: $method:ident),*) => {$(
        impl ser::$compound for ArrayWriter<'_> {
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

struct ObjectWriter<'w> {
    writer: &'w mut ValueWriter,
    container: Container,
    order: KeyOrder,
}

impl<'w> ObjectWriter<'w> {
    /// In line, so that the work on the name of a struct's field is done by the compiler.
    #[inline(always)]
    fn member<T: Serialize + ?Sized>(&mut self, key: &str, value: &T) -> Result<(), Error> {
        let (name, key) = (key, Key::exact(key.as_bytes()));
        if self.order.admit(&mut self.writer.prints, key).is_none() {
            self.writer.is_canonical = false;
        }
        (value.serialize(self.writer.at(Place::Member(key))))
            .map_err(|error| self.writer.fail(error.inside_member(name)))
    }

    #[inline]
    fn close(self) -> &'w mut ValueWriter {
        self.writer.is_canonical &= self.order.close(&mut self.writer.prints).is_some();
        self.writer.close(self.container);
        self.writer
    }
}

struct MapWriter<'w> {
    object: ObjectWriter<'w>,
    /// The key whose value comes next.
    key: String,
}

impl ser::SerializeMap for MapWriter<'_> {
    type Ok = ();
    type Error = Error;

    #[inline]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        self.key.clear();
        key.serialize(KeySerializer(&mut self.key))
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        self.object.member(&self.key, value)
    }

    #[inline]
    fn end(self) -> Result<(), Error> {
        self.object.close().key_buffers.push(self.key);
        Ok(())
    }
}

enum StructWriter<'w, 'k> {
    Object(ObjectWriter<'w>),
    /// One of serde_json's own structs, whose only field is the JSON text that it stands for.
    JsonText(ValueSerializer<'w, 'k>),
}

impl ser::SerializeStruct for StructWriter<'_, '_> {
    type Ok = ();
    type Error = Error;

    #[inline(always)]
    fn serialize_field<T: Serialize + ?Sized>(
        &mut self,
        key: Name,
        value: &T,
    ) -> Result<(), Error> {
        match self {
            Self::Object(object) => object.member(key, value),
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
fn write_json_text<T: Serialize + ?Sized>(
    to: ValueSerializer<'_, '_>,
    value: &T,
) -> Result<(), Error> {
    let mut text = String::new();
    value.serialize(KeySerializer(&mut text))?;
    let json: Json = text.parse()?;
    json.serialize(to)
}

struct VariantWriter<C> {
    variant: Variant,
    content: C,
}

impl ser::SerializeTupleVariant for VariantWriter<ArrayWriter<'_>> {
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

impl ser::SerializeStructVariant for VariantWriter<ObjectWriter<'_>> {
    type Ok = ();
    type Error = Error;

    fn serialize_field<T: Serialize + ?Sized>(
        &mut self,
        key: Name,
        value: &T,
    ) -> Result<(), Error> {
        (self.content.member(key, value)).map_err(|error| error.inside_member(self.variant.name))
    }

    fn end(self) -> Result<(), Error> {
        self.content.close().close(self.variant.object);
        Ok(())
    }
}
