//! Laws that hold for any bytes. The property tests and the fuzz targets both check them.

use std::collections::BTreeSet;

use agui_wire::codec::{Document, Format, Item, Loss, Reader, Writer};
use agui_wire::pipeline::{Compatibility, Normalizer, Pipeline, StripRaw};
use agui_wire::{Diagnostics, Error, Event, Json, Limits};

use super::stream::{FORMATS, convert, read, read_pieces};

pub fn assert_split_changes_nothing(format: Format, input: &[u8], lens: &[usize], limits: Limits) {
    assert_eq!(
        read_pieces(format, limits, pieces(input, lens)),
        read_pieces(format, limits, [input]),
        "{}",
        input.escape_ascii()
    );
    // Whatever got through is valid.
    if let Ok(converted) = convert(format, Format::Frames, input) {
        let again = convert(Format::Frames, Format::Frames, &converted.bytes);
        assert_eq!(again.unwrap().bytes, converted.bytes);
    }
}

/// `Reader::transcode` must do what writing each item does, whether the input comes whole or in pieces.
pub fn assert_transcoding_changes_nothing(
    from: Format,
    input: &[u8],
    lens: &[usize],
    limits: Limits,
) {
    type Drain = fn(&mut Reader, &mut Writer, &mut Diagnostics) -> Result<usize, Error>;
    let write_each: Drain = |reader, writer, diagnostics| {
        let mut events = 0;
        while let Some(item) = reader.read(diagnostics)? {
            let before = writer.as_bytes().len();
            writer.write_item(&item, diagnostics)?;
            events += usize::from(writer.as_bytes().len() > before);
        }
        Ok(events)
    };
    let observe = |to, lens, drain: Drain| {
        let (mut reader, mut writer) = (Reader::new(from, limits), Writer::new(to, limits));
        let (mut diagnostics, mut steps) = (Diagnostics::new(), Vec::new());
        for piece in pieces(input, lens).map(Some).chain([None]) {
            match piece {
                Some(piece) => reader.push(piece),
                None => reader.finish(),
            }
            let result = drain(&mut reader, &mut writer, &mut diagnostics);
            steps.push((result, writer.take(), diagnostics.position()));
        }
        (steps, diagnostics.warnings().to_vec())
    };
    let is_frames = |format| format == Format::Frames;
    for to in FORMATS
        .into_iter()
        .filter(|&to| is_frames(to) != is_frames(from))
    {
        for lens in [lens, &[usize::MAX]] {
            assert_eq!(
                observe(to, lens, Reader::transcode),
                observe(to, lens, write_each),
                "{}",
                input.escape_ascii()
            );
        }
    }
}

/// Of a text that serde_json reads, `Deserialize` must make what enforcing the schema on its tree does.
pub fn assert_serde_agrees(text: &str) {
    let Ok(tree) = serde_json::from_str::<Json>(text) else {
        return;
    };
    let diagnostics = &mut Diagnostics::new();
    let expected = Event::from_open(tree, &Limits::default(), diagnostics);
    let found = serde_json::from_str::<Event<'_>>(text).map_err(|error| error.to_string());
    match (expected, diagnostics.warnings()) {
        (Ok(Some(event)), []) => assert_eq!(found, Ok(event), "{text}"),
        (Err(error), _) => assert_eq!(found, Err(error.to_string()), "{text}"),
        _ => assert!(found.is_err(), "{text}"),
    }
}

/// Cuts `input` to each of `lens` in turn.
pub fn pieces<'i>(mut input: &'i [u8], lens: &[usize]) -> impl Iterator<Item = &'i [u8]> {
    lens.iter().cycle().map_while(move |&len| {
        let piece = input.split_off(..len.min(input.len()));
        piece.filter(|piece| !piece.is_empty())
    })
}

pub fn assert_lanes_agree_on_bytes(message: &[u8], limits: &Limits) {
    let diagnostics = &mut Diagnostics::new();
    let general = Item::decode_general(message, limits, diagnostics)
        .and_then(|item| item.enforce(limits, diagnostics));
    if let Ok(Item::Event(tuned)) = Item::decode(message, limits, &mut Diagnostics::new()) {
        assert_eq!(
            (general, diagnostics.warnings()),
            (Ok(Some(tuned)), &[][..]),
            "{}",
            message.escape_ascii()
        );
    }
}

