//! JSON Patch, against the `json-patch` crate on a copy, since its own undo panics on some moves.

use agui_wire::pipeline::Thread;
use agui_wire::{Diagnostics, Event, Json, PatchFault, WarningKind};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::script::{new_thread, run};
use crate::support::generate::seeded;

/// Wide enough that its root object has an index.
const STATE: &str = r#"{"z":1,"a":{"b":[1,{"a":2}],"a":{}},"b":[[],[3],4],"":0,"~/":0,"c":0,"d":0,"e":0,"f":0,"g":0}"#;

pub fn patch(thread: &mut Thread, operations: Value) -> Result<Diagnostics, agui_wire::Error> {
    let event: Event<'_> =
        serde_json::from_value(json!({"type": "STATE_DELTA", "delta": operations})).unwrap();
    let mut diagnostics = Diagnostics::new();
    thread.apply(&event, &mut diagnostics).map(|()| diagnostics)
}

fn operation() -> impl Strategy<Value = Value> {
    let step = || {
        select(
            &[
                "/a", "/a", "/b", "/b", "/c", "/n", "/0", "/1", "/2", "/-", "/", "/~0~1", "/01",
            ][..],
        )
    };
    let pointer = || {
        prop_oneof![2 => vec(step(), 1), 1 => vec(step(), 2..4)].prop_map(|steps| steps.concat())
    };
    let value = select(vec![
        json!(0),
        json!(null),
        json!([]),
        json!({"b": [0], "a": 1}),
    ]);
    let op = select(
        &[
            "add", "add", "add", "remove", "replace", "move", "copy", "test",
        ][..],
    );
    (op, pointer(), pointer(), value).prop_map(|(op, path, from, value)| match op {
        "remove" => json!({"op": op, "path": path}),
        "move" | "copy" => json!({"op": op, "path": path, "from": from}),
        _ => json!({"op": op, "path": path, "value": value}),
    })
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_patch_agrees_with_the_oracle_or_leaves_even_the_key_order(operations in vec(operation(), 1..40)) {
        let mut thread = new_thread();
        thread.set_state(STATE.parse::<Json>().unwrap()).unwrap();
        let mut expected: Value = serde_json::from_str(STATE).unwrap();
        // Operations that fit are gathered, so that a failure has many steps to undo.
        let mut gathered = Vec::new();
        for operation in operations {
            let before = thread.state().to_string();
            gathered.push(operation);
            let oracle: json_patch::Patch = serde_json::from_value(json!(gathered)).unwrap();
            if json_patch::patch_unsafe(&mut expected.clone(), &oracle).is_ok() {
                continue;
            }
            prop_assert_eq!(patch(&mut thread, json!(gathered)).unwrap().warnings().len(), 1);
            prop_assert_eq!(thread.state().to_string(), before);

            gathered.pop();
            if gathered.len() > 3 {
                json_patch::patch_unsafe(&mut expected, &oracle[..gathered.len()]).unwrap();
                let diagnostics = patch(&mut thread, json!(std::mem::take(&mut gathered))).unwrap();
                prop_assert_eq!(diagnostics.warnings(), []);
                prop_assert_eq!(&Value::from(thread.state()), &expected);
            }
        }
    }
}

#[test]
fn a_failed_patch_names_its_operation_and_cause() {
    for (operation, expected) in [
        (
            json!({"op": "test", "path": "/a", "value": 2}),
            PatchFault::TestFailed,
        ),
        (
            json!({"op": "replace", "path": "/z", "value": 2}),
            PatchFault::NoValue,
        ),
        (
            json!({"op": "add", "path": "/a/1", "value": 2}),
            PatchFault::NoPlace,
        ),
        (
            json!({"op": "move", "from": "", "path": "/a/0"}),
            PatchFault::IntoItself,
        ),
    ] {
        let consumed = run(&format!(
            r#"STATE_DELTA [{{"op":"add","path":"/a","value":[]}},{operation}]"#
        ));
        let [(WarningKind::PatchFailed { cause, .. }, "/delta/1")] = consumed.warned()[..] else {
            panic!("{:?}", consumed.warnings);
        };
        assert_eq!((*cause, consumed.state()), (expected, json!({})));
    }
}

#[test]
fn the_root_can_be_moved_to_copied_and_removed() {
    let after = |operations: Value| {
        run(&format!(
            r#"STATE_SNAPSHOT {{"a":[1]}}; STATE_DELTA {operations}"#
        ))
        .state()
    };
    let promote = json!({"op": "move", "from": "/a", "path": ""});
    assert_eq!(after(json!([promote])), json!([1]));
    assert_eq!(after(json!([promote, promote])), json!({"a": [1]}));
    assert_eq!(
        after(json!([{"op": "copy", "from": "", "path": "/a"}])),
        json!({"a": {"a": [1]}})
    );
    assert_eq!(after(json!([{"op": "remove", "path": ""}])), json!(null));
}
