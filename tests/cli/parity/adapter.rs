//! Adapters that are right but for one fault, which a closure puts in.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, thread};

use agui_wire::codec::{Format, Item, Loss, Reader, Writer};
use agui_wire::pipeline::Normalizer;
use agui_wire::{Diagnostics, Event, Limits};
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

/// The right answer to a request.
pub fn answer(request: &Value) -> Value {
    let bytes = || hex::decode(request["hex"].as_str().unwrap()).unwrap();
    let (limits, diagnostics) = (Limits::default(), &mut Diagnostics::new());
    match request["op"].as_str().unwrap() {
        "hello" => json!({ "name": "fake", "supports": ["encode", "decode", "reencode"] }),
        "encode" => {
            let mut reader = Reader::new(Format::Json, limits);
            reader.push(request["json"].as_str().unwrap().as_bytes());
            reader.finish();
            let item = reader.read(diagnostics).unwrap().unwrap();
            let event = Normalizer::new(limits).normalize(item, diagnostics);
            let mut writer = Writer::new(Format::Frames, limits).with_loss(Loss::Allow);
            writer.write(&event.unwrap().unwrap(), diagnostics).unwrap();
            json!({ "hex": hex::encode(&writer.as_bytes()[4..]) })
        }
        "decode" => match Item::decode(&bytes(), &limits, diagnostics) {
            Ok(Item::Event(event)) => json!({ "json": event.to_json() }),
            Ok(Item::Open(json)) => json!({ "json": json.to_string() }),
            Ok(Item::NewerFrame(frame)) => json!({ "json": frame.json().to_string() }),
            Ok(_) => json!({ "unknown": true }),
            Err(error) => json!({ "refused": error.to_string() }),
        },
        "reencode" => {
            json!({ "hex": hex::encode(Event::decode(&bytes()).unwrap().encode_to_vec()) })
        }
        other => panic!("`{other}` was not declared"),
    }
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
