//! Decides whose request goes to the receiver next, and when.
//!
//! Only one delivery of each user waits in the endpoint's queue, and the user's others wait behind
//! that one. Both queues are first in, first out, so users take turns.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Mutex as Queue, OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{Instant, timeout_at};

use super::backoff;
use crate::client::backoff::Backoff;

/// It bounds the connections to the receiver, and the memory of the batches that are under way.
const MOST_REQUESTS: usize = 128;

/// The rest stay free, so that another user need not wait for the slow answers to this one's.
const MOST_REQUESTS_OF_A_USER: usize = 112;

/// Even an overloaded receiver gets this many at once, so that one slow batch does not stop all others.
const LEAST_REQUESTS: usize = 4;

/// What all of a process's deliveries to one receiver share.
pub(super) struct Endpoint {
    /// The users who are waiting or sending, with the number of their deliveries that are.
    users: Mutex<HashMap<String, (UserQueue, usize)>>,
    queue: Queue<()>,
    load: watch::Sender<Load>,
}

#[derive(Clone)]
struct UserQueue {
    requests: Arc<Semaphore>,
    queue: Arc<Queue<()>>,
}

struct Load {
    requests: usize,
    /// How many may be under way. An overload halves it, and each success adds one.
    limit: usize,
    paused_until: Instant,
    backoff: Backoff,
    is_disabled: bool,
}

/// While this lives, the endpoint keeps the user's queue.
struct Member<'e> {
    endpoint: &'e Endpoint,
    user: &'e str,
}

/// The right to make one request.
pub(super) struct Turn<'e> {
    _share: OwnedSemaphorePermit,
    member: Member<'e>,
}

impl Endpoint {
    pub(super) fn new() -> Self {
        Self {
            users: Mutex::default(),
            queue: Queue::new(()),
            load: watch::Sender::new(Load {
                requests: 0,
                limit: MOST_REQUESTS,
                paused_until: Instant::now(),
                backoff: backoff(),
                is_disabled: false,
            }),
        }
    }

    /// Waits for this user's turn. `None` if the endpoint is disabled.
    pub(super) async fn turn<'e>(&'e self, user: &'e str) -> Option<Turn<'e>> {
        let (member, own) = self.join(user);
        let share = own.requests.acquire_owned().await.ok()?;
        {
            let _first_of_its_user = own.queue.lock().await;
            let _first_of_all = self.queue.lock().await;
            let mut changes = self.load.subscribe();
            loop {
                let has_room = |load: &Load| load.is_disabled || load.requests < load.limit;
                let until = match &*changes.wait_for(has_room).await.ok()? {
                    load if load.is_disabled => return None,
                    load if load.paused_until > Instant::now() => load.paused_until,
                    _ => break,
                };
                let _ = timeout_at(until, changes.changed()).await;
            }
            self.load.send_modify(|load| load.requests += 1);
        }
        Some(Turn {
            _share: share,
            member,
        })
    }

    pub(super) fn speed_up(&self) {
        self.load.send_modify(|load| {
            load.limit = MOST_REQUESTS.min(load.limit + 1);
            load.backoff = backoff();
        });
    }

    pub(super) fn slow_down(&self) {
        (self.load).send_modify(|load| load.limit = LEAST_REQUESTS.max(load.limit / 2));
    }

    /// Sends nothing for at least this long, and for longer each time until a request succeeds.
    pub(super) fn pause(&self, least: Duration) {
        self.load.send_modify(|load| {
            let now = Instant::now();
            // The requests that were under way together count as one refusal.
            if load.paused_until <= now {
                load.paused_until = now + load.backoff.next_pause();
            }
            load.paused_until = load.paused_until.max(now + least);
        });
    }

    /// Says whether it was enabled until now.
    pub(super) fn disable(&self) -> bool {
        (self.load).send_if_modified(|load| !std::mem::replace(&mut load.is_disabled, true))
    }

