//! One limit on the memory of all request bodies.
//!
//! Each body has a [`Claim`] on a [`Pool`] for as long as it is held. Three rules keep a few large
//! bodies from shutting out the rest:
//!
//! - When a claim does not fit, bodies that are still arriving are refused to make room: first those
//!   of the [`Holder`]s who have more on the way, then its own holder's larger ones. If that would not
//!   be enough, the claim itself is refused.
//! - A whole body cannot be taken back from its agent, so each claim must leave room for smaller ones.
//! - A claim waits only for parsers. They wait for nothing, so there can be no deadlock.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::take;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http::{Extensions, StatusCode};

use super::Problem;

/// A claim leaves this many times its own size free, up to an eighth of the pool.
const SPARE_FACTOR: usize = 64;

/// Whose bodies count together. As an extension of a request, it stands for that request's user.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Holder(u64);

impl Holder {
    pub(crate) fn named(name: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        Self(hasher.finish())
    }

    /// With no user, it is the peer's address.
    pub(crate) fn of(request: &Extensions) -> Self {
        let peer = || Self::named(request.get().map(SocketAddr::ip));
        request.get().copied().unwrap_or_else(peer)
    }
}

/// A body that is still arriving: its holder, its size and its id.
type Arrival = (Holder, usize, u64);

pub(crate) struct Pool {
    limit: usize,
    next_id: AtomicU64,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    used: usize,
    /// The part of `used` that parsers will soon give back.
    parsing: usize,
    /// The claims that can be refused. One that is missing here has been refused.
    arriving: BTreeMap<Arrival, Waker>,
    /// The sum of each holder's among those, and the holders by that sum.
    totals: HashMap<Holder, usize>,
    by_total: BTreeSet<(usize, Holder)>,
    /// The claims that wait for a parser, by id.
    waiting: BTreeMap<u64, Waker>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    Arriving,
    Parsing,
    Whole,
}

/// A share of a pool, until it is dropped.
pub(crate) struct Claim {
    pool: Arc<Pool>,
    holder: Holder,
    id: u64,
    bytes: usize,
    stage: Stage,
}

impl Pool {
    pub(super) fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self {
            limit,
            next_id: AtomicU64::new(0),
            ledger: Mutex::default(),
        })
    }

    /// A claim of no bytes yet, for a body that has arrived.
    pub(crate) fn claim(self: &Arc<Self>) -> Claim {
        self.claim_for(Holder::default())
    }

    /// A claim of no bytes yet, for a body that is to arrive.
    pub(crate) fn claim_for(self: &Arc<Self>, holder: Holder) -> Claim {
        Claim {
            pool: self.clone(),
            holder,
            id: self.next_id.fetch_add(1, Ordering::Relaxed),
            bytes: 0,
            stage: Stage::Whole,
        }
    }

    /// The most that one request counts as. It fits, so whatever `Limits` allow is served while the
    /// server is quiet. And little fits beside it, since its parser may take twice as much.
    pub(super) fn largest_claim(&self) -> usize {
        self.limit / 4 * 3
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn refusal(&self) -> Problem {
        let limit = self.limit;
        tracing::warn!(limit, "refused a request: too many bytes are in flight");
        let detail = format!("requests are at their limit of {limit} bytes in flight; try again");
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail).at_limit("max_inflight_bytes")
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Pool").field("limit", &self.limit)).finish_non_exhaustive()
    }
}

impl Claim {
    #[cfg(feature = "websocket")]
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Changes the claim to `bytes`, or refuses it and leaves it empty. A claim that is
    /// [`Stage::Arriving`] may be refused later too: its task is woken, and the next call says so.
    pub(crate) fn poll_hold(
        &mut self,
        cx: &Context<'_>,
        bytes: usize,
        stage: Stage,
    ) -> Poll<Result<(), Problem>> {
        let pool = self.pool.clone();
        let (wanted, mut ledger) = (bytes.min(pool.largest_claim()), pool.ledger());
        let (before, was_refused) = (self.bytes, !ledger.leave(self));
        let ceiling = pool.limit - wanted.saturating_mul(SPARE_FACTOR).min(pool.limit / 8);
        let excess = |ledger: &Ledger| match wanted > before {
            true => ledger.used.saturating_add(wanted).saturating_sub(ceiling),
            false => 0,
        };
        let lacking = excess(&ledger).saturating_sub(ledger.parsing);
        if was_refused || !ledger.make_room(self.holder, wanted, lacking) {
            drop(ledger);
            return Poll::Ready(Err(pool.refusal()));
        }
        if excess(&ledger) > 0 {
            ledger.enter(self, before, stage, cx.waker());
            ledger.waiting.insert(self.id, cx.waker().clone());
            return Poll::Pending;
        }
        ledger.enter(self, wanted, stage, cx.waker());
        Poll::Ready(Ok(()))
    }

