//! The crate ag-ui, as an adapter for `agui-wire parity` and `agui-wire bench`.

use std::convert::Infallible;
use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use ag_ui::Event;
use ag_ui::client::transport::sse::{decode_events, decode_raw_events};
use futures::executor::block_on_stream;
use futures::{Stream, stream};
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The crate's quickest way to read an event, and so the one that is timed.
fn read(text: &str) -> Result<Event> {
    Ok(serde_json::from_str(text)?)
}

fn write(event: &Event) -> Result<String> {
    Ok(serde_json::to_string(event)?)
}

/// Reads as the crate's client does, which applies the schema before it makes an `Event`.
fn roundtrip(text: &str) -> Result<Value> {
    let lines = (text.split(['\r', '\n'])).map(|line| format!("data: {line}\n").into_bytes());
    let events = Box::pin(decode_events(body(lines.collect())));
    Ok(match block_on_stream(events).next() {
        Some(event) => json!({ "json": write(&event?)? }),
        None => json!({ "unknown": true }),
    })
}

/// The client splits and parses in one step, so its events are written again.
fn split_sse(chunks: &[&str]) -> Result<Vec<String>> {
    let chunks = chunks.iter().map(|chunk| Ok(hex::decode(chunk)?));
    let events = Box::pin(decode_raw_events(body(chunks.collect::<Result<_>>()?)));
    block_on_stream(events)
        .map(|event| Ok(event?.to_string()))
        .collect()
}

fn body(chunks: Vec<Vec<u8>>) -> impl Stream<Item = std::result::Result<Vec<u8>, Infallible>> {
    stream::iter(chunks.into_iter().map(Ok))
}

fn time<I, O>(request: &Value, inputs: &[I], task: impl Fn(&I) -> Result<O>) -> Result<Value> {
    let passes = (0..request["passes"].as_u64().unwrap_or_default()).map(|_| {
        let start = Instant::now();
        (inputs.iter()).try_for_each(|input| black_box(task(input)).map(drop))?;
        Ok(start.elapsed().as_secs_f64())
    });
    Ok(json!({ "seconds": passes.collect::<Result<Vec<_>>>()? }))
}

fn texts(list: &Value) -> Vec<&str> {
    let items = list.as_array().into_iter().flatten();
    items.filter_map(Value::as_str).collect()
}

fn answer(request: &Value) -> Result<Value> {
    let text = |member: &str| request[member].as_str().unwrap_or_default();
    let inputs = texts(&request["inputs"]);
    Ok(match (text("op"), text("task")) {
        ("hello", _) => json!({
            "name": "ag-ui 0.5.0-alpha.3",
            "supports": ["roundtrip", "split-sse", "time"],
        }),
        ("roundtrip", _) => roundtrip(text("json"))?,
        ("split-sse", _) => json!({ "events": split_sse(&texts(&request["chunks"]))? }),
        ("time", "roundtrip") => time(request, &inputs, |text| write(&read(text)?))?,
        ("time", "read-json") => time(request, &inputs, |text| read(text))?,
        ("time", "write-json") => {
            let events = inputs.into_iter().map(read).collect::<Result<Vec<_>>>()?;
            time(request, &events, write)?
        }
        _ => json!({ "unsupported": "an unknown operation or task" }),
    })
}

fn main() -> Result<()> {
    for line in std::io::stdin().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let mut reply = answer(&request).unwrap_or_else(|it| json!({ "refused": it.to_string() }));
        reply["id"] = request["id"].clone();
        println!("{reply}");
    }
    Ok(())
}
