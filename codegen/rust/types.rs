//! The structs and enums of `event`, with their constructors, setters and accessors.

use heck::ToSnakeCase;
use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};

use super::names::{self, camel, snake};
use crate::codegen::model::{Member, Model, Record, Type, Union};

/// Members that a union hands out without a `match`, from whichever variants have them.
const SHARED_MEMBERS: [(&str, &str); 9] = [
    ("Event", "messageId"),
    ("Event", "toolCallId"),
    ("Event", "subagentRunId"),
    ("Message", "id"),
    ("Message", "name"),
    ("Message", "subagentRunId"),
    ("Message", "metadata"),
    ("Message", "encryptedValue"),
    ("JsonPatchOperation", "path"),
];

/// Those of them that the crate changes without a `match`.
const SHARED_SLOTS: [(&str, &str); 5] = [
    ("Event", "subagentRunId"),
    ("Message", "name"),
    ("Message", "subagentRunId"),
    ("Message", "metadata"),
    ("Message", "encryptedValue"),
];

pub fn generate(model: &Model) -> TokenStream {
    let enums = names::enums(model);
    let enums = enums
        .iter()
        .map(|(name, (doc, values))| enumeration(name, doc, values));
    let records = model.records.values().map(record);
    let unions = model.unions.values().map(|each| union(model, each));
    quote!(#(#unions)* #(#records)* #(#enums)*)
}

fn enumeration(name: &str, doc: &str, values: &[String]) -> TokenStream {
    let name = camel(name);
    let variants: Vec<_> = values.iter().map(|value| camel(value)).collect();
    let docs = values.iter().map(|value| format!("`{value}`"));
    quote! {
        keyword! {
            #[doc = #doc]
            #name { #(#[doc = #docs] #variants = #values,)* }
        }
    }
}

fn record(record: &Record) -> TokenStream {
    let (name, doc) = (camel(&record.name), &record.doc);
    let fields = names::own_members(record).map(|member| {
        let (name, ty, doc) = (snake(&member.name), names::member_type(member), &member.doc);
        let ty = if member.required {
            ty
        } else {
            quote!(Option<#ty>)
        };
        let annotations = &member.annotations;
        quote!(#[doc = #doc] #(#[doc = ""] #[doc = #annotations])* pub #name: #ty,)
    });
    let base = names::has_base(record)
        .then(|| quote!(#[doc = "What every event has."] pub base: BaseEvent<'a>,));
    let extra = record.open.then(
        || quote!(#[doc = "Members that the schema does not name."] pub extra: Option<Map<'a>>,),
    );
    let marker = names::needs_marker(record)
        .then(|| quote!(pub(crate) marker: std::marker::PhantomData<&'a ()>,));
    let default = required(record)
        .next()
        .is_none()
        .then(|| quote!(#[derive(Default)]));

    let parameters = required(record).map(parameter);
    let new = names::construct(record, &quote!(None), |member| {
        if member.required {
            argument(member)
        } else {
            quote!(None)
        }
    });
    let setters = record
        .members
        .iter()
        .filter(|member| !member.required)
        .map(setter);
    let detached = |owner: TokenStream, method: TokenStream| {
        names::construct(record, &quote!(#owner.extra.#method()), |member| {
            let place = names::access(&owner, member);
            quote!(#place.#method())
        })
    };
    let owned = detached(quote!(self), quote!(owned));
    let copy = detached(quote!(it), quote!(to_static));
    quote! {
        #[doc = #doc]
        #[derive(Clone, Debug, PartialEq)]
        #default
        #[non_exhaustive]
        pub struct #name<'a> { #base #(#fields)* #extra #marker }

        impl<'a> #name<'a> {
            /// Takes the required members, and leaves the optional ones out.
            pub fn new(#(#parameters),*) -> Self { #new }

            #(#setters)*

            /// Copies whatever is borrowed.
            pub fn into_owned(self) -> #name<'static> { #owned }
        }

        owned!(#name: |it| #copy);
    }
}

fn required(record: &Record) -> impl Iterator<Item = &Member> + Clone {
    names::own_members(record).filter(|member| member.required)
}

fn parameter(member: &Member) -> TokenStream {
    let (name, ty) = (snake(&member.name), names::member_type(member));
    match &member.ty {
        Type::List {
            item,
            non_empty: false,
        } => {
            let ty = names::rust_type(item, member);
            match **item {
                Type::Text => quote!(#name: impl IntoIterator<Item = impl Into<#ty>>),
                _ => quote!(#name: impl IntoIterator<Item = #ty>),
            }
        }
        _ => quote!(#name: impl Into<#ty>),
    }
}

fn argument(member: &Member) -> TokenStream {
    let name = snake(&member.name);
    match &member.ty {
        Type::List {
            item,
            non_empty: false,
        } if **item == Type::Text => quote!(#name.into_iter().map(Into::into).collect()),
        Type::List {
            non_empty: false, ..
        } => quote!(#name.into_iter().collect()),
        _ => quote!(#name.into()),
    }
}

fn setter(member: &Member) -> TokenStream {
    let name = format_ident!("with_{}", member.name.to_snake_case());
    let doc = format!("Sets `{}`.", member.name);
    let (place, parameter, argument) = (
        names::access(&quote!(self), member),
        parameter(member),
        argument(member),
    );
    quote! {
        #[doc = #doc]
        #[must_use]
        pub fn #name(mut self, #parameter) -> Self {
            #place = Some(#argument);
            self
        }
    }
}

fn union(model: &Model, union: &Union) -> TokenStream {
    let (name, doc) = (camel(&union.name), &union.doc);
    let tags: Vec<_> = union.variants.keys().collect();
    let variants: Vec<_> = tags.iter().map(|tag| camel(tag)).collect();
    let records: Vec<_> = union
        .variants
        .values()
        .map(|name| &model.records[name])
        .collect();
    let types: Vec<_> = records.iter().map(|record| camel(&record.name)).collect();
    let docs = records.iter().map(|record| &record.doc);
    let tag_doc = format!("The `{}` member of the JSON form.", union.tag);

    let constructors = tags.iter().zip(&records).map(|(tag, record)| {
        let (function, variant, ty, doc) =
            (snake(tag), camel(tag), camel(&record.name), &record.doc);
        let parameters = required(record).map(parameter);
        let arguments = required(record).map(|member| snake(&member.name));
        quote! {
            #[doc = #doc]
            pub fn #function(#(#parameters),*) -> Self { Self::#variant(#ty::new(#(#arguments),*)) }
        }
    });
    let same_values = |values: &[String]| {
        values.len() == tags.len() && tags.iter().all(|tag| values.contains(tag))
    };
    let kind = model.enums.values().find(|each| same_values(&each.values)).map(|kinds| {
        let function = snake(if union.tag == "type" { "kind" } else { &union.tag });
        let kinds = camel(&kinds.name);
        quote! {
            #[doc = #tag_doc]
            pub fn #function(&self) -> #kinds { match self { #(Self::#variants(_) => #kinds::#variants,)* } }
        }
    });
    let base = records.iter().all(|record| names::has_base(record)).then(|| quote! {
        /// What every event has.
        pub fn base(&self) -> &BaseEvent<'a> { match self { #(Self::#variants(it) => &it.base,)* } }

        /// What every event has, for changing.
        pub fn base_mut(&mut self) -> &mut BaseEvent<'a> { match self { #(Self::#variants(it) => &mut it.base,)* } }
    });
    let shared = SHARED_MEMBERS
        .iter()
        .filter(|(owner, _)| *owner == union.name);
    let accessors = shared.map(|(_, member)| accessor(model, union, member));
    quote! {
        #[doc = #doc]
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub enum #name<'a> { #(#[doc = #docs] #variants(#types<'a>),)* }

        impl<'a> #name<'a> {
            #(#constructors)*

            #[doc = #tag_doc]
            pub fn tag(&self) -> &'static str { match self { #(Self::#variants(_) => #tags,)* } }

            #kind #base #(#accessors)*

            /// Copies whatever is borrowed.
            pub fn into_owned(self) -> #name<'static> {
                match self { #(Self::#variants(it) => #name::#variants(it.into_owned()),)* }
            }

            /// A copy that borrows nothing, to keep what was only lent.
            #[inline]
            pub fn to_static(&self) -> #name<'static> {
                match self { #(Self::#variants(it) => #name::#variants(it.to_static()),)* }
            }
        }

        owned!(#name: |it| it.to_static());

        #(impl<'a> From<#types<'a>> for #name<'a> {
            fn from(it: #types<'a>) -> Self { Self::#variants(it) }
        })*
    }
}

fn accessor(model: &Model, union: &Union, name: &str) -> TokenStream {
    let holders: Vec<_> = (union.variants.iter())
        .filter_map(|(tag, record)| {
            let member = model.records[record]
                .members
                .iter()
                .find(|member| member.name == name)?;
            Some((camel(tag), member))
        })
        .collect();
    let everywhere = holders.len() == union.variants.len();
    let always = everywhere && holders.iter().all(|(_, member)| member.required);
    let (field, first) = (snake(name), holders[0].1);
    let (ty, borrow) = match first.ty {
        Type::Text => (quote!(str), quote!(as_deref)),
        _ => (names::member_type(first), quote!(as_ref)),
    };
    let arms = holders
        .iter()
        .map(|(variant, member)| match (always, member.required) {
            (true, _) => quote!(Self::#variant(it) => &it.#field,),
            (false, true) => quote!(Self::#variant(it) => Some(&it.#field),),
            (false, false) => quote!(Self::#variant(it) => it.#field.#borrow(),),
        });
    let rest = (!everywhere).then(|| quote!(_ => None,));
    let (ty, doc) = match always {
        true => (quote!(&#ty), format!("The `{name}` member.")),
        false => (
            quote!(Option<&#ty>),
            format!("The `{name}` member, if there is one."),
        ),
    };
    let slot = SHARED_SLOTS
        .contains(&(&union.name, name))
        .then(|| slot(name, &holders));
    quote! {
        #[doc = #doc]
        pub fn #field(&self) -> #ty { match self { #(#arms)* #rest } }

        #slot
    }
}

/// An accessor for changing a member, in the variants where it is optional.
fn slot(name: &str, holders: &[(Ident, &Member)]) -> TokenStream {
    let (field, ty) = (snake(name), names::member_type(holders[0].1));
    let function = format_ident!("{field}_mut");
    let optional = holders.iter().filter(|(_, member)| !member.required);
    let variants = optional.map(|(variant, _)| variant);
    quote! {
        #[allow(unreachable_patterns)]
        pub(crate) fn #function(&mut self) -> Option<&mut Option<#ty>> {
            match self { #(Self::#variants(it) => Some(&mut it.#field),)* _ => None }
        }
    }
}
