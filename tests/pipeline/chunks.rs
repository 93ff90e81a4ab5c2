//! Chunk expansion.

use agui_wire::Violation;
use agui_wire::pipeline::ChunkExpander;

use crate::script::{assert_breaks, events, run};

#[test]
fn each_kind_expands_and_the_next_item_ends_it() {
    run("TEXT_MESSAGE_CHUNK messageId=m name=n delta=a; TEXT_MESSAGE_CHUNK delta=b role=assistant name=n;
         TEXT_MESSAGE_CHUNK messageId=u role=user;
         TOOL_CALL_CHUNK toolCallId=c toolCallName=f parentMessageId=m; TOOL_CALL_CHUNK toolCallId=c delta=a;
         REASONING_MESSAGE_CHUNK messageId=r delta=a; REASONING_MESSAGE_CHUNK")
    .assert_delivered(
        "TEXT_MESSAGE_START m role=assistant name=n; TEXT_MESSAGE_CONTENT m a; TEXT_MESSAGE_CONTENT m b;
         TEXT_MESSAGE_END m; TEXT_MESSAGE_START u role=user; TEXT_MESSAGE_END u;
         TOOL_CALL_START c f parentMessageId=m; TOOL_CALL_ARGS c a; TOOL_CALL_END c;
         REASONING_MESSAGE_START r; REASONING_MESSAGE_CONTENT r a; REASONING_MESSAGE_END r",
    );
}

#[test]
fn a_first_chunk_says_what_it_opens() {
    use Violation::IncompleteFirstChunk as Lacks;
    assert_breaks!(
        "START; TEXT_MESSAGE_CHUNK delta=a",
        Lacks {
            member: "messageId",
            ..
        }
    );
    assert_breaks!(
        "START; REASONING_MESSAGE_CHUNK delta=a",
        Lacks {
            member: "messageId",
            ..
        }
    );
    assert_breaks!(
        "START; TOOL_CALL_CHUNK toolCallName=f",
        Lacks {
            member: "toolCallId",
            ..
        }
    );
    assert_breaks!(
        "START; TOOL_CALL_CHUNK toolCallId=c",
        Lacks {
            member: "toolCallName",
            ..
        }
    );
    assert_breaks!(
        "START; TEXT_MESSAGE_CHUNK messageId=m; TEXT_MESSAGE_CHUNK delta=a @s",
        Lacks { .. }
    );
}

#[test]
fn a_later_chunk_cannot_contradict_the_first() {
    let text = "TEXT_MESSAGE_CHUNK messageId=m";
    let call = "TOOL_CALL_CHUNK toolCallId=c toolCallName=f";
    for (first, member) in [
        (text, "role"),
        (text, "name"),
        (call, "toolCallName"),
        (call, "parentMessageId"),
    ] {
        let script = format!("START; {first}; {first} {member}=user");
        assert_breaks!(
            &script,
            Violation::ConflictingChunk { .. },
            &format!("/{member}")
        );
    }
    assert_breaks!(
        &format!("START; {text} @s; {text} @z"),
        Violation::WrongOwner { .. }
    );
}

#[test]
fn chunks_find_their_item() {
    let two = "TEXT_MESSAGE_CHUNK messageId=a @s; TEXT_MESSAGE_CHUNK messageId=b @z";
    let consumed = run(&format!(
        "{two}; TEXT_MESSAGE_CHUNK delta=x @s; TEXT_MESSAGE_CHUNK messageId=b delta=y;
         TEXT_MESSAGE_CHUNK messageId=p; TEXT_MESSAGE_CHUNK delta=parent;
         CUSTOM n 1; CUSTOM n 1 @s; TEXT_MESSAGE_CHUNK delta=only"
    ));
    let texts = [0, 1, 2].map(|index| consumed.messages()[index]["content"].clone());
    assert_eq!(texts, ["x", "yonly", "parent"]);
    assert_breaks!(
        &format!("START; {two}; TEXT_MESSAGE_CHUNK delta=x"),
        Violation::AmbiguousChunk
    );
}

#[test]
fn some_events_end_a_chunked_item_and_some_stand_aside() {
    let (chunk, start, end) = (
        "REASONING_MESSAGE_CHUNK messageId=r",
        "REASONING_MESSAGE_START r",
        "REASONING_MESSAGE_END r",
    );
    for ender in [
        "CUSTOM n 1",
        "STATE_SNAPSHOT 1",
        "STATE_DELTA []",
        "MESSAGES_SNAPSHOT []",
        "TOOL_CALL_RESULT m c ok",
        "STEP_STARTED p; STEP_FINISHED p",
        "REASONING_START s; REASONING_END s",
        "TEXT_MESSAGE_START m; TEXT_MESSAGE_END m",
    ] {
        run(&format!("{chunk}; {ender}")).assert_delivered(&format!("{start}; {end}; {ender}"));
    }
    for other in [
        "RAW 1",
        "ACTIVITY_SNAPSHOT a k {}; ACTIVITY_DELTA a k []",
        "REASONING_ENCRYPTED_VALUE message r v",
        "SUBAGENT_STARTED s n; CUSTOM n 1 @s; SUBAGENT_FINISHED s",
    ] {
        run(&format!("{chunk}; {other}")).assert_delivered(&format!("{start}; {other}; {end}"));
    }
}

#[test]
fn a_subagents_finish_first_closes_its_chunked_message() {
    for finish in ["SUBAGENT_FINISHED s", "SUBAGENT_ERROR s no"] {
        run(&format!("SUBAGENT_STARTED s n; TEXT_MESSAGE_CHUNK messageId=m @s; {finish}")).assert_delivered(&format!(
            "SUBAGENT_STARTED s n; TEXT_MESSAGE_START m role=assistant @s; TEXT_MESSAGE_END m @s; {finish}"
        ));
    }
}

#[test]
fn the_end_of_a_run_ends_every_chunked_item_oldest_first() {
    run("TOOL_CALL_CHUNK toolCallId=c toolCallName=f @z; REASONING_MESSAGE_CHUNK messageId=r; TEXT_MESSAGE_CHUNK messageId=m @a")
        .assert_delivered(
            "TOOL_CALL_START c f @z; REASONING_MESSAGE_START r; TEXT_MESSAGE_START m role=assistant @a;
             TOOL_CALL_END c @z; REASONING_MESSAGE_END r; TEXT_MESSAGE_END m @a",
        );
}

#[test]
fn the_two_forms_do_not_mix() {
    for script in [
        "TEXT_MESSAGE_START m; TEXT_MESSAGE_CHUNK messageId=m",
        "TEXT_MESSAGE_CHUNK messageId=m; TEXT_MESSAGE_CONTENT m a",
        "TEXT_MESSAGE_CHUNK messageId=m; TEXT_MESSAGE_END m",
        "TEXT_MESSAGE_CHUNK messageId=m @s; TEXT_MESSAGE_END m",
    ] {
        assert_breaks!(
            &format!("START; {script}"),
            Violation::MixedForms { .. },
            "`m`",
            "event 2"
        );
    }
}

#[test]
fn metadata_and_raw_events_cross_the_expansion_but_timestamps_do_not() {
    run(r#"REASONING_MESSAGE_CHUNK messageId=r delta=a metadata={"k":1} rawEvent=1 timestamp=7;
           REASONING_MESSAGE_CHUNK metadata={"k":2};
           REASONING_MESSAGE_CHUNK messageId=q rawEvent=3;
           REASONING_MESSAGE_CHUNK messageId=p metadata={"k":4}"#)
    .assert_delivered(
        r#"REASONING_MESSAGE_START r metadata={"k":1}; REASONING_MESSAGE_CONTENT r a metadata={"k":1} rawEvent=1;
           REASONING_MESSAGE_CONTENT r "" metadata={"k":2}; REASONING_MESSAGE_END r;
           REASONING_MESSAGE_START q; REASONING_MESSAGE_CONTENT q "" rawEvent=3; REASONING_MESSAGE_END q;
           REASONING_MESSAGE_START p metadata={"k":4}; REASONING_MESSAGE_END p"#,
    );
}

#[test]
fn the_expander_works_alone_and_checks_no_order() {
    let (mut expander, mut expanded) = (ChunkExpander::default(), Vec::new());
    for event in events("REASONING_MESSAGE_CHUNK messageId=r; STEP_FINISHED p") {
        let deliver = |event: agui_wire::Event<'_>| {
            expanded.push(event.into_owned());
            Ok(())
        };
        expander.expand(event, deliver).unwrap();
    }
    assert_eq!(
        expanded,
        events("REASONING_MESSAGE_START r; REASONING_MESSAGE_END r; STEP_FINISHED p")
    );
}
