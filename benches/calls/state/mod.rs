//! State and threads, to and from an application's own types.

mod server;
mod shapes;
mod thread;
mod typed;

use agui_wire::event::{StateSnapshotEvent, Timestamp};
use agui_wire::{Event, Json, Value};

use crate::inputs::{Inputs, from_str, snapshot_of, to_vec};
use crate::row::{Rows, row};
use crate::types::{Snapshot, State};

pub fn add<'a>(rows: &mut Rows<'a>, inputs: &'a Inputs) {
    rows.add(
        "State frame to a struct",
        "`serde_json::from_str`",
        None,
        || {
            let (messages, lines) = inputs.snapshots();
            let to_struct = |message: &&[u8]| snapshot_of(message).to_serde::<State>().unwrap();
            for (message, line) in messages.iter().zip(&lines) {
                assert_eq!(to_struct(message), from_str::<Snapshot>(line).snapshot);
            }
            row((messages, to_struct), (lines, from_str::<Snapshot>))
        },
    );
    rows.add(
        "Struct to a state frame",
        "`serde_json::to_vec`",
        None,
        || {
            let (_, lines) = inputs.snapshots();
            let snapshots = || Vec::from_iter(lines.iter().map(from_str::<Snapshot>));
            for typed in snapshots() {
                let text = serde_json::to_string(&typed).unwrap();
                let expected = Event::from_json(&text).unwrap().encode_to_vec();
                assert_eq!(to_frame(&typed)[4..], expected);
            }
            row((snapshots(), to_frame), (snapshots(), to_vec))
        },
    );
    rows.add(
        "State frame to a `Json` tree",
        "`serde_json::Value`",
        None,
        || {
            let (messages, lines) = inputs.snapshots();
            let to_tree = |message: &&[u8]| Json::from(&snapshot_of(message));
            for (message, line) in messages.iter().zip(&lines) {
                let tree = line.parse::<Json>().unwrap();
                assert_eq!(Some(&to_tree(message)), tree.get("snapshot"));
            }
            row((messages, to_tree), (lines, from_str::<serde_json::Value>))
        },
    );
    typed::add(rows);
    server::add(rows);
    thread::add(rows);
}

fn to_frame(it: &Snapshot) -> Vec<u8> {
    let event = StateSnapshotEvent::new(Value::from_serde(&it.snapshot).unwrap());
    let event = Event::from(event.with_timestamp(Timestamp::new(it.timestamp).unwrap()));
    let mut frame = Vec::new();
    event.encode_frame(&mut frame).unwrap();
    frame
}
