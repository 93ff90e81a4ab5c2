//! This build's side of each task.

use std::hint::black_box;

use agui_wire::codec::{Format, Loss, Reader, Writer};
use agui_wire::{Diagnostics, Error, Event};

use super::sample::Sample;
use crate::adapter::Task;

/// As much as one read from a file or socket might bring.
const CHUNK_SIZE: usize = 64 << 10;

/// Does a task once on every event of a sample.
pub type Pass<'s> = Box<dyn Fn() -> Result<(), Error> + 's>;

/// Does all that precedes the clock. As in other SDKs, an event that is an input or a result owns
/// its strings, and each one is written to a new buffer.
pub fn prepare(sample: &Sample, task: Task) -> Result<Pass<'_>, Error> {
    let (texts, messages): (Vec<_>, Vec<_>) = (0..sample.events())
        .map(|index| sample.event(index))
        .unzip();
    let from_json = |text: &String| Event::from_json(text).map(Event::into_owned);
    let from_protobuf = |message: &&[u8]| Event::decode(message).map(Event::into_owned);
    let stream = |from, to| Box::new(move || convert(sample, from, to));
    Ok(match task {
        Task::WriteProtobuf => {
            let events = messages.iter().map(from_protobuf);
            let events = events.collect::<Result<_, _>>()?;
            each(events, |event| Ok(event.encode_to_vec()))
        }
        Task::ReadProtobuf => each(messages, from_protobuf),
        Task::WriteJson => {
            let events = texts.iter().map(from_json).collect::<Result<_, _>>()?;
            each(events, |event| Ok(event.to_json()))
        }
        Task::ReadJson => each(texts, from_json),
        Task::Roundtrip => each(texts, |text| Ok(Event::from_json(text)?.to_json())),
        Task::Encode => stream(Format::Json, Format::Frames),
        Task::Decode => stream(Format::Frames, Format::Json),
        Task::Reencode => stream(Format::Frames, Format::Frames),
        Task::Unknown => unreachable!("only an adapter is asked for it"),
    })
}

fn each<'s, I: 's, O>(inputs: Vec<I>, task: impl Fn(&I) -> Result<O, Error> + 's) -> Pass<'s> {
    Box::new(move || (inputs.iter()).try_for_each(|input| black_box(task(input)).map(drop)))
}

/// Unlike an adapter, this build also has to split and frame the stream.
fn convert(sample: &Sample, from: Format, to: Format) -> Result<(), Error> {
    let mut reader = Reader::new(from, sample.limits);
    let mut writer = Writer::new(to, sample.limits).with_loss(Loss::Allow);
    let mut diagnostics = Diagnostics::new();
    for chunk in sample.stream(from).chunks(CHUNK_SIZE).chain([&[][..]]) {
        match chunk {
            [] => reader.finish(),
            _ => reader.push(chunk),
        }
        reader.for_each(&mut diagnostics, |item, diagnostics| {
            writer.write_item(item, diagnostics)
        })?;
        black_box(writer.as_bytes());
        writer.clear();
    }
    Ok(())
}
