//! What each event type costs on the wire.

use std::collections::BTreeMap;
use std::io::{self, Write};

use agui_wire::codec::{Format, Item, Loss, Writer};
use agui_wire::pipeline::Normalizer;
use agui_wire::schema::shapes;
use agui_wire::{Diagnostics, Limits};
use anstyle::Style;
use flate2::Compression;
use flate2::write::GzEncoder;
use indicatif::HumanCount;

use super::view::View;
use crate::describe::as_json;
use crate::failure::{Failure, Result};
use crate::screen::{BOLD, Cell, DIM, GOOD, PLAIN, Screen, WARN, count, heading};

pub struct Stats {
    normalizer: Normalizer,
    writers: [Writer; 2],
    /// Unknown types share one row, which bounds the rows.
    types: BTreeMap<&'static str, Tally>,
    total: Tally,
    live: Tally,
    /// Events that one of the encodings cannot carry.
    uncarried: u64,
    follows_hex: bool,
}

/// The sizes of some events as SSE and as frames.
#[derive(Default)]
struct Tally {
    events: u64,
    sizes: [Size; 2],
}

struct Size {
    plain: u64,
    gzip: GzEncoder<Counter>,
}

struct Counter(u64);

impl Stats {
    pub fn new(limits: Limits, follows_hex: bool) -> Self {
        Self {
            normalizer: Normalizer::new(limits),
            writers: [Format::Sse, Format::Frames]
                .map(|format| Writer::new(format, limits).with_loss(Loss::Allow)),
            types: BTreeMap::new(),
            total: Tally::default(),
            live: Tally::default(),
            uncarried: 0,
            follows_hex,
        }
    }
}

impl View for Stats {
    fn item(&mut self, item: &Item<'_>, diagnostics: &mut Diagnostics, _: &mut Screen) -> Result {
        // The hex view has already given the same warnings.
        let mut unheard = Diagnostics::new();
        let diagnostics = match self.follows_hex {
            true => &mut unheard,
            false => diagnostics,
        };
        // Whatever is refused leaves its writer empty, and is counted below.
        let [sse, frames] = &mut self.writers;
        let _ = sse.write_item(item, &mut Diagnostics::new());
        if let Item::UnknownFrame(_) = item {
            let _ = frames.write_item(item, diagnostics);
        } else if let Ok(Some(event)) = self.normalizer.normalize(item.clone(), diagnostics) {
            let _ = frames.write(&event, diagnostics);
        }

        let written = [sse.as_bytes(), frames.as_bytes()];
        self.uncarried += u64::from(written.iter().any(|bytes| bytes.is_empty()));
        let known = shapes::EVENT.variant_of(&as_json(item));
        let kind = known.map_or("(other)", |(kind, _)| kind);
        self.types.entry(kind).or_default().add(written, false);
        self.total.add(written, false);
        self.live.add(written, true);
        self.writers.iter_mut().for_each(Writer::clear);
        Ok(())
    }

    fn end(&mut self, failure: Option<&Failure>, screen: &mut Screen) -> Result {
        if self.total.events == 0 {
            return failure.map_or_else(|| screen.line("no events"), |_| Ok(()));
        }
        if self.follows_hex {
            screen.line("")?;
        }
        let mut types: Vec<_> = self.types.iter_mut().collect();
        types.sort_by_key(|(_, tally)| std::cmp::Reverse(tally.sizes[0].plain));
        let titles = "type,events,SSE,protobuf,change,SSE gzip,protobuf gzip,change";
        let mut rows = vec![heading(titles.split(','))];
        rows.extend(types.iter_mut().map(|(kind, tally)| tally.row(kind, PLAIN)));
        rows.push(self.total.row("total", BOLD));
        let mut live = self.live.row("flushed per event", PLAIN);
        live[1..5].fill((PLAIN, String::new()));
        rows.push(live);
        screen.table(1, &rows)?;

        screen.line("")?;
        let note =
            "Bytes, with framing. Each row is gzipped alone; a live stream flushes per event.";
        screen.line(screen.paint(DIM, note))?;
        if self.uncarried > 0 {
            let events = count(self.uncarried, "event");
            let note =
                format!("{events} counted as 0 bytes in an encoding that cannot carry them.");
            screen.line(screen.paint(WARN, note))?;
        }
        Ok(())
    }
}

impl Tally {
    fn add(&mut self, written: [&[u8]; 2], flush: bool) {
        self.events += 1;
        for (size, bytes) in self.sizes.iter_mut().zip(written) {
            size.plain += bytes.len() as u64;
            size.gzip.write_all(bytes).expect("counting cannot fail");
            if flush {
                size.gzip.flush().expect("counting cannot fail");
            }
        }
    }

    fn row(&mut self, label: &str, style: Style) -> Vec<Cell> {
        let plain = self.sizes.each_ref().map(|size| size.plain);
        let gzipped = self.sizes.each_mut().map(Size::gzipped);
        let number = |number| (style, HumanCount(number).to_string());
        let mut row = vec![(style, label.into()), number(self.events)];
        for [sse, frames] in [plain, gzipped] {
            row.extend([number(sse), number(frames), change(sse, frames)]);
        }
        row
    }
}

fn change(sse: u64, frames: u64) -> Cell {
    if sse == 0 || frames == 0 {
        return (PLAIN, String::new());
    }
    let percent = (frames as f64 / sse as f64 - 1.0) * 100.0;
    let style = if frames <= sse { GOOD } else { WARN };
    (style, format!("{percent:+.0}%"))
}

impl Size {
    fn gzipped(&mut self) -> u64 {
        self.gzip.try_finish().expect("counting cannot fail");
        match self.plain {
            0 => 0,
            _ => self.gzip.get_ref().0,
        }
    }
}

impl Default for Size {
    fn default() -> Self {
        Self {
            plain: 0,
            gzip: GzEncoder::new(Counter(0), Compression::default()),
        }
    }
}

impl Write for Counter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
