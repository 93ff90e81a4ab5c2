use std::collections::HashMap;
use std::fmt;
use std::mem::{Discriminant, discriminant};

use super::{Error, ErrorKind, Excerpt, Path, Position, Warning, WarningKind};

/// The first so many warnings are found by a search, which costs a usual stream less than hashing.
const SEARCHED: usize = 32;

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
    /// The warnings after the searched ones, by their kind and place.
    later: Option<Box<Index>>,
    handed_out: usize,
    unlisted: u64,
    /// The first warning that stood for lost data, and where it did.
    first_loss: Option<(usize, Position)>,
    /// For each list that translation has shortened, the index at which each element was sent.
    renumbered: Option<Box<(Position, Numberings)>>,
}

type Numberings = HashMap<String, Vec<usize>>;
type Index = HashMap<Discriminant<WarningKind>, HashMap<(WarningKind, Vec<u8>), usize>>;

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
        let Some((index, position)) = self.first_loss else {
            return Ok(());
        };
        let Warning {
            kind, path, hint, ..
        } = self.warnings[index].clone();
        Err(Error::unrepresentable(kind, hint)
            .with_path(path)
            .with_position(position))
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
        // Millions of these can come in one event, each with a long path.
        let is_endless = matches!(
            kind,
            WarningKind::RoundedInteger | WarningKind::UnknownField { .. }
        );
        if is_endless && self.is_full(&kind) {
            self.unlisted += 1;
            return;
        }
        let is_loss = kind.is_loss();
        self.add(kind, path.to_string(), 1, is_loss, hint);
    }

    /// Says that the null in `key` was left out `times` times, first of the object at `within`.
    #[inline]
    pub(crate) fn warn_of_null(&mut self, within: &str, key: &str, times: u64) {
        let is_kind = |kind: &WarningKind| matches!(kind, WarningKind::NullOptional);
        if !self.count_again(is_kind, within, key, times) {
            self.add(
                WarningKind::NullOptional,
                Path::join(within, key),
                times,
                false,
                &|| None,
            );
        }
    }

    /// The same for an unknown member. A null says nothing, so stripping one is no loss.
    #[inline]
    pub(crate) fn warn_of_unknown_member(
        &mut self,
        within: &str,
        key: &str,
        is_null: bool,
        times: u64,
        hint: &dyn Fn() -> Option<String>,
    ) {
        let is_kind = |kind: &WarningKind| matches!(kind, WarningKind::UnknownMember { member } if member.as_str() == key);
        let is_first_loss = !is_null && self.first_loss.is_none();
        if is_first_loss || !self.count_again(is_kind, within, key, times) {
            let member = Excerpt::new(key);
            self.add(
                WarningKind::UnknownMember { member },
                Path::join(within, key),
                times,
                !is_null,
                hint,
            );
        }
    }

    /// Counts the usual repeat, which needs no allocation.
    #[inline(always)]
    fn count_again(
        &mut self,
        is_kind: impl Fn(&WarningKind) -> bool,
        within: &str,
        key: &str,
        times: u64,
    ) -> bool {
        let is_same = |warning: &&mut Warning| {
            let path = warning.path.as_bytes();
            let Some(([parent @ .., b'/'], last)) =
                path.split_at_checked(path.len().wrapping_sub(key.len()))
            else {
                return false;
            };
            is_kind(&warning.kind)
                && last == key.as_bytes()
                && (parent.is_empty() && within.is_empty()
                    || without_digits(parent).eq(without_digits(within.as_bytes())))
        };
        let known = self.warnings.iter_mut().take(SEARCHED).find(is_same);
        known.map(|warning| warning.count += times).is_some()
    }

    #[inline(never)]
    fn add(
        &mut self,
        kind: WarningKind,
        path: String,
        times: u64,
        is_loss: bool,
        hint: &dyn Fn() -> Option<String>,
    ) {
        let is_first_loss = is_loss && self.first_loss.is_none();
        let index = match self.find(&kind, &path) {
            Some(index) => index,
            None if !is_first_loss && self.is_full(&kind) => return self.unlisted += times,
            None => self.list(kind, path, hint()),
        };
        self.warnings[index].count += times;
        if is_first_loss {
            self.first_loss = Some((index, self.position));
        }
    }

    fn find(&self, kind: &WarningKind, path: &str) -> Option<usize> {
        // Most paths differ in their last letters, which are compared first.
        let is_same = |known: &Warning| {
            known.kind == *kind && place(kind, &known.path).rev().eq(place(kind, path).rev())
        };
        self.warnings
            .iter()
            .take(SEARCHED)
            .position(is_same)
            .or_else(|| {
                let later = self.later.as_ref()?.get(&discriminant(kind))?;
                later
                    .get(&(kind.clone(), place(kind, path).collect()))
                    .copied()
            })
    }

    fn is_full(&self, kind: &WarningKind) -> bool {
        let Some(later) = self
            .later
            .as_ref()
            .and_then(|it| it.get(&discriminant(kind)))
        else {
            return false;
        };
        let is_alike = |known: &&Warning| discriminant(&known.kind) == discriminant(kind);
        later.len() + self.warnings[..SEARCHED].iter().filter(is_alike).count()
            >= MAX_LISTED_PER_KIND
    }

    /// Adds a warning with a count of zero, and gives its index.
    fn list(&mut self, kind: WarningKind, path: String, hint: Option<String>) -> usize {
        let index = self.warnings.len();
        if index >= SEARCHED {
            let later = self
                .later
                .get_or_insert_default()
                .entry(discriminant(&kind))
                .or_default();
            later.insert((kind.clone(), place(&kind, &path).collect()), index);
        }
        self.warnings.reserve(8usize.saturating_sub(index));
        self.warnings.push(Warning {
            kind,
            position: self.position,
            path,
            hint,
            count: 0,
        });
        index
    }

    /// Notes where the elements that are left of a list were sent, for enforcement to name them by.
    pub(crate) fn renumber(&mut self, list: &Path<'_>, sent_at: Vec<usize>) {
        self.renumbered.take_if(|it| it.0 != self.position);
        let lists = self
            .renumbered
            .get_or_insert_with(|| Box::new((self.position, HashMap::new())));
        lists.1.insert(list.to_string(), sent_at);
    }

    /// Takes that note. It is empty if the list is as it was sent.
    pub(crate) fn take_numbering(&mut self, list: &Path<'_>) -> Vec<usize> {
        let lists = self.renumbered.as_mut().filter(|it| it.0 == self.position);
        (lists.and_then(|it| it.1.remove(&list.to_string()))).unwrap_or_default()
    }

    /// The same position with no warnings, for a step whose warnings may not count.
    pub(crate) fn for_this_event(&self) -> Self {
        Self {
            position: self.position,
            renumbered: self.renumbered.clone(),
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

/// What makes two paths one place. A serialiser writes the same null or unknown member in every
/// element of a list, and that is one fault, so for those the indices do not count.
fn place<'p>(kind: &WarningKind, path: &'p str) -> impl DoubleEndedIterator<Item = u8> + use<'p> {
    let has_indices = !matches!(
        kind,
        WarningKind::NullOptional | WarningKind::UnknownMember { .. }
    );
    (path.bytes()).filter(move |it| has_indices || !it.is_ascii_digit())
}

fn without_digits(path: &[u8]) -> impl Iterator<Item = &u8> {
    path.iter().filter(|it| !it.is_ascii_digit())
}
