//! The gateway converting SSE to protobuf, beside nginx as a plain proxy. Needs Linux and nginx.
//!
//! `cargo bench --bench gateway`, with `-- paced` or `-- idle` for one half alone.

mod load;
mod process;
mod proxy;

use std::time::Duration;

use rustix::process::{Resource, getrlimit, setrlimit};

use self::load::Upstream;
use self::proxy::{Kind, Proxy};

const PACED_STREAMS: usize = 200;
const PACE: Duration = Duration::from_millis(20);
const EVENTS_PER_STREAM: usize = 100;
/// The proxies take turns, so that a busy moment falls on all of them.
const ROUNDS: usize = 5;
const IDLE_STREAMS: usize = 10_000;

/// What one round of paced streams cost.
struct Round {
    cpu_per_event: Duration,
    p50: Duration,
    p99: Duration,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let idle_streams = IDLE_STREAMS.min(streams_allowed());
    let upstream = Upstream::start();
    let is_named = |half| std::env::args().any(|argument| argument == half);
    if !is_named("idle") {
        compare_paced(&upstream).await;
    }
    if !is_named("paced") {
        compare_idle(&upstream, idle_streams).await;
    }
}

async fn compare_paced(upstream: &Upstream) {
    let kinds = [Kind::None, Kind::Nginx, Kind::Gateway, Kind::Resumable];
    let proxies = kinds.map(|kind| Proxy::start(kind, upstream.address));
    let mut rounds = kinds.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for (proxy, rounds) in proxies.iter().zip(&mut rounds) {
            rounds.push(paced(proxy).await);
        }
    }
    drop(proxies);

    let [direct, nginx, gateway, resumable] = rounds.map(|rounds| Round {
        cpu_per_event: median(&rounds, |round| round.cpu_per_event),
        p50: median(&rounds, |round| round.p50),
        p99: median(&rounds, |round| round.p99),
    });
    println!("{PACED_STREAMS} streams, a token every {PACE:?}; the median of {ROUNDS} rounds:\n");
    println!("| Through | CPU per event, µs | p50, µs | p99, µs |");
    println!("|---|--:|--:|--:|");
    for (kind, round) in kinds.iter().zip([&direct, &nginx, &gateway, &resumable]) {
        let cpu = round.cpu_per_event.as_secs_f64() * 1e6;
        let (p50, p99) = (round.p50.as_micros(), round.p99.as_micros());
        println!("| {} | {cpu:.1} | {p50} | {p99} |", kind.name());
    }

    let ratio = gateway.cpu_per_event.div_duration_f64(nginx.cpu_per_event);
    let added = |round: &Round| (round.p99.as_secs_f64() - direct.p99.as_secs_f64()) * 1e3;
    let (added, nginx_added) = (added(&gateway), added(&nginx));
    println!("\n| Measure | Gateway | nginx | Goal |");
    println!("|---|--:|--:|--:|");
    println!("| CPU per event, times nginx's | {ratio:.2} | 1 | at most 2 |");
    println!("| Added at p99, ms | {added:.2} | {nginx_added:.2} | under 1 |\n");
}

async fn compare_idle(upstream: &Upstream, streams: usize) {
    println!("{streams} idle streams; the goal is under 64 KB:\n");
    println!("| Through | Resident for each, KB |");
    println!("|---|--:|");
    for kind in [Kind::Nginx, Kind::Gateway, Kind::Resumable] {
        let kilobytes = idle(kind, upstream, streams).await;
        println!("| {} | {kilobytes:.1} |", kind.name());
    }
}

async fn paced(proxy: &Proxy) -> Round {
    let streams = load::open(proxy, PACED_STREAMS, EVENTS_PER_STREAM).await;
    let before = proxy.cpu_time();
    let (mut delays, _open) = load::delays(streams).await;
    let cpu = proxy.cpu_time() - before;
    assert_eq!(delays.len(), PACED_STREAMS * EVENTS_PER_STREAM);
    delays.sort();
    Round {
        cpu_per_event: cpu / delays.len() as u32,
        p50: delays[delays.len() / 2],
        p99: delays[delays.len() * 99 / 100],
    }
}

/// The whole of a new proxy's resident memory, in kilobytes for each stream.
async fn idle(kind: Kind, upstream: &Upstream, count: usize) -> f64 {
    let proxy = Proxy::start(kind, upstream.address);
    let streams = load::open(&proxy, count, 0).await;
    let resident = proxy.resident_bytes();
    drop(streams);
    upstream.until_idle().await;
    resident as f64 / count as f64 / 1e3
}

/// Both ends of every stream are in this process.
fn streams_allowed() -> usize {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit).unwrap();
    (limit.current).map_or(usize::MAX, |files| (files as usize - 100) / 2)
}

fn median(rounds: &[Round], measure: impl Fn(&Round) -> Duration) -> Duration {
    let mut values: Vec<_> = rounds.iter().map(measure).collect();
    values.sort();
    values[values.len() / 2]
}