    /// Changes the claim to `bytes` of a whole body, which take the place of what it stood for.
    pub(crate) fn settle(mut self, bytes: usize) -> Self {
        let pool = self.pool.clone();
        let (bytes, mut ledger) = (bytes.min(pool.largest_claim()), pool.ledger());
        ledger.leave(&mut self);
        ledger.enter(&mut self, bytes, Stage::Whole, Waker::noop());
        self
    }

    /// Keeps the claim, at the size of `body`, until the last clone or slice of the result is dropped.
    pub(crate) fn keep(self, body: impl AsRef<[u8]> + Send + 'static) -> Bytes {
        struct Kept<T> {
            body: T,
            _claim: Claim,
        }
        impl<T: AsRef<[u8]>> AsRef<[u8]> for Kept<T> {
            fn as_ref(&self) -> &[u8] {
                self.body.as_ref()
            }
        }
        let _claim = self.settle(body.as_ref().len());
        Bytes::from_owner(Kept { body, _claim })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.pool.clone().ledger().leave(self);
    }
}

impl Ledger {
    fn enter(&mut self, claim: &mut Claim, bytes: usize, stage: Stage, waker: &Waker) {
        (claim.bytes, claim.stage) = (bytes, stage);
        self.used += bytes;
        match stage {
            Stage::Arriving if bytes > 0 => {
                (self.arriving).insert((claim.holder, bytes, claim.id), waker.clone());
                self.change_total(claim.holder, |total| total + bytes);
            }
            Stage::Parsing => self.parsing += bytes,
            _ => {}
        }
    }

    /// Empties a claim. It is false if the claim had been refused, and so was no longer counted.
    fn leave(&mut self, claim: &mut Claim) -> bool {
        let bytes = take(&mut claim.bytes);
        self.waiting.remove(&claim.id);
        match claim.stage {
            _ if bytes == 0 => {}
            Stage::Arriving if self.take_arrival((claim.holder, bytes, claim.id)).is_none() => {
                return false;
            }
            Stage::Parsing => {
                self.parsing -= bytes;
                take(&mut self.waiting).into_values().for_each(Waker::wake);
            }
            _ => {}
        }
        self.used -= bytes;
        true
    }

    fn take_arrival(&mut self, arrival: Arrival) -> Option<Waker> {
        let waker = self.arriving.remove(&arrival)?;
        self.change_total(arrival.0, |total| total - arrival.1);
        Some(waker)
    }

    fn change_total(&mut self, holder: Holder, change: impl FnOnce(usize) -> usize) {
        let before = self.totals.remove(&holder).unwrap_or(0);
        self.by_total.remove(&(before, holder));
        if let total @ 1.. = change(before) {
            self.totals.insert(holder, total);
            self.by_total.insert((total, holder));
        }
    }

