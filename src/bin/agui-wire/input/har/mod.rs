//! HAR files, which a browser's network panel saves: finds the AG-UI streams among the requests.

mod archive;
mod entry;
mod json;

use agui_wire::codec::{Format, Item, Reader};
use agui_wire::schema::shapes;
use agui_wire::{Diagnostics, ErrorKind, Event, Limit, Limits};
use bytes::Bytes;
use serde::Deserialize;
use serde::de::IgnoredAny;

use self::entry::{Entry, contains};
use super::detect::{Lookahead, detect};
use super::whole::memory;
use crate::failure::{Failure, Result};
use crate::report;
use crate::screen::count;

/// An event of AG-UI's among this many items shows that a body is its stream.
const ITEMS_EXAMINED: usize = 8;

/// An item with more values is not built just to be examined, as that would take too much memory.
const ELEMENTS_EXAMINED: usize = 100_000;

/// How much white space may stand in `{"log":{`.
const MAX_OPENING_LEN: usize = 1024;

/// How far we look for the `type` of an event that has an unknown member `log` before it.
const TYPE_SEARCHED: usize = 64 << 10;

/// How many streams, or runs that are left out, are named one by one.
const MAX_LISTED: usize = 10_000;

/// Whether the input opens as every HAR file does, and is no event. It waits for no byte after one
/// that differs.
pub fn is_har(bytes: &mut Lookahead) -> Result<bool> {
    #[derive(Deserialize)]
    struct Typed {
        r#type: Option<IgnoredAny>,
    }
    let mut opening = b"{\"log\":{".iter().peekable();
    for index in 0..MAX_OPENING_LEN {
        let Some(&&expected) = opening.peek() else {
            bytes.peek(TYPE_SEARCHED)?;
            let first =
                Typed::deserialize(&mut serde_json::Deserializer::from_slice(bytes.available()));
            return Ok(!first.is_ok_and(|first| first.r#type.is_some()));
        };
        match bytes.peek(index)? {
            Some(byte) if byte == expected => drop(opening.next()),
            Some(byte) if index > 0 && byte.is_ascii_whitespace() => {}
            _ => break,
        }
    }
    Ok(false)
}

/// The streams in a HAR file. Only the body of the wanted one is kept.
#[derive(Default)]
pub struct Streams {
    /// The number of the wanted one, from 1.
    choice: Option<u32>,
    requests: usize,
    /// Whether a body has begun with events. Until one does, any run's body counts as a stream,
    /// since reading that body says best what is wrong with it.
    has_events: bool,
    found: usize,
    listed: Vec<String>,
    /// The wanted body, and a warning about it.
    chosen: Option<Result<(Bytes, Option<String>)>>,
    /// Why each run without events has none.
    left_out: Vec<String>,
    /// Why the request that is most like a run has no stream.
    likeliest: Option<(Likeness, String)>,
}

/// How much a request is like a run.
#[derive(PartialEq, PartialOrd)]
enum Likeness {
    UnsavedSse,
    AsksForOne,
    AnswersOne,
}

impl Streams {
    pub fn read(file: Lookahead, choice: Option<u32>, limits: Limits) -> Result<Self> {
        let mut streams = Self {
            choice,
            ..Self::default()
        };
        archive::read(file, &limits, &mut |entry| streams.examine(entry, limits))?;
        Ok(streams)
    }

    /// The body of the only stream, or of the chosen one.
    pub fn into_body(self) -> Result<Bytes> {
        if self.found == 0 {
            let none = || {
                let requests = count(self.requests, "request");
                format!(
                    "none of its {requests} is a run; open the network panel before the run starts"
                )
            };
            let cause = self.likeliest.map_or_else(none, |(_, why)| why);
            return Err(Failure::rejected(format_args!(
                "the HAR file holds no AG-UI stream: {cause}"
            )));
        }
        for why in self.left_out.iter().filter(|_| self.has_events) {
            report::warning(format_args!("a run is left out: {why}"));
        }
        let Some(chosen) = self
            .chosen
            .filter(|_| self.choice.is_some() || self.found == 1)
        else {
            self.listed.iter().for_each(report::note);
            let absent = self
                .choice
                .map(|number| format!("there is no stream {number}: "));
            return Err(Failure::usage(format_args!(
                "{}the HAR file holds {}; choose one with `--stream N`",
                absent.unwrap_or_default(),
                count(self.found, "stream")
            )));
        };
        let (body, warning) = chosen?;
        warning.iter().for_each(report::warning);
        Ok(body)
    }

    fn examine(&mut self, mut entry: Entry, limits: Limits) {
        self.requests += 1;
        let has_text = entry.has_text();
        let body = entry
            .take_body()
            .map(|body| body.map(Bytes::from))
            .transpose();
        let is_stream = match &body {
            Some(Ok(body)) if has_events(body, limits) => {
                if !self.has_events {
                    (self.has_events, self.found, self.chosen) = (true, 0, None);
                    self.listed.clear();
                }
                true
            }
            body => {
                self.leave_out(&entry, body.is_some());
                let is_empty = matches!(body, Some(Ok(body)) if body.is_empty());
                !self.has_events && entry.answers_a_run() && !entry.refuses_a_run() && !is_empty
            }
        };
        let Some(body) = body.filter(|_| is_stream) else {
            return;
        };
        self.found += 1;
        if self.listed.len() < MAX_LISTED {
            let size = count(body.as_ref().map_or(0, Bytes::len), "byte");
            self.listed
                .push(format!("stream {}: {entry}, {size}", self.found));
        }
        if self.found == self.choice.unwrap_or(1) as usize {
            self.chosen = Some(body.and_then(|body| {
                let warning = has_text.then(|| entry.check_whole(&body)).transpose()?;
                Ok((body, warning.flatten()))
            }));
        }
    }

    /// Notes why a request that has no events has none, if it is at all like a run.
    fn leave_out(&mut self, entry: &Entry, has_body: bool) {
        let likeness = if entry.answers_a_run() {
            Likeness::AnswersOne
        } else if entry.asks_for_a_run() {
            Likeness::AsksForOne
        } else if entry.is_sse() && !has_body {
            Likeness::UnsavedSse
        } else {
            return;
        };
        let why = entry.why_no_stream(has_body);
        if (entry.answers_a_run() || entry.refuses_a_run()) && self.left_out.len() < MAX_LISTED {
            self.left_out.push(why.clone());
        }
        if self
            .likeliest
            .as_ref()
            .is_none_or(|(best, _)| likeness >= *best)
        {
            self.likeliest = Some((likeness, why));
        }
    }
}

/// Whether a body starts with AG-UI events. Much else is JSON with a `type`, so JSON must have the
/// start of a run.
fn has_events(body: &Bytes, limits: Limits) -> bool {
    let Ok(mut content) = detect(memory(body.clone()), None) else {
        return false;
    };
    // Whatever else is wrong with it, reading it will tell.
    let names_start = contains(body, "\"RUN_STARTED\"");
    if content.format == Format::Sse && names_start {
        return true;
    }
    let limits = limits.with_max_elements(ELEMENTS_EXAMINED);
    let (mut reader, mut diagnostics) = (Reader::new(content.format, limits), Diagnostics::new());
    let (mut examined, mut has_ended) = (0, false);
    while examined < ITEMS_EXAMINED {
        let (is_known, starts_run) = match reader.read(&mut diagnostics) {
            Ok(Some(Item::Event(event))) => (true, matches!(event, Event::RunStarted(_))),
            Ok(Some(mut item)) => {
                item.open(&mut diagnostics);
                let known = match &item {
                    Item::Open(json) => shapes::EVENT.variant_of(json),
                    _ => None,
                };
                (known.is_some(), matches!(known, Some(("RUN_STARTED", _))))
            }
            Ok(None) if !has_ended => {
                let chunk = content.bytes.fill().unwrap_or_default();
                let length = chunk.len();
                has_ended = length == 0;
                match has_ended {
                    true => reader.finish_file(),
                    false => reader.push(chunk),
                }
                content.bytes.consume(length);
                continue;
            }
            Ok(None) => return false,
            Err(error) => {
                let is_large = matches!(
                    error.kind(),
                    ErrorKind::LimitExceeded {
                        limit: Limit::Elements,
                        ..
                    }
                );
                return is_large && (names_start || content.format != Format::Json);
            }
        };
        if starts_run || (is_known && content.format != Format::Json) {
            return true;
        }
        examined += 1;
    }
    false
}
