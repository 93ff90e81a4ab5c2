//! An integer that a double cannot hold, for each kind of client.

use agui_wire::Event;
use agui_wire::server::{Options, Run, RunRequest};

use crate::support::*;

fn snapshot(id: &str) -> Event<'static> {
    let json = format!(r#"{{"type":"STATE_SNAPSHOT","snapshot":{{"id":{id}}}}}"#);
    Event::from_json(&json).unwrap().into_owned()
}

async fn agent(_: RunRequest, run: Run) -> Outcome {
    run.start().await?;
    run.send(&snapshot("9007199254740993")).await?;
    Ok(run.finish().await?)
}

#[tokio::test]
async fn sse_and_our_own_binding_keep_every_digit() {
    for (accept, lossy) in [(SSE, false), (EXACT, false), (EXACT, true)] {
        let options = Options::default().with_lossy(lossy);
        let seen = read(respond(options, &[("accept", accept)], agent).await).await;
        assert_eq!(seen.events[1], snapshot("9007199254740993"));
        assert!(seen.error.is_none());
    }
}

#[tokio::test]
async fn the_standard_binding_ends_the_run_with_the_path_and_the_cure() {
    let seen = play(Options::default(), agent).await;
    assert_eq!(seen.tags(), ["RUN_STARTED", "RUN_ERROR"]);
    let error = seen.error.unwrap();
    let error = error.run_error().unwrap();
    assert_eq!(error.code.as_deref(), Some("unrepresentable"));
    for part in ["/snapshot/id", "with_lossy", EXACT] {
        assert!(error.message.contains(part), "{}", error.message);
    }
}

#[tokio::test]
async fn the_standard_binding_rounds_on_request() {
    let seen = play(Options::default().with_lossy(true), agent).await;
    assert_eq!(
        seen.events[1].to_json(),
        snapshot("9007199254740992").to_json()
    );
    assert!(seen.error.is_none());
}
