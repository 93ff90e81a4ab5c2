//! What the schema means: records, tagged unions and enumerations, with references resolved.

use heck::ToUpperCamelCase;
use indexmap::IndexMap;

use super::schema::Node;
use super::{Result, rules};

const MAX_SAFE_INTEGER: i64 = (1 << 53) - 1;
const POINTER_PATTERN: &str = "^(/([^/~]|~[01])*)*$";

#[derive(Debug, Default, PartialEq)]
pub struct Model {
    pub records: IndexMap<String, Record>,
    pub unions: IndexMap<String, Union>,
    pub enums: IndexMap<String, Enumeration>,
}

#[derive(Debug, PartialEq)]
pub struct Record {
    pub name: String,
    pub doc: String,
    /// In the order in which JSON is written: the tag, the base event, required, then optional.
    pub members: Vec<Member>,
    /// Whether members that the schema does not name are allowed.
    pub open: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub name: String,
    pub doc: String,
    pub ty: Type,
    pub required: bool,
    /// Inherited from the base event.
    pub in_base: bool,
    /// `default` and `contentEncoding`, which describe a member and constrain nothing.
    pub annotations: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Text,
    Pointer,
    Bool,
    /// An integer that a double holds exactly.
    Integer {
        signed: bool,
    },
    Any {
        nullable: bool,
    },
    Object,
    Const(String),
    Enum(String),
    Record(String),
    Union(String),
    List {
        item: Box<Type>,
        non_empty: bool,
    },
    /// Text, or a list of the given parts.
    Content(Box<Type>),
}

#[derive(Debug, PartialEq)]
pub struct Union {
    pub name: String,
    pub doc: String,
    /// The member that tells the variants apart.
    pub tag: String,
    /// The record for each value of the tag.
    pub variants: IndexMap<String, String>,
}

#[derive(Debug, PartialEq)]
pub struct Enumeration {
    pub name: String,
    pub doc: String,
    pub values: Vec<String>,
}

impl Model {
    pub fn parse(schema: &str) -> Result<Self> {
        let root: Node = serde_json::from_str(schema).map_err(|error| error.to_string())?;
        let mut resolver = Resolver {
            definitions: &root.definitions,
            model: Self::default(),
        };
        for (name, node) in &root.definitions {
            let defined = resolver.define(name, node);
            defined.map_err(|problem| format!("{name}: {problem}"))?;
        }
        Ok(resolver.model)
    }
}

struct Resolver<'s> {
    definitions: &'s IndexMap<String, Node>,
    model: Model,
}

impl<'s> Resolver<'s> {
    fn define(&mut self, name: &str, node: &'s Node) -> Result<()> {
        if !node.values.is_empty() {
            self.enumeration(name, node);
        } else if !node.one_of.is_empty() {
            let union = self.union(name, node)?;
            self.model.unions.insert(name.to_owned(), union);
        } else if !node.properties.is_empty() && !self.is_mixin(name) {
            let record = self.record(name, node)?;
            self.model.records.insert(name.to_owned(), record);
        }
        Ok(())
    }

    /// A definition that others include has no type of its own, except for the base event.
    fn is_mixin(&self, name: &str) -> bool {
        let mut included = self.definitions.values().flat_map(|node| &node.all_of);
        name != rules::BASE_EVENT && included.any(|node| node.target() == Some(name))
    }

    fn lookup(&self, node: &'s Node) -> Result<(&'s str, &'s Node)> {
        let name = node.target().ok_or("expected a `$ref`")?;
        let target = self.definitions.get(name);
        Ok((name, target.ok_or(format!("`{name}` is not defined"))?))
    }

    fn enumeration(&mut self, name: &str, node: &Node) -> Type {
        let enumeration = Enumeration {
            name: name.to_owned(),
            doc: node.description.clone(),
            values: node.values.clone(),
        };
        self.model.enums.insert(name.to_owned(), enumeration);
        Type::Enum(name.to_owned())
    }

    fn union(&self, name: &str, node: &'s Node) -> Result<Union> {
        let targets = node.one_of.iter().map(|variant| self.lookup(variant));
        let targets = targets.collect::<Result<Vec<_>>>()?;
        let variants_by = |tag: &String| -> Option<IndexMap<_, _>> {
            let entries = targets.iter().map(|&(record, node)| {
                let value = node.properties.get(tag)?.constant.clone()?;
                Some((value, record.to_owned()))
            });
            entries.collect()
        };
        let (tag, variants) = (targets[0].1.properties.keys())
            .find_map(|tag| Some((tag.clone(), variants_by(tag)?)))
            .filter(|(_, variants)| variants.len() == targets.len())
            .ok_or("no constant member tells the variants apart")?;
        Ok(Union {
            name: name.to_owned(),
            doc: node.description.clone(),
            tag,
            variants,
        })
    }

