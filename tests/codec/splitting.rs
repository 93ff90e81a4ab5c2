//! Where each event of a text stream begins and ends, and what is said of text that is no event.

use agui_wire::codec::{Format, Reader};
use agui_wire::{Diagnostics, Error, Limits, WarningKind};

use crate::support::stream::{Transcript, read, read_pieces};

const EVENT: &str = r#"{"type":"STEP_STARTED","stepName":"s"}"#;

/// Reads `text`, with `$` for an event, and asserts that single bytes give the same.
#[track_caller]
fn transcript(format: Format, text: &str) -> Transcript {
    let input = text.replace('$', EVENT).into_bytes();
    let whole = read(format, &input);
    let bytes = read_pieces(format, Limits::default(), input.chunks(1));
    assert_eq!(whole, bytes);
    whole
}

#[track_caller]
fn lines_of_events(format: Format, text: &str) -> Vec<u64> {
    let transcript = transcript(format, text);
    assert_eq!(transcript.error, None);
    let numbers = transcript.positions.iter().map(|at| at.event().unwrap());
    assert!(numbers.eq(1..=transcript.items.len() as u64));
    Vec::from_iter(transcript.positions.iter().map(|at| at.line().unwrap()))
}

/// The first error or event that `text` gives while more may come.
fn first_of(format: Format, text: &str) -> Result<bool, Error> {
    let mut reader = Reader::new(format, Limits::default());
    reader.push(text.replace('$', EVENT).as_bytes());
    Ok(reader.read(&mut Diagnostics::new())?.is_some())
}

#[test]
fn json_events_are_found_in_every_layout() {
    let pretty = "{\n \"type\": \"RAW\",\n \"event\": [\"\\\\\", {\"}\": \"\\\"\\n]\"}]\n}";
    for (text, lines) in [
        ("$\n$\n\n$".to_owned(), &[1, 2, 4][..]),
        ("$ $\t$\r\n\u{feff}$".into(), &[1, 1, 1, 2]),
        ("[]\n[\n$,\n\n$\n]\n[$]$".into(), &[3, 5, 7, 7]),
        (format!("{pretty}\n{pretty}\n$\n$\n"), &[1, 5, 9, 10]),
        ("$\n[DONE]\n[$]".into(), &[1, 2, 3]),
    ] {
        assert_eq!(lines_of_events(Format::Json, &text), lines, "{text}");
    }
}

#[test]
fn sse_events_are_found_among_other_lines() {
    for (text, lines) in [
        ("data: $\n\ndata: $\n\n\ndata:$\n\n", &[1, 3, 6][..]),
        (": a\nid: 1\ndata: $\nevent: e\n\ndata: $\n\n", &[3, 6]),
        ("data\ndata: $\n: a\ndata:\n\ndata: $\n\n", &[1, 6]),
        ("data: $\r\n\r\ndata: $\r\rdata: $\n\n", &[1, 3, 5]),
        ("database: 1\ndata: $\n\n\u{feff}data: $\n\n", &[2, 4]),
    ] {
        assert_eq!(lines_of_events(Format::Sse, text), lines, "{text}");
    }
}

#[test]
fn an_sse_line_that_looks_like_an_event_is_warned_of_at_its_line() {
    for line in ["$", " data: $", "Data: $", "DATA: $"] {
        let text = format!("data: $\n\ndata: $\nid: 1\n{line}\n\n");
        let warnings = transcript(Format::Sse, &text).warnings;
        let warnings = warnings.iter().map(|it| (it.kind(), it.position().line()));
        assert!(
            warnings.eq([(&WarningKind::IgnoredLine, Some(5))]),
            "{line}"
        );
    }
}

#[test]
fn a_stray_character_between_json_events_is_named_with_its_cure() {
    for (text, words) in [
        ("$\n,$", "expected an event, found `,`; JSON Lines has no"),
        ("[$,\n]", "expected an event, found `]`; JSON allows no"),
        ("[$\n$]", "expected `,` or `]` after an event, found `{`"),
        ("$\n}", "expected an event, found `}`"),
    ] {
        let error = transcript(Format::Json, text).error.unwrap();
        assert!(error.to_string().contains(words), "{error}");
        assert_eq!(error.position().line(), Some(2), "{error}");
    }
}

#[test]
fn a_complete_event_waits_for_nothing_more() {
    for text in ["$", "$ ", "[$", "{\n\"type\":\"X\"}"] {
        assert_eq!(first_of(Format::Json, text), Ok(true), "{text}");
    }
    assert_eq!(first_of(Format::Sse, "data: $\r\r"), Ok(true));
    assert_eq!(first_of(Format::Sse, "data: $\n"), Ok(false));
}

#[test]
fn plainly_broken_json_is_refused_before_the_input_ends() {
    let too_deep = format!("{{\"a\":{}\n", "[".repeat(200));
    for text in [
        "{\"a\":\"b\n",
        "{\"a\":1\n{",
        "{\"a\":[]\n\"",
        "{\"a\":\"b\"\n[",
        "nonsense\n",
        "\"text\"",
        &too_deep,
    ] {
        assert!(first_of(Format::Json, text) != Ok(false), "{text}");
    }
    for text in ["{\"a\":\n\"b\\", "{\"a\":1,\n\"", "{\"a\":[\n{}", "[DON"] {
        assert_eq!(first_of(Format::Json, text), Ok(false), "{text}");
    }
}

#[test]
fn a_missing_bracket_is_named_before_the_limit_that_it_leads_to() {
    let limits = Limits::default().with_max_event_size(100);
    let input = format!("{{\"a\":[1,,{}", "1,".repeat(100));
    let error = read_pieces(Format::Json, limits, [input.as_bytes()]).error;
    let error = error.unwrap().to_string();
    assert!(error.contains("found `,`"), "{error}");
}
