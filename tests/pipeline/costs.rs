//! Limits, and what a stream may cost below them.

use agui_wire::codec::Item;
use agui_wire::pipeline::{Pipeline, Thread, Verifier};
use agui_wire::{Diagnostics, Error, ErrorKind, Event, Json, Limit, Limits};
use serde_json::json;

use crate::patches::patch;
use crate::script::{events, new_thread, run};

#[track_caller]
fn limit_of<T: std::fmt::Debug>(outcome: Result<T, Error>) -> Limit {
    match outcome.unwrap_err().kind() {
        ErrorKind::LimitExceeded { limit, .. } => *limit,
        other => panic!("{other}"),
    }
}

fn small() -> Limits {
    Limits::default().with_max_retained_bytes(100_000)
}

#[test]
fn a_token_event_allocates_nothing() {
    for (opening, token) in [
        (
            "TEXT_MESSAGE_START m",
            Event::text_message_content("m", "a"),
        ),
        (
            "TOOL_CALL_START c f; TEXT_MESSAGE_CHUNK messageId=m @s",
            Event::tool_call_args("c", "a"),
        ),
        (
            "TEXT_MESSAGE_CHUNK messageId=m @s",
            agui_wire::event::TextMessageChunkEvent::new()
                .with_delta("a")
                .into(),
        ),
    ] {
        let (mut pipeline, mut diagnostics) =
            (Pipeline::default().with_repairs(), Diagnostics::new());
        for event in events(&format!("START; {opening}")) {
            pipeline
                .push(event.into(), &mut diagnostics, |_, _| Ok(()))
                .unwrap();
        }
        let mut verifier = pipeline.verifier().clone();
        let counted = allocation_counter::measure(|| {
            verifier.verify(&token).unwrap();
            pipeline
                .push(Item::Event(token.clone()), &mut diagnostics, |_, _| Ok(()))
                .unwrap();
        });
        assert_eq!(counted.count_total, 0, "{opening}");
    }
}

#[test]
fn a_change_copies_neither_the_state_nor_the_metadata_nor_the_activity() {
    let wide =
        serde_json::Value::from_iter((0..5_000).map(|key| (format!("k{key}"), json!([key]))));
    let mut thread = new_thread();
    let mut apply = |events: Vec<Event<'_>>| {
        let apply = || {
            events
                .iter()
                .for_each(|it| thread.apply(it, &mut Diagnostics::new()).unwrap())
        };
        allocation_counter::measure(apply).bytes_total
    };
    apply(events(&format!(
        r#"STATE_SNAPSHOT {{"a":{wide},"b":{{}}}}; ACTIVITY_SNAPSHOT a k {wide};
           TEXT_MESSAGE_START m metadata={wide}; TEXT_MESSAGE_CONTENT m a metadata={{"k0":0}}"#
    )));
    let bytes = apply(events(
        r#"STATE_DELTA [{"op":"move","from":"/a","path":"/b/a"},{"op":"remove","path":"/b/a/k0"}];
           STATE_DELTA [{"op":"remove","path":"/b"},{"op":"test","path":"","value":0}];
           ACTIVITY_DELTA a k [{"op":"remove","path":"/k1"}] metadata={"x":1}; TEXT_MESSAGE_END m metadata={"k1":0}"#,
    ));
    assert!(bytes < 10_000, "{bytes}");
}

#[test]
fn the_defaults_admit_100_000_open_messages() {
    let (mut verifier, mut thread) = (Verifier::default(), new_thread());
    verifier.verify(&Event::run_started("t", "r")).unwrap();
    for id in 0..100_000 {
        let start = Event::text_message_start(format!("{id:036}"));
        verifier.verify(&start).unwrap();
        thread.apply(&start, &mut Diagnostics::new()).unwrap();
    }
    assert_eq!(thread.messages().len(), 100_000);
}

#[test]
fn open_items_of_every_kind_are_bounded_and_can_still_be_closed() {
    for opener in [
        "TEXT_MESSAGE_START i#",
        "STEP_STARTED i#",
        "SUBAGENT_STARTED i# n",
        "TEXT_MESSAGE_CHUNK messageId=i# @s#",
    ] {
        for (limits, expected) in [
            (Limits::default().with_max_open_items(3), Limit::OpenItems),
            (small(), Limit::RetainedBytes),
        ] {
            let mut verifier = Verifier::new(limits);
            verifier.verify(&Event::run_started("t", "r")).unwrap();
            let open = |id: u32| verifier.verify(&events(&opener.replace('#', &id.to_string()))[0]);
            assert_eq!(
                limit_of((0..1_000).try_for_each(open)),
                expected,
                "{opener}"
            );
            for event in verifier.closing_events().iter().chain(&events("FINISH")) {
                verifier.verify(event).unwrap();
            }
        }
    }
}

