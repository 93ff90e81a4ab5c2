//! When bytes go out, and what it costs.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use agui_wire::Event;
use agui_wire::client::{self, Events};
use agui_wire::codec::Format;
use agui_wire::server::{Options, Run};
use tokio::time::{Instant, sleep};

use crate::log::Log;
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn what_is_ready_goes_in_one_write_and_at_once() {
    let response = respond(Options::default(), &[], |_, run: Run| async move {
        for (index, event) in short_run().iter().enumerate() {
            if index == 3 {
                sleep(Duration::from_secs(1)).await;
            }
            run.send(event).await?;
        }
        Ok(())
    });
    let (mut body, start) = (response.await.into_body(), Instant::now());
    for (events, seconds) in [(&short_run()[..3], 0), (&short_run()[3..], 1)] {
        assert_eq!(
            next_write(&mut body).await,
            Some(encode(Format::Sse, events))
        );
        assert_eq!(start.elapsed(), Duration::from_secs(seconds));
    }
    assert_eq!(next_write(&mut body).await, None);
}

#[tokio::test]
async fn gzip_holds_nothing_back() {
    let address = serve(
        Options::default().with_gzip(true),
        |_, run: Run| async move {
            run.start().await?;
            // Too random to shrink, and larger than any buffer on the way.
            let noise: String = std::iter::repeat_with(fastrand::alphanumeric)
                .take(300_000)
                .collect();
            run.send(&Event::custom("noise", noise)).await?;
            pending().await
        },
    );
    let mut events = client(address.await)
        .run(&client::input("Hi"))
        .await
        .unwrap();
    assert_eq!(events.head().headers["content-encoding"], "gzip");
    for tag in ["RUN_STARTED", "CUSTOM"] {
        assert_eq!(soon(events.next()).await.unwrap().unwrap().tag(), tag);
    }
}

/// An agent that writes `total` numbered kilobytes as fast as it may, and counts them.
fn flood(
    total: usize,
    written: Arc<AtomicUsize>,
) -> impl Agent<futures_util::future::BoxFuture<'static, Outcome>> {
    move |_, run: Run| -> futures_util::future::BoxFuture<'static, Outcome> {
        let written = written.clone();
        Box::pin(async move {
            run.start().await?;
            let text = run.text().await?;
            for number in 0..total {
                text.push(&format!("{number:1000}")).await?;
                written.fetch_add(1, SeqCst);
            }
            text.end().await?;
            Ok(run.finish().await?)
        })
    }
}

#[tokio::test(start_paused = true)]
async fn an_unread_body_stops_the_agent_at_64_kib() {
    let written = Arc::new(AtomicUsize::new(0));
    let _response = respond(Options::default(), &[], flood(1000, written.clone())).await;
    sleep(Duration::from_secs(60)).await;
    assert!((50..=66).contains(&written.load(SeqCst)), "{written:?}");
}

#[tokio::test]
async fn a_slow_reader_slows_the_agent_and_loses_nothing() {
    const TOTAL: usize = 60_000;
    for http2 in [false, true] {
        let written = Arc::new(AtomicUsize::new(0));
        let address = serve(Options::default(), flood(TOTAL, written.clone())).await;
        let client = client(address).with_http2_only(http2);
        let mut events = client.run(&client::input("Hi")).await.unwrap();
        let mut before = usize::MAX;
        while std::mem::replace(&mut before, written.load(SeqCst)) != before {
            sleep(Duration::from_millis(100)).await;
        }
        assert!(before < TOTAL, "only the sockets' buffers may fill");

        let mut next = 0;
        while let Some(event) = soon(events.next()).await {
            if let Event::TextMessageContent(content) = event.unwrap() {
                assert_eq!(content.delta[990..].trim_start().parse(), Ok(next));
                next += 1;
            }
        }
        assert_eq!(next, TOTAL);
    }
}

#[tokio::test]
async fn unread_runs_do_not_hold_up_another_on_their_http2_connection() {
    let address = serve(Options::default(), |_, run: Run| async move {
        run.start().await?;
        run.say(&"a".repeat(3 << 20)).await?;
        Ok(run.finish().await?)
    });
    let client = client(address.await).with_http2_only(true);
    let mut unread = Vec::new();
    for _ in 0..6 {
        unread.push(soon(client.run(&client::input("Hi"))).await.unwrap());
    }
    let client = client.with_idle_timeout(Duration::from_secs(20));
    assert_eq!(call(&client).await.finished().tags(), HELLO);
}

