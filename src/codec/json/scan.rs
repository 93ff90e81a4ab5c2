//! The tuned lane for JSON: text straight to typed values. `None` means declined.

use std::borrow::Cow;

use crate::Event;
use crate::codec::discard;
use crate::event::{Content, Count, NonEmpty, Pointer, RunAgentInput, Timestamp};
use crate::value::text::{Progress, Scanner, Scratch};
use crate::value::{Map, Value};

pub(crate) trait Scan<'a>: Sized {
    fn scan(scanner: &mut Scanner<'a, '_>) -> Option<Self>;
}

/// Makes a reader's result of the event at the start of a line, so that the event is built in
/// place and never moved.
pub(in crate::codec) trait Line<'a> {
    type Output;

    /// Passes the line, if it ends after `len` bytes of JSON.
    fn pass(&mut self, len: usize) -> bool;

    fn accept(self, event: Event<'a>) -> Self::Output;

    fn decline(self, scratch: &mut Scratch) -> Self::Output;
}

#[inline(never)]
pub(super) fn scan_event<'a, T: ScanMembers<'a>, L: Line<'a>>(
    scanner: &mut Scanner<'a, '_>,
    progress: Progress,
    line: L,
    wrap: impl FnOnce(T) -> Event<'a>,
) -> L::Output {
    let Some((found, progress)) = T::guess_members(scanner, progress) else {
        return line.decline(scanner.scratch());
    };
    // The two cases stay apart to the end, so that the usual one never goes through memory.
    if scanner.eat(b'}') {
        deliver(T::assemble(found), scanner, line, wrap)
    } else {
        deliver(
            T::other_members(scanner, found, progress),
            scanner,
            line,
            wrap,
        )
    }
}

#[inline(always)]
fn deliver<'a, T, L: Line<'a>>(
    event: Option<T>,
    scanner: &mut Scanner<'a, '_>,
    mut line: L,
    wrap: impl FnOnce(T) -> Event<'a>,
) -> L::Output {
    match event {
        Some(event) if line.pass(scanner.offset()) => line.accept(wrap(event)),
        declined => {
            discard(declined);
            line.decline(scanner.scratch())
        }
    }
}

/// Reads a member that came out of the usual order. Out of line, it is compiled once for each type
/// and not once for each member of the protocol.
#[inline(never)]
pub(super) fn scan_into<'a, T: Scan<'a>>(
    scanner: &mut Scanner<'a, '_>,
    member: &mut Option<T>,
) -> Option<()> {
    *member = Some(T::scan(scanner)?);
    Some(())
}

/// An object, from after its opening brace.
pub(super) trait ScanMembers<'a>: Sized {
    /// An `Option` for each member.
    type Found;

    /// Reads the members that come compactly and in the order in which we write them.
    fn guess_members(
        scanner: &mut Scanner<'a, '_>,
        progress: Progress,
    ) -> Option<(Self::Found, Progress)>;

    /// Reads the rest by name, up to the closing brace.
    fn other_members(
        scanner: &mut Scanner<'a, '_>,
        found: Self::Found,
        progress: Progress,
    ) -> Option<Self>;

    fn assemble(found: Self::Found) -> Option<Self>;
}

#[inline(never)]
pub(super) fn scan_variant<'a, T: ScanMembers<'a>>(
    scanner: &mut Scanner<'a, '_>,
    progress: Progress,
) -> Option<T> {
    let (found, progress) = T::guess_members(scanner, progress)?;
    T::other_members(scanner, found, progress)
}

impl<'a, T: ScanMembers<'a>> Scan<'a> for T {
    fn scan(scanner: &mut Scanner<'a, '_>) -> Option<Self> {
        scanner.expect(b'{')?;
        scan_variant(scanner, Progress::Nothing)
    }
}

impl<'a> Scan<'a> for Box<RunAgentInput<'a>> {
    fn scan(scanner: &mut Scanner<'a, '_>) -> Option<Self> {
        Scan::scan(scanner).map(Box::new)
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
            #[inline(always)]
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