    fn record(&mut self, name: &str, node: &'s Node) -> Result<Record> {
        let mut members = IndexMap::new();
        self.collect_members(name, node, false, &mut members)?;
        let mut members: Vec<Member> = members.into_values().collect();
        members.sort_by_key(|member| {
            let constant = member.required && matches!(member.ty, Type::Const(_));
            let inherited = !node.properties.contains_key(&member.name);
            let optional = !member.required;
            (!constant, !member.in_base, optional, optional && inherited)
        });
        if name == rules::BASE_EVENT {
            // Each event states its own type.
            members.retain(|member| !member.required);
        }
        let closed =
            [node.unevaluated_properties, node.additional_properties].contains(&Some(false));
        Ok(Record {
            name: name.to_owned(),
            doc: node.description.clone(),
            members,
            open: !closed && name != rules::BASE_EVENT,
        })
    }

    fn collect_members(
        &mut self,
        owner: &str,
        node: &'s Node,
        in_base: bool,
        members: &mut IndexMap<String, Member>,
    ) -> Result<()> {
        for included in &node.all_of {
            let (name, included) = self.lookup(included)?;
            self.collect_members(name, included, name == rules::BASE_EVENT, members)?;
        }
        for (name, property) in &node.properties {
            let inline_name = format!("{owner}{}", name.to_upper_camel_case());
            let ty = self.type_of(property, &inline_name);
            let default = property
                .default
                .iter()
                .map(|value| format!("Absent means `{value}`."));
            let encoding = property
                .content_encoding
                .iter()
                .map(|name| format!("Encoded as {name}."));
            let member = Member {
                name: name.clone(),
                doc: property.description.clone(),
                ty: ty.map_err(|problem| format!("{name}: {problem}"))?,
                required: members.get(name).is_some_and(|earlier| earlier.required),
                in_base,
                annotations: default.chain(encoding).collect(),
            };
            members.insert(name.clone(), member);
        }
        for name in &node.required {
            let member = members.get_mut(name);
            member
                .ok_or(format!("`{name}` is required but not defined"))?
                .required = true;
        }
        Ok(())
    }

    /// `name` is what an enumeration is called if the node turns out to be one.
    fn type_of(&mut self, node: &'s Node, name: &str) -> Result<Type> {
        let ty = if node.target().is_some() {
            match self.lookup(node)? {
                (name, target) if !target.properties.is_empty() => Type::Record(name.to_owned()),
                (name, target) if !target.one_of.is_empty() => Type::Union(name.to_owned()),
                (name, target) => self.type_of(target, name)?,
            }
        } else {
            self.inline_type(node, name)?
        };
        match (&node.not, ty) {
            (None, ty) => Ok(ty),
            (Some(not), Type::Any { .. }) if not.is("null") => Ok(Type::Any { nullable: false }),
            _ => Err("`not` is supported only to exclude null from any value".into()),
        }
    }

    fn inline_type(&mut self, node: &'s Node, name: &str) -> Result<Type> {
        if let Some(value) = &node.constant {
            return Ok(Type::Const(value.clone()));
        }
        if !node.values.is_empty() {
            return Ok(self.enumeration(name, node));
        }
        if !node.one_of.is_empty() {
            let choices = node.one_of.iter().map(|choice| self.type_of(choice, name));
            return match &choices.collect::<Result<Vec<_>>>()?[..] {
                [
                    Type::Text,
                    Type::List {
                        item,
                        non_empty: false,
                    },
                ] => Ok(Type::Content(item.clone())),
                _ => Err("an inline `oneOf` must be a string or a list".into()),
            };
        }
        Ok(match (node.kind.as_deref(), node.pattern.as_deref()) {
            (None, None) => Type::Any { nullable: true },
            (Some("string"), None) => Type::Text,
            (Some("string"), Some(POINTER_PATTERN)) => Type::Pointer,
            (Some("boolean"), None) => Type::Bool,
            (Some("object"), None)
                if node.properties.is_empty() && node.additional_properties != Some(false) =>
            {
                Type::Object
            }
            (Some("integer"), None) => match (node.minimum, node.maximum) {
                (Some(0), Some(MAX_SAFE_INTEGER)) => Type::Integer { signed: false },
                (Some(min), Some(MAX_SAFE_INTEGER)) if min == -MAX_SAFE_INTEGER => {
                    Type::Integer { signed: true }
                }
                range => return Err(format!("unsupported integer range {range:?}")),
            },
            (Some("array"), None) if node.min_items <= 1 => {
                let item = node.items.as_deref().ok_or("a list needs `items`")?;
                Type::List {
                    item: Box::new(self.type_of(item, name)?),
                    non_empty: node.min_items == 1,
                }
            }
            other => return Err(format!("unsupported type {other:?}")),
        })
    }
}
