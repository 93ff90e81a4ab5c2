//! What the schema's definitions and members are called in Rust, and the types that they have.

use heck::{ToShoutySnakeCase, ToSnakeCase, ToUpperCamelCase};
use indexmap::IndexMap;
use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{format_ident, quote};

use crate::codegen::model::{Member, Model, Record, Type};

/// Large and rare, so it is kept out of line and every event stays small.
const BOXED: &str = "RunAgentInput";

pub fn snake(name: &str) -> Ident {
    let name = name.to_snake_case();
    syn::parse_str(&name).unwrap_or_else(|_| Ident::new_raw(&name, Span::call_site()))
}

pub fn camel(name: &str) -> Ident {
    format_ident!("{}", name.to_upper_camel_case())
}

pub fn shouty(name: &str) -> Ident {
    format_ident!("{}", name.to_shouty_snake_case())
}

pub fn number(value: u32) -> Literal {
    Literal::u32_unsuffixed(value)
}

/// Where prost puts a message.
pub fn message_path(name: &str) -> TokenStream {
    match name.split_once('.') {
        Some((parent, name)) => {
            let (parent, name) = (snake(parent), camel(name));
            quote!(pb::#parent::#name)
        }
        None => {
            let name = camel(name);
            quote!(pb::#name)
        }
    }
}

/// The value of a member that is always there and always the same, and so is not stored.
pub fn fixed_value(member: &Member) -> Option<&str> {
    match &member.ty {
        Type::Const(value) if member.required => Some(value),
        _ => None,
    }
}

/// The members that are fields of the record's own struct.
pub fn own_members(record: &Record) -> impl Iterator<Item = &Member> + Clone {
    let members = record.members.iter();
    members.filter(|member| !member.in_base && fixed_value(member).is_none())
}

pub fn has_base(record: &Record) -> bool {
    record.members.iter().any(|member| member.in_base)
}

/// Every record has a lifetime, so that gaining a string breaks no caller. This one needs a marker.
pub fn needs_marker(record: &Record) -> bool {
    let borrows = |member: &Member| {
        !matches!(
            member.ty,
            Type::Bool | Type::Integer { .. } | Type::Const(_) | Type::Enum(_)
        )
    };
    !record.members.iter().any(borrows)
}

/// A struct expression for the record, given an expression for each stored member.
pub fn construct(
    record: &Record,
    extra: &TokenStream,
    value: impl Fn(&Member) -> TokenStream,
) -> TokenStream {
    let init = |member: &Member| {
        let (name, value) = (snake(&member.name), value(member));
        if name == value.to_string() {
            quote!(#name,)
        } else {
            quote!(#name: #value,)
        }
    };
    let base = has_base(record).then(|| {
        let members = record
            .members
            .iter()
            .filter(|member| member.in_base)
            .map(init);
        quote!(base: BaseEvent { #(#members)* },)
    });
    let members = own_members(record).map(init);
    let extra = record.open.then(|| quote!(extra: #extra,));
    let marker = needs_marker(record).then(|| quote!(marker: std::marker::PhantomData,));
    let name = camel(&record.name);
    quote!(#name { #base #(#members)* #extra #marker })
}

/// The place of a member in `owner`.
pub fn access(owner: &TokenStream, member: &Member) -> TokenStream {
    let name = snake(&member.name);
    if member.in_base {
        quote!(#owner.base.#name)
    } else {
        quote!(#owner.#name)
    }
}

/// An optional member as an `Option` of a reference. A null where none is allowed counts as absent.
pub fn present(owner: &TokenStream, member: &Member) -> TokenStream {
    let place = access(owner, member);
    match member.ty {
        Type::Any { nullable: false } => quote!(#place.as_ref().filter(|value| !value.is_null())),
        _ => quote!(#place.as_ref()),
    }
}

/// The member's type when it is present.
pub fn member_type(member: &Member) -> TokenStream {
    rust_type(&member.ty, member)
}

pub fn rust_type(ty: &Type, member: &Member) -> TokenStream {
    match ty {
        Type::Text => quote!(Cow<'a, str>),
        Type::Pointer => quote!(Pointer<'a>),
        Type::Bool => quote!(bool),
        Type::Integer { signed: true } => quote!(Timestamp),
        Type::Integer { signed: false } => quote!(Count),
        Type::Any { .. } => quote!(Value<'a>),
        Type::Object => quote!(Map<'a>),
        Type::Content(_) => quote!(Content<'a>),
        Type::Const(value) => {
            let name = camel(&constant_enum(value, member));
            quote!(#name)
        }
        Type::Enum(name) => {
            let name = camel(name);
            quote!(#name)
        }
        Type::Record(name) | Type::Union(name) => {
            let ident = camel(name);
            if name == BOXED {
                quote!(Box<#ident<'a>>)
            } else {
                quote!(#ident<'a>)
            }
        }
        Type::List { item, non_empty } => {
            let item = rust_type(item, member);
            if *non_empty {
                quote!(NonEmpty<#item>)
            } else {
                quote!(Vec<#item>)
            }
        }
    }
}

fn constant_enum(value: &str, member: &Member) -> String {
    format!("{value}_{}", member.name).to_upper_camel_case()
}

/// The doc and values of each Rust enum: the schema's own, and one for each optional constant.
pub fn enums(model: &Model) -> IndexMap<String, (String, Vec<String>)> {
    let named = model
        .enums
        .values()
        .map(|each| (each.name.clone(), (each.doc.clone(), each.values.clone())));
    let members = model.records.values().flat_map(own_members);
    let constants = members.filter_map(|member| match &member.ty {
        Type::Const(value) => {
            let doc = format!(
                "A `{}` that may be left out, and is otherwise `{value}`.",
                member.name
            );
            Some((constant_enum(value, member), (doc, vec![value.clone()])))
        }
        _ => None,
    });
    named.chain(constants).collect()
}
