//! `--corpus` with a checkout of the AG-UI repository, which each test lays out itself.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::adapter::with_only;
use super::{assert_blames, check, report};
use crate::support::{EVENTS, FRAMES, Run, run};

const BYTES: &str = "sdks/typescript/packages/proto/__tests__/__fixtures__/bytes";

struct Checkout(TempDir);

impl Checkout {
    fn new() -> Self {
        let checkout = Self(tempfile::tempdir().unwrap());
        // Elsewhere in the repository are files that look like cases, and are none.
        checkout.write("node_modules/tool/data.bin", "x");
        checkout
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let file = self.0.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, content).unwrap();
    }

    /// `name` is as in `CustomEvent/valid/minimal`.
    fn add(&self, version: &str, name: &str, json: &str, message: Option<&[u8]>) {
        self.write(&format!("spec/{version}/fixtures/{name}.json"), json);
        if let Some(message) = message {
            self.write(
                &format!("{BYTES}/{}.json.bin", name.replace("/valid/", "__")),
                message,
            );
        }
    }

    fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    fn run(&self) -> Run {
        run(&["parity", "--json", "--corpus", self.path()], "")
    }
}

fn ids(report: &Value) -> Vec<&str> {
    let checks = report["checks"].as_array().unwrap().iter();
    checks.map(|check| check["id"].as_str().unwrap()).collect()
}

#[test]
fn fixtures_of_every_kind_are_read_where_they_lie() {
    let checkout = Checkout::new();
    let end = |members: &str| format!(r#"{{"type":"TEXT_MESSAGE_END"{members}}}"#);
    checkout.add(
        "1.0",
        "SomeEvent/valid/pinned",
        EVENTS[0],
        Some(&FRAMES[0][4..]),
    );
    for (name, json) in [
        ("SomeEvent/valid/plain", &*end(r#","messageId":"m""#)),
        ("SomeEvent/invalid/no-id", &end("")),
        (
            "SomeEvent/invalid/no-id.expect",
            r#"{"keyword":"required"}"#,
        ),
        (
            "SomeEvent/invalid/newer",
            &end(r#","messageId":"m","later":1"#),
        ),
        (
            "UserMessage/valid/plain",
            r#"{"id":"1","role":"user","content":"a"}"#,
        ),
        ("Tool/invalid/no-name", r#"{"description":"a"}"#),
        ("AgentCapabilities/valid/empty", "{}"),
    ] {
        checkout.add("1.0", name, json, None);
    }
    checkout.write("spec/1.0/fixtures/MANIFEST.txt", "SomeEvent");
    let said = [
        "6 fixtures of spec/1.0",
        "1 of the checkout's 1 .bin",
        "left out AgentCapabilities",
    ];
    checkout.run().says(0, &said);
    assert_eq!(ids(&report(checkout.run(), 0)).len(), 12);

    let echo = |request: &Value| json!({ "json": request["json"] });
    let found = report(
        with_only("roundtrip", &["--json", "--corpus", checkout.path()], echo),
        1,
    );
    assert_eq!(found["totals"]["wrongly-accepted"], 2);
    assert_blames(
        &found,
        "1.0/Tool/invalid/no-name:roundtrip",
        "the schema rejects",
    );
    assert_eq!(
        check(&found, "1.0/SomeEvent/invalid/newer:roundtrip")["status"],
        "passed"
    );

    checkout.add(
        "1.0",
        "SomeEvent/valid/pinned",
        EVENTS[0],
        Some(&FRAMES[1][4..]),
    );
    let found = report(checkout.run(), 1);
    for operation in ["encode", "decode"] {
        assert_eq!(
            check(&found, &format!("1.0/SomeEvent/valid/pinned:{operation}"))["status"],
            "failed"
        );
    }
}

#[test]
fn our_version_is_preferred_and_never_paired_with_the_bytes_of_another() {
    let checkout = Checkout::new();
    checkout.add("1.1", "SomeEvent/valid/a", EVENTS[1], Some(&FRAMES[1][4..]));
    checkout.run().says(0, &["spec/1.1 is not 1.0"]);
    checkout.add("draft", "SomeEvent/valid/a", EVENTS[1], None);
    checkout.run().says(0, &["spec/draft is not 1.0"]);
    checkout.add("1.0", "SomeEvent/valid/a", EVENTS[0], None);
    assert_eq!(
        ids(&report(checkout.run(), 0)),
        ["1.0/SomeEvent/valid/a:roundtrip"]
    );

    let named = format!("{}/spec/1.1", checkout.path());
    let found = report(run(&["parity", "--json", "--corpus", &named], ""), 0);
    assert_eq!(ids(&found)[0], "1.1/SomeEvent/valid/a:encode");
}

/// Lays out files of ../shared/official as a checkout.
fn official(version: &str, files: &[&str]) -> Checkout {
    let checkout = Checkout::new();
    for file in files {
        let text = fs::read_to_string(format!("../shared/official/{file}.jsonl")).unwrap();
        for line in text.lines() {
            let case: Value = serde_json::from_str(line).unwrap();
            let message = case["hex"].as_str().map(|it| hex::decode(it).unwrap());
            let [name, json] = ["name", "json"].map(|key| case[key].as_str().unwrap());
            checkout.add(version, name, json, message.as_deref());
        }
    }
    checkout
}

#[test]
#[ignore = "needs ../shared"]
fn this_build_writes_and_reads_the_bytes_of_upstreams_draft() {
    assert_eq!(
        report(official("draft", &["draft-bytes"]).run(), 0)["totals"]["identical"],
        64 * 4
    );
}

#[test]
#[ignore = "needs ../shared"]
fn this_build_passes_upstreams_fixtures() {
    let report = report(official("1.0", &["events", "invalid", "other"]).run(), 0);
    let count = |word| {
        ids(&report)
            .iter()
            .filter(|id| id.contains(word) && id.ends_with(":roundtrip"))
            .count()
    };
    assert_eq!(count("/invalid/"), 75);
    assert!(count("/valid/") > 98);
}

/// Were our reader to excuse one more fixture, an SDK that accepts everything would fail one fewer.
#[test]
#[ignore = "needs ../shared"]
fn most_of_upstreams_invalid_fixtures_have_to_be_refused() {
    let checkout = official("1.0", &["invalid"]);
    let options = ["--json", "--corpus", checkout.path()];
    let echo = |request: &Value| json!({ "json": request["json"] });
    let found = report(with_only("roundtrip", &options, echo), 1);
    // Of the 75, 18 hold unknown material, and 5 a null that readers tolerate.
    assert_eq!(found["totals"]["wrongly-accepted"], 52);
    // An empty frame is wrong for each fixture that an encoder is asked about: all but 5 nulls.
    let found = report(with_only("encode", &options, |_| json!({ "hex": "" })), 1);
    assert_eq!(found["totals"]["wrongly-accepted"], 70);
}
