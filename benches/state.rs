//! The time to patch typed state, at one size and at ten times that size.

use std::time::Instant;

use agui_wire::client;
use agui_wire::codec::Format;
use agui_wire::server::{BoxError, Options, Responder, Run};
use http_body_util::BodyExt;
use serde_json::{Value, json};

type Change = fn(&mut Vec<Value>);

const CHANGES: [(&str, Change); 3] = [
    ("one field", |rows| {
        rows[7]["done"] = json!(rows[7]["done"] != true)
    }),
    ("a sliding window", |rows| rows.rotate_left(1)),
    ("every row moved", |rows| rows.reverse()),
];

/// The shortest of several sends, in milliseconds.
async fn time(run: &Run, rows: usize, change: Change) -> Result<f64, BoxError> {
    let mut state = run.shared_state::<Vec<Value>>(&client::input(""))?;
    state
        .extend((0..rows).map(|id| json!({"id": id, "title": format!("Row {id}"), "done": false})));
    state.send().await?;
    let mut best = f64::MAX;
    for _ in 0..9 {
        change(&mut state);
        let start = Instant::now();
        state.send().await?;
        best = best.min(start.elapsed().as_secs_f64() * 1e3);
    }
    Ok(best)
}

async fn agent(run: Run) -> Result<(), BoxError> {
    run.start().await?;
    println!(
        "{:18} {:>11} {:>12} {:>6}",
        "change", "2,000 rows", "20,000 rows", "ratio"
    );
    for (name, change) in CHANGES {
        let (small, large) = (
            time(&run, 2_000, change).await?,
            time(&run, 20_000, change).await?,
        );
        println!(
            "{name:18} {small:8.2} ms {large:9.2} ms {:6.1}",
            large / small
        );
    }
    Ok(run.finish().await?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let responder = Responder::new(Format::Frames, &Options::default());
    let mut body = responder.run("t", "r", agent).into_body();
    while body.frame().await.is_some() {}
}
