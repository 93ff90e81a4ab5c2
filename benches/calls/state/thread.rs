//! A conversation that is saved, loaded and restated.

use agui_wire::pipeline::Thread;
use agui_wire::{Diagnostics, Event, Limits};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::shapes::{noise, table, words};
use crate::inputs::to_vec;
use crate::row::{Rows, row};

const DERIVED: &str = "a derived struct";

#[derive(Serialize, Deserialize, Clone)]
#[serde(rename_all = "camelCase")]
struct Saved {
    version: u32,
    thread_id: String,
    messages: Vec<Message>,
    state: Value,
    interrupts: Vec<Value>,
    open_calls: Vec<Value>,
    succeeded: bool,
}

#[derive(Serialize, Deserialize)]
struct Snapshot {
    r#type: String,
    messages: Vec<Message>,
}

#[derive(Serialize, Deserialize, Clone, Default)]
#[serde(rename_all = "camelCase")]
struct Message {
    id: String,
    role: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_calls: Option<Vec<Call>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<String>,
}

#[derive(Serialize, Deserialize, Clone)]
struct Call {
    id: String,
    r#type: String,
    function: Function,
}

#[derive(Serialize, Deserialize, Clone)]
struct Function {
    name: String,
    arguments: String,
}

pub fn add(rows: &mut Rows<'_>) {
    for (name, len, copies) in [("12 messages", 12, 50), ("2,000 messages", 2_000, 1)] {
        rows.add(
            format!("`Thread` of {name}, save"),
            DERIVED,
            Some(0.8),
            || {
                let (thread, _) = checked_thread(len);
                row(
                    (vec![thread; copies], to_vec),
                    (vec![saved(len); copies], to_vec),
                )
            },
        );
        rows.add(
            format!("`Thread` of {name}, load"),
            DERIVED,
            Some(0.8),
            || {
                let texts = vec![checked_thread(len).1; copies];
                let ours = |text: &String| serde_json::from_str::<Thread>(text).unwrap();
                let theirs = |text: &String| serde_json::from_str::<Saved>(text).unwrap();
                row((texts.clone(), ours), (texts, theirs))
            },
        );
        for (what, is_known) in [("new", false), ("known", true)] {
            let call = format!("`MESSAGES_SNAPSHOT` of {name}, all {what}, read and applied");
            rows.add(call, DERIVED, Some(0.8), || {
                let (r#type, messages) = ("MESSAGES_SNAPSHOT".into(), messages(len));
                let text = serde_json::to_string(&Snapshot { r#type, messages }).unwrap();
                let mut thread = Thread::new("t", Limits::DEFAULT);
                let mut ours = move |text: &String| {
                    if !is_known {
                        thread = Thread::new("t", Limits::DEFAULT);
                    }
                    let event = Event::from_json(text).unwrap();
                    thread.apply(&event, &mut Diagnostics::new()).unwrap();
                    thread.messages().len() as u64
                };
                assert_eq!([ours(&text), ours(&text)], [len; 2]);
                let theirs = |text: &String| serde_json::from_str::<Snapshot>(text).unwrap();
                let texts = vec![text; copies];
                row((texts.clone(), ours), (texts, theirs))
            });
        }
    }
}

/// The thread that the derived struct's JSON gives, and its own JSON.
fn checked_thread(len: u64) -> (Thread, String) {
    let thread: Thread = serde_json::from_slice(&to_vec(&saved(len))).unwrap();
    assert_eq!(json!(thread), json!(saved(len)));
    let text = serde_json::to_string(&thread).unwrap();
    (thread, text)
}

fn saved(len: u64) -> Saved {
    Saved {
        version: 1,
        thread_id: "t".into(),
        messages: messages(len),
        state: json!(table(2, 1)),
        interrupts: Vec::new(),
        open_calls: Vec::new(),
        succeeded: false,
    }
}

/// Turns of a question, a call, its result, and an answer of a few paragraphs.
fn messages(len: u64) -> Vec<Message> {
    let message = |index: u64| {
        let call_id = format!("call_{:024x}", noise(index / 4));
        let mut message = Message {
            id: format!("{:018x}-{:017x}", noise(index), noise(!index)),
            role: ["user", "assistant", "tool", "assistant"][index as usize % 4].into(),
            ..Message::default()
        };
        let text = |part| words(index + part, 5 + noise(index + part) % 30);
        match index % 4 {
            0 => message.content = Some(text(0)),
            1 => {
                let (name, arguments) = ("search".into(), json!({"query": words(index, 3)}));
                let function = Function {
                    name,
                    arguments: arguments.to_string(),
                };
                let (id, r#type) = (call_id, "function".into());
                message.tool_calls = Some(vec![Call {
                    id,
                    r#type,
                    function,
                }]);
            }
            2 => {
                message.content = Some(json!({"found": 3, "best": text(0)}).to_string());
                message.tool_call_id = Some(call_id);
            }
            _ => message.content = Some([0, 1, 2].map(text).join("\n\n")),
        }
        message
    };
    (0..len).map(message).collect()
}
