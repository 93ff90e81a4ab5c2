use std::collections::HashMap;
use std::fmt;
use std::mem::{Discriminant, discriminant};

use super::{Error, ErrorKind, Position, Warning, WarningKind};

/// Keeps a stream with endless distinct faults from using endless memory, or hiding other kinds.
const MAX_LISTED_PER_KIND: usize = 200;

/// The position of the current event, and the warnings so far.
///
/// Pass one value to every step that handles a stream. The reader sets the position, so later
/// steps can say where a fault is. A warning that repeats at one path is kept once, with a count.
#[derive(Clone, Debug, Default)]
pub struct Diagnostics {
    position: Position,
    warnings: Vec<Warning>,
    listed: HashMap<Discriminant<WarningKind>, HashMap<(WarningKind, String), usize>>,
    handed_out: usize,
    unlisted: u64,
}

impl Diagnostics {
    /// No position and no warnings.
    pub fn new() -> Self {
        Self::default()
    }

    /// The position of the event that was read last.
    #[inline]
    pub fn position(&self) -> Position {
        self.position
    }

    /// Sets the position, for events that do not come from a reader.
    #[inline]
    pub fn set_position(&mut self, position: Position) {
        self.position = position;
    }

    /// Every distinct warning, in order of first appearance.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// The warnings that have first appeared since the last call.
    #[inline]
    pub fn fresh(&mut self) -> &[Warning] {
        let start = std::mem::replace(&mut self.handed_out, self.warnings.len());
        &self.warnings[start..]
    }

    /// How many more warnings there were after their kind had 200 distinct entries.
    pub fn unlisted(&self) -> u64 {
        self.unlisted
    }

    /// Records a warning about the current event. `path` is a JSON Pointer, or empty.
    pub fn warn(&mut self, kind: WarningKind, path: impl fmt::Display) {
        self.warn_with_hint(kind, &path, &|| None);
    }

    #[cold]
    pub(crate) fn warn_with_hint(
        &mut self,
        kind: WarningKind,
        path: &dyn fmt::Display,
        hint: &dyn Fn() -> Option<String>,
    ) {
        let listed = self.listed.entry(discriminant(&kind)).or_default();
        if listed.len() == MAX_LISTED_PER_KIND {
            self.unlisted += 1;
            return;
        }
        let entry = listed.entry((kind, path.to_string()));
        let index = *entry.or_insert_with_key(|(kind, path)| {
            self.warnings.push(Warning {
                kind: kind.clone(),
                position: self.position,
                path: path.clone(),
                hint: hint(),
                count: 0,
            });
            self.warnings.len() - 1
        });
        self.warnings[index].count += 1;
    }

    /// Runs a conversion that has nowhere to send warnings, and so fails on the first.
    pub(crate) fn strictly<T>(
        convert: impl FnOnce(&mut Self) -> Result<Option<T>, Error>,
    ) -> Result<T, Error> {
        let mut diagnostics = Self::new();
        let converted = convert(&mut diagnostics)?;
        match (diagnostics.warnings.into_iter().next(), converted) {
            (
                Some(Warning {
                    kind, path, hint, ..
                }),
                _,
            ) => Err(Error::from(ErrorKind::Strict(kind))
                .with_path(path)
                .with_hint(hint)),
            (None, Some(converted)) => Ok(converted),
            (None, None) => Err(Error::invalid("a value", "none")),
        }
    }
}
