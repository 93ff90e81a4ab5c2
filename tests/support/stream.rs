//! Drives readers and writers over whole inputs.

use agui_wire::codec::{Format, Item, Loss, Reader, Writer};
use agui_wire::pipeline::Normalizer;
use agui_wire::{Diagnostics, Error, Event, Limits, Position, Warning, WarningKind};

pub const FORMATS: [Format; 3] = [Format::Frames, Format::Sse, Format::Json];

/// Everything that a reader reported.
#[derive(Debug, PartialEq)]
pub struct Transcript {
    pub items: Vec<Item<'static>>,
    pub positions: Vec<Position>,
    pub warnings: Vec<Warning>,
    pub error: Option<Error>,
}

pub fn read(format: Format, input: &[u8]) -> Transcript {
    read_pieces(format, Limits::default(), [input])
}

pub fn read_pieces<'p>(
    format: Format,
    limits: Limits,
    pieces: impl IntoIterator<Item = &'p [u8]>,
) -> Transcript {
    let (mut reader, mut diagnostics) = (Reader::new(format, limits), Diagnostics::new());
    let (mut items, mut positions) = (Vec::new(), Vec::new());
    let outcome = pieces
        .into_iter()
        .map(Some)
        .chain([None])
        .try_for_each(|piece| {
            match piece {
                Some(piece) => reader.push(piece),
                None => reader.finish(),
            }
            while let Some(item) = reader.read(&mut diagnostics)? {
                items.push(item.into_owned());
                positions.push(diagnostics.position());
            }
            Ok(())
        });
    Transcript {
        items,
        positions,
        warnings: diagnostics.warnings().to_vec(),
        error: outcome.err(),
    }
}

/// A stream after reading, normalizing and writing, with the losses of the official encoder.
#[derive(Debug)]
pub struct Converted {
    pub bytes: Vec<u8>,
    pub events: Vec<Event<'static>>,
    pub warnings: Vec<Warning>,
}

impl Converted {
    /// The kind and path of each warning.
    pub fn warned(&self) -> Vec<(WarningKind, &str)> {
        self.warnings
            .iter()
            .map(|warning| (warning.kind().clone(), warning.path()))
            .collect()
    }
}

pub fn convert(from: Format, to: Format, input: &[u8]) -> Result<Converted, Error> {
    convert_within(Limits::default(), from, to, input)
}

pub fn convert_within(
    limits: Limits,
    from: Format,
    to: Format,
    input: &[u8],
) -> Result<Converted, Error> {
    let (mut reader, mut writer) = (
        Reader::new(from, limits),
        Writer::new(to, limits).with_loss(Loss::Allow),
    );
    let (mut normalizer, mut diagnostics) = (Normalizer::new(limits), Diagnostics::new());
    let mut events = Vec::new();
    reader.push(input);
    reader.finish();
    while let Some(item) = reader.read(&mut diagnostics)? {
        if let Some(event) = normalizer.normalize(item, &mut diagnostics)? {
            writer.write(&event, &mut diagnostics)?;
            events.push(event.into_owned());
        }
    }
    Ok(Converted {
        bytes: writer.take().into(),
        events,
        warnings: diagnostics.warnings().to_vec(),
    })
}

/// JSON text to frames.
pub fn encode(json: &str) -> Result<Converted, Error> {
    convert(Format::Json, Format::Frames, json.as_bytes())
}

pub fn write(format: Format, events: &[Event<'_>]) -> Vec<u8> {
    let mut writer = Writer::new(format, Limits::default()).with_loss(Loss::Allow);
    for event in events {
        writer.write(event, &mut Diagnostics::new()).unwrap();
    }
    writer.take().into()
}

pub fn frame(message: &[u8]) -> Vec<u8> {
    [
        &u32::try_from(message.len()).unwrap().to_be_bytes(),
        message,
    ]
    .concat()
}

/// A length-delimited protobuf field, for building messages that no encoder would write.
pub fn field(number: u32, payload: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    prost::encoding::bytes::encode(number, &payload.to_vec(), &mut out);
    out
}

/// A `STATE_SNAPSHOT` message around the bytes of a `google.protobuf.Value`.
pub fn snapshot_message(value: &[u8]) -> Vec<u8> {
    field(7, &[field(1, &[0x08, 6]), field(2, value)].concat())
}

pub fn snapshot_json(value: &str) -> String {
    format!(r#"{{"type":"STATE_SNAPSHOT","snapshot":{value}}}"#)
}

/// The text after each `data: `, for SSE with one such line to an event.
pub fn data_lines(sse: &[u8]) -> Vec<String> {
    let lines = str::from_utf8(sse).unwrap().lines();
    lines
        .filter_map(|line| Some(line.strip_prefix("data: ")?.to_owned()))
        .collect()
}
