//! Reading events from a file or standard input, in whatever form they were saved.
//!
//! [`Input::open`] it, then [`feed`](Input::feed) it to a [`Consumer`].

mod detect;
mod har;
mod origin;
mod repair;
mod warnings;
mod whole;

use std::path::PathBuf;

use agui_wire::codec::{Format, Item, Reader};
use agui_wire::{Diagnostics, ErrorKind, Limits};

pub use self::detect::Framing;
use self::detect::{
    Content, Lookahead, WIDE_TEXT, detect, is_wide_text, passed_through_text, starts_with_frame,
    text_damage,
};
use self::origin::Origin;
use self::repair::Repairs;
pub use self::repair::suggest as suggest_repair;
pub use self::warnings::Warnings;
use self::whole::memory;
pub use self::whole::read_text;
use crate::failure::{Failure, Result, add_hint};
use crate::mistakes;
use crate::progress::Progress;
use crate::report::Totals;

/// How many of the first bytes are kept, to explain a failure.
const START_KEPT: usize = 256;

/// How far past a rejected event we look for a fault in the gzip data: a fraction of a second.
const GZIP_SEARCHED: usize = 256 << 20;

#[derive(clap::Args)]
pub struct InputArgs {
    /// JSON, SSE, frames or a HAR file, gzipped or not [default: standard input]
    ///
    /// JSON may be JSON Lines, pretty-printed objects, or an array of events or of runs. UTF-16 with
    /// a byte-order mark, CRLF and the headers that `curl -i` prints are understood. An error's line
    /// or byte offset counts within the unpacked stream.
    file: Option<PathBuf>,

    /// The input's format [default: detected from its content]
    ///
    /// You need this only for `event`, which is one protobuf event with no length before it, or if
    /// the first frame has 144 MiB or more.
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    from: Option<InputFormat>,

    /// Which stream of a HAR file to read, if it holds several
    ///
    /// Without this, several streams are listed and the exit status is 2. The file may have any size,
    /// but one request with its response may take only a quarter of --max-retained-bytes.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    stream: Option<u32>,

    /// Mend snake_case keys, null optionals and [DONE], and translate retired shapes, with warnings
    #[arg(long)]
    repair: bool,
}

