//! Protobuf, in and out.

use agui_wire::{Event, pb};
use prost::Message;

use crate::inputs::Inputs;
use crate::row::{Rows, row};

pub fn add<'a>(rows: &mut Rows<'a>, inputs: &'a Inputs) {
    rows.add("Token frame to an owned `Event`", "prost", None, || {
        let (messages, _) = inputs.tokens();
        let to_owned = |message: &&[u8]| Event::decode(message).unwrap().into_owned();
        let to_prost = |message: &&[u8]| pb::Event::decode(*message).unwrap();
        for message in &messages {
            assert_eq!(to_prost(message), to_owned(message).into());
        }
        row((messages.clone(), to_owned), (messages, to_prost))
    });
}
