//! Random JSON texts drawn from the schema tables, and random damage.
//!
//! Texts are written directly, so that member order, repeated keys, spacing, escapes and number
//! spellings all reach the reader.

use agui_wire::schema::{Record, Shape, shapes};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::strategy::Union;
use proptest::test_runner::RngSeed;

const MAX_SAFE: i64 = (1 << 53) - 1;

/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` override this, for a longer hunt.
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// A valid event on one line.
pub fn event_text() -> BoxedStrategy<String> {
    text_of(Shape::Union(&shapes::EVENT))
}

pub fn text_of(shape: Shape) -> BoxedStrategy<String> {
    match shape {
        Shape::Text => string(),
        Shape::Pointer => vec(
            select(&["/", "/a", "/0", "/-", "/~0~1", "/é", "\\/b"][..]),
            0..3,
        )
        .prop_map(|steps| quote(&steps.concat()))
        .boxed(),
        Shape::Bool => any::<bool>().prop_map(|value| value.to_string()).boxed(),
        Shape::Integer { signed } => integer(if signed { -MAX_SAFE } else { 0 }),
        Shape::Any { nullable } => open_value()
            .prop_filter("null", move |text| nullable || text != "null")
            .boxed(),
        Shape::Object => open_object(open_value()),
        Shape::Const(word) => Just(quote(word)).boxed(),
        Shape::Enum(words) => select(words).prop_map(quote).boxed(),
        Shape::Record(record) => record_text(record),
        Shape::Union(union) => {
            Union::new(union.variants.iter().map(|(_, record)| record_text(record))).boxed()
        }
        Shape::List { item, non_empty } => array(text_of(*item), non_empty.into()),
        Shape::Content(part) => prop_oneof![string(), array(text_of(*part), 0)].boxed(),
    }
}

fn record_text(record: &'static Record) -> BoxedStrategy<String> {
    let members = record.members.iter().map(|member| {
        let pair = text_of(member.shape).prop_map(move |value| (quote(member.name), value));
        if member.required {
            pair.prop_map(Some).boxed()
        } else {
            proptest::option::of(pair).boxed()
        }
    });
    let in_order = members
        .collect::<Vec<_>>()
        .prop_map(|members| members.into_iter().flatten().collect::<Vec<_>>())
        .boxed();
    object(prop_oneof![in_order.clone(), in_order.prop_shuffle()])
}

fn open_value() -> BoxedStrategy<String> {
    let words = select(
        &[
            "null", "true", "false", "-0", "0.1", "1E+2", "5e-324", "1e21", "1e20",
        ][..],
    )
    .prop_map(str::to_owned);
    let doubles = any::<f64>()
        .prop_filter("finite", |value| value.is_finite())
        .prop_map(|value| format!("{value:e}"));
    let leaf = prop_oneof![words, doubles, integer(-MAX_SAFE), string()];
    leaf.prop_recursive(4, 16, 3, |inner| {
        prop_oneof![array(inner.clone(), 0), open_object(inner)]
    })
    .boxed()
}

fn open_object(value: BoxedStrategy<String>) -> BoxedStrategy<String> {
    let keys = &[
        "",
        "a",
        "\\u0061",
        "b",
        "type",
        "0",
        "1",
        "\\u0031",
        "10",
        "01",
        "-1",
        "4294967294",
        "4294967295",
        "__proto__",
    ];
    object(vec(
        (
            prop_oneof![3 => select(&keys[..]).prop_map(quote), 1 => string()],
            value,
        ),
        0..4,
    ))
}

fn object(
    members: impl Strategy<Value = Vec<(String, String)>> + 'static,
) -> BoxedStrategy<String> {
    let spell = |(members, gap): (Vec<(String, String)>, &str)| {
        let members: Vec<_> = members
            .iter()
            .map(|(key, value)| format!("{gap}{key}{gap}:{gap}{value}"))
            .collect();
        format!("{{{}{gap}}}", members.join(","))
    };
    (members, gap()).prop_map(spell).boxed()
}

fn array(element: BoxedStrategy<String>, min: usize) -> BoxedStrategy<String> {
    (vec(element, min..4), gap())
        .prop_map(|(elements, gap)| format!("[{gap}{}]", elements.join(&format!("{gap},{gap}"))))
        .boxed()
}

fn gap() -> impl Strategy<Value = &'static str> {
    select(&["", "", "", "", " ", "\t "][..])
}

fn integer(min: i64) -> BoxedStrategy<String> {
    let value = prop_oneof![0..300i64, min..=MAX_SAFE, Just(min), Just(MAX_SAFE)];
    (value, select(&["", "", "", ".0", "e0"][..]))
        .prop_map(|(value, suffix)| format!("{value}{suffix}"))
        .boxed()
}

fn string() -> BoxedStrategy<String> {
    let pieces = &[
        "a",
        "word ",
        "{",
        "]",
        "é",
        "語",
        "😀",
        "\u{feff}",
        "\u{2028}",
        "\u{7f}",
        "\\n",
        "\\r",
        "\\\"",
        "\\\\",
        "\\/",
        "\\u0000",
        "\\u00e9",
        "\\ud83d\\ude00",
    ];
    // Runs of every length cross the edges of vector lanes and of one-byte varints.
    let piece = prop_oneof![8 => select(&pieces[..]).prop_map(str::to_owned), 1 => (0..140usize).prop_map(|len| "x".repeat(len))];
    vec(piece, 0..5)
        .prop_map(|pieces| quote(&pieces.concat()))
        .boxed()
}

fn quote(text: &str) -> String {
    format!("\"{text}\"")
}

/// Bytes at one place give way to others.
#[derive(Clone, Debug)]
pub struct Edit {
    at: Index,
    removed: usize,
    inserted: Vec<u8>,
}

/// Mostly overwrites, since a change of length seldom gets past the outermost length prefix.
pub fn binary_edits() -> impl Strategy<Value = Vec<Edit>> {
    let byte = prop_oneof![any::<u8>(), 0..0x40u8];
    let change =
        prop_oneof![6 => (Just(1), vec(byte.clone(), 1)), 1 => (0..4usize, vec(byte, 0..4))];
    edits(change)
}

pub fn text_edits() -> impl Strategy<Value = Vec<Edit>> {
    let tokens = &[
        "",
        "\"",
        "\\",
        ",",
        ":",
        "{",
        "}",
        "[",
        "]",
        " ",
        "\n",
        "\n\n",
        "\r",
        "\r\n",
        "0",
        "-",
        ".",
        "e9",
        "e999",
        "null",
        "\u{feff}",
        "\\ud83d",
        "\\ude00",
        "9007199254740993",
        "\"x\":1,",
        "\"type\":\"RAW\",",
        "\"metadata\":null,",
        "\ndata: ",
        "\n: note\n",
        "[DONE]",
    ];
    let inserted = prop_oneof![6 => select(&tokens[..]).prop_map(|token| token.as_bytes().to_vec()), 1 => vec(any::<u8>(), 1)];
    edits((select(&[0, 0, 1, 5][..]), inserted))
}

fn edits(change: impl Strategy<Value = (usize, Vec<u8>)>) -> impl Strategy<Value = Vec<Edit>> {
    vec(
        (any::<Index>(), change).prop_map(|(at, (removed, inserted))| Edit {
            at,
            removed,
            inserted,
        }),
        0..3,
    )
}

pub fn damaged(mut bytes: Vec<u8>, edits: &[Edit]) -> Vec<u8> {
    for edit in edits {
        let start = edit.at.index(bytes.len() + 1);
        let end = bytes.len().min(start + edit.removed);
        bytes.splice(start..end, edit.inserted.iter().copied());
    }
    bytes
}
