//! The least that any codec must do with these bytes.

use super::{Case, Operation, check, frame, reading, writing};

pub const CASES: [Case; 2] = [
    Operation::Encode.by("floor: memcpy", |input| {
        writing(
            input.messages(),
            |message, out| frame(out, |out| out.extend_from_slice(message)),
            |out| check::frames(input, out),
        )
    }),
    // Frames are not UTF-8 throughout, so this validates the JSON.
    Operation::Decode.by("floor: UTF-8 validation", |input| {
        reading(
            input.lines(),
            |line| simdutf8::basic::from_utf8(line).is_ok(),
            |valid| assert!(!valid.contains(&false)),
        )
    }),
];
