//! Generates `js/src/codec/messages.ts`, the tables by which TypeScript reads each protobuf message.
//!
//! It only lists fields: the behaviour is in `fields.ts` beside that file. Tables take half the
//! bytes of a function for each message, which counts in a page. The result is committed, so only
//! the generator's test compiles this module, and a user's build does not.

use std::collections::BTreeSet;

use heck::{ToLowerCamelCase, ToShoutySnakeCase};

use crate::codegen::layout::{Field, Kind, Label, Layout, Message, Source};
use crate::codegen::model::{Member, Model, Record, Type};
use crate::codegen::rules;

const HEADER: &str = r#"// Generated from proto/schema.json by codegen/typescript.rs. Do not edit.
import { BOOL, EVENT_TYPE, Form, INTEGER, OPTIONAL_TEXT, STRUCT, TEXT, VALUE } from "./fields.js";
import { arms, base, content, flattened, keyword, list, message, nested, oneof, optionalList } from "./fields.js";
"#;

/// What `fields.ts` knows by name, since that is faster or smaller. A schema that departs from
/// these must not give a decoder that is quietly wrong.
const TAG: &str = "type";
const ONEOF_IN_PART: &str = "source";
const CONTENT_FIELDS: [&str; 3] = ["content", "contentParts", "activityContent"];

pub fn messages(model: &Model, layout: &Layout) -> String {
    let generator = Generator { model, layout };
    let event = &layout.messages[rules::EVENT];
    // The layout has each message after those that it holds.
    let shared = layout.messages.values().filter(|it| generator.uses(it) > 1);
    let mut items = vec![HEADER.to_owned(), generator.protocol_members()];
    items.extend(shared.map(|message| {
        let name = message.name.to_shouty_snake_case();
        format!("const {name} = {};\n", generator.definition(message))
    }));
    let definition = generator.definition(event);
    items.push(format!("export const EVENT = {definition};\n"));
    items.join("\n")
}

struct Generator<'g> {
    model: &'g Model,
    layout: &'g Layout,
}

