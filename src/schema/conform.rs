//! Makes open JSON fit the schema: unknown material is stripped with a warning, and a known member
//! with a wrong value is an error.

use super::{Record, Shape, Union, hints, shapes, snake_case};
use crate::limits::Budget;
use crate::report::Path;
use crate::value::{Array, Json, MAX_SAFE_INTEGER, Object};
use crate::{Diagnostics, Error, ErrorKind, Excerpt, Limit, Limits, WarningKind};

/// Gives `false` if the whole document is unknown, and so has to be dropped.
pub(crate) fn conform(
    json: &mut Json,
    shape: Shape,
    limits: &Limits,
    diagnostics: &mut Diagnostics,
) -> Result<bool, Error> {
    let position = diagnostics.position();
    let is_event = matches!(shape, Shape::Union(union) if std::ptr::eq(union, &shapes::EVENT));
    let event_type = shapes::EVENT
        .variant_of(json)
        .filter(|_| is_event)
        .map(|(tag, _)| tag);
    let mut judge = Judge {
        budget: Budget::new(limits.max_elements()),
        limits,
        diagnostics,
    };
    let verdict = judge.value(json, shape, &Path::Root, false);
    match verdict.map_err(|error| error.with_position(position).in_event(event_type))? {
        Verdict::Known => return Ok(true),
        Verdict::Unknown(Stranger { value, .. }) if is_event && event_type.is_none() => {
            let hint = || hints::unknown_event(value.as_str());
            diagnostics.warn_with_hint(
                WarningKind::UnknownEvent {
                    event_type: value.clone(),
                },
                &"",
                &hint,
            );
        }
        Verdict::Unknown(stranger) => {
            let member = stranger.member;
            let hint = Some(format!(
                "the whole {} goes, as it requires `{member}`",
                event_type.unwrap_or("document")
            ));
            judge.strip(Stranger { hint, ..stranger }, &Path::Root.key(member));
        }
    }
    Ok(false)
}

/// Whether `text` is a JSON Pointer (RFC 6901).
pub(crate) fn is_pointer(text: &(impl AsRef<[u8]> + ?Sized)) -> bool {
    let bytes = text.as_ref();
    let escapes_well =
        |at: usize| bytes[at] != b'~' || matches!(bytes.get(at + 1), Some(b'0' | b'1'));
    matches!(bytes, [] | [b'/', ..]) && (0..bytes.len()).all(escapes_well)
}

enum Verdict {
    Known,
    /// The value is, or requires, something from a newer protocol. The nearest optional member or
    /// list element around it is stripped.
    Unknown(Stranger),
}

/// An unknown tag or enum value.
struct Stranger {
    value: Excerpt,
    /// The required member that holds it.
    member: &'static str,
    hint: Option<String>,
}

impl Stranger {
    fn verdict<'k>(
        value: &str,
        member: &'static str,
        known: impl IntoIterator<Item = &'k str>,
    ) -> Verdict {
        Verdict::Unknown(Self {
            value: Excerpt::new(value),
            member,
            hint: hints::did_you_mean(value, known),
        })
    }
}

struct Judge<'j> {
    budget: Budget,
    limits: &'j Limits,
    diagnostics: &'j mut Diagnostics,
}

