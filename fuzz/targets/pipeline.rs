//! Streams of valid events in any order, with few ids so that they often meet.

#![no_main]

use std::time::SystemTime;

use agui_wire::codec::{Document, Format};
use agui_wire::event::{ResumeEntry, ResumeEntryStatus};
use agui_wire::pipeline::{Pipeline, Thread, Verifier, accept_input};
use agui_wire::{Diagnostics, Event, Limits};
use agui_wire_fuzz::consume;
use agui_wire_fuzz::stream::write;
use libfuzzer_sys::arbitrary::Unstructured;

/// Each `$` and its letter becomes one of that letter's [`choices`].
const EVENTS: &[&str] = &[
    r#""RUN_STARTED","threadId":"t","runId":"r""#,
    r#""RUN_STARTED","threadId":"t","runId":"r","input":{"threadId":"t","runId":"r","messages":[$m]}"#,
    r#""RUN_FINISHED","threadId":"t","runId":"r"$f"#,
    r#""RUN_ERROR","message":"e""#,
    r#""MESSAGES_SNAPSHOT","messages":[$l]"#,
    r#""TEXT_MESSAGE_START","messageId":$i,"role":"assistant"$t"#,
    r#""TEXT_MESSAGE_START","messageId":$i,"role":"user"$t"#,
    r#""TEXT_MESSAGE_CONTENT","messageId":$i,"delta":"a"$t"#,
    r#""TEXT_MESSAGE_END","messageId":$i$t"#,
    r#""TEXT_MESSAGE_CHUNK","messageId":$i$d$t"#,
    r#""TEXT_MESSAGE_CHUNK"$d$t"#,
    r#""TOOL_CALL_START","toolCallId":$i,"toolCallName":"f"$t"#,
    r#""TOOL_CALL_START","toolCallId":$i,"toolCallName":"f","parentMessageId":$i$t"#,
    r#""TOOL_CALL_ARGS","toolCallId":$i,"delta":"a"$t"#,
    r#""TOOL_CALL_END","toolCallId":$i$t"#,
    r#""TOOL_CALL_CHUNK","toolCallId":$i,"toolCallName":"f"$d$t"#,
    r#""TOOL_CALL_CHUNK","toolCallId":$i,"parentMessageId":$i$d$t"#,
    r#""TOOL_CALL_CHUNK"$d$t"#,
    r#""TOOL_CALL_RESULT","messageId":$i,"toolCallId":$i,"content":"x"$t"#,
    r#""REASONING_START","messageId":$i$t"#,
    r#""REASONING_END","messageId":$i$t"#,
    r#""REASONING_MESSAGE_START","messageId":$i,"role":"reasoning"$t"#,
    r#""REASONING_MESSAGE_CONTENT","messageId":$i,"delta":"a"$t"#,
    r#""REASONING_MESSAGE_END","messageId":$i$t"#,
    r#""REASONING_MESSAGE_CHUNK","messageId":$i$d$t"#,
    r#""REASONING_MESSAGE_CHUNK"$d$t"#,
    r#""REASONING_ENCRYPTED_VALUE","subtype":"message","entityId":$i,"encryptedValue":"v"$t"#,
    r#""REASONING_ENCRYPTED_VALUE","subtype":"tool-call","entityId":$i,"encryptedValue":"v"$t"#,
    r#""STEP_STARTED","stepName":$i$t"#,
    r#""STEP_FINISHED","stepName":$i$t"#,
    r#""SUBAGENT_STARTED","subagentRunId":$i,"name":"n""#,
    r#""SUBAGENT_STARTED","subagentRunId":$i,"name":"n","parentSubagentRunId":$i"#,
    r#""SUBAGENT_FINISHED","subagentRunId":$i"#,
    r#""SUBAGENT_ERROR","subagentRunId":$i,"message":"e""#,
    r#""ACTIVITY_SNAPSHOT","messageId":$i,"activityType":"k","content":{"a":$v}$t"#,
    r#""ACTIVITY_SNAPSHOT","messageId":$i,"activityType":"k","content":{},"replace":false$t"#,
    r#""ACTIVITY_DELTA","messageId":$i,"activityType":"k","patch":[$o]$t"#,
    r#""STATE_SNAPSHOT","snapshot":$v$t"#,
    r#""STATE_DELTA","delta":[$o]$t"#,
    r#""RAW","event":1$t"#,
];

