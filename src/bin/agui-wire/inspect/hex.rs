//! Frames, annotated field by field.

use std::fmt::Display;
use std::ops::Range;

use agui_wire::codec::{Format, Item, Loss, Writer};
use agui_wire::pipeline::Normalizer;
use agui_wire::wire::Payload;
use agui_wire::{Diagnostics, Error, Limits};
use bytes::{Buf, BytesMut};
use console::{measure_text_width, truncate_str};

use super::view::View;
use crate::anatomy::{Part, Parts, Type};
use crate::describe::{Description, as_json};
use crate::escape::escape;
use crate::failure::{Failure, Result};
use crate::screen::{BAD, BOLD, DIM, GOOD, NAME, PLAIN, Screen, WARN, count};

const HEADER: usize = size_of::<u32>();
const BYTES_PER_ROW: usize = 10;
const NOTE_COLUMN: usize = 11 + 3 * BYTES_PER_ROW;
const ROWS_PER_FIELD: usize = 4;
const TEXT_SHOWN: usize = 60;
/// Deeper fields are not indented further, so the output stays linear in the input.
const MAX_INDENT: usize = 40;

pub struct Hex {
    limits: Limits,
    full: bool,
    /// The frames as they arrived, from the next one on. Absent if the input is text.
    received: Option<BytesMut>,
    /// Of the next frame.
    offset: u64,
    shown: u64,
    normalizer: Normalizer,
}

impl Hex {
    pub fn new(limits: Limits, full: bool) -> Self {
        Self {
            limits,
            full,
            received: None,
            offset: 0,
            shown: 0,
            normalizer: Normalizer::new(limits),
        }
    }

    /// Takes the next frame, or as much of it as arrived.
    fn next_frame(&mut self) -> Option<BytesMut> {
        let received = self.received.as_mut().filter(|bytes| !bytes.is_empty())?;
        let length = HEADER.saturating_add(declared_length(received).unwrap_or(0));
        Some(received.split_to(length.min(received.len())))
    }

    fn title(&mut self, number: u64, title: &str, screen: &mut Screen) -> Result {
        if std::mem::replace(&mut self.shown, number) > 0 {
            screen.line("")?;
        }
        let number = screen.paint(BOLD, format_args!("event {number}"));
        screen.line(format_args!("{number}  {title}"))
    }

    fn dump(&mut self, frame: &[u8], error: Option<&Error>, screen: &mut Screen) -> Result {
        let offset = self.offset;
        self.offset += frame.len() as u64;
        let blamed = error.and_then(|error| error.position().byte());
        let mut dump = Dump {
            frame,
            offset,
            blamed,
            is_marked: false,
            full: self.full,
            screen,
        };
        dump.frame(&self.limits)?;
        match error.filter(|_| !dump.is_marked) {
            Some(error) => mark(error, screen),
            None => Ok(()),
        }
    }
}

impl View for Hex {
    fn bytes(&mut self, format: Format, bytes: &[u8]) {
        if format == Format::Frames {
            let received = self.received.get_or_insert_default();
            received.extend_from_slice(bytes);
        }
    }

    fn item(
        &mut self,
        item: &Item<'_>,
        diagnostics: &mut Diagnostics,
        screen: &mut Screen,
    ) -> Result {
        let position = diagnostics.position();
        let description = Description::of(&as_json(item), 0);
        let mut title = screen.paint(description.style(), &description.kind);
        if let Some(line) = position.line() {
            title += &screen.paint(DIM, format_args!("  encoded from line {line}"));
        }
        self.title(position.event().unwrap_or(self.shown), &title, screen)?;

        let normalized = self.normalizer.normalize(item.clone(), diagnostics);
        match (self.next_frame(), &normalized) {
            (Some(frame), _) => self.dump(&frame, None, screen)?,
            (None, Ok(Some(event))) => {
                let mut writer = Writer::new(Format::Frames, self.limits).with_loss(Loss::Allow);
                writer.write(event, diagnostics)?;
                self.dump(writer.as_bytes(), None, screen)?;
            }
            (None, Ok(None)) => screen.line(screen.paint(WARN, "  has no frame"))?,
            (None, Err(_)) => {}
        }
        normalized.map_or_else(|error| mark(&error, screen), |_| Ok(()))
    }