#[tokio::test]
async fn many_unread_tokens_do_not_cost_an_http2_connection() {
    const TOKENS: usize = 15_000;
    let written = Arc::new(tokio::sync::Notify::new());
    let agents_side = written.clone();
    let address = serve(Options::default(), move |_, run: Run| {
        let written = agents_side.clone();
        async move {
            run.start().await?;
            for _ in 0..TOKENS {
                run.send(&Event::custom("a", 1)).await?;
                run.flush().await;
            }
            written.notify_one();
            Ok(run.finish().await?)
        }
    });
    let client = client(address.await).with_http2_only(true);
    let events = client.run(&client::input("Hi")).await.unwrap();
    soon(written.notified()).await;
    assert_eq!(drain(events).await.finished().events.len(), TOKENS + 2);
}

#[tokio::test]
async fn an_agent_that_computes_and_never_waits_is_heard_token_by_token() {
    let response = respond(Options::default(), &[], |_, run: Run| async move {
        run.start().await?;
        loop {
            std::thread::sleep(Duration::from_millis(3));
            run.send(&Event::custom("token", 1)).await?;
        }
    });
    let mut body = response.await.into_body();
    next_write(&mut body).await;
    for _ in 0..10 {
        let write = next_write(&mut body).await.unwrap();
        let tokens = str::from_utf8(&write).unwrap().matches("data:").count();
        assert!(tokens <= 2, "{tokens} tokens were held back");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_flushed_event_arrives_while_the_agent_blocks_its_thread() {
    let barrier = Arc::new(std::sync::Barrier::new(2));
    let agents_side = barrier.clone();
    let address = serve(Options::default(), move |_, run: Run| {
        let barrier = agents_side.clone();
        async move {
            run.start().await?;
            run.flush().await;
            barrier.wait();
            Ok(run.finish().await?)
        }
    });
    // A blocking socket needs no help from the runtime, one of whose threads is stuck.
    let mut socket = std::net::TcpStream::connect(address.await).unwrap();
    socket
        .set_read_timeout(Some(Duration::from_secs(30)))
        .unwrap();
    let request = format!(
        "POST / HTTP/1.1\r\nhost: a\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{INPUT}",
        INPUT.len()
    );
    std::io::Write::write_all(&mut socket, request.as_bytes()).unwrap();
    let lines = std::io::BufRead::lines(std::io::BufReader::new(&socket));
    let arrived = lines
        .map_while(Result::ok)
        .any(|line| line.contains("RUN_STARTED"));
    barrier.wait();
    assert!(arrived);
}

#[test]
fn a_token_costs_no_allocation_on_either_side() {
    let allocations = |accept: &str, tokens: usize, pause: Option<Duration>| {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        let agent = move |_, run: Run| async move {
            run.start().await?;
            let text = run.text().await?;
            for _ in 0..tokens {
                text.push("token\n").await?;
                if let Some(pause) = pause {
                    sleep(pause).await;
                }
            }
            text.end().await?;
            Ok(run.finish().await?)
        };
        let exchange = async {
            let response = respond(Options::default(), &[("accept", accept)], agent).await;
            let (mut events, mut count) = (Events::from_response(response).await.unwrap(), 0);
            while events.next().await.transpose().unwrap().is_some() {
                count += 1;
            }
            assert_eq!(count, tokens + 4);
        };
        allocation_counter::measure(|| runtime.block_on(exchange)).count_total
    };
    // The log allocates once for each thread, and another test could start it at any moment.
    Log::shared();
    allocations(PROTOBUF, 1, None);
    for accept in [PROTOBUF, SSE] {
        let paced = |tokens| allocations(accept, tokens, Some(Duration::from_millis(20)));
        assert_eq!(paced(2000), paced(20), "{accept}");
        // A full batch of several hundred tokens takes its buffer along.
        assert!(allocations(accept, 50_000, None) < 50_000 / 25, "{accept}");
    }
}

#[test]
fn an_idle_stream_keeps_no_large_buffer() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    let mut kept = None;
    let memory = allocation_counter::measure(|| {
        kept = Some(runtime.block_on(async {
            let response = respond(Options::default(), &[], |_, run: Run| async move {
                run.start().await?;
                run.say(&"a".repeat(1 << 20)).await?;
                // By this event, the agent has let go of its own copy.
                run.send(&Event::custom("idle", true)).await?;
                pending().await
            });
            let mut body = response.await.into_body();
            while !String::from_utf8_lossy(&next_write(&mut body).await.unwrap()).contains("idle") {
            }
            body
        }));
    });
    assert!(memory.bytes_current < 12_000, "{memory:?}");
}
