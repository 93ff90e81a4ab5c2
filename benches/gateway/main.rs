//! The gateway beside nginx as a plain proxy. It needs Linux, nginx, valgrind and redis-server.
//!
//! `cargo bench --bench gateway`, with `-- paced`, `-- idle`, `-- instructions`, `-- turns` or `-- redis` for one
//! part alone. `AGUI_WIRE_BASELINE` may name another build of the program, whose instructions are
//! counted too.
//!
//! The instructions include the end of a run, at which a thread folds its events into messages, and
//! the CPU time does not. Most of an idle stream's memory is four buffers of 8 KB and a channel of 7
//! KB in hyper and tokio. With Redis, a run takes a write for each batch of events, three more to
//! start and end, and one for each third of its lease.

mod load;
mod process;
mod proxy;
mod store;
mod turns;

use std::ffi::OsStr;
use std::time::Duration;

use rustix::process::{Resource, getrlimit, setrlimit};

use self::load::Upstream;
use self::process::Process;
use self::proxy::{Kind, Proxy};

const PACED_STREAMS: usize = 200;
const PACE: Duration = Duration::from_millis(20);
const EVENTS_PER_STREAM: usize = 100;
/// The proxies take turns, so that a busy moment falls on all of them.
const ROUNDS: usize = 5;
const IDLE_STREAMS: usize = 10_000;
/// The instructions for a token are the difference between streams of these lengths.
const COUNTED_TOKENS: [usize; 2] = [500, 2500];

/// What one round of paced streams cost.
struct Round {
    cpu_per_event: Duration,
    /// What the busiest shard of the store used, for each event of any shard.
    shard_cpu_per_event: Duration,
    p50: Duration,
    p99: Duration,
}

