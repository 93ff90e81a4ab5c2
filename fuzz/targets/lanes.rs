//! Whenever the tuned lane accepts bytes or text, the general lane gives the same event.

#![no_main]

use agui_wire_fuzz::laws::{
    assert_lanes_agree_on_bytes, assert_lanes_agree_on_text, assert_serde_agrees,
};
use agui_wire_fuzz::limits_for;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let limits = limits_for(input);
    assert_lanes_agree_on_bytes(input, &limits);
    if let Ok(text) = str::from_utf8(input) {
        assert_lanes_agree_on_text(text, &limits);
        assert_serde_agrees(text);
    }
});
