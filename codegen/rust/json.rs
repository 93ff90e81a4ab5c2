//! The JSON form of each definition: written, read from text or from serde's tape, and built from
//! conforming open JSON.

use proc_macro2::{Literal, TokenStream};
use quote::quote;

use super::names::{self, camel, shouty, snake};
use crate::codegen::model::{Member, Model, Record, Type, Union};
use crate::codegen::rules;

pub fn generate(model: &Model) -> TokenStream {
    let enums = names::enums(model).into_keys().map(|name| camel(&name));
    let records = (model.records.values().zip(0..)).map(|(each, index)| record(each, index));
    let unions = model.unions.values().map(union);
    quote!(#(json_keyword!(#enums);)* #(#unions)* #(#records)*)
}

/// A member's name as it stands between two values, which is how it is written and guessed.
pub fn lead(name: &str) -> String {
    format!(",\"{name}\":")
}

/// `index` is the record's place in `shapes::RECORDS`.
fn record(record: &Record, index: u8) -> TokenStream {
    let (name, shape) = (camel(&record.name), shouty(&record.name));
    let written = record.members.iter().map(write_member);
    let write_extra = record
        .open
        .then(|| quote!(sink.extra(self.extra.as_ref(), &shapes::#shape)?;));
    let read = read_members(record, index);
    let from_tape = from_tape(record);

    let stored = || {
        record
            .members
            .iter()
            .filter(|member| names::fixed_value(member).is_none())
    };
    let take = stored().map(|member| {
        let (local, key) = (snake(&member.name), &member.name);
        quote!(let #local = take_member(&mut object, #key)?;)
    });
    let built = names::construct(
        record,
        &quote!(extra_members(object, &shapes::#shape)?),
        local,
    );
    let object = if stored().next().is_some() {
        quote!(mut object)
    } else {
        quote!(_object)
    };
    quote! {
        json_definition!(#name, Shape::Record(&shapes::#shape));

        impl Members for #name<'_> {
            #[inline]
            fn members<S: MemberSink>(&self, sink: &mut S) -> Result<(), S::Error> {
                #(#written)* #write_extra
                Ok(())
            }
        }

        impl Serialize for #name<'_> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                super::serde::serialize(self, serializer)
            }
        }

        impl<'a> ScanMembers<'a> for #name<'a> { #read }

        impl FromTape for #name<'_> { #from_tape }

        impl FromObject for #name<'_> {
            fn from_object(#object: Object) -> Option<Self> {
                #(#take)*
                Some(#built)
            }
        }
    }
}

/// A member's value, from the `Option` that was filled for it.
fn local(member: &Member) -> TokenStream {
    let local = snake(&member.name);
    if member.required {
        quote!(#local?)
    } else {
        quote!(#local)
    }
}

fn write_member(member: &Member) -> TokenStream {
    let (key, lead) = (&member.name, lead(&member.name));
    if let Some(value) = names::fixed_value(member) {
        let text = format!("{lead}\"{value}\"");
        return quote!(sink.fixed(#key, #value, #text)?;);
    }
    if member.required {
        let place = names::access(&quote!(self), member);
        return quote!(sink.member(#key, #lead, &#place)?;);
    }
    let value = names::present(&quote!(self), member);
    quote!(sink.optional(#key, #lead, #value)?;)
}

/// Whether the member holds objects of the protocol, which may have strays of their own.
fn is_nested(member: &Member) -> bool {
    matches!(
        member.ty,
        Type::Record(_) | Type::Union(_) | Type::List { .. } | Type::Content(_)
    )
}

fn read_members(record: &Record, index: u8) -> TokenStream {
    let inside = |member: &Member, scan: TokenStream| {
        let key = &member.name;
        match is_nested(member) {
            true => quote!(scanner.inside(Step::Key(#key), |scanner| #scan)),
            false => scan,
        }
    };
    let scan = |member: &Member| match (names::fixed_value(member), &member.ty) {
        (Some(value), _) => quote!(scanner.exactly(#value)),
        (None, Type::Any { nullable: false }) if member.required => {
            quote!(scanner.value().filter(|value| !value.is_null()))
        }
        (None, _) => inside(member, quote!(Scan::scan(scanner))),
    };
    // A null in such a member is a stray.
    let id_if_optional = |member: &Member| {
        let place = record.members.iter().position(|each| each == member)?;
        let place = u8::try_from(place).expect("a record has few members");
        (!member.required).then(|| quote!(MemberId::new(#index, #place)))
    };
    // The first member is the tag, if there is one, and a union may have read it already.
    let tag = record
        .members
        .first()
        .filter(|member| names::fixed_value(member).is_some());
    let locals: Vec<_> = record
        .members
        .iter()
        .map(|member| snake(&member.name))
        .collect();
    let types = record
        .members
        .iter()
        .map(|member| match names::fixed_value(member) {
            Some(_) => quote!(()),
            None => names::member_type(member),
        });
    let guesses = record.members.iter().map(|member| {
        let (local, scan) = (snake(&member.name), scan(member));
        let lead = Literal::byte_string(lead(&member.name).as_bytes());
        let key = &member.name;
        let value = match id_if_optional(member) {
            Some(id) => quote!(if scanner.is_at_null() { scanner.null(#id, #key, _object)?; None } else { Some(#scan?) }),
            None => quote!(Some(#scan?)),
        };
        let guess = quote!(if scanner.guess(#lead, &mut progress) { #value } else { None });
        match Some(member) == tag {
            true => quote!(let #local = if progress == Progress::Tag { Some(()) } else #guess;),
            false => quote!(let #local = #guess;),
        }
    });
    let arms = record.members.iter().map(|member| {
        let (key, local) = (&member.name, snake(&member.name));
        let read = match (
            id_if_optional(member),
            names::fixed_value(member),
            &member.ty,
        ) {
            (Some(id), ..) => quote!(scan_optional(scanner, &mut #local, #id, #key, _object)),
            (None, Some(_), _) | (None, _, Type::Any { nullable: false }) => {
                let scan = scan(member);
                quote!(#scan.map(|value| #local = Some(value)))
            }
            _ => inside(member, quote!(scan_into(scanner, &mut #local))),
        };
        let key = Literal::byte_string(key.as_bytes());
        quote!(#key => #read?,)
    });
    // In an open record, an unknown member is data.
    let unknown = match record.open {
        true => quote!(return None),
        false => quote!(scanner.unknown(#index, scanner.text_of(key)?, _object)?),
    };
    let fixed = record
        .members
        .iter()
        .filter(|member| names::fixed_value(member).is_some());
    let fixed = fixed.map(|member| snake(&member.name));
    let built = names::construct(record, &quote!(None), local);
    quote! {
        type Found = (#(Option<#types>,)*);

        #[cfg_attr(not(debug_assertions), inline(always))]
        fn guess_members(scanner: &mut Scanner<'a, '_>, mut progress: Progress, _object: usize) -> Option<(Self::Found, Progress)> {
            #(#guesses)*
            Some(((#(#locals,)*), progress))
        }

        #[inline(never)]
        fn other_members(scanner: &mut Scanner<'a, '_>, (#(mut #locals,)*): Self::Found, mut progress: Progress, _object: usize) -> Option<Self> {
            while let Some(key) = scanner.next_key(&mut progress)? {
                match key { #(#arms)* _ => #unknown }
            }
            Self::assemble((#(#locals,)*))
        }

        #[cfg_attr(not(debug_assertions), inline(always))]
        fn assemble((#(#locals,)*): Self::Found) -> Option<Self> {
            #(#fixed?;)*
            Some(#built)
        }
    }
}

fn from_tape(record: &Record) -> TokenStream {
    let keys = record.members.iter().map(|member| &member.name);
    let reads =
        (record.members.iter()).map(|member| match (names::fixed_value(member), &member.ty) {
            (Some(fixed), _) => quote!((value.as_str()? == #fixed).then_some(())),
            (None, Type::Any { nullable: false }) => quote!(non_null(value, _budget)),
            (None, _) => quote!(FromTape::from_tape(value, _budget)),
        });
    let places = (0..record.members.len()).map(syn::Index::from);
    let absent = record.members.iter().map(|_| quote!(None));
    quote! {
        #[inline]
        fn from_tape(object: Taped<'_>, _budget: &mut Budget) -> Option<Self> {
            let mut found = (#(#absent,)*);
            for (key, value) in object.members()? {
                match key { #(#keys => found.#places = Some(#reads?),)* _ => return None }
            }
            Self::assemble(found)
        }
    }
}

fn union(union: &Union) -> TokenStream {
    let (name, shape, tag) = (camel(&union.name), shouty(&union.name), &union.tag);
    let tags: Vec<_> = union.variants.keys().collect();
    let variants: Vec<_> = tags.iter().map(|tag| camel(tag)).collect();
    let opening = Literal::byte_string(format!("\"{tag}\":\"").as_bytes());
    let line = (union.name == rules::EVENT).then(|| quote! {
        #[inline(always)]
        pub(in crate::codec) fn scan_line<'a, L: Line<'a>>(scanner: &mut Scanner<'a, '_>, line: L) -> L::Output {
            let mut progress = Progress::Nothing;
            match scanner.expect(b'{').and_then(|()| scanner.tag(#tag, #opening, &mut progress)) {
                #(Some(#tags) => scan_event(scanner, progress, line, #name::#variants),)*
                Some(RETIRED_DELTA) => scan_retired_delta(scanner, progress, line),
                _ => line.decline(scanner.scratch()),
            }
        }
    });
    quote! {
        json_definition!(#name, Shape::Union(&shapes::#shape));

        #line

        impl Members for #name<'_> {
            #[inline]
            fn members<S: MemberSink>(&self, sink: &mut S) -> Result<(), S::Error> {
                match self { #(Self::#variants(it) => it.members(sink),)* }
            }
        }

        impl Serialize for #name<'_> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                match self { #(Self::#variants(it) => it.serialize(serializer),)* }
            }
        }

        impl<'a> Scan<'a> for #name<'a> {
            fn scan(scanner: &mut Scanner<'a, '_>) -> Option<Self> {
                let mut progress = Progress::Nothing;
                scanner.expect(b'{')?;
                match scanner.tag(#tag, #opening, &mut progress)? {
                    #(#tags => scan_variant(scanner, progress).map(Self::#variants),)*
                    _ => None,
                }
            }
        }

        impl FromTape for #name<'_> {
            #[inline(always)]
            fn from_tape(object: Taped<'_>, budget: &mut Budget) -> Option<Self> {
                match find_tag(object, #tag)? {
                    #(#tags => FromTape::from_tape(object, budget).map(Self::#variants),)*
                    _ => None,
                }
            }
        }

        impl FromObject for #name<'_> {
            fn from_object(object: Object) -> Option<Self> {
                match object.get(#tag)?.as_str()? {
                    #(#tags => FromObject::from_object(object).map(Self::#variants),)*
                    _ => None,
                }
            }
        }
    }
}
