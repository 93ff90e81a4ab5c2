//! Adapters that are right but for one fault, which a closure puts in.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, thread};

use agui_wire::codec::{Format, Item, Loss, Writer};
use agui_wire::pipeline::{Compatibility, Normalizer};
use agui_wire::{Diagnostics, Error, Event, Limits};
use serde_json::{Value, json};

use crate::support::{Run, run};

pub enum Act {
    Reply(Value),
    Print(&'static str),
    Crash,
    Hang,
}

/// Runs the program with an adapter that does what `act` makes of each request.
pub fn with_adapter(args: &[&str], act: impl Fn(&Value) -> Act + Sync) -> Run {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let command = ["--", relay().to_str().unwrap(), &address];
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            let sockets = listener.incoming().map(Result::unwrap);
            for socket in sockets.take_while(|_| !is_over.load(Ordering::SeqCst)) {
                scope.spawn(|| serve(socket, &act));
            }
        });
        let finished = run(&[args, &command].concat(), "");
        is_over.store(true, Ordering::SeqCst);
        TcpStream::connect(&address).unwrap();
        finished
    })
}

pub fn correct(request: &Value) -> Act {
    Act::Reply(answer(request))
}

/// The right answer to a request. It declares only the operations on single protobuf events.
pub fn answer(request: &Value) -> Value {
    try_answer(request).unwrap_or_else(|error| json!({ "refused": error.to_string() }))
}

fn try_answer(request: &Value) -> Result<Value, Error> {
    let bytes = || hex::decode(request["hex"].as_str().unwrap()).unwrap();
    let (limits, diagnostics) = (Limits::default(), &mut Diagnostics::new());
    let mut item = || {
        let text = request["json"].as_str().unwrap();
        Item::lend_json(text, &limits, diagnostics, |item, _| {
            Ok(item.clone().into_owned())
        })
    };
    Ok(match request["op"].as_str().unwrap() {
        "hello" => json!({ "name": "fake", "supports": ["encode", "decode", "reencode"] }),
        "encode" => {
            let Some(event) = Normalizer::new(limits).normalize(item()?, diagnostics)? else {
                return Ok(json!({ "unknown": true }));
            };
            let mut writer = Writer::new(Format::Frames, limits).with_loss(Loss::Allow);
            writer.write(&event, diagnostics)?;
            json!({ "hex": hex::encode(&writer.as_bytes()[4..]) })
        }
        "roundtrip" => {
            let mut item = item()?;
            Compatibility::new().translate(&mut item, diagnostics);
            match item.enforce(&limits, diagnostics)? {
                Some(event) => json!({ "json": event.to_json() }),
                None => json!({ "unknown": true }),
            }
        }
        "decode" => match Item::decode(&bytes(), &limits, diagnostics)? {
            Item::Event(event) => json!({ "json": event.to_json() }),
            Item::Open(json) => json!({ "json": json.to_string() }),
            Item::NewerFrame(frame) => json!({ "json": frame.json().to_string() }),
            _ => json!({ "unknown": true }),
        },
        "reencode" => json!({ "hex": hex::encode(Event::decode(&bytes())?.encode_to_vec()) }),
        other => panic!("`{other}` was not declared"),
    })
}

/// Runs `parity` with an adapter that has one operation, and gives the `reply` to each request.
pub fn with_only(operation: &str, options: &[&str], reply: impl Fn(&Value) -> Value + Sync) -> Run {
    with_adapter(&[&["parity"], options].concat(), |request| {
        Act::Reply(match request["op"] == "hello" {
            true => json!({ "name": "fake", "supports": [operation] }),
            false => reply(request),
        })
    })
}

/// Answers as if the event to encode had gone through `change` first.
pub fn after(request: &Value, change: impl Fn(&str) -> String) -> Act {
    let mut request = request.clone();
    if let Some(text) = request["json"].as_str() {
        request["json"] = change(text).into();
    }
    correct(&request)
}

fn serve(mut socket: TcpStream, act: &impl Fn(&Value) -> Act) {
    socket.set_nodelay(true).unwrap();
    let lines = BufReader::new(socket.try_clone().unwrap()).lines();
    for line in lines.map_while(Result::ok) {
        assert!(line.is_ascii());
        let request: Value = serde_json::from_str(&line).unwrap();
        let line = match act(&request) {
            Act::Reply(mut reply) => {
                reply["id"] = request["id"].clone();
                format!("{reply}\n")
            }
            Act::Print(text) => format!("{text}\n"),
            Act::Crash => return,
            Act::Hang => continue,
        };
        let _ = socket.write_all(line.as_bytes());
    }
}

fn relay() -> &'static Path {
    static RELAY: OnceLock<PathBuf> = OnceLock::new();
    RELAY.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let built = tempfile::tempdir_in(folder).unwrap();
        let name = format!("relay{}", env::consts::EXE_SUFFIX);
        let status = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
            .args(["--edition=2024", "tests/cli/parity/relay.rs", "--out-dir"])
            .arg(built.path())
            .status();
        assert!(status.unwrap().success());
        // Another test process may be running the last copy, so it is replaced in one step.
        std::fs::rename(built.path().join(&name), folder.join(&name)).unwrap();
        folder.join(name)
    })
}
