//! A list of messages in which each keeps its place while others come and go.

use super::stored::Stored;

/// Sorts the messages, and finds one in constant time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    row: usize,
    /// The index among the row's inserted messages, or `APPENDED`.
    rank: usize,
}

const APPENDED: usize = usize::MAX;

impl Place {
    pub fn row(self) -> usize {
        self.row
    }

    pub fn ends_row(self) -> bool {
        self.rank == APPENDED
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Rows {
    rows: Vec<Row>,
    len: usize,
}

/// A message that was appended, behind those that were inserted before it later.
#[derive(Clone, Debug, Default)]
struct Row {
    inserted: Vec<Slot>,
    appended: Slot,
}

type Slot = Option<Box<Stored>>;

impl Rows {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Stored> + ExactSizeIterator {
        let slots = (self.rows.iter()).flat_map(|row| row.inserted.iter().chain([&row.appended]));
        Counted {
            inner: slots.filter_map(Option::as_deref),
            len: self.len,
        }
    }

    pub fn into_messages(self) -> impl Iterator<Item = Box<Stored>> {
        let slots = |row: Row| row.inserted.into_iter().chain([row.appended]);
        self.rows.into_iter().flat_map(slots).flatten()
    }

    pub fn get(&self, place: Place) -> Option<&Stored> {
        let row = self.rows.get(place.row)?;
        (row.inserted.get(place.rank).unwrap_or(&row.appended)).as_deref()
    }

    pub fn get_mut(&mut self, place: Place) -> Option<&mut Stored> {
        self.slot(place).as_deref_mut()
    }

    /// Makes an empty place at the end.
    pub fn add_last(&mut self) -> Place {
        let (row, rank) = (self.rows.len(), APPENDED);
        self.rows.push(Row::default());
        Place { row, rank }
    }

    /// Makes an empty place directly before the message that ends this row.
    pub fn add_before(&mut self, row: usize) -> Place {
        let inserted = &mut self.rows[row].inserted;
        let rank = inserted.len();
        inserted.push(None);
        Place { row, rank }
    }

    /// The place must be empty.
    pub fn put(&mut self, place: Place, stored: Box<Stored>) {
        *self.slot(place) = Some(stored);
        self.len += 1;
    }

    pub fn take(&mut self, place: Place) -> Option<Box<Stored>> {
        self.slot(place).take().inspect(|_| self.len -= 1)
    }

    fn slot(&mut self, place: Place) -> &mut Slot {
        let row = &mut self.rows[place.row];
        (row.inserted.get_mut(place.rank)).unwrap_or(&mut row.appended)
    }
}

/// An iterator whose length is known from elsewhere.
struct Counted<I> {
    inner: I,
    len: usize,
}

impl<I: Iterator> Iterator for Counted<I> {
    type Item = I::Item;

    fn next(&mut self) -> Option<I::Item> {
        self.inner.next().inspect(|_| self.len -= 1)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len, Some(self.len))
    }
}

impl<I: DoubleEndedIterator> DoubleEndedIterator for Counted<I> {
    fn next_back(&mut self) -> Option<I::Item> {
        self.inner.next_back().inspect(|_| self.len -= 1)
    }
}

impl<I: Iterator> ExactSizeIterator for Counted<I> {}
