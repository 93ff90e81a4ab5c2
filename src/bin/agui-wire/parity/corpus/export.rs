//! Writes cases as plain files, for people who want no runner.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use serde_json::Value;

use super::case::{Body, Case};
use super::embedded::PROTO_FILES;
use crate::failure::{Failure, Result};

/// A folder for each kind of case, since two kinds may share a name.
pub const FOLDERS: [&str; 7] = [
    "encode",
    "decode",
    "reencode",
    "split",
    "roundtrip",
    "split-sse",
    "frame",
];
pub const DECODED: &str = ".decoded.json";
pub const VERDICT: &str = ".verdict.json";
pub const WHOLE: &str = ".case.json";

const README: &str = "\
# AG-UI 1.0 test cases

| Files | What must hold |
|---|---|
| `encode/NAME.json`, `.bin`, `.decoded.json` | The event in `.json` encodes to `.bin`, which decodes to `.decoded.json`. |
| `decode/NAME.bin`, `.verdict.json`, `.decoded.json` | `.bin` gets a verdict in `allowed`: `event`, `unknown` or `malformed`. An event equals `.decoded.json`, if that exists. `open` has other verdicts that the specification does not rule out. |
| `roundtrip/NAME.case.json` | The text in `json`, read into your types, gets a verdict in `allowed` or `open`. An event is written again with the same value, as is each `encode/NAME.json`. An encoder refuses what is `malformed`, unless `only` says `roundtrip`. |
| `split-sse/NAME.case.json` | The hex `chunks` of a stream hold server-sent events with the data in `events`. With `cut`, a refusal is right too. |
| `frame/NAME.case.json` | A writer of frames makes the body in `hex` of the `messages`. |
| `reencode/NAME.case.json` | The event in `hex`, decoded and encoded, gives `reencoded`. |
| `split/NAME.case.json` | The hex `chunks` of a stream hold the messages in `frames`. Without `frames`, the stream is cut and must be refused. |
| `traces/NAME.sse`, `.bin` | The events encode to the frames in `.bin`. |
| `proto/*.proto` | The messages. They import only `google/protobuf/struct.proto`. |

`agui-wire inspect --hex --from event FILE.bin` shows an event field by field.

A `.bin` file is one `ag_ui.Event` with no length before it, except under `traces/`, where each event
follows its length, a big-endian `u32`. Compare decoded JSON by value, with numbers as doubles.
";

/// The folder must be new or empty.
pub fn export(cases: &[&Case], folder: &Path) -> Result {
    if fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
        let folder = folder.display();
        return Err(Failure::usage(format_args!("{folder} is not empty")));
    }
    let write = |name: &str, content: &[u8]| {
        let file = folder.join(name);
        fs::create_dir_all(file.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&file, content))
            .map_err(|error| Failure::io(format_args!("write {}", file.display()), &error))
    };
    write("README.md", README.as_bytes())?;
    for (name, text) in PROTO_FILES {
        write(&format!("proto/{name}"), text.as_bytes())?;
    }
    let mut taken = HashSet::new();
    for case in cases {
        let (kind, files) = files(case);
        let mut stem = safe_path(&kind.map_or(case.name.clone(), |k| format!("{k}/{}", case.name)));
        // Some file systems do not tell upper case from lower.
        while !taken.insert(stem.to_lowercase()) {
            stem.push('_');
        }
        for (suffix, content) in files {
            write(&format!("{stem}{suffix}"), &content)?;
        }
    }
    Ok(())
}

/// The suffix and the content of each file that a case is written as.
type File = (&'static str, Vec<u8>);

fn files(case: &Case) -> (Option<&'static str>, Vec<File>) {
    let [encode, decode, reencode, split, roundtrip, split_sse, frame] = FOLDERS.map(Some);
    let line = case.to_line().unwrap_or_default();
    // The name is the file's own, and the other members left out have files beside it.
    let all_but = |keys: &[&str]| {
        let mut members = line.as_object().cloned().unwrap_or_default();
        members.retain(|key, _| key != "name" && !keys.contains(&key.as_str()));
        format!("{:#}\n", Value::from(members)).into_bytes()
    };
    let whole = || vec![(WHOLE, all_but(&["decoded"]))];
    let (kind, mut files) = match &case.body {
        Body::Event { json, message, .. } => (
            encode,
            vec![(".json", json.clone().into()), (".bin", message.clone())],
        ),
        Body::Verdict { message, .. } => (
            decode,
            vec![
                (VERDICT, all_but(&["hex", "decoded"])),
                (".bin", message.clone()),
            ],
        ),
        Body::Document(_) => (roundtrip, whole()),
        Body::Reencode { .. } => (reencode, whole()),
        Body::Split { .. } => (split, whole()),
        Body::Sse { .. } => (split_sse, whole()),
        Body::Frame { .. } => (frame, whole()),
        Body::Trace { sse, frames } => (
            None,
            vec![(".sse", sse.clone().into()), (".bin", frames.clone())],
        ),
    };
    files.extend(line["decoded"].as_str().map(|text| (DECODED, text.into())));
    (kind, files)
}

/// Keeps a name from a user's corpus inside the folder, and visible.
fn safe_path(name: &str) -> String {
    let steps = name.split('/').map(|step| {
        let step = step.replace(
            |c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c),
            "_",
        );
        match step.is_empty() || step.starts_with('.') {
            true => format!("_{step}"),
            false => step,
        }
    });
    steps.collect::<Vec<_>>().join("/")
}
