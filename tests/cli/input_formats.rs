//! Files as people save them.

use crate::support::*;

/// Forms of the same three events.
pub fn forms() -> Vec<(&'static str, Vec<u8>)> {
    let marked = format!("\u{feff}{}", jsonl().replace('\n', "\r\n"));
    let pretty = jsonl()
        .replace('{', "{\n  ")
        .replace(',', ",\n  ")
        .replace('}', "\n}");
    let lines = jsonl().into_bytes();
    vec![
        ("JSON Lines", jsonl().into()),
        ("SSE", sse().into()),
        ("frames", frames()),
        ("byte-order mark and CRLF", marked.clone().into()),
        ("two byte-order marks", format!("\u{feff}{marked}").into()),
        (
            "SSE with a byte-order mark",
            format!("\u{feff}{}", sse()).into(),
        ),
        ("UTF-16 LE", utf16le(&marked)),
        ("UTF-16 BE", utf16be(&marked)),
        ("SSE in UTF-16", utf16be(&format!("\u{feff}\n{}", sse()))),
        (
            "blank lines",
            format!("\n \t\r\n  {}", jsonl().replace('\n', "\n\n")).into(),
        ),
        ("blank lines before SSE", format!("\n\n{}", sse()).into()),
        ("no final newline", jsonl().trim_end().into()),
        ("SSE without its last blank line", sse().trim_end().into()),
        (
            "SSE that starts with a comment",
            format!(": hello\n\n{}", sse()).into(),
        ),
        (
            "SSE that starts with a field",
            format!("retry: 5\nevent: message\n{}", sse()).into(),
        ),
        ("an array", format!("[{}]", EVENTS.join(",")).into()),
        (
            "an array of runs",
            format!("[[{}],\n [],\n [{}]]", EVENTS[..2].join(","), EVENTS[2]).into(),
        ),
        (
            "arrays of runs by thread",
            format!("[[[{}]], [[{}]]]", EVENTS[0], EVENTS[1..].join(",")).into(),
        ),
        ("pretty-printed objects", pretty.into()),
        ("gzip", gzip(sse())),
        ("gzipped frames", gzip(frames())),
        (
            "gzip members",
            [gzip(&lines[..50]), gzip(""), gzip(&lines[50..])].concat(),
        ),
        ("padded gzip", join(gzip(jsonl()), [0; 9])),
        ("gzip twice", gzip(gzip(jsonl()))),
        ("gzipped UTF-16", gzip(utf16le(&marked))),
    ]
}

#[test]
fn every_form_gives_the_same_events() {
    for (name, form) in forms() {
        println!("{name}");
        assert_eq!(run_on_file(&["encode"], &form).clean(), frames());
        assert_eq!(run(&["decode"], &form).clean(), jsonl().as_bytes());
    }
}

#[test]
fn an_array_of_runs_must_be_whole() {
    let [start, content, _] = EVENTS;
    run(&["encode"], format!("[[{start}],[{content}]")).says(1, &["ends inside a JSON array"]);
    run(&["encode"], format!("[[{start}] [{content}]]")).says(1, &["expected `,` or `]`"]);
    run(&["encode"], format!("[[{start}]]]")).says(1, &["found `]`"]);
    run(&["encode"], "[".repeat(1000)).says(1, &["`--max-depth`"]);
}

#[test]
fn crlf_in_sse_is_read_with_a_warning() {
    assert_eq!(
        run(&["encode"], sse().replace('\n', "\r\n")).says(0, &["CRLF"]),
        frames()
    );
}

#[test]
fn an_empty_input_has_no_events() {
    for form in [
        b"".into(),
        b" \r\n".into(),
        b"[]".into(),
        utf16le("\u{feff}"),
        gzip(""),
    ] {
        assert_eq!(run(&["encode"], form).clean(), b"");
    }
}

#[test]
fn wrappers_survive_many_reads() {
    let text = format!("\u{feff}{}", jsonl().repeat(3000));
    for form in [utf16be(&text), gzip(&text), gzip(utf16le(&text))] {
        assert!(run_on_file(&["encode"], form).clean() == frames().repeat(3000));
    }
}

