//! One protobuf message: what is accepted survives every conversion, and prost reads it alike.

#![no_main]

use agui_wire::codec::{Document, Item};
use agui_wire::{Diagnostics, Event, Limits, Value, pb};
use prost::Message as _;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    check_event(input);
    check_value(input);
});

fn check_event(message: &[u8]) {
    let through_prost = pb::Event::decode(message).map(Event::try_from);
    if let Ok(event) = Event::decode(message) {
        assert_eq!(through_prost, Ok(Ok(event)));
    }

    let (limits, diagnostics) = (&Limits::default(), &mut Diagnostics::new());
    let item = Item::decode(message, limits, diagnostics);
    let Ok(Some(event)) = item.and_then(|item| item.enforce(limits, diagnostics)) else {
        return;
    };
    let canonical = event.encode_to_vec();
    assert_eq!(event.encoded_len(), canonical.len());
    assert_eq!(pb::Event::from(&event).encode_to_vec(), canonical);
    let again = Item::decode(&canonical, limits, diagnostics).unwrap();
    // The tuned lane leaves an operation's extra members to the general one.
    let has_patch = matches!(event, Event::StateDelta(_) | Event::ActivityDelta(_));
    assert!(matches!(again, Item::Event(_)) || has_patch, "{event:?}");
    let again = again.enforce(limits, diagnostics).unwrap().unwrap();
    assert_eq!(again.encode_to_vec(), canonical);
    let json = event.to_json();
    assert_eq!(Event::from_json(&json).unwrap().to_json(), json);
    assert_eq!(event.to_open().to_string(), json);
}

fn check_value(message: &[u8]) {
    let Ok(Ok(value)) = pb::Value::decode(message).map(|raw| Value::try_from(&raw)) else {
        return;
    };
    let raw = pb::Value::try_from(value.clone()).unwrap();
    assert_eq!(Value::try_from(&raw).as_ref(), Ok(&value));
    let text = value.to_string();
    assert_eq!(text.parse::<Value<'_>>().unwrap().to_string(), text);
}
