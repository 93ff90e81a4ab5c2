//! The list of one user's threads with one agent.

use std::sync::Arc;

use futures_util::future::try_join_all;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode, Uri};
use http_body_util::Full;
use serde::Serialize;
use serde_json::value::RawValue;

use super::draft::{Draft, Failure, until_unchanged};
use super::{Named, record};
use crate::http::media;
use crate::resume::store::documents::{Address, Place};
use crate::resume::store::{Digest, StoreError};
use crate::resume::{Body, Runs, User};
use crate::server::Problem;

const PAGE_LENGTH: usize = 50;

#[derive(Serialize)]
struct Page {
    threads: Vec<Summary>,
    next: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    thread_id: String,
    updated_at: u64,
    running: bool,
    interrupts: Vec<Box<RawValue>>,
}

pub(super) async fn list(
    runs: &Arc<Runs>,
    user: &User,
    agent_path: &str,
    uri: &Uri,
) -> Result<Response<Body>, Problem> {
    let address = Named::new(user, agent_path, "").address();
    let listed =
        (runs.store.documents).list(address.user, address.list, start(uri)?, PAGE_LENGTH + 1);
    let mut places = listed.await?;
    let has_more = places
        .drain(places.len().min(PAGE_LENGTH)..)
        .next()
        .is_some();
    let summaries = places.iter().map(|&(updated, key)| {
        until_unchanged(move || summarize(runs, Address { key, ..address }, updated))
    });
    let last = places.last().filter(|_| has_more);
    let page = Page {
        threads: try_join_all(summaries)
            .await?
            .into_iter()
            .flatten()
            .collect(),
        next: last.map(|(time, key)| format!("{time}-{}", key.as_str())),
    };
    let mut response = Response::new(Body::new(Full::new(record::encode(&page))));
    (response.headers_mut()).insert(CONTENT_TYPE, HeaderValue::from_static(media::JSON));
    Ok(response)
}

/// `None` if the thread has just been deleted.
async fn summarize(
    runs: &Arc<Runs>,
    address: Address,
    updated_at: u64,
) -> Result<Option<Summary>, Failure> {
    let mut draft = Draft::read(runs, address, "").await?;
    draft.recover().await?;
    draft.save_if_possible().await?;
    let (is_new, head) = (draft.head.is_new(), draft.head);
    let interrupts = head
        .questions
        .open
        .into_iter()
        .map(|it| RawValue::from_string(it.json));
    let summary = Summary {
        thread_id: head.id,
        updated_at,
        running: head.live.is_some(),
        interrupts: (interrupts.collect::<Result<_, _>>()).map_err(|_| StoreError::corrupt())?,
    };
    Ok((!is_new).then_some(summary))
}

/// The place after which the query asks the page to start.
fn start(uri: &Uri) -> Result<Option<Place>, Problem> {
    let mut pairs = uri.query().unwrap_or_default().split('&');
    let Some(next) = pairs.find_map(|it| it.strip_prefix("next=")) else {
        return Ok(None);
    };
    let place =
        (next.split_once('-')).and_then(|(time, key)| time.parse().ok().zip(Digest::parse(key)));
    let detail = "`next` must be what the page before this one gave";
    (place.map(Some)).ok_or_else(|| Problem::new(StatusCode::BAD_REQUEST, detail))
}
