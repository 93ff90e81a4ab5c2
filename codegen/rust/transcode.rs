//! The transcoder: for each event, one function from its message to its JSON text, and one back.

use heck::ToSnakeCase;
use proc_macro2::{Ident, Literal, TokenStream};
use quote::{ToTokens, format_ident, quote};

use super::json::lead;
use super::names::{self, number, snake};
use crate::codegen::layout::{Field, Label, Layout, Source};
use crate::codegen::model::{Member, Model, Record, Type, Union};
use crate::codegen::rules;

pub fn generate(model: &Model, layout: &Layout) -> [TokenStream; 2] {
    let events = variants(model, layout, &model.unions[rules::EVENT]);
    let operations = variants(model, layout, &model.unions[rules::PATCH_OPERATION]);
    [
        to_json(layout, &events, &operations),
        to_frame(layout, &events, &operations),
    ]
}

/// An event or a patch operation.
struct Variant<'m> {
    tag: &'m Member,
    record: &'m Record,
    slots: &'m [Field],
    /// An event's arm in the envelope, or the value of an operation's `op`.
    number: u32,
}

/// The variants whose members are all of the kinds that the transcoder knows.
fn variants<'m>(model: &'m Model, layout: &'m Layout, union: &'m Union) -> Vec<Variant<'m>> {
    let message = &layout.messages[rules::message_name(&union.name)];
    let variants = union.variants.iter().map(|(tag, record)| {
        let number = match rules::union_style(&union.name) {
            Some(rules::UnionStyle::MergedByEnum(name)) => layout.enum_number(name, tag),
            _ => {
                let is_arm = |arm: &&Field| arm.source == Source::Arm(tag.clone());
                message.fields.iter().find(is_arm).expect("an arm").number
            }
        };
        let record = &model.records[record];
        Variant {
            tag: &record.members[0],
            record,
            slots: &layout.slots[&record.name],
            number,
        }
    });
    let is_known = |member: &Member| match &member.ty {
        Type::Record(_) | Type::Union(_) => false,
        Type::List { item, non_empty } => {
            **item == Type::Union(rules::PATCH_OPERATION.into()) && member.required && !non_empty
        }
        _ => true,
    };
    variants
        .filter(|variant| variant.record.members.iter().all(is_known))
        .collect()
}

impl Variant<'_> {
    fn function(&self) -> Ident {
        snake(&self.record.name)
    }

    fn word(&self) -> &str {
        names::fixed_value(self.tag).expect("the tag is the first member")
    }

    fn field_of(&self, member: &Member) -> &Field {
        let is_own = |slot: &&Field| slot.source == Source::Member(member.clone());
        self.slots.iter().find(is_own).expect("it has a field")
    }

    /// All but the tag, in the order of the JSON form.
    fn members(&self) -> &[Member] {
        &self.record.members[1..]
    }
}

/// A variable for a member, which cannot collide with a parameter.
fn local(member: &Member) -> Ident {
    format_ident!("member_{}", member.name.to_snake_case())
}

fn bytes(text: &str) -> Literal {
    Literal::byte_string(text.as_bytes())
}

