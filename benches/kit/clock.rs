//! Passes take turns and keep their best time, so a busy moment costs none of them its figure.

use std::time::{Duration, Instant};

use super::Pass;

/// How long a pass keeps its turn, if running it twice takes less.
const TURN: Duration = Duration::from_millis(15);

/// The best time of each pass, in seconds.
pub fn best_seconds(passes: &mut [Pass<'_>], rounds: impl Iterator) -> Vec<f64> {
    let mut best = vec![f64::INFINITY; passes.len()];
    for _ in rounds {
        for (pass, best) in passes.iter_mut().zip(&mut best) {
            *best = best.min(turn(pass));
        }
    }
    best
}

/// The best of two or more runs. The first finds the caches full of another pass's data.
fn turn(pass: &mut Pass<'_>) -> f64 {
    let start = Instant::now();
    let mut timed = || {
        let start = Instant::now();
        pass();
        start.elapsed()
    };
    let mut best = timed().min(timed());
    while start.elapsed() < TURN {
        best = best.min(timed());
    }
    best.as_secs_f64()
}
