//! `check --json`. The events come first in the object, so that they need not be kept.

use std::io::Write;

use agui_wire::codec::Document;
use agui_wire::event::Message;
use agui_wire::pipeline::Thread;
use agui_wire::value::Object;
use agui_wire::{Diagnostics, Event, Json, Position, Warning};

use crate::failure::{Failure, Result};
use crate::output::Output;

/// How much is gathered for one write.
const BATCH: usize = 64 << 10;

pub struct JsonReport {
    pending: Vec<u8>,
    has_events: bool,
    warnings: Vec<Warning>,
    unlisted: u64,
}

impl JsonReport {
    pub fn new() -> Self {
        Self {
            pending: br#"{"events":["#.to_vec(),
            has_events: false,
            warnings: Vec::new(),
            unlisted: 0,
        }
    }

    pub fn add_event(&mut self, event: &Event<'_>) {
        self.separate(self.has_events);
        self.has_events = true;
        event.write_json(&mut self.pending);
    }

    pub fn note_warnings(&mut self, diagnostics: &Diagnostics) {
        self.warnings.extend_from_slice(diagnostics.warnings());
        self.unlisted += diagnostics.unlisted_warnings();
    }

    pub fn flush(&mut self, output: &mut Output) -> Result {
        let result = output.write_json(&self.pending);
        self.pending.clear();
        result
    }

    pub fn finish(
        mut self,
        failure: Option<&Failure>,
        thread: &Thread,
        output: &mut Output,
    ) -> Result {
        self.put(r#"],"messages":["#);
        for (index, message) in thread.messages().enumerate() {
            self.separate(index > 0);
            self.put_message(message, output)?;
        }
        self.put(r#"],"state":"#);
        self.put_tree(thread.state(), output)?;

        let warnings = self.warnings.iter().map(|warning| {
            let mut finding = finding(warning.to_string(), warning.position(), warning.path());
            finding.insert("count", warning.count());
            Json::from(finding)
        });
        self.put_member("warnings", Vec::from_iter(warnings));
        if self.unlisted > 0 {
            self.put_member("unlistedWarnings", self.unlisted);
        }
        let (verdict, error) = judge(failure);
        if let Some(error) = error {
            self.put_member("error", error);
        }
        self.put_member("verdict", verdict);
        self.put("}\n");
        self.flush(output)
    }

    /// Writes a long text from where it is, since a copy of it would double the memory.
    fn put_message(&mut self, message: &Message<'_>, output: &mut Output) -> Result {
        let mut outcome = Ok(());
        let pieces = Pieces(|piece: &[u8]| {
            outcome = match piece.len() < BATCH {
                true => {
                    self.pending.extend_from_slice(piece);
                    self.flush_batch(output)
                }
                false => self.flush(output).and_then(|()| output.write_json(piece)),
            };
            outcome.is_ok()
        });
        // A message always has a JSON form, so any fault is the output's.
        let _ = serde_json::to_writer(pieces, message);
        outcome
    }

    /// Writes in batches, since the text of a large state would double the memory.
    fn put_tree(&mut self, json: &Json, output: &mut Output) -> Result {
        match json {
            Json::Array(array) => {
                self.put("[");
                for (index, element) in array.iter().enumerate() {
                    self.separate(index > 0);
                    self.put_tree(element, output)?;
                }
                self.put("]");
            }
            Json::Object(object) => {
                self.put("{");
                for (index, (key, value)) in object.iter().enumerate() {
                    self.separate(index > 0);
                    self.put(format_args!("{}:", Json::from(key)));
                    self.put_tree(value, output)?;
                }
                self.put("}");
            }
            scalar => self.put(scalar),
        }
        self.flush_batch(output)
    }

    fn put_member(&mut self, name: &str, value: impl Into<Json>) {
        self.put(format_args!(r#","{name}":{}"#, value.into()));
    }

    fn put(&mut self, text: impl std::fmt::Display) {
        // Writing to memory cannot fail.
        let _ = write!(self.pending, "{text}");
    }

    fn separate(&mut self, is_needed: bool) {
        self.pending.extend(is_needed.then_some(b','));
    }

    pub fn flush_batch(&mut self, output: &mut Output) -> Result {
        match self.pending.len() < BATCH {
            true => Ok(()),
            false => self.flush(output),
        }
    }
}

fn judge(failure: Option<&Failure>) -> (&'static str, Option<Object>) {
    let unplaced = |message: &String| finding(message.clone(), Position::default(), "");
    let (is_truncated, error) = match failure {
        Some(Failure::Event(error)) => (
            error.is_truncated(),
            finding(error.to_string(), error.position(), error.path()),
        ),
        // A fault in the file's wrapping, which belongs to no event.
        Some(Failure::Rejected(message)) => (false, unplaced(message)),
        Some(Failure::Truncated(message)) => (true, unplaced(message)),
        _ => return ("accepted", None),
    };
    (
        if is_truncated {
            "truncated"
        } else {
            "rejected"
        },
        Some(error),
    )
}

fn finding(message: String, position: Position, path: &str) -> Object {
    let mut finding = Object::from_iter([("message", message)]);
    let places = [
        ("event", position.event()),
        ("line", position.line()),
        ("byte", position.byte()),
    ];
    finding.extend(
        places
            .into_iter()
            .filter_map(|(name, number)| Some((name, number?))),
    );
    finding.insert("path", path);
    finding
}

/// Gives each write to a function, which says whether it succeeded.
struct Pieces<F>(F);

impl<F: FnMut(&[u8]) -> bool> Write for Pieces<F> {
    fn write(&mut self, piece: &[u8]) -> std::io::Result<usize> {
        let written = (self.0)(piece).then_some(piece.len());
        written.ok_or_else(|| std::io::ErrorKind::Other.into())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