impl Judge<'_> {
    fn value(
        &mut self,
        json: &mut Json,
        shape: Shape,
        path: &Path<'_>,
        optional: bool,
    ) -> Result<Verdict, Error> {
        match (shape, &mut *json) {
            (Shape::Text | Shape::Content(_), Json::String(_)) | (Shape::Bool, Json::Bool(_)) => {}
            (Shape::Pointer, Json::String(text)) if is_pointer(text) => {}
            (Shape::Const(expected), Json::String(text)) if text == expected => {}
            (Shape::Integer { signed }, Json::Number(number))
                if number
                    .as_i64()
                    .is_some_and(|whole| (lowest(signed)..=MAX_SAFE_INTEGER).contains(&whole)) => {}
            (Shape::Enum(values), Json::String(text)) if values.contains(&text.as_str()) => {}
            (Shape::Enum(values), Json::String(text)) => {
                return Ok(Stranger::verdict(text, "", values.iter().copied()));
            }
            (Shape::Any { nullable: false }, Json::Null) => {
                return Err(wrong_value(json, shape, path, optional));
            }
            (Shape::Any { .. }, _) | (Shape::Object, Json::Object(_)) => {
                self.open(json, path, self.limits.max_depth())?
            }
            (Shape::Record(record), Json::Object(object)) => {
                return self.record(object, record, path);
            }
            (Shape::Union(union), Json::Object(object)) => return self.union(object, union, path),
            (Shape::List { item, non_empty }, Json::Array(array)) => {
                self.list(array, *item, path)?;
                if non_empty && array.is_empty() {
                    return Err(wrong_value(json, shape, path, optional));
                }
            }
            (Shape::Content(part), Json::Array(array)) => self.list(array, *part, path)?,
            _ => return Err(wrong_value(json, shape, path, optional)),
        }
        Ok(Verdict::Known)
    }

    fn union(
        &mut self,
        object: &mut Object,
        union: &Union,
        path: &Path<'_>,
    ) -> Result<Verdict, Error> {
        let tag = match object.get(union.tag) {
            Some(Json::String(tag)) if !tag.is_empty() || !std::ptr::eq(union, &shapes::EVENT) => {
                tag
            }
            Some(other) => {
                let error = Error::invalid("a name", other.describe());
                let hint = hints::wrong_tag(other, union);
                return Err(error
                    .with_path(path.key(union.tag))
                    .with_optional_hint(hint));
            }
            None => return Err(missing(object, union.tag, None, path)),
        };
        match union.variant(tag) {
            Some((_, record)) => self.record(object, record, path),
            None => Ok(Stranger::verdict(
                tag,
                union.tag,
                union.variants.iter().map(|(tag, _)| *tag),
            )),
        }
    }

    fn record(
        &mut self,
        object: &mut Object,
        record: &Record,
        path: &Path<'_>,
    ) -> Result<Verdict, Error> {
        // Even a record that is going to be stripped is judged whole, so a fault cannot hide in it.
        let mut verdict = Verdict::Known;
        for member in record.members {
            let Some(value) = object.get_mut(member.name) else {
                if member.required {
                    return Err(missing(object, member.name, Some(record), path));
                }
                continue;
            };
            let path = path.key(member.name);
            match self.value(value, member.shape, &path, !member.required)? {
                Verdict::Known => {}
                Verdict::Unknown(stranger) if member.required => {
                    verdict = Verdict::Unknown(Stranger {
                        member: member.name,
                        ..stranger
                    })
                }
                Verdict::Unknown(stranger) => {
                    self.strip(stranger, &path);
                    object.remove(member.name);
                }
            }
        }
        if record.open {
            for (key, value) in object
                .iter()
                .filter(|(key, _)| record.member(key).is_none())
            {
                self.open(value, &path.key(key), self.limits.max_depth())?;
            }
        } else {
            self.strip_unknown_members(object, record, path);
        }
        Ok(verdict)
    }

    fn strip_unknown_members(&mut self, object: &mut Object, record: &Record, path: &Path<'_>) {
        let mut within = None;
        object.retain(|key, value| {
            let known = record.member(key).is_some();
            if !known {
                let within = within.get_or_insert_with(|| path.to_string());
                let hint = || hints::unknown_member(key, record);
                (self.diagnostics).warn_of_unknown_member(within, key, value.is_null(), 1, &hint);
            }
            known
        });
    }

    fn list(&mut self, array: &mut Array, item: Shape, path: &Path<'_>) -> Result<(), Error> {
        let sent_at = self.diagnostics.take_numbering(path);
        for index in 0..array.len() {
            let Some(mut element) = array.pop_front() else {
                break;
            };
            let path = path.index(sent_at.get(index).copied().unwrap_or(index));
            self.budget
                .list_entry()
                .ok_or_else(|| self.limit(Limit::Elements, &path))?;
            match self.value(&mut element, item, &path, false)? {
                Verdict::Known => array.push_back(element),
                Verdict::Unknown(stranger) => match hints::lacks_of_binary_part(&element) {
                    Some(missing) => self
                        .diagnostics
                        .warn(WarningKind::IncompleteBinaryPart { missing }, path),
                    None => self.strip(stranger, &path),
                },
            }
        }
        Ok(())
    }

    /// Open data is left whole, and only has to fit the limits.
    fn open(&mut self, json: &Json, path: &Path<'_>, levels: usize) -> Result<(), Error> {
        self.budget
            .value()
            .ok_or_else(|| self.limit(Limit::Elements, path))?;
        match json {
            Json::Array(_) | Json::Object(_) if levels == 0 => {
                return Err(self.limit(Limit::Depth, path));
            }
            Json::Array(array) => {
                for (index, element) in array.iter().enumerate() {
                    self.open(element, &path.index(index), levels - 1)?;
                }
            }
            Json::Object(object) => {
                for (key, value) in object.iter() {
                    self.open(value, &path.key(key), levels - 1)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn strip(&mut self, stranger: Stranger, path: &Path<'_>) {
        let kind = WarningKind::UnknownValue {
            value: stranger.value,
        };
        self.diagnostics
            .warn_with_hint(kind, path, &|| stranger.hint.clone());
    }

    fn limit(&self, limit: Limit, path: &Path<'_>) -> Error {
        Error::limit(limit, self.limits).with_path(path)
    }
}

fn lowest(signed: bool) -> i64 {
    if signed { -MAX_SAFE_INTEGER } else { 0 }
}

fn missing(object: &Object, name: &'static str, record: Option<&Record>, path: &Path<'_>) -> Error {
    let error = Error::from(ErrorKind::MissingMember { member: name }).with_path(path.key(name));
    let error = error.repairable_if(object.contains_key(&snake_case(name)));
    error.with_optional_hint(hints::missing_member(object, name, record))
}

fn wrong_value(found: &Json, shape: Shape, path: &Path<'_>, optional: bool) -> Error {
    let expected = match shape {
        Shape::Text => "a string".to_owned(),
        Shape::Pointer => "a JSON Pointer".to_owned(),
        Shape::Bool => "true or false".to_owned(),
        Shape::Integer { signed: true } => "an integer within ±(2^53 - 1)".to_owned(),
        Shape::Integer { signed: false } => "an integer from 0 to 2^53 - 1".to_owned(),
        Shape::Any { .. } => "any value but null".to_owned(),
        Shape::Object | Shape::Record(_) | Shape::Union(_) => "an object".to_owned(),
        Shape::Const(value) => format!("`{value}`"),
        Shape::Enum(values) => format!("one of `{}`", values.join("`, `")),
        Shape::List {
            non_empty: false, ..
        } => "an array".to_owned(),
        Shape::List {
            non_empty: true, ..
        } => "an array with at least one element".to_owned(),
        Shape::Content(_) => "a string or an array of content parts".to_owned(),
    };
    let error = Error::invalid(expected, found.describe()).with_path(path);
    let error = error.repairable_if(optional && found.is_null());
    error.with_optional_hint(hints::wrong_value(shape, found, optional))
}
