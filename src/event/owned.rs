//! Detaches each kind of field from the input that it borrows.

use std::borrow::Cow;

use super::{Content, Count, NonEmpty, Pointer, Timestamp};
use crate::value::{Map, Value};

pub(super) trait Owned {
    type Output: 'static;

    fn owned(self) -> Self::Output;

    /// The same from a reference, so that nothing large is moved.
    fn to_static(&self) -> Self::Output;
}

/// For a type with an `into_owned` of its own, or with nothing to detach.
macro_rules! owned {
    (copy $($name:ty),*) => {$(
        impl Owned for $name {
            type Output = Self;

            fn owned(self) -> Self {
                self
            }

            #[inline]
            fn to_static(&self) -> Self {
                *self
            }
        }
    )*};
    ($($name:ident: |$it:ident| $copy:expr),*) => {$(
        impl Owned for $name<'_> {
            type Output = $name<'static>;

            fn owned(self) -> $name<'static> {
                self.into_owned()
            }

            #[inline]
            fn to_static(&self) -> $name<'static> {
                #[allow(unused_variables, reason = "some records have no members")]
                let $it = self;
                $copy
            }
        }
    )*};
}
pub(super) use owned;

owned!(copy bool, Count, Timestamp);
owned!(Map: |it| it.borrowed().into_owned(), Value: |it| it.borrowed().into_owned());
owned!(Pointer: |it| it.clone().into_owned());
owned!(Content: |it| match it {
    Content::Text(text) => Content::Text(text.to_static()),
    Content::Parts(parts) => Content::Parts(parts.to_static()),
});

impl Owned for Cow<'_, str> {
    type Output = Cow<'static, str>;

    fn owned(self) -> Self::Output {
        Cow::Owned(self.into_owned())
    }

    #[inline]
    fn to_static(&self) -> Self::Output {
        Cow::Owned(String::from(&**self))
    }
}

impl<T: Owned> Owned for Option<T> {
    type Output = Option<T::Output>;

    #[inline]
    fn owned(self) -> Self::Output {
        self.map(owned_out_of_line)
    }

    #[inline]
    fn to_static(&self) -> Self::Output {
        self.as_ref().map(T::to_static)
    }
}

/// Optional members are many and seldom set, so this keeps the generated code small.
#[inline(never)]
fn owned_out_of_line<T: Owned>(value: T) -> T::Output {
    value.owned()
}

impl<T: Owned> Owned for Box<T> {
    type Output = Box<T::Output>;

    fn owned(self) -> Self::Output {
        Box::new(T::owned(*self))
    }

    fn to_static(&self) -> Self::Output {
        Box::new(T::to_static(self))
    }
}

impl<T: Owned> Owned for Vec<T> {
    type Output = Vec<T::Output>;

    fn owned(self) -> Self::Output {
        self.into_iter().map(T::owned).collect()
    }

    fn to_static(&self) -> Self::Output {
        self.iter().map(T::to_static).collect()
    }
}

impl<T: Owned> Owned for NonEmpty<T> {
    type Output = NonEmpty<T::Output>;

    fn owned(self) -> Self::Output {
        NonEmpty(self.0.owned())
    }

    fn to_static(&self) -> Self::Output {
        NonEmpty(self.0.to_static())
    }
}
