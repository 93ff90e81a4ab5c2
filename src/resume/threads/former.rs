//! Carries over the threads that release 0fd0206 stored in Redis.
//!
//! Such a thread is its latest run, with the messages and state that this began with, and links that
//! lead to runs. The links' names are hashes, so a thread can be found only when a request names it.

use super::draft::{Draft, Failure};
use super::plan::Plan;
use super::questions::Answer;
use super::record::{self, INPUT, Live};
use super::{Input, Named};
use crate::resume::Runs;
use crate::resume::reader::Cursor;
use crate::resume::store::documents::now;
use crate::resume::store::{Attachment, Digest, Handle, RunName, StoreError};
use crate::resume::user::Identity;
use crate::{Diagnostics, Json};

/// Makes the thread's former latest run its live one, which then ends like any other.
pub(super) async fn carry_over(draft: &mut Draft, named: &Named<'_>) -> Result<(), Failure> {
    let runs = draft.runs.clone();
    // The agent may have refused the run that was requested last.
    for handle in follow(&runs, named, &[("requested", ""), ("accepted", "")]).await? {
        let prelude = runs.store.attachment(handle, Attachment::Prelude).await?;
        let Some((prelude, ids)) = prelude.zip(runs.store.ids(handle).await?) else {
            continue;
        };
        draft.note_run(handle);
        if draft.head.live.is_none() {
            let input = input_of(&prelude, &runs).ok_or_else(StoreError::corrupt)?;
            let (plan, _) = Plan::of(draft, &input, false).await?;
            draft.set(INPUT, Some(record::encode(&plan)));
            draft.head.live = Some(Live {
                handle,
                run_id: ids.run_id,
                version: now(),
                answered: None,
            });
            draft.head.former_until = now() + 2 * runs.options.retention.as_millis() as u64;
        }
    }
    Ok(())
}

/// A prelude is a `MESSAGES_SNAPSHOT` and a `STATE_SNAPSHOT`, each on a line or left out.
fn input_of(prelude: &[u8], runs: &Runs) -> Option<Input> {
    let (limits, mut input) = (&runs.options.limits, crate::value::Object::new());
    for line in str::from_utf8(prelude).ok()?.lines() {
        let mut event = Json::parse(line, limits, &mut Diagnostics::new()).ok()?;
        for (from, to) in [("messages", "messages"), ("snapshot", "state")] {
            event
                .as_object_mut()?
                .remove(from)
                .map(|it| input.insert(to, it));
        }
    }
    Input::read(Json::Object(input).to_string().as_bytes(), limits).ok()
}

/// Takes over the answer that one of these interrupts got, if the thread has had none since.
pub(super) async fn recall_answer(
    draft: &mut Draft,
    named: &Named<'_>,
    ids: &[String],
) -> Result<(), Failure> {
    if draft.head.former_until < now() || draft.head.questions.last_answer.is_some() {
        return Ok(());
    }
    let (runs, questions) = (&draft.runs, &mut draft.head.questions);
    for id in ids {
        for handle in follow(runs, named, &[("answer", id)]).await? {
            let Some(run_id) = runs.store.ids(handle).await?.map(|it| it.run_id) else {
                continue;
            };
            let cursor = Cursor::new(runs.clone(), handle, RunName::of(&run_id));
            let is_latest = (draft.head.latest.as_ref()).is_some_and(|it| it.handle == handle);
            let may_be_retried = is_latest && cursor.has_failed().await?;
            questions.open.retain(|it| it.id != *id);
            let answer = questions.last_answer.get_or_insert(Answer {
                run_id: run_id.clone(),
                ids: Vec::new(),
                may_be_retried,
            });
            answer
                .ids
                .extend((answer.run_id == run_id).then(|| id.clone()));
        }
    }
    Ok(())
}

/// The runs that a thread's links of these kinds and ids lead to.
async fn follow(
    runs: &Runs,
    named: &Named<'_>,
    links: &[(&str, &str)],
) -> Result<Vec<Handle>, StoreError> {
    let mut owners: Vec<_> = named.user.keys().map(str::to_owned).collect();
    // A cookie that was signed anew was linked to its last run, which has the hash of the first cookie.
    if matches!(runs.options.identity, Identity::Cookie(_)) {
        for cookie in Vec::from_iter(named.user.keys().filter_map(Digest::parse)) {
            if let Some(run) = follow_one(runs, cookie, "caller", "").await? {
                let first = runs.store.attachment(run, Attachment::Caller).await?;
                owners.extend(first.map(|it| String::from_utf8_lossy(&it).into_owned()));
            }
        }
    }
    let mut handles = Vec::new();
    for owner in owners {
        for (kind, id) in links {
            handles.extend(follow_one(runs, named.key_under(&owner), kind, id).await?);
        }
    }
    handles.dedup();
    Ok(handles)
}

async fn follow_one(
    runs: &Runs,
    group: Digest,
    kind: &str,
    id: &str,
) -> Result<Option<Handle>, StoreError> {
    let name = Digest::of("link", [group.as_str(), kind, id].map(str::as_bytes));
    runs.store.follow(group, name).await
}
