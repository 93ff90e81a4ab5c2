//! Cases for readers and writers of streams. Each tries one thing, so that it can name a mistake.

use agui_wire::Event;

use super::case::{Body, Case, framed};

/// No JSON writer puts a space before a comma, so data that has this was passed on as it came.
pub const ODD_SPACING: &str = "\" ,";

const WHOLE: usize = usize::MAX;

/// Where a stream of server-sent events stops.
#[derive(Clone, Copy, PartialEq)]
enum End {
    AfterAnEvent,
    InAnEvent,
}

/// The data of an event with this JSON text as its delta.
pub fn sse_data(delta: &str) -> String {
    format!(r#"{{"type":"TEXT_MESSAGE_CONTENT" ,"messageId":"m" ,"delta":"{delta}"}}"#)
}

/// One case for each way that a stream of frames can be divided or cut.
pub fn framing() -> Vec<Case> {
    const DIVIDED: &str = "a frame that is divided between chunks must wait for its rest";
    const CUT: &str = "it takes a stream that ends inside a frame for a complete one";
    let case = |name: &str, messages: &[Vec<u8>], chunk_size: usize, cut: usize, why: &str| {
        let stream = framed(messages);
        Case {
            name: format!("framing/{name}"),
            body: Body::Split {
                chunks: divide(&stream[..stream.len() - cut], chunk_size),
                frames: (cut == 0).then(|| messages.into()),
                why: Some(why.into()),
            },
        }
    };
    let small = [1, 2, 3].map(message);
    let (first, last) = (framed(&small[..1]).len(), small[2].len());
    vec![
        case("empty", &[], WHOLE, 0, "a body may have no frames"),
        case(
            "one-frame",
            &small[..1],
            WHOLE,
            0,
            "it cannot read one whole frame",
        ),
        case(
            "many-in-one-chunk",
            &small,
            WHOLE,
            0,
            "it does not read every frame of a chunk",
        ),
        case("byte-by-byte", &small, 1, 0, DIVIDED),
        case(
            "divided-in-a-length",
            &small,
            first + 2,
            0,
            "a length too may be divided between chunks",
        ),
        case("divided-after-a-length", &small, first + 4, 0, DIVIDED),
        case(
            "length-with-high-bit",
            &[message(180)],
            WHOLE,
            0,
            "it takes a byte of the length as signed",
        ),
        case(
            "length-over-one-byte",
            &[message(300), message(1)],
            64,
            0,
            "it misreads a length over 255, or a frame in many chunks",
        ),
        case(
            "length-over-two-bytes",
            &[message(70_000)],
            16_384,
            0,
            "it misreads a length over 65,535, or a frame in many chunks",
        ),
        case("ends-in-a-length", &small, WHOLE, last + 2, CUT),
        case("ends-after-a-length", &small, WHOLE, last, CUT),
        case("ends-in-a-message", &small, WHOLE, 1, CUT),
    ]
}

/// Cases for a writer of frames.
pub fn writing() -> impl Iterator<Item = Case> {
    let text = |text: &str| Event::text_message_content("m", text).encode_to_vec();
    let lists = [
        ("one-event", vec![message(1)]),
        ("several-events", [1, 2, 3].map(message).into()),
        ("same-event-twice", vec![message(1); 2]),
        ("no-events", Vec::new()),
        ("not-ascii", vec![text("é潮🌊")]),
        ("line-ends-and-nul", vec![text("\r\n\0\n")]),
        ("length-with-high-bit", vec![message(180)]),
        ("length-over-one-byte", vec![message(300)]),
        ("length-over-two-bytes", vec![message(70_000)]),
        ("short-after-long", vec![message(100), message(1)]),
    ];
    lists.into_iter().map(|(name, messages)| Case {
        name: format!("writing/{name}"),
        body: Body::Frame { messages },
    })
}

/// In a stream, `A` and `B` stand for the data of two plain events, and `X` for the case's own.
/// Line ends other than LF have no case, since a consumer need not take them.
pub fn sse() -> Vec<Case> {
    const DIVIDED: &str = "what is divided between chunks must wait for its rest";
    const IN_A_CHARACTER: &str = "it decodes each chunk by itself, which breaks a UTF-8 character that is divided between two";
    const SEPARATOR: &str = "it ends lines at U+2028, U+0085, VT, FF or the like, as Python's `splitlines` does; only LF and CR end one";
    const JOINED: &str = "several `data` lines are one event, joined with line feeds";
    const COMMENT: &str = "a line that starts with a colon is a comment, and changes nothing";
    const FIELD: &str =
        "`event`, `id`, `retry` and unknown fields must be ignored, and the event's data kept";
    const NAME: &str = "only the field whose whole name is `data` holds data";
    const BLANK: &str = "a blank line with no data before it is no event";
    const MARK: &str = "one byte order mark at the start of the stream is skipped";
    const LARGE: &str = "its buffer has a limit on a line or an event, such as 64 KiB";
    const CUT: &str =
        "it delivers an event that the stream's end has cut off before its blank line";

    let (a, b) = (sse_data("a"), sse_data("b"));
    let ending = |end, name: &str, stream: &str, own: &str, events: &str, chunk_size, why: &str| {
        let fill = |c: char| match c {
            'A' => a.clone(),
            'B' => b.clone(),
            'X' => own.to_owned(),
            other => other.into(),
        };
        let stream: String = stream.chars().map(fill).collect();
        Case {
            name: format!("sse/{name}"),
            body: Body::Sse {
                chunks: divide(stream.as_bytes(), chunk_size),
                events: events.chars().map(fill).collect(),
                is_cut: end == End::InAnEvent,
                why: Some(why.into()),
            },
        }
    };
    let case = |name, stream: &str, own: &str, events: &str, size, why| {
        ending(End::AfterAnEvent, name, stream, own, events, size, why)
    };
    let plain = |name, stream: &str, events: &str, why| case(name, stream, "", events, WHOLE, why);
    let divided = |name, stream, events, size, why| case(name, stream, "", events, size, why);
    let delta =
        |name, delta: &str, size, why| case(name, "data: X\n\n", &sse_data(delta), "X", size, why);
    // An event in two lines, with `between` them, and what that adds to the data.
    let (head, tail) = a.split_at(a.find("\"messageId").expect("it has one"));
    let lines = |name, between: &str, added: &str, size, why| {
        let stream = format!("data: {head}\n{between}data: {tail}\n\n");
        let mut case = case(name, "X", &stream, "", size, why);
        if let Body::Sse { events, .. } = &mut case.body {
            events.push(format!("{head}\n{added}{tail}"));
        }
        case
    };
    let cut = |name, stream| ending(End::InAnEvent, name, stream, head, "A", WHOLE, CUT);
    let (two, line) = ("data: A\n\ndata: B\n\n", "data: \n".len() + a.len());
    let ahead_of_delta = "data: ".len() + a.len() - "a\"}".len();
    vec![
        plain(
            "one-event",
            "data: A\n\n",
            "A",
            "it cannot read one plain event",
        ),
        plain("empty", "", "", "a body may have no events"),
        plain(
            "many-in-one-chunk",
            &two.repeat(100),
            &"AB".repeat(100),
            "it does not read every event of a chunk",
        ),
        plain(
            "same-event-twice",
            "data: A\n\ndata: A\n\n",
            "AA",
            "an event that repeats the last one is an event too",
        ),
        divided(
            "one-in-each-chunk",
            two,
            "AB",
            line + 1,
            "it loses or repeats events between chunks",
        ),
        divided("byte-by-byte", two, "AB", 1, DIVIDED),
        divided("divided-in-a-name", two, "AB", line + 3, DIVIDED),
        divided("divided-after-a-colon", two, "AB", line + 6, DIVIDED),
        divided(
            "divided-between-line-feeds",
            two,
            "AB",
            line,
            "the two line feeds that end an event may come in different chunks",
        ),
        delta(
            "not-ascii",
            "é潮🌊",
            WHOLE,
            "it does not read the stream as UTF-8",
        ),
        delta(
            "divided-in-a-character",
            "é",
            ahead_of_delta + 1,
            IN_A_CHARACTER,
        ),
        delta(
            "divided-in-an-emoji",
            "🌊",
            ahead_of_delta + 3,
            IN_A_CHARACTER,
        ),
        delta("characters-byte-by-byte", "é潮🌊", 1, IN_A_CHARACTER),
        delta("line-separator", "a\u{2028}b", WHOLE, SEPARATOR),
        delta("paragraph-separator", "a\u{2029}b", WHOLE, SEPARATOR),
        delta("next-line", "a\u{85}b", WHOLE, SEPARATOR),
        plain(
            "controls-in-a-comment",
            ": \u{b}data: B\u{c}data: B\u{1e}data: B\ndata: A\n\n",
            "A",
            "it ends lines at VT, FF or the like, or finds `data:` inside a comment",
        ),
        plain(
            "no-space",
            "data:A\n\ndata:B\n\n",
            "AB",
            "the space after `data:` is optional",
        ),
        case(
            "outer-spaces",
            "data: X\n\n",
            &format!(" {a} "),
            "X",
            WHOLE,
            "it trims the data; only one space after the colon is removed",
        ),
        delta(
            "colon-in-data",
            "a: b: c",
            WHOLE,
            "only the first colon of a line ends the field's name",
        ),
        delta(
            "field-name-in-data",
            "data: a data:b event: c",
            WHOLE,
            "it looks for `data:` inside the data, and not only at a line's start",
        ),
        delta(
            "escaped-line-feeds",
            r"a\n\nb\\n",
            WHOLE,
            "an escape in the JSON is data, and is left as it is",
        ),
        delta(
            "done-in-data",
            "[DONE]",
            WHOLE,
            "it takes the text `[DONE]` inside an event for the stream's end",
        ),
        lines("two-data-lines", "", "", WHOLE, JOINED),
        lines(
            "data-lines-in-two-chunks",
            "",
            "",
            "data: \n".len() + head.len(),
            "several `data` lines are one event, even in different chunks",
        ),
        lines(
            "empty-data-lines",
            "data: \ndata: \n",
            "\n\n",
            WHOLE,
            "several `data` lines are one event, and an empty one adds a line feed",
        ),
        lines(
            "data-without-a-value",
            "data:\ndata\n",
            "\n\n",
            WHOLE,
            "`data` with no space or no colon after it is a `data` line too, and adds a line feed",
        ),
        lines(
            "comment-between-data-lines",
            ": ping\n",
            "",
            WHOLE,
            "several `data` lines are one event, and a comment between them changes nothing",
        ),
        plain(
            "comment-alone",
            ": ping\n\ndata: A\n\n:\n\ndata: B\n\n: ping\n\n",
            "AB",
            COMMENT,
        ),
        plain(
            "comment-in-an-event",
            ": ping\ndata: A\n\ndata: B\n: ping\n\n",
            "AB",
            COMMENT,
        ),
        plain("comment-like-data", ":data: B\n\ndata: A\n\n", "A", COMMENT),
        plain(
            "event-field",
            "event: message\ndata: A\n\nevent: update\ndata: B\n\n",
            "AB",
            FIELD,
        ),
        plain(
            "event-named-error",
            "event: error\ndata: A\n\nevent: ping\ndata: B\n\n",
            "AB",
            FIELD,
        ),
        plain(
            "id-and-retry",
            "id: 1\nretry: 10\ndata: A\n\nid: 1\nretry: soon\ndata: B\n\n",
            "AB",
            FIELD,
        ),
        plain(
            "fields-after-data",
            "data: A\nid: 1\n\ndata: B\nevent: update\n\n",
            "AB",
            FIELD,
        ),
        plain(
            "fields-alone",
            "retry: 10\n\ndata: A\n\nevent: ping\nid: 2\n\ndata: B\n\n",
            "AB",
            FIELD,
        ),
        plain("unknown-field", "trace: 1\ndata: A\n\n", "A", FIELD),
        plain(
            "field-without-colon",
            "trace\ndata: A\n\n",
            "A",
            "a line with no colon is a field with an empty value, to be ignored",
        ),
        plain("longer-name", "database: B\ndata: A\n\n", "A", NAME),
        plain("name-with-a-capital", "Data: B\ndata: A\n\n", "A", NAME),
        plain(
            "name-with-spaces",
            " data: B\ndata : B\ndata: A\n\n",
            "A",
            NAME,
        ),
        plain(
            "extra-blank-lines",
            "\ndata: A\n\n\ndata: B\n\n\n\n",
            "AB",
            BLANK,
        ),
        plain("byte-order-mark", "\u{feff}data: A\n\n", "A", MARK),
        divided(
            "byte-order-mark-divided",
            "\u{feff}data: A\n\n",
            "A",
            2,
            "one byte order mark at the start of the stream is skipped, even if it is divided between chunks",
        ),
        delta(
            "mark-at-a-chunk-start",
            "\u{feff}a",
            ahead_of_delta,
            "U+FEFF is data anywhere but at the start of the stream",
        ),
        delta("large-event", &"x".repeat(70_000), WHOLE, LARGE),
        delta("large-event-divided", &"x".repeat(150_000), 16_384, LARGE),
        cut("ends-in-data", "data: A\n\ndata: X"),
        cut("ends-after-a-data-line", "data: A\n\ndata: X\n"),
    ]
}

fn message(length: usize) -> Vec<u8> {
    Event::text_message_content("m", "x".repeat(length)).encode_to_vec()
}

fn divide(stream: &[u8], chunk_size: usize) -> Vec<Vec<u8>> {
    stream.chunks(chunk_size).map(Vec::from).collect()
}