    fn end(&mut self, failure: Option<&Failure>, screen: &mut Screen) -> Result {
        let error = match failure {
            None if self.shown == 0 => return screen.line("no events"),
            Some(Failure::Event(error)) => Some(error),
            _ => None,
        };
        let Some(frame) = self.next_frame() else {
            return Ok(());
        };
        let broken = error.filter(|error| !error.is_truncated());
        let title = screen.paint(BAD, if broken.is_some() { "broken" } else { "cut" });
        self.title(self.shown + 1, &title, screen)?;
        self.dump(&frame, broken, screen)
    }
}

fn mark(error: &Error, screen: &mut Screen) -> Result {
    let text = format!("  ✗ {}", escape(&error.to_string()));
    screen.line(screen.paint(BAD, text))
}

fn declared_length(mut frame: &[u8]) -> Option<usize> {
    frame.try_get_u32().ok().map(|length| length as usize)
}

/// One frame on its way to the screen.
struct Dump<'d> {
    frame: &'d [u8],
    offset: u64,
    /// The byte that the decoder's error names.
    blamed: Option<u64>,
    is_marked: bool,
    full: bool,
    screen: &'d mut Screen,
}

impl Dump<'_> {
    fn frame(&mut self, limits: &Limits) -> Result {
        let Some(declared) = declared_length(self.frame) else {
            return self.fault(0..self.frame.len(), 0, "the input ends inside the length");
        };
        let length = format!("length {}", self.screen.paint(DIM, count(declared, "byte")));
        self.rows(0..HEADER, HEADER, 0, vec![length])?;
        let message = &self.frame[HEADER..];
        if declared > limits.max_event_size() {
            // How much more has arrived is a matter of chance, so one row will do.
            let start = HEADER..self.frame.len().min(HEADER + BYTES_PER_ROW);
            return self.fault(start, 0, "the length is over the limit");
        }

        // Each open message, with its end and the number of bytes that it lacks.
        let cut = declared - message.len();
        let mut open = vec![(Parts::of_event(message), message.len(), cut)];
        while let Some(depth) = open.len().checked_sub(1) {
            let (parts, end, lacking) = &mut open[depth];
            match parts.next() {
                None => drop(open.pop()),
                Some(Err(broken)) => {
                    let rest = HEADER + broken.offset..HEADER + *end;
                    let is_cut = *lacking > 0 && is_unfinished(&self.frame[rest.clone()]);
                    return match is_cut {
                        true => self.fault(rest, depth, ends_early(cut)),
                        false => self.fault(rest, depth, broken.problem),
                    };
                }
                Some(Ok(part)) => {
                    let overrun = part.missing.saturating_sub(*lacking);
                    // An object takes three messages, and the protocol's own nest less than ten deep.
                    let children = part.children();
                    let children = children.filter(|_| depth < 3 * limits.max_depth() + 10);
                    self.part(&part, depth, children.is_some() && overrun == 0, overrun)?;
                    if overrun > 0 {
                        return Ok(());
                    }
                    open.extend(children.map(|parts| (parts, part.field.end, part.missing)));
                }
            }
        }
        match cut {
            0 => Ok(()),
            _ => self.fault(self.frame.len()..self.frame.len(), 0, ends_early(cut)),
        }
    }

    fn part(&mut self, part: &Part<'_>, depth: usize, opens: bool, overrun: usize) -> Result {
        let (field, meaning, screen) = (part.field, part.meaning, &*self.screen);
        let end = match opens {
            true => field.payload_start,
            false => field.end,
        };
        let bytes = HEADER + field.start..HEADER + end;
        let (name, sign, style) = match meaning.holds {
            Type::Unknown => (WARN, "", DIM),
            _ if part.children().is_some() => (NAME, "", DIM),
            Type::Text => (NAME, "= ", GOOD),
            _ => (NAME, "= ", PLAIN),
        };
        let mut notes = vec![format!(
            "{} {}",
            field.number,
            screen.paint(name, meaning.name)
        )];

        // A value that would wrap on the terminal moves to the field's second row, if it has one.
        let value = part.value(if self.full { usize::MAX } else { TEXT_SHOWN });
        let width = screen.width().filter(|_| !self.full).unwrap_or(usize::MAX);
        let room = width.saturating_sub(NOTE_COLUMN + indent(depth).len() + 5);
        if bytes.len() > BYTES_PER_ROW && meaning.name.len() + measure_text_width(&value) > room {
            let value = truncate_str(&value, room.max(BYTES_PER_ROW), "…");
            notes.push(format!("  {sign}{}", screen.paint(style, value)));
        } else {
            notes[0] += &format!(" {sign}{}", screen.paint(style, value));
        }

        let place = self.offset + bytes.start as u64..self.offset + bytes.end as u64;
        let problem = match overrun {
            0 => problem(part),
            _ => Some(format!("runs {} past its message", count(overrun, "byte"))),
        };
        let blamed = self.blamed.filter(|byte| place.contains(byte));
        if let Some(problem) = problem.or(blamed.map(|_| "the fault is here".into())) {
            notes[0] += &screen.paint(BAD, format_args!("  ✗ {problem}"));
            self.is_marked = true;
        }
        self.rows(bytes, field.payload_start - field.start, depth, notes)
    }

    fn fault(&mut self, bytes: Range<usize>, depth: usize, problem: impl Display) -> Result {
        let note = self.screen.paint(BAD, format_args!("✗ {problem}"));
        self.is_marked = true;
        self.rows(bytes, 0, depth, vec![note])
    }

    /// The first `head` bytes are a key or a length, and are coloured as such.
    fn rows(
        &mut self,
        bytes: Range<usize>,
        head: usize,
        depth: usize,
        notes: Vec<String>,
    ) -> Result {
        let indent = indent(depth);
        let (mut start, mut notes) = (bytes.start, notes.into_iter());
        for row in 1.. {
            let end = bytes.end.min(start + BYTES_PER_ROW);
            let split = (bytes.start + head).clamp(start, end);
            let spell = |range: Range<usize>, style| {
                let pairs = self.frame[range].iter().map(|byte| format!("{byte:02x} "));
                self.screen.paint(style, pairs.collect::<String>())
            };
            let (head, payload) = (spell(start..split, NAME), spell(split..end, PLAIN));
            let gap = "   ".repeat(BYTES_PER_ROW - (end - start));
            let offset = self.offset + start as u64;
            let offset = self.screen.paint(DIM, format_args!("{offset:>8}"));
            let is_last = end == bytes.end || (row == ROWS_PER_FIELD && !self.full);
            let note = notes.next().unwrap_or_else(|| match bytes.end - end {
                left @ 1.. if is_last => {
                    let left = format!("… and {} more", count(left, "byte"));
                    self.screen.paint(DIM, left)
                }
                _ => String::new(),
            });
            let line = format!("{offset}  {head}{payload}{gap} {indent}{note}");
            self.screen.line(line)?;
            if is_last {
                break;
            }
            start = end;
        }
        Ok(())
    }
}

