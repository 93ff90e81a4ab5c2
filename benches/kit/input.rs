//! The five workloads, each as JSON Lines and as the official encoder's frames.

use std::fs;
use std::path::Path;

use super::ours;
use crate::workloads::{Digest, Workload};

/// A trace from before AG-UI 1.0 has this in its name. It would time repairs that no peer makes.
const PRE_1_0: &str = "0110";

/// The same events in both forms.
pub struct Input {
    pub name: String,
    pub json: Vec<u8>,
    pub frames: Vec<u8>,
    /// Whether the events are state snapshots, which are also timed from and to a tree.
    pub is_snapshots: bool,
}

/// The four generated workloads, then the recorded traces of the repository at `root`.
pub fn workloads(root: &Path) -> Vec<Input> {
    let generated = Workload::ALL.into_iter().map(Input::generate);
    generated
        .chain([traces(&root.join("corpus/traces"))])
        .collect()
}

impl Input {
    /// Takes its frames from our encoder.
    pub fn from_json(name: String, json: String, is_snapshots: bool) -> Self {
        let frames = ours::to_frames(json.as_bytes());
        Self {
            name,
            json: json.into(),
            frames,
            is_snapshots,
        }
    }

    pub fn lines(&self) -> Vec<&[u8]> {
        lines(&self.json)
    }

    pub fn messages(&self) -> Vec<&[u8]> {
        messages(&self.frames)
    }

    pub fn generate(workload: Workload) -> Self {
        let name = workload.name();
        let input = Self::from_json(
            name.into(),
            workload.json_lines(),
            workload == Workload::State,
        );
        assert_eq!(
            Digest::of(&input.json),
            workload.json_digest(),
            "the JSON of {name}"
        );
        assert_eq!(
            Digest::of(&input.frames),
            workload.frames_digest(),
            "the frames of {name}"
        );
        input
    }
}

/// The lines of `json`, without their ends.
pub fn lines(json: &[u8]) -> Vec<&[u8]> {
    json.split(|&byte| byte == b'\n')
        .filter(|line| !line.is_empty())
        .collect()
}

/// The messages in `frames`, without their length prefixes.
pub fn messages(mut frames: &[u8]) -> Vec<&[u8]> {
    let mut messages = Vec::new();
    while !frames.is_empty() {
        let (prefix, rest) = frames.split_first_chunk().expect("a whole prefix");
        let (message, rest) = rest.split_at(u32::from_be_bytes(*prefix) as usize);
        messages.push(message);
        frames = rest;
    }
    messages
}

fn traces(folder: &Path) -> Input {
    let mut pinned: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .filter(|name| name.ends_with(".bin") && !name.contains(PRE_1_0))
        .map(|name| folder.join(name))
        .collect();
    assert!(!pinned.is_empty(), "no traces in {}", folder.display());
    pinned.sort();

    let (mut json, mut frames) = (Vec::new(), Vec::new());
    for path in pinned {
        let sse = fs::read(path.with_extension("sse")).unwrap();
        for data in lines(&sse)
            .iter()
            .filter_map(|line| line.strip_prefix(b"data: "))
        {
            json.extend_from_slice(data);
            json.push(b'\n');
        }
        frames.extend(fs::read(path).unwrap());
    }
    Input {
        name: "traces".into(),
        json,
        frames,
        is_snapshots: false,
    }
}
