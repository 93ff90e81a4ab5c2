//! What the tests of threads share: the requests of a page, and the events of an agent.

use std::ops::Deref;

use agui_wire::resume::Options;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::stores::Stores;
use crate::support::*;

pub fn with_threads() -> Options {
    without_heartbeat().with_threads(true)
}

pub fn user(id: &str) -> Value {
    json!({"id": id, "role": "user", "content": format!("é潮🌊\n{id}")})
}

pub fn reply(id: &str) -> Value {
    json!({"id": id, "role": "assistant", "content": id})
}

/// The event that makes [`reply`].
pub fn says(id: &str) -> Value {
    json!({"type": "TEXT_MESSAGE_CHUNK", "messageId": id, "delta": id})
}

pub fn calls(id: &str, arguments: &str) -> Value {
    json!({"type": "TOOL_CALL_CHUNK", "toolCallId": id, "toolCallName": "pay", "delta": arguments})
}

pub fn snapshot(messages: &[Value]) -> Value {
    json!({"type": "MESSAGES_SNAPSHOT", "messages": messages})
}

pub fn failure() -> Value {
    json!({"type": "RUN_ERROR", "message": "no"})
}

/// The input of a run on the thread `t`.
pub fn turn(run_id: &str, messages: &[Value]) -> Value {
    json!({"threadId": "t", "runId": run_id, "messages": messages})
}

pub fn with(mut object: Value, name: &str, value: impl Into<Value>) -> Value {
    object[name] = value.into();
    object
}

pub fn start_of(run_id: &str) -> Value {
    with(started(), "runId", run_id)
}

pub fn run(run_id: &str, events: &[Value]) -> Vec<Value> {
    let last = with(finished(), "runId", run_id);
    [&[start_of(run_id)], events, &[last]].concat()
}

/// A run that ends by raising these interrupts.
pub fn asking(run_id: &str, events: &[Value], ids: &[&str]) -> Vec<Value> {
    let interrupt = |id| json!({"id": id, "reason": "tool_call"});
    let interrupts = Vec::from_iter(ids.iter().map(interrupt));
    let mut events = run(run_id, events);
    events.last_mut().unwrap()["outcome"] = json!({"type": "interrupt", "interrupts": interrupts});
    events
}

/// Alice's page, in front of one process.
pub struct Tab(pub Node);

impl Deref for Tab {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.0
    }
}

/// What `connect` gave.
pub struct Loaded {
    pub events: Vec<Value>,
    pub messages: Vec<Value>,
    /// The `Accept` of a client that has seen this.
    pub seen: String,
}

impl Loaded {
    pub fn ids(&self) -> Vec<&str> {
        Vec::from_iter(self.messages.iter().map(|it| it["id"].as_str().unwrap()))
    }

    pub fn ending(&self) -> &Value {
        self.events.last().unwrap()
    }

    pub fn questions(&self) -> Vec<&str> {
        let interrupts = self.ending()["outcome"]["interrupts"].as_array();
        let ids = interrupts.into_iter().flatten().map(|it| &it["id"]);
        ids.map(|it| it.as_str().unwrap()).collect()
    }

    pub fn state(&self) -> Option<&Value> {
        self.events.iter().find_map(|it| it.get("snapshot"))
    }
}

impl Tab {
    pub fn new(stores: &Stores) -> Self {
        Self(Node::new(stores, with_threads()))
    }

    pub fn pair(stores: &Stores) -> (Self, Self) {
        (Self::new(stores), Self::new(stores))
    }

    pub fn submit(&self, headers: Headers<'_>, input: &Value) -> JoinHandle<Answer> {
        let headers = [ALICE, headers].concat();
        self.send("POST", "/agent", &headers, &input.to_string())
    }

    /// Starts a run, whose agent has sent nothing yet.
    pub async fn begin(&self, headers: Headers<'_>, input: &Value) -> (Feed, Answer) {
        let mut answer = self.submit(headers, input);
        tokio::select! {
            call = self.call() => (call.stream(&[]), answer.await.unwrap()),
            refusal = &mut answer => panic!("{}", text(refusal.unwrap()).await),
        }
    }

    /// Plays a run in which the agent sends just these events. It gives the response's head.
    pub async fn plays(&self, headers: Headers<'_>, input: &Value, events: &[Value]) -> Answer {
        let (feed, answer) = self.begin(headers, input).await;
        feed.end(events).await;
        let (head, body) = answer.into_parts();
        text(Answer::new(body)).await;
        Answer::from_parts(head, Default::default())
    }

    /// Plays a run that finishes after these events.
    pub async fn sends(&self, input: Value, events: &[Value]) -> Answer {
        let events = run(input["runId"].as_str().unwrap(), events);
        self.plays(&[], &input, &events).await
    }

    /// Sees that the agent is not called. It gives the status, the `code` and any `runId`.
    pub async fn refused(&self, headers: Headers<'_>, input: &Value) -> String {
        tokio::select! {
            _ = self.call() => panic!("the agent was called"),
            answer = self.submit(headers, input) => refusal(answer.unwrap()).await,
        }
    }

    pub async fn connect(&self, headers: Headers<'_>) -> Answer {
        let answer = self.send("POST", "/agent/connect", headers, &input("ignored"));
        answer.await.unwrap()
    }

    pub async fn load(&self) -> Loaded {
        self.load_as(ALICE).await
    }

    pub async fn load_as(&self, headers: Headers<'_>) -> Loaded {
        let answer = self.connect(headers).await;
        assert_eq!(answer.status(), 200);
        let seen = seen(&answer);
        let events = Reading::of(answer).await.rest().await;
        assert_sound(&events);
        let pages = (events.iter()).filter_map(|it| it.get("input").unwrap_or(it).get("messages"));
        let messages = pages.flat_map(|it| it.as_array().unwrap().clone());
        Loaded {
            messages: messages.collect(),
            events,
            seen,
        }
    }

    pub async fn stop(&self, headers: Headers<'_>, ids: Value) -> u16 {
        let answer = self.send("POST", "/agent/cancel", headers, &ids.to_string());
        answer.await.unwrap().status().into()
    }

    pub async fn list(&self, headers: Headers<'_>, query: &str) -> Value {
        let uri = format!("/agent/agui-threads{query}");
        serde_json::from_str(&text(self.get(&uri, headers).await).await).unwrap()
    }

    pub async fn delete(&self, headers: Headers<'_>, id: &str) -> u16 {
        let answer = self.send("DELETE", &format!("/agent/agui-threads/{id}"), headers, "");
        answer.await.unwrap().status().into()
    }
}

/// The `Accept` of a client that has read this response to its end.
pub fn seen(answer: &Answer) -> String {
    let version = answer.headers()["agui-thread-version"].to_str().unwrap();
    format!("text/event-stream;seen={version}")
}

pub async fn refusal(answer: Answer) -> String {
    assert_eq!(answer.headers()["content-type"], "application/problem+json");
    let status = answer.status();
    let problem: Value = serde_json::from_str(&text(answer).await).unwrap();
    let words = ["code", "runId"].map(|name| problem[name].as_str());
    let words = [status.as_str()]
        .into_iter()
        .chain(words.into_iter().flatten());
    Vec::from_iter(words).join(" ")
}
