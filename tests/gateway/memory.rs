//! What the process holds after a burst of runs.

use futures_util::future::join_all;

use crate::support::*;

#[tokio::test]
async fn memory_goes_back_to_the_system_after_a_burst() {
    let pair = Pair::start(&[]).await;
    let idle = pair.gateway.process.anonymous_bytes();
    // The relay holds an event until its end has come, so all of these are in memory at once.
    let large = sse(&[&TOKEN.replace('é', &"e".repeat(1 << 20))]);
    let (start, end) = large.split_at(large.len() - 2);
    let mut runs = Vec::new();
    for _ in 0..60 {
        let (answer, mut call) = pair.open(&[], &RUN[..2]).await;
        call.send(start).await;
        runs.push((answer, call));
    }
    eventually(async || pair.gateway.process.anonymous_bytes() > idle + (50 << 20)).await;

    join_all(runs.into_iter().map(async |(answer, mut call)| {
        call.send(end.to_owned() + &sse(&RUN[3..])).await;
        call.end().await;
        assert!(
            whole(answer)
                .await
                .body()
                .ends_with(sse(&RUN[3..]).as_bytes())
        );
    }))
    .await;
    eventually(async || pair.gateway.process.anonymous_bytes() < idle + (20 << 20)).await;
}