#[test]
fn a_frame_whose_length_looks_like_utf16_is_a_frame() {
    let delta = "x".repeat(0x0009_0020 - 15);
    let event = format!(r#"{{"type":"TEXT_MESSAGE_CONTENT","messageId":"m","delta":"{delta}"}}"#);
    let frame = run(&["encode"], &event).clean();
    assert_eq!(frame[..4], utf16be("\t "));
    assert!(run(&["decode"], frame).clean() == join(event, "\n"));
}

#[test]
fn invalid_text_is_never_replaced() {
    let (before, after) = EVENTS[1].split_once('é').unwrap();
    let before = format!("{}\n{before}", EVENTS[0]);

    let latin1 = [before.as_bytes(), b"\xe9", after.as_bytes()].concat();
    assert_eq!(
        run(&["encode"], latin1).says(1, &["UTF-8", "line 2"]),
        FRAMES[0]
    );
    for half in [[0x3c, 0xd8], [0x0a, 0xdf]] {
        let lone = [
            utf16le("\u{feff}"),
            utf16le(&before),
            half.into(),
            utf16le(after),
        ]
        .concat();
        assert_eq!(
            run(&["encode"], lone).says(1, &["UTF-16", "surrogate", "line 2"]),
            FRAMES[0]
        );
    }
    let cut = [utf16le("\u{feff}"), utf16le(&jsonl()), "{".into()].concat();
    run(&["encode"], cut).says(1, &["UTF-16", "inside a character"]);
}

#[test]
fn broken_gzip_is_rejected() {
    let whole = gzip(jsonl());
    for length in [2, 9, whole.len() / 2, whole.len() - 1] {
        run(&["encode"], &whole[..length]).says(1, &["gzip", "truncated"]);
    }
    for index in [2, 30, 60, whole.len() - 5, whole.len() - 1] {
        let mut corrupt = whole.clone();
        corrupt[index] ^= 0x55;
        run_on_file(&["encode"], corrupt).says(1, &["gzip"]);
    }
    let appended = run(&["encode"], join(&whole, jsonl()));
    assert_eq!(appended.says(1, &["after event 3", "not gzip"]), frames());
    run(&["encode"], (0..20).fold(whole, |inner, _| gzip(inner))).says(1, &["layers"]);
}

#[test]
fn an_error_in_broken_gzip_keeps_its_own_cure() {
    let whole = gzip(jsonl());
    run_on_file(
        &["encode", "--max-event-size", "10"],
        &whole[..whole.len() - 1],
    )
    .says(1, &["`--max-event-size` changes it", "also, the gzip data"]);
}

#[test]
fn binary_data_saved_as_text_is_named() {
    let as_text = |bytes: &[u8]| String::from_utf8_lossy(bytes).replace('\n', "\r\n");
    let marked = |bytes: &[u8]| format!("\u{feff}{}", as_text(bytes));
    for form in [
        utf16le(&marked(&frames())),
        utf16le(&marked(&gzip(frames()))),
        marked(&frames()).into(),
        as_text(&frames()).into(),
        as_text(&gzip(frames())).into(),
    ] {
        run(&["decode"], &form).says(1, &["PowerShell", "-o FILE"]);
    }
    run(&["decode", "--from", "frames"], utf16le(&marked(&frames()))).says(1, &["PowerShell"]);
}

#[test]
fn utf32_and_utf16_without_a_mark_are_named() {
    let utf32 = |text: &str, bytes: fn(u32) -> [u8; 4]| {
        Vec::from_iter(text.chars().flat_map(|c| bytes(c.into())))
    };
    for text in [jsonl(), sse()] {
        let marked = format!("\u{feff}{text}");
        for form in [
            utf16le(&text),
            utf16be(&text),
            utf32(&text, u32::to_le_bytes),
            utf32(&text, u32::to_be_bytes),
            utf32(&marked, u32::to_le_bytes),
            utf32(&marked, u32::to_be_bytes),
        ] {
            let words = [
                "UTF-32",
                "UTF-16 with no byte-order mark",
                "save it as UTF-8",
            ];
            assert_eq!(run(&["encode"], form).says(1, &words), b"");
        }
    }
}

#[test]
fn other_forms_are_named() {
    for (form, cause) in [
        (b"\n<!DOCTYPE html><html>".to_vec(), "HTML"),
        (b"PK\x03\x04\x14\0".into(), "zip"),
        (b"\x28\xb5\x2f\xfd\x04".into(), "zstd"),
        (format!("```json\n{}```", jsonl()).into(), "Markdown"),
        (format!("  {}", sse()).into(), "indented"),
        (b"AAAABwoFCgASAW0=".into(), "Base64"),
        (hex::encode(frames()).into(), "hex"),
        (FRAMES[2][4..].into(), "length"),
        (FRAMES[0][4..].into(), "length"),
        (b"Internal Server Error".into(), "`Internal Server Error`"),
    ] {
        assert_eq!(run(&["encode"], form).says(1, &[cause]), b"");
    }
}

#[test]
fn an_event_without_its_length_is_named_and_can_be_read() {
    let start = |id: usize| {
        format!(
            r#"{{"type":"TEXT_MESSAGE_START","messageId":"{}"}}"#,
            "m".repeat(id)
        )
    };
    let snapshot = |size: usize| {
        format!(
            r#"{{"type":"STATE_SNAPSHOT","snapshot":"{}"}}"#,
            "x".repeat(size)
        )
    };
    let call = r#"{"type":"TOOL_CALL_START","toolCallId":"c","toolCallName":"n"}"#;
    let chunk = r#"{"type":"TEXT_MESSAGE_CHUNK"}"#;
    // Read as text, these start with `\n:`, `\n{`, `:\n\n`, `:`, `"` and no character.
    for event in [
        start(54),
        start(119),
        snapshot(2),
        snapshot(300_000),
        call.into(),
        chunk.into(),
    ] {
        let frame = run(&["encode"], &event).clean();
        let bare = &frame[4..];
        run(&["decode"], bare).says(1, &["no length prefix", "`--from event`"]);
        assert!(run(&["encode", "--from", "event"], bare).clean() == frame);
    }
    let (bare, from) = (
        &FRAMES[2][4..],
        ["decode", "--from", "event", "--max-event-size"],
    );
    run(&[&from[..], &["8"]].concat(), bare).says(1, &["`--max-event-size`"]);
    run(&from[..3], "").says(1, &["event 1"]);
}

#[test]
fn a_colon_starts_sse_only_if_text_follows() {
    run(&["decode"], b":\x06\x12\0\x0a\x02\x08\x06").says(1, &["3a 06 12 00"]);
    for start in [
        ":\n\n",
        ":é\t\x1b[0m\n",
        ":\nid:\x01\n",
        ": a longer comment \0\x08\n",
    ] {
        assert_eq!(run(&["encode"], join(start, sse())).clean(), frames());
    }
    let forced = run(&["encode", "--from", "sse"], join(":\x01\n", sse()));
    assert_eq!(forced.clean(), frames());
}
