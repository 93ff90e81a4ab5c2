//! Tells a server that holds a run back from one that streams it, or is merely quick.

use std::time::Duration;

use super::runs::Run;
use crate::conform::suite::Finding;

/// A run that takes less than this, beyond the network's time, cannot be seen to be held back.
const SLOW: Duration = Duration::from_millis(50);

/// Events that were written at once may still take this long to arrive.
const MAX_BURST: Duration = Duration::from_millis(100);

/// Fewer deltas than this may well arrive together by chance.
const SEVERAL: u32 = 3;

/// Deltas that follow each other faster than this were not waiting for a model.
const MIN_GAP: Duration = Duration::from_millis(1);

/// How the deltas of one run's text arrived or, if it has too few of them, all its events.
/// A server may flush RUN_STARTED, and still hold the rest back.
#[derive(Clone, Copy)]
pub struct Pace {
    what: &'static str,
    first: Duration,
    spread: Duration,
    max_burst: Duration,
    /// From the run's first event to its last.
    length: Duration,
    has_length: bool,
}

impl Pace {
    /// Only a run with an event between its start and its end has anything to stream.
    pub fn of(run: &Run) -> Option<Self> {
        let body = run.answer.body.as_ref().filter(|it| it.events > 2)?;
        Some(Self::new(
            body.arrivals?,
            body.deltas,
            run.answer.has_length,
        ))
    }

    fn new(
        (start, end): (Duration, Duration),
        deltas: Option<(Duration, Duration, u32)>,
        has_length: bool,
    ) -> Self {
        let (what, first, last, max_burst) = match deltas {
            Some((first, last, count @ SEVERAL..)) => ("text", first, last, MIN_GAP * count),
            _ => ("event", start, end, MAX_BURST),
        };
        Self {
            what,
            first,
            spread: last - first,
            max_burst: max_burst.min(MAX_BURST),
            length: end - start,
            has_length,
        }
    }

    pub fn is_burst(self) -> bool {
        self.spread < self.max_burst.min(self.first / 4)
    }

    /// Whether it streamed for long enough that the same run, held back, would show.
    pub fn is_drawn_out(self) -> bool {
        self.length >= SLOW
    }

    pub fn complaint(self) -> String {
        format!(
            "no {} came for {} ms, and then all within {} ms",
            self.what,
            self.first.as_millis(),
            self.spread.as_millis()
        )
    }
}

/// `round_trip` is how long the server takes to answer when it runs nothing. A busy machine can
/// delay any one run, so the quickest of them counts.
pub fn finding(paces: &[Pace], round_trip: Duration) -> Finding {
    const CURE: &str = "flush each event, and turn off buffering in middleware and proxies";
    let Some(quickest) = paces.iter().min_by_key(|it| it.first) else {
        return Finding::Skipped("no run has events to stream".into());
    };
    let bursts = paces.iter().filter(|it| it.is_burst()).count();
    if paces.iter().all(|it| it.has_length) {
        Finding::Warned(format!(
            "it buffers the whole run, since the response has a `Content-Length`; {CURE}"
        ))
    } else if 2 * bursts <= paces.len() {
        Finding::Passed
    } else if quickest.first < round_trip + SLOW {
        Finding::Skipped("the runs are too quick to tell".into())
    } else {
        let complaint = quickest.complaint();
        Finding::Warned(format!("it seems to buffer: {complaint}; {CURE}"))
    }
}

/// A busy machine can delay any real run by this little, so these cases use no clock.
#[cfg(test)]
mod tests {
    use super::*;

    fn judged(events: (u64, u64), deltas: Option<(u64, u64, u32)>) -> Finding {
        let ms = Duration::from_millis;
        let deltas = deltas.map(|(first, last, count)| (ms(first), ms(last), count));
        let pace = Pace::new((ms(events.0), ms(events.1)), deltas, false);
        finding(&[pace], ms(2))
    }

    #[test]
    fn a_burst_warns_only_after_a_wait() {
        assert!(matches!(judged((20, 20), None), Finding::Skipped(_)));
        assert!(matches!(judged((200, 200), None), Finding::Warned(_)));
    }

    #[test]
    fn quick_deltas_after_a_slow_first_token_are_no_burst() {
        let after_a_wait = |last| judged((5, 540), Some((500, last, 4)));
        assert!(matches!(after_a_wait(530), Finding::Passed));
        assert!(matches!(after_a_wait(500), Finding::Warned(_)));
    }
}
