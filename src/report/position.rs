use std::fmt;

use super::excerpt::Escaped;

/// Where an event is in its stream. The default is no position at all.
///
/// ```
/// use agui_wire::{Error, Position};
///
/// let position = Position::of_event(3).at_line(5);
/// assert_eq!((position.event(), position.line(), position.byte()), (Some(3), Some(5), None));
///
/// let error = Error::refused("too long").with_position(position).with_path("/delta").with_hint("split it");
/// assert_eq!(error.to_string(), "event 3, line 5, at /delta: too long; split it");
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Position {
    event: u64,
    place: Place,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Place {
    #[default]
    Unknown,
    Line(u64),
    Byte(u64),
}

impl Position {
    /// The position of the event with this number, counting from 1.
    #[inline]
    pub fn of_event(event: u64) -> Self {
        Self {
            event,
            place: Place::Unknown,
        }
    }

    /// The same event, at this line of text, counting from 1.
    #[inline]
    #[must_use]
    pub fn at_line(self, line: u64) -> Self {
        Self {
            place: Place::Line(line),
            ..self
        }
    }

    /// The same event, at this byte offset, counting from 0.
    #[inline]
    #[must_use]
    pub fn at_byte(self, offset: u64) -> Self {
        Self {
            place: Place::Byte(offset),
            ..self
        }
    }

    /// The event's number as received, counting from 1.
    pub fn event(&self) -> Option<u64> {
        (self.event > 0).then_some(self.event)
    }

    /// The line, if the input is text.
    pub fn line(&self) -> Option<u64> {
        match self.place {
            Place::Line(line) => Some(line),
            _ => None,
        }
    }

    /// The byte offset, if the input is frames.
    pub fn byte(&self) -> Option<u64> {
        match self.place {
            Place::Byte(offset) => Some(offset),
            _ => None,
        }
    }

    /// Writes what is known of `event 3 (RUN_ERROR), line 5, at /code: `.
    pub(super) fn introduce(
        &self,
        f: &mut fmt::Formatter<'_>,
        subject: Option<&str>,
        path: &str,
    ) -> fmt::Result {
        let event = match (self.event(), subject) {
            (Some(event), Some(subject)) => Some(format!("event {event} ({subject})")),
            (Some(event), None) => Some(format!("event {event}")),
            (None, subject) => subject.map(str::to_owned),
        };
        let line = self.line().map(|line| format!("line {line}"));
        let byte = self.byte().map(|offset| format!("byte {offset}"));
        let path = (!path.is_empty()).then(|| format!("at {}", Escaped(path)));
        let known: Vec<_> = [event, line, byte, path].into_iter().flatten().collect();
        match known.is_empty() {
            true => Ok(()),
            false => write!(f, "{}: ", known.join(", ")),
        }
    }
}
