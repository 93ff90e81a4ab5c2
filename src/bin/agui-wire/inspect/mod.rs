//! `agui-wire inspect`

mod hex;
mod stats;
mod timeline;
mod view;

use agui_wire::codec::{Format, Item};
use agui_wire::{Diagnostics, Limits};

use self::hex::Hex;
use self::stats::Stats;
use self::timeline::Timeline;
use self::view::View;
use crate::failure::Result;
use crate::input::{Consumer, Input, InputArgs};
use crate::output::OutputArgs;
use crate::screen::Screen;

/// Show a stream to a person: as a timeline, byte by byte, or by size
///
/// Faults are marked where they are, and the view goes on. The exit status is 1 only if the input
/// cannot be read to its end; `check` gives a verdict on the run.
///
/// What follows a fault is judged as if that event had not been sent, and no patches are applied.
/// Timestamps that are plainly not in milliseconds are read in their own unit, with a note. The
/// layout is not meant for scripts.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,

    #[command(flatten)]
    output: OutputArgs,

    /// Annotate each frame field by field; JSON and SSE are encoded first
    #[arg(long)]
    hex: bool,

    /// Count the bytes of each event type as SSE and as protobuf, plain and gzipped
    #[arg(long)]
    stats: bool,

    /// Give each delta its own line, and shorten nothing
    #[arg(long)]
    full: bool,
}

pub fn run(args: &Args, limits: Limits) -> Result {
    let input = Input::open(&args.input, limits)?;
    let mut views = Views {
        screen: Screen::open(&args.output)?,
        views: Vec::new(),
    };
    if args.hex {
        views.views.push(Box::new(Hex::new(limits, args.full)));
    }
    if args.stats {
        views.views.push(Box::new(Stats::new(limits, args.hex)));
    }
    if views.views.is_empty() {
        views.views.push(Box::new(Timeline::new(limits, args.full)));
    }

    let read = input.feed(&mut views);
    let Views { mut screen, views } = views;
    for mut view in views {
        view.end(read.as_ref().err(), &mut screen)?;
    }
    screen.flush()?;
    read?;
    screen.commit()
}

struct Views {
    screen: Screen,
    views: Vec<Box<dyn View>>,
}

impl Consumer for Views {
    fn bytes(&mut self, format: Format, bytes: &[u8]) {
        for view in &mut self.views {
            view.bytes(format, bytes);
        }
    }

    fn item(&mut self, item: &mut Item<'_>, diagnostics: &mut Diagnostics) -> Result {
        let mut views = self.views.iter_mut();
        views.try_for_each(|view| view.item(item, diagnostics, &mut self.screen))
    }

    fn pause(&mut self) -> Result {
        for view in &mut self.views {
            view.pause(&mut self.screen);
        }
        self.screen.flush()
    }

    fn uses_terminal(&self) -> bool {
        self.screen.is_terminal()
    }
}