    pub(super) fn is_disabled(&self) -> bool {
        self.load.borrow().is_disabled
    }

    fn join<'e>(&'e self, user: &'e str) -> (Member<'e>, UserQueue) {
        let mut users = self.users();
        let (own, members) = users.entry(user.to_owned()).or_insert_with(|| {
            let requests = Arc::new(Semaphore::new(MOST_REQUESTS_OF_A_USER));
            let queue = Arc::default();
            (UserQueue { requests, queue }, 0)
        });
        *members += 1;
        let endpoint = self;
        (Member { endpoint, user }, own.clone())
    }

    fn users(&self) -> MutexGuard<'_, HashMap<String, (UserQueue, usize)>> {
        self.users.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Member<'_> {
    fn drop(&mut self) {
        let mut users = self.endpoint.users();
        match users.get_mut(self.user) {
            Some((_, members @ 2..)) => *members -= 1,
            _ => drop(users.remove(self.user)),
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        (self.member.endpoint.load).send_modify(|load| load.requests -= 1);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use futures_util::stream::{FuturesUnordered, StreamExt};
    use tokio::time::sleep;

    use super::*;

    const ANSWER_TIME: Duration = Duration::from_secs(1);

    /// When each request began, in whole seconds, if they all wait from the start in this order.
    async fn starts(endpoint: &Endpoint, users: &[&str]) -> Vec<u64> {
        let start = Instant::now();
        let request = async |(index, user)| {
            let _turn = endpoint.turn(user).await.unwrap();
            let waited = start.elapsed().as_secs();
            sleep(ANSWER_TIME).await;
            endpoint.speed_up();
            (index, waited)
        };
        let all = FuturesUnordered::from_iter(users.iter().copied().enumerate().map(request));
        let mut all: Vec<_> = all.collect().await;
        all.sort();
        all.into_iter().map(|(_, waited)| waited).collect()
    }

    fn count(starts: &[u64], second: u64) -> usize {
        starts.iter().filter(|it| **it == second).count()
    }

    #[tokio::test(start_paused = true)]
    async fn a_backlog_of_one_user_does_not_delay_another() {
        let endpoint = Endpoint::new();
        let starts = starts(&endpoint, &[&["ada"; 3000][..], &["bob"]].concat()).await;
        assert_eq!(starts[3000], 0);
        assert!(endpoint.users().is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn users_take_turns_when_every_request_is_taken() {
        let users = [&["ada"; 1000][..], &["bob"; 1000], &["eve"; 1000], &["joe"]].concat();
        let starts = starts(&Endpoint::new(), &users).await;
        assert!(starts[3000] <= 1);
        assert_eq!([0, 1, 2].map(|it| count(&starts, it)), [MOST_REQUESTS; 3]);
        for own in starts[..3000].chunks(1000) {
            assert!(count(own, 2).abs_diff(MOST_REQUESTS / 3) <= 2);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn after_a_pause_the_requests_grow_again_with_each_success() {
        let endpoint = Endpoint::new();
        for _ in 0..MOST_REQUESTS {
            endpoint.slow_down();
            endpoint.pause(Duration::from_secs(5));
        }
        let starts = starts(&endpoint, &["ada"; 100]).await;
        assert_eq!([4, 5, 6, 7].map(|it| count(&starts, it)), [0, 4, 8, 16]);
    }

    #[tokio::test(start_paused = true)]
    async fn disabling_ends_every_wait() {
        let endpoint = Endpoint::new();
        endpoint.pause(Duration::from_secs(3600));
        let mut waiting =
            FuturesUnordered::from_iter(["ada", "ada", "bob"].map(|it| endpoint.turn(it)));
        assert!(waiting.next().now_or_never().is_none());
        let start = Instant::now();
        assert!(endpoint.disable() && !endpoint.disable());
        assert!(waiting.all(async |turn| turn.is_none()).await);
        assert_eq!(start.elapsed(), Duration::ZERO);
    }
}
