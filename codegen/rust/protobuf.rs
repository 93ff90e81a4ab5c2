//! The tuned lane's protobuf codec: each definition's fields, in ascending order.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use super::names::{self, camel, number, snake};
use crate::codegen::layout::{Field, Kind, Label, Layout, Message, Source};
use crate::codegen::model::{Member, Model, Record, Type, Union};
use crate::codegen::rules;

pub fn generate(model: &Model, layout: &Layout) -> TokenStream {
    let generator = Generator { model, layout };
    let enums = names::enums(model).into_keys().map(|name| camel(&name));
    let unions = layout.messages.values().filter_map(|message| {
        let union = model.unions.get(&message.definition)?;
        Some(generator.union(union, message))
    });
    let records = layout
        .slots
        .iter()
        .map(|(name, slots)| generator.record(&model.records[name], slots));
    quote!(#(wire_keyword!(#enums);)* #(#unions)* #(#records)*)
}

pub(super) struct Generator<'g> {
    pub model: &'g Model,
    pub layout: &'g Layout,
}

impl Generator<'_> {
    fn union(&self, union: &Union, message: &Message) -> TokenStream {
        let name = camel(&union.name);
        let (put, take) = if message.oneof.is_some() {
            let numbers: Vec<_> = message
                .fields
                .iter()
                .map(|arm| number(arm.number))
                .collect();
            let variants: Vec<_> = message.fields.iter().map(|arm| camel(&arm.name)).collect();
            let put = quote!(#(Self::#variants(it) => sink.always(#numbers, it),)*);
            (
                put,
                quote!(match cursor.arm()? { #(#numbers => Some(Self::#variants(cursor.take()?)),)* _ => None }),
            )
        } else {
            let variants: Vec<_> = union.variants.keys().map(|tag| camel(tag)).collect();
            let field = message
                .fields
                .iter()
                .find(|field| field.name == union.tag)
                .expect("a merged message has its tag");
            let tags = union.variants.keys().map(|tag| self.constant(field, tag));
            let (n, ty) = (number(field.number), constant_type(field));
            let take = quote! {
                match cursor.peek::<#ty>(#n)? {
                    #(#tags => Some(Self::#variants(TakeFields::take_fields(cursor)?)),)*
                    _ => None,
                }
            };
            (quote!(#(Self::#variants(it) => it.fields(sink),)*), take)
        };
        let take = if union.name == rules::EVENT {
            let numbers = message.fields.iter().map(|arm| number(arm.number));
            let variants = message.fields.iter().map(|arm| camel(&arm.name));
            quote! {
                #[inline(always)]
                pub(super) fn take_arm<'a, D: Deliver<'a>>(number: u64, payload: &'a [u8], limits: &Limits, to: D) -> D::Output {
                    match number { #(#numbers => take_event(payload, limits, to, #name::#variants),)* _ => to.decline() }
                }
            }
        } else {
            quote! {
                impl<'a> TakeFields<'a> for #name<'a> {
                    fn take_fields(cursor: &mut Cursor<'a, '_>) -> Option<Self> { #take }
                }
            }
        };
        // Each way of writing an event is one function, so that its sink can stay in registers.
        let inline = match union.name == rules::EVENT {
            true => quote!(#[cfg_attr(not(debug_assertions), inline(always))]),
            false => quote!(#[inline]),
        };
        quote! {
            impl Fields for #name<'_> {
                #inline
                fn fields(&self, sink: &mut impl Sink) { match self { #put } }
            }

            #take
        }
    }

    fn record(&self, record: &Record, slots: &[Field]) -> TokenStream {
        let name = camel(&record.name);
        let is_base = record.name == rules::BASE_EVENT;
        let owner = if is_base {
            quote!(self.base)
        } else {
            quote!(self)
        };
        let mut puts: Vec<_> = slots
            .iter()
            .map(|slot| (slot.number, self.put(record, slot, &owner)))
            .collect();
        puts.extend(self.leftovers(record, slots));
        puts.sort_by_key(|&(number, _)| number);
        let puts = puts.into_iter().map(|(_, put)| put);
        let takes = slots.iter().map(|slot| self.take(record, slot));
        let built = names::construct(record, &quote!(None), |member| self.value(member));
        let (put_type, take_type, built) = match is_base {
            true => (
                quote!(Typed<&BaseEvent<'_>>),
                quote!(Typed<BaseEvent<'a>>),
                quote!(Typed { kind, base: #built }),
            ),
            false => (quote!(#name<'_>), quote!(#name<'a>), built),
        };
        quote! {
            impl Fields for #put_type {
                #[cfg_attr(not(debug_assertions), inline(always))]
                fn fields(&self, sink: &mut impl Sink) { #(#puts)* }
            }

            impl<'a> TakeFields<'a> for #take_type {
                #[cfg_attr(not(debug_assertions), inline(always))]
                fn take_fields(cursor: &mut Cursor<'a, '_>) -> Option<Self> {
                    #(#takes)*
                    Some(#built)
                }
            }
        }
    }

    /// The message that carries a record: its own, or that of the union which it is merged into.
    pub(super) fn message_of(&self, record: &Record) -> &Message {
        let message = |definition| self.layout.messages.get(rules::message_name(definition));
        let has_it = |union: &&Union| union.variants.values().any(|name| *name == record.name);
        let merged = || message(&self.model.unions.values().find(has_it)?.name);
        (message(&record.name).or_else(merged)).expect("a record with slots has a message")
    }

    /// An open variant's extra members cross the wire if another variant has a field for them.
    fn leftovers(&self, record: &Record, slots: &[Field]) -> Vec<(u32, TokenStream)> {
        if !record.open {
            return Vec::new();
        }
        let message = self.message_of(record);
        let spare = message
            .fields
            .iter()
            .filter(|field| slots.iter().all(|slot| slot.number != field.number));
        let mut carried = Vec::new();
        let mut puts = Vec::new();
        for field in spare {
            let (n, key) = (number(field.number), &field.name);
            let (carrier, find) = match field.kind {
                Kind::String => (quote!(Spare::Text(#key)), quote!(spare_text)),
                _ => (quote!(Spare::Value(#key)), quote!(spare_value)),
            };
            carried.push(carrier);
            puts.push((
                field.number,
                quote!(sink.#find(#n, self.extra.as_ref(), #key);),
            ));
        }
        puts.push((
            u32::MAX,
            quote!(sink.extra(self.extra.as_ref(), &[#(#carried),*]);),
        ));
        puts
    }

    fn put(&self, record: &Record, slot: &Field, owner: &TokenStream) -> TokenStream {
        let n = number(slot.number);
        match &slot.source {
            Source::Base(kind) => {
                let kind = number(*kind);
                quote!(sink.always(#n, &Typed { kind: #kind, base: &self.base });)
            }
            Source::EventType => quote!(sink.plain(#n, &self.kind);),
            Source::Member(member) => self.put_member(record, slot, member, owner),
            Source::ContentText(member) => {
                let place = names::access(owner, member);
                quote!(sink.optional(#n, #place.as_text());)
            }
            Source::ContentParts(member) => {
                let place = names::access(owner, member);
                quote!(sink.repeated(#n, #place.as_parts().unwrap_or_default());)
            }
            Source::FlatTag(member) => {
                let value = names::present(owner, member);
                quote!(sink.optional(#n, #value.map(|it| it.tag()));)
            }
            Source::FlatMember {
                parent,
                tag,
                member,
            } => {
                let (value, variant) = (names::present(owner, parent), self.variant(parent, tag));
                let put = self.put_member(record, slot, member, &quote!(it));
                quote!(if let Some(#variant(it)) = #value { #put })
            }
            Source::Arm(_) => unreachable!("only a union has arms"),
        }
    }

    fn put_member(
        &self,
        record: &Record,
        slot: &Field,
        member: &Member,
        owner: &TokenStream,
    ) -> TokenStream {
        let (n, place) = (number(slot.number), names::access(owner, member));
        if let Some(value) = names::fixed_value(member) {
            let value = self.constant(slot, value);
            return match slot.kind {
                Kind::Enum(_) => quote!(sink.plain(#n, &#value);),
                _ => quote!(sink.plain(#n, #value);),
            };
        }
        let present = names::present(owner, member);
        match (slot.label, member.required) {
            (Label::Repeated, true) => quote!(sink.repeated(#n, &#place);),
            (Label::Repeated, false) => {
                let reads_as_empty = rules::optional_lists_decode_as_empty(&record.name);
                quote!(sink.optional_list(#n, #place.as_deref(), #reads_as_empty);)
            }
            _ if is_wrapped(slot, member) => quote!(sink.object_as_value(#n, #present);),
            (_, false) => quote!(sink.optional(#n, #present);),
            (Label::Plain, true) if !slot.kind.is_message() => quote!(sink.plain(#n, &#place);),
            (_, true) => quote!(sink.always(#n, &#place);),
        }
    }

    fn take(&self, record: &Record, slot: &Field) -> TokenStream {
        let n = number(slot.number);
        match &slot.source {
            Source::Base(kind) => {
                let kind = number(*kind);
                quote!(let base = cursor.base(#n, #kind)?;)
            }
            Source::EventType => quote!(let kind = cursor.plain(#n)?;),
            Source::Member(member) => match names::fixed_value(member) {
                Some(value) => {
                    let (value, ty) = (self.constant(slot, value), constant_type(slot));
                    quote!(cursor.exactly::<#ty>(#n, #value)?;)
                }
                None => {
                    let (local, take) = (snake(&member.name), take_member(record, slot, member));
                    quote!(let #local = #take;)
                }
            },
            Source::ContentText(member) => {
                let local = snake(&member.name);
                quote!(let #local = cursor.optional(#n)?;)
            }
            Source::ContentParts(member) => {
                let local = format_ident!("{}{}", snake(&member.name), rules::PARTS_SUFFIX);
                quote!(let #local = cursor.repeated(#n)?;)
            }
            Source::FlatTag(member) => {
                let local = snake(&member.name);
                quote!(let #local: &str = cursor.plain(#n)?;)
            }
            // A list that belongs to another variant stays unread, which declines the frame.
            Source::FlatMember {
                parent,
                tag,
                member,
            } => {
                let (local, parent, take) = (
                    snake(&member.name),
                    snake(&parent.name),
                    take_member(record, slot, member),
                );
                quote!(let #local = if #parent == #tag { Some(#take) } else { None };)
            }
            Source::Arm(_) => unreachable!("only a union has arms"),
        }
    }

    /// A member's value, from the locals that `take` made.
    pub(super) fn value(&self, member: &Member) -> TokenStream {
        let local = snake(&member.name);
        match &member.ty {
            _ if member.in_base => quote!(base.#local),
            Type::Content(_) => {
                let parts = format_ident!("{local}{}", rules::PARTS_SUFFIX);
                quote!(join_content(#local, #parts)?)
            }
            Type::Union(name) if rules::union_style(name) == Some(rules::UnionStyle::Flattened) => {
                let arms = self.model.unions[name]
                    .variants
                    .iter()
                    .map(|(tag, record)| {
                        let built = names::construct(
                            &self.model.records[record],
                            &quote!(None),
                            |member| {
                                let local = snake(&member.name);
                                quote!(#local?)
                            },
                        );
                        let variant = self.variant(member, tag);
                        quote!(#tag => Some(#variant(#built)),)
                    });
                quote!(match #local { "" => None, #(#arms)* _ => return None })
            }
            _ => quote!(#local),
        }
    }

    pub(super) fn variant(&self, parent: &Member, tag: &str) -> TokenStream {
        let Type::Union(union) = &parent.ty else {
            unreachable!("only a union is flattened")
        };
        let (union, variant) = (camel(&self.model.unions[union].name), camel(tag));
        quote!(#union::#variant)
    }

    /// A constant of the JSON form, as its field holds it.
    fn constant(&self, field: &Field, value: &str) -> TokenStream {
        match &field.kind {
            Kind::Enum(name) => {
                let number = self.layout.enum_number(name, value);
                quote!(#number)
            }
            _ => quote!(#value),
        }
    }
}

fn take_member(record: &Record, slot: &Field, member: &Member) -> TokenStream {
    let n = number(slot.number);
    match (&member.ty, member.required) {
        (
            Type::List {
                non_empty: true, ..
            },
            _,
        ) => quote!(NonEmpty::new(cursor.repeated(#n)?)?),
        (Type::List { .. }, true) => quote!(cursor.repeated(#n)?),
        (Type::List { .. }, false) if rules::optional_lists_decode_as_empty(&record.name) => {
            quote!(Some(cursor.repeated(#n)?))
        }
        (Type::List { .. }, false) => quote!(cursor.unless_empty(#n)?),
        _ if is_wrapped(slot, member) => quote!(cursor.object_as_value(#n)?),
        (Type::Any { nullable: false }, false) => quote!(cursor.non_null(#n)?),
        (_, false) => quote!(cursor.optional(#n)?),
        (_, true) if slot.label == Label::Plain && !slot.kind.is_message() => {
            quote!(cursor.plain(#n)?)
        }
        (_, true) => quote!(cursor.always(#n)?),
    }
}

fn is_wrapped(slot: &Field, member: &Member) -> bool {
    member.ty == Type::Object && slot.kind == Kind::Value
}

fn constant_type(field: &Field) -> TokenStream {
    match field.kind {
        Kind::Enum(_) => quote!(u32),
        _ => quote!(&str),
    }
}
