//! The inputs and cases that `cargo bench` and the `peers` package share.

pub mod check;
pub mod clock;
pub mod floor;
pub mod input;
pub mod ours;
pub mod scaling;
pub mod stock;

use std::hint::black_box;

use input::Input;

/// One implementation of one operation.
#[derive(Clone, Copy)]
pub struct Case {
    pub operation: Operation,
    pub implementation: &'static str,
    /// Sets the case up outside the timing, and panics unless its output is right.
    pub prepare: fn(&Input) -> Pass<'_>,
}

/// The timed work: every event of an input, once.
pub type Pass<'a> = Box<dyn FnMut() + 'a>;

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Encode,
    Decode,
    JsonToFrame,
    FrameToJson,
}

/// A case on an input: one figure in a report.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub case: Case,
    pub input: &'a Input,
}

impl Operation {
    pub const ALL: [Self; 4] = [
        Self::Encode,
        Self::Decode,
        Self::JsonToFrame,
        Self::FrameToJson,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Encode => "encode",
            Self::Decode => "decode",
            Self::JsonToFrame => "json-to-frame",
            Self::FrameToJson => "frame-to-json",
        }
    }

    pub const fn by(self, implementation: &'static str, prepare: fn(&Input) -> Pass<'_>) -> Case {
        Case {
            operation: self,
            implementation,
            prepare,
        }
    }
}

impl<'a> Cell<'a> {
    /// What filters match, such as `decode/tokens/stock prost`.
    pub fn id(&self) -> String {
        format!(
            "{}/{}/{}",
            self.case.operation.name(),
            self.input.name,
            self.case.implementation
        )
    }

    pub fn prepare(&self) -> Pass<'a> {
        (self.case.prepare)(self.input)
    }
}

/// Our cases and `others` on each input, ordered by operation.
pub fn cells<'a>(inputs: &'a [Input], others: &[Case]) -> Vec<Cell<'a>> {
    let mut cells = Vec::new();
    for operation in Operation::ALL {
        for input in inputs {
            let trees: &[Case] = if input.is_snapshots {
                &ours::TREE_CASES
            } else {
                &[]
            };
            let cases = ours::CASES.iter().chain(trees).chain(others);
            cells.extend(
                cases
                    .filter(|case| case.operation == operation)
                    .map(|&case| Cell { case, input }),
            );
        }
    }
    cells
}

/// A pass that writes each item to one reused buffer, as a server does before sending it.
/// `check` first sees the output for all items, joined.
pub fn writing<'a, T: 'a>(
    items: Vec<T>,
    mut write: impl FnMut(&T, &mut Vec<u8>) + 'a,
    check: impl FnOnce(&[u8]),
) -> Pass<'a> {
    check(&written(&items, &mut write));
    let mut out = Vec::new();
    Box::new(move || {
        for item in &items {
            out.clear();
            write(black_box(item), &mut out);
            black_box(&out);
        }
    })
}

/// A pass that reads each item and drops the result. `check` first sees all the results.
pub fn reading<'a, T>(
    items: Vec<&'a [u8]>,
    read: impl Fn(&'a [u8]) -> T + 'a,
    check: impl FnOnce(Vec<T>),
) -> Pass<'a> {
    check(items.iter().map(|item| read(item)).collect());
    Box::new(move || {
        for item in &items {
            black_box(&read(black_box(item)));
        }
    })
}

/// What `write` gives for all the items, joined.
pub fn written<T>(items: &[T], mut write: impl FnMut(&T, &mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::new();
    items.iter().for_each(|item| write(item, &mut out));
    out
}

/// Appends a frame around the message that `write` appends.
pub fn frame(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let prefix = out.len();
    out.extend_from_slice(&[0; 4]);
    write(out);
    let len = u32::try_from(out.len() - prefix - 4).unwrap();
    out[prefix..prefix + 4].copy_from_slice(&len.to_be_bytes());
}

/// Appends `value` as a line of JSON.
pub fn json_line(value: &impl serde::Serialize, out: &mut Vec<u8>) {
    serde_json::to_writer(&mut *out, value).unwrap();
    out.push(b'\n');
}
