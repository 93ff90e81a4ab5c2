//! JSON as one text against serde_json, as a run's input, and as a stream in pieces.

#![no_main]

use agui_wire::codec::{Document, Format};
use agui_wire::event::RunAgentInput;
use agui_wire::pipeline::accept_input;
use agui_wire::{Diagnostics, ErrorKind, Json, Limits, Value, WarningKind};
use agui_wire_fuzz::check_stream;

/// Below serde_json's own limit, so that depth is never what the two differ on.
const MAX_DEPTH: usize = 100;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    check_stream(Format::Json, input);
    if let Ok(run) = accept_input(input, &Limits::default(), &mut Diagnostics::new()) {
        let json = run.to_json();
        assert_eq!(RunAgentInput::from_json(&json).unwrap().to_json(), json);
    }
    if let Ok(text) = str::from_utf8(input) {
        compare_with_serde_json(text);
    }
});

fn compare_with_serde_json(text: &str) {
    let (limits, mut diagnostics) = (
        Limits::default().with_max_depth(MAX_DEPTH),
        Diagnostics::new(),
    );
    let ours = Json::parse(text, &limits, &mut diagnostics);
    let mut warnings = diagnostics.warnings().iter();
    let has_half = warnings.any(|warning| *warning.kind() == WarningKind::LoneSurrogate);
    match (ours, serde_json::from_str::<serde_json::Value>(text)) {
        (Ok(ours), Ok(theirs)) => {
            assert!(same(&ours, &theirs), "{ours} is not {theirs}");
            assert!(same(&ours.to_string().parse().unwrap(), &theirs));
            assert_eq!(text.parse::<Value<'_>>(), Value::try_from(&ours));
        }
        (Ok(_), Err(error)) => assert!(has_half, "serde_json says: {error}"),
        (Err(error), Ok(_)) => {
            let is_too_deep = matches!(error.kind(), ErrorKind::LimitExceeded { .. });
            assert!(is_too_deep, "{error}");
        }
        (Err(_), Err(_)) => {}
    }
}

/// Equality with numbers as doubles.
fn same(ours: &Json, theirs: &serde_json::Value) -> bool {
    use serde_json::Value as Theirs;
    match (ours, theirs) {
        (Json::Number(ours), Theirs::Number(theirs)) => Some(ours.as_f64()) == theirs.as_f64(),
        (Json::Array(ours), Theirs::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| same(a, b))
        }
        (Json::Object(ours), Theirs::Object(theirs)) => {
            let is_there = |(key, a)| theirs.get::<str>(key).is_some_and(|b| same(a, b));
            ours.len() == theirs.len() && ours.iter().all(is_there)
        }
        _ => Theirs::from(ours) == *theirs,
    }
}
