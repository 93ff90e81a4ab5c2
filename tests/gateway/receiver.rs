//! The receiver of a webhook, which keeps every request and answers as its test says.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::response::Response;
use bytes::Bytes;
use http::HeaderMap;
use serde_json::Value;
use tokio::net::TcpListener;

use crate::process::{Gateway, program};

pub const SECRET: &str = "whsec_dGhlIHNlY3JldCBvZiB0aGUgd2ViaG9vaydzIHRlc3Rz";

#[derive(Clone)]
pub struct Attempt {
    pub time: Instant,
    pub uri: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub is_taken: bool,
}

impl Attempt {
    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

type Reply = (u16, Vec<(&'static str, String)>);

pub struct Receiver {
    pub url: String,
    attempts: Arc<Mutex<Vec<Attempt>>>,
    /// Its gateways run here, so each finds the file of the one before it.
    pub folder: tempfile::TempDir,
}

impl Receiver {
    /// `answer` gives the status and the headers for each attempt, by its number.
    pub async fn start(answer: impl Fn(usize) -> Reply + Clone + Send + Sync + 'static) -> Self {
        Self::reading(move |attempt, _| answer(attempt)).await
    }

    /// Like [`start`](Self::start), where the answer depends on the body too.
    pub async fn reading(
        answer: impl Fn(usize, &Bytes) -> Reply + Clone + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!(
            "http://{}/hook?key=query-secret",
            listener.local_addr().unwrap()
        );
        let attempts = Arc::<Mutex<Vec<Attempt>>>::default();
        let kept = attempts.clone();
        let handle = move |uri: http::Uri, headers, body| async move {
            let mut kept = kept.lock().unwrap();
            let (status, added) = answer(kept.len(), &body);
            let (time, uri, is_taken) = (Instant::now(), uri.to_string(), status < 300);
            kept.push(Attempt {
                time,
                uri,
                headers,
                body,
                is_taken,
            });
            let response = Response::builder().status(status);
            let response =
                (added.into_iter()).fold(response, |it, (name, value)| it.header(name, value));
            response.body(axum::body::Body::empty()).unwrap()
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handle)).into_future());
        let folder = tempfile::tempdir().unwrap();
        Self {
            url,
            attempts,
            folder,
        }
    }

    pub async fn gateway(&self, upstream: &str, flags: &[&str]) -> Gateway {
        let mut program = program();
        program.current_dir(&self.folder);
        // A secret that is read from a file ends in a line break.
        program.env("AGUI_WIRE_WEBHOOK_SECRET", format!("{SECRET}\r\n"));
        let flags = [&["--webhook", &self.url, "--admin-listen", "0"], flags].concat();
        Gateway::start_as(&mut program, upstream, &flags).await
    }

    pub fn attempts(&self) -> Vec<Attempt> {
        self.attempts.lock().unwrap().clone()
    }

    /// The events of each run that has ended, by its `runId`. It checks that batches came in order,
    /// with no gap, and that each id always had the same body.
    pub fn ended_runs(&self) -> HashMap<String, Vec<Value>> {
        let mut seen: HashMap<String, (Bytes, bool)> = HashMap::new();
        let mut runs: HashMap<String, (Vec<Value>, bool)> = HashMap::new();
        for attempt in self.attempts() {
            let first = seen.entry(attempt.header("webhook-id").into());
            let (body, was_taken) = first.or_insert((attempt.body.clone(), false));
            assert_eq!(*body, attempt.body);
            if !*was_taken {
                let batch = attempt.json();
                let (events, has_ended) = runs
                    .entry(batch["runId"].as_str().unwrap().into())
                    .or_default();
                assert_eq!((&batch["after"], *has_ended), (&events.len().into(), false));
                if attempt.is_taken {
                    events.extend_from_slice(batch["events"].as_array().unwrap());
                    (*has_ended, *was_taken) = (batch["ended"].as_bool().unwrap(), true);
                }
            }
        }
        let ended = runs.into_iter().filter(|(_, (_, has_ended))| *has_ended);
        ended.map(|(id, (events, _))| (id, events)).collect()
    }
}
