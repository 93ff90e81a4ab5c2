//! The wrapper around our own server, and around services that are not ours.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use agui_wire::resume::{self, Resumable, Store, User};
use agui_wire::server::{self, AgentService, BoxError, Run, RunRequest, Server};
use agui_wire::websocket::{Options, WebSockets};
use axum::Router;
use axum::routing::post;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::*;
use crate::resumable::assert_cancelled;

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("ws://{}", listener.local_addr().unwrap());
    (listener, url)
}

async fn waits_to_be_cancelled(_: RunRequest, run: Run) -> Result<(), BoxError> {
    run.send(&Event::from_json(STARTED)?).await?;
    run.send(&Event::from_json(OPENED)?).await?;
    run.cancelled().await;
    Ok(())
}

#[tokio::test]
async fn a_router_is_served_under_axum_whatever_its_routes_answer_with() {
    let sse_only = post(async || ([("content-type", SSE)], sse(&RUN)));
    let router = Router::new()
        .route_service("/ours", AgentService::new(waits_to_be_cancelled))
        .route("/foreign", sse_only);
    let app = Router::new().fallback_service(WebSockets::new(router, Options::default()));
    let (listener, url) = listen().await;
    tokio::spawn(axum::serve(listener, app).into_future());

    for form in [TEXT, BINARY] {
        let started = async |path: &str, input| {
            let mut socket = Socket::open(&format!("{url}{path}"), form).await.unwrap();
            socket.send(input).await;
            socket
        };
        started("/foreign/ws", INPUT).await.expect(&RUN).await;
        started("/nowhere/ws", INPUT).await.closes_with(4404).await;
        let reason = started("/ours/ws", r#"{"threadId":"t","runId":"r"}"#).await;
        assert!(reason.closes_with(4400).await.contains("messages"));

        let mut socket = started("/ours/ws", INPUT).await;
        assert_eq!(socket.next().await["type"], "RUN_STARTED");
        socket.expect(&[OPENED]).await;
        socket.send(CANCEL).await;
        assert_cancelled(&socket.rest_of_run().await);
    }
}

#[tokio::test]
async fn each_run_and_cancel_has_the_handshakes_user_and_is_authenticated_anew() {
    use tower::{ServiceExt, service_fn};

    let agent = AgentService::new(waits_to_be_cancelled);
    let runs = Resumable::new(agent, Store::memory(), resume::Options::default());
    let (report, mut reports) = mpsc::unbounded_channel();
    // The user's credential is good for three requests.
    let checked = Arc::new(AtomicUsize::new(0));
    let authenticated = service_fn(move |mut request: http::Request<resume::Body>| {
        let user = request.extensions().get::<User>().unwrap().as_str();
        report.send(format!("{user} {}", request.uri())).unwrap();
        if checked.fetch_add(1, Ordering::Relaxed) >= 3 {
            request.extensions_mut().remove::<User>();
        }
        runs.clone().oneshot(request)
    });
    let sockets = WebSockets::new(authenticated, Options::default());
    let named = sockets.map_request(|mut request: http::Request<_>| {
        request.extensions_mut().insert(User::new("ada"));
        request
    });
    let (listener, url) = listen().await;
    tokio::spawn(Server::new(named).serve(listener));

    let mut socket = Socket::open(&format!("{url}/ws"), &[("agui-user", "bob")])
        .await
        .unwrap();
    socket.send(INPUT).await;
    let (started, opened) = (socket.next().await, socket.next().await);
    socket.send(CANCEL).await;
    let rest = socket.rest_of_run().await;
    assert_cancelled(&rest);
    socket.send(INPUT).await;
    assert_eq!(
        socket.rest_of_run().await,
        [vec![started, opened], rest].concat()
    );
    socket.send(INPUT).await;
    socket.closes_with(4401).await;
    for end in [" /", "/cancel", " /", " /"] {
        let seen = reports.recv().await.unwrap();
        assert!(seen.starts_with("ada ") && seen.ends_with(end), "{seen}");
    }
}

/// Serves an agent that sends `count` tokens of 64 kB and then waits. It reports when it is dropped.
async fn flood(
    count: usize,
    send_timeout: Duration,
) -> (Socket, Arc<AtomicUsize>, mpsc::Receiver<()>) {
    let (sent, (alive, dropped)) = (Arc::new(AtomicUsize::new(0)), mpsc::channel(1));
    let (counter, alive) = (sent.clone(), std::sync::Mutex::new(Some(alive)));
    let agent = AgentService::new(move |_, run: Run| {
        let (counter, alive) = (counter.clone(), alive.lock().unwrap().take());
        async move {
            let (_alive, delta) = (alive, "a".repeat(64_000));
            run.start().await?;
            let text = run.text().await?;
            while counter.fetch_add(1, Ordering::Relaxed) < count {
                text.push(&delta).await?;
            }
            std::future::pending::<Result<(), BoxError>>().await
        }
    });
    let pings = server::Options::default().with_keep_alive(Duration::from_millis(20));
    let service = WebSockets::new(agent, Options::default().with_server(pings));
    let (listener, url) = listen().await;
    tokio::spawn(
        Server::new(service)
            .with_send_timeout(send_timeout)
            .serve(listener),
    );
    let mut socket = Socket::open(&format!("{url}/ws"), BINARY).await.unwrap();
    socket.send(INPUT).await;
    (socket, sent, dropped)
}

#[tokio::test]
async fn a_slow_reader_holds_the_agent_back_and_loses_nothing() {
    let (mut socket, sent, _) = flood(1000, Duration::ZERO).await;
    let mut before = 0;
    while before == 0 || before != sent.load(Ordering::Relaxed) {
        before = sent.load(Ordering::Relaxed);
        sleep(Duration::from_millis(200)).await;
    }
    // The kernel's buffers hold a few megabytes.
    assert!(before < 500, "{before}");
    for _ in 0..1002 {
        assert!(socket.message().await.is_binary());
    }
}

#[tokio::test]
async fn a_peer_that_reads_nothing_or_answers_no_ping_is_dropped() {
    for count in [usize::MAX, 0] {
        let (_socket, _, mut agent) = flood(count, Duration::from_millis(300)).await;
        assert_eq!(soon(agent.recv()).await, None);
    }
}

#[tokio::test]
async fn dropping_the_server_closes_its_sockets() {
    let service = WebSockets::new(AgentService::new(waits_to_be_cancelled), Options::default());
    let (listener, url) = listen().await;
    let server = tokio::spawn(Server::new(service).serve(listener));
    let socket = Socket::open(&format!("{url}/ws"), TEXT).await.unwrap();
    server.abort();
    socket.closes_with(1001).await;
}