pub fn assert_lanes_agree_on_text(text: &str, limits: &Limits) {
    // Alone, an event is read without a reader's scratch space, and has no place for warnings.
    assert_eq!(
        Event::from_json(text).ok(),
        general_without_warnings(text, &Limits::default())
            .ok()
            .flatten(),
        "{text}"
    );
    if !text.contains(['\r', '\n']) {
        assert_loose_is_open(text, limits);
        let input = format!("data: {text}\n\n");
        if let [Item::Event(tuned)] =
            &read_pieces(Format::Sse, *limits, [input.as_bytes()]).items[..]
        {
            assert_eq!(
                general_without_warnings(text, limits),
                Ok(Some(tuned.clone())),
                "{text}"
            );
        }
    }
    if let Ok(Some(event)) = general_without_warnings(text, &Limits::default()) {
        let items = read(Format::Json, text.as_bytes()).items.into_iter();
        let events: Vec<_> = items
            .map(|item| item.enforce(&Limits::default(), &mut Diagnostics::new()))
            .collect();
        assert_eq!(events, [Ok(Some(event))], "{text}");
    }
}

/// Whatever is done with a loose item, the result is that of doing it with its JSON as a tree. It says
/// whether the text gave such an item.
pub fn assert_loose_is_open(text: &str, limits: &Limits) -> bool {
    type Step = fn(Item<'_>, &Limits, &mut Diagnostics) -> Result<Vec<Json>, Error>;
    fn written(
        item: &Item<'_>,
        format: Format,
        loss: Loss,
        said: &mut Diagnostics,
    ) -> Result<Vec<Json>, Error> {
        let mut writer = Writer::new(format, Limits::default()).with_loss(loss);
        writer.write_item(item, said)?;
        let items = read(format, writer.as_bytes()).items.into_iter();
        Ok(Vec::from_iter(items.map(|item| match item {
            Item::Open(json) => json,
            other => other.event().unwrap().to_open(),
        })))
    }
    fn piped(
        mut pipeline: Pipeline,
        mut item: Item<'_>,
        said: &mut Diagnostics,
    ) -> Result<Vec<Json>, Error> {
        let mut events = Vec::new();
        pipeline.push(Event::run_started("t", "r").into(), said, |_, _| Ok(()))?;
        pipeline.push_in_place(&mut item, said, |event, _| {
            events.push(event.to_open());
            Ok(())
        })?;
        Ok(events)
    }
    let steps: [Step; 10] = [
        |item, limits, said| {
            Ok(item
                .enforce(limits, said)?
                .iter()
                .map(Event::to_open)
                .collect())
        },
        |item, limits, said| {
            Ok(Normalizer::new(*limits)
                .normalize(item, said)?
                .iter()
                .map(Event::to_open)
                .collect())
        },
        |item, limits, said| piped(Pipeline::new(*limits), item, said),
        |item, limits, said| {
            piped(
                Pipeline::new(*limits)
                    .with_repairs()
                    .with_middleware(StripRaw::new()),
                item,
                said,
            )
        },
        |item, _, said| written(&item, Format::Sse, Loss::Refuse, said),
        |item, _, said| written(&item, Format::ExactFrames, Loss::Refuse, said),
        |item, _, said| written(&item, Format::Frames, Loss::Allow, said),
        |item, _, said| {
            written(&item, Format::Frames, Loss::Refuse, said).map_err(|_| Error::refused(""))
        },
        |mut item, _, said| {
            Compatibility::new().translate(&mut item, said);
            written(&item, Format::Sse, Loss::Refuse, said)
        },
        |mut item, _, said| {
            Compatibility::new().translate(&mut item, said);
            item.open(said);
            written(&item, Format::Sse, Loss::Refuse, said)
        },
    ];
    let mut reader = Reader::new(Format::Sse, *limits);
    reader.push(format!("data: {text}\n\n").as_bytes());
    let Ok(Some(loose @ Item::Loose(_))) = reader.read(&mut Diagnostics::new()) else {
        return false;
    };
    let open = Item::Open(Json::parse(text, limits, &mut Diagnostics::new()).unwrap());
    for (index, step) in steps.iter().enumerate() {
        let observe = |item: &Item<'_>| {
            let said = &mut Diagnostics::new();
            let result = step(item.clone(), limits, said);
            // The lanes meet an event's strays in different orders.
            let warnings = said
                .warnings()
                .iter()
                .map(|it| (it.to_string(), it.count()));
            (
                result,
                BTreeSet::from_iter(warnings),
                said.check_lossless().is_ok(),
            )
        };
        assert_eq!(observe(&loose), observe(&open), "step {index}: {text}");
    }
    true
}

fn general_without_warnings(text: &str, limits: &Limits) -> Result<Option<Event<'static>>, Error> {
    let diagnostics = &mut Diagnostics::new();
    let event = Event::from_open(Json::parse(text, limits, diagnostics)?, limits, diagnostics)?;
    Ok(event.filter(|_| diagnostics.warnings().is_empty()))
}
