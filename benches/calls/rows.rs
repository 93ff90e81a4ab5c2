//! Each call, and what an application would call in its place. Both are checked before they are timed.

use std::hint::black_box;

use agui_wire::codec::Document;
use agui_wire::event::{RunAgentInput, StateSnapshotEvent, Timestamp};
use agui_wire::{Event, Json, Value, pb};
use prost::Message;
use serde_json::json;

use crate::kit::input::Input;
use crate::kit::{Case, Operation, Pass, ours, stock};
use crate::types::{Snapshot, State, Token};

pub struct Row<'a> {
    pub call: String,
    pub against: &'static str,
    /// How many events or requests one pass handles.
    pub items: usize,
    pub ours: Pass<'a>,
    pub theirs: Pass<'a>,
}

/// The inputs of every row.
pub struct Inputs {
    pub tokens: Input,
    pub agent: Input,
    pub state: Input,
}

pub fn rows(inputs: &Inputs) -> Vec<Row<'_>> {
    let mut rows = Vec::from(state_rows(&inputs.state));
    rows.extend(token_rows(&inputs.tokens));
    rows.push(request_row(inputs));
    for (operation, name) in [
        (Operation::FrameToJson, "Frame to JSON"),
        (Operation::JsonToFrame, "JSON to frame"),
    ] {
        for input in [&inputs.tokens, &inputs.agent, &inputs.state] {
            let prepare = |cases: &[Case]| {
                let case = cases.iter().find(|case| case.operation == operation);
                (case.unwrap().prepare)(input)
            };
            rows.push(Row {
                call: format!("{name}, {}", input.name),
                against: stock::NAME,
                items: input.messages().len(),
                ours: prepare(&ours::CASES),
                theirs: prepare(&stock::CASES),
            });
        }
    }
    rows
}

fn state_rows(input: &Input) -> [Row<'_>; 3] {
    let (messages, lines) = events_of(input, "STATE_SNAPSHOT");
    let to_struct = |message: &&[u8]| snapshot_of(message).to_serde::<State>().unwrap();
    let to_tree = |message: &&[u8]| Json::from(&snapshot_of(message));
    let to_frame = |it: &Snapshot| {
        let event = StateSnapshotEvent::new(Value::from_serde(&it.snapshot).unwrap());
        let event = Event::from(event.with_timestamp(Timestamp::new(it.timestamp).unwrap()));
        let mut frame = Vec::new();
        event.encode_frame(&mut frame).unwrap();
        frame
    };
    let snapshots = || Vec::from_iter(lines.iter().map(from_str::<Snapshot>));
    for ((message, line), typed) in messages.iter().zip(&lines).zip(snapshots()) {
        assert_eq!(to_struct(message), typed.snapshot);
        let tree = line.parse::<Json>().unwrap();
        assert_eq!(Some(&to_tree(message)), tree.get("snapshot"));
        let text = serde_json::to_string(&typed).unwrap();
        let expected = Event::from_json(&text).unwrap().encode_to_vec();
        assert_eq!(to_frame(&typed)[4..], expected);
    }
    [
        row(
            "State frame to a struct",
            "`serde_json::from_str`",
            (messages.clone(), to_struct),
            (lines.clone(), from_str::<Snapshot>),
        ),
        row(
            "Struct to a state frame",
            "`serde_json::to_vec`",
            (snapshots(), to_frame),
            (snapshots(), to_vec),
        ),
        row(
            "State frame to a `Json` tree",
            "`serde_json::Value`",
            (messages, to_tree),
            (lines.clone(), from_str::<serde_json::Value>),
        ),
    ]
}

