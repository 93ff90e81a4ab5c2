use std::ops::{Deref, DerefMut};

/// A list with at least one element. It dereferences to a slice.
///
/// ```
/// use agui_wire::event::NonEmpty;
///
/// let mut list = NonEmpty::from("first");
/// list.push("second");
/// assert_eq!(list.len(), 2);
/// assert_eq!(NonEmpty::<&str>::new(Vec::new()), None);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NonEmpty<T>(pub(super) Vec<T>);

impl<T> NonEmpty<T> {
    /// `None` if `elements` is empty.
    pub fn new(elements: Vec<T>) -> Option<Self> {
        (!elements.is_empty()).then_some(Self(elements))
    }

    /// Adds an element at the end.
    pub fn push(&mut self, element: T) {
        self.0.push(element);
    }

    /// The elements.
    pub fn into_vec(self) -> Vec<T> {
        self.0
    }
}

impl<T> From<T> for NonEmpty<T> {
    fn from(only: T) -> Self {
        Self(vec![only])
    }
}

impl<T> Deref for NonEmpty<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for NonEmpty<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl<'l, T> IntoIterator for &'l NonEmpty<T> {
    type Item = &'l T;
    type IntoIter = std::slice::Iter<'l, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

impl<T> IntoIterator for NonEmpty<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
