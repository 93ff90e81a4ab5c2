//! Events to time the codec on, held in memory in both forms.

use std::io::Write;

use agui_wire::codec::{Format, Item, Loss, Reader, Writer};
use agui_wire::pipeline::Normalizer;
use agui_wire::workloads::Workload;
use agui_wire::{Diagnostics, Limits};
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::adapter::{Request, Task};
use crate::failure::{Failure, Result};
use crate::input::{Consumer, Input};

const HEADER: usize = size_of::<u32>();

pub struct Sample {
    pub name: String,
    pub limits: Limits,
    normalizer: Normalizer,
    lines: Writer,
    frames: Writer,
    /// Where each event ends in `lines` and in `frames`.
    ends: Vec<(usize, usize)>,
}

/// Bytes, with framing.
pub struct Sizes {
    pub json: usize,
    pub sse: usize,
    pub frames: usize,
    pub sse_gzip: usize,
    pub frames_gzip: usize,
}

impl Sample {
    /// Takes the events that `encode` would.
    pub fn read(input: Input, limits: Limits) -> Result<Self> {
        let mut sample = Self::new("recording", limits);
        input.feed(&mut sample)?;
        match sample.events() {
            0 => Err(Failure::rejected("the input has no events to time")),
            _ => Ok(sample),
        }
    }

    pub fn generate(workload: Workload, limits: Limits) -> Result<Self> {
        let mut sample = Self::new(workload.name(), limits);
        let (mut reader, mut diagnostics) = (Reader::new(Format::Json, limits), Diagnostics::new());
        reader.push(workload.json_lines().as_bytes());
        reader.finish_file();
        while let Some(mut item) = reader.read(&mut diagnostics)? {
            sample.item(&mut item, &mut diagnostics)?;
        }
        Ok(sample)
    }

    pub fn events(&self) -> usize {
        self.ends.len()
    }

    pub fn stream(&self, format: Format) -> &[u8] {
        match format {
            Format::Frames => self.frames.as_bytes(),
            _ => self.lines.as_bytes(),
        }
    }

    /// One event as JSON text, and as a message without its length.
    pub fn event(&self, index: usize) -> (String, &[u8]) {
        let start = index.checked_sub(1).map_or((0, 0), |last| self.ends[last]);
        let end = self.ends[index];
        let line = String::from_utf8_lossy(&self.lines.as_bytes()[start.0..end.0 - 1]);
        (
            line.into(),
            &self.frames.as_bytes()[start.1 + HEADER..end.1],
        )
    }

    /// Asks an adapter to time a task on this many of the events, from the first.
    pub fn request(&self, task: Task, events: usize, passes: usize) -> Request {
        let inputs = (0..events).map(|index| match self.event(index) {
            (json, _) if task.takes_json() => json,
            (_, message) => hex::encode(message),
        });
        Request::Time {
            task,
            inputs: inputs.collect(),
            passes,
        }
    }

    pub fn sizes(&self) -> Sizes {
        let (lines, frames) = (self.lines.as_bytes(), self.frames.as_bytes());
        let events = lines.split_inclusive(|byte| *byte == b'\n');
        let sse: Vec<&[u8]> = events.flat_map(|line| [b"data: ", line, b"\n"]).collect();
        let sse = sse.concat();
        Sizes {
            json: lines.len(),
            sse: sse.len(),
            frames: frames.len(),
            sse_gzip: gzipped_size(&sse),
            frames_gzip: gzipped_size(frames),
        }
    }

    fn new(name: &str, limits: Limits) -> Self {
        Self {
            name: name.into(),
            limits,
            normalizer: Normalizer::new(limits),
            lines: Writer::new(Format::Json, limits),
            frames: Writer::new(Format::Frames, limits).with_loss(Loss::Allow),
            ends: Vec::new(),
        }
    }
}

impl Consumer for Sample {
    fn item(&mut self, item: &mut Item<'_>, diagnostics: &mut Diagnostics) -> Result {
        let item = std::mem::replace(item, Item::Done);
        if let Some(event) = self.normalizer.normalize(item, diagnostics)? {
            self.lines.write(&event, diagnostics)?;
            self.frames.write(&event, diagnostics)?;
            let ends = (self.lines.as_bytes().len(), self.frames.as_bytes().len());
            self.ends.push(ends);
        }
        Ok(())
    }

    fn pause(&mut self) -> Result {
        Ok(())
    }
}

fn gzipped_size(bytes: &[u8]) -> usize {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    let gzipped = encoder.write_all(bytes).and_then(|()| encoder.finish());
    gzipped.expect("writing to memory cannot fail").len()
}