#[test]
fn a_thread_refuses_to_grow_without_end() {
    let filler = "x".repeat(1_000);
    for growth in [
        "TEXT_MESSAGE_CONTENT m $",
        "TOOL_CALL_ARGS c $",
        "TOOL_CALL_RESULT t# c $",
        "ACTIVITY_SNAPSHOT a# $ {}",
        r#"TEXT_MESSAGE_END m metadata={"k#":"$"}"#,
        r#"STATE_DELTA [{"op":"add","path":"/$#","value":0}]"#,
        r#"ACTIVITY_DELTA a k [{"op":"add","path":"/k#","value":"$"}]"#,
    ] {
        assert_eq!(
            limit_of(repeat(&growth.replace('$', &filler))),
            Limit::RetainedBytes,
            "{growth}"
        );
    }
}

#[test]
fn what_is_replaced_or_removed_no_longer_counts() {
    let filler = "x".repeat(1_000);
    for churn in [
        "TOOL_CALL_RESULT t c $# @$",
        "REASONING_ENCRYPTED_VALUE message m $#",
        r#"ACTIVITY_SNAPSHOT a $# {"k":"$"}"#,
        r#"TEXT_MESSAGE_END m metadata={"k":"$#"}"#,
        r#"MESSAGES_SNAPSHOT [{"id":"m#","role":"user","content":"$"}]"#,
        r#"STATE_DELTA [{"op":"add","path":"/$#","value":["$"]},{"op":"move","from":"/$#","path":"/k"}]"#,
        r#"STATE_DELTA [{"op":"add","path":"/k#","value":"$"},{"op":"remove","path":"/none"}]"#,
    ] {
        assert_eq!(repeat(&churn.replace('$', &filler)), Ok(()), "{churn}");
    }
}

/// Applies `script` 300 times to a small thread, with the round's number for `#`.
fn repeat(script: &str) -> Result<(), Error> {
    let mut thread = Thread::new("t", small());
    let rounds = (0..300).flat_map(|round| events(&script.replace('#', &round.to_string())));
    let opening = events("TEXT_MESSAGE_START m; TOOL_CALL_START c f; ACTIVITY_SNAPSHOT a k {}");
    opening
        .into_iter()
        .chain(rounds)
        .try_for_each(|event| thread.apply(&event, &mut Diagnostics::new()))
}

#[test]
fn a_state_that_doubles_is_refused_and_left_as_it_was() {
    let mut thread = Thread::new("t", small());
    let doublings = (0..64).map(|key| json!({"op": "copy", "from": "", "path": format!("/{key}")}));
    assert_eq!(
        limit_of(patch(&mut thread, doublings.collect())),
        Limit::RetainedBytes
    );
    assert_eq!(thread.state().to_string(), "{}");
}

