//! Gives a whole thread as a standard stream: its history, and then its live run or its last ending.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::{self, StreamExt};
use http::header::ORIGIN;
use http::{HeaderName, Request, Response};

use super::draft::{Draft, Failure, annotate};
use super::record::{Entry, Head, Kind, Latest, message_name};
use super::unfinished::{stand_in, with_whole_arguments};
use super::{Named, VERSION};
use crate::Event;
use crate::event::RunStartedEvent;
use crate::pipeline::PROTOCOL_VERSION;
use crate::resume::reader::{self, Cursor};
use crate::resume::store::{RunName, StoreError};
use crate::resume::{Body, RUN_LOCATION, Runs, Served, cors, location};

/// The response header that says how many events were added, which do not count for `after`.
const RUN_PRELUDE: HeaderName = HeaderName::from_static("agui-run-prelude");

/// The official client reads no event over 10 MiB, and a reader should hold no more than this at once.
const PAGE_BYTES: usize = 8 << 20;

/// One message of the history.
enum Line {
    /// Its key, and those of its calls whose arguments may have been cut off.
    Stored(String, Vec<String>),
    /// The result that stands in for that of the call with this id.
    StandIn(String),
}

/// `None` if there is no such thread.
pub(super) async fn connect(
    runs: &Arc<Runs>,
    named: &Named<'_>,
    request: &Request<()>,
) -> Result<Option<Response<Body>>, Failure> {
    let mut draft = Draft::open(runs, named).await?;
    draft.save_if_possible().await?;
    if runs.options.thread_retention.is_some() && !draft.head.is_new() {
        // A thread that is only read is in use too, and can be read while the store takes no writes.
        let _ = annotate(runs, draft.address, draft.revision, Vec::new()).await;
    }
    let (live, mut state) = (draft.head.live.clone(), None);
    let (handle, run_id, version) = match (&live, &draft.head.latest) {
        (Some(live), _) => (live.handle, live.run_id.clone(), live.version),
        (_, Some(latest)) => (latest.handle, latest.run_id.clone(), draft.head.version),
        _ => return Ok(None),
    };
    if live.is_some() {
        state = draft.take_input().await?.1;
    }
    if state.is_none() {
        state = draft.state().await?;
    }
    let page_bytes = PAGE_BYTES.min(runs.options.limits.max_event_size() / 2);
    let mut pages = pages(draft.entries().await?, &draft.head.unfinished, page_bytes).into_iter();
    let first_page = read_page(&draft, pages.next().unwrap_or_default()).await?;

    let name = RunName::of(&run_id);
    let (mut cursor, mut own_start, mut remembered) = (None, None, String::new());
    if live.is_some() {
        let cursor = cursor.insert(Cursor::new(runs.clone(), handle, name.clone()));
        // With no record, the agent has refused the run.
        remembered = cursor.wait_for_agent().await?.ok_or(Failure::Changed)?.cors;
        own_start = cursor.take_start().await;
    } else if request.headers().contains_key(ORIGIN) {
        // So the page that began the last run can read the thread while its agent is down.
        let record = runs.store.describe(handle).await.unwrap_or_default();
        remembered = record.map(|it| it.cors).unwrap_or_default();
    }
    let started = RunStartedEvent::new(named.id, &*run_id).with_protocol_version(PROTOCOL_VERSION);
    let start = (own_start.clone()).unwrap_or_else(|| line(&Event::from(started).to_json()));
    let snapshot = line(&format!(
        r#"{{"type":"MESSAGES_SNAPSHOT","messages":[{first_page}]}}"#
    ));

    // No event adds messages to a snapshot but the `RUN_STARTED` that has them in its input. So a long
    // history comes first, in runs of its own.
    let (mut before, mut after) = (Vec::new(), vec![start]);
    let history_ids = format!(
        r#""threadId":{},"runId":"history""#,
        serde_json::json!(named.id)
    );
    let finished = line(&format!(r#"{{"type":"RUN_FINISHED",{history_ids}}}"#));
    if pages.len() == 0 {
        after.push(snapshot);
    } else {
        let started = line(&format!(r#"{{"type":"RUN_STARTED",{history_ids}}}"#));
        before = vec![started, snapshot, finished.clone()];
    }
    after.extend(state.map(|it| line(&format!(r#"{{"type":"STATE_SNAPSHOT","snapshot":{it}}}"#))));
    if let Some(latest) = draft.head.latest.as_ref().filter(|_| live.is_none()) {
        after.extend(ending(&draft.head, latest).iter().map(|it| line(it)));
    }
    let own = usize::from(own_start.is_some() || live.is_none());
    let added = before.len() + 2 * pages.len() + after.len() - own;

    let (draft, history_ids) = (Arc::new(draft), Arc::new(history_ids));
    let later_pages = stream::iter(pages).then(move |page| {
        let (draft, ids, finished) = (draft.clone(), history_ids.clone(), finished.clone());
        async move {
            let messages = read_page(&draft, page).await;
            let messages =
                messages.map_err(|it| tracing::warn!("cut off a thread's history: {it}"));
            let input = format!(
                r#"{{{ids},"messages":[{}],"tools":[],"context":[]}}"#,
                messages.ok()?
            );
            let started = line(&format!(
                r#"{{"type":"RUN_STARTED",{ids},"input":{input}}}"#
            ));
            Some([started, finished].concat().into())
        }
    });
    let ready = |lines: Vec<Bytes>| stream::iter(lines).map(Some);
    let lines = ready(before).chain(later_pages).chain(ready(after));
    let mut response = reader::respond_with(runs, name, lines.boxed(), cursor, request);

    tracing::info!(id = crate::Excerpt::new(&run_id).as_str(), "connected");
    response.extensions_mut().insert(Served::Rejoin);
    let headers = response.headers_mut();
    let location = location::of(&runs.options.path_prefix, named.agent_path, handle);
    headers.insert(RUN_LOCATION, location);
    headers.insert(RUN_PRELUDE, added.into());
    headers.insert(VERSION, version.into());
    cors::repeat(&remembered, headers);
    cors::expose(
        headers,
        "Agui-Run-Location, Agui-Run-Prelude, Agui-Thread-Version",
    );
    Ok(Some(response))
}

/// The events that end the stream of a thread with no live run. An open question is asked again.
fn ending(head: &Head, latest: &Latest) -> Vec<String> {
    let (open, signals) = (&head.questions.open, &head.questions.signals);
    if open.is_empty() {
        return vec![latest.ending.clone()];
    }
    let finished = Event::run_finished(&*head.id, &*latest.run_id).to_json();
    if !signals.is_empty() {
        return signals.iter().cloned().chain([finished]).collect();
    }
    let interrupts: Vec<_> = open.iter().map(|it| &*it.json).collect();
    let outcome = format!(
        r#"{{"type":"interrupt","interrupts":[{}]}}"#,
        interrupts.join(",")
    );
    let members = &finished[..finished.len() - 1];
    vec![format!(r#"{members},"outcome":{outcome}}}"#)]
}

/// Puts the history in the order that a model's provider needs, where each call is followed by one
/// result, and splits it into pages of about this size.
fn pages(
    entries: Vec<(String, Entry)>,
    unfinished: &[String],
    page_bytes: usize,
) -> Vec<Vec<Line>> {
    let calls: HashSet<_> = entries.iter().flat_map(|it| &it.1.calls).collect();
    let call_of = |entry: &Entry| calls.get(entry.result_of.as_ref()?).copied();
    let mut results: HashMap<_, Vec<_>> = HashMap::new();
    for message in &entries {
        if let Some(call) = call_of(&message.1) {
            results.entry(call).or_default().push(message);
        }
    }
    for found in results.values_mut() {
        if found.iter().any(|it| it.1.kind != Kind::StandIn) {
            found.retain(|it| it.1.kind != Kind::StandIn);
        }
    }
    let unfinished: HashSet<_> = unfinished.iter().collect();
    let (mut pages, mut page, mut bytes) = (Vec::new(), Vec::new(), 0);
    for (key, entry) in entries.iter().filter(|it| call_of(&it.1).is_none()) {
        let own = entry.calls.iter().map(|call| (call, results.remove(call)));
        let (mut found, mut missing, mut cut) = (Vec::new(), Vec::new(), Vec::new());
        for (call, results) in own {
            if results.is_none() && unfinished.contains(call) {
                missing.push(call.clone());
            }
            let has_stand_in = results
                .iter()
                .flatten()
                .any(|it| it.1.kind == Kind::StandIn);
            if has_stand_in || missing.last() == Some(call) {
                cut.push(call.clone());
            }
            found.extend(results.into_iter().flatten());
        }
        found.sort_by_key(|it| it.1.position);
        let found = found
            .into_iter()
            .map(|(key, it)| (Line::Stored(key.clone(), Vec::new()), it.bytes));
        let lines = [(Line::Stored(key.clone(), cut), entry.bytes)]
            .into_iter()
            .chain(found);
        for (line, size) in lines.chain(missing.into_iter().map(|it| (Line::StandIn(it), 0))) {
            if bytes + size > page_bytes && !page.is_empty() {
                pages.push(std::mem::take(&mut page));
                bytes = 0;
            }
            bytes += size;
            page.push(line);
        }
    }
    pages.push(page);
    pages
}

/// The JSON texts of these messages, with commas between them.
async fn read_page(draft: &Draft, page: Vec<Line>) -> Result<String, Failure> {
    let names = page.iter().filter_map(|line| match line {
        Line::Stored(key, _) => Some(message_name(key)),
        Line::StandIn(_) => None,
    });
    let mut stored = draft.parts(names.collect()).await?.into_iter();
    let mut messages = String::new();
    for line in page {
        if !messages.is_empty() {
            messages.push(',');
        }
        match line {
            Line::StandIn(call) => messages += &stand_in(&call),
            Line::Stored(_, cut) => {
                let json = stored.next().flatten().ok_or_else(StoreError::corrupt)?;
                let json = str::from_utf8(&json).map_err(|_| StoreError::corrupt())?;
                let mended = (!cut.is_empty()).then(|| with_whole_arguments(json, &cut));
                messages += mended.flatten().as_ref().map_or(json, |it| &it.0);
            }
        }
    }
    Ok(messages)
}

fn line(json: &str) -> Bytes {
    [json, "\n"].concat().into()
}
