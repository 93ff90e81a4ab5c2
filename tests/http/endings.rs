//! However an agent stops, the client learns how.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use agui_wire::client::{self, ErrorKind};
use agui_wire::server::{AgentService, Options, Run, SendError, Server, Shutdown};
use agui_wire::{Event, Limits};
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, sleep};

use crate::log::Log;
use crate::support::*;

const SECRET: &str = "postgres://admin:hunter2@db";

/// Reports when the agent that holds it is dropped.
struct Witness(mpsc::UnboundedSender<()>);

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = self.0.send(());
    }
}

#[tokio::test]
async fn a_failure_or_a_panic_is_a_run_error_without_its_cause() {
    let failed = play(Options::default(), |_, run: Run| async move {
        run.start().await?;
        run.text().await?.push("Hel").await?;
        Err(SECRET.into())
    });
    let panicked = play(Options::default(), |_, run: Run| async move {
        run.start().await?;
        run.text().await?.push("Hel").await?;
        panic!("{SECRET}")
    });
    for seen in [failed.await, panicked.await] {
        assert_eq!(seen.tags(), [&HELLO[..3], &["RUN_ERROR"]].concat());
        assert!(!format!("{seen:?}").contains("hunter2"));
        assert_eq!(seen.code(), "internal");
    }
}

#[tokio::test]
async fn a_panic_before_the_future_exists_is_a_run_error_too() {
    let agent = |_, _| -> std::future::Ready<Outcome> { panic!("{SECRET}") };
    assert_eq!(play(Options::default(), agent).await.code(), "internal");
}

#[tokio::test]
async fn returning_early_is_a_run_error() {
    let seen = play(Options::default(), |_, run: Run| async move {
        Ok(run.start().await?)
    });
    assert_eq!(seen.await.code(), "incomplete");
    let seen = play(Options::default(), |_, _| async { Ok(()) });
    assert_eq!(seen.await.code(), "incomplete");
}

#[tokio::test]
async fn an_agents_own_error_is_the_only_one() {
    let seen = play(Options::default(), |_, run: Run| async move {
        run.fail("quota", "Try tomorrow").await?;
        Err(SECRET.into())
    });
    let seen = seen.await;
    assert_eq!(seen.tags(), ["RUN_ERROR"]);
    assert_eq!(seen.code(), "quota");
}

#[tokio::test]
async fn an_event_over_the_limit_ends_the_run_even_if_the_agent_ignores_it() {
    let options = Options::default().with_limits(Limits::default().with_max_event_size(200));
    let seen = play(options, |_, run: Run| async move {
        run.start().await?;
        let _ = run.state(&"a".repeat(200)).await;
        pending().await
    });
    assert_eq!(soon(seen).await.code(), "internal");
}

#[tokio::test]
async fn the_cause_is_logged_on_one_line() {
    let log = Log::shared();
    let headers = [("authorization", "Bearer opensesame")];
    let agent = |_, _| async { Err("no\nmodel".into()) };
    read(respond(Options::default(), &headers, agent).await).await;
    let log = log.text();
    assert!(
        log.contains(r"no\nmodel") && !log.contains("opensesame"),
        "{log}"
    );
}

#[tokio::test]
async fn a_disconnect_cancels_a_silent_agent() {
    let (witness, mut dropped) = mpsc::unbounded_channel();
    let address = serve(
        Options::default().with_keep_alive(None),
        move |_, run: Run| {
            let witness = Witness(witness.clone());
            async move {
                let _witness = witness;
                run.start().await?;
                pending().await
            }
        },
    );
    let address = address.await;
    for http2 in [false, true] {
        let client = client(address).with_http2_only(http2);
        let mut events = client.run(&client::input("Hi")).await.unwrap();
        events.next().await.unwrap().unwrap();
        assert!(dropped.is_empty());
        drop(events);
        soon(dropped.recv()).await;
    }
}

#[tokio::test]
async fn a_reader_that_never_reads_loses_its_agent() {
    let (witness, mut dropped) = mpsc::unbounded_channel();
    let service = AgentService::new::<_, SendError>(move |_, run: Run| {
        let witness = Witness(witness.clone());
        async move {
            let (_witness, event) = (witness, Event::custom("filler", "a".repeat(10_000)));
            run.start().await?;
            loop {
                run.send(&event).await?;
            }
        }
    });
    let (listener, address) = listen().await;
    let server = Server::new(service).with_send_timeout(Duration::from_millis(100));
    tokio::spawn(server.serve(listener));
    for http2 in [false, true] {
        let client = client(address).with_http2_only(http2);
        let events = client.run(&client::input("Hi")).await.unwrap();
        soon(dropped.recv()).await;
        soon(drain(events)).await.failed(ErrorKind::Truncated);
    }
}

#[tokio::test]
async fn a_disconnect_drops_a_stream_that_stays_open_after_its_run() {
    use futures_util::{StreamExt, stream};

    let (witness, mut dropped) = mpsc::unbounded_channel();
    let witness = Witness(witness);
    let events = stream::iter(short_run()).chain(stream::pending());
    let events = events.map(move |event| {
        let _witness = &witness;
        Ok::<_, SendError>(event)
    });
    let responder = agui_wire::server::Responder::negotiate(&post(&[], ""), &Options::default());
    let mut body = responder.stream(events).into_body();
    while !String::from_utf8_lossy(&next_write(&mut body).await.unwrap()).contains("_FINISHED") {}
    drop(body);
    soon(dropped.recv()).await;
}

