//! Reads the fixtures and bytes of a checkout of the AG-UI repository, where they lie.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use agui_wire::{Diagnostics, Event, Limits, Warning, WarningKind};

use super::case::{Body, Case, Document, Verdict, Verdicts};
use super::load::{bytes, list_files};
use crate::adapter::{Builtin, Operation, Reply, Request};
use crate::describe::parse;
use crate::failure::Result;
use crate::input::read_text;
use crate::parity::run::pin;
use crate::parity::samples::Place;
use crate::report;
use crate::screen::count;

/// The version that this build implements.
const VERSION: &str = "1.0";

const BYTES: &str = "sdks/typescript/packages/proto/__tests__/__fixtures__/bytes";

pub struct Checkout {
    root: PathBuf,
    version: String,
    /// The versions whose fixtures the `.bin` files may have been written from instead.
    later: Vec<String>,
}

impl Checkout {
    /// `path` is the checkout, or one of its folders `spec/VERSION`.
    pub fn find(path: &Path) -> Option<Self> {
        let path = path.canonicalize().ok()?;
        let named = Some(&path).filter(|it| it.parent().is_some_and(|up| up.ends_with("spec")));
        let named = named.filter(|it| it.join("fixtures").is_dir());
        let root = named.and_then(|it| it.ancestors().nth(2)).unwrap_or(&path);
        let folders = fs::read_dir(root.join("spec")).ok()?.flatten();
        let folders = folders.filter(|entry| entry.path().join("fixtures").is_dir());
        // `draft` sorts after the numbers, as it is newer than any release that stands beside it.
        let versions: BTreeSet<String> = folders
            .filter_map(|it| it.file_name().into_string().ok())
            .collect();
        let version = match named {
            Some(folder) => folder.file_name()?.to_str()?,
            None => {
                (versions
                    .get(VERSION)
                    .or(versions.get("draft"))
                    .or(versions.first()))?
            }
        };
        Some(Self {
            root: root.into(),
            version: version.into(),
            later: versions
                .iter()
                .filter(|it| it.as_str() > version)
                .cloned()
                .collect(),
        })
    }

    /// Also says what was read, and what was left out.
    pub fn cases(&self) -> Result<Vec<Case>> {
        let (folder, places) = (self.fixtures(&self.version), Place::all());
        let (mut files, mut cases, mut unused) = (Vec::new(), Vec::new(), BTreeSet::new());
        list_files(&folder, 0, &mut files)?;
        for file in &files {
            let relative = file.strip_prefix(&folder).unwrap_or(file);
            let steps: Vec<_> = relative.iter().filter_map(|step| step.to_str()).collect();
            let [definition, validity @ ("valid" | "invalid"), file_name] = steps[..] else {
                continue;
            };
            let Some(stem) = file_name
                .strip_suffix(".json")
                .filter(|it| !it.ends_with(".expect"))
            else {
                continue;
            };
            let text = read_text(file)?;
            let Some(json) = as_event(definition, &text, &places) else {
                unused.insert(definition.to_owned());
                continue;
            };
            let name = format!("{}/{definition}/{validity}/{stem}", self.version);
            let pinned = self
                .root
                .join(BYTES)
                .join(format!("{definition}__{file_name}.bin"));
            cases.push(match validity {
                "invalid" => Case::document(name, invalid(json)),
                _ if pinned.is_file() && json == text && !self.changes_later(relative, &text) => {
                    with_bytes(name, json, bytes(&pinned)?)
                }
                _ => Case::valid(name, json),
            });
        }
        self.describe(&cases, &unused);
        Ok(cases)
    }

    fn fixtures(&self, version: &str) -> PathBuf {
        self.root.join("spec").join(version).join("fixtures")
    }

    /// A checkout has one set of bytes for all versions, so those of a changed fixture may not be its.
    fn changes_later(&self, fixture: &Path, text: &str) -> bool {
        let later = self
            .later
            .iter()
            .map(|version| self.fixtures(version).join(fixture));
        (later.filter_map(|file| fs::read_to_string(file).ok()))
            .any(|other| parse(&other).ok() != parse(text).ok())
    }

