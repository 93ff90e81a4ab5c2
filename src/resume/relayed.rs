//! Drives a [`Relay`] with the body of an HTTP response.
//!
//! It has no task and no queue. Whoever wants the next batch polls it, and that polls the body.

use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::future::BoxFuture;

use crate::Limits;
use crate::client::{self, ErrorKind, Source};
use crate::http::wake::when_woken;
use crate::relay::{Batch, Failure, Fault, Outcome, Relay};
use crate::server::{EventSource, Run, SHUTDOWN, Shutdown};

/// Events that are ready together go on together, up to about this size.
const BATCH_BYTES: usize = 64 << 10;

/// Hears what a relay does, for metrics and logs.
pub(crate) trait Observer: Send {
    /// `outcome` is present once the stream is closed. One that is dropped first has none.
    fn observe(&mut self, events: u64, violations: &[crate::Error], outcome: Option<Outcome>);

    /// The stream goes to a store, and so does not depend on any client's connection.
    fn stored(&mut self);
}

pub(crate) struct Relayed {
    source: Source,
    relay: Relay,
    shutdown: Option<BoxFuture<'static, ()>>,
    observer: Option<Box<dyn Observer>>,
    agent: Agent,
}

/// How the agent behind the source is cancelled.
enum Agent {
    /// All that we can do is to hang up.
    Remote,
    /// It runs on our server, and closes its run itself within its grace.
    Local(Run),
    Cancelling,
}

impl Relayed {
    pub(crate) fn new(source: Source, relay: Relay, agent: Option<Run>) -> Self {
        Self {
            source,
            relay,
            shutdown: None,
            observer: None,
            agent: agent.map_or(Agent::Remote, Agent::Local),
        }
    }

    /// Ends the run when the server ends its runs, and reports to `observer`.
    #[cfg_attr(not(feature = "gateway"), expect(dead_code))]
    pub(crate) fn watched(
        mut self,
        shutdown: &Shutdown,
        observer: impl Observer + 'static,
    ) -> Self {
        self.shutdown = Some(Box::pin(when_woken(Box::pin(shutdown.begun()))));
        self.observer = Some(Box::new(observer));
        self
    }

    fn fill(&mut self, cx: &mut Context<'_>) {
        let is_cancelling = matches!(self.agent, Agent::Cancelling);
        let end = |relay: &mut Relay, fault| match is_cancelling {
            true => relay.cancel(),
            false => relay.end(fault),
        };
        while self.relay.outcome().is_none() && self.relay.len() < BATCH_BYTES {
            let fed = self.source.poll_feed(cx, |bytes| match bytes {
                Some(bytes) => self.relay.push(bytes),
                None => end(&mut self.relay, None),
            });
            match fed {
                Poll::Pending => return,
                Poll::Ready(Ok(true)) => {}
                Poll::Ready(Ok(false)) => end(&mut self.relay, None),
                Poll::Ready(Err(error)) => end(&mut self.relay, Some(fault(&error))),
            }
        }
    }
}

impl EventSource for Relayed {
    fn poll_batch(&mut self, cx: &mut Context<'_>) -> Poll<Batch> {
        self.fill(cx);
        if let Some(shutdown) = &mut self.shutdown
            && shutdown.as_mut().poll(cx).is_ready()
        {
            self.shutdown = None;
            self.relay.stop(SHUTDOWN.0, SHUTDOWN.1);
        }
        let (outcome, (events, violations)) = (self.relay.outcome(), self.relay.report());
        if let Some(observer) = &mut self.observer
            && (events > 0 || !violations.is_empty() || outcome.is_some())
        {
            observer.observe(events, &violations, outcome);
        }
        match outcome {
            Some(_) => self.source.close(),
            None if self.relay.len() == 0 => return Poll::Pending,
            None => {}
        }
        Poll::Ready(self.relay.take())
    }

    fn keep_alive(&mut self) -> Bytes {
        self.relay.keep_alive()
    }

    fn switch_to_stored(&mut self, limits: Limits) -> bool {
        let has_switched = self.relay.switch_to_stored(limits);
        if has_switched && let Some(observer) = &mut self.observer {
            observer.stored();
        }
        has_switched
    }

    fn cancel(&mut self) {
        match std::mem::replace(&mut self.agent, Agent::Cancelling) {
            Agent::Local(run) => run.cancel(),
            _ => self.relay.cancel(),
        }
    }
}

fn fault(error: &client::Error) -> Fault {
    Fault {
        failure: match error.kind() {
            ErrorKind::Timeout => Failure::Timeout,
            ErrorKind::Truncated => Failure::Truncated,
            _ => Failure::Malformed,
        },
        detail: error.to_string(),
        summary: format!("{error:#}"),
    }
}