fn to_json(layout: &Layout, events: &[Variant<'_>], operations: &[Variant<'_>]) -> TokenStream {
    let dispatch = |variants: &[Variant<'_>]| {
        let arms = variants.iter().map(|variant| {
            let (n, function) = (number(variant.number), variant.function());
            quote!(#n => #function(message, to),)
        });
        quote!(match number { #(#arms)* _ => None })
    };
    let (event, operation) = (dispatch(events), dispatch(operations));
    let op = number(operations[0].field_of(operations[0].tag).number);
    let functions = events.iter().chain(operations).map(|variant| {
        let function = variant.function();
        let takes = take_fields(layout, variant.slots, variant);
        let opening = bytes(&format!(
            "{{\"{}\":\"{}\"",
            variant.tag.name,
            variant.word()
        ));
        let prints = variant.members().iter().map(print_member);
        quote! {
            #[inline(never)]
            fn #function<'a>(message: &'a [u8], to: &mut Printer<'a, '_>) -> Option<()> {
                to.literal(#opening);
                #takes
                #(#prints)*
                to.out.push(b'}');
                Some(())
            }
        }
    });
    quote! {
        #[inline(always)]
        fn event<'a>(number: u64, message: &'a [u8], to: &mut Printer<'a, '_>) -> Option<()> { #event }

        fn operation<'a>(message: &'a [u8], to: &mut Printer<'a, '_>) -> Option<()> {
            let number: u32 = Cursor::new(message, &mut to.checker).peek(#op)?;
            #operation
        }

        #(#functions)*
    }
}

/// Finds every field of `message`. Text and open values are checked later, as they are printed.
fn take_fields(layout: &Layout, slots: &[Field], variant: &Variant<'_>) -> TokenStream {
    let mut base = None;
    let takes = Vec::from_iter(slots.iter().map(|slot| {
        let n = number(slot.number);
        match &slot.source {
            Source::Base(kind) => {
                let kind = number(*kind);
                let takes = take_fields(layout, &layout.slots[rules::BASE_EVENT], variant);
                base = Some(quote!(let (Unchecked(message), kind) = (base, #kind); #takes));
                quote!(let base = cursor.always(#n)?;)
            }
            Source::EventType => quote!(cursor.exactly::<u32>(#n, kind)?;),
            Source::Member(member) if member == variant.tag => {
                let value = number(variant.number);
                quote!(cursor.exactly::<u32>(#n, #value)?;)
            }
            Source::Member(member) => take_member(slot, member),
            Source::ContentText(member) => {
                let local = local(member);
                quote!(let #local: Unchecked<'_> = cursor.always(#n)?;)
            }
            // Parts stay unread, which declines the message.
            Source::ContentParts(_) => quote!(),
            other => unreachable!("{other:?} is not transcoded"),
        }
    }));
    quote! {
        let mut cursor = Cursor::new(message, &mut to.checker);
        #(#takes)*
        cursor.end()?;
        #base
    }
}

fn take_member(slot: &Field, member: &Member) -> TokenStream {
    let (n, local) = (number(slot.number), local(member));
    if let Some(value) = names::fixed_value(member) {
        return quote!(cursor.exactly::<&str>(#n, #value)?;);
    }
    let ty = match member.ty {
        Type::List { .. } => return quote!(let #local = cursor.pass_repeated(#n)?;),
        Type::Text | Type::Pointer | Type::Any { .. } | Type::Object => quote!(Unchecked<'_>),
        _ => names::member_type(member),
    };
    let method = method_for(slot, member);
    quote!(let #local = cursor.#method::<#ty>(#n)?;)
}

/// How a cursor or a sink treats the member's field.
fn method_for(slot: &Field, member: &Member) -> TokenStream {
    match member.required {
        false => quote!(optional),
        true if slot.label == Label::Plain && !slot.kind.is_message() => quote!(plain),
        true => quote!(always),
    }
}

fn print_member(member: &Member) -> TokenStream {
    let (local, lead) = (local(member), lead(&member.name));
    if let Some(value) = names::fixed_value(member) {
        let text = bytes(&format!("{lead}\"{value}\""));
        return quote!(to.literal(#text););
    }
    let method = match member.ty {
        Type::Text | Type::Content(_) => quote!(text),
        Type::Pointer => quote!(pointer),
        Type::Any { nullable: true } => quote!(value),
        Type::Any { nullable: false } => quote!(non_null),
        Type::Object => quote!(map),
        Type::List { .. } => quote!(patch),
        _ => quote!(scalar),
    };
    let lead = bytes(&lead);
    let print = quote!(to.#method(#lead, #local)?;);
    match member.required {
        true => print,
        false => quote!(if let Some(#local) = #local { #print }),
    }
}

fn to_frame(layout: &Layout, events: &[Variant<'_>], operations: &[Variant<'_>]) -> TokenStream {
    let dispatch = |variants: &[Variant<'_>], field: Option<TokenStream>| {
        let opening = bytes(&format!("{{\"{}\":\"", variants[0].tag.name));
        let arms = variants.iter().map(|variant| {
            let (word, function) = (bytes(variant.word()), variant.function());
            quote!(#word => #function(from, #field out),)
        });
        quote!(match from.tag(#opening)? { #(#arms)* _ => None })
    };
    let event = dispatch(events, None);
    let operation = dispatch(operations, Some(quote!(field,)));
    let function = |variant: &Variant<'_>, is_event: bool| {
        let function = variant.function();
        let scan = scan_members(variant);
        let (parameter, field) = match is_event {
            true => (quote!(), number(variant.number).into_token_stream()),
            false => (quote!(field: u32,), quote!(field)),
        };
        let put = put_message(layout, variant.slots, variant, &field);
        quote! {
            #[inline(never)]
            fn #function(from: &mut Members<'_, '_>, #parameter sink: &mut Vec<u8>) -> Option<()> {
                #scan
                #put
                Some(())
            }
        }
    };
    let events = events.iter().map(|variant| function(variant, true));
    let operations = operations.iter().map(|variant| function(variant, false));
    quote! {
        #[inline(always)]
        fn event(from: &mut Members<'_, '_>, out: &mut Vec<u8>) -> Option<()> { #event }

        fn operation(from: &mut Members<'_, '_>, field: u32, out: &mut Vec<u8>) -> Option<()> { #operation }

        #(#events)* #(#operations)*
    }
}

/// Each round tries every member in the order in which we write them, so any order is read, and
/// the usual one in a single round.
fn scan_members(variant: &Variant<'_>) -> TokenStream {
    let locals = variant.members().iter().map(local);
    let guesses = variant.members().iter().map(|member| {
        let scan = match (names::fixed_value(member), &member.ty) {
            (Some(value), _) => quote!(from.scanner.exactly(#value)),
            (None, Type::Text | Type::Content(_)) => quote!(from.scanner.span()),
            (None, Type::Pointer) => quote!(from.pointer()),
            (None, Type::Any { nullable: true }) => quote!(from.scanner.part()),
            (None, Type::Any { nullable: false }) => quote!(from.non_null()),
            (None, Type::Object) => quote!(from.map()),
            (None, Type::List { .. }) => {
                let n = number(variant.field_of(member).number);
                quote!(from.patch(#n))
            }
            (None, _) => {
                let ty = names::member_type(member);
                quote!(#ty::scan(&mut from.scanner))
            }
        };
        let (local, lead) = (local(member), bytes(&lead(&member.name)));
        quote!(if from.scanner.eat_exactly(#lead) { #local = Some(#scan?); })
    });
    let required = (variant.members().iter().filter(|member| member.required)).map(|member| {
        let local = local(member);
        match names::fixed_value(member) {
            Some(_) => quote!(#local?;),
            None => quote!(let #local = #local?;),
        }
    });
    quote! {
        #(let mut #locals = None;)*
        loop {
            let start = from.scanner.offset();
            #(#guesses)*
            if from.scanner.eat_exactly(b"}") { break }
            if from.scanner.offset() == start { return None }
        }
        #(#required)*
    }
}

/// Writes a message as a field of its parent: first to a sink that sizes it, then to `sink`.
fn put_message(
    layout: &Layout,
    slots: &[Field],
    variant: &Variant<'_>,
    field: &TokenStream,
) -> TokenStream {
    let puts = slots.iter().map(|slot| {
        let n = number(slot.number);
        match &slot.source {
            Source::Base(kind) => {
                let kind = number(*kind);
                let base = &layout.slots[rules::BASE_EVENT];
                let put = put_message(layout, base, variant, &quote!(#n));
                quote!(let kind: u32 = #kind; #put)
            }
            Source::EventType => quote!(sink.plain(#n, &kind);),
            Source::Member(member) if member == variant.tag => {
                let value = variant.number;
                quote!(sink.plain(#n, &#value);)
            }
            Source::Member(member) | Source::ContentText(member) => put_member(slot, member),
            Source::ContentParts(_) => quote!(),
            other => unreachable!("{other:?} is not transcoded"),
        }
    });
    let puts = quote!(#(#puts)*);
    quote! {
        let mut size = Size(0);
        { let sink = &mut size; #puts }
        sink.header(#field, size.0);
        #puts
    }
}

fn put_member(slot: &Field, member: &Member) -> TokenStream {
    let (n, local) = (number(slot.number), local(member));
    if let Some(value) = names::fixed_value(member) {
        return quote!(sink.plain(#n, #value););
    }
    let method = method_for(slot, member);
    let value = match (&member.ty, member.required) {
        (Type::List { .. }, _) => return quote!(sink.encoded(from.operations(#local));),
        (Type::Any { .. } | Type::Object, true) => quote!(&from.built(#local)),
        (Type::Any { .. } | Type::Object, false) => {
            quote!(#local.map(|part| from.built(part)).as_ref())
        }
        (_, true) => quote!(&#local),
        (_, false) => quote!(#local.as_ref()),
    };
    quote!(sink.#method(#n, #value);)
}
