//! Readers of SSE and writers of frames, each with one fault.

use serde_json::{Value, json};

use super::adapter::with_only;
use super::{assert_blames, report};

fn list(hex: &Value) -> Vec<Vec<u8>> {
    let items = hex.as_array().unwrap().iter();
    items
        .map(|it| hex::decode(it.as_str().unwrap()).unwrap())
        .collect()
}

/// A reader as the HTML standard describes it, but for the fault that is named.
fn read_sse(chunks: &[Vec<u8>], fault: &str) -> Vec<String> {
    let decode = |bytes: &Vec<u8>| match fault {
        "latin-1" => bytes.iter().copied().map(char::from).collect(),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    };
    let text: String = match fault {
        "decodes chunks" => chunks.iter().map(decode).collect(),
        "no buffer" => chunks.iter().map(|it| decode(it) + "\n").collect(),
        _ => decode(&chunks.concat()),
    };
    let text = match fault {
        "keeps the mark" => &text,
        _ => text.strip_prefix('\u{feff}').unwrap_or(&text),
    };
    let is_end = |c| c == '\n' || fault == "splitlines" && "\u{2028}\u{85}\u{b}\u{c}".contains(c);
    let mut lines: Vec<_> = text.split(is_end).collect();
    match fault {
        "flushes" => lines.push(""),
        _ => drop(lines.pop()),
    }
    let (mut events, mut data, mut name) = (Vec::new(), Vec::new(), "message");
    for line in lines {
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        let value = match fault {
            "keeps the space" => value,
            "trims" => value.trim(),
            "skips a character" => value.get(1..).unwrap_or_default(),
            _ => value.strip_prefix(' ').unwrap_or(value),
        };
        match field {
            _ if fault == "64 KiB" && line.len() > 65_536 => break,
            "data" if fault == "a line an event" => events.push(value.into()),
            "data" => data.push(value),
            "event" if fault == "only messages" => name = value,
            "" if fault == "comments end events" && !data.is_empty() => {
                events.push(std::mem::take(&mut data).join("\n"));
            }
            _ if line.is_empty() => {
                let is_event = !data.is_empty() || fault == "empty events";
                let joined =
                    std::mem::take(&mut data).join(if fault == "abuts" { "" } else { "\n" });
                if std::mem::replace(&mut name, "message") == "message" && is_event {
                    events.push(joined);
                }
            }
            _ if fault == "any prefix" && field.starts_with("data") => data.push(value),
            _ => {}
        }
    }
    events
}

const SSE: [&str; 3] = ["--json", "--filter", "sse/"];

#[test]
fn a_sound_sse_reader_passes_whether_or_not_it_parses_the_data() {
    for parses in [false, true] {
        let run = with_only(
            "split-sse",
            &[&SSE[..], &["--strict"]].concat(),
            |request| {
                let mut events = read_sse(&list(&request["chunks"]), "");
                for data in events.iter_mut().filter(|_| parses) {
                    *data = format!("{:#}", serde_json::from_str::<Value>(data).unwrap());
                }
                json!({ "events": events })
            },
        );
        assert!(report(run, 0)["totals"]["identical"].as_u64() > Some(40));
    }
}

#[test]
fn each_fault_of_an_sse_reader_is_named() {
    for (fault, case, cause) in [
        ("splitlines", "line-separator", "U+2028"),
        (
            "decodes chunks",
            "divided-in-a-character",
            "each chunk by itself",
        ),
        ("latin-1", "divided-in-a-character", "Latin-1"),
        ("no buffer", "divided-in-a-character", "the end of a chunk"),
        ("keeps the mark", "byte-order-mark", "byte order mark"),
        ("flushes", "ends-after-a-data-line", "cut off"),
        ("keeps the space", "one-event", "was kept"),
        ("trims", "outer-spaces", "trims"),
        ("skips a character", "no-space", "optional"),
        ("64 KiB", "large-event", "limit"),
        ("a line an event", "two-data-lines", "several `data` lines"),
        ("abuts", "two-data-lines", "not joined with a line feed"),
        ("only messages", "event-field", "must be ignored"),
        (
            "comments end events",
            "comment-between-data-lines",
            "a comment between",
        ),
        ("empty events", "comment-alone", "no data"),
        ("any prefix", "longer-name", "whole name"),
    ] {
        let id = format!("sse/{case}:split-sse");
        let run = with_only(
            "split-sse",
            &["--json", "--filter", &id],
            |request| json!({ "events": read_sse(&list(&request["chunks"]), fault) }),
        );
        assert_blames(&report(run, 1), &id, cause);
    }
}

#[test]
fn each_fault_of_a_frame_writer_is_named() {
    type Writer = fn(&[u8]) -> Vec<u8>;
    fn after(length: usize, message: &[u8]) -> Vec<u8> {
        [&(length as u32).to_be_bytes(), message].concat()
    }
    let run = |write: Writer| {
        with_only("frame", &["--json", "--filter", "writing/"], |request| {
            let frames = list(&request["hex"]).into_iter().flat_map(|it| write(&it));
            json!({ "hex": hex::encode(frames.collect::<Vec<_>>()) })
        })
    };
    assert_eq!(
        report(run(|it| after(it.len(), it)), 0)["totals"]["identical"],
        10
    );

    #[rustfmt::skip]
    let faults: [(&str, &str, Writer); 10] = [
        ("one-event", "little-endian", |it| [&(it.len() as u32).to_le_bytes(), it].concat()),
        ("one-event", "varint", |it| [&[it.len() as u8], it].concat()),
        ("one-event", "its own four bytes", |it| after(it.len() + 4, it)),
        ("one-event", "two bytes", |it| [&(it.len() as u16).to_be_bytes(), it].concat()),
        ("one-event", "as text", |it| [format!("{}\n", it.len()).as_bytes(), it].concat()),
        ("one-event", "separator", |it| [after(it.len(), it), b"\n".into()].concat()),
        ("several-events", "separator", |it| [after(it.len(), it), b"\n\n".into()].concat()),
        ("not-ascii", "characters", |it| after(String::from_utf8_lossy(it).chars().count(), it)),
        ("length-over-one-byte", "from 256 on", |it| after(it.len() & 0xff, it)),
        ("length-over-two-bytes", "from 65,536 on", |it| after(it.len() & 0xffff, it)),
    ];
    for (case, cause, write) in faults {
        assert_blames(
            &report(run(write), 1),
            &format!("writing/{case}:frame"),
            cause,
        );
    }
}

#[test]
fn a_reader_that_fails_only_on_a_trace_gets_a_cause() {
    let id = "traces/langgraph-interrupt:split";
    let run = with_only("split", &["--json", "--filter", id], |request| match &list(
        &request["chunks"],
    )[..]
    {
        [frame] => json!({ "frames": [hex::encode(&frame[4..])] }),
        _ => json!({ "refused": "no" }),
    });
    assert_blames(&report(run, 1), id, "chunks end inside frames");
}
