//! The gateway in axum, behind the application's own authentication.
//!
//! ```sh
//! cargo run --example hyper_server 127.0.0.1:8000
//! API_KEY=demo cargo run --example axum_gateway [UPSTREAM] [ADDRESS]
//! cargo run -- run http://127.0.0.1:8080/agent -H 'Authorization: Bearer demo'
//! ```

use std::sync::Arc;

use agui_wire::client::Client;
use agui_wire::gateway::{Gateway, Options};
use agui_wire::resume::{self, Store, User};
use agui_wire::server::{BoxError, Server};
use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue, StatusCode};
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;

const USER: HeaderName = HeaderName::from_static("x-user");

/// A real application would check a session or a token here. It runs for rejoins and cancels too,
/// which never reach the agent.
async fn authenticate(
    State(key): State<Arc<str>>,
    mut request: Request,
    next: Next,
) -> Result<Response, StatusCode> {
    // The agent has no need of the key.
    let given = request.headers_mut().remove(AUTHORIZATION);
    // Comparing hashes takes no longer for a guess that is nearly right.
    if given.map(Sha256::digest) != Some(Sha256::digest(format!("Bearer {key}"))) {
        return Err(StatusCode::UNAUTHORIZED);
    }
    // Runs belong to this user. The agent gets the header, in place of any that the client sent.
    request.extensions_mut().insert(User::new("ada"));
    request
        .headers_mut()
        .insert(USER, HeaderValue::from_static("ada"));
    Ok(next.run(request).await)
}

fn app(upstream: &str, key: &str) -> Result<Router, BoxError> {
    let runs = resume::Options::default().with_path_prefix("/agent");
    let options = Options::default().with_resumable(Store::memory(), runs);
    let gateway = Gateway::new(Client::new(upstream)?, options);
    let metrics = gateway.clone();
    Ok(Router::new()
        .nest_service("/agent", gateway)
        .route(
            "/metrics",
            axum::routing::get(async move || metrics.metrics().await),
        )
        .layer(from_fn_with_state(Arc::from(key), authenticate)))
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .init();
    let argument = |index, default: &str| std::env::args().nth(index).unwrap_or(default.into());
    let key = std::env::var("API_KEY").map_err(|_| "set API_KEY")?;
    let app = app(&argument(1, "http://127.0.0.1:8000"), &key)?;

    let listener = TcpListener::bind(argument(2, "127.0.0.1:8080")).await?;
    eprintln!("listening on http://{}", listener.local_addr()?);
    // `axum::serve` works too. This server also waits for runs that nobody is reading.
    Server::new(app)
        .serve_until(listener, tokio::signal::ctrl_c())
        .await;
    Ok(())
}

#[tokio::test]
async fn only_a_caller_with_the_key_can_start_or_rejoin_a_run() -> Result<(), BoxError> {
    use agui_wire::server::{AgentService, Run, RunRequest};
    use futures_util::TryStreamExt;

    let agent = AgentService::new(|request: RunRequest, run: Run| async move {
        run.start().await?;
        run.say(request.headers()[USER].to_str()?).await?;
        Ok::<_, BoxError>(run.finish().await?)
    });
    let (inner, outer) = (
        TcpListener::bind("127.0.0.1:0").await?,
        TcpListener::bind("127.0.0.1:0").await?,
    );
    let app = app(&format!("http://{}", inner.local_addr()?), "demo")?;
    let stranger =
        Client::new(&format!("http://{}/agent", outer.local_addr()?))?.with_header(USER, "bob")?;
    tokio::spawn(Server::new(agent).serve(inner));
    tokio::spawn(Server::new(app).serve(outer));

    let (user, input) = (
        stranger.clone().with_header(AUTHORIZATION, "Bearer demo")?,
        agui_wire::client::input("Hi"),
    );
    let location = user
        .run(&input)
        .await?
        .location()
        .ok_or("no location")?
        .to_owned();
    let events: Vec<_> = user.rejoin(&location).await?.try_collect().await?;
    assert!(
        events[2].to_json().contains(r#""delta":"ada""#),
        "{events:?}"
    );
    for refused in [stranger.run(&input).await, stranger.rejoin(&location).await] {
        assert_eq!(
            refused.unwrap_err().status(),
            Some(StatusCode::UNAUTHORIZED)
        );
    }
    Ok(())
}