impl From<PathBuf> for InputArgs {
    fn from(file: PathBuf) -> Self {
        Self {
            file: Some(file),
            from: None,
            stream: None,
            repair: false,
        }
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum InputFormat {
    #[value(alias = "ndjson")]
    Jsonl,
    Json,
    Sse,
    #[value(aliases = ["protobuf", "proto"])]
    Frames,
    // One protobuf event with no length prefix. A doc comment would turn the help into a list.
    Event,
}

/// What a command does with its input.
pub trait Consumer {
    /// Handles the next item, and may change or take it. `diagnostics` knows where it stands, and
    /// collects warnings.
    fn item(&mut self, item: &mut Item<'_>, diagnostics: &mut Diagnostics) -> Result;

    /// Takes the events that the reader can transcode, in place of their items, and counts them.
    fn transcode(&mut self, _: &mut Reader, _: &mut Diagnostics) -> u64 {
        0
    }

    /// Sees the unwrapped input as it arrives, before the items in it.
    fn bytes(&mut self, _format: Format, _bytes: &[u8]) {}

    /// The time to flush: the input may stall next, or has ended, or has failed.
    fn pause(&mut self) -> Result;

    /// Shows every warning, once an input has ended or failed.
    fn end(&mut self, _: &Diagnostics) {}

    /// Whether results are appearing on the terminal, where a progress bar would be in their way.
    fn uses_terminal(&self) -> bool {
        false
    }
}

/// An open input of which nothing is read yet.
pub struct Input {
    origin: Origin,
    from: Option<InputFormat>,
    stream: Option<u32>,
    repair: bool,
    limits: Limits,
}

impl Input {
    pub fn open(args: &InputArgs, limits: Limits) -> Result<Self> {
        let path = args.file.as_deref().filter(|path| path.as_os_str() != "-");
        Ok(Self {
            origin: Origin::open(path)?,
            from: args.from,
            stream: args.stream,
            repair: args.repair,
            limits,
        })
    }

    /// Whether `path` names the file that is read.
    pub fn is_at(&self, path: &std::path::Path) -> bool {
        self.origin.is_at(path)
    }

    /// Gives `consumer` every item up to the end or the first failure, and prints the warnings.
    pub fn feed(self, consumer: &mut impl Consumer) -> Result<Totals> {
        let (progress, live) = (self.origin.progress.clone(), self.origin.live);
        self.origin.announce(!consumer.uses_terminal());
        let bytes = Lookahead::new(self.origin);
        let mut content = unwrap(bytes, self.from, self.stream, self.limits, &progress)?;
        let mut feed = Feed {
            reader: match content.format {
                // A saved response does not say which of our two media types it had.
                Format::Frames => Reader::new(Format::ExactFrames, self.limits),
                text => Reader::new(text, self.limits),
            },
            diagnostics: Diagnostics::new(),
            warnings: Warnings::default(),
            repairs: self.repair.then(Repairs::default),
            progress,
            live,
            items: 0,
            start: Vec::new(),
        };

        let result = feed.run(&mut content, consumer);
        feed.progress.finish();
        consumer.end(&feed.diagnostics);
        if let Err(Failure::Event(error)) = &result
            && let ErrorKind::Unrepresentable(_) = error.kind()
        {
            feed.warnings.refused = error.position().event();
        }
        if !matches!(result, Err(Failure::ClosedPipe)) {
            feed.warnings.print_rest(&feed.diagnostics);
        }
        result.map(|()| Totals {
            events: feed.items,
            bytes: feed.progress.bytes_read(),
        })
    }
}

/// Says what a body is, if its `start` shows that it is not in the format that it `claims`.
pub fn other_format(start: &[u8], claims: Format) -> Option<String> {
    if let Ok(Some(framing)) = Framing::of(&mut memory(start.to_vec())) {
        return Some(format!(
            "the body starts with a protobuf event with {framing}"
        ));
    }
    let found = detect(memory(start.to_vec()), None).ok()?.format;
    let name = match found {
        _ if found == claims || start.trim_ascii().is_empty() => return None,
        Format::Frames => "protobuf frames",
        Format::Sse => "SSE",
        _ => "bare JSON",
    };
    Some(format!(
        "the body is {name}, which is not what its Content-Type says"
    ))
}

/// Finds the events in an input, and in a HAR file those of the chosen `stream`.
fn unwrap(
    bytes: Lookahead,
    from: Option<InputFormat>,
    stream: Option<u32>,
    limits: Limits,
    progress: &Progress,
) -> Result<Content> {
    let not_har = || Failure::usage("`--stream` chooses from a HAR file, and the input is none");
    let format = match from {
        None => None,
        Some(InputFormat::Jsonl | InputFormat::Json) => Some(Format::Json),
        Some(InputFormat::Sse) => Some(Format::Sse),
        Some(InputFormat::Frames) => Some(Format::Frames),
        Some(InputFormat::Event) if stream.is_some() => return Err(not_har()),
        Some(InputFormat::Event) => return whole::event_as_frame(bytes, &limits),
    };
    let mut content = detect(bytes, format)?;
    if har::is_har(&mut content.bytes)? {
        let streams = har::Streams::read(content.bytes, stream, limits);
        progress.finish();
        let content = detect(memory(streams?.into_body()?), format);
        return content.map_err(|failure| failure.within("the HAR file's stream"));
    }
    stream.map_or(Ok(content), |_| Err(not_har()))
}

struct Feed {
    reader: Reader,
    diagnostics: Diagnostics,
    warnings: Warnings,
    repairs: Option<Repairs>,
    progress: Progress,
    live: bool,
    items: u64,
    start: Vec<u8>,
}

impl Feed {
    fn run(&mut self, content: &mut Content, consumer: &mut impl Consumer) -> Result {
        self.skip_lines(content, consumer)?;
        loop {
            let chunk = content
                .bytes
                .fill()
                .map_err(|failure| self.locate(failure))?;
            let length = chunk.len();
            consumer.bytes(content.format, chunk);
            match length {
                0 => self.reader.finish_file(),
                _ => self.reader.push(chunk),
            }
            self.start
                .extend(chunk.iter().take(START_KEPT - self.start.len()));
            content.bytes.consume(length);

            let drained = self.drain(consumer);
            let paused = consumer.pause();
            drained.map_err(|failure| self.blame(failure, content))?;
            paused?;
            if length == 0 {
                return Ok(());
            }
            if self.live {
                self.warnings.print_new(&self.diagnostics, &self.progress);
            }
        }
    }

    fn drain(&mut self, consumer: &mut impl Consumer) -> Result {
        loop {
            self.items += consumer.transcode(&mut self.reader, &mut self.diagnostics);
            match &mut self.reader.read(&mut self.diagnostics) {
                Ok(Some(item)) => {
                    self.items += u64::from(!matches!(item, Item::Done));
                    if let Some(repairs) = &mut self.repairs
                        && !repairs.mend(item, &mut self.diagnostics)?
                    {
                        continue;
                    }
                    consumer.item(item, &mut self.diagnostics)?;
                }
                Ok(None) => return Ok(()),
                Err(error) => return Err(error.clone().into()),
            }
        }
    }

    /// Stands in blank lines for those that detection consumed, so line numbers are the file's.
    fn skip_lines(&mut self, content: &Content, consumer: &mut impl Consumer) -> Result {
        if content.format != Format::Frames {
            for _ in 0..content.wrappers.lines {
                self.reader.push(&b"\n"[..]);
                self.drain(consumer)?;
            }
        }
        Ok(())
    }

    /// Gzip and UTF-16 know nothing of events, so their failure gains the number of the last one.
    fn locate(&self, failure: Failure) -> Failure {
        match self.items {
            0 => failure,
            items => failure.within(format_args!("after event {items}")),
        }
    }

    /// Gives a rejected event its deeper cause, where the bytes around it show one.
    fn blame(&self, failure: Failure, content: &mut Content) -> Failure {
        let Failure::Event(error) = failure else {
            return failure;
        };
        if self.items == 0 && is_wide_text(&self.start) {
            return Failure::rejected(format_args!("the input is {WIDE_TEXT}"));
        }
        let error = mistakes::explain(error, &self.start);
        let first_frame = content.format == Format::Frames && self.items == 0;
        // A sound frame can hold CRLF too, as a length of 13 before a field's tag. But then its prefix
        // agrees with the length of its event.
        if first_frame
            && passed_through_text(&self.start[..self.start.len().min(16)])
            && matches!(
                starts_with_frame(&mut memory(self.start.clone())),
                Ok(false)
            )
        {
            return Failure::Event(error.with_hint(text_damage()));
        }
        // Corrupt gzip yields nonsense long before its checksum says so.
        if content.wrappers.gzip
            && !self.live
            && let Err(Failure::Rejected(cause) | Failure::Truncated(cause)) =
                content.bytes.discard(GZIP_SEARCHED)
        {
            return Failure::Event(add_hint(error, format_args!("also, {cause}")));
        }
        Failure::Event(match self.repairs {
            Some(_) => error,
            None => suggest_repair(error),
        })
    }
}
