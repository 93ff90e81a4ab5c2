//! The responses that a client is given, and what it must make of each.

use std::io::Write;

use agui_wire::Event;
use agui_wire::codec::Format;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::conform::suite::Rule;
use crate::media;

/// The member that stands for whatever a newer version adds.
pub const NEWER_MEMBER: &str = "memberFromTheFuture";

const READS_SSE: Rule =
    Rule::sse("A consumer MUST read SSE, however the transport splits or batches it.");
const READS_FRAMES: Rule = Rule::protobuf(
    "A consumer MUST read frames that are split across chunks, and many in one chunk.",
);
const SSE_GRAMMAR: Rule =
    Rule::sse("A consumer MUST join `data` lines, and ignore comments and other fields.");
const BY_TYPE: Rule = Rule::protobuf(
    "A consumer MUST choose its parser by `Content-Type`, and always be ready for SSE.",
);
const GZIP: Rule = Rule::on(
    "basic/transports",
    "A consumer MUST get every event in order, also in a content coding that it admits.",
);
const NEWER_EVENT: Rule =
    Rule::processing("A consumer MUST drop an event of an unknown type, and go on.");
const NEWER_FIELD: Rule = Rule::processing("A consumer MUST strip unknown members, and go on.");
const RUN_ERROR: Rule = Rule::on(
    "events/lifecycle",
    "A consumer MUST deliver RUN_ERROR, and the events before it stand.",
);
const TRUNCATED: Rule = Rule::on(
    "basic/transports#truncation",
    "A stream that ends with no terminal event is truncated, and MUST NOT count as a success.",
);
const UNDECODABLE: Rule =
    Rule::protobuf("A frame that does not decode MUST be fatal to the stream.");
const MALFORMED: Rule =
    Rule::processing("A known event that does not fit the schema MUST be fatal to the stream.");
const ORDER: Rule = Rule::on(
    "basic/patterns/streaming",
    "An event for an item that is not open MUST be fatal to the stream.",
);
const STATUS: Rule = Rule::sse("An error status means that no run started.");

/// The ids that the client's input gave the run.
pub struct Ids {
    pub thread: String,
    pub run: String,
}

#[derive(Clone, Copy)]
pub struct Case {
    pub name: &'static str,
    pub rule: Rule,
    pub format: Format,
    pub needs: Needs,
    write: fn(&mut Script),
}

/// What the request must admit, beyond the format.
#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    Nothing,
    Protobuf,
    Gzip,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Accept,
    /// The events must be delivered, but a program may well exit with an error after a failed run.
    Deliver,
    Refuse,
}

/// One response, and what is expected of its reader.
pub struct Script {
    format: Format,
    /// The plain run, which a case may change before it writes any of it.
    run: Vec<Value>,
    pub status: u16,
    pub content_type: &'static str,
    pub is_gzipped: bool,
    /// The body, in the pieces that are to reach the client one by one.
    pub writes: Vec<Vec<u8>>,
    /// Whether the connection breaks after them.
    pub breaks: bool,
    /// The events to deliver. Of a stream that is refused, these are the sound ones before its fault.
    pub events: Vec<Value>,
    pub verdict: Verdict,
}

