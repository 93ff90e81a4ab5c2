//! The client over other transports, and what it asks besides a run.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agui_wire::client::{self, Body, Client, ErrorKind};
use agui_wire::codec::Document;
use agui_wire::event::AgentCapabilities;
use agui_wire::resume::{self, Resumable, Store};
use agui_wire::server::{AgentRequest, AgentService, BoxError, Options, Run, Server};
use agui_wire::{Limits, testing};
use axum::routing::get;
use futures_util::{StreamExt, stream};
use http::{Request, Response};
use http_body_util::{BodyStream, StreamBody};
use tokio::net::TcpStream;
use tower::service_fn;

use crate::support::*;

#[tokio::test]
async fn over_reqwest_a_run_is_rejoined_and_cancelled_with_the_urls_query() {
    let (listener, address) = listen().await;
    let agent = AgentService::new(|_, run: Run| async move {
        run.start().await?;
        run.say("Hello").await?;
        std::future::pending::<Outcome>().await
    });
    let agent = Resumable::new(
        agent,
        Store::memory(),
        resume::Options::default().with_single_user(),
    );
    tokio::spawn(Server::new(agent).serve(listener));

    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let queries = Arc::new(Mutex::new(Vec::new()));
    let noted = queries.clone();
    let transport = service_fn(move |request: Request<Body>| {
        let (http, mut noted) = (http.clone(), noted.lock().unwrap());
        noted.push(request.uri().query().unwrap_or_default().to_owned());
        // The first response breaks after its first piece.
        let pieces = if noted.len() == 1 { 1 } else { usize::MAX };
        async move {
            let response = http
                .execute(request.map(reqwest::Body::wrap).try_into()?)
                .await?;
            let broken = stream::iter((pieces == 1).then(|| Err(BoxError::from("cut"))));
            Ok::<_, BoxError>(Response::from(response).map(|body| {
                let frames = BodyStream::new(body).map(|frame| frame.map_err(BoxError::from));
                StreamBody::new(frames.take(pieces).chain(broken))
            }))
        }
    });
    let client = Client::new(&format!("http://{address}/?code=k%3D&after=x")).unwrap();
    let client = client.with_transport(transport);
    let events = client.run(&client::input("Hi")).await.unwrap();
    let location = events.location().unwrap().to_owned();
    let cancel = async {
        while queries.lock().unwrap().len() < 2 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        client.cancel(&location).await.unwrap();
    };
    let (seen, ()) = soon(async { tokio::join!(drain(events), cancel) }).await;
    assert_eq!(seen.finished().tags(), HELLO);
    let queries = queries.lock().unwrap();
    assert!(
        queries[1].starts_with("code=k%3D&after=") && queries[2] == "code=k%3D",
        "{queries:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_transport_that_fails_or_hangs_gives_the_usual_errors() {
    let client = || Client::new("http://agent/").unwrap();
    let failing = service_fn(|_| async { Err::<Response<Body>, _>("no route") });
    let error = call(&client().with_transport(failing))
        .await
        .failed(ErrorKind::NoResponse);
    assert!(format!("{error:#}").contains("no route"));
    let hanging = service_fn(|_| std::future::pending::<Result<Response<Body>, BoxError>>());
    call(&client().with_transport(hanging))
        .await
        .failed(ErrorKind::Timeout);
    let silent = AgentService::new(|_, _| std::future::pending::<Outcome>());
    let silent = silent.with_options(Options::default().with_keep_alive(None));
    call(&client().with_transport(silent))
        .await
        .failed(ErrorKind::Timeout);
}

#[tokio::test]
async fn a_silent_http2_connection_is_given_up_long_before_the_idle_timeout() {
    let agent = serve(Options::default(), |_, run: Run| async move {
        run.start().await?;
        std::future::pending().await
    });
    let (agent, (listener, address)) = (agent.await, listen().await);
    let (silence, connections) = (
        Arc::new(tokio::sync::Notify::new()),
        Arc::new(AtomicUsize::new(0)),
    );
    let (silenced, counted) = (silence.clone(), connections.clone());
    tokio::spawn(async move {
        let mut held = Vec::new();
        loop {
            let (mut near, _) = listener.accept().await.unwrap();
            let mut far = TcpStream::connect(agent).await.unwrap();
            counted.fetch_add(1, Ordering::SeqCst);
            tokio::select! {
                _ = tokio::io::copy_bidirectional(&mut near, &mut far) => {}
                () = silenced.notified() => held.push((near, far)),
            }
        }
    });
    let (client, input) = (client(address).with_http2_only(true), client::input("Hi"));
    let mut events = client.run(&input).await.unwrap();
    events.next().await.unwrap().unwrap();
    silence.notify_one();
    tokio::task::yield_now().await;

    tokio::time::pause();
    drain(events).await.failed(ErrorKind::Truncated);
    tokio::time::resume();
    drop(soon(client.run(&input)).await.unwrap());
    assert_eq!(connections.load(Ordering::SeqCst), 2);
}

#[tokio::test]
async fn capabilities_are_declared_and_fetched() {
    let declared = r#"{"identity":{"name":"Tides"},"custom":{"any":[null]}}"#;
    let declared = AgentCapabilities::from_json(declared).unwrap();
    let client = || Client::new("http://agent/agent").unwrap();
    let service = AgentService::new(hello).with_capabilities(declared.clone());
    let ours = client().with_transport(Resumable::new(
        service,
        Store::memory(),
        resume::Options::default().with_single_user(),
    ));
    assert_eq!(ours.capabilities().await.unwrap().as_ref(), Some(&declared));
    call(&ours).await.finished();
    let routed = axum::Router::new().route("/agent", get(declared.clone()));
    assert_eq!(
        client()
            .with_transport(routed)
            .capabilities()
            .await
            .unwrap(),
        Some(declared)
    );
    assert_eq!(
        client()
            .with_transport(AgentService::new(hello))
            .capabilities()
            .await
            .unwrap(),
        None
    );

    let fetch = |media_type: &'static str, body: &'static str| {
        let routed =
            axum::Router::new().route("/agent", get(([("content-type", media_type)], body)));
        async move { client().with_transport(routed).capabilities().await }
    };
    assert_eq!(fetch("text/html", "<p>").await.unwrap(), None);
    let newer = fetch("application/json", r#"{"telepathy":true}"#)
        .await
        .unwrap();
    assert_eq!(newer, Some(AgentCapabilities::new()));
    let malformed = fetch("application/json", r#"{"state":{"deltas":"yes"}}"#)
        .await
        .unwrap_err();
    assert!(
        malformed.to_string().contains("/state/deltas"),
        "{malformed}"
    );
}

#[tokio::test]
async fn the_extractor_takes_its_options_from_a_layer_and_refuses_with_a_problem() {
    let handler = |request: AgentRequest| async {
        request.respond(|input, run| hello(Request::new(input), run))
    };
    let small = Options::default().with_limits(Limits::DEFAULT.with_max_event_size(500));
    let app = axum::Router::new().route("/a", axum::routing::post(handler));
    let app = app.layer(axum::Extension(small));
    let played = testing::play(app.clone(), "/a", &client::input("Hi"))
        .await
        .unwrap();
    assert_eq!(played.events.len(), HELLO.len());
    let error = testing::play(app, "a", &client::input("x".repeat(500)))
        .await
        .unwrap_err();
    assert_eq!(error.status().unwrap(), 413);
    assert_eq!(
        error.headers().unwrap()["content-type"],
        "application/problem+json"
    );
}
