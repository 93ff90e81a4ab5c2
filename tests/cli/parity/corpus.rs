//! This build against corpora in every form, sound and spoiled.

use std::fs;

use serde_json::json;

use super::{check, file, report};
use crate::support::{EVENTS, FRAMES, run};

fn case(name: &str, hex: &str) -> String {
    json!({ "name": name, "json": EVENTS[0], "hex": hex, "decoded": EVENTS[0] }).to_string()
}

fn ids(args: &[&str]) -> Vec<String> {
    let report = report(run(&[&["parity", "--json"], args].concat(), ""), 0);
    let checks = report["checks"].as_array().unwrap().iter();
    let passed = checks.inspect(|check| assert_eq!(check["outcome"], "identical"));
    let mut ids: Vec<_> = passed.map(|check| check["id"].to_string()).collect();
    ids.sort();
    ids
}

#[test]
fn this_build_passes_and_holds_the_whole_corpus_folder() {
    let mut embedded = ids(&[]);
    let built_in = [
        "framing",
        "canonical",
        "writing",
        "sse",
        "valid",
        "invalid",
        "newer",
    ];
    embedded.retain(|id| {
        !built_in
            .iter()
            .any(|area| id.starts_with(&format!("\"{area}/")))
    });
    assert_eq!(embedded, ids(&["--corpus", "corpus"]));
    assert!(run(&["parity"], "").clean().ends_with(b" passed\n"));
}

#[test]
fn an_export_reads_back_whole_and_notices_one_wrong_byte() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    run(&["parity", "--export", path], "").clean();
    run(&["parity", "--export", path], "").says(2, &["not empty"]);
    assert_eq!(ids(&["--corpus", path]), ids(&[]));
    let proto = fs::read(folder.path().join("proto/events.proto")).unwrap();
    assert_eq!(proto, fs::read("proto/events.proto").unwrap());

    let pinned = folder.path().join("encode/value/true.bin");
    let mut bytes = fs::read(&pinned).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&pinned, bytes).unwrap();
    let report = report(run(&["parity", "--json", "--corpus", path], ""), 1);
    assert_eq!(check(&report, "value/true:encode")["outcome"], "different");
    fs::remove_file(pinned).unwrap();
    run(&["parity", "--corpus", path], "").says(1, &["no .bin file"]);
}

#[test]
fn an_export_of_the_first_release_still_opens() {
    let folder = tempfile::tempdir().unwrap();
    let (event, message) = (EVENTS[0].as_bytes(), &FRAMES[0][4..]);
    let files: [(&str, &[u8]); 6] = [
        ("encode/a/b.json", event),
        ("encode/a/b.bin", message),
        ("decode/a/c.verdict.json", br#"{"allowed":["malformed"]}"#),
        ("decode/a/c.bin", b""),
        (
            "reencode/a/d.case.json",
            br#"{"hex":"0a0512016d0a00","reencoded":"0a050a0012016d"}"#,
        ),
        ("split/a/e.case.json", br#"{"chunks":["0000"]}"#),
    ];
    for (name, content) in files {
        let file = folder.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, content).unwrap();
    }
    let found = ids(&["--corpus", folder.path().to_str().unwrap()]).concat();
    let expected =
        "a/b:decode a/b:encode a/b:reencode a/b:roundtrip a/c:verdict a/d:reencode a/e:split";
    assert_eq!(found.replace("\"\"", " ").trim_matches('"'), expected);
}

#[test]
fn any_wrong_pinned_byte_fails() {
    let message = &FRAMES[0][4..];
    let (_file, path) = file(&format!(
        "\u{feff}{}\r\n\r\n",
        case("a", &hex::encode(message))
    ));
    assert_eq!(ids(&["--corpus", &path]).len(), 4);
    for index in 0..message.len() {
        let mut wrong = message.to_vec();
        wrong[index] ^= 1;
        let (_file, path) = file(&case("a", &hex::encode(wrong)));
        run(&["parity", "--corpus", &path], "").says(1, &["failed"]);
    }
}

#[test]
fn a_corpus_without_cases_or_with_a_faulty_line_fails() {
    let folder = tempfile::tempdir().unwrap();
    let empty = folder.path().to_str().unwrap();
    run(&["parity", "--corpus", empty], "").says(1, &["no cases", "CHECKOUT/spec/VERSION"]);
    run(&["parity", "--corpus", "no/such/corpus"], "").says(2, &["cannot read"]);
    run(&["parity", "--filter", "no such check"], "").says(1, &["no check"]);
    for (content, word) in [
        ("\n", "no cases"),
        ("\n{", "line 2"),
        (&case("a", "0g"), "`hex`"),
        (r#"{"name":"a","hex":"","allowed":[]}"#, "`allowed`"),
    ] {
        let (_file, path) = file(content);
        run(&["parity", "--corpus", &path], "").says(1, &[word]);
    }
}

#[test]
fn an_export_stays_inside_its_folder() {
    let (_file, corpus) = file(&case("../../out", &hex::encode(&FRAMES[0][4..])));
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("export");
    let folder = folder.to_str().unwrap();
    run(&["parity", "--corpus", &corpus, "--export", folder], "").clean();
    assert_eq!(fs::read_dir(&parent).unwrap().count(), 1);
    assert_eq!(ids(&["--corpus", folder]).len(), 4);
}

#[test]
#[ignore = "needs ../shared"]
fn this_build_passes_the_shared_cases() {
    assert!(ids(&["--corpus", "../shared/vectors"]).len() > 1000);
    assert_eq!(
        ids(&["--corpus", "../shared/official/events.jsonl"]).len(),
        98 * 4
    );
}
