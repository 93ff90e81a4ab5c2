//! Maps prost messages to open JSON, as they were sent. Only what JSON cannot express is an error.

use crate::limits::Budget;
use crate::report::Path;
use crate::schema::descriptors::{self, Enum};
use crate::schema::{Shape, Union, shapes};
use crate::value::binary::Decoder;
use crate::value::{Array, Json, MAX_SAFE_INTEGER, Object};
use crate::{Diagnostics, Error, ErrorKind, Limit, Limits, WarningKind, pb};

#[expect(private_bounds, reason = "only the prost messages have it")]
pub(super) fn open_message(
    message: impl Spread,
    limits: &Limits,
    diagnostics: &mut Diagnostics,
) -> Result<Json, Error> {
    let position = diagnostics.position();
    let decoder = Decoder {
        budget: Budget::new(limits.max_elements()),
        limits,
    };
    let mut context = Context {
        decoder,
        diagnostics,
    };
    match message.open(&mut context, &Path::Root) {
        Ok(Opened::Value(json)) => Ok(json),
        Ok(_) => Err(Error::protobuf("it holds no event").with_position(position)),
        Err(error) => Err(error.with_position(position)),
    }
}

struct Context<'l> {
    decoder: Decoder<'l>,
    diagnostics: &'l mut Diagnostics,
}

enum Opened {
    Value(Json),
    Absent,
    /// A `oneof` with no known arm, or a message that holds one.
    Unknown,
}

/// The value of a field.
trait Open {
    fn open(self, context: &mut Context<'_>, path: &Path<'_>) -> Result<Opened, Error>;
}

/// A message, whose fields become members of an object.
trait Spread {
    fn spread(self, object: &mut Opener<'_, '_>) -> Result<(), Error>;
}

include!(concat!(env!("OUT_DIR"), "/general.rs"));

/// Builds one object.
struct Opener<'o, 'l> {
    object: Object,
    is_unknown: bool,
    context: &'o mut Context<'l>,
    path: &'o Path<'o>,
}

impl Opener<'_, '_> {
    fn member(&mut self, key: &str, value: impl Open) -> Result<(), Error> {
        match value.open(self.context, &self.path.key(key))? {
            Opened::Value(json) => _ = self.object.insert(key, json),
            Opened::Absent => {}
            Opened::Unknown => self.unknown_arm(),
        }
        Ok(())
    }

    /// A list that is there even when it is empty.
    fn list(&mut self, key: &str, values: Vec<impl Open>) -> Result<(), Error> {
        self.object.insert(key, Array::new());
        self.member(key, values)
    }

    /// An unknown number is passed on as text, for enforcement to strip.
    fn keyword(&mut self, key: &str, number: i32, values: &Enum) {
        let word = values
            .name_of(number)
            .map_or_else(|| number.to_string(), str::to_ascii_lowercase);
        self.object.insert(key, word);
    }

    fn arm(&mut self, key: &str, tag: &str, message: impl Spread) -> Result<(), Error> {
        self.object.insert(key, tag);
        message.spread(self)
    }

    fn unknown_arm(&mut self) {
        self.is_unknown = true;
    }