/// The first of each ends the expansion, as it is chosen once the input runs out.
fn choices(letter: char) -> &'static [&'static str] {
    match letter {
        'i' => &[r#""1""#, r#""2""#, r#""3""#],
        'd' => &["", r#","delta":"a""#],
        't' => &["", "", r#","subagentRunId":$i"#, r#","metadata":{$i:$v}"#],
        'f' => &[
            "",
            r#","outcome":{"type":"cancelled"}"#,
            r#","outcome":{"type":"success","pendingToolCallIds":[$i]}"#,
            r#","outcome":{"type":"interrupt","interrupts":[{"id":$i,"reason":"x","toolCallId":$i}]}"#,
        ],
        'l' => &["", "$m"],
        'm' => &[
            r#"{"id":$i,"role":"user","content":"x"$t}"#,
            r#"{"id":$i,"role":"assistant","toolCalls":[{"id":$i,"type":"function","function":{"name":"f","arguments":""}}]$t}"#,
            r#"{"id":$i,"role":"tool","toolCallId":$i,"content":"x"$t}"#,
            r#"{"id":$i,"role":"reasoning","content":"x"$t}"#,
            r#"{"id":$i,"role":"activity","activityType":"k","content":{}$t}"#,
            "$m,$m",
        ],
        'v' => &["0", "null", "{}", "[]", "[$v,$v]", r#"{"a":$v,"b":$v}"#],
        'p' => &["/a", "/b", "/0", "/1", "/-", "$p$p"],
        _ => &[
            r#"{"op":"add","path":"$p","value":$v}"#,
            r#"{"op":"replace","path":"$p","value":$v}"#,
            r#"{"op":"test","path":"$p","value":$v}"#,
            r#"{"op":"remove","path":"$p"}"#,
            r#"{"op":"move","from":"$p","path":"$p"}"#,
            r#"{"op":"copy","from":"$p","path":"$p"}"#,
            "$o,$o",
        ],
    }
}

/// Keeps values and paths far below the limit on depth.
const MAX_NESTING: usize = 5;

fn expand(template: &str, nesting: usize, dice: &mut Unstructured<'_>) -> String {
    let mut parts = template.split('$');
    let mut text = parts.next().unwrap().to_owned();
    for part in parts {
        let choices = choices(part.chars().next().unwrap());
        let choice = match nesting < MAX_NESTING {
            true => dice.choose(choices).unwrap(),
            false => choices[0],
        };
        text += &expand(choice, nesting + 1, dice);
        text += &part[1..];
    }
    text
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (mut dice, mut verifier) = (Unstructured::new(input), Verifier::default());
    let mut events = vec![Event::run_started("t", "r")];
    verifier.verify(&events[0]).unwrap();
    while !dice.is_empty() {
        let template = dice.choose(EVENTS).unwrap();
        let json = format!(r#"{{"type":{}}}"#, expand(template, 0, &mut dice));
        let event = Event::from_json(&json).unwrap().into_owned();
        // If a refused event left a trace, the stream without it would be judged otherwise below.
        if verifier.verify(&event).is_ok() {
            events.push(event);
        }
    }
    events.extend(verifier.closing_events());
    let finish = Event::run_finished("t", "r");
    events.extend(verifier.is_run_open().then_some(finish));
    check_sound_stream(&events);
});

fn check_sound_stream(events: &[Event<'_>]) {
    let run = |format, events: &[Event<'_>], limits| {
        consume(
            Pipeline::new(limits),
            limits,
            format,
            &write(format, events),
        )
    };
    let first = run(Format::Frames, events, Limits::default());
    assert!(first.verdict.is_ok(), "{:?}", first.verdict);
    assert_eq!(serde_json::Value::from(first.thread.state()), state(events));
    check_next_input(&first.thread);

    // Expansion is sound and final, and the binding makes no difference.
    let second = run(Format::Sse, &first.events, Limits::default());
    assert_eq!(second.verdict, first.verdict);
    assert_eq!(second.events, first.events);
    assert!(second.thread.messages().eq(first.thread.messages()));

    let tight = Limits::default().with_max_open_items(2);
    let third = run(Format::Frames, events, tight.with_max_retained_bytes(3000));
    assert!(first.events.starts_with(&third.events));
}

/// The state according to the json-patch crate.
fn state(events: &[Event<'_>]) -> serde_json::Value {
    let mut state = serde_json::json!({});
    for event in events {
        match event {
            Event::StateSnapshot(event) => state = (&event.snapshot).into(),
            Event::StateDelta(event) => {
                let patch = serde_json::to_value(&event.delta).unwrap();
                let patch: json_patch::Patch = serde_json::from_value(patch).unwrap();
                let mut copy = state.clone();
                if json_patch::patch_unsafe(&mut copy, &patch).is_ok() {
                    state = copy;
                }
            }
            _ => {}
        }
    }
    state
}

/// A server accepts whatever input the thread builds.
fn check_next_input(thread: &Thread) {
    let cancel = |id: &str| ResumeEntry::new(id.to_owned(), ResumeEntryStatus::Cancelled);
    let entries = thread.interrupts().iter().map(|open| cancel(&open.id));
    if let Ok(input) = thread.resume_input("r2", entries, SystemTime::UNIX_EPOCH) {
        let mut diagnostics = Diagnostics::new();
        accept_input(
            input.to_json().as_bytes(),
            &Limits::default(),
            &mut diagnostics,
        )
        .unwrap();
        assert_eq!(diagnostics.warnings(), []);
    }
}
