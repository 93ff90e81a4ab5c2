//! The wrapper around an axum application, as the manual advises.

use agui_wire::resume::{Options, Resumable, ResumableLayer, Store};
use agui_wire::server::{AgentService, BoxError, Run, RunRequest};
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
    let mut service = Resumable::new(router, Store::memory(), Options::default());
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
        .layer(ResumableLayer::new(Store::memory(), Options::default()));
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
