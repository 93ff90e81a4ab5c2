//! The schema and the wire layout as static tables, for the code that is not on a hot path.

use proc_macro2::TokenStream;
use quote::quote;

use super::names::{number, shouty};
use crate::codegen::layout::{Field, Kind, Label, Layout, Source};
use crate::codegen::model::{Model, Type};

pub fn shapes(model: &Model) -> TokenStream {
    let records = model.records.values().map(|record| {
        let (ident, name, open) = (shouty(&record.name), &record.name, record.open);
        let members = record.members.iter().map(|member| {
            let (name, shape, required) = (&member.name, shape(model, &member.ty), member.required);
            quote!(Member { name: #name, shape: #shape, required: #required })
        });
        quote!(pub static #ident: Record = Record { name: #name, members: &[#(#members),*], open: #open };)
    });
    let unions = model.unions.values().map(|union| {
        let (ident, name, tag) = (shouty(&union.name), &union.name, &union.tag);
        let (tags, records) = (union.variants.keys(), union.variants.values().map(|name| shouty(name)));
        quote!(pub static #ident: Union = Union { name: #name, tag: #tag, variants: &[#((#tags, &#records)),*] };)
    });
    let all = model.records.keys().map(|name| shouty(name));
    quote!(pub static RECORDS: &[&Record] = &[#(&#all),*]; #(#unions)* #(#records)*)
}

fn shape(model: &Model, ty: &Type) -> TokenStream {
    match ty {
        Type::Text => quote!(Shape::Text),
        Type::Pointer => quote!(Shape::Pointer),
        Type::Bool => quote!(Shape::Bool),
        Type::Integer { signed } => quote!(Shape::Integer { signed: #signed }),
        Type::Any { nullable } => quote!(Shape::Any { nullable: #nullable }),
        Type::Object => quote!(Shape::Object),
        Type::Const(value) => quote!(Shape::Const(#value)),
        Type::Enum(name) => {
            let values = &model.enums[name].values;
            quote!(Shape::Enum(&[#(#values),*]))
        }
        Type::Record(name) => {
            let name = shouty(name);
            quote!(Shape::Record(&#name))
        }
        Type::Union(name) => {
            let name = shouty(name);
            quote!(Shape::Union(&#name))
        }
        Type::List { item, non_empty } => {
            let item = shape(model, item);
            quote!(Shape::List { item: &#item, non_empty: #non_empty })
        }
        Type::Content(part) => {
            let part = shape(model, part);
            quote!(Shape::Content(&#part))
        }
    }
}

pub fn descriptors(layout: &Layout) -> TokenStream {
    let enums = layout.enums.iter().map(|(name, values)| {
        let ident = shouty(name);
        let values = values.iter().map(|(value, n)| {
            let n = number(*n);
            quote!((#value, #n))
        });
        quote!(pub static #ident: Enum = Enum { name: #name, values: &[#(#values),*] };)
    });
    let messages = layout.messages.values().map(|message| {
        let (ident, name, oneof) = (shouty(&message.name), &message.name, message.oneof.is_some());
        let fields = message.fields.iter().map(descriptor);
        quote!(pub static #ident: Message = Message { name: #name, oneof: #oneof, fields: &[#(#fields),*] };)
    });
    let all = layout.messages.keys().map(|name| shouty(name));
    quote! {
        pub static MESSAGES: &[&Message] = &[#(&#all),*];
        #(#enums)* #(#messages)*
    }
}

fn descriptor(field: &Field) -> TokenStream {
    let (name, number) = (&field.name, number(field.number));
    let label = match field.label {
        Label::Plain => quote!(Plain),
        Label::Optional => quote!(Optional),
        Label::Repeated => quote!(Repeated),
    };
    let kind = match &field.kind {
        Kind::String => quote!(String),
        Kind::Bool => quote!(Bool),
        Kind::Int64 => quote!(Int64),
        Kind::Value => quote!(Value),
        Kind::Struct => quote!(Struct),
        Kind::Enum(name) => {
            let name = shouty(name);
            quote!(Enum(&#name))
        }
        Kind::Message(name) => {
            let name = shouty(name);
            quote!(Message(&#name))
        }
    };
    let path: Vec<&str> = match &field.source {
        Source::Base(_) | Source::Arm(_) => vec![],
        Source::EventType => vec![name],
        Source::Member(member)
        | Source::ContentText(member)
        | Source::ContentParts(member)
        | Source::FlatTag(member) => vec![&member.name],
        Source::FlatMember { parent, member, .. } => vec![&parent.name, &member.name],
    };
    quote!(Field { name: #name, number: #number, label: Label::#label, kind: Kind::#kind, path: &[#(#path),*] })
}