impl Generator<'_> {
    fn fields(&self) -> impl Iterator<Item = &Field> {
        self.layout.messages.values().flat_map(|it| &it.fields)
    }

    fn uses(&self, message: &Message) -> usize {
        let kind = Kind::Message(message.name.clone());
        self.fields().filter(|field| field.kind == kind).count()
    }

    /// The names by which a reader of JSON tells the protocol's own nesting from open values.
    fn protocol_members(&self) -> String {
        let names = |is_wanted: fn(&Type) -> bool| {
            let members = self.fields().filter_map(member_of);
            let wanted = members.filter(|it| is_wanted(&it.ty));
            let names = BTreeSet::from_iter(wanted.map(|it| format!("{:?}", it.name)));
            Vec::from_iter(names).join(", ")
        };
        format!(
            "export const PROTOCOL_LISTS = [{}];\nexport const PROTOCOL_RECORDS = [{}];\n",
            names(|ty| matches!(ty, Type::List { .. } | Type::Content(_))),
            names(|ty| matches!(ty, Type::Record(_) | Type::Union(_))),
        )
    }

    /// A message that only one field holds is defined in that place.
    fn reference(&self, name: &str) -> String {
        let message = &self.layout.messages[name];
        match self.uses(message) {
            1 => self.definition(message).replace('\n', "\n  "),
            _ => name.to_shouty_snake_case(),
        }
    }

    fn definition(&self, message: &Message) -> String {
        let last = message.fields.last().map_or(0, |field| field.number);
        let lines = String::from_iter((1..=last).map(|number| {
            let field = message.fields.iter().find(|it| it.number == number);
            match field.map(|field| self.entry(message, field)) {
                Some(entry) => format!("  /* {number} */ {entry},\n"),
                None => format!("  reserved{number}: null,\n"),
            }
        }));
        if message.oneof.is_some() {
            assert_eq!(self.model.unions[&message.definition].tag, TAG);
            return format!("arms({{\n{lines}}})");
        }
        assert!(last < 32, "fields.ts has a bit for each of 31 fields");
        let content = self.content(message).into_iter();
        match &Vec::from_iter(content.chain(self.flattened(message)))[..] {
            [] => format!("message({{\n{lines}}})"),
            [finish] => format!("message({{\n{lines}}}, {finish})"),
            _ => panic!("fields.ts finishes {} in only one way", message.name),
        }
    }

    fn entry(&self, message: &Message, field: &Field) -> String {
        let kind = match (&field.source, &field.kind) {
            (Source::Arm(tag), Kind::Message(name)) => {
                return format!("{tag}: {}", self.reference(name));
            }
            (Source::Base(number), Kind::Message(name)) => {
                format!("base({}, {number})", self.reference(name))
            }
            (Source::EventType, _) => "EVENT_TYPE".to_owned(),
            (source, _) if field.label == Label::Repeated => {
                let is_kept = matches!(source, Source::Member(member) if member.required)
                    || rules::optional_lists_decode_as_empty(&message.definition);
                let list = if is_kept { "list" } else { "optionalList" };
                format!("{list}({})", self.kind(field))
            }
            _ => self.kind(field),
        };
        format!("{}: {kind}", field.name.to_lower_camel_case())
    }

    /// The kind of the field, or of its entries if it is a list.
    fn kind(&self, field: &Field) -> String {
        match (&field.kind, field.label) {
            (Kind::String, Label::Optional) => "OPTIONAL_TEXT".to_owned(),
            (Kind::String, _) => "TEXT".to_owned(),
            (Kind::Bool, Label::Optional) => "BOOL".to_owned(),
            (Kind::Int64, Label::Optional) => "INTEGER".to_owned(),
            (Kind::Value, Label::Optional | Label::Plain) => "VALUE".to_owned(),
            (Kind::Struct, _) => "STRUCT".to_owned(),
            (Kind::Enum(name), Label::Plain) => {
                let values = &self.layout.enums[name];
                let last = values.last().map_or(0, |&(_, number)| number);
                let names = Vec::from_iter((0..=last).map(|number| {
                    let value = values.iter().find(|it| it.1 == number);
                    value.map_or("null".into(), |it| format!("{:?}", it.0.to_lowercase()))
                }));
                format!("keyword([{}])", names.join(", "))
            }
            (Kind::Message(name), label) if self.layout.messages[name].oneof.is_some() => {
                assert!(label == Label::Repeated || field.name == ONEOF_IN_PART);
                format!("oneof({})", self.reference(name))
            }
            (Kind::Message(name), _) => format!("nested({})", self.reference(name)),
            other => panic!("fields.ts has no kind for {other:?}"),
        }
    }

    /// Names the forms that each role's content may have, if several fields can carry it.
    fn content(&self, message: &Message) -> Option<String> {
        let name = message
            .fields
            .iter()
            .find_map(|field| match &field.source {
                Source::ContentParts(member) => Some(&member.name),
                _ => None,
            })?;
        for field in &message.fields {
            let is_content = member_of(field).is_some_and(|it| it.name == *name);
            assert!(!is_content || CONTENT_FIELDS.contains(&&*field.name.to_lower_camel_case()));
        }
        let forms_in = |record: &Record| {
            let member = record.members.iter().find(|it| it.name == *name)?;
            Some(match member.ty {
                Type::Content(_) => "Form.Text | Form.Parts",
                Type::Object => "Form.Object",
                _ => "Form.Text",
            })
        };
        let Some(union) = self.model.unions.get(&message.definition) else {
            let forms = forms_in(&self.model.records[&message.definition])?;
            return Some(format!("content(() => {forms})"));
        };
        let cases = String::from_iter(union.variants.iter().filter_map(|(tag, record)| {
            let forms = forms_in(&self.model.records[record])?;
            Some(format!("    case {tag:?}: return {forms};\n"))
        }));
        let tag = &union.tag;
        Some(format!(
            "content((it) => {{\n  switch (it.{tag}) {{\n{cases}  }}\n}})"
        ))
    }

    fn flattened(&self, message: &Message) -> Vec<String> {
        let parents = message.fields.iter().filter_map(|it| match &it.source {
            Source::FlatTag(parent) => Some(parent),
            _ => None,
        });
        Vec::from_iter(parents.map(|owner| {
            let Type::Union(union) = &owner.ty else {
                unreachable!("only a union is flattened")
            };
            assert_eq!(self.model.unions[union].tag, TAG);
            let members = message.fields.iter().filter_map(|it| match &it.source {
                Source::FlatMember {
                    parent,
                    tag,
                    member,
                } if parent == owner => {
                    assert_eq!(it.label, Label::Repeated, "fields.ts gathers only lists");
                    Some(match member.required {
                        true => format!("{}: {tag:?}", member.name),
                        false => format!("{}: null", member.name),
                    })
                }
                _ => None,
            });
            let members = Vec::from_iter(members).join(", ");
            format!("flattened({:?}, {{ {members} }})", owner.name)
        }))
    }
}

fn member_of(field: &Field) -> Option<&Member> {
    match &field.source {
        Source::Member(member)
        | Source::ContentText(member)
        | Source::ContentParts(member)
        | Source::FlatTag(member)
        | Source::FlatMember { member, .. } => Some(member),
        Source::Base(_) | Source::EventType | Source::Arm(_) => None,
    }
}
