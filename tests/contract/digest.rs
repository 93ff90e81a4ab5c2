use std::collections::HashSet;

use agui_wire::contract::call_digest;
use proptest::prelude::{Rng, RngExt};
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::json;

use crate::support::node;

/// The texts of a row mean the same. No two rows do, to a parser that is exact.
const ROWS: &[&[&str]] = &[
    &[
        r#"{"a":1,"b":[true,null]}"#,
        " { \"b\" : [ true , null ] ,\n\"\\u0061\" : 1.0 } ",
    ],
    &[r#"{"a":2}"#, r#"{"a":20e-1}"#, r#"{"a":0.2E+1}"#],
    &[r#"{"a":1,"a":2}"#],
    &[r#"{"a":3,"a":2}"#],
    &[r#"{"a":2,"\u0061":2}"#],
    &[r#"[{"x":{"a":1,"a":2}}]"#],
    &[r#"[{"x":{"a":2}}]"#],
    &[r#"{"a":"2"}"#],
    &[r#"{"a:b":"-0:1e999\\"}"#, r#"{ "a:b": "-0:1e999\u005c" }"#],
    &["9007199254740992", "9007199254740992.0"],
    &["9007199254740993"],
    &["9007199254740993.0"],
    &["1152921504606846976"],
    &["1152921504606847000", "1.152921504606847e18"],
    &["1e21", "1000000000000000000000"],
    &["1000000000000000000001"],
    &["0.1", "0.10"],
    &["0.10000000000000000001"],
    &["0", "0.0", "0e99999999999999999999"],
    &["-0"],
    &["1e-400"],
    &["1e-99999999999999999999"],
    &["1e400"],
    &["1e401"],
    &["5e-324"],
    &["4e-324"],
    &[r#""\ud83d""#],
    &[r#""\ud83e""#],
    &[r#""\ufffd""#, "\"\u{fffd}\""],
    &[r#""\ud83d\ude00\/""#, "\"😀/\""],
    &[r#"{"\ud83d\ude00":1,"\ufb33":2,"10":3,"9":4,"__proto__":5}"#],
    &["\"é\""],
    &["\"e\u{301}\""],
    &[r#""\u0000\u001f\u007f\b\t\n\f\r\u2028""#],
    &[""],
    &[" "],
    &["{}"],
    &["\u{feff}{}"],
    &["{} {}"],
    &["null"],
    &["abc"],
    &["\"abc\""],
    &["{\"a\":"],
    &["{'a':2}"],
    &["NaN"],
    &[r#"{"argumentsText":"abc"}"#],
];

#[test]
fn arguments_share_a_digest_only_if_they_mean_the_same() {
    let mut seen = HashSet::new();
    for row in ROWS {
        let digest = call_digest("f", row[0]);
        for text in *row {
            assert_eq!(call_digest("f", text), digest, "{text}");
        }
        assert!(seen.insert(digest), "{row:?}");
        assert!(seen.insert(call_digest("g", row[0])), "{row:?}");
    }
    let deep = |inner| "[".repeat(100_000) + inner + &"]".repeat(100_000);
    assert_ne!(call_digest("f", &deep("1")), call_digest("f", &deep("2")));
}

#[test]
fn the_manual_s_digest_is_right() {
    let digest = call_digest("transfer", r#"{"to": "Ada", "euros": 250}"#);
    assert!(
        include_str!("../../docs/interrupts.md").contains(&digest),
        "{digest}"
    );
}

#[test]
#[ignore = "needs Node"]
fn node_computes_the_same_digests() {
    let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[8; 32]);
    let mut texts = Vec::from_iter(ROWS.concat().into_iter().map(str::to_owned));
    for _ in 0..10_000 {
        let (bits, power) = (rng.next_u64(), rng.random_range(-30..30));
        let digits = bits >> rng.random_range(0..64);
        let key = String::from_iter((0..3).filter_map(|_| {
            char::from_u32(rng.random_range(0..0x11_0000) >> (4 * rng.random_range(0..5)))
        }));
        texts.extend([
            format!("{:e}", f64::from_bits(bits)),
            format!("[-{digits}e{power}]"),
            format!("{}", digits as f64 / 8.0),
            json!({key.clone(): [digits], "\u{ffff}": key, "5": {}}).to_string(),
        ]);
    }
    let calls = Vec::from_iter(texts.iter().map(|text| json!(["né\"", text]).to_string()));
    let theirs = node::run(&["interop/contract/digest.mjs"], &calls);
    assert_eq!(theirs.len(), texts.len());
    for (text, line) in texts.iter().zip(&theirs) {
        assert_eq!(call_digest("né\"", text), line[..71], "{text}");
    }
    let as_text = theirs.iter().filter(|line| line.ends_with("Text")).count();
    assert!((1000..texts.len() / 2).contains(&as_text), "{as_text}");
}

/// Stores hold digests, so these never change.
#[test]
fn digests_are_those_of_the_first_release() {
    let all = ROWS.concat().into_iter().map(|text| call_digest("f", text));
    let digest = call_digest("all", &all.collect::<String>());
    assert_eq!(
        digest,
        "sha256:02ac173729711eae55701d99ab750ace4e23b8b1fce15ffe50d49e66b77a84d8"
    );
}

#[test]
fn an_integer_beyond_every_double_is_digested_as_text() {
    let huge = |digits: &str| call_digest("f", &format!("{digits:0<309}"));
    assert_ne!(huge("1797693134862316"), huge("1797693134862317"));
}
