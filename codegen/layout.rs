//! Places the model on the wire: protobuf messages, and the fields that each record fills.

use heck::{ToShoutySnakeCase, ToSnakeCase};
use indexmap::IndexMap;

use super::Result;
use super::model::{Member, Model, Record, Type, Union};
use super::numbers::Numbers;
use super::rules::{self, UnionStyle};

#[derive(Debug, Default)]
pub struct Layout {
    pub messages: IndexMap<String, Message>,
    /// The values of each protobuf enum, by number.
    pub enums: IndexMap<String, Vec<(String, u32)>>,
    /// The fields that each record fills, by number. A merged variant fills only some of its message.
    pub slots: IndexMap<String, Vec<Field>>,
}

#[derive(Debug)]
pub struct Message {
    pub name: String,
    /// The record or union that it carries.
    pub definition: String,
    pub doc: String,
    pub oneof: Option<&'static str>,
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub number: u32,
    pub label: Label,
    pub kind: Kind,
    pub source: Source,
    pub doc: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Label {
    /// No keyword. A scalar is left out when it is zero.
    Plain,
    Optional,
    Repeated,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    String,
    Bool,
    Int64,
    Value,
    Struct,
    Enum(String),
    Message(String),
}

/// Where a field's value is in the JSON form.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Member(Member),
    /// The base event, whose `type` has this number.
    Base(u32),
    /// The base event's `type`.
    EventType,
    /// The variant of a `oneof` that has this tag.
    Arm(String),
    /// A content member, when it is text.
    ContentText(Member),
    /// A content member, when it is a list of parts.
    ContentParts(Member),
    /// The tag of the flattened union in this member.
    FlatTag(Member),
    /// A member of one variant of the flattened union in `parent`.
    FlatMember {
        parent: Member,
        tag: String,
        member: Member,
    },
}

impl Kind {
    pub fn is_message(&self) -> bool {
        matches!(self, Self::Value | Self::Struct | Self::Message(_))
    }
}

impl Layout {
    /// Lays out everything that an event can hold, and gives new fields their `numbers`.
    pub fn new(model: &Model, numbers: &mut Numbers) -> Result<Self> {
        let mut builder = Builder {
            model,
            numbers,
            layout: Self::default(),
        };
        builder.union(&model.unions[rules::EVENT])?;
        Ok(builder.layout)
    }

    /// The number that a protobuf enum has for a tag of the JSON form.
    pub fn enum_number(&self, name: &str, tag: &str) -> u32 {
        let wanted = tag.to_shouty_snake_case();
        let found = self.enums[name].iter().find(|(value, _)| *value == wanted);
        found.expect("an enum is made from its union's tags").1
    }
}

const EVENT_TYPE: &str = "EventType";

struct Builder<'b> {
    model: &'b Model,
    numbers: &'b mut Numbers,
    layout: Layout,
}

