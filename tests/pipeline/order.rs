//! Runs, steps, streamed items and subagents.

use agui_wire::event::Message;
use agui_wire::pipeline::{Ending, Verifier};
use agui_wire::{ErrorKind, Event, Limits, Violation, WarningKind};

use crate::script::{assert_breaks, consume, events, run};

/// The start, content and end of each streamed item.
const ITEMS: [[&str; 3]; 3] = [
    [
        "TEXT_MESSAGE_START x",
        "TEXT_MESSAGE_CONTENT x a",
        "TEXT_MESSAGE_END x",
    ],
    [
        "TOOL_CALL_START x f",
        "TOOL_CALL_ARGS x a",
        "TOOL_CALL_END x",
    ],
    [
        "REASONING_MESSAGE_START x",
        "REASONING_MESSAGE_CONTENT x a",
        "REASONING_MESSAGE_END x",
    ],
];

/// The start and end of everything that can be open.
const PAIRS: [[&str; 2]; 6] = [
    [ITEMS[0][0], ITEMS[0][2]],
    [ITEMS[1][0], ITEMS[1][2]],
    [ITEMS[2][0], ITEMS[2][2]],
    ["REASONING_START x", "REASONING_END x"],
    ["STEP_STARTED x", "STEP_FINISHED x"],
    ["SUBAGENT_STARTED x n", "SUBAGENT_FINISHED x"],
];

#[test]
fn events_belong_inside_one_run() {
    assert_breaks!("CUSTOM n 1", Violation::BeforeRun);
    assert_breaks!("FINISH", Violation::BeforeRun);
    assert_breaks!("TEXT_MESSAGE_CHUNK delta=a", Violation::BeforeRun);
    assert_breaks!("START; START", Violation::RunInsideRun { .. }, "`r`");
    assert_breaks!(
        "START; FINISH; RAW 1",
        Violation::AfterRun,
        "event 2 (RUN_FINISHED)"
    );
    assert_breaks!("START; FINISH; FINISH", Violation::AfterRun);
    assert_breaks!("RUN_ERROR no; FINISH", Violation::AfterRun);
    assert_breaks!("START; RUN_ERROR no; RUN_ERROR no", Violation::AfterRun);
}

