//! A sound server whose answers a test can spoil, with `conform` run against it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use agui_wire::Event;
use serde_json::{Value, json};

use super::failed;
use crate::parity::{assert_says, check, report};
use crate::support::*;

pub const PROTOBUF: &str = "application/vnd.ag-ui.event+proto";
pub const SSE: &str = "text/event-stream";

/// One request and the sound answer to it, for a test to spoil.
pub struct Call {
    pub number: usize,
    pub head: String,
    /// The request's body, as each read gave it.
    pub reads: Vec<Vec<u8>>,
    pub input: Value,
    pub status: u16,
    pub content_type: &'static str,
    /// More lines of the response's head.
    pub headers: &'static str,
    pub is_protobuf: bool,
    pub events: Vec<Value>,
    pub frame: fn(Vec<u8>) -> Vec<u8>,
    /// How long each event after the first takes to make.
    pub pause: Duration,
    pub delivery: Delivery,
    pub then: Then,
}

#[derive(PartialEq)]
pub enum Delivery {
    Streamed,
    Buffered,
    /// Buffered, but for RUN_STARTED.
    BufferedAfterStart,
    /// Buffered, with a `Content-Length` in this measure.
    Measured(Measure),
    /// Buffered, as by a compressor that is never flushed.
    Gzipped,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Measure {
    Bytes,
    Characters,
}

pub enum Then {
    Close,
    NeverAnswer,
    Hang,
    Repeat,
}

impl Call {
    fn read(socket: &TcpStream, number: usize) -> io::Result<Self> {
        let mut request = BufReader::with_capacity(1 << 16, socket);
        let mut head = String::new();
        while request.read_line(&mut head)? > 2 {}
        let length = header(&head, "content-length: ").parse().unwrap_or(0);
        let (mut body, mut reads) = (request.take(length), Vec::new());
        while let read @ [_, ..] = body.fill_buf()? {
            reads.push(read.to_vec());
            body.consume(reads[reads.len() - 1].len());
        }
        let mut call = Self {
            number,
            head,
            reads,
            input: Value::Null,
            status: 200,
            content_type: SSE,
            headers: "",
            is_protobuf: false,
            events: Vec::new(),
            frame: Vec::from,
            pause: Duration::ZERO,
            delivery: Delivery::Streamed,
            then: Then::Close,
        };
        call.take(&String::from_utf8_lossy(&call.reads.concat()));
        Ok(call)
    }

    /// Prepares the sound answer to a request with this body.
    pub fn take(&mut self, body: &str) {
        let input: Value = serde_json::from_str(body).unwrap_or_default();
        let run =
            |kind| json!({"type": kind, "threadId": input["threadId"], "runId": input["runId"]});
        self.events = vec![run("RUN_STARTED")];
        self.events[0]["protocolVersion"] = json!("1.0");
        let id = self.id("m");
        self.events.extend(EVENTS.map(|event| {
            let mut event: Value = serde_json::from_str(event).unwrap();
            event["messageId"] = json!(id);
            event
        }));
        self.events.extend([
            json!({"type": "STATE_SNAPSHOT", "snapshot": {"a": 1}}),
            run("RUN_FINISHED"),
        ]);

        let accept = header(&self.head, "accept: ");
        let admits = ["+proto", "*/*", "application/*"]
            .iter()
            .any(|it| accept.contains(it));
        self.choose(admits && !accept.contains("q=0,") && !accept.ends_with("q=0.0"));
        let messages = input["messages"].as_array();
        let is_valid = messages.is_some_and(|all| all.iter().all(|it| it["id"].is_string()));
        if !is_valid || !input["runId"].is_string() {
            self.refuse(400);
        }
        self.input = input;
    }

    /// An id that no other call has.
    pub fn id(&self, name: &str) -> String {
        format!("{name}{}", self.number)
    }

    /// Puts events just before RUN_FINISHED. In their strings, `#` is this call's number.
    pub fn add(&mut self, events: Value) {
        let events = events.to_string().replace('#', &self.number.to_string());
        let events: Vec<Value> = serde_json::from_str(&events).unwrap();
        let end = self.events.len() - 1;
        self.events.splice(end..end, events);
    }

