//! Reads a user's corpus: a file of cases, a folder of such files or of exported cases, or a
//! checkout of the AG-UI repository.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::case::{Body, Case};
use super::export::{DECODED, FOLDERS, VERDICT, WHOLE};
use super::upstream::Checkout;
use crate::failure::{Failure, Result};
use crate::input::read_text;
use crate::report;

/// Stops a loop of symbolic links.
const MAX_FOLDER_DEPTH: usize = 32;

const NO_CASES: &str = "it holds no cases; name a .jsonl file of cases, a folder of such files or \
    one that `--export` wrote, or the CHECKOUT or CHECKOUT/spec/VERSION of an AG-UI repository that \
    has spec/VERSION/fixtures/TYPE/valid/NAME.json";

/// Fails unless there is a case.
pub fn load(path: &Path) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    if let Some(checkout) = Checkout::find(path) {
        cases = checkout.cases()?;
    } else if path.is_dir() {
        let mut files = Vec::new();
        list_files(path, 0, &mut files)?;
        for file in files {
            cases.extend(read_in_folder(path, &file)?);
        }
    } else {
        cases = read_lines(&read_text(path)?).map_err(|problem| faulty(path, problem))?;
    }
    match cases.is_empty() {
        true => Err(faulty(path, NO_CASES)),
        false => Ok(cases),
    }
}

pub fn read_lines(text: &str) -> std::result::Result<Vec<Case>, String> {
    let lines = text.lines().enumerate();
    let cases = lines.filter(|(_, line)| !line.trim().is_empty());
    let cases = cases.map(|(index, line)| {
        let json = serde_json::from_str(line).map_err(|error| format!("invalid JSON: {error}"));
        let case = json.and_then(|json| Case::from_line(&json));
        case.map_err(|problem| format!("line {}: {problem}", index + 1))
    });
    cases.collect()
}

fn read_in_folder(root: &Path, file: &Path) -> Result<Vec<Case>> {
    let path = file.to_string_lossy();
    let sibling = |stem: &str, suffix: &str| {
        Some(PathBuf::from(format!("{stem}{suffix}"))).filter(|path| path.exists())
    };
    let name = |stem: &str| name_of(Path::new(stem).strip_prefix(root).unwrap_or(file));
    let from_object = |stem: &str, object: &Path, message: Option<Vec<u8>>| {
        let line = serde_json::from_str(&read_text(object)?);
        let Ok(Value::Object(mut line)) = line else {
            return Err(faulty(object, "it is not a JSON object"));
        };
        line.insert("name".into(), name(stem).into());
        line.extend(message.map(|bytes| ("hex".into(), hex::encode(bytes).into())));
        if let Some(decoded) = sibling(stem, DECODED) {
            line.insert("decoded".into(), read_text(&decoded)?.into());
        }
        Case::from_line(&line.into()).map_err(|problem| faulty(object, problem))
    };

    if path.ends_with(".jsonl") {
        return read_lines_or_skip(file);
    }
    if let Some(stem) = path.strip_suffix(WHOLE) {
        return Ok(vec![from_object(stem, file, None)?]);
    }
    let expectation = path.strip_suffix(DECODED).or(path.strip_suffix(VERDICT));
    if expectation.is_some_and(|stem| sibling(stem, ".bin").or(sibling(stem, WHOLE)).is_none()) {
        return Err(faulty(file, "it has no .bin file beside it"));
    }
    let Some(stem) = path.strip_suffix(".bin") else {
        return Ok(Vec::new());
    };
    let message = bytes(file)?;
    let case = if let Some(verdict) = sibling(stem, VERDICT) {
        from_object(stem, &verdict, Some(message))?
    } else if let Some(sse) = sibling(stem, ".sse") {
        Case::trace(name(stem), read_text(&sse)?, message)
            .map_err(|problem| faulty(&sse, problem))?
    } else if let Some(json) = sibling(stem, ".json") {
        let decoded = sibling(stem, DECODED).map(|file| read_text(&file));
        let body = Body::Event {
            json: read_text(&json)?,
            message,
            decoded: decoded.transpose()?,
        };
        let name = name(stem);
        Case { name, body }
    } else {
        return Err(faulty(file, "it has no .json or .sse file beside it"));
    };
    Ok(vec![case])
}

/// A folder may hold other data too. A file in which any line pins an answer must be cases throughout.
fn read_lines_or_skip(file: &Path) -> Result<Vec<Case>> {
    let text = read_text(file)?;
    if !["\"hex\"", "\"chunks\"", "\"allowed\""]
        .iter()
        .any(|key| text.contains(key))
    {
        let file = file.display();
        report::warning(format_args!(
            "skipped {file}, where no line has `hex` or `allowed`"
        ));
        return Ok(Vec::new());
    }
    read_lines(&text).map_err(|problem| faulty(file, problem))
}

fn name_of(relative: &Path) -> String {
    let steps: Vec<_> = relative.iter().map(|step| step.to_string_lossy()).collect();
    let in_folder = steps.len() > 1 && FOLDERS.contains(&&*steps[0]);
    steps[usize::from(in_folder)..].join("/")
}

pub(super) fn list_files(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) -> Result {
    if depth == MAX_FOLDER_DEPTH {
        return Err(faulty(folder, "its folders are nested too deep"));
    }
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let mut entries = entries.map_err(|error| unreadable(folder, &error))?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(|entry| entry.file_name());
    for path in entries.iter().map(|entry| entry.path()) {
        match path.is_dir() {
            true => list_files(&path, depth + 1, files)?,
            false => files.push(path),
        }
    }
    Ok(())
}

pub(super) fn bytes(file: &Path) -> Result<Vec<u8>> {
    fs::read(file).map_err(|error| unreadable(file, &error))
}

fn unreadable(path: &Path, error: &std::io::Error) -> Failure {
    Failure::io(format_args!("read {}", path.display()), error)
}

fn faulty(path: &Path, problem: impl std::fmt::Display) -> Failure {
    Failure::rejected(format_args!("{}: {problem}", path.display()))
}
