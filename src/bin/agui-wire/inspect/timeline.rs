//! One line for each event or run of deltas, with faults marked where they are.

use std::collections::HashSet;
use std::ops::Range;

use agui_wire::codec::Item;
use agui_wire::pipeline::{Ending, Pipeline};
use agui_wire::{Diagnostics, Error, Json, Limits};
use anstyle::Style;
use console::{Alignment, measure_text_width, pad_str, truncate_str};

use super::view::View;
use crate::describe::{Description, as_json};
use crate::escape::{escape, quote};
use crate::failure::{Failure, Result, add_hint};
use crate::input::suggest_repair;
use crate::mistakes::{PROTOBUF_JSON, is_protobuf_json};
use crate::screen::{BAD, DIM, GOOD, Screen, WARN, count};

const NUMBER_WIDTH: usize = 9;
/// That of `REASONING_MESSAGE_CONTENT`, the longest type.
const KIND_WIDTH: usize = 25;
const SUBJECT_WIDTH: usize = 12;
/// For output that is not a terminal.
const DEFAULT_WIDTH: usize = 160;
const DETAIL_CHARACTERS: usize = 400;

/// One fault tends to cause others. Those past this many get a mark, and no explanation.
const MAX_EXPLAINED: usize = 50;

/// The units that producers use instead of milliseconds, each with its length in milliseconds.
const OTHER_UNITS: [(&str, f64); 3] = [
    ("seconds", 1e3),
    ("microseconds", 1e-3),
    ("nanoseconds", 1e-6),
];

/// The years 2001 to 2286, in milliseconds. A timestamp is plainly in the unit that puts it there.
const PLAUSIBLE_TIMES: Range<f64> = 1e12..1e13;

pub struct Timeline {
    full: bool,
    pipeline: Pipeline,
    /// Apart from the reader's, so that warnings appear here and not on standard error too.
    diagnostics: Diagnostics,
    /// The run of deltas that may yet grow.
    open: Option<Row>,
    /// The first timestamp, if the first event has one. Times count from it.
    epoch: Option<f64>,
    /// Whether the first timestamp other than 0 was a date.
    is_dated: Option<bool>,
    /// The other units that timestamps have had, each of which is pointed out once.
    units: HashSet<&'static str>,
    events: u64,
    faults: u64,
    explained: HashSet<String>,
}

struct Row {
    first: u64,
    last: u64,
    time: Option<f64>,
    description: Description,
    /// What its events have in common but their deltas, and the start of those, joined.
    deltas: Option<(String, String)>,
    is_faulty: bool,
}

impl Timeline {
    pub fn new(limits: Limits, full: bool) -> Self {
        Self {
            full,
            pipeline: Pipeline::new(limits),
            diagnostics: Diagnostics::new(),
            open: None,
            epoch: None,
            is_dated: None,
            units: HashSet::new(),
            events: 0,
            faults: 0,
            explained: HashSet::new(),
        }
    }

    fn row(&mut self, json: &Json, number: u64, is_faulty: bool) -> Row {
        let timestamp = self.timestamp(json).map(|(milliseconds, _)| milliseconds);
        if self.events == 1 {
            self.epoch = timestamp;
        }
        if let (None, Some(time)) = (self.is_dated, timestamp.filter(|&time| time != 0.0)) {
            self.is_dated = Some(PLAUSIBLE_TIMES.contains(&time));
            if self.is_dated == Some(true) {
                self.epoch = self.epoch.and(timestamp);
            }
        }
        // Among dates, 0 is a timestamp that was never set.
        let timestamp = timestamp.filter(|&time| time != 0.0 || self.is_dated != Some(true));
        let room = if self.full {
            usize::MAX
        } else {
            DETAIL_CHARACTERS
        };
        let description = Description::of(json, room);
        let delta = json
            .get("delta")
            .and_then(Json::as_str)
            .filter(|_| !self.full);
        Row {
            first: number,
            last: number,
            time: timestamp.zip(self.epoch).map(|(now, epoch)| now - epoch),
            description,
            deltas: delta.map(|delta| (other_details(json), start_of(delta))),
            is_faulty,
        }
    }

