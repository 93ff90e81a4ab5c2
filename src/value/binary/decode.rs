//! Reads any legal encoding of a value as a tree, by protobuf's rules for repeated fields.

use super::{ARRAY, BOOL, ENTRY_KEY, ENTRY_VALUE, ITEM, NULL, NUMBER, OBJECT, STRING, keys};
use crate::limits::Budget;
use crate::report::Path;
use crate::value::{Array, Json, Number, Object};
use crate::wire::{Fields, Payload};
use crate::{Error, ErrorKind, Limit, Limits};

pub(crate) struct Decoder<'l> {
    pub(crate) budget: Budget,
    pub(crate) limits: &'l Limits,
}

impl Decoder<'_> {
    pub(crate) fn value(&mut self, bytes: &[u8], path: &Path<'_>) -> Result<Json, Error> {
        let mut json = self.complete(&[bytes], path, self.limits.max_depth())?;
        order_keys(&mut json);
        Ok(json)
    }

    pub(crate) fn map(&mut self, bytes: &[u8], path: &Path<'_>) -> Result<Json, Error> {
        self.spend(path)?;
        let mut json = None;
        self.merge_object(&mut json, bytes, path, self.limits.max_depth())?;
        let mut json = json.unwrap_or_default();
        order_keys(&mut json);
        Ok(json)
    }

    /// The value that these occurrences of one field merge into.
    fn complete(
        &mut self,
        occurrences: &[&[u8]],
        path: &Path<'_>,
        levels: usize,
    ) -> Result<Json, Error> {
        self.spend(path)?;
        let mut json = None;
        for field in occurrences.iter().flat_map(|bytes| fields(bytes, path)) {
            match field? {
                (OBJECT, Payload::Delimited(bytes)) => {
                    self.merge_object(&mut json, bytes, path, levels)?
                }
                (ARRAY, Payload::Delimited(bytes)) => {
                    self.merge_array(&mut json, bytes, path, levels)?
                }
                (key, payload) => json = scalar(key, payload, path)?.or(json),
            }
        }
        json.ok_or_else(|| Error::protobuf("a value has no kind").with_path(path))
    }

    fn merge_array(
        &mut self,
        json: &mut Option<Json>,
        bytes: &[u8],
        path: &Path<'_>,
        levels: usize,
    ) -> Result<(), Error> {
        let levels = self.descend(levels, path)?;
        let mut array = match json.take() {
            Some(Json::Array(array)) => array,
            _ => Array::with_capacity(usize::from(!bytes.is_empty())),
        };
        for item in payloads(bytes, ITEM, path) {
            array.push_back(self.complete(&[item?], &path.index(array.len()), levels)?);
        }
        *json = Some(array.into());
        Ok(())
    }

    fn merge_object(
        &mut self,
        json: &mut Option<Json>,
        bytes: &[u8],
        path: &Path<'_>,
        levels: usize,
    ) -> Result<(), Error> {
        let levels = self.descend(levels, path)?;
        let (mut object, first) = match json.take() {
            Some(Json::Object(object)) => (object, false),
            _ => (Object::new(), true),
        };
        for entry in payloads(bytes, ITEM, path) {
            let (key, values) = split_entry(entry?, path)?;
            object.insert(key, self.complete(&values, &path.key(key), levels)?);
        }
        if first {
            object.shrink_to_fit();
        }
        *json = Some(object.into());
        Ok(())
    }

    fn spend(&mut self, path: &Path<'_>) -> Result<(), Error> {
        let spent = self.budget.value();
        spent.ok_or_else(|| Error::limit(Limit::Elements, self.limits).with_path(path))
    }

    fn descend(&self, levels: usize, path: &Path<'_>) -> Result<usize, Error> {
        let levels = levels.checked_sub(1);
        levels.ok_or_else(|| Error::limit(Limit::Depth, self.limits).with_path(path))
    }
}

/// `None` for a field that `Value` does not have.
fn scalar(key: u8, payload: Payload<'_>, path: &Path<'_>) -> Result<Option<Json>, Error> {
    Ok(Some(match (key, payload) {
        (NULL, _) => Json::Null,
        (BOOL, Payload::Varint(value)) => Json::Bool(value != 0),
        (STRING, Payload::Delimited(bytes)) => text(bytes, path)?.into(),
        (NUMBER, Payload::Fixed64(bits)) => match Number::from_f64(f64::from_bits(bits)) {
            Some(number) => number.into(),
            None => {
                return Err(Error::protobuf(format!(
                    "JSON has no number {}",
                    f64::from_bits(bits)
                ))
                .with_path(path));
            }
        },
        _ => return Ok(None),
    }))
}

/// The last key of an entry, and each occurrence of its value.
fn split_entry<'b>(entry: &'b [u8], path: &Path<'_>) -> Result<(&'b str, Vec<&'b [u8]>), Error> {
    let key = payloads(entry, ENTRY_KEY, path).try_fold("", |_, key| text(key?, path))?;
    let values = payloads(entry, ENTRY_VALUE, path).filter(|value| !matches!(value, Ok([])));
    Ok((key, values.collect::<Result<_, _>>()?))
}

/// Each field by its one-byte key. The others are unknown here, and are skipped.
fn fields<'b>(
    bytes: &'b [u8],
    path: &Path<'_>,
) -> impl Iterator<Item = Result<(u8, Payload<'b>), Error>> {
    Fields::new(bytes, 0).filter_map(move |field| match field {
        Ok(field) => Some(Ok((field.key().try_into().ok()?, field.payload))),
        Err(broken) => Some(Err(Error::protobuf(broken.problem).with_path(path))),
    })
}

fn payloads<'b>(
    bytes: &'b [u8],
    wanted: u8,
    path: &Path<'_>,
) -> impl Iterator<Item = Result<&'b [u8], Error>> {
    fields(bytes, path).filter_map(move |field| match field {
        Ok((key, Payload::Delimited(bytes))) if key == wanted => Some(Ok(bytes)),
        Ok(_) => None,
        Err(error) => Some(Err(error)),
    })
}

fn text<'b>(bytes: &'b [u8], path: &Path<'_>) -> Result<&'b str, Error> {
    simdutf8::basic::from_utf8(bytes)
        .map_err(|_| Error::from(ErrorKind::InvalidUtf8).with_path(path))
}

fn order_keys(json: &mut Json) {
    match json {
        Json::Array(array) => {
            for element in array {
                order_keys(element);
            }
        }
        Json::Object(object) => {
            if !object.iter().is_sorted_by_key(|(key, _)| keys::rank(key)) {
                let mut members: Vec<_> = std::mem::take(object).into_iter().collect();
                members.sort_by_cached_key(|(key, _)| keys::rank(key));
                object.extend(members);
            }
            for (_, value) in object.iter_mut() {
                order_keys(value);
            }
        }
        _ => {}
    }
}
