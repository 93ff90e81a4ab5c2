//! Encodes a tree as canonical bytes.

use super::{ARRAY, Builder, Key, Node, OBJECT, Place, keys};
use crate::value::{Json, MAX_SAFE_INTEGER, Value};
use crate::{Error, Limit, Limits};

pub(crate) fn encode(tree: &impl Tree, limits: &Limits) -> Result<Value<'static>, Error> {
    let mut encoder = Encoder {
        builder: Builder::default(),
        levels: limits.max_depth(),
        limits,
    };
    tree.encode(&mut encoder, Place::Root)?;
    Ok(encoder.builder.into_value())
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
            Self::Number(number) => number.node(),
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
            Self::Number(number) => match number.as_f64() {
                Some(value) if value.abs() <= MAX_SAFE_INTEGER as f64 => Node::Number(value),
                // Only its text tells an integer from a double, whatever features serde_json has.
                _ => return number.to_string().parse::<Json>()?.encode(encoder, place),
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
        for (index, element) in elements.enumerate() {
            (element.encode(self, Place::Item)).map_err(|error| error.inside_element(index))?;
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
                self.member(key, value)?;
            }
        } else {
            let mut sorted: Vec<_> = members().collect();
            sorted.sort_by_cached_key(|(key, _)| keys::rank(key));
            for (key, value) in sorted {
                self.member(key, value)?;
            }
        }
        self.builder.close(object);
        self.levels += 1;
        Ok(())
    }

    #[inline(always)]
    fn member(&mut self, key: &str, value: &impl Tree) -> Result<(), Error> {
        let place = Place::Member(Key::exact(key.as_bytes()));
        (value.encode(self, place)).map_err(|error| error.inside_member(key))
    }

    fn descend(&mut self) -> Result<(), Error> {
        let levels = self.levels.checked_sub(1);
        self.levels = levels.ok_or_else(|| Error::limit(Limit::Depth, self.limits))?;
        Ok(())
    }
}
