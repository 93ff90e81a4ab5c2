//! A sound server whose answers a test can spoil, with `conform` run against it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use agui_wire::Event;
use serde_json::{Value, json};

use crate::support::*;

pub const PROTOBUF: &str = "application/vnd.ag-ui.event+proto";
pub const SSE: &str = "text/event-stream";

/// One request and the sound answer to it, for a test to spoil.
pub struct Call {
    pub number: usize,
    pub head: String,
    pub input: Value,
    pub status: u16,
    pub content_type: &'static str,
    pub is_protobuf: bool,
    pub events: Vec<Value>,
    pub frame: fn(Vec<u8>) -> Vec<u8>,
    pub then: Then,
}

pub enum Then {
    Close,
    NeverAnswer,
    Hang,
    Repeat,
}

impl Call {
    fn read(socket: &TcpStream, number: usize) -> io::Result<Self> {
        let (mut request, mut head) = (BufReader::new(socket), String::new());
        while request.read_line(&mut head)? > 2 {}
        let header = |name| head.lines().find_map(|line| line.strip_prefix(name));
        let mut body = vec![0; header("content-length: ").map_or(0, |it| it.parse().unwrap())];
        request.read_exact(&mut body)?;
        let input: Value = serde_json::from_slice(&body).unwrap_or_default();
        let accept = header("accept: ").unwrap_or_default();
        let admits = ["+proto", "*/*", "application/*"]
            .iter()
            .any(|it| accept.contains(it));
        let is_protobuf = admits && !accept.contains("q=0,") && !accept.ends_with("q=0.0");
        let run =
            |kind| json!({"type": kind, "threadId": input["threadId"], "runId": input["runId"]});
        let mut events = vec![run("RUN_STARTED")];
        events[0]["protocolVersion"] = json!("1.0");
        events.extend(EVENTS.map(|event| serde_json::from_str(event).unwrap()));
        events.extend([
            json!({"type": "STATE_SNAPSHOT", "snapshot": {"a": 1}}),
            run("RUN_FINISHED"),
        ]);
        let mut call = Self {
            number,
            head,
            input,
            status: 200,
            content_type: SSE,
            is_protobuf,
            events,
            frame: Vec::from,
            then: Then::Close,
        };
        call.choose(is_protobuf);
        if !call.input["messages"].is_array() {
            call.refuse(400);
        }
        Ok(call)
    }

    pub fn choose(&mut self, is_protobuf: bool) {
        if self.status == 200 {
            self.is_protobuf = is_protobuf;
            self.content_type = if is_protobuf { PROTOBUF } else { SSE };
            self.frame = match is_protobuf {
                true => |it| join((it.len() as u32).to_be_bytes(), it),
                false => |it| join(join("data: ", it), "\n\n"),
            };
        }
    }

    pub fn refuse(&mut self, status: u16) {
        (self.status, self.content_type, self.is_protobuf) = (status, "application/json", false);
        (self.events, self.frame) = (vec![json!({"request": self.head})], Vec::from);
    }

    fn answer(&self, mut socket: &TcpStream) -> io::Result<()> {
        let bytes = |event: &Value| {
            (self.frame)(match self.is_protobuf {
                true => Event::from_json(&event.to_string())
                    .unwrap()
                    .encode_to_vec(),
                false => event.to_string().into(),
            })
        };
        if !matches!(self.then, Then::NeverAnswer) {
            let head = format!(
                "HTTP/1.1 {} -\r\ncontent-type: {}\r\nconnection: close\r\n\r\n",
                self.status, self.content_type
            );
            socket.write_all(&join(
                head,
                self.events.iter().flat_map(bytes).collect::<Vec<_>>(),
            ))?;
        }
        match self.then {
            Then::Close => Ok(()),
            Then::Repeat => loop {
                socket.write_all(&bytes(&self.events[2]))?;
            },
            _ => socket.read_to_end(&mut Vec::new()).map(drop),
        }
    }
}

/// Runs `conform` on a server whose every answer has been through `spoil`.
pub fn conform_with(args: &[&str], spoil: impl Fn(&mut Call) + Sync) -> Run {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, is_over) = (listener.local_addr().unwrap(), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            let sockets = listener
                .incoming()
                .take_while(|_| !is_over.load(Ordering::SeqCst));
            for (number, socket) in sockets.map(Result::unwrap).enumerate() {
                let spoil = &spoil;
                scope.spawn(move || {
                    let mut call = Call::read(&socket, number)?;
                    spoil(&mut call);
                    call.answer(&socket)
                });
            }
        });
        let ran = run(
            &[&["conform", &format!("http://{address}/")], args].concat(),
            "",
        );
        is_over.store(true, Ordering::SeqCst);
        TcpStream::connect(address).unwrap();
        ran
    })
}
