//! Runs in the forms that producers write, each as its protobuf messages.

use std::cell::OnceCell;

use agui_wire::Event;
use serde_json::{Value, json};

use crate::inputs::{Inputs, from_str};
use crate::types::Token;
use crate::workloads::Workload;

/// Enough events that a branch predictor cannot learn them, and fewer where they are counted.
const EVENTS: [usize; 2] = [20_000, 1_000];

pub type Messages = Vec<Vec<u8>>;

pub struct Run {
    pub name: &'static str,
    make: fn(&Inputs) -> Messages,
    messages: OnceCell<Messages>,
}

impl Run {
    pub fn all() -> [Self; 8] {
        let run = |name, make| Self {
            name,
            make,
            messages: OnceCell::new(),
        };
        [
            run("tokens", |inputs| tokens(inputs, |_, _| {})),
            run("bare tokens", |inputs| tokens(inputs, without_timestamp)),
            run("tokens that are not ASCII", |inputs| {
                tokens(inputs, in_cyrillic)
            }),
            run("tokens with `rawEvent`", |inputs| {
                tokens(inputs, with_raw_event)
            }),
            run("agent", |inputs| whole(inputs, Workload::Agent)),
            run("patches", patches),
            run("200 messages", conversations),
            run("state", |inputs| whole(inputs, Workload::State)),
        ]
    }

    pub fn messages(&self, inputs: &Inputs) -> &Messages {
        self.messages.get_or_init(|| (self.make)(inputs))
    }
}

fn whole(inputs: &Inputs, workload: Workload) -> Messages {
    Vec::from_iter(
        inputs
            .get(workload)
            .messages()
            .into_iter()
            .map(<[u8]>::to_vec),
    )
}

/// The start of the workload of tokens, with `change` made to each token.
fn tokens(inputs: &Inputs, change: fn(&mut Value, &str)) -> Messages {
    let lines = inputs.get(Workload::Tokens).lines().into_iter();
    let events = lines.take(EVENTS[usize::from(inputs.is_counting)]);
    Vec::from_iter(events.map(|line| {
        let mut event: Value = serde_json::from_slice(line).unwrap();
        if let Some(delta) = event["delta"].as_str().map(str::to_owned) {
            change(&mut event, &delta);
        }
        encode(&event)
    }))
}

fn without_timestamp(event: &mut Value, _: &str) {
    event.as_object_mut().unwrap().remove("timestamp");
}

fn in_cyrillic(event: &mut Value, delta: &str) {
    let letters = delta.chars().map(|letter| match letter {
        'a'..='z' => char::from_u32('а' as u32 + letter as u32 - 'a' as u32).unwrap(),
        other => other,
    });
    event["delta"] = String::from_iter(letters).into();
}

/// The chunk of a chat completion that the token came in.
fn with_raw_event(event: &mut Value, delta: &str) {
    event["rawEvent"] = json!({
        "id": "chatcmpl-9xKq2mWbT7fLr0aZpYc4NvE8sHdJ1",
        "object": "chat.completion.chunk",
        "created": event["timestamp"].as_u64().unwrap() / 1000,
        "model": "small-2026-01",
        "choices": [{"index": 0, "delta": {"content": delta}, "finish_reason": null}],
    });
}

fn patches(inputs: &Inputs) -> Messages {
    let (deltas, _) = inputs.events_of(Workload::Agent, "STATE_DELTA");
    in_a_run(deltas.into_iter().map(<[u8]>::to_vec))
}

/// Snapshots of 200 messages. In each turn the assistant calls a tool, and then answers.
fn conversations(inputs: &Inputs) -> Messages {
    let tokens = Vec::from_iter(inputs.tokens().1.iter().map(from_str::<Token>));
    let mut deltas = tokens.iter().cycle().map(|token| &*token.delta);
    let mut text = |len| String::from_iter(deltas.by_ref().take(len));
    let snapshots = (0..if inputs.is_counting { 4 } else { 20 }).map(|snapshot| {
        let turns = (0..50).flat_map(|turn| {
            let id = |role| format!("{snapshot:08x}-{turn:04x}-4{role:03x}-a6e1-73f0c29b58d4");
            let call = format!("call_{snapshot:012}{turn:012}");
            let arguments = json!({"query": text(4)}).to_string();
            let function = json!({"name": "search_docs", "arguments": arguments});
            [
                json!({"id": id(0), "role": "user", "content": text(5 + turn % 20)}),
                json!({"id": id(1), "role": "assistant", "toolCalls": [{"id": call, "type": "function", "function": function}]}),
                json!({"id": id(2), "role": "tool", "toolCallId": call, "content": text(20 + 3 * turn)}),
                json!({"id": id(3), "role": "assistant", "content": text(10 + turn * 7 % 120)}),
            ]
        });
        encode(&json!({"type": "MESSAGES_SNAPSHOT", "messages": Vec::from_iter(turns)}))
    });
    in_a_run(snapshots)
}

fn in_a_run(messages: impl Iterator<Item = Vec<u8>>) -> Messages {
    let start = Event::run_started("thread", "run").encode_to_vec();
    Vec::from_iter([start].into_iter().chain(messages))
}

fn encode(event: &Value) -> Vec<u8> {
    let text = event.to_string();
    Event::from_json(&text).unwrap().encode_to_vec()
}
