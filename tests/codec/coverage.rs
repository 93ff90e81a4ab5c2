//! The corpus has to grow with the schema.

use std::collections::BTreeSet;

use agui_wire::schema::descriptors::{EVENT, Kind, Label, MESSAGES, Message};
use prost::encoding::{WireType, decode_key, decode_varint};

use crate::support::cases::{encode_cases, unhex};

#[test]
fn some_case_sets_every_field_and_enum_value() {
    let mut unset = BTreeSet::new();
    for message in MESSAGES {
        for field in message.fields {
            unset.insert((message.name, field.name));
            if let Kind::Enum(values) = field.kind {
                unset.extend(values.values.iter().map(|(value, _)| (values.name, *value)));
            }
        }
    }
    assert!(unset.len() >= 298, "AG-UI 1.0 alone has 298 numbers");
    for case in encode_cases() {
        strike_off(&unhex(&case.hex), &EVENT, &mut unset);
    }
    assert!(
        unset.is_empty(),
        "corpus/encode.jsonl needs cases for {unset:?}"
    );
}

fn strike_off(mut bytes: &[u8], message: &Message, unset: &mut BTreeSet<(&str, &str)>) {
    let mut absent: Vec<_> = message.fields.iter().collect();
    while !bytes.is_empty() {
        let (number, wire_type) = decode_key(&mut bytes).unwrap();
        let varint = decode_varint(&mut bytes).unwrap();
        let payload = bytes
            .split_off(
                ..if wire_type == WireType::Varint {
                    0
                } else {
                    varint as usize
                },
            )
            .unwrap();
        let field = message.field(number).unwrap();
        absent.retain(|other| other.number != number);
        unset.remove(&(message.name, field.name));
        match field.kind {
            Kind::Message(inner) => strike_off(payload, inner, unset),
            Kind::Enum(values) => {
                _ = unset.remove(&(values.name, values.name_of(varint as i32).unwrap()))
            }
            _ => {}
        }
    }
    // An enum's zero is set by leaving the field out.
    for field in absent {
        if let (Kind::Enum(values), Label::Plain) = (field.kind, field.label) {
            unset.remove(&(values.name, values.name_of(0).unwrap()));
        }
    }
}
