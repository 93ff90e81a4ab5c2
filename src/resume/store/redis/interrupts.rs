//! The records of interrupts in Redis. `interrupts.lua` has the operations.

use std::sync::LazyLock;
use std::time::Duration;

use futures_util::future::try_join_all;

use super::script::{Call, Script};
use super::{Redis, StoreError, millis};
use crate::resume::store::ids::partition_of;
use crate::resume::store::interrupts::{ClaimRequest, Claimed, Entry, Key, PAGE, Stored};

static INTERRUPTS: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("interrupts.lua")));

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
        let own = self.partition_of_thread(key);
        let count = async |partition| {
            self.connector
                .invoke::<u64>(&operation("count", key, partition))
                .await
        };
        let others = try_join_all(self.partitions().filter(|it| *it != own).map(count)).await?;
        let max_entries = max_entries.saturating_sub(others.iter().sum());
        let call = self
            .on_thread("put", key)
            .arg(millis(retention))
            .arg(proposal)
            .arg(max_entries);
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
            .invoke(&self.on_thread("list", thread).arg(named))
            .await
    }

    pub(in crate::resume::store) async fn listed_claims(
        &self,
        thread: &str,
    ) -> Result<Vec<Entry>, StoreError> {
        let entries: Vec<Fields> = self
            .connector
            .invoke(&self.on_thread("claims", thread))
            .await?;
        Ok(entries.into_iter().map(entry).collect())
    }

    pub(in crate::resume::store) async fn claim_entry(
        &self,
        key: &Key,
        request: &ClaimRequest,
    ) -> Result<Claimed, StoreError> {
        // The connector repeats a call whose reply was lost, and the token tells that from a rival.
        let token = uuid::Uuid::new_v4().simple().to_string();
        let call = self
            .on_thread("claim", key)
            .arg(millis(request.retention))
            .arg(&request.proposal)
            .arg(token)
            .arg(&request.audit)
            .arg(request.may_consume)
            .arg(request.awaits_result)
            .arg(request.is_listed);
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
        let call = self
            .on_thread("settle", key)
            .arg(millis(retention))
            .arg(result);
        self.connector.invoke(&call).await
    }

    pub(in crate::resume::store) async fn unsettled_entries(
        &self,
        namespace: &str,
    ) -> Result<Vec<Entry>, StoreError> {
        let list = async |partition| {
            let call = operation("unsettled", namespace, partition).arg(PAGE);
            self.connector.invoke::<Vec<Fields>>(&call).await
        };
        let entries = try_join_all(self.partitions().map(list)).await?;
        Ok(entries
            .into_iter()
            .flatten()
            .take(PAGE)
            .map(entry)
            .collect())
    }

    fn on_thread(&self, name: &str, subject: &str) -> Call {
        operation(name, subject, self.partition_of_thread(subject))
    }

    /// On a Cluster, the interrupts of a thread share a partition.
    fn partition_of_thread(&self, subject: &str) -> Option<u8> {
        let thread = subject.split(':').nth(1).unwrap_or_default();
        self.connector.is_cluster().then(|| partition_of(thread))
    }
}

fn operation(name: &str, subject: &str, partition: Option<u8>) -> Call {
    let mut parts = subject.split(':');
    let namespace = parts.next().unwrap_or_default();
    let thread = parts
        .next()
        .map(|thread| format!("{namespace}:{thread}"))
        .unwrap_or_default();
    (Call::new(&INTERRUPTS, partition, name).arg(subject))
        .key(&["interrupt:", subject])
        .key(&["interrupts"])
        .key(&["interrupts:open:", &thread])
        .key(&["interrupts:claimed:", &thread])
        .key(&["interrupts:unsettled:", namespace])
}

fn entry((proposal, audit, awaits_result, result): Fields) -> Entry {
    Entry {
        proposal,
        audit,
        awaits_result,
        result,
    }
}
