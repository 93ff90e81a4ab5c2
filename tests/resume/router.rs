//! The wrapper around an axum application, as the manual advises.

use agui_wire::resume::{Options, Resumable, ResumableLayer, Store};
use agui_wire::server::{AgentService, BoxError, Run, RunRequest};
use agui_wire::websocket::{self, WebSockets};
use axum::routing::{get, post_service};
use tower_service::Service;

use crate::support::*;

async fn agent(_: RunRequest, run: Run) -> Result<(), BoxError> {
    run.start().await?;
    Ok(run.finish().await?)
}

#[tokio::test]
async fn a_wrapped_router_rejoins_its_runs_and_keeps_its_other_routes() {
    let router: axum::Router = axum::Router::new()
        .route("/agent", post_service(AgentService::new(agent)))
        .route("/health", get(async || "well"));
    let mut service = Resumable::new(
        router,
        Store::memory(),
        Options::default().with_single_user(),
    );
    let mut send = async |method: &str, uri: &str, body: &str| {
        let answer = service.call(request(method, uri, ALICE, body));
        soon(answer).await.unwrap()
    };

    let location = location(&send("POST", "/agent", &input("r")).await);
    let again = Reading::of(send("GET", &(location + "?after=1"), "").await).await;
    assert_eq!(soon(again.rest()).await, [finished()]);
    assert_eq!(text(send("GET", "/health", "").await).await, "well");
}

#[tokio::test]
async fn a_layer_on_a_router_gets_the_paths_of_runs() {
    let mut router: axum::Router = axum::Router::new()
        .route("/agent", post_service(AgentService::new(agent)))
        .layer(ResumableLayer::new(
            Store::memory(),
            Options::default().with_single_user(),
        ));
    let first = router
        .call(request("POST", "/agent", ALICE, &input("r")))
        .await;
    let again = router
        .call(request("GET", &location(&first.unwrap()), ALICE, ""))
        .await;
    let events = soon(http_body_util::BodyExt::collect(again.unwrap()))
        .await
        .unwrap();
    assert!(String::from_utf8_lossy(&events.to_bytes()).contains("RUN_FINISHED"));
}

#[tokio::test]
async fn with_its_agents_named_the_wrappers_leave_other_routes_alone() {
    let options = (Options::default()
        .with_threads(true)
        .with_agent_path("agent/"))
    .with_identity_header(http::HeaderName::from_static("authorization"));
    let router: axum::Router = axum::Router::new()
        .route("/agent", post_service(AgentService::new(agent)))
        .fallback(async || "the application's own")
        .layer(ResumableLayer::new(Store::memory(), options));
    let mut service = WebSockets::new(
        router,
        websocket::Options::default().with_agent_path("/agent"),
    );
    let mut send = async |method: &str, uri: &str, headers: Headers<'_>| {
        let answer = service.call(request(method, uri, headers, &input("r")));
        soon(answer).await.unwrap()
    };

    let upgrade = [("upgrade", "websocket")];
    for (method, uri) in [
        ("POST", "/notes"),
        ("POST", "/agent/1/cancel"),
        ("GET", "/chat/ws"),
    ] {
        assert_eq!(
            text(send(method, uri, &upgrade).await).await,
            "the application's own"
        );
    }
    assert!(
        send("GET", "/agent/ws", &upgrade)
            .await
            .status()
            .is_client_error()
    );
    assert_eq!(send("POST", "/agent", &[]).await.status(), 401);
    let run = location(&send("POST", "/agent", ALICE).await);
    assert_eq!(location(&send("POST", "/agent/connect", ALICE).await), run);
    assert_eq!(location(&send("GET", &run, ALICE).await), run);
}
