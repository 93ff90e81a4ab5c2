//! Plain values for each part of the schema, and an event that holds each of its records.

use agui_wire::Json;
use agui_wire::schema::{Member, Record, Shape, Union, shapes};
use agui_wire::value::Object;

pub const EVENT: Shape = Shape::Union(&shapes::EVENT);

/// Keys in both styles, a null and empty values, none of which an SDK may touch.
const OPEN_DATA: &str = r#"{"camelKey":"a","snake_key":[1.5,true],"none":null,"empty":{}}"#;

/// Canonical base64, with each amount of padding and both of its signs.
pub const BASE64: &[&str] = &["QUJD", "", "AA==", "QUI=", "+/+/", "iVBORw0KGgo="];

/// More items than the usual caps of 100, 128 and 256 let through.
const LONG_LIST: usize = 300;

#[derive(Clone, Copy, PartialEq)]
pub enum Fill {
    /// Only the required members.
    Required,
    /// Every member, each with a value of its own.
    All,
    /// Every member, as empty, 0 or false as it can be.
    Empty,
    /// The required members and all free text, with spaces at its ends, a line feed and an accent.
    Text,
}

/// Where a record first occurs in the schema.
pub struct Place {
    pub record: &'static Record,
    /// The union of which it is a variant.
    pub union: Option<&'static Union>,
    /// A valid event, once the record is put at `path`.
    event: Json,
    path: Vec<&'static str>,
}

impl Place {
    /// One for each record that an event can hold.
    pub fn all() -> Vec<Self> {
        let mut places = Vec::new();
        visit(EVENT, None, &Json::Null, &[], &mut places);
        places
    }

    /// The event, with `value` in place of the record.
    pub fn with(&self, value: impl Into<Json>) -> Json {
        put(&self.event, &self.path, value.into())
    }

    /// The event, with `value` ahead of a plain record if this place is in a list.
    pub fn with_first(&self, value: impl Into<Json>) -> Json {
        let Some((&"0", list)) = self.path.split_last() else {
            return self.with(value);
        };
        let items = vec![value.into(), record(self.record, Fill::Required).into()];
        put(&self.event, list, items.into())
    }

    pub fn is_event(&self) -> bool {
        self.path.is_empty()
    }

    pub fn is_tag(&self, member: &Member) -> bool {
        self.union.is_some_and(|union| union.tag == member.name)
    }

    /// Whether it is the first variant of a union, and so stands for that union.
    pub fn leads_union(&self) -> bool {
        (self.union).is_some_and(|union| union.variants[0].1.name == self.record.name)
    }

    /// A JSON Pointer to a member of the record.
    pub fn pointer(&self, member: &str) -> String {
        let steps = self.path.iter().chain([&member]);
        steps.flat_map(|step| ["/", step]).collect()
    }
}

/// Well-formed values, the plainest first, for a member whose text an SDK may well parse. Only the
/// corpus's own cases put other text there, where the specification says that it must be taken.
pub fn forms(record: &Record, member: &Member) -> Option<&'static [&'static str]> {
    Some(match (record.name, member.name) {
        ("DataSource", "value") => BASE64,
        ("UrlSource", "value") => &["https://example.com/a", "https://example.com/%C3%A9?a=1#b"],
        (_, "mimeType") => &["image/png", "application/pdf"],
        (_, "expiresAt") => &["2030-01-02T03:04:05Z", "1999-12-31T23:59:59Z"],
        (_, "protocolVersion") => &["1.0", "1.12"],
        _ => return None,
    })
}

/// Whether each member that has [`forms`] holds one of them.
pub fn is_well_formed(json: &Json, shape: Shape) -> bool {
    match shape {
        Shape::Union(union) => (union.variant_of(json))
            .is_none_or(|(_, record)| is_well_formed(json, Shape::Record(record))),
        Shape::Record(record) => record.members.iter().all(|member| {
            (json.get(member.name)).is_none_or(|value| match forms(record, member) {
                Some(forms) => value.as_str().is_some_and(|text| forms.contains(&text)),
                None => is_well_formed(value, member.shape),
            })
        }),
        Shape::List { item, .. } | Shape::Content(item) => {
            (json.as_array().into_iter().flatten()).all(|json| is_well_formed(json, *item))
        }
        _ => true,
    }
}

pub fn is_free_text(record: &Record, member: &Member) -> bool {
    matches!(member.shape, Shape::Text | Shape::Content(_)) && forms(record, member).is_none()
}