#[tokio::test]
async fn an_agent_that_ignores_errors_is_stopped_all_the_same() {
    let (witness, mut dropped) = mpsc::unbounded_channel();
    let response = respond(Options::default(), &[], move |_, run: Run| {
        let witness = Witness(witness.clone());
        async move {
            let _witness = witness;
            loop {
                let _ = run.start().await;
            }
        }
    });
    let mut body = response.await.into_body();
    next_write(&mut body).await;
    drop(body);
    soon(dropped.recv()).await;
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_agent_has_its_grace_and_no_more() {
    let (witness, mut reports) = mpsc::unbounded_channel();
    let options = Options::default().with_cancel_grace(Duration::from_secs(5));
    let response = respond(options, &[], move |_, run: Run| {
        let witness = Witness(witness.clone());
        async move {
            run.cancelled().await;
            sleep(Duration::from_secs(2)).await;
            assert!(matches!(run.start().await, Err(SendError::Disconnected)));
            witness.0.send(())?;
            pending().await
        }
    });
    drop(response.await);
    let start = Instant::now();
    for seconds in [2, 5] {
        reports.recv().await;
        assert_eq!(start.elapsed().as_secs(), seconds);
    }
}

#[tokio::test(start_paused = true)]
async fn finishing_ends_the_body_and_lets_the_agent_tidy_up() {
    let (saved, mut has_saved) = mpsc::unbounded_channel();
    let start = Instant::now();
    let seen = play(Options::default(), move |request, run: Run| {
        let saved = saved.clone();
        async move {
            hello(request, run.clone()).await?;
            sleep(Duration::from_secs(9)).await;
            Ok(saved.send(run.start().await)?)
        }
    });
    assert_eq!(seen.await.finished().tags(), HELLO);
    assert_eq!(start.elapsed(), Duration::ZERO);
    assert!(matches!(
        has_saved.recv().await,
        Some(Err(SendError::Ended))
    ));
}

#[tokio::test(start_paused = true)]
async fn cancelling_closes_what_is_open_after_the_agents_last_words() {
    let options = Options::default().with_cancel_grace(Duration::from_secs(1));
    let seen = play(options, |_, run: Run| async move {
        run.start().await?;
        let helper = run.subagent("helper").await?;
        let text = helper.text().await?;
        run.cancel();
        sleep(Duration::from_millis(500)).await;
        text.push("Bye").await?;
        pending().await
    });
    let seen = seen.await.finished();
    let ends = [
        "TEXT_MESSAGE_CONTENT",
        "TEXT_MESSAGE_END",
        "SUBAGENT_ERROR",
        "RUN_FINISHED",
    ];
    assert_eq!(seen.tags()[3..], ends);
    assert!(
        seen.events[6]
            .to_json()
            .contains(r#""outcome":{"type":"cancelled"}"#)
    );
}

#[tokio::test]
async fn a_shutdown_lets_runs_finish_and_refuses_new_ones() {
    let (go_on, (listener, address)) = (Arc::new(Notify::new()), listen().await);
    let gate = go_on.clone();
    let service = AgentService::new(move |_, run: Run| {
        let gate = gate.clone();
        async move {
            run.start().await?;
            gate.notified().await;
            run.finish().await
        }
    });
    let (stop, signal) = tokio::sync::oneshot::channel::<()>();
    let server = tokio::spawn(Server::new(service).serve_until(listener, signal));
    let events = client(address).run(&client::input("Hi")).await.unwrap();

    drop(stop);
    tokio::task::yield_now().await;
    soon(call(&client(address)))
        .await
        .failed(ErrorKind::Connect);
    assert!(!server.is_finished());
    go_on.notify_one();
    assert_eq!(
        drain(events).await.finished().tags(),
        ["RUN_STARTED", "RUN_FINISHED"]
    );
    soon(server).await.unwrap();
}

#[tokio::test]
async fn a_run_that_outlasts_a_shutdown_is_told_so() {
    for http2 in [false, true] {
        let service = AgentService::new(|_, run: Run| async move {
            run.start().await?;
            run.send(&Event::text_message_start("m")).await?;
            pending::<Outcome>().await
        });
        let (listener, address) = listen().await;
        let (stop, signal) = tokio::sync::oneshot::channel::<()>();
        let server = Server::new(service).with_drain_timeout(Duration::from_millis(20));
        let server = tokio::spawn(server.serve_until(listener, signal));
        let client = client(address).with_http2_only(http2);
        let events = client.run(&client::input("Hi")).await.unwrap();
        drop(stop);
        soon(server).await.unwrap();
        assert_eq!(drain(events).await.code(), "shutdown");
    }
}

#[tokio::test]
async fn the_servers_shutdown_and_the_applications_own_both_end_runs() {
    for is_own in [false, true] {
        let service = AgentService::new(|_, run: Run| async move {
            run.start().await?;
            pending::<Outcome>().await
        });
        let own = Shutdown::new();
        let router = axum::Router::new().route_service("/", service);
        let server = Server::new(router.layer(axum::Extension(own.clone())));
        let (listener, address) = listen().await;
        let (stop, signal) = tokio::sync::oneshot::channel::<()>();
        let server = server.with_drain_timeout(Duration::from_millis(20));
        tokio::spawn(server.serve_until(listener, signal));
        let events = client(address).run(&client::input("Hi")).await.unwrap();
        match is_own {
            true => own.end_runs(),
            false => drop(stop),
        }
        assert_eq!(soon(drain(events)).await.code(), "shutdown");
    }
}
