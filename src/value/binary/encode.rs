//! Encodes a tree as canonical bytes.

use super::{ARRAY, Builder, Key, Node, OBJECT, Place, keys};
use crate::value::{Json, MAX_SAFE_INTEGER, Value};
use crate::{Error, Limit, Limits};

pub(crate) fn encode(tree: &impl Tree, limits: &Limits) -> Result<Value<'static>, Error> {
    let mut encoder = Encoder {
        builder: Builder::default(),
        levels: limits.max_depth(),
        limits,
        has_late_index: false,
    };
    tree.encode(&mut encoder, Place::Root)?;
    if encoder.has_late_index {
        encoder.builder.clear();
        tree.encode(&mut encoder, Place::Root)?;
    }
    Ok(encoder.builder.into_value())
}

pub(crate) trait Tree {
    fn encode(&self, encoder: &mut Encoder<'_>, place: Place<'_>) -> Result<(), Error>;
}

impl Tree for Json {
    #[cfg_attr(not(debug_assertions), inline(always))]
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
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn encode(&self, encoder: &mut Encoder<'_>, place: Place<'_>) -> Result<(), Error> {
        let node = match self {
            Self::Null => Node::Null,
            Self::Bool(value) => Node::Bool(*value),
            Self::Number(number) => match number.as_f64() {
                Some(value) if value.abs() <= MAX_SAFE_INTEGER as f64 => Node::Number(value),
                _ => return encoder.large_number(place, number),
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
    /// Whether an array index came after a name, which few trees have. Until then, only an object
    /// that starts with an index is checked for order. Afterwards all are, in a second pass.
    has_late_index: bool,
}

/// Only an array or an object costs a call. A scalar is written in the loop of its container.
impl Encoder<'_> {
    #[inline(never)]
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

    #[inline(never)]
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
        let is_index = |key: &str| keys::rank(key) != u32::MAX;
        let is_checked = self.has_late_index || members().next().is_some_and(|it| is_index(it.0));
        if !is_checked || members().is_sorted_by_key(|(key, _)| keys::rank(key)) {
            for (key, value) in members() {
                if is_index(key) && !is_checked {
                    self.has_late_index = true;
                }
                self.member(key, value)?;
            }
        } else {
            self.sorted_members(members().collect())?;
        }
        self.builder.close(object);
        self.levels += 1;
        Ok(())
    }

    #[inline(never)]
    fn sorted_members(&mut self, mut members: Vec<(&str, &impl Tree)>) -> Result<(), Error> {
        members.sort_by_cached_key(|(key, _)| keys::rank(key));
        (members.into_iter()).try_for_each(|(key, value)| self.member(key, value))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn member(&mut self, key: &str, value: &impl Tree) -> Result<(), Error> {
        let place = Place::Member(Key::exact(key.as_bytes()));
        (value.encode(self, place)).map_err(|error| error.inside_member(key))
    }

    /// Only its text tells an integer from a double, whatever features serde_json has.
    #[cold]
    fn large_number(&mut self, place: Place<'_>, number: &serde_json::Number) -> Result<(), Error> {
        number.to_string().parse::<Json>()?.encode(self, place)
    }

    fn descend(&mut self) -> Result<(), Error> {
        let levels = self.levels.checked_sub(1);
        self.levels = levels.ok_or_else(|| Error::limit(Limit::Depth, self.limits))?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::{Json, Value};

    #[test]
    fn indices_come_first_wherever_a_tree_has_them() {
        for (given, canonical) in [
            (r#"{"2":0,"a":0,"1":0}"#, r#"{"1":0,"2":0,"a":0}"#),
            (r#"{"a":0,"2":0,"1":0}"#, r#"{"1":0,"2":0,"a":0}"#),
            (
                r#"[{"b":{"a":0,"1":0},"0":0},{"c":0,"3":0}]"#,
                r#"[{"0":0,"b":{"1":0,"a":0}},{"3":0,"c":0}]"#,
            ),
        ] {
            let value = Value::try_from(&given.parse::<Json>().unwrap()).unwrap();
            assert_eq!(value.to_string(), canonical);
        }
    }
}
