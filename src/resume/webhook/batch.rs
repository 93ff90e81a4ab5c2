//! Makes the body of one request to the webhook from a stored run.

use bytes::Bytes;

use crate::resume::Runs;
use crate::resume::reader::Cursor;
use crate::resume::relay::stored;
use crate::resume::store::{Digest, Ids, Size, Span, Stage, StoreError};

/// The events of a batch stay within this, unless one alone is larger. Express takes 100 KB.
const MOST_BYTES: usize = 64 << 10;

pub(super) struct WebhookBatch {
    pub(super) span: Span,
    /// Its events, with commas between them.
    events: Vec<u8>,
    /// Whether the run has more events already.
    pub(super) is_full: bool,
    /// Whether its last event ends the run, though the agent's response has not yet ended.
    pub(super) awaits_end: bool,
}

impl WebhookBatch {
    /// Reads the events after `after`: those of `fixed`, or else as many as there are and fit.
    /// `None` if the run has gone.
    pub(super) async fn read(
        runs: &Runs,
        cursor: &Cursor,
        after: u64,
        fixed: Option<Span>,
    ) -> Result<Option<Self>, StoreError> {
        let (mut events, mut end, mut awaits_end) = (Vec::new(), after, false);
        let (count, stage) = 'pages: loop {
            let page = runs.store.read_as(cursor.handle(), end, Size::Large);
            let Some(page) = page.await? else {
                return Ok(None);
            };
            for line in page.batch.lines.split_inclusive(|&it| it == b'\n') {
                let json = stored::to_json(line.trim_ascii_end());
                let is_full = end > after && events.len() + json.len() >= MOST_BYTES;
                if fixed.map_or(is_full, |span| end == span.end) {
                    break 'pages (page.count, page.stage);
                }
                push(&mut events, &json);
                end += 1;
            }
            if end >= page.count {
                awaits_end = cursor.ends_a_run(&page.batch.lines);
                break (page.count, page.stage);
            }
        };
        let has_ended = matches!(stage, Stage::Ended | Stage::Lost);
        let is_last = end == count && has_ended;
        let span = fixed.unwrap_or(Span {
            after,
            end,
            is_last,
        });
        // The store has been restored from an older copy.
        if count < span.end {
            return Err(StoreError::corrupt());
        }
        if span.is_last
            && stage == Stage::Lost
            && let Some(error) = cursor.error_of_a_lost_run().await?
        {
            push(&mut events, error.to_json().as_bytes());
        }
        Ok(Some(Self {
            span,
            events,
            is_full: end < count,
            awaits_end: awaits_end && !has_ended,
        }))
    }

    /// It is the same for the same batch in every process, and does not give the handle away.
    pub(super) fn id(&self, cursor: &Cursor) -> String {
        let Span {
            after,
            end,
            is_last,
        } = self.span;
        let (handle, span) = (cursor.handle(), format!("{after} {end} {is_last}"));
        let digest = Digest::of("delivery", [handle.reveal(), &span].map(str::as_bytes));
        format!("msg_{}", &digest.as_str()[..32])
    }

    pub(super) fn into_body(self, ids: &Ids) -> Bytes {
        let [thread_id, run_id] = [&ids.thread_id, &ids.run_id].map(|id| serde_json::json!(id));
        let Span { after, is_last, .. } = self.span;
        let head =
            format!(r#"{{"threadId":{thread_id},"runId":{run_id},"after":{after},"events":["#);
        let tail = format!(r#"],"ended":{is_last}}}"#);
        [head.as_bytes(), &self.events, tail.as_bytes()]
            .concat()
            .into()
    }
}

fn push(events: &mut Vec<u8>, json: &[u8]) {
    if !events.is_empty() {
        events.push(b',');
    }
    events.extend_from_slice(json);
}
