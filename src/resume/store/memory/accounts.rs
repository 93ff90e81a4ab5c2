//! What each user holds of a store in memory, and what they all do.

use std::collections::HashMap;

use slab::Slab;

use crate::resume::store::{Digest, Usage};

#[derive(Default)]
pub(super) struct Accounts {
    pub(super) total: Usage,
    by_caller: HashMap<Digest, AccountId>,
    open: Slab<Account>,
}

/// Each run keeps the id of its user's account, so that a token needs no search for that.
#[derive(Clone, Copy)]
pub(super) struct AccountId(usize);

#[derive(Clone, Copy, Default)]
pub(super) struct Account {
    pub(super) held: Usage,
    pub(super) live_runs: u64,
}

impl Accounts {
    pub(super) fn of(&self, caller: Digest) -> Account {
        (self.by_caller.get(&caller)).map_or_else(Account::default, |id| self.open[id.0])
    }

    pub(super) fn held(&self, id: AccountId) -> Usage {
        self.open[id.0].held
    }

    pub(super) fn add_run(&mut self, caller: Digest) -> AccountId {
        let open = || AccountId(self.open.insert(Account::default()));
        let id = *self.by_caller.entry(caller).or_insert_with(open);
        let account = &mut self.open[id.0];
        account.live_runs += 1;
        account.held.runs += 1;
        self.total.runs += 1;
        id
    }

    /// Something of this user's that took `old` bytes now takes `new`.
    pub(super) fn resize(&mut self, id: AccountId, old: u64, new: u64) {
        for usage in [&mut self.total, &mut self.open[id.0].held] {
            usage.bytes = usage.bytes - old + new;
        }
    }

    pub(super) fn end_run(&mut self, id: AccountId) {
        self.open[id.0].live_runs -= 1;
    }

    pub(super) fn remove_run(&mut self, id: AccountId, caller: Digest, bytes: u64) {
        self.resize(id, bytes, 0);
        self.total.runs -= 1;
        self.open[id.0].held.runs -= 1;
        if self.open[id.0].held.runs == 0 {
            self.open.remove(id.0);
            self.by_caller.remove(&caller);
        }
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.by_caller.shrink_to_fit();
        self.open.shrink_to_fit();
    }
}
