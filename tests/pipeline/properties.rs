//! Laws that hold for any stream.

use agui_wire::Event;
use agui_wire::codec::Format;
use agui_wire::pipeline::{Pipeline, Verifier};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::script::{consume_bytes, events, new_thread};
use crate::support::generate::seeded;
use crate::support::stream::write;

/// `#` is one of two ids, so that events often meet, and `@` may become a tag.
const TEMPLATES: [&str; 30] = [
    "START",
    "FINISH",
    "MESSAGES_SNAPSHOT []",
    r#"MESSAGES_SNAPSHOT [{"id":"m#","role":"user","content":"x","subagentRunId":"s#"}]"#,
    "TEXT_MESSAGE_START m# @",
    r#"TEXT_MESSAGE_CONTENT m# a metadata={"k#":1} @"#,
    "TEXT_MESSAGE_END m# @",
    "TEXT_MESSAGE_CHUNK messageId=m# delta=a @",
    "TEXT_MESSAGE_CHUNK delta=b @",
    "TOOL_CALL_START c# f parentMessageId=m# @",
    "TOOL_CALL_ARGS c# a @",
    "TOOL_CALL_END c# @",
    "TOOL_CALL_CHUNK toolCallId=c# toolCallName=f @",
    "TOOL_CALL_CHUNK delta=a @",
    "TOOL_CALL_RESULT m# c# x @",
    "REASONING_START m# @",
    "REASONING_END m# @",
    "REASONING_MESSAGE_START m# @",
    "REASONING_MESSAGE_END m# @",
    "REASONING_MESSAGE_CHUNK messageId=m# delta=a @",
    "REASONING_ENCRYPTED_VALUE message m# v @",
    "STEP_STARTED p# @",
    "STEP_FINISHED p# @",
    "SUBAGENT_STARTED s# n",
    "SUBAGENT_FINISHED s#",
    "ACTIVITY_SNAPSHOT m# k {} @",
    r#"ACTIVITY_DELTA m# k [{"op":"add","path":"/k#","value":1}] @"#,
    r#"STATE_DELTA [{"op":"add","path":"/k#","value":1}] @"#,
    r#"STATE_DELTA [{"op":"remove","path":"/k#"}]"#,
    "RAW 1 @",
];

fn stream() -> impl Strategy<Value = Vec<Event<'static>>> {
    let event = (
        select(&TEMPLATES[..]),
        select(&["1", "2"][..]),
        select(&["", "", "@s1", "@s2"][..]),
    );
    let text = event.prop_map(|(template, id, tag)| template.replace('#', id).replace('@', tag));
    vec(text, 0..60).prop_map(|texts| events(&format!("START; {}", texts.join(";"))))
}

/// The events that one verifier accepts when it is shown them all, and that verifier.
fn accepted(events: &[Event<'static>]) -> (Vec<Event<'static>>, Verifier) {
    let mut verifier = Verifier::default();
    let accepted = events.iter().filter(|event| verifier.verify(event).is_ok());
    (accepted.cloned().collect(), verifier)
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn sse_and_protobuf_give_one_verdict(events in stream(), sound in 0..60_usize) {
        let (start, rest) = events.split_at(sound.min(events.len()));
        let events = [&accepted(start).0, &rest[..rest.len().min(2)], &[Event::run_error("end")]].concat();
        let [sse, frames] = [Format::Sse, Format::Frames].map(|format| {
            let it = consume_bytes(Pipeline::default(), new_thread(), format, &write(format, &events));
            let warnings = Vec::from_iter(it.warnings.iter().map(|it| (it.kind().clone(), it.count())));
            let verdict = it.verdict.clone().map_err(|error| (error.kind().clone(), error.position().event()));
            (it.messages(), it.state(), it.events, warnings, verdict)
        });
        prop_assert_eq!(sse, frames);
    }

    #[test]
    fn a_refused_event_changes_nothing(events in stream()) {
        let (mut shown_all, mut shown_sound) = (Verifier::default(), Verifier::default());
        for event in &events {
            let expected = shown_sound.clone().verify(event).map_err(|error| error.kind().clone());
            prop_assert_eq!(&shown_all.verify(event).map_err(|error| error.kind().clone()), &expected);
            if expected.is_ok() {
                shown_sound.verify(event).unwrap();
            }
        }
        prop_assert_eq!(shown_all.closing_events(), shown_sound.closing_events());
    }

    #[test]
    fn any_open_run_can_be_closed_and_its_expansion_is_sound(events in stream()) {
        let (mut events, verifier) = accepted(&events);
        events.extend(verifier.closing_events());
        events.extend(verifier.is_run_open().then(|| Event::run_finished("t", "r")));
        let consume = |events| consume_bytes(Pipeline::default(), new_thread(), Format::Frames, &write(Format::Frames, events));
        let first = consume(&events);
        prop_assert!(first.verdict.is_ok(), "{:?}", first.verdict);
        let second = consume(&first.events);
        prop_assert_eq!((&second.verdict, &second.events), (&first.verdict, &first.events));
    }
}
