//! Encodes a tree as canonical bytes.

use super::{ARRAY, Builder, Node, OBJECT, Place, keys};
use crate::value::span::Span;
use crate::value::{Json, Value};
use crate::{Error, Limit, Limits};

pub(crate) fn encode(tree: &impl Tree, limits: &Limits) -> Result<Value<'static>, Error> {
    let mut encoder = Encoder {
        builder: Builder::default(),
        levels: limits.max_depth(),
        limits,
    };
    tree.encode(&mut encoder, Place::Root)?;
    Ok(Value::from_canonical(encoder.builder.into_bytes()))
}

pub(crate) trait Tree {
    fn encode(&self, encoder: &mut Encoder<'_>, place: Place<'_>) -> Result<(), Error>;
}

impl Tree for Json {
    #[inline]
    fn encode(&self, encoder: &mut Encoder<'_>, place: Place<'_>) -> Result<(), Error> {
        let node = match self {
            Self::Null => Node::Null,
            Self::Bool(value) => Node::Bool(*value),
            Self::Number(number) => Node::Number(number.as_f64()),
            Self::String(text) => Node::String(text.as_bytes()),
            Self::Array(array) => return encoder.array(place, array.iter()),
            Self::Object(object) => return encoder.object(place, || object.iter()),
        };
        encoder.builder.add(place, node);
        Ok(())
    }
}

impl Tree for serde_json::Value {
    #[inline]
    fn encode(&self, encoder: &mut Encoder<'_>, place: Place<'_>) -> Result<(), Error> {
        let node = match self {
            Self::Null => Node::Null,
            Self::Bool(value) => Node::Bool(*value),
            Self::Number(number) => match number.as_f64().filter(|value| value.is_finite()) {
                Some(value) => Node::Number(value),
                None => {
                    return Err(Error::invalid_text(
                        "a number that fits a double",
                        &number.to_string(),
                    ));
                }
            },
            Self::String(text) => Node::String(text.as_bytes()),
            Self::Array(array) => return encoder.array(place, array.iter()),
            Self::Object(object) => {
                return encoder.object(place, || {
                    object.iter().map(|(key, value)| (key.as_str(), value))
                });
            }
        };
        encoder.builder.add(place, node);
        Ok(())
    }
}

pub(crate) struct Encoder<'l> {
    builder: Builder,
    levels: usize,
    limits: &'l Limits,
}

impl Encoder<'_> {
    fn array<'t, T: Tree + 't>(
        &mut self,
        place: Place<'_>,
        elements: impl Iterator<Item = &'t T>,
    ) -> Result<(), Error> {
        self.descend()?;
        let array = self.builder.open(place, ARRAY);
        for element in elements {
            element.encode(self, Place::Item)?;
        }
        self.builder.close(array);
        self.levels += 1;
        Ok(())
    }

    fn object<'t, T: Tree + 't, I>(
        &mut self,
        place: Place<'_>,
        members: impl Fn() -> I,
    ) -> Result<(), Error>
    where
        I: Iterator<Item = (&'t str, &'t T)>,
    {
        self.descend()?;
        let object = self.builder.open(place, OBJECT);
        if members().is_sorted_by_key(|(key, _)| keys::rank(key)) {
            for (key, value) in members() {
                value.encode(self, Place::Member(Span::exact(key.as_bytes())))?;
            }
        } else {
            let mut sorted: Vec<_> = members().collect();
            sorted.sort_by_cached_key(|(key, _)| keys::rank(key));
            for (key, value) in sorted {
                value.encode(self, Place::Member(Span::exact(key.as_bytes())))?;
            }
        }
        self.builder.close(object);
        self.levels += 1;
        Ok(())
    }

    fn descend(&mut self) -> Result<(), Error> {
        let levels = self.levels.checked_sub(1);
        self.levels = levels.ok_or_else(|| Error::limit(Limit::Depth, self.limits))?;
        Ok(())
    }
}