    fn describe(&self, cases: &[Case], unused: &BTreeSet<String>) {
        let paired = cases
            .iter()
            .filter(|it| matches!(it.body, Body::Event { .. }))
            .count();
        let pinned = fs::read_dir(self.root.join(BYTES))
            .into_iter()
            .flatten()
            .flatten();
        let pinned = pinned
            .filter(|it| it.path().extension().is_some_and(|it| it == "bin"))
            .count();
        let (version, fixtures) = (&self.version, count(cases.len(), "fixture"));
        report::note(format_args!(
            "read {fixtures} of spec/{version}, and {paired} of the checkout's {pinned} .bin files"
        ));
        if !unused.is_empty() {
            let names = Vec::from_iter(unused.iter().cloned()).join(", ");
            report::note(format_args!("left out {names}, which no event holds"));
        }
        if version != VERSION {
            report::warning(format_args!(
                "spec/{version} is not {VERSION}, so whatever changed between them will fail"
            ));
        }
    }
}

/// The fixture itself if it is an event, or else a plain event that holds it.
fn as_event(definition: &str, text: &str, places: &[Place]) -> Option<String> {
    const GAP: &str = "the fixture";
    if definition.ends_with("Event") {
        return Some(text.into());
    }
    let is_it = |place: &&Place| {
        place.record.name == definition || place.union.is_some_and(|it| it.name == definition)
    };
    let event = places.iter().find(is_it)?.with(GAP).to_string();
    Some(event.replace(&format!("\"{GAP}\""), text.trim()))
}

/// Upstream's bytes must decode to the fixture as protobuf gives it back, empty lists and all.
fn with_bytes(name: String, json: String, message: Vec<u8>) -> Case {
    let decoded = match pin(&name, json.clone(), Limits::DEFAULT).map(|case| case.body) {
        Ok(Body::Event { decoded, .. }) => decoded,
        _ => Some(json.clone()),
    };
    let body = Body::Event {
        json,
        message,
        decoded,
    };
    Case { name, body }
}

/// The schema also rejects what a consumer must strip or may translate, so such a fixture may be
/// accepted. It is told apart by our reader's warnings, so one that it takes in silence fails us too.
fn invalid(json: String) -> Document {
    let excused = |request: fn(String) -> Request| {
        let mut diagnostics = Diagnostics::new();
        let reply = Builtin(Limits::DEFAULT).answer(&request(json.clone()), &mut diagnostics);
        let warnings = diagnostics.warnings();
        (!warnings.is_empty() && warnings.iter().all(is_excuse)).then_some(reply)
    };
    let mut document = Document::invalid(json.clone(), "a fixture that the schema rejects");
    let Err(error) = Event::from_json(&json) else {
        return document;
    };
    document.path = error.path().into();
    match (excused(Request::Roundtrip), excused(Request::Encode)) {
        (Some(Reply::Json(decoded)), _) => {
            document.verdicts = Verdicts {
                allowed: vec![Verdict::Event, Verdict::Malformed],
                decoded: Some(decoded),
                ..document.verdicts
            };
        }
        (Some(Reply::Unknown), _) => {
            document.verdicts.allowed = vec![Verdict::Event, Verdict::Unknown, Verdict::Malformed];
        }
        // A null optional, which encoders leave out.
        (_, Some(Reply::Bytes(_))) => document.only = Some(Operation::Roundtrip),
        _ => {}
    }
    document
}

/// Whether it is about a tolerated null, or material that 1.0 does not know, be it newer or retired.
fn is_excuse(warning: &Warning) -> bool {
    matches!(
        warning.kind(),
        WarningKind::NullOptional
            | WarningKind::UnknownEvent { .. }
            | WarningKind::UnknownMember { .. }
            | WarningKind::UnknownValue { .. }
            | WarningKind::RetiredEvent { .. }
            | WarningKind::RetiredMember
            | WarningKind::BinaryPart
            | WarningKind::MirroredBinaryPart
            | WarningKind::IncompleteBinaryPart { .. }
            | WarningKind::MovedToMetadata
    )
}
