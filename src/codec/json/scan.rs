//! The tuned lane for JSON: text straight to typed values. `None` means declined.

use std::borrow::Cow;

use crate::event::{Content, Count, NonEmpty, Pointer, Timestamp};
use crate::value::text::{Progress, Scanner};
use crate::value::{Map, Value};

pub(crate) trait Scan<'a>: Sized {
    fn scan(scanner: &mut Scanner<'a, '_>) -> Option<Self>;
}

/// An object, from after its opening brace.
pub(super) trait ScanMembers<'a>: Sized {
    fn scan_members(scanner: &mut Scanner<'a, '_>, progress: Progress) -> Option<Self>;
}

impl<'a, T: ScanMembers<'a>> Scan<'a> for T {
    #[inline]
    fn scan(scanner: &mut Scanner<'a, '_>) -> Option<Self> {
        scanner.expect(b'{')?;
        T::scan_members(scanner, Progress::Nothing)
    }
}

impl<'a, T: ScanMembers<'a>> ScanMembers<'a> for Box<T> {
    #[inline(never)]
    fn scan_members(scanner: &mut Scanner<'a, '_>, progress: Progress) -> Option<Self> {
        T::scan_members(scanner, progress).map(Box::new)
    }
}

impl<'a, T: Scan<'a>> Scan<'a> for Vec<T> {
    #[inline(never)]
    fn scan(scanner: &mut Scanner<'a, '_>) -> Option<Self> {
        scanner.expect(b'[')?;
        let mut elements = Vec::new();
        let mut more = !scanner.eat(b']');
        while more {
            scanner.budget.list_entry()?;
            elements.push(T::scan(scanner)?);
            more = scanner.separator(b']')?;
        }
        Some(elements)
    }
}

impl<'a, T: Scan<'a>> Scan<'a> for NonEmpty<T> {
    fn scan(scanner: &mut Scanner<'a, '_>) -> Option<Self> {
        Self::new(Vec::scan(scanner)?)
    }
}

macro_rules! leaves {
    ($($name:ty => |$scanner:ident| $scan:expr;)*) => {$(
        impl<'a> Scan<'a> for $name {
            #[inline]
            fn scan($scanner: &mut Scanner<'a, '_>) -> Option<Self> {
                $scan
            }
        }
    )*};
}
leaves! {
    Cow<'a, str> => |scanner| scanner.string();
    Pointer<'a> => |scanner| Pointer::new(scanner.string()?).ok();
    bool => |scanner| scanner.boolean();
    Timestamp => |scanner| Timestamp::new(scanner.integer()?);
    Count => |scanner| Count::new(scanner.integer()?.try_into().ok()?);
    Value<'a> => |scanner| scanner.value();
    Map<'a> => |scanner| scanner.map();
    Content<'a> => |scanner| match scanner.peek()? {
        b'"' => scanner.string().map(Content::Text),
        _ => Vec::scan(scanner).map(Content::Parts),
    };
}
