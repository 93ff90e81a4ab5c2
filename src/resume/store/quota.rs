//! How much of a store one user may hold.
//!
//! A user's share shrinks as the store fills. So whoever holds the most is refused first, and always
//! while there is room left for the others. The rule needs only two numbers, what the user holds and
//! what all do, and takes nothing away from anyone.
//!
//! The share is four times the cube of the part that is free. That gives one user half of the store,
//! and the next a sixth. A share in proportion to what is free would let each heavy user take half of
//! the rest, and four of them would lock everybody out. This way it takes eleven.

use super::records::{Limit, Usage};
use crate::resume::Options;

const SHARE_FACTOR: u8 = 4;

/// The limits of a store, on its runs and on its bytes.
#[derive(Clone, Copy)]
pub(super) struct Quota {
    pub(super) max: Usage,
    /// Without this, one user may hold everything.
    has_many_users: bool,
}

/// What a run's bytes are stored for.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Start,
    Events,
}

/// One limit, as it applies to one kind of write. `lack_of_room` in `redis/record.lua` checks it too,
/// since Redis must do that in one step with the write.
#[derive(Clone, Copy)]
pub(super) struct Bound {
    pub(super) max: u64,
    /// The total from which every user is refused.
    pub(super) ceiling: u64,
    /// The factor before the cube in a user's share, or 0 if users have no shares.
    pub(super) factor: u8,
}

impl Quota {
    pub(super) fn of(options: &Options) -> Self {
        Self {
            max: Usage {
                runs: options.max_runs,
                bytes: options.max_total_bytes,
            },
            has_many_users: options.has_many_users(),
        }
    }

    pub(super) fn on_runs(&self) -> Bound {
        self.bound(self.max.runs, self.max.runs, SHARE_FACTOR)
    }

    /// Runs that have started may use the last tenth of the store, and pass their user's share by half.
    pub(super) fn on_bytes(&self, purpose: Purpose) -> Bound {
        let max = self.max.bytes;
        match purpose {
            Purpose::Start => self.bound(max, max - max / 10, SHARE_FACTOR),
            Purpose::Events => self.bound(max, max, SHARE_FACTOR * 3 / 2),
        }
    }

    /// Whether a user who holds `held` of the store's `total` may start a run.
    pub(super) fn check_run(&self, total: Usage, held: Usage) -> Result<(), Limit> {
        self.on_runs().check(total.runs, held.runs, Limit::Runs)?;
        self.check_bytes(Purpose::Start, total, held, 0)
    }

    /// Whether that user may add these bytes.
    pub(super) fn check_bytes(
        &self,
        purpose: Purpose,
        total: Usage,
        held: Usage,
        added: u64,
    ) -> Result<(), Limit> {
        (self.on_bytes(purpose)).check(total.bytes + added, held.bytes + added, Limit::TotalBytes)
    }

    fn bound(&self, max: u64, ceiling: u64, factor: u8) -> Bound {
        let factor = if self.has_many_users { factor } else { 0 };
        Bound {
            max,
            ceiling,
            factor,
        }
    }
}

impl Bound {
    fn check(self, total: u64, held: u64, limit: Limit) -> Result<(), Limit> {
        if total >= self.ceiling {
            return Err(limit);
        }
        let max = self.max as f64;
        let share = f64::from(self.factor) * max * (1.0 - total as f64 / max).powi(3);
        match self.factor == 0 || (held as f64) < share {
            true => Ok(()),
            false => Err(Limit::Share),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    fn bytes(bytes: u64) -> Usage {
        Usage { runs: 0, bytes }
    }

    /// What a live run of a new user can take.
    fn take(quota: &Quota, total: u64) -> u64 {
        let fits = |it| quota.check_bytes(Purpose::Events, bytes(total), bytes(0), it);
        let steps = (0..).step_by(1 << 10);
        steps.take_while(|&it| fits(it).is_ok()).last().unwrap()
    }

    #[test]
    fn it_takes_eleven_heavy_users_to_keep_a_newcomer_out() {
        let quota = Quota::of(&Options::default());
        let mut taken = Vec::new();
        while quota.check_run(bytes(taken.iter().sum()), bytes(0)).is_ok() {
            taken.push(take(&quota, taken.iter().sum()));
        }
        assert_eq!(taken.len(), 11);
        let in_mib = |index: usize| (taken[index] + MIB / 2) / MIB;
        assert_eq!([0, 1, 2, 10].map(in_mib), [281, 79, 36, 3]);
    }
}
