//! Translates the retired `binary` content part to a media part.

use std::collections::HashSet;

use super::repair::rename_key;
use crate::report::Path;
use crate::schema::{Shape, visit_records};
use crate::value::{Array, Json, Object};
use crate::{Diagnostics, WarningKind};

/// The members that the translation uses.
const TRANSLATED: [&str; 5] = ["type", "mimeType", "data", "url", "filename"];

pub(super) fn translate(json: &mut Json, shape: Shape, diagnostics: &mut Diagnostics) {
    visit_parts(json, shape, &mut |parts, path| {
        translate_parts(parts, path, diagnostics);
    });
}

/// Translates the parts that have `mime_type`, as the Python SDK writes without its aliases. The
/// schema no longer has this part, so the repair of other keys does not reach it.
pub(super) fn repair(json: &mut Json, shape: Shape, diagnostics: &mut Diagnostics) {
    visit_parts(json, shape, &mut |parts, path| {
        let mut is_repaired = false;
        for (index, part) in parts.iter_mut().enumerate() {
            if text(part, "type") == Some("binary")
                && let Json::Object(part) = part
            {
                is_repaired |= rename_key(part, "mimeType", &path.index(index), diagnostics);
            }
        }
        if is_repaired {
            translate_parts(parts, path, diagnostics);
        }
    });
}

fn visit_parts(json: &mut Json, shape: Shape, visit: &mut dyn FnMut(&mut Array, &Path<'_>)) {
    visit_records(json, shape, &Path::Root, &mut |record, object, path| {
        for member in record
            .members
            .iter()
            .filter(|member| matches!(member.shape, Shape::Content(_)))
        {
            if let Some(Json::Array(parts)) = object.get_mut(member.name) {
                visit(parts, &path.key(member.name));
            }
        }
    });
}

fn translate_parts(parts: &mut Array, path: &Path<'_>, diagnostics: &mut Diagnostics) {
    if !parts.iter().any(|part| Media::of_binary(part).is_some()) {
        return;
    }
    let modern = parts.iter().filter_map(Media::of_modern);
    let modern: HashSet<_> = modern
        .flat_map(|media| {
            [
                media,
                Media {
                    filename: None,
                    ..media
                },
            ]
        })
        .collect();
    let (mut translated, mut sent_at) = (Array::new(), Vec::new());
    for (index, part) in parts.iter().enumerate() {
        let path = path.index(index);
        match Media::of_binary(part) {
            None => translated.push_back(part.clone()),
            Some(media) if modern.contains(&media) => {
                diagnostics.warn(WarningKind::MirroredBinaryPart, path);
                continue;
            }
            Some(media) => {
                diagnostics.warn(WarningKind::BinaryPart, path);
                let members = part.as_object().into_iter().flat_map(Object::iter);
                for (key, _) in
                    members.filter(|(key, value)| !value.is_null() && !media.carries(key, value))
                {
                    diagnostics.warn(WarningKind::RetiredMember, path.key(key));
                }
                translated.push_back(media.to_part());
            }
        }
        sent_at.push(index);
    }
    if sent_at.len() < parts.len() {
        diagnostics.renumber(path, sent_at);
    }
    *parts = translated;
}

/// What both kinds of part say.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Media<'j> {
    kind: &'j str,
    source_kind: &'j str,
    source: &'j str,
    mime_type: &'j str,
    filename: Option<&'j str>,
}

impl<'j> Media<'j> {
    /// A `binary` part with no usable source is left for enforcement, which strips it with a warning.
    fn of_binary(part: &'j Json) -> Option<Self> {
        text(part, "type").filter(|&kind| kind == "binary")?;
        let filled = |key| text(part, key).filter(|value| !value.is_empty());
        let (source_kind, source) = ["data", "url"]
            .into_iter()
            .find_map(|key| Some((key, filled(key)?)))?;
        let mime_type = text(part, "mimeType")?;
        let major = mime_type.split_once('/').map_or("", |(major, _)| major);
        let kind = ["image", "audio", "video"]
            .into_iter()
            .find(|kind| major.eq_ignore_ascii_case(kind));
        Some(Self {
            kind: kind.unwrap_or("document"),
            source_kind,
            source,
            mime_type,
            filename: filled("filename"),
        })
    }

    fn of_modern(part: &'j Json) -> Option<Self> {
        let source = part.get("source")?;
        Some(Self {
            kind: text(part, "type")?,
            source_kind: text(source, "type")?,
            source: text(source, "value")?,
            mime_type: text(source, "mimeType")?,
            filename: part
                .get("metadata")
                .and_then(|metadata| text(metadata, "filename")),
        })
    }

    /// Whether this member of the `binary` part is in its translation.
    fn carries(&self, key: &str, value: &Json) -> bool {
        let is_unused_source = matches!(key, "data" | "url") && key != self.source_kind;
        TRANSLATED.contains(&key)
            && value
                .as_str()
                .is_some_and(|text| text.is_empty() || !is_unused_source)
    }

    fn to_part(self) -> Json {
        let source = Object::from_iter([
            ("type", self.source_kind),
            ("value", self.source),
            ("mimeType", self.mime_type),
        ]);
        let mut part = Object::from_iter([("type", self.kind)]);
        part.insert("source", source);
        if let Some(filename) = self.filename {
            part.insert("metadata", Object::from_iter([("filename", filename)]));
        }
        part.into()
    }
}

fn text<'j>(object: &'j Json, key: &str) -> Option<&'j str> {
    object.get(key)?.as_str()
}
