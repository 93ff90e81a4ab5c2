//! One tab on a thread. It knows only what it has been sent, so it is often behind.

use std::time::Duration;

use agui_wire::client::Client;
use bytes::Bytes;
use fastrand::Rng;
use http::Request;
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::World;
use super::agent::{REFUND, WISHES};
use super::ledger::{check_for_a_provider, key};
use crate::support::{SSE, lines};

pub struct Tab<'w> {
    world: &'w World,
    thread: usize,
    number: usize,
    random: Rng,
    ids: usize,
    messages: Vec<Value>,
    version: String,
    /// Every interrupt that it has seen, the newest last.
    questions: Vec<String>,
}

/// A response, as far as it came.
struct Reply {
    status: u16,
    /// Absent unless it was read to its end.
    version: Option<String>,
    events: Vec<Value>,
}

impl<'w> Tab<'w> {
    pub fn new(world: &'w World, thread: usize, number: usize, random: Rng) -> Self {
        Self {
            world,
            thread,
            number,
            random,
            ids: 0,
            messages: Vec::new(),
            version: "0".into(),
            questions: Vec::new(),
        }
    }

    pub async fn step(&mut self) {
        sleep(Duration::from_millis(self.random.u64(..200))).await;
        let choice = self.random.u8(..10);
        // Half of the time, a tab acts on what it saw long ago.
        if choice == 0 || self.random.bool() {
            self.reload().await;
        }
        match choice {
            0 => {}
            1..=3 => self.send(self.messages.len()).await,
            4 => {
                let prompts = (0..self.messages.len()).rev();
                let prompts = prompts.filter(|it| self.messages[*it]["role"] == "user");
                let recent: Vec<_> = prompts.take(3).collect();
                let place = self.random.choice(recent);
                self.send(place.unwrap_or(self.messages.len())).await;
            }
            5 => self.send_only_the_newest().await,
            6 => drop(self.post(self.gateway(0), "/cancel", None, json!({})).await),
            _ => self.approve().await,
        }
    }

    /// Sends a message in this place of the history, which is an edit unless that is the end.
    async fn send(&mut self, place: usize) {
        let (mut prompt, run_id) = (self.prompt(), self.new_id());
        let dropped: Vec<_> = self.messages[place..].iter().map(key).collect();
        if let Some(edited) = self.messages.get(place).filter(|_| self.random.bool()) {
            prompt["id"] = edited["id"].clone();
        } else if place == 0 && !dropped.is_empty() {
            // An input that shares no message with its thread only adds to it.
            return;
        }
        let (world, thread) = (self.world, self.thread);
        (world.agent.ledger(thread).dropped).push((run_id.clone(), dropped.clone()));
        let messages = [&self.messages[..place], &[prompt]].concat();
        let input = json!({"runId": run_id, "messages": messages});
        let Some(reply) = self.run(input, Some(self.version.clone())).await else {
            return;
        };
        let mut ledger = world.agent.ledger(thread);
        if reply.status == 409 {
            ledger.dropped.retain(|it| it.0 != run_id);
        } else if reply.status == 200 {
            if !dropped.is_empty() {
                world.count("edit");
            }
            ledger.removed.extend(dropped);
            if let Some(version) = reply.version {
                (self.messages, self.version) = ([messages, fold(&reply.events)].concat(), version);
            }
        }
    }

    /// As a page does that keeps no history, and does not say what it saw.
    async fn send_only_the_newest(&mut self) {
        let input = json!({"runId": self.new_id(), "messages": [self.prompt()]});
        self.run(input, None).await;
    }

    /// Clicks twice, mostly on the newest question. Nothing says what the tab saw, so only the
    /// thread's own record of its questions can refuse an answer.
    async fn approve(&mut self) {
        let age = [0, 0, 0, 1][self.random.usize(..4)];
        let Some(id) = self.questions.iter().rev().nth(age).cloned() else {
            return;
        };
        let resume = json!([{"interruptId": id, "status": "resolved", "payload": true}]);
        let [first, second] =
            [(); 2].map(|()| json!({"runId": self.new_id(), "messages": [], "resume": resume}));
        let replies = tokio::join!(
            self.post(self.gateway(0), "/", None, first),
            self.post(self.gateway(1), "/", None, second)
        );
        for reply in [replies.0, replies.1].into_iter().flatten() {
            if reply.status == 200 {
                self.world.count("approved");
            }
            self.note(&reply);
        }
    }

    /// Starts a run, and now and then stops it.
    async fn run(&mut self, input: Value, seen: Option<String>) -> Option<Reply> {
        let (stops, delay) = (self.random.u8(..4) == 0, self.random.u64(10..120));
        let (gateway, run) = (self.random.usize(..2), json!({"runId": input["runId"]}));
        let stop = async {
            if stops {
                sleep(Duration::from_millis(delay)).await;
                self.post(self.gateway(0), "/cancel", None, run).await;
            }
        };
        let reply = tokio::join!(self.post(self.gateway(gateway), "/", seen, input), stop).0?;
        self.note(&reply);
        Some(reply)
    }

    /// What a run has made is accepted once its tab has seen it finish.
    fn note(&mut self, reply: &Reply) {
        let Some(end) = reply.events.last() else {
            return;
        };
        if end["outcome"]["type"] == "cancelled" {
            self.world.count("cancelled");
        } else if end["type"] == "RUN_FINISHED" {
            self.world.count("finished");
            let made = fold(&reply.events);
            (self.world.agent.ledger(self.thread).accepted).extend(made.iter().map(key));
            self.questions.extend(questions_of(end));
        }
    }

