//! An agent that trusts its gateway: it acts on every answer that it is sent.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use futures_util::stream::{self, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::time::sleep;

use super::THREADS;
use super::ledger::{Ledger, key};
use crate::support::SSE;

/// The start of the id of a call that needs approval. Its interrupt has the same id.
pub const REFUND: &str = "refund";

/// What a user can ask for, which is the first word of a message.
pub const WISHES: [&str; 6] = ["talk", "talk", "search", REFUND, REFUND, "fail"];

pub struct Agent {
    pub url: String,
    ledgers: Arc<[Mutex<Ledger>; THREADS]>,
}

impl Agent {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let ledgers = Arc::<[Mutex<Ledger>; THREADS]>::default();
        let shared = ledgers.clone();
        let answer = async move |body: Bytes| {
            let input: Value = serde_json::from_slice(&body).unwrap();
            let thread: usize = input["threadId"].as_str().unwrap().parse().unwrap();
            let events = run(&input, &mut shared[thread].lock().unwrap());
            let slowly = stream::iter(events).then(async |event| {
                sleep(Duration::from_millis(15)).await;
                Ok::<_, Infallible>(format!("data: {event}\n\n"))
            });
            ([("content-type", SSE)], Body::from_stream(slowly))
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        Self { url, ledgers }
    }

    pub fn ledger(&self, thread: usize) -> MutexGuard<'_, Ledger> {
        self.ledgers[thread].lock().unwrap()
    }
}

fn run(input: &Value, ledger: &mut Ledger) -> Vec<Value> {
    let (thread_id, run_id) = (&input["threadId"], input["runId"].as_str().unwrap());
    let mut events = vec![json!({"type": "RUN_STARTED", "threadId": thread_id, "runId": run_id})];
    let mut end = json!({"type": "RUN_FINISHED", "threadId": thread_id, "runId": run_id});
    if let Some(id) = input["resume"][0]["interruptId"].as_str() {
        ledger.acts.push(id.into());
        events.push(result(id));
        events.extend(text(run_id));
    } else {
        let prompt = input["messages"].as_array().unwrap().last().unwrap();
        ledger.accepted.insert(key(prompt));
        let (wish, _) = prompt["content"].as_str().unwrap().split_once(' ').unwrap();
        let id = format!("{wish}-{run_id}");
        match wish {
            "talk" => events.extend(text(run_id)),
            "search" => events.extend([call(&id), vec![result(&id)], text(run_id)].concat()),
            REFUND => {
                events.extend(call(&id));
                let question = json!({"id": id, "reason": "tool_call", "toolCallId": id});
                end["outcome"] = json!({"type": "interrupt", "interrupts": [question]});
            }
            _ => {
                events.extend_from_slice(&call(&id)[..2]);
                end = json!({"type": "RUN_ERROR", "message": "The model has gone.", "code": "failed"});
            }
        }
    }
    events.push(end);
    events
}

fn text(run_id: &str) -> Vec<Value> {
    let id = format!("answer-{run_id}");
    let token = |it| json!({"type": "TEXT_MESSAGE_CONTENT", "messageId": id, "delta": it});
    vec![
        json!({"type": "TEXT_MESSAGE_START", "messageId": id, "role": "assistant"}),
        token("It is "),
        token("done."),
        json!({"type": "TEXT_MESSAGE_END", "messageId": id}),
    ]
}

fn call(id: &str) -> Vec<Value> {
    let arguments = |it| json!({"type": "TOOL_CALL_ARGS", "toolCallId": id, "delta": it});
    let parent = format!("caller-{id}");
    vec![
        json!({"type": "TOOL_CALL_START", "toolCallId": id, "toolCallName": "tool", "parentMessageId": parent}),
        arguments(r#"{"order":"#),
        arguments("7}"),
        json!({"type": "TOOL_CALL_END", "toolCallId": id}),
    ]
}

fn result(call: &str) -> Value {
    json!({"type": "TOOL_CALL_RESULT", "messageId": format!("result-{call}"), "toolCallId": call, "content": "ok"})
}