#[test]
fn a_state_may_nest_to_the_limit_and_no_further() {
    let wrap = json!([
        {"op": "add", "path": "/new", "value": {}},
        {"op": "move", "from": "/a", "path": "/new/a"},
        {"op": "move", "from": "/new", "path": "/a"},
    ]);
    for operations in [wrap, json!([{"op": "copy", "from": "", "path": "/a"}])] {
        let mut thread = new_thread();
        thread
            .set_state(r#"{"a":0}"#.parse::<Json>().unwrap())
            .unwrap();
        for _ in 1..Limits::default().max_depth() {
            patch(&mut thread, operations.clone()).unwrap();
        }
        assert_eq!(limit_of(patch(&mut thread, operations)), Limit::Depth);
        assert!(thread.next_input("r").is_ok());
    }
}

#[test]
fn moving_a_large_value_down_and_up_again_never_reaches_the_depth_limit() {
    let mut thread = new_thread();
    patch(
        &mut thread,
        json!([{"op": "add", "path": "", "value": {"a": vec![0; 200], "b": {}}}]),
    )
    .unwrap();
    let there_and_back = json!([{"op": "move", "from": "/a", "path": "/b/a"}, {"op": "move", "from": "/b/a", "path": "/a"}]);
    for _ in 0..300 {
        assert_eq!(
            patch(&mut thread, there_and_back.clone())
                .unwrap()
                .warnings(),
            []
        );
    }
}

/// Applies `operations` to `state` again and again, within a small limit.
fn churn(state: serde_json::Value, operations: serde_json::Value) -> (Thread, Result<(), Error>) {
    let mut thread = Thread::new("t", Limits::default().with_max_retained_bytes(1 << 20));
    patch(
        &mut thread,
        json!([{"op": "add", "path": "", "value": state}]),
    )
    .unwrap();
    let outcome = (0..200).try_for_each(|_| patch(&mut thread, operations.clone()).map(drop));
    (thread, outcome)
}

#[test]
fn copying_a_large_value_without_end_is_refused_whether_or_not_the_patch_applies() {
    let copy = json!({"op": "copy", "from": "/a", "path": "/b"});
    let fail = json!({"op": "remove", "path": "/none"});
    for operations in [json!([copy]), json!([copy, fail])] {
        let (_, outcome) = churn(json!({"a": "x".repeat(300_000)}), operations.clone());
        let text = outcome.clone().unwrap_err().to_string();
        assert!(text.contains("/delta/0") && text.contains("copy"), "{text}");
        assert_eq!(limit_of(outcome), Limit::RetainedBytes);
        assert_eq!(
            churn(json!({"a": "x".repeat(50_000)}), operations).1,
            Ok(())
        );
    }
}

#[test]
fn other_events_pay_for_an_occasional_large_copy() {
    let copy = json!([{"op": "copy", "from": "/a", "path": "/b"}]);
    let (mut thread, _) = churn(json!({"a": "x".repeat(300_000)}), json!([]));
    let others = events(&"CUSTOM n 1;".repeat(50));
    for _ in 0..50 {
        patch(&mut thread, copy.clone()).unwrap();
        for event in &others {
            thread.apply(event, &mut Diagnostics::new()).unwrap();
        }
    }
}

#[test]
fn the_ends_of_a_huge_array_can_change_without_end_and_its_middle_cannot() {
    let mut thread = Thread::new("t", Limits::default().with_max_retained_bytes(32 << 20));
    thread.set_state(vec![Json::Null; 500_000]).unwrap();
    let mut churn_at = |index: usize| {
        let delta = events(&format!(
            r#"STATE_DELTA [{{"op":"add","path":"/{index}","value":0}},{{"op":"remove","path":"/{index}"}}]"#
        ));
        (0..500).try_for_each(|_| thread.apply(&delta[0], &mut Diagnostics::new()))
    };
    assert_eq!((churn_at(0), churn_at(500_000)), (Ok(()), Ok(())));
    assert_eq!(limit_of(churn_at(250_000)), Limit::RetainedBytes);
}

#[test]
fn patches_that_keep_shifting_a_long_array_are_refused_long_before_their_cost_is_quadratic() {
    for operation in [
        r#"{"op":"remove","path":"/10000"}"#,
        r#"{"op":"add","path":"/10000","value":0}"#,
        r#"{"op":"move","from":"/10000","path":"/-"}"#,
        r#"{"op":"move","from":"/0","path":"/10000"}"#,
    ] {
        let mut thread = Thread::new("t", Limits::default().with_max_retained_bytes(4 << 20));
        thread.set_state(vec![Json::Null; 40_000]).unwrap();
        let delta = events(&format!("STATE_DELTA [{operation}]"));
        let mut apply = |_| thread.apply(&delta[0], &mut Diagnostics::new());
        assert_eq!((0..1_000).try_for_each(&mut apply), Ok(()), "{operation}");
        let outcome = (0..2_000).try_for_each(apply);
        assert_eq!(limit_of(outcome), Limit::RetainedBytes, "{operation}");
    }
}

#[test]
fn streamed_text_fills_the_limit_and_takes_little_more_on_the_way() {
    const LIMIT: usize = 4 << 20;
    let delta = "x".repeat(4_000);
    for (start, more) in [
        ("TEXT_MESSAGE_START i#", "TEXT_MESSAGE_CONTENT i# $"),
        (
            "TEXT_MESSAGE_START i# role=user",
            "TEXT_MESSAGE_CONTENT i# $",
        ),
        (
            "REASONING_MESSAGE_START i#",
            "REASONING_MESSAGE_CONTENT i# $",
        ),
        ("TOOL_CALL_START i# f", "TOOL_CALL_ARGS i# $"),
    ] {
        for texts in [1, 30] {
            let each = |script: &str| {
                let scripts = (0..texts).map(|id| script.replace('#', &id.to_string()));
                events(&Vec::from_iter(scripts).join(";").replace('$', &delta))
            };
            let (starts, deltas) = (each(start), each(more));
            let mut thread = Thread::new("t", Limits::default().with_max_retained_bytes(LIMIT));
            let mut applied = 0;
            let counted = allocation_counter::measure(|| {
                let outcome = starts
                    .iter()
                    .chain(deltas.iter().cycle())
                    .try_for_each(|it| {
                        applied += 1;
                        thread.apply(it, &mut Diagnostics::new())
                    });
                assert_eq!(limit_of(outcome), Limit::RetainedBytes);
            });
            assert!(applied * delta.len() > LIMIT * 98 / 100, "{start}");
            let most = counted.bytes_max as usize;
            assert!(most <= LIMIT * 3 / 2, "{start}, {texts}: {most}");
        }
    }
}

#[test]
fn snapshots_that_keep_replacing_the_messages_leave_nothing_behind() {
    let mut thread = new_thread();
    let mut apply = |script: &str| {
        for event in events(script) {
            thread.apply(&event, &mut Diagnostics::new()).unwrap();
        }
    };
    apply("ACTIVITY_SNAPSHOT a k {}");
    let counted = allocation_counter::measure(|| {
        for round in 0..2_000 {
            apply(&format!(
                r#"MESSAGES_SNAPSHOT [{{"id":"m","role":"user","content":""}},{{"id":"m{round}","role":"user","content":""}}];
                   ACTIVITY_SNAPSHOT m k {{}}"#
            ));
        }
    });
    assert!(counted.bytes_current < 10_000, "{}", counted.bytes_current);
    let ids = thread.messages().map(|it| it.id());
    assert_eq!(Vec::from_iter(ids), ["a", "m", "m1999"]);
}

#[test]
fn a_copy_of_an_emptied_object_is_small() {
    let keys = || (0..2_000).map(|key| format!("k{key}"));
    let mut thread = new_thread();
    let wide = serde_json::Value::from_iter(keys().map(|key| (key, 0)));
    let state = json!([{"op": "add", "path": "", "value": {"a": wide, "b": []}}]);
    patch(&mut thread, state).unwrap();
    let removals = keys().map(|key| json!({"op": "remove", "path": format!("/a/{key}")}));
    let copies = vec![json!({"op": "copy", "from": "/a", "path": "/b/-"}); 200];
    let operations = serde_json::Value::from_iter(removals.chain(copies));
    let counted = allocation_counter::measure(|| drop(patch(&mut thread, operations).unwrap()));
    assert!(counted.bytes_max < 4 << 20, "{}", counted.bytes_max);
}

#[test]
fn an_array_gives_back_the_room_of_what_was_removed_or_undone() {
    let pushes = |round| vec![json!({"op": "add", "path": format!("/{round}/-"), "value": 0}); 500];
    let pops = |round| vec![json!({"op": "remove", "path": format!("/{round}/0")}); 500];
    for rolls_back in [false, true] {
        let mut thread = new_thread();
        let counted = allocation_counter::measure(|| {
            for round in 0..10 {
                let array = json!([{"op": "add", "path": format!("/{round}"), "value": []}]);
                patch(&mut thread, array).unwrap();
                let rest = match rolls_back {
                    true => vec![json!({"op": "remove", "path": "/none"})],
                    false => pops(round),
                };
                patch(&mut thread, json!([pushes(round), rest].concat())).unwrap();
            }
        });
        assert!(counted.bytes_current < 10_000, "{}", counted.bytes_current);
    }
}

#[test]
fn metadata_counts_as_it_is_stored_and_not_as_its_shorter_json() {
    let zeros = json!({"k": vec![0; 12_000]});
    let call = json!({"id": "c", "type": "function", "function": {"name": "f", "arguments": ""}, "metadata": zeros});
    for message in [
        json!({"id": "m", "role": "user", "content": "", "metadata": zeros}),
        json!({"id": "m", "role": "user", "content": [{"type": "text", "text": "", "metadata": zeros}]}),
        json!({"id": "m", "role": "assistant", "toolCalls": [call]}),
    ] {
        let snapshot = &events(&format!("MESSAGES_SNAPSHOT [{message}]"))[0];
        let outcome = Thread::new("t", small()).apply(snapshot, &mut Diagnostics::new());
        assert_eq!(limit_of(outcome), Limit::RetainedBytes);
    }
}

#[test]
fn metadata_is_weighed_as_a_tree_only_for_an_event_that_merges_into_it() {
    let large = json!({"k": vec![json!([]); 3_000]});
    let text = ["TEXT_MESSAGE_START m", "REASONING_MESSAGE_END m"];
    let activity = [
        "ACTIVITY_SNAPSHOT m k {} replace=false",
        "ACTIVITY_DELTA m k []",
    ];
    for (own, others) in [(text, activity), (activity, text)] {
        let mut thread = Thread::new("t", small());
        let mut apply = |script| thread.apply(&events(script)[0], &mut Diagnostics::new());
        let opening = format!("{} metadata={large}", own[0]);
        let [own, others] =
            [own, others].map(|it| it.map(|it| it.to_owned() + r#" metadata={"b":1}"#));
        apply(&opening).unwrap();
        for script in &others {
            assert_eq!(apply(script), Ok(()), "{script}");
        }
        for script in &own {
            assert_eq!(limit_of(apply(script)), Limit::RetainedBytes, "{script}");
        }
    }
}

#[test]
fn closing_events_repeat_a_long_tag_only_for_a_step() {
    let tag = "s".repeat(60_000);
    let calls = (0..100).map(|id| format!("TOOL_CALL_START c{id} f parentMessageId=m"));
    let calls = Vec::from_iter(calls).join(";");
    let script = format!("START; STEP_STARTED p @{tag}; TEXT_MESSAGE_START m @{tag}; {calls}");
    let mut verifier = Verifier::default();
    (events(&script).iter()).for_each(|event| verifier.verify(event).unwrap());
    let closing = verifier.closing_events();
    let bytes: usize = closing.iter().map(Event::encoded_len).sum();
    assert!(bytes < 2 * tag.len(), "{bytes}");
    for event in closing.iter().chain(&events("FINISH")) {
        verifier.verify(event).unwrap();
    }
}

#[test]
fn refusing_the_end_of_a_run_does_not_end_its_chunked_items_first() {
    let chunks = (0..1_000).map(|id| format!("TEXT_MESSAGE_CHUNK messageId=m{id} @s{id}"));
    let script = format!(
        "START; STEP_STARTED p; {}",
        Vec::from_iter(chunks).join(";")
    );
    let mut verifier = Verifier::default();
    (events(&script).iter()).for_each(|event| verifier.verify(event).unwrap());
    let finish = Event::run_finished("t", "r");
    let counted = allocation_counter::measure(|| drop(verifier.verify(&finish).unwrap_err()));
    assert!(counted.bytes_total < 2_000, "{}", counted.bytes_total);
}

#[test]
fn a_huge_id_is_accepted_where_it_is_stated_and_not_where_it_is_implied() {
    for (opening, stated, implied) in [
        (
            "TEXT_MESSAGE_CHUNK messageId=$",
            "TEXT_MESSAGE_CHUNK messageId=$",
            "TEXT_MESSAGE_CHUNK delta=a",
        ),
        (
            "TEXT_MESSAGE_CHUNK messageId=m @$",
            "TEXT_MESSAGE_CHUNK @$",
            "TEXT_MESSAGE_CHUNK messageId=m",
        ),
        (
            "TEXT_MESSAGE_START m @$",
            "TOOL_CALL_START c f parentMessageId=m @$",
            "TOOL_CALL_START d f parentMessageId=m",
        ),
    ] {
        for (len, is_accepted) in [(65_536, true), (65_537, false)] {
            let script = format!("START; {opening}; {stated}; {implied}");
            let mut verifier = Verifier::default();
            let events = events(&script.replace('$', &"x".repeat(len)));
            let verdicts = events.iter().map(|event| verifier.verify(event).is_ok());
            assert!(verdicts.eq([true, true, true, is_accepted]), "{implied}");
        }
    }
}

#[test]
fn a_chunked_item_with_a_huge_id_is_ended_like_any_other() {
    let script =
        "START; TEXT_MESSAGE_CHUNK messageId=$; TEXT_MESSAGE_END n; TEXT_MESSAGE_CONTENT $ a;
        TEXT_MESSAGE_CHUNK messageId=$; CUSTOM n 1; TEXT_MESSAGE_START $; TEXT_MESSAGE_END $;
        TOOL_CALL_CHUNK toolCallId=$ toolCallName=f; TOOL_CALL_ARGS $ a; TOOL_CALL_START $ f";
    for len in [1, 65_537] {
        let mut verifier = Verifier::default();
        let events = events(&script.replace('$', &"x".repeat(len)));
        let refused = (0..events.len()).filter(|&index| verifier.verify(&events[index]).is_err());
        assert_eq!(Vec::from_iter(refused), [2, 3, 9], "{len}");
    }
}

#[test]
fn calls_that_share_an_id_do_not_multiply_its_checkpoint() {
    let call = json!({"id": "c", "type": "function", "function": {"name": "f", "arguments": ""}});
    let message = json!({"id": "m", "role": "assistant", "toolCalls": [call, call, call]});
    let consumed = run(&format!(
        r#"MESSAGES_SNAPSHOT [{message}];
           ACTIVITY_SNAPSHOT c:progress agui-wire.tool-progress {{"checkpoint":1}}"#
    ));
    let input = consumed.thread.next_input("r2").unwrap();
    assert_eq!(agui_wire::contract::checkpoints(&input).len(), 1);
}

#[test]
fn a_value_too_heavy_for_the_thread_never_becomes_a_tree() {
    let heavy = json!({"k": vec![[[[0]]]; 5_000]});
    let activity = json!({"id": "a", "role": "activity", "activityType": "k", "content": heavy});
    let tagged = json!({"id": "m", "role": "assistant", "metadata": heavy});
    let input = json!({"threadId": "t", "runId": "r", "messages": [activity]});
    let delta =
        |op| json!({"type": "STATE_DELTA", "delta": [{"op": op, "path": "", "value": heavy}]});
    let event = |json| serde_json::from_value::<Event<'static>>(json).unwrap();
    let mut thread = Thread::new("t", Limits::default().with_max_retained_bytes(1_000_000));
    let history = event(json!({"type": "MESSAGES_SNAPSHOT", "messages": [tagged]}));
    thread.apply(&history, &mut Diagnostics::new()).unwrap();

    let mut apply = |json| {
        let (event, mut outcome) = (event(json), Ok(()));
        let counted = allocation_counter::measure(|| {
            outcome = thread.apply(&event, &mut Diagnostics::new());
        });
        assert!(
            counted.bytes_total < 10_000,
            "{}: {counted:?}",
            event.kind()
        );
        outcome
    };
    for json in [
        json!({"type": "STATE_SNAPSHOT", "snapshot": heavy}),
        delta("add"),
        delta("replace"),
        json!({"type": "ACTIVITY_SNAPSHOT", "messageId": "a", "activityType": "k", "content": heavy}),
        json!({"type": "MESSAGES_SNAPSHOT", "messages": [activity]}),
        json!({"type": "RUN_STARTED", "threadId": "t", "runId": "r", "input": input}),
        json!({"type": "TEXT_MESSAGE_END", "messageId": "m", "metadata": {"other": 1}}),
    ] {
        assert_eq!(limit_of(apply(json)), Limit::RetainedBytes);
    }
    apply(delta("test")).unwrap();
}

#[test]
fn the_digits_of_a_long_integer_count_against_the_limit() {
    let apply =
        |thread: &mut Thread, event: Event<'_>| thread.apply(&event, &mut Diagnostics::new());
    let snapshot = |digits: usize| {
        let state = format!(r#"{{"a":{}}}"#, "7".repeat(digits));
        Event::state_snapshot(state.parse::<agui_wire::Value>().unwrap())
    };
    let mut thread = Thread::new("t", small());
    assert_eq!(
        limit_of(apply(&mut thread, snapshot(100_000))),
        Limit::RetainedBytes
    );

    let mut thread = Thread::new("t", small());
    apply(&mut thread, snapshot(60_000)).unwrap();
    let copy = r#"{"type":"STATE_DELTA","delta":[{"op":"copy","from":"/a","path":"/b"}]}"#;
    let copied = apply(&mut thread, Event::from_json(copy).unwrap());
    assert_eq!(limit_of(copied), Limit::RetainedBytes);
}

#[test]
fn the_largest_double_still_equals_its_digits() {
    let digits: Json = format!("{:.0}", f64::MIN).parse().unwrap();
    assert_eq!(digits, format!("{:e}", f64::MIN).parse::<Json>().unwrap());
}
