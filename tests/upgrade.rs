//! A rolling upgrade: an older release and this one share a Redis, and serve each other's runs.
//!
//! `AGUI_WIRE_BASELINE=path/to/older/agui-wire cargo test --test upgrade`

#![cfg(unix)]
#![allow(
    dead_code,
    reason = "the gateway's tests use the rest of these modules"
)]

#[path = "gateway/process.rs"]
mod process;
#[path = "resume/stores.rs"]
mod stores;
#[path = "gateway/support.rs"]
mod support;

use self::process::{Gateway, program};
use self::support::*;

#[tokio::test]
async fn each_release_rejoins_replays_and_cancels_the_runs_of_the_other() {
    let older =
        std::env::var_os("AGUI_WIRE_BASELINE").expect("AGUI_WIRE_BASELINE names the older program");
    let redis = stores::Redis::start().await;
    // With no heartbeat, news can only come through the other's messages.
    let flags = [
        "--store",
        &redis.url(),
        "--lease=24h",
        "--max-unattended=24h",
    ];
    for (is_owner_older, token) in [(true, "Bearer a"), (false, "Bearer b")] {
        let mut programs = [program(), tokio::process::Command::new(&older)];
        programs.swap(0, usize::from(is_owner_older));
        let upstream = Upstream::start().await;
        let gateway = Gateway::start_as(&mut programs[0], &upstream.url, &flags).await;
        let other = Gateway::start_as(&mut programs[1], &upstream.url, &flags).await;
        let (pair, caller) = (
            Pair { upstream, gateway },
            [("authorization", token), ("accept", PROTOBUF)],
        );

        let (response, mut call) = pair.open(&caller, &RUN[..2]).await;
        let (run, mut first) = (location(&response), Stream::of(response).await);
        first.expect(&RUN[..2]).await;
        let mut second = Stream::of(other.rejoin(&run, 1, &caller).await).await;
        second.expect(&RUN[1..2]).await;
        call.send(sse(&[TOKEN])).await;
        second.expect(&[TOKEN]).await;

        assert_eq!(other.cancel(&run, &caller).await, 202);
        let closing = second.rest().await;
        assert_eq!(closing[1]["outcome"]["type"], "cancelled");
        call.expect_hang_up().await;
        let replay = events(other.post(&caller, INPUT).await).await;
        assert_eq!(replay, [values(&RUN[..3]), closing].concat());
        assert!(pair.upstream.is_left_alone().await);
    }
}
