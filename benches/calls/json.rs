//! JSON and SSE, in and out.

use agui_wire::Event;
use agui_wire::codec::Document;
use agui_wire::event::RunAgentInput;
use serde_json::json;

use crate::inputs::{Inputs, from_str, snapshot_of, to_vec};
use crate::kit::{Case, Operation, ours, stock};
use crate::producers::{Written, english, japanese, mix};
use crate::row::{Rows, Sides, row};
use crate::types::Token;
use crate::workloads::Workload;

pub fn add<'a>(rows: &mut Rows<'a>, inputs: &'a Inputs) {
    rows.add(
        "`from_str::<Event>`, a token",
        "a derived struct",
        None,
        || {
            let (messages, lines) = inputs.tokens();
            for (message, line) in messages.iter().zip(&lines) {
                assert_eq!(from_str::<Event<'_>>(line), Event::decode(message).unwrap());
            }
            row(
                (lines.clone(), from_str::<Event<'_>>),
                (lines, from_str::<Token>),
            )
        },
    );
    rows.add(
        "`to_vec(&event)`, a token",
        "a derived struct",
        None,
        || {
            let (_, lines) = inputs.tokens();
            let events = Vec::from_iter(lines.iter().map(from_str::<Event<'_>>));
            let tokens = Vec::from_iter(lines.iter().map(from_str::<Token>));
            assert!(events.iter().map(to_vec).eq(tokens.iter().map(to_vec)));
            row((events, to_vec), (tokens, to_vec))
        },
    );
    rows.add(
        "`from_str::<RunAgentInput>`",
        "`serde_json::Value`",
        None,
        || request(inputs),
    );
    let id = "6fa459ea-ee8a-4ca4-894e-db77e160355e";
    let token = |delta: String| Written::TextMessageContent {
        message_id: id.into(),
        delta,
    };
    type Text = fn(usize) -> String;
    let texts: [(_, usize, Text, _); 3] = [
        ("tokens", 2000, |seed| english(seed, 1 + mix(seed) % 9), 1.2),
        ("long text", 50, |seed| english(seed, 4000), 1.0),
        (
            "long text that is not ASCII",
            50,
            |seed| japanese(seed, 2000),
            1.0,
        ),
    ];
    for (name, count, text, goal) in texts {
        rows.add(
            format!("`to_json`, {name}"),
            "a derived enum",
            Some(goal),
            || to_json((0..count).map(text).map(token).collect()),
        );
    }
    for (count, len) in [(400, 8), (4, 1536)] {
        rows.add(
            format!("`to_json`, {len} floats"),
            "a derived enum",
            Some(1.0),
            || {
                let floats =
                    |first| (first..first + len).map(|seed| mix(seed) as f64 / 1.1e9 - 1.0);
                let snapshot = |index| Written::StateSnapshot {
                    snapshot: floats(index * len).collect(),
                };
                to_json((0..count).map(snapshot).collect())
            },
        );
    }
    for (operation, name) in [
        (Operation::FrameToJson, "Frame to JSON"),
        (Operation::JsonToFrame, "JSON to frame"),
    ] {
        for workload in [Workload::Tokens, Workload::Agent, Workload::State] {
            rows.add(
                format!("{name}, {}", workload.name()),
                stock::NAME,
                None,
                || {
                    let input = inputs.get(workload);
                    let prepare = |cases: &[Case]| {
                        let case = cases.iter().find(|case| case.operation == operation);
                        (case.unwrap().prepare)(input)
                    };
                    Sides {
                        items: input.messages().len(),
                        ours: prepare(&ours::CASES),
                        theirs: prepare(&stock::CASES),
                    }
                },
            );
        }
    }
}

fn to_json<'a>(written: Vec<Written>) -> Sides<'a> {
    let theirs = |event: &Written| serde_json::to_string(event).unwrap();
    let texts = Vec::from_iter(written.iter().map(theirs));
    let events = Vec::from_iter(
        texts
            .iter()
            .map(|text| Event::from_json(text).unwrap().into_owned()),
    );
    assert!(events.iter().map(Event::to_json).eq(texts));
    row((events, Event::to_json), (written, theirs))
}

/// A request with 200 messages of 60 tokens, and the first snapshot as its state.
fn request(inputs: &Inputs) -> Sides<'_> {
    let ((_, tokens), (snapshots, _)) = (inputs.tokens(), inputs.snapshots());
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
        (vec![text.clone()], |text: &String| {
            from_str::<RunAgentInput<'static>>(&&**text)
        }),
        (vec![text.clone()], |text: &String| {
            from_str::<serde_json::Value>(&&**text)
        }),
    )
}
