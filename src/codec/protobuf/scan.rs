//! The pass before prost. It tells an unknown event from a malformed one, which prost cannot,
//! bounds what prost would allocate, and finds the byte at which a frame is broken.

use crate::limits::Budget;
use crate::report::Path;
use crate::schema::descriptors::{self, Kind, Label, Message};
use crate::wire::{Field, Fields, Payload};
use crate::{Diagnostics, Error, ErrorKind, Limit, Limits, WarningKind};

/// An error, and its offset in the message.
type Fault = (Error, usize);

/// What a sound message holds.
pub(super) enum Envelope {
    /// A known event, with a warning for each field in it that is not.
    Known(Diagnostics),
    /// An unknown event, in the field of this number.
    Unknown(u32),
}

pub(super) fn envelope(message: &[u8], limits: &Limits) -> Result<Envelope, Fault> {
    let mut scan = Scan {
        budget: Budget::new(limits.max_elements()),
        limits,
        unknown: Diagnostics::new(),
    };
    if scan.message(Fields::new(message, 0), &descriptors::EVENT, &Path::Root)? {
        return Ok(Envelope::Known(scan.unknown));
    }
    let mut unknown = None;
    for field in Fields::new(message, 0).flatten() {
        if let Payload::Delimited(bytes) = field.payload {
            if let Some(broken) = Fields::new(bytes, field.payload_start).find_map(Result::err) {
                let problem = format!(
                    "the unknown envelope field {} is not a message: {}",
                    field.number, broken.problem
                );
                return Err((Error::protobuf(problem), broken.offset));
            }
            unknown = unknown.or(Some(field.number));
        }
    }
    let problem = if message.is_empty() {
        "it is empty"
    } else {
        "it holds no event"
    };
    unknown
        .map(Envelope::Unknown)
        .ok_or_else(|| (Error::protobuf(problem), 0))
}

struct Scan<'l> {
    budget: Budget,
    limits: &'l Limits,
    unknown: Diagnostics,
}

impl Scan<'_> {
    /// Says whether the message has a known field.
    fn message(
        &mut self,
        fields: Fields<'_>,
        message: &Message,
        path: &Path<'_>,
    ) -> Result<bool, Fault> {
        let mut last_known: Option<&descriptors::Field> = None;
        let mut list_lengths = vec![0; message.fields.len()];
        for field in fields {
            let field = field.map_err(|broken| {
                let keys = broken
                    .number
                    .and_then(|number| message.field(number))
                    .map_or(&[][..], |known| known.path);
                (
                    within(path, keys, |path| {
                        Error::protobuf(broken.problem).with_path(path)
                    }),
                    broken.offset,
                )
            })?;
            let Some(index) = message
                .fields
                .iter()
                .position(|known| known.number == field.number)
            else {
                // An unknown kind of part is reported as such, when the part is dropped.
                if !message.oneof || std::ptr::eq(message, &descriptors::EVENT) {
                    let field = field.number;
                    self.unknown.warn(WarningKind::UnknownField { field }, path);
                }
                continue;
            };
            let known = &message.fields[index];
            if let Some(other) = last_known
                .replace(known)
                .filter(|other| message.oneof && other.number != known.number)
            {
                let problem = format!(
                    "one {} is both `{}` and `{}`",
                    message.name, other.name, known.name
                );
                return Err((Error::protobuf(problem).with_path(path), field.start));
            }
            within(path, known.path, |path| {
                if known.label != Label::Repeated {
                    return self.field(&field, known, path);
                }
                let path = path.index(list_lengths[index]);
                list_lengths[index] += 1;
                match self.budget.list_entry() {
                    Some(()) => self.field(&field, known, &path),
                    None => Err((
                        Error::limit(Limit::Elements, self.limits).with_path(path),
                        field.start,
                    )),
                }
            })?;
        }
        Ok(last_known.is_some())
    }

    fn field(
        &mut self,
        field: &Field<'_>,
        known: &descriptors::Field,
        path: &Path<'_>,
    ) -> Result<(), Fault> {
        match (known.kind, field.payload) {
            (Kind::Message(message), Payload::Delimited(bytes)) => self
                .message(Fields::new(bytes, field.payload_start), message, path)
                .map(drop),
            (Kind::String, Payload::Delimited(bytes)) => match simdutf8::compat::from_utf8(bytes) {
                Ok(_) => Ok(()),
                Err(error) => Err((
                    Error::from(ErrorKind::InvalidUtf8).with_path(path),
                    field.payload_start + error.valid_up_to(),
                )),
            },
            (Kind::Value | Kind::Struct, Payload::Delimited(bytes)) => {
                match Fields::new(bytes, field.payload_start).find_map(Result::err) {
                    None => Ok(()),
                    Some(broken) => Err((
                        Error::protobuf(broken.problem).with_path(path),
                        broken.offset,
                    )),
                }
            }
            (Kind::Bool | Kind::Int64 | Kind::Enum(_), Payload::Varint(_)) => Ok(()),
            _ => {
                let problem = format!(
                    "field {} (`{}`) has the wrong wire type",
                    known.number, known.name
                );
                Err((Error::protobuf(problem).with_path(path), field.start))
            }
        }
    }
}

/// Calls `then` with `path` extended by `keys`.
fn within<T>(path: &Path<'_>, keys: &[&str], then: impl FnOnce(&Path<'_>) -> T) -> T {
    match keys {
        [] => then(path),
        [key, rest @ ..] => within(&path.key(key), rest, then),
    }
}
