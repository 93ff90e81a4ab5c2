//! Looks for leaks in `serve`, the gateway and the resumable gateway, under a mixed load on loopback.
//! It fails unless every answer is right, memory is flat, and memory, sockets and tasks return to their
//! idle level. Flat means at most 5% more in the last third than in the second. Needs Linux.
//!
//! `cargo bench --bench soak -- [SECONDS] [serve] [gateway] [resumable]` loads each for SECONDS, or
//! three minutes.

#[path = "../gateway/process.rs"]
#[allow(dead_code, reason = "the gateway's benchmark uses the rest")]
mod process;
mod recording;
mod report;
mod visitor;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use self::process::{Process, first_number};
use self::report::{Level, Report, Sample};
use self::visitor::Visitor;

const TARGETS: [&str; 3] = ["serve", "gateway", "resumable"];
/// A third of it must be enough to warm up, and memory grows for about a minute.
const SHORTEST_SECONDS: u64 = 180;

const BETWEEN_VISITS: Duration = Duration::from_millis(20);
/// On a busy machine the load waits, and does not pile up.
const MOST_AT_ONCE: usize = 32;
const LONGEST_VISIT: Duration = Duration::from_secs(30);

/// Longer than a run is retained, and than the gateway keeps an idle connection to its upstream.
const SETTLING: Duration = Duration::from_secs(12);

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let (mut seconds, mut targets) = (SHORTEST_SECONDS, Vec::new());
    for argument in std::env::args().skip(1).filter(|it| it != "--bench") {
        match (argument.parse(), TARGETS.iter().find(|it| **it == argument)) {
            (Ok(number @ SHORTEST_SECONDS..), _) => seconds = number,
            (_, Some(target)) => targets.push(*target),
            _ => {
                eprintln!("{argument}: expected seconds from {SHORTEST_SECONDS}, or {TARGETS:?}");
                return ExitCode::FAILURE;
            }
        }
    }
    if targets.is_empty() {
        targets.extend(TARGETS);
    }

    println!("{}", report::HEADING);
    let mut verdict = ExitCode::SUCCESS;
    for target in targets {
        let report = soak(target, Duration::from_secs(seconds)).await;
        println!("| {target} {report}");
        for fault in report.faults() {
            eprintln!("{target}: {fault}");
            verdict = ExitCode::FAILURE;
        }
    }
    verdict
}

async fn soak(target: &str, duration: Duration) -> Report {
    let recording = recording::write();
    let path = recording.path().to_str().unwrap();
    let serve = ["serve", path, "--delay=2ms", "--gzip"];
    let upstream = (target != "serve").then(|| Process::ours(&serve));
    let start = || {
        let Some(upstream) = &upstream else {
            return Process::ours(&serve);
        };
        let url = format!("http://{}", upstream.address);
        let mut gateway = vec!["gateway", "--upstream", &url, "--strict", "--gzip"];
        if target == "resumable" {
            gateway.extend([
                "--resumable",
                "--retention=4s",
                "--identity-header=authorization",
            ]);
        }
        Process::ours(&gateway)
    };
    // Tasks are counted only as a process ends, so the idle level is that of an unused twin.
    let (server, twin) = (start(), start());
    let visitors = || Visitor::of_every_kind(server.address, target == "resumable");

    // The server must have closed these silent connections by the end.
    let mut squatters = Vec::new();
    for visitor in visitors() {
        squatters.push(visitor.squat().await.unwrap());
    }
    let (samples, errors) = load(&server, &visitors(), duration).await;
    sleep(SETTLING).await;
    Report {
        resident_bytes_at_rest: [&twin, &server].map(Process::resident_bytes),
        samples,
        errors,
        idle: final_level(twin),
        settled: final_level(server),
    }
}

/// Gives a sample for each second, and what went wrong for any visitor.
async fn load(
    server: &Process,
    visitors: &[Visitor],
    duration: Duration,
) -> (Vec<Sample>, Vec<String>) {
    let (mut samples, mut errors) = (Vec::new(), Vec::new());
    let (mut visits, mut ended) = (JoinSet::new(), 0);
    let (mut pace, mut seconds) = (interval(BETWEEN_VISITS), interval(Duration::from_secs(1)));
    pace.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let start = Instant::now();
    while start.elapsed() < duration || !visits.is_empty() {
        let is_loading = start.elapsed() < duration;
        tokio::select! {
            _ = pace.tick() => if is_loading && visits.len() < MOST_AT_ONCE {
                let visitor = fastrand::choice(visitors).unwrap().clone();
                visits.spawn(timeout(LONGEST_VISIT, visitor.visit()));
            },
            Some(visit) = visits.join_next() => {
                let outcome = visit.unwrap().unwrap_or_else(|late| Err(late.into()));
                errors.extend(outcome.err().map(|error| format!("{error:?}")));
                ended += 1;
            }
            _ = seconds.tick(), if is_loading => samples.push(Sample {
                visits: ended,
                resident_bytes: server.resident_bytes(),
                sockets: server.sockets(),
            }),
        }
    }
    (samples, errors)
}

fn final_level(mut server: Process) -> Level {
    let (sockets, log) = (server.sockets(), server.stop());
    assert!(!log.contains("panicked"), "{log}");
    let (_, tasks) = log.split_once("draining tasks=").expect(&log);
    let tasks = first_number(tasks);
    Level { sockets, tasks }
}
