//! Resumable runs. Most tests run on both stores; those that need Redis are ignored by default.

#![cfg(feature = "cli")]

/// Runs each `async fn(Stores)` on the memory store and on Redis.
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        mod memory {$(
            #[tokio::test]
            async fn $test() {
                crate::support::soon(super::$test(crate::stores::Stores::memory())).await;
            }
        )*}
        mod redis {$(
            #[tokio::test]
            #[ignore = "needs redis-server"]
            async fn $test() {
                crate::support::soon(super::$test(crate::stores::Stores::redis().await)).await;
            }
        )*}
    };
}

/// The same, and on a Cluster of three shards too.
macro_rules! on_every_store {
    ($($test:ident),* $(,)?) => {
        on_both_stores!($($test),*);
        mod cluster {$(
            #[tokio::test]
            #[ignore = "needs redis-server"]
            async fn $test() {
                crate::support::soon(super::$test(crate::stores::Stores::cluster().await)).await;
            }
        )*}
    };
}

mod access;
mod answers;
mod client;
mod cluster;
mod cuts;
mod endings;
mod event_source;
mod format;
mod limits;
mod outages;
mod reading;
mod refusals;
mod replay;
mod router;
mod stores;
mod support;
mod threads;

/// Losing one of these would break users, and nothing else would show it.
const _: fn() = || {
    use agui_wire::{contract::*, resume::*};

    fn shared<T: Send + Sync + Clone + std::fmt::Debug>() {}
    fn moved<T: Send + std::fmt::Debug>() {}
    fn error<T: std::error::Error + Send + Sync + 'static>() {}
    shared::<(
        Store,
        Options,
        Resumable<()>,
        Unanswered,
        Approvals,
        Receipt,
    )>();
    shared::<(
        Proposal,
        Ruling<'_>,
        Decision,
        Audit,
        Reporter,
        LegacyInterrupts,
    )>();
    moved::<(Body, Claim, Permit)>();
    error::<StoreError>();
    error::<ApprovalError>();
};
