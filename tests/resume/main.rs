//! Resumable runs. Most tests run on both stores; those that need Redis are ignored by default.

#![cfg(feature = "cli")]

/// Runs each `async fn(Stores)` on one kind of Redis store, in a module of that name.
macro_rules! on_store {
    ($store:ident: $($test:ident),* $(,)?) => {
        mod $store {$(
            #[tokio::test]
            #[ignore = "needs redis-server"]
            async fn $test() {
                crate::support::soon(super::$test(crate::stores::Stores::$store().await)).await;
            }
        )*}
    };
}

/// The same on one Redis and on a Cluster of three shards.
macro_rules! on_redis_and_cluster {
    ($($test:ident),* $(,)?) => {
        on_store!(redis: $($test),*);
        on_store!(cluster: $($test),*);
    };
}

/// The same on the memory store and on one Redis.
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        mod memory {$(
            #[tokio::test]
            async fn $test() {
                crate::support::soon(super::$test(crate::stores::Stores::memory())).await;
            }
        )*}
        on_store!(redis: $($test),*);
    };
}

/// The same on all three.
macro_rules! on_every_store {
    ($($test:ident),* $(,)?) => {
        on_both_stores!($($test),*);
        on_store!(cluster: $($test),*);
    };
}

/// Runs the tests of threads on every backend: memory, SQLite, one Redis and a Cluster. A Cluster is
/// slow to start, so they take turns on one.
macro_rules! on_every_record {
    ($($test:ident),* $(,)?) => {
        on_both_stores!($($test),*);
        mod sqlite {$(
            #[tokio::test]
            async fn $test() {
                let folder = tempfile::tempdir().unwrap();
                let store = agui_wire::resume::Store::file(folder.path().join("db")).unwrap();
                crate::support::soon(super::$test(crate::stores::Stores::Memory(store))).await;
            }
        )*}
        #[tokio::test]
        #[ignore = "needs redis-server"]
        async fn all_on_a_cluster() {
            let stores = crate::stores::Stores::cluster().await;
            $(
                println!(stringify!($test));
                crate::support::soon(Box::pin($test(stores.clone()))).await;
                stores.on_each_node(&["FLUSHALL"]);
            )*
        }
    };
}

mod access;
mod answers;
mod client;
mod cluster;
mod compressed;
mod cuts;
mod endings;
mod event_source;
mod fairness;
mod format;
mod history;
mod keeping;
mod limits;
mod outages;
mod reading;
mod refusals;
mod replay;
mod retired;
mod router;
#[path = "../support/stores.rs"]
mod stores;
mod support;
mod tabs;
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
