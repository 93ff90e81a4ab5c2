//! Stand-ins for `prost_types`, whose maps sort their keys and whose recursion stops at 33 objects.
//!
//! prost merges field by field with no hook at the end, so these only gather bytes. They are
//! validated and made canonical once, on leaving `pb`.

use bytes::{Buf, BufMut};
use prost::DecodeError;
use prost::encoding::{self, DecodeContext, WireType};

use crate::codec::with_doubles;
use crate::limits::Budget;
use crate::report::Path;
use crate::value::binary::Decoder;
use crate::{Error, Json, Limits, value};

macro_rules! raw_message {
    ($name:ident, $checked:ident, $decode:ident) => {
        #[doc = concat!("A `google.protobuf.", stringify!($name), "`, as bytes that are not yet validated.")]
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name(pub(crate) Vec<u8>);

        impl TryFrom<value::$checked<'_>> for $name {
            type Error = Error;

            /// Fails on an integer that a double cannot hold.
            fn try_from(checked: value::$checked<'_>) -> Result<Self, Error> {
                if !checked.has_long_integer() {
                    return Ok(Self(checked.as_bytes().to_vec()));
                }
                let fit = value::$checked::try_from(with_doubles(Json::from(&checked))?)?;
                Self::try_from(fit)
            }
        }

        impl TryFrom<&$name> for value::$checked<'_> {
            type Error = Error;

            /// Validates the bytes, within the default limits.
            fn try_from(raw: &$name) -> Result<Self, Error> {
                let limits = &Limits::DEFAULT;
                let mut decoder = Decoder { budget: Budget::new(limits.max_elements()), limits };
                decoder.$decode(&raw.0, &Path::Root)?.try_into()
            }
        }

        impl prost::Message for $name {
            fn encode_raw(&self, buf: &mut impl BufMut) {
                buf.put_slice(&self.0);
            }

            fn merge_field(&mut self, number: u32, wire_type: WireType, buf: &mut impl Buf, context: DecodeContext) -> Result<(), DecodeError> {
                append_field(&mut self.0, number, wire_type, buf, context)
            }

            fn encoded_len(&self) -> usize {
                self.0.len()
            }

            fn clear(&mut self) {
                self.0.clear();
            }
        }
    };
}
raw_message!(Value, Value, value);
raw_message!(Struct, Map, map);

fn append_field(
    out: &mut Vec<u8>,
    number: u32,
    wire_type: WireType,
    buf: &mut impl Buf,
    context: DecodeContext,
) -> Result<(), DecodeError> {
    match wire_type {
        WireType::Varint => encoding::uint64::encode(number, &encoding::decode_varint(buf)?, out),
        WireType::SixtyFourBit => {
            let mut bits = 0;
            encoding::fixed64::merge(wire_type, &mut bits, buf, context)?;
            encoding::fixed64::encode(number, &bits, out);
        }
        WireType::LengthDelimited => {
            let mut payload = bytes::Bytes::new();
            encoding::bytes::merge(wire_type, &mut payload, buf, context)?;
            encoding::bytes::encode(number, &payload, out);
        }
        // Neither message has a field of the other wire types.
        _ => encoding::skip_field(wire_type, number, buf, context)?,
    }
    Ok(())
}
