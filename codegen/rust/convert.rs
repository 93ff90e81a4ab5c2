//! The tuned lane's conversions between each definition and its prost message.

use proc_macro2::{Literal, TokenStream};
use quote::{format_ident, quote};

use super::names::{self, camel, message_path, snake};
use super::protobuf::Generator;
use crate::codegen::layout::{Field, Kind, Label, Layout, Message, Source};
use crate::codegen::model::{Member, Model, Record, Type, Union};
use crate::codegen::rules;

pub fn generate(model: &Model, layout: &Layout) -> TokenStream {
    let generator = Generator { model, layout };
    let enums = names::enums(model).into_keys().map(|name| camel(&name));
    let unions = layout.messages.values().filter_map(|message| {
        let union = model.unions.get(&message.definition)?;
        Some(match message.oneof {
            Some(oneof) => oneof_union(union, message, oneof),
            None => merged_union(&generator, union, message),
        })
    });
    let records =
        (layout.slots.iter()).map(|(name, slots)| record(&generator, &model.records[name], slots));
    quote!(#(keyword!(#enums);)* #(#unions)* #(#records)*)
}

/// The bodies of the three methods of `Convert`, or one field's share of each.
#[derive(Default)]
struct Code {
    check: TokenStream,
    from: TokenStream,
    to: TokenStream,
}

fn implement(definition: &str, message: &Message, code: Code) -> TokenStream {
    let (name, path) = (camel(definition), message_path(&message.name));
    let Code { check, from, to } = code;
    quote! {
        impl<'a> Convert<#path> for #name<'a> {
            #[inline]
            fn check(prost: &#path, checker: &mut Checker) -> Option<()> { #check }

            #[inline]
            fn from_pb(prost: #path) -> Option<Self> { #from }

            #[inline]
            fn to_pb(&self) -> #path { #to }
        }
    }
}

fn oneof_union(union: &Union, message: &Message, oneof: &str) -> TokenStream {
    let (field, module, choices) = (snake(oneof), snake(&message.name), camel(oneof));
    let variants = Vec::from_iter(union.variants.keys().map(|tag| camel(tag)));
    let records = union.variants.values().map(|record| camel(record));
    let (path, arm) = (message_path(&message.name), quote!(pb::#module::#choices));
    let code = Code {
        check: quote!(match prost.#field.as_ref()? { #(#arm::#variants(it) => #records::check(it, checker),)* }),
        from: quote!(match prost.#field? { #(#arm::#variants(it) => Some(Self::#variants(Convert::from_pb(it)?)),)* }),
        to: quote!(match self { #(Self::#variants(it) => #path { #field: Some(#arm::#variants(it.to_pb())) },)* }),
    };
    implement(&union.name, message, code)
}

fn merged_union(generator: &Generator<'_>, union: &Union, message: &Message) -> TokenStream {
    let field = message.fields.iter().find(|field| field.name == union.tag);
    let field = field.expect("a merged message has its tag");
    let tags = Vec::from_iter((union.variants.keys()).map(|tag| constant(generator, field, tag)));
    let variants = Vec::from_iter(union.variants.keys().map(|tag| camel(tag)));
    let records = union.variants.values().map(|record| camel(record));
    let name = snake(&field.name);
    let tag = match field.kind {
        Kind::Enum(_) => quote!(prost.#name),
        _ => quote!(prost.#name.as_str()),
    };
    let code = Code {
        check: quote!(match #tag { #(#tags => #records::check(prost, checker),)* _ => None }),
        from: quote!(match #tag { #(#tags => Some(Self::#variants(Convert::from_pb(prost)?)),)* _ => None }),
        to: quote!(match self { #(Self::#variants(it) => it.to_pb(),)* }),
    };
    implement(&union.name, message, code)
}

fn record(generator: &Generator<'_>, record: &Record, slots: &[Field]) -> TokenStream {
    let message = generator.message_of(record);
    let (mut checks, mut takes, mut inits) = (Vec::new(), Vec::new(), Vec::new());
    for field in &message.fields {
        let code = match slots.iter().find(|slot| slot.number == field.number) {
            Some(slot) => own_field(generator, record, slot),
            None => spare_field(record, field),
        };
        let (name, value) = (snake(&field.name), code.to);
        checks.push(code.check);
        takes.push(code.from);
        inits.push(quote!(#name: #value));
    }
    let built = names::construct(record, &quote!(None), |member| generator.value(member));
    let path = message_path(&message.name);
    let code = Code {
        check: quote!(#(#checks)* Some(())),
        from: quote!(#(#takes)* Some(#built)),
        to: quote!(#path { #(#inits),* }),
    };
    implement(&record.name, message, code)
}

/// A field that only other variants of a merged message have. An extra member can travel in it.
fn spare_field(record: &Record, field: &Field) -> Code {
    let (name, key) = (snake(&field.name), &field.name);
    let to = match (record.open, &field.kind) {
        (true, Kind::String) => quote!(spare_text(self.extra.as_ref(), #key)),
        (true, _) => quote!(spare_value(self.extra.as_ref(), #key)),
        (false, _) => quote!(Default::default()),
    };
    Code {
        check: quote!(require(prost.#name.as_slice().is_empty())?;),
        to,
        ..Code::default()
    }
}

fn own_field(generator: &Generator<'_>, record: &Record, slot: &Field) -> Code {
    let name = snake(&slot.name);
    match &slot.source {
        Source::Base(kind) => {
            let kind = Literal::u32_unsuffixed(*kind);
            Code {
                check: quote!(BaseEvent::check(prost.#name.as_ref().filter(|base| base.r#type == #kind)?, checker)?;),
                from: quote!(let base = BaseEvent::from_pb(prost.#name?)?;),
                to: quote!(Some(pb::BaseEvent { r#type: #kind, ..self.base.to_pb() })),
            }
        }
        // The event that holds the base checks and sets it.
        Source::EventType => Code {
            to: quote!(0),
            ..Code::default()
        },
        Source::Member(member) => match names::fixed_value(member) {
            Some(value) => {
                let value = constant(generator, slot, value);
                let to = match slot.kind {
                    Kind::Enum(_) => quote!(#value),
                    _ => quote!(#value.to_owned()),
                };
                let check = quote!(require(prost.#name == #value)?;);
                Code {
                    check,
                    to,
                    ..Code::default()
                }
            }
            None => {
                let (local, code) = (
                    snake(&member.name),
                    stored(record, slot, member, &quote!(self)),
                );
                let from = code.from;
                Code {
                    from: quote!(let #local = #from;),
                    ..code
                }
            }
        },
        Source::ContentText(member) => {
            let local = snake(&member.name);
            let parts = format_ident!("{local}{}", rules::PARTS_SUFFIX);
            Code {
                check: quote!(require(prost.#name.is_none() || prost.#parts.is_empty())?;),
                from: quote!(let #local = prost.#name.map(Cow::Owned);),
                to: quote!(self.#local.as_text().map(str::to_owned)),
            }
        }
        Source::ContentParts(member) => {
            let local = snake(&member.name);
            Code {
                check: quote!(Vec::<ContentPart<'a>>::check(&prost.#name, checker)?;),
                from: quote!(let #name = Convert::from_pb(prost.#name)?;),
                to: quote!(list(self.#local.as_parts().unwrap_or_default())),
            }
        }
        Source::FlatTag(member) => {
            let Type::Union(union) = &member.ty else {
                unreachable!("only a union is flattened")
            };
            let tags = generator.model.unions[union].variants.keys();
            Code {
                check: quote!(require(matches!(prost.#name.as_str(), "" #(| #tags)*))?;),
                from: quote!(let #name = prost.#name.as_str();),
                to: quote!(self.#name.as_ref().map_or("", |it| it.tag()).to_owned()),
            }
        }
        Source::FlatMember {
            parent,
            tag,
            member,
        } => {
            let (local, variant) = (snake(&member.name), generator.variant(parent, tag));
            let Code { check, from, to } = stored(record, slot, member, &quote!(it));
            let parent = snake(&parent.name);
            Code {
                check: quote!(if prost.#parent == #tag { #check } else { require(prost.#name.as_slice().is_empty())?; }),
                from: quote!(let #local = if #parent == #tag { Some(#from) } else { None };),
                to: quote!(match &self.#parent { Some(#variant(it)) => #to, _ => Default::default() }),
            }
        }
        Source::Arm(_) => unreachable!("only a union has arms"),
    }
}

/// A member that `owner` stores. Its `from` is an expression.
fn stored(record: &Record, slot: &Field, member: &Member, owner: &TokenStream) -> Code {
    let (name, ty) = (snake(&slot.name), names::member_type(member));
    let (field, place) = (quote!(prost.#name), names::access(owner, member));
    let check = |field| quote!(<#ty>::check(#field, checker)?;);
    if member.required && (slot.label == Label::Repeated || !has_presence(slot)) {
        return Code {
            check: check(quote!(&#field)),
            from: quote!(Convert::from_pb(#field)?),
            to: quote!(#place.to_pb()),
        };
    }
    match (slot.label, member.required) {
        (Label::Repeated, _) => Code {
            check: check(quote!(&#field)),
            from: match rules::optional_lists_decode_as_empty(&record.name) {
                true => quote!(Some(Convert::from_pb(#field)?)),
                false => quote!(optional(Some(#field).filter(|list| !list.is_empty()))?),
            },
            to: quote!(list(#place.as_deref().unwrap_or_default())),
        },
        (_, true) => Code {
            check: check(quote!(#field.as_ref()?)),
            from: quote!(Convert::from_pb(#field?)?),
            to: quote!(Some(#place.to_pb())),
        },
        (_, false) => {
            let (check, present) = (check(quote!(it)), names::present(owner, member));
            let not_null = (member.ty == Type::Any { nullable: false })
                .then(|| quote!(require(!is_null(it))?;));
            Code {
                check: quote!(if let Some(it) = &#field { #not_null #check }),
                from: quote!(optional(#field)?),
                to: quote!(#present.map(Convert::to_pb)),
            }
        }
    }
}

/// Whether prost holds the field in an `Option`.
fn has_presence(field: &Field) -> bool {
    field.label == Label::Optional || field.kind.is_message()
}

/// A constant of the JSON form, as prost holds it.
fn constant(generator: &Generator<'_>, field: &Field, value: &str) -> TokenStream {
    match &field.kind {
        Kind::Enum(name) => {
            let number = Literal::u32_unsuffixed(generator.layout.enum_number(name, value));
            quote!(#number)
        }
        _ => quote!(#value),
    }
}
