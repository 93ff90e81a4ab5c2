//! The mistakes of readers of server-sent events.

use super::difference::{Blame, Difference, ROOM, contrast};
use super::scalars::is_latin_1;
use crate::adapter::{Implementation, Reply, Request};
use crate::escape::quote;
use crate::parity::corpus::{ODD_SPACING, sse_data};
use crate::screen::count;

/// Compares the data of each event. It has a cause only if the data itself shows one.
pub fn events(expected: &[String], actual: &[String]) -> Option<Difference> {
    let is_alike = |index: &usize| match (expected.get(*index), actual.get(*index)) {
        (Some(ours), Some(theirs)) => ours == theirs || is_rewritten(ours, theirs),
        _ => false,
    };
    let index = (0..expected.len().max(actual.len())).find(|index| !is_alike(index))?;
    let (ours, theirs) = (expected.get(index), actual.get(index));
    let show = |data: Option<&String>| data.map_or("nothing".into(), |data| quote(data, ROOM));
    let texts = match ours.zip(theirs) {
        Some((ours, theirs)) => contrast(ours, theirs),
        None => (show(ours), show(theirs)),
    };
    let mut path = format!("event {}", index + 1);
    if expected.len() != actual.len() {
        path += &format!(
            " (it found {}, not {})",
            count(actual.len(), "event"),
            expected.len()
        );
    }
    Some(Difference {
        path,
        expected: texts.0,
        actual: texts.1,
        cause: theirs
            .and_then(|theirs| of_data(ours.map_or("", |it| it), theirs))
            .map(String::from),
        ..Difference::default()
    })
}

/// An SDK that splits and parses in one step can only give its events as JSON of its own making.
fn is_rewritten(ours: &str, theirs: &str) -> bool {
    !theirs.contains(ODD_SPACING)
        && super::json(Some(ours), theirs).is_none_or(|it| it.is_tolerated)
}

fn of_data(ours: &str, theirs: &str) -> Option<&'static str> {
    let is_joined_with = |text| ours.contains('\n') && ours.replace('\n', text) == theirs;
    Some(match theirs {
        "" => "an event was made of a block with no data, such as a comment or a blank line",
        _ if theirs.strip_prefix(' ') == Some(ours) => {
            "the space after `data:` was kept; it is not data"
        }
        _ if theirs.strip_suffix('\n') == Some(ours) => {
            "the line feed after the last `data` line was kept"
        }
        _ if theirs
            .strip_prefix("data:")
            .is_some_and(|rest| rest.trim() == ours) =>
        {
            "the field's name was kept"
        }
        _ if ["", " ", "\r\n"].into_iter().any(is_joined_with) => {
            "`data` lines were not joined with a line feed"
        }
        _ if ours.split(':').next() == Some(theirs) => "the data was cut at its first colon",
        _ if is_latin_1(ours, theirs) => "the stream was read as Latin-1; it is always UTF-8",
        _ => return None,
    })
}

/// Finds a more basic mistake than the one that the case is there for, by asking simpler questions.
pub fn misread_stream(
    chunks: &[Vec<u8>],
    expected: &[String],
    implementation: &mut dyn Implementation,
) -> Option<Blame> {
    let mut reads = |chunks: Vec<Vec<u8>>, expected: &[String]| {
        let reply = implementation.ask(&Request::SplitSse(chunks));
        matches!(reply, Reply::Events(actual) if events(expected, &actual).is_none())
    };
    let stream = |data: &[String]| {
        data.iter()
            .map(|it| format!("data: {it}\n\n"))
            .collect::<String>()
            .into_bytes()
    };
    let (plain, foreign) = (["a", "b"].map(sse_data), [sse_data("é潮")]);
    let halves = |bytes: Vec<u8>| bytes.chunks(bytes.len() / 2 + 1).map(Vec::from).collect();
    let is_foreign = !expected.iter().all(|data| data.is_ascii());
    Some(Blame::new(match chunks {
        _ if reads(vec![stream(&plain)], &plain[..1]) && reads(vec![stream(&plain[..1])], &[]) => {
            "it holds each event back until the next one comes, and so loses the last"
        }
        _ if !reads(vec![stream(&plain[..1])], &plain[..1]) => {
            "it cannot read one plain event in one chunk"
        }
        _ if expected.len() > 1 && !reads(vec![stream(&plain)], &plain) => {
            "it does not read every event of a chunk"
        }
        _ if is_foreign && !reads(vec![stream(&foreign)], &foreign) => {
            "it does not read the stream as UTF-8"
        }
        [_, _, ..] if !reads(halves(stream(&plain[..1])), &plain[..1]) => {
            "it takes the end of a chunk for the end of a line or an event; keep the rest for the next chunk"
        }
        _ => return None,
    }))
}
