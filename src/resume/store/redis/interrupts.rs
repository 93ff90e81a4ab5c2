//! The records of interrupts in Redis. `interrupts.lua` has the operations.

use std::sync::LazyLock;
use std::time::Duration;

use redis::{Script, ScriptInvocation};

use super::{Redis, StoreError, millis, script};
use crate::resume::store::interrupts::{ClaimRequest, Claimed, Entry, Key, PAGE, Stored};

static INTERRUPTS: LazyLock<Script> = LazyLock::new(|| script(include_str!("interrupts.lua")));

/// The proposal, the audit, whether a result is awaited, and the result.
type Fields = (String, String, bool, Option<String>);

impl Redis {
    pub(in crate::resume::store) async fn put_entry(
        &self,
        key: &Key,
        proposal: &str,
        retention: Duration,
        max_entries: u64,
    ) -> Result<Stored, StoreError> {
        let mut call = operation("put", key);
        call.arg(millis(retention)).arg(proposal).arg(max_entries);
        Ok(match &*self.connector.invoke::<String>(&call).await? {
            "kept" => Stored::Kept,
            "full" => Stored::Full,
            _ => Stored::Taken,
        })
    }

    pub(in crate::resume::store) async fn list_entries(
        &self,
        thread: &str,
        named: &[Key],
    ) -> Result<Vec<String>, StoreError> {
        self.connector
            .invoke(operation("list", thread).arg(named))
            .await
    }

    pub(in crate::resume::store) async fn listed_claims(
        &self,
        thread: &str,
    ) -> Result<Vec<Entry>, StoreError> {
        let entries: Vec<Fields> = self.connector.invoke(&operation("claims", thread)).await?;
        Ok(entries.into_iter().map(entry).collect())
    }

    pub(in crate::resume::store) async fn claim_entry(
        &self,
        key: &Key,
        request: &ClaimRequest,
    ) -> Result<Claimed, StoreError> {
        // The connector repeats a call whose reply was lost, and the token tells that from a rival.
        let token = uuid::Uuid::new_v4().simple().to_string();
        let mut call = operation("claim", key);
        call.arg(millis(request.retention)).arg(&request.proposal);
        call.arg(token).arg(&request.audit);
        call.arg(request.may_consume).arg(request.awaits_result);
        call.arg(request.is_listed);
        let (is_ours, earlier): (bool, Option<Fields>) = self.connector.invoke(&call).await?;
        Ok(match earlier {
            Some(fields) => Claimed::Earlier(entry(fields)),
            None if is_ours => Claimed::Now,
            None => Claimed::Refused,
        })
    }

    pub(in crate::resume::store) async fn settle_entry(
        &self,
        key: &Key,
        result: &str,
        retention: Duration,
    ) -> Result<bool, StoreError> {
        let mut call = operation("settle", key);
        call.arg(millis(retention)).arg(result);
        self.connector.invoke(&call).await
    }

    pub(in crate::resume::store) async fn unsettled_entries(
        &self,
        namespace: &str,
    ) -> Result<Vec<Entry>, StoreError> {
        let mut call = operation("unsettled", namespace);
        let entries: Vec<Fields> = self.connector.invoke(call.arg(PAGE)).await?;
        Ok(entries.into_iter().map(entry).collect())
    }
}

fn operation(name: &str, subject: &str) -> ScriptInvocation<'static> {
    let mut call = INTERRUPTS.arg(name);
    call.arg(subject);
    call
}

fn entry((proposal, audit, awaits_result, result): Fields) -> Entry {
    Entry {
        proposal,
        audit,
        awaits_result,
        result,
    }
}