type Row = (&'static str, Rule, fn(&mut Script));

pub fn all() -> Vec<Case> {
    let mut cases = Vec::new();
    for (format, reads, own) in [
        (Format::Sse, READS_SSE, SSE_ONLY),
        (Format::Frames, READS_FRAMES, FRAMES_ONLY),
    ] {
        let rows = common(reads).into_iter().chain(own.iter().copied());
        cases.extend(rows.map(|(name, rule, write)| Case {
            name,
            rule,
            format,
            needs: match name {
                "gzip" => Needs::Gzip,
                "instead-of-protobuf" => Needs::Protobuf,
                _ => Needs::Nothing,
            },
            write,
        }));
    }
    cases
}

fn common(reads: Rule) -> Vec<Row> {
    vec![
        ("plain", reads, |s| s.send(..)),
        ("split-in-prefix", reads, |s| {
            s.send_split(|bytes| vec![1, 3.min(bytes.len())])
        }),
        ("split-after-prefix", reads, |s| match s.format {
            Format::Frames => s.send_split(|_| vec![4]),
            _ => s.send_split(|_| vec!["data:".len(), "data: ".len()]),
        }),
        ("split-in-character", reads, |s| {
            let is_inside = |byte: u8| byte & 0xc0 == 0x80;
            s.send_split(|bytes| (0..bytes.len()).filter(|&i| is_inside(bytes[i])).collect());
        }),
        ("split-before-last-byte", reads, |s| {
            s.send_split(|bytes| vec![bytes.len() - 1])
        }),
        ("split-across-events", reads, |s| {
            s.send(..);
            s.rechunk(61);
        }),
        ("byte-by-byte", reads, |s| {
            s.run.drain(TEXT_END + 1..FINISH);
            s.send(..);
            s.rechunk(1);
        }),
        ("many-in-one-read", reads, |s| {
            let many = (0..1000).map(|number| content(&format!("{number} ")));
            s.run.splice(TEXT_END..TEXT_END, many);
            s.send(..);
            s.rechunk(usize::MAX);
        }),
        ("large-event", reads, |s| {
            s.run[TEXT] = content(&"tide 潮 🌊 ".repeat(150_000));
            s.send(..);
            s.rechunk(500_001);
        }),
        ("gzip", GZIP, |s| {
            s.send(..);
            s.gzip();
        }),
        ("newer-event", NEWER_EVENT, |s| {
            s.send(..TEXT_END);
            match s.format {
                // The envelope's field 1000, which holds a message with a `base_event`.
                Format::Frames => s.write(b"\xc2\x3e\x05\x0a\x03\x08\xe7\x07"),
                _ => s.write(br#"{"type":"EVENT_FROM_THE_FUTURE","detail":1}"#),
            }
            s.send(TEXT_END..);
        }),
        ("unknown-fields", NEWER_FIELD, |s| {
            s.events = s.run.clone();
            for mut event in s.run.clone() {
                let payload = match s.format {
                    Format::Frames => with_unknown_fields(&s.payload(&event)),
                    _ => {
                        event[NEWER_MEMBER] = json!({"a": [1]});
                        s.payload(&event)
                    }
                };
                s.write(&payload);
            }
        }),
        ("run-error", RUN_ERROR, |s| {
            s.run[TEXT_END] =
                json!({"type": "RUN_ERROR", "message": "No tide table", "code": "none"});
            s.send(..=TEXT_END);
            s.verdict = Verdict::Deliver;
        }),
        ("truncated-empty", TRUNCATED, |s| s.refuse_after(0)),
        ("truncated-between-events", TRUNCATED, |s| {
            s.refuse_after(FINISH)
        }),
        ("truncated-in-prefix", TRUNCATED, |s| {
            s.cut_last_event(|_| 2)
        }),
        ("truncated-in-event", TRUNCATED, |s| {
            s.cut_last_event(|length| length - 5)
        }),
        ("truncated-by-break", TRUNCATED, |s| {
            s.refuse_after(FINISH);
            s.breaks = true;
        }),
        ("malformed-order", ORDER, |s| {
            let payload = s.payload(&json!({"type": "TEXT_MESSAGE_CONTENT", "messageId": "never-started", "delta": "?"}));
            s.spoil(&payload);
        }),
    ]
}

const SSE_ONLY: &[Row] = &[
    ("malformed-json", MALFORMED, |s| {
        s.spoil(br#"{"type":"TEXT_MESSAGE_CONTENT","#)
    }),
    ("malformed-missing-member", MALFORMED, |s| {
        s.spoil(br#"{"type":"TEXT_MESSAGE_CONTENT","messageId":"m1"}"#)
    }),
    ("malformed-wrong-type", MALFORMED, |s| {
        s.spoil(br#"{"type":"TEXT_MESSAGE_CONTENT","messageId":"m1","delta":7}"#)
    }),
    ("comments-and-fields", SSE_GRAMMAR, |s| {
        s.send(..);
        for (number, bytes) in s.writes.iter_mut().enumerate() {
            let before = format!(": keep-alive\n\nevent: other\nid: {number}\nretry: 9\n: note\n");
            bytes.splice(..0, before.bytes());
        }
    }),
    ("several-data-lines", SSE_GRAMMAR, |s| {
        s.send(..);
        for bytes in &mut s.writes {
            // The space after the colon is optional.
            bytes.splice(.."data: {".len(), *b"data:{\ndata: ");
        }
    }),
    ("charset-parameter", BY_TYPE, |s| {
        s.send(..);
        s.content_type = "text/event-stream; charset=utf-8";
    }),
    ("instead-of-protobuf", BY_TYPE, |s| s.send(..)),
    ("error-status", STATUS, |s| {
        s.writes.push(br#"{"detail":"Refused on purpose"}"#.into());
        (s.status, s.content_type, s.verdict) = (400, "application/json", Verdict::Refuse);
    }),
];

const FRAMES_ONLY: &[Row] = &[
    // A field that claims more bytes than the frame has.
    ("malformed-bytes", UNDECODABLE, |s| {
        s.spoil(b"\x12\x7f\x0a\x02\x08\x01")
    }),
    // A text delta whose `base_event` says RUN_FINISHED.
    ("malformed-type", UNDECODABLE, |s| {
        s.spoil(b"\x12\x0b\x0a\x02\x08\x0c\x12\x02m1\x1a\x01?")
    }),
];

// Places in the plain run.
const TEXT: usize = 2;
const TEXT_END: usize = 4;
const FINISH: usize = 9;

fn plain_run(ids: &Ids) -> Vec<Value> {
    vec![
        json!({"type": "RUN_STARTED", "threadId": ids.thread, "runId": ids.run, "protocolVersion": "1.0"}),
        json!({"type": "TEXT_MESSAGE_START", "messageId": "m1", "role": "assistant"}),
        content("Marée haute: 潮 🌊"),
        content(" at \"noon\".\n"),
        json!({"type": "TEXT_MESSAGE_END", "messageId": "m1"}),
        json!({"type": "STATE_SNAPSHOT", "snapshot": {"height": 1.5, "ports": ["Brest", null, true]}}),
        json!({"type": "TOOL_CALL_START", "toolCallId": "c1", "toolCallName": "tides", "parentMessageId": "m1"}),
        json!({"type": "TOOL_CALL_ARGS", "toolCallId": "c1", "delta": "{\"port\":\"Brest\"}"}),
        json!({"type": "TOOL_CALL_END", "toolCallId": "c1"}),
        json!({"type": "RUN_FINISHED", "threadId": ids.thread, "runId": ids.run}),
    ]
}

fn content(delta: &str) -> Value {
    json!({"type": "TEXT_MESSAGE_CONTENT", "messageId": "m1", "delta": delta})
}

/// Adds fields of each wire type, numbered from 500, to the message in an `Event`'s envelope.
fn with_unknown_fields(event: &[u8]) -> Vec<u8> {
    const FIELDS: &[u8] = b"\xa0\x1f\x96\x01\xa9\x1f12345678\xb2\x1f\x03new\xbd\x1f1234";
    // The plain run's events all have envelope fields below 16, whose key is one byte.
    let (mut longer, mut message) = (vec![event[0]], &event[1..]);
    let length = prost::decode_length_delimiter(&mut message).expect("we encoded it");
    prost::encode_length_delimiter(length + FIELDS.len(), &mut longer).expect("a vector grows");
    [&longer, message, FIELDS].concat()
}

impl Case {
    pub fn id(&self) -> String {
        match self.format {
            Format::Frames => format!("protobuf/{}", self.name),
            _ => format!("sse/{}", self.name),
        }
    }

    pub fn script(&self, ids: &Ids) -> Script {
        let mut script = Script {
            format: self.format,
            run: plain_run(ids),
            status: 200,
            content_type: match self.format {
                Format::Frames => media::PROTOBUF,
                _ => media::SSE,
            },
            is_gzipped: false,
            writes: Vec::new(),
            breaks: false,
            events: Vec::new(),
            verdict: Verdict::Accept,
        };
        (self.write)(&mut script);
        script
    }
}

impl Script {
    /// An event in this format, without its framing.
    fn payload(&self, event: &Value) -> Vec<u8> {
        let json = event.to_string();
        match self.format {
            Format::Frames => Event::from_json(&json)
                .expect("it is one of ours")
                .encode_to_vec(),
            _ => json.into(),
        }
    }

    /// Frames a payload as a write of its own.
    fn write(&mut self, payload: &[u8]) {
        self.writes.push(match self.format {
            Format::Frames => [&(payload.len() as u32).to_be_bytes(), payload].concat(),
            _ => [b"data: ", payload, b"\n\n"].concat(),
        });
    }

    /// Writes these events of the run, and expects them to be delivered.
    fn send(&mut self, range: impl std::slice::SliceIndex<[Value], Output = [Value]>) {
        let events = self.run[range].to_vec();
        events
            .iter()
            .for_each(|event| self.write(&self.payload(event)));
        self.events.extend(events);
    }

    /// Sends the run with each event cut at the offsets that `cuts` gives for its bytes.
    fn send_split(&mut self, cuts: impl Fn(&[u8]) -> Vec<usize>) {
        self.send(..);
        for bytes in std::mem::take(&mut self.writes) {
            let offsets = [vec![0], cuts(&bytes), vec![bytes.len()]].concat();
            let pieces = offsets
                .windows(2)
                .map(|ends| bytes[ends[0]..ends[1]].to_vec());
            self.writes.extend(pieces.filter(|piece| !piece.is_empty()));
        }
    }

    fn rechunk(&mut self, size: usize) {
        self.writes = self.writes.concat().chunks(size).map(Vec::from).collect();
    }

    /// Compresses the body as a live stream is, with a flush after each event.
    fn gzip(&mut self) {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
        for bytes in &mut self.writes {
            (gzip.write_all(bytes).and_then(|()| gzip.flush())).expect("a vector grows");
            *bytes = std::mem::take(gzip.get_mut());
        }
        self.writes.push(gzip.finish().expect("a vector grows"));
        self.is_gzipped = true;
    }

    fn refuse_after(&mut self, events: usize) {
        self.send(..events);
        self.verdict = Verdict::Refuse;
    }

    fn cut_last_event(&mut self, kept: fn(usize) -> usize) {
        self.refuse_after(FINISH);
        self.write(&self.payload(&self.run[FINISH]));
        let last = &mut self.writes[FINISH];
        last.truncate(kept(last.len()));
    }

    /// Puts a faulty payload into a run that is whole without it, so that skipping it shows.
    fn spoil(&mut self, payload: &[u8]) {
        self.refuse_after(TEXT_END);
        self.write(payload);
        self.send(TEXT_END..);
        self.events.truncate(TEXT_END);
    }
}
