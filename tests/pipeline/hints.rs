//! What a refusal tells the producer to do.

use crate::script::violation;

#[track_caller]
fn assert_ends(script: &str, ending: &str) {
    let (_, text) = violation(&format!("START; {script}"));
    assert!(text.ends_with(ending), "{text}");
}

#[test]
fn an_early_finish_names_the_oldest_open_item_and_counts_the_rest() {
    assert_ends(
        "TEXT_MESSAGE_START m; FINISH",
        "event 2 (TEXT_MESSAGE_START) opened it, so send TEXT_MESSAGE_END first",
    );
    assert_ends(
        "SUBAGENT_STARTED s n; FINISH",
        "so send SUBAGENT_FINISHED or SUBAGENT_ERROR first",
    );
    assert_ends(
        "STEP_STARTED p; TOOL_CALL_START c f; FINISH",
        "so send STEP_FINISHED first (1 more open)",
    );
    assert_ends(
        "TOOL_CALL_START c f; STEP_STARTED p; STEP_STARTED q; REASONING_START r; FINISH",
        "so send TOOL_CALL_END first (3 more open)",
    );
}

#[test]
fn an_unknown_id_names_the_start_that_is_missing() {
    for (event, start) in [
        ("TEXT_MESSAGE_END x", "TEXT_MESSAGE_START"),
        ("TOOL_CALL_END x", "TOOL_CALL_START"),
        ("REASONING_MESSAGE_END x", "REASONING_MESSAGE_START"),
        ("REASONING_END x", "REASONING_START"),
        ("SUBAGENT_FINISHED x", "SUBAGENT_STARTED"),
    ] {
        // Neither a step of that name nor an item of another id is what was meant.
        assert_ends(
            &format!("STEP_STARTED x; TEXT_MESSAGE_START y; {event}"),
            &format!("no {start} in this run has that id"),
        );
    }
}

#[test]
fn an_id_that_is_open_as_another_kind_is_pointed_out() {
    assert_ends(
        "TOOL_CALL_START x f; TEXT_MESSAGE_CONTENT x a",
        "only a tool call of that id is, since event 2 (TOOL_CALL_START)",
    );
}

#[test]
fn a_step_is_not_taken_for_its_neighbour() {
    for other in ["a", "z"] {
        assert_ends(
            &format!("STEP_STARTED {other} @s; STEP_FINISHED p"),
            "send STEP_STARTED first",
        );
    }
}
