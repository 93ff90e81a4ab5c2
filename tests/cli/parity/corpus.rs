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
    embedded.retain(|id| !id.starts_with("\"framing/") && !id.starts_with("\"canonical/"));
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
fn any_wrong_pinned_byte_fails() {
    let message = &FRAMES[0][4..];
    let (_file, path) = file(&format!(
        "\u{feff}{}\r\n\r\n",
        case("a", &hex::encode(message))
    ));
    assert_eq!(ids(&["--corpus", &path]).len(), 3);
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
    run(&["parity", "--corpus", empty], "").says(1, &["no cases"]);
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
    assert_eq!(ids(&["--corpus", folder]).len(), 3);
}

#[test]
#[ignore = "needs ../shared"]
fn this_build_passes_the_shared_cases() {
    assert!(ids(&["--corpus", "../shared/vectors"]).len() > 1000);
    assert_eq!(
        ids(&["--corpus", "../shared/official/events.jsonl"]).len(),
        98 * 3
    );
}