#[test]
fn each_way_to_end_is_distinct() {
    let ending = |script| consume(script).verdict;
    assert_eq!(ending("START; FINISH"), Ok(Ending::Success));
    assert_eq!(
        ending(r#"START; FINISH outcome={"type":"paused"}"#),
        Ok(Ending::Success)
    );
    assert_eq!(
        ending(r#"START; FINISH outcome={"type":"cancelled"}"#),
        Ok(Ending::Cancelled)
    );
    assert_eq!(
        ending(
            r#"START; FINISH outcome={"type":"interrupt","interrupts":[{"id":"i","reason":"r"}]}"#
        ),
        Ok(Ending::Interrupt)
    );
    for script in ["RUN_ERROR no code=c", "START; FINISH; RUN_ERROR no code=c"] {
        let Ok(Ending::Failed { message, code, .. }) = ending(script) else {
            panic!("{script}")
        };
        assert_eq!((&*message, code.as_deref()), ("no", Some("c")));
    }
    for script in [
        "",
        "START",
        "START; FINISH; START",
        "START; TEXT_MESSAGE_CHUNK messageId=m",
    ] {
        assert!(ending(script).unwrap_err().is_truncated(), "{script}");
    }
    assert!(!ending("START; START").unwrap_err().is_truncated());
}

#[test]
fn a_truncated_run_keeps_its_events_and_gains_none() {
    let consumed = consume("START; TEXT_MESSAGE_CHUNK messageId=m delta=a");
    assert_eq!(
        consumed.events.last().unwrap().tag(),
        "TEXT_MESSAGE_CONTENT"
    );
    assert_eq!(consumed.messages()[0]["content"], "a");
}

#[test]
fn whatever_is_opened_is_closed_once_before_the_run_finishes() {
    for [start, end] in PAIRS {
        run(&format!("{start}; {end}"));
        assert_breaks!(
            &format!("START; {start}; FINISH"),
            Violation::StillOpen { .. },
            "`x`",
            "event 2"
        );
        assert_breaks!(&format!("START; {end}"), Violation::NotOpen { .. });
        assert_breaks!(
            &format!("START; {start}; {end}; {end}"),
            Violation::NotOpen { .. }
        );
        assert_breaks!(
            &format!("START; {start}; {start}"),
            Violation::AlreadyOpen { .. } | Violation::SubagentRestarted { .. }
        );
        // An error ends everything, and nothing crosses into the next run.
        assert_breaks!(
            &format!("START; {start}; RUN_ERROR no; START; {end}"),
            Violation::NotOpen { .. }
        );
        run(&format!("{start} @x; RUN_ERROR no; START; {start}; {end}"));
    }
}

#[test]
fn each_kind_has_its_own_ids_and_all_may_overlap() {
    let (starts, ends) = (PAIRS.map(|pair| pair[0]), PAIRS.map(|pair| pair[1]));
    let contents = ITEMS.map(|item| item[1]);
    run(&[&starts[..], &contents, &ends].concat().join(";"));
    assert_breaks!(
        "START; REASONING_START x; REASONING_MESSAGE_CONTENT x a",
        Violation::NotOpen { .. },
        "reasoning span"
    );
}

#[test]
fn late_content_names_the_event_that_closed_its_item() {
    for [start, content, end] in ITEMS {
        let script = format!(r#"START; {start}; {{"type":"DROPPED"}}; {end}; {content}"#);
        assert_breaks!(
            &script,
            Violation::NotOpen { .. },
            "event 4 (",
            "_END) closed it",
            "line 9"
        );
        run(&format!("{start}; {end}; {start}; {content}; {end}"));
    }
}

#[test]
fn ids_are_opaque_and_timestamps_order_nothing() {
    let consumed = run(
        r#"TEXT_MESSAGE_START "" timestamp=9; TEXT_MESSAGE_CONTENT "" a timestamp=5;
        TEXT_MESSAGE_CONTENT "" b timestamp=1; TEXT_MESSAGE_END """#,
    );
    assert_eq!(consumed.messages()[0]["content"], "ab");
}

#[test]
fn a_run_that_finishes_under_other_ids_gets_a_warning() {
    let consumed = consume("START; RUN_FINISHED t other");
    assert!(matches!(
        consumed.warned()[..],
        [(WarningKind::OtherRunId { .. }, "/runId")]
    ));
}

#[test]
fn a_tag_must_be_that_of_the_owner_and_no_tag_passes() {
    for [start, content, end] in ITEMS {
        run(&format!("{start} @s; {content}; {content} @s; {end}"));
        for wrong in [
            format!("{start} @s; {content} @z"),
            format!("{start}; {content} @z"),
            format!("{start} @s; {end} @z"),
            format!("{start} @s; {end}; {start} @z"),
            format!("{start} @s; {end}; {start}; {content} @z"),
        ] {
            assert_breaks!(
                &format!("START; {wrong}"),
                Violation::WrongOwner { .. },
                "`z`"
            );
        }
    }
}

#[test]
fn owners_come_from_whatever_names_an_id() {
    let message = r#"{"id":"m","role":"assistant","subagentRunId":"s","toolCalls":[{"id":"c","type":"function","function":{"name":"f","arguments":""}}]}"#;
    let others = r#"{"id":"m","role":"assistant","subagentRunId":"z"}"#;
    let reasoning = r#"{"id":"x","role":"reasoning","subagentRunId":"s","content":""}"#;
    let activity =
        r#"{"id":"a","role":"activity","subagentRunId":"s","activityType":"k","content":{}}"#;
    for script in [
        format!("START; MESSAGES_SNAPSHOT [{message}]; TEXT_MESSAGE_START m"),
        format!("START; MESSAGES_SNAPSHOT [{message}]; TOOL_CALL_START c f"),
        format!(r#"START input={{"threadId":"t","runId":"r","messages":[{message}]}}; TEXT_MESSAGE_START m"#),
        "START; TOOL_CALL_RESULT m c ok @s; REASONING_ENCRYPTED_VALUE message m v".into(),
        "START; TOOL_CALL_START c f @s; REASONING_ENCRYPTED_VALUE tool-call c v".into(),
        "START; REASONING_START x @s; REASONING_MESSAGE_START x".into(),
        "START; REASONING_MESSAGE_START x @s; REASONING_START x".into(),
        "START; REASONING_MESSAGE_START x @s; REASONING_ENCRYPTED_VALUE message x v".into(),
        format!("START; MESSAGES_SNAPSHOT [{reasoning}]; REASONING_MESSAGE_START x"),
        format!("START; REASONING_START x @z; MESSAGES_SNAPSHOT [{reasoning}]; REASONING_END x"),
        format!("START; REASONING_START m @s; MESSAGES_SNAPSHOT [{others}]; REASONING_END m"),
        format!("START; MESSAGES_SNAPSHOT [{activity}]; ACTIVITY_DELTA a k []"),
        "START; TEXT_MESSAGE_START m @s; TOOL_CALL_RESULT m c ok @z; TEXT_MESSAGE_END m".into(),
        "START; ACTIVITY_SNAPSHOT a k {} @z; ACTIVITY_SNAPSHOT a k {} @s; ACTIVITY_DELTA a k []".into(),
        "START; TEXT_MESSAGE_START m @s; TOOL_CALL_START c f @s; TOOL_CALL_END c; TOOL_CALL_START c f parentMessageId=m".into(),
        "START; ACTIVITY_SNAPSHOT a k {} @s; ACTIVITY_DELTA a k []".into(),
        "START; ACTIVITY_SNAPSHOT a k {} @s; ACTIVITY_SNAPSHOT a k {} replace=false @z; ACTIVITY_DELTA a k []".into(),
        "START; TEXT_MESSAGE_START m @s; TOOL_CALL_START c f parentMessageId=m".into(),
        "START; TEXT_MESSAGE_START m @s; TOOL_CALL_START c f parentMessageId=m; TOOL_CALL_ARGS c a".into(),
    ] {
        assert!(consume(&format!("{script} @s; RUN_ERROR no")).verdict.is_ok(), "{script}");
        assert_breaks!(&format!("{script} @z"), Violation::WrongOwner { .. });
    }
    for tag in ["@s", ""] {
        let script = format!(
            "START; TEXT_MESSAGE_START m {tag}; TOOL_CALL_START c f @z; TOOL_CALL_END c;
             TOOL_CALL_START c f parentMessageId=m"
        );
        assert_breaks!(&script, Violation::WrongOwner { .. }, "/parentMessageId");
    }
}

#[test]
fn steps_pair_by_owner_and_name() {
    run("STEP_STARTED p; STEP_STARTED p @s; STEP_FINISHED p; STEP_FINISHED p @s");
    assert_breaks!(
        "START; STEP_STARTED p @s; STEP_FINISHED p",
        Violation::WrongOwner { .. }
    );
}

#[test]
fn subagents_nest_and_end_on_their_own() {
    run(
        "SUBAGENT_STARTED a n; SUBAGENT_STARTED b n parentSubagentRunId=a; TEXT_MESSAGE_START m @b;
         SUBAGENT_ERROR a no; SUBAGENT_STARTED c n parentSubagentRunId=a; TEXT_MESSAGE_END m @b;
         CUSTOM n 1 @a; CUSTOM n 1 @unannounced; SUBAGENT_FINISHED b; SUBAGENT_FINISHED c",
    );
    assert_breaks!(
        "START; SUBAGENT_STARTED b n parentSubagentRunId=a",
        Violation::UnknownParent { .. }
    );
    assert_breaks!(
        "START; SUBAGENT_STARTED a n; SUBAGENT_FINISHED a; SUBAGENT_STARTED a n",
        Violation::SubagentRestarted { .. }
    );
}

#[test]
fn closing_events_end_the_newest_first_and_subagents_last() {
    let mut verifier = Verifier::default();
    let opened =
        "START; STEP_STARTED p; SUBAGENT_STARTED a n; TOOL_CALL_START c f @a; SUBAGENT_STARTED b n;
        REASONING_START r; TEXT_MESSAGE_CHUNK messageId=m @b";
    events(opened)
        .iter()
        .for_each(|event| verifier.verify(event).unwrap());
    assert_eq!(verifier.open_run(), Some(("t", "r")));

    let closing = verifier.closing_events();
    assert_eq!(
        closing[..3],
        events("REASONING_END r; TOOL_CALL_END c @a; STEP_FINISHED p")
    );
    let subagents = closing[3..]
        .iter()
        .map(|event| (event.tag(), event.subagent_run_id().unwrap()));
    assert!(subagents.eq([("SUBAGENT_ERROR", "b"), ("SUBAGENT_ERROR", "a")]));
}

#[test]
fn a_message_keeps_its_owner_after_it_has_left_the_snapshots() {
    let snapshot = |ids: std::ops::Range<usize>| {
        Event::messages_snapshot(ids.map(|id| Message::user(format!("m{id}"), "Hello")))
    };
    // The last case displaces more ids than the verifier only lists.
    for later in [0..3, 0..1, 2..5, 10..20_000] {
        let mut verifier = Verifier::default();
        let snapshots = [snapshot(0..2), snapshot(later), snapshot(7..8)];
        for event in events("START").iter().chain(&snapshots) {
            verifier.verify(event).unwrap();
        }
        for id in ["m0", "m1", "m7"] {
            let claim = &events(&format!("TEXT_MESSAGE_START {id} @s"))[0];
            let error = verifier.clone().verify(claim).unwrap_err();
            let ErrorKind::Violation(Violation::WrongOwner { .. }) = error.kind() else {
                panic!("{error}");
            };
        }
        verifier
            .verify(&events("TEXT_MESSAGE_START m6 @s")[0])
            .unwrap();
    }
}

#[test]
fn an_id_counts_once_against_the_limit_however_often_snapshots_restate_it() {
    let mut verifier = Verifier::new(Limits::default().with_max_retained_bytes(1000));
    verifier.verify(&events("START")[0]).unwrap();
    for ids in [["a", "b"], ["b", "a"]].into_iter().cycle().take(20) {
        let messages = ids.map(|id| Message::user(id, "Hello"));
        verifier
            .verify(&Event::messages_snapshot(messages))
            .unwrap();
    }
}