    /// RUN_FINISHED.
    pub fn last(&mut self) -> &mut Value {
        self.events.last_mut().unwrap()
    }

    /// Ends the run at once, with a well-formed RUN_ERROR.
    pub fn fail(&mut self, message: &str) {
        self.events.truncate(1);
        self.events
            .push(json!({"type": "RUN_ERROR", "message": message}));
    }

    /// Whether the request's body has this text.
    pub fn has(&self, text: &str) -> bool {
        self.input.to_string().contains(text)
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
            let mut out = Vec::new();
            let mut head = format!(
                "HTTP/1.1 {} -\r\ncontent-type: {}\r\nconnection: close\r\n{}",
                self.status, self.content_type, self.headers
            );
            let starts_at_once = matches!(
                self.delivery,
                Delivery::Streamed | Delivery::BufferedAfterStart
            );
            if starts_at_once {
                socket.write_all(&join(std::mem::take(&mut head), "\r\n"))?;
            }
            for (index, event) in self.events.iter().enumerate() {
                thread::sleep(self.pause * u32::from(index > 0));
                match self.delivery {
                    Delivery::Streamed => socket.write_all(&bytes(event))?,
                    _ if starts_at_once && index == 0 => socket.write_all(&bytes(event))?,
                    _ => out.extend(bytes(event)),
                }
            }
            if let Delivery::Measured(measure) = self.delivery {
                let length = match measure {
                    Measure::Bytes => out.len(),
                    Measure::Characters => characters(&out),
                };
                head += &format!("content-length: {length}\r\n");
            } else if self.delivery == Delivery::Gzipped {
                (head, out) = (head + "content-encoding: gzip\r\n", gzip(out));
            }
            if !starts_at_once {
                head += "\r\n";
            }
            socket.write_all(&join(head, out))?;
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

fn header<'h>(head: &'h str, name: &str) -> &'h str {
    let value = head.lines().find_map(|line| line.strip_prefix(name));
    value.unwrap_or_default()
}

pub fn characters(bytes: &[u8]) -> usize {
    String::from_utf8_lossy(bytes).chars().count()
}

/// Spoils only the answers that start a run.
pub fn runs(spoil: impl Fn(&mut Call) + Sync) -> impl Fn(&mut Call) + Sync {
    move |call| {
        if call.status == 200 {
            spoil(call);
        }
    }
}

pub fn protobuf(spoil: impl Fn(&mut Call) + Sync) -> impl Fn(&mut Call) + Sync {
    runs(move |call| {
        if call.is_protobuf {
            spoil(call);
        }
    })
}

/// Spoils the runs of a server that has SSE alone.
pub fn in_sse(spoil: impl Fn(&mut Call) + Sync) -> impl Fn(&mut Call) + Sync {
    runs(move |call| {
        call.choose(false);
        spoil(call);
    })
}

#[track_caller]
pub fn passes(spoil: impl Fn(&mut Call) + Sync) -> Value {
    report(conform_with(&["--json"], spoil), 0)
}

/// The first of `ids` must name `cause`.
#[track_caller]
pub fn fails(ids: &[&str], cause: &str, spoil: impl Fn(&mut Call) + Sync) -> Value {
    let report = report(conform_with(&["--json"], spoil), 1);
    let messages = failed(&report).into_iter();
    let messages: Vec<_> = messages.map(|id| &check(&report, &id)["message"]).collect();
    assert_eq!(failed(&report), ids, "{messages:#?}");
    assert_says(messages[0], cause);
    report
}

/// Runs `conform` on a server whose every answer has been through `spoil`.
pub fn conform_with(args: &[&str], spoil: impl Fn(&mut Call) + Sync) -> Run {
    conform_at("", args, spoil)
}

/// The same, with `query` at the end of the URL.
pub fn conform_at(query: &str, args: &[&str], spoil: impl Fn(&mut Call) + Sync) -> Run {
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
                    socket.set_nodelay(true)?;
                    let mut call = Call::read(&socket, number)?;
                    spoil(&mut call);
                    call.answer(&socket)
                });
            }
        });
        let ran = run(
            &[&["conform", &format!("http://{address}/{query}")], args].concat(),
            "",
        );
        is_over.store(true, Ordering::SeqCst);
        TcpStream::connect(address).unwrap();
        ran
    })
}