    /// Connects until no run is live, which is so when two responses in a row have the same run.
    pub async fn reload(&mut self) -> Option<()> {
        let mut run = None;
        for attempt in 0..4 {
            let before = self.world.agent.ledger(self.thread).clone();
            let reply = (self.post(self.gateway(attempt), "/connect", None, json!({}))).await?;
            let ledger = || self.world.agent.ledger(self.thread);
            if reply.status == 404 {
                ledger().check(&before, &[]);
                return None;
            }
            let (version, end) = (reply.version?, reply.events.last()?);
            let history = reply.events[1]["messages"].as_array().unwrap().clone();
            ledger().check(&before, &[history.clone(), fold(&reply.events)].concat());
            // The live run may be the answer to a question, and so give its call a result.
            check_for_a_provider(&history, |call| call.starts_with(REFUND));
            if run.replace(reply.events[0]["runId"].clone()) != run {
                continue;
            }
            let open = questions_of(end);
            check_for_a_provider(&history, |call| open.iter().any(|it| it == call));
            if end["code"] == "run_lost" {
                self.world.count("run_lost");
            }
            if history.last().is_some_and(|it| it["error"].is_string()) {
                self.world.count("unfinished call");
            }
            self.questions.extend(open);
            self.questions.dedup();
            (self.messages, self.version) = (history, version);
            return Some(());
        }
        None
    }

    /// `None` if the gateway is down, or dies before it answers.
    async fn post(
        &self,
        gateway: Option<Client>,
        path: &str,
        seen: Option<String>,
        mut body: Value,
    ) -> Option<Reply> {
        body["threadId"] = self.thread.to_string().into();
        let accept = seen.map_or(SSE.into(), |it| format!("{SSE};seen={it}"));
        let request = Request::post(path)
            .header("content-type", "application/json")
            .header("prefer", "resumable")
            .header("accept", accept);
        let request = request.body(Full::new(Bytes::from(body.to_string())));
        let mut response = gateway?.send(request.unwrap()).await.ok()?;
        let mut version = (lines(&response, "agui-thread-version").pop()).map(str::to_owned);
        let mut text = String::new();
        while let Some(frame) = response.body_mut().frame().await {
            let Ok(frame) = frame else {
                version = None;
                break;
            };
            text += str::from_utf8(frame.data_ref().unwrap()).unwrap();
        }
        let status = response.status().as_u16();
        // On a busy machine, a lease may lapse before the agent has answered.
        let is_expected = [200, 202, 404, 409, 503].contains(&status);
        assert!(is_expected, "{path} gave {status}: {text}");
        if let (409, Ok(problem)) = (status, serde_json::from_str::<Value>(&text)) {
            self.world.count(problem["code"].as_str().unwrap());
        }
        let data = text.lines().filter_map(|it| it.strip_prefix("data: "));
        let events = data.map_while(|it| serde_json::from_str(it).ok()).collect();
        Some(Reply {
            status,
            version,
            events,
        })
    }

    /// The tab's own gateway, or one of those after it.
    fn gateway(&self, offset: usize) -> Option<Client> {
        let gateways = self.world.gateways.lock().unwrap();
        gateways[(self.number / super::THREADS + offset) % gateways.len()].clone()
    }

    fn prompt(&mut self) -> Value {
        let (id, wish) = (self.new_id(), self.random.choice(WISHES).unwrap());
        json!({"id": id, "role": "user", "content": format!("{wish} {id}")})
    }

    fn new_id(&mut self) -> String {
        self.ids += 1;
        format!("{}.{}", self.number, self.ids)
    }
}

fn questions_of(end: &Value) -> Vec<String> {
    let interrupts = end["outcome"]["interrupts"]
        .as_array()
        .into_iter()
        .flatten();
    (interrupts.map(|it| it["id"].as_str().unwrap().into())).collect()
}

/// The messages that a run of the test's agent makes. It shares no code with the gateway's fold.
fn fold(events: &[Value]) -> Vec<Value> {
    let mut messages: Vec<Value> = Vec::new();
    for event in events {
        let (id, call) = (&event["messageId"], &event["toolCallId"]);
        let mut append = |pointer| {
            let text = messages.last_mut().unwrap().pointer_mut(pointer).unwrap();
            *text = [&*text, &event["delta"]]
                .map(|it| it.as_str().unwrap())
                .concat()
                .into();
        };
        match event["type"].as_str().unwrap() {
            "TEXT_MESSAGE_CONTENT" => append("/content"),
            "TOOL_CALL_ARGS" => append("/toolCalls/0/function/arguments"),
            "TEXT_MESSAGE_START" => {
                messages.push(json!({"id": id, "role": "assistant", "content": ""}));
            }
            "TOOL_CALL_START" => {
                let function = json!({"name": event["toolCallName"], "arguments": ""});
                let calls = json!([{"id": call, "type": "function", "function": function}]);
                let id = &event["parentMessageId"];
                messages.push(json!({"id": id, "role": "assistant", "toolCalls": calls}));
            }
            "TOOL_CALL_RESULT" => {
                let content = &event["content"];
                messages.push(
                    json!({"id": id, "role": "tool", "toolCallId": call, "content": content}),
                );
            }
            _ => {}
        }
    }
    messages
}
