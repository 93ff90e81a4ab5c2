use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::mem::{Discriminant, discriminant};

use super::{Error, ErrorKind, Position, Warning, WarningKind};

/// Keeps a stream with endless distinct faults from using endless memory, or hiding other kinds.
const MAX_LISTED_PER_KIND: usize = 200;

/// The position of the current event, and the warnings so far.
///
/// Pass one value to every step that handles a stream. The reader sets the position, so later
/// steps can say where a fault is. A warning that repeats at one path is kept once, with a count.
///
/// ```
/// use agui_wire::codec::{Format, Reader};
/// use agui_wire::{Diagnostics, Limits};
///
/// let (limits, mut diagnostics) = (Limits::default(), Diagnostics::new());
/// let mut reader = Reader::new(Format::Json, limits);
/// reader.push(r#"{"type":"STEP_STARTED","stepName":"a","colour":"red"}"#.repeat(2).as_bytes());
/// while let Some(item) = reader.read(&mut diagnostics)? {
///     item.enforce(&limits, &mut diagnostics)?;
/// }
/// let [warning] = diagnostics.warnings() else { panic!() };
/// assert_eq!((warning.path(), warning.count()), ("/colour", 2));
/// # Ok::<(), agui_wire::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Diagnostics {
    position: Position,
    warnings: Vec<Warning>,
    listed: HashMap<Discriminant<WarningKind>, HashMap<(WarningKind, String), usize>>,
    handed_out: usize,
    unlisted: u64,
    first_loss: Option<Error>,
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
    pub fn fresh_warnings(&mut self) -> &[Warning] {
        let start = std::mem::replace(&mut self.handed_out, self.warnings.len());
        &self.warnings[start..]
    }

    /// How many warnings are not listed, because their kind had 200 distinct entries already.
    pub fn unlisted_warnings(&self) -> u64 {
        self.unlisted
    }

    /// Fails if a warning so far stands for lost data: unknown material that was dropped, half a
    /// surrogate pair or a rounded integer. Call it before frames take the place of their source.
    ///
    /// Leaving out a null and translating a retired shape lose nothing.
    #[inline]
    pub fn check_lossless(&self) -> Result<(), Error> {
        self.first_loss.clone().map_or(Ok(()), Err)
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
        let is_loss = kind.is_loss();
        self.record(kind, path, hint, is_loss);
    }

    pub(crate) fn record(
        &mut self,
        kind: WarningKind,
        path: &dyn fmt::Display,
        hint: &dyn Fn() -> Option<String>,
        is_loss: bool,
    ) {
        if is_loss && self.first_loss.is_none() {
            let error = Error::unrepresentable(kind.clone(), hint());
            self.first_loss = Some(error.with_path(path).with_position(self.position));
        }
        let listed = self.listed.entry(discriminant(&kind)).or_default();
        let is_full = listed.len() == MAX_LISTED_PER_KIND;
        // Millions of these can come in one event, each with a long path.
        if is_full
            && matches!(
                kind,
                WarningKind::RoundedInteger | WarningKind::UnknownField { .. }
            )
        {
            self.unlisted += 1;
            return;
        }
        let path = path.to_string();
        // A serialiser writes the same null in every element of a list, and that is one fault.
        let place = match kind {
            WarningKind::NullOptional => path.replace(|c: char| c.is_ascii_digit(), ""),
            _ => path.clone(),
        };
        match listed.entry((kind, place)) {
            Entry::Occupied(known) => self.warnings[*known.get()].count += 1,
            Entry::Vacant(_) if is_full => self.unlisted += 1,
            Entry::Vacant(new) => {
                let (kind, position) = (new.key().0.clone(), self.position);
                new.insert(self.warnings.len());
                self.warnings.push(Warning {
                    kind,
                    position,
                    path,
                    hint: hint(),
                    count: 1,
                });
            }
        }
    }

    /// The same position with no warnings, for a step whose warnings may not count.
    pub(crate) fn for_this_event(&self) -> Self {
        Self {
            position: self.position,
            ..Self::default()
        }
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
                .with_optional_hint(hint)),
            (None, Some(converted)) => Ok(converted),
            (None, None) => Err(Error::invalid("a value", "none")),
        }
    }
}
