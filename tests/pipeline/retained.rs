//! What a verifier counts against its limits.

use agui_wire::Limits;
use agui_wire::pipeline::Verifier;

use crate::script::events;

/// The lowest limit under which a run can go on after `script`.
fn needed(script: &str) -> usize {
    let events = events(&format!("START; {script}; MESSAGES_SNAPSHOT []"));
    let is_refused = |&bytes: &usize| {
        let mut verifier = Verifier::new(Limits::default().with_max_retained_bytes(bytes));
        events.iter().any(|event| verifier.verify(event).is_err())
    };
    let limits = Vec::from_iter(0..10_000);
    assert!(!is_refused(&limits.len()), "{script}");
    limits.partition_point(is_refused)
}

#[test]
fn an_item_counts_its_id_its_owner_and_a_fixed_amount() {
    assert_eq!(needed(""), 0);
    for event in [
        "TEXT_MESSAGE_START $",
        "TOOL_CALL_RESULT $ c ok",
        "ACTIVITY_SNAPSHOT $ k {}",
        "STEP_STARTED $",
    ] {
        let with = |id| event.replace('$', id);
        let one = needed(&with("a"));
        assert!(one > 100, "{event}");
        assert_eq!(needed(&with("abcd")), one + 3, "{event}");
        assert_eq!(needed(&with("a")) + 5, needed(&(with("a") + " @owner")));
        assert_eq!(needed(&[with("a"), with("b")].join(";")), 2 * one);
    }
}

#[test]
fn steps_and_other_items_add_up() {
    let (step, message) = ("STEP_STARTED p", "TEXT_MESSAGE_START m");
    assert_eq!(
        needed(&format!("{step}; {message}")),
        needed(step) + needed(message)
    );
}

#[test]
fn a_replaced_owner_and_a_finished_step_no_longer_count() {
    let result = "TOOL_CALL_RESULT m c ok @owner;";
    assert_eq!(needed(&result.repeat(5)), needed(result));

    let steps = "STEP_STARTED p @owner; STEP_STARTED q";
    let rounds = "STEP_STARTED p @owner; STEP_FINISHED p @owner;".repeat(5);
    assert_eq!(needed(&(rounds + steps)), needed(steps));
}

#[test]
fn exactly_as_many_items_as_the_limit_can_be_open() {
    let mut verifier = Verifier::new(Limits::default().with_max_open_items(2));
    let events = events("START; STEP_STARTED p; TEXT_MESSAGE_START m; TOOL_CALL_START c f");
    let accepted = events.iter().map(|event| verifier.verify(event).is_ok());
    assert!(accepted.eq([true, true, true, false]));
}