    /// What to say under the row of the event that was just pushed.
    fn marks(&mut self, json: &Json, fault: Option<Error>) -> Vec<(Style, String)> {
        let warnings = self.diagnostics.fresh_warnings().iter();
        let warnings = warnings.map(|w| (WARN, note("warning", w.path(), w.kind(), w.hint())));
        let mut marks: Vec<_> = warnings.collect();
        if let Some((_, Some(unit))) = self.timestamp(json)
            && self.units.insert(unit)
        {
            let what = format!("timestamps are in {unit}, and are read so here");
            let hint = "clients expect milliseconds";
            marks.push((WARN, note("note", "/timestamp", what, Some(hint))));
        }
        if let Some(mut error) = fault {
            if is_protobuf_json(json) {
                error = add_hint(error, PROTOBUF_JSON);
            }
            let error = suggest_repair(error);
            self.faults += 1;
            let note = note("error", error.path(), error.kind(), error.hint());
            if self.explained.len() < MAX_EXPLAINED && self.explained.insert(note.clone()) {
                marks.push((BAD, note));
            }
        }
        marks
    }

    /// An event's timestamp in milliseconds, and the unit that it had if that was another.
    fn timestamp(&self, json: &Json) -> Option<(f64, Option<&'static str>)> {
        let number = json.get("timestamp")?.as_number()?.as_f64();
        let mut readings =
            (OTHER_UNITS.iter()).map(|&(unit, length)| (number * length, Some(unit)));
        let plausible = readings.find(|(time, _)| PLAUSIBLE_TIMES.contains(time));
        // A clock that did not start at a date says nothing by passing one.
        let is_dated = self.is_dated != Some(false);
        Some(plausible.filter(|_| is_dated).unwrap_or((number, None)))
    }

    fn close(&mut self, screen: &mut Screen) -> Result {
        match self.open.take() {
            Some(row) => screen.line(self.render(&row, screen)),
            None => Ok(()),
        }
    }

    fn render(&self, row: &Row, screen: &Screen) -> String {
        let Description { kind, subject, .. } = &row.description;
        let numbers = match row.first == row.last {
            true => row.first.to_string(),
            false => format!("{}-{}", row.first, row.last),
        };
        let time = match (self.epoch, row.time) {
            (None, _) => String::new(),
            (Some(_), None) => " ".repeat(9),
            (Some(_), Some(milliseconds)) => format!(" {:>7.3}s", milliseconds / 1000.0),
        };
        let start = format!("{numbers:>NUMBER_WIDTH$}{time}");
        let mark = if row.is_faulty { "✗" } else { " " };
        let kind = pad_str(kind, KIND_WIDTH, Alignment::Left, None);
        let subject = if self.full {
            subject.clone()
        } else {
            abbreviate(subject)
        };
        let subject = pad_str(&subject, SUBJECT_WIDTH, Alignment::Left, None);

        let detail = match &row.deltas {
            Some((others, text)) => format!("{}  {others}", quote(text, DETAIL_CHARACTERS)),
            None => row.description.detail.clone(),
        };
        let used = measure_text_width(&format!("{start} {mark} {kind}  {subject}  "));
        let room = screen
            .width()
            .unwrap_or(DEFAULT_WIDTH)
            .saturating_sub(used + 1);
        let room = if self.full { usize::MAX } else { room.max(16) };
        format!(
            "{} {} {}  {}  {}",
            screen.paint(DIM, start),
            screen.paint(BAD, mark),
            screen.paint(row.description.style(), kind),
            screen.paint(DIM, subject),
            truncate_str(detail.trim_end(), room, "…"),
        )
    }

    fn summary(&mut self, failure: Option<&Failure>) -> (Style, String) {
        let ending = self.pipeline.finish(&mut self.diagnostics, |_, _| Ok(()));
        match (failure, ending) {
            (Some(_), _) => (BAD, "the rest cannot be read".into()),
            _ if self.faults > 0 => (
                BAD,
                format!(
                    "{}; a client stops at the first",
                    count(self.faults, "fault")
                ),
            ),
            (_, Err(error)) => (BAD, escape(&error.kind().to_string())),
            (_, Ok(Ending::Success)) => (GOOD, "the run succeeded".into()),
            (_, Ok(Ending::Interrupt)) => (WARN, "the run was interrupted, and waits".into()),
            (_, Ok(Ending::Cancelled)) => (WARN, "the run was cancelled".into()),
            (_, Ok(_)) => (BAD, "the agent reported an error".into()),
        }
    }
}

