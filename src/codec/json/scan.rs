//! The tuned lane for JSON: text straight to typed values. `None` means declined.

use std::borrow::Cow;

use crate::Event;
use crate::codec::discard;
use crate::event::{
    Content, Count, NonEmpty, Pointer, ReasoningMessageContentEvent, RunAgentInput,
    TextMessageChunkEvent, Timestamp,
};
use crate::value::text::{MemberId, Progress, Scanner, Scratch, Step, Stray};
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

    /// For an event that had `strays` in its `len` bytes, or was sent under a retired type.
    fn accept_loose(
        self,
        event: Event<'a>,
        len: usize,
        strays: &'a [Stray<'a>],
        is_retired: bool,
    ) -> Self::Output;

    fn decline(self, scratch: &mut Scratch) -> Self::Output;
}

#[inline(never)]
pub(super) fn scan_event<'a, T: ScanMembers<'a>, L: Line<'a>>(
    scanner: &mut Scanner<'a, '_>,
    progress: Progress,
    line: L,
    wrap: impl FnOnce(T) -> Event<'a>,
) -> L::Output {
    let Some((found, progress)) = T::guess_members(scanner, progress, 0) else {
        return line.decline(scanner.scratch());
    };
    // The two cases stay apart to the end, so that the usual one never goes through memory.
    if scanner.eat(b'}') {
        deliver(T::assemble(found), scanner, line, wrap)
    } else {
        deliver(
            T::other_members(scanner, found, progress, 0),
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
        Some(event) if line.pass(scanner.offset()) => match scanner.take_strays() {
            [] => line.accept(wrap(event)),
            strays => line.accept_loose(wrap(event), scanner.offset(), strays, false),
        },
        declined => {
            discard(declined);
            line.decline(scanner.scratch())
        }
    }
}

/// The one retired event of which a run has many.
pub(crate) const RETIRED_DELTA: &str = "THINKING_TEXT_MESSAGE_CONTENT";

/// Reads a [`RETIRED_DELTA`] as its successor, whose id the compatibility boundary fills in.
#[inline(never)]
pub(super) fn scan_retired_delta<'a, L: Line<'a>>(
    scanner: &mut Scanner<'a, '_>,
    progress: Progress,
    mut line: L,
) -> L::Output {
    let successor = |chunk: TextMessageChunkEvent<'a>| {
        let mut event = ReasoningMessageContentEvent::new("", chunk.delta?);
        (event.base, event.subagent_run_id) = (chunk.base, chunk.subagent_run_id);
        (chunk.message_id.is_none() && chunk.role.is_none() && chunk.name.is_none())
            .then_some(event)
    };
    // A chunk has its members, and requires no id. What a stray there means differs, though.
    let means_the_same = |stray: &Stray<'_>| matches!(stray.key, "timestamp" | "rawEvent");
    match scan_variant(scanner, progress).and_then(successor) {
        Some(event)
            if scanner.strays().iter().all(means_the_same) && line.pass(scanner.offset()) =>
        {
            line.accept_loose(event.into(), scanner.offset(), scanner.take_strays(), true)
        }
        _ => line.decline(scanner.scratch()),
    }
}

/// Reads a member that came out of the usual order. Out of line, it is compiled once for each type
/// and not once for each member of the protocol. A repeated member is declined.
#[inline(never)]
pub(super) fn scan_into<'a, T: Scan<'a>>(
    scanner: &mut Scanner<'a, '_>,
    member: &mut Option<T>,
) -> Option<()> {
    member.is_none().then_some(())?;
    *member = Some(T::scan(scanner)?);
    Some(())
}

/// The same for an optional member of the object that began at the offset `object`.
#[inline(never)]
pub(super) fn scan_optional<'a, T: Scan<'a>>(
    scanner: &mut Scanner<'a, '_>,
    member: &mut Option<T>,
    id: MemberId,
    key: &'static str,
    object: usize,
) -> Option<()> {
    match scanner.is_at_null() {
        true if member.is_none() => scanner.null(id, key, object),
        false if !scanner.was_null(id, object) => {
            scanner.inside(Step::Key(key), |scanner| scan_into(scanner, member))
        }
        _ => None,
    }
}

/// An object, from after its opening brace. `object` is an offset between that and its members.
pub(super) trait ScanMembers<'a>: Sized {
    /// An `Option` for each member.
    type Found;

    /// Reads the members that come compactly and in the order in which we write them.
    fn guess_members(
        scanner: &mut Scanner<'a, '_>,
        progress: Progress,
        object: usize,
    ) -> Option<(Self::Found, Progress)>;

    /// Reads the rest by name, up to the closing brace.
    fn other_members(
        scanner: &mut Scanner<'a, '_>,
        found: Self::Found,
        progress: Progress,
        object: usize,
    ) -> Option<Self>;

    fn assemble(found: Self::Found) -> Option<Self>;
}

#[inline(never)]
pub(super) fn scan_variant<'a, T: ScanMembers<'a>>(
    scanner: &mut Scanner<'a, '_>,
    progress: Progress,
) -> Option<T> {
    let object = scanner.offset();
    let (found, progress) = T::guess_members(scanner, progress, object)?;
    T::other_members(scanner, found, progress, object)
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
            scanner.inside(Step::Index(elements.len()), |scanner| {
                T::scan(scanner).map(|it| elements.push(it))
            })?;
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
            #[cfg_attr(not(debug_assertions), inline(always))]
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