fn token_rows(input: &Input) -> [Row<'_>; 3] {
    let (messages, lines) = events_of(input, "TEXT_MESSAGE_CONTENT");
    let to_owned = |message: &&[u8]| Event::decode(message).unwrap().into_owned();
    let to_prost = |message: &&[u8]| pb::Event::decode(*message).unwrap();
    let events = Vec::from_iter(messages.iter().map(to_owned));
    let tokens = Vec::from_iter(lines.iter().map(from_str::<Token>));
    for (index, event) in events.iter().enumerate() {
        assert_eq!(to_prost(&messages[index]), event.into());
        assert_eq!(&from_str::<Event<'_>>(&lines[index]), event);
        assert_eq!(to_vec(event), to_vec(&tokens[index]));
    }
    [
        row(
            "Token frame to an owned `Event`",
            "prost",
            (messages.clone(), to_owned),
            (messages, to_prost),
        ),
        row(
            "`from_str::<Event>`, a token",
            "a derived struct",
            (lines.clone(), from_str::<Event<'_>>),
            (lines, from_str::<Token>),
        ),
        row(
            "`to_vec(&event)`, a token",
            "a derived struct",
            (events, to_vec),
            (tokens, to_vec),
        ),
    ]
}

/// A request with 200 messages of 60 tokens, and the first snapshot as its state.
fn request_row(inputs: &Inputs) -> Row<'_> {
    let (_, tokens) = events_of(&inputs.tokens, "TEXT_MESSAGE_CONTENT");
    let (snapshots, _) = events_of(&inputs.state, "STATE_SNAPSHOT");
    let messages = tokens.chunks(60).cycle().take(200).enumerate();
    let messages = Vec::from_iter(messages.map(|(index, tokens)| {
        let content = String::from_iter(tokens.iter().map(|it| from_str::<Token>(it).delta));
        let role = ["user", "assistant"][index % 2];
        json!({"id": format!("message-{index:028}"), "role": role, "content": content})
    }));
    let (messages, state) = (json!(messages), snapshot_of(snapshots[0]));
    let text = format!(r#"{{"threadId":"t","runId":"r","messages":{messages},"state":{state}}}"#);
    let expected = RunAgentInput::from_json(&text).unwrap();
    assert_eq!(from_str::<RunAgentInput<'_>>(&&*text), expected);
    row(
        "`from_str::<RunAgentInput>`",
        "`serde_json::Value`",
        (vec![text.clone()], |text: &String| {
            from_str::<RunAgentInput<'static>>(&&**text)
        }),
        (vec![text.clone()], |text: &String| {
            from_str::<serde_json::Value>(&&**text)
        }),
    )
}

/// Each side has its items, and a call whose result is dropped within the time.
fn row<'a, A: 'a, B: 'a, X, Y>(
    call: &str,
    against: &'static str,
    ours: (Vec<A>, impl Fn(&A) -> X + 'a),
    theirs: (Vec<B>, impl Fn(&B) -> Y + 'a),
) -> Row<'a> {
    Row {
        call: call.to_owned(),
        against,
        items: ours.0.len(),
        ours: pass(ours),
        theirs: pass(theirs),
    }
}

fn pass<'a, T: 'a, R>((items, call): (Vec<T>, impl Fn(&T) -> R + 'a)) -> Pass<'a> {
    Box::new(move || {
        for item in &items {
            black_box(&call(black_box(item)));
        }
    })
}

/// The input's events of one type, as messages and as JSON.
fn events_of<'a>(input: &'a Input, tag: &str) -> (Vec<&'a [u8]>, Vec<&'a str>) {
    let lines = input.lines().into_iter();
    let events = input.messages().into_iter().zip(lines);
    events
        .filter(|(message, _)| Event::decode(message).unwrap().tag() == tag)
        .map(|(message, line)| (message, str::from_utf8(line).unwrap()))
        .unzip()
}

fn snapshot_of(message: &[u8]) -> Value<'_> {
    match Event::decode(message).unwrap() {
        Event::StateSnapshot(event) => event.snapshot,
        other => panic!("{} is no snapshot", other.tag()),
    }
}

fn from_str<T: serde::de::DeserializeOwned>(text: &&str) -> T {
    serde_json::from_str(text).unwrap()
}

fn to_vec<T: serde::Serialize>(value: &T) -> Vec<u8> {
    serde_json::to_vec(value).unwrap()
}