    fn base(&mut self, base: Option<pb::BaseEvent>, kind: i32) -> Result<(), Error> {
        let base = base.ok_or_else(|| Error::protobuf("the event has no `base_event`"))?;
        if base.r#type != kind {
            let name = |number| descriptors::EVENT_TYPE.name_of(number).unwrap_or("unknown");
            let problem = format!(
                "the envelope holds {} ({kind}), but `base_event` says {} ({})",
                name(kind),
                name(base.r#type),
                base.r#type
            );
            let event_types = Some([kind, base.r#type]);
            let kind = ErrorKind::InvalidProtobuf {
                problem,
                event_types,
            };
            return Err(Error::from(kind).with_path("/type"));
        }
        base.spread(self)
    }

    /// One of the fields that can carry the content.
    fn content(&mut self, key: &str, value: impl Open) -> Result<(), Error> {
        let path = self.path.key(key);
        let Opened::Value(json) = value.open(self.context, &path)? else {
            return Ok(());
        };
        match self.object.insert(key, json) {
            None => Ok(()),
            Some(_) => {
                Err(Error::protobuf("more than one field carries the content").with_path(path))
            }
        }
    }

    /// Judges the content by its owner, which is a record or a union. An unknown role may have any.
    fn settle_content(&mut self, key: &str, owner: Shape) -> Result<(), Error> {
        let record = match owner {
            Shape::Record(record) => Some(record),
            Shape::Union(union) => self
                .object
                .get(union.tag)
                .and_then(|tag| Some(union.variant(tag.as_str()?)?.1)),
            _ => None,
        };
        let Some(member) = record.and_then(|record| record.member(key)) else {
            return Ok(());
        };
        match (member.shape, self.object.get(key)) {
            (Shape::Content(_), None) => _ = self.object.insert(key, Array::new()),
            (_, None)
            | (Shape::Content(_) | Shape::Text, Some(Json::String(_)))
            | (Shape::Content(_), Some(Json::Array(_)))
            | (Shape::Object, Some(Json::Object(_))) => {}
            (_, Some(found)) => {
                let problem = format!("this role cannot have {} as its content", found.describe());
                return Err(Error::protobuf(problem).with_path(self.path.key(key)));
            }
        }
        Ok(())
    }

    /// Gathers a flattened union under `key`. With no tag, its `members` stay where they are.
    fn flattened(
        &mut self,
        key: &str,
        tag: String,
        union: &Union,
        members: impl FnOnce(&mut Opener<'_, '_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if tag.is_empty() {
            return members(self);
        }
        let own = union
            .variant(&tag)
            .map_or(&[][..], |(_, record)| record.members);
        let path = self.path.key(key);
        let mut inner = Opener::new(self.context, &path);
        inner.object.insert(union.tag, tag);
        for list in own
            .iter()
            .filter(|member| member.required && matches!(member.shape, Shape::List { .. }))
        {
            inner.object.insert(list.name, Array::new());
        }
        members(&mut inner)?;
        self.object.insert(key, inner.object);
        Ok(())
    }
}

impl<'o, 'l> Opener<'o, 'l> {
    fn new(context: &'o mut Context<'l>, path: &'o Path<'o>) -> Self {
        Self {
            object: Object::new(),
            is_unknown: false,
            context,
            path,
        }
    }
}

impl<T: Spread> Open for T {
    fn open(self, context: &mut Context<'_>, path: &Path<'_>) -> Result<Opened, Error> {
        let mut opener = Opener::new(context, path);
        self.spread(&mut opener)?;
        opener.object.shrink_to_fit();
        Ok(if opener.is_unknown {
            Opened::Unknown
        } else {
            Opened::Value(opener.object.into())
        })
    }
}

impl<T: Open> Open for Option<T> {
    fn open(self, context: &mut Context<'_>, path: &Path<'_>) -> Result<Opened, Error> {
        self.map_or(Ok(Opened::Absent), |value| value.open(context, path))
    }
}

impl<T: Open> Open for Vec<T> {
    fn open(self, context: &mut Context<'_>, path: &Path<'_>) -> Result<Opened, Error> {
        if self.is_empty() {
            return Ok(Opened::Absent);
        }
        let mut array = Array::with_capacity(self.len());
        for (index, value) in self.into_iter().enumerate() {
            let path = path.index(index);
            if context.decoder.budget.list_entry().is_none() {
                return Err(Error::limit(Limit::Elements, context.decoder.limits).with_path(path));
            }
            match value.open(context, &path)? {
                Opened::Value(json) => array.push_back(json),
                _ => context.diagnostics.warn(WarningKind::UnknownPart, path),
            }
        }
        Ok(Opened::Value(array.into()))
    }
}

macro_rules! leaves {
    ($($name:ty => |$value:ident, $context:tt, $path:tt| $json:expr;)*) => {$(
        impl Open for $name {
            fn open(self, $context: &mut Context<'_>, $path: &Path<'_>) -> Result<Opened, Error> {
                let $value = self;
                Ok(Opened::Value($json))
            }
        }
    )*};
}
leaves! {
    String => |text, _, _| text.into();
    bool => |value, _, _| value.into();
    i64 => |value, _, path| safe_integer(value, path)?;
    pb::Value => |raw, context, path| context.decoder.value(&raw.0, path)?;
    pb::Struct => |raw, context, path| context.decoder.map(&raw.0, path)?;
}

fn safe_integer(value: i64, path: &Path<'_>) -> Result<Json, Error> {
    match value.unsigned_abs() <= MAX_SAFE_INTEGER as u64 {
        true => Ok(value.into()),
        false => Err(
            Error::protobuf(format!("the integer {value} is beyond ±(2^53 - 1)")).with_path(path),
        ),
    }
}