    /// Frees `lacking` bytes for a claim of this size. If the bodies that must give way to it do not hold
    /// that much, it is false and refuses none.
    fn make_room(&mut self, holder: Holder, size: usize, lacking: usize) -> bool {
        let own_total = self.totals.get(&holder).unwrap_or(&0) + size;
        let largest_of = |holder| {
            let all = self
                .arriving
                .range((holder, 0, 0)..=(holder, usize::MAX, u64::MAX));
            all.rev().map(|(arrival, _)| *arrival)
        };
        let heavier = self.by_total.iter().rev().take_while(|it| it.0 > own_total);
        let of_others = heavier.flat_map(|&(mut total, other)| {
            largest_of(other).take_while(move |arrival| {
                total -= arrival.1;
                total + arrival.1 > own_total
            })
        });
        let mut candidates = of_others.chain(largest_of(holder).take_while(|it| it.1 > size));
        let (mut freed, mut refused) = (0, Vec::new());
        while freed < lacking {
            let Some(arrival) = candidates.next() else {
                return false;
            };
            freed += arrival.1;
            refused.push(arrival);
        }
        drop(candidates);
        let wakers = refused.into_iter().filter_map(|it| self.take_arrival(it));
        wakers.for_each(Waker::wake);
        self.used -= freed;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `None` if it has to wait.
    fn hold(claim: &mut Claim, bytes: usize, stage: Stage) -> Option<bool> {
        match claim.poll_hold(&Context::from_waker(Waker::noop()), bytes, stage) {
            Poll::Ready(held) => Some(held.is_ok()),
            Poll::Pending => None,
        }
    }

    fn held(pool: &Arc<Pool>, bytes: usize, stage: Stage) -> Claim {
        let mut claim = pool.claim();
        assert_eq!(hold(&mut claim, bytes, stage), Some(true), "{bytes}");
        claim
    }

    #[test]
    fn the_largest_that_is_still_arriving_is_refused_first() {
        let pool = Pool::new(8000);
        let _whole = held(&pool, 4000, Stage::Whole);
        let [mut large, mut medium] = [2000, 1000].map(|it| held(&pool, it, Stage::Arriving));
        assert_eq!(hold(&mut pool.claim(), 2000, Stage::Arriving), Some(false));
        assert_eq!(hold(&mut large, 2000, Stage::Arriving), Some(true));

        let _small = held(&pool, 500, Stage::Arriving);
        assert_eq!(hold(&mut large, 2000, Stage::Arriving), Some(false));
        assert_eq!(hold(&mut medium, 1000, Stage::Arriving), Some(true));
        assert_eq!(pool.ledger().used, 5500);
    }

    #[test]
    fn many_small_bodies_of_one_holder_give_way_to_a_larger_one_of_another() {
        let (pool, [eve, bob]) = (Pool::new(8000), ["eve", "bob"].map(Holder::named));
        let mut stalled = [(); 14].map(|()| pool.claim_for(eve));
        for claim in &mut stalled {
            assert_eq!(hold(claim, 500, Stage::Arriving), Some(true));
        }
        assert_eq!(
            hold(&mut pool.claim_for(eve), 2000, Stage::Arriving),
            Some(false)
        );
        let mut bobs = pool.claim_for(bob);
        assert_eq!(hold(&mut bobs, 2000, Stage::Arriving), Some(true));
        assert_eq!(
            hold(&mut pool.claim_for(eve), 500, Stage::Arriving),
            Some(false)
        );
        let kept = stalled.iter_mut().map(|it| hold(it, 500, Stage::Arriving));
        assert_eq!(kept.filter(|it| *it == Some(true)).count(), 10);
        drop((stalled, bobs));
        assert!(pool.ledger().totals.is_empty() && pool.ledger().by_total.is_empty());
    }

    #[test]
    fn whole_bodies_leave_room_for_smaller_ones() {
        let pool = Pool::new(80_000);
        let _whole = [40_000, 30_000].map(|it| held(&pool, it, Stage::Whole));
        assert_eq!(hold(&mut pool.claim(), 200, Stage::Arriving), Some(false));
        let _small = [100; 30].map(|it| held(&pool, it, Stage::Whole));
    }

    #[test]
    fn a_claim_waits_for_a_parser_and_for_nothing_else() {
        let pool = Pool::new(8000);
        let (parser, mut next) = (held(&pool, usize::MAX, Stage::Parsing), pool.claim());
        assert_eq!(hold(&mut next, 3500, Stage::Parsing), None);
        let parsed = parser.settle(4000);
        assert!(pool.ledger().waiting.is_empty());
        assert_eq!(hold(&mut next, 3500, Stage::Parsing), Some(false));
        drop(parsed);
        assert_eq!(hold(&mut next, 3500, Stage::Parsing), Some(true));
    }

    #[test]
    fn a_body_counts_until_its_last_slice_is_dropped() {
        let pool = Pool::new(8000);
        let slice = pool.claim().keep([0; 100]).slice(..1);
        assert_eq!(pool.ledger().used, 100);
        drop(slice);
        assert_eq!(pool.ledger().used, 0);
    }
}
