//! Walks the fields of any legal protobuf message, with no schema.

use crate::varint::{self, DELIMITED, FIXED32, FIXED64, GROUP_END, GROUP_START, VARINT};

/// What other runtimes allow.
const MAX_GROUP_DEPTH: usize = 100;

/// One field of a message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Field<'a> {
    pub number: u32,
    pub payload: Payload<'a>,
    /// The offsets of its key, of its payload (after any length), and just past its end.
    pub start: usize,
    pub payload_start: usize,
    pub end: usize,
}

impl Field<'_> {
    /// The number and the wire type, as they are written.
    pub fn key(&self) -> u64 {
        let wire_type = match self.payload {
            Payload::Varint(_) => VARINT,
            Payload::Fixed64(_) => FIXED64,
            Payload::Delimited(_) => DELIMITED,
            Payload::Group => GROUP_START,
            Payload::Fixed32(_) => FIXED32,
        };
        varint::key(self.number, wire_type)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Payload<'a> {
    Varint(u64),
    Fixed64(u64),
    Delimited(&'a [u8]),
    Group,
    Fixed32(u32),
}

/// Why the bytes from `offset` on are not a field.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Broken {
    pub offset: usize,
    /// The field's number, if its key could be read.
    pub number: Option<u32>,
    pub problem: &'static str,
}

/// The fields of a message. It ends after the first error.
#[derive(Clone, Debug)]
pub struct Fields<'a> {
    rest: &'a [u8],
    offset: usize,
}

impl<'a> Fields<'a> {
    /// `offset` is where `message` starts in whatever holds it.
    pub fn new(message: &'a [u8], offset: usize) -> Self {
        Self {
            rest: message,
            offset,
        }
    }

    fn field(&mut self) -> Result<Field<'a>, Broken> {
        let start = self.offset;
        let broken = |number, problem| Broken {
            offset: start,
            number,
            problem,
        };
        let (number, wire_type) = self.key().map_err(|problem| broken(None, problem))?;
        let after_key = self.offset;
        let payload = match wire_type {
            GROUP_START => self.group(number),
            _ => self.payload(wire_type),
        };
        let payload = payload.map_err(|problem| broken(Some(number), problem))?;
        let payload_start = match payload {
            Payload::Delimited(bytes) => self.offset - bytes.len(),
            _ => after_key,
        };
        Ok(Field {
            number,
            payload,
            start,
            payload_start,
            end: self.offset,
        })
    }

    fn key(&mut self) -> Result<(u32, u8), &'static str> {
        let key = u32::try_from(self.varint()?).map_err(|_| "a field key is over 32 bits")?;
        match key >> 3 {
            0 => Err("a field has the number 0"),
            number => Ok((number, key as u8 & 7)),
        }
    }

    fn payload(&mut self, wire_type: u8) -> Result<Payload<'a>, &'static str> {
        Ok(match wire_type {
            VARINT => Payload::Varint(self.varint()?),
            FIXED64 => Payload::Fixed64(u64::from_le_bytes(self.array()?)),
            FIXED32 => Payload::Fixed32(u32::from_le_bytes(self.array()?)),
            DELIMITED => {
                let len = usize::try_from(self.varint()?).unwrap_or(usize::MAX);
                Payload::Delimited(self.bytes(len)?)
            }
            GROUP_END => return Err("a group ends that never began"),
            _ => return Err("a field has an invalid wire type"),
        })
    }

    fn group(&mut self, number: u32) -> Result<Payload<'a>, &'static str> {
        let mut open = vec![number];
        while let Some(&innermost) = open.last() {
            if self.rest.is_empty() {
                return Err("a group is never closed");
            }
            match self.key()? {
                (_, GROUP_START) if open.len() == MAX_GROUP_DEPTH => {
                    return Err("groups are nested over 100 deep");
                }
                (number, GROUP_START) => open.push(number),
                (number, GROUP_END) if number == innermost => _ = open.pop(),
                (_, wire_type) => _ = self.payload(wire_type)?,
            }
        }
        Ok(Payload::Group)
    }

    fn varint(&mut self) -> Result<u64, &'static str> {
        let (value, used) =
            varint::take_padded(self.rest).ok_or("a varint is cut off or over 64 bits")?;
        self.bytes(used)?;
        Ok(value)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], &'static str> {
        let mut array = [0; N];
        array.copy_from_slice(self.bytes(N)?);
        Ok(array)
    }

    fn bytes(&mut self, len: usize) -> Result<&'a [u8], &'static str> {
        let bytes = self
            .rest
            .split_off(..len)
            .ok_or("a field runs past the end of its message")?;
        self.offset += len;
        Ok(bytes)
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Result<Field<'a>, Broken>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.rest.is_empty() {
            return None;
        }
        Some(self.field().inspect_err(|_| self.rest = &[]))
    }
}