/// Nested records have only their required members, as each has a place of its own.
pub fn record(record: &Record, fill: Fill) -> Object {
    let members = record.members.iter().filter(|it| match fill {
        Fill::All | Fill::Empty => true,
        Fill::Required => it.required,
        Fill::Text => it.required || is_free_text(record, it),
    });
    Object::from_iter(members.map(|it| (it.name, member(record, it, fill))))
}

pub fn member(record: &Record, member: &Member, fill: Fill) -> Json {
    match (forms(record, member), fill) {
        (Some(forms), _) if fill != Fill::Empty => forms[0].into(),
        (_, Fill::All | Fill::Required) if member.name == "arguments" => "{}".into(),
        _ => value(member.shape, member.name, fill),
    }
}

/// No two of its items are alike, so that one that is lost cannot pass for a repeat.
pub fn long_list(item: Shape) -> Json {
    let items = (0..LONG_LIST).map(|number| numbered(item, &format!("item{number}")));
    Vec::from_iter(items).into()
}

fn numbered(shape: Shape, name: &str) -> Json {
    match shape {
        Shape::Union(union) => numbered(Shape::Record(union.variants[0].1), name),
        Shape::Record(inner) => {
            let mut object = record(inner, Fill::Required);
            let texts = inner.members.iter();
            let texts = texts.filter(|it| matches!(it.shape, Shape::Text | Shape::Pointer));
            let text = texts.min_by_key(|it| !it.required);
            object.extend(text.map(|it| (it.name, numbered(it.shape, name))));
            object.into()
        }
        _ => value(shape, name, Fill::Required),
    }
}

/// A value for the member `name`.
pub fn value(shape: Shape, name: &str, fill: Fill) -> Json {
    let is_empty = fill == Fill::Empty;
    match shape {
        Shape::Text | Shape::Content(_) | Shape::Pointer if is_empty => "".into(),
        Shape::Text | Shape::Content(_) if fill == Fill::Text => format!(" {name}\né ").into(),
        Shape::Text | Shape::Content(_) => format!("{name}-1").into(),
        Shape::Pointer => format!("/{name}").into(),
        Shape::Bool => false.into(),
        Shape::Integer { .. } if is_empty => 0.into(),
        Shape::Integer { signed: true } => 1_767_225_600_123_i64.into(),
        Shape::Integer { .. } => name.bytes().map(u32::from).sum::<u32>().into(),
        Shape::Any { .. } | Shape::Object => match fill {
            Fill::All => OPEN_DATA.parse().expect("it is JSON"),
            Fill::Required | Fill::Text => Object::from_iter([("a", "b")]).into(),
            Fill::Empty => Object::new().into(),
        },
        Shape::Const(word) => word.into(),
        Shape::Enum(words) => words[0].into(),
        Shape::Record(inner) => record(inner, Fill::Required).into(),
        Shape::Union(union) => record(union.variants[0].1, Fill::Required).into(),
        Shape::List { non_empty, .. } if is_empty && !non_empty => Vec::<Json>::new().into(),
        Shape::List { item, .. } => vec![value(*item, name, Fill::Required)].into(),
    }
}

fn visit(
    shape: Shape,
    union: Option<&'static Union>,
    event: &Json,
    path: &[&'static str],
    places: &mut Vec<Place>,
) {
    let into = |step| [path, &[step]].concat();
    match shape {
        Shape::Union(union) => {
            for (_, variant) in union.variants {
                visit(Shape::Record(variant), Some(union), event, path, places);
            }
        }
        Shape::Record(found) if places.iter().all(|it| it.record.name != found.name) => {
            places.push(Place {
                record: found,
                union,
                event: event.clone(),
                path: path.into(),
            });
            let event = put(event, path, record(found, Fill::Required).into());
            for member in found.members {
                visit(member.shape, None, &event, &into(member.name), places);
            }
        }
        Shape::List { item, .. } | Shape::Content(item) => {
            visit(*item, None, event, &into("0"), places);
        }
        _ => {}
    }
}

/// The step `0` makes a list of one item, or leads into the one that is there.
fn put(json: &Json, path: &[&str], value: Json) -> Json {
    match path {
        [] => value,
        ["0", rest @ ..] => {
            let first = json.as_array().and_then(|items| items.front());
            vec![put(first.unwrap_or(&Json::Null), rest, value)].into()
        }
        [key, rest @ ..] => {
            let mut object = json.as_object().cloned().unwrap_or_default();
            object.insert(*key, put(json.get(key).unwrap_or(&Json::Null), rest, value));
            object.into()
        }
    }
}
