//! Makes the body of one request to the webhook from a stored run.

use bytes::Bytes;
use serde_json::json;

use super::left_out::{LeftOut, stand_in};
use crate::resume::Runs;
use crate::resume::reader::Cursor;
use crate::resume::relay::stored;
use crate::resume::store::{Digest, Ids, Size, Span, Stage, StoreError};

/// The events of a batch stay within this, unless one alone is larger. Express takes 100 KB.
pub(super) const MOST_BYTES: usize = 64 << 10;

/// Which events a batch is to have.
#[derive(Clone, Copy)]
pub(super) enum Extent {
    Fixed(Span),
    /// As many as there are and fit in this many bytes, but at least one.
    Within(usize),
}

pub(super) struct WebhookBatch {
    pub(super) span: Span,
    /// Its events, with commas between them.
    pub(super) events: Vec<u8>,
    /// How many those are. The span also has those that say nothing.
    pub(super) count: u64,
    /// The `RUN_ERROR` that follows them in the last batch of a lost run.
    pub(super) error: Option<String>,
    /// Whether the run has more events already.
    pub(super) is_full: bool,
    /// Whether its last event ends the run, though the agent's response has not yet ended.
    pub(super) awaits_end: bool,
}

impl WebhookBatch {
    /// Reads some of the events after `after`. `None` if the run has gone.
    pub(super) async fn read(
        runs: &Runs,
        cursor: &Cursor,
        after: u64,
        extent: Extent,
    ) -> Result<Option<Self>, StoreError> {
        let (mut events, mut count, mut end, mut awaits_end) = (Vec::new(), 0, after, false);
        let (stored, stage) = 'pages: loop {
            let page = runs.store.read_as(cursor.handle(), end, Size::Large);
            let Some(page) = page.await? else {
                return Ok(None);
            };
            for line in page.batch.lines.split_inclusive(|&it| it == b'\n') {
                let json = stored::to_json(line.trim_ascii_end());
                let is_full = match (extent, &json) {
                    (Extent::Fixed(span), _) => end == span.end,
                    (Extent::Within(most), Some(json)) => {
                        count > 0 && events.len() + json.len() >= most
                    }
                    (Extent::Within(_), None) => false,
                };
                if is_full {
                    break 'pages (page.count, page.stage);
                }
                if let Some(json) = json {
                    push(&mut events, &json);
                    count += 1;
                }
                end += 1;
            }
            if end >= page.count {
                awaits_end = cursor.ends_a_run(&page.batch.lines);
                break (page.count, page.stage);
            }
        };
        let has_ended = matches!(stage, Stage::Ended | Stage::Lost);
        let span = match extent {
            Extent::Fixed(span) => span,
            Extent::Within(_) => Span {
                after,
                end,
                is_last: end == stored && has_ended,
            },
        };
        // The store has been restored from an older copy.
        if stored < span.end {
            return Err(StoreError::corrupt());
        }
        let error = match span.is_last && stage == Stage::Lost {
            true => cursor.error_of_a_lost_run().await?,
            false => None,
        };
        Ok(Some(Self {
            span,
            events,
            count,
            error: error.map(|event| event.to_json()),
            is_full: end < stored,
            awaits_end: awaits_end && !has_ended,
        }))
    }

    /// How many events the receiver has had before it.
    pub(super) fn index(&self, left_out: &LeftOut) -> u64 {
        self.span.after.saturating_sub(left_out.skipped)
    }

    /// It is the same for the same batch in every process, and does not give the handle away.
    pub(super) fn id(&self, cursor: &Cursor, left_out: &LeftOut) -> String {
        let Span {
            after,
            end,
            is_last,
        } = self.span;
        let mut span = format!("{after} {end} {is_last}");
        // A receiver may have noted the id of the request that it refused.
        if left_out.is_omitted(self.index(left_out)) {
            span += " omitted";
        }
        let digest = Digest::of(
            "delivery",
            [cursor.handle().reveal(), &span].map(str::as_bytes),
        );
        format!("msg_{}", &digest.as_str()[..32])
    }

    /// Earlier releases did not store the user of a delivery.
    pub(super) fn body(&self, ids: &Ids, user: Option<&str>, left_out: &LeftOut) -> Bytes {
        let [thread_id, run_id] = [&ids.thread_id, &ids.run_id].map(|id| json!(id));
        let user = user.map(|it| format!(r#","user":{}"#, json!(it)));
        let (user, after) = (user.unwrap_or_default(), self.index(left_out));
        let head = format!(
            r#"{{"threadId":{thread_id},"runId":{run_id}{user},"after":{after},"events":["#
        );
        let mut body = head.into_bytes();
        match left_out.is_omitted(after) {
            true => body.append(&mut stand_in(&self.events)),
            false => body.extend_from_slice(&self.events),
        }
        if let Some(error) = &self.error {
            body.extend((self.count > 0).then_some(b','));
            body.extend_from_slice(error.as_bytes());
        }
        let tail = match self.span.is_last {
            true => format!(r#"],"ended":true{}}}"#, left_out.report()),
            false => r#"],"ended":false}"#.to_owned(),
        };
        body.extend_from_slice(tail.as_bytes());
        body.into()
    }
}

fn push(events: &mut Vec<u8>, json: &[u8]) {
    if !events.is_empty() {
        events.push(b',');
    }
    events.extend_from_slice(json);
}