impl Round {
    fn median(rounds: &[Self]) -> Self {
        Self {
            cpu_per_event: median(rounds, |round| round.cpu_per_event),
            shard_cpu_per_event: median(rounds, |round| round.shard_cpu_per_event),
            p50: median(rounds, |round| round.p50),
            p99: median(rounds, |round| round.p99),
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let idle_streams = IDLE_STREAMS.min(streams_allowed());
    let upstream = Upstream::start();
    let is_named = |part: &str| std::env::args().any(|argument| argument == part);
    let is_wanted = |part| {
        is_named(part)
            || !["paced", "idle", "instructions", "turns", "redis"]
                .into_iter()
                .any(is_named)
    };
    if is_wanted("paced") {
        compare_paced(&upstream).await;
    }
    if is_wanted("idle") {
        compare_idle(&upstream, idle_streams).await;
    }
    if is_wanted("instructions") {
        compare_instructions(&upstream).await;
    }
    if is_wanted("turns") {
        turns::compare().await;
    }
    if is_wanted("redis") {
        compare_stores(&upstream).await;
    }
}

async fn compare_paced(upstream: &Upstream) {
    let kinds = [
        Kind::None,
        Kind::Nginx,
        Kind::Transparent,
        Kind::Strict,
        Kind::Resumable,
        Kind::Threads,
    ];
    let proxies = kinds.map(|kind| Proxy::start(kind, upstream.address));
    let mut rounds = kinds.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for (proxy, rounds) in proxies.iter().zip(&mut rounds) {
            rounds.push(paced(proxy).await);
        }
    }
    drop(proxies);

    let rounds = rounds.map(|rounds| Round::median(&rounds));
    println!("{PACED_STREAMS} streams, a token every {PACE:?}; the median of {ROUNDS} rounds:\n");
    println!("| Through | CPU per event, µs | Times nginx's | p50, µs | p99, µs |");
    println!("|---|--:|--:|--:|--:|");
    for (kind, round) in kinds.iter().zip(&rounds) {
        let cpu = round.cpu_per_event.as_secs_f64() * 1e6;
        let ratio = (round.cpu_per_event).div_duration_f64(rounds[1].cpu_per_event);
        let (p50, p99) = (round.p50.as_micros(), round.p99.as_micros());
        println!(
            "| {} | {cpu:.1} | {ratio:.2} | {p50} | {p99} |",
            kind.name()
        );
    }
    println!();
}

async fn compare_stores(upstream: &Upstream) {
    let kinds = [Kind::Nginx, Kind::Redis, Kind::Cluster];
    let proxies = kinds.map(|kind| Proxy::start(kind, upstream.address));
    let (mut quiet, mut loud) = (kinds.map(|_| Vec::new()), kinds.map(|_| Vec::new()));
    for _ in 0..ROUNDS {
        for (index, proxy) in proxies.iter().enumerate() {
            quiet[index].push(paced(proxy).await);
            loud[index].push(tokio::join!(paced(proxy), load::large_events(proxy)).0);
        }
    }
    println!(
        "\n| Through | CPU per event, µs | Times nginx's | The busiest shard's, µs | Calls for each run \
        | p50, µs | p99, µs | p99 beside large events |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    let nginx = Round::median(&quiet[0]).cpu_per_event;
    for (index, kind) in kinds.iter().enumerate() {
        let round = Round::median(&quiet[index]);
        println!(
            "| {} | {:.1} | {:.2} | {:.1} | {} | {} | {} | {} |",
            kind.name(),
            round.cpu_per_event.as_secs_f64() * 1e6,
            round.cpu_per_event.div_duration_f64(nginx),
            round.shard_cpu_per_event.as_secs_f64() * 1e6,
            proxies[index].store.calls() / (2 * ROUNDS * PACED_STREAMS) as u64,
            round.p50.as_micros(),
            round.p99.as_micros(),
            Round::median(&loud[index]).p99.as_micros(),
        );
    }
}

async fn compare_instructions(upstream: &Upstream) {
    let per_token = async |kind, program: &OsStr| {
        let [few, many] = COUNTED_TOKENS;
        let count = |tokens| Proxy::instructions(kind, program, upstream.address, tokens);
        (count(many).await - count(few).await) / (many - few) as u64
    };
    println!("\n| Through | Instructions for each token | The baseline's | Share |");
    println!("|---|--:|--:|--:|");
    for kind in [
        Kind::Transparent,
        Kind::Strict,
        Kind::Resumable,
        Kind::Threads,
        Kind::ResumableSse,
    ] {
        let ours = per_token(kind, env!("CARGO_BIN_EXE_agui-wire").as_ref()).await;
        let Some(baseline) = std::env::var_os("AGUI_WIRE_BASELINE") else {
            println!("| {} | {ours} | | |", kind.name());
            continue;
        };
        let theirs = per_token(kind, &baseline).await;
        let share = ours as f64 / theirs as f64;
        println!("| {} | {ours} | {theirs} | {share:.2} |", kind.name());
    }
}

async fn compare_idle(upstream: &Upstream, streams: usize) {
    println!("{streams} idle streams:\n");
    println!("| Through | Resident for each, KB |");
    println!("|---|--:|");
    for kind in [
        Kind::Nginx,
        Kind::Transparent,
        Kind::Strict,
        Kind::Resumable,
        Kind::Threads,
    ] {
        let kilobytes = idle(kind, upstream, streams).await;
        println!("| {} | {kilobytes:.1} |", kind.name());
    }
}

async fn paced(proxy: &Proxy) -> Round {
    let streams = load::open(proxy, PACED_STREAMS, EVENTS_PER_STREAM).await;
    let shard_times = || proxy.store.shards.iter().map(Process::cpu_time);
    let (before, shards_before) = (proxy.cpu_time(), Vec::from_iter(shard_times()));
    let (mut delays, _open) = load::delays(streams).await;
    let cpu = proxy.cpu_time() - before;
    let shard_cpu = (shard_times().zip(shards_before)).map(|(after, before)| after - before);
    let shard_cpu = shard_cpu.max().unwrap_or_default();
    assert_eq!(delays.len(), PACED_STREAMS * EVENTS_PER_STREAM);
    delays.sort();
    Round {
        cpu_per_event: cpu / delays.len() as u32,
        shard_cpu_per_event: shard_cpu / delays.len() as u32,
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
