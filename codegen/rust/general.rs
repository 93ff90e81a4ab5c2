//! The general lane's mapping from each prost message to open JSON.

use proc_macro2::TokenStream;
use quote::quote;

use super::names::{camel, message_path, number, shouty, snake};
use crate::codegen::layout::{Field, Kind, Label, Layout, Message, Source};
use crate::codegen::model::{Member, Model, Type};
use crate::codegen::rules;

pub fn generate(model: &Model, layout: &Layout) -> TokenStream {
    let impls = layout.messages.values().map(|message| {
        let body = match message.oneof {
            Some(oneof) => arms(model, message, oneof),
            None => fields(model, message),
        };
        let path = message_path(&message.name);
        quote! {
            impl Spread for #path {
                fn spread(self, object: &mut Opener<'_, '_>) -> Result<(), Error> {
                    #body
                    Ok(())
                }
            }
        }
    });
    quote!(#(#impls)*)
}

fn arms(model: &Model, message: &Message, oneof: &str) -> TokenStream {
    let key = &model.unions[&message.definition].tag;
    let (field, module, choices) = (snake(oneof), snake(&message.name), camel(oneof));
    let arms = message.fields.iter().map(|arm| {
        let Source::Arm(tag) = &arm.source else {
            unreachable!("a oneof has only arms")
        };
        let variant = camel(&arm.name);
        quote!(Some(pb::#module::#choices::#variant(it)) => object.arm(#key, #tag, it)?,)
    });
    quote!(match self.#field { #(#arms)* None => object.unknown_arm() })
}

fn fields(model: &Model, message: &Message) -> TokenStream {
    let content = message.fields.iter().find_map(|field| match &field.source {
        Source::ContentParts(member) => Some(&member.name),
        _ => None,
    });
    let statements = message.fields.iter().map(|field| {
        let name = snake(&field.name);
        match &field.source {
            Source::Base(kind) => {
                let kind = number(*kind);
                quote!(object.base(self.#name, #kind)?;)
            }
            Source::Member(member) | Source::ContentText(member) | Source::ContentParts(member)
                if Some(&member.name) == content =>
            {
                let key = &member.name;
                quote!(object.content(#key, self.#name)?;)
            }
            Source::Member(member) => put(message, field, member),
            Source::FlatTag(parent) => flattened(model, message, field, parent),
            _ => quote!(),
        }
    });
    let settle = content.map(|key| {
        let definition = shouty(&message.definition);
        match model.unions.contains_key(&message.definition) {
            true => quote!(object.settle_content(#key, Shape::Union(&shapes::#definition))?;),
            false => quote!(object.settle_content(#key, Shape::Record(&shapes::#definition))?;),
        }
    });
    quote!(#(#statements)* #settle)
}

fn put(message: &Message, field: &Field, member: &Member) -> TokenStream {
    let (key, name) = (&member.name, snake(&field.name));
    let own = matches!(field.source, Source::Member(_));
    let kept_empty =
        own && member.required || rules::optional_lists_decode_as_empty(&message.definition);
    match (&field.kind, field.label) {
        (Kind::Enum(values), _) => {
            let values = shouty(values);
            quote!(object.keyword(#key, self.#name, &descriptors::#values);)
        }
        (_, Label::Repeated) if kept_empty => quote!(object.list(#key, self.#name)?;),
        _ => quote!(object.member(#key, self.#name)?;),
    }
}

fn flattened(model: &Model, message: &Message, tag: &Field, parent: &Member) -> TokenStream {
    let Type::Union(union) = &parent.ty else {
        unreachable!("only a union is flattened")
    };
    let (key, tag, union) = (
        &parent.name,
        snake(&tag.name),
        shouty(&model.unions[union].name),
    );
    let members = message
        .fields
        .iter()
        .filter_map(|field| match &field.source {
            Source::FlatMember {
                parent: owner,
                member,
                ..
            } if owner == parent => Some(put(message, field, member)),
            _ => None,
        });
    quote!(object.flattened(#key, self.#tag, &shapes::#union, |object| { #(#members)* Ok(()) })?;)
}
