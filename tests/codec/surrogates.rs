//! A character that a JavaScript producer cut between two deltas is joined within its own item.

use agui_wire::codec::{Document, Format, Item, Reader};
use agui_wire::{Diagnostics, Limits, WarningKind};

use crate::support::stream::{read, read_pieces};

/// The most events that a reader holds back.
const HELD: usize = 256;

/// JSON Lines from `TYPE member=value … delta; …`, where `<` and `>` are the halves of 😀.
fn lines(script: &str) -> String {
    let line = |event: &str| {
        let mut words = event.split_whitespace();
        let kind = words.next().unwrap();
        let members = words.map(|word| {
            let (name, value) = word.split_once('=').unwrap_or(("delta", word));
            format!(r#","{name}":"{value}""#)
        });
        format!("{{\"type\":\"{kind}\"{}}}\n", String::from_iter(members))
    };
    let script = script
        .replace("TEXT", "TEXT_MESSAGE")
        .replace("id=", "messageId=")
        .replace("owner=", "subagentRunId=");
    let text = String::from_iter(script.split(';').map(line));
    text.replace('<', r"\ud83d").replace('>', r"\ude00")
}

/// Asserts the deltas, with `|` after each, and that every half that was lost is warned of.
#[track_caller]
fn assert_deltas(script: &str, expected: &str) {
    let text = lines(script);
    let transcript = read(Format::Json, text.as_bytes());
    let each_line = text.split_inclusive('\n').map(str::as_bytes);
    assert_eq!(
        read_pieces(Format::Json, Limits::default(), each_line),
        transcript
    );
    let deltas = transcript.items.iter().filter_map(|item| {
        let json = match item {
            Item::Event(event) => event.to_open(),
            Item::Open(json) => json.clone(),
            other => panic!("{other:?}"),
        };
        Some(format!("{}|", json.get("delta")?.as_str()?))
    });
    let deltas = String::from_iter(deltas).replace('\u{fffd}', "?");
    assert_eq!(deltas, expected);
    let warnings = transcript.warnings.iter();
    let halves = warnings.filter(|warning| *warning.kind() == WarningKind::LoneSurrogate);
    assert_eq!(
        halves.map(|warning| warning.count()).sum::<u64>(),
        expected.split('|').filter(|it| it.contains('?')).count() as u64
    );
}

/// How many events a reader gives while more may come.
fn released(script: &str, limits: Limits) -> usize {
    let mut reader = Reader::new(Format::Json, limits);
    reader.push(lines(script).as_bytes());
    let mut count = 0;
    while reader.read(&mut Diagnostics::new()).unwrap().is_some() {
        count += 1;
    }
    count
}

#[test]
fn halves_meet_across_the_deltas_of_other_items() {
    assert_deltas(
        "TEXT_CONTENT id=1 a<; TEXT_CONTENT id=2 b<; TEXT_CONTENT id=3 c; TEXT_CONTENT id=1 delta=;
         TEXT_CONTENT id=1 >d<; TEXT_CONTENT id=2 >e; TEXT_CONTENT id=1 >",
        "a|b|c||😀d|😀e|😀|",
    );
}

#[test]
fn a_half_is_not_joined_to_another_item_or_across_text() {
    for (second, expected) in [
        ("TEXT_CONTENT id=2 >b", "a?|?b|"),
        ("REASONING_MESSAGE_CONTENT id=1 >b", "a?|?b|"),
        ("TEXT_CONTENT id=1 b; TEXT_CONTENT id=1 >", "a?|b|?|"),
        ("TEXT_END id=1; TEXT_CONTENT id=1 >b", "a?|?b|"),
        ("RUN_ERROR message=e; TEXT_CONTENT id=1 >b", "a?|?b|"),
        ("TEXT_END id=2; TEXT_CONTENT id=1 >b", "a|😀b|"),
        ("REASONING_END id=1; TEXT_CONTENT id=1 >b", "a|😀b|"),
        ("TEXT_CONTENT id=1 >b>", "a|😀b?|"),
    ] {
        assert_deltas(&format!("TEXT_CONTENT id=1 a<; {second}"), expected);
    }
}

#[test]
fn a_chunk_with_no_id_continues_its_owners_item() {
    for (second, expected) in [
        ("TEXT_CHUNK owner=s >b", "a|😀b|"),
        ("TEXT_CHUNK >b", "a|😀b|"),
        ("TEXT_CHUNK b; TEXT_CHUNK owner=s >", "a|b|😀|"),
        ("TEXT_CHUNK owner=z >b", "a?|?b|"),
        ("TEXT_CHUNK id=2 >b", "a?|?b|"),
        ("TOOL_CALL_CHUNK >b", "a?|?b|"),
    ] {
        assert_deltas(&format!("TEXT_CHUNK id=1 owner=s a<; {second}"), expected);
    }
}

#[test]
fn events_wait_behind_a_half_only_up_to_a_number_and_a_size() {
    let behind_a_half =
        |count| "TEXT_CONTENT id=1 a<".to_owned() + &"; TEXT_CONTENT id=2 bbbbbbb".repeat(count);
    assert_eq!(released(&behind_a_half(HELD - 1), Limits::default()), 0);
    assert_eq!(released(&behind_a_half(HELD), Limits::default()), HELD + 1);

    let three_events = lines(&behind_a_half(2)).len() - "\n".len() * 3;
    let limits = Limits::default().with_max_event_size(three_events);
    assert_eq!(released(&behind_a_half(2), limits), 0);
    assert_eq!(released(&behind_a_half(3), limits), 4);
    // What was released no longer counts.
    let script = [behind_a_half(3), behind_a_half(2)].join(";");
    assert_eq!(released(&script, limits), 4);
}
