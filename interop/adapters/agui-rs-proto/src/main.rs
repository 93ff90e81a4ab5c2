//! The crate agui-rs-proto, as an adapter for `agui-wire parity` and `agui-wire bench`.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use agui_rs_core::{AgUiError, Event};
use agui_rs_proto::{decode, encode};
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn skip_if(is_newer: bool) -> Result<()> {
    match is_newer {
        true => Err(AgUiError::unsupported("the crate does not have this event").into()),
        false => Ok(()),
    }
}

fn from_json(text: &[u8]) -> Result<Event> {
    skip_if(text.starts_with(br#"{"type":"SUBAGENT_"#))?;
    Ok(serde_json::from_slice(text)?)
}

fn from_protobuf(message: &[u8]) -> Result<Event> {
    // The envelope's fields 19 to 31.
    skip_if(matches!(message, [0x9a..=0xfa, 1, ..]))?;
    Ok(decode(message)?)
}

/// Does a task on one input: JSON text for `encode`, and an event's bytes for the others.
fn perform(task: &str, input: &[u8]) -> Result<Vec<u8>> {
    Ok(match task {
        "encode" => encode(&from_json(input)?)?,
        "decode" => serde_json::to_vec(&from_protobuf(input)?)?,
        _ => encode(&from_protobuf(input)?)?,
    })
}

fn input(task: &str, text: &Value) -> Result<Vec<u8>> {
    let text = text.as_str().unwrap_or_default();
    Ok(match task {
        "encode" | "write-protobuf" => text.into(),
        _ => hex::decode(text)?,
    })
}

fn time(task: &str, request: &Value) -> Result<Value> {
    let inputs = request["inputs"].as_array().into_iter().flatten();
    let inputs: Vec<_> = inputs.map(|it| input(task, it)).collect::<Result<_>>()?;
    let passes = request["passes"].as_u64().unwrap_or_default();
    match task {
        "read-protobuf" => time_passes(passes, &inputs, |input| from_protobuf(input)),
        "write-protobuf" => {
            let events = inputs.iter().map(|text| from_json(text));
            let events: Vec<_> = events.collect::<Result<_>>()?;
            time_passes(passes, &events, |event| Ok(encode(event)?))
        }
        _ => time_passes(passes, &inputs, |input| perform(task, input)),
    }
}

fn time_passes<I, O>(passes: u64, inputs: &[I], task: impl Fn(&I) -> Result<O>) -> Result<Value> {
    let mut seconds = Vec::new();
    for _ in 0..passes {
        let start = Instant::now();
        for input in inputs {
            black_box(task(input)?);
        }
        seconds.push(start.elapsed().as_secs_f64());
    }
    Ok(json!({ "seconds": seconds }))
}

fn answer(request: &Value) -> Result<Value> {
    let name = |member: &str| request[member].as_str().unwrap_or_default();
    let once = |task, member: &str| perform(task, &input(task, &request[member])?);
    Ok(match (name("op"), name("task")) {
        ("hello", _) => json!({
            "name": "agui-rs-proto 0.1.3",
            "supports": ["encode", "decode", "reencode", "time"],
        }),
        ("encode", _) => json!({ "hex": hex::encode(once("encode", "json")?) }),
        ("decode", _) => json!({ "json": String::from_utf8(once("decode", "hex")?)? }),
        ("reencode", _) => json!({ "hex": hex::encode(once("reencode", "hex")?) }),
        ("time", "encode" | "decode" | "reencode" | "read-protobuf" | "write-protobuf") => {
            time(name("task"), request)?
        }
        _ => json!({ "unsupported": "an unknown operation or task" }),
    })
}

fn main() -> Result<()> {
    for line in std::io::stdin().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let mut reply = answer(&request).unwrap_or_else(|error| match error.downcast_ref() {
            Some(AgUiError::Unsupported(why)) => json!({ "unsupported": why }),
            _ => json!({ "refused": error.to_string() }),
        });
        reply["id"] = request["id"].clone();
        println!("{reply}");
    }
    Ok(())
}