fn indent(depth: usize) -> String {
    "  ".repeat(depth.min(MAX_INDENT))
}

/// What is wrong with a field on its own.
fn problem(part: &Part<'_>) -> Option<String> {
    let problem = match (part.meaning.holds, part.field.payload) {
        _ if !part.fits() => "wrong wire type",
        (Type::Text, Payload::Delimited(bytes)) => {
            let error = str::from_utf8(bytes).err()?;
            let is_cut = error.error_len().is_none() && part.missing > 0;
            let valid = count(error.valid_up_to(), "byte");
            return (!is_cut).then(|| format!("invalid UTF-8 after {valid}"));
        }
        (Type::Double, Payload::Fixed64(bits)) if !f64::from_bits(bits).is_finite() => {
            "JSON has no such number"
        }
        (Type::Value, Payload::Delimited([])) if part.missing == 0 => "a value with no kind",
        _ => return None,
    };
    Some(problem.into())
}

/// Whether these bytes start like a field, so that more of them might have made one.
fn is_unfinished(field: &[u8]) -> bool {
    matches!(field, [key @ 8..=255, ..] if matches!(key & 7, 0..=3 | 5)) && field.len() < 12
}

fn ends_early(missing: usize) -> String {
    format!("the input ends here, {} early", count(missing, "byte"))
}