impl View for Timeline {
    fn item(
        &mut self,
        item: &Item<'_>,
        diagnostics: &mut Diagnostics,
        screen: &mut Screen,
    ) -> Result {
        self.events += 1;
        let position = diagnostics.position();
        self.diagnostics.set_position(position);
        // A refused event changes nothing, so the rest are checked as if it had not been sent.
        let checked = self
            .pipeline
            .push(item.clone(), &mut self.diagnostics, |_, _| Ok(()));
        let number = position.event().unwrap_or(self.events);
        let json = as_json(item);
        let row = self.row(&json, number, checked.is_err());
        let marks = self.marks(&json, checked.err());

        // The reader's own warnings may be printed next, and must not find a draft in their way.
        let stands_alone = !marks.is_empty() || !diagnostics.fresh_warnings().is_empty();
        if !stands_alone && self.open.as_mut().is_some_and(|open| open.absorb(&row)) {
            return Ok(());
        }
        self.close(screen)?;
        let may_grow = row.deltas.is_some() && !stands_alone;
        self.open = Some(row);
        if !may_grow {
            self.close(screen)?;
        }
        let indent = NUMBER_WIDTH + if self.epoch.is_some() { 12 } else { 3 };
        for (style, text) in marks {
            let text = screen.paint(style, format_args!("└ {text}"));
            screen.line(format_args!("{:indent$}{text}", ""))?;
        }
        Ok(())
    }

    fn pause(&mut self, screen: &mut Screen) {
        if let Some(row) = &self.open {
            screen.draft(&self.render(row, screen));
        }
    }

    fn end(&mut self, failure: Option<&Failure>, screen: &mut Screen) -> Result {
        if self.events == 0 {
            return failure.map_or_else(|| screen.line("no events"), |_| Ok(()));
        }
        self.close(screen)?;
        let (style, ending) = self.summary(failure);
        let warnings = self.diagnostics.warnings().iter().map(|w| w.count());
        let warnings = match warnings.sum::<u64>() + self.diagnostics.unlisted_warnings() {
            0 => String::new(),
            total => format!(", {}", screen.paint(WARN, count(total, "warning"))),
        };
        let (events, ending) = (count(self.events, "event"), screen.paint(style, ending));
        screen.line(format_args!("\n{events}{warnings}: {ending}"))
    }
}

impl Row {
    /// Takes `next` in, if it continues the same text.
    fn absorb(&mut self, next: &Self) -> bool {
        let (ours, theirs) = (&self.description, &next.description);
        let (Some((others, text)), Some((next_others, delta))) = (&mut self.deltas, &next.deltas)
        else {
            return false;
        };
        // A chunk that continues an item need not repeat its id or its name.
        let continues = (ours.kind == theirs.kind && self.is_faulty == next.is_faulty)
            && (theirs.subject == ours.subject || theirs.subject.is_empty())
            && (next_others == others || next_others.is_empty());
        if continues {
            self.last = next.last;
            if text.len() <= 4 * DETAIL_CHARACTERS {
                text.push_str(delta);
            }
        }
        continues
    }
}

fn other_details(json: &Json) -> String {
    let members = json.as_object().into_iter().flat_map(|event| event.iter());
    let others = members.filter(|(key, _)| !matches!(*key, "delta" | "rawEvent"));
    let others = others.map(|(key, value)| (key, value.clone()));
    Description::of(&Json::Object(others.collect()), DETAIL_CHARACTERS).detail
}

fn start_of(text: &str) -> String {
    text.chars().take(DETAIL_CHARACTERS + 1).collect()
}

/// Ids tend to differ at one end or the other, so both are kept.
fn abbreviate(id: &str) -> String {
    let characters: Vec<char> = id.chars().collect();
    if characters.len() <= SUBJECT_WIDTH {
        return id.into();
    }
    let (head, tail) = (
        SUBJECT_WIDTH / 2,
        characters.len() - (SUBJECT_WIDTH / 2 - 1),
    );
    let kept = characters[..head].iter().chain(&['…']);
    kept.chain(&characters[tail..]).collect()
}

fn note(label: &str, path: &str, kind: impl std::fmt::Display, hint: Option<&str>) -> String {
    let at = if path.is_empty() { "" } else { " at " };
    let hint = hint.map(|hint| format!("; {hint}")).unwrap_or_default();
    escape(&format!("{label}{at}{path}: {kind}{hint}"))
}
