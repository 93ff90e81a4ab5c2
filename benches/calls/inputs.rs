//! The workloads that rows of any area start from. Each is generated when it is first used.

use std::cell::OnceCell;

use agui_wire::{Event, Value};

use crate::kit::input::Input;
use crate::workloads::Workload;

/// How much of each workload's JSON is counted. Valgrind is slow, and a count does not vary.
const COUNTED_LEN: usize = 400_000;

#[derive(Default)]
pub struct Inputs {
    /// Whether instructions are being counted, for which fewer items are enough.
    pub is_counting: bool,
    workloads: [OnceCell<Input>; Workload::ALL.len()],
}

impl Inputs {
    pub fn new(is_counting: bool) -> Self {
        Self {
            is_counting,
            ..Self::default()
        }
    }

    pub fn get(&self, workload: Workload) -> &Input {
        self.workloads[workload as usize].get_or_init(|| match self.is_counting {
            true => start_of(workload),
            false => Input::generate(workload),
        })
    }

    /// The workload's events of one type, as messages and as JSON.
    pub fn events_of(&self, workload: Workload, tag: &str) -> (Vec<&[u8]>, Vec<&str>) {
        let input = self.get(workload);
        let events = input.messages().into_iter().zip(input.lines());
        events
            .filter(|(message, _)| Event::decode(message).unwrap().tag() == tag)
            .map(|(message, line)| (message, str::from_utf8(line).unwrap()))
            .unzip()
    }

    pub fn tokens(&self) -> (Vec<&[u8]>, Vec<&str>) {
        self.events_of(Workload::Tokens, "TEXT_MESSAGE_CONTENT")
    }

    pub fn snapshots(&self) -> (Vec<&[u8]>, Vec<&str>) {
        self.events_of(Workload::State, "STATE_SNAPSHOT")
    }
}

pub fn snapshot_of(message: &[u8]) -> Value<'_> {
    match Event::decode(message).unwrap() {
        Event::StateSnapshot(event) => event.snapshot,
        other => panic!("{} is no snapshot", other.tag()),
    }
}

pub fn from_str<T: serde::de::DeserializeOwned>(text: &&str) -> T {
    serde_json::from_str(text).unwrap()
}

pub fn to_vec<T: serde::Serialize>(value: &T) -> Vec<u8> {
    serde_json::to_vec(value).unwrap()
}

fn start_of(workload: Workload) -> Input {
    let json = workload.json_lines();
    let lines = json.split_inclusive('\n').scan(0, |len, line| {
        (std::mem::replace(len, *len + line.len()) < COUNTED_LEN).then_some(line)
    });
    Input::from_json(workload.name().into(), lines.collect(), false)
}