impl Builder<'_> {
    fn union(&mut self, union: &Union) -> Result<Kind> {
        let name = rules::message_name(&union.name);
        if !self.layout.messages.contains_key(name) {
            let (oneof, fields) = match style(union)? {
                UnionStyle::Oneof(oneof) => (Some(oneof), self.arms(union)?),
                UnionStyle::Merged => (None, self.merged(union, Kind::String)?),
                UnionStyle::MergedByEnum(enum_name) => {
                    let tag = self.enumeration(enum_name, union);
                    (None, self.merged(union, tag)?)
                }
                UnionStyle::Flattened => {
                    return Err(format!("{name} is flattened, so it cannot be in a list"));
                }
            };
            self.add_message(&union.name, &union.doc, oneof, fields);
        }
        Ok(Kind::Message(name.to_owned()))
    }

    fn enumeration(&mut self, name: &str, union: &Union) -> Kind {
        let values = union.variants.keys().map(|tag| {
            let value = tag.to_shouty_snake_case();
            let number = self.numbers.assign(name, &value, 0);
            (value, number)
        });
        let mut values: Vec<_> = values.collect();
        values.sort_by_key(|&(_, number)| number);
        self.layout.enums.insert(name.to_owned(), values);
        Kind::Enum(name.to_owned())
    }

    fn arms(&mut self, union: &Union) -> Result<Vec<Field>> {
        let is_event = union.name == rules::EVENT;
        if is_event {
            let kind = self.enumeration(EVENT_TYPE, union);
            let doc = "The event's type, which must agree with the envelope.";
            let tag = field(&union.tag, Label::Plain, kind, Source::EventType, doc);
            self.record(&self.model.records[rules::BASE_EVENT], Some(tag), None)?;
        }
        let mut arms = Vec::new();
        for (tag, record) in &union.variants {
            let base = is_event.then(|| {
                let source = Source::Base(self.layout.enum_number(EVENT_TYPE, tag));
                let kind = Kind::Message(rules::BASE_EVENT.to_owned());
                field(
                    rules::BASE_EVENT,
                    Label::Plain,
                    kind,
                    source,
                    "What every event has.",
                )
            });
            let kind = self.record(&self.model.records[record], base, Some(&union.tag))?;
            arms.push(field(tag, Label::Plain, kind, Source::Arm(tag.clone()), ""));
        }
        Ok(arms)
    }

    /// `first` is a field that no member gives, and `tag` a member that needs no field.
    fn record(&mut self, record: &Record, first: Option<Field>, tag: Option<&str>) -> Result<Kind> {
        let name = rules::message_name(&record.name);
        if !self.layout.messages.contains_key(name) {
            let fields = first.into_iter().chain(self.fields(record, tag)?).collect();
            let fields = self.add_message(&record.name, &record.doc, None, fields);
            self.layout.slots.insert(record.name.clone(), fields);
        }
        Ok(Kind::Message(name.to_owned()))
    }

    fn merged(&mut self, union: &Union, tag_kind: Kind) -> Result<Vec<Field>> {
        let mut variants = Vec::new();
        for record in union.variants.values() {
            variants.push((record, self.fields(&self.model.records[record], None)?));
        }
        let mut merged = IndexMap::<String, Field>::new();
        for field in variants.iter().flat_map(|(_, fields)| fields) {
            let shared = merged
                .entry(field.name.clone())
                .or_insert_with(|| field.clone());
            if shared.kind != field.kind {
                return Err(format!(
                    "the variants of {} disagree on {}",
                    union.name, field.name
                ));
            }
        }
        for shared in merged.values_mut() {
            let requires = |own: &Field| own.name == shared.name && own.label == Label::Plain;
            let always = variants
                .iter()
                .all(|(_, fields)| fields.iter().any(requires));
            if shared.label == Label::Plain && !always {
                shared.label = Label::Optional;
            }
            if shared.name == union.tag.to_snake_case() {
                shared.kind = tag_kind.clone();
                shared.doc = "Tells the variants apart.".to_owned();
            }
            shared.number = self
                .numbers
                .assign(rules::message_name(&union.name), &shared.name, 1);
        }
        for (record, fields) in variants {
            let place = |own: Field| Field {
                source: own.source,
                ..merged[&own.name].clone()
            };
            let mut slots: Vec<_> = fields.into_iter().map(place).collect();
            slots.sort_by_key(|slot| slot.number);
            self.layout.slots.insert(record.clone(), slots);
        }
        Ok(merged.into_values().collect())
    }

    fn add_message(
        &mut self,
        definition: &str,
        doc: &str,
        oneof: Option<&'static str>,
        mut fields: Vec<Field>,
    ) -> Vec<Field> {
        let name = rules::message_name(definition);
        for field in &mut fields {
            field.number = self.numbers.assign(name, &field.name, 1);
        }
        fields.sort_by_key(|field| field.number);
        let message = Message {
            name: name.to_owned(),
            definition: definition.to_owned(),
            doc: doc.to_owned(),
            oneof,
            fields: fields.clone(),
        };
        self.layout.messages.insert(name.to_owned(), message);
        fields
    }

    fn fields(&mut self, record: &Record, tag: Option<&str>) -> Result<Vec<Field>> {
        let mut fields = Vec::new();
        for member in &record.members {
            if member.in_base || Some(member.name.as_str()) == tag {
                continue;
            }
            match &member.ty {
                Type::Content(part) => {
                    let text = Source::ContentText(member.clone());
                    fields.push(field(
                        &member.name,
                        Label::Optional,
                        Kind::String,
                        text,
                        &member.doc,
                    ));
                    let name = format!("{}{}", member.name, rules::PARTS_SUFFIX);
                    let parts = Source::ContentParts(member.clone());
                    let doc = "The content, when it is a list of parts.";
                    fields.push(field(
                        &name,
                        Label::Repeated,
                        self.kind(record, part)?,
                        parts,
                        doc,
                    ));
                }
                Type::Union(name) if rules::union_style(name) == Some(UnionStyle::Flattened) => {
                    fields.extend(self.flattened(member, &self.model.unions[name])?);
                }
                _ => fields.push(self.member_field(record, member)?),
            }
        }
        Ok(fields)
    }

    fn flattened(&mut self, parent: &Member, union: &Union) -> Result<Vec<Field>> {
        let doc = format!(
            "The `{}` of the {}, or empty if there is none.",
            union.tag, parent.name
        );
        let tag = Source::FlatTag(parent.clone());
        let mut fields = vec![field(&parent.name, Label::Plain, Kind::String, tag, &doc)];
        for (tag, record) in &union.variants {
            let record = &self.model.records[record];
            for member in record
                .members
                .iter()
                .filter(|member| member.name != union.tag)
            {
                let source = Source::FlatMember {
                    parent: parent.clone(),
                    tag: tag.clone(),
                    member: member.clone(),
                };
                fields.push(Field {
                    source,
                    ..self.member_field(record, member)?
                });
            }
        }
        Ok(fields)
    }

    fn member_field(&mut self, record: &Record, member: &Member) -> Result<Field> {
        let (label, ty) = match &member.ty {
            Type::List { item, .. } => (Label::Repeated, &**item),
            ty if member.required => (Label::Plain, ty),
            ty => (Label::Optional, ty),
        };
        let name = rules::field_name(&record.name, &member.name).unwrap_or(&member.name);
        let source = Source::Member(member.clone());
        Ok(field(
            name,
            label,
            self.kind(record, ty)?,
            source,
            &member.doc,
        ))
    }

    fn kind(&mut self, owner: &Record, ty: &Type) -> Result<Kind> {
        Ok(match ty {
            Type::Text | Type::Pointer | Type::Const(_) | Type::Enum(_) => Kind::String,
            Type::Bool => Kind::Bool,
            Type::Integer { .. } => Kind::Int64,
            Type::Object if !rules::objects_travel_as_values(&owner.name) => Kind::Struct,
            Type::Object | Type::Any { .. } => Kind::Value,
            Type::Record(name) => self.record(&self.model.records[name], None, None)?,
            Type::Union(name) => self.union(&self.model.unions[name])?,
            Type::List { .. } | Type::Content(_) => {
                return Err(format!("{}: protobuf has no list of lists", owner.name));
            }
        })
    }
}

fn style(union: &Union) -> Result<UnionStyle> {
    rules::union_style(&union.name)
        .ok_or_else(|| format!("give the union {} a style in the rules", union.name))
}

/// A field that has no number yet.
fn field(name: &str, label: Label, kind: Kind, source: Source, doc: &str) -> Field {
    Field {
        name: name.to_snake_case(),
        number: 0,
        label,
        kind,
        source,
        doc: doc.to_owned(),
    }
}
